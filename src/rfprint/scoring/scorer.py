"""Naming a sender, and testing a claim."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr

from rfprint.bursts import Bursts
from rfprint.hardware.estimates import Estimates, Feature
from rfprint.scoring.enrolment import Enrolment
from rfprint.scoring.groups import number_pairs
from rfprint.scoring.noise import NoiseModel, Pooled
from rfprint.scoring.profiles import Profiles
from rfprint.scoring.student import log_density, normal_squared, tail_probability
from rfprint.support.arrays import Array
from rfprint.support.threads import map_batches

# How often one estimate is plain wrong, and could be any radio's.
_STRAY_SHARE = 0.003
# How often a whole session drifts as far as the thresholds allow.
_ROUGH_SHARE = 0.1
_STRANGER_DOF = 8.0
# The part of the false rejections that the imitable features may cause.
_IMITABLE_SHARE = 0.5
# A stranger is unrelated, or copies what is imitable, or is a twin that differs in nothing else.
_LOG_STRANGER_SHARES = np.log([0.45, 0.45, 0.1])[:, None]


@dataclass(frozen=True)
class Evidence:
    """Each pool against one device. The last three are (pools, features)."""

    score: Array  # natural-log likelihood ratio against a stranger
    likelihood: Array  # the same against an unrelated radio alone, which compares two devices
    p_value: Array  # how often the real device would fit this badly
    information: Array  # nats that the noise leaves for telling radios apart
    deviations: Array  # from the enrolled value, in `scales`; NaN where unmeasured
    scales: Array
    blame: Array  # each feature's part in a poor fit


class Scorer:
    """The enrolled devices, and the scores that follow from them."""

    def __init__(self, features: Sequence[Feature], noise: NoiseModel, enrolment: Enrolment):
        self.features = tuple(features)
        self.noise = noise
        self.enrolment = enrolment
        self.profiles = Profiles.learn(enrolment, features)
        self.imitable = np.array([feature.imitable for feature in features])

    @classmethod
    def fit(cls, bursts: Bursts, estimates: Estimates, features: Sequence[Feature]) -> Scorer:
        noise = NoiseModel.fit(estimates, number_pairs(bursts.device, bursts.session)[1], features)
        return cls(features, noise, Enrolment.summarize(bursts, estimates, noise))

    def enrolled(self, bursts: Bursts, estimates: Estimates) -> Scorer:
        """A scorer that also knows these bursts' devices and sessions."""
        added = Enrolment.summarize(bursts, estimates, self.noise)
        return Scorer(self.features, self.noise, self.enrolment.joined(added))

    def without(self, device: str) -> Scorer:
        return Scorer(self.features, self.noise, self.enrolment[self.enrolment.device != device])

    def log_likelihoods(self, pooled: Pooled) -> Array:
        """Each pool as each device, against a stranger, on every feature: (pools, devices)."""
        profiles = self.profiles
        likelihoods = np.empty((len(pooled.values), len(profiles.devices)))

        allowed = np.where(np.isnan(profiles.mean), 0, profiles.threshold_variance)
        drifts = profiles.naming_variance, np.maximum(profiles.naming_variance, allowed)

        def work(part: slice) -> None:
            some = pooled[part]
            widened = Pooled(*(array[:, None] for array in vars(some).values()))
            usual, rough = (
                self._log_ratios(widened, profiles.naming_mean, drift).sum(-1) for drift in drifts
            )
            likelihoods[part] = np.logaddexp(
                usual + np.log(1 - _ROUGH_SHARE), rough + np.log(_ROUGH_SHARE)
            )

        map_batches(work, len(likelihoods), batch=max(1, 30_000 // profiles.mean.size))
        return likelihoods

    def test(self, pooled: Pooled, devices: Array) -> Evidence:
        """Weigh each pool against the device with that index in ``profiles.devices``."""
        profiles, imitable = self.profiles, self.imitable
        drift = profiles.threshold_variance[devices]
        offsets = pooled.values - profiles.mean[devices]
        known = ~np.isnan(offsets)
        drift, noise = np.where(known, drift, 1), np.where(known, pooled.variances, 1)
        variance = drift + noise
        dof = self._dof(drift / variance, pooled.counts)
        squares = normal_squared(np.nan_to_num(offsets), variance, dof)

        # A feature counts as far as a stranger would differ in it. The imitable ones have a test
        # of their own, so that matching them cannot dilute a mismatch in the rest.
        weights = known * profiles.fleet_variance / (profiles.fleet_variance + variance)
        p_value = np.minimum(
            tail_probability(squares, weights * ~imitable) / (1 - _IMITABLE_SHARE),
            tail_probability(squares, weights * imitable) / _IMITABLE_SHARE,
        )
        ratios = known * self._log_ratios(pooled, np.nan_to_num(profiles.mean[devices]), drift)
        own, copied = ratios[:, ~imitable].sum(1), ratios[:, imitable].sum(1)
        strangers = _LOG_STRANGER_SHARES - [own + copied, own, copied]
        information = (known & ~imitable) * np.log1p(profiles.fleet_variance / noise) / 2
        return Evidence(
            score=-np.logaddexp.reduce(strangers) if imitable.any() else own,
            likelihood=own + copied,
            p_value=np.minimum(p_value, 1),
            information=information.sum(1),
            deviations=offsets / np.sqrt(variance),
            scales=np.sqrt(variance),
            blame=weights * squares,
        )

    def confusions(self) -> Array:
        """How often one burst of a device would look more like another: (devices, devices)."""
        profiles = self.profiles
        variances = profiles.naming_variance + profiles.burst_variance
        squared = [
            np.nansum((profiles.mean - mean) ** 2 / ((variances + variance) / 2), axis=1)
            for mean, variance in zip(profiles.mean, variances, strict=True)
        ]
        shares: Array = ndtr(-np.sqrt(squared) / 2)
        return shares

    def _dof(self, drift_share: Array, counts: Array) -> Array:
        """Satterthwaite's degrees of freedom for drift plus averaged noise."""
        noise_dof = self.noise.dof * np.maximum(counts, 1)
        dof: Array = 1 / (
            drift_share**2 / self.profiles.drift_dof + (1 - drift_share) ** 2 / noise_dof
        )
        return dof

    def _log_ratios(self, pooled: Pooled, mean: Array, drift: Array) -> Array:
        profiles = self.profiles
        known = pooled.counts > 0
        values, noise = np.nan_to_num(pooled.values), np.where(known, pooled.variances, 1)
        variance = drift + noise
        genuine = log_density(values - mean, variance, self._dof(drift / variance, pooled.counts))
        stranger = log_density(
            values - profiles.fleet_mean, profiles.fleet_variance + noise, _STRANGER_DOF
        )
        ratio = np.exp(np.minimum(genuine - stranger, 100))
        ratios: Array = known * np.log(_STRAY_SHARE + (1 - _STRAY_SHARE) * ratio)
        return ratios

    def state(self) -> dict[str, Any]:
        return {
            "features": [asdict(feature) for feature in self.features],
            "noise": vars(self.noise),
            "enrolment": vars(self.enrolment),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Scorer:
        features = [Feature(**fields) for fields in state["features"]]
        return cls(features, NoiseModel(**state["noise"]), Enrolment(**state["enrolment"]))
