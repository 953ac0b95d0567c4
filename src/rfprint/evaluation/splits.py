"""Dividing whole bursts into training and test sets, before anything is made from them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rfprint.bursts import Bursts
from rfprint.methods.folds import random_folds
from rfprint.support.arrays import Array, group_members
from rfprint.support.errors import RfprintError

# What each split is asked for by, and the label that its figures bear.
SPLITS = {
    "session": "new session",
    "receiver": "new receiver",
    "test": "test data",
    "time": "same session",
    "random": "random k-fold",
}
# In these a session lies on both sides, so the room can be learned in place of the radio.
SHARING_SESSIONS = (SPLITS["time"], SPLITS["random"])
_LATE_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Fold:
    """Indices of the bursts that one training sees, and of those that it is tested on."""

    train: Array
    test: Array


def codes(*columns: Array) -> Array:
    """One number for each distinct combination of values, from 0 up."""
    combined = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        values, index = np.unique(column, return_inverse=True)
        combined = np.unique(combined * len(values) + index, return_inverse=True)[1]
    return combined


def sittings(bursts: Bursts) -> list[Array]:
    """The bursts of each device in each session, in the order of recording."""
    return group_members(codes(bursts.device, bursts.session), _recording_order(bursts))


def has_several(bursts: Bursts, column: str) -> bool:
    """Whether any device was recorded in more than one session, or by more than one receiver."""
    return bool(codes(bursts.device, getattr(bursts, column)).max() > codes(bursts.device).max())


def by_group(bursts: Bursts, column: str, *, folds: int) -> list[Fold]:
    """Hold out whole sessions or receivers, each once.

    Names that all devices share, such as days, are held out for all at once. A device with
    nothing left to train on stays in training, untested.
    """
    _require_several(bursts, column)
    group, device = codes(getattr(bursts, column)), codes(bursts.device)
    devices_in_group = np.bincount(np.unique(np.c_[group, device], axis=0)[:, 0])
    if devices_in_group.min() < 2:
        group = rank_within_device(bursts, column)
    count = min(folds, group.max() + 1)
    held = [_sparing_devices(group % count == fold, device) for fold in range(count)]
    if not any(mask.any() for mask in held):
        held = [_sparing_devices(rank_within_device(bursts, column) % 2 == 1, device)]
    return [_fold(mask) for mask in held if mask.any()]


def by_receiver(bursts: Bursts, *, folds: int) -> list[Fold]:
    """Hold out whole receivers, and with them whole sessions where that leaves every device.

    Each fold then tests one receiver on days that no receiver was trained on.
    """
    held = by_group(bursts, "receiver", folds=folds)
    if not has_several(bursts, "session"):
        return held
    days, device = by_group(bursts, "session", folds=folds), codes(bursts.device)

    def apart(fold: Fold, turn: int) -> Fold:
        if not shares_sessions(bursts, fold):
            return fold
        for day in days[turn % len(days) :] + days:
            both = Fold(np.intersect1d(fold.train, day.train), np.intersect1d(fold.test, day.test))
            if set(device[both.test]) == set(device[fold.test]) <= set(device[both.train]):
                return both
        return fold

    return [apart(fold, turn) for turn, fold in enumerate(held)]


def shares_sessions(bursts: Bursts, fold: Fold) -> bool:
    """Whether any device has one session on both sides."""
    sitting = codes(bursts.device, bursts.session)
    return bool(np.isin(sitting[fold.test], sitting[fold.train]).any())


def by_first_sessions(bursts: Bursts, *, count: int) -> Fold:
    """Train on each device's first ``count`` sessions, and test on all its later ones."""
    _require_several(bursts, "session")
    later = rank_within_device(bursts, "session") >= count
    if not later.any():
        raise RfprintError(f"no device has more than {count} sessions; lower --train-sessions")
    return _fold(later)


def by_time(bursts: Bursts) -> Fold:
    """Train on the start of each session and test on its last quarter."""
    late = np.zeros(len(bursts), bool)
    for sitting in sittings(bursts):
        if len(sitting) > 1:
            late[sitting[-max(1, round(_LATE_SHARE * len(sitting))) :]] = True
    return _fold(late)


def at_random(bursts: Bursts, *, folds: int, rng: np.random.Generator) -> Iterator[Fold]:
    """Random k-fold, with each device's bursts spread evenly over the folds."""
    device = codes(bursts.device)
    fold_of = random_folds(device, count=folds, rng=rng)
    for fold in range(min(folds, len(bursts))):
        yield _fold(_sparing_devices(fold_of == fold, device))


def _fold(held_out: Array) -> Fold:
    return Fold(np.flatnonzero(~held_out), np.flatnonzero(held_out))


def _sparing_devices(held_out: Array, device: Array) -> Array:
    spared: Array = held_out & np.isin(device, device[~held_out])
    return spared


def _require_several(bursts: Bursts, column: str) -> None:
    if not has_several(bursts, column):
        raise RfprintError(
            f"no device has more than one {column}, so none can be held out; "
            "record another, or use --split time"
        )


def _recording_order(bursts: Bursts) -> Array:
    _, first_seen, file = np.unique(bursts.file, return_index=True, return_inverse=True)
    return np.lexsort((bursts.position, first_seen[file], np.nan_to_num(bursts.time_s)))


def rank_within_device(bursts: Bursts, column: str) -> Array:
    """0 for the bursts of each device's first session or receiver, 1 for its second, and so on."""
    rank = np.empty(len(bursts), np.int64)
    group = codes(getattr(bursts, column))
    for own in group_members(codes(bursts.device), _recording_order(bursts)):
        _, first_seen, index = np.unique(group[own], return_index=True, return_inverse=True)
        rank[own] = np.argsort(np.argsort(first_seen))[index]
    return rank
