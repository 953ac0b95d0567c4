"""Verdicts on bursts that arrive in parts, the same as if all had come at once."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from rfprint.bursts import Bursts
from rfprint.model.model import Model
from rfprint.model.verdict import Verdict
from rfprint.scoring.groups import number_pairs, ranks_within
from rfprint.support.arrays import Array

# A call to the model has a fixed cost, so parts of a file are gathered up to either size.
_BATCH_BURSTS = 2048
_BATCH_SAMPLES = 2**22


class Pools:
    """Holds bursts back until their pool is full. ``members`` count from the first burst given."""

    def __init__(self, judge: Callable[..., list[Verdict]], size: int) -> None:
        self._judge, self._size = partial(judge, pool=size), size
        self.waiting = Bursts.from_rows([])
        self._numbers, self._count = np.empty(0, np.int64), 0
        self._judge(self.waiting)  # refuses bad options at once

    def push(self, bursts: Bursts) -> list[Verdict]:
        """The verdicts of the pools that these bursts fill, or end by beginning another file."""
        if not len(bursts):
            return []
        self._numbers = np.append(self._numbers, self._count + np.arange(len(bursts)))
        self._count += len(bursts)
        self.waiting = held = Bursts.concatenate([self.waiting, bursts])
        streams = number_pairs(held.file, held.sender)[1]
        filled = ranks_within(streams) < (np.bincount(streams) // self._size * self._size)[streams]
        return self.release(filled | (held.file != held.file[-1]))

    def release(self, chosen: Array | None = None) -> list[Verdict]:
        """Judge the waiting bursts of this mask, by default all, in pools however short."""
        chosen = np.ones(len(self.waiting), bool) if chosen is None else chosen
        verdicts, numbers = self._judge(self.waiting[chosen]), self._numbers[chosen]
        self.waiting, self._numbers = self.waiting[~chosen].compact(), self._numbers[~chosen]
        return [dataclasses.replace(each, members=numbers[each.members]) for each in verdicts]


def identify_stream(model: Model, parts: Iterable[Bursts], *, pool: int = 1) -> Iterator[Verdict]:
    """As ``model.identify``, over the parts that ``rfprint.scan`` yields."""
    return _judged(Pools(model.identify, pool), parts)


def verify_stream(
    model: Model, parts: Iterable[Bursts], *, claim: str | None = None, pool: int = 1
) -> Iterator[Verdict]:
    """As ``model.verify``, over the parts that ``rfprint.scan`` yields."""
    return _judged(Pools(partial(model.verify, claim=claim), pool), parts)


def _judged(pools: Pools, parts: Iterable[Bursts]) -> Iterator[Verdict]:
    gathered: list[Bursts] = []
    count = samples = 0
    for part in parts:
        gathered.append(part)
        count, samples = count + len(part), samples + int(part.size.sum())
        if count >= _BATCH_BURSTS or samples >= _BATCH_SAMPLES:
            yield from pools.push(Bursts.concatenate(gathered))
            gathered, count, samples = [], 0, 0
    last = [*pools.push(Bursts.concatenate(gathered)), *pools.release()]
    yield from sorted(last, key=lambda verdict: verdict.members[0])
