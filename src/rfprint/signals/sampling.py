"""Choosing a fair share of each sender's frames, where a source is too busy to measure them all."""

import math
from collections import Counter, OrderedDict
from collections.abc import Iterable, Sequence

import numpy as np

from rfprint.support.arrays import Array

_MOST_SENDERS = 4096
_MEMORY_S = 0.25  # over which a sender's rate of frames is taken
_NEW = "new"  # every address that no good frame has borne yet


class Sampler:
    """Lets about ``per_sender_hz`` of each sender's frames be measured, and counts the rest.

    Frames are drawn by chance, so that no radio can hide by its timing. Those with no address
    count as one sender, and so do all unknown addresses, or a flood of them would starve the rest.
    """

    def __init__(self, per_sender_hz: float = math.inf, *, seed: int | None = None) -> None:
        self.per_sender_hz = per_sender_hz  # may be changed at any time
        self.skipped: Counter[str] = Counter()  # by sender; "" for none, or for an unknown one
        self._rng = np.random.default_rng(seed)
        self._recent: OrderedDict[str, tuple[float, float]] = OrderedDict()  # weight, and when

    @property
    def limits(self) -> bool:
        return self.per_sender_hz < math.inf

    def choose(self, claimed: Sequence[str], times_s: Array) -> Array:
        """Which frames to measure, given the addresses that they claim before any checksum."""
        chosen = np.empty(len(claimed), bool)
        draws = self._rng.random(len(claimed)).tolist()
        for at, (sender, time_s) in enumerate(zip(claimed, times_s.tolist(), strict=True)):
            key = sender if sender in self._recent or not sender else _NEW
            weight, then_s = self._recent.pop(key, (0.0, time_s))
            weight = 1 + weight * math.exp(-abs(time_s - then_s) / _MEMORY_S)
            self._recent[key] = weight, time_s
            chosen[at] = draws[at] * (weight - 1) <= self.per_sender_hz * _MEMORY_S
            if not chosen[at]:
                self.skipped["" if key == _NEW else key] += 1
        return chosen

    def confirm(self, senders: Iterable[str]) -> None:
        """Give a share of their own to these senders of good frames."""
        for sender in senders:
            self._recent.setdefault(sender, (0.0, 0.0))
        while len(self._recent) > _MOST_SENDERS:
            forgotten = self._recent.popitem(last=False)[0]
            self.skipped[""] += self.skipped.pop(forgotten, 0) if forgotten else 0
