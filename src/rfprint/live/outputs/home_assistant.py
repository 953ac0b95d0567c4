"""The retained topics of a watch: how things stand, announced to Home Assistant."""

from __future__ import annotations

import hashlib
import json
import re
from datetime import UTC, datetime
from typing import Any

from rfprint import __version__
from rfprint.live.state.overview import Overview

_DISCOVERY = "homeassistant"


class Statuses:
    def __init__(self, prefix: str) -> None:
        self._prefix, self._node = prefix, _slug(prefix)
        # The topics that come and go with the devices.
        self.filters = [f"{prefix}/devices/+", f"{_DISCOVERY}/+/{self._node}/+/config"]

    def of(self, overview: Overview) -> dict[str, str]:
        """Every retained topic."""
        topics: dict[str, Any] = {
            f"{self._prefix}/receiver": {
                **overview.condition._asdict(),
                "alarms": sum(not each["acknowledged"] for each in overview.alarms),
                "faults": sorted(overview.watch["faults"]),
            }
        }
        topics |= self._entity("receiver", "alarm", "Alarm", "value_json.alarms > 0", "safety")
        unwell = "value_json.faults or value_json.state not in ('well', 'alarm')"
        topics |= self._entity("receiver", "fault", "Receiver", unwell, "problem")
        topics |= self._entity("receiver", "state", "State", "value_json.state", None)
        for device in overview.devices:
            name, heard = device["name"], None
            topic = f"devices/{_slug(name)}"
            if "time_s" in device:  # to the minute, or a busy device would flood the broker
                heard = datetime.fromtimestamp(device["time_s"] // 60 * 60, UTC).isoformat()
            status = {"device": name, "status": device["status"], "last_heard": heard}
            topics[f"{self._prefix}/{topic}"] = status
            posed_as = "value_json.status == 'alarm'"
            topics |= self._entity(topic, "alarm", f"{name} impostor", posed_as, "tamper")
            topics |= self._entity(topic, "status", name, "value_json.status", None)
        retained = {topic: json.dumps(payload) for topic, payload in topics.items()}
        return retained | {f"{self._prefix}/status": "online"}

    def _entity(
        self, topic: str, role: str, name: str, value: str, device_class: str | None
    ) -> dict[str, Any]:
        """Home Assistant's description of a sensor, or with a class a binary one."""
        own = f"{topic.replace('/', '_')}_{role}"
        config = {
            "name": name,
            "unique_id": f"{self._node}_{own}",
            "state_topic": f"{self._prefix}/{topic}",
            "json_attributes_topic": f"{self._prefix}/{topic}",
            "availability_topic": f"{self._prefix}/status",
            "value_template": f"{{{{ {value} }}}}",
            "device": {
                "identifiers": [self._node],
                "name": self._prefix,
                "model": "rfprint watch",
                "sw_version": __version__,
            },
        }
        if device_class:
            template = f"{{{{ 'ON' if {value} else 'OFF' }}}}"
            config |= {"device_class": device_class, "value_template": template}
        component = "binary_sensor" if device_class else "sensor"
        return {f"{_DISCOVERY}/{component}/{self._node}/{own}/config": config}


def _slug(name: str) -> str:
    """A name as one level of a topic. One that had to change stays distinct by a digest."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:48]
    return plain if plain == name else f"{plain}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"
