"""Adding the outcomes of cells up to results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rfprint.bursts import Bursts
from rfprint.evaluation.cells import NO_VERDICT, VERDICTS, Cell, Outcome
from rfprint.evaluation.plan import Series
from rfprint.evaluation.recipe import ORIGINAL
from rfprint.evaluation.results import Result, StrangerResult
from rfprint.evaluation.splits import SHARING_SESSIONS, codes
from rfprint.evaluation.statistics import accuracy_interval, equal_error_rate
from rfprint.support.arrays import Array

SNR_TOLERANCE_DB = 1.0  # about what one burst's estimate is good to
_REACHED_SHARE = 0.9
_ROC_POINTS = 200


class _Test(NamedTuple):
    """One pass of a trained method over its test bursts."""

    cell: Cell
    outcome: Outcome
    row: int


class Tally:
    """Turns series into results, given the outcomes of all their cells."""

    def __init__(self, bursts: Bursts, outcomes: Mapping[Cell, list[Outcome]]) -> None:
        self.bursts, self.outcomes = bursts, outcomes
        self.devices, self.device = np.unique(bursts.device, return_inverse=True)

    def controls(self, series: Series, snr_db: float | str) -> dict[str, float]:
        """The accuracy of each control that the data allows."""
        scores = {}
        for number, variant in enumerate(series.cells[0].variants):
            tests = self._tests(series.cells, snr_db, number)
            if _error(tests) is None:
                right = _joined(tests, "named") == self.device[_indices(tests)]
                scores[variant.label] = float(right.mean())
        return scores

    def result(self, series: Series, snr_db: float | str, controls: dict[str, float]) -> Result:
        tests = self._tests(series.cells, snr_db)
        trainings = {test.cell: test.outcome.facts for test in tests}
        result = Result(
            **self._condition(series, snr_db, tests),
            chance=1 / len(np.unique(self.device[tests[0].cell.fold.train])),
            controls=controls,
            bursts=len(np.unique(_indices(tests))),
            trainings=len(trainings),
        )
        if result.error is None:
            self._score(result, _indices(tests), _joined(tests, "named"))
            facts = list(trainings.values())
            result.train_cpu_s = float(np.median([each["train_cpu_s"] for each in facts]))
            result.train_s = float(np.median([each["train_s"] for each in facts]))
            result.cpu_s_per_burst = float(np.median(_joined(tests, "cpu_s_per_burst")))
            result.memory_bytes = max(each["memory_bytes"] for each in facts)
            result.summary = facts[0]["summary"]
            if tests[0].cell.scatter and tests[0].row == 0:
                result.scatter = tests[0].outcome.arrays["scatter"][0]
        return result

    def _score(self, result: Result, indices: Array, named: Array) -> None:
        truth, count = self.device[indices], len(self.devices)
        right, judged = named == truth, named != NO_VERDICT
        tested, repeat = np.unique(indices, return_inverse=True)
        # Draws of noise on one burst are not new trials.
        by_burst = np.bincount(repeat, right) / np.bincount(repeat)
        sitting = codes(self.device[tested], self.bursts.session[tested])
        several = sitting.max() + 1 > len(np.unique(truth))
        groupings = []
        if sitting.max() and (several or result.split not in SHARING_SESSIONS):
            result.interval_over = "sessions"
            groupings = [sitting, codes(self.bursts.session[tested])]
        result.accuracy = float(right.mean())
        result.interval = accuracy_interval(by_burst, *groupings)
        result.verdict_share = float(judged.mean())
        result.accuracy_of_verdicts = _mean(right[judged])
        pairs = np.bincount(truth[judged] * count + named[judged], minlength=count**2)
        result.confusion = confusion = pairs.reshape(count, count).astype(np.int32)
        result.precision = self._ratios(confusion.diagonal(), confusion.sum(0))
        result.recall = self._ratios(confusion.diagonal(), np.bincount(truth, minlength=count))
        recall = {name: share for name, share in result.recall.items() if share is not None}
        result.worst_device = min(recall, key=recall.__getitem__)
        result.worst_accuracy = recall[result.worst_device]
        result.balanced_accuracy = float(np.mean(list(recall.values())))

    def strangers(self, series: Series, snr_db: float | str, *, asked: float) -> StrangerResult:
        tests = self._tests(series.stranger_cells, snr_db)
        result = StrangerResult(
            **self._condition(series, snr_db, tests), false_rejection_asked=asked
        )
        if result.error is not None:
            return result
        folds = [test.cell.fold for test in tests]
        enrolled = np.concatenate(
            [np.isin(self.device[f.test], self.device[f.train]) for f in folds]
        )
        verdict, score = _joined(tests, "verdict"), _joined(tests, "score")
        fit, rejected = verdict != VERDICTS.index("poor"), verdict == VERDICTS.index("unknown")
        genuine, strange = fit & enrolled, fit & ~enrolled
        result.poor_share = float(np.mean(~fit))
        result.false_rejection_seen = _mean(rejected[genuine])
        result.strangers_caught = _mean(rejected[strange])
        device, count = self.device[_indices(tests)][strange], len(self.devices)
        caught = self._ratios(
            np.bincount(device, rejected[strange], count), np.bincount(device, None, count)
        )
        result.caught_by_device = {
            name: share for name, share in caught.items() if share is not None
        }
        if genuine.any() and strange.any():
            from sklearn.metrics import roc_curve

            false, true, _ = roc_curve(enrolled[fit], score[fit])
            result.equal_error_rate = equal_error_rate(false, true)
            result.area_under_roc = float(np.trapezoid(true, false))
            kept = np.unique(np.searchsorted(false + true, np.linspace(0, 2, _ROC_POINTS)))
            result.roc = {
                "strangers_accepted": false[kept].tolist(),
                "genuine_accepted": true[kept].tolist(),
            }
        return result

    def _tests(self, cells: Sequence[Cell], snr_db: float | str, number: int = 0) -> list[_Test]:
        return [
            _Test(cell, self.outcomes[cell][number], row)
            for cell in cells
            for row, noise in enumerate(cell.test_noises)
            if noise.snr_db == snr_db
        ]

    def _condition(self, series: Series, snr_db: float | str, tests: list[_Test]) -> dict[str, Any]:
        variant, indices = tests[0].cell.variants[0], _indices(tests)
        target_db = None if snr_db == ORIGINAL else float(snr_db)
        own_db = self.bursts.snr_db[indices]
        reached, had_db = 1.0, own_db[~np.isnan(own_db)]
        if target_db is not None:
            reached, had_db = reached_share(own_db, target_db), np.fmin(own_db, target_db)
        return {
            "method": variant.method,
            "label": variant.label,
            "parameters": dict(variant.parameters),
            "split": series.division.split,
            "snr_db": target_db,
            "train_snr": series.train_snr,
            "snr_reached": reached >= _REACHED_SHARE,
            "snr_reached_share": reached,
            "median_snr_db": float(np.median(had_db)) if len(had_db) else None,
            "simulated": bool(self.bursts.simulated.any()),
            "error": _error(tests),
        }

    def _ratios(self, parts: Array, wholes: Array) -> dict[str, float | None]:
        return {
            str(name): float(part / whole) if whole else None
            for name, part, whole in zip(self.devices, parts, wholes, strict=True)
        }


def reached_share(own_snr_db: Array, target_db: float) -> float:
    """The share of bursts that adding noise can bring to an SNR."""
    return float(np.mean(~(own_snr_db < target_db - SNR_TOLERANCE_DB)))


def _indices(tests: Sequence[_Test]) -> Array:
    return np.concatenate([test.cell.fold.test for test in tests])


def _joined(tests: Sequence[_Test], name: str) -> Array:
    return np.hstack([test.outcome.arrays[name][test.row] for test in tests])


def _error(tests: Sequence[_Test]) -> str | None:
    return next((t.outcome.facts["error"] for t in tests if "error" in t.outcome.facts), None)


def _mean(values: Array) -> float | None:
    return float(values.mean()) if len(values) else None
