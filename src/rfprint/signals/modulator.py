"""What radios send, before any flaw: the contract that each kind of burst meets."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, NamedTuple

import numpy as np

from rfprint.hardware.flaws import Hardware
from rfprint.support.arrays import Array
from rfprint.support.checks import require_between
from rfprint.support.errors import RfprintError

MAX_BURST_SAMPLES = 2**22


class Sender(NamedTuple):
    """A radio in one session, as far as what it sends depends on it."""

    address: str
    hardware: Hardware
    payload_rng: Callable[[int], np.random.Generator]  # from a message's number


class Ideal(NamedTuple):
    """Flawless bursts at the chain's rate."""

    samples: Array  # complex64 (bursts, samples), of unit power while keyed
    gate: Array  # one where the radio is on; broadcasts against the samples
    drive: Array | float  # scales the samples at the amplifier
    lead: int = 0  # samples before the instant that counts as the start
    other_chains: Sequence[Array] = ()  # the same bursts, as any further chains send them
    oscillator_hz: float = 0.0  # where the samples' centre lies, from the capture's


@dataclass(frozen=True, kw_only=True)
class Waveform(ABC):
    """A kind of burst, and how it is captured."""

    default_count: ClassVar[int] = 30  # bursts a session, for a sensible size on disk
    carrier_drift_ppm: ClassVar[float] = 1.0  # of its kind of oscillator, between sessions
    shares_crystal: ClassVar[bool] = True  # one crystal drives the carrier and the sample clock
    # How each preset's conditions differ from the reference fleet's.
    presets: ClassVar[Mapping[str, Mapping[str, float]]] = {
        "reference": {},
        "harsh": {"flaw_drift": 0.25},
        # As one real access point did, whose chip seems to calibrate itself at each start.
        "restarting": {"leakage_rms": 0.008, "iq_drift_db": 0.035, "iq_drift_deg": 0.23},
    }

    sample_rate: float
    center_frequency: float
    gap_s: float  # idle time between a device's bursts

    def __post_init__(self) -> None:
        require_between("center_frequency", self.center_frequency, 1, 1e12)
        require_between("sample_rate", self.sample_rate, self.bandwidth_hz, 1e10)
        require_between("gap_s", self.gap_s, 0, 3600)
        samples = self.longest_s * max(self.chain_rate, self.sample_rate)
        if samples > MAX_BURST_SAMPLES:
            raise RfprintError(
                f"a burst of {samples:.3g} samples is over the limit of {MAX_BURST_SAMPLES}; "
                "shorten it or lower the rate"
            )

    @property
    @abstractmethod
    def chain_rate(self) -> float:
        """The rate at which the transmitter's flaws are applied."""

    @property
    @abstractmethod
    def bandwidth_hz(self) -> float:
        """The band whose noise the SNR counts."""

    @property
    @abstractmethod
    def longest_s(self) -> float:
        """A bound on the duration of a burst."""

    @abstractmethod
    def ideal(self, sender: Sender, numbers: Sequence[int]) -> Ideal:
        """The bursts that have these numbers in the sender's session."""

    @classmethod
    def draw_hardware(cls, rng: np.random.Generator, rate: float) -> Hardware:
        """One radio, with each flaw uniform over its range. ``rate`` is the chain's."""
        carrier_ppm, third_order, fifth_order = draw_crystal_and_amplifier(rng)
        return Hardware(
            carrier_ppm=carrier_ppm,
            iq_gain_db=rng.uniform(-0.3, 0.3),
            iq_phase_deg=rng.uniform(-2, 2),
            leakage_dbc=rng.uniform(-45, -30),
            leakage_deg=rng.uniform(-180, 180),
            ripple_gain=rng.uniform(0.02, 0.06),
            ripple_rad=rng.uniform(-0.025, 0.025),
            phase_noise_deg=rng.uniform(0.5, 1.5),
            third_order=third_order,
            fifth_order=fifth_order,
        )

    @classmethod
    def listed_hardware(cls, preset: str, rate: float) -> list[Hardware]:
        """The radios with which a preset's fleet begins. Their carriers are still drawn."""
        return []

    def duration_s(self, sender: Sender, number: int) -> float:
        return self.longest_s

    @property
    def tail_s(self) -> float:
        """How far an ideal burst's edges reach beyond its start and end."""
        return 0.0

    @property
    def batch(self) -> int:
        """How many bursts to make at once: about as many as a processor's cache holds."""
        return max(1, int(50_000 / (self.longest_s * self.chain_rate)))

    def address(self, number: int) -> str:
        """The address that a 40-bit number stands for; empty if bursts bear none."""
        return ""

    def borne(self, sender: Sender, number: int) -> str:
        """The address in one burst."""
        return sender.address

    def check_address(self, address: str) -> None:
        pattern = re.sub("[0-9a-f]", "[0-9a-f]", self.address(0))
        if not re.fullmatch(pattern, address):
            raise RfprintError(
                f"{address!r} is no address of this signal; write it as {self.address(0xA1B2)!r}"
            )


def draw_crystal_and_amplifier(rng: np.random.Generator) -> tuple[float, complex, complex]:
    """A carrier in ppm, and third and fifth orders in the span of the DWTWS paper's."""
    carrier_ppm = rng.uniform(-10, 10)
    third_order = complex(rng.uniform(-0.24, -0.08), rng.uniform(-0.06, -0.02))
    return carrier_ppm, third_order, complex(rng.uniform(0.02, 0.03), rng.uniform(0.01, 0.03))


@lru_cache(maxsize=2)
def faded_gate(length: int, fade: int) -> Array:
    """Ones that rise from zero and fall back over ``fade`` samples."""
    from_end = np.minimum(np.arange(1, length + 1), np.arange(length, 0, -1))
    gate: Array = np.sin(np.float32(np.pi / 2) * np.minimum(from_end / fade, 1), dtype="f4") ** 2
    return gate
