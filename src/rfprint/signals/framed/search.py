"""Where in time and frequency a sync word may lie.

A filter bank cuts the capture into overlapping bands, one symbol rate apart, at two samples a
symbol. In each, the turn of phase over one symbol is correlated with the sync word's. A carrier
offset only rotates that correlation and the level is divided out, so no noise floor is needed.
"""

import math
from typing import Protocol

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from rfprint.signals.framed.format import AnyFormat
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel
from rfprint.support.threads import map_batches

# The start is in fractional samples, and the format is its place among its family's.
CANDIDATE = np.dtype([("start", np.float64), ("carrier_hz", np.float64), ("format", np.int64)])

_PASSBAND = 0.55  # symbol rates; a band's gain falls from here to nothing at half its rate
# In a band's samples: a window's least size, and the ends of it that the circular filter spoils.
_WINDOW, _GUARD = 1024, 12
_MOST_SLIP = 0.08  # symbols, by which a band's rate may err over the sync word
_CACHED_SAMPLES = 2**16
# Correlations, in deviations of that of noise. Frames pass the first down to about 6 dB. A slow
# capture blurs the turns, and its one band can afford more false candidates.
_USUAL_DEVIATIONS, _SLOW_DEVIATIONS, _EAGER_DEVIATIONS = 3.29, 2.66, 2.21
_NOISE_SHARES = 16  # one tone explains four symbols' worth of noise, and a frame at 3 dB half


class Search(Protocol):
    """Looks at windows of ``size`` samples, ``hop`` apart, each from its ``guard``-th sample on."""

    size: int
    hop: int
    guard: int
    least_share: float  # of a candidate's energy that the sync word must explain, once locked

    def candidates(self, samples: Array, *, eager: bool = False) -> Array:
        """CANDIDATE for every whole window. If ``eager``, fainter signs of a frame will do."""


class DifferentialSearch:
    """For a sync word of some tens of symbols, in a band about as wide as their rate."""

    def __init__(self, form: AnyFormat, sample_rate: float) -> None:
        symbols, self._symbol_rate = len(form.sync_word), form.symbol_rate
        sent = form.modulate(form.sync_word, first=0.0, step=1.0, count=symbols + 1)
        turns = sent[1:] * sent[:-1].conj()
        # They lie along one line in the plane. With no mean, the pattern ignores a steady tone.
        turns -= turns.mean()
        self._axis = float(np.angle(np.sum(turns**2)) / 2)
        along = (turns * np.exp(-1j * self._axis)).real
        self._pattern = np.pad(along / (along.std() * symbols), (0, -symbols % 4)).astype("f4")
        self.least_share = min(_NOISE_SHARES / symbols, 0.5)

        per_symbol, span = sample_rate / form.symbol_rate, 2 * len(self._pattern)
        self._deviation = symbols**-0.5
        self._deviations = _SLOW_DEVIATIONS if per_symbol < 2 else _USUAL_DEVIATIONS
        self.size, self._band_size = _window_sizes(per_symbol / 2, span, _MOST_SLIP / symbols)
        self._step = self.size / self._band_size
        self.guard = math.ceil(_GUARD * self._step)
        self.hop = self.size - 2 * self.guard - math.ceil(span * self._step)
        outermost, bin_width = math.ceil(per_symbol / 2) - 1, per_symbol / self.size
        centres = np.rint(np.arange(-outermost, outermost + 1) / bin_width)
        offsets = np.rint(np.fft.fftfreq(self._band_size) * self._band_size)
        bins = (centres[:, None] + offsets).astype(np.int64)
        edge = np.interp(np.abs(offsets) * bin_width, [_PASSBAND, 1], [0, np.pi / 2])
        # Bin 0 is the receiver's DC.
        self._gains = (np.cos(edge) ** 2 * (2 * abs(bins) < self.size) * (bins != 0)).astype("f4")
        self._bins, self._centres = bins % self.size, centres * bin_width

    def candidates(self, samples: Array, *, eager: bool = False) -> Array:
        windows = sliding_window_view(samples, self.size)[:: self.hop]
        least = self._deviation * (_EAGER_DEVIATIONS if eager else self._deviations)

        def work(part: slice) -> Array:
            spectra = scipy.fft.fft(windows[part], norm="forward")
            bands = scipy.fft.ifft(_split(spectra, self._bins, self._gains), overwrite_x=True)
            peaks = _peaks(bands, self._pattern, self._axis, least).copy()  # less its spare room
            peaks[:, 0] += part.start
            return peaks

        found = map_batches(work, len(windows), batch=max(1, _CACHED_SAMPLES // self._bins.size))
        window, band, place, turns = np.concatenate(found).T
        within = place * self._step
        candidates = np.zeros(len(window), CANDIDATE)
        candidates["start"] = window * self.hop + within
        candidates["carrier_hz"] = (self._centres[band.astype(int)] + turns) * self._symbol_rate
        # Windows overlap, and a peak on the border may be put on either side of it by each.
        own = (within >= self.guard - self._step) & (within < self.guard + self.hop + self._step)
        return np.asarray(candidates[own])


def _window_sizes(ratio: float, span: int, error: float) -> tuple[int, int]:
    """Quick FFT sizes for a window and for one band of it, whose ratio is nearly ``ratio``."""
    band_size = scipy.fft.next_fast_len(max(_WINDOW, 8 * span))
    while True:
        size = scipy.fft.next_fast_len(math.ceil(band_size * ratio * (1 - error)))
        if size <= band_size * ratio * (1 + error):
            return size, band_size
        band_size = scipy.fft.next_fast_len(band_size + 1)


@kernel
def _split(spectra: Array, bins: Array, gains: Array) -> Array:
    bands = np.empty((len(spectra), len(bins), bins.shape[1]), np.complex64)
    for window in range(len(spectra)):
        for band in range(len(bins)):
            for place in range(bins.shape[1]):
                value, gain = spectra[window, np.uint64(bins[band, place])], gains[band, place]
                bands[window, band, place] = complex(value.real * gain, value.imag * gain)
    return bands


@kernel
def _peaks(bands: Array, pattern: Array, axis: float, least: float) -> Array:
    """The window, band, sample and carrier (in turns a symbol) of each peak of correlation."""
    size, span = bands.shape[2], 2 * len(pattern)
    count = size - span - 2
    real, imag = np.empty(size, np.float32), np.empty(size, np.float32)
    power = np.empty(count, np.float32)
    # A peak tops two neighbours on each side.
    peaks, found = np.empty((bands.shape[0] * bands.shape[1] * (count // 3 + 1), 4)), 0
    for window in range(bands.shape[0]):
        for band in range(bands.shape[1]):
            samples = bands[window, band]
            _unit_turns(samples, real, imag)
            _correlate(real, imag, pattern, power)
            for at in range(2, count - 2):
                if (
                    power[at] > least * least
                    and power[at] > max(power[at - 2], power[at - 1])
                    and power[at] >= max(power[at + 1], power[at + 2])
                ):
                    peaks[found, 0], peaks[found, 1], peaks[found, 2] = window, band, at
                    peaks[found, 3] = _carrier(samples[at:], real[at:], imag[at:], pattern, axis)
                    found += 1
    return peaks[:found]


@kernel
def _unit_turns(samples: Array, real: Array, imag: Array) -> None:
    """Each sample's turn over the next symbol, with a magnitude of at most one."""
    now, then = samples[2:], samples[:-2]
    for at in range(len(now)):
        a, b, c, d = now[at].real, now[at].imag, then[at].real, then[at].imag
        scale = np.float32(2) / (a * a + b * b + c * c + d * d + np.float32(1e-36))
        real[at], imag[at] = (a * c + b * d) * scale, (b * c - a * d) * scale


@kernel
def _correlate(real: Array, imag: Array, pattern: Array, power: Array) -> None:
    sums = np.empty(len(power), np.float32)
    for at in range(len(power)):
        power[at] = sums[at] = 0
    for part in (real, imag):
        # Four symbols at a time, along the samples, is the order that vectorises.
        for symbol in range(0, len(pattern), 4):
            a, b = pattern[symbol], pattern[symbol + 1]
            c, d = pattern[symbol + 2], pattern[symbol + 3]
            turns = part[2 * symbol :]
            for at in range(len(sums)):
                sums[at] += (
                    a * turns[at] + b * turns[at + 2] + c * turns[at + 4] + d * turns[at + 6]
                )
        for at in range(len(sums)):
            power[at], sums[at] = power[at] + sums[at] * sums[at], 0


@kernel
def _carrier(samples: Array, real: Array, imag: Array, pattern: Array, axis: float) -> float:
    """The correlation's angle gives the fraction of a turn, and the half-symbol turn the rest."""
    correlation = halves = 0j
    for symbol in range(len(pattern)):
        correlation += pattern[symbol] * complex(real[2 * symbol], imag[2 * symbol])
    for at in range(2 * len(pattern)):
        halves += complex(np.complex128(samples[at + 1])) * samples[at].conjugate()
    fine = (math.atan2(correlation.imag, correlation.real) - axis) / (2 * np.pi)
    rough = math.atan2(halves.imag, halves.real) / np.pi
    return float(fine + np.rint(rough - fine))
