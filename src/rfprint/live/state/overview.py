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
from rfprint.support.errors import RfprintError

Facts = dict[str, Any]

_SHOWN = {"watch", "alarm", "enrolled", "device", "neighbour", "stranger", "emitter", "ignored"}


@dataclass(frozen=True)
class Overview:
    condition: Condition
    watch: Facts  # the latest status
    alarms: list[Facts]  # newest first
    devices: list[Facts]  # every enrolled one
    neighbours: list[Facts]  # with the strangers; latest heard first
    emitters: list[Facts]  # the same as the survey groups them; first heard first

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
        posed_as = {_victim(alarm) for alarm in roles["alarm"].values()}

        def aged(facts: Facts, key: str = "time_s") -> Facts:
            return facts | {"quiet_s": max(now_s - facts[key], 0.0)}

        devices = []
        for name, facts in sorted(roles["enrolled"].items()):
            seen = aged(roles["device"][name]) if name in roles["device"] else {}
            word = "alarm" if name in posed_as else _standing(seen)
            seen = seen if seen.get("bursts") else {}  # it may be missed and never have been heard
            devices.append({**facts, **seen, "name": name, "status": word})
        others = [
            aged(facts)
            | {"name": name, "stranger": role == "stranger", "ignored": name in roles["ignored"]}
            for role in ("neighbour", "stranger")
            for name, facts in roles[role].items()
        ]
        alarms = [
            aged(each, "last_time_s") | {"device": _victim(each)}
            for each in roles["alarm"].values()
        ]
        emitters = [
            aged(facts)
            | {
                "name": name,
                "ignored": not roles["ignored"]
                .keys()
                .isdisjoint([name, *facts["addresses"], *facts["aliases"]]),
            }
            for name, facts in roles["emitter"].items()
        ]
        return cls(
            Condition.reported(status, now_s),
            status,
            sorted(alarms, key=lambda alarm: -alarm["number"]),
            devices,
            sorted(others, key=lambda each: each["quiet_s"]),
            _listed(emitters, others, alarms),
        )


def emitter_called(records: Records, name: str) -> Facts:
    """The record of the emitter that has this name, this address, or this name as a stranger."""
    emitters: list[Facts] = [
        json.loads(facts) | {"name": own}
        for (role, own), facts in records.items()
        if role == "emitter"
    ]
    called = [
        each for each in emitters if name in (each["name"], *each["addresses"], *each["aliases"])
    ]
    if not called:
        raise RfprintError(f"no burst of {name!r} is kept; 'rfprint history' lists the emitters")
    return min(called, key=lambda each: each["name"] != name)


def _victim(alarm: Facts) -> str | None:
    """An alarm that an earlier release stored has only its subject."""
    return alarm.get("device") or (alarm["subject"] if alarm["kind"] == "mismatch" else None)


def _listed(emitters: list[Facts], others: list[Facts], alarms: list[Facts]) -> list[Facts]:
    """With the senders of which no burst is kept. A stray misfit of a device is nobody else."""
    covered = {name for e in emitters for name in (e["name"], *e["addresses"], *e["aliases"])}
    subjects, victims = ({alarm[key] for alarm in alarms} for key in ("subject", "device"))
    listed = [e for e in emitters if e["listed"] and (e["claims"] in victims or not e["claims"])]
    listed += [
        each
        | {"addresses": [], "aliases": [], "kept": 0, "is_radio": True, "claims": ""}
        | {"posing_as": each["ssid"] if each["ssid"] in subjects else ""}
        for each in others
        if each["name"] not in covered
        and (each["ignored"] or each["name"] in subjects or not each["stranger"])
    ]
    return sorted(listed, key=lambda each: (not each["is_radio"], each["first_s"]))


def _standing(seen: Facts) -> str:
    """A device's state over time, which one stray verdict does not change."""
    if not seen:
        return "unheard"
    if stands := [word for word in ("suspect", "silent", "unproven") if word in seen["notices"]]:
        return stands[0]
    return "heard" if seen["proven_s"] is None else "proven"
