"""A burst brought down to its own band, and the edges and frequencies seen there."""

from typing import NamedTuple

import numpy as np
import scipy.fft

from rfprint.dsp.spectra import power_of
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

_OVERSAMPLING = 3


class Tones(NamedTuple):
    """The two frequencies of frequency-shift keying, in cycles a baseband sample."""

    low: float
    high: float
    track: Array  # the smoothed frequency, sample by sample
    scatter: float  # its standard deviation about either tone


def decimation(width: float, length: int) -> int:
    """The step that leaves a band of ``width`` cycles a sample well oversampled."""
    return max(1, min(int(1 / (_OVERSAMPLING * width)), length // 64))


@kernel
def downconvert(samples: Array, dc: complex, turns: float, step: int, scale: float) -> Array:
    """Remove DC and a carrier, scale, and keep every ``step``-th sample of a triangular filter.

    Output ``k`` is centred on input ``k * step``.
    """
    count = len(samples) // step
    result = np.zeros(count + 1, np.complex128)
    # The carrier within a step goes into the weights, which leaves one rotation per output.
    taps = np.empty((4, 2 * step), np.float32)
    for index in range(step):
        tap = np.exp(-2j * np.pi * turns * index) / step
        for row in range(2):
            weighted = tap * (index / step if row else 1 - index / step)
            taps[2 * row, 2 * index], taps[2 * row, 2 * index + 1] = weighted.real, -weighted.imag
            taps[2 * row + 1, 2 * index] = weighted.imag
            taps[2 * row + 1, 2 * index + 1] = weighted.real
    dc_falling, dc_rising = 0j, 0j
    for index in range(step):
        dc_falling += dc * complex(taps[0, 2 * index], taps[1, 2 * index])
        dc_rising += dc * complex(taps[2, 2 * index], taps[3, 2 * index])
    values = samples.view(np.float32)
    rotor, turn = complex(scale, 0.0), np.exp(-2j * np.pi * turns * step)
    for output in range(count):
        part = values[2 * step * output : 2 * step * (output + 1)]
        a = b = c = d = np.float32(0)
        for index in range(2 * step):
            a += part[index] * taps[0, index]
            b += part[index] * taps[1, index]
            c += part[index] * taps[2, index]
            d += part[index] * taps[3, index]
        result[output] += (complex(a, b) - dc_falling) * rotor
        result[output + 1] += (complex(c, d) - dc_rising) * rotor
        rotor *= turn
    result[0] *= 2 * step / (step + 1)
    return result[:count]


def smoothed(values: Array, length: int) -> Array:
    """The centred moving mean over an odd ``length``, over fewer values at the ends."""
    if length <= 1:
        return values
    count, reach = len(values), min(length // 2, len(values))
    totals = np.cumsum(values)
    sums = np.concatenate([totals[reach:], np.repeat(totals[-1:], reach)])
    sums[reach + 1 :] -= totals[: max(count - reach - 1, 0)]
    index = np.arange(count, dtype=float)
    means: Array = sums * (1 / (np.minimum(index, reach) + np.minimum(index[::-1], reach) + 1))
    return means


def middle(values: Array) -> float:
    """The upper median, without the overhead that ``np.median`` has on short arrays."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def keyed_level(power: Array, noise: float, *, span: float, band: float) -> tuple[float, bool]:
    """The signal's power while keyed, and whether it is keyed throughout.

    ``span`` samples share their noise, and ``band`` is the signal's in cycles a sample.
    """
    mean = max(float(power.mean()) - noise, 1e-3 * noise, 1e-20)
    level = mean
    for _ in range(3):
        earlier = level
        length = int(span * min(8 * (noise / level) ** 2 + 8 * noise / level, len(power))) | 1
        keyed = smoothed(power, length) > noise + 0.3 * level
        if not keyed.any():
            return mean, True
        level = max(float(power[keyed].mean()) - noise, mean)
        if level < 1.1 * earlier:
            break
    edges = np.flatnonzero(np.diff(keyed, prepend=False, append=False))
    gaps = np.diff(edges)[1::2]
    # A reversal of phase dips as briefly as the band allows, where a gap lasts.
    if gaps[gaps * band > 1.2].sum() < 0.12 * (edges[-1] - edges[0]):
        return max(float(power[edges[0] : edges[-1]].mean()) - noise, mean), True
    # A pulse's edges count as keyed but are weaker than its top.
    return max(level, middle(power[keyed]) - noise), False


@kernel
def change_point(power: Array, boundary: float, evidence: float) -> float:
    """Where power first rises over ``boundary`` for good, in fractional samples.

    This is Page's test: the foot of the first cumulative excess that reaches ``evidence``,
    or half the largest excess if that is less.
    """
    total, largest = 0.0, 0.0
    for value in power:
        total = max(total + min(value, 8 * boundary) - boundary, 0.0)
        largest = max(largest, total)
        if largest > 2 * evidence:
            break
    total, foot = 0.0, 0
    for index in range(len(power)):
        total += min(power[index], 8 * boundary) - boundary
        if total <= 0:
            total, foot = 0.0, index + 1
        elif total >= min(evidence, largest / 2):
            break
    if foot == 0 or foot == len(power):
        return 0.0
    below, above = np.sqrt(power[foot - 1]), np.sqrt(power[foot])
    return float(foot - 1 + (np.sqrt(boundary) - below) / (above - below))


@kernel
def crossings(values: Array, middle: float, hysteresis: float) -> tuple[Array, Array]:
    """The fractional instants at which values cross ``middle`` for good, and whether upward."""
    instants, upward = np.empty(len(values)), np.empty(len(values), np.bool_)
    count, latest = 0, 0.0
    high = len(values) > 0 and values[0] > middle
    for index in range(1, len(values)):
        before, now = values[index - 1] - middle, values[index] - middle
        if (before > 0) != (now > 0):
            latest = index - 1 + before / (before - now)
        if now < -hysteresis if high else now > hysteresis:
            high = not high
            instants[count], upward[count] = latest, high
            count += 1
    return instants[:count], upward[:count]


def lag_products(baseband: Array, lag: int) -> Array:
    products: Array = baseband[lag:] * baseband[:-lag].conj()
    return products


def find_tones(baseband: Array) -> Tones | None:
    """The pair of tones that a steady burst alternates between, if it does."""
    products = lag_products(baseband, 1)
    best, clearest = None, 3.6  # splitting one bell curve in two gives 2.7
    for length in (1, 3, 9):
        if len(products) < 16 * length:
            break
        track = np.angle(smoothed(products, length)) / (2 * np.pi)
        ordered = np.sort(track[:: 1 + len(track) // 4096])
        count = len(ordered)
        low, high = ordered[count // 20], ordered[-1 - count // 20]
        split = 0
        for _ in range(4):
            split = int(np.clip(np.searchsorted(ordered, (low + high) / 2), 1, count - 1))
            low, high = ordered[split // 2], ordered[(split + count) // 2]
        errors = np.concatenate([ordered[:split] - low, ordered[split:] - high])
        scatter = 1.25 * float(np.abs(errors).mean())
        clarity = (high - low) / (scatter + 1e-4)
        # A rare tone is an outlier, and one that changes only once or twice is a chirp.
        if clarity <= clearest or min(split, count - split) <= count / 25:
            continue
        upper = track > (low + high) / 2
        # Where a phase is keyed the frequency leaps too, but the amplitude dips with it.
        power = power_of(baseband[1:])
        envelope = smoothed(power, max(length, 3))
        weaker, stronger = sorted(float(power[side].mean()) for side in (upper, ~upper))
        steady = weaker > 0.35 * stronger and envelope.std() < 0.35 * envelope.mean()
        # Quick reversals dip only a little, but leave one line in the square of the signal.
        steady = steady and (weaker > 0.75 * stronger or strongest_line(baseband**2)[1] < 0.35)
        if steady and np.count_nonzero(np.diff(upper)) >= 4:
            best, clearest = Tones(float(low), float(high), track, scatter), clarity
            if clarity > 8:
                break
    return best if best and best.high - best.low > 0.03 else None


def strongest_line(values: Array) -> tuple[float, float]:
    """The frequency of the strongest spectral line, and the share of the energy in it."""
    size = 2 << (len(values) - 1).bit_length()
    spectrum = power_of(scipy.fft.fft(values.astype(np.complex64), size)).astype(float) + 1e-30
    peak = int(spectrum.argmax())
    left, top, right = np.log(spectrum[[peak - 1, peak, (peak + 1) % size]])
    shift = 0.5 * (left - right) / min(left - 2 * top + right, -1e-12)
    share = spectrum[peak] / (len(values) * spectrum.mean())
    return ((peak + shift) / size + 0.5) % 1 - 0.5, float(share)
