"""The bursts that a recipe is run on: given, read from its paths, or simulated."""

from __future__ import annotations

from typing import Any

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.dataset import InputOptions, load
from rfprint.evaluation.recipe import Recipe
from rfprint.evaluation.splits import sittings
from rfprint.receiver import synchronized
from rfprint.support.arrays import Array
from rfprint.support.checks import whole_number
from rfprint.support.errors import RfprintError, require_choice
from rfprint.support.progress import log

INPUT_OPTIONS = (*InputOptions.__annotations__, "label_by")
_RECORDING = {"sessions": 3, "bursts": 100, "snr_db": 30.0}


def gather(recipe: Recipe, data: Bursts | None, test: Bursts | None) -> tuple[Bursts, Array]:
    """All the bursts, and a mask of those that came as test data."""
    if data is None:
        data = _read(recipe.data, recipe) if recipe.data else _simulate(recipe)
    if test is None and recipe.test:
        test = _read(recipe.test, recipe, like=data)
    parts = [_prepare(synchronized(part), recipe) for part in (data, test) if part is not None]
    if len(set(parts[0].device)) < 2:
        raise RfprintError(
            f"the data holds only the device {parts[0].device[0]!r}; evaluation needs two or more"
        )
    bursts = Bursts.concatenate(parts)
    return bursts, np.arange(len(bursts)) >= len(parts[0])


def _read(paths: Any, recipe: Recipe, *, like: Bursts | None = None) -> Bursts:
    options = dict(recipe.input)
    for name in options:
        require_choice("input option", name, INPUT_OPTIONS)
    options["front_end"] = _front_end(recipe) if like is None else like.front_end
    return load(list(paths), **options)


def _front_end(recipe: Recipe) -> FrontEnd:
    stated = recipe.input.get("front_end", {})
    for name in stated:
        require_choice("front-end setting", name, vars(FrontEnd()))
    return FrontEnd(**stated)


def _simulate(recipe: Recipe) -> Bursts:
    from rfprint.simulation import Fleet

    if not recipe.fleet:
        raise RfprintError("the recipe names neither data nor a fleet; give the data with --data")
    settings: dict[str, Any] = {"seed": recipe.seed, **_RECORDING, **recipe.fleet}
    sessions, count, snr_db = (settings.pop(name) for name in _RECORDING)
    whole_number("fleet.bursts", count, 2)
    log.info("No data was given, so a fleet is simulated.")
    count = min(count, recipe.max_bursts or count)
    try:
        return Fleet(**settings).bursts(
            sessions=sessions, count=count, snr_db=snr_db, front_end=_front_end(recipe)
        )
    except (TypeError, AttributeError) as error:
        raise RfprintError(f"the fleet table has a value of the wrong type: {error}") from error


def _prepare(bursts: Bursts, recipe: Recipe) -> Bursts:
    if not len(bursts) or (bursts.device == "").any():
        raise RfprintError("evaluation needs bursts that all have a device; use DEVICE/ folders")
    if recipe.max_bursts is not None:
        kept = np.concatenate([own[: recipe.max_bursts] for own in sittings(bursts)])
        if len(kept) < len(bursts):
            log.info("Using %d of %d bursts, as max_bursts asks.", len(kept), len(bursts))
            bursts = bursts[np.sort(kept)]
    if recipe.shuffle_labels:
        # A burst takes another's whole identity, so that the splits keep their shape.
        other = bursts[np.random.default_rng(recipe.seed).permutation(len(bursts))]
        bursts = bursts.replace(device=other.device, session=other.session, receiver=other.receiver)
    return bursts
