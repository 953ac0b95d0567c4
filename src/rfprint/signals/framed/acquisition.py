"""The start and the carrier at which a sync word fits best: its ambiguity function's peak."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import scipy.fft

from rfprint.dsp.spectra import power_of
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

if TYPE_CHECKING:
    from rfprint.signals.framed.format import AnyFormat

_DELAY_STEP = 0.25  # symbols
_DELAYS = _DELAY_STEP * np.arange(-4, 5)
_PADDING = 3.2  # of the FFT, so that a parabola fits its peak
_CACHED_BINS = 2**13  # for each delay


def lock_on(form: AnyFormat, samples: Array, per_symbol: float) -> tuple[Array, Array, Array]:
    """For rows that span the sync word: its delay in symbols, its carrier in cycles a symbol, and
    the share of each row's energy that it explains.
    """
    size = scipy.fft.next_fast_len(round(_PADDING * samples.shape[1]))
    references = _references(form, per_symbol, samples.shape[1])
    batch = max(_CACHED_BINS // size, 1)
    delay, place, peak = np.concatenate([
        _summits(scipy.fft.fft(samples[first : first + batch, None] * references, size))
        for first in range(0, len(samples), batch)
    ]).T  # fmt: skip
    cycles = ((place / size + 0.5) % 1 - 0.5) * per_symbol
    share = peak / np.maximum(power_of(samples).sum(1), 1e-36)
    return _DELAYS[0] + delay * _DELAY_STEP, cycles, share


@lru_cache(maxsize=32)
def _references(form: AnyFormat, per_symbol: float, count: int) -> Array:
    delayed = np.array([
        form.modulate(form.sync_word, first=-delay, step=1 / per_symbol, count=count)
        for delay in _DELAYS.tolist()
    ])  # fmt: skip
    return np.asarray(delayed.conj() / np.linalg.norm(delayed, axis=1, keepdims=True), "c8")


def _summits(spectra: Array) -> Array:
    """The fractional delay and bin of the peak of each (delays, bins) spectrum, and its power."""
    powers = power_of(spectra)
    return _refined(powers, powers.reshape(len(powers), -1).argmax(1))


@kernel
def _refined(powers: Array, highest: Array) -> Array:
    summits = np.empty((len(powers), 3))
    delays, size = powers.shape[1:]
    for row in range(len(powers)):
        power, (delay, at) = powers[row], divmod(highest[row], size)
        delay = min(max(delay, 1), delays - 2)
        top = power[delay, at]
        summits[row, 0] = delay + _vertex(power[delay - 1, at], top, power[delay + 1, at])
        summits[row, 1] = at + _vertex(power[delay, at - 1], top, power[delay, (at + 1) % size])
        summits[row, 2] = top
    return summits


@kernel
def _vertex(left: float, middle: float, right: float) -> float:
    return min(max(0.5 * (left - right) / min(left - 2 * middle + right, -1e-36), -1.0), 1.0)
