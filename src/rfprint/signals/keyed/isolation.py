"""Taking one sender's band out of a stream: narrowly to time packets, and widely to keep them."""

import math
from typing import Any, NamedTuple

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.dsp import channels
from rfprint.dsp.history import History
from rfprint.dsp.levels import share_on_rails
from rfprint.signals.keyed.bands import Band, Look
from rfprint.signals.keyed.packets import Hints, Packet, find_packets
from rfprint.signals.keyed.spectrogram import Spectrogram
from rfprint.signals.keyed.synchronization import synchronize
from rfprint.support.arrays import Array

MARGIN_FRAMES = 16  # of idle, either side of a row
_EDGE_BAND_HZ = 62.5e3  # either side of the carrier: an oscillator takes some 10 µs to start
_CYCLES_A_PULSE = 16  # quicker keying has edges to match, and needs a cutoff this high
_WHOLE_BAND = 0.4  # a higher cutoff leaves nothing to filter out
_ROW_CUTOFF = 0.37  # in cycles a sample of the row, at most: the filter's skirts then fit in it
_FEWEST_ROW_SAMPLES = 64
_RAIL_SAMPLES = 2**13  # enough to tell the share that is clipped


class Found(NamedTuple):
    """A packet, with its span in samples of the stream."""

    start: int
    end: int
    band: Band
    packet: Packet
    step: int  # samples of the stream to one of the packet's

    def is_among(self, others: list["Found"]) -> bool:
        """Whether most of it lies within others, in time and frequency."""
        shared = sum(
            min(self.end, other.end) - max(self.start, other.start)
            for other in others
            if other.start < self.end and self.start < other.end and self.band.meets(other.band)
        )
        return 2 * shared > self.end - self.start


class Isolator:
    """Reads a stream up to ``end`` only, as what has come beyond that depends on its blocks."""

    def __init__(
        self, history: History, spectrogram: Spectrogram, rate: float, front_end: FrontEnd
    ) -> None:
        self.history, self.rate, self.front_end, self.end = history, rate, front_end, 0
        self._spectrogram, self._size = spectrogram, spectrogram.size

    def packets(self, band: Band, first_frame: int, last_frame: int) -> list[Found]:
        first, last = max(first_frame * self._size, 0), min(last_frame * self._size, self.end)
        cutoff = min((band.width + 1 / self._size) / 2, 0.5)
        step = int(0.5 / cutoff)
        samples = self._filtered(first, last, band, cutoff, step, self._spectrogram.dc)
        gap_s, window_s, rate = self.front_end.gap_s, self.front_end.window_s, self.rate / step
        hit = self._spectrogram.hit_frames(first_frame, last_frame, band.columns)
        packets = find_packets(
            samples,
            band.noise * 2 * cutoff,
            gap=None if gap_s is None else gap_s * rate,
            least_smoothing=int((window_s or 0) * rate) | 1,
            hints=Hints((hit * self._size - first) / step, self._size / step),
        )
        if band.is_wide:  # which hits single bins only now and then, so a run may show part of it
            begins, ends = 1 if first else 0, len(samples) - (last < self.end)
            packets = [each for each in packets if begins <= each.start and each.end <= ends]
        return [
            Found(first + each.start * step, min(first + each.end * step, last), band, each, step)
            for each in packets
        ]

    def is_cut(self, found: Found) -> bool:
        """Whether more of a packet may lie beyond the samples that there are."""
        slack = max(found.packet.inner_gap, 2) * found.step
        return found.start <= slack or found.end >= self.end - slack

    def bursts(self, found: list[tuple[Found, Look]]) -> Bursts:
        """The packets of one band, given in order, with margins that stop short of one another."""
        earliest = [0, *(each.end + each.step for each, _ in found)]
        latest = [*(each.start - each.step for each, _ in found[1:]), self.end]
        margin, cuts = MARGIN_FRAMES * self._size, []
        for (each, look), low, high in zip(found, earliest, latest, strict=False):
            first = min(max(each.start - margin, low), each.start)
            cuts.append(self._cut(each, look, first, max(min(each.end + margin, high), each.end)))
        columns = {name: [cut[name] for cut in cuts] for name in cuts[0]}
        rows, within_hz = columns.pop("row"), np.array(columns.pop("within_hz"))
        rough = Bursts.from_flat(
            np.concatenate(rows),
            np.array([len(row) for row in rows]),
            front_end=self.front_end,
            sample_rate=self.rate,
            **columns,
        )
        bursts = synchronize(rough, within_hz=within_hz)
        return bursts.replace(position=rough.position + np.ceil(bursts.start).astype(np.int64))

    def _cut(self, found: Found, look: Look, first: int, last: int) -> dict[str, Any]:
        """One row and its columns. ``clipped`` and ``dc`` are read from the raw samples."""
        band, packet = found.band, found.packet
        raw = self.history.take(first, last)
        start, end = found.start - first, found.end - first
        clipped = share_on_rails(raw[start : end : 1 + (end - start) // _RAIL_SAMPLES].copy())
        idle = np.concatenate([raw[: max(start - found.step, 0)], raw[end + found.step :]])
        dc = idle.sum() / len(idle) if len(idle) > self._size else self._spectrogram.dc
        cutoff = max(_EDGE_BAND_HZ / self.rate, band.width / channels.PASS)
        if packet.on_off:
            cutoff = max(cutoff, _CYCLES_A_PULSE / (packet.pulse * found.step))
        step = max(min(int(_ROW_CUTOFF / cutoff), (end - start) // _FEWEST_ROW_SAMPLES), 1)
        room, crowded = look.room(band, clipped=clipped > 0.01)
        overlapped = crowded or packet.touches or packet.uneven
        return {
            "row": self._filtered(first, last, band, min(cutoff, room), step, dc) + dc,
            "decimation": step,
            "position": first,
            "start": start,
            "length": end - start,
            "carrier_hz": band.center * self.rate,
            "within_hz": (band.width + 1 / self._size) * self.rate,
            "dc": dc,
            "clipped": clipped,
            "fault": "cut" if self.is_cut(found) else "overlapped" if overlapped else "",
        }

    def _filtered(
        self, first: int, last: int, band: Band, cutoff: float, step: int, dc: np.complex64
    ) -> Array:
        """Every ``step``-th sample within ``cutoff`` of a band, less DC and steady carriers."""
        if cutoff > _WHOLE_BAND:
            samples = self.history.take(first, last) - dc
        else:
            reach = channels.reach(cutoff)
            raw = self.history.take(first - reach, last + reach)
            if first < reach or last + reach > self.end:
                raw = raw.copy()
                raw[: max(reach - first, 0)] = raw[self.end - first + reach :] = dc
            samples = channels.band_pass(raw, dc, center=band.center, cutoff=cutoff, step=step)
        for line in self._spectrogram.carriers(
            band.peak, math.ceil(channels.STOP * cutoff * self._size)
        ):
            samples = channels.without_tone(samples, line * step, tolerance=step / self._size)
        return samples
