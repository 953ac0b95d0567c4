"""What the power of one band shows: its pulses, and whether they are one sender's."""

from typing import NamedTuple

import numpy as np

from rfprint.dsp.ranks import ranked
from rfprint.dsp.spectra import noise_ceiling
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

_RISE, _FALL = 0.4, 0.2  # of the keyed power: half the amplitude, with hysteresis
_NOISE_SIGMAS = 4.0
_LONGEST_SMOOTHING = 257
_NOISY = 0.8  # the spread of power over its mean, which for noise is one
_COHERENT_LAGS = (4, 6)  # samples: noise that fills the band has forgotten its phase by then
_OVERSHOOT = 1.45  # of the amplitude, as a second carrier 7 dB weaker makes
_PIECE = 16  # samples of a solid burst, which stand for a pulse


class Pulses(NamedTuple):
    starts: Array
    ends: Array
    level: float  # their power, less the noise
    smoothing: int  # the samples averaged for them to stand clear of the noise


def find_pulses(power: Array, noise: float, smoothing: int) -> Pulses | None:
    """The strongest keyed spans, at the finest scale where they stand well clear of the noise."""
    totals, last = _totals(power, noise), max(_LONGEST_SMOOTHING, smoothing)
    while smoothing <= last and 4 * smoothing < len(power):
        swing = noise * (noise_ceiling(smoothing, _NOISE_SIGMAS) - 1)
        level = _loud_level(totals, smoothing, swing)
        if _RISE * level > swing:
            starts, ends = _spans_above(totals, smoothing, _RISE * level, _FALL * level)
            return Pulses(starts, ends, level, smoothing)
        smoothing = max(2 * smoothing - 1, 3)
    return None


@kernel
def _totals(power: Array, noise: float) -> Array:
    totals, total = np.zeros(len(power) + 1), 0.0
    for index in range(len(power)):
        total += power[index] - noise
        totals[index + 1] = total
    return totals


def _loud_level(totals: Array, smoothing: int, swing: float) -> float:
    """Of the means that pass ``swing``, the one below which half their energy lies."""
    loud = _loud_means(totals, smoothing, swing)
    if not len(loud):
        return 0.0
    ordered = np.sort(loud[:: 1 + len(loud) // 256])
    energies = ordered.cumsum()
    return float(ordered[energies.searchsorted(energies[-1] / 2)])


@kernel
def _loud_means(totals: Array, smoothing: int, swing: float) -> Array:
    loud, count = np.empty(len(totals) // smoothing + 1), 0
    for index in range(0, len(totals) - smoothing, smoothing):
        loud[count] = (totals[index + smoothing] - totals[index]) / smoothing
        count += loud[count] > swing
    return loud[:count]


@kernel
def _spans_above(totals: Array, smoothing: int, upper: float, lower: float) -> tuple[Array, Array]:
    """The spans whose moving mean stays above ``lower`` and reaches ``upper``."""
    size, reach = len(totals) - 1, smoothing // 2
    starts, ends = np.empty(size + 1, np.int64), np.empty(size + 1, np.int64)
    count, start, reached = 0, 0, False
    for index in range(size + 1):
        total = totals[min(index + reach + 1, size)] - totals[max(index - reach, 0)]
        if index < size and total > lower * smoothing:
            reached |= total > upper * smoothing
        else:
            starts[count], ends[count] = start, index
            count += reached
            start, reached = index + 1, False
    return starts[:count], ends[:count]


@kernel
def keyed_power(power: Array, starts: Array, ends: Array, smoothing: int) -> float:
    """The mean power within pulses, away from their edges."""
    total, count = 0.0, 0
    for pulse in range(len(starts)):
        edge = min(1 + smoothing // 2, (ends[pulse] - starts[pulse] - 1) // 2)
        total += power[starts[pulse] + edge : ends[pulse] - edge].sum()
        count += ends[pulse] - starts[pulse] - 2 * edge
    return total / count


@kernel
def run_lengths(starts: Array, ends: Array) -> tuple[int, int, float]:
    """The samples within pulses, the longest gap, and the length of the shortest of either."""
    runs, keyed, longest_gap = np.empty(2 * len(starts) - 1), 0, 0
    for pulse in range(len(starts)):
        runs[2 * pulse], keyed = ends[pulse] - starts[pulse], keyed + ends[pulse] - starts[pulse]
        if pulse:
            runs[2 * pulse - 1] = gap = starts[pulse] - ends[pulse - 1]
            longest_gap = max(longest_gap, gap)
    limit, total, count = 1.5 * ranked(runs, len(runs) // 4), 0.0, 0
    for run in runs:
        total, count = total + run * (run < limit), count + int(run < limit)
    return keyed, longest_gap, total / count


@kernel
def is_noisy(samples: Array) -> bool:
    """Whether the envelope varies as noise's does, with no carrier in it as on-off keying has."""
    total = squares = coherent = 0.0
    for sample in samples:
        power = np.float64(sample.real) ** 2 + np.float64(sample.imag) ** 2
        total, squares = total + power, squares + power * power
    if len(samples) * squares < (1 + _NOISY**2) * total**2:
        return False
    for lag in _COHERENT_LAGS:
        lagged = 0j
        for index in range(lag, len(samples)):
            lagged += np.complex128(samples[index]) * np.conj(samples[index - lag])
        coherent += abs(lagged) / len(_COHERENT_LAGS)
    chance = 0.12 + 1.5 / np.sqrt(len(samples))
    return bool(coherent < chance * total)


def is_uneven(power: Array, starts: Array, ends: Array, noise_share: float, on_off: bool) -> bool:
    """Whether the peaks overshoot here and there, as where two carriers add.

    Fading changes the level too, but slowly, and without making a steady envelope ripple.
    """
    overshoot = (_OVERSHOOT + 2 * noise_share**0.5) ** 2
    if on_off:
        return _peaks_jump(power, starts, ends, overshoot)
    # The first and last pieces hold the burst's edges.
    count = int(ends[-1] - starts[0]) // _PIECE - 2
    if count < 8:
        return False
    pieces = power[starts[0] + _PIECE :][: count * _PIECE].reshape(count, _PIECE).T.copy()
    peaks = pieces.max(0)
    steady = peaks < (1.1 + 2 * noise_share**0.5) ** 2 / _PIECE * pieces.sum(0)
    if 5 * np.count_nonzero(steady) < count:
        return False
    high = peaks[~steady] > overshoot * peaks[steady].mean()
    return bool(np.count_nonzero(high) >= max(3, count // 16))


@kernel
def _peaks_jump(power: Array, starts: Array, ends: Array, overshoot: float) -> bool:
    jumps, count, earlier = 0, 0, 0.0
    for pulse in range(len(starts)):
        if ends[pulse] - starts[pulse] >= 4:  # a shorter one does not reach its height
            peak = 0.0
            for index in range(starts[pulse], ends[pulse]):
                peak = max(peak, power[index])
            jumps += count > 0 and max(peak, earlier) > overshoot * min(peak, earlier)
            count, earlier = count + 1, peak
    return jumps >= max(3, count // 16)
