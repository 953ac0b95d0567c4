"""The alarms that stand. Each is raised once, and further evidence is folded into it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from rfprint.bursts import Bursts
from rfprint.live.alarms.evidence import DAY_S, Heard, as_assessed, as_bursts
from rfprint.model import Model, Verdict
from rfprint.support.events import Event
from rfprint.support.json_values import json_value

CLEAR_AFTER_S = 600.0
_CLEAR_AFTER_GAPS = 5


@dataclass
class Alarm:
    number: int
    kind: str  # mismatch, unknown or ssid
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

    def fold(self, heard: Heard) -> None:
        if (at_s := heard.at_s) > self.last_s:
            self.longest_gap_s = max(self.longest_gap_s, min(at_s - self.last_s, DAY_S / 24))
            self.last_s, self.transmissions = at_s, self.transmissions + 1
            self.last_time_s = heard.time_s

    @property
    def clears_s(self) -> float:
        """A stranger may be a doorbell, which is not news each time that it rings."""
        least_s = 7 * DAY_S if self.kind == "unknown" else CLEAR_AFTER_S
        return self.last_s + max(least_s, _CLEAR_AFTER_GAPS * self.longest_gap_s)

    @property
    def names(self) -> dict[str, Any]:
        """What each of its events says of it."""
        key = {"mismatch": "device", "unknown": "stranger", "ssid": "ssid"}[self.kind]
        return {"alarm": self.number, "device": None, key: self.subject}


@dataclass
class Alarms:
    standing: dict[tuple[str, str], Alarm] = field(default_factory=dict)  # by kind and subject
    raised: int = 0
    bursts: dict[int, Bursts] = field(default_factory=dict)  # of new ones, until they are saved

    def sound(
        self,
        kind: str,
        subject: str,
        culprits: Sequence[Heard],
        pooled: Verdict,
        model: Model,
        *,
        ppm: float | None,
        transmissions: int,
        reason: str | None = None,
        period_s: float = 0.0,
    ) -> Event:
        """Raise an alarm for these bursts, whose verdict together is ``pooled``.

        An impostor is taken to speak as seldom as its victim does, every ``period_s``.
        """
        last, reason = culprits[-1], reason or pooled.reason
        what = {
            "mismatch": f"Another radio is posing as {subject}",
            "unknown": f"An unknown sender, {subject}, is on air"
            + f" (nearest: {pooled.best})" * bool(last.kind),
            "ssid": f"{last.verdict.sender} is not enrolled, and announces the network {subject}",
        }[kind]
        self.raised += 1
        details = {
            "sender": last.verdict.sender,
            "best": pooled.best,
            "transmissions": transmissions,
            "first_start": culprits[0].verdict.start,
            "start": last.verdict.start,
            "stream_s": last.verdict.start_s,
            "score": pooled.score,
            "p_value": pooled.p_value,
            "reason": reason,
        }
        message, against = (
            f"{what}{f': {reason}' if reason else ''}.",
            pooled.claimed or pooled.best,
        )
        gaps_s = [later.at_s - earlier.at_s for earlier, later in pairwise(culprits)]
        event = Event("alarm", kind, message, details)
        alarm = self.standing[kind, subject] = Alarm(
            *(
                self.raised,
                kind,
                subject,
                what,
                event.time_s,
                last.at_s,
                last.time_s,
                transmissions,
            ),
            longest_gap_s=min(max([period_s, *gaps_s]), DAY_S / 24),
            reason=reason,
            best=against,
            comparison=_comparison(model, culprits, against, ppm),
        )
        if bursts := as_bursts(culprits, model.front_end):
            self.bursts[alarm.number] = bursts
        return event.with_details(**alarm.names)

    def acknowledge(self, number: int) -> Iterator[Event]:
        for alarm in self.standing.values():
            if alarm.number == number and not alarm.acknowledged:
                alarm.acknowledged = True
                message = f"Alarm {number} is acknowledged."
                yield Event("acknowledged", alarm.kind, message, alarm.names)

    def clear(self, alarm: Alarm, why: str | None = None) -> Event:
        del self.standing[alarm.kind, alarm.subject]
        gone = {
            "mismatch": f"The radio posing as {alarm.subject} has gone.",
            "unknown": f"The unknown sender {alarm.subject} has gone.",
            "ssid": f"The radio announcing {alarm.subject} has gone.",
        }
        details = alarm.names | {"transmissions": alarm.transmissions}
        return Event("cleared", alarm.kind, why or gone[alarm.kind], details)


def _comparison(
    model: Model, culprits: Sequence[Heard], device: str, ppm: float | None
) -> list[dict[str, Any]]:
    """The suspect's value of each feature that the device has shown too, furthest out first."""
    scorer = model.roster.kinds.get(culprits[-1].kind)
    if scorer is None or device not in scorer.profiles.devices:
        return []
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
