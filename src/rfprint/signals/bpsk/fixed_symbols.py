"""Finding, from training bursts alone, the opening symbols that all of them share."""

import math

import numpy as np

from rfprint.bursts import Bursts, Window
from rfprint.dsp.baseband import smoothed
from rfprint.signals import keyed
from rfprint.signals.bpsk.waveforms import band_widths, condition
from rfprint.signals.keyed.waveforms import MIN_WINDOW_SAMPLES
from rfprint.support.arrays import Array, group_members

MAX_WINDOW_SAMPLES = 2**14
_COMPARED_PER_DEVICE = 32
_COMPARED_IN_ALL = 256

# In units of 1 / bandwidth, which is somewhat less than a symbol.
_PULSE_TAIL = 3
_MATCHED = 128
_MAX_SLIP = 12


def default_window(bursts: Bursts, *, rate: float) -> tuple[Window, str]:
    """The start that all bursts of all devices share, up to 16,384 samples."""
    if bursts.front_end.segment_s:
        return keyed.default_window(bursts, rate=rate)
    lengths = bursts.length * rate / bursts.sample_rate
    longest = max(int(min(np.quantile(lengths, 0.1), MAX_WINDOW_SAMPLES)), 1)
    shared = _shared_length(bursts[lengths >= min(longest, lengths.max())], rate, longest)
    shortest = min(MIN_WINDOW_SAMPLES, longest)
    if shared < shortest:
        return Window(0, shortest), "the shortest allowed, as the bursts share no fixed symbols"
    return Window(0, shared), "the fixed symbols that all training devices share"


def _shared_length(bursts: Bursts, rate: float, longest: int) -> int:
    _, device = np.unique(bursts.device, return_inverse=True)
    groups = group_members(device)
    each = max(min(_COMPARED_PER_DEVICE, _COMPARED_IN_ALL // len(groups)), 3)
    groups = [group[:: math.ceil(len(group) / each)] for group in groups[:_COMPARED_IN_ALL]]
    chosen = bursts[np.concatenate(groups)]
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
    head = symbols[:, : math.ceil(_MATCHED * unit)]
    head = head / (np.linalg.norm(head, axis=1, keepdims=True) + 1e-30)
    typical = head[((head @ head.T) ** 2).sum(1).argmax()]
    size = 2 * head.shape[1]
    reach = min(math.ceil(_MAX_SLIP * unit), head.shape[1] // 4)
    lags = np.arange(-reach, reach + 1)
    fits = np.fft.irfft(np.fft.rfft(head, size) * np.fft.rfft(typical, size).conj())[:, lags]
    best = np.abs(fits).argmax(1)
    fit = fits[np.arange(len(fits)), best]
    mended = symbols.copy()
    for row in np.flatnonzero(np.abs(fit) > np.maximum(fits[:, reach], 0.15) + 0.3):
        mended[row] = np.sign(fit[row]) * np.roll(symbols[row], -lags[best[row]])
    return mended
