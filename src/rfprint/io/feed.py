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
from rfprint.io.sample_types import decode, sample_size
from rfprint.io.slips import Slips
from rfprint.support.arrays import Array
from rfprint.support.events import Event, health

# What may wait: enough to ride out a pause where samples would be lost, and little elsewhere.
_LOSSY_SAMPLES = 2**23
_LOSSLESS_SAMPLES = 2**21
_REPORT_INTERVAL_S, _LONGEST_REPORT_INTERVAL_S = 10.0, 3600.0
_LOOK_INTERVAL_S = 0.01  # for a slip


Item: TypeAlias = Block | Break | Event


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
        self.closed = threading.Event()
        self.sample_rate, self._center_frequency = sample_rate, center_frequency
        self._receive, self._lossy = receive, lossy
        self._changed = threading.Condition()
        self._items: list[Item] = []
        self._queued = 0
        self._ended = False
        self._failure: BaseException | None = None
        self._partial = b""
        self._slips: Slips | None = None
        self._next_look = 0.0
        self._reported_s: dict[str, tuple[float, float]] = {}  # when, and the pause after it

    def start(self) -> None:
        # A daemon, since a read from a silent pipe cannot be interrupted.
        threading.Thread(target=self._run, name="rfprint-source", daemon=True).start()

    def close(self) -> None:
        self.closed.set()
        with self._changed:
            self._changed.notify_all()

    def take(self, timeout_s: float) -> list[Item] | None:
        """All that has come, after waiting at most so long for something. None at the end."""
        with self._changed:
            self._changed.wait_for(lambda: self._items or self._ended, timeout_s)
            self.backlog = self._queued / _LOSSY_SAMPLES * self._lossy
            items, self._items, self._queued = self._items, [], 0
            self._changed.notify_all()
            if items or not self._ended:
                return items
        if self._failure:
            raise self._failure
        return None

    def put_bytes(self, data: bytes, format: str) -> None:
        """Take raw samples as they come off a wire, cut anywhere."""
        data = self._partial + data
        if self.position >= self._next_look:
            self._next_look = self.position + _LOOK_INTERVAL_S * self.sample_rate
            self._slips = self._slips or Slips(format)
            if excess := self._slips.excess(data):
                data = data[excess:]
                message = "The stream had slipped within a sample, and is back in step."
                self.now_and_then("slipped", message, dropped_bytes=excess)
                self.put(Break())
        whole = len(data) - len(data) % sample_size(format)
        self._partial = data[whole:]
        self.put_samples(memoryview(data)[:whole], format)

    def put_samples(self, data: memoryview, format: str) -> None:
        """Take whole raw samples."""
        count = len(data) // sample_size(format)
        # Dropping comes before decoding, so that it can always keep pace with the sender.
        if self._lossy and self._queued >= _LOSSY_SAMPLES:
            self._drop(count)
        elif count:
            samples, lost = self._decoded(data, format)
            origin_s = time.time() - (self.position + count) / self.sample_rate
            self.put_block(Block(samples, self.position, origin_s, self._center_frequency, lost))

    def put_block(self, block: Block) -> None:
        self.position = block.position + len(block.samples)
        with self._changed:
            self._changed.wait_for(
                lambda: self._lossy or self._queued < _LOSSLESS_SAMPLES or self.closed.is_set()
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
        self.put(Break())

    def _decoded(self, data: memoryview, format: str) -> tuple[Array, Array]:
        samples, lost = decode(data, format), NONE_LOST
        if format.lower().startswith("cf") and not np.isfinite(samples.view(np.float32)).all():
            # One NaN would stay in the noise floor for good, and a watch must outlast it.
            lost = np.flatnonzero(~np.isfinite(samples))
            samples[lost] = 0
            message = f"Some samples are not finite, so their bursts are lost; is it {format}?"
            self.now_and_then("bad_samples", message)
        return samples, lost + self.position

    def _drop(self, count: int) -> None:
        self.position += count
        self.dropped_samples += count
        self.dropped_blocks += 1
        self.now_and_then(
            "dropped",
            "The source is outrunning the watch, so blocks are being dropped: "
            f"{self.dropped_samples:,} samples so far.",
            dropped_samples=self.dropped_samples,
            dropped_blocks=self.dropped_blocks,
        )

    def now_and_then(self, kind: str, message: str, **details: int) -> None:
        if self.is_news(kind):
            self.put(health(kind, message, **details))

    def is_news(self, kind: str) -> bool:
        """Whether to report a fault now: the longer that it lasts, the less often."""
        then_s, pause_s = self._reported_s.get(kind, (-math.inf, 0.0))
        if (since_s := time.monotonic() - then_s) > pause_s:
            longer_s = min(2 * pause_s, _LONGEST_REPORT_INTERVAL_S)
            pause_s = longer_s if since_s < 2 * pause_s else _REPORT_INTERVAL_S
            self._reported_s[kind] = time.monotonic(), pause_s
            return True
        return False

    def _run(self) -> None:
        try:
            self._receive(self)
        except BaseException as error:  # raised again in the thread that takes
            self._failure = error
        with self._changed:
            self._ended = True
            self._changed.notify_all()
