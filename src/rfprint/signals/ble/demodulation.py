"""From a rough time and carrier to a packet's bits."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy.fft

from rfprint.bursts import Bursts, Window
from rfprint.dsp import align
from rfprint.dsp.phasors import phasor
from rfprint.dsp.spectra import power_of
from rfprint.signals.ble import gfsk, packets
from rfprint.signals.ble.packets import MAX_SYMBOLS, SYMBOL_RATE, SYNC, SYNC_SYMBOLS
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

WORKING_RATE = 2 * SYMBOL_RATE  # passes all of one channel, and nothing of the next
# Symbols kept around a packet. Real radios are on for up to 30 before it, and idle ones follow.
BEFORE, AFTER = 56, 24
IDLE = 20  # the first so many of those before

_DELAYS = np.arange(-4, 5) / 4  # tried around a rough start, in symbols
_LOCK_FFT_SYMBOLS, _LOCK_BATCH = 128, 32
# The share of each symbol's phase error that corrects a survivor's phase, and its frequency.
# They are tried until a CRC holds: for most radios, for one that swings as it settles, and for a
# steady one in noise.
_TRACKING = ((0.35, 0.02), (0.8, 0.02), (0.12, 0.002))
_STATES = 4  # the last two bits: paths that part meet again after two
_LONGEST_TAIL = 16  # symbols for which a radio stays on after its last bit
_SHORTEST_HEARD = SYNC_SYMBOLS - 4


class Packets(NamedTuple):
    """Packets at one rate, each in its own channel: a row each, from ``BEFORE`` symbols early."""

    per_symbol: float  # samples
    phase: Array
    amplitude: Array  # zero where the burst's row has no sample
    origin: Array  # the fractional sample at which the preamble starts
    level: Array  # the mean amplitude of the known bits
    bits: Array  # as on the air
    symbols: Array  # how many of them are the packet's
    channels: Array  # as `packets.check` gives them
    sync_errors: Array  # known bits that were read wrongly
    misfit: Array  # mean squared error of phase over the known bits


def by_rate(bursts: Bursts) -> Iterator[Array]:
    """The indices of the bursts that share each sample rate."""
    return (np.flatnonzero(bursts.sample_rate == rate) for rate in np.unique(bursts.sample_rate))


def _narrowed(bursts: Bursts, first: int, last: int) -> tuple[Array, float, Array]:
    """Symbols ``first`` to ``last`` in each burst's own channel, the samples to a symbol, and the
    burst's sample on which symbol 0 falls.

    A slower capture keeps its own samples, since what it has aliased cannot be interpolated.
    """
    per_symbol = min(bursts.sample_rate[0], WORKING_RATE) / SYMBOL_RATE
    window = Window(round(first * per_symbol), round((last - first) * per_symbol))
    whole = np.rint(bursts.start)
    samples = align(bursts.replace(start=whole), rate=per_symbol * SYMBOL_RATE, window=window)
    return samples, per_symbol, whole


@lru_cache(maxsize=4)
def _references(per_symbol: float, count: int) -> Array:
    paths = [gfsk.phase_rad(SYNC, first=-lag, step=1 / per_symbol, count=count) for lag in _DELAYS]
    return phasor(-np.array(paths))


def lock(bursts: Bursts) -> tuple[Bursts, Array]:
    """Refine starts and carriers on the known bits, and give the share of energy that fits."""
    samples, per_symbol, whole = _narrowed(bursts, 0, SYNC_SYMBOLS)
    size = scipy.fft.next_fast_len(round(_LOCK_FFT_SYMBOLS * per_symbol))
    references = _references(per_symbol, samples.shape[1])
    delay, cycles, peak = np.concatenate([
        _summits(scipy.fft.fft(part[:, None] * references, size))
        for part in np.array_split(samples, 1 + len(samples) // _LOCK_BATCH)
    ]).T  # fmt: skip
    energy = power_of(samples).sum(1) * samples.shape[1]
    locked = bursts.replace(
        start=whole + (_DELAYS[0] + delay * np.diff(_DELAYS)[0]) * bursts.sample_rate / SYMBOL_RATE,
        carrier_hz=bursts.carrier_hz + ((cycles / size + 0.5) % 1 - 0.5) * per_symbol * SYMBOL_RATE,
    )
    return locked, peak / np.maximum(energy, 1e-36)


@kernel
def _summits(spectra: Array) -> Array:
    """The fractional delay and bin of the peak of each (delays, bins) spectrum, and its power."""
    summits = np.empty((len(spectra), 3))
    delays, size = spectra.shape[1:]
    for row in range(len(spectra)):
        power = spectra[row].real ** 2 + spectra[row].imag ** 2
        delay, at = divmod(power.argmax(), size)
        delay = min(max(delay, 1), delays - 2)
        top = power[delay, at]
        summits[row, 0] = delay + _vertex(power[delay - 1, at], top, power[delay + 1, at])
        summits[row, 1] = at + _vertex(power[delay, at - 1], top, power[delay, (at + 1) % size])
        summits[row, 2] = top
    return summits


@kernel
def _vertex(left: float, middle: float, right: float) -> float:
    return min(max(0.5 * (left - right) / min(left - 2 * middle + right, -1e-36), -1.0), 1.0)


def demodulate(bursts: Bursts) -> Packets:
    """Read locked bursts of one sample rate."""
    after = ((bursts.size * bursts.decimation - bursts.start) / bursts.sample_rate).max()
    end = int(np.clip(after * SYMBOL_RATE + _LONGEST_TAIL, 2 * SYNC_SYMBOLS, MAX_SYMBOLS + AFTER))
    samples, per_symbol, whole = _narrowed(bursts, -BEFORE, end)
    scale = per_symbol * SYMBOL_RATE / bursts.sample_rate
    origin = round(BEFORE * per_symbol) + (bursts.start - whole) * scale
    first, last = origin - bursts.start * scale, origin + (bursts.size - bursts.start) * scale
    places = np.arange(samples.shape[1], dtype=np.float32)
    held = (places > first[:, None] - 0.5) & (places < last[:, None] - 0.5)
    phase, amplitude = np.arctan2(samples.imag, samples.real), np.abs(samples) * held
    table = gfsk.pulse_table()
    level, start_phase, misfit, heard = _known_part(phase, amplitude, origin, per_symbol, table)
    heard = np.rint(heard).astype(int)
    readable = np.minimum(heard + _LONGEST_TAIL, MAX_SYMBOLS)

    def attempt(rows: Array, gains: tuple[float, float]) -> tuple[Array, Array, Array]:
        bits = _decoded(
            rows, readable, phase, amplitude, origin, per_symbol, level, start_phase, gains, table
        )
        return bits, *packets.check(bits, readable[rows])

    bits, channels, stated = attempt(np.arange(len(bursts)), _TRACKING[0])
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
    sync_errors[symbols < _SHORTEST_HEARD] = SYNC_SYMBOLS
    return Packets(
        per_symbol, phase, amplitude, origin, level, bits, symbols, channels, sync_errors, misfit
    )


@kernel
def _known_part(
    phase: Array, amplitude: Array, origin: Array, per_symbol: float, table: Array
) -> Array:
    """Each row's level, phase and misfit over the known bits, and its symbols until silence."""
    found = np.empty((4, len(phase)))
    count = int((SYNC_SYMBOLS - 1) * per_symbol)
    for row in range(len(phase)):
        first = math.ceil(origin[row])
        early = (first - origin[row]) / per_symbol
        errors = gfsk.phase_path(SYNC, early, 1 / per_symbol, count, table)[0]
        level, real, imag, misfit = 1e-30, 0.0, 0.0, 0.0
        for at in range(count):
            errors[at] = phase[row, first + at] - np.pi * gfsk.NOMINAL_INDEX * errors[at]
            weight = amplitude[row, first + at] / count
            level += weight
            real, imag = real + weight * np.cos(errors[at]), imag + weight * np.sin(errors[at])
        start_phase = math.atan2(imag, real)
        for at in range(count):
            misfit += gfsk.wrapped(errors[at] - start_phase) ** 2 / count
        heard = samples_on(amplitude[row, first:], level) / per_symbol
        found[0, row], found[1, row], found[2, row], found[3, row] = (
            level,
            start_phase,
            misfit,
            heard,
        )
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
def _decoded(
    rows: Array, readable: Array, phase: Array, amplitude: Array, origin: Array, per_symbol: float,
    level: Array, start_phase: Array, gains: tuple[float, float], table: Array,
) -> Array:  # fmt: skip
    """In one call, since each return waits for the interpreter lock while another thread judges."""
    bits = np.zeros((len(rows), MAX_SYMBOLS), np.uint8)
    for index, row in enumerate(rows):
        _viterbi(
            phase[row], amplitude[row], origin[row], per_symbol, level[row], start_phase[row],
            gains, table, bits[index, : readable[row]],
        )  # fmt: skip
    return bits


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
    survivors, following = np.zeros((_STATES, 3)), np.zeros((_STATES, 3))
    survivors[:, 1] = start_phase
    choices = np.zeros((len(bits) + 1, _STATES), np.uint8)
    costs, pulls = np.empty(2 * _STATES), np.empty(2 * _STATES)
    sample, step = math.ceil(origin), 1 / per_symbol
    for stage in range(len(bits) + 1):
        costs[:], pulls[:] = 0, 0
        earlier = swing if stage else 0.0
        while sample < len(phase) and (sample - origin) * step < stage + 0.5:
            place = min(int(((sample - origin) * step + 0.5 - stage) * len(table)), len(table) - 1)
            old, new = earlier * table[place, 0, 1], swing * table[place, 0, 2]
            weight = min(amplitude[sample] / level, 1.0) * step
            for branch in range(2 * _STATES):
                expected = old * ((branch & 2) - 1) + new * (2 * (branch & 1) - 1)
                error = gfsk.wrapped(phase[sample] - expected - survivors[branch >> 1, 1])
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
    best = survivors[:, 0].argmin()
    for stage in range(len(bits), 0, -1):
        best = np.int64(choices[stage, best]) >> 1
        bits[stage - 1] = best & 1
