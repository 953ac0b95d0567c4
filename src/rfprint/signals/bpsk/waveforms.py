"""BPSK waveforms without carrier, common phase or level."""

import math

import numpy as np
import scipy.fft

from rfprint.bursts import Bursts, Window
from rfprint.dsp import align, normalize_peak
from rfprint.signals import generic
from rfprint.support.arrays import Array

_HEAD = 32  # in units of 1 / bandwidth, as is the next
_FILTER_REACH = 8

# The hardware's marks reach beyond the signal's band, but a receiver's noise is all that most
# captures hold far out. So twice the band is kept, and the rest is weakened yet not removed.
_KEPT_BANDS = 2
_GAIN_BEYOND = 0.3

_LEAST_OVERSAMPLING = 10  # of the band; the paper's captures have 15


def working_rate(bursts: Bursts) -> float:
    """The lowest capture rate, divided or multiplied to lie at 10 to 64 times the signal's band.

    Wavelet scales count in samples, and resolve a symbol only if it has many.
    """
    rate = generic.working_rate(bursts)
    return rate * math.ceil(_LEAST_OVERSAMPLING * float(np.median(band_widths(bursts, rate=rate))))


def low_pass(samples: Array, *, width: Array | float, beyond: float = 0.0) -> Array:
    """Keep a band of ``width`` cycles a sample around zero, in each row of (..., samples).

    The gain falls to ``beyond`` at one and a half times the band's edge.
    """
    length = samples.shape[-1]
    size = scipy.fft.next_fast_len(length + 64)
    past_edge = np.abs(np.fft.fftfreq(size)) / (np.asarray(width)[..., None] / 2) - 1
    gain = 1 - (1 - beyond) * np.sin(np.pi * np.clip(past_edge, 0, 0.5), dtype=np.float32) ** 2
    filtered: Array = scipy.fft.ifft(scipy.fft.fft(samples, size) * gain)[..., :length]
    return filtered


def band_widths(bursts: Bursts, *, rate: float) -> Array:
    """Each burst's band in cycles a sample at ``rate``; all of it where that is unknown."""
    widths: Array = np.fmin(bursts.bandwidth_hz / rate, 1.0)
    return widths


def condition(bursts: Bursts, *, rate: float, window: Window) -> Array:
    """Low-passed waveforms at a peak of one: complex64 (bursts, window.length).

    The symbols lie along the real axis, and the burst's first symbol is positive.
    """
    if not len(bursts):
        return np.empty((0, window.length), np.complex64)
    widths = band_widths(bursts, rate=rate)
    reach = math.ceil(_FILTER_REACH / widths.min())
    wider = Window(window.start - reach, window.length + 2 * reach)
    aligned = align(bursts, rate=rate, window=wider)
    waveforms = low_pass(aligned, width=_KEPT_BANDS * widths, beyond=_GAIN_BEYOND)[:, reach:-reach]
    axis = _symbol_axis(waveforms)
    # The square leaves the sign open; the window keeps to the side of the burst's start.
    axis *= np.where((axis * _first_symbol(bursts, rate, widths).conj()).real < 0, -1, 1)
    return normalize_peak(waveforms * axis.conj())


def _symbol_axis(waveforms: Array) -> Array:
    axis: Array = np.exp(0.5j * np.angle((waveforms**2).sum(1, keepdims=True)))
    return axis


def _first_symbol(bursts: Bursts, rate: float, widths: Array) -> Array:
    """The direction of each burst's first strong lobe: complex (bursts, 1)."""
    length = math.ceil(_HEAD / widths.min())
    head = low_pass(align(bursts, rate=rate, window=Window(0, length)), width=widths)
    head *= np.arange(length) < _HEAD / widths[:, None]
    axis = _symbol_axis(head)
    # The running area outgrows noise and the tail that comes before the first pulse.
    along = (head * axis.conj()).real
    area = along.cumsum(1)
    enough = 0.5 * np.abs(along).sum(1, keepdims=True) / _HEAD
    reached = (np.abs(area) >= enough).argmax(1)
    direction: Array = axis * np.sign(area[np.arange(len(area)), reached])[:, None]
    return direction
