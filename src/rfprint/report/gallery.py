"""Choosing an evaluation's figures, and saving each as PNG and PDF."""

from __future__ import annotations

import dataclasses
import itertools
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from matplotlib.figure import Figure

from rfprint.evaluation.results import Condition, Evaluation
from rfprint.report.accuracy_plots import draw_emitters, draw_roc, draw_shots, draw_snr, draw_splits
from rfprint.report.device_plots import draw_confusion, draw_scatter
from rfprint.report.figures import COLORS, drawing, label

Row = TypeVar("Row", bound=Condition)

_MOST_OF_A_KIND = 12
_BARS_A_FIGURE = 16


class Picture(NamedTuple):
    path: Path  # of the PNG
    title: str


class _Plot(NamedTuple):
    title: str
    size: tuple[float, float]
    draw: Callable[[Figure], None]


def figures(evaluation: Evaluation) -> dict[str, Figure]:
    """The report's plots as Matplotlib figures, by names such as ``snr-1``."""
    return {name: _drawn(plot) for name, plot in _plots(evaluation)}


def draw_gallery(evaluation: Evaluation, folder: Path) -> dict[str, list[Picture]]:
    """Save the figures in place of any earlier run's, and return them by kind."""
    gallery: dict[str, list[Picture]] = {kind: [] for kind in _KINDS}
    plots = dict(_plots(evaluation))
    for name, plot in plots.items():
        path = folder / f"{name}.png"
        _drawn(plot, path, path.with_suffix(".pdf"))
        gallery[name.rpartition("-")[0]].append(Picture(path, plot.title))
    for path in folder.glob("*"):
        if (
            re.fullmatch(rf"({'|'.join(_KINDS)})-\d+\.(png|pdf)", path.name)
            and path.stem not in plots
        ):
            path.unlink()
    return gallery


def _plots(evaluation: Evaluation) -> Iterator[tuple[str, _Plot]]:
    """A large grid gets the first of each kind."""
    trained = dataclasses.replace(
        evaluation, results=[r for r in evaluation.results if not r.shots]
    )
    for kind, plots in _KINDS.items():
        drawn = plots(evaluation if kind == "shots" else trained)
        most = _MOST_OF_A_KIND * (3 if kind == "confusion" else 1)
        for number, plot in enumerate(itertools.islice(drawn, most), 1):
            title = plot.title + " (simulated)" * evaluation.simulated
            yield f"{kind}-{number}", plot._replace(title=title)


def _drawn(plot: _Plot, *paths: Path) -> Figure:
    with drawing(*paths, size=plot.size) as figure:
        plot.draw(figure)
        figure.suptitle(textwrap.fill(plot.title, int(13.5 * plot.size[0])), fontsize=9)
    return figure


def _methods(evaluation: Evaluation) -> list[str]:
    return list(dict.fromkeys(row.label for row in evaluation.rows))


def _splits(evaluation: Evaluation) -> Iterator[_Plot]:
    # The first SNR is the highest, and one that the bursts reach says more.
    reached = [result for result in evaluation.rows if result.snr_reached] or evaluation.rows
    cleanest = [result for result in evaluation.rows if result.snr_db == reached[0].snr_db]
    for group in _groups(cleanest, lambda result: result.train_snr):
        for results in _by_label(group, _BARS_A_FIGURE):
            splits = len({result.split for result in results})
            rows = len(results) / splits + len(results[0].controls)
            title = f"Test SNR {results[0].snr_text}, training SNR {results[0].train_snr_text}"
            longest = min(max(len(result.label) for result in results), 48)
            size = (4.2 + 0.06 * max(longest, 16), 1.3 + rows * (0.1 + 0.15 * splits))
            yield _Plot(
                title, size, partial(draw_splits, results=results, methods=_methods(evaluation))
            )


def _snr(evaluation: Evaluation) -> Iterator[_Plot]:
    swept = [result for result in evaluation.rows if result.snr_db is not None]
    if len({result.snr_db for result in swept}) > 1:
        for group in _groups(swept, lambda result: (result.split, result.train_snr)):
            for results in _by_label(group, len(COLORS)):
                yield _Plot(
                    _setting(results[0]),
                    (5, 3.3),
                    partial(draw_snr, results=results, methods=_methods(evaluation)),
                )


def _shots(evaluation: Evaluation) -> Iterator[_Plot]:
    few = [result for result in evaluation.results if result.shots]
    scored = {result.label for result in few if result.error is None}
    few = [result for result in few if result.label in scored]
    for group in _groups(few, lambda result: (result.split, result.train_snr, result.snr_db)):
        for results in _by_label(group, len(COLORS)):
            title = f"{_setting(results[0])}, test SNR {results[0].snr_text}"
            draw = partial(draw_shots, results=results, methods=_methods(evaluation))
            yield _Plot(title, (5, 3.3), draw)


def _roc(evaluation: Evaluation) -> Iterator[_Plot]:
    curves = [result for result in evaluation.strangers if result.roc]
    for group in _groups(curves, lambda result: (result.split, result.train_snr)):
        for first in range(0, len(group), len(COLORS)):
            results = group[first : first + len(COLORS)]
            yield _Plot(
                _setting(results[0]),
                (5, 3.5),
                partial(draw_roc, results=results, methods=_methods(evaluation)),
            )


def _emitters(evaluation: Evaluation) -> Iterator[_Plot]:
    swept = [row for row in evaluation.results if row.snr_db is not None and row.error is None]
    for results in _groups(swept, lambda result: (result.label, result.split, result.train_snr)):
        if len(results) > 1:
            title = f"{label(results[0].label, width=48)}. {_setting(results[0])}"
            yield _Plot(title, (5, 3.3), partial(draw_emitters, results=results))


def _confusions(evaluation: Evaluation) -> Iterator[_Plot]:
    """Every method's at the highest SNR come first, and then those at each lower one."""
    asked = {row.snr_db for row in evaluation.results[:1]}
    rows = evaluation.results + [row for row in evaluation.same_session if row.snr_db in asked]
    for group in _groups(rows, lambda result: (result.train_snr, result.snr_db)):
        for result in group:
            if result.confusion is not None:
                draw = partial(
                    draw_confusion, confusion=result.confusion, devices=evaluation.devices
                )
                yield _Plot(_named(result), (4.2, 4.2), draw)


def _features(evaluation: Evaluation) -> Iterator[_Plot]:
    """A method that was tested on strangers is shown with some."""
    plotted: list[Condition] = [*evaluation.strangers, *evaluation.results]
    side = 4.2 if len(evaluation.devices) <= 14 else 7
    for method in _methods(evaluation):
        first = next((r for r in plotted if r.label == method and r.scatter is not None), None)
        if first is None:
            continue
        names = [] if first.scatter_names is None else first.scatter_names.tolist()
        discriminants = ["First linear discriminant", "Second linear discriminant"]
        for points, axis_names in ((first.scatter, discriminants), (first.named_scatter, names)):
            if points is not None:
                draw = partial(
                    draw_scatter, points=points, devices=evaluation.devices, axis_names=axis_names
                )
                yield _Plot(_named(first), (side, side), draw)


_KINDS = {
    "splits": _splits,
    "snr": _snr,
    "emitters": _emitters,
    "shots": _shots,
    "roc": _roc,
    "confusion": _confusions,
    "features": _features,
}


def _setting(result: Condition) -> str:
    return f"{result.split.capitalize()}, training SNR {result.train_snr_text}"


def _named(result: Condition) -> str:
    trained = f", training SNR {result.train_snr_text}" * (result.train_snr != "original")
    return f"{label(result.label, width=48)}: {result.split}, SNR {result.snr_text}{trained}"


def _groups(rows: Sequence[Row], key: Callable[[Row], object]) -> list[list[Row]]:
    groups: dict[object, list[Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return list(groups.values())


def _by_label(rows: Sequence[Row], most: int) -> list[list[Row]]:
    """The rows in parts of at most ``most`` methods."""
    order = {name: number for number, name in enumerate(dict.fromkeys(row.label for row in rows))}
    return _groups(rows, lambda row: order[row.label] // most)
