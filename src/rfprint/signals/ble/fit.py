"""A packet's phase against that of the packet remade from its bits.

The envelope of GFSK says nothing, and a receiver that clips spoils it, so the fit is of phase
alone. With phi the ideal phase, theta the phase at the receiver and t the time:

    theta = trend(t)                       the carrier and its drift, over fixed spans
          + a phi                          the modulation index
          + (b + c t) phi'                 timing, and the symbol clock
          + d phi'' + e phi'^2             the Gaussian filter, and the channel
          + Im(f exp(-j phi) + g exp(-2j phi))            the transmitter's leakage and image
          + sum over k of Im(r_k exp(-jk theta))          the receiver's DC, image and clipping

An oscillator's phase wanders, and so does phi with the payload. Left in, the one would pass for
the other and the payload would leak into the index. So both sides are high-passed first, which is
generalised least squares for white noise on a random walk.
"""

import math
from enum import IntEnum

import numpy as np

from rfprint.dsp.phasors import rotation
from rfprint.signals.ble import gfsk
from rfprint.signals.ble.demodulation import Packets
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel


class Term(IntEnum):
    """The coefficients, in radians and symbols. Complex ones take two places."""

    CARRIER = 0  # over the span that every packet has, from symbol 16 to 120
    DRIFT = 1  # its slope there
    SETTLING = 2  # before that span, beyond the carrier
    LATER = 3  # after it, over each of three more
    INDEX = 6
    TIMING = 7
    CLOCK = 8
    FILTER = 9
    CHANNEL = 10
    LEAKAGE = 11
    IMAGE = 13
    RECEIVER = 15


# In symbols. Spans are fixed, so that a packet's length does not change what is measured.
_SETTLED, _SHORTEST, _SPAN = 16, 120, 80
_HARMONICS = 4  # clipping I and Q makes a square, whose error repeats four times a turn
_TERMS = Term.RECEIVER + 2 * _HARMONICS
_MEMORY = 10  # symbols: what is slower counts as the oscillator's wander
_UNWRAPPING_GAIN = 0.4
_FAINT = 1 / 3  # of the level: the phase of a weaker sample counts for less
_CIRCLE = rotation((np.arange(1024) + 0.5) / 1024)

# Sizes that no radio's coefficient passes by much. They keep a term that a short packet cannot
# tell from another from taking that one's precision.
_SIZES = np.array([10, 3e-4, 1, 0.1, 0.1, 0.1, 1, 0.2, 1e-3, 0.05, 0.05, *[0.05] * 4, *[0.2] * 8])
# Where the packet gives less than this share of a term's precision, any misfit would swamp it.
# So it is with leakage and image on a carrier too near the receiver's to turn against its own.
_LEAST_SHOWN = 0.7


def fit_phase(read: Packets, removed: Array) -> tuple[Array, Array]:
    """Each packet's coefficients and their variances: (packets, terms).

    ``removed`` is the carrier that was taken off each, in radians a symbol.
    """
    # The image and leakage turn with the phase that was truly sent, which a first round finds.
    rough, _ = _solve(read, removed, np.zeros((len(read.bits), _TERMS)), Term.CHANNEL)
    rough = np.pad(rough, [(0, 0), (0, _TERMS - Term.CHANNEL)])
    coefficients, variances = _solve(read, removed, rough, _TERMS)
    # A term's own size must not draw it toward zero, or noise would pass for a small flaw.
    shown = 1 - variances / _SIZES**2
    shown[shown < _LEAST_SHOWN] = np.nan
    return coefficients / shown, variances / shown


def _solve(read: Packets, removed: Array, rough: Array, terms: int) -> tuple[Array, Array]:
    sums, counts = _normal_equations(
        read.phase, read.amplitude, read.origin, read.per_symbol, read.level, read.bits,
        read.symbols, removed, rough, int(terms), gfsk.pulse_table(),
    )  # fmt: skip
    sums = sums.astype(float)
    gram, products, energy = sums[:, :-1, :-1], sums[:, :-1, -1], sums[:, -1, -1]
    priors = np.diag(_SIZES[:terms] ** -2.0)
    spare = np.maximum(counts - terms, 1)
    noise = energy / spare + 1e-9
    # The sizes weigh against the noise, which is known only once the receiver's terms are out.
    for _ in range(1 + (terms == _TERMS)):
        inverse = np.linalg.inv(gram + noise[:, None, None] * priors)
        pulls = products - noise[:, None] * rough[:, :terms] @ priors
        step = np.einsum("pij,pj->pi", inverse, pulls)
        left = energy - ((2 * products - np.einsum("pij,pj->pi", gram, step)) * step).sum(1)
        used, noise = noise, np.maximum(left, 0) / spare + 1e-9
    variances = inverse.diagonal(axis1=1, axis2=2) * np.maximum(used, noise)[:, None]
    return rough[:, :terms] + step, variances


@kernel
def _normal_equations(
    phase: Array, amplitude: Array, origin: Array, per_symbol: float, level: Array, bits: Array,
    symbols: Array, removed: Array, rough: Array, terms: int, table: Array,
) -> tuple[Array, Array]:  # fmt: skip
    """The products of the high-passed terms, and last of what ``rough`` leaves unexplained."""
    sums, counts = np.zeros((len(phase), terms + 1, terms + 1), np.float32), np.zeros(len(phase))
    swing, step = np.pi * gfsk.NOMINAL_INDEX, 1 / per_symbol
    for row in range(len(phase)):
        # Some radios send more bits before and after, which reach one symbol in.
        first = math.ceil(origin[row] + per_symbol)
        count = int((symbols[row] - 2) * per_symbol)
        if count < 2:
            continue
        known = rough[row]
        begins = (first - origin[row]) * step
        shifted = begins + known[Term.TIMING]
        path = gfsk.phase_path(bits[row, : symbols[row]], shifted, step, count, table)
        design = np.zeros((count, terms + 1), np.float32)
        tracked = phase[row, first] - swing * path[0, 0]
        for at in range(count):
            time = begins + at * step
            sent, slope, curve = swing * path[0, at], swing * path[1, at], swing * path[2, at]
            _trend(time, design, at)
            design[at, Term.INDEX], design[at, Term.FILTER] = sent, curve
            design[at, Term.CLOCK] = slope * (time - symbols[row] / 2)
            expected = sent
            for term in range(Term.CHANNEL.value):
                expected += known[term] * design[at, term]
            design[at, Term.TIMING] = slope
            error = gfsk.wrapped(phase[row, first + at] - expected - tracked)
            if terms > Term.CHANNEL:
                design[at, Term.CHANNEL] = slope * slope
                _harmonics(sent * (1 + known[Term.INDEX]), design, at, Term.LEAKAGE.value, 2)
                received = expected + tracked + removed[row] * time
                _harmonics(received, design, at, Term.RECEIVER.value, _HARMONICS)
            design[at, terms] = tracked + error
            tracked += error * max(_UNWRAPPING_GAIN * step, 1 / (at + 2))
        _high_pass(design, amplitude[row, first:], level[row], step / _MEMORY)
        np.dot(design.T, design, sums[row])
        counts[row] = count - 1
    return sums, counts


@kernel
def _trend(time: float, design: Array, at: int) -> None:
    design[at, Term.CARRIER] = time
    design[at, Term.DRIFT] = min((time - _SETTLED) * (time - _SHORTEST) / 2, 0)
    design[at, Term.SETTLING] = min(time - _SETTLED, 0)
    for span in range(3):
        later = max(time - _SHORTEST - span * _SPAN, 0)
        design[at, Term.LATER + span] = later if span == 2 else min(later, _SPAN)


@kernel
def _harmonics(phase: float, design: Array, at: int, first: int, count: int) -> None:
    """What the real and imaginary parts of c add in Im(c exp(-jk phase)), for k from 1."""
    turned = power = _CIRCLE[int(-phase * (len(_CIRCLE) / (2 * np.pi)) + 2**30) % len(_CIRCLE)]
    for term in range(first, first + 2 * count, 2):
        design[at, term], design[at, term + 1] = power.imag, power.real
        power *= turned


@kernel
def _high_pass(design: Array, amplitude: Array, level: float, gain: float) -> None:
    """Leave of each row what the rows before it did not foretell. A lost sample counts for none."""
    means, seen = design[0].copy(), 0.0
    for at in range(len(design)):
        weight = min(float(amplitude[at]) / (_FAINT * level), 1.0) ** 2
        seen += weight
        share = np.float32(weight * max(gain, 1 / (seen + 1e-9)))
        scale = np.float32(math.sqrt(weight * abs(1 - float(share))))
        for term in range(len(means)):
            novel = design[at, term] - means[term]
            means[term] += share * novel
            design[at, term] = scale * novel
