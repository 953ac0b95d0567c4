"""Which enrolled device each transmission is like, where no enrolled address says whose it is."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np

from rfprint.dataset.senders import fixed_addresses
from rfprint.model.assessed import Assessed
from rfprint.scoring import Roster
from rfprint.scoring.roster import refusal
from rfprint.support.arrays import Array


class Resemblance(NamedTuple):
    """For each burst, the device that its transmission fits best, or an empty name."""

    device: Array
    log_odds: Array  # of that device against any other radio of its model
    against_copier: Array


def resemblance(roster: Roster, assessed: Assessed, false_rejection_rate: float) -> Resemblance:
    numbers, transmissions = np.unique(assessed.bursts.transmission, return_inverse=True)
    device, log_odds = np.full(len(numbers), "", object), np.full(len(numbers), -np.inf)
    against_copier = log_odds.copy()
    for kind, scorer in roster.kinds.items():
        rows = np.flatnonzero((assessed.estimates.kind == kind) & (assessed.causes == ""))
        if not len(rows):
            continue
        heard, pools = np.unique(transmissions[rows], return_inverse=True)
        completed = scorer.noise.complete(assessed.estimates[rows])
        pooled = scorer.noise.pool(completed, pools, assessed.bursts.time_s[rows])
        likelihoods = scorer.likelihoods(pooled)
        best = likelihoods.whole.argmax(1)
        odds = likelihoods.against_strangers(best, scorer.twin_share)
        taken = (scorer.test(pooled, best).p_value >= false_rejection_rate) & (
            odds > log_odds[heard]
        )
        device[heard[taken]], log_odds[heard[taken]] = (
            scorer.profiles.devices[best[taken]],
            odds[taken],
        )
        against_copier[heard[taken]] = scorer.copier.log_ratio(pooled, best)[taken]
    return Resemblance(*(each[transmissions] for each in (device, log_odds, against_copier)))


def require_new(assessed: Assessed, like: Resemblance, proof: float) -> None:
    """Refuse a new device most of whose transmissions are those of enrolled ones.

    A twin fits an enrolled device too, but proves nothing, and fits no two of different makes.
    """
    bursts = assessed.bursts
    sound = np.flatnonzero(assessed.causes == "")
    firsts = sound[np.unique(bursts.transmission[sound], return_index=True)[1]]
    # One that bears an address of its own is a twin at most.
    fitting = (like.device != "") & (fixed_addresses(bursts) == "")
    for name in np.unique(bursts.device):
        own = firsts[bursts.device[firsts] == name]
        taken = own[fitting[own]]
        if min(len(set(each[taken])) for each in (like.device, assessed.estimates.kind)) < 2:
            taken = taken[np.minimum(like.log_odds, like.against_copier)[taken] >= proof]
        if 2 * len(taken) > len(own):
            names = ", ".join(repr(each) for each, _ in Counter(like.device[taken]).most_common())
            raise refusal(
                f"{len(taken)} of the {len(own)} transmissions given for the new device {name!r} "
                f"are from {names} by their fingerprints; 'rfprint survey' tells emitters apart"
            )
