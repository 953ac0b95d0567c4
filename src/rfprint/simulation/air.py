"""An endless stream, into which transmissions are put shortly before they are heard."""

from __future__ import annotations

import math
from collections import defaultdict

import numpy as np

from rfprint.simulation.channel import complex_normal
from rfprint.simulation.link import NOMINAL_LEVEL, Link
from rfprint.simulation.recording import add_within
from rfprint.support.arrays import Array


class Air:
    """``snr_db`` holds for a burst at the nominal level, against the noise of the whole band."""

    def __init__(
        self, sample_rate: float, *, snr_db: float = 22.0, seed: int = 0, first_packet: int = 0
    ) -> None:
        self.sample_rate, self.position = sample_rate, 0
        self._rng, self._noise_rms = (
            np.random.default_rng(seed),
            NOMINAL_LEVEL / 10 ** (snr_db / 20),
        )
        self._coming: list[tuple[int, Array]] = []
        self._next: dict[Link, int] = defaultdict(lambda: first_packet)

    @property
    def now_s(self) -> float:
        return self.position / self.sample_rate

    def send(self, link: Link, at_s: float, *, repeats: int = 3) -> None:
        """A radio's next packets, one idle gap apart. No two are ever the same."""
        first, waveform = self._next[link], link.waveform
        self._next[link] += repeats
        rows, _ = link.bursts(list(range(first, first + repeats)))
        for number, row in enumerate(rows, first):
            self.add(row, at_s)
            at_s += waveform.duration_s(link.sender, number) + waveform.gap_s

    def add(self, samples: Array, at_s: float) -> None:
        self._coming.append((math.ceil(at_s * self.sample_rate), samples))

    def take(self, seconds: float) -> Array:
        """The next samples."""
        start = self.position
        block: Array = self._noise_rms * complex_normal(
            self._rng, round(seconds * self.sample_rate)
        )
        self.position += len(block)
        for first, samples in self._coming:
            add_within(block, samples, first - start)
        self._coming = [(at, own) for at, own in self._coming if at + len(own) > self.position]
        return block
