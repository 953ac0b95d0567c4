"""Sorting bursts into kinds: those that are known, and those that are still to be learned."""

from __future__ import annotations

import dataclasses
import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from rfprint.bursts import Bursts
from rfprint.signals.keyed.kinds import Kind, measuring_rate
from rfprint.signals.keyed.matching import (
    IN_PART,
    LEAST_PACKET,
    Match,
    match_kind,
    near_in_band,
    resembles,
    spoiled_by,
)
from rfprint.signals.keyed.timing import roughly_explained
from rfprint.signals.keyed.views import View
from rfprint.support.arrays import Array

_LEARNED_BURSTS = 64  # of each kind
_MOST_FAILURES = 32  # bursts in a row that found no kind, after which the rest is junk
_SAME_LENGTH = 0.12
_ONE_RADIO_HZ = 30e3  # its kinds of burst lie on one carrier, as far as a resonator holds it


def recognize(bursts: Bursts, index: int, kinds: Sequence[Kind]) -> tuple[Kind | None, Match]:
    """The kind that fits a burst best, if any does, and what was read against it."""
    rough = View.of(bursts, index) if len(kinds) > 1 or kinds[0].keying == "other" else None
    found: list[tuple[Kind | None, Match]] = []
    for kind in kinds:
        if rough and not resembles(kind, rough):
            continue
        if view := View.of(bursts, index, kind.band_hz, kind.rate_hz):
            if fitting := match_kind(kind, view):
                found.append((kind, fitting))
            elif cause := spoiled_by(view):
                distance = abs(math.log(bursts.bandwidth_hz[index] / kind.band_hz))
                found.append((kind, Match(-distance, {}, cause)))
    best, match = max(found, key=lambda each: each[1].fit, default=(None, Match(0, {})))
    if best and best.keying != "other":
        return best, match
    rough = rough or View.of(bursts, index)
    if best:  # what is not understood is no match for a burst that is
        own = described(bursts, index, rough)
        return (None, Match(0, {})) if own and own.keying != best.code else (best, match)
    return (rough and _excuse(bursts, index, rough, kinds)) or (None, match)


def _excuse(
    bursts: Bursts, index: int, rough: View, kinds: Sequence[Kind]
) -> tuple[Kind, Match] | None:
    """A burst too brief or too broken to show any timing of its own does not show a stranger."""
    if rough.solid:
        near = [kind for kind in kinds if near_in_band(kind, rough)]
        causes = [(kind, "cut") for kind in near if kind.length_s > 2 * rough.length_s]
        causes += [(kind, "unreadable") for kind in near if kind.keying == rough.keying]
        if not causes or described(bursts, index, rough):
            return None
        return causes[0][0], Match(0, {}, causes[0][1])
    pulsed = [kind for kind in kinds if kind.keying == "ook"]
    if not pulsed:
        return None
    pulsed.sort(key=lambda kind: -roughly_explained(*rough.runs_s, *kind.nominal))
    # One tone of FSK looks like pulses, where a long lead-in on it made the band seem narrow.
    whole = View.of(bursts, index, float(bursts.narrowed().sample_rate[index]) / 2)
    if whole and whole.solid and whole.keying == "fsk":
        return None
    if len(rough.pulses[0]) < LEAST_PACKET:
        return pulsed[0], Match(0, {}, "cut")
    if not (rough.clean or described(bursts, index, rough)):
        return pulsed[0], Match(0, {}, spoiled_by(rough) or "overlapped")
    return None


def _is_known(kind: Kind | None, match: Match) -> bool:
    return kind is not None and not match.cause and (match.fit > IN_PART or kind.keying == "other")


def learn_kinds(bursts: Bursts, known: Sequence[Kind] = ()) -> list[Kind]:
    """The kinds of these bursts, beyond the ``known`` ones."""
    views = [View.of(bursts, index) for index in range(len(bursts))]
    waiting = [
        index
        for index, view in enumerate(views)
        if view and not (known and _is_known(*recognize(bursts, index, known)))
    ]
    # The burst that shows the most of its line code best tells what else belongs with it.
    waiting.sort(key=lambda index: _richness(views[index]), reverse=True)
    groups: list[tuple[str, float, Array]] = []
    junk, failures = [], 0
    while waiting:
        seed = failures < _MOST_FAILURES and described(bursts, waiting[0], views[waiting[0]])
        if not seed:
            junk.append(waiting.pop(0))
            failures += 1
            continue
        members = [each for each in waiting if _belongs(bursts, each, views[each], seed)]
        group = _same_make(bursts, np.array(members), seed)
        waiting, failures = np.array(waiting)[~np.isin(waiting, group)].tolist(), 0
        groups.append((seed.keying, seed.rate_hz, group))
    bands = np.round(np.log(bursts.bandwidth_hz[junk] / np.median(bursts.bandwidth_hz)) / 2)
    groups += [("other", 0.0, np.array(junk)[bands == band]) for band in np.unique(bands)]

    kinds = list(known)
    for keying, rate_hz, own in _trusted(bursts, groups):
        if kind := kind_of(bursts[own], keying, rate_hz):
            kinds.append(dataclasses.replace(kind, name=_distinct(kind, kinds)))
    return kinds[len(known) :]


def kind_of(bursts: Bursts, keying: str, rate_hz: float = 0) -> Kind | None:
    """The kind of bursts that are known to be of one."""
    band_hz = float(np.nanmedian(bursts.bandwidth_hz))
    if rate_hz:  # one that the captures give exactly
        rate = float(np.median(bursts.narrowed().sample_rate))
        rate_hz = rate / max(int(rate / rate_hz), 1)
    chosen = range(0, len(bursts), -(-len(bursts) // _LEARNED_BURSTS))
    views = [view for index in chosen if (view := View.of(bursts, index, band_hz, rate_hz))]
    return Kind.learn(keying, views) if views else None


def _richness(view: View | None) -> tuple[bool, int, float]:
    if view is None or view.solid or not view.clean:
        return bool(view and view.solid), 0, -view.noise if view else 0
    lengths = sum(len(np.unique(np.round(side / side.min()))) for side in view.runs_s)
    return True, lengths, -view.noise


def described(bursts: Bursts, index: int, rough: View | None = None) -> Kind | None:
    """The kind that one burst describes by itself, if it keeps to a timing of its own."""
    rough = rough or View.of(bursts, index)
    if rough is None or rough.keying == "other":
        return None
    kind = kind_of(bursts[index], rough.keying, measuring_rate(rough.keying, rough))
    if kind is None or (kind.keying == "ook" and not _regular(kind, rough)):
        return None
    # One burst shows neither the longest packet nor the range of the phase's scatter.
    nan = math.nan
    kind = dataclasses.replace(kind, packet_pulses=nan, least_scatter=nan, most_scatter=nan)
    return kind if _belongs(bursts, index, rough, kind) else None


def _regular(kind: Kind, view: View) -> bool:
    """Whether lengths recur, as those of noise and of collisions do not."""
    lengths = len(kind.pulses_s) + len(kind.gaps_s)
    return kind.code == "level" or lengths <= min(2 + len(view.runs_s[0]) // 2, 12)


def _belongs(bursts: Bursts, index: int, rough: View | None, kind: Kind) -> bool:
    view = rough and resembles(kind, rough) and View.of(bursts, index, kind.band_hz, kind.rate_hz)
    match = match_kind(kind, view) if view else None
    return bool(match and _is_known(kind, match))


def _same_make(bursts: Bursts, members: Array, seed: Kind) -> Array:
    """The members, less those of labelled devices that only share the first one's timing."""
    devices = bursts.device[members]
    kinds = {}
    for device in dict.fromkeys(devices) if len(set(devices)) > 1 else ():
        own = members[devices == device]
        kinds[device] = (
            kind_of(bursts[own[:: 1 + len(own) // 8]], seed.keying, seed.rate_hz) or seed
        )
    others = [device for device, kind in kinds.items() if not _one_make(kinds[devices[0]], kind)]
    return np.sort(members[~np.isin(devices, others)])


def _one_make(first: Kind, second: Kind) -> bool:
    # Bits move a packet's duration in some codes, and its number of pulses in others.
    ratios = first.length_s / second.length_s, first.packet_pulses / second.packet_pulses
    return (
        {first.code, second.code} != {"pulse width", "Manchester"}
        and first.synthesised == second.synthesised
        and any(abs(math.log(ratio)) < _SAME_LENGTH for ratio in ratios)
    )


def _trusted(
    bursts: Bursts, groups: list[tuple[str, float, Array]]
) -> list[tuple[str, float, Array]]:
    """The groups, largest first, less what is a labelled device's junk or its neighbour's."""
    counts = [Counter(bursts.device[members].tolist()) for *_, members in groups]
    trusted = set()
    for device in set().union(*counts):
        # Noise hides a keying far more often than it feigns one.
        votes = [
            count[device] * (0.33 if keying == "other" else 1)
            for count, (keying, *_) in zip(counts, groups, strict=True)
        ]
        carriers = {
            place: np.median(bursts.carrier_hz[members[bursts.device[members] == device]])
            for place, (*_, members) in enumerate(groups)
            if votes[place]
        }
        main = int(np.argmax(votes))
        for place, carrier_hz in carriers.items():
            near = abs(carrier_hz - carriers[main]) < _ONE_RADIO_HZ
            second = near and votes[place] >= 2 and groups[place][0] != "other"
            if place == main or second or not device:
                trusted.add(place)
    return sorted((groups[place] for place in sorted(trusted)), key=lambda group: -len(group[2]))


def _distinct(kind: Kind, others: Sequence[Kind]) -> str:
    taken, longer = {other.name for other in others}, f"{kind.name}, {1e3 * kind.length_s:.0f} ms"
    names = kind.name, longer, *(f"{longer} ({number})" for number in range(2, len(others) + 2))
    return next(name for name in names if name not in taken)
