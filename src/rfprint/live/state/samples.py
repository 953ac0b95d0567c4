"""The transmissions that are kept of each emitter, and their stored form."""

from __future__ import annotations

import io
import json
import sqlite3
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rfprint.bursts import COLUMNS, Bursts, FrontEnd


class Sample(NamedTuple):
    """One transmission, with the samples of some of its repeats."""

    number: int  # its `transmission`
    at_s: float  # on the monitor's clock
    bursts: Bursts


Samples = Mapping[tuple[str, int], Sample]  # by emitter and number


def packed(bursts: Bursts) -> bytes:
    """Three arrays in NumPy's format: the front end, a record for each burst, and the samples."""
    columns = {
        name: column.astype(str) if column.dtype == object else column
        for name, column in (bursts.columns | {"size": bursts.size}).items()
        if column.dtype.names != ()
    }
    records = np.empty(len(bursts), [(name, column.dtype) for name, column in columns.items()])
    for name, column in columns.items():
        records[name] = column
    front_end, stream = np.array(json.dumps(vars(bursts.front_end), default=float)), io.BytesIO()
    for array in (front_end, records, bursts.compact().samples):
        np.save(stream, array, allow_pickle=False)
    return stream.getvalue()


def unpacked(stored: bytes) -> Bursts:
    stream = io.BytesIO(stored)
    try:
        front_end, records, samples = (np.load(stream, allow_pickle=False) for _ in range(3))
        columns: dict[str, Any] = {n: records[n] for n in records.dtype.names if n in COLUMNS}
        settings = FrontEnd(**json.loads(front_end.item()))
        return Bursts.from_flat(samples, records["size"], front_end=settings, **columns)
    except (EOFError, TypeError, ValueError) as error:
        raise sqlite3.DatabaseError("an emitter's bursts are damaged") from error


def read_samples(database: sqlite3.Connection, only: str | None = None) -> dict[str, list[Sample]]:
    """Each emitter's, oldest first."""
    query = """SELECT emitter, transmission, clock_s, bursts FROM samples
        WHERE emitter = coalesce(?, emitter) ORDER BY clock_s"""
    found = defaultdict(list)
    for emitter, number, at_s, stored in database.execute(query, [only]):
        found[emitter].append(Sample(number, at_s, unpacked(stored)))
    return found
