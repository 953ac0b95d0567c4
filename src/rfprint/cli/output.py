"""Tables and JSON on standard output. A user's text is shown as text, never obeyed."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rfprint.support.json_values import json_value
from rfprint.support.units import format_si

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

_VERDICT_STYLES = {
    "known": "green",
    "match": "green",
    "unknown": "bold red",
    "mismatch": "bold red",
    "unproven": "yellow",
    "poor": "yellow",
    "ok": "green",
    "warning": "yellow",
    "bad": "bold red",
    "unclaimed": "dim",
    "proven": "green",
    "silent": "yellow",
    "alarm": "bold red",
}
_UNWRAPPED_WIDTH = 1000
_STRICT_JSON = json.JSONEncoder(allow_nan=False)


def plain(value: object) -> str:
    """One line of text, with control characters spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))


def console(*, stderr: bool = False) -> Console:
    """A console that reads no markup, and wraps lines only in a terminal."""
    from rich.console import Console

    class Unguarded(Console):
        def on_broken_pipe(self) -> None:  # Rich would exit with 1, which means a mismatch
            raise BrokenPipeError

    wraps = (sys.stderr if stderr else sys.stdout).isatty()
    return Unguarded(
        stderr=stderr,
        markup=False,
        emoji=False,
        highlight=False,
        width=None if wraps else _UNWRAPPED_WIDTH,
    )


def say(message: str, *, stderr: bool = False) -> None:
    """Print one line."""
    print(plain(message), file=sys.stderr if stderr else sys.stdout, flush=True)


def print_json(value: Any) -> None:
    """Print one flushed line of strict JSON, in which unknown numbers are null."""
    print_json_lines([json_value(value)])


def print_json_lines(values: Iterable[Any]) -> None:
    """A line for each of ``values``, which strict JSON must be able to hold as they are."""
    sys.stdout.write("".join(f"{_STRICT_JSON.encode(value)}\n" for value in values))
    sys.stdout.flush()


def make_table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], *, narrow: bool = False
) -> Table:
    """A table of plain cells. A header that starts with ``>`` aligns its column to the right."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(
        box=box.SIMPLE_HEAD,
        show_header=any(headers),
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
    )
    cells = [
        [cell if isinstance(cell, Text) else Text(_cell(cell)) for cell in row] for row in rows
    ]
    for index, header in enumerate(headers):
        numeric, name = header.startswith(">"), plain(header.removeprefix(">"))
        # A number is never folded: its heading wraps between words, and text gives way.
        widths = [*map(len, name.split()), *(row[index].cell_len for row in cells)]
        table.add_column(
            Text(name),
            justify="right" if numeric else "left",
            overflow="fold",
            width=max(widths, default=0) if numeric and narrow else None,
        )
    for row in cells:
        table.add_row(*row)
    return table


def print_table(
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    title: str | None = None,
    stderr: bool = False,
) -> None:
    shown = console(stderr=stderr)
    if title:
        shown.print(plain(title), style="bold")
    rows = list(rows)
    table = make_table(headers, rows)
    unbounded = shown.options.update_width(_UNWRAPPED_WIDTH)
    if shown.is_terminal and shown.measure(table, options=unbounded).maximum > shown.width:
        table = make_table(headers, rows, narrow=True)
    shown.print(table, "")


def print_facts(facts: Mapping[str, object], *, title: str | None = None) -> None:
    """Print names beside their values."""
    if facts:
        rows = [(name.replace("_", " "), value) for name, value in facts.items()]
        print_table(["", ""], rows, title=title)


def print_grouping(groups: Mapping[str, Mapping[str, int]], *, stderr: bool = False) -> None:
    """Print each device's sessions and bursts, from ``dataset.grouping``."""
    rows = [
        (device or "(none)", sum(sessions.values()), len(sessions), _sessions(sessions))
        for device, sessions in groups.items()
    ]
    print_table(["device", ">bursts", ">sessions", "session (bursts)"], rows, stderr=stderr)


def verdict_cell(verdict: str) -> Text:
    from rich.text import Text

    return Text(verdict, _VERDICT_STYLES.get(verdict, ""))


def number(value: float | None, spec: str = ".1f") -> str:
    """A number for a table, or a dash when it is not known."""
    return "-" if value is None or not math.isfinite(value) else format(value, spec)


def quantity(value: float | None, unit: str) -> str:
    return "unknown" if value is None or not math.isfinite(value) else format_si(value, unit)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _sessions(sessions: Mapping[str, int], shown: int = 3) -> str:
    listed = [f"{name} ({count})" for name, count in sessions.items()]
    return ", ".join(listed if len(listed) <= shown + 1 else [*listed[:shown], "..."])


def _cell(value: object) -> str:
    if isinstance(value, float):
        return number(value, ".6g")
    if isinstance(value, Mapping):
        return ", ".join(f"{plain(name)} {_cell(each)}" for name, each in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_cell, value))
    return "-" if value is None else plain(value)
