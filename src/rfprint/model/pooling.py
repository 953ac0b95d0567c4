"""Verdicts on bursts that arrive in parts, the same as if all had come at once."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from rfprint.bursts import Bursts
from rfprint.model.assessed import Assessed
from rfprint.model.claims import weigh_claims
from rfprint.model.model import Model
from rfprint.model.verdict import Verdict
from rfprint.scoring.groups import number_pairs, ranks_within
from rfprint.support.arrays import Array

# Measuring has a fixed cost, so parts of a file are gathered up to either size.
_BATCH_BURSTS = 2048
_BATCH_SAMPLES = 2**22
# The receiver's crystal is estimated from the whole input, or from each part of this many bursts.
_HELD_BURSTS = 2**16
_GRAVITY = ("poor", "unproven", "match", "mismatch")


class Pools:
    """Holds bursts back until their pool is full. ``members`` count from the first burst given."""

    def __init__(self, judge: Callable[[Assessed], list[Verdict]], size: int) -> None:
        self._judge, self._size = judge, size
        self.waiting: Assessed | None = None
        self._numbers, self._count = np.empty(0, np.int64), 0

    def push(self, assessed: Assessed, *, last: bool = False) -> list[Verdict]:
        """The verdicts of the pools that these bursts fill, or end by beginning another file."""
        self._numbers = np.append(self._numbers, self._count + np.arange(len(assessed)))
        self._count += len(assessed)
        self.waiting = Assessed.concatenate([self.waiting, assessed]) if self.waiting else assessed
        if last or not len(held := self.waiting.bursts):
            return self.release()
        streams = number_pairs(held.file, held.sender)[1]
        filled = ranks_within(streams) < (np.bincount(streams) // self._size * self._size)[streams]
        return self.release(filled | (held.file != held.file[-1]))

    def release(self, chosen: Array | None = None) -> list[Verdict]:
        """Judge the waiting bursts of this mask, by default all, in pools however short."""
        if not self.waiting:
            return []
        chosen = np.ones(len(self.waiting), bool) if chosen is None else chosen
        verdicts, numbers = self._judge(self.waiting[chosen]), self._numbers[chosen]
        self.waiting, self._numbers = self.waiting[~chosen], self._numbers[~chosen]
        return [dataclasses.replace(each, members=numbers[each.members]) for each in verdicts]


def identify_stream(
    model: Model, parts: Iterable[Bursts], *, pool: int = 1, ppm: float | None = None
) -> Iterator[Verdict]:
    """As ``model.identify``, over the parts that ``rfprint.scan`` yields."""
    return _judged(model, parts, pool, ppm, lambda assessed: None, None)


def verify_stream(
    model: Model,
    parts: Iterable[Bursts],
    *,
    claim: str | None = None,
    pool: int = 1,
    ppm: float | None = None,
    claims: dict[str, str] | None = None,
) -> Iterator[Verdict]:
    """As ``model.verify``. ``claims`` is filled as ``model.weigh`` would give it."""
    model.claims(Bursts.from_rows([]), claim)  # refuses a bad claim at once
    return _judged(model, parts, pool, ppm, lambda each: model.claims(each, claim), claims)


def _judged(
    model: Model,
    parts: Iterable[Bursts],
    pool: int,
    stated_ppm: float | None,
    claims_of: Callable[[Assessed], Array | None],
    weighed: dict[str, str] | None,
) -> Iterator[Verdict]:
    judge = model.judge(pool=pool, ppm=stated_ppm)
    pools = Pools(lambda assessed: judge(assessed, claims_of(assessed)), pool)
    for held, last in _held(model, parts):
        if stated_ppm is None and (ppm := model.receiver_ppm(held)) is not None:
            judge = model.judge(pool=pool, ppm=ppm)
        for first in range(0, max(len(held), 1), _BATCH_BURSTS):
            ends = last and first + _BATCH_BURSTS >= len(held)
            yield from pools.push(held[first : first + _BATCH_BURSTS], last=ends)
        if weighed is not None and (claims := claims_of(held)) is not None:
            for name, word in weigh_claims(judge, held, claims).items():
                weighed[name] = max(word, weighed.get(name, word), key=_GRAVITY.index)


def _held(model: Model, parts: Iterable[Bursts]) -> Iterator[tuple[Assessed, bool]]:
    """Measured bursts, many at a time, and whether they are the last."""
    gathered: list[Bursts] = []
    held: list[Assessed] = []
    count = samples = 0
    for part in parts:
        gathered.append(part)
        count, samples = count + len(part), samples + int(part.size.sum())
        if count >= _BATCH_BURSTS or samples >= _BATCH_SAMPLES:
            if sum(map(len, held)) >= _HELD_BURSTS:
                yield Assessed.concatenate(held), False
                held = []
            held.append(model.assess(Bursts.concatenate(gathered)))
            gathered, count, samples = [], 0, 0
    yield Assessed.concatenate([*held, model.assess(Bursts.concatenate(gathered))]), True
