"""Bursts from files or a live source, set aside on disk until all have been heard."""

from __future__ import annotations

import tempfile
import weakref
from collections.abc import Iterable

import numpy as np

from rfprint.bursts import Bursts
from rfprint.emitters.measuring import batches
from rfprint.support.arrays import Array


class Spool:
    """Every burst's columns in memory, and its samples in a file that has no name."""

    def __init__(self, parts: Iterable[Bursts]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        columns, sizes = [], [np.empty(0, np.int64)]
        for part in parts:
            self._file.write(part.compact().samples.data)
            columns.append(part.without_samples())
            sizes.append(part.size)
        self._file.flush()
        self.columns = Bursts.concatenate(columns)
        self.sizes = np.concatenate(sizes)
        self._offset = np.cumsum(self.sizes) - self.sizes

    def read(self, rows: Array) -> Bursts:
        """These bursts, with their samples."""
        stored, size = np.memmap(self._file, np.complex64, "r"), self.sizes[rows]
        pieces = [stored[at : at + n] for at, n in zip(self._offset[rows], size, strict=True)]
        chosen = self.columns[rows]
        return Bursts.from_flat(
            np.concatenate(pieces), size, front_end=chosen.front_end, **chosen.columns
        )

    def batches(self, rows: Array) -> list[Array]:
        """The rows in order, in runs small enough to read at once."""
        return [rows[own] for own in batches(self.sizes[rows], np.arange(len(rows)))]
