"""Methods with their parameters: the rows of a comparison."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rfprint.evaluation.recipe import Recipe
from rfprint.methods import METHODS, make_method
from rfprint.methods.base import Method
from rfprint.support.errors import RfprintError

_MAX_VARIANTS = 10_000


@dataclass(frozen=True)
class Variant:
    """A method's name, its parameters where they are not the defaults, and what to call it."""

    method: str
    label: str
    parameters: Mapping[str, Any] = field(default_factory=dict)
    outside: Method | None = field(default=None, compare=False)  # what to copy, if it is not ours
    version: str | None = None  # the user's word that an outside method is unchanged


def with_methods(recipe: Recipe, methods: Any) -> Recipe:
    """The recipe for other methods, less the shared parameters that none of them has."""
    tables = [entry for entry in map(_table, recipe.methods) if ":" in str(entry["name"])]
    # A user's method that is named again keeps the tables that the recipe has for it.
    methods = [
        entry
        for given in recipe.replace(methods=methods).methods
        for entry in [table for table in tables if table["name"] == given] or [given]
    ]
    recipe = recipe.replace(methods=methods)
    known = _known_parameters(recipe)
    kept = {name: value for name, value in recipe.parameters.items() if name in known}
    return dataclasses.replace(recipe, parameters=kept)


def expand_variants(recipe: Recipe) -> list[Variant]:
    """One variant for each entry of ``methods`` and each combination in its ``vary`` table."""
    if unused := set(recipe.parameters) - _known_parameters(recipe):
        raise RfprintError(f"none of the methods has a parameter {min(unused)!r}; leave it out")
    variants: dict[str, Variant] = {}
    for stated in map(_table, recipe.methods):
        source, label, vary = stated.pop("name"), stated.pop("label", ""), stated.pop("vary", {})
        version, method = stated.pop("version", None), make_method(source)
        name, known = method.name, method.get_params()
        outside = None if isinstance(source, str) and source in METHODS.own else method
        shared = {key: value for key, value in recipe.parameters.items() if key in known}
        for varied in _combinations(name, vary):
            parameters = shared | stated | varied
            make_method(method, **parameters)
            shown = [_describe(*item) for item in (varied if label else stated | varied).items()]
            # A loss or an augmentation is the user's code, which makes the method an outside one.
            code = {key: parameters.pop(key) for key in [*parameters] if callable(parameters[key])}
            own = make_method(method, **code) if code else outside
            variant = Variant(
                name, " ".join([str(label or name), *shown]), parameters, own, version
            )
            first = variants.setdefault(variant.label, variant)
            if first != variant or (own and first is not variant):
                raise RfprintError(f"two methods are labelled {variant.label!r}; change a label")
    return list(variants.values())


def _table(entry: Any) -> dict[str, Any]:
    return {"name": "", **entry} if isinstance(entry, Mapping) else {"name": entry}


def _known_parameters(recipe: Recipe) -> set[str]:
    names = [_table(entry)["name"] for entry in recipe.methods]
    return {parameter for name in names for parameter in make_method(name).get_params()}


def _combinations(name: str, vary: Any) -> list[dict[str, Any]]:
    if not isinstance(vary, Mapping) or not all(
        isinstance(values, list | tuple) and values for values in vary.values()
    ):
        raise RfprintError(f"{name}: vary must give a list for each parameter, not {vary!r}")
    if math.prod(map(len, vary.values())) > _MAX_VARIANTS:
        raise RfprintError(f"{name}: vary makes over {_MAX_VARIANTS} variants; shorten its lists")
    return [dict(zip(vary, values, strict=True)) for values in itertools.product(*vary.values())]


def _describe(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return name if value else f"no-{name}"
    if callable(value):
        value = getattr(value, "__name__", type(value).__name__)
    return value if name == "rule" else f"{name}={value}"
