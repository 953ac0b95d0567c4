"""Training waveforms, and the noise and channels that each batch of them gets."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rfprint.dsp.noise import add_noise
from rfprint.support.arrays import Array

AUGMENTATIONS = ("online", "offline", "none")


@dataclass(frozen=True, kw_only=True)
class Examples:
    """Conditioned bursts. Only these stay in memory: what a network sees is made per batch."""

    waveforms: Array  # complex64 (bursts, samples)
    labels: Array
    snr_db: Array  # infinite where unknown
    signal_power: Array
    response: Array  # the gain that shapes noise as the waveforms were shaped
    snr_range_db: tuple[float, float] | None  # None adds no noise
    channel_rate: float | None  # the sample rate, if batches pass through random channels
    seed: int

    def batch(
        self, rows: Array, noise: np.random.Generator | int, *, xp: Any = np, device: Any = "cpu"
    ) -> Any:
        """The waveforms of ``rows`` with fresh ``noise`` from a generator, or a numbered draw.

        A numbered draw gives each burst the same noise whenever it is asked for, and is not stored.
        """
        if isinstance(noise, int):
            sources = [(np.random.default_rng([self.seed, noise, row]), [row]) for row in rows]
        else:
            sources = [(noise, list(rows))]
        samples = np.concatenate([self._received(part, rng) for rng, part in sources])

        def placed(values: Array) -> Any:
            return xp.asarray(values, device=device)

        def normal(shape: tuple[int, ...]) -> Any:
            draws = [rng.standard_normal((len(p), shape[1]), np.float32) for rng, p in sources]
            return placed(np.concatenate(draws))

        if self.snr_range_db is None:
            return placed(samples)
        low, high = self.snr_range_db
        shares = np.concatenate([rng.random(len(part)) for rng, part in sources])
        return add_noise(
            placed(samples),
            snr_db=placed(low + shares * (self.snr_db[rows].clip(low, high) - low)),
            own_snr_db=placed(self.snr_db[rows]),
            signal_power=placed(self.signal_power[rows]),
            response=placed(self.response),
            normal=normal,
            xp=xp,
        )

    def _received(self, rows: list[int], rng: np.random.Generator) -> Array:
        if self.channel_rate is None:
            return self.waveforms[rows]
        from rfprint.simulation.channel import through_random_channels

        return through_random_channels(self.waveforms[rows], rate=self.channel_rate, rng=rng)


def signal_power(waveforms: Array, snr_db: Array, *, keyed: bool) -> Array:
    """Each row's power without its noise. If ``keyed``, silences between pulses do not count."""
    power = np.abs(waveforms)
    power *= power
    mean = np.vecdot(power, power) / (power.sum(1) + 1e-30) if keyed else power.mean(1)
    clean: Array = mean / (1 + 10 ** (-snr_db / 10))
    return clean
