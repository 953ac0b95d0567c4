"""Adding the outcomes of cells up to results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rfprint.bursts import Bursts
from rfprint.evaluation.cells import NO_VERDICT, VERDICTS, Cell, Outcome
from rfprint.evaluation.plan import Series
from rfprint.evaluation.recipe import ORIGINAL
from rfprint.evaluation.results import Judgements, Predictions, Result, StrangerResult
from rfprint.evaluation.statistics import (
    Sample,
    accuracy_interval,
    equal_error_rate,
    mean_by_burst,
    share_below,
)
from rfprint.support.arrays import Array

SNR_TOLERANCE_DB = 1.0  # about what one burst's estimate is good to
_REACHED_SHARE = 0.9
_ROC_POINTS = 200
_SCATTERS = ("scatter", "named_scatter", "scatter_names")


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
            tests = self._tests(series.cells, snr_db, number, shots=series.shots)
            if _error(tests) is None:
                right = _joined(tests, "named") == self.device[_indices(tests)]
                scores[variant.label] = float(right.mean())
        return scores

    def result(self, series: Series, snr_db: float | str, controls: dict[str, float]) -> Result:
        tests = self._tests(series.cells, snr_db, shots=series.shots)
        known = np.concatenate([tests[0].cell.fold.train, *tests[0].cell.enrolments.values()])
        trainings = {test.cell: test.outcome.facts for test in tests}
        result = Result(
            **self._condition(series, snr_db, tests),
            chance=1 / len(np.unique(self.device[known])),
            controls=controls,
            bursts=len(np.unique(_indices(tests))),
            trainings=len(trainings),
        )
        if result.error is None:
            self._score(result, self._predictions(tests))
            facts = list(trainings.values())
            result.train_cpu_s = float(np.median([each["train_cpu_s"] for each in facts]))
            result.train_s = float(np.median([each["train_s"] for each in facts]))
            result.cpu_s_per_burst = float(np.median(_joined(tests, "cpu_s_per_burst")))
            result.memory_bytes = max(each["memory_bytes"] for each in facts)
            result.summary = facts[0]["summary"]
            result.scores = np.concatenate([t.outcome.arrays["scores"][t.row] for t in tests])
        return result

    def _predictions(self, tests: list[_Test]) -> Predictions:
        sizes = [len(test.cell.fold.test) for test in tests]
        repeat = np.repeat([test.cell.repeat for test in tests], sizes)
        draw = np.repeat([test.cell.test_noises[test.row].draw for test in tests], sizes)
        indices, named = _indices(tests), _joined(tests, "named")
        return Predictions(indices, named, named == self.device[indices], repeat, draw)

    def _score(self, result: Result, predictions: Predictions) -> None:
        indices, named, right, repeat, _ = result.predictions = predictions
        truth, count, judged = self.device[indices], len(self.devices), named != NO_VERDICT
        result.accuracy = float(right.mean())
        result.interval, result.interval_over = self._interval(result.split, indices, right)
        result.accuracy_by_repeat = (np.bincount(repeat, right) / np.bincount(repeat)).tolist()
        if repeat.max():
            result.accuracy_deviation = float(np.std(result.accuracy_by_repeat, ddof=1))
        result.verdict_share = float(judged.mean())
        result.accuracy_of_verdicts = _mean(right[judged])
        pairs = np.bincount(truth[judged] * count + named[judged], minlength=count**2)
        result.confusion = confusion = pairs.reshape(count, count).astype(np.int32)
        result.precision = self._ratios(confusion.diagonal(), confusion.sum(0))
        result.recall = self._ratios(confusion.diagonal(), np.bincount(truth, minlength=count))
        recall = {name: share for name, share in result.recall.items() if share is not None}
        worst = min(recall, key=recall.__getitem__)
        result.worst_device, result.worst_accuracy = (
            worst if recall[worst] < 1 else None,
            recall[worst],
        )
        result.balanced_accuracy = float(np.mean(list(recall.values())))

    def _interval(
        self, split: str, indices: Array, right: Array
    ) -> tuple[tuple[float, float], str]:
        tested, by_burst = mean_by_burst(indices, right)
        sample = Sample.of(self.bursts[tested], split=split)
        return accuracy_interval(by_burst, sample), sample.over

    def _add_roc_intervals(
        self, result: StrangerResult, indices: Array, score: Array, enrolled: Array
    ) -> None:
        """The arrays hold the bursts that were fit to judge, of both sides."""
        ours, theirs = score[enrolled], score[~enrolled]

        def both(of_ours: Array, of_theirs: Array) -> Array:
            sides = (indices[enrolled], of_ours), (indices[~enrolled], of_theirs)
            return np.array([self._interval(result.split, *side)[0] for side in sides])

        threshold = np.quantile(ours, result.equal_error_rate or 0, method="inverted_cdf")
        low, high = both(ours < threshold, theirs >= threshold).mean(0).tolist()
        rate = result.equal_error_rate or 0
        result.equal_error_interval = min(low, rate), max(high, rate)
        # As in DeLong's method, the area is a mean over either side, and their errors add.
        area = result.area_under_roc or 0
        misses = both(share_below(ours, theirs), 1 - share_below(theirs, ours)) - area
        below, above = np.hypot(*misses).tolist()
        result.area_under_roc_interval = max(area - below, 0.0), min(area + above, 1.0)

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
        indices, strange = _indices(tests), ~enrolled
        result.judgements = Judgements(indices, strange, score, np.array(VERDICTS)[verdict])
        result.poor_share = float(np.mean(~fit))
        # Shares count every burst, so that poor ones flatter none of them.
        for side, shares in ((enrolled, result.enrolled_given), (strange, result.strangers_given)):
            shares |= {word: _mean(verdict[side] == n) for n, word in enumerate(VERDICTS)}
        result.false_rejection_seen = result.enrolled_given["unknown"]
        result.strangers_caught = result.strangers_given["unknown"]
        result.false_rejection_interval, result.strangers_caught_interval = (
            self._interval(result.split, indices[side], rejected[side])[0] if side.any() else None
            for side in (enrolled, strange)
        )
        device, count = self.device[indices][strange], len(self.devices)
        caught = self._ratios(
            np.bincount(device, rejected[strange], count), np.bincount(device, None, count)
        )
        result.caught_by_device = {
            name: share for name, share in caught.items() if share is not None
        }
        if (fit & enrolled).any() and (fit & strange).any():
            from sklearn.metrics import roc_curve

            false, true, _ = roc_curve(enrolled[fit], score[fit])
            result.equal_error_rate = equal_error_rate(false, true)
            result.area_under_roc = float(np.trapezoid(true, false))
            self._add_roc_intervals(result, indices[fit], score[fit], enrolled[fit])
            proven = verdict == VERDICTS.index("known")
            result.operating_points = {
                name: (
                    float(accepted[fit & strange].mean()),
                    float(accepted[fit & enrolled].mean()),
                )
                for name, accepted in (("known", proven), ("known or unproven", ~rejected))
            }
            kept = np.unique(np.searchsorted(false + true, np.linspace(0, 2, _ROC_POINTS)))
            result.roc = {
                "strangers_accepted": false[kept].tolist(),
                "genuine_accepted": true[kept].tolist(),
            }
        return result

    def _tests(
        self,
        cells: Sequence[Cell],
        snr_db: float | str,
        number: int = 0,
        *,
        shots: int | None = None,
    ) -> list[_Test]:
        """``number`` counts the cells' variants."""
        trial = cells[0].trials.index((cells[0].variants[number], shots))
        return [
            _Test(cell, self.outcomes[cell][trial], row)
            for cell in cells
            for row, noise in enumerate(cell.test_noises)
            if noise.snr_db == snr_db
        ]

    def _condition(self, series: Series, snr_db: float | str, tests: list[_Test]) -> dict[str, Any]:
        variant, indices = tests[0].cell.variants[0], _indices(tests)
        noise = tests[0].cell.test_noises[0]
        target_db = None if snr_db == ORIGINAL else float(snr_db)
        own_db = self.bursts.snr_db[indices]
        reached, had_db = 1.0, own_db[~np.isnan(own_db)]
        if target_db is not None:
            reached, had_db = reached_share(own_db, target_db), np.fmin(own_db, target_db)
        plotted = tests[0].outcome.arrays if tests[0].row == 0 else {}
        return {
            "method": variant.method,
            "label": variant.label,
            "parameters": dict(variant.parameters),
            "split": series.division.split,
            "snr_db": target_db,
            "train_snr": series.train_snr,
            "noise": "white" if noise.white else "in-band",
            "timing": "redo" if noise.retimed else "keep",
            "snr_reached": reached >= _REACHED_SHARE,
            "snr_reached_share": reached,
            "median_snr_db": float(np.median(had_db)) if len(had_db) else None,
            "simulated": bool(self.bursts.simulated.any()),
            "shots": series.shots,
            "error": _error(tests),
            **{name: plotted[name][0] for name in _SCATTERS if name in plotted},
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
