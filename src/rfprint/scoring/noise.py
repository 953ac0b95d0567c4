"""How much single bursts scatter, and averages that allow for it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rfprint.hardware.estimates import Estimates, Feature
from rfprint.scoring.groups import group_medians, group_sums
from rfprint.scoring.student import log_density
from rfprint.support.arrays import Array

# Never below 1: a figure learned at high SNR must not make weak bursts look certain.
_SCALES = np.array([1.0, 1.5, 2.5, 4.0])
_DOFS = np.array([3.0, 5.0, 8.0, 15.0, 30.0, 100.0])
_UNSEEN_DOF = 5.0
_FITTED_BURSTS = 1500
_LEAST_FLOOR = 0.05  # of the drift: what few bursts may hide, and more of them rule out


@dataclass(frozen=True)
class Pooled:
    """Averages over groups of bursts. The first three are (groups, features)."""

    values: Array  # NaN where no burst measured the feature
    variances: Array  # of the average; infinite there
    counts: Array  # bursts that measured it
    time_s: Array  # Unix time of each group, or NaN

    def __getitem__(self, index: Array | slice) -> Pooled:
        return Pooled(*(column[index] for column in vars(self).values()))


@dataclass(frozen=True)
class NoiseModel:
    """Per feature, a burst's squared error scale is ``scale * stated variance + floor``."""

    scale: Array
    floor: Array
    dof: Array

    @classmethod
    def fit(cls, estimates: Estimates, sessions: Array, features: Sequence[Feature]) -> NoiseModel:
        """Learn from the steps between successive bursts of numbered sessions.

        Slow wander hardly shows in those, and is kept apart, as it does not average out.
        """
        order = np.argsort(sessions, kind="stable")
        values, fitted = _measured(estimates), []
        for column, feature in enumerate(features):
            rows = order[~np.isnan(values[order, column])]
            paired = np.flatnonzero(np.diff(sessions[rows]) == 0)
            paired = paired[:: 1 + len(paired) // _FITTED_BURSTS]
            pairs = np.stack([rows[paired], rows[paired + 1]])
            steps = np.diff(values[pairs, column], axis=0)[0] / np.sqrt(2)
            stated = estimates.variances[pairs, column].mean(0)
            fitted.append(_fit_feature(steps, stated, _LEAST_FLOOR * feature.drift))
        return cls(*np.array(fitted).T.copy())

    def widened(self, floors: Sequence[float]) -> NoiseModel:
        """The model with further features, of which nothing is learned."""
        scale = np.append(self.scale, np.ones(len(floors)))
        dof = np.append(self.dof, np.full(len(floors), _UNSEEN_DOF))
        return NoiseModel(scale, np.append(self.floor, floors), dof)

    def complete(self, estimates: Estimates) -> Estimates:
        """The estimates with their whole burst variance: infinite where a value is missing."""
        values = _measured(estimates)
        variances = self.scale * estimates.variances + self.floor
        return Estimates(values, np.where(np.isnan(values), np.inf, variances))

    def pool(self, completed: Estimates, groups: Array, time_s: Array | None = None) -> Pooled:
        """Average completed estimates within numbered groups, discounting stray values."""
        known = ~np.isnan(completed.values)
        counts = group_sums(known, groups)
        precision = 1 / completed.variances
        means = group_medians(completed.values, groups)
        with np.errstate(divide="ignore", invalid="ignore"):
            for _ in range(3 if len(counts) < len(groups) else 0):
                residuals = np.nan_to_num(completed.values - means[groups])
                weights = precision / (self.dof + residuals**2 * precision)
                means += group_sums(weights * residuals, groups) / group_sums(weights, groups)
            # Heavy tails carry less information than their scale suggests.
            penalty = 1 + 2 / (self.dof + 1) * (1 - 1 / np.maximum(counts, 1))
            variances = penalty / group_sums(precision, groups)
        times_s = np.full(len(counts), np.nan)
        times_s[groups] = np.nan if time_s is None else time_s
        return Pooled(means, variances, counts, times_s)


def _measured(estimates: Estimates) -> Array:
    sound = np.isfinite(estimates.values) & np.isfinite(estimates.variances)
    return np.where(sound, estimates.values, np.nan).astype(np.float64)


def _fit_feature(residuals: Array, stated: Array, least: float) -> tuple[float, float, float]:
    """The likeliest scale, floor and degrees of freedom, searched on a grid."""
    least_floor = least**2 * 2 / (2 + len(residuals))
    if len(residuals) < 2:
        return 1.0, least_floor, _UNSEEN_DOF
    unit = float(np.quantile(residuals**2, 0.7)) + least_floor
    deviations = (residuals / np.sqrt(unit)).astype(np.float32)
    stated = (stated / unit).astype(np.float32)

    def best(scales: Array, floors: Array, dofs: Array) -> tuple[float, float, float]:
        grid = np.meshgrid(scales, floors + least_floor / unit, dofs)
        scale, floor, dof = (axis.reshape(-1, 1).astype(np.float32) for axis in grid)
        likelihood = log_density(deviations, scale * stated + floor, dof).sum(1)
        winner = np.argmax(likelihood - 2 * np.log(scale[:, 0]))
        return float(scale[winner, 0]), float(floor[winner, 0]), float(dof[winner, 0])

    scale, floor, _ = best(_SCALES, np.geomspace(1e-3, 2, 12), np.array([8.0]))
    dofs = _DOFS[: max(2, np.searchsorted(_DOFS, len(residuals)))]
    scale, floor, dof = best(np.array([scale]), floor * np.geomspace(0.25, 2, 7), dofs)
    return scale, floor * unit, dof
