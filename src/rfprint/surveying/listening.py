"""Bursts from a live source, for as long as a survey listens."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from threading import Event as Flag

from rfprint.bursts import Bursts
from rfprint.dataset.reader import InputOptions, stated_front_end
from rfprint.io.blocks import Block, Break
from rfprint.io.sources import Source
from rfprint.live.stream.labelling import Labeller
from rfprint.live.stream.looking import arriving, first_look
from rfprint.receiver import Receiver
from rfprint.support.progress import log, track


def listen(
    source: Source, seconds: float | None, options: InputOptions, stop: Flag
) -> Iterator[Bursts]:
    """A stream's bursts, until it ends, ``seconds`` of it have come, or ``stop`` is set."""
    rate, simulated = source.sample_rate, bool(source.capture and source.capture.simulated)
    labeller = Labeller(source, options)
    with closing(labeller), closing(source.feed), track("Listening", seconds) as advance:
        items = arriving(source, stop, math.inf if seconds is None else math.ceil(seconds * rate))
        front_end, first = first_look(source, items, stated_front_end(options))
        if front_end is None:
            return
        receiver = Receiver(source.name, rate, front_end, simulated=simulated)
        for item in chain(first, items, [Break()]):
            labeller.hear(item)
            yield from labeller.push(receiver.push(item), final=False)
            advance(len(item.samples) / rate if isinstance(item, Block) else 0)
        yield from labeller.push(Bursts.from_rows([]), final=True)
    for event in labeller.missed(final=True):
        log.warning("%s", event.message)
