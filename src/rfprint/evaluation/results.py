"""What an evaluation found. Shares run from 0 to 1, and ``None`` means not measurable."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rfprint.bursts import Bursts
from rfprint.evaluation import latex
from rfprint.evaluation.recipe import Recipe
from rfprint.evaluation.statistics import Sample, mean_by_burst, paired_difference
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError, require_choice
from rfprint.support.json_values import json_value

_ONLY_IN_PYTHON = (
    "scatter",
    "named_scatter",
    "scatter_names",
    "predictions",
    "scores",
    "judgements",
)
_NOT_FLAT = (
    "confusion",
    "precision",
    "recall",
    "roc",
    "caught_by_device",
    "accuracy_by_repeat",
    "operating_points",
)
_ORIGIN = ("device", "session", "file", "position")


class Predictions(NamedTuple):
    """One entry for each test burst in each repeat and noise draw."""

    burst: Array  # index into `Evaluation.bursts`
    named: Array  # index into `Evaluation.devices`; negative without a verdict
    right: Array
    repeat: Array
    draw: Array


class Judgements(NamedTuple):
    """One entry for each test burst of each training that met strangers."""

    burst: Array  # index into `Evaluation.bursts`
    stranger: Array
    score: Array  # the verdict's, on which the ROC is drawn
    verdict: Array


@dataclass(kw_only=True)
class Condition:
    """What was tested, and how."""

    method: str
    label: str  # the method with the parameters that set it apart
    parameters: dict[str, Any]
    split: str
    snr_db: float | None  # asked for; None is as captured
    train_snr: float | str
    noise: str
    timing: str
    snr_reached: bool  # false when over a tenth of the test bursts were already below it
    snr_reached_share: float
    median_snr_db: float | None  # that the test bursts had, noise added or not
    simulated: bool
    shots: int | None = None  # the bursts that each device was enrolled from, if it was new
    error: str | None = None  # why the method refused this data, or how it failed
    scatter: Array | None = field(default=None, repr=False)  # see `feature_scatters`
    named_scatter: Array | None = field(default=None, repr=False)
    scatter_names: Array | None = field(default=None, repr=False)

    @property
    def shots_text(self) -> str:
        return f"{self.shots} shot{'s' * (self.shots > 1)}" if self.shots else "all bursts"

    @property
    def snr_text(self) -> str:
        if self.snr_db is None:
            return "original"
        short = f" (not reached by {1 - self.snr_reached_share:.0%})"
        return f"{self.snr_db:g} dB{'' if self.snr_reached else short}"

    @property
    def train_snr_text(self) -> str:
        return self.train_snr if isinstance(self.train_snr, str) else f"{self.train_snr:g} dB"

    @property
    def setting(self) -> dict[str, Any]:
        """The columns that say which row this is. None is empty, so that pandas groups by them."""
        return {
            "label": self.label,
            "split": self.split,
            "snr": "original" if self.snr_db is None else f"{self.snr_db:g} dB",
            "snr_db": self.median_snr_db if self.snr_db is None else self.snr_db,
            "train_snr": self.train_snr,
            "shots": self.shots or "all",
            "simulated": self.simulated,
        }

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _ONLY_IN_PYTHON}

    def record(self) -> dict[str, Any]:
        """Single values, with intervals and the entries of tables as further columns."""
        record = self.setting
        for name, value in self.to_dict().items():
            if name.endswith("interval"):
                record[f"{name}_low"], record[f"{name}_high"] = value or (None, None)
            elif isinstance(value, Mapping) and name not in _NOT_FLAT:
                record |= {f"{name}.{key}": item for key, item in value.items()}
            elif name not in _NOT_FLAT:
                record.setdefault(name, value)
        return record


@dataclass(kw_only=True, eq=False)
class Result(Condition):
    """How well one method named single bursts, over all folds and noise draws.

    A burst without a verdict counts as wrong. Rows and columns follow ``Evaluation.devices``.
    """

    chance: float
    controls: dict[str, float]  # the accuracy of each classifier that sees no hardware flaw
    bursts: int  # distinct test bursts
    trainings: int
    accuracy: float | None = None
    interval: tuple[float, float] | None = None
    interval_over: str = "bursts"
    accuracy_by_repeat: list[float] = field(default_factory=list)
    accuracy_deviation: float | None = None  # the standard deviation of those
    balanced_accuracy: float | None = None  # the mean of the devices' recall
    verdict_share: float | None = None
    accuracy_of_verdicts: float | None = None
    worst_device: str | None = None  # None too where all are perfect
    worst_accuracy: float | None = None
    precision: dict[str, float | None] = field(default_factory=dict)
    recall: dict[str, float | None] = field(default_factory=dict)
    confusion: Array | None = None  # counts: (sent by, named as)
    train_cpu_s: float | None = None  # of one training, on one thread
    train_s: float | None = None  # the same by the clock, which is what counts on a GPU
    cpu_s_per_burst: float | None = None
    memory_bytes: int | None = None  # the process's peak, libraries and data included
    summary: dict[str, Any] = field(default_factory=dict)  # the method's own, of one training
    predictions: Predictions | None = field(default=None, repr=False)
    # Each prediction's log-likelihood of each device; NaN for one that the method did not know.
    scores: Array | None = field(default=None, repr=False)


@dataclass(kw_only=True, eq=False)
class StrangerResult(Condition):
    """How well one method told enrolled devices from ones that it never saw, burst by burst."""

    false_rejection_asked: float
    false_rejection_seen: float | None = None  # of all enrolled devices' bursts
    strangers_caught: float | None = None  # of all strangers' bursts
    strangers_given: dict[str, float | None] = field(default_factory=dict)  # each verdict's share
    enrolled_given: dict[str, float | None] = field(default_factory=dict)
    poor_share: float | None = None  # of all bursts: too bad to judge, and left out of the ROC
    equal_error_rate: float | None = None
    area_under_roc: float | None = None
    false_rejection_interval: tuple[float, float] | None = None
    strangers_caught_interval: tuple[float, float] | None = None
    equal_error_interval: tuple[float, float] | None = None
    area_under_roc_interval: tuple[float, float] | None = None
    caught_by_device: dict[str, float] = field(default_factory=dict)
    roc: dict[str, list[float]] = field(default_factory=dict)
    # The shares of strangers and of genuine bursts accepted, by the verdicts that count as such.
    operating_points: dict[str, tuple[float, float]] = field(default_factory=dict)
    judgements: Judgements | None = field(default=None, repr=False)


@dataclass(kw_only=True, eq=False)
class Evaluation:
    """``results`` holds the splits asked for, and ``same_session`` what is set beside them."""

    results: list[Result]
    same_session: list[Result]
    strangers: list[StrangerResult]
    findings: list[str]
    devices: list[str]
    data: dict[str, Any]
    recipe: Recipe
    versions: dict[str, str]
    cells: int
    cells_reused: int
    bursts: Bursts = field(repr=False)  # all that were used, without their samples

    @property
    def rows(self) -> list[Result]:
        return self.results + self.same_session

    @property
    def simulated(self) -> bool:
        return bool(self.data["simulated"])

    def records(self) -> list[dict[str, Any]]:
        """A flat record for each result, as ``pandas.DataFrame`` takes them."""
        return [row.record() for row in self.rows]

    def device_records(self) -> Iterator[dict[str, Any]]:
        """A record for each device in each result."""
        for row in self.rows:
            for name, recall in row.recall.items():
                figures = {"device": name, "precision": row.precision[name], "recall": recall}
                yield row.setting | figures

    def burst_records(self) -> Iterator[dict[str, Any]]:
        """A record for each test burst in each result, repeat and noise draw.

        ``score`` is the log-likelihood of the device named, and ``true_score`` that of the sender.
        """
        origins, sender = self._origins(), np.searchsorted(self.devices, self.bursts.device)
        for row in self.rows:
            if row.predictions is None or row.scores is None:
                continue
            setting, places = (
                row.setting,
                np.c_[row.predictions.named, sender[row.predictions.burst]],
            )
            columns = (*row.predictions, *np.take_along_axis(row.scores, places, 1).T)
            for burst, named, right, repeat, draw, score, true_score in zip(
                *(each.tolist() for each in columns), strict=True
            ):
                yield {
                    **setting,
                    "repeat": repeat,
                    "draw": draw,
                    **origins[burst],
                    "named": self.devices[named] if named >= 0 else None,
                    "right": right,
                    "score": score,
                    "true_score": true_score,
                }

    def stranger_records(self) -> Iterator[dict[str, Any]]:
        """A record for each test burst of each training that met strangers."""
        origins = self._origins()
        for row in self.strangers:
            setting, columns = row.setting, [each.tolist() for each in row.judgements or ()]
            for burst, *judged in zip(*columns, strict=True):
                yield (
                    setting
                    | origins[burst]
                    | dict(zip(Judgements._fields[1:], judged, strict=True))
                )

    def _origins(self) -> list[dict[str, Any]]:
        columns = [range(len(self.bursts)), *(getattr(self.bursts, n).tolist() for n in _ORIGIN)]
        return [
            dict(zip(("burst", *_ORIGIN), row, strict=True)) for row in zip(*columns, strict=True)
        ]

    def compare(self, first: Result, second: Result) -> dict[str, Any]:
        """How much more accurate ``first`` is than ``second``, paired burst by burst."""
        if first.predictions is None or second.predictions is None or first.split != second.split:
            raise RfprintError("only results of one split, each with a figure, can be paired")
        (tested, ours), (_, theirs) = (
            mean_by_burst(each.burst, each.right)
            for each in (first.predictions, second.predictions)
        )
        sample = Sample.of(self.bursts[tested], split=first.split)
        (low, high), p_value = paired_difference(ours - theirs, sample)
        return first.setting | {
            "against": second.label,
            "difference": float(np.mean(ours - theirs)),
            "interval_low": low,
            "interval_high": high,
            "interval_over": sample.over,
            "p_value": p_value,
        }

    def comparisons(self) -> list[dict[str, Any]]:
        """Each pair of methods in each setting. Of over ten, each is set against the first."""
        groups: dict[object, list[Result]] = {}
        for row in self.rows:
            if row.error is None:
                groups.setdefault((row.split, row.snr_db, row.train_snr, row.shots), []).append(row)
        return [
            self.compare(first, second)
            for group in groups.values()
            for first, second in itertools.combinations(group, 2)
            if len(group) <= 10 or first is group[0]
        ]

    def to_latex(self, what: str = "accuracy") -> str:
        """The ``accuracy`` or ``strangers`` table for booktabs, or the ``roc`` for pgfplots."""
        require_choice("LaTeX output", what, ("accuracy", "strangers", "roc"))
        if what == "accuracy":
            return latex.accuracy_table(self.rows)
        if not self.strangers:
            raise RfprintError("no method was tested on strangers; evaluate with strangers=True")
        return (latex.roc_plot if what == "roc" else latex.stranger_table)(self.strangers)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values, with no NaN."""
        whole = {"simulated": self.simulated, **vars(self), "recipe": self.recipe.to_dict()}
        del whole["bursts"]
        for name in ("results", "same_session", "strangers"):
            whole[name] = [row.to_dict() for row in whole[name]]
        plain: dict[str, Any] = json_value(whole | {"comparisons": self.comparisons()})
        return plain
