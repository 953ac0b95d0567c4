"""How a text file of numbers is laid out: its separator, its first row and its column names."""

from __future__ import annotations

import csv
import re
from collections import Counter
from dataclasses import dataclass

DELIMITERS = (",", ";", "\t", "|", None)  # None is any white space
_PROBED_LINES = 100
_LONGEST_WORDS = 2**16  # characters; the parser takes no cell of twice as many

# A spreadsheet's error, such as #N/A, #DIV/0! or #NV, is a damaged sample and no comment.
CELL_ERROR = re.compile(r"#(N/?[ABDV]\b|[^\sa-z,;#]+[!?]|#+[,;\t][-\d#])")
# The name of a setting begins with a letter, and stands for no number.
_NAME = re.compile(r"(?!(n/?a|null|none|err:\d+|.*[ ~<>][-+]?[\d.,]+\W*)$)[(\[<]?[^\W\d_]", re.I)
_UNIT = re.compile(r"[(\[]?([munµμ]?(s|v)|sec(onds?)?|volts?|counts?|lsb|a\.?u\.?|-|)[)\]]?", re.I)
_COMMENT = re.compile(r"\s*(#|%|//|!|;+\s*[^\d\s;.+-]|[\s,;|\"]*$)")
_WRAPPERS = str.maketrans("−\u00a0", "- ", "\"'[]")
_BRACKETED_ROW = re.compile(r"^ *\(([^()\n]*)\) *$", re.MULTILINE)  # C++'s (re,im)
_QUOTED_DECIMAL_COMMA = re.compile(r'"([-+ \d]+),(\d[^",\n]*)"')
_IMAGINARY = re.compile(r"[\d.]\*?[ij](?!\w)")
_SPACED_SIGN = re.compile(r"(?<=[\d.]) *([+-]) *(?=-?[\d.]+(?:[eE][+-]?\d+)?j)")
_UNSIGNED = r"((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|nan|inf(inity)?)"
_NUMBER = re.compile(rf"[+-]?{_UNSIGNED}(j|[+-]{_UNSIGNED}?j)?", re.I | re.ASCII)
_TEXT, _EMPTY, REAL, COMPLEX = "t", " ", "r", "c"


def is_comment(line: str) -> bool:
    """Whether a line is a comment, blank, or a spreadsheet's empty row."""
    return bool(_COMMENT.match(line)) and not CELL_ERROR.match(line.lstrip())


def cells(line: str, delimiter: str | None) -> list[str]:
    """A line of words as a spreadsheet shows it: no quotes, and any white space as one blank."""
    if delimiter is None:  # "time (s)" is one heading
        line = " ".join(re.sub(r"\s+(?=[(\[])", "", line).split())
    (row,) = csv.reader([line[:_LONGEST_WORDS]], delimiter=delimiter or " ", skipinitialspace=True)
    return [" ".join(cell.split()).strip("'") for cell in row]


@dataclass(frozen=True)
class Dialect:
    delimiter: str | None
    has_imaginary: bool

    def normalized(self, text: str) -> str:
        """The same rows with plain numbers: decimal points, no quotes or brackets, ``a+bj``."""
        if self.delimiter != ",":
            text = text.replace(",", ".")
        elif '"' in text:
            text = _QUOTED_DECIMAL_COMMA.sub(r"\1.\2", text)
        if not text.isascii() or any(wrapper in text for wrapper in "\"'[]"):
            text = text.translate(_WRAPPERS)
        if self.has_imaginary:
            text = text.replace("i", "j").replace("*j", "j").replace("(", "").replace(")", "")
            text = (_SPACED_SIGN.sub(r"\1", text) if " " in text else text).replace("+-", "-")
        elif "(" in text:  # around one real number they may mean a minus, and so are left
            text = _BRACKETED_ROW.sub(r"\1", text)
        return text

    def kinds(self, line: str) -> str:
        """A letter for each field of a line. Real and complex values may share a column."""
        fields = self.normalized(line.partition("#")[0]).split(self.delimiter)
        return "".join(map(_kind, fields)).rstrip()


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    kinds: str  # of each column
    preamble: list[str]  # the lines before the first row
    rows: list[str]  # the first rows

    @property
    def numeric(self) -> list[int]:
        return [column for column, kind in enumerate(self.kinds) if kind in (REAL, COMPLEX)]

    @property
    def names(self) -> list[str]:
        """Each column's heading, joined with a row of units under it; empty if there is none."""
        names = [""] * len(self.kinds)
        above = [line for line in self.preamble if line.strip(" ,;|\t") and not self.is_row(line)]
        for line in (line.lstrip("#%/! ") for line in above[:-3:-1]):
            row = cells(line, self.dialect.delimiter or ("," if "," in line else None))
            is_setting = len(row) == 2 and _NAME.match(row[0]) and row[1][:1].isdigit()
            if is_setting or len(row) < len(names) or any(row[len(names) :]):
                break
            names = [f"{name} {unit}".strip() for name, unit in zip(row, names, strict=False)]
            if not all(map(_UNIT.fullmatch, row)):
                break
        return names

    def fits(self, line: str) -> bool:
        return _shape(self.dialect.kinds(line)) == _shape(self.kinds)

    def is_row(self, line: str) -> bool:
        """Whether a line is meant as a row, sound or not: it has numbers, and names no setting."""
        shape = _shape(self.dialect.kinds(line))
        if is_comment(line) or len(shape) > len(self.kinds) or line.strip() == ",0,1":
            return False  # the last is pandas' heading for unnamed columns
        named = _NAME.match(cells(line, self.dialect.delimiter)[0])
        return bool(CELL_ERROR.match(line)) or shape.count(REAL) >= (2 if named else 1)


def find_layout(lines: list[str]) -> Layout | None:
    """The layout that explains most of a file's first ``lines``, or None if they hold no rows."""
    probed = [line for line in lines[-10 * _PROBED_LINES :] if not is_comment(line)]
    probed = probed[-_PROBED_LINES:]
    imaginary = 2 * sum(bool(_IMAGINARY.search(line)) for line in probed) >= min(len(probed), 4)
    best: tuple[float, Dialect, str] | None = None
    for delimiter in DELIMITERS:
        dialect = Dialect(delimiter, imaginary)
        kinds = [dialect.kinds(line) for line in probed]
        for shape, count in Counter(map(_shape, kinds)).items():
            score = count / (1 + shape.count(_TEXT) + shape.count(_EMPTY) / 8)
            alike = [k for k in kinds if _shape(k) == shape]
            merged = "".join(min(column) for column in zip(*alike, strict=True))  # complex wins
            if shape.count(REAL) == 1 and COMPLEX not in merged:
                score *= 0.2 if _TEXT in shape else 0.6
            if REAL in shape and (best is None or score > best[0]):
                best = score, dialect, merged
    if best is None:
        return None
    _, dialect, columns = best
    fits = Layout(dialect, columns, [], []).fits
    first = next(i for i, line in enumerate(lines) if not is_comment(line) and fits(line))
    rows = [line for line in lines[first : first + 4096] if not is_comment(line)]
    return Layout(dialect, columns, lines[:first], rows)


def _shape(kinds: str) -> str:
    return kinds.replace(COMPLEX, REAL)


def _kind(field: str) -> str:
    if not _NUMBER.fullmatch(field := field.strip()):
        return _TEXT if field else _EMPTY
    return COMPLEX if field.endswith("j") else REAL
