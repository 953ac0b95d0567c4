"""The timing of on-off keying: nominal lengths, and a burst held against them.

Every pulse and gap is one of a few nominal lengths. A clock error stretches all of them, and
a width error adds to pulses what it takes from gaps, so neither depends on which were sent.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from rfprint.dsp.ranks import inliers, middle
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

# The lengths of pulses and of gaps, in seconds. A burst's own are its `runs`: (2, pulses).
Nominal: TypeAlias = Sequence[Array]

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
    classes: Array  # (2, pulses): of each pulse and of the gap after it, or -1
    errors_s: Array  # (2, pulses that are no outliers)
    sound: Array  # a mask of those


def learn_lengths(bursts: Sequence[Array]) -> Nominal:
    """The nominal lengths of pulses and of gaps, each in rising order."""
    both = np.hstack(bursts)
    unit = float(np.quantile(both, 0.1))
    nominal = [_classes(side, unit) for side in both]
    # A class that only some devices sent would take on their errors, so these are fitted out.
    # Until they are, a whole class may look like outliers, so the first rounds are lenient.
    for slack in (0.4, 0.4, 0.2, 0.1, 0.05, 0.02, _SLACK, _SLACK) if len(bursts) > 1 else ():
        fits = [fit for own in bursts if (fit := fit_timing(own, nominal, slack=slack))]
        for side in range(2 if fits else 0):
            classes = np.concatenate([fit.classes[side, fit.sound] for fit in fits])
            errors = np.concatenate([fit.errors_s[side] for fit in fits])
            counts = np.bincount(classes, minlength=len(nominal[side]))
            nominal[side] += np.bincount(classes, errors, len(counts)) / np.maximum(counts, 1)
            stretch, widening_s = np.median([[fit.stretch, fit.widening_s] for fit in fits], axis=0)
            nominal[side] = stretch * nominal[side] + (-widening_s if side else widening_s)
            nominal[side] = np.sort(nominal[side][counts > 0])
    return _level_code(both, nominal) or nominal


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


def _level_code(both: Array, nominal: Nominal) -> Nominal | None:
    """Every whole number of symbols, if runs of three and more are common and all keep to that."""
    if min(map(len, nominal)) < 3:
        return None
    unit, widening = (nominal[0][0] + nominal[1][0]) / 2, (nominal[0][0] - nominal[1][0]) / 2
    lengths, signs = both.ravel(), np.repeat([1, -1], len(both[0]))
    counts = np.round((lengths - signs * widening) / unit)
    whole = np.abs(lengths - signs * widening - counts * unit) < 0.2 * unit
    shares = [np.mean(counts == 1), np.mean(counts == 2), np.mean(counts > 2)]
    if whole.mean() < 0.9 or min(shares) < _MAIN_CLASS_SHARE or abs(widening) > unit / 3:
        return None
    unit, widening = np.linalg.lstsq(np.c_[counts, signs][whole], lengths[whole])[0]
    steps = unit * np.arange(1, _LONGEST_LEVEL + 1)
    return steps + widening, steps - widening


def nearest(runs: Array, nominal: Nominal) -> tuple[Array, Array]:
    """Each run's class, and the length of that."""
    classes, ideal = np.empty(runs.shape, np.int64), np.empty(runs.shape)
    _classify(runs[0], nominal[0], classes[0], ideal[0])
    _classify(runs[1], nominal[1], classes[1], ideal[1])
    return classes, ideal


@kernel
def _classify(lengths: Array, nominal: Array, classes: Array, ideal: Array) -> None:
    for index, length in enumerate(lengths):
        at = 0
        while at + 1 < len(nominal) and length**2 > nominal[at] * nominal[at + 1]:
            at += 1
        classes[index], ideal[index] = at, nominal[at]


def roughly_explained(runs: Array, nominal: Nominal) -> float:
    """The share of the pulses that might have these nominal lengths, at little cost."""
    errors = runs - (ideal := nearest(runs, nominal)[1])
    near = np.abs(errors[0] + errors[1]) < 0.08 * (ideal[0] + ideal[1])
    near &= np.abs(errors[0]) < min(nominal[0][0] / 2, nominal[1][0])
    return np.count_nonzero(near) / max(len(near), 1)


def fit_timing(runs: Array, nominal: Nominal, *, slack: float = _SLACK) -> Timing | None:
    """``None`` where too few pulses fit to show a clock."""
    if len(runs[0]) < 3:
        return None
    (classes, ideal), unit = nearest(runs, nominal), min(nominal[0][0], nominal[1][0])
    periods, ideal_periods = runs[0] + runs[1], ideal[0] + ideal[1]
    stretch, reach = middle(periods / ideal_periods), (0.2 + slack) * unit
    late, wide = periods - stretch * ideal_periods, runs[0] - stretch * ideal[0]
    near = np.abs(late) < reach + 0.04 * ideal_periods
    near &= np.abs(wide - middle(wide)) < reach + 0.02 * ideal[0]
    if len(late := late[near]) < 3:
        return None
    wide, sound, least = wide[near], near.copy(), slack * nominal[0][0]
    sound[near] = inliers(late, least) & inliers(wide, least)
    if np.count_nonzero(sound) < 3:
        return None
    # Unlike a period, a pulse's length depends a little on how far its edges had time to settle.
    misfit = max(
        _misfit(late / ideal_periods[near], (classes[0] * len(nominal[1]) + classes[1])[near]),
        _misfit(wide / unit, classes[0][near]) / 6,
    )
    runs, ideal = runs.compress(sound, 1), ideal.compress(sound, 1)
    stretch, variance = _clock(runs, ideal)
    # Each period left out breaks the chain of edges, and shifts all that follows it.
    variance *= 1 + (len(sound) - len(runs[0])) * len(runs[0]) / 6
    errors = runs - stretch * ideal
    widening = float(errors[0].sum()) / len(errors[0])
    errors[0] -= widening
    errors[1] += widening
    classes = np.where(near, classes, -1)
    return Timing(
        stretch, variance, widening, len(late) / len(near), misfit, classes, errors, sound
    )


def _misfit(errors: Array, groups: Array) -> float:
    """The largest mean error of a group from the mean of all, less twice its standard error."""
    errors, worst = errors - errors.sum() / len(errors), 0.0
    sums = (np.bincount(groups, each).tolist() for each in (None, errors, errors * errors))
    for count, total, squares in zip(*sums, strict=True):
        if count >= 3:
            variance = max(squares - total**2 / count, 0) / (count * (count - 1))
            worst = max(worst, abs(total) / count - 2 * variance**0.5)
    return worst


def _clock(runs: Array, ideal: Array) -> tuple[float, float]:
    """The slope of the pulses' middles, as found, against their ideal places, and its variance."""
    found, places = ((own[0] + own[1]).cumsum() - own[1] - own[0] / 2 for own in (runs, ideal))
    places -= places.sum() / len(places)
    slope = float(places @ found) / (leverage := float(places @ places))
    errors = found - found.sum() / len(found) - slope * places
    return slope, float(errors @ errors) / (len(errors) - 2) / leverage


class LineCode(NamedTuple):
    name: str  # the usual one for the way in which the pulses bear bits
    symbol_s: float  # the shortest pulse that bears any
    packet_pulses: int  # in the longest packet: between gaps that are too long to bear bits
    uniform: bool  # one pulse and gap recur for longer than any id would have them


def line_code(runs: Array, nominal: Nominal) -> LineCode:
    size, counts = len(runs[0]), [np.bincount(side).tolist() for side in nearest(runs, nominal)[0]]
    widths, spacings = (
        [
            own[at]
            for at, count in enumerate(side)
            if count >= min(_MAIN_CLASS_SHARE * size, max(side))
        ]
        for side, own in zip(counts, nominal, strict=True)
    )
    breaks = [-1, *np.flatnonzero(runs[1] > 1.5 * spacings[-1]).tolist(), size]
    packet = max(later - earlier for earlier, later in pairwise(breaks))
    if len(nominal[0]) == _LONGEST_LEVEL:
        name = "level"
    elif len(widths) == 1:
        name = "pulse position" if len(spacings) > 1 else "square wave"
    # In a width code each pulse and the gap on one side of it last a fixed time, or the gap does.
    elif (
        len(spacings) == 1 or _is_fixed(runs[0] + runs[1]) or _is_fixed(runs[0, 1:] + runs[1, :-1])
    ):
        name = "pulse width"
    else:
        name = "Manchester" if len(widths) == len(spacings) == 2 else "mixed code"
    return LineCode(
        name, float(widths[0]), packet, size >= 32 and min(map(max, counts)) > 0.95 * size
    )


def _is_fixed(periods: Array) -> bool:
    return bool(np.count_nonzero(np.abs(periods / middle(periods) - 1) < 0.1) > 0.85 * len(periods))
