"""How things stand, in one word and one sentence. Every display of a watch reads these."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from rfprint.live.monitor import Monitor
from rfprint.support.units import format_duration

_FRESH_S = 20.0  # a watch reports twice in this time, however idle


class Condition(NamedTuple):
    state: str  # alarm, fault, warning, waiting, well or stopped
    summary: str

    @classmethod
    def of(cls, monitor: Monitor, *, receiving: bool) -> Condition:
        """The worst that holds. ``well`` is what is left once samples and devices are coming in."""
        alarms = sorted(monitor.alarms.standing.values(), key=lambda alarm: -alarm.number)
        if new := [alarm.headline for alarm in alarms if not alarm.acknowledged]:
            return cls("alarm", f"{new[0]}{f', and {len(new) - 1} more' * (len(new) > 1)}.")
        if faults := monitor.health.faults:
            return cls("fault", " ".join(faults.values()))
        if not receiving:
            return cls("waiting", "No samples have come yet.")
        if not monitor.model.devices:
            return cls("waiting", "Nothing is guarded yet. Name the emitters that are yours.")
        # A stranger's alarm stands for a week, and means no harm to any device.
        if attacks := [alarm.headline for alarm in alarms if alarm.kind != "unknown"]:
            return cls("warning", f"{attacks[0]}. The alarm is acknowledged, and still active.")
        if posed := [n for n, seen in monitor.devices.items() if n and "suspect" in seen.notices]:
            return cls("warning", f"A transmission that claimed to be {posed[0]} did not fit.")
        if silent := [n for n, seen in monitor.devices.items() if n and "silent" in seen.notices]:
            return cls("warning", f"Nothing has been heard lately from {', '.join(silent)}.")
        if not monitor.presence.recognised:
            return cls("waiting", "Samples are coming, and no enrolled device has been heard yet.")
        if not monitor.presence.hears_anyone(monitor.now_s):
            return cls("warning", "No enrolled device has been heard lately; check the antenna.")
        return cls("well", "All is well: your devices are heard, and nothing is posing as one.")

    @classmethod
    def reported(cls, facts: Mapping[str, Any], now_s: float) -> Condition:
        """What a watch last reported counts only while it is fresh."""
        if facts.get("state", "stopped") == "stopped":
            return STOPPED
        if abs(age_s := now_s - facts["time_s"]) > _FRESH_S:
            since = format_duration(abs(age_s))
            return cls("stopped", f"The watch has reported nothing for {since}.")
        return cls(facts["state"], facts["summary"])


STOPPED = Condition("stopped", "The watch has ended.")
