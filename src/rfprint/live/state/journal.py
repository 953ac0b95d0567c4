"""A running watch's records and latest events: in memory for its readers, and sent to the disk."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rfprint.live.alarms.evidence import DAY_S
from rfprint.live.learning.catalogue import Catalogue
from rfprint.live.monitor import Monitor
from rfprint.live.state.database import Records, Request, event_lines, opened, refusing
from rfprint.live.state.measurements import Measurements
from rfprint.live.state.memory import Memory, strict_json
from rfprint.live.state.overview import Overview
from rfprint.live.state.samples import read_samples
from rfprint.live.state.store import MOST_EVENTS, Entry, Statement, Store
from rfprint.support.checks import require_between
from rfprint.support.errors import naming
from rfprint.support.events import Event
from rfprint.support.progress import log

# Events are written at once. The rest waits a little, to spare a memory card.
_BUSY_INTERVAL_S, _IDLE_INTERVAL_S = 1.0, 10.0
_PRUNING_INTERVAL_S = 3600.0
_LATEST_EVENTS = 20


class Journal:
    def __init__(self, path: Path, monitor: Monitor, keep_days: float) -> None:
        require_between("the days to keep", keep_days, 0.01, 36_500)
        self._monitor, self._keep_s = monitor, keep_days * DAY_S
        self.store = Store(path, monitor.health)
        try:
            with naming(path), refusing(path), opened(path) as database:
                self.memory = Memory(monitor, self.store.records)
                kept, ignored = read_samples(database), monitor.census.ignored
                self.catalogue = Catalogue(self.store.records, kept, ignored)
                self.latest = deque(event_lines(database, last=_LATEST_EVENTS), _LATEST_EVENTS)
        except BaseException:
            self.store.close()
            raise
        self.records: Records = self.store.records  # replaced whole, so any thread may read it
        self._measurements = Measurements(monitor)
        monitor.on_transmission = self._measurements.add
        self._last_event = self.store.last_event
        self._struck: list[Statement] = []
        self._shown_s = self._written_s = self._pruned_s = -math.inf
        self._edition, self._state = (-1, -1), ""

    def overview(self) -> Overview:
        return Overview.of(self.records)

    def start(self, facts: dict[str, Any]) -> None:
        self.store.start()
        self.record([], facts, now=True)

    def close(self) -> None:
        if not self.store.close():
            log.warning("%s lacks the latest events: it could not be written.", self.store.path)

    def requests(self) -> Iterator[Request]:
        """What other programs have asked for. Each is struck out when its result is written."""
        while self.store.requests:
            number, request = self.store.requests.popleft()
            self._struck.append(("DELETE FROM requests WHERE id = ?", (number,)))
            yield request

    def record(
        self, events: Sequence[Event], facts: dict[str, Any], *, now: bool = False
    ) -> list[Entry]:
        """Store events together with the state that they left."""
        events = [each for each in events if each.kind != "status"]
        now = now or bool(events or self._struck) or facts["state"] != self._state
        if not now and time.monotonic() - self._shown_s < _BUSY_INTERVAL_S:
            return []
        self._shown_s, self._state = time.monotonic(), facts["state"]
        edition, rest = (self._monitor.bursts, self.catalogue.edition), self.records
        if changed := now or edition != self._edition:
            victims = {alarm.device for alarm in self._monitor.alarms.standing.values()}
            emitters = self.catalogue.records(self._monitor.model, victims)
            rest = dict(self.memory.records()) | dict(emitters)
            self.store.samples = self.catalogue.samples()
        self.records, self._edition = rest | self.memory.watch_record(facts), edition
        lines = [strict_json(each.to_dict()) for each in events]
        entries = [Entry(*each) for each in enumerate(lines, self._last_event + 1)]
        self._last_event += len(entries)
        self.latest = deque([*self.latest, *lines], _LATEST_EVENTS)
        if changed or self._shown_s - self._written_s > _IDLE_INTERVAL_S:
            self._written_s = self._shown_s
            self.store.write(self._statements(events, entries), self.records, wait=now)
        return entries

    def _statements(self, events: Sequence[Event], entries: Sequence[Entry]) -> list[Statement]:
        clock_s, statements, self._struck = self._monitor.now_s, self._struck, []
        statements += [
            ("REPLACE INTO events VALUES (?, ?, ?)", (n, clock_s, e)) for n, e in entries
        ]
        statements += self._measurements.statements(events)
        if entries:
            statements.append(
                ("DELETE FROM events WHERE id <= ?", (self._last_event - MOST_EVENTS,))
            )
        if clock_s - self._pruned_s > _PRUNING_INTERVAL_S:
            self._pruned_s, before_s = clock_s, clock_s - self._keep_s
            statements.append(("DELETE FROM events WHERE clock_s < ?", (before_s,)))
            statements += self._measurements.pruning(before_s=before_s)
        return statements
