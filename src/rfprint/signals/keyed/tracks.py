"""Bins followed through a look's frames: ``power`` is (frames, bins), and ``frames`` their numbers.

These kernels, and those that call them, are plain loops: Numba takes seconds to compile each
sort, mask or array expression, and a first run waits for that. Rings and spectra have a power
of two of entries, so a mask wraps them.
"""

import numpy as np

from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

RELATED = 0.25  # the correlation of two bins' changes that shows one keying behind both
SURE_SIGMAS = 2.5
TELLING_FRAMES = 24  # in fewer, a signal under a stronger one cannot show that it is its own
IDLE_FRAMES = 6  # looked at either side of a burst
SWELL_BINS = 16  # either side
NEARBY_BINS = 32

_LOOKED_FRAMES = 512
_RUNNING_FRAMES = 8  # looked at in a row, so that changes from frame to frame show


@kernel
def gather(
    powers: Array, floor: Array, first: int, last: int, now: int
) -> tuple[Array, Array, Array, Array]:
    """The frames, their power, its mean excess, and the greater excess just before or after."""
    first = min(max(first, 0), now - 1)
    last, size = max(min(last, now), first + 1), len(floor)
    count = min(last - first, _LOOKED_FRAMES)
    span = max(last - first, _LOOKED_FRAMES) - _RUNNING_FRAMES
    leaps = _LOOKED_FRAMES // _RUNNING_FRAMES - 1
    frames, power = np.empty(count, np.int64), np.empty((count, size), np.float32)
    excess = np.zeros(size, np.float32)
    for row in range(count):
        frames[row] = first + row // _RUNNING_FRAMES * span // leaps + row % _RUNNING_FRAMES
        source, target = powers[frames[row] & (len(powers) - 1)], power[row]
        for k in range(size):
            target[k], excess[k] = source[k], excess[k] + source[k]
    # The frame next to either end may hold part of the burst.
    beyond = mean_of(powers, max(first - 1 - IDLE_FRAMES, 0), first - 1)
    after = mean_of(powers, last + 1, min(last + 1 + IDLE_FRAMES, now))
    for k in range(size):
        excess[k] = excess[k] / count - floor[k]
        beyond[k] = max(max(beyond[k], after[k]) - floor[k], 0)
    return frames, power, excess, beyond


@kernel
def mean_of(power: Array, first: int, last: int) -> Array:
    """Of a span of rows, which may run on round a ring. Of no rows it is zero."""
    mean = np.zeros(power.shape[1], np.float32)
    for row in range(first, last):
        add_to(mean, power[row % len(power)], 1 / (last - first))
    return mean


@kernel
def add_to(total: Array, values: Array, weight: float) -> None:
    for k in range(len(total)):
        total[k] += np.float32(weight) * values[k]


@kernel
def bins_apart(column: int, other: int, size: int) -> int:
    """How far a bin lies above another, the short way round."""
    return (column - other + size // 2) % size - size // 2


@kernel
def is_peak(levels: Array, column: int) -> bool:
    return bool(levels[column] >= max(levels[column - 1], levels[(column + 1) % len(levels)]))


@kernel
def lobe_power(power: Array, row: int, peak: int) -> float:
    above = (peak + 1) & (power.shape[1] - 1)
    return float(power[row, peak - 1] + power[row, peak] + power[row, above])


@kernel
def likeness(power: Array, frames: Array, one: int, other: int) -> tuple[float, float]:
    """The correlation of two peaks' changes in amplitude, and how far that is from chance."""
    product = energy = other_energy = scatter = earlier = other_earlier = 0.0
    for row in range(len(frames)):
        amplitude = np.sqrt(np.float64(lobe_power(power, row, one)))
        other_amplitude = np.sqrt(np.float64(lobe_power(power, row, other)))
        if row and frames[row] == frames[row - 1] + 1:
            change, other_change = amplitude - earlier, other_amplitude - other_earlier
            product += change * other_change
            energy += change * change
            other_energy += other_change * other_change
            scatter += (change * other_change) ** 2
        earlier, other_earlier = amplitude, other_amplitude
    if not scatter:
        return 0.0, 0.0
    return product / np.sqrt(energy * other_energy), abs(product) / np.sqrt(scatter)
