"""Text files of samples. They are parsed once, in pieces, into a scratch file."""

import re
import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np

from rfprint.bursts import Bursts
from rfprint.io import smorffi, text_columns
from rfprint.io.capture import Capture, Segment
from rfprint.io.guards import MAX_HEADER_BYTES, MAX_SAMPLE_VALUE, excerpt, require_within
from rfprint.io.options import Options
from rfprint.io.sample_types import from_pairs
from rfprint.io.storage import Interleaved, Scratch
from rfprint.io.text_layout import CELL_ERROR, COMPLEX, Layout, find_layout, is_comment
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError
from rfprint.support.progress import track

DESCRIPTION = "UTF-8 text"

_PIECE_CHARACTERS = 2**21
_MAX_COLUMNS = 64
_DUMP_LINES = 1024
_FOOTER = re.compile(r"[\s\"]*(?!nan\b|inf)(?:[^\W\d]|[-=*]{3})", re.I)
_GROUPED_DIGITS = re.compile(r"(?<![\d.])[1-9]\d{0,2}\.\d{3}(?![\d.])")
# Dumps of one word a line, and how to make IQ of each.
_DUMPS = {
    r"[\da-f]{8}": "hexadecimal words, as openofdm writes; if I is the upper half of each, "
    "convert it with 'xxd -r -p FILE OUT.bin' and give --format ci16_be",
    r"\d{1,5}": "one column of unsigned values, not IQ; if it is openwifi's, save "
    "numpy.loadtxt(FILE, 'u2').view('i2').reshape(-1, 4)[:, :2] less its timestamp rows as .npy",
}


def recognizes(path: Path) -> bool:
    """Whether this is IQ, and not notes or a table of something else."""
    head = _head(path)
    if smorffi.has_header(head) or _dump(head):
        return True
    layout = find_layout(head.split("\n"))
    if layout is None or len(layout.numeric) > _MAX_COLUMNS:
        return layout is not None and COMPLEX in layout.kinds
    fitting = [line for line in layout.rows[:512] if layout.fits(line)]
    if 2 * len(fitting) < len(layout.rows[:512]):
        return False
    try:
        rows = _parse("\n".join(fitting), layout)
        columns = text_columns.choose_columns(path, layout, rows, Options(channel=0))
    except ValueError:
        return False
    if columns.certain or (len(rows) >= 16 and text_columns.has_plain_headings(layout, columns)):
        return len(rows) > 1
    # Under other headings, only many rows that swing about zero by like amounts.
    rows = rows[np.isfinite(rows).all(1)]
    values = rows[:, [layout.numeric.index(column) for column in columns.values]]
    if len(rows) < 256:
        return False
    with np.errstate(all="ignore"):
        spread = values.std(0)
        swings = (np.abs(values.mean(0)) < spread).all() and spread.max() < 3 * spread.min()
    return bool(swings)


def open_file(path: Path, options: Options) -> Capture | Bursts:
    head = _head(path)
    if smorffi.has_header(head):
        return smorffi.read_table(path)
    if dump := _dump(head):
        raise RfprintError(f"{path}: holds {dump}")
    layout = _checked_layout(path, head)
    first_rows = _parse("\n".join(filter(layout.fits, layout.rows)), layout)
    columns = text_columns.choose_columns(path, layout, first_rows, options)
    rate, frequency = text_columns.stated_settings(layout)
    with np.errstate(all="ignore"):
        if rate is None and (times_s := text_columns.times_with_units(layout)) is not None:
            rate = text_columns.rate_from_times(times_s, "s")
        elif rate is None and columns.time is not None:
            times = first_rows[:, layout.numeric.index(columns.time)].real
            rate = text_columns.rate_from_times(times, layout.names[columns.time])
    scratch = Scratch(path, (part.tobytes() for part in _samples(path, layout, columns.values)))
    return Capture(
        path,
        "text",
        Interleaved(scratch.path, np.dtype(np.float32), scratch=scratch),
        (Segment(0, scratch.path.stat().st_size // 8, frequency),),
        sample_rate=rate,
    )


def _open(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", errors="replace")


def _head(path: Path) -> str:
    """The file's first whole lines."""
    with _open(path) as file:
        head = file.read(MAX_HEADER_BYTES)
        return head.rpartition("\n")[0] if file.read(1) else head


def _dump(head: str) -> str | None:
    lines = head.split("\n", _DUMP_LINES)[:-1]
    for word, description in _DUMPS.items():
        if len(lines) == _DUMP_LINES and all(re.fullmatch(word, line, re.I) for line in lines):
            return description
    return None


def _checked_layout(path: Path, head: str) -> Layout:
    layout = find_layout(head.split("\n"))
    if layout is None:
        raise RfprintError(
            f"{path}: has no rows of numbers near its start; "
            f"save it as UTF-8 text with I and Q on each line"
        )
    remedy = "save one sample a line, or the bursts as an .npz table"
    require_within(path, "values a line", len(layout.numeric), _MAX_COLUMNS, remedy)
    for number, line in enumerate(layout.preamble, 1):
        if CELL_ERROR.match(line) or (
            number == len(layout.preamble) and layout.is_damaged_row(line)
        ):
            raise _bad_line(path, number, line)
    rows = layout.dialect.normalized("\n".join(layout.rows))
    grouped = _GROUPED_DIGITS.findall(rows)
    if grouped and len(grouped) == rows.count(".") and re.search(r"(?<![\d.])\d{3}(?![\d.])", rows):
        raise RfprintError(
            f"{path}: the mark in {grouped[0]} may be for decimals or for thousands; "
            f"save the numbers without thousands separators"
        )
    return layout


def _samples(path: Path, layout: Layout, columns: tuple[int, ...]) -> Iterator[Array]:
    chosen = [layout.numeric.index(column) for column in columns]
    with _open(path) as file, track(f"Reading {path.name}", path.stat().st_size) as advance:
        line_number = 1 + sum(1 for _ in islice(file, len(layout.preamble)))
        footer = None
        while text := file.read(_PIECE_CHARACTERS):
            rest = file.readline(MAX_HEADER_BYTES + 1)
            require_within(
                path, "or more characters in a line", len(rest), MAX_HEADER_BYTES, "split it"
            )
            text += rest
            rows = None if footer else _sound_rows(text, layout, chosen)
            if rows is None:
                rows, footer = _careful_rows(path, text, layout, chosen, line_number, footer)
            yield from_pairs(rows) if len(chosen) == 2 else rows[:, 0].astype(np.complex64)
            line_number += text.count("\n")
            advance(len(text))


def _parse(text: str, layout: Layout) -> Array:
    """The numeric columns of ``text``, as (rows, columns)."""
    every = len(layout.numeric) == len(layout.kinds) and not layout.rows[0].rstrip(" ").endswith(
        layout.dialect.delimiter or "\n"
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # on text with no rows
        rows = np.loadtxt(
            layout.dialect.normalized(text).split("\n"),
            np.complex128 if COMPLEX in layout.kinds else np.float64,
            delimiter=layout.dialect.delimiter,
            usecols=None if every else layout.numeric,  # without it, ragged rows are noticed
            ndmin=2,
        )
    if len(rows) and rows.shape[1] != len(layout.numeric):
        raise ValueError("the number of columns changes")
    return rows.reshape(-1, len(layout.numeric))


def _sound_rows(text: str, layout: Layout, chosen: list[int]) -> Array | None:
    """The chosen columns, or None if any line is not a row of numbers."""
    if CELL_ERROR.search(text):
        return None
    try:
        rows = _parse(text, layout)[:, chosen]
    except ValueError:
        return None
    if (np.abs(rows[np.isfinite(rows)]) > MAX_SAMPLE_VALUE).any():
        return None
    return rows.real if len(chosen) == 2 else rows


def _careful_rows(
    path: Path,
    text: str,
    layout: Layout,
    chosen: list[int],
    first_number: int,
    footer: tuple[int, str] | None,
) -> tuple[Array, tuple[int, str] | None]:
    """Rows among comments and repeated headings, and the first line of words that follows them."""
    headings = set(layout.preamble)
    kept = []
    for number, line in enumerate(text.split("\n"), first_number):
        if is_comment(line) or line.lstrip("\ufeff") in headings:
            continue
        if _FOOTER.match(line) and not (layout.fits(line) or layout.lacks_first_number(line)):
            footer = footer or (number, line)
        elif footer:
            raise _bad_line(path, *footer)
        else:
            kept.append((number, line.rstrip(" ,;\t")))
    rows = _sound_rows("\n".join(line for _, line in kept), layout, chosen)
    if rows is not None:
        return rows, footer
    while len(kept) > 1:
        half = kept[: len(kept) // 2]
        sound = _sound_rows("\n".join(line for _, line in half), layout, chosen) is not None
        kept = kept[len(half) :] if sound else half
    raise _bad_line(path, *kept[0])


def _bad_line(path: Path, number: int, line: str) -> RfprintError:
    return RfprintError(
        f"{path}: line {number}, {excerpt(line)!r}, is not a row of numbers like the "
        f"others; correct it, or start it with #"
    )
