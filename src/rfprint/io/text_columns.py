"""What the columns of a text file mean, and the rate and frequency that it states."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rfprint.io.guards import excerpt
from rfprint.io.options import Options
from rfprint.io.text_layout import COMPLEX, Layout, cells
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError
from rfprint.support.units import parse_hz

_I_WORDS = {"i", "re", "real", "inphase", "idata", "ich"}
_Q_WORDS = {"q", "im", "imag", "imaginary", "quadrature", "quad", "qdata", "qch"}
_TIME_WORDS = {"t", "time", "times", "timestamp", "seconds", "sec", "zeit", "temps", "tiempo"}
_INDEX_WORDS = {"n", "k", "index", "idx", "sample", "samples", "no", "nr", "row"}
_OTHER_WORDS = {"mag", "magnitude", "amplitude", "phase", "angle", "db", "dbm", "freq", "frequency"}
_NEUTRAL_WORDS = {"x", "y", "a", "b", "ch", "channel", "col", "column", "var", "adc", "unit", "v"}
_SECONDS = {"s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "us": 1e-6, "μs": 1e-6, "ns": 1e-9}

_STATED = (
    r"\b(?:{}) ?(?:[(\[](\w[\w/]*)[)\]])?[ :=,;]+"
    r"((?:\d{{1,3}}(?:['\u2019 ]\d{{3}}\b)+|\d)[\d.,]*(?:e[+-]?\d+)?)[ ,;]*({})?"
)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,'\u2019 ])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_UNITS = r"[kmg]?(?:hz|sps|sa?/s)|[kmg]\b"
_RATE = re.compile(_STATED.format(r"samp(?:le|ling)?[ _]?(?:rate|frequency)|fs", _UNITS), re.I)
_FREQUENCY = re.compile(
    _STATED.format(r"cent(?:er|re)[ _]?freq(?:uency)?|fc|^frequency", _UNITS), re.I
)
_COMMA_PAIRS = re.compile(r"( *-?\d+,\d+([eE][+-]?\d+)? *(\n|$))+")
_TIME_CELL = re.compile(r"([-+]?\d*\.?\d+(?:e[-+]?\d+)?) ?([muµμn]?s|sec)\b", re.I)


@dataclass(frozen=True)
class Columns:
    values: tuple[int, ...]  # I and Q, or one complex column
    time: int | None
    certain: bool  # whether the file itself says that these are IQ
    plain: bool  # whether their headings, if any, are such as `ch1` and not such as `temperature`


def choose_columns(path: Path, layout: Layout, rows: Array, options: Options) -> Columns:
    """Find I and Q by heading, else by place. ``rows`` are the first rows' numeric columns."""
    words = [_words(name) for name in layout.names]
    numeric = layout.numeric
    rising = {c for c, values in zip(numeric, rows.real.T, strict=True) if _rises(values)}

    def named(vocabulary: set[str]) -> list[int]:
        return [column for column in numeric if words[column] & vocabulary]

    complexes = [(column,) for column in numeric if layout.kinds[column] == COMPLEX]
    in_phase = [column for column in named(_I_WORDS) if column not in named(_Q_WORDS)]
    quadrature = [column for column in named(_Q_WORDS) if column not in named(_I_WORDS)]
    if len(in_phase) > len(quadrature):  # an index called i
        in_phase = [column for column in in_phase if column not in rising]
    pairs = list(zip(in_phase, quadrature, strict=False))
    choices: list[tuple[int, ...]] = [*(complexes or pairs)]
    if options.variable and ("," in options.variable or not choices):
        choices = [_wanted(path, layout, options.variable)]
    certain = bool(choices)
    if not certain:
        choices = [_by_place(path, layout, rows, named(_TIME_WORDS), rising)]
        if any(words[column] & _OTHER_WORDS for column in choices[0]):
            raise _no_iq(path, layout)
    values = choices[options.chosen_channel(path, len(choices))]
    leading = [
        c for c in numeric if c in rising and c < min(values) and not words[c] & _INDEX_WORDS
    ]
    times = [column for column in named(_TIME_WORDS) if column not in values] or leading
    plain = all(words[column] <= _NEUTRAL_WORDS | {"mv"} for column in values)
    return Columns(values, times[-1] if times else None, certain, plain)


def names_i_and_q(line: str, layout: Layout) -> bool:
    row = [_words(cell) for cell in cells(line, layout.dialect.delimiter)]
    return all(any(words and words <= part for words in row) for part in (_I_WORDS, _Q_WORDS))


def stated_settings(layout: Layout) -> tuple[float | None, float | None]:
    """The sample rate and centre frequency in the lines above the rows."""
    found: list[float | None] = [None, None]
    mark = layout.dialect.delimiter
    # Commas stay, since one may lie within a number that is not quoted.
    rows = (cells(line.lstrip("#%/! "), mark) for line in layout.preamble)
    lines = [("," if mark == "," else " ").join(row) for row in rows]
    for index, pattern in enumerate((_RATE, _FREQUENCY)):
        if match := next(filter(None, map(pattern.search, lines)), None):
            number = match[2].rstrip(",.")
            unit = (match[3] or match[1] or "").lower().replace("sa/", "s/")
            # 2.400 MHz has decimals, while 250.000 Hz, with decimals, would be no radio's.
            scaled = unit.startswith(("k", "m", "g")) and re.fullmatch(r"\d+[.,]\d+", number)
            if not scaled and (grouped := _THOUSANDS.fullmatch(number)):
                number = number.replace(grouped[1], "")
            with suppress(RfprintError):
                found[index] = parse_hz(number.replace(",", ".") + unit)
    return found[0], found[1]


@np.errstate(all="ignore")
def rate_from_times(layout: Layout, rows: Array, column: int | None) -> float | None:
    """The roundest rate that evenly spaced times allow, given how they were rounded.

    With no unit in the cells or the heading they are seconds only if that gives a radio's rate.
    """
    found = [_TIME_CELL.search(layout.dialect.normalized(row)) for row in layout.rows[:1024]]
    times, heading = [float(cell[1]) * _SECONDS[cell[2].casefold()] for cell in found if cell], "s"
    if 2 * len(times) <= len(found):
        if column is None:
            return None
        times, heading = rows[:, layout.numeric.index(column)].real.tolist(), layout.names[column]
    steps = np.diff(times)
    steps = steps[np.isfinite(steps)]
    if not len(steps) or (usual := np.median(steps)) <= 0:
        return None
    even = steps[np.abs(steps - usual) < usual / 3]
    unit_s = next((_SECONDS[word] for word in sorted(_words(heading)) if word in _SECONDS), None)
    if len(even) < 0.9 * len(steps):
        return None
    rate = 1 / (float(even.mean()) * (unit_s or 1))
    if not (0 if unit_s else 1e3) < rate < 1e13:
        return None
    tolerance = rate * (float(np.ptp(even) / even.sum()) + 1e-9)
    rounded = (round(rate, digits - math.floor(math.log10(rate))) for digits in range(10))
    return next((near for near in rounded if abs(near - rate) <= tolerance), rate)


def _by_place(
    path: Path, layout: Layout, rows: Array, times: list[int], rising: set[int]
) -> tuple[int, ...]:
    left = [column for column in layout.numeric if column not in times]
    while len(left) > 2 and (left[0] in rising or len(rows) == 1):
        left.pop(0)
    against_time = len(left) == 2 and len(rows) >= 16 and rising & set(left) == {left[0]}
    # -0,25 and 1,05 are single numbers: no integer is written -0 or 05.
    text = "\n".join(layout.rows)
    one_decimal = _COMMA_PAIRS.fullmatch(text) and re.search(r"-0,|(?<!\d)\d,0\d", text)
    if len(left) < 2 or against_time or one_decimal:
        raise RfprintError(
            f"{path}: holds one column of real values, not IQ; save I and Q as two columns"
        )
    if len(left) > 2:
        raise _no_iq(path, layout)
    return tuple(left)


def _wanted(path: Path, layout: Layout, variable: str) -> tuple[int, ...]:
    by_name = {str(column + 1): column for column in layout.numeric}
    by_name |= {layout.names[column].lower(): column for column in layout.numeric}
    names = [name.strip().lower() for name in variable.split(",")]
    if len(names) != 2 or not by_name.keys() >= set(names):
        raise _no_iq(path, layout)
    return tuple(by_name[name] for name in names)


def _no_iq(path: Path, layout: Layout) -> RfprintError:
    names = ", ".join(layout.names[column] or str(column + 1) for column in layout.numeric)
    return RfprintError(
        f"{path}: cannot tell I and Q among the columns {excerpt(names, 120)}; "
        f"name or number them, as in --variable 2,3"
    )


def _rises(values: Array) -> bool:
    return bool(values[-1] > values[0] and (values[1:] >= values[:-1]).mean() > 0.99)


def _words(heading: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", heading).casefold()
    return set(re.findall(r"[^\W\d_]+", re.sub("in[- _]phase", "inphase", spaced)))
