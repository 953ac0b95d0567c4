"""Taking what a live source has brought, a turn at a time, through the receiver."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.io.blocks import Block, Break
from rfprint.io.feed import Item
from rfprint.io.sources import Source
from rfprint.receiver import Receiver
from rfprint.support.events import Event, health

_IDLE_TURN_S = 0.1
_SHORTEST_TURN_S = 0.02  # a turn has a fixed cost, so a trickle is left to gather
_BUSY_SAMPLES = 2**20
_STALL_S = 10.0


class Turn(NamedTuple):
    """What one look at the feed brought."""

    bursts: Bursts
    events: list[Event]
    position: int  # samples so far, dropped ones included
    broken: bool  # no burst is still open
    final: bool


class Finder:
    """Paces a receiver by what its source brings. ``tap`` is given the same samples."""

    def __init__(
        self, source: Source, front_end: FrontEnd, tap: Callable[[Block | Break], None] | None
    ) -> None:
        self.stopped = False
        self._source, self._tap = source, tap
        simulated = bool(source.capture and source.capture.simulated)
        self._receiver = Receiver(source.name, source.sample_rate, front_end, simulated=simulated)
        self._next_turn_s = 0.0
        self._heard_s = math.inf

    def turn(self) -> Turn:
        """Wait briefly for samples, and find the bursts that they complete."""
        time.sleep(max(self._next_turn_s - time.monotonic(), 0))
        receiver = self._receiver
        began_s, before, final = time.monotonic(), receiver.position, self.stopped
        items = self._source.feed.take(0 if final else _IDLE_TURN_S)
        if items is None or final:
            items, final = [*(items or ()), Break()], True
        found = []
        for item in _merged(items, receiver.family.block_samples):
            if not isinstance(item, Event):
                if self._tap:
                    self._tap(item)
                found.append(receiver.push(item))
        if receiver.position - before < _BUSY_SAMPLES:
            self._next_turn_s = began_s + _SHORTEST_TURN_S
        events = [item for item in items if isinstance(item, Event)]
        if receiver.position > before:
            self._heard_s = time.monotonic()
        elif not receiver.idle and time.monotonic() - self._heard_s > _STALL_S:
            self._heard_s = math.inf
            events.append(health("stalled", f"Nothing has come from {self._source.name} lately."))
        return Turn(Bursts.concatenate(found), events, receiver.position, receiver.idle, final)


def _merged(items: list[Item], most: int) -> Iterator[Item]:
    """The same items, with each run of small blocks that follow one another joined."""
    run: list[Block] = []
    for item in [*items, None]:
        if run and not (
            isinstance(item, Block)
            and item.position == run[-1].position + len(run[-1].samples)
            and item.position + len(item.samples) - run[0].position <= most
        ):
            samples = np.concatenate([each.samples for each in run]) if run[1:] else run[0].samples
            lost = np.concatenate([each.lost for each in run])
            yield run[-1]._replace(samples=samples, position=run[0].position, lost=lost)
            run = []
        if isinstance(item, Block):
            run.append(item)
        elif item is not None:
            yield item
