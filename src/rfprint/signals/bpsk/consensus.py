"""Timing weak bursts by the opening symbols that they share.

At 0 dB a burst's first symbol is lost in noise, and alone it is found only one time in four.
Bursts that open alike can be laid over each other, and their mean shows where they begin.
"""

import math

import numpy as np
import scipy.fft

from rfprint.bursts import Bursts, Window
from rfprint.dsp import align, normalize_energy
from rfprint.dsp.baseband import sign_changes
from rfprint.dsp.lines import symbol_clock
from rfprint.signals.bpsk.waveforms import low_pass
from rfprint.support.arrays import Array

_WEAK_DB = 13.0  # above this a burst times itself
_LEAST_BURSTS = 8
_MOST_AVERAGED = 64
_OVERSAMPLING = 4
_EDGE_SYMBOLS = 32  # either side of the rough start, among which the first is sought
# In units of 1 / bandwidth, which is somewhat less than a symbol.
_MAX_SLIP = 80
_MATCHED = 256
# Unrelated symbols reach about 3.5 times their correlation's rms at the best of all lags.
_LEAST_MATCH = 5 / math.sqrt(_MATCHED + 2 * _MAX_SLIP)


def shared_starts(bursts: Bursts) -> Array:
    """Each burst's start: moved where it is weak and opens as others do, else as it was."""
    starts, weak = bursts.start.copy(), np.flatnonzero(bursts.snr_db < _WEAK_DB)
    if len(weak) < _LEAST_BURSTS:
        return starts
    rate = _OVERSAMPLING * float(np.median(bursts.bandwidth_hz[weak]))
    lead = _OVERSAMPLING * _MAX_SLIP
    window = Window(-lead, 2 * lead + _OVERSAMPLING * _MATCHED)
    rows = low_pass(align(bursts[weak], rate=rate, window=window), width=1 / _OVERSAMPLING)
    rows = normalize_energy((rows * np.exp(-0.5j * np.angle((rows**2).sum(1)))[:, None]).real)
    size = scipy.fft.next_fast_len(window.length + lead, real=True)
    spectra = scipy.fft.rfft(rows, size)

    few = spectra[:: math.ceil(len(spectra) / _MOST_AVERAGED)]
    mean = max(
        few[:_LEAST_BURSTS], key=lambda one: np.abs(best_match(few, one, size, lead)[1]).sum()
    )
    for _ in range(3):
        lags, fits = best_match(few, mean, size, lead)
        shifts = np.outer(lags - np.median(lags), scipy.fft.rfftfreq(size))
        mean = fits @ (few * np.exp(2j * np.pi * shifts))
        mean /= np.linalg.norm(scipy.fft.irfft(mean, size)) + 1e-30
    lags, fits = best_match(spectra, mean, size, lead)
    # A burst also matches its own share of the mean.
    alike = np.abs(fits) > _LEAST_MATCH + 1 / math.sqrt(len(few))
    symbols = scipy.fft.irfft(mean, size)[: window.length]
    clock = symbol_clock(sign_changes(symbols[lead:])[0])
    if alike.sum() >= _LEAST_BURSTS and clock is not None:
        first = first_boundary(symbols, lead + clock[0], clock[1])
        starts[weak[alike]] += ((first - lead + lags) * bursts.sample_rate[weak] / rate)[alike]
    return starts


def best_match(spectra: Array, template: Array, size: int, reach: int) -> tuple[Array, Array]:
    """How much later than the template each row lies, and its signed correlation there."""
    lags = np.arange(-reach, reach + 1)
    fits = scipy.fft.irfft(spectra * template.conj(), size)[:, lags]
    best = np.abs(fits[:, 1:-1]).argmax(1) + 1
    left, top, right = (fits[np.arange(len(fits)), best + step] for step in (-1, 0, 1))
    bend = np.where(left + right == 2 * top, np.inf, left + right - 2 * top)
    return lags[best] + np.clip(0.5 * (left - right) / bend, -1, 1), top


def first_boundary(symbols: Array, near: float, period: float) -> float:
    """The likeliest change point between idle noise and symbols, on their grid."""
    boundaries = near + period * np.arange(-_EDGE_SYMBOLS, 2 * _EDGE_SYMBOLS + 1)
    boundaries = boundaries[(boundaries > -period / 2) & (boundaries < len(symbols))]
    areas = np.interp(boundaries, np.arange(len(symbols)) + 0.5, np.cumsum(symbols), left=0)
    strength = np.abs(np.diff(areas))
    later = strength[boundaries[:-1] >= near]
    if not len(later):
        return near
    shortfall = np.cumsum(np.append(0, later.mean() / 2 - strength))
    return float(boundaries[shortfall[:-1].argmax()])
