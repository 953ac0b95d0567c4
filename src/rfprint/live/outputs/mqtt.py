"""Events and each device's status over MQTT, announced to Home Assistant."""

from __future__ import annotations

import hashlib
import json
import os
import re
import sqlite3
import threading
import time
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from rfprint import __version__
from rfprint.live.outputs.delivery import TIMEOUT_S, Target
from rfprint.live.state.overview import Overview
from rfprint.support.errors import RfprintError

_DISCOVERY = "homeassistant"
_KEEPALIVE_S = 30


class Mqtt(Target):
    SECRET = "RFPRINT_MQTT_PASSWORD"

    def __init__(self, url: str) -> None:
        super().__init__("--mqtt", url, ("mqtt", "mqtts"), self.SECRET)
        self._prefix = self.url.path.strip("/") or "rfprint"
        if not re.fullmatch(r"[\w./-]+", self._prefix) or "#" in url:
            raise RfprintError("the path of --mqtt is a topic: use letters, digits and / _ - .")
        self._node = _slug(self._prefix)
        self._retained: dict[str, str] = {}
        self._client: Client | None = None
        self._refusal = ""
        self._answered = threading.Event()

    def prepare(self, database: sqlite3.Connection) -> None:
        if not (self._client and self._client.is_connected()):
            self._connect()
        wanted = self._statuses(Overview.read(database))
        for topic, payload in (dict.fromkeys(self._retained, "") | wanted).items():
            if self._retained.get(topic) != payload:
                self._publish(topic, payload, retain=True)  # an empty one removes the topic
        self._retained = wanted

    def send(self, line: str) -> None:
        self._publish(f"{self._prefix}/events", line)

    def pass_on(self, line: str) -> None:
        """A reading is soon stale, so it is sent once or not at all."""
        if (client := self._client) and client.is_connected():
            client.publish(f"{self._prefix}/rtl_433", line)

    def close(self) -> None:
        """A broker keeps the will to itself after an orderly end, so its word is said here."""
        if client := self._client:
            self._client = None
            if client.is_connected():
                client.publish(f"{self._prefix}/status", "offline", retain=True)
            client.disconnect()
            client.loop_stop()

    def _connect(self) -> None:
        """A client lasts for one connection: the state file is the only queue."""
        self.close()
        client = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        client.connect_timeout, secure = TIMEOUT_S, self.url.scheme == "mqtts"
        if self.url.username:
            client.username_pw_set(unquote(self.url.username), os.environ.get(self.SECRET))
        if secure:
            client.tls_set()
        client.will_set(f"{self._prefix}/status", "offline", qos=1, retain=True)
        client.on_connect, self._refusal = self._on_connect, "it does not answer"
        self._answered.clear()
        client.connect(self.url.hostname or "", self.url.port or (1883, 8883)[secure], _KEEPALIVE_S)
        self._client = client
        client.loop_start()
        if not self._answered.wait(TIMEOUT_S) or self._refusal:
            raise OSError(self._refusal)
        self._retained = dict.fromkeys(self._retained, "?")  # the broker may have lost them

    def _on_connect(self, client: Client, data: Any, flags: Any, reason: Any, extra: Any) -> None:
        self._refusal = f"it answers: {reason}" if reason.is_failure else ""
        self._answered.set()

    def _publish(self, topic: str, payload: str, *, retain: bool = False) -> None:
        assert self._client
        try:
            sent = self._client.publish(topic, payload, qos=1, retain=retain)
            deadline_s = time.monotonic() + TIMEOUT_S
            while not sent.is_published() and time.monotonic() < deadline_s:
                sent.wait_for_publish(0.1)
            confirmed = sent.is_published()
        except (RuntimeError, ValueError):
            confirmed = False
        if not confirmed:
            self.close()
            raise OSError("the broker did not confirm a message")

    def _statuses(self, overview: Overview) -> dict[str, str]:
        """Every retained topic."""
        faults = overview.watch.get("faults", {})
        topics: dict[str, Any] = {
            f"{self._prefix}/receiver": {
                "alarms": sum(not each["acknowledged"] for each in overview.alarms),
                "faults": sorted(faults),
            }
        }
        topics |= self._entity("receiver", "alarm", "Alarm", "value_json.alarms > 0", "safety")
        topics |= self._entity("receiver", "fault", "Receiver", "value_json.faults", "problem")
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
