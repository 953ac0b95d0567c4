"""A capture in which radios send at stated times. Samples are made only when they are read."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rfprint.dsp.phasors import rotation
from rfprint.hardware.transmitter import unbalance
from rfprint.io import Annotation, Capture, Segment, write_sigmf
from rfprint.io.capture import BLOCK_SAMPLES
from rfprint.simulation.channel import complex_normal
from rfprint.simulation.link import Link, Stream, seeded
from rfprint.support.arrays import Array
from rfprint.support.checks import require_between
from rfprint.support.files import PathLike

FIRST_SESSION_S = 1_735_732_800  # noon on 1 January 2025, UTC
DAY_S = 86_400

_NOISE_CHUNK = 2**14
_NOISE_POOL = 2**22


class Transmission(NamedTuple):
    """The truth about one burst."""

    device: str
    sender: str  # the address that it bears
    start: float  # in fractional samples, by the direct path
    length: int  # of the whole frame or packet
    carrier_hz: float
    snr_db: float


class Recording:
    """What a receiver hears. Any part can be read, in any order, and is always the same.

    ``turns`` holds (time in seconds, link). Noise, DC and clipping are set beside ``level``.
    ``key`` seeds the receiver.
    """

    def __init__(
        self,
        turns: Sequence[tuple[float, Link]],
        *,
        name: str,
        duration_s: float,
        level: float,
        snr_db: float,
        key: tuple[int, ...],
        reuse_noise: bool = False,
    ) -> None:
        require_between("the SNR in dB", snr_db, -100, math.inf)
        times_s, self._links = zip(*sorted(turns, key=lambda turn: turn[0]), strict=True)
        first: Link = self._links[0]
        waveform, conditions = first.waveform, first.conditions
        self.name, self.snr_db, self._level = name, snr_db, level
        self.sample_rate, self.center_frequency = waveform.sample_rate, waveform.center_frequency
        self.sample_count = round(duration_s * self.sample_rate)
        self.time_s = float(FIRST_SESSION_S + DAY_S * first.session)
        self._seed, self._key, self._reuse_noise = (
            first.seed,
            (*key, *first.listener.key),
            reuse_noise,
        )
        self._listener = first.listener
        self._bandwidth_hz = waveform.bandwidth_hz
        self._noise_rms = level * math.sqrt(
            10 ** (-snr_db / 10) * self.sample_rate / waveform.bandwidth_hz
        )
        self._rail = level * 10 ** (conditions.clip_db / 20)
        turn = seeded(self._seed, Stream.RECEIVER, *self._key).random(1)
        self.dc = complex(level * 10 ** (conditions.dc_db / 20) * rotation(turn)[0])

        sent: Counter[Link] = Counter()
        self._numbers, lengths = [], []
        for link in self._links:
            self._numbers.append(sent[link])
            lengths.append(waveform.duration_s(link.sender, sent[link]) * self.sample_rate)
            sent[link] += 1
        self._positions = np.rint(np.array(times_s) * self.sample_rate).astype(np.int64)
        self._lengths = np.rint(lengths).astype(np.int64)
        self._reach = max(link.reach for link in sent)
        self._ends = self._positions + self._lengths + self._reach
        self._latest_ends = np.maximum.accumulate(self._ends)
        self._unfinished: dict[int, tuple[int, Array]] = {}

    @property
    def samples(self) -> Array:
        """Every sample, as complex64. Each use makes them again."""
        return self.capture.samples

    @property
    def capture(self) -> Capture:
        """The recording as an input like any file."""
        whole = Segment(0, self.sample_count, self.center_frequency, self.time_s)
        return Capture(
            Path(self.name), "simulation", self._read, (whole,), self.sample_rate, simulated=True
        )

    def blocks(self, size: int = BLOCK_SAMPLES) -> Iterator[Array]:
        """Successive blocks of ``size`` samples, in bounded memory."""
        return self.capture.blocks(size)

    @cached_property
    def truth(self) -> list[Transmission]:
        """Every burst, in order of time."""
        truth = []
        columns = self._links, self._numbers, self._positions.tolist(), self._lengths.tolist()
        for link, number, position, length in zip(*columns, strict=True):
            chance, radio = link.chance(number), link.radio
            snr_db = self.snr_db + 20 * math.log10(link.level / self._level)
            start = position + chance.delay
            sender = link.waveform.borne(link.sender, number)
            truth.append(Transmission(radio.name, sender, start, length, chance.carrier_hz, snr_db))
        return truth

    def write(self, path: PathLike, *, format: str = "cf32") -> Path:
        """Write a SigMF pair with the truth in its annotations. Returns the metadata's path."""
        hardware = {link.radio.name: link.hardware.to_dict() for link in dict.fromkeys(self._links)}
        return write_sigmf(
            path,
            self.blocks(),
            sample_rate=self.sample_rate,
            center_frequency=self.center_frequency,
            annotations=map(self._annotation, self.truth),
            time_s=self.time_s,
            simulated=True,
            format=format,
            description="Simulated by rfprint",
            fields={
                "rfprint:seed": self._seed,
                "rfprint:hardware": hardware,
                "rfprint:receiver_hardware": self._listener.hardware.to_dict(),
            },
        )

    def _annotation(self, sent: Transmission) -> Annotation:
        carrier_hz = self.center_frequency + sent.carrier_hz
        return Annotation(
            round(sent.start),
            sent.length,
            sent.device,
            carrier_hz - self._bandwidth_hz / 2,
            carrier_hz + self._bandwidth_hz / 2,
            fields={
                "rfprint:sender": sent.sender or None,
                "rfprint:start": sent.start,
                "rfprint:carrier_hz": sent.carrier_hz,
                "rfprint:snr_db": sent.snr_db,
            },
        )

    def _read(self, start: int, count: int) -> Array:
        block, stop = np.full(count, self.dc, np.complex64), start + count
        if self._noise_rms:
            for chunk in range(start // _NOISE_CHUNK, -(-stop // _NOISE_CHUNK)):
                add_within(block, self._noise(chunk), chunk * _NOISE_CHUNK - start)
        unfinished = {}
        for turn, (first, burst) in self._bursts(start, stop):
            add_within(block, burst, first - start)
            if self._ends[turn] > stop:
                unfinished[turn] = first, burst
        self._unfinished = unfinished
        flaws = self._listener.hardware
        if flaws.iq_gain_db or flaws.iq_phase_deg:
            block = unbalance(block, gain_db=flaws.iq_gain_db, phase_deg=flaws.iq_phase_deg)
        if self._rail < math.inf:
            parts = block.view(np.float32)
            np.clip(parts, -self._rail, self._rail, out=parts)
        return block

    def _noise(self, chunk: int) -> Array:
        if self._reuse_noise:
            pool, offsets = self._noise_pool
            return pool[offsets[chunk] : offsets[chunk] + _NOISE_CHUNK]
        rng = seeded(self._seed, Stream.NOISE, *self._key, chunk)
        return complex_normal(rng, _NOISE_CHUNK) * self._noise_rms

    @cached_property
    def _noise_pool(self) -> tuple[Array, Array]:
        rng = seeded(self._seed, Stream.NOISE, *self._key)
        pool = complex_normal(rng, _NOISE_POOL + _NOISE_CHUNK) * self._noise_rms
        return pool, rng.integers(_NOISE_POOL, size=self.sample_count // _NOISE_CHUNK + 1)

    def _bursts(self, start: int, stop: int) -> Iterator[tuple[int, tuple[int, Array]]]:
        """Each turn that touches a span, with its first sample's position and its samples."""
        low = int(np.searchsorted(self._latest_ends, start, "right"))
        high = int(np.searchsorted(self._positions, stop + self._reach))
        made, wanted = self._unfinished, defaultdict(list)
        for turn in range(low, high):
            if turn in made:
                yield turn, made[turn]
            else:
                wanted[self._links[turn]].append(turn)
        for link, turns in wanted.items():
            for index in range(0, len(turns), link.waveform.batch):
                batch = turns[index : index + link.waveform.batch]
                rows, lead = link.bursts([self._numbers[turn] for turn in batch])
                skipped = max(lead - self._reach, 0)
                for turn, row in zip(batch, rows, strict=True):
                    first = int(self._positions[turn]) - lead
                    yield turn, (first + skipped, row[skipped : self._ends[turn] - first])


def add_within(block: Array, part: Array, offset: int) -> None:
    """Add what falls within ``block`` of a part that begins at ``offset``."""
    low, high = max(offset, 0), min(offset + len(part), len(block))
    if low < high:
        block[low:high] += part[low - offset : high - offset]
