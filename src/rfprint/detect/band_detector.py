"""The detector that searches time and frequency.

A spectrogram gives regions. Each is channelised and parted into packets, and each packet that is
no spur, spark or rise in the noise becomes a burst.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.detect import MAX_BURST_SAMPLES, Detector, Dropped
from rfprint.detect.channelizer import MARGIN_FRAMES, PAD_FRAMES, Channel, Found
from rfprint.detect.regions import Band, Region, RegionSearch
from rfprint.detect.repeats import Packet
from rfprint.detect.rows import Burst, cut_rows
from rfprint.detect.spectrogram import BLOCK, NO_RUN, Spectrogram
from rfprint.dsp.history import History
from rfprint.dsp.spectra import is_continuous, is_signal
from rfprint.support.arrays import Array

_SILENCE_S = 0.025  # ends a run: longer than the gaps within any sensor's packet
_SETTLING_S = 0.06  # of the stream's start, which give the first floors
_LONG_SETTLING = 2**20  # samples, where a signal fills that time
_REVIEW_S = 2.0  # a run that goes on this long gives up the packets that it has so far
_ROUND_SAMPLES = 2**16  # transformed at once, which stays in the processor's cache
_TAKEN_REGION, _TAKEN_PACKET, _TAKEN_WIDE = 0.9, 0.5, 0.4  # shares that leave nothing to find

# A real band holds more sparks and rises in the noise than bursts.
_FEWEST_SAMPLES = 32
_BRIEF_S = 5e-3  # sparks and whistles are briefer, so such a burst needs more evidence
_PIECE_S = 3e-3  # what is briefer in a narrow band is a stray piece of some packet
_PIECE_GAPS = 5  # of a packet's longest: its run-up, its tail or a lone sync pulse lies nearer
_LEAST_EVIDENCE = 40.0  # SNR times the root of the independent samples; noise reaches about 10
_LEAST_BRIEF_EVIDENCE = 160.0
_CLEAR_SNR = 10.0  # a weaker signal must show keying, or it is a spur or a rise in the noise
_LONGEST_TONE_S = 0.1  # a bare carrier that lasts longer is no burst
_LEAST_SNR_DB = 0.0
_LEAST_WIDE_SNR_DB = 6.0  # the noise of a wide band rises by this much
_LEAST_CROWDED_SNR_DB = 12.0  # beside a stronger signal, what is weaker may be of its making
_MOST_MADE_DB = 20.0  # the same, beside one that clips
_OUTSHONE, _HARMONIC, _PULSES_OUTSHONE = 2, 9, 20  # times; the third harmonic is a ninth


class _Taken(NamedTuple):
    start: int
    end: int
    band: Band


class BandDetector(Detector):
    """Gives bursts in order of their starts, so one waits for any run that began before it."""

    def __init__(self, sample_rate: float, front_end: FrontEnd) -> None:
        self.dropped: list[Dropped] = []
        self._rate, self._front_end = sample_rate, front_end
        self._spectrogram = Spectrogram(sample_rate, threshold_db=front_end.threshold_db)
        self._size = size = self._spectrogram.size
        # These three count frames. Their limits keep a run within what the spectrogram holds.
        silence = max(min(_SILENCE_S * sample_rate, 2**18), (front_end.gap_s or 0) * sample_rate)
        self._silence = max(math.ceil(min(silence, 2**20) / size), 2 * BLOCK)
        self._longest = MAX_BURST_SAMPLES // size
        self._review = min(max(int(_REVIEW_S * sample_rate) // size, 2**12), self._longest)
        self._due = np.full_like(self._spectrogram.first, self._review)  # each run's next review
        self._settling = int(np.clip(_SETTLING_S * sample_rate, 2**13, _LONG_SETTLING))
        self._history, self._regions = History(), RegionSearch(self._spectrogram, self._silence)
        self.settled = 0
        self._taken: list[_Taken] = []
        self._nothing = Bursts.from_rows([], front_end=front_end)
        self._waiting: list[Burst] = []

    def push(self, block: Array) -> Bursts:
        self._history.append(block)
        if self._knows_the_noise():
            self._search(self._history.end // (BLOCK * self._size) * BLOCK)
        runs = self._spectrogram.first
        earliest = int(runs[runs != NO_RUN].min(initial=self._spectrogram.frames))
        self.settled = settled = (earliest - PAD_FRAMES - MARGIN_FRAMES) * self._size
        self._taken = [each for each in self._taken if each.end > settled]
        self._history.keep_from(settled)
        return self._released()

    def flush(self) -> Bursts:
        if self._history.end < 2 * self._size:
            return self._nothing
        self._knows_the_noise()
        self._search(self._history.end // self._size)
        for column, region in self._regions.regions(self._spectrogram.first != NO_RUN, final=True):
            self._examine(column, region, final=True)
        self.settled = math.inf
        return self._released()

    def _knows_the_noise(self) -> bool:
        """Whether enough has come to show it, as the stream may begin inside a burst."""
        unsure = not self._spectrogram.frames and self._settling < _LONG_SETTLING
        if (
            unsure
            and self._history.end >= self._settling
            and is_continuous(self._history.take(0, self._settling))
        ):
            self._settling = _LONG_SETTLING
        return self._history.end >= self._settling

    def _search(self, frames: int) -> None:
        spectrogram, size = self._spectrogram, self._size
        if not spectrogram.frames:
            spectrogram.settle(self._history.take(0, min(self._settling, self._history.end)))
        while (first := spectrogram.frames * size) < frames * size:
            samples = self._history.take(first, min(first + _ROUND_SAMPLES, frames * size))
            for ending in spectrogram.search(samples, silence=self._silence, due=self._due):
                self._due[ending] = self._review
                for column, region in self._regions.regions(ending, final=False):
                    self._examine(column, region, final=False)

    def _examine(self, column: int, region: Region, *, final: bool) -> None:
        spectrogram, size, band = self._spectrogram, self._size, region.band
        now, lately = spectrogram.frames, spectrogram.frames - self._silence
        # A wide run is mostly the splatter of bursts that were found by their own bins.
        share = _TAKEN_REGION if column < size else _TAKEN_WIDE
        if not region.going_on and self._is_taken(
            region.first * size, region.last * size, band, share
        ):
            return
        end = self._history.end if final else now * size
        channel = Channel(region, self._history, spectrogram, self._rate, end)
        found = channel.packets(self._front_end, (_BRIEF_S, _LEAST_BRIEF_EVIDENCE / 2))
        if region.going_on:  # so may its latest packets, and it begins again from those
            latest = [each for each in found if each.end > lately * size]
            unfinished = [each for each in latest if not self._is_steady(each)]
            if len(unfinished) < len(latest):
                spectrogram.take_as_floor(np.arange(band.low - 1, band.high + 2) % size)
            resumed = max(unfinished[0].region.first if unfinished else lately, region.first)
            if now - resumed < self._longest:
                found = [each for each in found if each.region.first < resumed]
                # Two repeats are seen again, to show the time scale of those still to come.
                again = [each.region.first for each in found if each.packet.on_off][-2:]
                resumed = min([resumed, *(at for at in again if 2 * (now - at) < self._longest)])
                self._regions.reopen(column, region, max(resumed, region.first))
                self._due[column] = min(now - resumed + self._review, self._longest)
        self._keep(channel, found)

    def _keep(self, channel: Channel, found: list[Found]) -> None:
        kept, dropped = [], []
        trains = [each.packet for each in found if each.packet.on_off]
        for each in found:
            if _is_piece(each.packet, trains) or each.region.is_spur(self._spectrogram):
                continue
            if self._is_taken(each.start, each.end, each.region.band, _TAKEN_PACKET):
                continue
            if reason := self._reason_to_drop(channel, each):
                dropped.append((each.start, each.end, reason))
            else:
                kept.append(each)
        for each, burst in zip(kept, cut_rows(channel, kept, found), strict=True):
            if _stands_out(burst, each, channel):
                band = replace(channel.band, peak=each.region.band.peak)
                self._taken.append(_Taken(each.start, each.end, band))
                self._waiting.append(burst)
            else:
                dropped.append((each.start, each.end, "weak"))
        # A rise in the noise falls into many pieces, and counts once.
        if any(reason == "noise" for *_, reason in dropped):
            dropped = [(min(dropped)[0], max(dropped)[1], "noise")]
        hertz = channel.band.center * self._rate, channel.band.width * self._rate
        self.dropped += [Dropped(start, end - start, *hertz, why) for start, end, why in dropped]

    def _is_taken(self, start: int, end: int, band: Band, share: float) -> bool:
        """Whether such a share of a span lies within bursts that were found in its band."""
        shared = sum(
            min(end, each.end) - max(start, each.start)
            for each in self._taken
            if each.start < end and start < each.end and band.meets(each.band)
        )
        return shared > share * (end - start)

    def _is_steady(self, found: Found) -> bool:
        return found.packet.tone and found.end - found.start > _LONGEST_TONE_S * self._rate

    def _reason_to_drop(self, channel: Channel, found: Found) -> str:
        """One word, or none for a packet that is kept."""
        band, stated, (start, end, packet, *_) = channel.band, self._front_end, found
        length_s = (end - start) / self._rate
        snr = packet.level / max(band.noise * band.width, 1e-300)
        evidence = snr * (packet.keyed * channel.step * band.width) ** 0.5
        if evidence < (_LEAST_EVIDENCE if length_s > _BRIEF_S else _LEAST_BRIEF_EVIDENCE):
            return "weak"
        if stated.threshold_db and 1 + snr < 10 ** (stated.threshold_db / 10):
            return "weak"
        if packet.noisy and (snr < _CLEAR_SNR or channel.beside(found).strongest > 1):
            return "noise"
        piece = (band.is_narrow or packet.tone) and stated.gap_s is None and length_s < _PIECE_S
        short = piece if stated.min_length_s is None else length_s < stated.min_length_s
        if short or end - start < _FEWEST_SAMPLES:
            return "short"
        faint = packet.tone and (snr < _CLEAR_SNR or channel.beside(found).strongest > _OUTSHONE)
        if faint or self._is_steady(found):
            return "carrier"
        # Without both a rise and a fall, it may be a change in the receiver's gain.
        unbounded = band.is_wide and channel.is_cut(found)
        return "noise" if unbounded and not is_signal(self._history.take(start, end)) else ""

    def _released(self) -> Bursts:
        ready = sorted(
            (each for each in self._waiting if each.position < self.settled),
            key=lambda each: each[:2],
        )
        if not ready:
            return self._nothing
        self._waiting = [each for each in self._waiting if each.position >= self.settled]
        columns = dict(zip(Burst._fields, zip(*ready, strict=True), strict=True))
        rows = columns.pop("row")
        return Bursts.from_flat(
            np.concatenate(rows),
            np.array([len(row) for row in rows]),
            front_end=self._front_end,
            sample_rate=self._rate,
            **columns,
        )


def _is_piece(packet: Packet, trains: list[Packet]) -> bool:
    """Whether it belongs to another packet: as its run-up, its tail or a lone sync pulse."""
    return not packet.on_off and (
        packet.touches
        or any(
            max(other.start - packet.end, packet.start - other.end, packet.end - packet.start)
            < _PIECE_GAPS * other.inner_gap
            for other in trains
        )
    )


def _stands_out(burst: Burst, found: Found, channel: Channel) -> bool:
    """Whether a burst is above its own margins, by enough for its surroundings."""
    band, packet, near = found.region.band, found.packet, channel.beside(found)
    # A receiver that clips makes weak signals of its own, and its DC wanders between the pulses.
    made = burst.snr_db < _MOST_MADE_DB or abs(burst.carrier_hz) < channel.rate / band.size
    if made and channel.clipped and near.strongest > _HARMONIC:
        return False
    in_pieces = burst.fault == "cut" or 2 * packet.keyed < packet.end - packet.start
    if in_pieces and not packet.on_off and burst.snr_db < _MOST_MADE_DB:
        return False
    # The margins of a collision may hold the other sender.
    over_floor = packet.level > 10 ** (_MOST_MADE_DB / 10) * band.noise * band.width
    if burst.snr_db > _LEAST_CROWDED_SNR_DB or (packet.collided and over_floor):
        return not (burst.fault == "overlapped" and near.strongest > _PULSES_OUTSHONE)
    outshone = near.strongest > (_PULSES_OUTSHONE if packet.on_off else _OUTSHONE)
    least_db = _LEAST_SNR_DB if band.is_narrow else _LEAST_WIDE_SNR_DB
    return not (outshone or burst.fault) and burst.snr_db > least_db
