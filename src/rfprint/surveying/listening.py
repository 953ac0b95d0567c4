"""Bursts from a live source, for as long as a survey listens."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from threading import Event as Flag

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.dataset.reader import InputOptions, stated_front_end
from rfprint.io import Capture
from rfprint.io.blocks import Block, Break
from rfprint.io.sources import Source
from rfprint.live.stream.labelling import Labeller
from rfprint.receiver import Receiver, settle_front_end
from rfprint.support.progress import log, track

_LOOK_SAMPLES = 2**22  # of a stream, from which its signal is recognised


def listen(
    source: Source, seconds: float | None, options: InputOptions, stop: Flag
) -> Iterator[Bursts]:
    """A stream's bursts, until it ends, ``seconds`` of it have come, or ``stop`` is set."""
    rate, simulated = source.sample_rate, bool(source.capture and source.capture.simulated)
    labeller = Labeller(source, options)
    with closing(labeller), closing(source.feed), track("Listening", seconds) as advance:
        items = _items(source, math.inf if seconds is None else math.ceil(seconds * rate), stop)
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


def _items(source: Source, count: float, stop: Flag) -> Iterator[Block | Break]:
    """The first ``count`` samples of a stream, lost ones included."""
    source.feed.start()
    last = False
    while not last:
        last = stop.is_set()  # what has come by then is still taken
        if (items := source.feed.take(0.1)) is None:
            return
        for event in source.feed.health.news():
            log.warning("%s", event.message)
        for item in items:
            if isinstance(item, Break) or item.position + len(item.samples) < count:
                yield item
            else:
                if item.position < count:
                    yield item._replace(samples=item.samples[: int(count) - item.position])
                return
