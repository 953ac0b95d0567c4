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
    count, places = prefixes.shape
    parts, noise = np.zeros((count, 2 * SIZE), np.float32), 0.0
    for block in range(count):
        if _is_held(space, prefixes, block):
            fill_rotors(space, advances[block], turns[block])
            model = place(MODEL, block, count)
            for k in range(SIZE):
                value = get(space, model + k) * get(space, ROTORS + k).conjugate()
                parts[block, k], parts[block, SIZE + k] = value.real, value.imag
            noise += energy(space, place(RESIDUAL, block, count))
    misfits, total = np.dot(parts, tones.T, np.empty((count, 2 * places), np.float32)), 1.0
    for at in range(places):
        power = 0.0
        for block in range(count):
            real = prefixes[block, at].real - misfits[block, 2 * at]
            imag = prefixes[block, at].imag - misfits[block, 2 * at + 1]
            misfits[block, 2 * at], misfits[block, 2 * at + 1] = real, imag
            power += (real * real + imag * imag) * _is_held(space, prefixes, block)
        weight = min(noise / power, 1.0) / SIZE
        total += weight
        for block in range(count):
            misfits[block, 2 * at] *= weight
            misfits[block, 2 * at + 1] *= weight
    np.dot(misfits, tones, parts)
    share = np.float32(1 / total)
    for block in range(count):
        if _is_held(space, prefixes, block):
            fill_rotors(space, advances[block], turns[block])
            residual = place(RESIDUAL, block, count)
            for k in range(SIZE):
                added = np.complex64(complex(parts[block, k], parts[block, SIZE + k]))
                mean = get(space, residual + k) + added * get(space, ROTORS + k)
                put(space, residual + k, scaled(mean, share))


@kernel
def _is_held(space: Array, prefixes: Array, block: int) -> bool:
    """Whether a block has a prefix, and was not dropped."""
    ideal = place(IDEAL, block, len(prefixes))
    return bool((prefixes[block, 0] != 0) & (get(space, ideal + 1) != 0))
