"""The continuous wavelet transform of complex samples, from the wavelets' closed-form spectra."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TypeAlias

import numpy as np
import scipy.fft

from rfprint.features.wavelet_bands import Band, plan_bands
from rfprint.features.wavelet_mixing import Mixing, filter_rows, plan_mixing
from rfprint.support.arrays import Array
from rfprint.support.checks import as_rows
from rfprint.support.errors import RfprintError, require_choice
from rfprint.support.threads import map_batches

BOUNDARIES = ("circular", "zero")
MAX_BANK_VALUES = 2**27
BATCH_VALUES = 2**18  # coefficients that one thread works on at a time
# The DWTWS paper's 30th scale lies at 1.125 MHz of 2.4 MS/s: the 30th of 32 even steps to the
# Nyquist frequency. `cmor1-0.1` peaks at 0.1 / scale cycles a sample.
PAPER_SCALES = tuple(6.4 / step for step in range(1, 33))

Scales: TypeAlias = int | str | Sequence[float] | Array


@dataclass(frozen=True, eq=False)
class FilterBank:
    """Wavelets for bursts of one length. Build it once and apply it with :func:`cwt`."""

    length: int
    spectra: Array  # float32 (rows, FFT size): each wavelet's gain, in FFT order
    scales: Array  # of each row, in samples
    frequencies: Array  # where each row peaks, in cycles a sample

    @cached_property
    def _mixing(self) -> Mixing | None:
        return plan_mixing(self.spectra)

    @cached_property
    def _bands(self) -> list[Band | slice]:
        return plan_bands(self.spectra)

    def apply(self, spectrum: Array, *, out: Array) -> None:
        """Fill complex64 ``out`` (bursts, rows, length) from bursts' complex64 FFTs."""
        rows, size = self.spectra.shape
        if spectrum.shape[1:] != (size,) or out.shape != (len(spectrum), rows, self.length):
            raise RfprintError(f"shapes {spectrum.shape} and {out.shape} do not fit the bank")
        whole = out if size == self.length else np.empty((len(out), rows, size), np.complex64)
        if self._mixing is not None:
            self._mixing.apply(spectrum, out=whole)
        else:
            for band in self._bands:
                if isinstance(band, Band):
                    band.apply(spectrum, out=whole[:, band.rows])
                else:
                    filter_rows(spectrum, self.spectra[band], out=whole, first_row=band.start)
        if whole is not out:
            out[:] = whole[..., : self.length]


def scale_values(scales: Scales) -> Array:
    """Scales in samples, from a list of them, a count (1 to that number), or ``"paper"``."""
    if isinstance(scales, int | np.integer):
        scales = np.arange(1, min(scales, MAX_BANK_VALUES // 64) + 1)
    values = np.asarray(PAPER_SCALES if isinstance(scales, str) and scales == "paper" else scales)
    listed = values.ndim == 1 and values.size and values.dtype.kind in "iuf"
    if not listed or not np.all((values >= 0.1) & (values <= 1e9)):
        raise RfprintError(
            "scales must be a count of 1 or more, a list of values from 0.1 up, or paper"
        )
    return values.astype(float)


def morlet_bank(
    length: int,
    *,
    scales: Scales = 64,
    bandwidth: float = 1.0,
    center: float = 0.1,
    boundary: str = "circular",
) -> FilterBank:
    """Complex Morlet wavelets ``psi(t / s) / sqrt(s)``; the defaults are ``cmor1-0.1``.

    ``psi(t) = exp(-t**2 / bandwidth) exp(2j pi center t) / sqrt(pi bandwidth)``. For ``scales``
    see :func:`scale_values`. ``boundary`` says what lies beyond a burst's ends:
    the burst again (``circular``) or nothing (``zero``).
    """
    scales = scale_values(scales)
    if not (0.01 <= bandwidth <= 1e6 and abs(center) <= 100):
        raise RfprintError(
            f"no Morlet wavelet has bandwidth {bandwidth} and centre {center}; try 1 and 0.1"
        )
    reach = 4 * scales.max() * math.sqrt(bandwidth)
    bins = _bins(length, rows=len(scales), boundary=boundary, reach=reach)
    spectra = np.zeros((len(scales), len(bins)), np.float32)
    for spectrum, scale in zip(spectra, scales, strict=True):
        # Sampling a wavelet repeats its spectrum, and at small scales the copies overlap.
        copies = math.ceil((abs(center) + 1.5 / math.sqrt(bandwidth)) / scale)
        detuning = scale * (bins + np.arange(-copies, copies + 1)[:, None]) - center
        spectrum[:] = math.sqrt(scale) * np.exp(-bandwidth * (np.pi * detuning) ** 2).sum(0)
    spectra[spectra < 1e-12] = 0
    return FilterBank(length, spectra, scales, center / scales)


def morse_bank(
    length: int,
    *,
    gamma: float = 3.0,
    time_bandwidth: float = 60.0,
    voices: int = 10,
    boundary: str = "circular",
) -> FilterBank:
    """Generalised Morse wavelets for both signs of frequency, each with a peak gain of one.

    Rows run from the highest positive frequency down to the highest negative one, ``voices``
    to an octave: 108 rows for 320 samples. The shortest wavelet has half its gain at the Nyquist
    frequency, and the longest fits four of its standard deviations into the burst.
    """
    if not (1 <= gamma < time_bandwidth <= 1e4 and gamma <= 20 and 1 <= voices <= 100):
        raise RfprintError(
            f"Morse wavelets need 1 <= gamma < time_bandwidth and 1 to 100 voices, not {gamma}, "
            f"{time_bandwidth} and {voices}; try 3, 60 and 10"
        )
    beta = time_bandwidth / gamma
    peak = (beta / gamma) ** (1 / gamma)

    def gain(ratio: Array) -> Array:
        """At a frequency given as a multiple of the peak's."""
        ratio = np.clip(ratio, 1e-9, 1e3)
        value: Array = np.exp(beta * np.log(ratio) + beta / gamma * (1 - ratio**gamma))
        return value

    above = np.geomspace(1, 1e3, 20_000)
    highest = 0.5 / above[np.argmax(gain(above) < 0.5)]
    cycles_per_deviation = math.sqrt(time_bandwidth / 2) / (2 * math.pi)
    octaves = max(math.log2(highest * max(length, 1) / (4 * cycles_per_deviation)), 0)
    positive = highest * 2 ** (-np.arange(math.floor(octaves * voices) + 1) / voices)
    frequencies = np.concatenate([positive, -positive[::-1]])
    reach = 6 * cycles_per_deviation / positive[-1]
    bins = _bins(length, rows=len(frequencies), boundary=boundary, reach=reach)
    spectra = np.empty((len(frequencies), len(bins)), np.float32)
    for spectrum, frequency in zip(spectra, frequencies, strict=True):
        spectrum[:] = gain((bins * np.sign(frequency) % 1) / abs(frequency))
    spectra[spectra < 1e-12] = 0
    return FilterBank(length, spectra, peak / (2 * np.pi * np.abs(frequencies)), frequencies)


_default_bank = lru_cache(maxsize=1)(morlet_bank)


def cwt(samples: Array, bank: FilterBank | None = None) -> Array:
    """Correlate (..., samples) with each wavelet: complex64 (..., rows, samples).

    The default ``bank`` is :func:`morlet_bank`'s. Errors are near 2e-5 of a row's level.
    """
    rows = as_rows(samples)
    length = rows.shape[1]
    bank = bank or _default_bank(length)
    if bank.length != length:
        raise RfprintError(
            f"the filter bank is for {bank.length} samples, not {length}; build one for that length"
        )
    coefficients = np.empty((len(rows), len(bank.spectra), length), np.complex64)

    def work(part: slice) -> None:
        spectrum = scipy.fft.fft(rows[part].astype(np.complex64), bank.spectra.shape[1])
        bank.apply(spectrum, out=coefficients[part])

    map_batches(work, len(rows), batch=max(1, BATCH_VALUES // bank.spectra.size))
    return coefficients.reshape(*np.shape(samples)[:-1], *coefficients.shape[1:])


def _bins(length: int, *, rows: int, boundary: str, reach: float) -> Array:
    """The FFT's frequencies, with room for a wavelet that reaches so far past a burst's end."""
    require_choice("boundary", boundary, BOUNDARIES)
    size = length if boundary == "circular" else length + math.ceil(reach)
    if length < 1 or size * rows > MAX_BANK_VALUES:
        raise RfprintError(
            f"{rows} wavelets of {size} samples are not between 1 and {MAX_BANK_VALUES:,} values; "
            "cut the burst into segments or use fewer scales"
        )
    return np.fft.fftfreq(size if boundary == "circular" else scipy.fft.next_fast_len(size))
