"""The rate at which a radio's samples really arrive, by the clock."""

import statistics
from collections import deque

# A span is long beside a network's jitter. One pause spoils two in a row at most.
_SPAN_S, _SPANS = 4.0, 3
_TOLERANCE = 0.02  # 1.024 MS/s, which dongles favour, is 2.4% over 1 MS/s


class Pace:
    def __init__(self, sample_rate: float) -> None:
        self.other_rate: float | None = None  # where it is plainly not the stated one
        self._rate = sample_rate
        self._mark: tuple[float, int] | None = None
        self._rates: deque[float] = deque(maxlen=_SPANS)

    def restart(self) -> None:
        """The stream was cut, so the time until the next block says nothing."""
        self._mark = None

    def note(self, position: int, now_s: float) -> None:
        """Say that the stream has just reached this position."""
        then_s, before = self._mark = self._mark or (now_s, position)
        if now_s - then_s < _SPAN_S:
            return
        self._mark = now_s, position
        self._rates.append((position - before) / (now_s - then_s))
        slow, fast = (1 - _TOLERANCE) * self._rate, (1 + _TOLERANCE) * self._rate
        usual = statistics.median(self._rates)
        if slow < usual < fast:
            self.other_rate = None
        elif len(self._rates) == _SPANS and (max(self._rates) < slow or min(self._rates) > fast):
            self.other_rate = usual
