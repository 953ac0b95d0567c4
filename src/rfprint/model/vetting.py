"""Holding sensors' labels against the emitters that a survey finds: one radio to each name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import numpy as np

from rfprint.bursts import Bursts
from rfprint.dataset.neighbours import PASSING_SHARE
from rfprint.dataset.senders import fixed_addresses
from rfprint.emitters import Emitter, Measured, list_emitters, measure
from rfprint.scoring.crystal import carrier_column
from rfprint.scoring.groups import number_pairs
from rfprint.scoring.roster import refusal
from rfprint.signals import family
from rfprint.support.arrays import Array, group_members
from rfprint.support.progress import log

_LEAST_TRANSMISSIONS = 3  # two to be sure of a radio, and one of another


def vetted(bursts: Bursts) -> Bursts:
    """With each remote's ids as one device, and no second radio under a name."""
    if not (len(bursts) and family(bursts.signal).repeats) or bursts.tabular.any():
        return bursts
    by_button = (bursts.device == bursts.sender) & (fixed_addresses(bursts) == "")
    if not (by_button.any() or any(map(len, _sessions(bursts)))):
        return bursts
    unlabelled = bursts.replace(device="", session="")
    measured = measure(unlabelled, bursts.size, unlabelled.__getitem__)
    if by_button.any():
        bursts = bursts.replace(device=_remotes(measured, bursts.device, by_button))
    kept = np.ones(len(bursts), bool)
    # Neighbours share ids, so only the fingerprints are asked.
    measured = measured._replace(bursts=unlabelled.replace(sender="", message=""))
    for rows in _sessions(bursts):
        for other in _other_radios(measured.at(rows), bursts.device[rows[0]]):
            kept[rows[other.rows]] = False
    return bursts[kept]


def _sessions(bursts: Bursts) -> Iterator[Array]:
    """The rows of each session that is long enough to show two radios."""
    for rows in group_members(number_pairs(bursts.device, bursts.session)[1]):
        if len(set(bursts.transmission[rows])) >= _LEAST_TRANSMISSIONS:
            yield rows


def _remotes(measured: Measured, devices: Array, by_button: Array) -> Array:
    """The devices, with the buttons of each sure emitter under its commonest name."""
    renamed = devices.copy()
    for emitter in list_emitters(measured):
        rows = emitter.rows
        buttons, fixed = rows[by_button[rows]], rows[~by_button[rows]]
        if emitter.sure and len(buttons):
            [(name, _)] = Counter(devices[fixed if len(fixed) else buttons]).most_common(1)
            renamed[buttons] = name
            if others := sorted(set(devices[buttons]) - {name}):
                log.info("One radio sends as %s and %s: it is one device.", name, ", ".join(others))
    return renamed


def _other_radios(measured: Measured, device: str) -> list[Emitter]:
    """The passing radios of its own kind in a device's session. Too many are refused."""
    emitters = list_emitters(measured)
    main = max(emitters, key=lambda each: (each.sure, each.transmissions))
    if not (main.sure and main.kind in measured.estimates.kind):
        return []
    features = measured.priors(main.kind)
    drift_hz = features[carrier_column(features) or 0].drift
    others = [
        each
        for each in emitters
        if each is not main
        and each.kind == main.kind
        and (each.sure or (each.transmissions == 1 and _apart_hz(each, main) > drift_hz))
    ]
    if not others:
        return []
    foreign, file = sum(each.transmissions for each in others), measured.bursts.file[0]
    carriers = ", ".join(
        f"{each.carrier_hz / 1e3:+.1f} kHz ({each.transmissions})" for each in (main, *others)
    )
    found = (
        f"{file}: the transmissions of {device!r} are from {len(others) + 1} radios, at {carriers}"
    )
    if any(each.sure for each in others) and foreign > PASSING_SHARE * (
        foreign + main.transmissions
    ):
        raise refusal(f"{found}; pick one with 'rfprint survey' and --name")
    log.warning("%s. Only the first is enrolled.", found)
    return others


def _apart_hz(one: Emitter, other: Emitter) -> float:
    return float(
        np.fmin(abs(one.frequency_hz - other.frequency_hz), abs(one.carrier_hz - other.carrier_hz))
    )
