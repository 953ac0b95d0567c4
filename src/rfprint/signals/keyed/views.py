"""One burst at baseband, and which kind of keying it shows."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rfprint.bursts import Bursts
from rfprint.dsp.baseband import crossings, decimation, downconvert, middle, smoothed
from rfprint.dsp.spectra import power_of
from rfprint.signals.keyed.keying import keyed_level, solid_keying
from rfprint.support.arrays import Array

# Each measured quantity's value and variance, by feature name.
Readings = dict[str, tuple[float, float]]

MOST_CLIPPED = 0.01  # above this share of samples on a rail, amplitudes are the receiver's


@dataclass(frozen=True)
class View:
    """A burst's row without DC and carrier, at a rate that suits a stated band.

    Positions count its own samples, and the keyed power is about one.
    """

    samples: Array
    rate: float
    start: float
    end: float
    noise: float  # power in the band, over the signal's
    band: float  # in cycles a sample
    carrier_hz: float
    clipped: bool

    @classmethod
    def of(cls, bursts: Bursts, index: int, *, band_hz: float, widening: float = 1) -> View | None:
        """``None`` for a burst that is silent or too short to show anything.

        ``widening`` raises the rate, for edges that are quicker than the band suggests.
        """
        rate, carrier_hz = float(bursts.sample_rate[index]), float(bursts.carrier_hz[index])
        snr = 10 ** (float(bursts.snr_db[index]) / 10)
        power = float(bursts.noise_power[index]) * snr
        if not (0 < power < math.inf and math.isfinite(carrier_hz) and band_hz > 0):
            return None
        length = int(bursts.length[index])
        step = decimation(widening * band_hz / rate, length)
        dc = complex(bursts.dc[index]) if np.isfinite(bursts.dc[index]) else 0j
        samples = downconvert(bursts.row(index), dc, carrier_hz / rate, step, power**-0.5)
        start = max(float(bursts.start[index]) / step, 0.0)
        end = min(start + length / step, len(samples) - 1)
        if not end - start >= 7:
            return None
        clipped = bool(bursts.clipped[index] > MOST_CLIPPED)
        band = band_hz * step / rate
        return cls(samples, rate / step, start, end, 1 / snr, band, carrier_hz, clipped)

    @cached_property
    def body(self) -> Array:
        return self.samples[math.ceil(self.start) : math.floor(self.end) + 1]

    @property
    def smoothing(self) -> int:
        """The samples to average so that noise makes no false pulse."""
        return int(min(60 * self.noise, 1 + 8 * self.noise, 2.5) / self.band) | 1

    @cached_property
    def pulses(self) -> tuple[Array, Array]:
        """When each whole pulse rises and falls through half its amplitude."""
        # A carrier is coherent within a pulse, so averaging before the magnitude costs nothing.
        amplitude = np.abs(smoothed(self.samples, self.smoothing))
        keyed = amplitude[amplitude > 0.6]
        top = middle(keyed) if len(keyed) else 1.0
        instants, upward = crossings(amplitude, top / 2, top / 6)
        instants = instants[int(len(upward) > 0 and not upward[0]) :]
        falls = instants[1::2]
        rises = instants[::2][: len(falls)]
        inside = (falls > self.start) & (rises < self.end)
        return rises[inside], falls[inside]

    @cached_property
    def keying(self) -> str:
        """One of ``ook``, ``fsk``, ``bpsk`` and ``other``."""
        if keyed_level(power_of(self.body), self.noise, span=1.5, band=self.band)[1]:
            return solid_keying(self.body)[0]
        return "ook" if len(self.pulses[0]) >= 4 else "other"


def mean_reading(values: Array, *, scale: float = 1.0) -> tuple[float, float]:
    """The mean of repeated measurements less their outliers, and its variance."""
    if len(values) < 3:
        return math.nan, math.nan
    kept = values[inliers(values)]
    return scale * float(kept.mean()), scale**2 * float(kept.var()) / (len(kept) - 1)


def inliers(values: Array, *, least: float = 0.0) -> Array:
    """A mask of the values within four robust standard deviations, or ``least``, of the middle."""
    errors = np.abs(values - middle(values))
    mask: Array = errors <= max(6 * middle(errors), least)
    return mask
