"""What the power of one channel shows: its pulses, and whether they are one sender's."""

import math

import numpy as np

from rfprint.detect.pulses import Pulses, slice_pulses
from rfprint.dsp.ranks import ranked
from rfprint.dsp.spectra import noise_ceiling
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

_RISE = 0.4  # of the keyed power: the slicer's upper threshold
_NOISE_SIGMAS = 4.0
_LONGEST_SMOOTHING = 257
_LOOKED_SAMPLES = 2**13  # enough to show the level of pulses that fill a hundredth of the time
_NOISY = 0.8  # the spread of power over its mean, which for noise is one
_COHERENT_LAGS = (4, 6)  # samples: noise that fills the band has forgotten its phase by then
_OVERSHOOT = 1.45  # of the amplitude, as a second carrier 7 dB weaker makes
_SETTLED = 6  # samples
_PIECE = 16  # samples of a constant envelope, which stand for a pulse


def find_pulses(power: Array, noise: float, smoothing: int) -> tuple[Pulses, float, int] | None:
    """The strongest pulses, at the finest scale where they stand well clear of the noise.

    With them come their power, less the noise, and the samples that were averaged.
    """
    last = max(_LONGEST_SMOOTHING, smoothing)
    while smoothing <= last and 4 * smoothing < len(power):
        swing = noise * (noise_ceiling(smoothing, _NOISE_SIGMAS) - 1)
        # Of the means that pass that, the one below which half their energy lies.
        loud = _loud_means(power, noise, smoothing, swing)
        loud = np.sort(loud[:: 1 + len(loud) // 256])
        level = float(loud[loud.cumsum().searchsorted(loud.sum() / 2)]) if len(loud) else 0.0
        if _RISE * level > swing:
            pulses = slice_pulses(_amplitude(power, noise, smoothing // 2), level**0.5)
            return (pulses, level, smoothing) if len(pulses.rises) else None
        smoothing = max(2 * smoothing - 1, 3)
    return None


@kernel
def _loud_means(power: Array, noise: float, smoothing: int, swing: float) -> Array:
    loud, count = np.empty(len(power) // smoothing + 1), 0
    stride = smoothing * (len(power) // (_LOOKED_SAMPLES + 512 * smoothing) | 1)
    for first in range(0, len(power) - smoothing, stride):
        total = 0.0
        for index in range(first, first + smoothing):
            total += power[index]
        loud[count] = total / smoothing - noise
        count += loud[count] > swing
    return loud[:count]


@kernel
def _amplitude(power: Array, noise: float, reach: int) -> Array:
    """The root of the moving mean of power, less the noise."""
    size, total, amplitude = len(power), 0.0, power.copy()
    for index in range(-reach, size if reach else 0):
        total += power[index + reach] if index + reach < size else 0
        total -= power[index - reach - 1] if index > reach else 0
        amplitude[max(index, 0)] = total / (2 * reach + 1)
    for index in range(size):
        amplitude[index] = math.sqrt(max(amplitude[index] - np.float32(noise), np.float32(0)))
    return amplitude


@kernel
def describe_packet(
    samples: Array, power: Array, rises: Array, falls: Array, smoothing: int
) -> tuple[float, float, float, float, bool]:
    """Of a range of pulses: their mean power, their samples, the length of the shortest pulses and
    gaps, the longest gap, and whether they look like noise."""
    runs, keyed, longest_gap = np.empty(2 * len(rises) - 1), 0.0, 0.0
    total, count = 0.0, 0
    for pulse in range(len(rises)):
        runs[2 * pulse] = falls[pulse] - rises[pulse]
        keyed += runs[2 * pulse]
        if pulse:
            runs[2 * pulse - 1] = rises[pulse] - falls[pulse - 1]
            longest_gap = max(longest_gap, runs[2 * pulse - 1])
        first, last = math.ceil(rises[pulse]), int(falls[pulse])
        edge = min(1 + smoothing // 2, (last - first) // 2)
        for index in range(first + edge, last + 1 - edge):
            total, count = total + power[index], count + 1
    limit, short, shorts = 1.5 * ranked(runs, len(runs) // 4), 0.0, 0
    for run in runs:
        short, shorts = short + run * (run <= limit), shorts + int(run <= limit)
    noisy = _is_noisy(samples[int(rises[0]) : int(falls[-1]) + 1])
    return total / max(count, 1), keyed, short / shorts, longest_gap, noisy


@kernel
def _is_noisy(samples: Array) -> bool:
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


def has_collision(
    power: Array, rises: Array, falls: Array, noise_share: float, on_off: bool
) -> bool:
    """Whether the peaks overshoot here and there, as where two carriers add.

    Fading changes the level too, but slowly, and without making a steady envelope ripple.
    """
    overshoot = (_OVERSHOOT + 2 * noise_share**0.5) ** 2
    if on_off:
        return _peaks_jump(power, rises, falls, overshoot)
    # The first and last pieces hold the burst's edges.
    count = int(falls[-1] - rises[0]) // _PIECE - 2
    if count < 8:
        return False
    pieces = power[int(rises[0]) + _PIECE :][: count * _PIECE].reshape(count, _PIECE).T.copy()
    peaks = pieces.max(0)
    steady = peaks < (1.1 + 2 * noise_share**0.5) ** 2 / _PIECE * pieces.sum(0)
    if 5 * np.count_nonzero(steady) < count:
        return False
    high = peaks[~steady] > overshoot * peaks[steady].mean()
    return bool(np.count_nonzero(high) >= max(3, count // 16))


@kernel
def _peaks_jump(power: Array, rises: Array, falls: Array, overshoot: float) -> bool:
    jumps, count, earlier = 0, 0, 0.0
    for pulse in range(len(rises)):
        if falls[pulse] - rises[pulse] >= _SETTLED:  # a shorter one does not reach its height
            peak = 0.0
            for index in range(math.ceil(rises[pulse]), int(falls[pulse]) + 1):
                peak = max(peak, power[index])
            jumps += count > 0 and max(peak, earlier) > overshoot * min(peak, earlier)
            count, earlier = count + 1, peak
    return jumps >= max(3, count // 16)
