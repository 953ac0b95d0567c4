"""The default method: estimate what belongs to the hardware, and weigh it by how well it lasts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from rfprint.bursts import Bursts
from rfprint.features.estimates import Estimates, Feature
from rfprint.methods.base import Method
from rfprint.scoring import Scorer
from rfprint.support.arrays import Array, commonest
from rfprint.support.errors import RfprintError
from rfprint.support.progress import log

if TYPE_CHECKING:
    from rfprint.features.keying import KeyingEstimator

# Where a capture does not say, the band in which a ppm is the most hertz.
_ASSUMED_WIFI_HZ = 5.18e9
_WIFI_CHANNEL_RASTER_HZ = 1e6


@dataclass(eq=False, kw_only=True)
class Physical(Method):
    """Names a radio by its flaws, leaving out the channel, the level and the payload.

    ``window`` states that (start, length) of every burst has fixed content, so that its shape
    may be compared too. Wi-Fi always uses the preamble.
    """

    name: ClassVar[str] = "physical"

    window: tuple[int, int] | None = None

    def _fit(self, bursts: Bursts, labels: Array) -> None:
        if self.equalize or self.random_channels:
            log.info("The physical method projects the channel out, so it needs no help with it.")
        self.center_frequency_ = commonest(bursts.center_frequency)
        self.keying_: KeyingEstimator | None = None
        features: tuple[Feature, ...]
        if bursts.signal == "wifi":
            from rfprint.features.wifi_hardware import wifi_features

            if self.window is not None:
                raise RfprintError("on Wi-Fi the physical method uses the preamble; drop --window")
            features = wifi_features(self.center_frequency_ or _ASSUMED_WIFI_HZ)
        else:
            self.keying_ = self._new_keying()
            self.keying_.fit(bursts)
            features = self.keying_.features
        self.take_scorer(Scorer.fit(bursts, self._measure(bursts, features), features))

    def take_scorer(self, scorer: Scorer) -> None:
        """Name the devices that ``scorer`` holds; nothing else depends on them."""
        self.scorer_ = scorer
        self.classes_ = scorer.profiles.devices

    def estimates(self, bursts: Bursts) -> Estimates:
        """Each burst's flaws and their variances. The carrier counts from the enrolled centre."""
        return self._measure(bursts, self.scorer_.features)

    def _measure(self, bursts: Bursts, features: tuple[Feature, ...]) -> Estimates:
        if self.keying_ is None:
            from rfprint.features.wifi_hardware import measure_wifi

            estimates = measure_wifi(bursts)
        else:
            estimates = self.keying_.measure(bursts)
        if self.center_frequency_:
            column = [feature.name for feature in features].index("carrier_hz")
            carriers = estimates.values[:, column]
            carriers[:] = self._true_carrier(carriers, bursts, self.center_frequency_)
        return estimates

    def _true_carrier(self, offsets_hz: Array, bursts: Bursts, enrolled_hz: float) -> Array:
        true_hz: Array = np.nan_to_num(bursts.center_frequency, nan=enrolled_hz) + offsets_hz
        if self.keying_ is not None:
            return true_hz - enrolled_hz
        # One crystal is off by the same ppm on every Wi-Fi channel.
        nominal_hz = np.round(true_hz / _WIFI_CHANNEL_RASTER_HZ) * _WIFI_CHANNEL_RASTER_HZ
        scale = np.where(nominal_hz > 0, enrolled_hz / np.maximum(nominal_hz, 1), 1)
        scaled: Array = (true_hz - nominal_hz) * scale
        return scaled

    def log_likelihoods(self, bursts: Bursts) -> Array:
        noise = self.scorer_.noise
        singles = noise.pool(noise.complete(self.estimates(bursts)), np.arange(len(bursts)))
        return self.scorer_.log_likelihoods(singles)

    def transform(self, bursts: Bursts) -> Array:
        """The estimates, with the fleet's mean standing in for what a burst does not show."""
        values = self.estimates(bursts).values
        return np.where(np.isfinite(values), values, self.scorer_.profiles.fleet_mean)

    def get_feature_names_out(self) -> Array:
        return np.array([feature.name for feature in self.scorer_.features], object)

    def summary(self) -> dict[str, Any]:
        return {"features": self.get_feature_names_out()[self.scorer_.profiles.shown].tolist()}

    def state(self) -> dict[str, Any]:
        return {
            "center_frequency": self.center_frequency_,
            "keying": self.keying_ and self.keying_.state(),
            "scorer": self.scorer_.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.center_frequency_ = state["center_frequency"]
        self.keying_ = None
        if state["keying"] is not None:
            self.keying_ = self._new_keying()
            self.keying_.restore(state["keying"])
        self.take_scorer(Scorer.from_state(state["scorer"]))

    def _new_keying(self) -> KeyingEstimator:
        from rfprint.features.keying import KeyingEstimator

        return KeyingEstimator(window=self.window)
