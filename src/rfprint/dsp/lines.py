"""Spectral lines: a carrier's, and the one that a symbol clock leaves in a signal's changes."""

import math

import numpy as np
import scipy.fft

from rfprint.dsp.phasors import rotation
from rfprint.dsp.spectra import power_of, wrapped
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

_LEAST_CHANGES = 6
_CLOCK_BLOCK = 4  # symbols, which lets a clock lie within an eighth of its nominal rate


def strongest_line(values: Array) -> tuple[float, float]:
    """The strongest line's frequency in cycles a sample, and the share of the energy in it."""
    size = scipy.fft.next_fast_len(2 * len(values))
    spectrum = power_of(scipy.fft.fft(values.astype(np.complex64), size))
    energy = len(values) * float(spectrum.mean(dtype=float)) + 1e-30
    frequency, line = refine_line(
        values.astype(complex, copy=False), np.arange(float(len(values))), spectrum.argmax() / size
    )
    return float(wrapped(frequency)), abs(line) ** 2 / energy


@kernel
def refine_line(values: Array, instants: Array, frequency: float) -> tuple[float, complex]:
    """Climb to the spectrum's peak by Newton's method: its frequency, and the spectrum there."""
    middle, span = (instants[0] + instants[-1]) / 2, instants[-1] - instants[0] + 1
    line = 0j
    for _ in range(4):
        line = slope = bend = 0j
        rotor, advance = 0j, np.exp(-2j * np.pi * frequency)
        for index, instant in enumerate(instants):
            following = index and instant == instants[index - 1] + 1
            rotor = rotor * advance if following else np.exp(-2j * np.pi * frequency * instant)
            term, age = values[index] * rotor, instant - middle
            line, slope, bend = line + term, slope + age * term, bend + age**2 * term
        curvature = (bend * line.conjugate()).real - abs(slope) ** 2
        if curvature <= 0:
            break
        bins = (slope * line.conjugate()).imag / curvature / (2 * np.pi) * span
        if abs(bins) < 1e-4:
            break
        frequency += min(max(bins, -0.25), 0.25) / span
    return frequency, line


def symbol_clock(changes: Array, nominal: float = 0.0) -> tuple[float, float] | None:
    """The symbol boundary nearest to zero, and the period, from the instants of changes.

    Whatever the pulse shape, a signal changes near boundaries, so the changes recur at the symbol
    rate. Returns ``None`` where they show no such rhythm, or none near a ``nominal`` period.
    """
    if len(changes) < _LEAST_CHANGES:
        return None
    if nominal:
        blocks, turned = (
            (changes / (_CLOCK_BLOCK * nominal)).astype(int),
            rotation(-changes / nominal),
        )
        slip = strongest_line(
            np.bincount(blocks, turned.real) + 1j * np.bincount(blocks, turned.imag)
        )
        frequency = (1 + slip[0] / _CLOCK_BLOCK) / nominal
        line = complex(rotation(-frequency * changes).sum())
    else:
        frequency, line = refine_line(
            np.ones(len(changes), complex), changes, _lowest_rate(changes)
        )
    if frequency <= 0 or abs(line) ** 2 < len(changes) * math.log(len(changes)):
        return None
    return -float(np.angle(line)) / (2 * np.pi * frequency), 1 / frequency


def _lowest_rate(changes: Array) -> float:
    """There are no fewer symbols than changes, and sharp edges also recur at the harmonics."""
    whole, part = np.divmod(changes, 1)
    train = np.bincount(np.append(whole, whole + 1).astype(int), np.append(1 - part, part))
    size = scipy.fft.next_fast_len(2 * len(train), real=True)
    heights = np.abs(scipy.fft.rfft(train.astype(np.float32), size))
    heights[: max(int(0.7 * len(changes) * size / len(train)), 4)] = 0
    return float((heights >= 0.8 * heights.max()).argmax() / size)
