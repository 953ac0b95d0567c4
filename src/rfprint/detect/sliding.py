"""The double sliding window, as a state machine that steps a quarter of a window at a time.

Two windows lie end to end. A burst opens when the power in the leading one is above the noise
floor by the threshold, and above the trailing one by half as many decibels. It is *keyed*
while the power stays up, and ends once it has not been keyed for the gap.
"""

import math
from typing import Any

import numpy as np

from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

STEPS_PER_WINDOW = 4

_STEPS = 2 * STEPS_PER_WINDOW  # of both windows

# Why `advance` stopped.
EXHAUSTED = 0  # the samples ran out
ENDED = 1  # the open burst's gap has passed
OVERTAKEN = 2  # a much stronger burst began during the open one
FELL = 3  # the power fell before it ever rose, so the stream may have begun in a burst
LASTED = 4  # the open burst is due for review

# Positions count samples from the stream's start, and powers leave out the receiver's DC.
STATE = np.dtype(
    [
        ("position", "i8"),
        ("opened", "i8"),  # about where the open burst began, or -1
        ("last_keyed", "i8"),
        ("review_at", "i8"),  # where an open burst is next looked at for being too long
        ("keyed", "i8"),
        ("keyed_steps", "i8"),
        ("quiet_steps", "i8"),  # since the last keyed one
        ("idle_steps", "i8"),  # behind the floor
        ("floor_is_idle", "i8"),  # 0 while the stream may have begun inside a burst
        ("level", "f8"),  # of the open burst while keyed
        ("floor", "f8"),
        ("recent_floor", "f8"),  # follows a rise in the noise sooner than `floor` does
        ("dc", "c16"),
        ("powers", "f8", _STEPS),  # of the latest steps, in a ring; these two hold the DC
        ("means", "c16", _STEPS),
    ],
    align=True,
)

# Each running mean remembers about so many steps.
_FLOOR_STEPS, _RECENT_STEPS, _LEVEL_STEPS = 2048, 192, 64
_OVERTAKING_RATIO = 6.0  # more than one sender's own power swings
_OFF, _ON = 0.25, 0.35  # of the burst's level: half its amplitude, and more to be keyed again


@kernel
def advance(
    samples: Array,
    first: int,
    states: Array,
    step: int,
    threshold: float,
    gap: int,
    min_length: int,
    patience: int,
) -> int:
    """Step through ``samples``, which begin at position ``first``, until something happens."""
    state = states[0]
    window = step * STEPS_PER_WINDOW
    while state.position + step <= first + len(samples):
        count = _take_step(state, samples[state.position - first :][:step])
        if count < STEPS_PER_WINDOW:
            continue
        raw, mean = _window(state, count)
        if count == STEPS_PER_WINDOW:
            state.dc = mean
            state.floor, state.idle_steps = max(_less_dc(state, raw, mean), 0.0), STEPS_PER_WINDOW
        power, dc_power = _less_dc(state, raw, mean), state.dc.real**2 + state.dc.imag**2
        # Rounding leaves a trace of a constant input, which must not count as a rise.
        floor = max(state.floor, state.recent_floor) + 1e-10 * dc_power

        if state.opened < 0:
            # A carrier at 0 Hz that began before the stream has passed for DC until it falls.
            fall = 0.0 if state.floor_is_idle else (floor + dc_power) / (raw + 1e-300)
            if fall > threshold:
                state.level, state.floor, state.recent_floor = floor + dc_power, raw, 0.0
                return FELL
            if fall < 1 and _has_risen(state, count, power, floor, threshold):
                _open(state, window, patience)
                state.level = power
        elif power > _OVERTAKING_RATIO * state.level:
            earlier = state.opened
            _open(state, window, patience)
            if state.last_keyed - earlier >= min_length + 2 * window:
                state.opened = earlier
                return OVERTAKEN
        elif state.keyed:
            state.keyed = power > max(math.sqrt(threshold) * floor, _OFF * state.level)
        else:
            state.keyed = power > max(threshold * floor, _ON * state.level)

        if state.keyed:
            _follow_level(state, power)
        else:
            _follow_floor(state, count)
        if state.opened >= 0 and state.position - state.last_keyed >= gap:
            if state.last_keyed - state.opened >= min_length:
                return ENDED
            state.opened = -1
        elif state.opened >= 0 and state.position >= state.review_at:
            return LASTED
    return EXHAUSTED


@kernel
def _take_step(state: Any, samples: Array) -> int:
    """Note these samples' mean and power. Returns the steps taken so far."""
    real = imag = energy = 0.0
    for index in range(len(samples)):
        i, q = np.float64(samples[index].real), np.float64(samples[index].imag)
        real, imag, energy = real + i, imag + q, energy + i * i + q * q
    count: int = state.position // len(samples)
    state.powers[count % _STEPS] = energy / len(samples)
    state.means[count % _STEPS] = complex(real / len(samples), imag / len(samples))
    state.position += len(samples)
    return count + 1


@kernel
def _window(state: Any, count: int) -> tuple[float, complex]:
    """The power and the mean of the window that ends with step ``count``."""
    power, mean = 0.0, 0j
    for age in range(1, STEPS_PER_WINDOW + 1):
        power += state.powers[(count - age) % _STEPS]
        mean += state.means[(count - age) % _STEPS]
    return power / STEPS_PER_WINDOW, mean / STEPS_PER_WINDOW


@kernel
def _less_dc(state: Any, power: float, mean: complex) -> float:
    """The power that samples of this power and mean would have without the DC."""
    dc: complex = state.dc
    return power - 2 * (mean * dc.conjugate()).real + dc.real**2 + dc.imag**2


@kernel
def _has_risen(state: Any, count: int, power: float, floor: float, threshold: float) -> bool:
    rise = math.sqrt(threshold)
    # While the floor rests on few samples, it is as unsure as the window itself.
    if power <= threshold * floor * (1 + (rise - 1) * STEPS_PER_WINDOW / state.idle_steps):
        return False
    raw, mean = _window(state, count - STEPS_PER_WINDOW)
    return count < _STEPS or power > rise * _less_dc(state, raw, mean)


@kernel
def _open(state: Any, window: int, patience: int) -> None:
    state.opened, state.review_at = state.position - window, state.position + patience
    state.keyed, state.keyed_steps = 1, 0


@kernel
def _follow_level(state: Any, power: float) -> None:
    state.keyed_steps += 1
    if state.keyed_steps <= STEPS_PER_WINDOW:  # the window is still filling
        state.level = max(state.level, power)
    else:
        state.level += (power - state.level) / min(state.keyed_steps, _LEVEL_STEPS)
    state.last_keyed, state.quiet_steps = state.position, 0


@kernel
def _follow_floor(state: Any, count: int) -> None:
    """Learn the floor and the DC from the oldest step, once no edge of a burst can reach it."""
    state.quiet_steps += 1
    if count < _STEPS or (state.last_keyed and state.quiet_steps < _STEPS - 1):
        return
    mean = state.means[count % _STEPS]
    idle = max(_less_dc(state, state.powers[count % _STEPS], mean), 0.0)
    state.idle_steps += 1
    weight = 1 / min(state.idle_steps, _FLOOR_STEPS)
    state.floor += weight * (idle - state.floor)
    state.recent_floor += (idle - state.recent_floor) / min(state.idle_steps, _RECENT_STEPS)
    state.dc += weight * (mean - state.dc)
