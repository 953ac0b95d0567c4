"""The one way in which a watch deals with an outside party: source, decoder, broker or disk.

Each party has a thread of its own, so none can hold up another. A failure is tried again after a
growing pause, and is one fault however often it recurs.
"""

from __future__ import annotations

import math
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rfprint.support.errors import RfprintError
from rfprint.support.events import Event
from rfprint.support.health import Health

PATIENCE_S = 10.0  # a party that takes longer over one thing has hung
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 10.0
# One that fails again so soon is flapping, and must then work for PATIENCE_S to count as well.
_RELAPSE_S = 60.0


class Refused(OSError):
    """The party is there, and will not take one thing. Other things need not wait for the pause."""


class Supervisor:
    """``fault`` makes the event for a cause, and ``recovery`` that for the fault's end."""

    def __init__(
        self, health: Health, *, fault: Callable[[str], Event], recovery: Callable[[], Event]
    ) -> None:
        self.ending = threading.Event()
        self._health, self._fault, self._recovery = health, fault, recovery
        self._wanted = threading.Event()
        self._thread: threading.Thread | None = None
        self._pause_s = self._probation_s = 0.0
        self._recovered_s = -math.inf
        self._working_since_s = self._asked_s = math.inf
        health.checks.append(self._check)

    @property
    def failing(self) -> bool:
        return self._health.fault_of(self) is not None

    @property
    def down(self) -> bool:
        """Whether it has not worked since it failed, so that waiting for it is pointless."""
        self._check()
        return self.failing and self._working_since_s == math.inf

    def start(self, attempt: Callable[[], None], *, every_s: float) -> None:
        """Make the attempt when woken and at least so often, until one last time at the end."""
        self._thread = threading.Thread(target=self.run, args=(attempt, every_s), daemon=True)
        self._thread.start()

    def run(self, attempt: Callable[[], None], every_s: float = 0.0) -> None:
        """The same, in the caller's thread. Only bad input, an ``RfprintError``, ends it early."""
        while True:
            last = self.ending.is_set()
            self._wanted.clear()
            until, wait_s = self._wanted, every_s
            try:
                attempt()
            except RfprintError:
                raise
            except Exception as error:
                self._failed(_cause(error))
                self._pause_s = min(max(2 * self._pause_s, _FIRST_PAUSE_S), _LONGEST_PAUSE_S)
                until = self._wanted if isinstance(error, Refused) else self.ending
                wait_s = self._pause_s
            if last:
                return
            until.wait(wait_s)

    def wake(self) -> None:
        self._wanted.set()

    @contextmanager
    def asking(self) -> Iterator[None]:
        """Around each call to the party, so that one that hangs is reported meanwhile."""
        self._asked_s = time.monotonic()
        try:
            yield
        finally:
            self._asked_s = math.inf

    def works(self) -> None:
        """The party has just done its job."""
        now_s = time.monotonic()
        self._working_since_s = min(self._working_since_s, now_s)
        if self.failing and now_s - self._working_since_s >= self._probation_s:
            self._recovered_s, self._pause_s = now_s, 0.0
            self._health.recover(self, self._recovery())

    def end(self) -> None:
        """Begin the last attempt."""
        self.ending.set()
        self.wake()

    def join(self, most_s: float = math.inf) -> bool:
        """Wait for it while it makes progress, and say whether it has ended."""
        deadline_s = time.monotonic() + most_s
        while self._thread and self._thread.is_alive():
            if self._hung or time.monotonic() > deadline_s:
                return False
            self._thread.join(0.1)
        return True

    @property
    def _hung(self) -> bool:
        return time.monotonic() - self._asked_s > PATIENCE_S

    def _check(self) -> None:
        if self._hung:
            self._failed(f"no answer in {PATIENCE_S:.0f} s")

    def _failed(self, cause: str) -> None:
        if not self.failing:
            self._probation_s = PATIENCE_S * (time.monotonic() - self._recovered_s < _RELAPSE_S)
        self._working_since_s = math.inf
        self._health.fail(self, self._fault(cause))


def _cause(error: Exception) -> str:
    if isinstance(error, OSError | sqlite3.Error):
        return str(getattr(error, "strerror", None) or error)
    return type(error).__name__  # whose text might quote a secret address
