"""Recorded bursts in the place of ideal ones, as the DWTWS paper made its simulated devices."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rfprint.bursts import Bursts, Window
from rfprint.dsp import align
from rfprint.signals.modulator import Ideal, Sender, Waveform, faded_gate
from rfprint.support.checks import require_between

_BANDS_A_SAMPLE = 4  # so that the amplifier's regrowth does not alias
_EDGE = 4  # in units of 1 / bandwidth: the idle time kept either side, and faded out


@dataclass(frozen=True, kw_only=True)
class Recorded(Waveform):
    """Every device sends the ``source`` bursts in turn, less their own DC and carrier.

    They keep their own noise and flaws. ``drive`` is their rms at the amplifier, or ``None``
    for a peak of one.
    """

    shares_crystal = False  # they keep the clock that they were recorded with

    source: Bursts
    drive: float | None = None

    def __post_init__(self) -> None:
        if self.drive is not None:
            require_between("drive", self.drive, 1e-6, 1)
        super().__post_init__()

    @cached_property
    def chain_rate(self) -> float:
        rate = float(self.source.sample_rate[0])
        return rate * math.ceil(_BANDS_A_SAMPLE * self.bandwidth_hz / rate)

    @cached_property
    def bandwidth_hz(self) -> float:
        return float(np.median(np.fmin(self.source.bandwidth_hz, self.source.sample_rate)))

    @cached_property
    def longest_s(self) -> float:
        return float(np.max(self.source.length / self.source.sample_rate))

    @property
    def tail_s(self) -> float:
        return _EDGE / self.bandwidth_hz

    @property
    def batch(self) -> int:
        return 1

    def duration_s(self, sender: Sender, number: int) -> float:
        index = number % len(self.source)
        return float(self.source.length[index] / self.source.sample_rate[index])

    def ideal(self, sender: Sender, numbers: Sequence[int]) -> Ideal:
        (number,) = numbers
        burst = self.source[number % len(self.source)]
        lead = math.ceil(self.tail_s * self.chain_rate)
        length = round(self.duration_s(sender, number) * self.chain_rate) + 2 * lead
        samples = align(burst, rate=self.chain_rate, window=Window(-lead, length))
        gate = faded_gate(length, lead // 2)
        samples *= gate / math.sqrt(burst.signal_power[0])
        return Ideal(samples, gate, self.drive or 1 / float(np.abs(samples).max()), lead)
