"""Moving samples in time and frequency."""

import math
from functools import lru_cache

import numpy as np

from rfprint.bursts import Bursts, Window
from rfprint.dsp.phasors import cis
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError
from rfprint.support.jit import kernel
from rfprint.support.threads import map_batches

# A Kaiser-windowed sinc: flat to 0.43 of the lower rate, with errors near -70 dB.
_ZERO_CROSSINGS = 16
_KAISER_BETA = 7.0
_PHASES = 2048
_MAX_DECIMATION = 10_000


def resample(samples: Array, *, rate: float, new_rate: float) -> Array:
    """Resample a (..., samples) array by any ratio, keeping the first sample's instant."""
    rows = Bursts.from_rows(samples.reshape(-1, samples.shape[-1]), sample_rate=rate)
    length = math.ceil(samples.shape[-1] * new_rate / rate)
    return align(rows, rate=new_rate, window=Window(0, length)).reshape(*samples.shape[:-1], length)


def align(bursts: Bursts, *, rate: float, window: Window) -> Array:
    """Cut ``window`` from each burst at ``rate``, less the receiver's DC and the carrier.

    Sample 0 falls on the burst's fractional start, where the carrier's phase is left as it
    was. Bursts may differ in rate. What a row does not hold is zero.

    Returns complex64 (bursts, window.length).
    """
    if not 0 < rate < math.inf or not (bursts.sample_rate > 0).all():
        raise RfprintError("the sample rate is unknown; give it with --rate")
    if not np.isfinite(bursts.start).all():
        raise RfprintError("a burst's start is not a number; detect the bursts again")
    bursts = bursts.narrowed()
    aligned = np.empty((len(bursts), window.length), np.complex64)
    dc = np.nan_to_num(bursts.dc)
    carrier = np.nan_to_num(bursts.carrier_hz) / bursts.sample_rate
    for own_rate in np.unique(bursts.sample_rate):
        step = own_rate / rate
        chosen = np.flatnonzero(bursts.sample_rate == own_rate)
        taps = _sinc_table(max(step, 1.0))

        def work(
            part: slice, chosen: Array = chosen, step: float = step, taps: Array = taps
        ) -> None:
            _interpolate(
                bursts.samples, bursts.offset, bursts.size, bursts.start, dc, carrier,
                chosen[part], window.start, step, taps, aligned,
            )  # fmt: skip

        map_batches(work, len(chosen), batch=max(1, 200_000 // max(window.length, 1)))
    return aligned


@lru_cache(maxsize=8)
def _sinc_table(decimation: float) -> Array:
    """Filter taps for each fractional delay from 0 to 1: float32 (phases + 1, taps)."""
    if decimation > _MAX_DECIMATION:
        raise RfprintError(f"cannot lower a rate {decimation:.3g} times; check --rate")
    reach = math.ceil(_ZERO_CROSSINGS * decimation)
    delays = np.linspace(0, 1, math.ceil(_PHASES / decimation) + 1)
    lags = np.arange(1 - reach, reach + 1) - delays[:, None]
    shape = np.kaiser(4097, _KAISER_BETA)
    taps = np.sinc(lags / decimation) * np.interp(lags, np.linspace(-reach, reach, 4097), shape)
    table: Array = (taps / taps.sum(-1, keepdims=True)).astype(np.float32)
    return table


@kernel
def _interpolate(
    samples: Array,
    offset: Array,
    size: Array,
    start: Array,
    dc: Array,
    carrier: Array,
    chosen: Array,
    first_output: int,
    step: float,
    taps: Array,
    aligned: Array,
) -> None:
    phases, width = taps.shape[0] - 1, taps.shape[1]
    span = int(aligned.shape[1] * step) + width + 2
    real, imag = np.empty(span, np.float32), np.empty(span, np.float32)
    for burst in chosen:
        origin = start[burst] + first_output * step
        first = math.floor(origin) + 1 - width // 2
        low, high = min(max(-first, 0), span), min(max(size[burst] - first, 0), span)
        for index in range(span):
            real[index] = imag[index] = 0
        rotor = cis(-math.tau * carrier[burst] * (first + low - start[burst]))
        advance = cis(-math.tau * carrier[burst])
        for index in range(low, high):
            value = (samples[offset[burst] + first + index] - dc[burst]) * rotor
            real[index], imag[index] = value.real, value.imag
            rotor *= advance
        fraction = origin - math.floor(origin)
        whole_samples = step == 1 and fraction == 0  # the filter then passes each as it is
        for output in range(aligned.shape[1] if whole_samples else 0):
            centre = np.uint64(output + width // 2 - 1)
            aligned[burst, output] = complex(real[centre], imag[centre])
        for output in range(0 if whole_samples else aligned.shape[1]):
            instant = fraction + output * step
            whole = int(instant)
            phase = np.uint64((instant - whole) * phases + 0.5)
            real_sum, imag_sum = np.float32(0), np.float32(0)
            for tap in range(width):
                real_sum += taps[phase, tap] * real[np.uint64(whole + tap)]
                imag_sum += taps[phase, tap] * imag[np.uint64(whole + tap)]
            aligned[burst, output] = complex(real_sum, imag_sum)
