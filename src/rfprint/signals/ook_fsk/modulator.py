"""What cheap 433 MHz sensors send: on-off keyed and FSK packets that bear an id."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rfprint.dsp.phasors import rotation
from rfprint.hardware.flaws import SETTLING, Hardware
from rfprint.signals.modulator import Ideal, Sender, Waveform
from rfprint.support.arrays import Array
from rfprint.support.checks import require_between, whole_number
from rfprint.support.errors import RfprintError, require_choice

_ID_BITS = 24
_PHASE_DRAWS = 2**40  # past the number of any payload, so that phases are drawn apart from them


@dataclass(frozen=True, kw_only=True)
class Sensor(Waveform):
    """A packet is ``preamble``, 24 bits of id, then a random payload.

    Successive packets carry one payload ``repeats`` times. Each counts as a burst.
    """

    shares_crystal = False
    carrier_drift_ppm = 10.0

    sample_rate: float = 250e3
    center_frequency: float = 433.92e6
    gap_s: float = 30e-3
    unit_s: float
    preamble: str
    payload_bits: int = 16
    repeats: int = 3
    drive: float = 0.4

    def __post_init__(self) -> None:
        if not re.fullmatch("[01]*", str(self.preamble)):
            raise RfprintError(f"the preamble {self.preamble!r} is not bits; write it as '1010'")
        require_between("sample_rate", self.sample_rate, 1, 1e10)
        require_between("unit_s", self.unit_s, 2 / self.sample_rate, 1)
        whole_number("payload_bits", self.payload_bits, 0, 2**20)
        whole_number("repeats", self.repeats, 1, 2**32)
        require_between("drive", self.drive, 0, 1)
        super().__post_init__()

    @classmethod
    def draw_hardware(cls, rng: np.random.Generator, rate: float) -> Hardware:
        radio = super().draw_hardware(rng, rate)
        return radio.replace(
            carrier_ppm=8 * radio.carrier_ppm,
            phase_noise_hz=5e3,
            clock_ppm=rng.uniform(-10_000, 10_000),
            pulse_error_s=rng.uniform(-20e-6, 20e-6),
            rise_s=rng.uniform(4e-6, 16e-6),
            fall_s=rng.uniform(3e-6, 10e-6),
            pull_hz=rng.uniform(-4e3, 4e3),
        )

    @abstractmethod
    def _pulses(self, bits: Array) -> Array:
        """When the radio turns on and off, in units: (pulses, 2)."""

    def _turns(self, bits: Array, time_s: Array, unit_s: float, hardware: Hardware) -> Array:
        """The phase that the modulation adds, in turns."""
        return np.zeros(1)

    @property
    def chain_rate(self) -> float:
        return 2 * self.sample_rate

    @property
    def _bit_count(self) -> int:
        return len(str(self.preamble)) + _ID_BITS + self.payload_bits

    @property
    def longest_s(self) -> float:
        return float(self._pulses(np.ones(self._bit_count, int))[-1, 1]) * self.unit_s

    def address(self, number: int) -> str:
        return f"{number % 2**_ID_BITS:06x}"

    def bits(self, sender: Sender, number: int) -> Array:
        known = f"{self.preamble}{int(sender.address, 16):0{_ID_BITS}b}"
        payload = sender.payload_rng(number // self.repeats).integers(2, size=self.payload_bits)
        return np.concatenate([list(map(int, known)), payload])

    def duration_s(self, sender: Sender, number: int) -> float:
        return float(self._pulses_s(self.bits(sender, number), sender.hardware)[-1, 1])

    def ideal(self, sender: Sender, numbers: Sequence[int]) -> Ideal:
        hardware = sender.hardware
        end_s = self._pulses_s(np.ones(self._bit_count, int), hardware)[-1, 1]
        time_s = np.arange(0, end_s + SETTLING * hardware.fall_s, 1 / self.chain_rate)
        samples = np.empty((len(numbers), len(time_s)), np.complex64)
        gate = np.empty(samples.shape, np.float32)
        for row, number in enumerate(numbers):
            bits = self.bits(sender, number)
            on_s, off_s = self._pulses_s(bits, hardware).T
            pulse = np.searchsorted(on_s, time_s, side="right") - 1
            since_on_s, since_off_s = time_s - on_s[pulse], np.maximum(time_s - off_s[pulse], 0)
            gate[row] = 1 - self._decay(since_on_s - since_off_s, hardware.rise_s)
            gate[row] *= self._decay(since_off_s, hardware.fall_s)
            pull = hardware.pull_hz * hardware.pull_s * self._decay(since_on_s, hardware.pull_s)
            turns = self._turns(bits, time_s, self._own_unit_s(hardware), hardware)
            restarts = sender.payload_rng(_PHASE_DRAWS + number).random(len(on_s))[pulse]
            samples[row] = gate[row] * rotation(turns - pull + hardware.restart_turns * restarts)
        return Ideal(samples, gate, self.drive)

    def _own_unit_s(self, hardware: Hardware) -> float:
        require_between("clock_ppm", hardware.clock_ppm, -5e5, 5e5)
        return self.unit_s / (1 + 1e-6 * hardware.clock_ppm)

    def _pulses_s(self, bits: Array, hardware: Hardware) -> Array:
        unit_s = self._own_unit_s(hardware)
        require_between("pulse_error_s", hardware.pulse_error_s, -unit_s, unit_s)
        require_between("fall_s", hardware.fall_s, 0, self.longest_s)
        pulses_s: Array = self._pulses(bits) * unit_s + np.array([0, hardware.pulse_error_s])
        return pulses_s

    def _decay(self, elapsed_s: Array, constant_s: float) -> Array:
        # An edge sharper than the chain's samples would lose its fractional timing.
        constants = elapsed_s / max(constant_s, 0.5 / self.chain_rate)
        decayed: Array = np.exp(-np.minimum(constants, 40), dtype=np.float32)
        return decayed


@dataclass(frozen=True, kw_only=True)
class OnOff(Sensor):
    """``width``: pulses of one or three units, every four. ``position``: pulses of one unit,
    then two or four of silence. A last short pulse closes the packet.
    """

    unit_s: float = 200e-6
    preamble: str = ""
    coding: str = "width"

    def __post_init__(self) -> None:
        require_choice("coding", self.coding, ("width", "position"))
        super().__post_init__()

    @classmethod
    def draw_hardware(cls, rng: np.random.Generator, rate: float) -> Hardware:
        return super().draw_hardware(rng, rate).replace(restart_turns=1.0)

    @property
    def bandwidth_hz(self) -> float:
        # Wide enough for the edges, where the hardware shows.
        return min(10 / self.unit_s, self.sample_rate)

    def _pulses(self, bits: Array) -> Array:
        if self.coding == "width":
            on, width = 4 * np.arange(len(bits) + 1), np.append(1 + 2 * bits, 1)
        else:
            on, width = np.append(0, np.cumsum(3 + 2 * bits)), np.ones(1, int)
        return np.stack([on, on + width], axis=1)


@dataclass(frozen=True, kw_only=True)
class Fsk(Sensor):
    """Two-tone FSK with continuous phase, one unit a bit; a one is the higher tone."""

    unit_s: float = 100e-6
    preamble: str = "10" * 12
    payload_bits: int = 48
    deviation_hz: float = 30e3  # of each tone from the carrier

    def __post_init__(self) -> None:
        require_between("deviation_hz", self.deviation_hz, 0, 1e9)
        super().__post_init__()

    @classmethod
    def draw_hardware(cls, rng: np.random.Generator, rate: float) -> Hardware:
        return super().draw_hardware(rng, rate).replace(deviation_error=rng.uniform(-0.05, 0.05))

    @property
    def bandwidth_hz(self) -> float:
        return 2 * (self.deviation_hz + 1 / self.unit_s)

    def _pulses(self, bits: Array) -> Array:
        return np.array([[0, len(bits)]])

    def _turns(self, bits: Array, time_s: Array, unit_s: float, hardware: Hardware) -> Array:
        # The last tone lasts while the envelope fades.
        edges_s = np.append(np.arange(len(bits)) * unit_s, max(time_s[-1], len(bits) * unit_s))
        tones_hz = (2 * bits - 1) * self.deviation_hz * (1 + hardware.deviation_error)
        turns: Array = np.interp(
            time_s, edges_s, np.append(0, np.cumsum(tones_hz * np.diff(edges_s)))
        )
        return turns
