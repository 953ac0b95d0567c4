"""rtl_433 beside a live stream: fed from its own thread, and started again when it fails."""

from __future__ import annotations

import time
from collections import deque

from rfprint.dataset.rtl433 import Rtl433
from rfprint.io.blocks import Block, Break
from rfprint.io.sources import Source
from rfprint.support.events import Event, health
from rfprint.support.supervision import Supervisor

_WAITING_SAMPLES = 2**23
# It takes a pause of 3 s in its input for a dead dongle, and exits. So it is ended before then.
_IDLE_S, _LOOK_S = 1.5, 0.25
_PROVEN_S = 1.0  # of samples, which is more than a pipe takes in for a process that reads none


class Decoder:
    def __init__(self, source: Source) -> None:
        self.program = Rtl433(source.sample_rate, source.format)
        self._lossy, self._rate = source.feed.lossy, source.sample_rate
        self._waiting: deque[Block | Break] = deque(maxlen=2**14)
        self._pushed = self._taken = self._fed = 0  # positions, and a count since the last failure
        self._fed_s = 0.0
        self._supervisor = Supervisor(source.feed.health, fault=_fault, recovery=_recovery)
        self._supervisor.start(self._feed, every_s=_LOOK_S)

    def push(self, item: Block | Break) -> None:
        """A source that can wait does so while rtl_433 works. Otherwise the oldest samples go."""
        while self._pushed - self._taken > _WAITING_SAMPLES and self._waiting:
            if self._lossy or self._supervisor.down:
                self._next()
            else:
                time.sleep(0.01)
        self._waiting.append(item)
        if isinstance(item, Block):
            self._pushed = item.position + len(item.samples)
        self._supervisor.wake()

    def close(self) -> None:
        """Let it finish what it has been given."""
        self._supervisor.end()
        if not self._supervisor.join():
            self.program.kill()

    def _next(self) -> Block | Break | None:
        try:
            item = self._waiting.popleft()
        except IndexError:
            return None
        if isinstance(item, Block):
            self._taken = item.position + len(item.samples)
        return item

    def _feed(self) -> None:
        supervisor, fed = self._supervisor, self._fed
        self._fed = 0
        while (item := self._next()) is not None:
            with supervisor.asking():
                self.program.push(item)
            self._fed_s = time.monotonic()
            fed += len(item.samples) if isinstance(item, Block) else 0
            if fed > _PROVEN_S * self._rate:
                supervisor.works()
        if supervisor.ending.is_set() or time.monotonic() - self._fed_s > _IDLE_S:
            with supervisor.asking():
                self.program.close()
        self._fed = fed


def _fault(cause: str) -> Event:
    message = (
        f"rtl_433 has failed ({cause}), and is being started again. Bursts are judged without "
        "their ids meanwhile."
    )
    return health("rtl_433", message)


def _recovery() -> Event:
    return health("recovered", "rtl_433 is decoding again.", fault="rtl_433")
