"""Cutting rows into small groups, joining groups, and attaching single rows to them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from heapq import heappop, heappush
from typing import TypeAlias

import numpy as np

from rfprint.emitters.comparing import CLEAR_GAP, Clouds, Comparer, Comparison
from rfprint.support.arrays import Array

# Enough for a hundred radios of one kind, and few enough to compare each pair.
_PIECES, _PIECE_ROWS = 256, 8
NEIGHBOURS = 64  # a group is compared with so many others at most, so that time grows in step

Alike: TypeAlias = Callable[[Array, Array, Comparison], bool]
# Given each pair's smaller size too. A pair that is infinitely far apart is never tried.
Distance: TypeAlias = Callable[[Comparison, Array], Array]


class Clusterer:
    """The steps of grouping a comparer's rows. The caller says what is one radio."""

    def __init__(self, comparer: Comparer) -> None:
        self._comparer = comparer

    def pieces(self, rows: Array) -> Iterator[Array]:
        """Small groups, each of one radio."""
        largest = max(_PIECE_ROWS, len(rows) // _PIECES)
        waiting = [rows] if len(rows) else []
        while waiting:
            piece = waiting.pop()
            halves = self.halves(piece)
            if halves and (len(piece) > largest or self.compare(*halves).gap > CLEAR_GAP):
                waiting += halves
            else:
                yield piece

    def halves(self, rows: Array, chosen: Array | slice = slice(None)) -> list[Array]:
        """The rows, cut in two along that of the ``chosen`` features which parts them best."""
        best, halves = 0.0, []
        comparer = self._comparer
        columns = comparer.values[rows].T[chosen], comparer.noise[rows].T[chosen]
        for values, noise in zip(*columns, strict=True):
            known = np.isfinite(values)
            if (count := known.sum()) < max(2, len(rows) / 2):
                continue
            ordered = np.sort(values[known]) - values[known].mean()
            below = np.arange(1, count)
            between = np.cumsum(ordered)[:-1] ** 2 / (below * (count - below)) * count
            within = ordered @ ordered - between
            ratio = between / np.maximum(within, count * np.median(noise[known]))
            cut = int(np.argmax(ratio))
            upper = values > np.sort(values[known])[cut]
            if ratio[cut] > best and upper.any():
                best, halves = ratio[cut], [rows[~upper], rows[upper]]
        return halves

    def compare(self, one: Array, other: Array) -> Comparison:
        return self._comparer.compare(self._comparer.cloud(one), self._comparer.cloud(other))

    def nearest(self, clouds: Clouds, one: int, others: Array) -> Array:
        """Those of ``others`` that lie nearest to one cloud in carrier."""
        if len(others) <= NEIGHBOURS:
            return others
        carriers_hz = self._comparer.carriers_hz(clouds)
        return others[
            np.argpartition(abs(carriers_hz[others] - carriers_hz[one]), NEIGHBOURS)[:NEIGHBOURS]
        ]

    def joined(self, groups: list[Array], alike: Alike, distance: Distance) -> list[Array]:
        """Join the closest pair that is ``alike``, until none is."""
        if len(groups) < 2:
            return groups
        comparer, groups = self._comparer, list(groups)
        clouds, sizes = comparer.clouds(groups), np.array([len(group) for group in groups])
        pairs: list[tuple[float, int, int, int, int, Comparison]] = []

        def offer(one: int, others: Array) -> None:
            others = self.nearest(clouds, one, others)
            seen = comparer.compare(clouds.at(one), clouds.at(others))
            apart = distance(seen, np.minimum(sizes[one], sizes[others]))
            for at in np.flatnonzero(apart < np.inf):
                own = Comparison(*(each[at] for each in seen))
                heappush(pairs, (apart[at], one, others[at], sizes[one], sizes[others[at]], own))

        for index in range(1, len(groups)):
            offer(index, np.arange(index))
        while pairs:
            _, one, other, *then, seen = heappop(pairs)
            # A group that has changed size since has been offered again.
            if then == [sizes[one], sizes[other]] and alike(groups[one], groups[other], seen):
                groups[one] = np.union1d(groups[one], groups[other])
                sizes[one], sizes[other] = len(groups[one]), 0
                for column, value in zip(clouds, comparer.cloud(groups[one]), strict=True):
                    column[one] = value
                offer(one, np.setdiff1d(np.flatnonzero(sizes), [one]))
        return [group for group, size in zip(groups, sizes, strict=True) if size]

    def attached(
        self, groups: list[Array], rows: Array, *, odds: float = 0.0
    ) -> tuple[list[Array], Array]:
        """The groups, each with the rows that fit it best, and the rows that fit none."""
        if not (groups and len(rows)):
            return groups, rows
        singles = self._comparer.singles(rows)
        best, owner = np.full(len(rows), -odds), np.full(len(rows), -1)
        for index, group in enumerate(groups):
            ratio = self._comparer.compare(self._comparer.cloud(group), singles).log_ratio
            owner[ratio > best] = index
            best = np.maximum(best, ratio)
        grown = [np.union1d(group, rows[owner == index]) for index, group in enumerate(groups)]
        return grown, rows[owner < 0]
