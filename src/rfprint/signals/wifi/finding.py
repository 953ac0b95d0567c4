"""Searching one channel of a stream for the frames of both formats."""

import math

import numpy as np

from rfprint.bursts import Window
from rfprint.signals.wifi import despreading, search
from rfprint.signals.wifi.channels import Channel, has_room
from rfprint.signals.wifi.idle import EPOCH, IdleTracker
from rfprint.signals.wifi.preamble import RATE, SHORT_PERIOD
from rfprint.signals.wifi.search import PERIODS_AFTER, PERIODS_BEFORE
from rfprint.signals.wifi.stream import FILTER_REACH, FOUND, Stream
from rfprint.support.arrays import Array

_SPAN = 512 * EPOCH  # periods searched at once, whose sums stay in the processor's cache
_LONGEST_COPY = 64 * EPOCH  # a longer search is split where it crosses from block to block
_EXPLAINED = 10  # periods between a rise in power and the preamble that accounts for it
_EARLIEST = 6  # periods by which a frame may begin before the place that led to it
_DOUBTED_EVERY_S = 0.01  # a frame may hide another's start, so now and then its rise is kept


class ChannelSearch:
    """Searches whole epochs of a fixed grid, so that block cuts change nothing.

    Given ``idle``, it looks at the capture as it is, and feeds that tracker. Otherwise it
    filters its channel out first, which costs more.
    """

    def __init__(
        self, stream: Stream, channel: Channel, *, first: int = 0, idle: IdleTracker | None = None
    ) -> None:
        self.channel, self.heard = channel, False
        self._stream, self._idle = stream, idle
        step = stream.rate / channel.width_hz
        self._rate = RATE * step if idle else RATE  # of what is searched, at the full clock
        self.period = search.period_size(self._rate) if idle else SHORT_PERIOD * step
        self._searched = max(int(first / self.period) - _EXPLAINED, 0)  # periods
        self._rises = np.empty(0, np.int64)  # that no OFDM preamble explains
        self._doubts = bool(idle) and has_room(stream.rate, channel.width_hz)
        self._doubted = -1
        self._wait = (despreading.HEADER_END + 2 * FILTER_REACH) * stream.rate / RATE

    @property
    def settled(self) -> int:
        """The position before which nothing more will be found."""
        searched = np.min(self._rises, initial=int(self._searched * self.period))
        return int(searched - _EARLIEST * self.period)

    def advance(self, *, final: bool) -> tuple[Array, Array]:
        """The new frames as FOUND, and the new rises in power that none of them explains."""
        found = self._search(final=final)
        due = final | (self._rises + self._wait <= self._stream.end)
        rises, self._rises = self._rises[due], self._rises[~due]
        if len(rises) and self.channel.width_hz == RATE:
            spread = self._stream.dsss_preambles(rises, self.channel.offset_hz)
            found = np.concatenate([found, spread])
            rises = rises if self._doubts else self._unexplained(rises, spread)
        self.heard |= bool((found["sure"] & (found["offset_hz"] == self.channel.offset_hz)).any())
        return found, rises

    def _search(self, *, final: bool) -> Array:
        held = int(self._stream.end / self.period)
        context = PERIODS_AFTER + (0 if self._idle else math.ceil(FILTER_REACH / SHORT_PERIOD))
        ahead = held - self._searched
        last = self._searched + EPOCH * (
            -(-ahead // EPOCH) if final else (ahead - context) // EPOCH
        )
        guesses, carriers, rises = [], [], []
        while self._searched < last:
            count, first = min(_SPAN, last - self._searched), self._searched - PERIODS_BEFORE
            to_seam = int(self._stream.seam / self.period) + 1 - first
            if to_seam > 0 and count > _LONGEST_COPY:
                count = min(count, -(-to_seam // EPOCH) * EPOCH)
            samples = self._samples(first, PERIODS_BEFORE + count + PERIODS_AFTER)
            periods = search.sum_periods(samples, search.period_size(self._rate))
            if self._idle:
                self._idle.update(periods, valid=held - self._searched)
            places, cycles = search.find_candidates(
                samples,
                periods,
                sample_rate=self._rate,
                by_magnitude=self._stream.front_end.detector == "magnitude",
                opens_stream=self._searched == 0,
            )
            guesses.append((first + places) * self.period + self.period // 2)
            carriers.append(cycles * self._stream.rate / self.period)
            rises.append((first + search.find_rises(periods, self._rate)) * self.period)
            self._searched += count
        found = np.empty(0, FOUND)
        if any(map(len, guesses)):
            found = self._stream.ofdm_preambles(
                np.concatenate(guesses).astype(np.int64), np.concatenate(carriers), self.channel
            )
        if any(map(len, rises)):
            risen = np.concatenate(rises).astype(np.int64)
            kept = self._unexplained(risen, found)
            if self._doubts and len(explained := np.setdiff1d(risen, kept)):
                slots = explained // (_DOUBTED_EVERY_S * self._stream.rate)
                kept = np.union1d(kept, explained[np.diff(slots, prepend=self._doubted) > 0])
                self._doubted = slots[-1]
            self._rises = np.append(self._rises, kept)
        return found

    def _samples(self, first: int, count: int) -> Array:
        if self._idle:
            return self._stream.take(int(first * self.period), int((first + count) * self.period))
        return np.asarray(
            self._stream.tuned(
                np.array([first * self.period]),
                Window(0, count * SHORT_PERIOD),
                carrier_hz=self.channel.offset_hz,
                width_hz=self.channel.width_hz,
            )[0]
        )

    def _unexplained(self, rises: Array, found: Array) -> Array:
        starts, reach = np.sort(found["position"]), _EXPLAINED * self.period
        return np.asarray(
            rises[starts.searchsorted(rises - reach) == starts.searchsorted(rises + reach)]
        )
