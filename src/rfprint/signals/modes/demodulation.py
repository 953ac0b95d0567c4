"""A frame's carrier, start and bits."""

from dataclasses import dataclass

import numpy as np
import scipy.fft
from scipy.ndimage import uniform_filter1d

from rfprint.bursts import Bursts
from rfprint.dsp.spectra import power_of
from rfprint.signals.framed.format import AnyFormat, Baseband, Frames
from rfprint.signals.modes.frames import (
    CHIP_RATE,
    LONG_BITS,
    PREAMBLE,
    SHORT_BITS,
    addresses,
    chips,
    names,
)
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

_DATA = len(PREAMBLE)
_DELAYS = np.linspace(-1, 1, 41)  # chips
_COHERENT_CHIPS = 24  # over which the carrier's phase is averaged
_SMEAR = 1.4  # a sharp filter at the receiver draws an edge out to so many samples
_LEAST_BITS = 24  # of a frame that is cut
# The best bits explain a third of noise's variance, give or take a half over the root of their
# count. A frame's must explain four such deviations more.
_NOISE_SHARE, _MARGIN = 0.32, 2.0


@dataclass(frozen=True)
class Replies(Frames):
    overlay: Array  # the address on the parity of the formats that have it there, or noise; else 0


def keyed(sent: Array, times: Array, edge: float) -> Array:
    """The envelope of chips at ``times``, where each edge is a ramp of ``edge`` chips up to 1."""
    knots = (np.arange(len(sent) + 1)[:, None] + [-0.499 * edge, 0.499 * edge]).ravel()
    return np.asarray(np.interp(times, knots, np.pad(sent.repeat(2), 1)))


def lock(form: AnyFormat, bursts: Bursts) -> tuple[Bursts, Array]:
    """The carrier is the strongest line of the first 64 µs, and the start the preamble's."""
    samples, per_chip, _ = form.baseband(bursts, 0, _DATA + 2 * SHORT_BITS)
    size = scipy.fft.next_fast_len(2 * samples.shape[1])
    turns = np.fft.fftfreq(size)[power_of(scipy.fft.fft(samples, size)).argmax(1)] * per_chip
    carrier_hz, rate = bursts.carrier_hz + turns * CHIP_RATE, bursts.sample_rate
    bursts = bursts.replace(
        start=np.rint(bursts.start), carrier_hz=(carrier_hz + rate / 2) % rate - rate / 2
    )
    baseband = form.baseband(bursts, -2, _DATA - 1)
    matched, edge = _matched(baseband)
    envelope = np.abs(matched)
    times = (np.arange(envelope.shape[1]) - baseband.origin[0]) / per_chip
    ideal = keyed(PREAMBLE, times - _DELAYS[:, None], edge)
    envelope, ideal = (each - each.mean(1, keepdims=True) for each in (envelope, ideal))
    fits = envelope @ (ideal / np.linalg.norm(ideal, axis=1, keepdims=True)).T
    share = fits.max(1).clip(0) ** 2 / (np.square(envelope, dtype=float).sum(1) + 1e-60)
    return bursts.replace(start=bursts.start + _DELAYS[fits.argmax(1)] * rate / CHIP_RATE), share


def demodulate(baseband: Baseband) -> Replies:
    """Coherently, which is worth 3 dB; or by the envelope, where pulses keep no common phase."""
    samples, per_chip, origin = baseband
    matched, edge = _matched(baseband)
    ends = samples.shape[1] - (samples[:, ::-1] != 0).argmax(1)
    held = ((ends - origin) / per_chip - _DATA + 1.5).clip(0).astype(np.int64) // 2
    carrier = uniform_filter1d(samples, 2 * int(_COHERENT_CHIPS / 2 * per_chip) + 1)
    in_phase = (matched * carrier.conj()).real / (np.abs(carrier) + np.float32(1e-30))
    bits, fits = _detect(in_phase, origin, held, per_chip, _SMEAR * edge)
    proved, overlay = addresses(bits)
    if len(again := np.flatnonzero(proved == 0)):
        envelope = np.abs(matched[again])
        other, own = _detect(envelope, origin[again], held[again], per_chip, edge)
        better = (addresses(other)[0] > 0) | (own[:, -1] > fits[again, -1])
        bits[again[better]], fits[again[better]] = other[better], own[better]
        proved, overlay = addresses(bits)
    counts, level, misfit, share = fits.T
    whole = counts == np.where(bits[:, 0], LONG_BITS, SHORT_BITS)
    proved, overlay = whole * proved, whole * overlay
    clear = ((share - _NOISE_SHARE) * np.sqrt(counts) > _MARGIN) & (counts >= _LEAST_BITS)
    found = (proved > 0) | clear
    # One axis shows half of the noise that the matched filter passes.
    misfit, counts = 2 * misfit * edge * per_chip, _DATA + 2 * counts.astype(int)
    return Replies(
        baseband, chips(bits), counts, proved > 0, found, names(proved), level, misfit, overlay
    )


def _matched(baseband: Baseband) -> tuple[Array, float]:
    """The samples after a filter about one chip long, and the chips that an edge then lasts."""
    samples, per_chip, _ = baseband
    taps = 2 * int((per_chip - 1) / 2) + 1
    return uniform_filter1d(samples, taps) if taps > 1 else samples, taps / per_chip


@kernel
def _detect(
    envelope: Array, origin: Array, held: Array, per_chip: float, edge: float
) -> tuple[Array, Array]:
    """Each frame's bits by Viterbi's algorithm, since a sample may straddle two chips.

    With them come its count of bits, its level, its misfit, and the share that the bits explain.
    """
    bits, results = np.zeros((len(envelope), LONG_BITS), np.uint8), np.zeros((len(envelope), 4))
    came_from, branches = np.zeros((LONG_BITS, 2), np.uint8), np.zeros((2, 3))
    for row in range(len(envelope)):
        heard, zero = envelope[row], origin[row] + 1
        count = min(held[row], SHORT_BITS)
        data = heard[int(zero + _DATA * per_chip) : int(zero + (_DATA + 2 * count) * per_chip)]
        if len(data) < 2:
            continue
        # Half of the data is pulses whatever it says, and the preamble ends in silence.
        low = heard[int(zero + 11 * per_chip) : int(zero + 15 * per_chip)].mean()
        swing = 2 * (data.mean() - low)
        costs, at = np.zeros(2), int(zero + _DATA * per_chip)
        for bit in range(LONG_BITS + 1):
            # From the middle of one bit to that of the next, only those two bits count. The third
            # branch is silence.
            branches[:] = 0
            border = origin[row] + (_DATA + 2 * bit) * per_chip
            while at < min(border + per_chip, len(heard)):
                time = (at - border) / per_chip
                early = min(max((time + 1) / edge + 0.5, 0.0), 1.0)
                between = min(max(time / edge + 0.5, 0.0), 1.0)
                late = max((time - 1) / edge + 0.5, 0.0)
                for before in range(2):
                    left = heard[at] - low
                    left -= swing * (1 - early if before else early - between) * (bit > 0)
                    branches[before, 0] += (left - swing * late) ** 2
                    branches[before, 1] += (left - swing * (between - late)) ** 2
                    branches[before, 2] += left**2
                at += 1
            if bit == count:
                state = int(costs[1] + branches[1, 2] < costs[0] + branches[0, 2])
                misfit = costs[state] / (2 * count * per_chip)
                for earlier in range(count - 1, -1, -1):
                    bits[row, earlier], state = state, came_from[earlier, state]
                longest = min(held[row], LONG_BITS if bits[row, 0] else SHORT_BITS)
                if count >= longest:
                    break
                count = longest
            totals = (
                (costs[0] + branches[0, 0], costs[1] + branches[1, 0]),
                (costs[0] + branches[0, 1], costs[1] + branches[1, 1]),
            )
            for state in range(2):
                came_from[bit, state] = totals[state][1] < totals[state][0]
                costs[state] = min(totals[state])
        results[row, 0], results[row, 1] = count, low + swing
        results[row, 2], results[row, 3] = misfit, 1 - misfit / data.var()
    return bits, results
