"""A transmitter's flaws, from the phase of a constant-envelope burst against its ideal phase.

A receiver that clips spoils the envelope, so the fit is of phase. With phi the ideal phase, theta
the phase at the receiver and t the time:

    theta = trend(t)                       the carrier and its drift, over fixed spans
          + a phi                          the modulation index
          + (b + c t) phi'                 timing, and the symbol clock
          + d phi'' + e phi'^2             the modulator's filter, and the channel
          + Im(f exp(-j phi) + g exp(-2j phi))            the transmitter's leakage and image
          + sum over k of Im(r_k exp(-jk theta))          the receiver's DC, image and clipping

An oscillator's phase wanders, and so does phi with the payload. Left in, the one would pass for
the other and the payload would leak into the index. So both sides are high-passed first, which is
generalised least squares for white noise on a random walk.

A channel that adds d phi'' to the phase also takes d phi'^2 off the envelope, which a filter
before the modulator leaves alone. That one term of the envelope tells the two apart.
"""

import math
from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from rfprint.dsp.phasors import rotation
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel
from rfprint.support.threads import map_rows


class Term(IntEnum):
    """The coefficients, in radians and symbols. Complex ones take two places."""

    CARRIER = 0  # over the span that every burst has
    DRIFT = 1  # its slope there
    SETTLING = 2  # before that span, beyond the carrier
    LATER = 3  # after it: over each of two more spans, and their slope
    INDEX = 6
    TIMING = 7
    CLOCK = 8
    FILTER = 9
    CHANNEL = 10
    LEAKAGE = 11
    IMAGE = 13
    RECEIVER = 15


class Spans(NamedTuple):
    """In symbols. They are fixed, so that a burst's length does not change what is measured."""

    settled: float  # where the oscillator has got over the turn-on
    shortest: float  # where the span that every burst has ends
    memory: float  # what is slower counts as the oscillator's wander


class Polar(NamedTuple):
    """Bursts at one rate, a row each."""

    phase: Array
    amplitude: Array  # zero where a sample is lacking
    per_symbol: float  # samples
    origin: Array  # the fractional sample at which the first symbol starts
    symbols: Array  # how many each has
    level: Array  # its usual amplitude


# From each row's first instant, the step and the count: phi and two derivatives, (rows, 3, count).
IdealPhase = Callable[[Array, float, int], Array]

_HARMONICS = 4  # clipping I and Q makes a square, whose error repeats four times a turn
_TERMS, _ROUGH_TERMS = Term.RECEIVER.value + 2 * _HARMONICS, Term.CHANNEL.value
_WIDTH = _TERMS + 1  # with the residual. A fixed width lets each sample's terms go as vectors
_BATCH = 64
_UNWRAPPING_GAIN = 0.4
_FAINT = 1 / 3  # of the level: the phase of a weaker sample counts for less
_CIRCLE_STEPS = 1024
_CIRCLE = (np.arange(_CIRCLE_STEPS) + 0.5) / _CIRCLE_STEPS
# What the real and imaginary parts of c add in Im(c exp(-jk phase)), for k from 1.
_HARMONIC_TABLE = rotation(0.25 + np.outer(_CIRCLE, 1 + np.arange(_HARMONICS))).view(np.float32)

# Sizes that no radio's coefficient passes by much. They keep a term that a short burst cannot
# tell from another from taking that one's precision.
_SIZES = np.array([10, 3e-3, 1, 1, 1, 3e-3, 1, 0.2, 1e-3, 0.2, 0.2, *[0.05] * 4, *[0.2] * 8])
# Where the burst gives less than this share of a term's precision, any misfit would swamp it.
# So it is with leakage and image on a carrier too near the receiver's to turn against its own.
_LEAST_SHOWN = 0.7
_NEXT_ORDER = 0.25  # of the channel's part in the filter: what the terms left out may add


def fit_constant_envelope(
    heard: Polar, ideal: IdealPhase, *, removed: Array, spans: Spans
) -> tuple[Array, Array]:
    """Each burst's coefficients and their variances: (bursts, terms), NaN where not shown.

    ``removed`` is the carrier that was taken off each, in radians a symbol.
    """
    # Some radios send more symbols before and after, which reach one symbol in.
    firsts = np.ceil(heard.origin + heard.per_symbol).astype(np.int64)
    counts = ((heard.symbols - 2) * heard.per_symbol).astype(np.int64)
    counts = np.minimum(counts, heard.phase.shape[1] - firsts).clip(0)
    step, begins = 1 / heard.per_symbol, (firsts - heard.origin) / heard.per_symbol
    coefficients, variances = np.zeros((2, len(firsts), _TERMS))
    # The image and leakage turn with the phase that was truly sent, which a rough round finds.
    for terms, stride in (_ROUGH_TERMS, max(int(heard.per_symbol), 1)), (_TERMS, 1):
        used = counts // stride
        timed = begins + coefficients[:, Term.TIMING]
        paths = ideal(timed, stride * step, int(used.max(initial=0)))
        each = heard.phase, heard.amplitude, heard.level, paths, firsts, used, begins, removed
        fit = partial(_fit_bursts, terms, stride, stride * step, np.array(spans, float))
        map_rows(fit, *each, coefficients, variances, batch=_BATCH)
    # A term's own size must not draw it toward zero, or noise would pass for a small flaw.
    shown = 1 - variances / _SIZES**2
    shown[shown < _LEAST_SHOWN] = np.nan
    coefficients, variances = coefficients / shown, variances / shown
    bow, bow_variance = _envelope_bows(heard.amplitude, paths, firsts, counts, round(1 / step))
    coefficients[:, Term.FILTER] += bow
    variances[:, Term.FILTER] += bow_variance + (_NEXT_ORDER * bow) ** 2
    return coefficients, variances


@kernel
def wrapped(phase: float) -> float:
    """The same angle, within half a turn of zero."""
    return phase - 2 * math.pi * float(np.rint(phase * (0.5 / math.pi)))


@kernel
def _fit_bursts(
    terms: int, stride: int, step: float, spans: Array, phase: Array, amplitude: Array,
    level: Array, paths: Array, firsts: Array, counts: Array, begins: Array, removed: Array,
    coefficients: Array, variances: Array,
) -> None:  # fmt: skip
    """Improve the first ``terms`` of each row's ``coefficients``."""
    settled, shortest, memory = spans
    design = np.zeros((paths.shape[2], _WIDTH), np.float32)
    novel, sums = np.empty(design.shape, np.float32), np.empty((_WIDTH, _WIDTH), np.float32)
    for row in range(len(phase)):
        count = counts[row]
        if count < 2:
            for term in range(_TERMS):
                variances[row, term] = _SIZES[term] ** 2
            continue
        _fill_terms(
            phase[row, firsts[row] :], stride, paths[row], begins[row], step, removed[row],
            settled, shortest, coefficients[row], terms == _TERMS, design[:count],
        )  # fmt: skip
        own = novel[:count]
        _high_pass(design, amplitude[row, firsts[row] :], stride, level[row], step / memory, own)
        np.dot(own.T, own, sums)
        _solve(sums, max(count - 1 - terms, 1), coefficients[row, :terms], variances[row, :terms])


@kernel
def _fill_terms(
    phase: Array, stride: int, path: Array, begins: float, step: float, removed: float,
    settled: float, shortest: float, known: Array, whole: bool, design: Array,
) -> None:  # fmt: skip
    """What a unit of each term adds to each sample, and last what ``known`` leaves unexplained."""
    middle, tracked = begins + step * len(design) / 2, phase[0] - path[0, 0]
    gain, to_step = min(_UNWRAPPING_GAIN * step, 1.0), _CIRCLE_STEPS / (2 * np.pi)
    last = _CIRCLE_STEPS - 1
    for at in range(len(design)):
        time, sent, slope, curve = begins + at * step, path[0, at], path[1, at], path[2, at]
        later = max(time - shortest, 0.0)
        values = (
            time,
            min((time - settled) * (time - shortest) / 2, 0.0),
            min(time - settled, 0.0),
            min(later, shortest),
            max(later - shortest, 0.0),
            later * later / 2,
            np.float64(sent),
            0.0,  # the path has the timing in it
            slope * (time - middle),
            np.float64(curve),
        )
        expected = np.float64(sent)
        for term in range(_ROUGH_TERMS):
            design[at, term] = values[term]
            expected += known[term] * values[term]
        design[at, Term.TIMING.value] = slope
        error = wrapped(phase[np.uint64(at * stride)] - expected - tracked)
        if whole:
            design[at, Term.CHANNEL.value] = slope * slope
            own = int(sent * (1 + known[Term.INDEX.value]) * to_step + 2**30) & last
            seen = int((expected + tracked + removed * time) * to_step + 2**30) & last
            for part in range(4):
                design[at, Term.LEAKAGE.value + part] = _HARMONIC_TABLE[own, part]
            for part in range(2 * _HARMONICS):
                design[at, Term.RECEIVER.value + part] = _HARMONIC_TABLE[seen, part]
        design[at, _TERMS] = tracked + error
        tracked += error * (gain if gain * (at + 2) > 1 else 1 / (at + 2))


@kernel
def _high_pass(
    design: Array, amplitude: Array, stride: int, level: float, gain: float, novel: Array
) -> None:
    """Leave of each row what the rows before it did not foretell. A lost sample counts for none."""
    means, seen, unit = design[0].copy(), 0.0, 1 / (_FAINT * level)
    for at in range(len(novel)):
        weight = min(amplitude[np.uint64(at * stride)] * unit, 1.0) ** 2
        seen += weight
        share = np.float32(weight * (gain if gain * seen > 1 else 1 / (seen + 1e-9)))
        scale = np.sqrt(np.float32(weight * abs(1 - share)))
        for term in range(_WIDTH):
            change = design[at, term] - means[term]
            means[term] += share * change
            novel[at, term] = scale * change


@kernel
def _solve(sums: Array, spare: int, coefficients: Array, variances: Array) -> None:
    """Least squares with _SIZES as a prior, from the products of terms and residual."""
    terms, energy = len(coefficients), float(sums[_TERMS, _TERMS])
    inverse, steps = np.zeros((_WIDTH, _WIDTH)), np.empty(terms)
    used = noise = energy / spare + 1e-9
    # The sizes weigh against the noise, which is known only once the receiver's terms are out.
    for _ in range(1 + (terms == _TERMS)):
        for row in range(terms):
            for column in range(terms):
                inverse[row, column] = sums[row, column]
            inverse[row, row] += noise / _SIZES[row] ** 2
        _invert(inverse, terms)
        steps[:], left = 0, energy
        for row in range(terms):
            pull = sums[row, _TERMS] - noise * coefficients[row] / _SIZES[row] ** 2
            for column in range(terms):
                steps[column] += inverse[row, column] * pull
        for row in range(terms):
            left -= 2 * sums[row, _TERMS] * steps[row]
            for column in range(terms):
                left += steps[row] * sums[row, column] * steps[column]
        used, noise = noise, max(left, 0.0) / spare + 1e-9
    for row in range(terms):
        coefficients[row] += steps[row]
        variances[row] = inverse[row, row] * max(used, noise)


@kernel
def _invert(matrix: Array, size: int) -> None:
    """Gauss-Jordan in place, for a positive definite corner of a square of _WIDTH."""
    leading = np.empty(_WIDTH)
    for pivot in range(size):
        scale, matrix[pivot, pivot] = 1 / matrix[pivot, pivot], 1.0
        for column in range(_WIDTH):
            leading[column] = matrix[pivot, column] * scale
        for row in range(size):
            factor, matrix[row, pivot] = matrix[row, pivot], 0.0
            for column in range(_WIDTH):
                matrix[row, column] -= factor * leading[column]
        for column in range(_WIDTH):
            matrix[pivot, column] = leading[column]


@kernel
def _envelope_bows(
    amplitude: Array, paths: Array, firsts: Array, counts: Array, span: int
) -> Array:
    """The share of each envelope that goes with phi'^2, and its variance: (2, bursts).

    Both are averaged over the ``span`` of a symbol, since the receiver cuts off what is quicker.
    """
    bows, unit = np.empty((2, len(firsts))), 1 / span
    for row in range(len(firsts)):
        heard, slope, count = amplitude[row, firsts[row] :], paths[row, 1], counts[row] - span
        # Sums of the amplitude a, of x = phi' and y = phi'^2, and of their products.
        a = x = y = aa = ax = ay = xx = xy = yy = 0.0
        for first in range(count):
            level = turn = square = 0.0
            for at in range(np.uint64(first), np.uint64(first + span)):
                level, turn, square = level + heard[at], turn + slope[at], square + slope[at] ** 2
            level, turn, square = level * unit, turn * unit, square * unit
            a, x, y = a + level, x + turn, y + square
            aa, ax, ay = aa + level * level, ax + level * turn, ay + level * square
            xx, xy, yy = xx + turn * turn, xy + turn * square, yy + square * square
        a, x, y = a / count, x / count, y / count
        aa, ax, ay = aa / count - a * a, ax / count - a * x, ay / count - a * y
        xx, xy, yy = xx / count - x * x, xy / count - x * y, yy / count - y * y
        # What the envelope's tilt with frequency explains is taken out first.
        aa, ay, yy = aa - ax * ax / xx, ay - ax * xy / xx, yy - xy * xy / xx
        bow = ay / yy
        bows[0, row] = bow / (a - bow * y)
        bows[1, row] = span * max(aa - bow * ay, 0.0) / (count * yy * (a - bow * y) ** 2)
    return bows
