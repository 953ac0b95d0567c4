"""Normalising a burst's level, and telling whether the receiver clipped it."""

import math
from typing import Any

import numpy as np

from rfprint.bursts import Bursts
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

MOST_CLIPPED = 0.01  # above this share of samples on a rail, amplitudes are the receiver's
OVERLOADED_DB = 8.0  # over the rails: what lies at a fifth of the height is then at half

_MOST_OVERLOAD_DB = 30.0  # beyond it a carrier is a square wave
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
    return clipping(bursts)[0]


def clipping(bursts: Bursts) -> tuple[Array, Array]:
    """That share, and by how many decibels each burst's carrier exceeds the rails."""
    first = np.clip(np.round(bursts.start).astype(np.int64), 0, bursts.size)
    last = np.clip(first + bursts.length, first, bursts.size)
    shares, overloads_db = np.empty((2, len(bursts)))
    _clipping(bursts.samples, bursts.offset + first, bursts.offset + last, shares, overloads_db)
    return shares, overloads_db


@kernel
def _clipping(
    samples: Array, firsts: Array, lasts: Array, shares: Array, overloads_db: Array
) -> None:
    for burst in range(len(firsts)):
        shares[burst], overloads_db[burst] = on_rails(samples[firsts[burst] : lasts[burst]])


@kernel
def on_rails(samples: Array) -> tuple[float, float]:
    """A rail is an extreme value that recurs, so the file's type and scale do not matter.

    A carrier of amplitude A keeps I or Q within rails of one for (2/π) asin(1/A) of the time.
    """
    low, high = np.float32(0), np.float32(0)
    for index in range(len(samples)):
        real, imag = samples[index].real, samples[index].imag
        low, high = min(low, min(real, imag)), max(high, max(real, imag))
    on_rail = 0
    for index in range(len(samples)):
        real, imag = samples[index].real, samples[index].imag
        on_rail += (real == low) | (real == high) | (imag == low) | (imag == high)
    # Any burst touches its own extremes a few times.
    if on_rail <= 4 or high == low:
        return 0.0, 0.0
    # The receiver's filter follows its converter, and leaves a ripple on the rails.
    keyed, within, near = 0, 0, np.float32(0.95) * max(high, -low)
    for index in range(len(samples)):
        real, imag = abs(samples[index].real), abs(samples[index].imag)
        keyed, within = keyed + (max(real, imag) > near), within + ((real > near) ^ (imag > near))
    share = math.sin(math.pi / 4 * within / keyed)
    overload_db = -20 * math.log10(share + 1e-9) if on_rail > MOST_CLIPPED * len(samples) else 0
    return on_rail / len(samples), min(max(overload_db, 0.0), _MOST_OVERLOAD_DB)
