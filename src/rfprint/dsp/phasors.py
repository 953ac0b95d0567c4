"""Turning samples quickly."""

import math

import numpy as np

from rfprint.support.arrays import Array
from rfprint.support.jit import kernel


@kernel
def cis(angle_rad: float) -> complex:
    """``exp(j angle)`` for kernels, in which it compiles sooner than the complex exponential."""
    return complex(math.cos(angle_rad), math.sin(angle_rad))


def phasor(phase_rad: Array) -> Array:
    """``exp(j phase)`` as complex64, many times faster than the complex exponential."""
    angle = phase_rad.astype(np.float32, copy=False)
    turned = np.empty(angle.shape, np.complex64)
    turned.real, turned.imag = np.cos(angle), np.sin(angle)
    return turned


def rotation(turns: Array) -> Array:
    """``exp(2 pi j turns)`` as complex64, accurate however many whole turns there are."""
    return phasor(2 * np.pi * (turns - np.rint(turns)).astype(np.float32))
