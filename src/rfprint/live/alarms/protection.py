"""What guards a device today, in words for its owner."""

from __future__ import annotations

import time
from typing import Any

from rfprint.live.alarms.evidence import DAY_S
from rfprint.live.alarms.guards import Guard
from rfprint.live.alarms.reference import SETTLED
from rfprint.support.units import format_duration

OLD_S = 30 * DAY_S  # from when an enrolment's tolerances grow


def guards_of(
    guard: Guard, protection: dict[str, Any], enrolled_s: float | None, *, sensor: bool
) -> list[dict[str, Any]]:
    """Each test's ``name``, whether it is ``active``, and a ``text`` that says what that means."""
    refreshed = any(each.ready for each in guard.references.values())
    age_s = time.time() - enrolled_s if enrolled_s else 0.0
    old = f"Its enrolment is {format_duration(age_s)} old, so more drift is allowed for."
    fingerprint = "Each transmission is checked against its enrolled fingerprint."
    if protection["unprovable"]:
        fingerprint += f" It cannot be proven, as {protection['unprovable']}."
    listed = [
        ("fingerprint", age_s < OLD_S, fingerprint + f" {old}" * (age_s >= OLD_S)),
        (
            "recent past",
            refreshed,
            "A sudden change from its recent transmissions is an alarm."
            if refreshed
            else f"This test is complete once {SETTLED} transmissions have been heard.",
        ),
    ]
    if sensor:
        replays = {
            True: "A transmission that repeats an earlier one's phase is an alarm.",
            False: "Its transmissions are too alike, or too few so far, for a replay to stand out.",
        }
        period = format_duration(guard.schedule.period_s or 0)
        schedules = {
            True: f"It sends every {period}, and extra transmissions in between are an alarm.",
            False: "It has kept to no schedule so far.",
        }
        listed += [
            ("replays", shown := guard.past.shows_replays, replays[shown]),
            ("schedule", punctual := guard.schedule.punctual, schedules[punctual]),
        ]
    return [dict(zip(("name", "active", "text"), each, strict=True)) for each in listed]
