"""Turning any method's vectors into estimates that scoring can treat as independent."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rfprint.bursts import Bursts
from rfprint.dsp import degrade
from rfprint.hardware.estimates import Estimates, Feature
from rfprint.methods.base import Method
from rfprint.methods.discriminants import MOST_AXES, class_means, discriminant_axes
from rfprint.scoring.groups import number_pairs, ranks_within
from rfprint.signals import family
from rfprint.support.arrays import Array

_SPARE_AXES = 3  # beyond one a device, on which a stranger may show
_FEWEST_PROBES, _MOST_PROBES = 48, 96
_PROBE_DROPS_DB = (24.0, 17.0, 10.0, 4.0)
# Drift between sessions, in units of the scatter within one: a floor, and a share of the spread.
_LEAST_DRIFT, _DRIFT_SHARE = 0.3, 0.03
_CLEAN_SNR_DB = 40.0  # above this, noise no longer moves the vectors
_LEAST_AGREEMENT = 0.5  # with the names given without added noise, beyond chance


@dataclass(frozen=True)
class Projection:
    """The axes on which devices differ most, in units of one device's scatter in a session.

    These vectors move with SNR, so their shift and added variance are kept for several SNRs.
    """

    center: Array
    axes: Array  # (vector, axes)
    spread: Array
    snr_db: Array  # rising
    shift: Array  # (snr_db, axes)
    variance: Array
    least_snr_db: float  # below this the method's names are little better than guesses

    @classmethod
    def fit(cls, method: Method, bursts: Bursts, vectors: Array, scores: Array) -> Projection:
        """``vectors`` and ``scores`` are what the method makes of the bursts."""
        sessions = number_pairs(bursts.device, bursts.session)[1]
        center, axes = _axes_in_units_of_scatter(vectors, bursts.device, sessions)
        projected = (vectors - center) @ axes
        devices = np.unique(bursts.device, return_inverse=True)[1]
        spread = class_means(projected, devices).std(0)

        # The unit of scatter rests on half of the bursts, so more probes would be finer than it.
        count = min(max(len(bursts) // 2, _FEWEST_PROBES), _MOST_PROBES)
        probes = np.unique(np.linspace(0, len(bursts) - 1, count).astype(int))
        usual_db = np.median(np.fmin(bursts.snr_db, _CLEAN_SNR_DB))
        snr_db = usual_db - np.array([*_PROBE_DROPS_DB, 0.0])
        shift, variance = np.zeros((2, len(snr_db), axes.shape[1]))
        rng = np.random.default_rng(method.seed)
        names, chance = np.nan_to_num(scores[probes]).argmax(1), 1 / len(method.classes_)
        agreement = np.ones(len(snr_db))
        for level, target_db in enumerate(snr_db[:-1]):
            noisy = degrade(bursts[probes], snr_db=target_db, rng=rng)
            heard, seen = method.assess(family(bursts.signal).synchronize(noisy))
            agreed = np.mean(np.nan_to_num(heard).argmax(1) == names)
            agreement[level] = (agreed - chance) / max(1 - chance, 1e-9)
            moved = (np.nan_to_num(seen) - center) @ axes - projected[probes]
            shift[level], variance[level] = moved.mean(0), moved.var(0)
        least_snr_db = float(np.interp(_LEAST_AGREEMENT, np.maximum.accumulate(agreement), snr_db))
        return cls(center, axes, np.maximum(spread, 1.0), snr_db, shift, variance, least_snr_db)

    def priors(self, kind: str) -> list[Feature]:
        return [
            Feature(
                name=f"axis_{number}",
                label=f"learned feature {number}",
                unit="",
                spread=spread,
                drift=_LEAST_DRIFT + _DRIFT_SHARE * spread,
            )
            for number, spread in enumerate(self.spread.tolist(), 1)
        ]

    def estimates(self, vectors: Array, snr_db: Array) -> Estimates:
        snr_db = np.nan_to_num(snr_db, nan=self.snr_db[-1])
        shift, variance = (
            np.stack([np.interp(snr_db, self.snr_db, column) for column in table.T], axis=1)
            for table in (self.shift, self.variance)
        )
        values = (vectors - self.center) @ self.axes - shift
        values[snr_db < self.least_snr_db] = np.nan
        return Estimates(values, variance)


def _axes_in_units_of_scatter(
    vectors: Array, devices: Array, sessions: Array
) -> tuple[Array, Array]:
    # Axes come from every other burst, so that the rest show their honest scatter.
    fitted = ranks_within(sessions) % 2 == 0
    center, unit = vectors.mean(0), vectors.std(0) + 1e-12
    standard = ((vectors - center) / unit)[fitted]
    owners = np.unique(devices[fitted], return_inverse=True)[1]
    count = min(owners.max() + 1 + _SPARE_AXES, MOST_AXES)
    axes = discriminant_axes(standard, owners)[:, :count] / unit[:, None]

    projected = (vectors - center) @ axes
    session_means = class_means(projected[fitted], sessions[fitted])
    held_out = (projected - session_means[sessions])[~fitted]
    scatter = np.sqrt(((held_out**2).sum(0) + 1) / (len(held_out) + 1))
    return center, axes / scatter
