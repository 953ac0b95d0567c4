"""Dealing labelled bursts into folds and subsets, so that each holds every device evenly.

Labels count from 0. scikit-learn's splitters refuse devices with fewer bursts than folds.
"""

import numpy as np

from rfprint.support.arrays import Array, group_members

NEVER_HELD_OUT = -1
_TUNING_FOLDS = 3
_MAX_TUNING_CLASSES = 12


def shuffled_by_device(labels: Array, rng: np.random.Generator) -> list[Array]:
    """The indices of each device's bursts, in random order."""
    return group_members(labels, rng.permutation(len(labels)))


def random_folds(labels: Array, *, count: int, rng: np.random.Generator) -> Array:
    """Each burst's fold in a stratified k-fold. A device's only burst is never held out."""
    dealt = np.concatenate(shuffled_by_device(labels, rng))
    dealt = dealt[np.bincount(labels)[labels[dealt]] > 1]
    folds = np.full(len(labels), NEVER_HELD_OUT)
    folds[dealt] = np.arange(len(dealt)) % count
    return folds


def tuning_folds(labels: Array, *, sessions: Array, time_s: Array) -> Array:
    """Each burst's fold: whole sessions where its device has several, else spans of time."""
    folds = np.full(len(labels), NEVER_HELD_OUT)
    for own in group_members(labels, np.argsort(time_s, kind="stable")):
        names, session = np.unique(sessions[own], return_inverse=True)
        if len(names) > 1:
            folds[own] = session % _TUNING_FOLDS
        elif len(own) > 1:
            folds[own] = np.arange(len(own)) * min(_TUNING_FOLDS, len(own)) // len(own)
    return folds


def tuning_sample(labels: Array, most: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Indices of at most ``most`` bursts of a dozen devices or fewer, and their labels from 0."""
    classes = rng.permutation(labels.max() + 1)[:_MAX_TUNING_CLASSES]
    members = np.flatnonzero(np.isin(labels, classes))
    renumbered = np.unique(labels[members], return_inverse=True)[1]
    kept = subsample(renumbered, most, rng)
    return members[kept], renumbered[kept]


def subsample(labels: Array, most: int, rng: np.random.Generator) -> Array:
    """Sorted indices of at most ``most`` bursts, taken from every device in turn."""
    rank = np.empty(len(labels), int)
    for own in group_members(labels):
        rank[own] = rng.permutation(len(own))
    return np.sort(np.argsort(rank, kind="stable")[:most])
