"""Events and retained statuses over MQTT."""

from __future__ import annotations

import os
import queue
import re
import secrets
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from rfprint.live.outputs.delivery import UrlTarget
from rfprint.live.outputs.home_assistant import Statuses
from rfprint.live.state.overview import Overview
from rfprint.support.errors import RfprintError
from rfprint.support.supervision import PATIENCE_S, Refused

_KEEPALIVE_S = 30
_UNSUPPORTED_VERSION = 132
_CONNECTION = 0  # in place of a message's number, which begins at 1


class Mqtt(UrlTarget):
    SECRET = "RFPRINT_MQTT_PASSWORD"

    def __init__(self, url: str) -> None:
        super().__init__("--mqtt", url, ("mqtt", "mqtts"), self.SECRET)
        self._prefix = self.url.path.strip("/") or "rfprint"
        if not re.fullmatch(r"[\w./-]+", self._prefix) or "#" in url:
            raise RfprintError("the path of --mqtt is a topic: use letters, digits and / _ - .")
        self._statuses = Statuses(self._prefix)
        self._id = f"rfprint{secrets.token_hex(8)}"  # every broker must take 23 letters and digits
        self._version = MQTTProtocolVersion.MQTTv5  # the first to say that a topic is denied
        self._retained: dict[str, str | None] = {}  # what the broker holds
        self._client: Client | None = None

    def prepare(self, overview: Callable[[], Overview]) -> None:
        if not (self._client and self._client.is_connected()):
            self._connect()
        wanted, refusal = self._statuses.of(overview()), None
        for topic, payload in (dict.fromkeys(self._retained.copy(), "") | wanted).items():
            if self._retained.get(topic) != payload:
                try:
                    self._publish(topic, payload, retain=True)  # an empty one removes the topic
                    self._retained[topic] = payload
                except Refused as error:
                    refusal = refusal or error
        if refusal:
            raise refusal

    def send(self, line: str) -> None:
        try:
            self._publish(f"{self._prefix}/events", line)
        except Refused as refusal:  # of the topic, so every event waits for it
            raise OSError(*refusal.args) from None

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
        """A client lasts for one connection, so that nothing waits in it."""
        self.close()
        client = Client(
            CallbackAPIVersion.VERSION2,
            self._id,
            protocol=self._version,
            reconnect_on_failure=False,
        )
        client.connect_timeout, secure = PATIENCE_S, self.url.scheme == "mqtts"
        if self.url.username:
            client.username_pw_set(unquote(self.url.username), os.environ.get(self.SECRET))
        if secure:
            client.tls_set()
        client.will_set(f"{self._prefix}/status", "offline", qos=1, retain=True)
        self._answers = answers = queue.SimpleQueue[tuple[int, ReasonCode]]()
        client.on_connect = lambda *given: answers.put((_CONNECTION, given[3]))
        client.on_publish = lambda *given: answers.put((given[2], given[3]))
        client.on_message, self._retained = self._on_message, {}
        client.connect(self.url.hostname or "", self.url.port or (1883, 8883)[secure], _KEEPALIVE_S)
        self._client = client
        client.loop_start()
        if (answer := self._answer(_CONNECTION)).is_failure:
            if answer == _UNSUPPORTED_VERSION and self._version != MQTTProtocolVersion.MQTTv311:
                self._version = MQTTProtocolVersion.MQTTv311
                return self._connect()
            raise OSError(f"it answers: {answer}")
        # The broker then tells what earlier watches left there, of devices that are gone too.
        client.subscribe([(each, 0) for each in self._statuses.filters])
        return None

    def _on_message(self, client: Client, data: Any, message: MQTTMessage) -> None:
        if message.retain:
            self._retained.setdefault(message.topic, None)

    def _publish(self, topic: str, payload: str, *, retain: bool = False) -> None:
        assert self._client
        sent = self._client.publish(topic, payload, qos=1, retain=retain)
        if (answer := self._answer(sent.mid)).is_failure:
            raise Refused(f"it answers {answer} for the topic {topic}")

    def _answer(self, number: int) -> ReasonCode:
        try:
            while (answer := self._answers.get(timeout=PATIENCE_S))[0] != number:
                pass
        except queue.Empty:
            self.close()
            raise OSError("it does not answer") from None
        return answer[1]
