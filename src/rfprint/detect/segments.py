"""Rows cut from a stream as they are, over the whole band: equal segments are the plainest."""

from typing import NamedTuple

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.detect import Detector
from rfprint.detect.synchronization import synchronize
from rfprint.dsp.history import History
from rfprint.dsp.spectra import has_guard_bands, is_signal
from rfprint.support.arrays import Array


class Cut(NamedTuple):
    """A row, where it lies in the stream, and roughly where the burst lies within it."""

    row: Array
    position: int
    start: int
    length: int


class Cutter(Detector):
    """Holds the recent samples, and measures what is cut out."""

    def __init__(self, sample_rate: float, front_end: FrontEnd) -> None:
        self._sample_rate = sample_rate
        self._front_end = front_end
        self._history = History()
        self._nothing = Bursts.from_rows([], front_end=self._front_end)

    def _samples(self, seconds: float | None, default: int) -> int:
        return default if seconds is None else round(seconds * self._sample_rate)

    def _measured(self, cuts: list[Cut], *, movable: bool) -> Bursts:
        if not cuts:
            return self._nothing
        rows, position, start, length = zip(*cuts, strict=True)
        rough = Bursts.from_rows(
            rows,
            front_end=self._front_end,
            sample_rate=self._sample_rate,
            start=start,
            length=length,
        )
        bursts = synchronize(rough)
        if not movable:
            bursts = bursts.replace(start=start, length=length)
        return bursts.replace(position=np.add(position, np.ceil(bursts.start).astype(np.int64)))


class Segmenter(Cutter):
    """Equal segments, less those that hold only noise. A last short one is dropped."""

    _next = 0

    def push(self, block: Array) -> Bursts:
        size = self._samples(self._front_end.segment_s, 0)
        self._history.append(block)
        starts = range(self._next, self._history.end - size + 1, size)
        self._next += len(starts) * size
        cuts = [Cut(self._history.take(start, start + size), start, 0, size) for start in starts]
        self._history.keep_from(self._next)
        cuts = [cut for cut in cuts if is_signal(cut.row) or has_guard_bands(cut.row)]
        return self._measured(cuts, movable=False)

    def flush(self) -> Bursts:
        return self._nothing
