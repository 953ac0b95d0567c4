"""The copier: any cheap transmitter that is keyed at a sensor's edges, on its carrier.

Software sets its carrier, clock, pulse widths and deviation to the victim's, so only the
impairments of the victim's oscillator can speak against it.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rfprint.hardware.estimates import Feature
from rfprint.scoring.drift import level_weights
from rfprint.scoring.noise import Pooled
from rfprint.scoring.profiles import Profiles
from rfprint.scoring.student import log_density
from rfprint.support.arrays import Array

# Each impairment that is zero in a perfect radio, and its spread over makes that have little of
# it and over those that have much. Real pulls reach 8 kHz, and slides 1.5 kHz. The edges and the
# IQ image are left out, as the receiver makes much of them.
_SPREADS = {"pull_hz": (300.0, 3000.0), "chirp_hz": (30.0, 300.0), "droop_db": (0.05, 0.3)}
# Of copiers that have none, little and much. A fifth of real makes have none, and no synthesiser.
_SHARES = np.array([0.4, 0.3, 0.3])
_DOF = 4.0
_WIDEST_DEVIATION_HZ = 150e3  # of a sensor's FSK; Bluetooth's and DECT's are wider


def is_analogue(features: Sequence[Feature]) -> Array:
    """Which features are impairments that neither the message nor software can set."""
    return np.array([feature.name in _SPREADS for feature in features])


class Copier:
    """The copier of each enrolled device of one kind."""

    def __init__(self, features: Sequence[Feature], profiles: Profiles) -> None:
        self._profiles, self._analogue = profiles, is_analogue(features)
        spreads = [(0, *_SPREADS.get(feature.name, (0, 0))) for feature in features]
        self._variances = np.array(spreads).T[:, None, self._analogue] ** 2
        usual = {
            feature.name: mean
            for feature, mean, shown in zip(
                features, profiles.fleet_mean, profiles.shown, strict=True
            )
            if shown
        }
        # Whether the kind is a sensor's: on-off keyed, or narrow FSK.
        self.applies = bool(
            usual.keys() & {"pulse_width_us", "clipped_width_us"}
            or usual.get("deviation_hz", np.inf) < _WIDEST_DEVIATION_HZ
        )

    def log_ratio(self, pooled: Pooled, devices: Array) -> Array:
        """The log likelihood ratio of each pool's device to its copier; infinite where none is."""
        if not self.applies:
            return np.full(len(devices), np.inf)
        profiles, chosen = self._profiles, self._analogue
        known = ((pooled.counts > 0) & ~np.isnan(profiles.mean[devices]))[:, chosen]
        values = np.nan_to_num(pooled.values[:, chosen])
        noise = np.where(known, pooled.variances[:, chosen], 1)
        centers, drifts = (
            each[:, devices][..., chosen] for each in (profiles.centers, profiles.variances)
        )
        elapsed_s = np.abs(pooled.time_s[:, None] - profiles.times_s[devices]).min(1)
        log_weights = np.log(level_weights(elapsed_s)).T

        def density(offsets: Array, variances: Array) -> Array:
            """Over the features, and then the levels of drift."""
            summed = (known * log_density(offsets, variances + noise, _DOF)).sum(-1)
            mixed: Array = np.logaddexp.reduce(summed + log_weights, axis=-2)
            return mixed

        # A flawless copier's zero is read no more exactly than the device's own value.
        copies = density(values, drifts + self._variances[:, None]) + np.log(_SHARES)[:, None]
        ratio: Array = density(values - centers, drifts) - np.logaddexp.reduce(copies)
        return ratio

    def typical_ratio(self, devices: Array, *, pool: int = 1) -> Array:
        """That ratio on a later day, for bursts that are just like the device's enrolled ones."""
        mean, noise = self._profiles.mean[devices], self._profiles.burst_variance[devices]
        time_s = np.nan_to_num(self._profiles.times_s[devices, 1]) + 86_400
        return self.log_ratio(Pooled(mean, noise / pool, np.isfinite(mean), time_s), devices)

    def drawn(self, device: int, count: int, rng: np.random.Generator) -> Array:
        """The true values of so many copiers of one device: (count, features)."""
        values = np.tile(self._profiles.mean[device], (count, 1))
        spreads = np.sqrt(self._variances[rng.choice(len(_SHARES), count, p=_SHARES), 0])
        values[:, self._analogue] = spreads * rng.standard_t(_DOF, spreads.shape)
        return values
