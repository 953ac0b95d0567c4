"""On-off keying: the clock, the pulse width, and what the oscillator does within a pulse.

Every pulse and gap is one of a few nominal lengths. A clock error stretches all of them, and
a width error adds to pulses what it takes from gaps, so neither depends on which were sent.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rfprint.dsp.baseband import middle
from rfprint.signals.keyed.views import Readings, View, inliers, mean_reading
from rfprint.support.arrays import Array

_LEAST_CLASS_SHARE = 0.01
_SLACK = 0.01  # of the shortest pulse: an error this small is never an outlier


class _Timing(NamedTuple):
    stretch: float
    stretch_variance: float
    widening_s: float
    classes: tuple[Array, Array]  # of each pulse and of the gap after it
    errors_s: tuple[Array, Array]


def _lengths_s(view: View) -> tuple[Array, Array]:
    """Each pulse but the last, and the gap after it."""
    rises, falls = view.pulses
    return (falls - rises)[:-1] / view.rate, (rises[1:] - falls[:-1]) / view.rate


def learn_lengths(views: Sequence[View]) -> tuple[Array, Array]:
    """The nominal lengths of pulses and of gaps in seconds, each in rising order."""
    lengths = [_lengths_s(view) for view in views]
    ragged = np.array([_raggedness(pulses) for pulses, _ in lengths])
    lengths = [lengths[index] for index in np.flatnonzero(ragged <= 3 * middle(ragged))]
    kinds = [np.concatenate(kind) for kind in zip(*lengths, strict=True)]
    unit = float(np.quantile(np.concatenate(kinds), 0.1))
    nominal = [_classes(kind, unit) for kind in kinds]
    # A class that only some devices sent would take on their errors, so these are fitted out.
    # Until they are, a whole class may look like outliers, so the first rounds are lenient.
    for slack in (0.4, 0.4, 0.2, 0.1, 0.05, 0.02, _SLACK, _SLACK):
        fits = [fit for own in lengths if (fit := _fit_timing(*own, *nominal, slack=slack))]
        for kind in range(2 if fits else 0):
            classes = np.concatenate([fit.classes[kind] for fit in fits])
            errors = np.concatenate([fit.errors_s[kind] for fit in fits])
            counts = np.bincount(classes, minlength=len(nominal[kind]))
            nominal[kind] += np.bincount(classes, errors, len(counts)) / np.maximum(counts, 1)
            stretch, widening_s = np.median([[fit.stretch, fit.widening_s] for fit in fits], axis=0)
            nominal[kind] = stretch * nominal[kind] + (-widening_s if kind else widening_s)
            nominal[kind] = np.sort(nominal[kind][counts > 0])
    return nominal[0], nominal[1]


def _raggedness(pulses: Array) -> float:
    """About the relative scatter of pulses within their classes, whatever those are."""
    return len(pulses) * middle(np.diff(np.log(np.sort(pulses))))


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


def nearest_class(lengths: Array, nominal: Array) -> Array:
    return np.searchsorted(np.sqrt(nominal[1:] * nominal[:-1]), lengths)


def _fit_timing(
    pulses: Array, gaps: Array, pulses_s: Array, gaps_s: Array, *, slack: float = _SLACK
) -> _Timing | None:
    if len(pulses) < 3:
        return None
    pulse_class, gap_class = nearest_class(pulses, pulses_s), nearest_class(gaps, gaps_s)
    ideal_pulses, ideal_gaps = pulses_s[pulse_class], gaps_s[gap_class]
    ideal, periods = ideal_pulses + ideal_gaps, pulses + gaps
    sound = np.abs(pulses / ideal_pulses - 1) + np.abs(periods / ideal - 1) < 0.3
    if sound.sum() < max(3, 0.4 * len(sound)):
        # Ragged pulses were broken by interference. Even ones are another sender's, and count.
        if _raggedness(pulses) > 0.25:
            return None
        sound[:] = True
    stretch = middle((periods / ideal)[sound])
    least = slack * float(pulses_s[0])
    sound[sound] = inliers((periods - stretch * ideal)[sound], least=least) & inliers(
        (pulses - stretch * ideal_pulses)[sound], least=least
    )
    if sound.sum() < 3:
        return None
    # The clock is the slope of the pulses' middles, as found, against their ideal places.
    ideal_times = np.cumsum(ideal[sound]) - (ideal - ideal_pulses / 2)[sound]
    times = np.cumsum(periods[sound]) - (periods - pulses / 2)[sound]
    ideal_times, times = ideal_times - ideal_times.mean(), times - times.mean()
    leverage = float(ideal_times @ ideal_times)
    stretch = float(ideal_times @ times) / leverage
    wander = float(np.var(times - stretch * ideal_times)) / (1 - 2 / len(times))
    # Each period left out breaks the chain of edges, and shifts all that follows it.
    variance = wander / leverage * (1 + np.count_nonzero(~sound) * len(times) / 6)
    pulse_errors = (pulses - stretch * ideal_pulses)[sound]
    gap_errors = (gaps - stretch * ideal_gaps)[sound]
    widening = float(pulse_errors.mean())
    errors = pulse_errors - widening, gap_errors + widening
    classes = pulse_class[sound], gap_class[sound]
    return _Timing(stretch, variance, widening, classes, errors)


def read_pulses(view: View, pulses_s: Array, gaps_s: Array) -> Readings:
    """The readings of one on-off keyed burst, against the nominal lengths."""
    timing = _fit_timing(*_lengths_s(view), pulses_s, gaps_s)
    if timing is None:
        return {}
    rises, falls = view.pulses
    errors_us = 1e6 * timing.errors_s[0]
    # Smoothing away noise moves the middle of a lopsided edge.
    blur_us = 0.03e6 * (view.smoothing - 1) / view.rate
    width_variance = float(errors_us.var()) / (len(errors_us) - 1) + blur_us**2
    readings = {
        "clock_ppm": (1e6 * (1 / timing.stretch - 1), 1e12 * timing.stretch_variance),
        "pulse_width_us": (1e6 * timing.widening_s, width_variance),
    }
    shortest = float(pulses_s[0]) * view.rate
    return readings | _read_tops(view, rises[falls - rises > 0.85 * shortest], shortest)


def _read_tops(view: View, rises: Array, shortest: float) -> Readings:
    """Frequency and amplitude over the part that every pulse has, however long it goes on."""
    if shortest < 10 or len(rises) < 3:
        return {}
    bounds = np.array([0.03, 0.12, 0.3, 0.55, 0.85]) * shortest
    totals = np.concatenate([[0], np.cumsum(view.samples)])
    instants = np.minimum(rises[:, None] + bounds + 0.5, len(totals) - 1.001)
    whole = instants.astype(int)
    sums = np.diff(totals[whole] + (instants - whole) * view.samples[whole])
    centers_s = (bounds[1:] + bounds[:-1]) / 2 / view.rate
    hertz = np.angle(sums[:, 1:] * sums[:, :-1].conj()) / (2 * np.pi * np.diff(centers_s))
    late_hz = (hertz[:, 1] + hertz[:, 2]) / 2
    readings = {
        "carrier_hz": mean_reading(view.carrier_hz + late_hz),
        "pull_hz": mean_reading(hertz[:, 0] - late_hz),
        "chirp_hz": mean_reading(hertz[:, 2] - hertz[:, 1]),
    }
    if not view.clipped:
        levels = np.log10(np.abs(sums) / np.diff(bounds) + 1e-9)
        readings["droop_db"] = mean_reading(levels[:, 1] - levels[:, 3], scale=20)
    return readings
