"""Whether two groups of bursts, of one kind, are from one radio or two.

Two tests decide, feature by feature, on the distance ``d`` between the groups' medians:

- The gap, ``sqrt(sum(d² / scatter²))``, says whether they are two clouds or halves of one.
- The log likelihood ratio, ``sum(log t(d; error² + 2 drift²) - log t(d; error² + 2 spread²))``,
  says whether one radio's drift or two radios' spread explains ``d`` better.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rfprint.hardware.estimates import Estimates, Feature
from rfprint.scoring.student import log_density
from rfprint.support.arrays import Array

# The halves of a bell curve lie 2.7 of their own deviations apart, and those of a flat one 3.5.
CLEAR_GAP = 4.0
_DOF = 4.0  # real features have heavy tails
_ONE_SIGMA = (0.1587, 0.5, 0.8413)
# Within one sitting a radio wanders by at least this share of its drift from day to day.
_WANDER = 0.02
# A radio repeats its payload over one path, so this share of the scatter may not average out.
_BIAS = 0.5


class Clouds(NamedTuple):
    """Groups of bursts. Each array is (..., features), and NaN where a feature is not measured."""

    center: Array
    scatter: Array  # the variance of one burst about the centre
    bursts: Array

    def at(self, index: Array | int) -> Clouds:
        return Clouds(*(each[index] for each in self))


class Comparison(NamedTuple):
    gap: Array
    log_ratio: Array  # above zero for one radio
    lenient_ratio: Array  # the same, allowing for the most drift, a restart and bias
    worst_ratio: Array  # of that, the share of the feature that speaks most for two radios
    detuning: Array  # between the carriers or the clocks, in a day's drifts


class Comparer:
    """Compares groups of these estimates, with what is assumed of their kind."""

    def __init__(self, estimates: Estimates, features: Sequence[Feature]) -> None:
        sound = np.isfinite(estimates.values) & np.isfinite(estimates.variances)
        shown = sound.any(0)
        priors = [(each.drift, max(each.drift, each.tolerance), each.spread) for each in features]
        self._drift, tolerance, self._spread = np.array(priors).T[:, shown] ** 2
        lasts = np.array([each.lasts for each in features])[shown]
        self._tolerance = np.where(lasts, tolerance, tolerance + self._spread)
        self._imitable = np.array([each.imitable for each in features])[shown]
        self._oscillates = np.array([bool(each.per_receiver_ppm) for each in features])[shown]
        names = [each.name for each in features]
        replaces = np.array([[name in each.replaces for name in names] for each in features])
        self._replaces = replaces[shown][:, shown]
        self.values = np.where(sound, estimates.values, np.nan)[:, shown]
        noise = np.where(sound, estimates.variances, np.nan)[:, shown]
        self.noise = noise + _WANDER**2 * self._drift

    def cloud(self, rows: Array) -> Clouds:
        values = self.values[rows]
        count = np.isfinite(values).sum(0)
        low, center, high = _quantiles(values, count, _ONE_SIGMA)
        (noise,) = _quantiles(self.noise[rows], count, (0.5,))
        # Or a row of radios, each a little off the last one's carrier, would pass for one cloud.
        most = np.where(self._imitable, self._drift / CLEAR_GAP**2, np.inf)
        return Clouds(center, np.maximum(np.minimum(((high - low) / 2) ** 2, most), noise), count)

    def clouds(self, groups: Sequence[Array]) -> Clouds:
        return Clouds(*map(np.array, zip(*map(self.cloud, groups), strict=True)))

    def singles(self, rows: Array) -> Clouds:
        return Clouds(self.values[rows], self.noise[rows], np.isfinite(self.values[rows]) * 1)

    def is_smeared(self, rows: Array) -> bool:
        """Whether these bursts' carriers scatter further than one radio's drifts in a day."""
        values = self.values[rows]
        low, _, high = _quantiles(values, np.isfinite(values).sum(0), _ONE_SIGMA)
        return bool((((high - low) / 2) ** 2 > self._drift)[self._imitable].any())

    def compare(self, one: Clouds, other: Clouds) -> Comparison:
        apart = one.center - other.center
        apart[np.isfinite(apart) @ self._replaces] = np.nan  # or one flaw would count twice
        with np.errstate(invalid="ignore", divide="ignore"):
            total = one.bursts + other.bursts
            scatter = (one.bursts * one.scatter + other.bursts * other.scatter) / total
            error = np.maximum(one.scatter, scatter) / one.bursts
            error = error + np.maximum(other.scatter, scatter) / other.bursts
            gap = np.sqrt(np.maximum(np.nansum((apart**2 - error) / scatter, -1), 0))
            ratios = [
                log_density(apart, same, _DOF) - log_density(apart, same + 2 * self._spread, _DOF)
                for same in (error + 2 * self._drift, error + _BIAS * scatter + 2 * self._tolerance)
            ]
        usual, lenient = np.nansum(ratios, -1)
        worst = np.nanmin(ratios[1], -1, initial=0)
        detuning = np.nanmax(np.abs(apart) / np.sqrt(self._drift) * self._oscillates, -1, initial=0)
        return Comparison(gap, usual, lenient, worst, detuning)


def _quantiles(values: Array, count: Array, shares: Sequence[float]) -> Array:
    """Of each column's ``count`` finite values. NumPy's own is slow with NaNs."""
    place = np.multiply.outer(shares, np.maximum(count - 1, 0))
    ordered = np.sort(values, 0)
    low, high = (np.take_along_axis(ordered, f(place).astype(int), 0) for f in (np.floor, np.ceil))
    between: Array = low + (place % 1) * (high - low)
    return between
