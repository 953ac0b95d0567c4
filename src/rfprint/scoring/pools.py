"""Joining successive bursts of one sender, without letting two senders blend."""

import math

import numpy as np

from rfprint.bursts import Bursts
from rfprint.hardware.estimates import Estimates
from rfprint.scoring.groups import number_pairs, ranks_within
from rfprint.scoring.scorer import Scorer
from rfprint.scoring.student import normal_squared, tail_probability
from rfprint.support.arrays import Array, group_members

# At most this share of the pools of one radio are split by chance.
_FALSE_SPLITS = 0.005


def form_pools(
    bursts: Bursts,
    completed: Estimates | None = None,
    scorer: Scorer | None = None,
    *,
    size: int,
    apart: Array | None = None,
) -> Array:
    """Each burst's pool, numbered in order of first bursts.

    A pool is up to ``size`` successive bursts of one file and one address, of which those with
    other words in ``apart`` are pooled by themselves. Given estimates, it is split for as long as
    some of its bursts disagree with the rest by more than noise explains.
    """
    if size == 1:
        return np.arange(len(bursts))
    streams = number_pairs(bursts.file, bursts.sender)[1]
    runs = streams * len(bursts) + ranks_within(streams) // size
    waiting = group_members(number_pairs(runs, runs if apart is None else apart)[1])
    firsts = np.empty(len(bursts), np.int64)
    while waiting:
        members = waiting.pop()
        split = None
        if completed and scorer and len(members) > 1:
            split = _dissenters(completed[members], scorer)
        if split is None:
            firsts[members] = members[0]
        else:
            waiting += [members[split], members[~split]]
    return np.unique(firsts, return_inverse=True)[1]


def _dissenters(completed: Estimates, scorer: Scorer) -> Array | None:
    """A mask of the bursts that stand apart, or None when all could be one radio's."""
    count = len(completed)
    precision = 1 / completed.variances
    wander = 2 * scorer.profiles.drift.within  # between two stretches of one radio
    values = np.nan_to_num(completed.values)
    total = precision.sum(0) + 1e-300
    residuals = values - (precision * values).sum(0) / total
    spread = scorer.profiles.fleet_variance
    relevance = spread * total / (spread * total + 4)
    relevance[scorer.replaced(precision.min(0), total > 0)] = 0

    # Two radios lie apart along the main axis of the scatter, so every cut of it is tried.
    standard = np.arcsinh(residuals * np.sqrt(precision * relevance) / 3)
    order = np.argsort(standard @ np.linalg.eigh(standard.T @ standard)[1][:, -1])
    near = np.cumsum(precision[order], 0)[:-1]
    pull = np.cumsum((precision * residuals)[order], 0)[:-1]
    strength = near * np.maximum(total - near, 0) / total
    known = strength > 1e-9 * total
    sizes = np.arange(1, count)
    dof = scorer.noise.dof * np.minimum(sizes, count - sizes)[:, None]
    squares = normal_squared(pull, np.where(known, strength * (1 + strength * wander), np.inf), dof)
    chance = tail_probability(squares, known * relevance)

    # The cut was chosen among all ways to pick that many bursts.
    choices = np.cumsum(np.log((count + 1 - sizes) / sizes))
    surprise = np.log(chance + 1e-300) + np.minimum(choices, 600)
    cut = int(np.argmin(surprise - 1e-9 * squares.sum(1)))
    if surprise[cut] > math.log(_FALSE_SPLITS * 2 / count):
        return None
    apart = np.zeros(count, bool)
    apart[order[: cut + 1]] = True
    return apart
