"""What a spectrogram shows during a span and just beside it, and which of that is a neighbour."""

from typing import NamedTuple

import numpy as np

from rfprint.detect.occupied_band import NEARBY_BINS
from rfprint.detect.spectrogram import steady_lines
from rfprint.detect.spurs import IDLE_FRAMES
from rfprint.dsp.channels import STOP
from rfprint.dsp.ranks import median
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

_RUNNING_FRAMES = 8  # looked at in a row, so that changes from frame to frame show
_HARMLESS, _HARMFUL = 0.003, 0.1  # of a sender's power: a neighbour in its channel, or in its band
_OFF = 0.05  # of the keyed power


class Neighbours(NamedTuple):
    room: float  # the widest cutoff that keeps them out, in cycles a sample
    crowd: bool  # whether one lies too near for that
    strongest: float  # anything nearby, then or just beside it, over a usual bin of its own


@kernel
def gather(
    powers: Array, floor: Array, first: int, last: int, now: int, most: int
) -> tuple[Array, Array, Array, Array]:
    """The frames, their power, its mean excess, and the greater excess just before or after."""
    first = min(max(first, 0), now - 1)
    last, size = max(min(last, now), first + 1), len(floor)
    count = min(last - first, most)
    span = max(last - first, most) - _RUNNING_FRAMES
    leaps = most // _RUNNING_FRAMES - 1
    frames, power = np.empty(count, np.int64), np.empty((count, size), np.float32)
    excess = np.zeros(size, np.float32)
    for row in range(count):
        frames[row] = first + row // _RUNNING_FRAMES * span // leaps + row % _RUNNING_FRAMES
        source, target = powers[frames[row] & (len(powers) - 1)], power[row]
        for k in range(size):
            target[k], excess[k] = source[k], excess[k] + source[k]
    # The frame next to either end may hold part of the burst.
    beyond = _mean_of(powers, max(first - 1 - IDLE_FRAMES, 0), first - 1)
    after = _mean_of(powers, last + 1, min(last + 1 + IDLE_FRAMES, now))
    for k in range(size):
        excess[k] = excess[k] / count - floor[k]
        beyond[k] = max(max(beyond[k], after[k]) - floor[k], 0)
    return frames, power, excess, beyond


@kernel
def _mean_of(power: Array, first: int, last: int) -> Array:
    """Of a span of rows, which may run on round a ring. Of no rows it is zero."""
    mean = np.zeros(power.shape[1], np.float32)
    for row in range(first, last):
        _add_to(mean, power[row % len(power)], 1 / (last - first))
    return mean


@kernel
def _add_to(total: Array, values: Array, weight: float) -> None:
    for k in range(len(total)):
        total[k] += np.float32(weight) * values[k]


@kernel
def find_neighbours(
    power: Array, excess: Array, beyond: Array, floor: Array, low: int, high: int, clipped: bool
) -> tuple[float, bool, float]:
    """They show where the sender is off: beside the region, and in its gaps."""
    size, own, total, squares = len(floor), np.zeros(len(power)), 1e-300, 0.0
    for row in range(len(power)):
        for column in range(low, high + 1):
            own[row] += power[row, column % size]
        total, squares = total + own[row], squares + own[row] ** 2
    level, gaps, between = squares / total, 0, np.zeros(size, np.float32)
    for row in range(1, len(power) - 1):
        if max(own[row - 1], own[row], own[row + 1]) < _OFF * level:
            gaps += 1
            _add_to(between, power[row], 1.0)
    stray = np.empty(size)
    for k in range(size):
        during = between[k] / max(gaps, 1) - floor[k]
        if gaps <= IDLE_FRAMES:  # what is strong must then be a neighbour, beyond the own skirts
            skirt = min((low - k) % size, (k - high) % size) <= (high - low) // 2
            during = excess[k] * (excess[k] > _HARMFUL * level * (4 if skirt else 0.25))
        stray[k] = min(max(beyond[k], during), 8 * excess[k]) + floor[k]
    usual = median(stray.copy())
    for line in steady_lines(floor):  # those are subtracted instead
        for k in range(line - 2, line + 3):
            stray[k % size] -= 1.5 * floor[k % size]
    nearest, crowding, width = STOP / 2, 0.0, (high - low + 1) / size
    strongest, highest = 0.0, 1e-30
    for k in range(low, high + 1):
        highest = max(highest, excess[k % size])
    for k in range(high + 1, low + size):
        if min(k - high, low + size - k) <= NEARBY_BINS:
            strongest = max(strongest, excess[k % size], beyond[k % size])
        # A clipping receiver's DC wanders between pulses.
        if stray[k % size] > 8 * usual and not (clipped and (k + 1) % size <= 2):
            apart = min(k - (low + high) / 2, (low + high) / 2 + size - k) / size
            nearest = min(nearest, apart) if stray[k % size] > _HARMLESS * level else nearest
            crowding += stray[k % size] * (apart < STOP * width / 2)
    return (
        max(nearest / STOP, width / 2),
        crowding > _HARMFUL * level,
        strongest / (highest / 2),
    )
