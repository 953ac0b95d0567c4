"""One radio heard by one receiver in one session: ideal bursts in, received bursts out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from fractions import Fraction
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np
import scipy.fft

from rfprint.dsp import resample
from rfprint.dsp.phasors import rotation
from rfprint.hardware.flaws import SETTLING, Hardware
from rfprint.hardware.transmitter import transmit
from rfprint.signals.sending import Ideal, Sender, Waveform
from rfprint.simulation.channel import PATHS, Conditions, complex_normal
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError

NOMINAL_LEVEL = 0.1  # rms, which leaves peaks within a converter's full scale of one
MARGIN = 64  # capture samples either side of a received burst, which hold the filters' tails

_PASSBAND = 0.45  # of the capture's rate; the receiver's filter falls from there to one half


class Stream(IntEnum):
    """Independent sources of chance, so that drawing more from one leaves the others alone."""

    HARDWARE = 0
    ADDRESS = 1
    DRIFT = 2
    CHANNEL = 3
    PAYLOAD = 4
    BURST = 5
    NOISE = 6
    RECEIVER = 7
    RESTART = 8
    LISTENER = 9


def seeded(seed: int, stream: Stream, *key: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, *key)))


@dataclass(frozen=True)
class Radio:
    """A member of a fleet."""

    name: str
    address: str
    hardware: Hardware
    key: tuple[int, ...]  # seeds all that is drawn for it
    victim: Radio | None = None  # whose carrier it follows


@dataclass(frozen=True)
class Listener:
    """A receiver. Of its hardware, the crystal and the IQ imbalance count."""

    name: str = ""
    hardware: Hardware = Hardware()  # noqa: RUF009
    key: tuple[int, ...] = ()  # seeds its channels and its noise


class Chance(NamedTuple):
    """What differs from one burst to the next, payload and noise aside."""

    delay: float  # capture samples, under one
    phase_turns: float
    carrier_hz: float
    rng: np.random.Generator  # goes on to give the paths' change, then the phase noise


@dataclass(frozen=True, eq=False)
class Link:
    """Any burst can be made alone, from its number."""

    radio: Radio
    session: int
    waveform: Waveform
    conditions: Conditions
    seed: int
    listener: Listener

    def _rng(self, stream: Stream, *key: int) -> np.random.Generator:
        return seeded(self.seed, stream, *self.radio.key, self.session, *key)

    @cached_property
    def hardware(self) -> Hardware:
        """The radio's flaws in this session."""
        today = self.radio.hardware.drifted(
            self._rng(Stream.DRIFT),
            carrier_ppm=self.conditions.carrier_drift_ppm,
            share=self.conditions.flaw_drift,
        )
        today = today.restarted(
            self._rng(Stream.RESTART),
            leakage_rms=self.conditions.leakage_rms,
            gain_db=self.conditions.iq_drift_db,
            phase_deg=self.conditions.iq_drift_deg,
        )
        if self.radio.victim is None:
            return today
        victim = replace(self, radio=self.radio.victim)
        return today.replace(carrier_ppm=victim.hardware.carrier_ppm)

    @cached_property
    def sender(self) -> Sender:
        return Sender(self.radio.address, self.hardware, partial(self._rng, Stream.PAYLOAD))

    @cached_property
    def carrier_hz(self) -> float:
        ppm = self.hardware.carrier_ppm - self.listener.hardware.carrier_ppm
        carrier_hz = 1e-6 * ppm * self.waveform.center_frequency
        if abs(carrier_hz) > _PASSBAND * self.waveform.sample_rate:
            raise RfprintError(
                f"{self.radio.name}'s carrier is {carrier_hz:.0f} Hz off, outside the capture; "
                "raise the sample rate or lower the centre frequency"
            )
        return carrier_hz

    @cached_property
    def _clock_error(self) -> float:
        """The share by which the sender's samples come faster than the receiver expects."""
        own_ppm = self.hardware.carrier_ppm + self.hardware.clock_ppm
        return 1e-6 * (own_ppm * self.waveform.shares_crystal - self.listener.hardware.carrier_ppm)

    @cached_property
    def _channel(self) -> tuple[float, Array]:
        rng = self._rng(Stream.CHANNEL, *self.listener.key)
        return rng.uniform(-1, 1) * self.conditions.level_db, self.conditions.scattered_paths(rng)

    @property
    def level(self) -> float:
        """The received rms while keyed."""
        return NOMINAL_LEVEL * math.pow(10, self._channel[0] / 20)

    @cached_property
    def _gain(self) -> float:
        """Makes up for fading and compression, so that the level and the SNR are as stated."""
        ideal = self.waveform.ideal(self.sender, [0])
        received = self._propagate(ideal, [self.chance(0)], scatter_change=0)
        samples_each = self.waveform.chain_rate / self.waveform.sample_rate
        power = np.linalg.norm(received) ** 2 * samples_each / np.linalg.norm(ideal.samples) ** 2
        return self.level / math.sqrt(power)

    @cached_property
    def _echoes_s(self) -> float:
        return 10 * self.conditions.delay_spread_s + 2 * self.hardware.echo_s

    @cached_property
    def reach(self) -> int:
        """The capture samples before and after a burst that it still touches."""
        tail_s = self.waveform.tail_s + self._echoes_s + SETTLING * self.hardware.fall_s
        tail_s += abs(self._clock_error) * self.waveform.longest_s
        return MARGIN + math.ceil(tail_s * self.waveform.sample_rate)

    def chance(self, number: int) -> Chance:
        rng = self._rng(Stream.BURST, number)
        jitter_hz = self.conditions.carrier_jitter_hz * rng.standard_normal()
        return Chance(rng.random(), rng.random(), self.carrier_hz + jitter_hz, rng)

    def bursts(self, numbers: Sequence[int]) -> tuple[Array, int]:
        """Received bursts without noise, complex64 (bursts, samples), and the sample after which
        each starts by its delay.
        """
        ideal = self.waveform.ideal(self.sender, numbers)
        chances = [self.chance(number) for number in numbers]
        received = self._propagate(ideal, chances, scatter_change=self.conditions.scatter_change)
        received *= self._gain
        return received, self._start(ideal)

    def _start(self, ideal: Ideal) -> int:
        return MARGIN + math.ceil(ideal.lead * self.waveform.sample_rate / self.waveform.chain_rate)

    def _propagate(self, ideal: Ideal, chances: list[Chance], *, scatter_change: float) -> Array:
        rate, chain_rate = self.waveform.sample_rate, self.waveform.chain_rate
        pad = math.ceil((MARGIN + 1) * chain_rate / rate)
        length = ideal.samples.shape[1]
        tail = min(self._echoes_s * chain_rate, length) + abs(self._clock_error) * length
        size, capture_size = _fft_sizes(
            length + 2 * pad + math.ceil(tail),
            rate / chain_rate,
        )
        padding = [(0, 0), (pad, size - pad - length)]
        change = np.stack([complex_normal(chance.rng, PATHS) for chance in chances])
        sent = transmit(
            np.pad(ideal.samples, padding),
            self.hardware,
            rate=chain_rate,
            drive=ideal.drive,
            normal=np.stack([chance.rng.standard_normal(size, np.float32) for chance in chances]),
            gate=np.pad(np.atleast_2d(ideal.gate), padding),
        )
        speed = 1 + self._clock_error
        if speed != 1:
            stretched = resample(sent, rate=speed, new_rate=1)[:, :size]
            sent = np.pad(stretched, [(0, 0), (0, size - stretched.shape[1])])
        delay, phase_turns, carrier_hz = np.array([chance[:3] for chance in chances]).T[..., None]
        sent *= rotation(phase_turns + carrier_hz / chain_rate * (np.arange(size) - pad))

        spectrum = scipy.fft.fft(sent, norm="forward", overwrite_x=True)
        kept = (min(size, capture_size) - 1) // 2
        band = np.zeros((len(sent), capture_size), np.complex64)
        band[:, :kept], band[:, -kept:] = spectrum[:, :kept], spectrum[:, -kept:]
        scattered = self._channel[1] * (1 + scatter_change * change)
        band *= self.conditions.response(scattered, rate=rate, size=capture_size)
        shift = self._start(ideal) + delay - (pad + ideal.lead) / speed * rate / chain_rate
        band *= rotation(-shift * np.fft.fftfreq(capture_size)) * _receiver_filter(capture_size)
        received: Array = scipy.fft.ifft(band, norm="forward", overwrite_x=True)
        return received


@lru_cache(maxsize=64)
def _fft_sizes(least: int, ratio: float) -> tuple[int, int]:
    """Sizes that span the same time at the chain's rate and at ``ratio`` times it."""
    for largest in (10**3, 10**4, 10**5, 10**6):
        fraction = Fraction(ratio).limit_denominator(largest)
        if math.isclose(fraction, ratio, rel_tol=1e-7):
            break
    repeats = scipy.fft.next_fast_len(-(-least // fraction.denominator), real=True)
    return repeats * fraction.denominator, repeats * fraction.numerator


@lru_cache(maxsize=2)
def _receiver_filter(size: int) -> Array:
    edge = np.clip((np.abs(np.fft.fftfreq(size)) - _PASSBAND) / (0.5 - _PASSBAND), 0, 1)
    gain: Array = (np.cos(np.pi / 2 * edge) ** 2).astype(np.float32)
    return gain
