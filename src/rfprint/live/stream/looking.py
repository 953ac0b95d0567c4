"""Settling which signal a stream holds, from a look at its first samples."""

from __future__ import annotations

import math
from collections.abc import Iterator
from threading import Event as Flag

import numpy as np

from rfprint.bursts import FrontEnd
from rfprint.io import Capture
from rfprint.io.blocks import Block, Break
from rfprint.io.sources import Source
from rfprint.receiver import settle_front_end
from rfprint.support.progress import log

_LOOK_SAMPLES = 2**22


def arriving(source: Source, stop: Flag, count: float = math.inf) -> Iterator[Block | Break]:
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


def first_look(
    source: Source, items: Iterator[Block | Break], stated: FrontEnd
) -> tuple[FrontEnd | None, list[Block | Break]]:
    """The settled front end, or None if no sample came; and the items that were taken for it."""
    first: list[Block | Break] = []
    for item in items:
        first.append(item)
        if isinstance(item, Block) and item.position + len(item.samples) >= _LOOK_SAMPLES:
            break
    if not (blocks := [item.samples for item in first if isinstance(item, Block)]):
        return None, first
    look = Capture.from_samples(
        np.concatenate(blocks), sample_rate=source.sample_rate, path=source.name
    )
    front_end = settle_front_end([source.capture or look], stated)
    return front_end.overridden_by(FrontEnd(gain_db=source.gain_db)), first
