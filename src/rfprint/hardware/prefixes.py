"""The cyclic prefixes that an FFT leaves out: in OFDM, a fifth of all that shows a flaw.

A prefix repeats part of its block, so its misfit can be added to the block's at the same places.
The terms then need no change, and the noise beside them falls. Echoes of the block before, a
transmitter's windowing and its cyclic shifts spoil some of the samples, so each counts as far as
it fits in all blocks.
"""

from typing import NamedTuple

import numpy as np

from rfprint.hardware.terms import fill_rotors
from rfprint.hardware.workspace import (
    IDEAL,
    MODEL,
    RESIDUAL,
    ROTORS,
    SIZE,
    energy,
    get,
    place,
    put,
    scaled,
)
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel


class Prefixes(NamedTuple):
    samples: Array  # complex64 (blocks, places); all zero for a block that has none
    tones: Array  # from `tones_at`


def tones_at(places: Array, size: int) -> Array:
    """The inverse DFT at ``places`` from a block's start, as a real matrix from a spectrum's I and
    then its Q, to pairs of I and Q.
    """
    rows = np.exp(-2j * np.pi * np.outer(places, np.arange(size)) / size)
    pairs = (rows[:, None] * np.array([[1], [1j]])).astype(np.complex64)
    return np.concatenate([pairs.real, pairs.imag], axis=2).reshape(-1, 2 * size)


NO_PREFIXES = Prefixes(np.empty((0, 0), np.complex64), np.empty((0, 0), np.float32))


@kernel
def add_prefixes(
    space: Array, prefixes: Array, tones: Array, advances: Array, turns: Array
) -> None:
    """Make the residual the mean misfit over block and prefix."""
    count = len(prefixes)
    held = [
        block
        for block in range(count)
        if prefixes[block, 0] != 0 and get(space, place(IDEAL, block, count) + 1) != 0
    ]
    parts, noise = np.zeros((count, 2 * SIZE), np.float32), 0.0
    for block in held:
        fill_rotors(space, advances[block], turns[block])
        model = place(MODEL, block, count)
        for k in range(SIZE):
            value = get(space, model + k) * get(space, ROTORS + k).conjugate()
            parts[block, k], parts[block, SIZE + k] = value.real, value.imag
        noise += energy(space, place(RESIDUAL, block, count))
    misfits, power = prefixes.copy().view(np.float32) - parts @ tones.T, np.zeros(len(tones) // 2)
    for block in held:
        for row in range(len(tones)):
            power[row // 2] += misfits[block, row] ** 2
    weights = np.minimum(noise / power, 1) / SIZE
    share = np.float32(1 / (1 + weights.sum()))
    parts = (misfits * weights.repeat(2).astype(np.float32)) @ tones
    for block in held:
        fill_rotors(space, advances[block], turns[block])
        residual = place(RESIDUAL, block, count)
        for k in range(SIZE):
            added = np.complex64(complex(parts[block, k], parts[block, SIZE + k]))
            mean = get(space, residual + k) + added * get(space, ROTORS + k)
            put(space, residual + k, scaled(mean, share))
