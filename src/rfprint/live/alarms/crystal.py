"""Following the receiver's crystal, and judging what was heard in the light of it."""

from __future__ import annotations

import dataclasses
import math
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence

import numpy as np

from rfprint.live.alarms.evidence import Heard, as_assessed
from rfprint.model import Model, Verdict
from rfprint.scoring.crystal import LEAST_DEVICES
from rfprint.support.events import Event, health

# Sensors that report at all regularly do so within a quarter of an hour.
LONGEST_DOUBT_S = 900.0

_LOOKS = 4  # of each device
_STALE_S = 3600.0
_INTERVAL_S, _DOUBTING_INTERVAL_S = 30.0, 1.0  # a receiver takes minutes to warm up
_NEWS_PPM = 3.0


class Crystal:
    """By how many ppm carriers read high: as stated, or as the devices heard lately show."""

    def __init__(self, model: Model, stated_ppm: float | None) -> None:
        self.ppm = stated_ppm
        self.stated = stated_ppm is not None
        # A model of too few devices could never tell, so it has nothing to wait for.
        self._fixed = self.stated or len(model.devices) < LEAST_DEVICES
        self.in_doubt = not self._fixed
        self.model = model
        self._latest: dict[str, deque[Heard]] = defaultdict(lambda: deque(maxlen=_LOOKS))
        self._first_s, self._estimated_s, self._devices = math.inf, -math.inf, 0
        self._announced_ppm, self._since_s = 0.0, -math.inf

    def take(self, model: Model, *, keep: bool) -> None:
        """Go on with another model, and ``keep`` what was measured for the earlier one."""
        self.model, self._fixed = model, self.stated or len(model.devices) < LEAST_DEVICES
        self.in_doubt &= not self._fixed
        for name in [each for each in self._latest if not (keep and each in model.devices)]:
            del self._latest[name]

    def resume(self, ppm: float | None) -> None:
        """Begin from an earlier estimate. It stays in doubt, as the receiver may be another."""
        if not self._fixed:
            self.ppm, self._announced_ppm = ppm, ppm or 0.0

    def hear(self, heard: Iterable[Heard], *, now_s: float) -> bool:
        """Take bursts in, and say whether their verdicts would now be different."""
        if self._fixed:
            return False
        for each in heard:
            if each.word not in ("poor", "unclaimed") and each.kind:
                self._latest[each.device or each.verdict.best].append(each)
        if self._latest:
            self._first_s = min(self._first_s, now_s)
        interval_s = _DOUBTING_INTERVAL_S if self.in_doubt else _INTERVAL_S
        if len(self._latest) == self._devices and now_s - self._estimated_s < interval_s:
            return False
        before = self.ppm, self.in_doubt
        self.estimate(now_s=now_s)
        return before != (self.ppm, self.in_doubt)

    def estimate(self, *, now_s: float, since_s: float = -math.inf) -> None:
        """What was heard before ``since_s``, when the receiver changed, never counts again."""
        self._estimated_s, self._devices = now_s, len(self._latest)
        self._since_s = since_s = max(since_s, self._since_s, now_s - _STALE_S)
        heard = [each for own in self._latest.values() for each in own if each.at_s >= since_s]
        if len(heard) < LEAST_DEVICES:
            return
        assessed = as_assessed(heard)
        bursts = assessed.bursts.replace(sender=[each.device for each in heard])
        ppm = self.model.receiver_ppm(dataclasses.replace(assessed, bursts=bursts))
        if ppm is not None:
            self.ppm, self.in_doubt = ppm, False

    def advance(self, now_s: float) -> None:
        self.in_doubt &= not now_s - self._first_s > LONGEST_DOUBT_S

    def news(self) -> list[Event]:
        """An event, when the estimate has moved far from the last one that was announced."""
        if self._fixed or self.ppm is None or abs(self.ppm - self._announced_ppm) < _NEWS_PPM:
            return []
        self._announced_ppm = self.ppm
        message = (
            f"Carriers read {self.ppm:+.1f} ppm from their enrolment on this receiver, "
            "which is allowed for."
        )
        return [health("receiver", message, ppm=self.ppm, devices=sorted(self._latest))]

    def pooled(
        self, heard: Sequence[Heard], claim: str | None, *, in_doubt: bool = False
    ) -> list[Verdict]:
        """One verdict for each radio that these bursts seem to come from."""
        judge = self.model.judge(pool=len(heard), ppm=self.ppm, in_doubt=in_doubt)
        return judge(as_assessed(heard), np.full(len(heard), claim, object) if claim else None)

    def together(
        self, heard: Sequence[Heard], claim: str | None, *, in_doubt: bool = False
    ) -> Verdict:
        """The verdict on the radio that most of these bursts come from."""
        return max(self.pooled(heard, claim, in_doubt=in_doubt), key=lambda pool: pool.bursts)
