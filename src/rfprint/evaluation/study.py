"""Running an evaluation from its settings to its results."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Sequence
from typing import Any, TypeAlias

from rfprint.bursts import Bursts, FrontEnd
from rfprint.dataset import grouping
from rfprint.dataset.arrays import ARRAY_OPTIONS, from_array, is_array
from rfprint.evaluation import findings
from rfprint.evaluation.divisions import divide
from rfprint.evaluation.plan import Series, cleanest_first, plan
from rfprint.evaluation.recipe import Recipe, duration_text, is_recipe, load_recipe
from rfprint.evaluation.results import Evaluation, Result, StrangerResult
from rfprint.evaluation.running import run_cells
from rfprint.evaluation.sources import INPUT_OPTIONS, gather
from rfprint.evaluation.store import CellStore, data_digest, versions
from rfprint.evaluation.tally import Tally
from rfprint.evaluation.variants import expand_variants, with_methods
from rfprint.signals import FAMILIES
from rfprint.support.arrays import Array
from rfprint.support.checks import whole_number
from rfprint.support.errors import RfprintError
from rfprint.support.files import PathLike
from rfprint.support.progress import log

Data: TypeAlias = Bursts | PathLike | Sequence[PathLike]


def evaluate(
    source: Data | Array | Recipe,
    /,
    *,
    data: Data | None = None,
    test: Data | None = None,
    size: str = "quick",
    workers: int | None = None,
    scheduler: str | None = None,
    cache: PathLike | None = None,
    **settings: Any,
) -> Evaluation:
    """Compare methods on identical splits of labelled bursts.

    ``source`` is the data, which may be an array with ``labels``, a ``rate`` and perhaps
    ``sessions`` and ``receivers``; or it is a recipe: a :class:`Recipe`, a TOML file, or a shipped
    one's name. A recipe runs at ``size``, on ``data`` if given and else on its own. ``settings``
    are fields of :class:`Recipe`, which take the place of the recipe's, and the input options
    of ``rfprint.load``. A setting of ``None`` is left as it was.

    Cells run on ``workers`` processes (by default one a core) or on the Dask ``scheduler`` at
    an address. Finished cells are kept in the folder ``cache``, if one is given.
    """
    if is_array(source):
        stated = {name: settings.pop(name, None) for name in ARRAY_OPTIONS}
        source = from_array(source, **stated)
    if is_array(data) or is_array(test):
        raise RfprintError("data and test need labels of their own; use Bursts.from_rows")
    if isinstance(source, Recipe):
        recipe = source
    elif isinstance(source, str | os.PathLike) and is_recipe(source):
        named = Recipe(methods=settings.get("methods") or "physical").methods
        recipe = load_recipe(source, size=size, trusted=named)
    elif data is None:
        recipe, data = Recipe(), source
    else:
        raise RfprintError("--data goes with a recipe, and the first argument is data already")
    if workers is not None:
        whole_number("workers", workers, 1, 4096)
    recipe = _settled(recipe, settings, data=data, test=test)
    variants = expand_variants(recipe)
    if recipe.expected_cpu_minutes is not None:
        log.info(
            "%s: as written, on its own data, it expects to take about %s of one core.",
            *(recipe.title, duration_text(recipe.expected_cpu_minutes)),
        )
    bursts, is_test = gather(recipe, *(e if isinstance(e, Bursts) else None for e in (data, test)))
    described = _describe(bursts)
    log.info("Evaluating on %d bursts of %d devices.", len(bursts), described["devices"])
    divisions = divide(bursts, is_test, recipe)
    series = plan(bursts, divisions, variants, recipe)
    cells = list(dict.fromkeys(c for each in series for c in each.cells + each.stranger_cells))
    # As with a method, nothing shows whether a family from outside has changed.
    store = CellStore(cache if bursts.signal in FAMILIES.own else None, data=described["digest"])
    outcomes, reused = run_cells(bursts, cells, store=store, workers=workers, scheduler=scheduler)
    results, same_session, strangers = _add_up(series, Tally(bursts, outcomes), recipe)
    if all(result.error for result in results):
        raise RfprintError(f"{results[0].label}: {results[0].error}")
    # Of warnings that differ only in their numbers, each method's first is enough.
    warnings = {
        (variant.label, re.sub(r"\d", "", text)): f"{variant.label}: {text}"
        for cell in reversed(cells)
        for (variant, _), outcome in zip(cell.trials, outcomes[cell], strict=True)
        for text in outcome.facts["warnings"]
    }
    return Evaluation(
        results=results,
        same_session=same_session,
        strangers=strangers,
        findings=[
            *findings.about_data(bursts, divisions, recipe),
            *findings.about_shots(bursts, divisions, recipe),
            *findings.about_noise(bursts, variants, recipe),
            *findings.about_results(results + same_session, strangers),
            *reversed(warnings.values()),
        ],
        devices=sorted(set(bursts.device)),
        data=described,
        recipe=recipe,
        versions=versions(),
        cells=len(cells),
        cells_reused=reused,
        bursts=bursts.without_samples(),
    )


def _settled(recipe: Recipe, settings: dict[str, Any], **sources: Data | None) -> Recipe:
    """The recipe with the caller's settings in it, as plain values that a file can hold."""
    settings = {name: value for name, value in settings.items() if value is not None}
    options = {name: settings.pop(name) for name in INPUT_OPTIONS if name in settings}
    if isinstance(options.get("front_end"), FrontEnd):
        stated = {name: v for name, v in vars(options.pop("front_end")).items() if v is not None}
        if stated:
            options["front_end"] = {**recipe.input.get("front_end", {}), **stated}
    if "labels" in options:
        options["labels"] = _absolute(options["labels"])[0]
    if "methods" in settings:
        recipe = with_methods(recipe, settings.pop("methods"))
    recipe = recipe.replace(**settings).replace(input=options)
    for name, source in sources.items():
        source = getattr(recipe, name) if source is None else source
        recipe = recipe.replace(**{name: () if isinstance(source, Bursts) else _absolute(source)})
    if sources["data"] is not None and recipe.fleet:
        recipe = dataclasses.replace(recipe, fleet={})
    if isinstance(sources["data"], Sequence) and not recipe.data:
        raise RfprintError("the list of data is empty; name a folder, a burst file or a recipe")
    return recipe


def _absolute(paths: PathLike | Sequence[PathLike]) -> list[str]:
    several = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [os.path.abspath(path) for path in several]  # noqa: PTH100 (links name devices)


def _describe(bursts: Bursts) -> dict[str, Any]:
    groups = grouping(bursts)
    return {
        "signal": bursts.signal,
        "bursts": len(bursts),
        "devices": len(groups),
        "sessions_per_device": [extreme(map(len, groups.values())) for extreme in (min, max)],
        "grouping": groups,
        "simulated": bool(bursts.simulated.any()),
        "digest": data_digest(bursts),
    }


def _add_up(
    series: Sequence[Series], tally: Tally, recipe: Recipe
) -> tuple[list[Result], list[Result], list[StrangerResult]]:
    results: list[Result] = []
    same_session: list[Result] = []
    strangers = []
    controls = {}
    for each in series:
        for snr_db in sorted(recipe.snr_db, key=cleanest_first):
            if each.variant is None:
                controls[snr_db, each.shots] = tally.controls(each, snr_db)
                continue
            rows = same_session if each.division.for_comparison else results
            rows.append(tally.result(each, snr_db, controls[snr_db, each.shots]))
            if each.stranger_cells:
                strangers.append(tally.strangers(each, snr_db, asked=recipe.false_rejection_rate))
    return results, same_session, strangers
