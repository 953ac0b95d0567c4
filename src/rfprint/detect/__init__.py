"""Finding bursts of any modulation in a stream: in time and frequency, or by power alone."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from rfprint.bursts import Bursts
    from rfprint.support.arrays import Array

MAX_BURST_SAMPLES = 2**21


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
    sampler: Any = None
    dropped: list[Dropped]
    whole_frames = False  # a row must hold all of its frame, even where only its start is needed
    proved: dict[str, None]  # addresses that a checksum has proved, latest last; outlasts a break
    # If it gives bursts late, the position before which no further one will begin.
    settled: float = math.inf

    @abstractmethod
    def push(self, block: Array) -> Bursts:
        """Take the next complex64 samples, and return the bursts that are now complete."""

    @abstractmethod
    def flush(self) -> Bursts:
        """End the stream, and return what was still open."""
