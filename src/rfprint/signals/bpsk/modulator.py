"""The bursts that a simulated BPSK radio sends."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import scipy.fft

from rfprint.hardware.flaws import Hardware
from rfprint.signals.modulator import (
    Ideal,
    Sender,
    Waveform,
    draw_crystal_and_amplifier,
    faded_gate,
)
from rfprint.support.checks import require_between, whole_number


class PaperDevice(NamedTuple):
    """The DWTWS paper's parameters, which count in samples. Its a0 = l1 = 1 and b0 = 0."""

    c: float
    a1: float
    b1: float
    l3: complex
    l5: complex
    alpha: float = 4.0  # and beta

    def hardware(self, rate: float, *, carrier_ppm: float = 0.0) -> Hardware:
        """The radio that these describe when the chain runs at ``rate``."""
        return Hardware(
            carrier_ppm=carrier_ppm,
            ripple_gain=self.a1,
            ripple_rad=self.b1,
            echo_s=self.alpha / rate,
            phase_noise_deg=math.degrees(math.sqrt(self.c / (2 - self.c))),
            phase_noise_hz=-math.log1p(-self.c) * rate / (2 * math.pi),
            third_order=self.l3,
            fifth_order=self.l5,
        )


PAPER_DEVICES = (
    PaperDevice(0.01, 0.0415, 0.0228, -0.16 - 0.02j, 0.02 + 0.01j),
    PaperDevice(0.02, 0.0228, 0.0007, -0.24 - 0.03j, 0.03 + 0.01j),
    PaperDevice(0.05, 0.0622, -0.007, -0.08 - 0.06j, 0.03 + 0.03j),
)


@dataclass(frozen=True, kw_only=True)
class BpskBurst(Waveform):
    """Root-raised-cosine BPSK: fixed symbols that all devices share, then a random payload.

    A burst starts half a symbol before its first symbol's peak, and drives the amplifier to a
    peak of one.
    """

    presets: ClassVar = {**Waveform.presets, "paper": {"flaw_drift": 0.0}}
    _SAMPLES_PER_SYMBOL = 20
    _TAIL_SYMBOLS = 8

    sample_rate: float = 2.4e6
    center_frequency: float = 1e9
    gap_s: float = 4e-3
    baud: float = 120e3
    roll_off: float = 0.35
    fixed_symbols: int = 200
    payload_symbols: int = 4800
    fixed_seed: int = 0  # chooses the fixed symbols

    def __post_init__(self) -> None:
        require_between("baud", self.baud, 1, 1e9)
        require_between("roll_off", self.roll_off, 0.05, 1)
        for name in ("fixed_symbols", "payload_symbols", "fixed_seed"):
            whole_number(name, getattr(self, name), 0, 2**32)
        whole_number("the number of symbols", self._symbols, 8, 2**32)
        super().__post_init__()

    @property
    def _symbols(self) -> int:
        return self.fixed_symbols + self.payload_symbols

    @property
    def chain_rate(self) -> float:
        return self._SAMPLES_PER_SYMBOL * self.baud

    @property
    def bandwidth_hz(self) -> float:
        return self.baud * (1 + self.roll_off)

    @property
    def longest_s(self) -> float:
        return self._symbols / self.baud

    @property
    def tail_s(self) -> float:
        return self._TAIL_SYMBOLS / self.baud

    @classmethod
    def draw_hardware(cls, rng: np.random.Generator, rate: float) -> Hardware:
        """Drawn from the span of the paper's three devices."""
        carrier_ppm, third, fifth = draw_crystal_and_amplifier(rng)
        c, a1, b1 = (
            rng.uniform(0.01, 0.05),
            rng.uniform(0.0228, 0.0622),
            rng.uniform(-0.007, 0.0228),
        )
        return PaperDevice(c, a1, b1, third, fifth).hardware(rate, carrier_ppm=carrier_ppm)

    @classmethod
    def listed_hardware(cls, preset: str, rate: float) -> list[Hardware]:
        return [device.hardware(rate) for device in PAPER_DEVICES if preset == "paper"]

    def ideal(self, sender: Sender, numbers: Sequence[int]) -> Ideal:
        step, tail = self._SAMPLES_PER_SYMBOL, self._TAIL_SYMBOLS
        slots = self._symbols + 2 * tail
        symbols = np.zeros((len(numbers), scipy.fft.next_fast_len(slots)), np.float32)
        fixed = np.random.default_rng(self.fixed_seed).integers(2, size=self.fixed_symbols)
        for row, number in zip(symbols, numbers, strict=True):
            payload = sender.payload_rng(number).integers(2, size=self.payload_symbols)
            row[tail : tail + self._symbols] = 2 * np.concatenate([fixed, payload]) - 1
        # The pulse's spectrum ends below the symbol rate, so one period of the symbols' serves.
        cycles_a_symbol = np.arange(symbols.shape[1]) / symbols.shape[1]
        edge = np.clip((cycles_a_symbol - 0.5) / self.roll_off + 0.5, 0, 1)
        pulse = (step * np.cos(math.pi / 2 * edge)).astype(np.float32)
        shaped = scipy.fft.irfft(scipy.fft.fft(symbols) * pulse, step * symbols.shape[1])
        shaped = shaped[:, : slots * step]
        return Ideal(
            shaped.astype(np.complex64),
            faded_gate(slots * step, tail * step),
            1 / np.abs(shaped).max(-1, keepdims=True),
            lead=tail * step - step // 2,
        )
