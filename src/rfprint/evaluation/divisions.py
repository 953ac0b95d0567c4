"""Choosing the splits of an evaluation, and keeping copies of training bursts out of tests."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from rfprint.bursts import Bursts
from rfprint.evaluation import splits
from rfprint.evaluation.duplicates import copied, sketch
from rfprint.evaluation.recipe import Recipe
from rfprint.evaluation.splits import SPLITS, Fold
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError


@dataclass(frozen=True, eq=False)
class Division:
    """One split's folds. Every method meets the same ones."""

    split: str  # its label
    folds: list[Fold]
    duplicates: int  # test bursts left out as copies of training bursts
    for_comparison: bool = False  # not asked for, but set beside a stricter split


def divide(bursts: Bursts, is_test: Array, recipe: Recipe) -> list[Division]:
    """The splits asked for, or else the strictest possible and a same-session one beside it."""
    own = np.flatnonzero(~is_test)
    strictest = "session" if splits.has_several(bursts[own], "session") else "time"
    asked = list(recipe.splits) or ["test" if is_test.any() else strictest]
    if is_test.any() and "test" not in asked:
        asked.insert(0, "test")
    sketches = sketch(bursts)

    def division(name: str, *, for_comparison: bool = False) -> Division:
        folds = _folds(name, bursts, own, recipe)[: recipe.rounds]
        clean = [
            Fold(fold.train, fold.test[~copied(sketches[fold.test], among=sketches[fold.train])])
            for fold in folds
        ]
        duplicates = sum(len(a.test) - len(b.test) for a, b in zip(folds, clean, strict=True))
        usable = [
            fold for fold in clean if set(bursts.device[fold.test]) & set(bursts.device[fold.train])
        ]
        if not usable:
            raise RfprintError(f"the {SPLITS[name]} split {_why_empty(name, duplicates)}")
        return Division(SPLITS[name], usable, duplicates, for_comparison)

    divisions = [division(name) for name in asked]
    if not recipe.splits and asked != ["time"]:
        with suppress(RfprintError):  # sessions of one burst cannot be split
            divisions.append(division("time", for_comparison=True))
    return divisions


def _folds(name: str, bursts: Bursts, own: Array, recipe: Recipe) -> list[Fold]:
    if name == "test":
        if len(own) == len(bursts):
            raise RfprintError("the test split needs test data; give it with --test")
        return [Fold(own, np.arange(len(own), len(bursts)))]
    data, first = bursts[own], recipe.train_sessions
    if name == "session" and first is not None:
        folds = [splits.by_first_sessions(data, count=first)]
    elif name == "session":
        folds = splits.by_group(data, name, folds=recipe.folds)
    elif name == "receiver":
        folds = splits.by_receiver(data, folds=recipe.folds)
    else:
        if first is not None:
            own = own[splits.rank_within_device(data, "session") < first]
            data = bursts[own]
        rng = np.random.default_rng(recipe.seed)
        by_chance = splits.at_random(data, folds=recipe.folds, rng=rng)
        folds = [splits.by_time(data)] if name == "time" else list(by_chance)
    return [Fold(own[fold.train], own[fold.test]) for fold in folds]


def _why_empty(name: str, duplicates: int) -> str:
    if duplicates:
        return f"has only duplicates of training bursts to test on ({duplicates}); record others"
    if name == "test":
        return "has no device that is also in the training data; name them alike in both"
    return "leaves no burst to test on; record two or more in each device's session"
