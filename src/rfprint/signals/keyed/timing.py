"""The timing of on-off keying: nominal lengths, and a burst held against them.

Every pulse and gap is one of a few nominal lengths. A clock error stretches all of them, and
a width error adds to pulses what it takes from gaps, so neither depends on which were sent.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from rfprint.dsp.ranks import middle
from rfprint.signals.keyed.views import inliers
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

Runs: TypeAlias = tuple[Array, Array]  # lengths of pulses and of gaps, in seconds

_LEAST_CLASS_SHARE = 0.01
_MAIN_CLASS_SHARE = 0.1  # a rarer length is a sync mark, and no part of the line code
_SLACK = 0.01  # of the shortest pulse: an error this small is never an outlier
_LONGEST_LEVEL = 32  # symbols in a run of a plain level code


class Timing(NamedTuple):
    stretch: float
    stretch_variance: float
    widening_s: float
    explained: float  # the share of the pulses that have a nominal length and period
    misfit: float  # the most by which a class's mean length is plainly off, as a share of it
    classes: tuple[Array, Array]  # of each sound pulse and of the gap after it
    errors_s: Runs

    @property
    def uniform(self) -> bool:
        """Whether one pulse and gap recur for longer than any id would have them."""
        count = len(self.classes[0])
        return count >= 32 and all(np.bincount(side).max() > 0.95 * count for side in self.classes)


def learn_lengths(bursts: Sequence[Runs]) -> Runs:
    """The nominal lengths of pulses and of gaps, each in rising order."""
    both = [np.concatenate(side) for side in zip(*bursts, strict=True)]
    unit = float(np.quantile(np.concatenate(both), 0.1))
    nominal = [_classes(side, unit) for side in both]
    # A class that only some devices sent would take on their errors, so these are fitted out.
    # Until they are, a whole class may look like outliers, so the first rounds are lenient.
    for slack in (0.4, 0.4, 0.2, 0.1, 0.05, 0.02, _SLACK, _SLACK) if len(bursts) > 1 else ():
        fits = [fit for own in bursts if (fit := fit_timing(own, (*nominal,), slack=slack))]
        for side in range(2 if fits else 0):
            classes = np.concatenate([fit.classes[side] for fit in fits])
            errors = np.concatenate([fit.errors_s[side] for fit in fits])
            counts = np.bincount(classes, minlength=len(nominal[side]))
            nominal[side] += np.bincount(classes, errors, len(counts)) / np.maximum(counts, 1)
            stretch, widening_s = np.median([[fit.stretch, fit.widening_s] for fit in fits], axis=0)
            nominal[side] = stretch * nominal[side] + (-widening_s if side else widening_s)
            nominal[side] = np.sort(nominal[side][counts > 0])
    return _level_code(both, nominal) or (nominal[0], nominal[1])


def _classes(lengths: Array, unit: float) -> Array:
    """The commonest lengths. Those that width and clock errors could bring together are one."""
    lengths, least = np.sort(lengths), _LEAST_CLASS_SHARE * len(lengths)
    found: list[float] = []
    while len(lengths):
        reach = 0.35 * unit + 0.04 * lengths
        counts = np.searchsorted(lengths, lengths + reach) - np.arange(len(lengths))
        first = int(counts.argmax())
        if counts[first] < least and found:
            break
        found.append(lengths[first + counts[first] // 2])
        lengths = lengths[np.abs(lengths - found[-1]) > reach]
    return np.sort(found)


def _level_code(both: list[Array], nominal: list[Array]) -> Runs | None:
    """Every whole number of symbols, if runs of three and more are common and all keep to that."""
    if min(map(len, nominal)) < 3:
        return None
    unit, widening = (nominal[0][0] + nominal[1][0]) / 2, (nominal[0][0] - nominal[1][0]) / 2
    lengths = np.concatenate(both)
    signs = np.repeat([1, -1], len(both[0]))
    counts = np.round((lengths - signs * widening) / unit)
    whole = np.abs(lengths - signs * widening - counts * unit) < 0.2 * unit
    shares = [np.mean(counts == 1), np.mean(counts == 2), np.mean(counts > 2)]
    if whole.mean() < 0.9 or min(shares) < _MAIN_CLASS_SHARE or abs(widening) > unit / 3:
        return None
    unit, widening = np.linalg.lstsq(np.c_[counts, signs][whole], lengths[whole])[0]
    steps = unit * np.arange(1, _LONGEST_LEVEL + 1)
    return steps + widening, steps - widening


@kernel
def nearest_class(lengths: Array, nominal: Array) -> Array:
    classes = np.zeros(len(lengths), np.int64)
    for index, length in enumerate(lengths):
        for other in range(1, len(nominal)):
            classes[index] += length**2 > nominal[other - 1] * nominal[other]
    return classes


@kernel
def roughly_explained(pulses: Array, gaps: Array, pulses_s: Array, gaps_s: Array) -> float:
    """The share of the pulses that might have these nominal lengths, at little cost."""
    near = 0
    pulse_class, gap_class = nearest_class(pulses, pulses_s), nearest_class(gaps, gaps_s)
    for index in range(len(pulses)):
        pulse, gap = pulses_s[pulse_class[index]], gaps_s[gap_class[index]]
        off = abs((pulses[index] + gaps[index]) / (pulse + gap) - 1)
        near += off < 0.08 and abs(pulses[index] - pulse) < 0.5 * min(pulses_s[0], 2 * gaps_s[0])
    return near / max(len(pulses), 1)


def fit_timing(runs: Runs, nominal: Sequence[Array], *, slack: float = _SLACK) -> Timing | None:
    """``None`` where too few pulses fit to show a clock."""
    (pulses, gaps), (pulses_s, gaps_s) = runs, nominal
    if len(pulses) < 3:
        return None
    pulse_class, gap_class = nearest_class(pulses, pulses_s), nearest_class(gaps, gaps_s)
    ideal_pulses, ideal_gaps = pulses_s[pulse_class], gaps_s[gap_class]
    ideal, periods = ideal_pulses + ideal_gaps, pulses + gaps
    stretch = middle(periods / ideal)
    period_errors, pulse_errors = periods - stretch * ideal, pulses - stretch * ideal_pulses
    unit = float(min(pulses_s[0], gaps_s[0]))
    reach = (0.2 + slack) * unit
    sound = np.abs(period_errors) < reach + 0.04 * ideal
    sound &= np.abs(pulse_errors - middle(pulse_errors)) < reach + 0.02 * ideal_pulses
    if (explained := np.count_nonzero(sound)) < 3:
        return None
    pairs = (pulse_class * len(gaps_s) + gap_class)[sound]
    # Unlike a period, a pulse's length depends a little on how far its edges had time to settle.
    misfit = max(
        _misfit((period_errors / ideal)[sound], pairs),
        _misfit(pulse_errors[sound] / unit, pulse_class[sound]) / 6,
    )
    least = slack * float(pulses_s[0])
    sound[sound] = inliers(period_errors[sound], least=least) & inliers(
        pulse_errors[sound], least=least
    )
    if np.count_nonzero(sound) < 3:
        return None
    stretch, variance = _clock(periods, pulses, ideal, ideal_pulses, sound)
    pulse_errors = (pulses - stretch * ideal_pulses)[sound]
    widening = float(pulse_errors.sum()) / len(pulse_errors)
    errors = pulse_errors - widening, (gaps - stretch * ideal_gaps)[sound] + widening
    classes = pulse_class[sound], gap_class[sound]
    return Timing(stretch, variance, widening, explained / len(pulses), misfit, classes, errors)


@kernel
def _misfit(errors: Array, groups: Array) -> float:
    """The largest mean error of a group from the mean of all, less twice its standard error."""
    count, total, squares = np.zeros((3, groups.max() + 1))
    for index, group in enumerate(groups):
        count[group] += 1
        total[group] += errors[index]
        squares[group] += errors[index] ** 2
    worst, overall = 0.0, errors.mean()
    for group in range(len(count)):
        if count[group] >= 3:
            mean = total[group] / count[group]
            variance = max(squares[group] / count[group] - mean**2, 0.0) / (count[group] - 1)
            worst = max(worst, abs(mean - overall) - 2 * variance**0.5)
    return worst


@kernel
def _clock(
    periods: Array, pulses: Array, ideal: Array, ideal_pulses: Array, sound: Array
) -> tuple[float, float]:
    """The slope of the pulses' middles, as found, against their ideal places, and its variance."""
    count = time = place = x = y = xx = xy = yy = 0.0
    for index in range(len(sound)):
        if sound[index]:
            at = place + ideal_pulses[index] / 2
            late = time + pulses[index] / 2 - at
            time, place, count = time + periods[index], place + ideal[index], count + 1
            x, y, xx, xy, yy = x + at, y + late, xx + at**2, xy + at * late, yy + late**2
    xx, xy, yy = xx - x * x / count, xy - x * y / count, yy - y * y / count
    wander = max(yy - xy**2 / xx, 0.0) / (count - 2)
    # Each period left out breaks the chain of edges, and shifts all that follows it.
    return 1 + xy / xx, wander / xx * (1 + (len(sound) - count) * count / 6)


def main_lengths(lengths: Array, nominal: Array) -> Array:
    """Those nominal lengths that carry the bits."""
    counts = np.bincount(nearest_class(lengths, nominal), minlength=len(nominal))
    main: Array = nominal[counts >= min(_MAIN_CLASS_SHARE * len(lengths), counts.max())]
    return main


def line_code(runs: Runs, nominal: Runs) -> str:
    """The usual name for the way in which these pulses bear bits."""
    if len(nominal[0]) == _LONGEST_LEVEL:
        return "level"
    pulses, gaps = map(main_lengths, runs, nominal)
    if len(pulses) == 1:
        return "pulse position" if len(gaps) > 1 else "square wave"
    # In a width code each pulse and the gap on one side of it last a fixed time, or the gap does.
    periods = runs[0] + runs[1], runs[0][1:] + runs[1][:-1]
    if len(gaps) == 1 or any(
        np.count_nonzero(np.abs(each / middle(each) - 1) < 0.1) > 0.85 * len(each)
        for each in periods
    ):
        return "pulse width"
    return "Manchester" if len(pulses) == len(gaps) == 2 else "mixed code"


def packet_pulses(runs: Runs, gaps_s: Array) -> int:
    """The pulses in the longest packet: between gaps that are too long to bear bits."""
    breaks = np.flatnonzero(runs[1] > 1.5 * main_lengths(runs[1], gaps_s)[-1])
    bounds = [-1, *breaks.tolist(), len(runs[1])]
    return int(max(last - first for first, last in pairwise(bounds)))
