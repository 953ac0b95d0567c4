"""The packets that a simulated LoRa radio sends."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rfprint.hardware.flaws import Hardware
from rfprint.hardware.transmitter import turn_on
from rfprint.signals.lora import chirps
from rfprint.signals.lora.estimator import DROOP_S
from rfprint.signals.modulator import Ideal, Sender, Waveform, faded_gate
from rfprint.support.checks import whole_number
from rfprint.support.errors import require_choice

_OVERSAMPLING = 4
_PUBLIC_NETWORK = 24, 32  # the shifts that LoRaWAN's sync word stands for


@dataclass(frozen=True, kw_only=True)
class Packet(Waveform):
    """A preamble, and chirps of random shifts in place of a coded payload."""

    sample_rate: float = 1e6
    center_frequency: float = 868.1e6
    gap_s: float = 5e-3
    bandwidth_hz: float = 125e3
    spreading_factor: int = 7
    payload_symbols: int = 8

    def __post_init__(self) -> None:
        whole_number("spreading_factor", self.spreading_factor, 7, 12)
        whole_number("payload_symbols", self.payload_symbols, 0, 1000)
        widths = [f"{each:g}" for each in chirps.BANDWIDTHS_HZ]
        require_choice("bandwidth", f"{self.bandwidth_hz:g}", widths)
        super().__post_init__()

    @property
    def chain_rate(self) -> float:
        return _OVERSAMPLING * self.bandwidth_hz

    @property
    def longest_s(self) -> float:
        count = chirps.USUAL_UP + chirps.NETWORK + chirps.DOWN + self.payload_symbols
        return count * (1 << self.spreading_factor) / self.bandwidth_hz

    @classmethod
    def draw_hardware(cls, rng: np.random.Generator, rate: float) -> Hardware:
        usual = super().draw_hardware(rng, rate)
        return usual.replace(
            pull_hz=rng.uniform(-600, 600), pull_s=500e-6, droop_db=rng.uniform(0, 0.5)
        )

    def ideal(self, sender: Sender, numbers: Sequence[int]) -> Ideal:
        size = 1 << self.spreading_factor
        times = np.arange(size * _OVERSAMPLING) / _OVERSAMPLING
        opening = chirps.chirp(times, size, np.r_[[0] * chirps.USUAL_UP, _PUBLIC_NETWORK][:, None])
        down = np.resize(opening[0].conj(), round(chirps.DOWN * len(times)))
        rows = []
        for number in numbers:
            shifts = sender.payload_rng(number).integers(size, size=(self.payload_symbols, 1))
            rows.append(np.r_[opening.ravel(), down, chirps.chirp(times, size, shifts).ravel()])
        gate = faded_gate(len(rows[0]), _OVERSAMPLING)
        time_s = np.arange(len(gate)) / self.chain_rate
        gain = turn_on(time_s, sender.hardware, over_s=DROOP_S)
        return Ideal(np.array(rows) * gain * gate, gate, drive=0.4)
