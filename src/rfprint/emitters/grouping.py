"""Sorting transmissions of one kind into radios: cut them too finely, then join what is one."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from rfprint.emitters.clustering import Clusterer
from rfprint.emitters.comparing import CLEAR_GAP, Comparer, Comparison
from rfprint.emitters.rotating import successions
from rfprint.emitters.transmissions import Transmissions
from rfprint.signals import family
from rfprint.support.arrays import Array, split_by

_LEAST_VISITS = 4  # two to each of two clouds
_IN_TUNE = 0.25  # of a day's drift: twins seldom lie so near by chance
_OUT_OF_TUNE = 3.0  # not even a new battery moves a radio so far
_TRAIL_STEP = 2.0  # a step of a trail is seldom this many times the usual one
_TRAIL_TURNS = 32  # that are looked at
_LEAST_SECOND_RADIO = 3  # bursts; fewer under an address are likelier to be bad measurements
_ADDRESS_ODDS = math.log(100)  # that an address and a radio go together
_KINDRED_ODDS = math.log(20)  # the same, for addresses that are nearly alike
_EVEN_ODDS = math.log(3)  # within these, either way, the likelihood ratio settles nothing
_SAME_RADIO_ODDS = math.log(20)  # that transmissions in tune are one radio's, and not its twin's
_KINDRED_DIGITS = 4  # an access point makes its further addresses by changing an octet or two


def _likeliest(seen: Comparison, size: Array) -> Array:
    """Parts of one cloud come first, the closest foremost; then the rest, by their likelihood."""
    return np.where(seen.gap < CLEAR_GAP, seen.gap, CLEAR_GAP + np.logaddexp(0, -seen.log_ratio))


def _plausible(seen: Comparison, size: Array) -> Array:
    possible = (seen.gap < CLEAR_GAP) | (seen.log_ratio > -_SAME_RADIO_ODDS)
    possible |= seen.carrier_drifts < _OUT_OF_TUNE  # they may be parts of one trail
    return np.where(possible, _likeliest(seen, size), np.inf)


def _busiest(seen: Comparison, size: Array) -> Array:
    """Only pairs that may be one radio, by their likelihood and by how often they were heard."""
    return np.where(seen.lenient_ratio > 0, -seen.lenient_ratio - np.log(size), np.inf)


class Grouper:
    """Groups those transmissions that are of the comparer's kind."""

    def __init__(self, heard: Transmissions, comparer: Comparer) -> None:
        self._family, self._heard, self._address = family(heard.signal), heard, heard.address
        self._comparer, self._steps = comparer, Clusterer(comparer)

    def radios(self, rows: Array) -> list[Array]:
        """The rows of each radio. Sound ones with an address lead, and the rest follow."""
        bare, addressed = rows[self._address[rows] == ""], rows[self._address[rows] != ""]
        groups: list[Array] = []
        private: list[Array] = []
        for own in split_by(self._address[addressed]):
            rotates = self._family.rotates(self._address[addressed[own[0]]])
            (private if rotates else groups).extend(self._behind_address(addressed[own]))
        groups += successions(private, self._comparer)
        groups = self._steps.joined(groups, partial(self._further_address, len(groups)), _busiest)
        for chosen in (self._heard.sound[bare], ~self._heard.sound[bare]):
            groups, rest = self._steps.attached(groups, bare[chosen])
            joined = self._steps.joined(list(self._steps.pieces(rest)), self._one_radio, _plausible)
            groups += [own for group in joined for own in self._parted(group)]
        if self._family.addressed and len(bare):
            groups = self._steps.joined(groups, self._unread_address, _busiest)
        return groups

    def doubts(self, groups: list[Array]) -> Iterator[str]:
        """Why each group is unsure, or nothing."""
        clouds = self._comparer.clouds(groups)
        for index, rows in enumerate(groups):
            sound = rows[self._heard.sound[rows]]
            if len(rows) == 1:
                yield "heard once"
            elif not np.isfinite(self._comparer.values[sound][:, ~self._comparer.imitable]).any():
                yield "too poor to measure"
            elif self._may_be_several(sound):
                yield "may be several radios"
            elif any(not self._family.rotates(each) for each in self._addresses(rows)):
                yield ""
            else:
                others = self._steps.nearest(clouds, index, np.delete(range(len(groups)), index))
                seen = self._comparer.compare(clouds.at(index), clouds.at(others))
                # Of two that never took turns, the lesser may be the other after a jump.
                jumped = (
                    (len(groups[other]), index) > (len(rows), other)
                    and self._heard.turns(rows, groups[other]) < _LEAST_VISITS - 1
                    and not self._addresses(rows)
                    for other in others[
                        (seen.log_ratio > -_EVEN_ODDS)
                        | ((seen.carrier_drifts < 1) & self._family.repeats)
                    ]
                )
                # A stray transmission or two, at the edge of a cloud, cast no doubt on it.
                close = (
                    len(groups[other]) > max(len(rows) / 10, 1)
                    for other in others[seen.gap < CLEAR_GAP]
                )
                yield "much like another" if any(close) or any(jumped) else ""

    def _parted(self, rows: Array) -> list[Array]:
        """The rows, cut again where a stray one has bridged the gap between two radios."""
        halves = self._steps.halves(rows)
        if not halves or not self._clearly_two(halves[0], halves[1], self._steps.compare(*halves)):
            return [rows]
        return [own for half in halves for own in self._parted(half)]

    def _addresses(self, rows: Array) -> set[str]:
        return set(self._address[rows]) - {""}

    def _bursts(self, rows: Array) -> int:
        return sum(len(self._heard.members[row]) for row in rows[:_LEAST_SECOND_RADIO])

    def _may_be_several(self, rows: Array) -> bool:
        """Whether a group holds two clouds, which only drift made one radio."""
        named = rows[self._address[rows] != ""]
        addresses = sorted((named[own] for own in split_by(self._address[named])), key=min)
        if any(
            self._steps.compare(*pair).log_ratio < _ADDRESS_ODDS * (not self._kindred(*pair))
            for pair in pairwise(addresses)
        ):
            return True
        cuts = self._steps.halves(rows), self._steps.halves(rows, self._comparer.imitable)
        return any(self._may_be_two(rows, halves, bool(addresses)) for halves in cuts if halves)

    def _may_be_two(self, rows: Array, halves: list[Array], addressed: bool) -> bool:
        if min(map(len, halves)) < len(rows) / 10:
            return False
        if min(map(self._bursts, halves)) < _LEAST_SECOND_RADIO and not self._family.repeats:
            return False
        if self._one_trail(*halves):
            return False
        seen = self._steps.compare(*halves)
        if addressed:
            return bool(seen.gap > CLEAR_GAP and seen.worst_ratio < -_ADDRESS_ODDS / 2)
        visits = 2 * self._heard.heard_together(*halves)
        # No carrier jumps by a day's drift within a sitting. A clock may, with the supply.
        jumped = visits > 0 and seen.carrier_drifts > 1
        if seen.gap > CLEAR_GAP and (
            jumped or (seen.detuning > 1 and seen.log_ratio < -_EVEN_ODDS)
        ):
            return True
        unlike = seen.detuning > _IN_TUNE or seen.log_ratio < 0
        parted = (seen.gap > 2 * CLEAR_GAP and unlike) or self._comparer.is_smeared(rows)
        return visits >= _LEAST_VISITS and bool(parted)

    def _kindred(self, one: Array, other: Array) -> bool:
        """Whether two groups bear fixed addresses that one radio may have made from its own."""
        first, second = self._address[one[0]], self._address[other[0]]
        return (
            self._family.addressed
            and len(first) == len(second) > 3 * _KINDRED_DIGITS
            and sum(map(str.__ne__, first, second)) <= _KINDRED_DIGITS
        )

    def _further_address(self, addresses: int, one: Array, other: Array, seen: Comparison) -> bool:
        """Whether two addresses are one radio's. The more there are, the more agree by chance."""
        if self._kindred(one, other):
            return bool(seen.log_ratio > _KINDRED_ODDS and seen.detuning < 1)
        # The odds rest on assumed spreads, so where all bear addresses they must be one cloud too.
        alike = seen.detuning < 1 and (seen.gap < CLEAR_GAP / 2 or not self._family.addressed)
        return bool(seen.log_ratio > _ADDRESS_ODDS + math.log(addresses) and alike)

    def _unread_address(self, one: Array, other: Array, seen: Comparison) -> bool:
        """Where every radio has an address, bursts without one are most likely a listed one's."""
        return bool(self._addresses(one)) != bool(self._addresses(other))

    def _behind_address(self, rows: Array) -> list[Array]:
        def alike(one: Array, other: Array, seen: Comparison) -> bool:
            if seen.gap < CLEAR_GAP or min(map(self._bursts, (one, other))) < _LEAST_SECOND_RADIO:
                return True
            if self._one_trail(one, other):
                return True
            # A copy may well agree in all but one feature.
            if min(seen.lenient_ratio, seen.worst_ratio) < -_ADDRESS_ODDS:
                return False
            # Sensors' ids are short, so that neighbours share them.
            if self._family.repeats and seen.detuning > _OUT_OF_TUNE:
                return not self._clearly_two(one, other, seen)
            # Two clouds that take turns are not drift, though they may be one radio's two states.
            parted = _beyond_chance(seen.gap, self._heard.turns(one, other))
            detuned = self._family.repeats and seen.detuning > 1
            return not parted or bool(seen.log_ratio > 0 and not detuned)

        sound = self._heard.sound[rows]
        groups = self._steps.joined(list(self._steps.pieces(rows[sound])), alike, _likeliest)
        return self._steps.attached(groups, rows[~sound], odds=math.inf)[0] or [rows]

    def _one_radio(self, one: Array, other: Array, seen: Comparison) -> bool:
        if seen.gap < CLEAR_GAP or self._one_trail(one, other):
            return True
        if self._clearly_two(one, other, seen):
            return False
        if self._visits(one, other) >= _LEAST_VISITS:
            return bool(seen.log_ratio > 0)
        in_tune = seen.carrier_drifts < 1
        return bool(seen.log_ratio > -(_SAME_RADIO_ODDS if in_tune else _EVEN_ODDS))

    def _clearly_two(self, one: Array, other: Array, seen: Comparison) -> bool:
        # A radio that drifts while it is heard leaves a trail, and no gap. But where the
        # oscillators of sensors agree, a gap may be another button, or a neighbour's blur.
        detuned = seen.detuning > 1 or not self._family.repeats
        parted = bool(detuned) and _beyond_chance(seen.gap, self._visits(one, other))
        return parted and not self._one_trail(one, other)

    def _one_trail(self, one: Array, other: Array) -> bool:
        """Whether each group takes up where the other left off, as when a sensor warms and cools.

        The steps from one to the other are then no longer than those just before and after.
        """
        rows = np.union1d(one, other)
        if not self._family.repeats or len(rows) < _LEAST_VISITS:
            return False
        turns = np.flatnonzero(np.diff(np.isin(rows, one)))[:_TRAIL_TURNS]
        ends = np.r_[rows[turns], rows[turns + 1]]
        starts, stops = [], []
        for own in (one, other):
            near = np.flatnonzero(np.isin(own, ends))[:, None] + np.arange(-2, 2)
            near = np.unique(near[(near >= 0) & (near < len(own) - 1)])
            starts.append(own[near])
            stops.append(own[near + 1])
        across = self._between(rows[turns], rows[turns + 1])
        usual = np.median(self._between(np.concatenate(starts), np.concatenate(stops)).gap)
        longest = max(_TRAIL_STEP * usual, CLEAR_GAP / 2)
        return bool(across.carrier_drifts.max() < 1 and np.median(across.gap) < longest)

    def _between(self, rows: Array, others: Array) -> Comparison:
        return self._comparer.compare(self._comparer.singles(rows), self._comparer.singles(others))

    def _visits(self, one: Array, other: Array) -> int:
        return max(self._heard.turns(one, other), 2 * self._heard.heard_together(one, other))


def _beyond_chance(gap: Array, visits: int) -> bool:
    """Whether a gap is wider than so few transmissions of one radio would leave by chance."""
    return visits >= _LEAST_VISITS and bool(gap > CLEAR_GAP * (1 + 2 * _LEAST_VISITS / visits))
