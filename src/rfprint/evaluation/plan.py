"""Laying a recipe out as cells."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rfprint.bursts import Bursts
from rfprint.evaluation.cells import Cell, Noise
from rfprint.evaluation.controls import control_names
from rfprint.evaluation.divisions import Division
from rfprint.evaluation.recipe import MATCHED, ORIGINAL, Recipe
from rfprint.evaluation.shots import few_shot_folds
from rfprint.evaluation.splits import Fold
from rfprint.evaluation.variants import Variant
from rfprint.support.errors import RfprintError

_MAX_TESTS = 1_000_000
_SEEDS_APART = 1_000_003  # each noise draw of a repeat takes the next seed
_MOST_STRANGER_GROUPS = 12  # each costs a training


@dataclass(frozen=True, eq=False)
class Series:
    """The cells whose outcomes add up to one line of accuracy against SNR."""

    division: Division
    train_snr: float | str
    variant: Variant | None  # None for the controls
    cells: list[Cell]
    stranger_cells: list[Cell]
    shots: int | None = None  # the series of all numbers of shots share their cells


def plan(
    bursts: Bursts, divisions: Sequence[Division], variants: Sequence[Variant], recipe: Recipe
) -> list[Series]:
    """A series for each split, training SNR, method and shots, after one for their controls."""
    sizes = (
        len(variants),
        len(recipe.snr_db),
        len(recipe.train_snr),
        recipe.noise_draws,
        recipe.repeats,
        1 + len(recipe.shots),
    )
    if (tests := math.prod(sizes) * sum(len(each.folds) for each in divisions)) > _MAX_TESTS:
        raise RfprintError(
            f"the settings make {tests} tests, over the limit of {_MAX_TESTS}; "
            "use fewer methods, SNRs, folds or noise draws"
        )
    controls = tuple(Variant(name, name) for name in control_names(bursts.signal))
    series = []
    for division in divisions:
        folds = [of_enrolled(bursts, fold) for fold in division.folds]
        with_strangers = [] if division.for_comparison else _stranger_folds(bursts, division.folds)
        for train_snr in recipe.train_snr:
            noises = list(_noises(recipe, train_snr))
            for variant in (None, *variants):
                run = controls if variant is None else (variant,)
                cells = [
                    Cell(
                        run,
                        fold,
                        train,
                        tests,
                        recipe.seed + repeat * _SEEDS_APART,
                        repeat,
                        recipe.scatter
                        if variant and fold is folds[0] and not number + repeat
                        else None,
                    )
                    for repeat in range(recipe.repeats)
                    for fold in folds
                    for number, (train, tests) in enumerate(noises)
                ]
                stranger_cells = [
                    Cell(
                        run,
                        fold,
                        train,
                        tests,
                        recipe.seed,
                        scatter=recipe.scatter
                        if fold is with_strangers[0] and not number
                        else None,
                        false_rejection_rate=recipe.false_rejection_rate,
                    )
                    for fold in (with_strangers if _meets_strangers(variant, recipe) else [])
                    for number, (train, tests) in enumerate(
                        _noises(recipe.replace(noise_draws=1), train_snr)
                    )
                ]
                series.append(Series(division, train_snr, variant, cells, stranger_cells))
                if recipe.shots and not division.for_comparison:
                    few = [each for cell in cells for each in _few_shot_cells(bursts, cell, recipe)]
                    series += [
                        Series(division, train_snr, variant, few, [], n) for n in recipe.shots
                    ]
    return series


def _few_shot_cells(bursts: Bursts, cell: Cell, recipe: Recipe) -> Iterator[Cell]:
    for fold, enrolments in few_shot_folds(bursts, cell.fold, recipe.shots, seed=cell.seed):
        yield dataclasses.replace(cell, fold=fold, enrolments=enrolments, scatter=None)


def cleanest_first(snr_db: float | str) -> float:
    """A sort key for SNRs, where the capture's own is the highest."""
    return -math.inf if snr_db == ORIGINAL else -float(snr_db)


def noise_of(recipe: Recipe, snr_db: float | str, draw: int = 0) -> Noise:
    return Noise(snr_db, draw, white=recipe.noise == "white", retimed=recipe.timing == "redo")


def _noises(recipe: Recipe, train_snr: float | str) -> Iterator[tuple[Noise, tuple[Noise, ...]]]:
    """Each training's noise, with those of its tests. Matched training is repeated per draw."""
    tests = tuple(
        noise_of(recipe, snr_db, draw)
        for snr_db in sorted(recipe.snr_db, key=cleanest_first)
        for draw in range(1 if snr_db == ORIGINAL else recipe.noise_draws)
    )
    if train_snr == MATCHED:
        yield from ((noise, (noise,)) for noise in tests)
    else:
        yield noise_of(recipe, train_snr), tests


def _meets_strangers(variant: Variant | None, recipe: Recipe) -> bool:
    if variant is None:
        return False
    return variant.method == "physical" if recipe.strangers is None else recipe.strangers


def of_enrolled(bursts: Bursts, fold: Fold) -> Fold:
    enrolled = set(bursts.device[fold.train])
    return Fold(fold.train, fold.test[[name in enrolled for name in bursts.device[fold.test]]])


def _stranger_folds(bursts: Bursts, folds: Sequence[Fold]) -> list[Fold]:
    """Folds whose tests hold devices that training lacks: real ones, or else each in turn."""
    if set(bursts.device[folds[0].test]) - set(bursts.device[folds[0].train]):
        return [folds[0]]
    tested = [np.unique(bursts.device[fold.test]) for fold in folds]
    devices = np.unique(np.concatenate(tested))
    chosen = []
    for group in range(min(len(devices), _MOST_STRANGER_GROUPS)):
        strangers = set(devices[group::_MOST_STRANGER_GROUPS])
        usable = [
            fold
            for fold, present in zip(folds, map(set, tested), strict=True)
            if present & strangers and present - strangers
        ]
        if usable:
            fold = usable[group % len(usable)]
            enrolled = [name not in strangers for name in bursts.device[fold.train]]
            chosen.append(Fold(fold.train[enrolled], fold.test))
    return chosen
