"""The alarms that stand. Each is raised once, and further evidence is folded into it."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from rfprint.bursts import Bursts
from rfprint.live.alarms.crystal import Crystal
from rfprint.live.alarms.evidence import DAY_S, Heard, as_assessed, as_bursts
from rfprint.live.alarms.presence import Presence
from rfprint.live.alarms.wording import (
    WORDS,
    decoded,
    gravest_frame_type,
    level_sentence,
    message_sentence,
    what_was_seen,
)
from rfprint.model import Model, Verdict
from rfprint.support.events import Event
from rfprint.support.json_values import json_value

CLEAR_AFTER_S = 600.0
_CLEAR_AFTER_GAPS = 5
_OF_BURSTS = ("sender", "frame_type", "first_start", "start", "stream_s", "score", "p_value")
POSING = ("mismatch", "replay", "schedule")  # the kinds whose subject is the device posed as


@dataclass
class Alarm:
    number: int
    kind: str
    subject: str  # the device that is claimed, the stranger's name, or the network's
    headline: str
    time_s: float  # Unix time at which it was raised
    last_s: float  # of its latest evidence, on the monitor's clock
    last_time_s: float  # and as Unix time
    transmissions: int
    longest_gap_s: float = 0.0
    acknowledged: bool = False
    reason: str | None = None
    best: str = ""
    comparison: list[dict[str, Any]] = field(default_factory=list)  # suspect against enrolment
    level_db: float | None = None  # against the device's usual level
    decoded: dict[str, Any] | None = None
    seen_by: list[str] = field(default_factory=list)  # the other kinds that are folded into it

    def fold(self, heard: Heard) -> None:
        if (at_s := heard.at_s) > self.last_s:
            self.longest_gap_s = max(self.longest_gap_s, min(at_s - self.last_s, DAY_S / 24))
            self.last_s, self.last_time_s = at_s, heard.time_s
            self.transmissions += 1

    @property
    def clears_s(self) -> float:
        """A stranger may be a doorbell, which is not news each time that it rings."""
        least_s = 7 * DAY_S if self.kind == "unknown" else CLEAR_AFTER_S
        return self.last_s + max(least_s, _CLEAR_AFTER_GAPS * self.longest_gap_s)

    @property
    def device(self) -> str | None:
        """The enrolled one that is being posed as."""
        return self.subject if self.kind in POSING else self.best if self.kind == "ssid" else None

    @property
    def advice(self) -> str:
        return WORDS[self.kind].advice.format(subject=self.subject)

    @property
    def names(self) -> dict[str, Any]:
        """What each of its events says of it."""
        own = {WORDS[self.kind].key: self.subject} if self.subject else {}
        return {"alarm": self.number, "device": self.device, **own}


class Alarms:
    def __init__(self, crystal: Crystal, presence: Presence) -> None:
        self.standing: dict[tuple[str, str], Alarm] = {}  # by kind and subject
        self.raised = 0
        self.bursts: dict[int, Bursts] = {}  # of new ones, until they are saved
        self._shelved: dict[tuple[str, str], Alarm] = {}
        self._crystal, self._presence = crystal, presence

    def against(self, device: str | None, kind: str | None = None) -> Alarm | None:
        """The alarm that stands for an attack on a device, into which evidence of a ``kind`` goes.

        One attack is one alarm, however many tests see it. Only an attack of another kind, once
        the owner has dealt with the first, is news.
        """
        for alarm in filter(None, (self.standing.get((each, device or "")) for each in POSING)):
            if kind in (None, alarm.kind, *alarm.seen_by):
                return alarm
            if kind and not alarm.acknowledged:
                alarm.seen_by.append(kind)
                return alarm
        return None

    def sound(
        self,
        kind: str,
        subject: str,
        culprits: Sequence[Heard],
        pooled: Verdict,
        *,
        transmissions: int,
        reason: str | None = None,
        **more: Any,
    ) -> list[Event]:
        """Raise an alarm for these bursts, whose verdict together is ``pooled``."""
        last, model, against = culprits[-1], self._crystal.model, pooled.claimed or pooled.best
        if kind in POSING and (alarm := self.against(subject, kind)):
            alarm.fold(last)
            return []
        headline = WORDS[kind].headline.format(subject=subject, sender=last.verdict.sender)
        headline += f" (nearest: {pooled.best})" * bool(kind == "unknown" and last.kind)
        frame_type = gravest_frame_type(culprits)
        headline += f", in {frame_type} frames" * bool(frame_type)
        gaps_s = [later.at_s - earlier.at_s for earlier, later in pairwise(culprits)]
        alarm = self._new(kind, subject, headline, last.at_s, last.time_s, transmissions)
        alarm.best, alarm.decoded = against, decoded(last)
        alarm.reason = reason or what_was_seen(model, alarm.device or "", last, pooled.reason)
        alarm.comparison = _comparison(model, culprits, against, self._crystal.ppm)
        if alarm.device:
            alarm.level_db = self._presence.level_db(alarm.device, last)
            # An impostor is taken to speak as seldom as its victim does.
            victim = self._presence.census.devices.get(alarm.device)
            gaps_s += [statistics.median(victim.gaps_s)] if victim and victim.gaps_s else []
        alarm.longest_gap_s = min(max(gaps_s, default=0.0), DAY_S / 24)
        if bursts := as_bursts(culprits, model.front_end):
            self.bursts[alarm.number] = bursts
        details = {
            "sender": last.verdict.sender,
            "frame_type": frame_type,
            "best": pooled.best,
            "transmissions": transmissions,
            "first_start": culprits[0].verdict.start,
            "start": last.verdict.start,
            "stream_s": last.verdict.start_s,
            "score": pooled.score,
            "p_value": pooled.p_value,
            "level_db": alarm.level_db,
            "decoded": alarm.decoded,
        }
        return [_event(alarm, details | more)]

    def sound_jamming(
        self, rises_db: dict[str, float], now_s: float, *, stream_s: float, period_s: float
    ) -> list[Event]:
        """Raise or prolong the alarm for missing devices, whose noise has so risen."""
        if alarm := self.standing.get(("jamming", "")):
            alarm.last_s, alarm.last_time_s = now_s, time.time()
            return []
        alarm = self._new("jamming", "", WORDS["jamming"].headline, now_s, time.time(), 0)
        alarm.longest_gap_s = min(period_s, DAY_S / 24)
        devices, rise_db = sorted(rises_db), min(rises_db.values())
        alarm.reason = (
            f"nothing is heard of {', '.join(devices)}, under noise or a carrier "
            f"{rise_db:.0f} dB over the usual floor"
        )
        return [_event(alarm, {"devices": devices, "rise_db": rise_db, "stream_s": stream_s})]

    def _new(
        self, kind: str, subject: str, headline: str, at_s: float, time_s: float, count: int
    ) -> Alarm:
        self.raised += 1
        alarm = Alarm(self.raised, kind, subject, headline, time.time(), at_s, time_s, count)
        self.standing[kind, subject] = alarm
        return alarm

    def acknowledge(self, number: int) -> Iterator[Event]:
        for alarm in self.standing.values():
            if alarm.number == number and not alarm.acknowledged:
                alarm.acknowledged = True
                message = f"Alarm {number} is acknowledged."
                yield Event("acknowledged", alarm.kind, message, alarm.names)

    def clear(self, alarm: Alarm, why: str | None = None) -> Event:
        del self.standing[alarm.kind, alarm.subject]
        details = alarm.names | {"transmissions": alarm.transmissions}
        message = why or WORDS[alarm.kind].gone.format(subject=alarm.subject)
        return Event("cleared", alarm.kind, message, details)

    def shelve(self, alarm: Alarm, why: str) -> Event:
        """Clear an alarm for a change of the model, which may yet be undone."""
        self._shelved[alarm.kind, alarm.subject] = alarm
        return self.clear(alarm, why)

    def restore(self, device: str, now_s: float) -> Iterator[Event]:
        """Raise again what was shelved of a device's alarms, unless it would be over by now."""
        for key in [(kind, device) for kind in POSING]:
            alarm = self._shelved.pop(key, None)
            if alarm and now_s < alarm.clears_s and key not in self.standing:
                self.raised += 1
                self.standing[key] = alarm = replace(
                    alarm, number=self.raised, time_s=time.time(), acknowledged=False
                )
                kept = ("best", "transmissions", "level_db", "decoded")
                yield _event(alarm, dict.fromkeys(_OF_BURSTS) | {k: vars(alarm)[k] for k in kept})


def _event(alarm: Alarm, details: dict[str, Any]) -> Event:
    message = f"{alarm.headline}{f': {alarm.reason}' if alarm.reason else ''}."
    message += level_sentence(alarm.level_db, alarm.device or "") + message_sentence(alarm.decoded)
    details = alarm.names | details | {"reason": alarm.reason or None, "advice": alarm.advice}
    return Event("alarm", alarm.kind, message, json_value(details), alarm.time_s)


def _comparison(
    model: Model, culprits: Sequence[Heard], device: str, ppm: float | None
) -> list[dict[str, Any]]:
    """The suspect's value of each feature that the device has shown too, furthest out first."""
    scorer = model.roster.kinds.get(culprits[-1].kind)
    if scorer is None or device not in scorer.profiles.devices:
        return []
    culprits = [each for each in culprits if each.kind == culprits[-1].kind]
    estimates = as_assessed(culprits).retuned(model.roster, ppm or 0.0).estimates
    pooled = scorer.noise.pool(scorer.noise.complete(estimates), np.zeros(len(culprits), int))
    at = np.flatnonzero(scorer.profiles.devices == device)
    fit = scorer.test(pooled, at)
    rows = [
        {
            "label": feature.label,
            "unit": feature.unit,
            "value": pooled.values[0, column],
            "enrolled": scorer.profiles.mean[at[0], column],
            "tolerance": fit.scales[0, column],
        }
        for column in np.argsort(-np.abs(fit.deviations[0]))
        if (feature := scorer.features[column]) and math.isfinite(fit.deviations[0, column])
    ]
    compared: list[dict[str, Any]] = json_value(rows)
    return compared
