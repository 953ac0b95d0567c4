"""Results for LaTeX: tables for the booktabs package, and the ROC for pgfplots."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

_COLORS = ("blue", "red", "teal", "orange", "violet", "brown", "black")
_MARKS = ("*", "o")
_ESCAPES = str.maketrans(
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    # After the end of a row, these would be read as its options.
    | {"[": "{[}", "*": "{*}", "\n": " ", "\r": " "}
)


def accuracy_table(results: Sequence[Any]) -> str:
    """Accuracy in per cent with its 95% interval, or with its deviation over repeated seeds."""
    columns: dict[tuple[str, ...], dict[str, str]] = {}
    controls: dict[str, None] = {}
    for result in results:
        column = columns.setdefault(_setting(result, results), {})
        column[result.label] = _figure(result)
        baselines = {f"{name} alone": share for name, share in result.controls.items()}
        for name, share in (baselines | {"chance": result.chance}).items():
            column[name], controls[name] = f"{100 * share:.1f}", None

    def rows(names: Any) -> list[str]:
        return [_row(name, [each.get(name, "--") for each in columns.values()]) for name in names]

    headings = [[text.translate(_ESCAPES) for text in line] for line in zip(*columns, strict=True)]
    corners = ["Accuracy (%)", "simulated" * results[0].simulated, "", ""]
    methods = rows(dict.fromkeys(result.label for result in results))
    return _tabular(len(columns), [*map(_row, corners, headings)], methods, rows(controls))


def stranger_table(results: Sequence[Any]) -> str:
    """How well strangers are told from enrolled devices, in per cent with 95% intervals."""
    headings = [
        "ROC area",
        "equal error",
        "strangers caught",
        "false acceptance",
        "false rejection",
    ]
    rows = [
        _row(
            ", ".join([result.label, *_setting(result, results)]),
            [
                _percent(result.area_under_roc, result.area_under_roc_interval),
                _percent(result.equal_error_rate, result.equal_error_interval),
                _percent(result.strangers_caught, result.strangers_caught_interval),
                _percent(result.strangers_given.get("known")),
                _percent(result.false_rejection_seen, result.false_rejection_interval),
            ],
        )
        for result in results
    ]
    corner = "Strangers (%)" + ", simulated" * results[0].simulated
    return _tabular(len(headings), [_row(corner, headings)], rows)


def roc_plot(results: Sequence[Any]) -> str:
    """A curve for each result, with a filled and a hollow mark at its two operating points."""
    lines = [
        r"\begin{tikzpicture}",
        r"\begin{axis}[xlabel={False acceptance rate (\%)}, ylabel={True acceptance rate (\%)},",
        f"  title={{{'Simulated' * results[0].simulated}}}, xmin=0, xmax=100, ymin=0, ymax=100,",
        r"  legend style={at={(0.5,-0.2)}, anchor=north, font=\small}, legend cell align=left]",
    ]
    curves = [result for result in results if result.roc]
    for result, color in zip(curves, itertools.cycle(_COLORS)):
        name = ", ".join([result.label, *_setting(result, results)]).translate(_ESCAPES)
        lines.append(_plot(color, zip(*result.roc.values(), strict=True)))
        lines.append(rf"\addlegendentry{{{{{name}}}}}")
        for point, mark in zip(result.operating_points.values(), _MARKS, strict=True):
            lines.append(_plot(f"{color}, only marks, mark={mark}, forget plot", [point]))
    for name, mark in zip(curves[0].operating_points if curves else (), _MARKS, strict=False):
        lines.append(rf"\addlegendimage{{only marks, mark={mark}}}\addlegendentry{{{name}}}")
    return "\n".join([*lines, r"\end{axis}", r"\end{tikzpicture}", ""])


def _plot(style: str, points: Iterable[Sequence[float]]) -> str:
    coordinates = " ".join(f"({100 * x:.2f},{100 * y:.2f})" for x, y in points)
    return rf"\addplot[{style}] coordinates {{{coordinates}}};"


def _setting(result: Any, among: Sequence[Any]) -> tuple[str, ...]:
    """The split and SNR, and whatever else sets results apart."""
    several_trainings = any(each.train_snr != result.train_snr for each in among)
    trained = [f"trained {result.train_snr_text}"] * several_trainings
    shots = [result.shots_text] * any(each.shots for each in among)
    return result.split, f"SNR {result.snr_text}", *trained, *shots


def _tabular(columns: int, *sections: list[str]) -> str:
    body = "\n\\midrule\n".join("\n".join(rows) for rows in sections)
    start = rf"\begin{{tabular}}{{l{'r' * columns}}}"
    return "\n".join([start, r"\toprule", body, r"\bottomrule", r"\end{tabular}", ""])


def _percent(share: float | None, interval: tuple[float, float] | None = None) -> str:
    span = f" ({100 * interval[0]:.1f}--{100 * interval[1]:.1f})" if interval else ""
    return "--" if share is None else f"{100 * share:.1f}{span}"


def _figure(result: Any) -> str:
    if result.accuracy_deviation is not None:
        return rf"{100 * result.accuracy:.1f} $\pm$ {100 * result.accuracy_deviation:.1f}"
    return _percent(result.accuracy, result.interval)


def _row(name: str, figures: list[str]) -> str:
    return " & ".join([name.translate(_ESCAPES), *figures]) + r" \\"
