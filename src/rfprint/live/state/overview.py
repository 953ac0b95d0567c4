"""How things stand, read from a state file, for the page, MQTT and ``history``."""

from __future__ import annotations

import sqlite3
from dataclasses import dataclass
from typing import Any

from rfprint.live.state.database import records

Facts = dict[str, Any]


@dataclass(frozen=True)
class Overview:
    watch: Facts  # the latest status
    alarms: list[Facts]  # newest first
    devices: list[Facts]  # every enrolled one
    neighbours: list[Facts]  # with the strangers; latest heard first

    @classmethod
    def read(cls, database: sqlite3.Connection) -> Overview:
        with database:
            database.execute("BEGIN")  # so that all of it is of one moment
            roles = "watch", "alarm", "enrolled", "device", "neighbour", "stranger", "ignored"
            watch, alarms, enrolled, heard, neighbours, strangers, ignored = (
                records(database, role) for role in roles
            )
        status = watch.get("", {})
        posed_as = {each["subject"] for each in alarms.values() if each["kind"] == "mismatch"}

        def aged(facts: Facts, key: str) -> Facts:
            return facts | {"quiet_s": max(status["clock_s"] - facts[key], 0.0)}

        devices = []
        for name, facts in sorted(enrolled.items()):
            seen = aged(heard[name], "at_s") if name in heard else {}
            word = "alarm" if name in posed_as else _standing(seen)
            devices.append({**facts, **seen, "name": name, "status": word})
        others = [
            aged(facts, "at_s")
            | {"name": name, "stranger": name in strangers, "ignored": name in ignored}
            for name, facts in (neighbours | strangers).items()
        ]
        return cls(
            status,
            sorted((aged(each, "last_s") for each in alarms.values()), key=lambda a: -a["number"]),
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
