"""The double sliding window, as a state machine that steps a quarter of a window at a time."""

import math

import numpy as np

from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

STEPS_PER_WINDOW = 4

# Why `advance` stopped.
EXHAUSTED, ENDED, OVERTAKEN, FELL, LASTED = range(5)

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
        ("level", "f8"),
        ("floor", "f8"),
        ("recent_floor", "f8"),  # follows a rise in the noise sooner than `floor` does
        ("dc", "c16"),
        ("powers", "f8", 2 * STEPS_PER_WINDOW),
        ("means", "c16", 2 * STEPS_PER_WINDOW),
    ],
    align=True,
)

_FLOOR_STEPS = 2048
_RECENT_STEPS = 192
_LEVEL_STEPS = 64
_OVERTAKING_RATIO = 6.0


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
    ring = 2 * STEPS_PER_WINDOW
    powers, means = state.powers, state.means
    values = samples.view(np.float32)
    rise = math.sqrt(threshold)
    count = state.position // step
    while state.position + step <= first + len(samples):
        at = 2 * (state.position - first)
        part = values[at : at + 2 * step]
        real, imag, energy = 0.0, 0.0, 0.0
        for index in range(step):
            i, q = np.float64(part[2 * index]), np.float64(part[2 * index + 1])
            real, imag, energy = real + i, imag + q, energy + i * i + q * q
        powers[count % ring] = energy / step
        means[count % ring] = complex(real / step, imag / step)
        count += 1
        state.position += step
        if count < STEPS_PER_WINDOW:
            continue

        raw, mean, raw_before, mean_before = 0.0, 0j, 0.0, 0j
        for age in range(1, STEPS_PER_WINDOW + 1):
            raw += powers[(count - age) % ring]
            mean += means[(count - age) % ring]
            raw_before += powers[(count + STEPS_PER_WINDOW - age) % ring]
            mean_before += means[(count + STEPS_PER_WINDOW - age) % ring]
        share = 1 / STEPS_PER_WINDOW
        if count == STEPS_PER_WINDOW:
            state.dc = mean * share
        dc = state.dc
        dc_power = dc.real**2 + dc.imag**2
        power = (raw - 2 * (mean * dc.conjugate()).real) * share + dc_power
        before = (raw_before - 2 * (mean_before * dc.conjugate()).real) * share + dc_power
        if count == STEPS_PER_WINDOW:
            state.floor, state.idle_steps = max(power, 0.0), STEPS_PER_WINDOW
        # Rounding leaves a trace of a constant input, which must not count as a rise.
        floor = max(state.floor, state.recent_floor) + 1e-10 * dc_power

        if state.opened < 0:
            # A carrier at 0 Hz that began before the stream has passed for DC until it falls.
            fall = 0.0 if state.floor_is_idle else (floor + dc_power) / (raw * share + 1e-300)
            if fall > threshold:
                state.level, state.floor, state.recent_floor = floor + dc_power, raw * share, 0.0
                return FELL
            # While the floor rests on few samples, it is as unsure as the window itself.
            doubt = 1 + (rise - 1) * STEPS_PER_WINDOW / state.idle_steps
            risen = power > rise * before or count < ring
            if power > threshold * doubt * floor and risen and fall < 1:
                state.opened = state.position - window
                state.review_at = state.position + patience
                state.keyed, state.keyed_steps, state.level = 1, 0, power
        elif power > _OVERTAKING_RATIO * state.level:
            earlier, state.opened = state.opened, state.position - window
            state.keyed, state.keyed_steps = 1, 0
            state.review_at = state.position + patience
            if state.last_keyed - earlier >= min_length + 2 * window:
                state.opened = earlier
                return OVERTAKEN
        elif state.keyed:
            state.keyed = power > max(rise * floor, 0.25 * state.level)
        else:
            state.keyed = power > max(threshold * floor, 0.35 * state.level)

        if state.keyed:
            state.keyed_steps += 1
            if state.keyed_steps <= STEPS_PER_WINDOW:
                state.level = max(state.level, power)
            else:
                state.level += (power - state.level) / min(state.keyed_steps, _LEVEL_STEPS)
            state.last_keyed, state.quiet_steps = state.position, 0
        else:
            state.quiet_steps += 1
            # The floor learns from the oldest step, which no edge of a burst can have reached.
            if count >= ring and (state.quiet_steps >= ring - 1 or not state.last_keyed):
                oldest = count % ring
                idle = powers[oldest] - 2 * (means[oldest] * dc.conjugate()).real + dc_power
                state.idle_steps += 1
                weight = 1 / min(state.idle_steps, _FLOOR_STEPS)
                state.floor += weight * (max(idle, 0.0) - state.floor)
                recent_weight = 1 / min(state.idle_steps, _RECENT_STEPS)
                state.recent_floor += recent_weight * (max(idle, 0.0) - state.recent_floor)
                state.dc += weight * (means[oldest] - dc)
        if state.opened >= 0:
            if state.position - state.last_keyed >= gap:
                if state.last_keyed - state.opened >= min_length:
                    return ENDED
                state.opened = -1
            elif state.position >= state.review_at:
                return LASTED
    return EXHAUSTED
