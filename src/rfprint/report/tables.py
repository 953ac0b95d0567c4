"""An evaluation as tables: text for the terminal and the page, and numbers for CSV."""

from __future__ import annotations

import csv
import gzip
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from rfprint.evaluation.results import Condition, Evaluation, Result
from rfprint.support.files import PathLike, replacing

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_NEGATIVE_SNR = re.compile(r"-[\d.]+ dB")
_MOST_COMPARISONS = 30


class Table(NamedTuple):
    """Text cells. The first ``words`` columns hold words, and the others numbers."""

    headings: list[str]
    rows: list[list[str]]
    words: int


def accuracy_table(evaluation: Evaluation) -> Table:
    """Each score, in per cent, beside chance and the controls."""
    controls = list(dict.fromkeys(name for row in evaluation.rows for name in row.controls))
    headings = ["accuracy", "95% interval", "worst device", "chance"]
    headings += [f"{name} alone" for name in controls]
    repeated = evaluation.recipe.repeats > 1
    headings[1:1] = ["deviation"] * repeated
    return _table(
        evaluation.rows,
        headings,
        (
            [
                _percent(row.accuracy),
                *[_percent(row.accuracy_deviation)] * repeated,
                _span(row.interval),
                _percent(row.worst_accuracy),
                _percent(row.chance),
                *(_percent(row.controls.get(name)) for name in controls),
            ]
            for row in evaluation.rows
        ),
    )


def stranger_table(evaluation: Evaluation) -> Table:
    """How well strangers are rejected, in per cent."""
    headings = ["ROC area", "equal error", "strangers caught", "false rejection seen", "asked for"]
    cells = (
        [
            _within(row.area_under_roc, row.area_under_roc_interval),
            _within(row.equal_error_rate, row.equal_error_interval),
            _within(row.strangers_caught, row.strangers_caught_interval),
            _within(row.false_rejection_seen, row.false_rejection_interval),
            _percent(row.false_rejection_asked),
        ]
        for row in evaluation.strangers
    )
    return _table(evaluation.strangers, headings, cells)


def verdict_table(evaluation: Evaluation) -> Table:
    """The share of each verdict among all strangers' bursts, and all enrolled devices'."""
    words = ["known", "unproven", "unknown", "poor"]
    sides = [
        (row, [side, *(_percent(given.get(word)) for word in words)])
        for row in evaluation.strangers
        for side, given in (("strangers", row.strangers_given), ("enrolled", row.enrolled_given))
    ]
    table = _table([row for row, _ in sides], ["bursts of", *words], (cells for _, cells in sides))
    return table._replace(words=table.words + 1)


def comparison_table(evaluation: Evaluation) -> Table:
    """The first paired differences in accuracy, in points."""
    shots = ["shots"] * bool(evaluation.recipe.shots)
    rows = [
        [
            *(
                str(each[name])
                for name in ("label", "against", "split", "snr", "train_snr", *shots)
            ),
            _percent(each["difference"]),
            f"{_percent(each['interval_low'])} to {_percent(each['interval_high'])}",
            f"{each['p_value']:.2g}",
        ]
        for each in evaluation.comparisons()[:_MOST_COMPARISONS]
    ]
    words = ["method", "against", "split", "test SNR", "training SNR", *shots]
    return Table([*words, "difference", "95% interval", "p"], rows, words=len(words))


def cost_table(evaluation: Evaluation, *, summaries: bool = True) -> Table:
    """Time and memory of each method's first result, with the numbers that it gives of itself."""
    firsts: dict[str, Result] = {}
    for result in evaluation.results:
        if result.error is None:
            firsts.setdefault(result.label, result)
    rows = list(firsts.values())
    own = list(
        dict.fromkeys(
            name
            for row in rows
            for name, value in row.summary.items()
            if summaries and type(value) in (int, float)
        )
    )
    headings = ["method", "training (CPU s)", "per burst (CPU ms)", "peak memory (MB)"]
    headings += ["with a verdict (%)", "right among those (%)"]
    return Table(
        headings + [name.replace("_", " ") for name in own],
        [
            [
                row.label,
                _number(row.train_cpu_s),
                _number(1e3 * (row.cpu_s_per_burst or 0)),
                _number((row.memory_bytes or 0) / 1e6),
                _percent(row.verdict_share),
                _percent(row.accuracy_of_verdicts),
                *(_number(row.summary.get(name)) for name in own),
            ]
            for row in rows
        ],
        words=1,
    )


def device_table(result: Result) -> Table:
    """Each device's precision and recall in one result, in per cent."""
    rows = [
        [name, _percent(result.precision[name]), _percent(share)]
        for name, share in result.recall.items()
    ]
    return Table(["device", "precision", "recall"], rows, words=1)


def write_csv(records: Iterable[Mapping[str, Any]], path: PathLike) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it.

    Records in a list may differ in their columns. Others are written as they come.
    """
    rest = iter(records)
    first = list(itertools.islice(rest, len(records) if isinstance(records, list) else 1))
    opener: Any = gzip.open if str(path).endswith(".gz") else open
    with (
        replacing(path) as scratch,
        opener(scratch, "wt", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in first for name in row)))
        writer.writeheader()
        for record in itertools.chain(first, rest):
            writer.writerow({name: _inert(value) for name, value in record.items()})


def _inert(value: Any) -> Any:
    risky = isinstance(value, str) and (
        value.startswith(_FORMULA_STARTS) or value.lstrip().startswith(_FORMULA_STARTS)
    )
    return f"'{value}" if risky and not _NEGATIVE_SNR.fullmatch(value) else value


def _table(rows: Sequence[Condition], headings: list[str], cells: Iterable[list[str]]) -> Table:
    few = any(row.shots for row in rows)
    return Table(
        ["method", "split", "test SNR", "training SNR", *["shots"] * few, *headings],
        [
            [
                row.label,
                row.split,
                row.snr_text,
                row.train_snr_text,
                *[str(row.setting["shots"])] * few,
                *numbers,
            ]
            for row, numbers in zip(rows, cells, strict=True)
        ],
        words=4 + few,
    )


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{100 * share:.1f}"


def _span(interval: tuple[float, float] | None) -> str:
    return "–".join(map(_percent, interval or [None]))


def _within(share: float | None, interval: tuple[float, float] | None) -> str:
    return _percent(share) + (f" ({_span(interval)})" if interval else "")


def _number(value: Any) -> str:
    if not isinstance(value, int | float):
        return "–"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
