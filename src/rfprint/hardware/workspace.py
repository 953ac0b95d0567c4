"""Where one burst's spectra lie while it is fitted: float32 (real or imaginary, places).

Loops over parts that lie apart are vectorised far better than those over complex numbers, and a
place in one array costs nothing, where each slice of one is counted and released.
"""

import numpy as np

from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

SIZE = 64  # bins of a block

# The fit's terms, the two signals whose products with them are needed, and the ideal.
# A burst from one chain has no terms before IMAGE.
SECOND_IMAGE, SECOND_CUBIC, IMAGE, LEAKAGE, CUBIC, CLOCK, RECEIVER = range(7)
RESIDUAL, MODEL, IDEAL = range(7, 10)
TERMS = RESIDUAL

# Single spectra come first. The last is followed by one more for each term.
CHANNEL, LEAKED, SHARE, ROTORS, ABOVE, BELOW, BY_BIN = range(0, 7 * SIZE, SIZE)
_BLOCKS = BY_BIN + MODEL * SIZE


def workspace(count: int) -> Array:
    """For bursts of up to so many blocks. One spare block lets a loop read a bin past the last."""
    return np.zeros((2, _BLOCKS + ((IDEAL + 1) * count + 1) * SIZE), np.float32)


@kernel
def place(signal: int, block: int, count: int) -> int:
    """Where a block of a signal begins. Each signal's ``count`` blocks lie end to end."""
    return _BLOCKS + (signal * count + block) * SIZE


@kernel
def get(space: Array, at: int) -> np.complex64:
    return np.complex64(complex(space[0, np.uint64(at)], space[1, np.uint64(at)]))


@kernel
def put(space: Array, at: int, value: complex | np.complex64) -> None:
    space[0, np.uint64(at)], space[1, np.uint64(at)] = value.real, value.imag


@kernel
def scaled(value: np.complex64, factor: np.float32) -> np.complex64:
    return np.complex64(complex(value.real * factor, value.imag * factor))


@kernel
def dot(space: Array, left: int, right: int, length: int = SIZE) -> complex:
    """The sum of conj(left) right."""
    real = imag = np.float32(0)
    for k in range(length):
        a, b = get(space, left + k), get(space, right + k)
        real += a.real * b.real + a.imag * b.imag
        imag += a.real * b.imag - a.imag * b.real
    return complex(np.float64(real), np.float64(imag))


@kernel
def energy(space: Array, at: int) -> float:
    total = np.float32(0)
    for k in range(SIZE):
        value = get(space, at + k)
        total += value.real * value.real + value.imag * value.imag
    return float(total)


@kernel
def clear(space: Array, at: int, length: int = SIZE) -> None:
    for k in range(length):
        put(space, at + k, np.complex64(0))
