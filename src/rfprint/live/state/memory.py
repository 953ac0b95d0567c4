"""Keeping what a monitor knows in a state file, and taking it up again."""

from __future__ import annotations

import dataclasses
import json
import math
import sqlite3
import time
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rfprint.live.alarms.evidence import DAY_S
from rfprint.live.alarms.likeness import Likeness
from rfprint.live.alarms.presence import Sighting
from rfprint.live.alarms.standing import Alarm
from rfprint.live.monitor import Monitor
from rfprint.live.state.database import connect, records, refusing
from rfprint.live.state.measurements import Measurements
from rfprint.support.checks import require_between
from rfprint.support.errors import RfprintError
from rfprint.support.events import Event, health
from rfprint.support.json_values import json_value

MOST_EVENTS = 100_000

# Events are written at once. The rest waits a little, to spare a memory card.
_BUSY_INTERVAL_S, _IDLE_INTERVAL_S = 1.0, 10.0
_PRUNING_INTERVAL_S = 3600.0


class Memory:
    """The one writer of a state file."""

    def __init__(self, path: Path, monitor: Monitor, keep_days: float) -> None:
        require_between("the days to keep", keep_days, 0.01, 36_500)
        self.path, self._monitor, self._keep_s = path, monitor, keep_days * DAY_S
        self._unwritten: deque[Event] = deque(maxlen=MOST_EVENTS)
        self._written_s = self._pruned_s = -math.inf
        self._bursts, self._failing = 0, False
        self._requests: list[tuple[int, str, str]] = []
        self._model: object = None
        self._stored_tracks: dict[str, tuple[float, str]] = {}
        self._enrolled: dict[tuple[str, str], str] = {}
        self._measurements = Measurements(monitor)
        monitor.on_transmission = self._measurements.add
        real = path.resolve()
        real.parent.mkdir(parents=True, exist_ok=True)
        with refusing(path):
            self._database = connect(path, create=True)
            self._lock = FileLock(real.with_name(f".{real.name[:48]}.lock"), thread_local=False)
            try:
                self._lock.acquire(timeout=0)
                # Readers then never hold the watch up, and a kill leaves the last commit whole.
                self._database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = 1")
                self._restore()
            except BaseException as error:
                self.close()
                if isinstance(error, Timeout):
                    raise RfprintError(f"{path}: is in use by another watch") from None
                raise

    def close(self) -> None:
        self._database.close()
        if self._lock.is_locked:
            Path(self._lock.lock_file).unlink(missing_ok=True)
            self._lock.release()

    def _restore(self) -> None:
        database, monitor, census = self._database, self._monitor, self._monitor.census
        rows = database.execute("SELECT role, name, facts FROM records")
        self._written = {(role, name): facts for role, name, facts in rows}
        self.earlier: dict[str, Any] = records(database, "watch").get("", {})
        if (signal := self.earlier.get("signal")) not in (None, monitor.model.front_end.signal):
            raise RfprintError(f"{self.path}: is of a watch on {signal}; give another --state")
        monitor.began_s = monitor.now_s = self.earlier.get("clock_s", 0.0)
        monitor.alarms.raised = self.earlier.get("alarms_raised", 0)
        census.strangers_named = self.earlier.get("strangers_named", 0)
        census.ignored.update(records(database, "ignored"))
        for facts in records(database, "alarm").values():
            monitor.alarms.standing[facts["kind"], facts["subject"]] = Alarm(**facts)
        for role, senders in self._senders().items():
            stored = records(database, role).items()
            for name, facts in sorted(stored, key=lambda pair: pair[1]["at_s"]):
                facts["likeness"] = facts["likeness"] and Likeness(**facts["likeness"])
                facts["snr_db"] = math.nan if facts["snr_db"] is None else facts["snr_db"]
                senders[name or None] = Sighting(**facts)
        # The model may have changed since.
        reports = monitor.take(monitor.model, earlier=records(database, "enrolled"))
        self.news = [each for each in reports if isinstance(each, Event)]
        monitor.crystal.resume(self.earlier.get("receiver_ppm"))
        for key, points in records(database, "track").items():
            if track := monitor.impostors.track(*json.loads(key)):
                track.restore(points)

    def _senders(self) -> dict[str, dict[Any, Sighting]]:
        census = self._monitor.census
        return {
            "device": census.devices,
            "neighbour": census.neighbours,
            "stranger": census.strangers,
        }

    def requested(self) -> list[Event]:
        """Do what people have asked for. A request is struck out when its result is written."""
        monitor = self._monitor
        events: list[Event] = []
        try:
            self._requests = self._database.execute("SELECT * FROM requests ORDER BY id").fetchall()
        except sqlite3.Error:  # which the next write reports
            self._requests = []
        for _, action, name in self._requests:
            if action == "acknowledge":
                events += monitor.alarms.acknowledge(int(name))
            else:
                events += monitor.ignore(name) if action == "ignore" else monitor.heed(name)
        return events

    def write(
        self, events: Sequence[Event], facts: dict[str, Any], *, now: bool = False
    ) -> list[Event]:
        """Store events together with the state that they left. Gives news of a failure."""
        self._unwritten += (each for each in events if each.kind != "status")
        for alarm in (each for each in events if each.event == "alarm"):
            self._measurements.dispute(alarm.details["device"] or alarm.details["best"])
        busy = self._monitor.bursts != self._bursts
        due = time.monotonic() - self._written_s > (_BUSY_INTERVAL_S if busy else _IDLE_INTERVAL_S)
        if not (now or due or ((self._unwritten or self._requests) and not self._failing)):
            return []
        self._written_s, self._bursts = time.monotonic(), self._monitor.bursts
        try:
            self._commit(dict(self._records(facts)))
        except sqlite3.Error as error:  # a full disk must not end the watch
            known, self._failing = self._failing, True
            message = f"{self.path}: cannot be written ({error}); trying again."
            return [] if known else [health("not_saved", message)]
        self._failing = False
        return []

    def _commit(self, wanted: dict[tuple[str, str], str]) -> None:
        clock_s = self._monitor.now_s
        lines = [(clock_s, _json(each.to_dict())) for each in self._unwritten]
        changed = [
            (*key, facts) for key, facts in wanted.items() if self._written.get(key) != facts
        ]
        with self._database as database:
            database.executemany("INSERT INTO events (clock_s, line) VALUES (?, ?)", lines)
            database.executemany("REPLACE INTO records VALUES (?, ?, ?)", changed)
            gone = self._written.keys() - wanted.keys()
            database.executemany("DELETE FROM records WHERE role = ? AND name = ?", gone)
            done = [row[:1] for row in self._requests]
            database.executemany("DELETE FROM requests WHERE id = ?", done)
            self._measurements.write(database)
            if clock_s - self._pruned_s > _PRUNING_INTERVAL_S:
                self._pruned_s = clock_s
                self._measurements.prune(database, before_s=clock_s - self._keep_s)
                database.execute("DELETE FROM events WHERE clock_s < ?", [clock_s - self._keep_s])
            last = "(SELECT max(id) FROM events)"
            database.execute(f"DELETE FROM events WHERE id <= {last} - ?", [MOST_EVENTS])
        self._measurements.written()
        self._unwritten.clear()
        self._written, self._requests = wanted, []

    def _records(self, facts: dict[str, Any]) -> Iterator[tuple[tuple[str, str], str]]:
        monitor = self._monitor
        own = {
            "signal": monitor.model.front_end.signal,
            "clock_s": max(monitor.now_s, monitor.began_s + facts["stream_s"]),
            "time_s": time.time(),
            "alarms_raised": monitor.alarms.raised,
            "strangers_named": monitor.census.strangers_named,
        }
        yield ("watch", ""), _json(facts | own)
        for alarm in monitor.alarms.standing.values():
            yield ("alarm", str(alarm.number)), _json(vars(alarm))
        for role, senders in self._senders().items():
            for name, seen in senders.items():
                likeness = seen.likeness and dataclasses.asdict(seen.likeness)
                yield (role, name or ""), _json(vars(seen) | {"likeness": likeness})
        for name in monitor.census.ignored:
            yield ("ignored", name), "{}"
        for key, track in monitor.impostors.tracks.items():
            name, latest_s = json.dumps(key), track.points[-1][0] if track.points else 0.0
            if self._stored_tracks.get(name, (None,))[0] != latest_s:
                self._stored_tracks[name] = latest_s, json.dumps(track.stored())
            yield ("track", name), self._stored_tracks[name][1]
        if self._model is not monitor.model:
            self._model, self._enrolled = monitor.model, dict(self._described())
        yield from self._enrolled.items()

    def _described(self) -> Iterator[tuple[tuple[str, str], str]]:
        """So that a reader needs no model."""
        model = self._monitor.model
        for device in model.describe()["devices"]:
            features = {
                each.name: {"label": each.label, "unit": each.unit, "value": value}
                | {"tolerance": device["tolerances"][each.name]}
                for each in model.roster.kinds[device["kinds"][0]].features
                if (value := device["fingerprint"][each.name]) is not None
            }
            facts = {key: device[key] for key in ("kinds", "senders", "protection")}
            yield ("enrolled", device["name"]), _json(facts | {"features": features})


def _json(value: Any) -> str:
    return json.dumps(json_value(value), allow_nan=False)
