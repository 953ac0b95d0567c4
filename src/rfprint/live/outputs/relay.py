"""Passing on all that rtl_433 says, in order, with the verdict of its bursts where there is one."""

from __future__ import annotations

import json
import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rfprint.dataset.labels import Said
from rfprint.dataset.senders import sender_name
from rfprint.live.alarms.evidence import Heard
from rfprint.live.monitor import Monitor
from rfprint.transmissions import LONGEST_S, REPEAT_GAP_S

_CLOCK_SLACK_S = 1.5  # of a time in whole seconds, by another program's clock
_LONGEST_WAIT_S = LONGEST_S + 4  # by the clock: for a stream that has stopped
_REMEMBERED_S = 60.0


class _Judged(NamedTuple):
    stamps: set[Any]  # rtl_433's times for it, which every decoder's message bears
    names: set[str]
    first_s: float  # in the stream
    last_s: float
    typical: Heard


class Relay:
    """A message waits until the transmissions around its time have been judged."""

    def __init__(self, monitor: Monitor) -> None:
        self.origin_s = math.nan  # Unix time at which the stream began
        self._monitor = monitor
        self._waiting: deque[tuple[float, Said]] = deque()
        self._judged: deque[_Judged] = deque()

    def take(self, said: Said) -> None:
        self._waiting.append((time.monotonic(), said))

    def add(self, repeats: Sequence[Heard]) -> None:
        """Note the bursts of one transmission."""
        if messages := [json.loads(text) for text in {each.message for each in repeats} if text]:
            sound = [each for each in repeats if each.word != "poor"] or repeats
            typical = sorted(sound, key=lambda each: each.verdict.p_value)[(len(sound) - 1) // 2]
            first_s, last_s = (each.verdict.start_s or 0.0 for each in (repeats[0], repeats[-1]))
            stamps, names = {each["time"] for each in messages}, set(map(sender_name, messages))
            span_s = first_s - REPEAT_GAP_S, last_s + repeats[-1].duration_s
            self._judged.append(_Judged(stamps, names, *span_s, typical))
            while self._judged[0].last_s < first_s - _REMEMBERED_S and not self._waiting:
                self._judged.popleft()

    def due(self, settled_s: float, *, live: bool) -> Iterator[dict[str, Any]]:
        """The messages that no burst after this time in the stream could belong to."""
        while self._waiting:
            came_s, said = self._waiting[0]
            at_s = said.time_s - (0.0 if said.in_stream else self.origin_s)
            slack_s = REPEAT_GAP_S if said.in_stream else _CLOCK_SLACK_S
            overdue = live and time.monotonic() - came_s > _LONGEST_WAIT_S
            if not (at_s + slack_s < settled_s or settled_s == math.inf or overdue):
                return
            self._waiting.popleft()
            yield self._with_verdict(said, at_s)
            while self._judged and self._judged[0].last_s < at_s - _REMEMBERED_S:
                self._judged.popleft()

    def _with_verdict(self, said: Said, at_s: float) -> dict[str, Any]:
        message, name = dict(said.message), sender_name(said.message)
        own = [
            each.typical
            for each in self._judged
            if message["time"] in each.stamps
            or (name in each.names and each.first_s <= at_s <= each.last_s)
        ]
        if said.in_stream and math.isfinite(self.origin_s):
            message["time"] = time.strftime(
                "%Y-%m-%d %H:%M:%S", time.localtime(self.origin_s + at_s)
            )
        # Of two radios under one message, the one that does not fit must not pass as the other.
        heard = min(own, key=lambda each: (each.word == "poor", each.verdict.p_value), default=None)
        device = (heard and heard.device) or self._monitor.model.owner(name)
        word = heard and (heard.word if heard.device else "unclaimed")
        replayed = any(each.verdict.transmission in self._monitor.guards.replays for each in own)
        return message | {
            "rfprint_verdict": "mismatch" if replayed else word,
            "rfprint_device": device,
            "rfprint_alarm": bool(self._monitor.alarms.against(device)),
        }
