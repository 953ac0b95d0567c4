"""The streaming detector: search, fit, then wait for each frame's end and the receiver's DC."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rfprint.bursts import Bursts, FrontEnd, Window
from rfprint.dsp import align, clipped_share
from rfprint.dsp.history import History
from rfprint.hardware.reference import ReceiverImage
from rfprint.signals.wifi import headers, search
from rfprint.signals.wifi.fit import REACH, SEGMENT, fit_preambles
from rfprint.signals.wifi.idle import EPOCH, IdleTracker
from rfprint.signals.wifi.preamble import LENGTH, RATE, holds_channel, require_channel
from rfprint.signals.wifi.reading import read_columns
from rfprint.signals.wifi.synchronization import rows_hold_preambles
from rfprint.support.arrays import Array
from rfprint.support.errors import require_choice

if TYPE_CHECKING:
    from rfprint.io import Capture

DETECTORS = ("correlation", "magnitude")

# In samples at RATE.
_MARGIN = 40  # kept on each side of a preamble
_FILTER_REACH = 17  # what resampling needs on each side
_OVERLAP = 180  # a preamble that begins this near a frame's end does not cut it short
_LEAST_SPACING = 240  # fits closer than this are of one preamble

_SPAN = 512 * EPOCH  # periods searched at once, whose sums stay in the processor's cache
_LONGEST_COPY = 64 * EPOCH  # a longer search is split where it crosses from block to block
_ROUND = 2**21  # samples of a large block that are worked through at once

_FOUND = np.dtype(
    [
        ("position", np.int64),
        ("fraction", np.float64),
        ("carrier_hz", np.float64),
        ("snr_db", np.float64),
        ("noise_power", np.float64),
    ]
)


def calibrate(captures: Sequence[Capture], front_end: FrontEnd) -> FrontEnd:
    """Name the detector. The standard fixes all else, so the captures are not read."""
    settled = FrontEnd(signal="wifi", detector=DETECTORS[0]).overridden_by(front_end)
    require_choice("detector", str(settled.detector), DETECTORS)
    return settled


def detector(sample_rate: float, front_end: FrontEnd | None = None) -> PreambleDetector:
    """A fresh detector for a stream at 20 MS/s or more."""
    return PreambleDetector(sample_rate, calibrate([], front_end or FrontEnd()))


def has_preambles(samples: Array, sample_rate: float) -> bool:
    """Whether a stretch of samples, or a table's (rows, samples), holds 802.11 preambles."""
    if not holds_channel(sample_rate):
        return False
    if samples.ndim == 2:
        return rows_hold_preambles(Bursts.from_rows(samples, sample_rate=sample_rate))
    return detector(sample_rate).sees_preamble(samples)


class PreambleDetector:
    """Finds legacy preambles, each a burst with 2 µs of margin on either side."""

    def __init__(self, sample_rate: float, front_end: FrontEnd) -> None:
        require_channel(sample_rate)
        self._rate, self._front_end = float(sample_rate), front_end
        self._step = self._rate / RATE
        self._period = search.period_size(self._rate)
        self._history, self._idle = History(), IdleTracker()
        self._image = ReceiverImage()
        self._searched = 0  # periods
        self._last_position = -math.inf
        self._waiting = np.empty(0, _FOUND)
        self._nothing = Bursts.from_rows([], front_end=front_end)

    def push(self, block: Array) -> Bursts:
        """Take the next complex64 samples, and return the bursts that are now complete."""
        parts = [self._nothing]
        for first in range(0, len(block), _ROUND):
            self._history.append(block[first : first + _ROUND])
            parts.append(self._advance(final=False))
        return Bursts.concatenate(parts)

    def flush(self) -> Bursts:
        """End the stream, and return what was still open."""
        return self._advance(final=True)

    def sees_preamble(self, samples: Array) -> bool:
        """Whether ``samples``, taken as a whole stream, hold a preamble. No frame is read."""
        for first in range(0, len(samples), _ROUND):
            self._history.append(samples[first : first + _ROUND])
            self._search(final=first + _ROUND >= len(samples))
            if len(self._waiting):
                return True
        return False

    def _advance(self, *, final: bool) -> Bursts:
        searched = self._searched
        self._search(final=final)
        bursts = self._release(final=final) if final or self._searched > searched else self._nothing
        needed = (self._searched - search.PERIODS_BEFORE) * self._period
        if len(self._waiting):
            needed = min(needed, self._waiting["position"][0] - self._samples(_MARGIN))
        self._history.keep_from(needed)
        self._idle.keep_from(needed // self._period)
        return bursts

    def _samples(self, count_at_20: float) -> int:
        return round(count_at_20 * self._step)

    def _search(self, *, final: bool) -> None:
        """Search whole epochs of a fixed grid, so that block cuts change nothing."""
        held = self._history.end // self._period
        epochs = -(-held // EPOCH) if final else (held - search.PERIODS_AFTER) // EPOCH
        positions, carriers = [], []
        while self._searched < epochs * EPOCH:
            count = min(_SPAN, epochs * EPOCH - self._searched)
            first = self._searched - search.PERIODS_BEFORE
            to_seam = self._history.seam // self._period + 1 - first
            if to_seam > 0 and count > _LONGEST_COPY:
                count = min(count, -(-to_seam // EPOCH) * EPOCH)
            last = self._searched + count + search.PERIODS_AFTER
            samples = self._history.take(first * self._period, last * self._period)
            periods = search.sum_periods(samples, self._period)
            self._idle.update(periods, valid=held - self._searched)
            found, turns = search.find_candidates(
                samples,
                periods,
                sample_rate=self._rate,
                by_magnitude=self._front_end.detector == "magnitude",
                opens_stream=self._searched == 0,
            )
            if len(found):
                positions.append((first + found) * self._period + self._period // 2)
                carriers.append(turns * self._rate / self._period)
            self._searched += count
        if positions:
            self._examine(np.concatenate(positions), np.concatenate(carriers))

    def _examine(self, guesses: Array, carrier_hz: Array) -> None:
        """Fit each candidate, and queue those that prove to be preambles."""
        if self._rate == RATE:
            rows = [self._history.take(at - REACH, at - REACH + SEGMENT) for at in guesses.tolist()]
            segments = np.concatenate(rows).reshape(-1, SEGMENT)
        else:
            before = self._samples(REACH + _FILTER_REACH)
            cut = self._cut(guesses, before=before, after=before + self._samples(LENGTH))
            segments = align(cut, rate=RATE, window=Window(-REACH, SEGMENT))
        fit = fit_preambles(
            segments,
            carrier_hz=carrier_hz,
            first=np.ceil(REACH - guesses / self._step),
            last=REACH + (self._history.end - guesses) / self._step,
        )
        offset = fit.start * self._step
        found = np.empty(len(guesses), _FOUND)
        found["position"] = guesses + np.round(offset).astype(np.int64)
        found["fraction"] = offset - np.round(offset)
        for name in ("carrier_hz", "snr_db", "noise_power"):
            found[name] = getattr(fit, name)
        # The stream's ends may cut a preamble: one that lost more than its edge is dropped.
        slack = self._samples(8)
        position = found["position"]
        whole = (position >= -slack) & (
            position + self._samples(LENGTH) <= self._history.end + slack
        )
        kept = []
        for index in np.flatnonzero(fit.plausible & whole):
            if position[index] - self._last_position >= _LEAST_SPACING * self._step:
                self._last_position = position[index]
                kept.append(index)
        self._waiting = np.concatenate([self._waiting, found[kept]])

    def _cut(
        self, positions: Array, *, before: int, after: Array | int, **columns: Array
    ) -> Bursts:
        """Rows around ``positions``, as far as the stream holds them."""
        firsts = np.maximum(positions - before, 0)
        lasts = np.maximum(np.minimum(positions + after, self._history.end), firsts)
        rows = list(map(self._history.take, firsts.tolist(), lasts.tolist()))
        return Bursts.from_rows(
            rows,
            front_end=self._front_end,
            sample_rate=self._rate,
            start=positions - firsts,
            **columns,
        )

    def _release(self, *, final: bool) -> Bursts:
        """The waiting bursts, in order, up to the first that needs more of the stream."""
        waiting = self._waiting
        if not len(waiting):
            return self._nothing
        dc, ready = self._idle.dc(
            waiting["position"] // self._period,
            noise_power=waiting["noise_power"] * self._step,
            final=final,
        )
        if not final:
            header_end = waiting["position"] + self._samples(headers.HEADER_END + _FILTER_REACH)
            ready &= header_end <= self._history.end
        read = self._read(dc[: _leading(ready)], final=final)
        count = len(read.get("sender", ()))
        if not count:
            return self._nothing
        done, self._waiting = waiting[:count], waiting[count:]
        margin, length = self._samples(_MARGIN), self._samples(LENGTH)
        rows = self._rows(done, dc[:count], before=margin, after=length + margin)
        bursts = rows.replace(
            start=rows.start + done["fraction"],
            length=np.minimum(length, rows.size - rows.start),
            position=np.maximum(done["position"], 0),
            bandwidth_hz=RATE,
            noise_power=done["noise_power"],
            **read,
        )
        return bursts.replace(clipped=clipped_share(bursts))

    def _read(self, dc: Array, *, final: bool) -> dict[str, Any]:
        """The senders of the first waiting bursts that have a ``dc``, while their frames are over.

        The next preamble ends a frame, so a false length delays nothing that follows.
        """
        if not len(dc):
            return {}
        found = self._waiting[: len(dc)]
        after = self._samples(headers.HEADER_END + _FILTER_REACH)
        known = headers.read_headers(self._rows(found, dc, before=0, after=after))
        length = np.ceil((headers.frame_length(known) + _FILTER_REACH) * self._step).astype(int)
        gaps = np.diff(self._waiting["position"], append=np.iinfo(np.int64).max // 2)[: len(dc)]
        interrupted = gaps < length - self._samples(_OVERLAP)
        over = found["position"] + length <= self._searched * self._period
        count = _leading(interrupted | over | final)
        length = np.where(interrupted, gaps, length)[:count]
        rows = self._rows(found[:count], dc[:count], before=0, after=length)
        return read_columns(rows, known[:count], self._image)

    def _rows(self, found: Array, dc: Array, *, before: int, after: Array | int) -> Bursts:
        columns = {"carrier_hz": found["carrier_hz"], "snr_db": found["snr_db"], "dc": dc}
        return self._cut(found["position"], before=before, after=after, **columns)


def _leading(flags: Array) -> int:
    """How many flags are set before the first that is not."""
    return len(flags) if flags.all() else int(flags.argmin())
