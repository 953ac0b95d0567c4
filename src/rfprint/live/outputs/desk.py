"""Where the page's threads leave the owner's requests for the watch, and wait for the result."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator

from rfprint.live.state.database import Request, check_request
from rfprint.live.state.journal import Journal
from rfprint.support.supervision import PATIENCE_S


class Desk:
    """None of it goes through the disk, so it works when that is full."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._asked: deque[tuple[Request, threading.Event]] = deque()
        self._done: list[threading.Event] = []

    def ask(self, request: Request) -> None:
        """Returns once the next view will show the result."""
        check_request(self.journal.records, request)
        self._asked.append((request, done := threading.Event()))
        done.wait(PATIENCE_S)

    def requests(self) -> Iterator[Request]:
        while self._asked:
            request, done = self._asked.popleft()
            self._done.append(done)
            yield request

    def confirm(self) -> None:
        while self._done:
            self._done.pop().set()
