"""Where the page's marks go, in per cent of each drawing."""

from __future__ import annotations

import json
import time
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np

from rfprint.live.state.overview import Facts
from rfprint.scoring.explanations import decimals

_BAND = 3  # tolerances either side of the enrolled value
_REACH = 12  # and to the edge of a drawing, where whatever lies further is pinned
_COMPARED, _MOST_POINTS = 5, 400


def moment(when: float | str, form: str = "%Y-%m-%d %H:%M") -> str:
    """Unix or ISO time, as local time."""
    time_s = datetime.fromisoformat(when).timestamp() if isinstance(when, str) else when
    return time.strftime(form, time.localtime(time_s))


def compared(comparison: Sequence[Facts]) -> list[Facts]:
    """The features in which a suspect lies furthest out, each on a scale of tolerances."""
    return [
        row
        | {
            "x": 50 + 48 * float(np.clip(off / _REACH, -1, 1)),
            "band": 48 * _BAND / _REACH,
            "outside": abs(off) > _BAND,
            "edges": [
                _number(row["enrolled"] + side * _BAND * row["tolerance"], row) for side in (-1, 1)
            ],
            "measured": _written(row["value"], row),
            "expected": _enrolled(row["enrolled"], row),
        }
        for row in comparison[:_COMPARED]
        for off in [(row["value"] - row["enrolled"]) / row["tolerance"]]
    ]


def trends(features: dict[str, Facts], rows: Sequence[tuple[float, str, str]]) -> list[Facts]:
    """Each enrolled feature's measurements over time, from rows of time, verdict and values."""
    rows = sorted(rows)
    chosen = np.unique(np.linspace(0, len(rows) - 1, min(len(rows), _MOST_POINTS)).astype(int))
    points = [(*rows[at][:2], json.loads(rows[at][2])) for at in chosen]
    drawn = []
    for name, feature in features.items():
        own = [(time_s, word, values[name][0]) for time_s, word, values in points if name in values]
        if not (own and feature["tolerance"]):
            continue
        times_s, words, values = zip(*own, strict=True)
        off = (np.array(values) - feature["value"]) / feature["tolerance"]
        reach = float(np.clip(1.1 * np.abs(off).max(), 1.4 * _BAND, _REACH))
        x = 2 + 96 * (np.array(times_s) - rows[0][0]) / max(rows[-1][0] - rows[0][0], 1e-9)
        y = 50 - 46 * np.clip(off / reach, -1, 1)
        chart: dict[str, Any] = {
            "points": list(zip(x.round(1).tolist(), y.round(1).tolist(), words, strict=True)),
            "band": 46 * _BAND / reach,
            "expected": _enrolled(feature["value"], feature),
            "latest": _written(values[-1], feature),
            "levels": [
                (
                    50 - 46 * side / reach,
                    _number(feature["value"] + side * feature["tolerance"], feature),
                )
                for side in _ticks(reach)
            ],
            "times": _times(rows[0][0], rows[-1][0]),
        }
        drawn.append(feature | chart)
    return drawn


def _ticks(reach: float) -> list[float]:
    """In tolerances: the band's edges, and its middle or the drawing's ends, as there is room."""
    return [_BAND, -_BAND, *([0] if reach < 2.5 * _BAND else [reach, -reach])]


def _times(first_s: float, last_s: float) -> list[str]:
    """The two ends of the time axis and its middle, as finely as they differ."""
    form = "%H:%M:%S" if last_s - first_s < 3600 else "%d %b %H:%M"
    return [moment(each, form) for each in np.linspace(first_s, last_s, 3).tolist()]


def _number(value: float, feature: Facts) -> str:
    return f"{value:,.{decimals(feature['tolerance'])}f}"


def _written(value: float, feature: Facts) -> str:
    return f"{_number(value, feature)} {feature['unit']}".strip()


def _enrolled(value: float, feature: Facts) -> str:
    places = decimals(feature["tolerance"])
    return f"{value:,.{places}f} ± {_written(_BAND * feature['tolerance'], feature)}"
