"""Results as a LaTeX table, with a row for each method and a column for each setting."""

from collections.abc import Sequence
from typing import Any

_ESCAPES = str.maketrans(
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    # After the end of a row, these would be read as its options.
    | {"[": "{[}", "*": "{*}", "\n": " ", "\r": " "}
)


def latex_table(results: Sequence[Any]) -> str:
    """Accuracy in per cent with its 95% interval, or with its deviation over repeated seeds."""
    columns: dict[tuple[str, ...], dict[str, str]] = {}
    several_trainings = len({result.train_snr for result in results}) > 1
    controls: dict[str, None] = {}
    for result in results:
        heading = (result.split, f"SNR {result.snr_text}", f"trained {result.train_snr_text}")
        column = columns.setdefault(heading[: 2 + several_trainings], {})
        column[result.label] = _figure(result)
        baselines = {f"{name} alone": share for name, share in result.controls.items()}
        for name, share in (baselines | {"chance": result.chance}).items():
            column[name], controls[name] = f"{100 * share:.1f}", None

    def rows(names: Any) -> list[str]:
        return [_row(name, [each.get(name, "--") for each in columns.values()]) for name in names]

    headings = [[text.translate(_ESCAPES) for text in line] for line in zip(*columns, strict=True)]
    corners = ["Accuracy (%)", "simulated" * results[0].simulated, ""]
    lines = [rf"\begin{{tabular}}{{l{'r' * len(columns)}}}", r"\toprule"]
    lines += [*map(_row, corners, headings), r"\midrule"]
    lines += [*rows(dict.fromkeys(result.label for result in results)), r"\midrule"]
    return "\n".join([*lines, *rows(controls), r"\bottomrule", r"\end{tabular}", ""])


def _figure(result: Any) -> str:
    if result.accuracy is None:
        return "--"
    if result.accuracy_deviation is not None:
        return rf"{100 * result.accuracy:.1f} $\pm$ {100 * result.accuracy_deviation:.1f}"
    low, high = result.interval
    return f"{100 * result.accuracy:.1f} ({100 * low:.1f}--{100 * high:.1f})"


def _row(name: str, figures: list[str]) -> str:
    return " & ".join([name.translate(_ESCAPES), *figures]) + r" \\"
