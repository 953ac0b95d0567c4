"""rfprint's own HDF5 file of bursts, which keeps every column and so each burst's origin.

docs/files.md has the schema. A column that a file lacks takes its default.
"""

from __future__ import annotations

import dataclasses
import io
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from rfprint.bursts import COLUMNS, Bursts, FrontEnd, joined_fields, with_fields
from rfprint.io.guards import lost_samples
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError
from rfprint.support.files import FileKind, PathLike, replacing

FORMAT_VERSION = 3
VERSION_ATTRIBUTE = "rfprint_bursts_version"

_TEXT_COLUMNS = [name for name, (dtype, _) in COLUMNS.items() if dtype is object]
_PENDING_SAMPLES = 2**20  # gathered before a write, since each write has a fixed cost
_PENDING_PARTS = 1024


def _is_burst_file(path: Path) -> bool:
    import h5py

    with h5py.File(path, "r") as file:
        return VERSION_ATTRIBUTE in file.attrs


BURST_FILE = FileKind("a burst file", _is_burst_file)


def write_bursts(bursts: Bursts | Iterable[Bursts], path: PathLike) -> int:
    """Write bursts, or a stream of them in bounded memory, and return how many there were.

    Only a burst file is replaced, and it stays until the last burst is written.
    """
    import h5py

    with (
        replacing(path, BURST_FILE) as scratch,
        _FailingLate(scratch, "w+") as stream,
        h5py.File(stream, "w", libver=("v110", "v110")) as file,
    ):
        writer = _Writer(file)
        for part in [bursts] if isinstance(bursts, Bursts) else bursts:
            writer.add(part)
            if stream.failure:
                raise stream.failure
        return writer.finish()


def read_bursts(path: Path, attributes: Any, arrays: dict[str, Any]) -> Bursts:
    """The bursts of an open file, given its attributes and its data sets by path."""
    version = int(attributes[VERSION_ATTRIBUTE])
    if not 1 <= version <= FORMAT_VERSION:
        raise RfprintError(
            f"{path}: is a burst file of version {version}, and this rfprint reads up to "
            f"{FORMAT_VERSION}; upgrade rfprint, or extract the bursts again"
        )
    if sum(array.nbytes for array in arrays.values()) > path.stat().st_size:
        raise ValueError("it claims more data than it holds")
    # Later versions only added columns and fields, so the earlier need no step of their own.
    columns = {name: arrays[key][()] for name in COLUMNS if (key := f"columns/{name}") in arrays}
    for name in columns.keys() & _TEXT_COLUMNS:
        names = [text.decode(errors="surrogateescape") for text in arrays[f"names/{name}"][()]]
        columns[name] = np.array(names, object)[columns[name]]
    front_end = FrontEnd(**json.loads(attributes["front_end"]))
    try:
        bursts = Bursts.from_flat(
            arrays["samples"][()], arrays["size"][()], front_end=front_end, **columns
        )
    except RfprintError as error:
        raise ValueError(str(error)) from error
    if not (np.abs(bursts.start) < 2**31).all() or (bursts.sample_rate <= 0).any():
        raise ValueError("a start or a sample rate is out of range")
    step = bursts.decimation
    if ((step < 1) | ((step > 1) & (bursts.size * step.astype(float) > 2**26))).any():
        raise ValueError("a decimation is out of range")
    if len(lost_samples(path, bursts.samples)):
        raise ValueError("a sample is not finite")
    return bursts


class _FailingLate(io.FileIO):
    """Keeps a failure back until it is closed, as HDF5 crashes once a write of its has failed."""

    failure: BaseException | None = None

    def write(self, data: Any) -> int:
        left = memoryview(data).cast("B")
        with self._keeping_failure():
            while left:
                left = left[super().write(left) :]
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        with self._keeping_failure():
            super().truncate(size)
        return size or 0

    def __exit__(self, *error: Any) -> None:
        self.close()
        if self.failure:
            raise self.failure

    @contextmanager
    def _keeping_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:  # an interruption too
            self.failure = self.failure or error


class _Writer:
    def __init__(self, file: Any) -> None:
        self.file = file
        self.front_end: FrontEnd | None = None
        self.pending: list[Bursts] = []
        self.pending_samples = 0
        self.codes: dict[str, dict[str, int]] = {name: {} for name in _TEXT_COLUMNS}

    def add(self, part: Bursts) -> None:
        if self.front_end is None or not (self.pending or "size" in self.file):
            self.front_end = part.front_end
        if not len(part):
            return
        if part.front_end.signal != self.front_end.signal:
            raise RfprintError("a burst file holds one kind of signal; set --signal")
        self.pending.append(part.compact())
        self.pending_samples += int(part.size.sum())
        if self.pending_samples >= _PENDING_SAMPLES or len(self.pending) >= _PENDING_PARTS:
            self._flush()

    def finish(self) -> int:
        self._flush()
        for name, codes in self.codes.items():
            names = [text.encode(errors="surrogateescape") for text in codes]
            self.file.create_dataset(f"names/{name}", data=np.array([*names, b""]), fletcher32=True)
        settings = dataclasses.asdict(self.front_end or FrontEnd())
        self.file.attrs["front_end"] = np.bytes_(json.dumps(settings, default=float))
        self.file.attrs[VERSION_ATTRIBUTE] = FORMAT_VERSION
        return len(self.file["size"])

    def _flush(self) -> None:
        bursts = Bursts.concatenate(self.pending)
        self.pending, self.pending_samples = [], 0
        self._append("samples", bursts.samples, chunk=2**14)
        self._append("size", bursts.size)
        before = len(self.file["size"]) - len(bursts)
        for name, values in bursts.columns.items():
            if name in self.codes:
                codes = self.codes[name]
                values = np.array([codes.setdefault(str(v), len(codes)) for v in values], np.uint32)
            if name == "measured":
                self._append_records(f"columns/{name}", values, before=before)
            else:
                self._append(f"columns/{name}", values)

    def _append_records(self, name: str, records: Array, *, before: int) -> None:
        """HDF5 has no record without fields, and a later burst may bring new ones."""
        stored = self.file.get(name, np.zeros(before, []))
        fields = joined_fields(stored.dtype, records.dtype)
        if fields != stored.dtype:
            earlier = with_fields(stored[()], fields)
            self.file.pop(name, None)
            self._append(name, earlier)
        if fields.names:
            self._append(name, with_fields(records, fields))

    def _append(self, name: str, values: Array, chunk: int = 2**10) -> None:
        if name not in self.file:
            self.file.create_dataset(
                name, (0,), values.dtype, maxshape=(None,), chunks=(chunk,), fletcher32=True
            )
        stored = self.file[name]
        stored.resize((len(stored) + len(values),))
        stored[len(stored) - len(values) :] = values
