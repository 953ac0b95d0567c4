"""What each sender's recent transmissions add up to."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rfprint.bursts import COLUMNS, Bursts, FrontEnd
from rfprint.model import Verdict
from rfprint.support.arrays import Array

SUSPECT_P = 0.05

_KEPT = 64
_KEPT_SAMPLES = 2**21
_LEAST_KEPT = 8
# The alternative that evidence is weighed for: this share of transmissions is another radio's,
# whose p-values have the density k p^(k-1).
_INTRUDER_SHARE = 0.3
_EXPONENT = 0.25
# A collision can give any p-value, so no few transmissions may decide alone.
LEAST_TRANSMISSIONS = 3


class Heard(NamedTuple):
    """One burst, holding no more memory than its own."""

    stream_s: float
    verdict: Verdict  # against the device whose address it bears, or else the likeliest
    row: Array
    values: tuple[Any, ...]  # of `COLUMNS`

    @property
    def suspect(self) -> bool:
        return self.verdict.p_value < SUSPECT_P


def heard_in(bursts: Bursts, verdicts: Sequence[Verdict]) -> Iterator[Heard]:
    """Pair each burst with its verdict."""
    times_s = (bursts.position / bursts.sample_rate).tolist()
    values = zip(*(column.tolist() for column in bursts.columns.values()), strict=True)
    return map(Heard, times_s, verdicts, (row.copy() for row in bursts.rows()), values)


def as_bursts(heard: Sequence[Heard], front_end: FrontEnd) -> Bursts:
    columns = dict(zip(COLUMNS, zip(*(each.values for each in heard), strict=True), strict=True))
    return Bursts.from_rows([each.row for each in heard], front_end=front_end, **columns)


class Track:
    """One sender's last transmissions, and a running test (Page's CUSUM) of whether they fit."""

    def __init__(self) -> None:
        self.recent: deque[Heard] = deque()
        self.evidence = 0.0  # in nats
        self.acquittals = self.skipped = 0
        self._samples = 0

    def add(self, heard: Heard, *, threshold: float) -> bool:
        """Take a transmission, and say whether it leaves the evidence at ``threshold`` or more."""
        self.recent.append(heard)
        self._samples += len(heard.row)
        while len(self.recent) > (_LEAST_KEPT if self._samples > _KEPT_SAMPLES else _KEPT):
            self._samples -= len(self.recent.popleft().row)
        if not self.evidence:
            self.acquittals = 0
        density = _EXPONENT * max(heard.verdict.p_value, 1e-100) ** (_EXPONENT - 1)
        step = math.log(1 - _INTRUDER_SHARE + _INTRUDER_SHARE * density)
        step = min(step, threshold / (LEAST_TRANSMISSIONS - 0.5))
        self.evidence = min(max(self.evidence + step, 0.0), 1.25 * threshold)
        return self.evidence >= threshold and heard.suspect

    def due(self) -> bool:
        """Whether to look closely again. A sender that keeps being cleared is looked at less."""
        self.skipped += 1
        if self.skipped <= min(self.acquittals // 8, _KEPT):
            return False
        self.skipped = 0
        return True

    def after(self, stream_s: float) -> list[Heard]:
        return [each for each in self.recent if each.stream_s >= stream_s]
