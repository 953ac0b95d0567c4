"""One burst at baseband: its pulses, and what the receiver did to it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rfprint.bursts import Bursts
from rfprint.dsp.baseband import crossings, decimation, downconvert, smoothed
from rfprint.dsp.ranks import middle, ranked
from rfprint.dsp.spectra import power_of
from rfprint.signals.keyed.keying import keyed_level, solid_keying
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

# Each measured quantity's value and variance, by feature name.
Readings = dict[str, tuple[float, float]]

MOST_CLIPPED = 0.01  # above this share of samples on a rail, amplitudes are the receiver's
LEAST_PULSES = 4
_HEAD = 4096  # samples, which are enough to show a keying
_OWN_LEVEL = 0.12  # a pulse this far from the usual height is timed at half its own
_RAGGED = 0.5
_OVERSHOOT = 1.6  # of the keyed power
_GAIN_CHANGE = 2.5  # in the noise's power; a smaller one may be chance or a neighbour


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
    def of(cls, bursts: Bursts, index: int, band_hz: float = 0, rate_hz: float = 0) -> View | None:
        """``None`` for a burst that is silent or too short to show anything.

        The band is by default the burst's own. The rate is its row's, divided to lie nearest
        to ``rate_hz``, or else as far as the band allows.
        """
        bursts = bursts.narrowed()
        rate, carrier_hz = float(bursts.sample_rate[index]), float(bursts.carrier_hz[index])
        own_hz, snr = float(bursts.bandwidth_hz[index]), 10 ** (float(bursts.snr_db[index]) / 10)
        power = float(bursts.noise_power[index]) * snr
        if not (0 < power < math.inf and math.isfinite(carrier_hz) and own_hz > 0):
            return None
        length, band_hz = int(bursts.length[index]), band_hz or own_hz
        step = max(round(rate / rate_hz), 1) if rate_hz else decimation(band_hz / rate, length)
        dc = complex(bursts.dc[index]) if np.isfinite(bursts.dc[index]) else 0j
        samples = downconvert(bursts.row(index), dc, carrier_hz / rate, step, power**-0.5)
        start = max(float(bursts.start[index]) / step, 0.0)
        end = min(start + length / step, len(samples) - 1)
        if not end - start >= 7:
            return None
        clipped = bool(bursts.clipped[index] > MOST_CLIPPED)
        noise, band = band_hz / own_hz / snr, band_hz * step / rate
        return cls(samples, rate / step, start, end, noise, band, carrier_hz, clipped)

    @property
    def length_s(self) -> float:
        return (self.end - self.start) / self.rate

    @cached_property
    def body(self) -> Array:
        return self.samples[math.ceil(self.start) : math.floor(self.end) + 1]

    @cached_property
    def solid(self) -> bool:
        """Whether the carrier stays on throughout."""
        return keyed_level(power_of(self.body[:_HEAD]), self.noise, span=1.5, band=self.band)[1]

    @cached_property
    def keying(self) -> str:
        """One of ``ook``, ``fsk``, ``bpsk`` and ``other``."""
        if self.solid:
            return solid_keying(self.body[: 4 * _HEAD])[0]
        return "ook" if len(self.pulses[0]) >= LEAST_PULSES else "other"

    @property
    def smoothing(self) -> int:
        """The samples to average so that noise makes no false pulse."""
        return int(min(60 * self.noise, 1 + 8 * self.noise, 2.5) / self.band) | 1

    @cached_property
    def pulses(self) -> tuple[Array, Array, Array]:
        """When each whole pulse rises and falls through half its amplitude, and its height."""
        # A carrier is coherent within a pulse, so averaging before the magnitude costs nothing.
        amplitude = np.abs(smoothed(self.samples, self.smoothing))
        some = amplitude[:: 1 + len(amplitude) // 2048]
        keyed = some[some > 0.6]
        top = middle(keyed) if len(keyed) else 1.0
        instants, upward = crossings(amplitude, top / 2, top / 6)
        edges = instants[int(len(upward) > 0 and not upward[0]) :]
        return _whole_pulses(amplitude, edges, top, self.start, self.end, self.noise < 0.02)

    @cached_property
    def runs_s(self) -> tuple[Array, Array]:
        """The length of each pulse but the last, and of the gap after it."""
        rises, falls, _ = self.pulses
        return (falls - rises)[:-1] / self.rate, (rises[1:] - falls[:-1]) / self.rate

    @cached_property
    def clean(self) -> bool:
        """Whether the pulses are even and whole, as neither interference nor fading leaves them."""
        rises, falls, heights = self.pulses
        if len(rises) < LEAST_PULSES:
            return False
        if np.count_nonzero(np.abs(heights - 1) > 0.25) > len(rises) // 20:
            return False
        widths = np.sort(falls - rises)
        runs = np.sort(np.concatenate([widths, rises[1:] - falls[:-1]]))
        # About the relative scatter of pulses within their classes, whatever those are.
        ragged = len(rises) * np.log(middle(widths[1:] / widths[:-1])) > _RAGGED
        return not (ragged or runs[0] < 0.2 * runs[len(runs) // 4])

    @cached_property
    def gain_moved(self) -> bool:
        """Whether the receiver's gain changed during the burst, as its start or its noise shows."""
        # Automatic gain is at its highest as a burst begins.
        head = self.body[: math.ceil(1 / self.band) + 1]
        if np.vdot(head, head).real > (_OVERSHOOT + 6 * self.noise) * len(head):
            return True
        before = self.samples[: int(self.start)][-256:-4]
        after = self.samples[int(self.end) :][4:256]
        if min(len(before), len(after)) < 24:
            return False
        first, last = _noise_of(before), _noise_of(after)
        return max(first, last) > _GAIN_CHANGE * min(first, last) + 1e-5


def _noise_of(idle: Array) -> float:
    """The power that the last sample does not predict, as it does a spur or a receiver's tail."""
    link = np.vdot(idle[:-1], idle[1:]) / (np.vdot(idle, idle).real + 1e-30)
    return middle(power_of(idle[1:] - link * idle[:-1]))


@kernel
def _whole_pulses(
    amplitude: Array, edges: Array, top: float, start: float, end: float, retime: bool
) -> tuple[Array, Array, Array]:
    """Rises, falls and heights. A pulse that a change of level moved is timed by itself."""
    found, count = np.empty((3, len(edges) // 2)), 0
    for pulse in range(len(edges) // 2):
        rise, fall = edges[2 * pulse], edges[2 * pulse + 1]
        if fall <= start or rise >= end:
            continue
        first, last = round(rise + (fall - rise) / 3), round(fall - (fall - rise) / 3)
        height = amplitude[first : last + 1].mean()
        if retime and abs(height / top - 1) > _OWN_LEVEL:
            reach = (fall - rise) / 4 + 1
            low, high = max(rise - reach, 0), min(fall + reach, len(amplitude) - 1)
            while first > low + 1 and amplitude[first - 1] > height / 2:
                first -= 1
            while last < high - 1 and amplitude[last + 1] > height / 2:
                last += 1
            before, after = amplitude[max(first - 1, 0)], amplitude[min(last + 1, int(high))]
            if max(before, after) <= height / 2 < min(amplitude[first], amplitude[last]):
                rise = first - (amplitude[first] - height / 2) / (amplitude[first] - before)
                fall = last + (amplitude[last] - height / 2) / (amplitude[last] - after)
        found[0, count], found[1, count], found[2, count] = rise, fall, height / top
        count += 1
    return found[0, :count], found[1, :count], found[2, :count]


def mean_reading(values: Array, *, scale: float = 1.0) -> tuple[float, float]:
    """The mean of repeated measurements less their outliers, and its variance."""
    if len(values) < 3:
        return math.nan, math.nan
    kept = values[inliers(values)]
    errors = kept - (mean := float(kept.sum()) / len(kept))
    return scale * mean, scale**2 * float(errors @ errors) / (len(kept) * (len(kept) - 1))


def inliers(values: Array, *, least: float = 0.0) -> Array:
    """A mask of the values within four robust standard deviations, or ``least``, of the middle."""
    return _inliers(np.ascontiguousarray(values, float), least)


@kernel
def _inliers(values: Array, least: float) -> Array:
    errors, mask = values.copy(), np.empty(len(values), np.bool_)
    center = ranked(errors, len(errors) // 2)
    for index in range(len(values)):
        errors[index] = abs(values[index] - center)
    reach = max(6 * ranked(errors, len(errors) // 2), least)
    for index in range(len(values)):
        mask[index] = abs(values[index] - center) <= reach
    return mask
