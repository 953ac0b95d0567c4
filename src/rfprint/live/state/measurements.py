"""The thinned history of each device's measurements, and enrolling from it."""

from __future__ import annotations

import hashlib
import json
import math
import sqlite3
import time
from collections import Counter, defaultdict, deque
from datetime import UTC, datetime
from typing import Any

import numpy as np

from rfprint.bursts import SESSION_GAP_S, Bursts
from rfprint.hardware.estimates import Estimates
from rfprint.live.alarms.evidence import DAY_S, FITS, Transmission
from rfprint.live.monitor import Monitor
from rfprint.live.state.database import opened
from rfprint.model import Model
from rfprint.scoring import Scorer
from rfprint.support.files import PathLike

# After the first few of a run, a device has a row each 5 minutes; a week later, each 3 hours.
_FIRST_ROWS, _INTERVAL_S = 16, 300.0
_FRESH_S, _OLD_INTERVAL_S = 7 * DAY_S, 3 * 3600.0
_DISPUTED_S = 2 * 3600.0  # an intruder may have been about for a while before its alarm
_LEAST_PROVEN = 3
_PROVEN, _FITTING = ("known", "match"), ("known", "match", "unproven")


def _basis(scorer: Scorer) -> str:
    """What enrolling and forgetting leave alone, and training, which moves estimates, does not."""
    return hashlib.sha256(scorer.noise.floor[:4].astype("<f4").tobytes()).hexdigest()[:12]


class Measurements:
    """Rows on their way to the state file."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._rows: deque[tuple[Any, ...]] = deque(maxlen=10_000)
        self._disputes: list[tuple[str, float]] = []
        self._counts: Counter[str] = Counter()
        self._latest_s: dict[str, float] = {}

    def add(self, transmission: Transmission) -> None:
        monitor, heard = self._monitor, transmission.typical
        if heard.word == FITS or not (device := monitor.presence.device_of(heard)):
            return
        if (
            self._counts[device] >= _FIRST_ROWS
            and heard.at_s - self._latest_s[device] < _INTERVAL_S
        ):
            return
        if (scorer := monitor.model.roster.kinds.get(heard.kind)) is None:
            return
        self._counts[device] += 1
        self._latest_s[device] = heard.at_s
        values = heard.measured[0] - (monitor.crystal.ppm or 0) * scorer.per_receiver_ppm
        features = {
            feature.name: pair
            for feature, *pair in zip(
                scorer.features, values.tolist(), heard.measured[1].tolist(), strict=True
            )
            if math.isfinite(sum(pair))
        }
        time_s = time.time() if math.isnan(heard.verdict.time_s) else heard.verdict.time_s
        disputed = ("mismatch", device) in monitor.alarms.standing
        head = device, heard.kind, _basis(scorer), heard.at_s, time_s, heard.word, disputed
        self._rows.append((*head, heard.verdict.snr_db, json.dumps(features)))

    def dispute(self, device: str) -> None:
        self._disputes.append((device, self._monitor.now_s - _DISPUTED_S))

    def write(self, database: sqlite3.Connection) -> None:
        database.executemany(f"INSERT INTO measurements VALUES ({','.join('?' * 9)})", self._rows)
        database.executemany(
            "UPDATE measurements SET disputed = 1 WHERE device = ? AND clock_s > ?", self._disputes
        )

    def written(self) -> None:
        self._rows.clear()
        self._disputes.clear()

    def prune(self, database: sqlite3.Connection, *, before_s: float) -> None:
        database.execute("DELETE FROM measurements WHERE clock_s < ?", [before_s])
        database.execute(
            """DELETE FROM measurements WHERE clock_s < :old AND rowid NOT IN (
                SELECT min(rowid) FROM measurements WHERE clock_s < :old
                GROUP BY device, CAST(clock_s / :interval AS INTEGER))""",
            {"old": self._monitor.now_s - _FRESH_S, "interval": _OLD_INTERVAL_S},
        )


def enroll_from_state(model: Model, state: PathLike, *, force: bool = False) -> Bursts:
    """Enrol each day since a device's last session on which a watch mostly proved it.

    Nothing heard around an alarm is taken. Gives the bursts that were added, without samples.
    """
    bases = {kind: _basis(scorer) for kind, scorer in model.roster.kinds.items()}
    latest_s: dict[str, float] = dict.fromkeys(model.devices, -math.inf)
    enrolled = set()
    for table in (scorer.enrolment for scorer in model.roster.kinds.values()):
        enrolled |= set(zip(table.device, table.session, strict=True))
        for device, time_s in zip(table.device, table.time_s, strict=True):
            latest_s[device] = np.fmax(latest_s[device], time_s)
    days: dict[tuple[str, str], list[sqlite3.Row]] = defaultdict(list)
    with opened(state) as database:
        database.row_factory = sqlite3.Row
        for row in database.execute("SELECT * FROM measurements WHERE NOT disputed ORDER BY rowid"):
            new = row["time_s"] > latest_s.get(row["device"], math.inf) + SESSION_GAP_S
            if new and bases.get(row["kind"]) == row["basis"]:
                day = f"watch-{datetime.fromtimestamp(row['time_s'], UTC):%Y-%m-%d}"
                days[row["device"], day].append(row)
    # A proven day's unproven bursts belong to it too: without them it would seem too steady.
    chosen = [
        (day, row)
        for (device, day), rows in days.items()
        if (device, day) not in enrolled
        and sum(row["verdict"] in _PROVEN for row in rows) >= max(_LEAST_PROVEN, len(rows) / 2)
        for row in rows
        if row["verdict"] in _FITTING
    ]
    columns: dict[str, Any] = {
        name: [row[name] for _, row in chosen] for name in ("device", "time_s", "snr_db")
    }
    bursts = Bursts.from_rows(
        np.empty((len(chosen), 0), np.complex64), session=[day for day, _ in chosen], **columns
    )
    if chosen:
        stored = (json.loads(row["features"]) for _, row in chosen)
        pairs = [[own.get(f.name, [np.nan] * 2) for f in model.roster.features] for own in stored]
        kinds = np.array([row["kind"] for _, row in chosen], object)
        values, variances = np.moveaxis(np.array(pairs), 2, 0)
        model.enroll_measured(bursts, Estimates(values, variances, kinds), force=force)
    return bursts
