"""Taking one region's band out of a stream, and its packets out of that."""

import cmath
import math
from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from rfprint.bursts import FrontEnd
from rfprint.detect.regions import Neighbours, Region
from rfprint.detect.repeats import Packet, find_packets
from rfprint.detect.spectrogram import Spectrogram
from rfprint.detect.synchronization import MAX_SNR, Measured, measure, near, spectrum_size
from rfprint.dsp import channels
from rfprint.dsp.history import History
from rfprint.dsp.levels import MOST_CLIPPED, on_rails
from rfprint.dsp.spectra import density, frames_of, occupied_band, power_of
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

MARGIN_FRAMES = 16  # of idle, either side of a row
PAD_FRAMES = 24  # a weak signal's first hit comes this late

_EDGE_BAND_HZ = 62.5e3  # either side of the carrier: an oscillator takes some 10 µs to start
_CYCLES_A_PULSE = 16  # quicker keying has edges to match, and needs a cutoff this high
_WIDER = 1.1  # times, to be worth filtering again
_WHOLE_BAND = 0.4  # a higher cutoff leaves nothing to filter out
_ROW_CUTOFF = 0.37  # in cycles a sample of the row, at most: the filter's skirts then fit in it
_RAIL_SAMPLES = 2**11  # enough to tell the share that is clipped
_LONGEST_LAG_S = 1e-4  # over which no error of a rough carrier makes half a turn
_WIDTH_FRAMES = 32
_LEAST_IDLE = 32  # samples, to show the noise


class Burst(NamedTuple):
    """A row and its columns."""

    position: int
    carrier_hz: float
    start: float
    length: int
    bandwidth_hz: float
    noise_power: float
    snr_db: float
    clipped: float
    overload_db: float
    fault: str
    cutoff_hz: float
    swing_hz: float
    dc: complex
    decimation: int
    row: Array


class Channel:
    """A region's samples: wide enough for its rows to show edges, and narrow to time its packets.

    Nothing is mixed down. A frequency ``f`` lies at ``f * step`` modulo 1. The stream is read up
    to ``end`` only, as what has come beyond that depends on its blocks.
    """

    def __init__(
        self, region: Region, history: History, spectrogram: Spectrogram, rate: float, end: int
    ) -> None:
        self.region, self.band, self.rate = region, region.band, rate
        self._history, self._spectrogram, self._end = history, spectrogram, end
        pad, size = PAD_FRAMES + MARGIN_FRAMES, spectrogram.size
        self.first = max((region.first - pad) * size, 0)
        self._last = min((region.last + pad) * size, end)
        idle = history.take(self.first, self.first + MARGIN_FRAMES * size)
        self._dc = complex(idle.sum() / len(idle) if self.first else spectrogram.dc)
        raw = history.every(self.first, self._last, (self._last - self.first) // _RAIL_SAMPLES | 1)
        self.clipped = on_rails(raw)[0] > MOST_CLIPPED
        self._cutoff = self._width = 0.0
        self._filter(max(_EDGE_BAND_HZ / rate, self.band.width / channels.PASS))

        self._narrow_cutoff = min((self.band.width + 1 / size) / 2, 0.5)
        cutoff, self._narrow, self.step = self._narrow_cutoff * self._step, self._wide, self._step
        if cutoff < _WHOLE_BAND:
            step, center = int(0.5 / cutoff), self.band.center * self._step
            self._narrow = channels.band_pass(
                self._wide, 0j, center=center, cutoff=cutoff, step=step
            )
            self.step *= step

    def _filter(self, cutoff: float) -> None:
        """Keep ``cutoff`` either side, less DC and steady lines."""
        step, size = max(int(_ROW_CUTOFF / cutoff), 1), self.band.size
        if cutoff <= _WIDER * self._cutoff or self._cutoff > _WHOLE_BAND:
            return
        raw = self._history.take(self.first, self._last)
        if cutoff > _WHOLE_BAND:
            wide = raw - self._dc
        else:
            wide = channels.band_pass(
                raw, self._dc, center=self.band.center, cutoff=cutoff, step=step
            )
        for line in self._spectrogram.carriers(
            self.band.peak, math.ceil(channels.STOP * cutoff * size)
        ):
            wide = channels.without_tone(wide, line * step, tolerance=step / size)
        self._wide, self._step, self._cutoff = wide, step, cutoff

    def packets(self, front_end: FrontEnd, spark: tuple[float, float]) -> list[Packet]:
        """``spark`` is a length in seconds and an evidence, under both of which nothing counts."""
        size, rate, region = self.band.size, self.rate / self.step, self.region
        hit = self._spectrogram.hit_frames(region.first, region.last, self.band.columns)
        packets = find_packets(
            self._narrow,
            self.band.noise * 2 * self._narrow_cutoff,
            gap=None if front_end.gap_s is None else front_end.gap_s * rate,
            least_smoothing=int((front_end.window_s or 0) * rate) | 1,
            hits=((hit + 0.5) * size - self.first) / self.step,
            spark=(spark[0] * rate, spark[1]),
            slack=size / 2 / self.step,
        )
        # A run may show only part of a wide signal, or of a carrier that swings through its bin.
        begins = -math.inf if self.first == 0 else 0
        ends = math.inf if self._last == self._end else len(self._narrow) - 1
        margin = MARGIN_FRAMES * size / self.step
        return [
            each
            for each in packets
            if min(each.start - begins, ends - each.end) > min(each.inner_gap + 1, margin)
        ]

    def region_of(self, packet: Packet) -> Region:
        (start, end), size = self.span(packet), self.band.size
        return Region(start // size, -(-end // size), self.band)

    def neighbours(self, packet: Packet) -> Neighbours:
        return self.region_of(packet).neighbours(self._spectrogram, clipped=self.clipped)

    def span(self, packet: Packet) -> tuple[int, int]:
        """In samples of the stream."""
        return self.first + int(packet.start * self.step), self.first + int(
            packet.end * self.step
        ) + 1

    def is_cut(self, packet: Packet) -> bool:
        """Whether more of a packet may lie beyond the samples that there are."""
        (start, end), slack = self.span(packet), max(packet.inner_gap, 2) * self.step
        return start <= slack or end >= self._end - slack

    def bursts(self, kept: list[Packet], others: list[Packet]) -> list[tuple[Burst, Neighbours]]:
        """Rows whose margins stop short of one another, and those of trains of any other packet."""
        if trains := [each for each in kept if each.on_off]:
            self._filter(_CYCLES_A_PULSE / (min(each.pulse for each in trains) * self.step))
            self._width = self._width_of(max(trains, key=lambda each: each.level))
        margin, bursts = MARGIN_FRAMES * self.band.size / self.step, []
        for each in kept:
            among = others if each.on_off else kept
            at = bisect_left(among, each[:1])
            first = max(each.start - margin, among[at - 1].end + 1 if at else 0)
            last = min(
                each.end + margin, among[at + 1].start - 1 if at + 1 < len(among) else math.inf
            )
            beside = self.neighbours(each)
            bursts.append(
                (self._burst(each, min(first, each.start), max(last, each.end), beside), beside)
            )
        return bursts

    def _burst(self, packet: Packet, first: float, last: float, beside: Neighbours) -> Burst:
        step, finer, band = self._step, self.step / self._step, self.band
        offset = int(first * finer)
        row = self._wide[offset : math.ceil(last * finer) + 1]
        if narrowed := beside.room < min(self._cutoff / _WIDER, _WHOLE_BAND):
            row = channels.band_pass(
                row, 0j, center=band.center * step, cutoff=beside.room * step, step=1
            )
        bare, row = row, row + np.complex64(self._dc)
        clipped, overload_db = self._rails(packet)
        start, length = packet.start * finer - offset, (packet.end - packet.start) * finer
        if packet.on_off:  # its pulse table has all that is needed
            noise = max(
                self._noise_density(packet, first, last) * self._width, packet.level / MAX_SNR
            )
            (carrier, swing), width, dc = self._carrier(packet, bare, offset), self._width, self._dc
            snr_db = 10 * math.log10(packet.level / noise)
        else:
            rough = Measured(start, round(length), band.center * step)
            within = min((band.width + 1 / band.size) * step, 0.99)
            found = measure(row, rough, clipped=clipped, within=within)
            if 8 * found.width < within and not (band.is_narrow or packet.tone):
                # The line of a long lead-in on one tone of FSK has hidden the other.
                found = measure(
                    row, rough._replace(width=band.width * step), clipped=clipped, within=within
                )
            start, length, carrier, width, noise, snr_db, dc = found
            carrier, width, swing = _nearest_alias(carrier, step, band.center), width / step, 0
        overlapped = beside.crowd or packet.touches or packet.collided
        return Burst(
            position=self.first + offset * step + math.ceil(start * step),
            carrier_hz=carrier * self.rate,
            start=start * step,
            length=round(length * step),
            bandwidth_hz=width * self.rate,
            noise_power=noise,
            snr_db=snr_db,
            clipped=clipped,
            overload_db=overload_db,
            fault="cut" if self.is_cut(packet) else "overlapped" * overlapped,
            cutoff_hz=beside.room * self.rate if narrowed else math.nan,
            swing_hz=swing * self.rate,
            dc=dc,
            decimation=step,
            row=row,
        )

    def _carrier(self, train: Packet, row: Array, offset: int) -> tuple[float, float]:
        """A train's carrier, and how far that moves from its start to its end."""
        rises, falls, half = train.rises, train.falls, len(train.rises) // 2
        early = _turn_within(self._narrow, rises[:half], falls[:half], 1)
        late = _turn_within(self._narrow, rises[half:], falls[half:], 1)
        swing = abs(cmath.phase(late * early.conjugate())) / math.pi / self.step
        carrier = _nearest_alias(cmath.phase(early + late) / math.tau, self.step, self.band.center)
        # Within a pulse the phase is coherent, so a longer lag is more exact.
        lag = int(min(train.pulse * self.step / 2, _LONGEST_LAG_S * self.rate) / self._step)
        if lag and swing * lag * self._step < 0.25:
            finer = self.step // self._step
            turn = cmath.phase(
                _turn_within(row, rises * finer - offset, falls * finer - offset, lag)
            )
            carrier = _nearest_alias(turn / math.tau, lag * self._step, carrier)
        return carrier, swing

    def _rails(self, packet: Packet) -> tuple[float, float]:
        """The share of its raw samples that is clipped, and the overload while it is keyed."""
        start, end = self.span(packet)
        step = (end - start) // _RAIL_SAMPLES | 1
        raw = self._history.every(start, end, step)
        if (rails := on_rails(raw))[0] <= MOST_CLIPPED:
            return rails
        at = np.arange(start - self.first, end - self.first, step)[: len(raw)] // self.step
        return rails[0], on_rails(raw[power_of(self._narrow[at]) > packet.level / 2])[1]

    def _width_of(self, train: Packet) -> float:
        """In cycles a sample of the stream."""
        step, finer, band = self._step, self.step // self._step, self.band
        body = self._wide[int(train.start * finer) : math.ceil(train.end * finer)]
        frames = frames_of(body, size=spectrum_size(len(body)), most=_WIDTH_FRAMES)
        spectrum = density(frames) * near(
            frames.shape[1], band.center * step, 2 * self._narrow_cutoff * step
        )
        found = occupied_band(
            spectrum, noise=band.noise / step, averages=len(frames), clipped=self.clipped
        )
        return found[1] / step

    def _noise_density(self, packet: Packet, first: float, last: float) -> float:
        """From a packet's margins, which show a rise in the noise that the floor lags behind."""
        before = self._narrow[int(first) : max(int(packet.start) - 3, 0)]
        after = self._narrow[int(packet.end) + 4 : int(last)]
        # One side may hold the next packet's lead-in, or the tail of a receiver's DC.
        powers = [
            np.vdot(side, side).real / len(side)
            for side in (before, after)
            if len(side) > _LEAST_IDLE
        ]
        return float(min(powers)) / (2 * self._narrow_cutoff) if powers else self.band.noise


def _nearest_alias(turn: float, lag: int, near: float) -> float:
    """The frequency that turns so far in ``lag`` samples, whole turns aside, and lies ``near``."""
    return (near + ((turn - near * lag + 0.5) % 1 - 0.5) / lag + 0.5) % 1 - 0.5


@kernel
def _turn_within(samples: Array, rises: Array, falls: Array, lag: int) -> complex:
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
