"""Whether two groups of transmissions are from one radio or two.

Two tests decide, feature by feature, on the distance ``d`` between the groups' medians:

- The gap, ``sqrt(sum(d² / scatter²))``, says whether they are two clouds or halves of one.
- The log likelihood ratio, ``sum(log t(d; error² + 2 drift²) - log t(d; error² + 2 spread²))``,
  says whether one radio's drift or two radios' spread explains ``d`` better.
"""

from __future__ import annotations

import math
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
# Between two groups it has moved by one of these shares of that drift, as often as the weight says.
_DRIFT_SHARES, _DRIFT_WEIGHTS = np.array([_WANDER, 0.15, 1.0]), np.array([0.25, 0.25, 0.5])
# Without labels a spread is a guess, so a share of other radios lie this many drifts further off.
_FAR_SHARE, _FAR_DRIFTS = 0.2, 15.0
_MOST_AGAINST = math.log(200)  # of one feature, which may be plain wrong
# A radio repeats its payload over one path, so this share of the scatter may not average out.
_BIAS = 0.5
_CHANCE_ERRORS = 4.0  # by which two medians of one radio seldom differ


class Clouds(NamedTuple):
    """Groups of rows. Each array is (..., features), and NaN where a feature is not measured."""

    center: Array
    scatter: Array  # the variance of one row about the centre
    size: Array

    def at(self, index: Array | int) -> Clouds:
        return Clouds(*(each[index] for each in self))


class Comparison(NamedTuple):
    gap: Array
    log_ratio: Array  # above zero for one radio
    flaw_ratio: Array  # the same, of the impairments that neither tuning nor the message moves
    timing_ratio: Array  # of the clock and the pulse widths
    lenient_ratio: Array  # of all, allowing for the most drift, a restart and bias
    worst_ratio: Array  # of that, the share of the feature that speaks most for two radios
    detuning: Array  # between the carriers or the clocks, in a day's drifts
    carrier_drifts: Array  # the same, between the carriers alone


class Comparer:
    """Compares groups of these estimates, with what is assumed of their kind.

    ``least_drift`` is a variance by which radios of the kind are seen to move at least.
    """

    def __init__(
        self, estimates: Estimates, features: Sequence[Feature], least_drift: Array | float = 0.0
    ) -> None:
        sound = np.isfinite(estimates.values) & np.isfinite(estimates.variances)
        names = [each.name for each in features]
        shown = sound.any(0) | np.equal(names, "carrier_hz")
        priors = [(each.drift, each.tolerance, each.spread) for each in features]
        drift, tolerance, spread = np.array(priors).T ** 2
        drift = np.fmax(drift, least_drift)
        tolerance = np.maximum(tolerance, drift) + spread * [not each.lasts for each in features]
        self._drift, self._tolerance, self._spread = drift[shown], tolerance[shown], spread[shown]
        self.imitable = np.array([each.imitable for each in features])[shown]
        self._oscillates = np.array([bool(each.per_receiver_ppm) for each in features])[shown]
        # Widths are read against nominal lengths, which another type of message need not share.
        timing = np.array([name.endswith("width_us") for name in names])[shown]
        self.flaws = ~(self.imitable | self._oscillates | timing)
        replaces = np.array([[name in each.replaces for name in names] for each in features])
        self._replaces = replaces[shown][:, shown]
        self._carrier = int(shown[: names.index("carrier_hz")].sum())
        self.values = np.where(sound, estimates.values, np.nan)[:, shown]
        noise = np.where(sound, estimates.variances, np.nan)[:, shown]
        self.noise = noise + _WANDER**2 * self._drift

    def carriers_hz(self, clouds: Clouds) -> Array:
        return clouds.center[..., self._carrier]

    def cloud(self, rows: Array) -> Clouds:
        values = self.values[rows]
        count = np.isfinite(values).sum(0)
        low, center, high = _quantiles(values, count, _ONE_SIGMA)
        (noise,) = _quantiles(self.noise[rows], count, (0.5,))
        # Or a row of radios, each a little off the last one's carrier, would pass for one cloud.
        most = np.where(self.imitable, self._drift / CLEAR_GAP**2, np.inf)
        # The quantiles of a few rows lie nearer together than those of their distribution.
        scatter = ((high - low) / 2 * (1 + 2 / np.maximum(count, 1))) ** 2
        return Clouds(center, np.maximum(np.minimum(scatter, most), noise), count)

    def clouds(self, groups: Sequence[Array]) -> Clouds:
        return Clouds(*map(np.array, zip(*map(self.cloud, groups), strict=True)))

    def singles(self, rows: Array) -> Clouds:
        return Clouds(self.values[rows], self.noise[rows], np.isfinite(self.values[rows]) * 1)

    def is_smeared(self, rows: Array) -> bool:
        """Whether these rows' carriers scatter further than noise, or a day's drift, explains."""
        values = self.values[rows]
        low, _, high = _quantiles(values, count := np.isfinite(values).sum(0), _ONE_SIGMA)
        (noise,) = _quantiles(self.noise[rows], count, (0.5,))
        # The scatter of a few rows is itself uncertain, so noise is allowed twice its deviation.
        return bool(
            (((high - low) / 2) ** 2 > np.fmax(self._drift, 4 * noise))[self.imitable].any()
        )

    def tracking_ratio(self, rows: Array, nearest: Array) -> float:
        """The log ratio that rows share an oscillator with those ``nearest`` to them in time."""
        column = self._carrier
        apart = np.median(np.abs(self.values[rows, column] - self.values[nearest, column]))
        error = np.median(self.noise[rows, column] + self.noise[nearest, column])
        same, other = (log_density(apart, error + 2 * x, _DOF) for x in (0, self._spread[column]))
        return float(same - other)

    def compare(self, one: Clouds, other: Clouds) -> Comparison:
        apart = one.center - other.center
        apart[np.isfinite(apart) @ self._replaces] = np.nan  # or one flaw would count twice
        with np.errstate(invalid="ignore", divide="ignore"):
            scatter = one.size * one.scatter + other.size * other.scatter
            scatter = scatter / (one.size + other.size)
            error = np.maximum(one.scatter, scatter) / one.size
            error = error + np.maximum(other.scatter, scatter) / other.size
            gap = np.sqrt(np.maximum(np.nansum((apart**2 - error) / scatter, -1), 0))

            levels = error[..., None, :] + np.multiply.outer(2 * _DRIFT_SHARES**2, self._drift)
            as_two = self._as_two(apart[..., None, :], levels)
            as_one = np.maximum(
                log_density(apart[..., None, :], levels, _DOF), as_two - _MOST_AGAINST
            )
            loose = error + _BIAS * scatter + 2 * self._tolerance
            lenient = np.nan_to_num(log_density(apart, loose, _DOF) - self._as_two(apart, loose))
        # The carrier and the rest each have their own level of drift.
        timing = ~(self.imitable | self.flaws)
        parts = np.stack([self.imitable, ~self.imitable, self.flaws, timing], axis=1)
        summed = np.nan_to_num([as_one, as_two]) @ parts + np.log(_DRIFT_WEIGHTS)[:, None]
        mixed = np.subtract(*np.logaddexp.reduce(summed, axis=-2))
        drifts = np.abs(apart) / np.sqrt(self._drift)
        # A clock that is read only roughly is out of tune only beyond its error.
        rough = np.abs(apart) / np.sqrt(np.maximum(self._drift, _CHANCE_ERRORS**2 * error))
        detuning = np.nanmax(rough * self._oscillates, -1, initial=0)
        usual, worst = mixed[..., 0] + mixed[..., 1], lenient.min(-1, initial=0)
        return Comparison(
            gap,
            usual,
            mixed[..., 2],
            mixed[..., 3],
            lenient.sum(-1),
            worst,
            detuning,
            drifts[..., self._carrier],
        )

    def _as_two(self, apart: Array, variance: Array) -> Array:
        """The log density of a distance between two radios, where one would show this variance."""
        far = np.maximum(self._spread, _FAR_DRIFTS**2 * self._drift)
        density: Array = np.logaddexp(
            math.log(1 - _FAR_SHARE) + log_density(apart, variance + 2 * self._spread, _DOF),
            math.log(_FAR_SHARE) + log_density(apart, variance + 2 * far, _DOF),
        )
        return density


def _quantiles(values: Array, count: Array, shares: Sequence[float]) -> Array:
    """Of each column's ``count`` finite values. NumPy's own is slow with NaNs."""
    place = np.multiply.outer(shares, np.maximum(count - 1, 0))
    ordered = np.sort(values, 0)
    low, high = (np.take_along_axis(ordered, f(place).astype(int), 0) for f in (np.floor, np.ceil))
    between: Array = low + (place % 1) * (high - low)
    return between
