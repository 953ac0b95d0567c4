"""A punctual sensor cannot be joined unseen: another radio's transmissions fall between its own.

Only what lies between two transmissions that are one period apart counts as extra. So a schedule
that starts anew, after a new battery or lost samples, has none.
"""

from __future__ import annotations

import math
import statistics
from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from scipy.special import gammainc

from rfprint.live.alarms.evidence import DAY_S, LEAST_TRANSMISSIONS, Heard

_GAPS, _LEAST_GAPS, _LEAST_ENROLLED_GAPS = 32, 8, 3
_PUNCTUAL = 0.6  # of gaps; the rest are where a transmission went unheard
_LEAST_SLACK, _MOST_SLACK = 0.005, 0.1  # of a period: a clock's drift; jitter that is on purpose
_SLOTS = 3  # a schedule is unbroken over so many periods, with all but the ends unheard
_SAME_BOUT_S = 0.3  # a transmission may be heard in parts
_PRESSES_A_DAY = 1.0  # of a test button, before any is seen
_KEPT = 64

_Sent = tuple[Heard, bytes]  # with its symbols


def period_of(gaps_s: Sequence[float], least: int = _LEAST_GAPS) -> tuple[float, float] | None:
    """The period that most gaps keep to, and its slack."""
    if len(gaps_s) < least or (period_s := statistics.median_low(gaps_s)) <= 0:
        return None
    misses_s = sorted(abs(gap_s - period_s) for gap_s in gaps_s)
    usual_s = misses_s[math.ceil(_PUNCTUAL * len(gaps_s)) - 1]
    slack_s = max(4 * usual_s, _LEAST_SLACK * period_s)
    return (period_s, slack_s) if slack_s <= _MOST_SLACK * period_s else None


class Schedule:
    def __init__(self, enrolled_gaps_s: Sequence[float]) -> None:
        self._enrolled = period_of(enrolled_gaps_s, _LEAST_ENROLLED_GAPS)
        self._enrolled_gaps = len(enrolled_gaps_s)
        self._gaps_s: deque[float] = deque(maxlen=_GAPS)
        self._period: tuple[float, float] | None = None
        self._habit, self._span_s = 0, 0.0  # extra transmissions that were harmless, in so long
        self._open: deque[_Sent] = deque(maxlen=_KEPT)  # since the last that was on time
        self._extras: deque[Heard] = deque(maxlen=_KEPT)
        self._end_s = -math.inf  # of the latest transmission

    @property
    def period_s(self) -> float | None:
        """As it has been heard, or else as it was enrolled."""
        period = self._period if len(self._gaps_s) >= _LEAST_GAPS else self._enrolled
        return period[0] if period else None

    @property
    def is_timed(self) -> bool:
        """Whether a clock sends it. A hand may press a few times evenly, but not so exactly."""
        if max(len(self._gaps_s), self._enrolled_gaps) >= _LEAST_GAPS or not self._enrolled:
            return self.period_s is not None
        return self._enrolled[1] <= _LEAST_SLACK * self._enrolled[0]

    @property
    def punctual(self) -> bool:
        """Whether a few extra transmissions would be unlike it."""
        return bool(self._period) and self._habit * 10 * (self.period_s or 0) <= self._span_s

    def stored(self) -> dict[str, Any]:
        return {"gaps_s": list(self._gaps_s), "extras": self._habit, "span_s": self._span_s}

    def resume(self, stored: dict[str, Any]) -> None:
        self._gaps_s.extend(stored["gaps_s"])
        self._period = period_of(self._gaps_s)
        self._habit, self._span_s = stored["extras"], stored["span_s"]

    def add(self, heard: Heard, end_s: float, symbols: bytes, budget: float) -> list[Heard]:
        """The extra transmissions, once they would be harmless under ``budget`` times a day."""
        if heard.at_s - self._end_s < _SAME_BOUT_S:
            self._end_s = end_s
            return []
        self._end_s = end_s
        sent = [*self._open, (heard, symbols)]
        first, slots = self._earlier_slot(heard.at_s)
        if not slots:
            self._open.append(sent[-1])
            self._relearn(heard.at_s)
            return []
        self._open = deque(sent[-1:], _KEPT)
        self._note_gap((heard.at_s - sent[first][0].at_s) / slots, slots)
        extras = sent[first + 1 : -1][slots - 1 :]  # one that is late may be a missed slot's
        # A sensor that sends on a change goes on to say the same at its next turn.
        if not extras or sent[first][1] != symbols == extras[-1][1]:
            self._habit += len(extras)
            return []
        self._extras += (each for each, _ in extras)
        return self._unlikely(heard.at_s, budget)

    def _earlier_slot(self, at_s: float) -> tuple[int, int]:
        """Which open transmission lies a whole number of periods before, and how many."""
        period_s, slack_s = self._period or (math.inf, 0.0)
        for slots in range(1, _SLOTS + 1):
            for index, (earlier, _) in enumerate(self._open):
                if abs(at_s - earlier.at_s - slots * period_s) <= slack_s * math.sqrt(slots):
                    return index, slots
        return 0, 0

    def _relearn(self, at_s: float) -> None:
        """With no schedule, or once it has broken, every gap is taken as it comes."""
        if self._period and at_s - self._open[0][0].at_s <= (_SLOTS + 1) * self._period[0]:
            return
        had_period, times_s = bool(self._period), [each.at_s for each, _ in self._open]
        self._open = deque([self._open[-1]], _KEPT)
        for earlier_s, later_s in pairwise(times_s):
            self._note_gap(later_s - earlier_s, 1)
        if self._period and not had_period:
            period_s, slack_s = self._period
            short = sum(gap_s < period_s - slack_s for gap_s in self._gaps_s)
            self._habit += (short + 1) // 2

    def _note_gap(self, gap_s: float, slots: int) -> None:
        self._gaps_s.append(gap_s)
        self._period, self._span_s = period_of(self._gaps_s), self._span_s + gap_s * slots

    def _unlikely(self, now_s: float, budget: float) -> list[Heard]:
        """Harmless extras come by chance, as often as they have so far."""
        while self._extras and now_s - self._extras[0].at_s > DAY_S / 24:
            self._extras.popleft()
            self._habit += 1
        rate_hz = _PRESSES_A_DAY / DAY_S + self._habit / self._span_s
        extras = list(self._extras)
        for count in range(LEAST_TRANSMISSIONS, len(extras) + 1):
            span_s = max(now_s - extras[-count].at_s, self.period_s or 0.0)
            if rate_hz * DAY_S * gammainc(count - 1, rate_hz * span_s) < budget:
                self._extras.clear()
                return extras[-count:]
        return []
