"""Sending events on, in order and at least once, without ever holding the watch up."""

from __future__ import annotations

import hashlib
import json
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from urllib.parse import SplitResult, urlsplit

from rfprint.live.state.overview import Overview
from rfprint.live.state.store import MOST_EVENTS, Entry, Progress, Store
from rfprint.support.errors import RfprintError
from rfprint.support.events import Event, health
from rfprint.support.health import Health
from rfprint.support.supervision import Refused, Supervisor

_LOOK_S = 1.0
_MOST_REFUSED = 1000


class Target:
    """Somewhere to send events. A failure is an ``OSError`` that is safe to show."""

    def __init__(self, name: str, address: str) -> None:
        self.name = name
        self.key = f"{name} {hashlib.sha256(address.encode()).hexdigest()[:8]}"

    def prepare(self, overview: Callable[[], Overview]) -> None:
        """Called before each round of sending."""

    def send(self, line: str) -> None:
        """Raises ``Refused`` where it will not take this event, and may take the next."""
        raise NotImplementedError

    def close(self) -> None:
        pass


class UrlTarget(Target):
    def __init__(self, option: str, url: str, schemes: tuple[str, ...], secret: str) -> None:
        self.url = _checked(option, url, schemes, secret)
        # Many services keep their key in the path, so that is never shown or stored either.
        super().__init__(f"{self.url.scheme}://{self.url.netloc.rpartition('@')[2]}", url)


def _checked(option: str, url: str, schemes: tuple[str, ...], secret: str) -> SplitResult:
    parts = None
    with suppress(ValueError):
        parts = urlsplit(url)
        sound = parts.port != 0 and (parts.hostname or "").encode("idna") and url.isascii()
        if sound and parts.scheme in schemes and url.isprintable() and " " not in url:
            if parts.password is None:
                return parts
            parts = parts._replace(scheme="secret")
    if parts and parts.scheme == "secret":
        raise RfprintError(f"others can read a password in {option}; put it in {secret} instead")
    raise RfprintError(f"what follows {option} is no address; write {schemes[0]}://HOST/PATH")


class DeliveryWorker:
    """Takes one target through the events. They wait in memory, so a full disk stops none."""

    def __init__(
        self, target: Target, store: Store, health: Health, overview: Callable[[], Overview]
    ) -> None:
        self.target, self._overview = target, overview
        fresh, refused = store.owed(target.key)
        self._fresh, self._refused = deque(fresh, MOST_EVENTS), deque(refused, _MOST_REFUSED)
        self._note_progress(fresh[0].number - 1 if fresh else store.last_event)
        store.progress[target.key] = lambda: self._progress
        self._refusal: Refused | None = None  # of the last event that was offered
        self.supervisor = Supervisor(health, fault=self._fault, recovery=self._recovery)

    @property
    def owes(self) -> bool:
        return bool(self._fresh or self._refused)

    def start(self) -> None:
        self.supervisor.start(self._deliver, every_s=_LOOK_S)

    def offer(self, entries: Iterable[Entry]) -> None:
        self._fresh += entries
        self.supervisor.wake()

    def _deliver(self) -> None:
        """A refused alarm is set aside and tried again, so that it holds up no later one."""
        unprepared = None
        try:
            with self.supervisor.asking():
                self.target.prepare(self._overview)
        except Refused as refusal:
            unprepared = refusal
        while self._fresh:
            entry = self._fresh[0]
            if not self._taken(entry) and json.loads(entry.line)["event"] == "alarm":
                self._refused.append(entry)
            self._fresh.popleft()
            self._note_progress(entry.number)
        while self._refused and self._taken(self._refused[0]):
            self._refused.popleft()
            self._note_progress(self._progress[0])
        self._refused.rotate(-1)
        if failure := unprepared or self._refusal:
            raise Refused(*failure.args)
        self.supervisor.works()

    def _taken(self, entry: Entry) -> bool:
        try:
            with self.supervisor.asking():
                self.target.send(entry.line)
        except Refused as refusal:
            self._refusal = refusal
            return False
        self._refusal = None
        return True

    def _note_progress(self, last: int) -> None:
        self._progress: Progress = last, sorted(each.number for each in self._refused)

    def _fault(self, cause: str) -> Event:
        message = f"Events are not reaching {self.target.name} ({cause}); alarms are kept for it."
        return health("undelivered", message, target=self.target.name)

    def _recovery(self) -> Event:
        name = self.target.name
        return health("delivered", f"Events reach {name} again.", target=name)
