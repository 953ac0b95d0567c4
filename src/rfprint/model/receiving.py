"""Estimating the receiver's crystal from the enrolled devices that it hears."""

import math

import numpy as np

from rfprint.model.assessed import Assessed
from rfprint.scoring import Roster
from rfprint.scoring.crystal import carrier_column, common_ppm
from rfprint.scoring.groups import group_medians, number_pairs, ranks_within
from rfprint.support.arrays import Array

_LOOKS, _LOOKS_A_SENDER = 512, 16
_FITTING_P_VALUE, _PROOF = 0.01, math.log(20)


def receiver_ppm(roster: Roster, assessed: Assessed, owners: Array) -> float | None:
    """By how many ppm carriers read higher than at enrolment, or None if too few devices show it.

    ``owners`` has the device whose address each burst bears. A burst counts only where its
    hardware fits that device, or proves one by itself, so that a clone moves nothing.
    """
    if len(roster.devices) < 3 or not len(assessed):
        return None
    streams = number_pairs(assessed.bursts.file, assessed.bursts.sender)[1]
    ranks, named = ranks_within(streams), np.isin(owners, roster.devices)
    chosen = np.flatnonzero((assessed.causes == "") & (~named | (ranks < _LOOKS_A_SENDER)))
    chosen = np.sort(np.random.default_rng(0).permutation(chosen)[:_LOOKS])
    heard: dict[str, tuple[float, float]] = {}
    for kind, scorer in roster.kinds.items():
        rows = chosen[assessed.estimates.kind[chosen] == kind]
        if (column := carrier_column(scorer.features)) is None or not len(rows):
            continue
        profiles, per_ppm = scorer.profiles, scorer.per_receiver_ppm
        completed = scorer.noise.complete(assessed.estimates[rows])
        offsets_hz = completed.values[:, column].copy()
        completed.values[:, per_ppm != 0] = np.nan  # whatever the receiver moves names nobody
        singles = scorer.noise.pool(completed, np.arange(len(rows)), assessed.bursts.time_s[rows])
        likelihoods = scorer.likelihoods(singles)
        addressed = np.isin(owners[rows], profiles.devices)
        devices = likelihoods.whole.argmax(1)
        devices[addressed] = np.searchsorted(profiles.devices, owners[rows][addressed])
        sure = addressed | (likelihoods.against_strangers(devices) > _PROOF / 2)
        sure &= scorer.test(singles, devices).hardware_p > _FITTING_P_VALUE
        if sure.any():
            present, groups = np.unique(devices[sure], return_inverse=True)
            medians = group_medians(offsets_hz[sure, None], groups)[:, 0]
            offsets = (medians - profiles.mean[present, column]) / per_ppm[column]
            errors = np.sqrt(profiles.threshold_variance[present, column]) / per_ppm[column]
            heard |= dict(
                zip(profiles.devices[present], zip(offsets, errors, strict=True), strict=True)
            )
    return common_ppm(*np.array(list(heard.values())).reshape(-1, 2).T)
