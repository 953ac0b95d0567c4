"""Normalising a burst's level, and telling whether the receiver clipped it."""

from typing import Any

import numpy as np

from rfprint.bursts import Bursts
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

_TINY = 1e-30


def normalize_energy(samples: Any) -> Any:
    """Scale each row of a (..., samples) array or tensor to unit energy. Silence stays zero."""
    return samples / ((abs(samples) ** 2).sum(-1)[..., None] + _TINY) ** 0.5


def normalize_peak(samples: Array) -> Array:
    """Scale each row of a (..., samples) array to a largest magnitude of one."""
    scaled: Array = samples / (np.abs(samples).max(-1, keepdims=True) + _TINY)
    return scaled


def clipped_share(bursts: Bursts) -> Array:
    """The share of each burst's samples that sit on a rail of I or Q."""
    first = np.clip(np.round(bursts.start).astype(np.int64), 0, bursts.size)
    last = np.clip(first + bursts.length, first, bursts.size)
    return _clipped_share(bursts.samples, bursts.offset + first, bursts.offset + last)


@kernel
def _clipped_share(samples: Array, firsts: Array, lasts: Array) -> Array:
    shares = np.zeros(len(firsts))
    for burst in range(len(firsts)):
        shares[burst] = share_on_rails(samples[firsts[burst] : lasts[burst]])
    return shares


@kernel
def share_on_rails(samples: Array) -> float:
    """A rail is an extreme value that recurs, so the file's type and scale do not matter."""
    values = samples.view(np.float32)
    low, high = np.float32(0), np.float32(0)
    for value in values:
        low, high = min(low, value), max(high, value)
    on_rail = 0
    for index in range(0, len(values), 2):
        real, imag = values[index], values[index + 1]
        on_rail += (real == low) | (real == high) | (imag == low) | (imag == high)
    # Any burst touches its own extremes a few times.
    return on_rail / len(samples) if on_rail > 4 and high > low else 0.0
