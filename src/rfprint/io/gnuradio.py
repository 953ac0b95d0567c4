"""GNU Radio's File Meta Sink: a header before each run of samples, or all of them in ``NAME.hdr``.

A header is two serialised PMT dictionaries. The first has a fixed size, and holds ``strt`` (the
size of both), ``bytes`` (of the run), ``type``, ``cplx``, ``size``, ``rx_rate`` and ``rx_time``.
The second holds the stream's other tags, such as ``rx_freq``.
"""

import dataclasses
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from rfprint.io.capture import Capture, Segment, one_rate
from rfprint.io.guards import MAX_HEADER_BYTES, first_bytes
from rfprint.io.options import Options
from rfprint.io.sample_types import component_type, sample_size
from rfprint.io.storage import Interleaved
from rfprint.support.errors import RfprintError

DESCRIPTION = "a GNU Radio file with metadata"

_FIXED_BYTES = 149
_TYPES = {0: "cs8", 1: "cs16", 2: "cs32", 5: "cf32", 6: "cf64"}
# By PMT's tag: int32, double, uint64, a tuple of whole seconds and their fraction, int64.
_NUMBERS = {3: ">i", 4: ">d", 11: ">Q", 12: ">5xQxd", 13: ">q"}
_EARLIEST_UNIX_TIME_S = 1e9  # a radio whose clock was never set counts from zero
_CLOCK_PRECISION_S = 1e-6


def headers_of(path: Path) -> Path | None:
    """The file that holds the headers of the samples in ``path``, if they have any."""
    for candidate in (path, Path(f"{path}.hdr")):
        with suppress(OSError):  # it is absent, or its name would be too long
            if candidate.is_file() and _is_header(first_bytes(candidate, _FIXED_BYTES)):
                return candidate
    return None


def open_file(path: Path, options: Options) -> Capture:
    runs = list(_runs(path, headers_of(path) or path))
    first = runs[0][0]
    sample_type = _TYPES[_value(first, "type")]
    if not _value(first, "cplx"):
        raise RfprintError(f"{path}: holds real samples, not IQ; record complex samples")
    options.chosen_channel(path, 1)
    runs = [run for run in runs if run[2]] or runs
    rate = one_rate(path, (_value(header, "rx_rate") for header, _, _ in runs)) or 0.0
    segments: list[Segment] = []
    starts, start, due_s = [], 0, 0.0
    for header, _, size in runs:
        count, time_s = size // sample_size(sample_type), _value(header, "rx_time")
        frequency = _value(header, "rx_freq")
        # A new header also comes with every tag, and every million samples.
        unbroken = time_s < due_s + _CLOCK_PRECISION_S
        if segments and unbroken and segments[-1].center_frequency == frequency:
            segments[-1] = dataclasses.replace(segments[-1], count=segments[-1].count + count)
        else:
            unix_s = time_s if time_s > _EARLIEST_UNIX_TIME_S else None
            segments.append(Segment(start, count, frequency, unix_s))
        starts.append(start)
        start, due_s = start + count, time_s + count / rate
    offsets = [offset for _, offset, _ in runs]
    source = Interleaved(path.absolute(), component_type(sample_type), starts, offsets)
    return Capture(path, "gnuradio", source, tuple(segments), rate, sample_type)


def _runs(path: Path, headers: Path) -> Iterator[tuple[bytes, int, int]]:
    """Each header, with the offset and size of its samples in ``path``."""
    inline, offset, end = headers == path, 0, path.stat().st_size
    with headers.open("rb") as file:
        following = file.read(_FIXED_BYTES)
        while header := following:
            if not (
                _is_header(header) and _FIXED_BYTES < _value(header, "strt") < MAX_HEADER_BYTES
            ):
                raise ValueError("a header is cut or out of place")
            header += file.read(_value(header, "strt") - _FIXED_BYTES)
            size = _value(header, "bytes")
            if inline:
                offset = file.tell()
                file.seek(offset + size)
            following = file.read(_FIXED_BYTES)
            if not size and not _is_header(following):  # its writer was killed before counting
                size, following = end - offset, b""
            if offset + size > end:
                raise ValueError("it is truncated")
            yield header, offset, size
            offset += size


def _is_header(head: bytes) -> bool:
    return head[1:4] == b"\x07\x02\x00" and b"\x07rx_rate" in head


def _value(header: bytes, key: str) -> Any:
    """What follows the symbol ``key``: a number, a truth value, or None if it is absent."""
    _, found, rest = header.partition(struct.pack(">BH", 2, len(key)) + key.encode())
    if found and rest[0] in _NUMBERS:
        return sum(struct.unpack_from(_NUMBERS[rest[0]], rest, 1))
    return rest[0] == 0 if found else None
