"""Writing an evaluation out: one self-contained page, figures, JSON, CSV and its recipe."""

from __future__ import annotations

import base64
import json
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from rfprint.evaluation.results import Evaluation
from rfprint.evaluation.splits import SPLITS
from rfprint.report import tables
from rfprint.report.gallery import Picture, draw_gallery
from rfprint.report.gallery import figures as figures
from rfprint.support.errors import RfprintError
from rfprint.support.files import FileKind, PathLike, replacing

_MOST_DEVICE_TABLES = 24
_OPTIONAL_FILES = (
    "comparisons.csv",
    "strangers.csv",
    "stranger-bursts.csv.gz",
    "strangers.tex",
    "roc.tex",
)
_FILES = (
    *("results.json", "repeat.toml", "results.csv", "devices.csv", "bursts.csv.gz"),
    *("results.tex", "report.html", *_OPTIONAL_FILES),
)
_REPORT = FileKind.starting("a report", '{"simulated": |.*· rfprint</title>'.encode())


def require_report_folder(folder: Path) -> None:
    """Files under a report's names are replaced only where they are from an earlier report."""
    taken = [folder / name for name in _FILES if (folder / name).exists()]
    if taken and not any(map(_REPORT.holds, taken)):
        raise RfprintError(f"{taken[0]}: is not from a report, so it is kept; give another folder")


def write_report(evaluation: Evaluation, directory: PathLike) -> Path:
    """Write everything into ``directory``, and return the path of ``report.html``."""
    folder = Path(directory)
    require_report_folder(folder)
    _write_text(folder / "results.json", json.dumps(evaluation.to_dict(), allow_nan=False))
    for name in _OPTIONAL_FILES:  # an earlier run's would pass for this one's
        (folder / name).unlink(missing_ok=True)
    _write_text(folder / "repeat.toml", evaluation.recipe.to_toml())
    _write_text(folder / "results.tex", evaluation.to_latex())
    tables.write_csv(evaluation.records(), folder / "results.csv")
    tables.write_csv(evaluation.device_records(), folder / "devices.csv")
    tables.write_csv(evaluation.burst_records(), folder / "bursts.csv.gz")
    if comparisons := evaluation.comparisons():
        tables.write_csv(comparisons, folder / "comparisons.csv")
    if evaluation.strangers:
        tables.write_csv([row.record() for row in evaluation.strangers], folder / "strangers.csv")
        tables.write_csv(evaluation.stranger_records(), folder / "stranger-bursts.csv.gz")
        for what in ("strangers", "roc"):
            _write_text(folder / f"{what}.tex", evaluation.to_latex(what))
    page = folder / "report.html"
    _write_text(page, _render(evaluation, draw_gallery(evaluation, folder / "figures")))
    return page


def _render(evaluation: Evaluation, gallery: dict[str, list[Picture]]) -> str:
    environment = Environment(
        loader=PackageLoader("rfprint.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["embedded"] = lambda path: base64.b64encode(path.read_bytes()).decode()
    splits = list(dict.fromkeys(row.split for row in evaluation.rows))
    opening = " against ".join(sorted(splits, key=lambda split: split != SPLITS["time"]))
    scored = [row for row in evaluation.results if row.error is None]
    return environment.get_template("report.html").render(
        evaluation=evaluation,
        opening=opening.capitalize(),
        splits=splits,
        controls=list(dict.fromkeys(name for row in evaluation.rows for name in row.controls)),
        gallery=gallery,
        accuracy=tables.accuracy_table(evaluation),
        strangers=tables.stranger_table(evaluation),
        verdicts=tables.verdict_table(evaluation),
        comparisons=tables.comparison_table(evaluation),
        costs=tables.cost_table(evaluation),
        by_device=[(row, tables.device_table(row)) for row in scored[:_MOST_DEVICE_TABLES]],
    )


def _write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")
