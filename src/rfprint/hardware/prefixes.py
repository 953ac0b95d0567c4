"""The cyclic prefixes that an FFT leaves out: in OFDM, a fifth of all that shows a flaw.

A prefix repeats part of its block, so its misfit can be added to the block's at the same places.
The terms then need no change, and the noise beside them falls. Echoes of the block before, a
transmitter's windowing and its cyclic shifts spoil some of the samples, so each counts as far as
it fits in all blocks.
"""

from typing import NamedTuple

import numpy as np

from rfprint.hardware.terms import MODEL, RESIDUAL, dot, fill_rotors
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel


class Prefixes(NamedTuple):
    samples: Array  # complex64 (blocks, places); all zero for a block that has none
    tones: Array  # from `tones_at`


def tones_at(places: Array, size: int) -> Array:
    """The inverse DFT at ``places`` from a block's start, as a real matrix on pairs of I and Q."""
    rows = np.exp(-2j * np.pi * np.outer(places, np.arange(size)) / size)
    pairs = (rows[:, None] * np.array([[1], [1j]])).astype(np.complex64)
    return np.asarray(pairs.reshape(-1, size).view(np.float32))


NO_PREFIXES = Prefixes(np.empty((0, 0), np.complex64), np.empty((0, 0), np.float32))


@kernel
def add_prefixes(
    prefixes: Array, tones: Array, ideal: Array, advances: Array, phases: Array, signals: Array
) -> None:
    """Make the residual the mean misfit over block and prefix."""
    count, size = ideal.shape
    residual, model = signals[RESIDUAL], signals[MODEL]
    held = [block for block in range(count) if prefixes[block, 0] != 0 and ideal[block, 1] != 0]
    rotors, spectrum = np.empty((count, size), np.complex64), np.empty(size, np.complex64)
    # Pairs of real numbers, whose loops the compiler can vectorise.
    misfits, parts = prefixes.copy().view(np.float32), spectrum.view(np.float32)
    noise, power = 0.0, np.zeros(len(tones) // 2)
    for block in held:
        fill_rotors(advances[block], phases[block], rotors[block])
        for k in range(size):
            spectrum[k] = model[block, k] * rotors[block, k].conjugate()
        noise += dot(residual[block], residual[block]).real
        for row in range(len(tones)):
            expected = np.float32(0)
            for k in range(len(parts)):
                expected += tones[row, k] * parts[k]
            misfits[block, row] -= expected
            power[row // 2] += misfits[block, row] ** 2
    weights = np.minimum(noise / power, 1) / size
    share = np.float32(1 / (1 + weights.sum()))
    for block in held:
        parts[:] = 0
        for row in range(len(tones)):
            weighed = misfits[block, row] * np.float32(weights[row // 2])
            for k in range(len(parts)):
                parts[k] += weighed * tones[row, k]
        for k in range(size):
            residual[block, k] = (residual[block, k] + spectrum[k] * rotors[block, k]) * share
