"""Waveforms for the methods that compare them: which samples, at what rate, and how prepared."""

from collections.abc import Callable

import numpy as np

from rfprint.bursts import Bursts, Window
from rfprint.dsp import align, band_response, normalize_peak
from rfprint.dsp.baseband import crossings, lag_products, smoothed
from rfprint.dsp.spectra import power_of
from rfprint.support.arrays import Array, group_members
from rfprint.support.errors import RfprintError

MIN_WINDOW_SAMPLES = 32
MAX_WINDOW_SAMPLES = 4096
_MAX_OVERSAMPLING = 32
_COMPARED_PER_DEVICE = 32
_COMPARED_IN_ALL = 256


def _usual(values: Array, default: float) -> float:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) else default


def working_rate(bursts: Bursts) -> float:
    """The lowest capture rate, divided down where it is over 32 times the signal's band."""
    rate = float(bursts.sample_rate.min())
    if bursts.tabular.all() or bursts.front_end.segment_s:
        return rate
    return rate / max(1, int(rate / (_MAX_OVERSAMPLING * _usual(bursts.bandwidth_hz, rate))))


def condition(bursts: Bursts, *, rate: float, window: Window) -> Array:
    """Waveforms without carrier or common phase, at a peak of one: complex64 (bursts, length)."""
    waveforms = normalize_peak(align(bursts, rate=rate, window=window))
    # The phase is that of the first strong samples: a sum over all may cancel under modulation.
    strong = power_of(waveforms) > 0.3
    count = np.fmax(4, np.round(rate / bursts.bandwidth_hz))[:, None]
    reference = (waveforms * (strong & (strong.cumsum(1) <= count))).sum(1, keepdims=True)
    turned: Array = waveforms * np.exp(-1j * np.angle(reference)).astype(np.complex64)
    return turned


def noise_response(bursts: Bursts, *, rate: float, length: int) -> Array:
    """A gain of one over the signal's usual band, which conditioning centres on zero."""
    return band_response(length, center=0.0, width=_usual(bursts.bandwidth_hz, rate) / rate)


def checked_window(bursts: Bursts, window: tuple[int, int], *, rate: float) -> Window:
    """A user's (start, length) at ``rate``, refused unless it lies within the longest burst."""
    start, length = window
    longest = round(float(np.max(bursts.length * rate / bursts.sample_rate)))
    if start < 0 or length < 8 or start + length > longest:
        raise RfprintError(
            f"window {start}:{length} must hold at least 8 samples and lie within the longest "
            f"burst, which has {longest}; change --window"
        )
    return Window(start, length)


def default_window(bursts: Bursts, *, rate: float) -> tuple[Window, str]:
    """The start that all devices share, up to 4,096 samples; a table's bursts are taken whole."""
    if bursts.tabular.all():
        shortest = round(np.min(bursts.length * rate / bursts.sample_rate))
        return Window(0, shortest), "whole rows, whose content a table states is fixed"
    return shared_window(bursts, rate, MAX_WINDOW_SAMPLES, _shared_length)


def shared_window(
    bursts: Bursts, rate: float, most: int, shared_length: Callable[[list[Bursts], float, int], int]
) -> tuple[Window, str]:
    """Up to ``most`` opening samples, as far as ``shared_length`` finds each device's alike."""
    lengths = bursts.length * rate / bursts.sample_rate
    longest = max(int(min(np.quantile(lengths, 0.1), most)), 1)
    if bursts.front_end.segment_s:
        return Window(0, longest), "whole segments of a continuous signal, payload included"
    bursts = bursts[lengths >= min(longest, lengths.max())]
    groups = group_members(np.unique(bursts.device, return_inverse=True)[1])[:_COMPARED_IN_ALL]
    each = min(max(_COMPARED_IN_ALL // len(groups), 3), _COMPARED_PER_DEVICE)
    shared = shared_length([bursts[own[:: -(-len(own) // each)]] for own in groups], rate, longest)
    if shared < (least := min(MIN_WINDOW_SAMPLES, longest)):
        return Window(0, least), "the shortest allowed: no fixed symbols, so it may hold id bits"
    return Window(0, shared), "the fixed symbols that all training devices share"


def _shared_length(groups: list[Bursts], rate: float, longest: int) -> int:
    """How many samples pass before some device's keying departs from the others'."""
    bursts = Bursts.concatenate(groups)
    # Keying shows in the envelope, or else in the step of phase across part of a symbol.
    symbol = rate / _usual(bursts.bandwidth_hz, rate)
    lag = int(np.clip(symbol / 2, 1, max(longest // 4, 1)))
    waveforms = align(bursts, rate=rate, window=Window(-lag, longest + lag))
    tracks = np.array([smoothed(row, lag | 1) for row in lag_products(waveforms, lag)])
    sizes = np.abs(tracks).astype(float)
    tracks *= (sizes.sum(1) / ((sizes**2).sum(1) + 1e-300))[:, None]
    on_off = np.mean(np.abs(tracks) < 0.08) > 0.2
    if on_off:
        tracks = np.sqrt(np.abs(tracks))
    owned = np.split(tracks, np.cumsum([len(group) for group in groups])[:-1])
    usual = np.array(
        [np.median(own.real, axis=0) + 1j * np.median(own.imag, axis=0) for own in owned]
    )
    # Bits differ between devices (ids) or within one (payload); noise and timing do less.
    between = np.abs(usual - usual[0]).max(0)
    within = np.quantile(np.abs(tracks - usual[0]), 0.8, axis=0)
    noise = min(float(np.quantile(within, 0.1)), 3 * 10 ** (-_usual(bursts.snr_db, 30) / 20))
    differs = (between > 0.55) | (within > 0.55 + noise)
    # A difference must last for half a symbol, or it is a clock error at an edge.
    runs = np.diff(crossings(usual[0].real - 0.5 if on_off else usual[0].imag, 0.0, 0.15)[0])
    span = int(max(2 * symbol, np.quantile(runs, 0.25) if len(runs) > 2 else 0)) | 1
    lasting = np.flatnonzero(smoothed(differs.astype(float), span) > 0.5)
    if not len(lasting):
        return longest
    near = max(int(lasting[0]) - span // 2, 0)
    return max(near + int(differs[near:].argmax() - symbol), 0)
