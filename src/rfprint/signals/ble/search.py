"""Where in time and frequency a preamble and access address may lie.

A filter bank cuts the capture into overlapping bands, 1 MHz apart, at two samples a symbol. In
each, the turn of phase over one symbol is correlated with the known bits. A carrier offset only
rotates that correlation and the level is divided out, so no noise floor is needed.
"""

import math
from functools import lru_cache

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from rfprint.signals.ble.gfsk import phase_rad
from rfprint.signals.ble.packets import SYMBOL_RATE, SYNC, SYNC_SYMBOLS
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

CANDIDATE = np.dtype([("start", np.float64), ("carrier_hz", np.float64)])

_BAND_RATE = 2 * SYMBOL_RATE
_SPACING_HZ = 1e6
_PASSBAND_HZ = 0.55e6  # a band's gain falls from here to nothing at half its rate
# In a band's samples: a frame's least size, and the ends of it that the circular filter spoils.
_FRAME, _GUARD = 1024, 12
_SPAN = 2 * SYNC_SYMBOLS
_RATE_ERROR = 0.002  # slips less than a tenth of a symbol over the known bits
_CACHED_SAMPLES = 2**15
# Packets pass these down to about 6 dB. A slow capture blurs the turns, and its one band can
# afford the more false candidates that the lower one lets through.
_LEAST_CORRELATION, _LEAST_WHEN_SLOW = 0.52, 0.42

_TURNS = np.sin(np.diff(phase_rad(SYNC, first=0.0, step=1.0, count=SYNC_SYMBOLS + 1)))
# With no mean, it ignores a steady tone.
_PATTERN = ((_TURNS - _TURNS.mean()) / (_TURNS.std() * SYNC_SYMBOLS)).astype(np.float32)


class FilterBank:
    """Searches frames of ``size`` samples, ``hop`` apart, each from its ``guard``-th sample on."""

    def __init__(self, sample_rate: float) -> None:
        self.size, self._band_size = _frame_sizes(sample_rate / _BAND_RATE)
        self._least = _LEAST_WHEN_SLOW if sample_rate < _BAND_RATE else _LEAST_CORRELATION
        self._step = self.size / self._band_size
        self.guard = math.ceil(_GUARD * self._step)
        self.hop = self.size - 2 * self.guard - math.ceil(_SPAN * self._step)
        outermost = math.ceil(sample_rate / 2 / _SPACING_HZ) - 1
        bin_hz = sample_rate / self.size
        centres = np.rint(np.arange(-outermost, outermost + 1) * _SPACING_HZ / bin_hz)
        offsets = np.rint(np.fft.fftfreq(self._band_size) * self._band_size)
        bins = (centres[:, None] + offsets).astype(np.int64)
        edge = np.interp(np.abs(offsets) * bin_hz, [_PASSBAND_HZ, _BAND_RATE / 2], [0, np.pi / 2])
        # Bin 0 is the receiver's DC.
        self._gains = (np.cos(edge) ** 2 * (2 * abs(bins) < self.size) * (bins != 0)).astype("f4")
        self._bins, self._centres_hz = bins % self.size, centres * bin_hz

    def candidates(self, samples: Array, least: float | None = None) -> Array:
        """The candidates in every whole frame of ``samples``, in order of time."""
        frames = sliding_window_view(samples, self.size)[:: self.hop]
        batch = max(1, _CACHED_SAMPLES // self._bins.size)
        found = []
        for first in range(0, len(frames), batch):
            spectra = scipy.fft.fft(frames[first : first + batch], norm="forward")
            bands = scipy.fft.ifft(_split(spectra, self._bins, self._gains), overwrite_x=True)
            peaks = _peaks(bands, least or self._least)
            peaks[:, 0] += first
            found.append(peaks)
        frame, band, place, turns = np.concatenate(found).T
        within = place * self._step
        candidates = np.empty(len(frame), CANDIDATE)
        candidates["start"] = frame * self.hop + within
        candidates["carrier_hz"] = self._centres_hz[band.astype(int)] + turns * SYMBOL_RATE
        # Frames overlap, and a peak on the border may be put on either side of it by each.
        own = (within >= self.guard - self._step) & (within < self.guard + self.hop + self._step)
        return np.sort(candidates[own], order="start")


filter_bank = lru_cache(maxsize=8)(FilterBank)


def _frame_sizes(ratio: float) -> tuple[int, int]:
    """Quick FFT sizes for a frame and for one band of it, whose ratio is nearly ``ratio``."""
    band_size = _FRAME
    while True:
        size = scipy.fft.next_fast_len(math.ceil(band_size * ratio * (1 - _RATE_ERROR)))
        if size <= band_size * ratio * (1 + _RATE_ERROR):
            return size, band_size
        band_size = scipy.fft.next_fast_len(band_size + 1)


@kernel
def _split(spectra: Array, bins: Array, gains: Array) -> Array:
    bands = np.empty((len(spectra), len(bins), bins.shape[1]), np.complex64)
    for frame in range(len(spectra)):
        for band in range(len(bins)):
            for place in range(bins.shape[1]):
                value, gain = spectra[frame, np.uint64(bins[band, place])], gains[band, place]
                bands[frame, band, place] = complex(value.real * gain, value.imag * gain)
    return bands


@kernel
def _peaks(bands: Array, least: float) -> Array:
    """The frame, band, sample and carrier (in turns a symbol) of each peak of correlation."""
    size = bands.shape[2]
    count = size - _SPAN - 2
    real, imag = np.empty(size, np.float32), np.empty(size, np.float32)
    power = np.empty(count, np.float32)
    found = []
    for frame in range(bands.shape[0]):
        for band in range(bands.shape[1]):
            samples = bands[frame, band]
            _unit_turns(samples, real, imag)
            _correlate(real, imag, power)
            for at in range(2, count - 2):
                if power[at] > least**2 and power[at] == power[at - 2 : at + 3].max():
                    carrier = _carrier(samples[at : at + _SPAN + 1], real[at:], imag[at:])
                    found.append((float(frame), float(band), float(at), carrier))
    peaks = np.empty((len(found), 4))
    for row in range(len(found)):
        for column in range(4):
            peaks[row, column] = found[row][column]
    return peaks


@kernel
def _unit_turns(samples: Array, real: Array, imag: Array) -> None:
    """Each sample's turn over the next symbol, with a magnitude of at most one."""
    now, then = samples[2:], samples[:-2]
    for at in range(len(now)):
        a, b, c, d = now[at].real, now[at].imag, then[at].real, then[at].imag
        scale = np.float32(2) / (a * a + b * b + c * c + d * d + np.float32(1e-36))
        real[at], imag[at] = (a * c + b * d) * scale, (b * c - a * d) * scale


@kernel
def _correlate(real: Array, imag: Array, power: Array) -> None:
    power[:] = 0
    for part in (real, imag):
        sums = np.zeros(len(power), np.float32)
        # Four symbols at a time, along the samples, is the order that vectorises.
        for symbol in range(0, SYNC_SYMBOLS, 4):
            a, b, c, d = _PATTERN[symbol : symbol + 4]
            turns = part[2 * symbol :]
            for at in range(len(sums)):
                sums[at] += (
                    a * turns[at] + b * turns[at + 2] + c * turns[at + 4] + d * turns[at + 6]
                )
        for at in range(len(sums)):
            power[at] += sums[at] * sums[at]


@kernel
def _carrier(samples: Array, real: Array, imag: Array) -> float:
    """The correlation's angle gives the fraction of a turn, and the half-symbol turn the rest."""
    correlation = halves = 0j
    for symbol in range(SYNC_SYMBOLS):
        correlation += _PATTERN[symbol] * complex(imag[2 * symbol], -real[2 * symbol])
    for at in range(_SPAN):
        halves += samples[at + 1] * np.conj(samples[at])
    fine, rough = np.angle(correlation) / (2 * np.pi), np.angle(halves) / np.pi
    return float(fine + np.rint(rough - fine))
