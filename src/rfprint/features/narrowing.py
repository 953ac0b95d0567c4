"""Keeping images and networks small when a window is long: drop the empty band, then thin out."""

import math
from typing import NamedTuple

import numpy as np
import scipy.fft

from rfprint.features.gabor import WINDOW_WIDTH
from rfprint.features.tiles import IMAGE_SIZE
from rfprint.support.arrays import Array

# The band that is kept, over the signal's own: its skirts tell of the amplifier and the keying.
_BANDS_KEPT = 2.5


class Layout(NamedTuple):
    """Arguments of ``gabor_image``."""

    hop: int
    width: float
    bin_step: int


def image_layout(length: int, *, hop: int | None = None, width: float | None = None) -> Layout:
    """A layout of at most 320 x 320 pixels for ``length`` samples, unless ``hop`` is given.

    The default window narrows as pixels grow, so that both axes give up detail alike.
    """
    step = -(-length // IMAGE_SIZE)
    return Layout(
        step if hop is None else hop, WINDOW_WIDTH / step if width is None else width, step
    )


def narrowed_length(length: int, *, band: float) -> int:
    """The samples that hold a signal ``band`` cycles a sample wide, in whole image sides."""
    if not 0 < band < 1:
        return length
    return min(length, IMAGE_SIZE * math.ceil(_BANDS_KEPT * band * length / IMAGE_SIZE))


def skirt_gain(length: int, *, band: float) -> Array:
    """A low-pass gain at each FFT bin that keeps a signal's skirts, and rings little."""
    gain: Array = np.exp(-((scipy.fft.fftfreq(length) / (_BANDS_KEPT * band / 2)) ** 4))
    return gain.astype(np.float32)


def central_bins(spectra: Array, count: int) -> Array:
    """The ``count`` bins round zero frequency of (..., bins), in FFT order."""
    return spectra[..., scipy.fft.ifftshift(np.arange(count) - count // 2)]


def narrow(waveforms: Array, length: int) -> Array:
    """Resample (..., samples) down to ``length`` by dropping the outer FFT bins."""
    if length == waveforms.shape[-1]:
        return waveforms
    spectra = central_bins(scipy.fft.fft(waveforms, norm="forward"), length)
    narrowed: Array = scipy.fft.ifft(spectra, norm="forward")
    return narrowed
