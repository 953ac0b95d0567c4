"""The thinned history of each device's measurements."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

from rfprint.live.alarms.evidence import DAY_S, FITS, Transmission, basis
from rfprint.live.monitor import Monitor
from rfprint.live.state.store import Statement
from rfprint.support.events import Event

# After the first few of a run, a device has a row each 5 minutes; a week later, each 3 hours.
_FIRST_ROWS, _INTERVAL_S = 16, 300.0
_FRESH_S, _OLD_INTERVAL_S = 7 * DAY_S, 3 * 3600.0
_DISPUTED_S = 2 * 3600.0  # an intruder may have been about for a while before its alarm


class Measurements:
    """Rows on their way to the state file."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._rows: list[tuple[Any, ...]] = []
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
        disputed = bool(monitor.alarms.against(device))
        head = device, heard.kind, basis(scorer), heard.at_s, heard.time_s, heard.word, disputed
        self._rows.append((*head, heard.verdict.snr_db, json.dumps(features), monitor.began_s))

    def statements(self, events: Iterable[Event]) -> list[Statement]:
        """What stores the rows so far, and marks those around each alarm among ``events``."""
        rows, self._rows = self._rows, []
        since_s = self._monitor.now_s - _DISPUTED_S
        dispute = "UPDATE measurements SET disputed = 1 WHERE device = ? AND clock_s > ?"
        alarms = (each.details for each in events if each.event == "alarm")
        return [
            *((f"INSERT INTO measurements VALUES ({','.join('?' * 10)})", row) for row in rows),
            *((dispute, (each["device"] or each.get("best"), since_s)) for each in alarms),
        ]

    def pruning(self, *, before_s: float) -> list[Statement]:
        thin = """DELETE FROM measurements WHERE clock_s < ? AND rowid NOT IN (
            SELECT min(rowid) FROM measurements GROUP BY device, CAST(clock_s / ? AS INTEGER))"""
        return [
            ("DELETE FROM measurements WHERE clock_s < ?", (before_s,)),
            (thin, (self._monitor.now_s - _FRESH_S, _OLD_INTERVAL_S)),
        ]
