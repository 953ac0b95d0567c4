"""Cutting one band out of a capture."""

from functools import lru_cache

import numpy as np

from rfprint.dsp.baseband import downconvert
from rfprint.dsp.lines import strongest_line
from rfprint.dsp.phasors import rotation
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

_SINC_LOBES = 4  # either side
_KAISER_BETA = 5.0  # 50 dB down in the stop band
# With those, the gain is flat up to PASS times the cutoff, and gone from STOP times it.
PASS, STOP = 0.6, 1.4


def reach(cutoff: float) -> int:
    """How many samples either side of an output the filter takes in."""
    return int(_SINC_LOBES / (2 * cutoff))


def band_pass(
    samples: Array, dc: np.complex64, *, center: float, cutoff: float, step: int
) -> Array:
    """Every ``step``-th sample of the band within ``cutoff`` of ``center``, in cycles a sample.

    ``dc`` is taken out first. Output ``k`` lies on input ``reach(cutoff) + k * step``. This is
    band-pass sampling: nothing is mixed, and a frequency ``f`` comes out at ``f * step`` modulo 1.
    """
    weights = _low_pass(cutoff)
    taps = weights * rotation(-center * (np.arange(len(weights)) - reach(cutoff)))
    band = _filtered(samples, taps.conj().view("f4"), (1j * taps.conj()).view("f4"), step)
    band -= dc * taps.sum()
    return band


@lru_cache(256)
def _low_pass(cutoff: float) -> Array:
    lags = np.arange(-reach(cutoff), reach(cutoff) + 1)
    weights = np.sinc(2 * cutoff * lags) * np.kaiser(len(lags), _KAISER_BETA)
    scaled: Array = (weights / weights.sum()).astype(np.float32)
    return scaled


@kernel
def _filtered(samples: Array, to_real: Array, to_imag: Array, step: int) -> Array:
    values = samples.view(np.float32)
    result = np.empty(max((len(samples) - len(to_real) // 2) // step + 1, 0), np.complex64)
    for output in range(len(result)):
        part = values[2 * step * output : 2 * step * output + len(to_real)]
        real = imag = np.float32(0)
        for index in range(len(to_real)):
            real += part[index] * to_real[index]
            imag += part[index] * to_imag[index]
        result[output] = complex(real, imag)
    return result


def without_tone(samples: Array, near: float, *, tolerance: float) -> Array:
    """Less the steady tone that lies within ``tolerance`` of ``near``, in cycles a sample."""
    step = max(int(0.5 / tolerance), 1)
    if len(samples) < 16 * step:
        return samples
    offset, _ = strongest_line(downconvert(samples, 0j, near, step, 1.0))
    tone = rotation((near + offset / step) * np.arange(len(samples)))
    left: Array = samples - tone * (np.vdot(tone, samples) / len(samples))
    return left
