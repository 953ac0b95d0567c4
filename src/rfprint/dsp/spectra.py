"""Averaged spectra: the band that a signal takes up, and whether there is a signal at all."""

from functools import cache

import numpy as np
import scipy.fft

from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

_BAND_DEPTH = 0.01  # the band ends 20 dB below its peak
_CLIPPING_HARMONICS = (-3, 5, -7, 9, -11, 13)


def power_of(samples: Array) -> Array:
    power = np.empty(samples.shape, samples.real.dtype)
    _fill_power(samples.ravel(), power.ravel())
    return power


@kernel
def _fill_power(samples: Array, power: Array) -> None:
    for index in range(len(samples)):
        real, imag = samples[index].real, samples[index].imag
        power[index] = real * real + imag * imag


def mean_power(samples: Array) -> float:
    return float(np.vdot(samples, samples).real) / samples.size


def wrapped(frequency: Array | float) -> Array:
    """A frequency in cycles a sample, brought within ±0.5."""
    within: Array = (np.asarray(frequency) + 0.5) % 1 - 0.5
    return within


@cache
def taper(size: int) -> Array:
    """A Hann window of unit energy."""
    hann = np.hanning(size + 2)[1:-1]
    scaled: Array = (hann / np.sqrt((hann**2).sum())).astype(np.float32)
    return scaled


def noise_ceiling(averaged: int, sigmas: float = 6.0) -> float:
    """The ratio to its mean that noise's power over so many samples all but never reaches.

    It is the Wilson-Hilferty form of the gamma distribution's quantile.
    """
    return float(1 - 1 / (9 * averaged) + sigmas / (3 * averaged**0.5)) ** 3


def frames_of(samples: Array, *, size: int, most: int) -> Array:
    """Up to ``most`` pieces of ``size`` samples, spread over the whole: (pieces, size)."""
    frames = samples[: len(samples) // size * size].reshape(-1, size)
    return frames[:: max(1, -(-len(frames) // most))]


def density(frames: Array) -> Array:
    """The mean periodogram of (pieces, size), scaled so that its mean is the power."""
    spectra = scipy.fft.fft(frames * taper(frames.shape[1]), overwrite_x=True)
    spectrum: Array = power_of(spectra).sum(0) / len(frames)
    return spectrum


def occupied_band(
    spectrum: Array, *, noise: float, averages: int, clipped: bool
) -> tuple[float, float]:
    """The centre and width, in cycles a sample, of what stands above a noise density."""
    size = len(spectrum)
    excess = spectrum - noise
    peak = int(excess.argmax())
    distance = (np.arange(size) + (size // 2 - peak)) % size - size // 2
    inside = excess >= max(_BAND_DEPTH * excess[peak], noise * (5 / averages**0.5 + 8 / averages))
    if not inside[peak]:
        return 0.0, 1.0
    if clipped:
        # A clipped receiver adds harmonics of the carrier, each a copy of the signal's band.
        lobe = np.roll(inside, -peak)
        reach = max(int(lobe.argmin()), int(lobe[::-1].argmin())) + 2
        for order in _CLIPPING_HARMONICS:
            apart = np.abs(wrapped((np.arange(size) - order * peak) / size)) * size
            inside &= (apart > reach + abs(order)) | (excess > 0.2 * excess[peak])
        inside |= (np.abs(distance) <= reach - 2) & (excess > _BAND_DEPTH * excess[peak])
        inside &= (np.abs(distance) <= reach) | (excess > 4 * _BAND_DEPTH * excess[peak])
    low, high = distance[inside].min(), distance[inside].max()
    return float(wrapped((peak + (low + high) / 2) / size)), float(high - low + 1) / size


def is_flicker(samples: Array) -> bool:
    """Whether samples rest on one code but for lone flips, as noise under the last bit does."""
    samples = samples[:1024]
    if 4 * np.count_nonzero(samples[1:] == samples[:-1]) < len(samples):
        return False
    codes, counts = np.unique(samples, return_counts=True)
    moved = samples != codes[counts.argmax()]
    return bool(2 * np.count_nonzero(moved[1:] & moved[:-1]) < np.count_nonzero(moved))


def is_signal(samples: Array, *, constant_counts: bool = False) -> bool:
    """Whether samples differ plainly from noise, by a steady envelope or a narrow band.

    A constant is taken for the receiver's DC unless ``constant_counts``.
    """
    if len(samples) < 32:
        return False
    frames = frames_of(samples, size=32 if len(samples) < 2048 else 128, most=256)
    scale = float(np.abs(frames).max())
    if not scale:
        return False
    frames = frames / scale
    if not constant_counts:
        frames = frames - frames.mean()
    power = power_of(frames)
    if power.mean() < 1e-10:
        return False
    # Noise that barely moves a converter's last bit has a steady envelope too.
    resolved = len(np.unique(frames[:4].real)) > 4
    kurtosis = np.mean((power / power.mean()) ** 2)
    if resolved and kurtosis < min(1.6, 2 - 10 / power.size**0.5):
        return True
    spectrum = density(frames)
    excess = spectrum - np.median(spectrum) * (2 + 6 / len(frames) ** 0.5)
    return bool(excess.clip(0).sum() > 0.2 * spectrum.sum())


def has_guard_bands(samples: Array) -> bool:
    """Whether a signal fills most of the band, and leaves its edges 20 dB lower."""
    if len(samples) < 256:
        return False
    low, usual = np.quantile(density(frames_of(samples, size=64, most=256)), [0.1, 0.5])
    return bool(low < _BAND_DEPTH * usual)


def is_continuous(samples: Array) -> bool:
    """Whether a modulated signal runs through all of these samples. A bare carrier is not one."""
    size = min(1 << max(len(samples).bit_length() - 2, 0), 2**15)
    if size < 128:
        return False
    starts = np.linspace(0, len(samples) - size, 4).astype(int)
    return all(_is_modulated(samples[start : start + size]) for start in starts)


def _is_modulated(samples: Array) -> bool:
    spectrum = power_of(scipy.fft.fft(samples * taper(len(samples)))).astype(float)
    # A median over neighbouring bins passes over the line of a carrier or a spur.
    groups = spectrum.reshape(-1, min(64, len(spectrum) // 16))
    smooth = np.median(groups, axis=1)
    if smooth.max() <= 1e-9 * spectrum.max():
        return False
    if smooth.mean() > 3 * np.median(smooth):
        return True
    # OFDM looks like noise, but for the prefix that repeats the end of each symbol.
    whitened = np.minimum(groups / (smooth[:, None] + 1e-300), 10).ravel()
    echoes = power_of(scipy.fft.ifft(whitened))[16 : len(samples) // 4]
    return bool(echoes.max() > 18 * np.median(echoes) and has_guard_bands(samples))
