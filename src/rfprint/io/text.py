"""Text files of samples. They are parsed once, in pieces, into a scratch file."""

import re
import warnings
from bisect import bisect_left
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
from rfprint.io.text_layout import CELL_ERROR, COMPLEX, REAL, Layout, find_layout, is_comment
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError
from rfprint.support.progress import track

DESCRIPTION = "UTF-8 text"

_Footer = tuple[int, str] | None  # its first line, and that line's number
_PIECE_CHARACTERS = 2**21
_MAX_COLUMNS = 64
_DUMP_LINES = 1024
_FOOTER = re.compile(r"[\s\"]*(?!nan\b|inf)(?:[^\W\d]|[-=*`]{3})", re.I)
_GROUPED_DIGITS = re.compile(r"(?<![\d.])[1-9]\d{0,2}\.\d{3}(?![\d.])")
# Dumps of one word a line, and how to make IQ of each.
_DUMPS = {
    r"[\da-f]{8}": "hexadecimal words, as openofdm writes; if I is the upper half of each, "
    "convert it with 'xxd -r -p FILE OUT.bin' and give --format ci16_be",
    r"\d{1,5}": "one column of unsigned values, not IQ; if it is openwifi's, save "
    "numpy.loadtxt(FILE, 'u2').view('i2').reshape(-1, 4)[:, :2] less its timestamp rows as .npy",
}


@np.errstate(all="ignore")
def recognizes(path: Path) -> bool:
    """Whether this is IQ, and not notes or a table of something else."""
    head = _head(path)
    if smorffi.find_header(head) or _dump(head):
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
    if columns.certain or (len(rows) >= 16 and columns.plain):
        return len(rows) > 1
    # Under other headings, only many rows that swing about zero by like amounts.
    values = rows[np.isfinite(rows).all(1)][:, [*map(layout.numeric.index, columns.values)]]
    if len(values) < 256:
        return False
    spread = values.std(0)
    return bool((np.abs(values.mean(0)) < spread).all() and spread.max() < 3 * spread.min())


def open_file(path: Path, options: Options) -> Capture | Bursts:
    head = _head(path)
    if header := smorffi.find_header(head):
        with _open(path) as file:
            return smorffi.read_table(path, file, *header)
    if dump := _dump(head):
        raise RfprintError(f"{path}: holds {dump}")
    layout = _checked_layout(path, head)
    first_rows = _parse("\n".join(filter(layout.fits, layout.rows)), layout)
    columns = text_columns.choose_columns(path, layout, first_rows, options)
    rate, frequency = text_columns.stated_settings(layout)
    rate = rate or text_columns.rate_from_times(layout, first_rows, columns.time)
    scratch = Scratch(path, (part.tobytes() for part in _samples(path, layout, columns.values)))
    source = Interleaved(scratch.path, np.dtype(np.float32), scratch=scratch)
    segment = Segment(0, scratch.path.stat().st_size // 8, frequency)
    return Capture(path, "text", source, (segment,), sample_rate=rate)


def _open(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", errors="replace")


def _head(path: Path) -> str:
    """The file's first whole lines."""
    with _open(path) as file:
        head = file.read(MAX_HEADER_BYTES)
        return head.rpartition("\n")[0] if file.read(1) else head


def _dump(head: str) -> str | None:
    matching = (word for word in _DUMPS if re.match(rf"(?:{word}\n){{{_DUMP_LINES}}}", head, re.I))
    return _DUMPS.get(next(matching, ""))


def _checked_layout(path: Path, head: str) -> Layout:
    layout = find_layout(head.split("\n"))
    if layout is None:
        raise RfprintError(
            f"{path}: has no rows of numbers near its start; "
            f"save it as UTF-8 text with I and Q on each line"
        )
    remedy = "save one sample a line, or the bursts as an .npz table"
    require_within(path, "values a line", len(layout.numeric), _MAX_COLUMNS, remedy)
    headed = False  # by a line that names I and Q, under which no setting is expected
    for number, line in enumerate(layout.preamble, 1):
        last = number == len(layout.preamble)
        under_heading = headed and not is_comment(line) and REAL in layout.dialect.kinds(line)
        if CELL_ERROR.match(line) or under_heading or (last and layout.is_row(line)):
            raise _bad_line(path, number, line)
        headed |= text_columns.names_i_and_q(line, layout)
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
            # Where hundreds are whole and nothing lies between 0 and 1, 1.234 may well be 1,234.
            size = np.abs(rows.real[np.isfinite(rows)])
            split, large = size % 1 > 0, size >= 100
            doubtful = split.any() and large.any() and not split[large | (size < 1)].any()
            if doubtful and (grouped := _GROUPED_DIGITS.search(layout.dialect.normalized(text))):
                raise RfprintError(
                    f"{path}: the mark in {grouped[0]} may be for decimals or for thousands; "
                    f"save the numbers without thousands separators"
                )
            yield from_pairs(rows.real) if len(chosen) == 2 else rows[:, 0].astype(np.complex64)
            line_number += text.count("\n")
            advance(len(text))


def _parse(text: str, layout: Layout) -> Array:
    """The numeric columns of ``text``, as (rows, columns)."""
    fields = layout.dialect.normalized(layout.rows[0]).partition("#")[0]
    every = len(layout.numeric) == len(fields.split(layout.dialect.delimiter))
    with warnings.catch_warnings(action="ignore"):  # on text with no rows
        rows = np.loadtxt(
            layout.dialect.normalized(text).split("\n"),
            np.complex128 if COMPLEX in layout.kinds else np.float64,
            delimiter=layout.dialect.delimiter,
            usecols=None if every else layout.numeric,  # without it, ragged rows are noticed
            ndmin=2,
        )
    return rows.reshape(len(rows), len(layout.numeric))  # which fails if their number has changed


def _sound_rows(text: str, layout: Layout, chosen: list[int]) -> Array | None:
    """The chosen columns, or None if any line is not a row of numbers."""
    try:
        rows = _parse(text, layout)[:, chosen]
    except ValueError:
        return None
    absurd = (np.abs(rows[np.isfinite(rows)]) > MAX_SAMPLE_VALUE).any()
    return None if absurd or CELL_ERROR.search(text) else rows


def _careful_rows(
    path: Path, text: str, layout: Layout, chosen: list[int], first_number: int, footer: _Footer
) -> tuple[Array, _Footer]:
    """Rows among comments and repeated headings, and the first line of words that follows them."""
    headings = set(layout.preamble)
    kept = []
    for number, line in enumerate(text.split("\n"), first_number):
        if is_comment(line) or line.lstrip("\ufeff") in headings:
            continue
        if _FOOTER.match(line) and not (layout.fits(line) or layout.is_row(line)):
            footer = footer or (number, line)
        elif footer:
            raise _bad_line(path, *footer)
        else:
            kept.append((number, line.rstrip(" ,;\t")))

    def parsed(count: int) -> Array | None:
        return _sound_rows("\n".join(line for _, line in kept[:count]), layout, chosen)

    if (rows := parsed(len(kept))) is not None:
        return rows, footer
    first_bad = bisect_left(range(len(kept)), True, key=lambda last: parsed(last + 1) is None)
    raise _bad_line(path, *kept[first_bad])


def _bad_line(path: Path, number: int, line: str) -> RfprintError:
    return RfprintError(
        f"{path}: line {number}, {excerpt(line)!r}, is not a row of numbers like the "
        f"others; correct it, or start it with #"
    )
