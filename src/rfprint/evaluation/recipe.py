"""All the settings of an evaluation, and their form as a TOML file."""

from __future__ import annotations

import dataclasses
import json
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from rfprint.evaluation.splits import SPLITS
from rfprint.support.checks import whole_number
from rfprint.support.errors import RfprintError, require_choice
from rfprint.support.files import PathLike
from rfprint.support.json_values import json_value

SIZES = ("quick", "full")
ORIGINAL, MATCHED = "original", "matched"
NOISES, TIMINGS = ("in-band", "white"), ("redo", "keep")
_SHIPPED = Path(__file__).with_name("recipes")
_NEEDED = ("methods", "snr_db", "train_snr")
_MAX_COUNT = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """What to evaluate, and how. The fields are also the keys of a recipe file.

    A setting that holds a list may be given one value.
    """

    title: str = "Evaluation"
    about: str = ""
    paper: str = ""  # what the study that this repeats found
    expected_cpu_minutes: float | None = None

    data: Sequence[str] = ()
    test: Sequence[str] = ()
    input: Mapping[str, Any] = field(default_factory=dict)  # options of `dataset.load`
    fleet: Mapping[str, Any] = field(default_factory=dict)  # simulated when there is no data
    max_bursts: int | None = None  # of each device in each session

    methods: Sequence[Any] = ("physical",)  # what `make_method` takes, or tables with it as name
    parameters: Mapping[str, Any] = field(default_factory=dict)  # for each method that has them
    splits: Sequence[str] = ()  # none: the strictest that the data allows
    folds: int = 5
    rounds: int | None = None  # how many of the folds are run; None is all
    train_sessions: int | None = None  # train on each device's first sessions, test on the rest
    snr_db: Sequence[float | str] = (ORIGINAL,)
    train_snr: Sequence[float | str] = (ORIGINAL,)
    noise_draws: int = 1
    noise: str = "in-band"  # or white: as dense within the band, and everywhere else too
    timing: str = "redo"  # or keep: the start and carrier found before noise was added
    repeats: int = 1  # of every training and its noise, each with a seed of its own
    shots: Sequence[int] = ()  # also test new devices, enrolled from each of these many bursts
    scatter: Sequence[str] = ()  # two named features to plot; none: the two that tell most
    strangers: bool | None = None  # None: for `physical` only, which trains in moments
    false_rejection_rate: float = 0.01
    shuffle_labels: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("data", "test", "methods", "splits", "scatter", "snr_db", "train_snr"):
            given = getattr(self, name)
            values = _listed(given)
            if name in ("snr_db", "train_snr"):
                values = tuple(_snr(name, value) for value in values)
            if name != "methods":
                kind = (str, float) if name in ("snr_db", "train_snr") else str
                _require(name, given, all(isinstance(value, kind) for value in values), "text")
                values = tuple(dict.fromkeys(values))
            _require(name, given, bool(values) or name not in _NEEDED, "not empty")
            object.__setattr__(self, name, values)
        counts = {whole_number("shots", count, 1, _MAX_COUNT) for count in _listed(self.shots)}
        object.__setattr__(self, "shots", tuple(sorted(counts)))
        for split in self.splits:
            require_choice("split", split, SPLITS)
        require_choice("noise", self.noise, NOISES)
        require_choice("timing", self.timing, TIMINGS)
        _require("scatter", self.scatter, len(self.scatter) in (0, 2), "two features' names")
        self._check_scalars()

    def _check_scalars(self) -> None:
        for name in ("title", "about", "paper"):
            _require(name, getattr(self, name), isinstance(getattr(self, name), str), "text")
        for name in ("input", "fleet", "parameters"):
            _require(name, getattr(self, name), isinstance(getattr(self, name), Mapping), "a table")
        for name in ("strangers", "shuffle_labels"):
            value = getattr(self, name)
            _require(name, value, isinstance(value, bool | None), "true or false")
        for name, least in (("folds", 2), ("noise_draws", 1), ("repeats", 1)):
            whole_number(name, getattr(self, name), least, _MAX_COUNT)
        for name, least in (("rounds", 1), ("train_sessions", 1), ("max_bursts", 2)):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name), least, _MAX_COUNT)
        whole_number("seed", self.seed, 0, 2**63 - 1)
        rate, minutes = self.false_rejection_rate, self.expected_cpu_minutes
        _require("false_rejection_rate", rate, isinstance(rate, float) and 0 < rate < 1, "0 to 1")
        _require(
            "expected_cpu_minutes", minutes, isinstance(minutes, int | float | None), "a number"
        )

    def replace(self, **settings: Any) -> Recipe:
        """These settings with others in their place. Tables are merged, one level deep."""
        for name, value in settings.items():
            require_choice("setting", name, vars(self))
            if isinstance(value, Mapping) and isinstance(getattr(self, name), Mapping):
                settings[name] = {**getattr(self, name), **value}
        return dataclasses.replace(self, **settings)

    def to_dict(self) -> dict[str, Any]:
        """These settings as JSON values. A method that was given as an object is only described."""
        plain: dict[str, Any] = json.loads(json.dumps(json_value(vars(self)), default=_described))
        return plain

    def to_toml(self) -> str:
        """The text of a recipe file that holds these settings."""
        return "".join(f"{name} = {_toml(value)}\n" for name, value in _stated(self.to_dict()))


def recipe_names() -> list[str]:
    """The recipes that come with the package."""
    return sorted(path.stem for path in _SHIPPED.glob("*.toml"))


def is_recipe(source: PathLike) -> bool:
    """Whether a path means a recipe and not data. A folder of a recipe's name is data."""
    path = Path(source)
    return path.suffix.lower() == ".toml" or (str(source) in recipe_names() and not path.exists())


def load_recipe(source: PathLike, *, size: str = "quick", trusted: Sequence[Any] = ()) -> Recipe:
    """Read a recipe by its name or path. At the quick size its ``[quick]`` table takes effect.

    A file imports nothing, so any ``MODULE:NAME`` among its methods must be in ``trusted``.
    """
    require_choice("size", size, SIZES)
    path = Path(source)
    if not path.is_file() and str(source).removesuffix(".toml") in recipe_names():
        path = _SHIPPED / path.with_suffix(".toml")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        quick = table.pop("quick", {})
        _require("quick", quick, isinstance(quick, dict), "a table")
        full = Recipe().replace(**table)
        recipe = {"full": full, "quick": full.replace(**quick)}[size]
    except OSError as error:
        raise RfprintError(
            f"{source}: cannot be read ({error.strerror}); "
            f"give a recipe file or one of {', '.join(recipe_names())}"
        ) from error
    except (ValueError, RecursionError) as error:
        raise RfprintError(f"{source}: is not a valid recipe: {error}") from error
    for entry in recipe.methods:
        name = entry.get("name") if isinstance(entry, Mapping) else entry
        if ":" in str(name) and name not in trusted:
            raise RfprintError(f"{source}: a file imports nothing; name {name} again with --method")
    return recipe.replace(
        title=f"{recipe.title} ({size} size)" if quick else recipe.title,
        data=[str(path.parent / name) for name in recipe.data],
        test=[str(path.parent / name) for name in recipe.test],
    )


def duration_text(minutes: float) -> str:
    """A time in the unit that suits it."""
    for unit, size in (("days", 1440), ("hours", 60), ("minutes", 1)):
        if minutes >= 2 * size:
            return f"{minutes / size:.0f} {unit}"
    return f"{minutes * 60:.0f} seconds"


def _listed(given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, list | tuple | range | np.ndarray) else (given,)


def _require(name: str, value: Any, holds: bool, wanted: str) -> None:
    if not holds:
        raise RfprintError(f"{name} is {value!r}; it must be {wanted}")


def _snr(name: str, value: Any) -> float | str:
    words = (ORIGINAL, MATCHED) if name == "train_snr" else (ORIGINAL,)
    if isinstance(value, str) and value in words:
        return value
    try:
        level_db = float(value) if isinstance(value, str | Real) else np.nan
    except ValueError:
        level_db = np.nan
    _require(name, value, abs(level_db) <= 200, f"{', '.join(words)} or -200 to 200 dB")
    return level_db + 0.0  # minus zero would seed other noise


def _described(value: Any) -> str:
    return f"<{getattr(value, '__name__', type(value).__name__)}, given from Python>"


def _stated(table: Mapping[str, Any]) -> list[tuple[str, Any]]:
    return [(name, value) for name, value in table.items() if value not in (None, "", [], {})]


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in _stated(value)) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
