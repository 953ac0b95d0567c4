"""Gaussian frequency-shift keying, for the simulator and the receiver alike.

With symbols a_k of ±1 and time t in symbols, the phase is

    phi(t) = pi h sum_k a_k q(t - k - 1/2),

where h is the modulation index, and q rises from 0 to 1 as the integral of one symbol's
rectangle through a Gaussian filter of bandwidth-time product BT.
"""

import math
from functools import lru_cache

import numpy as np
from scipy.special import ndtr

from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

NOMINAL_INDEX = NOMINAL_BT = 0.5
_STEPS = 1024  # to a symbol, in the table
_REACH = 2  # symbols to either side of an instant whose pulses are still changing


def filter_variance(bt: float) -> float:
    """The variance of the Gaussian filter's impulse response, in symbols squared."""
    return math.log(2) / (2 * math.pi * bt) ** 2


@lru_cache(maxsize=16)
def pulse_table(bt: float = NOMINAL_BT) -> Array:
    """q and its first two derivatives between two symbols' centres: (steps, 3, near symbols)."""
    time = (np.arange(_STEPS)[:, None] + 0.5) / _STEPS + np.arange(_REACH - 1, -_REACH - 1, -1)
    width = math.sqrt(filter_variance(bt))
    edges = np.stack([time + 0.5, time - 0.5]) / width
    bell = np.exp(-(edges**2) / 2) / math.sqrt(2 * math.pi)
    rising, falling = np.stack([width * (edges * ndtr(edges) + bell), ndtr(edges), bell / width], 2)
    table: Array = np.ascontiguousarray(rising - falling, np.float32)
    return table


@kernel
def phase_paths(
    bits: Array, held: Array, firsts: Array, step: float, count: int, table: Array, index: float
) -> Array:
    """phi and its first two derivatives for ``held`` bits of each row: (rows, 3, count).

    Instants are in symbols from the first bit's start. Around the bits is plain carrier.
    """
    paths = np.empty((len(bits), 3, count), np.float32)
    symbols = np.empty(bits.shape[1] + 4 * _REACH, np.float32)
    settled = np.empty(len(symbols))
    for row in range(len(bits)):
        turned = 0.0
        for at in range(held[row] + 4 * _REACH):
            bit = at - 2 * _REACH
            symbols[at] = (2.0 * bits[row, bit] - 1) * np.pi * index if 0 <= bit < held[row] else 0
            settled[at], turned = turned, turned + symbols[at]
        for sample in range(count):
            time = firsts[row] + sample * step + _REACH + 0.5
            time = min(max(time, 0.0), held[row] + 2.0 * _REACH)
            oldest, place = np.uint64(time), np.uint64((time - int(time)) * _STEPS)
            for order in range(3):
                total = np.float32(0 if order else settled[oldest])
                for near in range(2 * _REACH):
                    total += symbols[oldest + np.uint64(near)] * table[place, order, near]
                paths[row, order, sample] = total
    return paths


def phase_rad(
    bits: Array, *, first: float, step: float, count: int,
    index: float = NOMINAL_INDEX, bt: float = NOMINAL_BT,
) -> Array:  # fmt: skip
    """phi at ``count`` instants, ``step`` symbols apart."""
    held, firsts = np.array([len(bits)]), np.array([first], float)
    phase: Array = phase_paths(bits[None], held, firsts, step, count, pulse_table(bt), index)[0, 0]
    return phase
