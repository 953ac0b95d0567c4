"""One burst at baseband, with its pulse table. All later steps read this."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rfprint.bursts import Bursts
from rfprint.detect.modulation import constant_envelope_keying, keyed_level
from rfprint.detect.pulses import HYSTERESIS, SETTLED, Pulses, slice_pulses
from rfprint.dsp.baseband import decimation, downconvert, lag_products, smoothed
from rfprint.dsp.levels import MOST_CLIPPED, OVERLOADED_DB
from rfprint.dsp.phasors import rotation
from rfprint.dsp.ranks import middle
from rfprint.dsp.spectra import frames_of, power_of, wrapped
from rfprint.support.arrays import Array

WEAK = 0.1  # noise over signal, above which pulses break up and a keying may be hidden
LEAST_PULSES = 4

_HEAD = 4096  # samples, which are enough to show a keying
_QUIET = 0.02  # noise over signal, under which a pulse's own height can be trusted
_WIDE = 0.2  # of the rate
_UNEVEN = 0.25  # of the usual height
_SLIVER = 0.2  # of the usual short pulse or gap
_RAGGED = 0.5
_OVERSHOOT = 1.6  # of the keyed power
_GAIN_CHANGE = 2.5  # in the noise's power; a smaller one may be chance or a neighbour
_IDLE_SAMPLES, _LEAST_IDLE = 256, 24
_TRACK_BLOCK_S = 4e-3  # holds a pulse of nearly any code, and a hand moves little within it
_LEAST_SWING_HZ = 2e3  # a smaller one turns the phase too little within a pulse to matter
_TRACKED_SNR = 4.0  # over the row's whole band


@dataclass
class Row:
    """A burst's samples at the rate at which they are held, and its columns as plain numbers."""

    samples: Array
    rate: float
    start: float
    length: int
    carrier_hz: float
    band_hz: float
    power: float
    snr: float
    dc: complex
    clipped: bool
    overload_db: float
    cutoff_hz: float
    swing_hz: float
    frequency_hz: float  # the true carrier; NaN where the capture's centre is unknown
    _basebands: dict[tuple[int, float, bool], Baseband] = field(default_factory=dict)

    @classmethod
    def each(cls, bursts: Bursts) -> Iterator[Row | None]:
        """``None`` stands for a burst that is silent, or too short to show anything."""
        step, snr = bursts.decimation, 10 ** (bursts.snr_db / 10)
        length, power = np.rint(bursts.length / step).astype(int), bursts.noise_power * snr
        start = np.maximum(bursts.start / step, 0)
        sound = (power > 0) & np.isfinite(power + bursts.carrier_hz) & (bursts.bandwidth_hz > 0)
        sound &= np.minimum(length, bursts.size - 1 - start) >= 7
        columns = (
            *(sound, bursts.offset, bursts.offset + bursts.size, bursts.sample_rate / step),
            *(start, length, bursts.carrier_hz, bursts.bandwidth_hz, power, snr),
            np.where(np.isfinite(bursts.dc), bursts.dc, 0),
            bursts.clipped > MOST_CLIPPED,
            np.fmax(bursts.overload_db, 0),
            *(bursts.cutoff_hz, np.nan_to_num(bursts.swing_hz)),
            bursts.center_frequency + bursts.carrier_hz,
        )
        for usable, first, last, *own in zip(*(each.tolist() for each in columns), strict=True):
            yield cls(bursts.samples[first:last], *own) if usable else None

    @property
    def overloaded(self) -> bool:
        """Whether the receiver may have filled its gaps, with noise or with its own DC."""
        return self.overload_db > OVERLOADED_DB

    @property
    def rough(self) -> Baseband:
        """In its own band, before its protocol is known."""
        return self.baseband(self.band_hz)

    def baseband(self, band_hz: float, rate_hz: float = 0, *, tracked: bool = False) -> Baseband:
        """At the row's rate, divided to lie nearest ``rate_hz``, or else as far as the band allows.

        A ``tracked`` carrier is followed where it swings.
        """
        step = (
            round(self.rate / rate_hz) if rate_hz else decimation(band_hz / self.rate, self.length)
        )
        step = max(min(step, self.length // 7), 1)
        key = step, band_hz, tracked
        if key not in self._basebands:
            samples, dc, swing = self.samples, self.dc, self._swing if tracked else None
            if swing is not None:
                samples, dc = (samples - np.complex64(dc)) * rotation(-swing), 0j
            mixed = downconvert(samples, dc, self.carrier_hz / self.rate, step, self.power**-0.5)
            end = min((self.start + self.length) / step, len(mixed) - 1)
            noise, band = band_hz / self.band_hz / self.snr, band_hz * step / self.rate
            self._basebands[key] = Baseband(
                *(mixed, self.rate / step, self.start / step, end, noise, band, self.carrier_hz),
                clipped=self.clipped,
                fills_band=step == 1 and band > _WIDE,
                swing=None if swing is None else swing[::step],
            )
        return self._basebands[key]

    @cached_property
    def _swing(self) -> Array | None:
        """The turns by which a swinging carrier has left its mean, at each sample."""
        block = max(int(_TRACK_BLOCK_S * self.rate), 1)
        if self.swing_hz < _LEAST_SWING_HZ:
            return None
        if self.snr * self.band_hz < _TRACKED_SNR * self.rate or self.length < 3 * block:
            return None
        body = self.samples[int(self.start) : int(self.start) + self.length] - np.complex64(self.dc)
        body *= power_of(body) > self.power / 2
        blocks = frames_of(lag_products(body, 1), size=block, most=len(body))
        if len(keyed := np.flatnonzero(np.count_nonzero(blocks, axis=1) > block / 20)) < 3:
            return None
        turns = wrapped(np.angle(blocks.sum(1)[keyed]) / math.tau - self.carrier_hz / self.rate)
        middles = self.start + block * (keyed + 0.5)
        return np.interp(np.arange(len(self.samples)), middles, turns).cumsum()


@dataclass(frozen=True)
class Baseband:
    """A row without DC and carrier. Positions count its own samples; the keyed power is one."""

    samples: Array
    rate: float
    start: float
    end: float
    noise: float  # power in the band, over the signal's
    band: float  # in cycles a sample
    carrier_hz: float
    clipped: bool
    fills_band: bool  # the receiver's own filter shapes it
    swing: Array | None  # the turns that were taken out beside the carrier's

    @property
    def length_s(self) -> float:
        return (self.end - self.start) / self.rate

    @cached_property
    def body(self) -> Array:
        return self.samples[math.ceil(self.start) : math.floor(self.end) + 1]

    @cached_property
    def amplitude(self) -> Array:
        amplitude: Array = np.abs(self.samples)
        return amplitude

    @cached_property
    def constant_envelope(self) -> bool:
        """Whether the carrier stays on throughout."""
        return keyed_level(power_of(self.body[:_HEAD]), self.noise, span=1.5, band=self.band)[1]

    @cached_property
    def keying(self) -> str:
        """One of ``ook``, ``fsk``, ``bpsk`` and ``other``."""
        if self.constant_envelope:
            return constant_envelope_keying(self.body[: 4 * _HEAD])[0]
        return "ook" if len(self.pulses.rises) >= LEAST_PULSES else "other"

    @property
    def pulsed(self) -> bool:
        """Whether it is plainly on-off keyed."""
        return self.noise < WEAK and self.clean and not self.constant_envelope

    @property
    def smoothing(self) -> int:
        """The samples to average so that noise makes no false pulse."""
        if self.fills_band and self.noise < WEAK / 2:
            return 1
        return int(min(60 * self.noise, 1 + 8 * self.noise, 2.5) / self.band) | 1

    @cached_property
    def pulses(self) -> Pulses:
        """The whole pulses within the burst."""
        # A carrier is coherent within a pulse, so averaging before the magnitude costs nothing.
        length = self.smoothing
        amplitude = np.abs(smoothed(self.samples, length)) if length > 1 else self.amplitude
        some = amplitude[:: 1 + len(amplitude) // 1024]
        keyed = np.sort(some[some > 0.6]) if some.max() > 0.6 else np.ones(1)
        pulses = slice_pulses(amplitude, keyed[len(keyed) // 2], own_heights=self.noise < _QUIET)
        if self.fills_band and 4 * np.count_nonzero(pulses.runs[0] < SETTLED) > len(pulses.rises):
            # Such short pulses and gaps go only part of the way, and their edges are too steep
            # for noise to cross them twice.
            pulses = slice_pulses(amplitude, keyed[len(keyed) * 9 // 10], hysteresis=HYSTERESIS / 3)
        rises, falls, _ = pulses
        first = max(falls.searchsorted(self.start), rises.searchsorted(0, "right"))
        last = min(rises.searchsorted(self.end), falls.searchsorted(len(amplitude) - 1))
        return pulses.part(int(first), int(last))

    @cached_property
    def runs_s(self) -> Array:
        """The length of each pulse but the last, and of the gap after it: (2, pulses - 1)."""
        widths, gaps = self.pulses.runs
        runs_s: Array = np.array([widths[:-1], gaps]) / self.rate
        return runs_s

    @cached_property
    def clean(self) -> bool:
        """Whether the pulses are even and whole, as neither interference nor fading leaves them."""
        (widths, gaps), heights = self.pulses.runs, self.pulses.heights
        if (count := len(widths)) < LEAST_PULSES:
            return False
        uneven = (np.abs(heights - 1) > _UNEVEN) & ((heights > 1) | (widths > SETTLED / 2))
        widths, runs = np.sort(widths), np.sort(np.concatenate([widths, gaps]))
        if np.count_nonzero(uneven) > count // 20 or runs[0] <= _SLIVER * runs[len(runs) // 4]:
            return False
        # About the relative scatter of pulses within their classes, whatever those are.
        return count * math.log(middle(widths[1:] / widths[:-1])) <= _RAGGED

    @cached_property
    def gain_moved(self) -> bool:
        """Whether the receiver's gain changed during the burst, as its start or its noise shows."""
        # Automatic gain is at its highest as a burst begins.
        head = self.body[: math.ceil(1 / self.band) + 1]
        if np.vdot(head, head).real > (_OVERSHOOT + 6 * self.noise) * len(head):
            return True
        before = self.samples[: int(self.start)][-_IDLE_SAMPLES:-4]
        after = self.samples[int(self.end) :][4:_IDLE_SAMPLES]
        if min(len(before), len(after)) < _LEAST_IDLE:
            return False
        first, last = _noise_of(before), _noise_of(after)
        return max(first, last) > _GAIN_CHANGE * min(first, last) + 1e-5

    @property
    def spoiled_by(self) -> str:
        """The cause for which it may not show its protocol, if there is one."""
        if self.noise > WEAK:
            return "weak"
        return "gain" if not self.clean and self.gain_moved else ""


def _noise_of(idle: Array) -> float:
    """The power that the last sample does not predict, as it does a spur or a receiver's tail."""
    link = np.vdot(idle[:-1], idle[1:]) / (np.vdot(idle[:-1], idle[:-1]) + 1e-30)
    return middle(power_of(idle[1:] - link * idle[:-1]))
