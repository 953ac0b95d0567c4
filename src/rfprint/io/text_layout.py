"""How a text file of numbers is laid out: its separator, its first row and its column names."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass

_DELIMITERS = (",", ";", "\t", "|", None)  # None is any white space
_PROBED_LINES = 100

# A spreadsheet's error, such as #N/A, #DIV/0! or #NV, is a damaged sample and no comment.
CELL_ERROR = re.compile(r"#(N/?[ABDV]\b|[^\sa-z,;#]+[!?]|#+[,;\t][-\d#])")
# A first cell that stands for a number, where the name of a setting would hold a word.
_FAILED_NUMBER = re.compile(r"[\W_]*|n/?a|null|none|err:\d+|(.*[ ~<>])?[-+]?[\d.,]+\W*", re.I)
_COMMENT = re.compile(r"\s*(#|%|//|!|;+\s*[^\d\s;.+-]|[\s,;|\"]*$)")
_WRAPPERS = str.maketrans("−\u00a0", "- ", "\"'[]")
_BRACKETED_ROW = re.compile(r"^ *\(([^()\n]*)\) *$", re.MULTILINE)  # C++'s (re,im)
_QUOTED_DECIMAL_COMMA = re.compile(r'"([-+ \d]+),(\d[^",\n]*)"')
_IMAGINARY = re.compile(r"[\d.]\*?[ij](?!\w)")
_SPACED_SIGN = re.compile(r"(?<=[\d.]) *([+-]) *(?=-?[\d.]+(?:[eE][+-]?\d+)?j)")
_TEXT, _EMPTY, REAL, COMPLEX = "t", " ", "r", "c"


def is_comment(line: str) -> bool:
    """Whether a line is a comment, blank, or a spreadsheet's empty row."""
    return bool(_COMMENT.match(line)) and not CELL_ERROR.match(line.lstrip())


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
        headings: list[list[str]] = []
        above = [line for line in self.preamble if line.strip() and not self.is_damaged_row(line)]
        for line in above[:-3:-1]:
            fields = self._fields(line.lstrip("#%/! "))
            if len(fields) != len(self.kinds):
                break
            headings.insert(0, fields)
            if not all(_UNIT.fullmatch(field) for field in fields):
                break
        return [" ".join(parts) for parts in zip(*headings, strict=True)] or [""] * len(self.kinds)

    def fits(self, line: str) -> bool:
        return _shape(self.dialect.kinds(line)) == _shape(self.kinds)

    def is_damaged_row(self, line: str) -> bool:
        """Whether a line above the rows is more like one of them than like a heading."""
        shape = _shape(self.dialect.kinds(line)).ljust(len(self.kinds))
        if is_comment(line) or len(shape) > len(self.kinds) or line.strip() == ",0,1":
            return False  # the last is pandas' heading for unnamed columns
        starts_alike = (
            shape[0] == REAL and self.dialect.delimiter and self.dialect.delimiter in line
        )
        return bool(starts_alike) or shape.count(REAL) >= 2 or self.lacks_first_number(line)

    def lacks_first_number(self, line: str) -> bool:
        first, *others = self._fields(line) or [""]
        rest_fits = self.fits((self.dialect.delimiter or " ").join(["0", *others]))
        return bool(CELL_ERROR.match(first) or (rest_fits and _FAILED_NUMBER.fullmatch(first)))

    def _fields(self, line: str) -> list[str]:
        if self.dialect.delimiter is None:
            line = re.sub(r"\s+(?=[(\[])", "", line)  # "time (s)" is one heading
            line = line.replace(",", " ")
        fields = [field.strip(" \"'") for field in line.split(self.dialect.delimiter)]
        while len(fields) > len(self.kinds) and not fields[-1]:
            fields.pop()
        return fields


_UNIT = re.compile(r"[(\[]?([munµμ]?(s|v)|sec(onds?)?|volts?|counts?|lsb|a\.?u\.?|-|)[)\]]?", re.I)


def find_layout(lines: list[str]) -> Layout | None:
    """The layout that explains most of a file's first ``lines``, or None if they hold no rows."""
    probed = [line for line in lines[-10 * _PROBED_LINES :] if not is_comment(line)]
    probed = probed[-_PROBED_LINES:]
    imaginary = 2 * sum(bool(_IMAGINARY.search(line)) for line in probed) >= min(len(probed), 4)
    best: tuple[float, Dialect, str] | None = None
    for delimiter in _DELIMITERS:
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
    layout = Layout(dialect, columns, [], [])
    first = next(i for i, line in enumerate(lines) if not is_comment(line) and layout.fits(line))
    rows = [line for line in lines[first : first + 4096] if not is_comment(line)]
    return Layout(dialect, columns, lines[:first], rows)


def _shape(kinds: str) -> str:
    return kinds.replace(COMPLEX, REAL)


def _kind(field: str) -> str:
    field = field.strip()
    if not field:
        return _EMPTY
    try:
        complex(field)
    except ValueError:
        return _TEXT
    if "_" in field or "(" in field or field.lower() == "j" or not field.isascii():
        return _TEXT
    return COMPLEX if field.endswith("j") else REAL
