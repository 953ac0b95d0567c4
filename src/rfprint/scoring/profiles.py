"""From enrolled sessions to what each device, and a stranger, should measure next time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rfprint.hardware.estimates import Feature
from rfprint.scoring.enrolment import Enrolment
from rfprint.scoring.groups import group_medians, group_sums
from rfprint.support.arrays import Array

# How many observations each prior is worth.
_DRIFT_PRIOR_COUNT = 2.0
_TOLERANCE_PRIOR_COUNT = 1.0
_FLEET_DRIFT_COUNT = 8.0
_SPREAD_PRIOR_COUNT = 2.0
_DAY_S = 18 * 3600
# The tails of drift, before any is seen and at their lightest.
_LEAST_DOF, _MOST_DOF = 8.0, 12.0


@dataclass(frozen=True)
class Profiles:
    """Arrays are (devices, features) or (features,). Variances leave the next burst's noise out.

    Naming uses the likeliest drift. Thresholds use a larger one until sessions have shown the
    true size, since turning away the real device is the error whose rate is promised.
    """

    devices: Array
    mean: Array  # NaN where the device never showed the feature
    naming_mean: Array  # drawn toward the fleet's as far as it is uncertain
    naming_variance: Array
    threshold_variance: Array
    burst_variance: Array
    drift_dof: Array
    fleet_mean: Array
    fleet_variance: Array

    @property
    def shown(self) -> Array:
        """Which features some enrolled device has shown."""
        shown: Array = np.any(~np.isnan(self.mean), axis=0)
        return shown

    @classmethod
    def learn(cls, enrolment: Enrolment, features: Sequence[Feature]) -> Profiles:
        devices, owners = np.unique(enrolment.device, return_inverse=True)
        spread, drift, tolerance, knee = (
            np.array([getattr(feature, name) for feature in features], float)
            for name in ("spread", "drift", "tolerance", "proportional_above")
        )
        known = ~np.isnan(enrolment.mean)
        values = np.nan_to_num(enrolment.mean)
        middle = group_medians(enrolment.mean, owners)
        size = 1 + (np.nan_to_num(middle) / knee) ** 2

        def average(drift_variance: Array) -> tuple[Array, Array]:
            weights = 1 / (drift_variance[owners] + enrolment.variance)
            total = group_sums(weights, owners)
            with np.errstate(divide="ignore", invalid="ignore"):
                return group_sums(weights * values, owners) / total, 1 / total

        # Drift is in units of each device's own size, and a poorly measured session says less.
        sessions = group_sums(known, owners)
        session_noise = np.where(known, enrolment.variance, 0)
        noise = group_sums(session_noise, owners) / np.maximum(sessions, 1) / size
        plain_mean = group_sums(values, owners) / np.maximum(sessions, 1)
        squares = group_sums(known * (values - plain_mean[owners]) ** 2, owners) / size
        seen = squares / np.maximum(sessions - 1, 1) - noise
        typical = _mean_where(np.maximum(seen, 0), sessions > 1) + drift**2
        dof = np.maximum(sessions - 1, 0) * (typical / (typical + noise)) ** 2
        # What moves within a session moves at least as far between sessions. It is a median,
        # since a stray burst can spoil one short session's figure.
        wander = group_medians(enrolment.wander / size[owners], np.zeros_like(owners))[0]

        # Sessions of one day share its weather and batteries, so they cannot lower the prior.
        one_day = np.ptp(enrolment.time_s) < _DAY_S
        least = np.fmax(wander, drift**2 if one_day else drift**2 / 4)

        def drift_variance(prior: Array, prior_count: float) -> Array:
            observed = np.maximum((dof * seen).sum(0), 0)
            fleet = (prior_count * prior**2 + observed) / (prior_count + dof.sum(0))
            fleet = np.maximum(fleet, least)
            own = _FLEET_DRIFT_COUNT * fleet + dof * np.maximum(seen, 0)
            variance: Array = size * own / (_FLEET_DRIFT_COUNT + dof)
            return variance

        likely = drift_variance(drift, _DRIFT_PRIOR_COUNT)
        allowed = np.maximum(drift_variance(tolerance, _TOLERANCE_PRIOR_COUNT), likely)
        mean, uncertainty = average(likely)

        shown = sessions > 0
        count = shown.sum(0)
        fleet_mean = _mean_where(mean, shown)
        scatter = np.nansum((mean - fleet_mean) ** 2, 0) + _SPREAD_PRIOR_COUNT * spread**2
        between = scatter / (np.maximum(count - 1, 0) + _SPREAD_PRIOR_COUNT)
        between *= 1 + 1 / np.maximum(count, 1)
        # An oscillator's drift is known beforehand far better than a flaw's.
        least_dof = np.where([feature.imitable for feature in features], _MOST_DOF, _LEAST_DOF)
        trust = between / (between + uncertainty)
        return cls(
            devices=devices,
            mean=mean,
            naming_mean=fleet_mean + trust * np.nan_to_num(mean - fleet_mean),
            naming_variance=likely + (1 - trust) * between,
            threshold_variance=allowed + average(allowed)[1],
            burst_variance=group_medians(np.where(known, enrolment.burst_variance, np.nan), owners),
            drift_dof=np.minimum(least_dof + dof.sum(0) / 2, _MOST_DOF),
            fleet_mean=fleet_mean,
            fleet_variance=between + likely.mean(0),
        )


def _mean_where(rows: Array, chosen: Array) -> Array:
    means: Array = np.where(chosen, rows, 0).sum(0) / np.maximum(chosen.sum(0), 1)
    return means
