"""A burst brought down to its own band, and the edges and frequencies seen there."""

import math

import numpy as np

from rfprint.dsp.phasors import cis
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

_OVERSAMPLING = 3
_LEAST_SAMPLES = 64  # that decimation leaves of a burst
_LOUDEST = 8  # times the boundary: a louder sample, such as a spike, is no more evidence


def decimation(width: float, length: int) -> int:
    """The step that leaves a band of ``width`` cycles a sample well oversampled."""
    return max(1, min(int(1 / (_OVERSAMPLING * width)), length // _LEAST_SAMPLES))


@kernel
def downconvert(samples: Array, dc: complex, carrier: float, step: int, scale: float) -> Array:
    """Remove DC and a carrier, scale, and keep every ``step``-th sample of a triangular filter.

    Output ``k`` is centred on input ``k * step``. ``carrier`` is in cycles a sample.
    """
    count = len(samples) // step
    result = np.zeros(count + 1, np.complex128)
    # The carrier within a step goes into the weights, which leaves one rotation per output.
    taps = np.empty((4, 2 * step), np.float32)
    for index in range(step):
        tap = cis(-math.tau * carrier * index) * (1 / step)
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
    rotor, advance = complex(scale, 0.0), cis(-math.tau * carrier * step)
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
        rotor *= advance
    result[0] *= 2 * step / (step + 1)
    return result[:count]


def smoothed(values: Array, length: int) -> Array:
    """The centred moving mean over an odd ``length``, over fewer values at the ends."""
    if length <= 1:
        return values
    return _moving_mean(np.ascontiguousarray(values, np.result_type(values, float)), length // 2)


@kernel
def _moving_mean(values: Array, reach: int) -> Array:
    means, count = np.empty_like(values), min(reach, len(values))
    total = values[:count].sum()
    for index in range(len(values)):
        if index + reach < len(values):
            total, count = total + values[index + reach], count + 1
        if index > reach:
            total, count = total - values[index - reach - 1], count - 1
        means[index] = total * (1 / count)
    return means


@kernel
def change_point(power: Array, boundary: float, evidence: float) -> float:
    """Where power first rises over ``boundary`` for good, in fractional samples.

    This is Page's test: the foot of the first cumulative excess that reaches ``evidence``,
    or half the largest excess if that is less.
    """
    total, largest = 0.0, 0.0
    for value in power:
        total = max(total + min(value, _LOUDEST * boundary) - boundary, 0.0)
        largest = max(largest, total)
        if largest > 2 * evidence:
            break
    total, foot = 0.0, 0
    for index in range(len(power)):
        total += min(power[index], _LOUDEST * boundary) - boundary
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


def sign_changes(track: Array) -> tuple[Array, Array]:
    """Where a two-level signal changes, and whether upward. Noise about zero is passed over."""
    return crossings(track, 0.0, 0.3 * float(np.abs(track).sum()) / max(len(track), 1))


def lag_products(baseband: Array, lag: int) -> Array:
    """Values whose angle is the advance of phase over ``lag`` samples of the last axis."""
    products: Array = baseband[..., lag:] * baseband[..., :-lag].conj()
    return products
