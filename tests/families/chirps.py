"""A whole signal family, as another package would write it: rising chirps that bear no address."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rfprint.signals import Family
from rfprint.signals.modulator import Ideal, Waveform, faded_gate


@dataclass(frozen=True, kw_only=True)
class Chirp(Waveform):
    sample_rate: float = 1e6
    center_frequency: float = 868e6
    gap_s: float = 5e-3

    chain_rate = 2e6
    bandwidth_hz = 125e3
    longest_s = 4e-3

    def ideal(self, sender, numbers):
        time_s = np.arange(round(self.longest_s * self.chain_rate)) / self.chain_rate
        hertz = self.bandwidth_hz * (time_s / 1e-3 % 1 - 0.5)
        gate = faded_gate(len(time_s), 8)
        chirp = gate * np.exp(2j * np.pi * np.cumsum(hertz) / self.chain_rate)
        return Ideal(np.tile(chirp, (len(numbers), 1)).astype(np.complex64), gate, drive=0.4)


class Chirps(Family):
    waveforms: ClassVar = {"chirps": Chirp}
