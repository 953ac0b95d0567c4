"""What an evaluation found. Shares run from 0 to 1, and ``None`` means not measurable."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from rfprint.evaluation.recipe import Recipe
from rfprint.support.arrays import Array
from rfprint.support.json_values import json_value


@dataclass(kw_only=True)
class Condition:
    """What was tested, and how."""

    method: str
    label: str  # the method with the parameters that set it apart
    parameters: dict[str, Any]
    split: str
    snr_db: float | None  # asked for; None is as captured
    train_snr: float | str
    snr_reached: bool  # false when over a tenth of the test bursts were already below it
    snr_reached_share: float
    median_snr_db: float | None  # that the test bursts had, noise added or not
    simulated: bool
    error: str | None = None  # why the method refused this data

    @property
    def snr_text(self) -> str:
        if self.snr_db is None:
            return "original"
        short = f" (not reached by {1 - self.snr_reached_share:.0%})"
        return f"{self.snr_db:g} dB{'' if self.snr_reached else short}"

    @property
    def train_snr_text(self) -> str:
        return self.train_snr if isinstance(self.train_snr, str) else f"{self.train_snr:g} dB"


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
    balanced_accuracy: float | None = None  # the mean of the devices' recall
    verdict_share: float | None = None
    accuracy_of_verdicts: float | None = None
    worst_device: str | None = None
    worst_accuracy: float | None = None
    precision: dict[str, float | None] = field(default_factory=dict)
    recall: dict[str, float | None] = field(default_factory=dict)
    confusion: Array | None = None  # counts: (sent by, named as)
    train_cpu_s: float | None = None  # of one training, on one thread
    train_s: float | None = None  # the same by the clock, which is what counts on a GPU
    cpu_s_per_burst: float | None = None
    memory_bytes: int | None = None  # the process's peak, libraries and data included
    summary: dict[str, Any] = field(default_factory=dict)  # the method's own, of one training
    scatter: Array | None = field(default=None, repr=False)  # see `project_features`


@dataclass(kw_only=True, eq=False)
class StrangerResult(Condition):
    """How well one method told enrolled devices from ones that it never saw, burst by burst."""

    false_rejection_asked: float
    false_rejection_seen: float | None = None  # of enrolled devices' bursts fit to judge
    strangers_caught: float | None = None  # of strangers' bursts fit to judge
    poor_share: float | None = None  # of all bursts: too bad to judge, and in no other figure
    equal_error_rate: float | None = None
    area_under_roc: float | None = None
    caught_by_device: dict[str, float] = field(default_factory=dict)
    roc: dict[str, list[float]] = field(default_factory=dict)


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

    @property
    def rows(self) -> list[Result]:
        return self.results + self.same_session

    @property
    def simulated(self) -> bool:
        return bool(self.data["simulated"])

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values, with no NaN."""
        whole = {"simulated": self.simulated, **vars(self), "recipe": vars(self.recipe)}
        for name in ("results", "same_session", "strangers"):
            whole[name] = [
                {k: v for k, v in vars(r).items() if k != "scatter"} for r in whole[name]
            ]
        plain: dict[str, Any] = json_value(whole)
        return plain
