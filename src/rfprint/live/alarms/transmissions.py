"""Folding a packet's repeats into the one transmission that they are."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterator

from rfprint.dataset.labels import PACKAGE_GAP_S
from rfprint.live.alarms.crystal import Crystal
from rfprint.live.alarms.evidence import Heard, Transmission

_LONGEST_S = 5.0
_KEPT_REPEATS = 16
_LEAST_SHARE = 0.25
_CHANNEL_HZ = 100e3  # bursts this far apart may be on the air at once, and are two radios'
_SAME_CARRIER_HZ = 4e3  # a resonator slides by less from one repeat to the next


class Transmissions:
    """Gathers each run of repeats. Where packets are not ``repeated``, each stands for itself."""

    def __init__(self, crystal: Crystal, *, repeated: bool) -> None:
        self._crystal, self._repeated = crystal, repeated
        self._open: dict[Hashable, _Run] = {}
        self._fitting: deque[Heard] = deque(maxlen=256)

    def add(self, heard: Heard) -> list[Transmission]:
        if not self._repeated:
            return [Transmission(heard, (heard,))]
        closed, verdict = self.close_before(heard.at_s), heard.verdict
        channel = (verdict.carrier_hz + _CHANNEL_HZ / 2) // _CHANNEL_HZ
        who = heard.device or verdict.sender or (heard.kind, verdict.best, str(channel))
        self._open.setdefault(who, _Run(heard.at_s)).add(heard)
        if heard.word != "poor" and not heard.suspect:
            self._fitting.append(heard)
        return closed

    def close_before(self, at_s: float) -> list[Transmission]:
        """End the runs that a burst starting at this time could not join."""
        over = [
            who
            for who, run in self._open.items()
            if at_s > min(run.end_s + PACKAGE_GAP_S, run.start_s + _LONGEST_S)
        ]
        runs = [run for run in map(self._open.pop, over) if not self._broken_repeats(run)]
        return [each for run in runs for each in self._by_radio(run.repeats)]

    def _broken_repeats(self, run: _Run) -> bool:
        """Whether these lie among a device's repeats, and were only mistaken for another kind."""
        first = run.repeats[0]
        if first.device or first.verdict.sender or first.word != "unknown" or not first.kind:
            return False
        return any(
            each.kind != first.kind
            and abs(each.verdict.carrier_hz - first.verdict.carrier_hz) < _SAME_CARRIER_HZ
            and max(run.start_s - each.at_s - each.duration_s, each.at_s - run.end_s)
            < PACKAGE_GAP_S
            for each in self._fitting
        )

    def _by_radio(self, run: list[Heard]) -> Iterator[Transmission]:
        """One for each radio that had a fair share of the bursts that could be judged."""
        sound = [each for each in run if each.word != "poor"]
        groups = [sound or run]
        if len(sound) > 1 and any(each.suspect for each in sound):
            pools = self._crystal.pooled(sound, None)
            least = min(_LEAST_SHARE * len(sound), max(pool.bursts for pool in pools))
            groups = [[sound[i] for i in pool.members] for pool in pools if pool.bursts >= least]
        for group in groups:
            typical = sorted(group, key=lambda each: each.verdict.p_value)[len(group) // 2]
            yield Transmission(typical, group, alone=2 * len(group) > len(run))


class _Run:
    """Bursts with no long silence between them, of which an even spread is kept."""

    def __init__(self, start_s: float) -> None:
        self.start_s = self.end_s = start_s
        self.repeats: list[Heard] = []
        self._count, self._stride = 0, 1

    def add(self, heard: Heard) -> None:
        if self._count % self._stride == 0:
            self.repeats.append(heard)
        if len(self.repeats) > _KEPT_REPEATS:
            self.repeats, self._stride = self.repeats[::2], 2 * self._stride
        self._count += 1
        self.end_s = max(self.end_s, heard.at_s + heard.duration_s)
