"""How far an overloaded receiver moves each estimate."""

from collections.abc import Sequence

import numpy as np

from rfprint.hardware.estimates import Feature
from rfprint.signals.generic.protocol import Protocol
from rfprint.support.arrays import Array

_UNRECORDED_DB = 6.0  # the overload of an enrolment whose model is too old to say
_SLACK_DB = 2.0  # by which one sender's level varies

# For each 10 dB: so many times the feature's daily drift, and a share of its value. Half of the
# clipped height lies ever lower on the edges, so pulses widen, and their parts are counted from
# earlier in the oscillator's start. Clipping bends the phase too, which tells within one short
# symbol. The clock and the carrier count whole turns, and stay.
_ERRORS = {
    "clipped_width_us": (5.0, 0.0),
    "pull_hz": (8.0, 0.5),
    "chirp_hz": (8.0, 0.5),
    "deviation_hz": (0.0, 0.02),
    "symbol_overlap_pct": (5.0, 0.1),
}


def overload_variances(
    features: Sequence[Feature], values: Array, overload_db: Array, protocol: Protocol
) -> Array:
    """What each of (bursts, features) gains, by how far the overload exceeds the enrolment's."""
    enrolled_db = np.nan_to_num(protocol.overload_db, nan=_UNRECORDED_DB)
    excess = np.fmax(overload_db - enrolled_db - _SLACK_DB, 0)[:, None] / 10
    drifts, share = np.array([_ERRORS.get(each.name, (0, 0)) for each in features]).T
    amount = drifts * [each.drift for each in features]
    variances: Array = excess**2 * (amount**2 + (share * np.nan_to_num(values)) ** 2)
    return variances
