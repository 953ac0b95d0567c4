"""Sorting bursts of one kind into radios: cut them too finely, then join what is one radio."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from rfprint.bursts import Bursts
from rfprint.signals import family
from rfprint.support.arrays import Array
from rfprint.surveying.clustering import Clusterer, split_by
from rfprint.surveying.comparing import CLEAR_GAP, Comparer, Comparison
from rfprint.surveying.timeline import Timeline

_LEAST_VISITS = 4  # two to each of two clouds
_IN_TUNE = 0.25  # of a day's drift: twins seldom lie so near by chance
_LEAST_SECOND_RADIO = 3  # bursts; fewer under an address are likelier to be bad measurements
_ADDRESS_ODDS = math.log(100)  # that an address and a radio go together
_SAME_RADIO_ODDS = math.log(20)  # that a transmission is from a radio already heard, not its twin


def _likeliest(seen: Comparison, size: Array) -> Array:
    """Parts of one cloud come first, the closest foremost; then the rest, by their likelihood."""
    return np.where(seen.gap < CLEAR_GAP, seen.gap, CLEAR_GAP + np.logaddexp(0, -seen.log_ratio))


def _plausible(seen: Comparison, size: Array) -> Array:
    possible = (seen.gap < CLEAR_GAP) | (seen.log_ratio > -_SAME_RADIO_ODDS)
    return np.where(possible, _likeliest(seen, size), np.inf)


def _busiest(seen: Comparison, size: Array) -> Array:
    """Only pairs that may be one radio, by their likelihood and by how often they were heard."""
    return np.where(seen.lenient_ratio > 0, -seen.lenient_ratio - np.log(size), np.inf)


class Grouper:
    """Groups those rows of ``bursts`` that are of the comparer's kind."""

    def __init__(
        self, bursts: Bursts, sound: Array, comparer: Comparer, timeline: Timeline
    ) -> None:
        self._family, self._sender, self._sound = family(bursts.signal), bursts.sender, sound
        self._comparer, self._steps, self._timeline = comparer, Clusterer(comparer), timeline

    def radios(self, rows: Array) -> list[Array]:
        """The rows of each radio. Sound bursts with an address lead, and the rest follow."""
        bare, addressed = rows[self._sender[rows] == ""], rows[self._sender[rows] != ""]
        groups = [
            group
            for own in split_by(self._sender[addressed])
            for group in self._behind_address(addressed[own])
        ]
        private = sum(len(group) for group in groups if self._is_private(group))
        changed = partial(self._changed_address, len(groups), private)
        groups = self._steps.joined(groups, changed, _busiest)
        for chosen in (self._sound[bare], ~self._sound[bare]):
            groups, rest = self._steps.attached(groups, bare[chosen])
            groups += self._steps.joined(
                list(self._steps.pieces(rest)), self._one_radio, _plausible
            )
        if self._family.addressed:
            groups = self._steps.joined(groups, self._unread_address, _busiest)
        return groups

    def doubts(self, groups: list[Array]) -> Iterator[str]:
        """Why each group is unsure, or nothing."""
        clouds = self._comparer.clouds(groups)
        for index, rows in enumerate(groups):
            transmissions = len(self._timeline.transmissions(rows))
            if transmissions == 1:
                yield "heard once"
            elif not self._sound[rows].any():
                yield "too poor to measure"
            elif self._may_be_several(rows[self._sound[rows]]):
                yield "may be several radios"
            else:
                gap = np.delete(self._comparer.compare(clouds.at(index), clouds).gap, index)
                alike = not self._has_address(rows) and (gap < CLEAR_GAP).any()
                yield "much like another" if alike else ""

    def _has_address(self, rows: Array) -> bool:
        return bool((self._sender[rows] != "").any())

    def _may_be_several(self, rows: Array) -> bool:
        """Whether a group holds two clouds, which only drift made one radio."""
        addresses = [
            rows[own] for own in split_by(self._sender[rows]) if self._sender[rows[own[0]]]
        ]
        if any(
            self._steps.compare(*pair).log_ratio < _ADDRESS_ODDS for pair in pairwise(addresses)
        ):
            return True
        halves = self._steps.halves(rows)
        if not halves or min(map(len, halves)) < max(_LEAST_SECOND_RADIO, len(rows) / 10):
            return False
        seen = self._steps.compare(*halves)
        if self._has_address(rows):
            return bool(seen.gap > CLEAR_GAP and seen.worst_ratio < -_ADDRESS_ODDS / 2)
        visits = 2 * self._timeline.heard_together(*halves)
        unlike = seen.detuning > _IN_TUNE or seen.log_ratio < 0
        parted = (seen.gap > 2 * CLEAR_GAP and unlike) or self._comparer.is_smeared(rows)
        return visits >= _LEAST_VISITS and bool(parted)

    def _is_private(self, rows: Array) -> bool:
        return all(map(self._family.rotates, set(self._sender[rows]) - {""}))

    def _changed_address(
        self, addresses: int, private_bursts: int, one: Array, other: Array, seen: Comparison
    ) -> bool:
        """Whether two addresses are one radio's. The more there are, the more agree by chance."""
        if seen.log_ratio > _ADDRESS_ODDS + math.log(addresses) and seen.gap < CLEAR_GAP / 2:
            return True
        # A private address that falls silent has a successor, about as busy as itself.
        share = 2 * min(len(one), len(other)) / max(private_bursts, 1)
        return (
            bool(seen.lenient_ratio > -math.log(share))
            and self._is_private(np.concatenate([one, other]))
            and self._timeline.turns(one, other) <= 1
        )

    def _unread_address(self, one: Array, other: Array, seen: Comparison) -> bool:
        """Where every radio has an address, bursts without one are most likely a listed one's."""
        return self._has_address(one) != self._has_address(other)

    def _behind_address(self, rows: Array) -> list[Array]:
        def alike(one: Array, other: Array, seen: Comparison) -> bool:
            if seen.gap < CLEAR_GAP or min(len(one), len(other)) < _LEAST_SECOND_RADIO:
                return True
            # A copy may well agree in all but one feature.
            if min(seen.lenient_ratio, seen.worst_ratio) < -_ADDRESS_ODDS:
                return False
            # Two clouds that take turns are not drift, though they may be one radio's two states.
            parted = _beyond_chance(seen.gap, self._timeline.turns(one, other))
            return not parted or bool(seen.log_ratio > 0)

        sound = self._sound[rows]
        groups = self._steps.joined(list(self._steps.pieces(rows[sound])), alike, _likeliest)
        return self._steps.attached(groups, rows[~sound], odds=math.inf)[0] or [rows]

    def _one_radio(self, one: Array, other: Array, seen: Comparison) -> bool:
        if seen.gap < CLEAR_GAP:
            return True
        visits = max(
            self._timeline.turns(one, other), 2 * self._timeline.heard_together(one, other)
        )
        # A radio that drifts while it is heard leaves a trail, and no gap. But where the
        # oscillators of sensors agree, a gap may be another button, or a neighbour's blur.
        if (seen.detuning > 1 or not self._family.repeats) and _beyond_chance(seen.gap, visits):
            return False
        odds = 0 if visits >= _LEAST_VISITS else _SAME_RADIO_ODDS
        return bool(seen.log_ratio > -odds)


def _beyond_chance(gap: Array, visits: int) -> bool:
    """Whether a gap is wider than so few transmissions of one radio would leave by chance."""
    return visits >= _LEAST_VISITS and bool(gap > CLEAR_GAP * (1 + 2 * _LEAST_VISITS / visits))
