"""The advertisements that a simulated Bluetooth LE radio sends."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rfprint.dsp.phasors import phasor
from rfprint.hardware.flaws import SETTLING, Hardware
from rfprint.signals.ble import gfsk, packets
from rfprint.signals.ble.packets import CHANNELS_HZ, RANDOM, SYMBOL_RATE
from rfprint.signals.modulator import Ideal, Sender, Waveform
from rfprint.support.checks import require_between, whole_number
from rfprint.support.errors import require_choice

_OVERSAMPLING = 8
_LEAD, _TAIL = 10, 2  # symbols of plain carrier before and after the bits


@dataclass(frozen=True, kw_only=True)
class Advertisement(Waveform):
    """Legacy advertising packets with random data, on one channel."""

    default_count = 60

    sample_rate: float = 4e6
    center_frequency: float = CHANNELS_HZ[37]  # the nearest channel is sent on
    gap_s: float = 150e-6
    octets: int = 20  # of the payload after the address
    pdu_type: str = "ADV_IND"
    drive: float = 0.4

    def __post_init__(self) -> None:
        whole_number("octets", self.octets, 0, packets.MAX_PAYLOAD_OCTETS - packets.ADDRESS_OCTETS)
        require_choice("PDU type", self.pdu_type, packets.PDU_TYPES)
        require_between("drive", self.drive, 0, 1)
        super().__post_init__()

    @property
    def chain_rate(self) -> float:
        return _OVERSAMPLING * SYMBOL_RATE

    @property
    def bandwidth_hz(self) -> float:
        return SYMBOL_RATE

    @property
    def longest_s(self) -> float:
        return (packets.FRAMING_SYMBOLS + 8 * (packets.ADDRESS_OCTETS + self.octets)) / SYMBOL_RATE

    @property
    def tail_s(self) -> float:
        return _LEAD / SYMBOL_RATE

    def address(self, number: int) -> str:
        # The top two bits mark a static random address, so it is no maker's.
        return f"c2:{number.to_bytes(5).hex(':')}{RANDOM}"

    def check_address(self, address: str) -> None:
        """Any public or random address will do."""
        if not packets.ADDRESS.fullmatch(address):
            super().check_address(address)

    @classmethod
    def draw_hardware(cls, rng: np.random.Generator, rate: float) -> Hardware:
        return (
            super()
            .draw_hardware(rng, rate)
            .replace(
                deviation_error=rng.uniform(-0.02, 0.02),
                filter_error=rng.uniform(-0.06, 0.06),
                pull_hz=rng.uniform(-10e3, 10e3),
                pull_s=15e-6,
                rise_s=rng.uniform(0.8e-6, 1.2e-6),
                fall_s=rng.uniform(0.8e-6, 1.2e-6),
            )
        )

    def ideal(self, sender: Sender, numbers: Sequence[int]) -> Ideal:
        flaws, step = sender.hardware, 1 / _OVERSAMPLING
        channel = min(CHANNELS_HZ, key=lambda each: abs(CHANNELS_HZ[each] - self.center_frequency))
        on_s = self.longest_s + (_LEAD + _TAIL) / SYMBOL_RATE
        count = math.ceil((on_s + SETTLING * flaws.fall_s) * self.chain_rate)
        time_s = np.arange(count) / self.chain_rate
        phase = np.stack([
            gfsk.phase_rad(
                packets.packet(
                    sender.address, sender.payload_rng(number).bytes(self.octets),
                    channel=channel, pdu_type=self.pdu_type,
                ),
                first=-float(_LEAD), step=step, count=count,
                index=gfsk.NOMINAL_INDEX * (1 + flaws.deviation_error),
                bt=gfsk.NOMINAL_BT * (1 + flaws.filter_error),
            )
            for number in numbers
        ])  # fmt: skip
        with np.errstate(divide="ignore", invalid="ignore"):
            rise, fall, pull = (
                np.nan_to_num(np.exp(-np.maximum(elapsed_s, 0) / constant_s), nan=1)
                for elapsed_s, constant_s in (
                    (time_s, flaws.rise_s),
                    (time_s - on_s, flaws.fall_s),
                    (time_s, flaws.pull_s),
                )
            )
        gate = ((1 - rise) * fall).astype(np.float32)
        phase -= 2 * np.pi * flaws.pull_hz * flaws.pull_s * pull
        return Ideal(gate * phasor(phase), gate, self.drive, lead=_LEAD * _OVERSAMPLING)
