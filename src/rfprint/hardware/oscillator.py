"""What the phases of a burst's blocks show of its oscillator."""

import math

import numpy as np

from rfprint.hardware.terms import MEASUREMENTS
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

_AT_JITTER, AT_SHIFT = map(MEASUREMENTS.index, ("phase_noise_db", "shift_hz"))

_LEAST_STEPS = 5
# Variances of a block's phase, in square radians: a cheap synthesiser's, and one too small to tell.
_USUAL_JITTER, _LEAST_JITTER = math.radians(0.75) ** 2, math.radians(0.5) ** 2
_SETTLED_AFTER = 3  # blocks


@kernel
def fit_oscillator(phases: Array, errors: Array, times: Array, values: Array) -> None:
    """Phase noise and the settled carrier, from the steps of phase between successive blocks.

    Steps show the same noise in a burst of any length, as the scatter about a line would not.
    """
    count = turned = elapsed = squares = cross = spans = error = late_turned = late_elapsed = 0.0
    for block in range(1, len(phases)):
        if math.isfinite(errors[block] + errors[block - 1]):
            step = (phases[block] - phases[block - 1] + np.pi) % (2 * np.pi) - np.pi
            span = times[block] - times[block - 1]
            count, turned, elapsed = count + 1, turned + step, elapsed + span
            squares, cross, spans = squares + step**2, cross + step * span, spans + span**2
            error += errors[block]
            if block > _SETTLED_AFTER:
                late_turned, late_elapsed = late_turned + step, late_elapsed + span
    if count < _LEAST_STEPS:
        return
    slope, error = turned / elapsed, error / count
    scatter = (squares - 2 * slope * cross + slope**2 * spans) / (2 * (count - 1 / count))
    values[AT_SHIFT, 0] = late_turned / late_elapsed
    values[AT_SHIFT, 1] = 2 * (_USUAL_JITTER + error) / late_elapsed**2

    # The logarithm of (jitter + least) errs alike for every radio. Where the receiver's noise is
    # above that least, the logarithm that can be had is stretched to match at the usual jitter.
    floor = max(error, _LEAST_JITTER)
    total, stretch = (
        scatter + floor - error,
        (_USUAL_JITTER + floor) / (_USUAL_JITTER + _LEAST_JITTER),
    )
    bias = 1.5 / count * (scatter / total) ** 2
    excess = stretch * (math.log(total / (_USUAL_JITTER + floor)) + bias)
    relative = (_USUAL_JITTER + error) / (_USUAL_JITTER + _LEAST_JITTER)
    decibels = 10 / math.log(10)
    values[_AT_JITTER, 0] = decibels * (math.log(_USUAL_JITTER + _LEAST_JITTER) + excess)
    values[_AT_JITTER, 1] = 3 / count * (decibels * relative) ** 2
