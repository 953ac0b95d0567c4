"""Cutting one band out of a capture."""

from functools import lru_cache

import numpy as np

from rfprint.dsp.baseband import downconvert
from rfprint.dsp.lines import strongest_line
from rfprint.dsp.phasors import rotation
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

_SINC_LOBES = 4  # either side
_VECTOR, _PIECE = 8, 256  # taps, and outputs
_KAISER_BETA = 5.0  # 50 dB down in the stop band
# With those, the gain is flat up to PASS times the cutoff, and gone from STOP times it.
PASS, STOP = 0.6, 1.4


def _reach(cutoff: float) -> int:
    """How many samples either side of an output the filter takes in."""
    return int(_SINC_LOBES / (2 * cutoff))


def band_pass(samples: Array, dc: complex, *, center: float, cutoff: float, step: int) -> Array:
    """Every ``step``-th sample of the band within ``cutoff`` of ``center``, in cycles a sample.

    ``dc`` is taken out first, and stands for what lies beyond the samples. This is band-pass
    sampling: nothing is mixed, and a frequency ``f`` comes out at ``f * step`` modulo 1.
    """
    weights = _low_pass(cutoff)
    taps = weights * rotation(center * (np.arange(len(weights)) - _reach(cutoff)))
    # Zeros round the taps up to whole vectors.
    taps = np.concatenate([taps, np.zeros(-len(taps) % _VECTOR, np.complex64)])
    return _filtered(
        samples, np.complex64(dc), taps.view("f4"), (1j * taps).view("f4"), _reach(cutoff), step
    )


@lru_cache(256)
def _low_pass(cutoff: float) -> Array:
    lags = np.arange(-_reach(cutoff), _reach(cutoff) + 1)
    weights = np.sinc(2 * cutoff * lags) * np.kaiser(len(lags), _KAISER_BETA)
    scaled: Array = (weights / weights.sum()).astype(np.float32)
    return scaled


@kernel
def _filtered(
    samples: Array, dc: np.complex64, to_real: Array, to_imag: Array, reach: int, step: int
) -> Array:
    """A piece at a time, which stays in the cache; and four outputs, which share each tap."""
    count, taps = (len(samples) + step - 1) // step, len(to_real) // 2
    result, piece = (
        np.empty(count + 3, np.complex64),
        np.empty((_PIECE + 3) * step + taps, np.complex64),
    )
    values = piece.view(np.float32)
    for begin in range(0, count, _PIECE):
        offset = begin * step - reach
        low, high = max(-offset, 0), min(len(samples) - offset, len(piece))
        piece[:low] = piece[high:] = 0
        source, target = samples[offset + low :], piece[low:]
        for index in range(high - low):
            target[index] = source[index] - dc
        for first in range(0, min(_PIECE, count - begin), 4):
            p, stride = np.uint64(2 * step * first), np.uint64(2 * step)
            q, r, s = p + stride, p + stride + stride, p + stride + stride + stride
            pi = pq = qi = qq = ri = rq = si = sq = np.float32(0)
            for tap in range(np.uint64(len(to_real))):
                real, imag = to_real[tap], to_imag[tap]
                pi, pq = pi + values[p + tap] * real, pq + values[p + tap] * imag
                qi, qq = qi + values[q + tap] * real, qq + values[q + tap] * imag
                ri, rq = ri + values[r + tap] * real, rq + values[r + tap] * imag
                si, sq = si + values[s + tap] * real, sq + values[s + tap] * imag
            out = result[begin + first :]
            out[0], out[1], out[2], out[3] = (
                complex(pi, pq),
                complex(qi, qq),
                complex(ri, rq),
                complex(si, sq),
            )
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
