"""From a locked packet's samples to its bits."""

import math
from dataclasses import dataclass

import numpy as np

from rfprint.hardware.constant_envelope import Polar, wrapped
from rfprint.signals.ble import gfsk, packets
from rfprint.signals.ble.packets import MAX_SYMBOLS, SYNC, SYNC_SYMBOLS
from rfprint.signals.framed.format import Baseband, Frames
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

# Other bits come this close to the 40 known ones about once in a hundred million symbols.
_MOST_SYNC_ERRORS = 3
# The share of each symbol's phase error that corrects a survivor's phase, and its frequency.
# They are tried until a CRC holds: for most radios, for one that swings as it settles, and for a
# steady one in noise.
_TRACKING = ((0.35, 0.02), (0.8, 0.02), (0.12, 0.002))
_STATES = 4  # the last two bits: paths that part meet again after two
_LONGEST_TAIL = 16  # symbols for which a radio stays on after its last bit
_SHORTEST_HEARD = SYNC_SYMBOLS - 4


@dataclass(frozen=True)
class Packets(Frames):
    """``symbols`` are the bits as on the air."""

    phase: Array
    amplitude: Array
    channels: Array  # as `packets.check` gives them

    @property
    def polar(self) -> Polar:
        _, per_symbol, origin = self.baseband
        return Polar(self.phase, self.amplitude, per_symbol, origin, self.counts, self.level)


def demodulate(baseband: Baseband) -> Packets:
    samples, per_symbol, origin = baseband
    phase, amplitude = np.arctan2(samples.imag.copy(), samples.real.copy()), np.abs(samples)
    table, firsts = gfsk.pulse_table(), np.ceil(origin)
    ideal = gfsk.phase_paths(
        np.tile(SYNC, (len(firsts), 1)), np.full(len(firsts), SYNC_SYMBOLS),
        (firsts - origin) / per_symbol, 1 / per_symbol, int((SYNC_SYMBOLS - 1) * per_symbol),
        table, gfsk.NOMINAL_INDEX,
    )  # fmt: skip
    level, start_phase, misfit, heard = _known_part(phase, amplitude, firsts.astype(int), ideal)
    heard = np.rint(heard / per_symbol).astype(int)
    readable = np.minimum(heard + _LONGEST_TAIL, MAX_SYMBOLS)

    def attempt(rows: Array, gains: tuple[float, float]) -> tuple[Array, Array, Array]:
        bits = np.zeros((len(rows), MAX_SYMBOLS), np.uint8)
        _decode(
            rows, readable, phase, amplitude, origin, per_symbol, level, start_phase, gains, table,
            bits,
        )  # fmt: skip
        return bits, *packets.check(bits, readable[rows])

    bits, channels, stated = attempt(np.arange(len(samples)), _TRACKING[0])
    for gains in _TRACKING[1:]:
        if not len(failed := np.flatnonzero(channels < 0)):
            break
        again = attempt(failed, gains)
        mended = again[1] >= 0
        for old, new in zip((bits, channels, stated), again, strict=True):
            old[failed[mended]] = new[mended]
    sync_errors = (bits[:, :SYNC_SYMBOLS] != SYNC).sum(1)
    bits[:, :SYNC_SYMBOLS] = SYNC

    # Without a CRC, a header is believed if the radio went off soon after the end that it states.
    spare = heard[:, None] - stated
    believed = np.where((spare >= -1) & (spare <= _LONGEST_TAIL), stated, MAX_SYMBOLS).min(1)
    symbols = np.where(
        channels >= 0, stated[np.arange(len(bits)), channels], np.minimum(believed, heard)
    ).clip(0, MAX_SYMBOLS)
    found = (channels >= 0) | ((sync_errors <= _MOST_SYNC_ERRORS) & (symbols >= _SHORTEST_HEARD))
    # Clipping spoils the envelope, so the phase alone shows the noise: half of it.
    noise = 2 * misfit * level**2
    return Packets(
        baseband, bits, symbols, channels >= 0, found,
        np.array(packets.senders(bits, channels), object), level, noise, phase, amplitude, channels,
    )  # fmt: skip


@kernel
def _known_part(phase: Array, amplitude: Array, firsts: Array, ideal: Array) -> Array:
    """Each row's level, phase and misfit over the known bits, and its samples until silence."""
    found, count = np.empty((4, len(phase))), ideal.shape[2]
    errors = np.empty(count, np.float32)
    for row, first in enumerate(firsts):
        level, real, imag, misfit = 1e-30, 0.0, 0.0, 0.0
        for at in range(count):
            errors[at] = phase[row, first + at] - ideal[row, 0, at]
            weight = amplitude[row, first + at] / count
            level += weight
            real, imag = real + weight * np.cos(errors[at]), imag + weight * np.sin(errors[at])
        start_phase = math.atan2(imag, real)
        for at in range(count):
            misfit += wrapped(errors[at] - start_phase) ** 2 / count
        found[0, row], found[1, row], found[2, row] = level, start_phase, misfit
        found[3, row] = samples_on(amplitude[row, first:], level)
    return found


@kernel
def samples_on(amplitude: Array, level: float) -> int:
    """How many samples pass before the amplitude falls below half of ``level`` for good."""
    total, most, end = 0.0, 0.0, 0
    for at in range(len(amplitude)):
        total += min(amplitude[at], level) - level / 2
        if total > most:
            most, end = total, at + 1
    return end


@kernel
def _decode(
    rows: Array, readable: Array, phase: Array, amplitude: Array, origin: Array, per_symbol: float,
    level: Array, start_phase: Array, gains: tuple[float, float], table: Array, bits: Array,
) -> None:  # fmt: skip
    """In one call, since each return waits for the interpreter lock while another thread judges."""
    for index, row in enumerate(rows):
        _viterbi(
            phase[row], amplitude[row], origin[row], per_symbol, level[row], start_phase[row],
            gains, table, bits[index, : readable[row]],
        )  # fmt: skip


@kernel
def _viterbi(
    phase: Array, amplitude: Array, origin: float, per_symbol: float, level: float,
    start_phase: float, gains: tuple[float, float], table: Array, bits: Array,
) -> None:  # fmt: skip
    """Fill ``bits`` with the likeliest sequence. Each survivor tracks its own phase and frequency.

    A stage takes the samples between two symbols' centres, which only those two bits shape. So it
    works at one sample a symbol, wherever in the symbol that sample falls.
    """
    swing = np.pi * gfsk.NOMINAL_INDEX
    # For each state: its cost, its phase before the two bits, and its carrier's turn a symbol.
    survivors, following = np.empty((_STATES, 3)), np.empty((_STATES, 3))
    for state in range(_STATES):
        survivors[state, 0], survivors[state, 1], survivors[state, 2] = 0, start_phase, 0
    choices = np.empty((len(bits) + 1, _STATES), np.uint8)
    costs, pulls = np.empty(2 * _STATES), np.empty(2 * _STATES)
    sample, step = math.ceil(origin), 1 / per_symbol
    for stage in range(len(bits) + 1):
        for branch in range(2 * _STATES):
            costs[branch] = pulls[branch] = 0
        earlier = swing if stage else 0.0
        while sample < len(phase) and (sample - origin) * step < stage + 0.5:
            place = min(int(((sample - origin) * step + 0.5 - stage) * len(table)), len(table) - 1)
            old, new = earlier * table[place, 0, 1], swing * table[place, 0, 2]
            weight = min(amplitude[sample] / level, 1.0) * step
            for branch in range(2 * _STATES):
                expected = old * ((branch & 2) - 1) + new * (2 * (branch & 1) - 1)
                error = wrapped(phase[sample] - expected - survivors[branch >> 1, 1])
                costs[branch] += weight * error * error
                pulls[branch] += weight * error
            sample += 1
        for state in range(_STATES):
            low = survivors[state >> 1, 0] + costs[state]
            high = survivors[(state + _STATES) >> 1, 0] + costs[state + _STATES]
            choices[stage, state] = branch = state + _STATES * (high < low)
            turn = survivors[branch >> 1, 2] + gains[1] * pulls[branch]
            moved = earlier * ((branch & 2) - 1) + gains[0] * pulls[branch] + turn
            following[state, 0] = min(low, high)
            following[state, 1] = survivors[branch >> 1, 1] + moved
            following[state, 2] = turn
        survivors, following = following, survivors
    best = 0
    for state in range(1, _STATES):
        best = state if survivors[state, 0] < survivors[best, 0] else best
    for stage in range(len(bits), 0, -1):
        best = int(np.int64(choices[stage, best]) >> 1)
        bits[stage - 1] = best & 1
