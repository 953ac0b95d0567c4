"""A bounded queue of samples between the thread that receives them and the one that judges."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from rfprint.io.blocks import Block, Break
from rfprint.io.guards import NONE_LOST
from rfprint.io.pace import Pace
from rfprint.io.sample_types import decode, sample_size
from rfprint.io.slips import Slips
from rfprint.support.arrays import Array
from rfprint.support.events import health
from rfprint.support.health import Health
from rfprint.support.units import format_si

# What may wait: enough to ride out a pause where samples would be lost, and little elsewhere.
_LOSSY_SAMPLES = 2**23
_LOSSLESS_SAMPLES = 2**21
_LOOK_INTERVAL_S = 0.01  # for a slip


Item: TypeAlias = Block | Break


class Feed:
    """Runs ``receive(feed)`` in a thread, and hands on what it puts in.

    When full, a ``lossy`` feed drops whole blocks, and any other makes ``receive`` wait.
    """

    def __init__(
        self,
        receive: Callable[[Feed], None],
        *,
        sample_rate: float,
        lossy: bool = False,
        center_frequency: float = math.nan,
    ) -> None:
        self.position = self.dropped_samples = self.dropped_blocks = 0
        self.backlog = 0.0  # at the last `take`, as a share of what a lossy feed can hold
        self.closed, self.health = threading.Event(), Health()
        self.sample_rate, self._center_frequency = sample_rate, center_frequency
        self._receive, self.lossy = receive, lossy
        self._changed = threading.Condition()
        self._items: list[Item] = []
        self._queued = 0
        self._ended = False
        self._failure: BaseException | None = None
        self._partial = b""
        self._slips: Slips | None = None
        self._next_look = 0.0
        self._pace = Pace(sample_rate)
        # A daemon, since a read from a silent pipe cannot be interrupted.
        self._thread = threading.Thread(target=self._run, name="rfprint-source", daemon=True)

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def close(self) -> None:
        self.closed.set()
        with self._changed:
            self._changed.notify_all()

    def take(self, timeout_s: float) -> list[Item] | None:
        """All that has come, after waiting at most so long for something. None at the end."""
        with self._changed:
            self._changed.wait_for(lambda: self._items or self._ended, timeout_s)
            self.backlog = self._queued / _LOSSY_SAMPLES * self.lossy
            items, self._items, self._queued = self._items, [], 0
            self._changed.notify_all()
            if items or not self._ended:
                return items
        if self._failure:
            raise self._failure
        return None

    def put_back(self, items: list[Item]) -> None:
        """Let the next :meth:`take` begin with these again."""
        with self._changed:
            self._items[:0] = items

    def put_bytes(self, data: bytes, format: str) -> None:
        """Take raw samples as they come off a wire, cut anywhere."""
        data = self._partial + data
        if self.position >= self._next_look:
            self._next_look = self.position + _LOOK_INTERVAL_S * self.sample_rate
            self._slips = self._slips or Slips(format)
            if excess := self._slips.excess(data):
                data = data[excess:]
                message = "The stream had slipped within a sample, and is back in step."
                self.health.stumble(health("slipped", message, dropped_bytes=excess))
                self.put(Break())
        whole = len(data) - len(data) % sample_size(format)
        self._partial = data[whole:]
        self.put_samples(memoryview(data)[:whole], format)

    def put_samples(self, data: memoryview, format: str) -> None:
        """Take whole raw samples."""
        count = len(data) // sample_size(format)
        if self.lossy:
            self._keep_pace(count)
        # Dropping comes before decoding, so that it can always keep pace with the sender.
        if self.lossy and self._queued >= _LOSSY_SAMPLES:
            self._drop(count)
        elif count:
            samples, lost = self._decoded(data, format)
            origin_s = time.time() - (self.position + count) / self.sample_rate
            self.put_block(Block(samples, self.position, origin_s, self._center_frequency, lost))

    def put_block(self, block: Block) -> None:
        self.position = block.position + len(block.samples)
        with self._changed:
            self._changed.wait_for(
                lambda: self.lossy or self._queued < _LOSSLESS_SAMPLES or self.closed.is_set()
            )
            self._queued += len(block.samples)
            self.put(block)

    def put(self, item: Item) -> None:
        with self._changed:
            self._items.append(item)
            self._changed.notify_all()

    def restart(self) -> None:
        """Say that the stream was cut here."""
        self._partial = b""
        self._pace.restart()
        self.put(Break())

    def _decoded(self, data: memoryview, format: str) -> tuple[Array, Array]:
        samples, lost = decode(data, format), NONE_LOST
        if format.lower().startswith("cf") and not np.isfinite(samples.view(np.float32)).all():
            # One NaN would stay in the noise floor for good, and a watch must outlast it.
            lost = np.flatnonzero(~np.isfinite(samples))
            samples[lost] = 0
            message = f"Some samples are not finite, so their bursts are lost; is it {format}?"
            self.health.stumble(health("bad_samples", message))
        return samples, lost + self.position

    def _drop(self, count: int) -> None:
        self.position += count
        self.dropped_samples += count
        self.dropped_blocks += 1
        message = (
            "The source is outrunning the watch, so blocks are being dropped: "
            f"{self.dropped_samples:,} samples so far."
        )
        counts = {"dropped_samples": self.dropped_samples, "dropped_blocks": self.dropped_blocks}
        self.health.stumble(health("dropped", message, **counts))

    def _keep_pace(self, count: int) -> None:
        """Only a radio sets its own pace: any other source is read as fast as it is judged."""
        self._pace.note(self.position + count, time.monotonic())
        if (rate := self._pace.other_rate) is None:
            if self.health.fault_of(self._pace):
                message = "Samples arrive at the right rate again."
                self.health.recover(self._pace, health("recovered", message, fault="wrong_rate"))
        else:
            arriving, stated = (
                format_si(r, "S/s") for r in (float(f"{rate:.3g}"), self.sample_rate)
            )
            message = (
                f"Samples arrive at {arriving}, not {stated}, so verdicts cannot be trusted. If "
                "the source sets its own rate, give that as --rate; else it is losing samples."
            )
            self.health.fail(self._pace, health("wrong_rate", message, arriving_rate=rate))

    def _run(self) -> None:
        try:
            self._receive(self)
        except BaseException as error:  # raised again in the thread that takes
            self._failure = error
        with self._changed:
            self._ended = True
            self._changed.notify_all()
