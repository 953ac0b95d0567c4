"""The default method: estimate what belongs to the hardware, and weigh it by how well it lasts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.hardware.estimates import Estimates, Feature
from rfprint.methods.base import Method
from rfprint.receiver import synchronized
from rfprint.scoring import Scorer
from rfprint.signals import family
from rfprint.support.arrays import Array, commonest
from rfprint.support.progress import log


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
        self.front_end_ = bursts.front_end
        self.estimator_ = family(bursts.signal).estimator(self.window).fit(bursts)
        features = self.estimator_.features
        self.take_scorer(Scorer.fit(bursts, self._measure(bursts, features), features))

    def take_scorer(self, scorer: Scorer) -> None:
        """Name the devices that ``scorer`` holds; nothing else depends on them."""
        self.scorer_ = scorer
        self.classes_ = scorer.profiles.devices

    def estimates(self, bursts: Bursts) -> Estimates:
        """Each burst's flaws and their variances. The carrier counts from the enrolled centre."""
        return self._measure(synchronized(bursts, self.front_end_), self.scorer_.features)

    def _measure(self, bursts: Bursts, features: tuple[Feature, ...]) -> Estimates:
        measured = self.estimator_.measure(bursts)
        columns = {feature.name: at for at, feature in enumerate(self.estimator_.features)}
        if self.center_frequency_:
            carriers = measured.values[:, columns["carrier_hz"]]
            carriers[:] = family(bursts.signal).carrier_offsets(
                carriers, bursts.center_frequency, self.center_frequency_
            )
        # What is no longer measured under a stored name is missing from every burst.
        chosen = [columns.get(feature.name, -1) for feature in features]
        values = np.where(np.less(chosen, 0), np.nan, measured.values[:, chosen])
        return Estimates(values, measured.variances[:, chosen])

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
        """The scorer is the model's to keep."""
        return {
            "center_frequency": self.center_frequency_,
            "front_end": vars(self.front_end_),
            "estimator": self.estimator_.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.center_frequency_ = state["center_frequency"]
        self.front_end_ = FrontEnd(**state["front_end"])
        self.estimator_ = family(self.front_end_.signal).estimator(self.window)
        self.estimator_.restore(state["estimator"])
