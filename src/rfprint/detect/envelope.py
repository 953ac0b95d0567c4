"""What the power of one channel shows: its pulses, and whether they are one sender's."""

import numpy as np

from rfprint.detect.pulses import Pulses, slice_pulses
from rfprint.dsp.baseband import smoothed
from rfprint.dsp.spectra import frames_of, noise_ceiling
from rfprint.support.arrays import Array

_RISE = 0.4  # of the keyed power: the slicer's upper threshold
_NOISE_SIGMAS = 4.0
_LONGEST_SMOOTHING = 257
_LOOKED_SAMPLES = 2**13  # enough to show the level of pulses that fill a hundredth of the time
_NOISY = 0.8  # the spread of power over its mean, which for noise is one
_COHERENT_LAGS = (4, 6)  # samples: noise that fills the band has forgotten its phase by then
_OVERSHOOT = 1.45  # of the amplitude, as a second carrier 7 dB weaker makes
_SETTLED = 6  # samples: a shorter pulse does not reach its height
_PIECE = 16  # samples of a constant envelope, which stand for a pulse


def find_pulses(power: Array, noise: float, smoothing: int) -> tuple[Pulses, float, int] | None:
    """The strongest pulses, at the finest scale where they stand well clear of the noise.

    With them come their power, less the noise, and the samples that were averaged.
    """
    last = max(_LONGEST_SMOOTHING, smoothing)
    while smoothing <= last and 4 * smoothing < len(power):
        swing = noise * (noise_ceiling(smoothing, _NOISE_SIGMAS) - 1)
        # Of the means that pass that, the one below which half their energy lies.
        pieces = frames_of(power, size=smoothing, most=512 + _LOOKED_SAMPLES // smoothing)
        means = np.einsum("ij->i", pieces) / smoothing - noise
        loud = means[means > swing]
        loud = np.sort(loud[:: 1 + len(loud) // 256])
        level = float(loud[loud.cumsum().searchsorted(loud.sum() / 2)]) if len(loud) else 0.0
        if _RISE * level > swing:
            amplitude = np.sqrt(np.maximum(smoothed(power, smoothing) - noise, 0))
            pulses = slice_pulses(amplitude, level**0.5)
            return (pulses, level, smoothing) if len(pulses.rises) else None
        smoothing = max(2 * smoothing - 1, 3)
    return None


def keyed_power(power: Array, pulses: Pulses, firsts: Array, smoothing: int) -> Array:
    """The mean power within the pulses, less their edges, from each of ``firsts`` to the next."""
    first, last = np.ceil(pulses.rises).astype(int), pulses.falls.astype(int) + 1
    edge = np.minimum(1 + smoothing // 2, (last - first - 1) // 2)
    bounds = np.minimum([first + edge, last - edge], len(power) - 1)
    sums, counts = np.add.reduceat(power, bounds.T.ravel())[::2], bounds[1] - bounds[0]
    means: Array = np.add.reduceat(sums, firsts) / np.add.reduceat(counts, firsts).clip(1)
    return means


def is_noisy(samples: Array, power: Array) -> bool:
    """Whether the envelope varies as noise's does, with no carrier in it as on-off keying has."""
    total = float(power.sum())
    shares = power / total
    if len(power) * (shares @ shares) < 1 + _NOISY**2:
        return False
    coherent = sum(abs(np.vdot(samples[:-lag], samples[lag:])) for lag in _COHERENT_LAGS)
    return bool(coherent / len(_COHERENT_LAGS) < (0.12 + 1.5 / len(samples) ** 0.5) * total)


def has_collision(power: Array, pulses: Pulses, noise_share: float, on_off: bool) -> bool:
    """Whether the peaks overshoot here and there, as where two carriers add.

    Fading changes the level too, but slowly, and without making a steady envelope ripple.
    """
    rises, falls, _ = pulses
    overshoot, power = (_OVERSHOOT + 2 * noise_share**0.5) ** 2, power[: int(falls[-1]) + 1]
    if on_off:
        peaks = np.maximum.reduceat(power, rises.astype(int))[falls - rises >= _SETTLED]
        high = np.maximum(peaks[1:], peaks[:-1]) > overshoot * np.minimum(peaks[1:], peaks[:-1])
    else:
        # The first and last pieces hold the burst's edges.
        pieces = frames_of(power[int(rises[0]) :], size=_PIECE, most=len(power))[1:-1].T.copy()
        peaks = pieces.max(0)
        steady = peaks < (1.1 + 2 * noise_share**0.5) ** 2 / _PIECE * pieces.sum(0)
        if len(peaks) < 8 or 5 * np.count_nonzero(steady) < len(peaks):
            return False
        high = peaks[~steady] > overshoot * peaks[steady].mean()
    return bool(np.count_nonzero(high) >= max(3, len(peaks) // 16))
