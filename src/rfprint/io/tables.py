"""Rows that someone else cut, checked and labelled as ``Bursts``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rfprint.bursts import COLUMNS, Bursts, FrontEnd
from rfprint.io.guards import MAX_BURST_SAMPLES, lost_samples, require_within
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError
from rfprint.support.progress import log

MIN_BURST_SAMPLES = 8


def make_table(
    path: Path, rows: Array | Sequence[Array], *, signal: str | None = None, **columns: Any
) -> Bursts:
    """Hold complex ``rows``. A column is one value, or one a row in any shape and type."""
    if not len(rows):
        raise RfprintError(f"{path}: holds no bursts; save it again")
    sizes = [rows.shape[1]] if isinstance(rows, np.ndarray) else [len(row) for row in rows]
    require_burst_length(path, min(sizes), max(sizes))
    checked = {name: _column(path, name, values, len(rows)) for name, values in columns.items()}
    with np.errstate(all="ignore"):
        bursts = Bursts.from_rows(
            rows,
            front_end=FrontEnd(signal=signal),
            file=str(path),
            position=np.arange(len(rows)),
            tabular=True,
            **checked,
        )
    lost = np.unique(
        np.searchsorted(bursts.offset, lost_samples(path, bursts.samples), "right") - 1
    )
    if len(lost) == len(bursts):
        raise RfprintError(f"{path}: every burst has a NaN or an infinity; pad with zeros instead")
    if len(lost):
        log.warning(
            "%s: left out %d of %d bursts, which are not finite.", path, len(lost), len(rows)
        )
        return bursts[np.delete(np.arange(len(rows)), lost)].compact()
    return bursts


def require_burst_length(path: Path, shortest: int, longest: int) -> None:
    require_within(path, "samples a burst", longest, MAX_BURST_SAMPLES, "save rows as captures")
    if shortest < MIN_BURST_SAMPLES:
        raise RfprintError(
            f"{path}: has rows of {shortest} samples, too short for bursts; transpose the table, "
            f"or give --channel if its columns are channels"
        )


def _column(path: Path, name: str, values: Any, count: int) -> Array:
    values = np.asarray(values).reshape(-1)
    if len(values) not in (1, count):
        raise RfprintError(
            f"{path}: has {len(values)} values of {name} for {count} bursts; give one, or one each"
        )
    if COLUMNS[name][0] is object:
        values = np.array([_label(value) for value in values.tolist()], object)
    elif name in ("sample_rate", "center_frequency"):
        values = hertz(path, name, values)
    return np.broadcast_to(values, count).copy()


def hertz(path: Path, name: str, values: Array) -> Array:
    """Stored rates or frequencies as floats, with NaN for zero, which writers use for unknown."""
    if values.dtype.kind not in "iuf" or (values < 0).any() or np.isinf(values).any():
        option = "--rate" if name == "sample_rate" else "--frequency"
        raise RfprintError(f"{path}: its {name} is not a positive number; give {option}")
    return np.where(values == 0, np.nan, values.astype(np.float64))


def _label(value: object) -> str:
    """Device 3 is "3", whether it was stored as an integer, a float or bytes."""
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    if isinstance(value, float) and (value.is_integer() or np.isnan(value)):
        return "" if np.isnan(value) else str(int(value))
    return str(value).strip()
