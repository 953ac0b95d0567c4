"""Alarms and loss of health as messages for people, through Apprise."""

from __future__ import annotations

import json
import logging
import os
from typing import Any

import apprise

from rfprint.live.outputs.delivery import Target
from rfprint.support.errors import RfprintError

SECRET = "RFPRINT_NOTIFY"

_ROUTINE = ("ended", "sampled", "receiver", "no_burst")  # news of health that is no fault
_RECOVERIES = ("recovered", "connected", "delivered", "back")
_LONGEST_TEXT = 1000  # which every service takes, so that no one event can hold up the rest


def notifiers() -> list[Target]:
    """One for each URL, so that a service that is down makes no other repeat itself."""
    logging.getLogger("apprise").propagate = False  # its complaints quote the URLs
    if not (urls := os.environ.get(SECRET, "").split()):
        raise RfprintError(f"--notify needs Apprise URLs in {SECRET}, such as ntfys://TOPIC")
    return [Notifier(number, url) for number, url in enumerate(dict.fromkeys(urls), 1)]


class Notifier(Target):
    def __init__(self, number: int, url: str) -> None:
        self._services = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False))
        if not self._services.add(url):
            raise RfprintError(
                f"Apprise cannot use URL {number} of {SECRET}; check how it is written"
            )
        # Even the host may be a key or a topic. The name outlasts a reordering of the URLs.
        super().__init__(f"{self._services[0].service_name} notifications", url)

    def send(self, line: str) -> None:
        event = json.loads(line)
        if event.get("target") == self.name or (heading := _heading(event)) is None:
            return
        title, mood = heading
        body = " ".join(filter(None, [event["message"], event.get("advice")]))[:_LONGEST_TEXT]
        text = apprise.NotifyFormat.TEXT  # so a name is never taken for markup
        if not self._services.notify(body, f"rfprint: {title}", mood, body_format=text):
            raise OSError("the service cannot be reached, or does not take them")


def _heading(event: dict[str, Any]) -> tuple[str, apprise.NotifyType] | None:
    """The title and mood of an event that is worth a message."""
    kind, moods = event["kind"], apprise.NotifyType
    if event["event"] == "alarm":
        titles = {
            "unknown": "an unknown sender is on air",
            "jamming": "your sensors are being jammed",
        }
        victim = event.get("device") or event.get("ssid")
        return titles.get(kind, f"something is posing as {victim}"), moods.FAILURE
    if kind in ("silent", "back"):
        words = "is heard again" if kind == "back" else "has gone silent"
        return f"{event['device']} {words}", moods.SUCCESS if kind == "back" else moods.WARNING
    if event["event"] != "health" or kind in _ROUTINE:
        return None
    if kind in _RECOVERIES:
        return "a fault has ended", moods.SUCCESS
    return f"the watch has a fault ({kind.replace('_', ' ')})", moods.WARNING
