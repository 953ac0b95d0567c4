"""The channel-independent spectrogram of Shen, Zhang, Marshall and Cavallaro (LoRa_RFFI)."""

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from rfprint.dsp import normalize_energy
from rfprint.dsp.spectra import power_of
from rfprint.support.arrays import Array


def channel_independent_spectrogram(samples: Array, *, size: int = 256, kept: float = 0.4) -> Array:
    """log10 of each frame's power over the last one's, for (..., samples): (..., bins, frames - 1).

    A channel that holds still multiplies both alike. Frames are ``size`` samples, unwindowed, and
    overlap by half. Of the bins, the middle share ``kept`` is given. The defaults are its authors'.
    """
    frames = sliding_window_view(normalize_energy(samples), size, axis=-1)[..., :: size // 2, :]
    power = power_of(scipy.fft.fftshift(scipy.fft.fft(frames), axes=-1))
    middle = power[..., round(size * (1 - kept) / 2) : round(size * (1 + kept) / 2)]
    return np.asarray(np.diff(np.log10(middle + 1e-12), axis=-2).swapaxes(-1, -2))
