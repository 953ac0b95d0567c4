"""From the bursts of one transmission to the radios behind them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rfprint.live.alarms.crystal import Crystal
from rfprint.live.alarms.evidence import Heard, Transmission

_KEPT_REPEATS = 16
_LEAST_SHARE = 0.25


def by_transmission(heard: Sequence[Heard]) -> list[list[int]]:
    """The indices of the bursts that share a number, or that one of rtl_433's messages covers."""
    runs = defaultdict(list)
    for at, each in enumerate(heard):
        runs[each.message or each.verdict.transmission, each.verdict.sender].append(at)
    return list(runs.values())


def by_radio(run: list[Heard], crystal: Crystal) -> Iterator[Transmission]:
    """One for each radio that had a fair share of the repeats that could be judged."""
    if len(run) == 1:
        yield Transmission(run[0], run, run[0].at_s)
        return
    run = run[:: 1 + (len(run) - 1) // _KEPT_REPEATS]
    sound = [each for each in run if each.word != "poor"]
    groups = [sound or run]
    if len(sound) > 1 and any(each.suspect for each in sound):
        pools = crystal.pooled(sound, None)
        least = min(_LEAST_SHARE * len(sound), max(pool.bursts for pool in pools))
        groups = [[sound[i] for i in pool.members] for pool in pools if pool.bursts >= least]
    for group in groups:
        typical = sorted(group, key=lambda each: each.verdict.p_value)[len(group) // 2]
        yield Transmission(typical, group, run[0].at_s, alone=2 * len(group) > len(run))
