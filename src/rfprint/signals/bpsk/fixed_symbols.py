"""Finding, from training bursts alone, the opening symbols that all of them share."""

import math

import numpy as np

from rfprint.bursts import Bursts, Window
from rfprint.dsp import normalize_energy
from rfprint.dsp.baseband import smoothed
from rfprint.signals.bpsk.consensus import best_match
from rfprint.signals.bpsk.waveforms import band_widths, condition
from rfprint.signals.generic.windows import shared_window
from rfprint.support.arrays import Array

MAX_WINDOW_SAMPLES = 2**14

# In units of 1 / bandwidth, which is somewhat less than a symbol.
_PULSE_TAIL = 3
_MATCHED = 128
_MAX_SLIP = 12


def default_window(bursts: Bursts, *, rate: float) -> tuple[Window, str]:
    """The start that all bursts of all devices share, up to 16,384 samples."""
    return shared_window(bursts, rate, MAX_WINDOW_SAMPLES, _shared_length)


def _shared_length(groups: list[Bursts], rate: float, longest: int) -> int:
    """BPSK is compared coherently, which holds at an SNR where steps of phase are lost."""
    chosen = Bursts.concatenate(groups)
    unit = 1 / float(np.median(band_widths(chosen, rate=rate)))
    waveforms = condition(chosen, rate=rate, window=Window(0, longest))
    waveforms /= waveforms.real.std(1, keepdims=True) + 1e-30
    symbols = _without_slips(waveforms.real, unit)

    # Noise is as strong across the symbols' axis as along it.
    noise = min(float(waveforms.imag.var()), 0.8)
    span = int(unit) | 1
    payload = smoothed(symbols.var(0) - noise, span) > 0.45 * (1 - noise)
    parts = np.split(symbols, np.cumsum([len(group) for group in groups])[:-1])
    means = np.array([part.mean(0) for part in parts])
    identity = smoothed(np.minimum(means.max(0), -means.min(0)), span) > 0.4 * math.sqrt(1 - noise)
    differing = np.flatnonzero(payload | identity)
    return int(differing[0] - _PULSE_TAIL * unit) if len(differing) else longest


def _without_slips(symbols: Array, unit: float) -> Array:
    """Undo noise's wrong choices of first symbol, where a shift or a sign plainly fits better."""
    head = normalize_energy(symbols[:, : math.ceil(_MATCHED * unit)])
    typical, size = int(((head @ head.T) ** 2).sum(1).argmax()), 2 * head.shape[1]
    spectra, reach = np.fft.rfft(head, size), min(math.ceil(_MAX_SLIP * unit), size // 8) + 1
    lags, fits = best_match(spectra, spectra[typical], size, reach)
    mended = symbols.copy()
    for row in np.flatnonzero(np.abs(fits) > np.maximum(head @ head[typical], 0.15) + 0.3):
        mended[row] = np.sign(fits[row]) * np.roll(symbols[row], -round(lags[row]))
    return mended
