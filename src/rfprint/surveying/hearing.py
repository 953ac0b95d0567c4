"""Bursts from files or a live source, set aside on disk until all have been heard."""

from __future__ import annotations

import math
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.dataset.reader import InputOptions, stated_front_end
from rfprint.io import Capture
from rfprint.io.blocks import Block, Break
from rfprint.io.sources import Source
from rfprint.live.labelling import Labeller
from rfprint.receiver import Receiver, settle_front_end
from rfprint.support.arrays import Array
from rfprint.support.events import Event
from rfprint.support.progress import log, track

_BATCH_SAMPLES = 2**22
_BATCH_BURSTS = 4096
_LOOK_SAMPLES = 2**22  # of a stream, from which its signal is recognised


class Spool:
    """Every burst's columns in memory, and its samples in a file that has no name."""

    def __init__(self, parts: Iterable[Bursts]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        columns, sizes = [], [np.empty(0, np.int64)]
        for part in parts:
            self._file.write(part.compact().samples.data)
            columns.append(part.without_samples())
            sizes.append(part.size)
        self._file.flush()
        self.columns = Bursts.concatenate(columns)
        self._size = np.concatenate(sizes)
        self._offset = np.cumsum(self._size) - self._size

    def read(self, rows: Array) -> Bursts:
        """These bursts, with their samples."""
        stored, size = np.memmap(self._file, np.complex64, "r"), self._size[rows]
        pieces = [stored[at : at + n] for at, n in zip(self._offset[rows], size, strict=True)]
        chosen = self.columns[rows]
        return Bursts.from_flat(
            np.concatenate(pieces), size, front_end=chosen.front_end, **chosen.columns
        )

    def batches(self, rows: Array) -> list[Array]:
        """The rows in order, in runs small enough to read at once."""
        cost = np.maximum(self._size[rows], _BATCH_SAMPLES // _BATCH_BURSTS)
        ends = np.flatnonzero(np.diff(np.cumsum(cost) // _BATCH_SAMPLES)) + 1
        return np.split(rows, ends) if len(rows) else []


def listen(source: Source, seconds: float | None, options: InputOptions) -> Iterator[Bursts]:
    """A stream's bursts, until it ends, ``seconds`` of it have come, or Ctrl-C."""
    rate, simulated = source.sample_rate, bool(source.capture and source.capture.simulated)
    labeller = Labeller(source, options)
    with closing(labeller), closing(source.feed), track("Listening", seconds) as advance:
        items = _items(source, math.inf if seconds is None else math.ceil(seconds * rate))
        first: list[Block | Break] = []
        for item in items:
            first.append(item)
            if isinstance(item, Block) and item.position + len(item.samples) >= _LOOK_SAMPLES:
                break
        blocks = [item.samples for item in first if isinstance(item, Block)]
        if not blocks:
            return
        look = Capture.from_samples(np.concatenate(blocks), sample_rate=rate, path=source.name)
        front_end = settle_front_end([source.capture or look], stated_front_end(options))
        front_end = front_end.overridden_by(FrontEnd(gain_db=source.gain_db))
        receiver = Receiver(source.name, rate, front_end, simulated=simulated)
        for item in chain(first, items, [Break()]):
            labeller.hear(item)
            yield from labeller.push(receiver.push(item), final=False)
            advance(len(item.samples) / rate if isinstance(item, Block) else 0)
        yield from labeller.push(Bursts.from_rows([]), final=True)
    for event in labeller.missed(final=True):
        log.warning("%s", event.message)


def _items(source: Source, count: float) -> Iterator[Block | Break]:
    """The first ``count`` samples of a stream, lost ones included."""
    source.feed.start()
    with suppress(KeyboardInterrupt):
        while (items := source.feed.take(0.1)) is not None:
            for item in items:
                if isinstance(item, Event):
                    log.warning("%s", item.message)
                elif isinstance(item, Break) or item.position + len(item.samples) < count:
                    yield item
                else:
                    if item.position < count:
                        yield item._replace(samples=item.samples[: int(count) - item.position])
                    return
