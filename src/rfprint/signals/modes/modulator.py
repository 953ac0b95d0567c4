"""The frames that a simulated transponder sends."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rfprint.hardware.flaws import SETTLING, Hardware
from rfprint.hardware.transmitter import turn_on
from rfprint.signals.modes import frames
from rfprint.signals.modulator import Ideal, Sender, Waveform, draw_crystal_and_amplifier
from rfprint.support.errors import require_choice

_LEAD = 8  # samples, which hold a first edge that comes early


@dataclass(frozen=True, kw_only=True)
class Reply(Waveform):
    """Frames of one downlink format, with random data."""

    default_count = 60
    carrier_drift_ppm = 3.0
    shares_crystal = False
    chain_rate = 20 * frames.CHIP_RATE
    bandwidth_hz = frames.CHIP_RATE

    sample_rate: float = 2.4e6
    center_frequency: float = frames.CARRIER_HZ
    gap_s: float = 200e-6
    downlink_format: int = 17

    def __post_init__(self) -> None:
        require_choice("downlink format", str(self.downlink_format), list(map(str, frames.FORMATS)))
        super().__post_init__()

    @property
    def longest_s(self) -> float:
        bits = frames.LONG_BITS if self.downlink_format >= 16 else frames.SHORT_BITS
        return (len(frames.PREAMBLE) + 2 * bits) / frames.CHIP_RATE

    def address(self, number: int) -> str:
        return f"{number % 2**24:06x}"

    @classmethod
    def draw_hardware(cls, rng: np.random.Generator, rate: float) -> Hardware:
        """A transponder keys an oscillator, so it has no modulator's image or leakage."""
        carrier_ppm, third_order, fifth_order = draw_crystal_and_amplifier(rng)
        return Hardware(
            carrier_ppm=15 * carrier_ppm,
            clock_ppm=rng.uniform(-80, 80),
            phase_noise_deg=rng.uniform(0.5, 1.5),
            third_order=third_order,
            fifth_order=fifth_order,
            pulse_error_s=rng.uniform(-40e-9, 40e-9),
            rise_s=rng.uniform(23e-9, 45e-9),
            fall_s=rng.uniform(23e-9, 70e-9),
            pull_hz=rng.uniform(-20e3, 20e3),
            pull_s=8e-6,
            droop_db=rng.uniform(0, 1),
        )

    def ideal(self, sender: Sender, numbers: Sequence[int]) -> Ideal:
        flaws = sender.hardware
        count = math.ceil((self.longest_s + SETTLING * flaws.fall_s) * self.chain_rate) + 2 * _LEAD
        time_s = (np.arange(count) - _LEAD) / self.chain_rate
        chip_s = 1 / frames.CHIP_RATE / (1 + 1e-6 * flaws.clock_ppm)
        gate = np.zeros((len(numbers), count), np.float32)
        for row, number in enumerate(numbers):
            data = sender.payload_rng(number).bytes(11)
            bits = frames.frame(sender.address, data, downlink_format=self.downlink_format)
            edges_s = np.flatnonzero(np.diff(np.pad(frames.chips(bits), 1))) * chip_s
            # Each edge is halfway at its instant, as the standard measures it.
            rises_s = edges_s[::2] - math.log(2) * flaws.rise_s
            falls_s = edges_s[1::2] - math.log(2) * flaws.fall_s + flaws.pulse_error_s
            pulse = (np.searchsorted(rises_s, time_s) - 1).clip(0)
            risen, fallen = (
                np.exp(-(time_s - begun_s[pulse]).clip(0) / max(constant_s, 1e-12))
                for begun_s, constant_s in ((rises_s, flaws.rise_s), (falls_s, flaws.fall_s))
            )
            gate[row] = (1 - risen) * fallen
        return Ideal(gate * turn_on(time_s, flaws, over_s=120e-6), gate, 0.7, lead=_LEAD)
