"""The devices of one kind: naming a sender, testing its fit, and weighing it against strangers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rfprint.bursts import Bursts
from rfprint.hardware.estimates import Estimates, Feature
from rfprint.scoring.copier import Copier
from rfprint.scoring.drift import ageing, level_weights
from rfprint.scoring.enrolment import Enrolment
from rfprint.scoring.groups import number_pairs
from rfprint.scoring.noise import NoiseModel, Pooled
from rfprint.scoring.profiles import Profiles
from rfprint.scoring.student import log_density, misfit_probability, normal_squared
from rfprint.support.arrays import Array
from rfprint.support.threads import map_batches

_STRAY_SHARE = 0.003  # how often one estimate is plain wrong, and could be any radio's
_STRAY_DOF = 4.0
_BIAS_SHARE = 0.1  # of a burst's variance
_TWIN_RATIO, _TWINS_SOUGHT = 20.0, 64  # chance gives so near a neighbour to under one in 20
_IMITABLE_SHARE = 0.5  # the part of the false rejections that the imitable features may cause
# At most 1/t of strangers reach a likelihood ratio of t. Of bell curves, at most this over t.
_PASSING_SHARE = 0.5


def proof_log_ratio(false_acceptance_rate: float) -> float:
    """The log likelihood ratio from which a fit is proof."""
    return math.log(_PASSING_SHARE / false_acceptance_rate)


@dataclass(frozen=True)
class Likelihoods:
    """Log densities of each pool as each device, then as the two strangers."""

    hardware: Array  # (pools, devices + 2), of the features that cannot be imitated
    imitable: Array
    stated_share: float

    @property
    def whole(self) -> Array:
        """(pools, devices), on every feature."""
        whole: Array = (self.hardware + self.imitable)[:, :-2]
        return whole

    def against_strangers(self, devices: Array, twin_share: float = 0.0) -> Array:
        """The log odds that each pool is that device's, and no other enrolled or unknown radio's.

        A stranger may pass for any enrolled device, so it counts as much as all of them.
        ``twin_share`` of strangers have an enrolled device's hardware, and a carrier of their own.
        """
        own, rivals, stranger = self._parts(self.hardware + self.imitable, devices)
        stranger += np.log(self.hardware.shape[1] - 2)
        if twin_share:
            twin = np.logaddexp.reduce(self.hardware[:, :-2], 1) + self._stranger(self.imitable)
            stranger = np.maximum(stranger, twin + np.log(twin_share))
        odds: Array = own - np.maximum(rivals, stranger)
        return odds

    def against_one_stranger(self, devices: Array) -> Array:
        """The log likelihood ratio of that device to any one radio of its model."""
        own, _, stranger = self._parts(self.hardware + self.imitable, devices)
        ratio: Array = own - stranger
        return ratio

    def against_clones(self, devices: Array) -> Array:
        """The log likelihood ratio of that device to a radio of its model on its carrier.

        Real fleets hold twins, which no bell curve expects, so the other enrolled devices
        stand for such a radio too.
        """
        own, twins, stranger = self.hardware_parts(devices)
        ratio: Array = own - np.maximum(twins, stranger)
        return ratio

    def hardware_parts(self, devices: Array) -> tuple[Array, Array, Array]:
        """The hardware's density as that device, as any other enrolled, and as a stranger."""
        own, rivals, stranger = self._parts(self.hardware, devices)
        return own, rivals - np.log(max(self.hardware.shape[1] - 3, 1)), stranger

    def _parts(self, densities: Array, devices: Array) -> tuple[Array, Array, Array]:
        own = devices[:, None] == np.arange(densities.shape[1] - 2)
        rivals = np.logaddexp.reduce(np.where(own, -np.inf, densities[:, :-2]), axis=1)
        return densities[:, :-2][own], rivals, self._stranger(densities)

    def _stranger(self, densities: Array) -> Array:
        with np.errstate(divide="ignore"):
            shares = np.log([1 - self.stated_share, self.stated_share])
        mixed: Array = np.logaddexp.reduce(densities[:, -2:] + shares, 1)
        return mixed


@dataclass(frozen=True)
class Fit:
    """Each pool against one device. `deviations`, `scales` and `blame` are (pools, features)."""

    hardware_p: Array  # how often the real device's flaws would fit this badly
    imitable_p: Array
    worst: Array  # the square of the normal deviate of the telling feature that is furthest out
    deviations: Array  # from the enrolled value, in `scales`; NaN where unmeasured
    scales: Array
    blame: Array  # each feature's part in a poor fit
    untried: Array  # it was sent in a state in which the device was never enrolled

    @property
    def p_value(self) -> Array:
        """Each part has a test of its own, so that matching one cannot dilute the other."""
        least = np.minimum(
            self.hardware_p / (1 - _IMITABLE_SHARE), self.imitable_p / _IMITABLE_SHARE
        )
        capped: Array = np.minimum(least, 1)
        return capped


class Scorer:
    """The enrolled devices of one kind, and the scores that follow from them."""

    def __init__(self, features: Sequence[Feature], noise: NoiseModel, enrolment: Enrolment):
        self.features = tuple(features)
        self.noise = noise
        self.enrolment = enrolment
        self.profiles = Profiles.learn(enrolment[~enrolment.left_out], features)
        self.imitable = np.array([feature.imitable for feature in features])
        self.per_receiver_ppm = np.array([feature.per_receiver_ppm for feature in features])
        self._replaces = np.array(
            [[b.name in a.replaces for b in features] for a in features], "f4"
        )

    @classmethod
    def fit(cls, bursts: Bursts, estimates: Estimates, features: Sequence[Feature]) -> Scorer:
        noise = NoiseModel.fit(estimates, number_pairs(bursts.device, bursts.session)[1], features)
        return cls(features, noise, Enrolment.summarize(bursts, estimates, noise))

    def with_enrolment(self, enrolment: Enrolment) -> Scorer:
        return Scorer(self.features, self.noise, enrolment)

    @cached_property
    def copier(self) -> Copier:
        return Copier(self.features, self.profiles)

    @cached_property
    def twin_share(self) -> float:
        """The share of devices nearer another in hardware than chance explains.

        As in Good and Turing's rule, the next radio is a twin about as often.
        """
        profiles = self.profiles
        devices = np.arange(len(profiles.devices))[:: 1 + len(profiles.devices) // _TWINS_SOUGHT]
        mean, noise = profiles.mean[devices], np.nan_to_num(profiles.burst_variance, nan=np.inf)
        typical = Pooled(mean, noise[devices], np.isfinite(mean), np.full(len(mean), np.nan))
        _, twins, stranger = self.likelihoods(typical).hardware_parts(devices)
        return float(np.mean(twins - stranger > np.log(_TWIN_RATIO)))

    def replaced(self, counts: Array, shown: Array | bool) -> Array:
        """Which features give way to a finer one that is both measured and enrolled."""
        replaced: Array = ((counts > 0) & shown) @ self._replaces > 0
        return replaced

    def likelihoods(self, pooled: Pooled) -> Likelihoods:
        """Each pool's density under each hypothesis, averaged over the levels of drift."""
        profiles = self.profiles
        used = profiles.shown & (pooled.counts > 0).any(0)
        unit = np.sqrt(profiles.fleet_variance[used])  # so that single precision is enough
        centers = ((profiles.centers - profiles.fleet_mean)[..., used] / unit).astype("f4")
        drifts = (profiles.variances[..., used] / unit**2).astype("f4")
        groups = np.stack([~self.imitable[used], self.imitable[used]], axis=1).astype("f4")
        shown = np.vstack([~np.isnan(profiles.mean), profiles.shown, profiles.shown])
        found = np.empty((len(pooled.values), centers.shape[1], 2))

        def work(part: slice) -> None:
            some = pooled[part]
            counts = some.counts[:, None, None, used].astype("f4")
            values = np.nan_to_num((some.values - profiles.fleet_mean)[:, None, None, used] / unit)
            values = values.clip(-1e6, 1e6).astype("f4")
            noise = np.where(counts > 0, some.variances[:, None, None, used] / unit**2, 1)
            noise = noise.clip(1e-12, 1e12).astype("f4")
            variance = drifts + noise
            noise_dof = self.noise.dof[used].astype("f4") * np.maximum(counts, 1)
            dof = _mixed_dof(drifts / variance, profiles.dof[:, used].astype("f4"), noise_dof)
            stray = log_density(values, 1 + noise, _STRAY_DOF)
            ratio = np.exp(np.minimum(log_density(values - centers, variance, dof) - stray, 80))
            if self._replaces.any():
                replaced = self.replaced(some.counts[:, None, None], shown)[..., used]
                ratio = np.where(replaced, 1, ratio)
            densities = np.log(_STRAY_SHARE + ratio) + stray - np.log(unit).astype("f4")
            summed = ((counts > 0) * densities) @ groups  # (pools, levels, devices + 2, 2)
            elapsed_s = profiles.elapsed_s(some.time_s)
            elapsed_s = np.hstack([elapsed_s, np.fmin.reduce(elapsed_s, 1)[:, None].repeat(2, 1)])
            top = summed.max(1)
            weights = level_weights(elapsed_s).mT[..., None]
            found[part] = top + np.log((weights * np.exp(summed - top[:, None])).sum(1))

        map_batches(work, len(found), batch=max(1, 60_000 // max(centers.size, 1)))
        return Likelihoods(found[..., 0], found[..., 1], profiles.stated_share)

    def test(self, pooled: Pooled, devices: Array) -> Fit:
        """Hold each pool against the device with that index in ``profiles.devices``."""
        profiles = self.profiles
        elapsed_s = np.abs(pooled.time_s[:, None] - profiles.times_s[devices]).min(1)
        drift = profiles.threshold_variance[devices]
        drift = drift + (ageing(elapsed_s)[:, None] - 1) * profiles.drift.allowed[devices]
        offsets = pooled.values - profiles.mean[devices]
        # A rough measure that was enrolled in other states says nothing against this one.
        refined = self.replaced(pooled.counts, True) & self.replaced(
            np.ones(1), ~np.isnan(profiles.mean[devices])
        )
        untried = (refined & ~self.replaced(pooled.counts, ~np.isnan(offsets))).any(1)
        offsets[refined] = np.nan
        known = ~np.isnan(offsets)
        # Noise also biases an estimate, alike in all of a pool that is weaker than was enrolled.
        with np.errstate(invalid="ignore"):
            noisier = pooled.variances * pooled.counts - profiles.burst_variance[devices]
        drift = drift + _BIAS_SHARE * np.fmax(noisier, 0) * (pooled.counts > 1)
        variance = np.where(known, drift + pooled.variances, 1)
        noise_dof = self.noise.dof * np.maximum(pooled.counts, 1)
        dof = _mixed_dof(np.where(known, drift, 0) / variance, profiles.drift.dof, noise_dof)
        squares = normal_squared(np.nan_to_num(offsets), variance, dof)
        # A feature counts as far as a stranger would differ in it.
        weights = known * profiles.fleet_variance / (profiles.fleet_variance + variance)
        return Fit(
            hardware_p=misfit_probability(squares, weights * ~self.imitable),
            imitable_p=misfit_probability(squares, weights * self.imitable),
            worst=(weights * squares).max(1),
            deviations=offsets / np.sqrt(variance),
            scales=np.sqrt(variance),
            blame=weights * squares,
            untried=np.asarray(untried),
        )


def _mixed_dof(drift_share: Array, drift_dof: Array, noise_dof: Array) -> Array:
    """Satterthwaite's degrees of freedom for drift plus averaged noise."""
    dof: Array = 1 / (drift_share**2 / drift_dof + (1 - drift_share) ** 2 / noise_dof)
    return dof
