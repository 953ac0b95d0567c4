"""Passing rtl_433's own messages on, each once, with the verdict of its bursts added."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rfprint.dataset.labels import PACKAGE_GAP_S
from rfprint.live.alarms.evidence import Heard
from rfprint.live.alarms.standing import Alarms


class Relay:
    def __init__(self, alarms: Alarms) -> None:
        self._alarms = alarms
        self._open: dict[str, list[Heard]] = {}

    def add(self, heard: Sequence[Heard], messages: Iterable[str]) -> None:
        for each, message in zip(heard, messages, strict=True):
            if message:
                self._open.setdefault(message, []).append(each)

    def close_before(self, at_s: float) -> Iterator[dict[str, Any]]:
        for text, heard in list(self._open.items()):
            if at_s > heard[-1].at_s + heard[-1].duration_s + PACKAGE_GAP_S:
                del self._open[text]
                yield self._judged(json.loads(text), heard)

    def _judged(self, message: dict[str, Any], heard: list[Heard]) -> dict[str, Any]:
        sound = [each for each in heard if each.word != "poor"] or heard
        middling = sorted(sound, key=lambda each: each.verdict.p_value)[(len(sound) - 1) // 2]
        verdict, word = middling.verdict, middling.word
        device = middling.device or None
        if str(message["time"]).startswith("@") and math.isfinite(verdict.time_s):
            message["time"] = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(verdict.time_s))
        return message | {
            "rfprint_verdict": word if device else "unclaimed",
            "rfprint_device": device,
            "rfprint_alarm": ("mismatch", device) in self._alarms.standing,
        }
