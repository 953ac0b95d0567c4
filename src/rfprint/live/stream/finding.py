"""Taking what a live source has brought, a turn at a time, through the receiver."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.io.blocks import Block, Break
from rfprint.io.feed import Item
from rfprint.io.sources import Source
from rfprint.receiver import Receiver
from rfprint.signals.sampling import Sampler
from rfprint.support.events import health
from rfprint.support.supervision import PATIENCE_S

_IDLE_TURN_S = 0.1
_SHORTEST_TURN_S = 0.02  # a turn has a fixed cost, so a trickle is left to gather
_BUSY_SAMPLES = 2**20
_NAMED_SENDERS = 32  # the busiest, in a report of what was only counted
# When a live source backs up, each sender's measured frames are halved, and then let grow again.
_BEHIND, _ABREAST = 0.25, 0.1
_FIRST_HZ, _LEAST_HZ, _UNLIMITED_HZ, _GROWTH = 250.0, 5.0, 20_000.0, 1.02


class Turn(NamedTuple):
    """What one look at the feed brought."""

    bursts: Bursts
    position: int  # samples so far, dropped ones included
    settled: int  # before which every transmission has been given
    broken: bool  # no burst is still open
    final: bool


class Finder:
    """Paces a receiver by what its source brings. ``tap`` is given the same samples."""

    def __init__(
        self,
        source: Source,
        front_end: FrontEnd,
        tap: Callable[[Block | Break], None] | None,
        *,
        whole_frames: bool = False,
    ) -> None:
        self.stopped = False
        self.front_end = front_end  # a change takes effect at the next turn
        self._source, self._tap, self._whole_frames = source, tap, whole_frames
        self._sampler, self.skipped_bursts = Sampler(), 0
        self._receiver = self._new_receiver()
        self._next_turn_s = 0.0
        self._heard_s = math.inf
        self._health = source.feed.health

    def _new_receiver(self) -> Receiver:
        source, self._in_use = self._source, self.front_end
        simulated = bool(source.capture and source.capture.simulated)
        return Receiver(
            source.name,
            source.sample_rate,
            self._in_use,
            simulated=simulated,
            sampler=self._sampler,
            whole_frames=self._whole_frames,
        )

    def _pace(self) -> None:
        """Only a source that would lose samples has a backlog, so no other is ever sampled."""
        rate_hz, feed = self._sampler.per_sender_hz, self._source.feed
        if feed.backlog > _BEHIND:
            rate_hz = max(min(rate_hz / 2, _FIRST_HZ), _LEAST_HZ)
        elif feed.backlog < _ABREAST:
            rate_hz = math.inf if rate_hz > _UNLIMITED_HZ else rate_hz * _GROWTH
        self._sampler.per_sender_hz = rate_hz

    def _count_skipped(self, *, final: bool) -> None:
        """News of sampling now and then while it lasts, and the whole count at the end."""
        before, self.skipped_bursts = self.skipped_bursts, self._sampler.skipped.total()
        if self.skipped_bursts == (0 if final else before):
            return
        message = (
            "The channel is too busy to measure in full, so each sender's frames are sampled: "
            f"{self.skipped_bursts:,} were only counted so far."
        )
        senders = dict(self._sampler.skipped.most_common(_NAMED_SENDERS))
        news = health("sampled", message, skipped_bursts=self.skipped_bursts, senders=senders)
        self._health.tell(news) if final else self._health.tell_now_and_then(news)

    def _stalls(self, items: list[Item]) -> bool:
        """Whether samples have just been missing for too long, and no other fault says why."""
        now_s, name = time.monotonic(), self._source.name
        name = "standard input" if name == "-" else name
        if any(isinstance(item, Block) for item in items):
            self._heard_s = now_s
            again = health("recovered", f"Samples come from {name} again.", fault="stalled")
            self._health.recover(self, again)
        self._heard_s = min(self._heard_s, now_s)  # the wait for the first counts too
        if now_s - self._heard_s < PATIENCE_S or {"stalled", "disconnected"} & {
            *self._health.faults
        }:
            return False
        self._health.fail(self, health("stalled", f"Nothing has come from {name} lately."))
        return True

    def turns(self) -> Generator[Turn, None, None]:
        """Where it pays, the next samples are searched on another core while these are judged."""
        if self._receiver.family.searches_in_parallel:
            with ThreadPoolExecutor(1) as searcher:
                coming = searcher.submit(self._turn)
                while not (turn := coming.result()).final:
                    coming = searcher.submit(self._turn)
                    yield turn
        else:
            while not (turn := self._turn()).final:
                yield turn
        yield turn

    def _turn(self) -> Turn:
        """Wait briefly for samples, and find the bursts that they complete."""
        time.sleep(max(self._next_turn_s - time.monotonic(), 0))
        receiver, found = self._receiver, []
        if self.front_end != self._in_use:
            found.append(receiver.push(Break()))
            self._receiver = self._new_receiver()
            self._receiver.position, receiver = receiver.position, self._receiver
        began_s, before, final = time.monotonic(), receiver.position, self.stopped
        items = self._source.feed.take(0 if final else _IDLE_TURN_S)
        self._pace()
        if items is not None and self._stalls(items) and self._source.feed.lossy:
            items.append(Break())  # whatever a radio sends next, it will not follow on
        if items is None or final:
            items, final = [*(items or ()), Break()], True
        for item in _merged(items, receiver.family.block_samples):
            if self._tap:
                self._tap(item)
            found.append(receiver.push(item))
        if receiver.position - before < _BUSY_SAMPLES:
            self._next_turn_s = began_s + _SHORTEST_TURN_S
        self._count_skipped(final=final)
        bursts = Bursts.concatenate(found)
        return Turn(bursts, receiver.position, receiver.settled, receiver.idle, final)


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
