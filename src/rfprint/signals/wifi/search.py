"""The coarse search: where in a stream a preamble may begin.

Samples are summed over each period of the short training symbol; the rest looks only at the sums.
"""

from typing import NamedTuple

import numpy as np

from rfprint.signals.wifi.preamble import RATE, SHORT_PERIOD, ideal_preamble
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

_WINDOW = 8  # periods summed within each training field
_LONG_FIELD = 10  # periods from the start of one field to that of the next
_PEAK_REACH = 6  # a candidate is the best within this many periods
PERIODS_BEFORE = _LONG_FIELD + _PEAK_REACH + 1
PERIODS_AFTER = 2 * _LONG_FIELD + _PEAK_REACH + 2

_RISE_BEFORE, _RISE_AFTER = 8, 16  # periods; the first fit into the shortest gap between frames
_LEAST_RISE = 0.7  # at RATE, as a share of the power before: noise reaches it a few times a second
_LEAST_CORRELATION = 0.31  # at RATE: noise reaches it in a few periods out of 100,000
_TONE_CORRELATION = 0.2
_LEAST_LONG_POWER = 0.05  # of the short field's, which gain control may leave much louder
_MOST_MAGNITUDE_ERROR = 0.23  # noise and payload give 0.31 on average


class Periods(NamedTuple):
    """Float32 sums over each period. All but the mean are taken about the period's own mean."""

    mean_real: Array
    mean_imag: Array
    variance: Array
    lag_real: Array  # the correlation with the period before
    lag_imag: Array


def period_size(sample_rate: float) -> int:
    return round(SHORT_PERIOD * sample_rate / RATE)


def sum_periods(samples: Array, size: int) -> Periods:
    """Sum contiguous complex64 samples in periods of ``size``."""
    sums = np.empty((len(Periods._fields), len(samples) // size), np.float32)
    _sum_periods(samples.view(np.float32), size, sums)
    return Periods(*sums)


def find_candidates(
    samples: Array, periods: Periods, *, sample_rate: float, by_magnitude: bool, opens_stream: bool
) -> tuple[Array, Array]:
    """The periods in which a preamble may begin, and its carrier there in cycles a period.

    The first PERIODS_BEFORE and the last PERIODS_AFTER are context, and hold no candidate.
    """
    # A correlation is of two periods, so it is weighed against the power of both.
    power = np.append(periods.variance[:1], (periods.variance[1:] + periods.variance[:-1]) / 2)
    fields = _sum_fields(power, periods.lag_real, periods.lag_imag)
    if by_magnitude:
        score = _magnitude_score(samples, periods, sample_rate)
    else:
        # A wider capture has more noise to dilute the correlation, and more samples to show it.
        score = _correlation_score(fields, _LEAST_CORRELATION * (RATE / sample_rate) ** 0.25)
    if opens_stream:  # a preamble at the very start may peak in a period before it
        score[PERIODS_BEFORE] = score[PERIODS_BEFORE - 2 : PERIODS_BEFORE + 1].max()
        score[:PERIODS_BEFORE] = 0
    found = np.flatnonzero(score[PERIODS_BEFORE : len(periods.variance) - PERIODS_AFTER] > 0)
    found += PERIODS_BEFORE
    if len(found):
        around = score[found[:, None] + np.arange(-_PEAK_REACH, _PEAK_REACH + 1)]
        found = found[around.argmax(1) == _PEAK_REACH]
    _, real, imag = fields[:, found] - fields[:, found + _LONG_FIELD]
    return found, np.arctan2(imag, real) / (2 * np.pi)


def short_repetition(fields: Array) -> Array:
    """The correlation of (..., samples) at RATE with themselves a short training symbol later.

    It is zero where they correlate as well at half that delay, as any narrow signal does.
    """
    whole, half = (
        np.vecdot(fields[..., :-lag], fields[..., lag:]) / (fields.shape[-1] - lag)
        for lag in (SHORT_PERIOD, SHORT_PERIOD // 2)
    )
    power = np.mean(np.abs(fields) ** 2, axis=-1, dtype=float) + 1e-300
    return np.asarray(np.where(np.abs(whole) > 1.3 * np.abs(half), whole, 0) / power)


def find_rises(periods: Periods, sample_rate: float) -> Array:
    """The periods at which the power steps up, as it does where any frame begins."""
    return _find_rises(periods.variance, 1 + _LEAST_RISE * (RATE / sample_rate) ** 0.5)


@kernel
def _find_rises(power: Array, least: float) -> Array:
    ratios = np.zeros(len(power), np.float32)
    inner = ratios[_RISE_BEFORE:]
    for first in range(len(power) - _RISE_BEFORE - _RISE_AFTER):
        before = after = np.float32(0)
        for step in range(_RISE_BEFORE):
            before += power[first + step]
        for step in range(_RISE_BEFORE, _RISE_BEFORE + _RISE_AFTER):
            after += power[first + step]
        inner[first] = after / (
            before * np.float32(_RISE_AFTER / _RISE_BEFORE) + np.float32(1e-6) * after
        )
    found, count = np.empty(len(power) // _PEAK_REACH + 1, np.int64), 0
    for at in range(PERIODS_BEFORE, len(power) - PERIODS_AFTER):
        if ratios[at] > least:
            # After exact silence the ratio is level, and the frame begins where that ends.
            highest = True
            for step in range(1, _PEAK_REACH + 1):
                highest &= ratios[at] >= ratios[at - step] * np.float32(0.999)
                highest &= ratios[at] * np.float32(0.999) > ratios[at + step]
            found[count] = at
            count += highest
    return found[:count]


@kernel
def _sum_periods(values: Array, size: int, sums: Array) -> None:
    share = np.float32(1 / size)
    earlier_real = earlier_imag = np.float32(0)
    for period in range(sums.shape[1]):
        # Unsigned indices spare the check for negative ones, which would stop vectorising.
        here, before = np.uint64(2 * size * period), np.uint64(2 * size * max(period - 1, 0))
        one = np.uint64(1)
        real = imag = power = lag_real = lag_imag = np.float32(0)
        for index in range(size):
            step = np.uint64(2 * index)
            a, b = values[here + step], values[here + step + one]
            c, d = values[before + step], values[before + step + one]
            real += a
            imag += b
            power += a * a + b * b
            lag_real += a * c + b * d
            lag_imag += b * c - a * d
        real, imag, power = real * share, imag * share, power * share
        sums[0, period], sums[1, period] = real, imag
        # Below a millionth of the power, the variance is rounding error.
        sums[2, period] = max(power - real * real - imag * imag, np.float32(1e-6) * power)
        sums[3, period] = lag_real * share - real * earlier_real - imag * earlier_imag
        sums[4, period] = lag_imag * share - imag * earlier_real + real * earlier_imag
        earlier_real, earlier_imag = real, imag


@kernel
def _sum_fields(power: Array, lag_real: Array, lag_imag: Array) -> Array:
    """Power and correlation over a field that begins in each period: (3, periods - _WINDOW - 1)."""
    fields = np.empty((3, len(power) - _WINDOW - 1), np.float32)
    for row, values in enumerate((power, lag_real, lag_imag)):
        summed = fields[row]
        for period in range(len(summed)):
            total = np.float32(0)
            for step in range(2, _WINDOW + 2):
                total += values[period + step]
            summed[period] = total
    return fields


@kernel
def _correlation_score(fields: Array, threshold: float) -> Array:
    """How far the correlation drops from the short field to the long one; zero where too little.

    A steady tone correlates alike in both, so it cancels.
    """
    power, real, imag = fields[0], fields[1], fields[2]
    score = np.zeros(len(power), np.float32)
    inner = score[_LONG_FIELD:]
    least, tone = np.float32(threshold**2), np.float32(_TONE_CORRELATION**2)
    for before in range(len(power) - 2 * _LONG_FIELD):
        short, long = before + _LONG_FIELD, before + 2 * _LONG_FIELD
        scale = np.float32(1) / max(power[short], power[long])
        a, b = real[short] * scale, imag[short] * scale
        c, d = real[long] * scale, imag[long] * scale
        e, f = a - real[before] * scale, b - imag[before] * scale
        drop = (a - c) * (a - c) + (b - d) * (b - d)
        # A tone may cancel the short field's correlation, which then shows only as a change.
        repeats = (a * a + b * b > least) | ((c * c + d * d > tone) & (e * e + f * f > least))
        # A frame's last few samples, alone in a field, may correlate by chance.
        continues = power[long] * scale > np.float32(_LEAST_LONG_POWER)
        inner[before] = drop if repeats & continues & (drop > least) else np.float32(0)
    return score


def magnitude_error(magnitude: Array, sample_rate: float) -> Array:
    """The squared error between a record's magnitude and the ideal preamble's, at each start.

    The ideal is scaled to fit best, and the error is a share of the record's energy.
    """
    ideal = np.abs(ideal_preamble(sample_rate))
    return _magnitude_error(np.asarray(magnitude, np.float32), ideal / np.linalg.norm(ideal))


def _magnitude_score(samples: Array, periods: Periods, sample_rate: float) -> Array:
    size = period_size(sample_rate)
    mean = periods.mean_real + 1j * periods.mean_imag
    dc = np.convolve(mean, np.full(_WINDOW, 1 / _WINDOW, np.float32))[: len(mean)]
    magnitude = np.abs(samples.reshape(-1, size) - dc[:, None]).ravel()
    error = magnitude_error(magnitude, sample_rate)
    least = error[: len(error) // size * size].reshape(-1, size).min(1)
    score: Array = np.fmax(_MOST_MAGNITUDE_ERROR - least, 0)
    return score


@kernel
def _magnitude_error(magnitude: Array, ideal: Array) -> Array:
    error = np.ones(max(len(magnitude) - len(ideal) + 1, 0), np.float32)
    for start in range(len(error)):
        record = magnitude[start:]
        match = energy = np.float32(0)
        for index in range(len(ideal)):
            match += record[index] * ideal[index]
            energy += record[index] * record[index]
        if energy > 0:
            error[start] = 1 - match * match / energy
    return error
