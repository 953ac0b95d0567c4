"""Adding noise up to a stated SNR, for training and evaluation alike."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rfprint.bursts import Bursts
from rfprint.support.arrays import Array


def add_noise(
    samples: Any,
    *,
    snr_db: Any,
    own_snr_db: Any,
    signal_power: Any,
    response: Any,
    normal: Callable[[tuple[int, ...]], Any],
    xp: Any = np,
) -> Any:
    """Lower each row of (..., samples) to ``snr_db``, counting the noise that it already has.

    ``own_snr_db`` and ``signal_power`` have one value a row. A row that is already below the
    target is left alone. The noise is shaped by ``response``, a filter's gain at each FFT bin.
    ``normal`` draws standard normal values of a shape, and ``xp`` is NumPy or PyTorch.
    """
    missing = signal_power * (10 ** (-snr_db / 10) - 10 ** (-own_snr_db / 10)).clip(0, None)
    shape = tuple(samples.shape)
    white = normal(shape) + 1j * normal(shape)
    gain = shape[-1] * (missing / (2 * (abs(response) ** 2).sum(-1))) ** 0.5
    return samples + xp.asarray(
        xp.fft.ifft(white * response) * gain[..., None], dtype=samples.dtype
    )


def band_response(length: int, *, center: Array | float, width: Array | float) -> Array:
    """A gain of one over the FFT bins within a band, given in cycles a sample: (..., length)."""
    distance = np.abs((np.fft.fftfreq(length) - np.asarray(center)[..., None] + 0.5) % 1 - 0.5)
    half_width = np.maximum(np.asarray(width)[..., None] / 2, 1 / length)
    inside: Array = (distance <= half_width).astype(np.float32)
    return inside


def degrade(
    bursts: Bursts, *, snr_db: Array | float, rng: np.random.Generator, white: bool = False
) -> Bursts:
    """Add noise in each burst's own band, margins included, until it has ``snr_db``.

    ``white`` noise has the same density there, and fills the rest of the capture's band too.
    Timing and carrier keep their old estimates: call the family's ``synchronize`` next.
    A burst whose SNR is unknown is taken to be free of noise.
    """
    bursts = bursts.compact()
    target_db = np.broadcast_to(np.asarray(snr_db, float), len(bursts))
    own_db = np.where(np.isnan(bursts.snr_db), np.inf, bursts.snr_db)
    power = bursts.signal_power
    for index in np.flatnonzero(~np.isfinite(power)).tolist():
        power[index] = np.mean(np.abs(bursts.body(index)) ** 2)
    held_rate = bursts.narrowed().sample_rate
    center = np.nan_to_num(bursts.carrier_hz / held_rate)
    width = np.nan_to_num(bursts.bandwidth_hz / held_rate, nan=1.0)
    spread = 1 / width if white else np.ones(len(bursts))
    noisy = np.empty_like(bursts.samples)
    for size in np.unique(bursts.size):
        alike = np.flatnonzero(bursts.size == size)
        for chosen in np.array_split(alike, min(len(alike), 1 + len(alike) * size // 2**20)):
            where = bursts.offset[chosen, None] + np.arange(size)
            noisy[where] = add_noise(
                bursts.samples[where],
                snr_db=target_db[chosen],
                own_snr_db=own_db[chosen],
                signal_power=(power * spread)[chosen],
                response=band_response(
                    size, center=center[chosen], width=np.inf if white else width[chosen]
                ),
                normal=lambda shape: rng.standard_normal(shape, np.float32),
            )
    reached_db = np.minimum(own_db, target_db)
    return bursts.with_samples(noisy).replace(
        snr_db=reached_db, noise_power=power * 10 ** (-reached_db / 10)
    )
