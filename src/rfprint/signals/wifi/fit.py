"""Fitting the known preamble to samples: timing, carrier, noise, and whether it is one at all."""

import itertools
import math
from functools import cache
from typing import NamedTuple

import numpy as np

from rfprint.dsp.phasors import cis
from rfprint.hardware.channel import ChannelFit
from rfprint.signals.wifi.preamble import (
    LENGTH,
    LONG_FIELD_START,
    RATE,
    SHORT_PERIOD,
    delayed_preambles,
)
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel
from rfprint.support.threads import map_batches

REACH = 48  # samples searched on each side of the guessed start
SEGMENT = LENGTH + 2 * REACH
CHANNEL_DELAYS = np.arange(-6, 10)  # around the strongest path
_TURNED_AT_ONCE = 32  # samples; it divides SEGMENT
_STEPS = 8  # of the fine timing search, within a sample

# The fit uses whole chunks from here on, clear of the turn-on and of the next symbol's echoes.
_EDGE = 8
_CHUNKS = 19
_LONG_CHUNK = 10  # the first chunk within the long field

# Judged apart: the short field's end, which gain control leaves alone, and each half of the long.
_STRETCHES = np.array([[96, 152], [168, 240], [240, 312]])
_LEAST_MATCH = 0.5
_LEAST_MATCH_RATIO = 0.7
_LEAST_PEAK = 9.0  # the long field's gain on the strongest path: 144 at most, and 3 for a tone
_HIGHEST_SNR = 1e6  # single precision shows no more


class Fit(NamedTuple):
    """One value a segment."""

    start: Array  # of the strongest path, in samples from the guess
    carrier_hz: Array
    snr_db: Array
    noise_power: Array
    peak: Array  # see _LEAST_PEAK
    plausible: Array  # both fields match, as they do in neither noise, a tone nor an HT preamble


def fit_preambles(segments: Array, *, carrier_hz: Array, first: Array, last: Array) -> Fit:
    """Fit complex64 (count, SEGMENT) at RATE, whose preambles are guessed to begin at REACH.

    ``carrier_hz`` is a guess good to about 60 kHz. Only samples ``first`` up to ``last`` of
    each segment exist. A DC offset does not matter.
    """
    results = np.zeros((len(segments), 8))
    turns = np.asarray(carrier_hz, np.float64) / RATE
    held = np.stack([first, last], 1).clip(0, SEGMENT).astype(np.int64)
    tables = _tables()
    map_batches(
        lambda part: _fit(segments[part], turns[part], held[part], *tables, results[part]),
        len(segments),
        batch=256,
    )
    start, turns, power, noise, peak = np.nan_to_num(results[:, :5]).T
    matches = results[:, 5:]
    least = np.maximum(_LEAST_MATCH, _LEAST_MATCH_RATIO * matches[:, 1:].max(1))
    noise = np.maximum(noise, np.maximum(power / _HIGHEST_SNR, np.finfo(np.float32).tiny))
    snr_db = 10 * np.log10(np.maximum(power / noise - 1, 0.01))
    plausible = (matches.min(1) > least) & (peak > _LEAST_PEAK)
    return Fit(start, turns * RATE, snr_db, noise, peak, plausible)


def _split(values: Array) -> Array:
    return np.stack([values.real, values.imag], -2).astype(np.float32, order="C")


@cache
def _tables() -> tuple[Array, Array, Array]:
    """Finely delayed preambles, the channel's basis, and its inverse Gram matrix by chunk range."""
    basis = delayed_preambles(CHANNEL_DELAYS)
    inverses = np.zeros((_CHUNKS + 1, _CHUNKS + 1, len(basis), len(basis)), complex)
    for chunks in itertools.combinations(range(_CHUNKS + 1), 2):
        low, high = _EDGE + SHORT_PERIOD * np.array(chunks)
        modes = ChannelFit.of(basis.T[low:high], ridge=0.1).modes
        inverses[chunks] = modes @ modes.conj().T
    fine = delayed_preambles(np.arange(-_STEPS, _STEPS + 1), steps=_STEPS)
    return _split(fine), _split(basis), inverses


@kernel
def _dot(received: Array, shift: int, known: Array, first: int, last: int) -> complex:
    """The sum of received[shift + n] conj(known[n]). Both are (real or imaginary, samples)."""
    real = imag = np.float32(0)
    for step in range(last - first):
        here, there = np.uint64(shift + first + step), np.uint64(first + step)
        a, b, c, d = received[0, here], received[1, here], known[0, there], known[1, there]
        real += a * c + b * d
        imag += b * c - a * d
    return complex(np.float64(real), np.float64(imag))


@kernel
def _energy(values: Array, first: int, last: int) -> float:
    total = np.float32(0)
    for step in range(last - first):
        here = np.uint64(first + step)
        total += values[0, here] ** 2 + values[1, here] ** 2
    return np.float64(total)


@kernel
def _turn_back(segment: Array, first: int, last: int, turns: float, received: Array) -> None:
    """Remove the carrier, and the mean of the short field, which has none of its own."""
    low = max(first, REACH + SHORT_PERIOD)
    high = min(last, low + 8 * SHORT_PERIOD)
    mean = 0j
    for index in range(low, high):
        mean += segment[index]
    mean *= 1 / max(high - low, 1)
    # Rotors within a chunk and from chunk to chunk, so that no sample waits for the one before.
    rotor, advance = 1 + 0j, cis(-2 * np.pi * turns)
    within = np.empty(_TURNED_AT_ONCE, np.complex64)
    for index in range(_TURNED_AT_ONCE):
        within[index] = rotor
        rotor *= advance
    rotor, advance, level = 1 + 0j, rotor, np.complex64(mean)
    for chunk in range(SEGMENT // _TURNED_AT_ONCE):
        back = np.complex64(rotor)
        for index in range(_TURNED_AT_ONCE):
            at = np.uint64(chunk * _TURNED_AT_ONCE + index)
            value = (segment[at] - level) * within[index] * back
            received[0, at], received[1, at] = value.real, value.imag
        rotor *= advance
    for index in range(first):
        received[0, index] = received[1, index] = 0
    for index in range(last, SEGMENT):
        received[0, index] = received[1, index] = 0


@kernel
def _whole_start(received: Array, first: int, last: int, ideal: Array) -> int:
    """Correlate with each field apart, which a rough carrier allows."""
    best, start = 0.0, REACH
    for shift in range(2 * REACH + 1):
        held = min(last - shift, LENGTH) - max(first - shift, 0)
        score = 0.0
        for field in range(0, LENGTH, LONG_FIELD_START):
            match = _dot(received, shift, ideal, field, field + LONG_FIELD_START)
            score += math.sqrt(match.real**2 + match.imag**2)
        score /= math.sqrt(max(held, LONG_FIELD_START))
        if score > best:
            best, start = score, shift
    return start


@kernel
def _rough_turns(received: Array, shift: int, ideal: Array, chunks: Array) -> float:
    """The carrier left over, on a grid of 16 kHz out to 125 kHz."""
    for chunk in range(len(chunks)):
        chunks[chunk] = _dot(
            received, shift, ideal, chunk * SHORT_PERIOD, (chunk + 1) * SHORT_PERIOD
        )
    best, found = 0.0, 0.0
    for step in range(-8, 9):
        turns = step / (4 * LENGTH)
        angle = 2 * np.pi * turns * SHORT_PERIOD
        advance, total = cis(angle), 0j
        for value in chunks:
            total = total * advance + value
        if total.real**2 + total.imag**2 > best:
            best, found = total.real**2 + total.imag**2, turns
    return found


@kernel
def _fit_channel(
    received: Array, shift: int, low: int, high: int, basis: Array, inverse: Array, model: Array
) -> float:
    """Write the least-squares waveform to ``model``; return a Gauss-Newton step of the carrier."""
    matches = np.empty(len(basis), np.complex128)
    for tap in range(len(basis)):
        matches[tap] = _dot(received, shift, basis[tap], low, high)
    for index in range(LENGTH):
        model[0, index] = model[1, index] = 0
    for tap in range(len(basis)):
        gain = 0j
        for other in range(len(basis)):
            gain += inverse[tap, other] * matches[other]
        real, imag = np.float32(gain.real), np.float32(gain.imag)
        for index in range(LENGTH):
            model[0, index] += real * basis[tap, 0, index] - imag * basis[tap, 1, index]
            model[1, index] += real * basis[tap, 1, index] + imag * basis[tap, 0, index]
    slope = curvature = 0.0
    for step in range(high - low):
        here, there = np.uint64(shift + low + step), np.uint64(low + step)
        time = step - (high - low - 1) / 2
        slope += time * (received[1, here] * model[0, there] - received[0, here] * model[1, there])
        curvature += time * time * (model[0, there] ** 2 + model[1, there] ** 2)
    return slope / curvature / (2 * np.pi) if curvature > 0 else 0.0


@kernel
def _repetition_noise(segment: Array, low: int, high: int) -> float:
    """What differs between chunks that should repeat, whatever their phase and mean.

    Multipath, distortion and slow phase noise all repeat, so they are not counted.
    """
    total, pairs = 0.0, 0
    for chunk in range(low, high):
        later = chunk + (1 if chunk < _LONG_CHUNK else 4)
        if later >= (min(high, _LONG_CHUNK - 1) if chunk < _LONG_CHUNK else high):
            continue
        sum_a = sum_b = cross = 0j
        energy = 0.0
        for index in range(_EDGE, _EDGE + SHORT_PERIOD):
            a = np.complex128(segment[chunk * SHORT_PERIOD + index])
            b = np.complex128(segment[later * SHORT_PERIOD + index])
            sum_a, sum_b, cross = sum_a + a, sum_b + b, cross + a * b.conjugate()
            energy += a.real**2 + a.imag**2 + b.real**2 + b.imag**2
        energy -= (sum_a.real**2 + sum_a.imag**2 + sum_b.real**2 + sum_b.imag**2) / SHORT_PERIOD
        total += energy - 2 * abs(cross - sum_a * sum_b.conjugate() * (1 / SHORT_PERIOD))
        pairs += 1
    return total / (2 * (SHORT_PERIOD - 1.5) * max(pairs, 1))


@kernel
def _fit(
    segments: Array,
    guesses: Array,
    held: Array,
    fine: Array,
    basis: Array,
    inverses: Array,
    results: Array,
) -> None:
    received, model = np.empty((2, SEGMENT), np.float32), np.empty((2, LENGTH), np.float32)
    chunks, heights = np.empty(LENGTH // SHORT_PERIOD, np.complex128), np.empty(len(fine))
    ideal = fine[_STEPS]
    for row in range(len(segments)):
        segment, first, last, turns = segments[row], held[row, 0], held[row, 1], guesses[row]
        _turn_back(segment, first, last, turns, received)
        shift = _whole_start(received, first, last, ideal)
        low_chunk = min(max(-((shift + _EDGE - first) // SHORT_PERIOD), 0), _CHUNKS)
        high_chunk = min(max((last - shift - _EDGE) // SHORT_PERIOD, low_chunk), _CHUNKS)
        low, high = _EDGE + low_chunk * SHORT_PERIOD, _EDGE + high_chunk * SHORT_PERIOD

        turns += _rough_turns(received, shift, ideal, chunks)
        for _ in range(4):
            _turn_back(segment, first, last, turns, received)
            inverse = inverses[low_chunk, high_chunk]
            step = _fit_channel(received, shift, low, high, basis, inverse, model)
            turns += min(max(step, -1 / LENGTH), 1 / LENGTH)
            if abs(step) < 200 / RATE:
                break

        top = _STEPS
        for delay in range(len(fine)):
            energy = _energy(fine[delay], low, high)
            heights[delay] = abs(_dot(received, shift, fine[delay], low, high)) / math.sqrt(energy)
        for delay in range(1, len(fine) - 1):
            top = delay if heights[delay] > heights[top] else top
        left, right = heights[top - 1] - heights[top], heights[top + 1] - heights[top]
        between = min(max((left - right) / (2 * (left + right)), -1.0), 1.0)

        result = results[row]
        result[0] = shift - REACH + (top - _STEPS + between) / _STEPS
        result[1] = turns
        result[2] = _energy(received, shift + low, shift + high) / (high - low)
        result[3] = _repetition_noise(segment[shift:], low_chunk, high_chunk)
        for part in range(3):
            begins, ends = max(_STRETCHES[part, 0], low), min(_STRETCHES[part, 1], high)
            energy = _energy(received, shift + begins, shift + ends) * _energy(model, begins, ends)
            result[5 + part] = _dot(received, shift, model, begins, ends).real / math.sqrt(energy)
        if high <= _STRETCHES[2, 0]:  # a row cut short is judged on what it holds
            result[7] = result[6]
        begins, ends = _STRETCHES[1, 0], high
        energy = _energy(received, shift + begins, shift + ends)
        result[4] = abs(_dot(received, shift, fine[top], begins, ends)) ** 2 / energy
