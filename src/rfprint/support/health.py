"""Every fault that stands, and the news of each change. Any thread may report."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Hashable

from rfprint.support.events import Event

_LAPSE_S = 10.0  # for which a passing trouble, such as a dropped block, counts as a fault
_LONGEST_PAUSE_S = 3600.0


class Health:
    """A part has one fault at a time. It is news when it begins, changes its kind, and ends."""

    def __init__(self) -> None:
        self.checks: list[Callable[[], None]] = []  # run before each look, to find what hangs
        self._lock = threading.Lock()
        self._faults: dict[Hashable, tuple[Event, float]] = {}  # each with the time of its lapse
        self._news: list[Event] = []
        self._told_s: dict[str, tuple[float, float]] = {}  # when, and the pause after it

    @property
    def faults(self) -> dict[str, str]:
        """The message of each kind of fault that stands."""
        now_s, messages = time.monotonic(), dict[str, str]()
        with self._lock:
            for fault, lapses_s in self._faults.values():
                if now_s < lapses_s:
                    messages[fault.kind] = f"{messages.get(fault.kind, '')} {fault.message}".strip()
        return messages

    def fault_of(self, part: Hashable) -> str | None:
        """The kind of a part's fault."""
        standing = self._faults.get(part)
        return standing[0].kind if standing else None

    def fail(self, part: Hashable, fault: Event) -> None:
        with self._lock:
            if self.fault_of(part) != fault.kind:
                self._news.append(fault)
            self._faults[part] = fault, math.inf

    def recover(self, part: Hashable, news: Event | None = None) -> None:
        """End a part's fault, if it has one."""
        with self._lock:
            if self._faults.pop(part, None) and news:
                self._news.append(news)

    def stumble(self, trouble: Event) -> None:
        """Note a trouble that has no clear end."""
        with self._lock:
            self._faults["passing", trouble.kind] = trouble, time.monotonic() + _LAPSE_S
        self.tell_now_and_then(trouble)

    def tell(self, news: Event) -> None:
        with self._lock:
            self._news.append(news)

    def tell_now_and_then(self, news: Event) -> None:
        """The longer that news of one kind goes on, the less often it is told."""
        then_s, pause_s = self._told_s.get(news.kind, (-math.inf, 0.0))
        if (since_s := time.monotonic() - then_s) > pause_s:
            longer_s = min(2 * pause_s, _LONGEST_PAUSE_S)
            pause_s = longer_s if since_s < 2 * pause_s else _LAPSE_S
            self._told_s[news.kind] = time.monotonic(), pause_s
            self.tell(news)

    def news(self) -> list[Event]:
        """What has been reported since the last call."""
        for check in self.checks:
            check()
        with self._lock:
            news, self._news = self._news, []
        return news
