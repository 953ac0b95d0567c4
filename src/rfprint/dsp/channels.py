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
    """Four outputs at a time, which share each load of the taps."""
    values = samples.view(np.float32)
    count = max((len(samples) - len(to_real) // 2) // step + 1, 0)
    result = np.empty(count + 3, np.complex64)
    for first in range(0, count, 4):
        p, q, r, s = (
            np.uint64(2 * step * first),
            np.uint64(2 * step * min(first + 1, count - 1)),
            np.uint64(2 * step * min(first + 2, count - 1)),
            np.uint64(2 * step * min(first + 3, count - 1)),
        )
        pi = pq = qi = qq = ri = rq = si = sq = np.float32(0)
        for tap in range(np.uint64(len(to_real))):
            real, imag = to_real[tap], to_imag[tap]
            pi, pq = pi + values[p + tap] * real, pq + values[p + tap] * imag
            qi, qq = qi + values[q + tap] * real, qq + values[q + tap] * imag
            ri, rq = ri + values[r + tap] * real, rq + values[r + tap] * imag
            si, sq = si + values[s + tap] * real, sq + values[s + tap] * imag
        result[first], result[first + 1] = complex(pi, pq), complex(qi, qq)
        result[first + 2], result[first + 3] = complex(ri, rq), complex(si, sq)
    return result[:count]


def without_tone(samples: Array, near: float, *, tolerance: float) -> Array:
    """Less the steady tone that lies within ``tolerance`` of ``near``, in cycles a sample."""
    step = max(int(0.5 / tolerance), 1)
    if len(samples) < 16 * step:
        return samples
    offset, _ = strongest_line(downconvert(samples, 0j, near, step, 1.0))
    tone = rotation((near + offset / step) * np.arange(len(samples)))
    left: Array = samples - tone * (np.vdot(tone, samples) / len(samples))
    return left
