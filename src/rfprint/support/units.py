"""Quantities as people type and read them."""

import math
import re

from rfprint.support.errors import RfprintError

_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}
_QUANTITY = re.compile(r"(\d+\.?\d*|\.\d+)(e[+-]?\d+)? ?([kmg]?)(hz|sps|s/s)?", re.IGNORECASE)


def parse_hz(value: str | float) -> float:
    """Read a positive rate or frequency such as ``20M``, ``433.92MHz`` or ``2.4e6``."""
    if isinstance(value, str):
        match = _QUANTITY.fullmatch(value.strip())
        hertz = float(match[1] + (match[2] or "")) * _PREFIXES[match[3].lower()] if match else 0.0
    else:
        hertz = float(value)
    if not 0 < hertz < math.inf:
        raise RfprintError(
            f"{value!r} is not a positive rate or frequency; write it as 20M or 250k"
        )
    return round(hertz, 6)


def format_duration(seconds: float) -> str:
    """Write a span of time in the largest unit of which it has two: ``90 s``, ``3 h``."""
    for scale, unit in ((86_400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * scale:
            return f"{seconds / scale:.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"


def format_si(value: float, unit: str) -> str:
    """Write a quantity with its prefix: ``format_si(2.4e6, "S/s")`` is ``2.4 MS/s``."""
    for scale, prefix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= scale:
            return f"{value / scale:.6g} {prefix}{unit}"
    return f"{value:.6g} {unit}"
