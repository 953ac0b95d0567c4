"""What an amplifier spreads beyond a signal's band, set against the waveform that all bursts share.

Noise that is added within the band leaves it clean. A receiver's own white noise does not.
"""

import itertools
import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy.fft

from rfprint.dsp.phasors import rotation
from rfprint.support.arrays import Array

# In half bandwidths from the carrier: from just clear of the band to as far as third-order
# distortion reaches, in side bands that widen as it fades.
EDGES = (1.05, 1.3, 1.8, 3.0)
WIDEST = 1 / 3  # cycles a sample; a wider signal's third-order distortion is not captured
_RAMP = 0.05  # the filter's transition, in half bandwidths
_TINY = 1e-12


class Regrowth(NamedTuple):
    waveforms: Array  # the common waveform within the band, and each burst's own beyond it
    features: Array  # (bursts, 18): gain's real and imaginary part, and residual dB, by side band


def margin(width: float) -> int:
    """The samples either side of a window over which the filter settles."""
    return math.ceil(1 / (_RAMP * width))


def regrowth(rows: Array, common: Array, *, width: float, error: Array | float = 0.0) -> Regrowth:
    """Compare (bursts, samples) with ``common`` outside a band of ``width`` cycles a sample.

    Both have :func:`margin` samples either side, which the result lacks. Each burst is brought to
    the timing, level and phase of ``common``. In each side band, its spectrum X is then fitted as
    g C + residual, where C is the common one: g tells of the amplifier, and the residual's power
    of the oscillator's phase noise. ``error`` upsets each burst's level and phase, as noise would.
    """
    size, lead = rows.shape[1], margin(width)
    inner, frequency = slice(lead, size - lead), scipy.fft.fftfreq(size)
    outside = np.clip((np.abs(frequency) / (width / 2) - EDGES[0]) / _RAMP, 0, 1, dtype=np.float32)
    from_end = np.minimum(np.arange(size), np.arange(size)[::-1])
    taper = np.sin(np.pi / 2 * np.minimum(from_end / lead, 1), dtype=np.float32) ** 2
    spectra, shared = scipy.fft.fft(rows * taper), scipy.fft.fft(common * taper)
    delay = _delays(spectra * (shared.conj() * outside), reach=math.ceil(1 / width))
    spectra *= rotation(frequency * delay[:, None])
    gain = spectra @ scipy.fft.fft(np.pad(common[inner], lead), norm="forward").conj()
    gain /= np.vdot(common[inner], common[inner]).real + _TINY
    spectra *= 1 / (np.where(gain == 0, 1, gain) * (1 + error)).astype(spectra.dtype)[:, None]
    own, usual = (scipy.fft.ifft(each * outside)[..., inner] for each in (spectra, shared))
    return Regrowth(common[inner] + own - usual, _side_bands(own, usual, width))


def _delays(cross_spectra: Array, *, reach: int) -> Array:
    """The peak of each correlation within ``reach`` samples of zero, to a tenth of a sample."""
    lags, near, turns = _lag_transform(cross_spectra.shape[1], reach)
    delays: Array = lags[np.abs(cross_spectra[:, near] @ turns).argmax(1)]
    return delays


@lru_cache(maxsize=2)
def _lag_transform(size: int, reach: int) -> tuple[Array, Array, Array]:
    lags, frequency = np.arange(-10 * reach, 10 * reach + 1) / 10, scipy.fft.fftfreq(size)
    near = np.abs(frequency) < EDGES[-1] / (2 * reach)  # a reach is 1 / bandwidth
    return lags, near, np.exp(2j * np.pi * np.outer(frequency[near], lags))


def _side_bands(own: Array, usual: Array, width: float) -> Array:
    # A side band of one bin has no residual, and single precision would leave it one.
    spectra, shared = (scipy.fft.fft(each).astype(complex) for each in (own, usual))
    half_bands = scipy.fft.fftfreq(len(shared)) / (width / 2)
    columns = []
    for low, high in itertools.pairwise(EDGES):
        for side in (-half_bands, half_bands):
            bins = (side > low) & (side <= high)
            part, common = spectra[:, bins], shared[bins]
            gain = part @ common.conj() / (np.vdot(common, common).real + _TINY)
            residual = (np.abs(part - gain[:, None] * common) ** 2).sum(1)
            columns += [gain.real, gain.imag, 10 * np.log10(residual + _TINY)]
    return np.stack(columns, axis=1)
