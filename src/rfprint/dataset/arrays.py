"""Bursts from a plain array, as public data sets and other toolkits hold them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rfprint.bursts import Bursts, FrontEnd
from rfprint.receiver import synchronized
from rfprint.support.checks import as_rows
from rfprint.support.errors import RfprintError
from rfprint.support.units import parse_hz

if TYPE_CHECKING:
    from typing_extensions import TypeIs

    from rfprint.support.arrays import Array

ARRAY_OPTIONS = ("labels", "rate", "sessions", "receivers", "signal", "frequency")


def is_array(source: object) -> TypeIs[Array]:
    return hasattr(source, "__array__")


def from_array(
    rows: Any,
    *,
    labels: Any = None,
    rate: float | str | None = None,
    sessions: Any = None,
    receivers: Any = None,
    signal: str | None = None,
    frequency: float | str | None = None,
) -> Bursts:
    """Synchronised bursts from what :meth:`Bursts.from_rows` takes, with one label a row."""
    if labels is None or rate is None:
        raise RfprintError("an array needs labels=, one for each row, and its sample rate as rate=")
    columns = {"device": labels, "sample_rate": parse_hz(rate)}
    if sessions is not None:
        columns["session"] = sessions
    if receivers is not None:
        columns["receiver"] = receivers
    if frequency is not None:
        columns["center_frequency"] = parse_hz(frequency)
    bursts = Bursts.from_rows(rows, front_end=FrontEnd(signal), **columns)
    as_rows(bursts.samples)  # refuses NaN
    return synchronized(bursts)
