"""Punctual sensors that go missing while the noise in their own channels is raised."""

from __future__ import annotations

import math
from collections.abc import Callable

from rfprint.live.alarms.guards import Guards
from rfprint.live.alarms.presence import Presence
from rfprint.live.alarms.standing import Alarms
from rfprint.support.events import Event

# Three transmissions in a row are seldom lost to collisions. A sensor that has been missing for
# much longer than the noise was looked at went for another reason.
_MISSING, _LONG_GONE = 4.0, 10.0  # periods
_RAISED_DB = 6.0  # which halves a sensor's range
_LEARNING_S, _MOST_RISE_DB = 60.0, 1.0  # between looks at a channel in which its device is heard
_CHECK_S = 1.0

# The noise round a carrier, in dBFS of the whole band, over so many seconds up to a stream's time.
ChannelNoise = Callable[[float, float, float], float]


class Jamming:
    def __init__(self, guards: Guards, presence: Presence, alarms: Alarms) -> None:
        self._guards, self._presence, self._alarms = guards, presence, alarms
        self._harmless_db: dict[str, tuple[float, float]] = {}  # with when it was learned
        self._checked_s = -math.inf

    def check(
        self,
        noise: ChannelNoise,
        carriers_hz: dict[str, float],
        usual_db: float | None,
        *,
        began_s: float,
        now_s: float,
    ) -> list[Event]:
        """``usual_db`` stands for the channel of a device that has not been heard in this run."""
        if now_s - self._checked_s < _CHECK_S:
            return []
        self._checked_s, rises_db, longest_s = now_s, {}, 0.0
        standing = self._alarms.standing.get(("jamming", ""))
        for device, carrier_hz in carriers_hz.items():
            if not (period_s := self._guards.of[device].schedule.period_s):
                continue
            heard, seen = (
                self._presence.recognised.get(device),
                self._presence.census.devices.get(device),
            )
            missed = (now_s - (heard.at_s if heard else began_s)) / period_s
            harmless_db, learned_s = self._harmless_db.get(device, (usual_db, -math.inf))
            if heard and missed < 1 and heard.at_s - learned_s > _LEARNING_S:
                level_db = noise(heard.verdict.carrier_hz, heard.at_s - began_s, _LEARNING_S)
                if math.isfinite(level_db):
                    earlier_db = self._harmless_db.get(device, (math.inf,))[0]
                    self._harmless_db[device] = (
                        min(level_db, earlier_db + _MOST_RISE_DB),
                        heard.at_s,
                    )
            gone = missed > _LONG_GONE + 10 / period_s or (seen and "silent" in seen.notices)
            if missed >= _MISSING and harmless_db is not None and (standing or not gone):
                rise_db = (
                    noise(carrier_hz, now_s - began_s, (_MISSING - 1) * period_s) - harmless_db
                )
                if rise_db > _RAISED_DB:
                    rises_db[device], longest_s = rise_db, max(longest_s, period_s)
        if not rises_db:
            return []
        return self._alarms.sound_jamming(
            rises_db, now_s, stream_s=now_s - began_s, period_s=longest_s
        )
