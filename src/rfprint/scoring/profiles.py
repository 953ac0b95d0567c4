"""From enrolled sessions to what each device, and a stranger, should measure next time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rfprint.hardware.estimates import Feature
from rfprint.scoring.drift import Drift
from rfprint.scoring.enrolment import Enrolment
from rfprint.scoring.groups import group_medians, group_sums
from rfprint.support.arrays import Array

_STATED_DEVICES = 2.0  # what a family's stated spread is worth beside the enrolled devices
_STRANGER_DOF = 8.0


@dataclass(frozen=True)
class Profiles:
    """Arrays are (devices, features) or (features,). Variances leave the next burst's noise out."""

    devices: Array
    drift: Drift
    mean: Array  # NaN where the device never showed the feature
    uncertainty: Array  # of that mean, from the enrolled bursts' noise
    threshold_variance: Array
    burst_variance: Array
    times_s: Array  # (devices, 2): of the first and last session
    fleet_mean: Array
    fleet_variance: Array  # of radios of this model
    # At each level of drift, the devices and then two strangers: one as the enrolled devices
    # scatter, and one as the family states. Each is (levels, devices + 2, features).
    centers: Array
    variances: Array
    dof: Array  # (devices + 2, features)

    @property
    def shown(self) -> Array:
        """Which features some enrolled device has shown."""
        shown: Array = np.any(~np.isnan(self.mean), axis=0)
        return shown

    @property
    def stated_share(self) -> float:
        """How much the second stranger counts."""
        return _STATED_DEVICES / (len(self.devices) - 1 + _STATED_DEVICES)

    def elapsed_s(self, time_s: Array) -> Array:
        """How long before or after its enrolment each device would be heard: (times, devices)."""
        elapsed: Array = np.abs(time_s[:, None, None] - self.times_s).min(-1)
        return elapsed

    @classmethod
    def learn(cls, enrolment: Enrolment, features: Sequence[Feature]) -> Profiles:
        devices, owners = np.unique(enrolment.device, return_inverse=True)
        drift = Drift.learn(enrolment, owners, features)
        known = ~np.isnan(enrolment.mean)
        weights = 1 / (drift.likely[owners] + enrolment.variance)
        shown = group_sums(known, owners) > 0
        weights /= np.where(shown, group_sums(weights, owners), 1)[owners]
        mean = group_sums(weights * np.nan_to_num(enrolment.mean), owners)
        uncertainty = group_sums(weights**2 * np.where(known, enrolment.variance, 0), owners)
        enrolled_drift = group_sums(weights**2, owners)  # the share of it that stays in the mean

        count = shown.sum(0)
        fleet_mean = _mean_where(mean, shown)
        stated = np.array([feature.spread for feature in features]) ** 2
        squares = (shown * (mean - fleet_mean) ** 2).sum(0)
        seen = np.where(count > 1, squares / np.maximum(count - 1, 1), stated)
        unsure_mean = 1 + 1 / np.maximum(count, 1)
        blended = (squares + _STATED_DEVICES * stated) / (
            np.maximum(count - 1, 0) + _STATED_DEVICES
        )

        # Each mean is drawn toward the fleet's as far as error explains how the devices differ,
        # so that a feature in which they do not differ names none of them.
        levels = drift.levels
        error = enrolled_drift * levels + uncertainty
        usual_error = _mean_where(error, shown)[:, None]
        real = np.maximum(seen - usual_error, 0)
        trust = np.where(count > 1, real / (real + error + 1e-300), 1)
        usual_drift = _mean_where(levels, shown)[:, None]
        # The fleet's mean errs as its members' do. Without that, a value far from both would be
        # likelier from the device than from its twin.
        fleet_error = usual_error / np.maximum(count, 1)
        strangers = np.stack([seen, stated]) * unsure_mean + usual_drift + fleet_error
        own = levels + trust * error + (1 - trust) * fleet_error
        centers = fleet_mean + shown * trust * (mean - fleet_mean)
        times_s = [_least(enrolment.time_s, owners), -_least(-enrolment.time_s, owners)]
        return cls(
            devices=devices,
            drift=drift,
            mean=np.where(shown, mean, np.nan),
            uncertainty=uncertainty,
            threshold_variance=(1 + enrolled_drift) * drift.allowed + uncertainty,
            burst_variance=group_medians(np.where(known, enrolment.burst_variance, np.nan), owners),
            times_s=np.stack(times_s, axis=1),
            fleet_mean=fleet_mean,
            fleet_variance=blended * unsure_mean + _mean_where(drift.likely, shown),
            centers=np.concatenate([centers, np.broadcast_to(fleet_mean, strangers.shape)], 1),
            variances=np.concatenate([np.where(shown, own, strangers[:, :1]), strangers], 1),
            dof=np.vstack(
                [
                    np.where(shown, drift.dof, _STRANGER_DOF),
                    np.where(count > 1, np.minimum(count - 1, 30), _STRANGER_DOF),
                    np.full(len(features), _STRANGER_DOF),
                ]
            ),
        )


def _least(values: Array, owners: Array) -> Array:
    least = np.full(owners.max() + 1, np.nan)
    np.fmin.at(least, owners, values)
    return least


def _mean_where(rows: Array, chosen: Array) -> Array:
    """The mean over the chosen devices, of (..., devices, features)."""
    means: Array = np.where(chosen, rows, 0).sum(-2) / np.maximum(chosen.sum(0), 1)
    return means
