"""Signal families. Each folder holds all that is known of one, behind a :class:`Family`."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import lazy_loader

from rfprint.support.errors import require_choice
from rfprint.support.registry import Registry

if TYPE_CHECKING:
    from rfprint.bursts import Bursts
    from rfprint.signals.base import Family as Family
    from rfprint.signals.sampling import Sampler
    from rfprint.support.arrays import Array

FAMILIES = Registry(
    "signal",
    "rfprint.signals",
    {
        "wifi": "rfprint.signals.wifi.family:Wifi",
        "ble": "rfprint.signals.ble.family:Ble",
        "bpsk": "rfprint.signals.bpsk.family:Bpsk",
        "any": "rfprint.signals.keyed.family:Keyed",
    },
)
FALLBACK = "any"  # takes what no family recognises
FIRST = "wifi"  # is simulated where none is named

__getattr__, __dir__, _ = lazy_loader.attach(__name__, submod_attrs={"base": ["Family"]})


class Dropped(NamedTuple):
    """Something that a detector saw and did not take for a burst."""

    position: int
    length: int
    carrier_hz: float
    bandwidth_hz: float
    reason: str  # short, weak, noise or carrier


class Detector(ABC):
    """Finds bursts in a stream. How the stream is cut into blocks does not change them.

    It fills every column that the samples show, and ``position`` counts from the first
    sample pushed. Look-ahead and memory are bounded.
    """

    # The receiver sets both. A detector may ask the one which frames to measure, and may list in
    # the other what it passes over.
    sampler: Sampler | None = None
    dropped: list[Dropped]
    # If it gives bursts late, the position before which no further one will begin.
    settled: float = math.inf

    @abstractmethod
    def push(self, block: Array) -> Bursts:
        """Take the next complex64 samples, and return the bursts that are now complete."""

    @abstractmethod
    def flush(self) -> Bursts:
        """End the stream, and return what was still open."""


def family(name: str | None) -> Family:
    """The family that has this name, or that simulates a signal of this name."""
    if name is None or name in FAMILIES:
        return _instance(name or FALLBACK)
    senders = {signal: each for each in families() for signal in each.waveforms}
    require_choice("signal", name, dict.fromkeys([*FAMILIES, *senders]))
    return senders[name]


def families() -> list[Family]:
    return [_instance(name) for name in FAMILIES]


@cache
def _instance(name: str) -> Family:
    made: Family = FAMILIES.load(name)(name)
    return made
