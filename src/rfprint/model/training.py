"""From labelled bursts to a model."""

from __future__ import annotations

from typing import Any

import numpy as np

from rfprint.bursts import Bursts
from rfprint.dataset import load
from rfprint.dataset.arrays import ARRAY_OPTIONS, from_array, is_array
from rfprint.methods import make_method
from rfprint.methods.base import of_one_format
from rfprint.methods.physical import Physical
from rfprint.model.addresses import announcers_of, owners_of
from rfprint.model.model import Model
from rfprint.model.projection import Projection
from rfprint.model.vetting import vetted
from rfprint.receiver import synchronized
from rfprint.scoring import Roster
from rfprint.scoring.digests import enrolled_digests
from rfprint.signals import family
from rfprint.support.arrays import Array, commonest
from rfprint.support.errors import RfprintError
from rfprint.support.files import PathLike
from rfprint.support.progress import log

# A slower capture still holds a signal's skirts when it spans this many of its bandwidths.
# Measuring a keying needs only the band itself, and room for its carrier to move.
_WAVEFORM_BANDWIDTHS, _KEYING_BANDWIDTHS = 8, 2


def train(
    bursts: Bursts | Array | PathLike,
    method: Any = "physical",
    *,
    false_rejection_rate: float = 0.01,
    false_acceptance_rate: float = 0.05,
    force: bool = False,
    **parameters: Any,
) -> Model:
    """Fit a method to labelled bursts and enrol their devices.

    ``false_rejection_rate`` is the share of a real device's bursts, or pools, that may be turned
    away, and ``false_acceptance_rate`` that of other radios' that may be taken for proof. Other
    keywords are the method's parameters. ``method`` is what :func:`make_method` takes, and is
    copied. An array of bursts needs ``labels`` and a ``rate``. Sensors' labels are held against
    their fingerprints, so that each name is one radio; ``force`` takes them as they are.
    """
    for error, share in (
        ("rejection", false_rejection_rate),
        ("acceptance", false_acceptance_rate),
    ):
        if not 0 < share < 1:
            raise RfprintError(
                f"a false-{error} rate of {share} is not between 0 and 1; write 1% as 0.01"
            )
    if is_array(bursts):
        bursts = from_array(bursts, **{name: parameters.pop(name, None) for name in ARRAY_OPTIONS})
    bursts = synchronized(bursts if isinstance(bursts, Bursts) else load(bursts))
    fitted = make_method(method, **parameters)
    bursts = bursts if force else vetted(bursts)
    bursts = bursts if isinstance(fitted, Physical) else of_one_format(bursts)
    fitted = fitted.fit(bursts)
    projection = None
    if isinstance(fitted, Physical):
        roster = fitted.roster_
    else:
        scores, vectors = fitted.assess(bursts)
        vectors = vectors.astype(np.float64)
        projection = Projection.fit(fitted, bursts, np.nan_to_num(vectors), scores)
        roster = Roster.fit(bursts, projection.estimates(vectors, bursts.snr_db), projection.priors)
        if len(set(zip(bursts.device, bursts.session, strict=True))) == len(roster.devices):
            log.info(
                "Each device has one session, so %s has also learned the channel. Add sessions "
                "before you rely on its verdicts elsewhere.",
                fitted.name,
            )
    rate = family(bursts.signal).working_rate(bursts)
    bandwidth = float(np.median(np.nan_to_num(bursts.bandwidth_hz, nan=rate)))
    densities = bursts.noise_power / bursts.bandwidth_hz
    densities = densities[(densities > 0) & ~bursts.tabular]
    by_keying = isinstance(fitted, Physical) and fitted.window is None and not bursts.tabular.any()
    needed = _KEYING_BANDWIDTHS if by_keying else _WAVEFORM_BANDWIDTHS
    return Model(
        method=fitted,
        roster=roster,
        projection=projection,
        front_end=bursts.front_end,
        sample_rate=rate,
        capture_rate=commonest(bursts.sample_rate) or rate,
        lowest_rate=min(rate, float(bursts.sample_rate.min()), needed * bandwidth),
        center_frequency=commonest(bursts.center_frequency),
        false_rejection_rate=false_rejection_rate,
        false_acceptance_rate=false_acceptance_rate,
        senders=owners_of(bursts),
        digests=enrolled_digests(bursts, fitted.messages_, {})
        if isinstance(fitted, Physical)
        else {},
        ssids=announcers_of(bursts, {}),
        simulated=bool(bursts.simulated.any()),
        noise_density=float(np.median(densities)) if len(densities) else None,
    )
