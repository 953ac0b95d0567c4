"""The one writer of a state file. The disk is an outside party, so it has a thread of its own."""

from __future__ import annotations

import json
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from rfprint.live.state.database import Records, Request, connect, read_records, refusing
from rfprint.live.state.samples import Samples, packed
from rfprint.support.errors import RfprintError
from rfprint.support.events import Event, health
from rfprint.support.health import Health
from rfprint.support.supervision import Supervisor

MOST_EVENTS = 100_000

_LOOK_S = 0.2  # for requests from other programs
_WAIT_S = 2.0  # by which a slow disk may hold an event up

Statement = tuple[str, tuple[Any, ...]]
Progress = tuple[int, list[int]]  # of a target: the last event offered, and the alarms it refused


class Entry(NamedTuple):
    """An event as it is stored and sent."""

    number: int
    line: str


class Store:
    """What cannot be written waits in memory, and the watch goes on."""

    def __init__(self, path: Path, health: Health) -> None:
        self.path = path
        self.progress: dict[str, Callable[[], Progress]] = {}  # by target
        self.samples: Samples | None = None  # replaced whole
        self.requests: deque[tuple[int, Request]] = deque()
        self._statements: deque[Statement] = deque(maxlen=2 * MOST_EVENTS)
        self._changed, self._given, self._done = threading.Condition(), 0, 0
        self._stored_progress: dict[str, Progress] = {}
        self._taken: set[int] = set()
        self._supervisor = Supervisor(health, fault=self._fault, recovery=self._recovery)
        real = path.resolve()
        with refusing(path), ExitStack() as stack:
            real.parent.mkdir(parents=True, exist_ok=True)
            lock = FileLock(real.with_name(f".{real.name[:48]}.lock"), thread_local=False)
            try:
                stack.enter_context(lock.acquire(timeout=0))
            except Timeout:
                raise RfprintError(f"{path}: is in use by another watch") from None
            stack.callback(Path(lock.lock_file).unlink, missing_ok=True)
            self._open()
            stack.callback(lambda: self._database.close())
            self.records = self._written
            query = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'events'"
            (self.last_event,) = self._database.execute(query).fetchone()
            self._take_requests()
            self._stack = stack.pop_all()

    def owed(self, target: str) -> tuple[list[Entry], list[Entry]]:
        """What a target has not been offered, and what it refused. A new one is owed nothing."""
        query = "SELECT event, refused FROM deliveries WHERE target = ?"
        with refusing(self.path):
            known = self._database.execute(query, [target]).fetchone()
            last, refused = known or (self.last_event, "[]")
            later = "SELECT id, line FROM events WHERE id > ? ORDER BY id"
            listed = "SELECT id, line FROM events WHERE id IN (SELECT value FROM json_each(?))"
            fresh, again = (
                self._database.execute(*q) for q in ((later, [last]), (listed, [refused]))
            )
            return [*map(Entry._make, fresh)], [*map(Entry._make, again)]

    def start(self) -> None:
        self._supervisor.start(self._work, every_s=_LOOK_S)

    def write(self, statements: Iterable[Statement], records: Records, *, wait: bool) -> None:
        """Store these as one. With ``wait``, they are on a sound disk when this returns."""
        with self._changed:
            self._statements += statements
            self.records, self._given = records, self._given + 1
            self._supervisor.wake()
            if wait and not self._supervisor.down:
                self._changed.wait_for(lambda: self._done == self._given, _WAIT_S)

    def close(self) -> bool:
        """Whether everything is stored."""
        self._supervisor.end()
        if self._supervisor.join():
            self._stack.close()
        return self._done == self._given

    def _open(self) -> None:
        self._database = connect(self.path, create=True)
        # Readers then never hold the watch up, and a kill leaves the last commit whole.
        self._database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = 1")
        self._written, self._inode = read_records(self._database), self.path.stat().st_ino
        self._sampled = {*self._database.execute("SELECT emitter, transmission FROM samples")}

    def _work(self) -> None:
        with self._supervisor.asking():
            # Writes to a file that was removed would succeed, and reach nobody.
            if not self.path.exists() or self.path.stat().st_ino != self._inode:
                self._reopen()
            self._commit()
            self._take_requests()
            self._commit_samples()
        self._supervisor.works()

    def _reopen(self) -> None:
        self._database.close()
        try:
            self._open()
        except RfprintError:
            raise OSError("another file has taken its place") from None
        self._stored_progress, self._done = {}, -1
        raise OSError("it was removed or replaced, and its history with it")

    def _commit(self) -> None:
        # Progress is read first, so that it never names an event that is not stored.
        progress = {target: own() for target, own in self.progress.items()}
        with self._changed:
            statements, records, given = list(self._statements), self.records, self._given
        if given == self._done and progress == self._stored_progress:
            return
        changed = [
            (*key, facts) for key, facts in records.items() if self._written.get(key) != facts
        ]
        gone = self._written.keys() - records.keys()
        with self._database as database:
            for statement in statements:
                database.execute(*statement)
            database.executemany("REPLACE INTO records VALUES (?, ?, ?)", changed)
            database.executemany("DELETE FROM records WHERE role = ? AND name = ?", gone)
            rows = [(key, last, json.dumps(refused)) for key, (last, refused) in progress.items()]
            database.executemany("REPLACE INTO deliveries VALUES (?, ?, ?)", rows)
        with self._changed:
            for statement in statements:
                if self._statements and self._statements[0] is statement:
                    self._statements.popleft()
            self._written, self._stored_progress, self._done = records, progress, given
            self._changed.notify_all()

    def _commit_samples(self) -> None:
        """Apart from the events, which must not be lost for want of room for these."""
        if (samples := self.samples) is None or samples.keys() == self._sampled:
            return
        gone, new = self._sampled - samples.keys(), samples.keys() - self._sampled
        rows = ((*key, samples[key].at_s, packed(samples[key].bursts)) for key in new)
        with self._database as database:
            database.executemany("DELETE FROM samples WHERE (emitter, transmission) = (?, ?)", gone)
            database.executemany("REPLACE INTO samples VALUES (?, ?, ?, ?)", rows)
        self._sampled = set(samples)

    def _take_requests(self) -> None:
        """Each stays in the file until the watch strikes it out, together with its result."""
        rows = self._database.execute(
            "SELECT id, action, name FROM requests ORDER BY id"
        ).fetchall()
        self.requests += ((n, Request(*asked)) for n, *asked in rows if n not in self._taken)
        self._taken = {row[0] for row in rows}

    def _fault(self, cause: str) -> Event:
        message = (
            f"{self.path} cannot be written ({cause}). Events are still sent, and are stored "
            "once it can be."
        )
        return health("not_saved", message)

    def _recovery(self) -> Event:
        return health("recovered", f"{self.path} can be written again.", fault="not_saved")
