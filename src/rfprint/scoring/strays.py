"""Sessions that cannot be of the device whose name they bear."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import numpy as np

from rfprint.scoring.crystal import RECEIVER_SPREAD_PPM
from rfprint.scoring.enrolment import Enrolment
from rfprint.scoring.explanations import explain
from rfprint.scoring.noise import Pooled
from rfprint.scoring.scorer import Scorer
from rfprint.support.progress import log

_STRAY_P_VALUE = 1e-3
_FITTING_P_VALUE = 0.01
_LABEL_ODDS = np.log(20)  # that a session is of the device whose name it was given
_SUSPECTS = 8  # the devices whose sessions agree least are looked into


class Objection(NamedTuple):
    anothers: bool  # it is another enrolled device's, and not just unlike its own
    reason: str


def objections(scorer: Scorer, sessions: Enrolment) -> list[Objection]:
    """One for each row that is not the enrolled device of its name."""
    devices = scorer.profiles.devices
    rows = np.flatnonzero(np.isin(sessions.device, devices))
    if not len(rows):
        return []
    own, table = np.searchsorted(devices, sessions.device[rows]), sessions[rows]
    counts = np.isfinite(table.mean) * table.bursts[:, None]
    # It may have been heard on another receiver, and at any time.
    variances = table.variance + (RECEIVER_SPREAD_PPM * scorer.per_receiver_ppm) ** 2
    loosely = Pooled(table.mean, variances, counts, np.full(len(rows), np.nan))
    fit = scorer.test(loosely, own)
    # Enrolling is how drift is learned, so a rough day passes unless a stranger is far likelier.
    unlike = fit.p_value < _STRAY_P_VALUE
    unlike &= scorer.likelihoods(loosely).against_one_stranger(own) < -_LABEL_ODDS
    exactly = dataclasses.replace(loosely, variances=table.variance)
    likelihoods = scorer.likelihoods(exactly).whole
    best = likelihoods.argmax(1)
    lead = likelihoods.max(1) - likelihoods[np.arange(len(rows)), own]
    anothers = (lead > -np.log(_STRAY_P_VALUE)) & (
        scorer.test(exactly, best).p_value > _FITTING_P_VALUE
    )
    found = []
    for at in np.flatnonzero(anothers | unlike).tolist():
        what = f"is {devices[best[at]]!r} by its fingerprint"
        if not anothers[at]:
            what = f"lies beyond any drift: {explain(scorer, loosely, fit, at, own[at])}"
        reason = f"session {table.session[at]!r} of {table.device[at]!r} {what}"
        found.append(Objection(bool(anothers[at]), reason))
    return found


def without_strays(scorer: Scorer) -> Scorer:
    """Warn of sessions that their device's others disown, and leave out those that are outvoted."""
    agreement = scorer.profiles.drift.agreement
    suspects = np.argsort(agreement)[:_SUSPECTS]
    for device in scorer.profiles.devices[suspects[agreement[suspects] < _FITTING_P_VALUE]]:
        table = scorer.enrolment
        rows = np.flatnonzero(table.device == device)
        disowned = {}
        for row in rows:
            others = scorer.with_enrolment(table[np.arange(len(table.device)) != row])
            for objection in objections(others, table[[row]]):
                own = np.searchsorted(others.profiles.devices, device)
                # The stray is the one without which the rest agree, or that is another's.
                merit = others.profiles.drift.agreement[own], objection.anothers
                disowned[row] = merit, objection.reason
        if not disowned:
            continue
        worst = max(disowned, key=lambda row: disowned[row][0])
        (_, anothers), reason = disowned[worst]
        if len(rows) > 2 or anothers:
            log.warning("The %s. It is left out of the fingerprint.", reason)
            left_out = table.left_out | (np.arange(len(table.device)) == worst)
            scorer = scorer.with_enrolment(dataclasses.replace(table, left_out=left_out))
        else:
            names = " and ".join(map(repr, table.session[rows]))
            log.warning("The %s. One of %s is another radio's: forget that session.", reason, names)
    return scorer
