"""The default method: estimate what belongs to the hardware, and weigh it by how well it lasts."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.hardware.estimates import Estimates, Feature
from rfprint.methods.base import Method
from rfprint.receiver import synchronized
from rfprint.scoring import Roster
from rfprint.signals import family
from rfprint.support.arrays import Array, commonest
from rfprint.support.progress import log


@dataclass(eq=False, kw_only=True)
class Physical(Method):
    """Names a radio by its flaws, leaving out the channel, the level and the payload.

    ``window`` states that (start, length) of every burst has fixed content, so that its shape
    may be compared too. Wi-Fi remakes each frame instead.
    """

    name: ClassVar[str] = "physical"

    window: tuple[int, int] | None = None

    def _fit(self, bursts: Bursts, labels: Array) -> None:
        if self.equalize or self.random_channels:
            log.info("The physical method projects the channel out, so it needs no help with it.")
        vars(self).pop("roster_", None)  # an earlier fit's
        self.center_frequency_ = commonest(bursts.center_frequency)
        self.front_end_ = bursts.front_end
        self.estimator_ = family(bursts.signal).estimator(self.window).fit(bursts)
        features = self.estimator_.features
        priors = partial(self._priors, features)
        estimates = self._measure(bursts, features)
        self.messages_ = estimates.messages  # of the bursts last enrolled, for the model to digest
        self.name_from(Roster.fit(bursts, estimates, priors))

    def enrolled(self, bursts: Bursts, *, force: bool) -> Roster:
        """Learn any new kinds among labelled bursts, and give a roster that has them too."""
        before = {feature.name for feature in (*self.estimator_.features, *self.roster_.features)}
        self.estimator_.extend(bursts)
        roster = self.roster_.widened([f for f in self.estimator_.features if f.name not in before])
        estimates, priors = (
            self._measure(bursts, roster.features),
            partial(self._priors, roster.features),
        )
        self.messages_ = estimates.messages
        return roster.enrolled(bursts, estimates, priors, force=force)

    def name_from(self, roster: Roster) -> None:
        """Name the devices of this roster, which a model lends; nothing else depends on them."""
        self.roster_, self.classes_ = roster, roster.devices

    def estimates(self, bursts: Bursts) -> Estimates:
        """Each burst's flaws and their variances. The carrier counts from the enrolled centre."""
        bursts = synchronized(self.as_bursts(bursts), self.front_end_)
        return self._measure(bursts, self.roster_.features)

    def _priors(self, features: tuple[Feature, ...], kind: str) -> list[Feature]:
        own = {feature.name: feature for feature in self.estimator_.features_of(kind)}
        return [own.get(feature.name, feature) for feature in features]

    def _measure(self, bursts: Bursts, features: tuple[Feature, ...]) -> Estimates:
        measured = self.estimator_.measure(bursts)
        columns = {feature.name: at for at, feature in enumerate(self.estimator_.features)}
        carriers_hz = measured.values[:, columns["carrier_hz"]]
        carriers_hz[:] = self._as_enrolled_hz(bursts, carriers_hz)
        # What is no longer measured under a stored name is missing from every burst.
        chosen = [columns.get(feature.name, -1) for feature in features]
        values = np.where(np.less(chosen, 0), np.nan, measured.values[:, chosen])
        return replace(measured, values=values, variances=measured.variances[:, chosen])

    def _as_enrolled_hz(self, bursts: Bursts, carriers_hz: Array) -> Array:
        """Carriers from each capture's centre, as the enrolment's tuning would show them."""
        signal, tuned_hz = family(bursts.signal), bursts.center_frequency
        if self.center_frequency_:
            return signal.carrier_offsets(carriers_hz, tuned_hz, self.center_frequency_)
        if not ("roster_" in vars(self) and self.roster_.kinds):
            return carriers_hz
        # That tuning is unknown. It was as these captures', or else on the signal's channel.
        true_hz = np.nan_to_num(tuned_hz) + carriers_hz
        centred_hz = true_hz - signal.channels_hz(true_hz)
        scorer = next(iter(self.roster_.kinds.values()))
        usual_hz = scorer.profiles.fleet_mean[[f.name for f in scorer.features].index("carrier_hz")]
        return np.where(
            abs(centred_hz - usual_hz) < abs(carriers_hz - usual_hz), centred_hz, carriers_hz
        )

    def log_likelihoods(self, bursts: Bursts) -> Array:
        bursts = self.as_bursts(bursts)
        return self.roster_.log_likelihoods(self.estimates(bursts), bursts.time_s)

    def transform(self, bursts: Bursts) -> Array:
        """The estimates, with the fleet's mean standing in for what a burst does not show."""
        values = self.estimates(bursts).values
        usual = np.mean([each.profiles.fleet_mean for each in self.roster_.kinds.values()], axis=0)
        return np.where(np.isfinite(values), values, usual)

    def get_feature_names_out(self) -> Array:
        return np.array([feature.name for feature in self.roster_.features], object)

    def summary(self) -> dict[str, Any]:
        shown = np.any([each.profiles.shown for each in self.roster_.kinds.values()], axis=0)
        return {"features": self.get_feature_names_out()[shown].tolist()}

    def state(self) -> dict[str, Any]:
        """The roster is the model's to keep."""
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
