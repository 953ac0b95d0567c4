"""Holding a stream's bursts until rtl_433 has had time to name them."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from rfprint.bursts import Bursts
from rfprint.dataset.labels import Said
from rfprint.dataset.reader import InputOptions, stated_labels
from rfprint.dataset.rtl433 import decode_capture
from rfprint.io.blocks import Block, Break
from rfprint.io.sources import Source
from rfprint.live.stream.decoder import Decoder
from rfprint.support.events import Event, health

_WAIT_S = 3.0  # rtl_433 reports a package only after its end, a buffer later


class Labeller:
    """Gives each burst the ``sender`` and ``message`` that ``labels`` or ``rtl433`` has for it."""

    def __init__(
        self, source: Source, options: InputOptions, listener: Callable[[Said], None] | None = None
    ) -> None:
        """``listener`` is given every message about this stream."""
        self._name, self._live = source.name, source.capture is None
        self._listener, self._began_s = listener, time.time()
        self.labels = stated_labels(options, growing=self._live, on_message=listener and self._tell)
        self._decoder: Decoder | None = None
        if self.labels and options.get("rtl433"):
            if source.capture:
                self.labels.add(decode_capture(source.capture))
            else:
                self._decoder = Decoder(source)
        self._held: deque[tuple[float, Bursts]] = deque()
        self._missing: set[str] = set()
        self._reported: set[str] = set()

    @property
    def first_held(self) -> int | None:
        """The position of the earliest burst that still waits."""
        return int(self._held[0][1].position.min()) if self._held else None

    def hear(self, item: Block | Break) -> None:
        """Take the samples that the receiver takes."""
        if self._decoder:
            self._decoder.push(item)

    def close(self) -> None:
        if self._decoder:
            self._decoder.close()

    def _tell(self, said: Said) -> None:
        """A log may also hold other captures' messages, and those of the time before the watch."""
        if said.tag is None:
            ours = not self._live or said.time_s > self._began_s - _WAIT_S
        else:
            ours = not said.tag or Path(self._name).absolute().parts[-len(said.tag) :] == said.tag
        if ours and self._listener:
            self._listener(said)

    def push(self, bursts: Bursts, *, final: bool) -> Iterator[Bursts]:
        """The bursts, new or held, that have their labels or have waited long enough for them."""
        if len(bursts):
            self._held.append((time.monotonic(), bursts))
        if final:
            self.close()
        if self.labels and self._live:
            self.labels.refresh()
            self.labels.add(self._decoder.program.take() if self._decoder else ())
        while self._held:
            found_s, bursts = self._held[0]
            if self.labels:
                overdue = final or not self._live or time.monotonic() - found_s > _WAIT_S
                if not (overdue or self.labels.covers(bursts)):
                    break
                bursts = self.labels.apply(bursts)
            self._held.popleft()
            yield bursts

    def forget_before(self, stream_s: float) -> None:
        if self.labels and self._live:
            # Long enough for `missed` to see a package twice.
            self.labels.forget_before(position_s=stream_s - 180, clock_s=time.time() - 600)

    def missed(self, *, final: bool) -> list[Event]:
        """One event for each sender that was without a burst at the last call too."""
        if self.labels is None or not (final or self._live):
            return []
        earlier, self._missing = self._missing, set(self.labels.missed([self._name]))
        names = sorted((self._missing if final else self._missing & earlier) - self._reported)
        self._reported.update(names)
        return [
            health(
                "no_burst", f"No burst was found for {name}, which rtl_433 decoded.", sender=name
            )
            for name in names
        ]
