"""The detector that searches time and frequency.

A run of hits in the spectrogram proposes a sender. Its band is cut out of the capture and
parted into packets, and each packet that is no other signal's ghost becomes a burst.
"""

import dataclasses
import math

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.dsp.history import History
from rfprint.dsp.ranks import middle
from rfprint.dsp.spectra import is_continuous
from rfprint.signals import Detector, Dropped
from rfprint.signals.keyed.bands import Band, Look
from rfprint.signals.keyed.isolation import MARGIN_FRAMES, Found, Isolator
from rfprint.signals.keyed.sifting import (
    is_dc_drift,
    is_fragment,
    is_steady,
    reason_to_drop,
    stands_out,
)
from rfprint.signals.keyed.spectrogram import BLOCK, NO_RUN, Spectrogram
from rfprint.signals.keyed.synchronization import MAX_BURST_SAMPLES
from rfprint.support.arrays import Array

_SILENCE_S = 0.025  # ends a run: longer than the gaps within any sensor's packet
_SETTLING_S = 0.06  # of the stream's start, which give the first floors
_LONG_SETTLING = 2**20  # samples, where a signal fills that time
_REVIEW_S = 2.0  # a run that goes on this long gives up the packets that it has so far
_ROUND_SAMPLES = 2**15  # transformed at once, which stays in the processor's cache
_PAD_FRAMES = 24  # a weak signal's first hit comes this late
_FEWEST_FRAMES = 8  # fewer show only part of a band
_LEAST_ENERGY = 60.0  # in a run's hits, over its floor: no burst that is kept has less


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
        self._history = History()
        self._isolator = Isolator(self._history, self._spectrogram, sample_rate, front_end)
        self._ended = False
        self.settled = 0
        self._taken: list[Found] = []
        self._nothing = Bursts.from_rows([], front_end=front_end)
        self._waiting: list[Bursts] = []

    def push(self, block: Array) -> Bursts:
        self._history.append(block)
        if self._is_settled():
            self._search(self._history.end // (BLOCK * self._size) * BLOCK)
        runs = self._spectrogram.first
        earliest = int(runs[runs != NO_RUN].min(initial=self._spectrogram.frames))
        self.settled = settled = (earliest - _PAD_FRAMES - MARGIN_FRAMES) * self._size
        forgotten = settled - (self._silence + BLOCK) * self._size
        self._taken = [each for each in self._taken if each.end > forgotten]
        self._history.keep_from(settled - 2 * BLOCK * self._size)
        return self._released(settled)

    def flush(self) -> Bursts:
        if self._history.end < 2 * self._size:
            return self._nothing
        self._is_settled()
        self._search(self._history.end // self._size)
        self._isolator.end, self._ended = self._history.end, True
        self._end_runs(self._spectrogram.first != NO_RUN)
        return self._released(math.inf)

    def _is_settled(self) -> bool:
        """Whether enough has come to show the noise, as the stream may begin inside a burst."""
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
                self._isolator.end = spectrogram.frames * size
                self._end_runs(ending)

    def _end_runs(self, ending: Array) -> None:
        """Examine runs: those of bins before the wide ones, and the strongest first."""
        spectrogram, size = self._spectrogram, self._size
        energy, columns = spectrogram.energy, np.flatnonzero(ending).tolist()
        for column in sorted(columns, key=lambda each: (each >= size, -energy[each])):
            first, last = int(spectrogram.first[column]), int(spectrogram.last[column]) + 1
            if first == NO_RUN:
                continue
            spectrogram.first[column], self._due[column] = NO_RUN, self._review
            if band := self._band_of(column, first, last):
                self._examine(band, column, first, last)

    def _band_of(self, column: int, first: int, last: int) -> Band | None:
        """The band of the sender that a run shows, unless it is a ghost or a stronger run's."""
        spectrogram, size = self._spectrogram, self._size
        if column < size and (
            spectrogram.energy[column] < _LEAST_ENERGY * spectrogram.floor[column]
            or self._yields(column, np.array([column - 1, column + 1]) % size, first)
        ):
            return None
        look = Look(spectrogram, first, last)
        band = look.band_around(look.strongest(spectrogram.bins_of(column)))
        rivals = band.bins if column < size else band.wide_columns
        if column not in rivals or self._yields(column, rivals, first):
            return None
        return None if look.is_ripple(band) or look.is_ghost(band) else band

    def _yields(self, column: int, rivals: Array, first: int) -> bool:
        """Hand a run's span to the strongest of its open rivals, if that is stronger than it."""
        runs, energy = self._spectrogram.first, self._spectrogram.energy
        rivals = rivals[runs[rivals] != NO_RUN]
        if not len(rivals) or energy[best := rivals[energy[rivals].argmax()]] <= energy[column]:
            return False
        runs[best] = min(runs[best], first)
        return True

    def _examine(self, band: Band, column: int, first: int, last: int) -> None:
        """Take in the lesser runs of a run's band, and cut out its packets."""
        spectrogram, size = self._spectrogram, self._size
        now, lately = spectrogram.frames, spectrogram.frames - self._silence
        going_on = last > lately and not self._ended
        lesser = band.bins if column < size else band.wide_columns
        lesser = lesser[spectrogram.first[lesser] != NO_RUN]
        if not going_on:
            # One that went on for long is another sender's, unless the carrier drifted into it.
            drifted = (lesser < size) & ((lesser - band.peak + 1) % size <= 2)
            if drifted.any():
                since = Look(spectrogram, last, now).excess[lesser % size]
                drifted &= 10 * since > spectrogram.energy[column] / (last - first)
            lesser = lesser[drifted | (spectrogram.last[lesser] < last + self._silence // 2)]
        first = int(spectrogram.first[lesser].min(initial=first))
        last = int(spectrogram.last[lesser].max(initial=last - 1)) + 1
        spectrogram.first[lesser] = NO_RUN
        if not (going_on or self._ended) and now - last < self._silence // 2:
            spectrogram.first[column], spectrogram.last[column] = first, last - 1
            return

        found = self._isolator.packets(band, first - _PAD_FRAMES, last + _PAD_FRAMES)
        # Where the run goes on, so may its latest packets, and it begins again from those.
        latest = [each for each in found if going_on and each.end > lately * size]
        unfinished = [each.start for each in latest if not is_steady(each, self._rate)]
        if len(unfinished) < len(latest):
            spectrogram.take_as_floor(np.arange(band.low - 1, band.high + 2) % size)
        resumed = max(min(unfinished, default=lately * size) // size, first)
        if resumes := going_on and now - resumed < self._longest:
            found = [each for each in found if each.start < resumed * size]
            # Two repeats are seen again, to show the time scale of those still to come.
            again = [each.start // size for each in found if each.packet.on_off][-2:]
            resumed = min([resumed, *(at for at in again if 2 * (now - at) < self._longest)])
        self._keep(found, energy=float(spectrogram.energy[column]) if column < size else None)
        if resumes:
            spectrogram.first[column], spectrogram.last[column] = resumed, last - 1
            self._due[column] = min(now - resumed + self._review, self._longest)

    def _keep(self, found: list[Found], *, energy: float | None) -> None:
        """Make bursts of those packets of one run that are not dropped."""
        kept: list[tuple[Found, Look]] = []
        count = len(self.dropped)
        for packet in sorted(found, key=lambda each: -each.packet.level):
            if is_fragment(packet, found) or not (seen := self._own_band(packet, energy)):
                continue
            if reason := reason_to_drop(*seen, self._isolator):
                self._drop(seen[0], reason)
            else:
                kept.append(seen)
                self._taken.append(seen[0])
        if kept:
            kept.sort(key=lambda each: each[0].start)
            bursts = self._isolator.bursts(kept)
            clear = np.array([stands_out(*each, bursts, index) for index, each in enumerate(kept)])
            for index in np.flatnonzero(~clear):
                self._taken.remove(kept[index][0])
                self._drop(kept[index][0], "weak")
            self._waiting.append(bursts if clear.all() else bursts[clear])
        if len(pieces := self.dropped[count:]) > 1 and any(
            each.reason == "noise" for each in pieces
        ):
            # A swell of noise falls into many pieces, and counts once.
            first, last = (
                min(each.position for each in pieces),
                max(each.position + each.length for each in pieces),
            )
            self.dropped[count:] = [
                pieces[0]._replace(position=first, length=last - first, reason="noise")
            ]

    def _own_band(self, found: Found, energy: float | None) -> tuple[Found, Look] | None:
        """A packet with the band that it alone shows, unless it is not this run's to give."""
        spectrogram, size = self._spectrogram, self._size
        first, last = found.start // size, -(-found.end // size)
        look = Look(spectrogram, first, last)
        band = look.band_around(look.strongest(found.band.bins))
        if found.packet.on_off and found.band.is_narrow and band.peak not in found.band.bins:
            # Its band runs on into a stronger neighbour's, and only its repeats show where it ends.
            band = dataclasses.replace(found.band, peak=look.strongest(found.band.bins))
        hit = spectrogram.hit_columns(first, last, band.columns)
        rivals = hit[(spectrogram.first[hit] != NO_RUN) & (hit < size)]
        if energy is None:  # a wide column has none of its own, so it takes that of a usual bin
            energy = middle(look.excess[band.bins]) * (last - first)
        # A stronger run that is still open will find it, with all its repeats.
        if not len(hit) or (spectrogram.energy[rivals] > energy).any():
            return None
        narrower, wider = sorted((band, found.band), key=lambda each: each.width)
        if wider.width > 3 * narrower.width:
            if wider.is_wide:
                return None  # a sender within a swell of noise, or one bin of a wide signal
        elif last - first < _FEWEST_FRAMES and wider is found.band:
            band = dataclasses.replace(found.band, peak=band.peak)
        found = found._replace(band=band)
        if is_dc_drift(found, self._taken, within=self._silence * size):
            return None
        return None if found.is_among(self._taken) or look.is_ghost(band) else (found, look)

    def _drop(self, found: Found, reason: str) -> None:
        hertz = found.band.center * self._rate, found.band.width * self._rate
        self.dropped.append(Dropped(found.start, found.end - found.start, *hertz, reason))

    def _released(self, before: float) -> Bursts:
        """Each run's bursts stay apart until they are given, so that samples are copied once."""
        given = [self._nothing]
        waiting: list[Bursts] = []
        for bursts in self._waiting:
            ready = bursts.position < before
            if ready.all():
                given.append(bursts)
            elif not ready.any():
                waiting.append(bursts)
            else:
                given.append(bursts[ready])
                waiting.append(bursts[~ready])
        self._waiting, bursts = waiting, Bursts.concatenate(given)
        return bursts[np.lexsort((bursts.carrier_hz, bursts.position))] if given[1:] else bursts
