"""Which protocol a transmission keeps to: one that is known, or one still to be learned."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rfprint.signals.generic.baseband import WEAK, Row
from rfprint.signals.generic.protocol import MISFIT, PERFECT_FIT, Fit, Protocol
from rfprint.support.arrays import Array

Keyings = Mapping[str, type[Protocol]]

_GOOD_FIT = 0.88 * PERFECT_FIT  # no other protocol could fit a repeat much better
_OUTLIER = -PERFECT_FIT / 6  # a repeat with another timing counts no more than this against one
_NEAR_TIE = 0.5
_FOREIGN_SHARE = 1 / 3  # of a stranger's repeats are regular, at least
_ID_PULSES, _ID_CYCLES = 16, 64  # fewer pulses, or cycles of its band, could not bear an id
_CLEAR_SNR = 100.0  # a keying that is not understood may be noise's doing, up to here
_LEARNED_BURSTS = 64  # of each protocol
_MOST_FAILURES = 32  # bursts in a row that found no protocol, after which the rest is junk
_MESSAGE_SIZES = 0.3  # the logarithm of the ratio of lengths that parts two types of message
_ONE_RADIO_HZ = 30e3  # its protocols lie on one carrier, as far as a resonator holds it


class Choice(NamedTuple):
    protocol: Protocol | None  # a stranger's burst has none
    fit: Fit
    lookalike: tuple[Protocol, Fit] | None = None  # a stranger's timing: nameless if not known

    @property
    def is_whole(self) -> bool:
        return bool(self.protocol and not (self.fit.cause or self.fit.partial))


def classify(rows: Sequence[Row], protocols: Sequence[Protocol], keyings: Keyings) -> list[Choice]:
    """The protocol of each repeat of one transmission.

    It is the likeliest for them all, where a repeat that does not fit is an outlier. Only one
    that plainly fits another protocol keeps that, as a wake-up before the packets does.
    """
    protocols = [each for each in protocols if each.in_allocation(rows[0])]
    fits: list[dict[int, Fit]] = []
    likely: list[int] = []
    for row in rows:
        own = {index: protocols[index].fit(row) for index in likely}
        if not any(fit.score > _GOOD_FIT for fit in own.values()):
            own |= _fits(row, protocols, keyings, tried=own)
        likely += [index for index, fit in own.items() if fit.score > 0 and index not in likely]
        fits.append(own)
    misfits = [not any(fit.score > 0 for fit in own.values()) for own in fits]
    foreign = [odd and _is_regular(row, keyings) for odd, row in zip(misfits, rows, strict=True)]
    totals = {
        index: sum(max(own.get(index, MISFIT).score, 0) for own in fits) + _OUTLIER * sum(foreign)
        for index in likely
    }
    main = max(totals, key=totals.__getitem__, default=-1)

    choices, its_own = [], None
    for row, own, misfit in zip(rows, fits, misfits, strict=True):
        if not misfit:
            best = max(own, key=lambda index: own[index].score + _NEAR_TIE * (index == main))
            best = best if own[best].score > 0 else max(own, key=lambda index: own[index].score)
            choices.append(Choice(protocols[best], own[best]))
        elif totals.get(main, 0) > 0:
            choices.append(_broken(row, protocols[main]))
        elif _FOREIGN_SHARE * len(rows) > sum(foreign) and (nearest := _nearest(row, protocols)):
            choices.append(_broken(row, nearest))
        else:
            alike = [(protocols[index], fit) for index, fit in own.items() if fit.detail]
            if not alike and (its_own := its_own or described(row, keyings)):
                alike = [
                    (its_own.replace(name=""), fit) for fit in [its_own.fit(row)] if fit.detail
                ]
            choices.append(Choice(None, MISFIT, alike[0] if alike else None))
    return choices


def _fits(
    row: Row, protocols: Sequence[Protocol], keyings: Keyings, tried: dict[int, Fit]
) -> dict[int, Fit]:
    fits = {
        index: each.fit(row)
        for index, each in enumerate(protocols)
        if index not in tried and each.resembles(row)
    }
    # What is not understood is no match for a burst that is.
    for index, fit in fits.items():
        vague = protocols[index].keying == Protocol.keying and fit.score > 0
        if vague and row.rough.keying != protocols[index].code and described(row, keyings):
            fits[index] = MISFIT
    return fits


def _is_regular(row: Row, keyings: Keyings) -> bool:
    """Whether a burst keeps to a timing of its own, as noise, pieces and collisions do not."""
    if row.snr < (_CLEAR_SNR if row.overloaded else 1 / WEAK):  # its noise may be clipped too
        return False
    whole = row.rough.pulsed and len(row.rough.pulses.rises) >= _ID_PULSES
    return whole or (not row.overloaded and described(row, keyings) is not None)


def _nearest(row: Row, protocols: Sequence[Protocol]) -> Protocol | None:
    """The protocol of which an irregular burst is likeliest a broken one, if it may be of any."""
    brief = row.band_hz * row.length / row.rate < _ID_CYCLES
    hidden = brief or row.snr < _CLEAR_SNR or row.overloaded
    likeness = [each.likeness(row) + hidden for each in protocols]
    return protocols[int(np.argmax(likeness))] if any(likeness) else None


def _broken(row: Row, protocol: Protocol) -> Choice:
    seen = protocol.baseband(row)
    other = "unreadable" if row.rough.constant_envelope else "overlapped"
    cause = "cut" if 2 * seen.length_s < protocol.length_s else seen.spoiled_by or other
    return Choice(protocol, Fit(0, cause="clipped" if row.overloaded else cause))


def described(row: Row, keyings: Keyings) -> Protocol | None:
    """The protocol that one burst describes by itself, if it keeps to any."""
    keying = row.rough.keying
    learned = keying != Protocol.keying and keying in keyings and keyings[keying].learn([row])
    own = learned.alone() if learned else None
    return own if own and _belongs(row, own) else None


def _belongs(row: Row, protocol: Protocol) -> bool:
    fit = protocol.fit(row) if protocol.in_allocation(row) and protocol.resembles(row) else MISFIT
    return fit.score > 0 and not (fit.cause or fit.partial)


def learn_protocols(
    rows: Sequence[Row], devices: Array, keyings: Keyings, known: Sequence[Protocol]
) -> list[Protocol]:
    """The protocols of these bursts, none of which is of a ``known`` one. Devices may be blank."""
    # The burst that shows the most of its line code best tells what else belongs with it.
    waiting = sorted(range(len(rows)), key=lambda index: _richness(rows[index]), reverse=True)
    groups: list[tuple[str, Array]] = []
    junk, failures = [], 0
    while waiting:
        if not (seed := failures < _MOST_FAILURES and described(rows[waiting[0]], keyings)):
            junk.append(waiting.pop(0))
            failures += 1
            continue
        members = np.array([each for each in waiting if _belongs(rows[each], seed)])
        group = _same_message(rows, devices, members, seed)
        waiting, failures = np.array(waiting)[~np.isin(waiting, group)].tolist(), 0
        groups.append((seed.keying, group))
    bands_hz = np.array([row.band_hz for row in rows])
    widths = np.round(np.log(bands_hz[junk] / np.median(bands_hz)) / 2)
    groups += [(Protocol.keying, np.array(junk)[widths == each]) for each in np.unique(widths)]

    protocols = list(known)
    for keying, group in _trusted(np.array([row.carrier_hz for row in rows]), devices, groups):
        if protocol := learn_from(keyings[keying], [rows[index] for index in group]):
            protocols.append(protocol.replace(name=_distinct(protocol, protocols)))
    return protocols[len(known) :]


def learn_from(
    keying: type[Protocol], rows: Sequence[Row], most: int = _LEARNED_BURSTS
) -> Protocol | None:
    return keying.learn(rows[:: math.ceil(len(rows) / most)])


def _richness(row: Row) -> tuple[bool, int, float]:
    seen = row.rough
    if seen.constant_envelope or not seen.clean:
        return seen.constant_envelope, 0, row.snr
    return True, sum(len(np.unique(np.round(side / side.min()))) for side in seen.runs_s), row.snr


def _same_message(rows: Sequence[Row], devices: Array, members: Array, seed: Protocol) -> Array:
    """The members, less other makes that only share the first one's timing, and less its own
    device's other types of message, which the firmware times otherwise."""
    lengths_s = np.array([rows[index].length / rows[index].rate for index in members])
    sizes = np.round(np.log(lengths_s / lengths_s[0]) / _MESSAGE_SIZES)
    devices = devices[members]
    kept = np.ones(len(members), bool)

    def learned(chosen: Array) -> Protocol:
        return learn_from(type(seed), [rows[index] for index in members[chosen]], most=8) or seed

    if len(set(devices)) > 1:
        makes = {device: learned(devices == device) for device in set(devices)}
        kept = np.array([makes[devices[0]].same_make(makes[device]) for device in devices])
    own = devices == devices[0]
    if devices[0] and len(set(sizes[own])) > 1:
        first = learned(own & (sizes == 0))
        for size in set(sizes[own]) - {0}:
            if not first.same_timing(learned(own & (sizes == size))):
                kept &= sizes != size
    return np.sort(members[kept])


def _trusted(
    carriers_hz: Array, devices: Array, groups: list[tuple[str, Array]]
) -> list[tuple[str, Array]]:
    """The groups, largest first, less what is a labelled device's junk or its neighbour's."""
    counts = [Counter(devices[members].tolist()) for _, members in groups]
    vague = np.array([keying == Protocol.keying for keying, _ in groups])
    trusted: set[int] = set()
    for device in set(devices.tolist()):
        # Noise hides a keying far more often than it feigns one.
        votes = np.array([count[device] for count in counts]) / np.where(vague, 3, 1)
        usual_hz = {
            place: np.median(carriers_hz[members[devices[members] == device]])
            for place, (_, members) in enumerate(groups)
            if votes[place]
        }
        main = int(votes.argmax())
        for place, carrier_hz in usual_hz.items():
            near = abs(carrier_hz - usual_hz[main]) < _ONE_RADIO_HZ
            if place == main or (near and votes[place] >= 2 and not vague[place]) or not device:
                trusted.add(place)
    return sorted((groups[place] for place in sorted(trusted)), key=lambda group: -len(group[1]))


def _distinct(protocol: Protocol, others: Sequence[Protocol]) -> str:
    taken = {other.name for other in others}
    longer = f"{protocol.name}, {1e3 * protocol.length_s:.0f} ms"
    names = protocol.name, longer, *(f"{longer} ({count})" for count in range(2, len(others) + 2))
    return next(name for name in names if name not in taken)
