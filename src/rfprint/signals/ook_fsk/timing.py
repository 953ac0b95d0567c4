"""The timing of on-off keying: nominal lengths, and a burst held against them.

Every pulse and gap is one of a few nominal lengths. A clock error stretches all of them, and
a width error adds to pulses what it takes from gaps, so neither depends on which were sent.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from rfprint.dsp.ranks import inliers, ranked
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

Runs: TypeAlias = tuple[Array, Array]  # lengths of pulses and of gaps, in seconds

_LEAST_CLASS_SHARE = 0.01
_MAIN_CLASS_SHARE = 0.1  # a rarer length is a sync mark, and no part of the line code
_SLACK = 0.01  # of the shortest pulse: an error this small is never an outlier
_LONGEST_LEVEL = 32  # symbols in a run of a plain level code
_CODES = ("square wave", "pulse position", "pulse width", "Manchester", "mixed code")


class Timing(NamedTuple):
    stretch: float
    stretch_variance: float
    widening_s: float
    explained: float  # the share of the pulses that have a nominal length and period
    misfit: float  # the most by which a class's mean length is plainly off, as a share of it
    classes: Array  # (pulses, 2): of each pulse and of the gap after it, or -1
    errors_s: Array  # (2, pulses that are no outliers)
    sound: Array  # a mask of those


def learn_lengths(bursts: Sequence[Runs]) -> Runs:
    """The nominal lengths of pulses and of gaps, each in rising order."""
    both = [np.concatenate(side) for side in zip(*bursts, strict=True)]
    unit = float(np.quantile(np.concatenate(both), 0.1))
    nominal = [_classes(side, unit) for side in both]
    # A class that only some devices sent would take on their errors, so these are fitted out.
    # Until they are, a whole class may look like outliers, so the first rounds are lenient.
    for slack in (0.4, 0.4, 0.2, 0.1, 0.05, 0.02, _SLACK, _SLACK) if len(bursts) > 1 else ():
        fits = [
            fit for own in bursts if (fit := fit_timing(own, (nominal[0], nominal[1]), slack=slack))
        ]
        for side in range(2 if fits else 0):
            classes = np.concatenate([fit.classes[fit.sound, side] for fit in fits])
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


def fit_timing(runs: Runs, nominal: Runs, *, slack: float = _SLACK) -> Timing | None:
    """``None`` where too few pulses fit to show a clock."""
    if len(runs[0]) < 3:
        return None
    timing = Timing(*_fitted(*runs, *nominal, slack))
    return timing if timing.explained else None


@kernel
def _fitted(
    pulses: Array, gaps: Array, pulses_s: Array, gaps_s: Array, slack: float
) -> tuple[float, float, float, float, float, Array, Array, Array]:
    size, unit = len(pulses), min(pulses_s[0], gaps_s[0])
    pulse_class, gap_class = nearest_class(pulses, pulses_s), nearest_class(gaps, gaps_s)
    ideal, scratch = np.empty(size), np.empty(size)
    for index in range(size):
        ideal[index] = pulses_s[pulse_class[index]] + gaps_s[gap_class[index]]
        scratch[index] = (pulses[index] + gaps[index]) / ideal[index]
    stretch = ranked(scratch, size // 2)
    for index in range(size):
        scratch[index] = pulses[index] - stretch * pulses_s[pulse_class[index]]
    widening, reach = ranked(scratch, size // 2), (0.2 + slack) * unit

    classes, sound = np.full((size, 2), -1), np.zeros(size, np.bool_)
    errors, groups, count = np.empty((4, size)), np.empty((3, size), np.int64), 0
    for index in range(size):
        pulse = pulses_s[pulse_class[index]]
        late = pulses[index] + gaps[index] - stretch * ideal[index]
        wide = pulses[index] - stretch * pulse
        if abs(late) < reach + 0.04 * ideal[index] and abs(wide - widening) < reach + 0.02 * pulse:
            classes[index, 0], classes[index, 1] = pulse_class[index], gap_class[index]
            errors[0, count], errors[1, count] = late, wide
            errors[2, count], errors[3, count] = late / ideal[index], wide / unit
            groups[0, count] = pulse_class[index] * len(gaps_s) + gap_class[index]
            groups[1, count], groups[2, count], count = pulse_class[index], index, count + 1
    if count < 3:
        return 1.0, 0.0, 0.0, 0.0, 0.0, classes, errors, sound
    # Unlike a period, a pulse's length depends a little on how far its edges had time to settle.
    misfit = max(
        _misfit(errors[2, :count], groups[0, :count], len(pulses_s) * len(gaps_s)),
        _misfit(errors[3, :count], groups[1, :count], len(pulses_s)) / 6,
    )
    least, kept = slack * pulses_s[0], 0
    timely, usual = inliers(errors[0, :count], least), inliers(errors[1, :count], least)
    for each in range(count):
        sound[groups[2, each]] = timely[each] and usual[each]
        kept += timely[each] and usual[each]
    if kept < 3:
        return 1.0, 0.0, 0.0, 0.0, 0.0, classes, errors, sound

    for index in range(size):
        scratch[index] = pulses_s[pulse_class[index]]
    stretch, variance = _clock(pulses, gaps, ideal, scratch, sound)
    widening, errors, kept = 0.0, np.empty((2, kept)), 0
    for index in range(size):
        if sound[index]:
            errors[0, kept] = pulses[index] - stretch * scratch[index]
            errors[1, kept] = gaps[index] - stretch * gaps_s[gap_class[index]]
            widening, kept = widening + errors[0, kept] / errors.shape[1], kept + 1
    for each in range(kept):
        errors[0, each], errors[1, each] = errors[0, each] - widening, errors[1, each] + widening
    return stretch, variance, widening, count / size, misfit, classes, errors, sound


@kernel
def _misfit(errors: Array, groups: Array, size: int) -> float:
    """The largest mean error of a group from the mean of all, less twice its standard error."""
    count, total, squares, overall = np.zeros(size), np.zeros(size), np.zeros(size), 0.0
    for index, group in enumerate(groups):
        count[group] += 1
        total[group] += errors[index]
        squares[group] += errors[index] ** 2
        overall += errors[index] / len(errors)
    worst = 0.0
    for group in range(len(count)):
        if count[group] >= 3:
            mean = total[group] / count[group]
            variance = max(squares[group] / count[group] - mean**2, 0.0) / (count[group] - 1)
            worst = max(worst, abs(mean - overall) - 2 * variance**0.5)
    return worst


@kernel
def _clock(
    pulses: Array, gaps: Array, ideal: Array, ideal_pulses: Array, sound: Array
) -> tuple[float, float]:
    """The slope of the pulses' middles, as found, against their ideal places, and its variance."""
    count = time = place = x = y = xx = xy = yy = 0.0
    for index in range(len(sound)):
        if sound[index]:
            at = place + ideal_pulses[index] / 2
            late = time + pulses[index] / 2 - at
            time, place, count = time + pulses[index] + gaps[index], place + ideal[index], count + 1
            x, y, xx, xy, yy = x + at, y + late, xx + at**2, xy + at * late, yy + late**2
    xx, xy, yy = xx - x * x / count, xy - x * y / count, yy - y * y / count
    wander = max(yy - xy**2 / xx, 0.0) / (count - 2)
    # Each period left out breaks the chain of edges, and shifts all that follows it.
    return 1 + xy / xx, wander / xx * (1 + (len(sound) - count) * count / 6)


class LineCode(NamedTuple):
    name: str  # the usual one for the way in which the pulses bear bits
    symbol_s: float  # the shortest pulse that bears any
    packet_pulses: int  # in the longest packet: between gaps that are too long to bear bits
    uniform: bool  # one pulse and gap recur for longer than any id would have them


def line_code(runs: Runs, nominal: Runs) -> LineCode:
    code, symbol_s, packet_pulses, uniform = _line_code(*runs, *nominal)
    name = "level" if len(nominal[0]) == _LONGEST_LEVEL else _CODES[code]
    return LineCode(name, symbol_s, packet_pulses, uniform)


@kernel
def _line_code(
    pulses: Array, gaps: Array, pulses_s: Array, gaps_s: Array
) -> tuple[int, float, int, bool]:
    size = len(pulses)
    widths, shortest, _, usual_pulses = _main_lengths(pulses, pulses_s)
    spacings, _, longest, usual_gaps = _main_lengths(gaps, gaps_s)
    packet = since = 1
    for gap in gaps:
        since = 1 if gap > 1.5 * longest else since + 1
        packet = max(packet, since)
    # In a width code each pulse and the gap on one side of it last a fixed time, or the gap does.
    fixed = spacings == 1
    for lag in range(2):
        periods, steady = np.empty(size - lag), 0
        for index in range(size - lag):
            periods[index] = pulses[index + lag] + gaps[index]
        usual = ranked(periods, len(periods) // 2)
        for period in periods:
            steady += int(abs(period / usual - 1) < 0.1)
        fixed |= steady > 0.85 * len(periods)
    code = int(spacings > 1) if widths == 1 else 2 if fixed else 3 if widths == spacings == 2 else 4
    return code, shortest, packet, size >= 32 and min(usual_pulses, usual_gaps) > 0.95 * size


@kernel
def _main_lengths(lengths: Array, nominal: Array) -> tuple[int, float, float, float]:
    """How many lengths carry the bits, the least and greatest, and the commonest's count."""
    counts, most, main, least, greatest = np.zeros(len(nominal)), 0.0, 0, math.inf, 0.0
    for each in nearest_class(lengths, nominal):
        counts[each] += 1
        most = max(most, counts[each])
    for each in range(len(nominal)):
        if counts[each] >= min(_MAIN_CLASS_SHARE * len(lengths), most):
            main, least, greatest = main + 1, min(least, nominal[each]), nominal[each]
    return main, least, greatest, most
