"""Folding a packet's repeats into the one transmission that they are."""

from __future__ import annotations

from rfprint.dataset.labels import PACKAGE_GAP_S
from rfprint.live.evidence import Heard, as_bursts
from rfprint.model import Model
from rfprint.signals import family

_LONGEST_S = 5.0
_KEPT_REPEATS = 16
_LEAST_SHARE = 0.25


class Transmissions:
    """Gives one burst to stand for each run of repeats by one radio.

    In a family that does not repeat its packets, each stands for itself.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._open: dict[str | None, _Run] = {}

    def add(self, heard: Heard, *, end_s: float) -> list[Heard]:
        if not family(self._model.front_end.signal).repeats:
            return [heard]
        closed = self.close_before(heard.stream_s)
        self._open.setdefault(heard.verdict.sender, _Run(heard.stream_s)).add(heard, end_s)
        return closed

    def close_before(self, stream_s: float) -> list[Heard]:
        """End the runs that a burst starting at this time could not join."""
        over = [
            sender
            for sender, run in self._open.items()
            if stream_s > min(run.end_s + PACKAGE_GAP_S, run.start_s + _LONGEST_S)
        ]
        return [each for sender in over for each in self._typical(self._open.pop(sender).repeats)]

    def _typical(self, repeats: list[Heard]) -> list[Heard]:
        """The middling burst of each radio that had a fair share of the run."""
        groups = [repeats]
        if len(repeats) > 1 and any(each.suspect for each in repeats):
            bursts = as_bursts(repeats, self._model.front_end)
            pools = self._model.identify(bursts, pool=len(repeats))
            least = min(_LEAST_SHARE * len(repeats), max(pool.bursts for pool in pools))
            groups = [[repeats[i] for i in pool.members] for pool in pools if pool.bursts >= least]
        return [sorted(group, key=lambda e: e.verdict.p_value)[len(group) // 2] for group in groups]


class _Run:
    """Bursts with no long silence between them, of which an even spread is kept."""

    def __init__(self, start_s: float) -> None:
        self.start_s = self.end_s = start_s
        self.repeats: list[Heard] = []
        self._count, self._stride = 0, 1

    def add(self, heard: Heard, end_s: float) -> None:
        if self._count % self._stride == 0:
            self.repeats.append(heard)
        if len(self.repeats) > _KEPT_REPEATS:
            self.repeats, self._stride = self.repeats[::2], 2 * self._stride
        self._count += 1
        self.end_s = end_s
