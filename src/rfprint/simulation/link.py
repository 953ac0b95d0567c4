"""One radio heard by one receiver in one session: ideal bursts in, received bursts out."""

from __future__ import annotations

import cmath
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
from rfprint.signals.modulator import Ideal, Sender, Waveform
from rfprint.simulation.channel import PATHS, Conditions, complex_normal
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError

NOMINAL_LEVEL = 0.1  # rms, which leaves peaks within a converter's full scale of one
MARGIN = 64  # capture samples either side of a received burst, which hold the filters' tails

_OSCILLATOR = ("carrier_ppm", "clock_ppm", "phase_noise_deg", "phase_noise_hz")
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
    CHAIN = 10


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
        today = self._today(self.radio.hardware)
        if self.radio.victim is None:
            return today
        victim = replace(self, radio=self.radio.victim)
        return today.replace(carrier_ppm=victim.hardware.carrier_ppm)

    def _today(self, hardware: Hardware, *chain: int) -> Hardware:
        return hardware.drifted(
            self._rng(Stream.DRIFT, *chain),
            carrier_ppm=self.conditions.carrier_drift_ppm,
            share=self.conditions.flaw_drift,
        ).restarted(
            self._rng(Stream.RESTART, *chain),
            leakage_rms=self.conditions.leakage_rms,
            gain_db=self.conditions.iq_drift_db,
            phase_deg=self.conditions.iq_drift_deg,
        )

    def chain_hardware(self, chain: int) -> Hardware:
        """The flaws of one of its chains in this session. All share the first's oscillator."""
        if not chain:
            return self.hardware
        rng = seeded(self.seed, Stream.CHAIN, *self.radio.key, chain)
        own = self._today(self.waveform.draw_hardware(rng, self.waveform.chain_rate), chain)
        return own.replace(**{name: vars(self.hardware)[name] for name in _OSCILLATOR})

    def _paths(self, chain: int) -> tuple[complex, Array]:
        """A chain's gain against the first's, and its scattered paths."""
        if not chain:
            return 1, self._channel[1]
        rng = self._rng(Stream.CHAIN, chain, *self.listener.key)
        level = math.pow(10, rng.uniform(-1, 1) * self.conditions.antenna_db / 20)
        return cmath.rect(level, rng.uniform(0, math.tau)), self.conditions.scattered_paths(rng)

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
        if ideal.oscillator_hz:  # the rest of a wide channel does not count
            hertz = np.fft.fftfreq(received.shape[1], 1 / self.waveform.sample_rate)
            received = scipy.fft.fft(received, norm="ortho")[
                :, 2 * abs(hertz) < self.waveform.bandwidth_hz
            ]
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
        normal = np.stack([chance.rng.standard_normal(size, np.float32) for chance in chances])
        speed, kept = 1 + self._clock_error, (min(size, capture_size) - 1) // 2
        delay, phase_turns, carrier_hz = np.array([chance[:3] for chance in chances]).T[..., None]
        carrier_hz = carrier_hz + speed * ideal.oscillator_hz
        carrier = rotation(phase_turns + carrier_hz / chain_rate * (np.arange(size) - pad))
        band = np.zeros((len(chances), capture_size), np.complex64)
        for chain, samples in enumerate([ideal.samples, *ideal.other_chains]):
            sent = transmit(
                np.pad(samples, padding),
                self.chain_hardware(chain),
                rate=chain_rate,
                drive=ideal.drive,
                normal=normal,
                gate=np.pad(np.atleast_2d(ideal.gate), padding),
            )
            if speed != 1:
                stretched = resample(sent, rate=speed, new_rate=1)[:, :size]
                sent = np.pad(stretched, [(0, 0), (0, size - stretched.shape[1])])
            spectrum = scipy.fft.fft(sent * carrier, norm="forward", overwrite_x=True)
            if chain:
                change = np.stack([complex_normal(chance.rng, PATHS) for chance in chances])
            gain, scattered = self._paths(chain)
            scattered = scattered * (1 + scatter_change * change)
            response = gain * self.conditions.response(scattered, rate=rate, size=capture_size)
            band[:, :kept] += spectrum[:, :kept] * response[:, :kept]
            band[:, -kept:] += spectrum[:, -kept:] * response[:, -kept:]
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
