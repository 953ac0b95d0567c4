"""Taking one region's band out of a stream, and finding its packets there."""

import cmath
import math
from typing import NamedTuple

import numpy as np

from rfprint.bursts import FrontEnd
from rfprint.detect.neighbours import Neighbours, find_neighbours
from rfprint.detect.regions import Band, Region
from rfprint.detect.repeats import Packet, find_packets
from rfprint.detect.spectrogram import Spectrogram
from rfprint.dsp import channels
from rfprint.dsp.history import History
from rfprint.dsp.levels import MOST_CLIPPED, on_rails
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

MARGIN_FRAMES = 16  # of idle, either side of a row
PAD_FRAMES = 24  # a weak signal's first hit comes this late
RAIL_SAMPLES = 2**11  # enough to tell the share that is clipped
WHOLE_BAND = 0.4  # a higher cutoff leaves nothing to filter out

_LEAD_STEPS = 16  # in which a filter fills


class Found(NamedTuple):
    """A packet, with its span in samples of the stream and its own part of the spectrogram."""

    start: int
    end: int
    packet: Packet
    region: Region
    carrier: float  # in cycles a sample; rough unless it is a train of pulses
    swing: float  # of a train's carrier, from its start to its end


class Channel:
    """A region's ``raw`` samples, and its band of them at about as many a second as it is wide.

    Nothing is mixed down. A frequency ``f`` lies at ``f * step`` modulo 1. The stream is read up
    to ``end`` only, as what has come beyond that depends on its blocks.
    """

    def __init__(
        self, region: Region, history: History, spectrogram: Spectrogram, rate: float, end: int
    ) -> None:
        self.region, self.band, self.rate = region, region.band, rate
        self.spectrogram, self._end, self._lines = spectrogram, end, spectrogram.steady_lines()
        self._beside: dict[int, Neighbours] = {}
        pad, size = PAD_FRAMES + MARGIN_FRAMES, spectrogram.size
        self.first = max((region.first - pad) * size, 0)
        self._last = min((region.last + pad) * size, end)
        self.raw = raw = history.take(self.first, self._last)
        idle = raw[: MARGIN_FRAMES * size]
        self.dc = complex(idle.sum() / len(idle) if self.first else spectrogram.dc)
        self.clipped = on_rails(raw[:: len(raw) // RAIL_SAMPLES | 1].copy())[0] > MOST_CLIPPED
        self.cutoff = min((self.band.width + 1 / size) / 2, 0.5)
        self.step = int(0.5 / self.cutoff)
        self.samples = self.filtered(0, len(raw), self.band.center, self.cutoff, self.step)

    def filtered(self, first: int, last: int, center: float, cutoff: float, step: int) -> Array:
        """Every ``step``-th of these raw samples within a band, less DC and steady carriers."""
        size, lead = self.band.size, min(first // step, _LEAD_STEPS)
        if cutoff > WHOLE_BAND:
            samples = self.raw[first:last] - np.complex64(self.dc)
        else:
            raw = self.raw[first - lead * step : last + _LEAD_STEPS * step]
            samples = channels.band_pass(raw, self.dc, center=center, cutoff=cutoff, step=step)
            samples = samples[lead : lead - (first - last) // step]
        reach = math.ceil(channels.STOP * cutoff * size)
        for line in self._lines:
            # One in the band's own peak cannot be told from the sender.
            if 1 < min((line - self.band.peak) % size, (self.band.peak - line) % size) <= reach:
                samples = channels.without_tone(samples, line / size * step, tolerance=step / size)
        return samples

    def packets(self, front_end: FrontEnd, spark: tuple[float, float]) -> list[Found]:
        """``spark`` is a length in seconds and an evidence, under both of which nothing counts."""
        size, rate, region = self.band.size, self.rate / self.step, self.region
        columns = np.append(self.band.bins, self.band.wide_columns)
        hit = self.spectrogram.hit_frames(region.first, region.last, columns)
        packets = find_packets(
            self.samples,
            self.band.noise * 2 * self.cutoff,
            gap=None if front_end.gap_s is None else front_end.gap_s * rate,
            least_smoothing=int((front_end.window_s or 0) * rate) | 1,
            hits=((hit + 0.5) * size - self.first) / self.step,
            slack=size / 2 / self.step,
            spark=(spark[0] * rate, spark[1]),
        )
        # A run may show only part of a wide signal, or of a carrier that swings through its bin.
        begins = -math.inf if self.first == 0 else 0
        ends = math.inf if self._last == self._end else len(self.samples) - 1
        margin = MARGIN_FRAMES * size / self.step
        return [
            self._located(each)
            for each in packets
            if min(each.start - begins, ends - each.end) > min(each.inner_gap + 1, margin)
        ]

    def beside(self, found: Found) -> Neighbours:
        if found.start not in self._beside:
            self._beside[found.start] = find_neighbours(
                self.spectrogram, found.region, self._lines, clipped=self.clipped
            )
        return self._beside[found.start]

    def is_cut(self, found: Found) -> bool:
        """Whether more of a packet may lie beyond the samples that there are."""
        slack = max(found.packet.inner_gap, 2) * self.step
        return found.start <= slack or found.end >= self._end - slack

    def _located(self, packet: Packet) -> Found:
        band, size, carrier, swing = self.band, self.band.size, self.band.center, 0.0
        start = self.first + int(packet.start * self.step)
        end = self.first + int(packet.end * self.step) + 1
        if packet.on_off:
            (rises, falls, _), half = packet.pulses, len(packet.pulses.rises) // 2
            early = turn_within(self.samples, rises[:half], falls[:half], 1)
            late = turn_within(self.samples, rises[half:], falls[half:], 1)
            swing = abs(cmath.phase(late * early.conjugate())) / math.pi / self.step
            carrier = nearest_alias(early + late, self.step, carrier)
            # The region may also hold its harmonics, or another sender's turn.
            reach, peak = 1 + size * (swing / 2 + 1 / (packet.pulse * self.step)), carrier * size
            if 2 * reach < band.high - band.low:
                low, high = round(peak - reach), round(peak + reach)
                band = Band(low, high, round(peak) % size, size, band.noise)
        return Found(
            start, end, packet, Region(start // size, -(-end // size), band), carrier, swing
        )


def nearest_alias(turn: complex, lag: int, near: float) -> float:
    """The frequency that makes this phasor in ``lag`` samples, and lies nearest to another."""
    apart = (cmath.phase(turn) / math.tau - near * lag + 0.5) % 1 - 0.5
    return (near + apart / lag + 0.5) % 1 - 0.5


@kernel
def turn_within(samples: Array, rises: Array, falls: Array, lag: int) -> complex:
    """A phasor of how far the phase turns in ``lag`` samples, within pulses."""
    total = 0j
    for pulse in range(len(rises)):
        part = samples[math.ceil(rises[pulse]) : int(falls[pulse]) + 1]
        later, real, imag = part[lag:], np.float32(0), np.float32(0)
        for index in range(len(later)):
            real += later[index].real * part[index].real + later[index].imag * part[index].imag
            imag += later[index].imag * part[index].real - later[index].real * part[index].imag
        total += complex(real, imag)
    return total
