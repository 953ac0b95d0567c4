"""How quickly a transmitter turns on and off."""

import math

import numpy as np

from rfprint.signals.generic.baseband import Baseband
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

_LOW, _HIGH = 0.25, 0.75
_MOST_STEPS, _MOST_EDGES = 100, 64
_NOISIEST = 0.03  # of the keyed power, in the mean edge: more crosses the levels by itself
_BLUR = 0.7  # samples: the time that an instant edge shows
_MOST_BLURRED = 1.5  # times as much as in training


def read_ramps(
    seen: Baseband, rises: Array, falls: Array, *, reach: float, rate_hz: float, jitter_s: float
) -> dict[str, tuple[float, float]]:
    """The time from a quarter to three quarters of full amplitude, over the mean of the edges.

    ``reach`` is how many samples either side of an edge are sure to hold no other. The time is
    given as a row at ``rate_hz`` would show it, since sampling blurs an edge. So does
    ``jitter_s``, the scatter of the pulses' widths, where they were timed after smoothing.
    """
    if reach < 2 or seen.rate * _MOST_BLURRED < rate_hz:
        return {}
    steps = min(math.ceil(2 * reach), _MOST_STEPS)
    offsets = np.arange(-steps, steps + 1) * (reach / steps)
    readings = {}
    for name, edges, inward in (("rise_us", rises, 1), ("fall_us", falls, -1)):
        edges = edges[(edges > 2) & (edges < len(seen.samples) - 3)][:_MOST_EDGES]
        if not len(edges):
            continue
        power = _mean_power(seen.amplitude, edges, inward * offsets)
        quarter = len(power) // 4
        idle, top = power[:quarter].sum() / quarter, power[-quarter:].sum() / quarter
        if top < 4 * idle or idle > _NOISIEST * len(edges) * top:
            continue
        envelope = np.sqrt(np.maximum(power - idle, 0) / (top - idle))
        span = _outward_to(envelope[2 * quarter :], _HIGH, offsets[2 * quarter :])
        span -= _outward_to(-envelope[2 * quarter :: -1], -_LOW, offsets[2 * quarter :: -1])
        seen_us = 1e6 * span / seen.rate
        blur = (1e6 * _BLUR) ** 2 * (rate_hz**-2 - seen.rate**-2)
        span_us = math.sqrt(max(seen_us**2 + blur, seen_us**2 / 4))
        noise = idle / top
        variance = span_us**2 * (8 * noise / len(edges) + (4 * noise) ** 2)
        if seen.smoothing > 1:
            variance += (math.hypot(span_us, 1e6 * jitter_s) - span_us) ** 2
        readings[name] = span_us, variance + ((span_us - seen_us) / 2) ** 2
    return readings


@kernel
def _mean_power(amplitude: Array, edges: Array, offsets: Array) -> Array:
    """The power at each offset from an edge. Magnitudes are interpolated, as phase turns fast."""
    power = np.zeros(len(offsets))
    for edge in edges:
        for index in range(len(offsets)):
            instant = min(max(edge + offsets[index], 0.0), len(amplitude) - 1.001)
            before, after = amplitude[int(instant)], amplitude[int(instant) + 1]
            power[index] += (before + (instant - int(instant)) * (after - before)) ** 2 / len(edges)
    return power


def _outward_to(envelope: Array, level: float, offsets: Array) -> float:
    """The offset at which the envelope first reaches a level."""
    index = int((envelope >= level).argmax())
    if index == 0:
        return float(offsets[0]) if envelope[0] >= level else math.nan
    beyond = (envelope[index] - level) / (envelope[index] - envelope[index - 1])
    return float(offsets[index] - beyond * (offsets[index] - offsets[index - 1]))
