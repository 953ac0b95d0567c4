"""How things stand, from a watch's records, for the page, MQTT and ``history``."""

from __future__ import annotations

import json
import sqlite3
import time
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from rfprint.live.condition import Condition
from rfprint.live.state.database import Records, read_records

Facts = dict[str, Any]

_SHOWN = {"watch", "alarm", "enrolled", "device", "neighbour", "stranger", "ignored"}


@dataclass(frozen=True)
class Overview:
    condition: Condition
    watch: Facts  # the latest status
    alarms: list[Facts]  # newest first
    devices: list[Facts]  # every enrolled one
    neighbours: list[Facts]  # with the strangers; latest heard first

    @classmethod
    def read(cls, database: sqlite3.Connection) -> Overview:
        return cls.of(read_records(database))

    @classmethod
    def of(cls, records: Records) -> Overview:
        """Ages are by the clock on the wall, so they go on growing while nothing is heard."""
        roles: dict[str, Facts] = defaultdict(dict)
        for (role, name), facts in records.items():
            if role in _SHOWN:
                roles[role][name] = json.loads(facts)
        status, now_s = roles["watch"].get("", {}), time.time()
        posed_as = {a["subject"] for a in roles["alarm"].values() if a["kind"] == "mismatch"}

        def aged(facts: Facts, key: str = "time_s") -> Facts:
            return facts | {"quiet_s": max(now_s - facts[key], 0.0)}

        devices = []
        for name, facts in sorted(roles["enrolled"].items()):
            seen = aged(roles["device"][name]) if name in roles["device"] else {}
            word = "alarm" if name in posed_as else _standing(seen)
            devices.append({**facts, **seen, "name": name, "status": word})
        others = [
            aged(facts)
            | {"name": name, "stranger": role == "stranger", "ignored": name in roles["ignored"]}
            for role in ("neighbour", "stranger")
            for name, facts in roles[role].items()
        ]
        alarms = [aged(each, "last_time_s") for each in roles["alarm"].values()]
        return cls(
            Condition.reported(status, now_s),
            status,
            sorted(alarms, key=lambda alarm: -alarm["number"]),
            devices,
            sorted(others, key=lambda each: each["quiet_s"]),
        )


def _standing(seen: Facts) -> str:
    """A device's state over time, which one stray verdict does not change."""
    if not seen:
        return "unheard"
    if stands := [word for word in ("silent", "unproven") if word in seen["notices"]]:
        return stands[0]
    return "heard" if seen["proven_s"] is None else "proven"
