"""What a watch reports besides verdicts."""

import dataclasses
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from rfprint.support.json_values import json_value


@dataclass(frozen=True)
class Event:
    """An ``alarm``, which is ``acknowledged`` or ``cleared``; a ``notice``; news of ``health``."""

    event: str
    kind: str
    message: str
    details: Mapping[str, Any] = field(default_factory=dict)
    time_s: float = field(default_factory=time.time)  # Unix time at which it was raised

    @classmethod
    def from_dict(cls, line: Mapping[str, Any]) -> "Event":
        head = "event", "kind", "message", "time"
        details = {name: each for name, each in line.items() if name not in head}
        time_s = datetime.fromisoformat(line["time"]).timestamp()
        return cls(line["event"], line["kind"], line["message"], details, time_s)

    def with_details(self, **details: Any) -> "Event":
        return dataclasses.replace(self, details={**details, **self.details})

    def to_dict(self) -> dict[str, Any]:
        """The line that ``--json`` prints."""
        moment = datetime.fromtimestamp(self.time_s, UTC).isoformat(timespec="milliseconds")
        head = {"event": self.event, "kind": self.kind, "time": moment}
        return {**head, "message": self.message, **json_value(self.details)}


def notice(kind: str, message: str, **details: Any) -> Event:
    return Event("notice", kind, message, details)


def health(kind: str, message: str, **details: Any) -> Event:
    return Event("health", kind, message, details)
