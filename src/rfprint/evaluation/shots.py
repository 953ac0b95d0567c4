"""The few-shot curve: devices that training never saw, each enrolled from a few bursts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from rfprint.bursts import Bursts
from rfprint.evaluation.splits import Fold, codes
from rfprint.methods.folds import shuffled_by_device
from rfprint.support.arrays import Array


def few_shot_folds(
    bursts: Bursts, fold: Fold, shots: Sequence[int], *, seed: int
) -> Iterator[tuple[Fold, dict[int, Array]]]:
    """Each half of the devices in turn is new: a fold without it, and its bursts for each count.

    Those bursts come from the training side, and a larger count keeps a smaller one's. The tests
    are of the new devices alone, so together they are the fold's whole test side, at every count.
    """
    devices = np.unique(bursts.device[fold.train])
    rank = np.empty(len(fold.train), int)
    for own in shuffled_by_device(codes(bursts.device[fold.train]), np.random.default_rng(seed)):
        # Nobody would enrol a burst that is known to be spoiled while there are others.
        spoiled = bursts.fault[fold.train[own]] != ""
        rank[own[np.argsort(spoiled, kind="stable")]] = np.arange(len(own))
    turns = 3 if len(devices) == 3 else 2  # a network needs two devices to train on
    for turn in range(turns):
        new, tested = (
            np.isin(bursts.device[side], devices[turn::turns]) for side in (fold.train, fold.test)
        )
        if tested.any():
            enrolments = {count: fold.train[new & (rank < count)] for count in shots}
            yield Fold(fold.train[~new], fold.test[tested]), enrolments
