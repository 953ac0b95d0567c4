"""The exact frequency of a spectral line, by the chirp-Z transform."""

from functools import lru_cache

import numpy as np

from rfprint.support.arrays import Array

_ZOOM_POINTS = 64  # over the two bins around an FFT's peak


def chirp_z(values: Array, *, first: float, step: float, count: int) -> Array:
    """The spectrum of (samples,) at ``first + step * arange(count)`` cycles a sample."""
    chirp, kernel = _chirps(len(values), step, count)
    turned = values * np.exp(-2j * np.pi * first * np.arange(len(values))) * chirp[: len(values)]
    convolved = np.fft.ifft(np.fft.fft(turned, len(kernel)) * kernel)
    spectrum: Array = convolved[:count] * chirp[:count]
    return spectrum


@lru_cache(maxsize=8)
def _chirps(length: int, step: float, count: int) -> tuple[Array, Array]:
    chirp = np.exp(-1j * np.pi * step * np.arange(max(length, count)) ** 2)
    kernel = np.zeros(1 << (length + count - 2).bit_length(), complex)
    kernel[np.arange(1 - length, count)] = chirp[np.abs(np.arange(1 - length, count))].conj()
    return chirp, np.fft.fft(kernel)


def refine_line(values: Array, near: float) -> float:
    """The frequency, in cycles a sample, of the peak within one bin of ``near``."""
    step = 2 / (len(values) * _ZOOM_POINTS)
    first = near - step * _ZOOM_POINTS / 2
    heights = np.abs(chirp_z(values, first=first, step=step, count=_ZOOM_POINTS + 1))
    peak = int(heights[1:-1].argmax()) + 1
    left, top, right = heights[peak - 1 : peak + 2]
    shift = np.clip(0.5 * (left - right) / min(left - 2 * top + right, -1e-30), -1, 1)
    return float(first + step * (peak + shift))
