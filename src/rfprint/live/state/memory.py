"""What a monitor knows, as the records of a state file, and taken up from them again."""

from __future__ import annotations

import json
import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from rfprint.live.alarms.evidence import DAY_S
from rfprint.live.alarms.likeness import Likeness
from rfprint.live.alarms.presence import Sighting
from rfprint.live.alarms.protection import guards_of
from rfprint.live.alarms.standing import Alarm
from rfprint.live.monitor import Monitor
from rfprint.live.state.database import Records
from rfprint.live.state.pasts import Pasts
from rfprint.support.errors import RfprintError
from rfprint.support.events import Event
from rfprint.support.json_values import json_value

# The stored keys of each record, as docs/files.md lists them. They outlive any attribute's name.
_ALARM = (
    *("number", "kind", "subject", "headline", "reason", "time_s", "last_s", "last_time_s"),
    *("transmissions", "longest_gap_s", "acknowledged", "best", "comparison"),
    *("level_db", "decoded", "seen_by"),
)
_SIGHTING = (
    *("first_s", "at_s", "time_s", "bursts", "snr_db", "verdict", "ssid", "notices"),
    *("gaps_s", "spoke_s", "proven_s", "resembles", "streak", "saved", "usual_snr_db", "suspects"),
    "id_s",
)
_LIKENESS = ("kind", "carrier_hz", "duration_s", "features", "step_s", "head", "transmissions")

_Record = tuple[tuple[str, str], str]


class Memory:
    """Takes ``records`` up at once. ``news`` is what a model that has changed since then ends."""

    def __init__(self, monitor: Monitor, records: Records) -> None:
        self._monitor = monitor
        self._model: object = None
        self._stored_tracks: dict[str, tuple[float, str]] = {}
        self._enrolled: dict[str, dict[str, Any]] = {}
        self._described_s = -math.inf
        self._pasts = Pasts(monitor.guards)
        roles: dict[str, dict[str, Any]] = defaultdict(dict)
        for (role, name), facts in records.items():
            roles[role][name] = json.loads(facts)
        self.earlier: dict[str, Any] = roles["watch"].get("", {})
        self.news = self._restore(roles)

    def _restore(self, roles: Mapping[str, dict[str, Any]]) -> list[Event]:
        monitor, census = self._monitor, self._monitor.census
        if (signal := self.earlier.get("signal")) not in (None, monitor.model.front_end.signal):
            raise RfprintError(f"is of a watch on {signal}; give another --state")
        if roles["enrolled"] and not monitor.model.devices:
            raise RfprintError(
                f"is of a watch that guards {', '.join(roles['enrolled'])}, but there is no "
                f"{monitor.model_name}; check the model's name, or give a new --state"
            )
        monitor.began_s = monitor.now_s = self.earlier.get("clock_s", 0.0)
        monitor.alarms.raised = self.earlier.get("alarms_raised", 0)
        census.strangers_named = self.earlier.get("strangers_named", 0)
        census.ignored.update(roles["ignored"])
        for facts in roles["alarm"].values():
            monitor.alarms.standing[facts["kind"], facts["subject"]] = Alarm(**_some(facts, _ALARM))
        for role, senders in self._senders().items():
            for name, facts in sorted(roles[role].items(), key=lambda pair: pair[1]["at_s"]):
                seen = senders[name or None] = Sighting(**_some(facts, _SIGHTING))
                seen.likeness = facts["likeness"] and Likeness(
                    **_some(facts["likeness"], _LIKENESS)
                )
                seen.snr_db = math.nan if facts["snr_db"] is None else seen.snr_db
        news = monitor.take(monitor.model, earlier=roles["enrolled"])
        monitor.crystal.resume(self.earlier.get("receiver_ppm"))
        for key, points in roles["track"].items():
            if track := monitor.impostors.track(*json.loads(key)):
                track.restore(points)
        self._pasts.restore(roles)
        return [each for each in news if isinstance(each, Event)]

    def _senders(self) -> dict[str, dict[Any, Sighting]]:
        census = self._monitor.census
        return {
            "device": census.devices,
            "neighbour": census.neighbours,
            "stranger": census.strangers,
        }

    def watch_record(self, facts: Mapping[str, Any]) -> Records:
        monitor = self._monitor
        own = {
            "signal": monitor.model.front_end.signal,
            "clock_s": max(monitor.now_s, monitor.began_s + facts["stream_s"]),
            "time_s": time.time(),
            "alarms_raised": monitor.alarms.raised,
            "strangers_named": monitor.census.strangers_named,
        }
        return {("watch", ""): strict_json({**facts, **own})}

    def records(self) -> Iterator[_Record]:
        """All but the watch's own."""
        monitor = self._monitor
        for alarm in monitor.alarms.standing.values():
            yield (
                ("alarm", str(alarm.number)),
                strict_json(
                    _some(vars(alarm), _ALARM) | {"device": alarm.device, "advice": alarm.advice}
                ),
            )
        for role, senders in self._senders().items():
            for name, seen in senders.items():
                likeness = seen.likeness and _some(vars(seen.likeness), _LIKENESS)
                facts = _some(vars(seen), _SIGHTING) | {"likeness": likeness}
                yield (role, name or ""), strict_json(facts)
        for name in monitor.census.ignored:
            yield ("ignored", name), "{}"
        for key, track in monitor.impostors.tracks.items():
            name, latest_s = json.dumps(key), track.points[-1][0] if track.points else 0.0
            if self._stored_tracks.get(name, (None,))[0] != latest_s:
                self._stored_tracks[name] = latest_s, json.dumps(track.stored())
            yield ("track", name), self._stored_tracks[name][1]
        yield from self._pasts.records()
        if self._model is not monitor.model or abs(time.time() - self._described_s) > DAY_S:
            self._model, self._described_s = monitor.model, time.time()
            self._enrolled = dict(self._described())
        for name, facts in self._enrolled.items():
            yield ("enrolled", name), self._as_of_today(name, facts)

    def _described(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """So that a reader needs no model."""
        model = self._monitor.model
        aged = model.describe(time_s=time.time())["devices"]
        for device, today in zip(model.describe()["devices"], aged, strict=True):
            features = {
                each.name: {"label": each.label, "unit": each.unit, "value": value}
                | {"tolerance": device["tolerances"][each.name]}
                for each in model.roster.kinds[device["kinds"][0]].features
                if (value := device["fingerprint"][each.name]) is not None
            }
            times_s = [each["time_s"] for each in device["sessions"] if each["time_s"]]
            facts = _some(device, ("kinds", "senders")) | {"features": features}
            protections = {"fresh": device["protection"], "aged": today["protection"]}
            yield device["name"], facts | protections | {"enrolled_s": max(times_s, default=None)}

    def _as_of_today(self, name: str, facts: dict[str, Any]) -> str:
        """A device that has a recent reference is guarded at least as well as when it was new."""
        guard = self._monitor.guards.of[name]
        if facts.get("changes") != guard.changes:
            refreshed = any(each.ready for each in guard.references.values())
            protection = facts["fresh" if refreshed else "aged"]
            shown = _some(facts, ("kinds", "senders", "features", "enrolled_s"))
            guards = guards_of(
                guard,
                protection,
                facts["enrolled_s"],
                sensor=name in self._monitor.model.digests or bool(len(guard.past.heard)),
            )
            facts["changes"] = guard.changes
            facts["record"] = strict_json(shown | {"protection": protection, "guards": guards})
        record: str = facts["record"]
        return record


def _some(facts: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: facts[key] for key in keys if key in facts}


def strict_json(value: Any) -> str:
    return json.dumps(json_value(value), allow_nan=False)
