"""WAV with I and Q as two channels, including RF64 and KiwiSDR's many data chunks."""

from __future__ import annotations

import io
import re
import struct
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import IO

import numpy as np
import soundfile

from rfprint.io.capture import Capture, Segment, Source
from rfprint.io.guards import MAX_HEADER_BYTES
from rfprint.io.options import Options
from rfprint.io.plausibility import CERTAIN, likelier_type
from rfprint.io.sample_types import component_type, from_pairs
from rfprint.io.storage import Interleaved
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError
from rfprint.support.progress import log

DESCRIPTION = "a WAV file"

_TYPES = {"PCM_U8": "cu8", "PCM_16": "cs16", "PCM_32": "cs32", "FLOAT": "cf32", "DOUBLE": "cf64"}
_CHUNK = struct.Struct("<4sI")
_AUXI = struct.Struct("<HH2xHHHHH16xI")  # start time without its weekday, stop time, frequency
_XML_NUMBER = re.compile(r'(\w+)="(\d+(?:\.\d+)?)"')
_OPEN_ENDED = (0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000, 2**64 - 1)  # left by writers that cannot go back


@dataclass
class _Chunks:
    """Where the samples lie. libsndfile knows of one data chunk, and hides truncation."""

    offsets: list[int] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    center_frequency: float | None = None
    time_s: float | None = None
    encoding: bytes = b""  # the fmt chunk

    def plain_file(self, samples: bytes = b"") -> io.BytesIO:
        """An ordinary file of the same encoding, since libsndfile will not open a KiwiSDR's."""
        body = b"WAVE" + _CHUNK.pack(b"fmt ", len(self.encoding)) + self.encoding
        body += _CHUNK.pack(b"data", len(samples)) + samples
        return io.BytesIO(_CHUNK.pack(b"RIFF", len(body)) + body)

    @property
    def frame_bytes(self) -> int:
        return int.from_bytes(self.encoding[12:14], "little")


def open_file(path: Path, options: Options) -> Capture:
    chunks = _walk(path)
    info = soundfile.info(chunks.plain_file())
    if info.channels % 2:
        raise RfprintError(
            f"{path}: holds {info.channels} real channel(s), not I and Q; "
            f"record the baseband as a two-channel WAV"
        )
    channels = info.channels // 2
    channel = options.chosen_channel(path, channels)
    # A killed writer may stop within a sample.
    starts = [0, *accumulate(size // chunks.frame_bytes for size in chunks.sizes)]
    segments = (Segment(0, starts.pop(), chunks.center_frequency, chunks.time_s),)
    source: Source
    if info.subtype == "PCM_24" and len(starts) == 1:
        source = partial(_decoded, path.absolute(), chunks, channel)
        return Capture(path, "wav", source, segments, float(info.samplerate))
    if not (sample_type := _TYPES.get(info.subtype)):
        raise RfprintError(f"{path}: its {info.subtype} samples cannot be read; save as 16-bit")
    component = component_type(sample_type)
    if chunks.frame_bytes != info.channels * component.itemsize:
        raise ValueError("its sample size is inconsistent")
    source = Interleaved(path.absolute(), component, starts, chunks.offsets, channels, channel)
    capture = Capture(path, "wav", source, segments, float(info.samplerate), sample_type)
    if sample_type == "cu8" and likelier_type(capture, CERTAIN) == "cs8":
        log.info("%s: holds signed bytes, as HackRF's tools write, and is read so.", path)
        signed = replace(source, component=component_type("cs8"))
        return replace(capture, source=signed, sample_type="cs8")
    return capture


def _decoded(path: Path, chunks: _Chunks, channel: int, start: int, count: int) -> Array:
    with path.open("rb") as file:
        file.seek(chunks.offsets[0] + start * chunks.frame_bytes)
        stored = file.read(count * chunks.frame_bytes)
    frames, _ = soundfile.read(chunks.plain_file(stored), dtype="float32")
    return from_pairs(np.reshape(frames, (count, -1, 2))[:, channel])


def _walk(path: Path) -> _Chunks:
    chunks, end, long_size, is_kiwi = _Chunks(), path.stat().st_size, None, False
    with path.open("rb") as file:
        magic, riff_size = _CHUNK.unpack_from(file.read(12))
        if magic not in (b"RIFF", b"RF64", b"BW64"):
            raise ValueError("it has no RIFF header")
        while (offset := file.tell() + _CHUNK.size) <= end:
            name, size = _CHUNK.unpack(file.read(_CHUNK.size))
            if not _is_chunk_name(name):
                break  # padding
            if name == b"ds64":
                riff_size, long_size = struct.unpack("<QQ", file.read(16))
            elif name == b"fmt ":
                chunks.encoding = file.read(min(size, 256))
            elif name == b"auxi" and size >= _AUXI.size:
                _read_auxi(file.read(min(size, MAX_HEADER_BYTES)), chunks)
            elif name == b"data":
                size = size if long_size is None else long_size
                if not is_kiwi and _runs_to_end(file, size, _CHUNK.size + riff_size, end):
                    size = end - offset
                if size > end - offset:
                    raise RfprintError(
                        f"{path}: is truncated: {offset + size - end} bytes of its samples are "
                        f"missing; copy it again"
                    )
                chunks.offsets.append(offset)
                chunks.sizes.append(size)
            is_kiwi |= name == b"kiwi"
            file.seek(offset + size + size % 2)
        if is_kiwi and (file.tell() != end or name != b"data" or _CHUNK.size + riff_size > end):
            raise RfprintError(
                f"{path}: is truncated or damaged near byte {min(offset, end)}, so this KiwiSDR "
                f"recording cannot be read whole; copy it again"
            )
    return chunks


def _is_chunk_name(name: bytes) -> bool:
    return name.replace(b" ", b"").replace(b"_", b"").isalnum()


def _runs_to_end(file: IO[bytes], size: int, riff_end: int, end: int) -> bool:
    """Whether the size of the data that starts here was never filled in, is stale, or wrapped."""
    stop = file.tell() + size + size % 2
    if size in _OPEN_ENDED or stop >= end:
        return size in _OPEN_ENDED
    file.seek(stop)
    name, length = _CHUNK.unpack(file.read(_CHUNK.size).ljust(_CHUNK.size, b"\0"))
    if (_is_chunk_name(name) and stop + length <= end) or name.startswith((b"ID3", b"TAG")):
        return False
    # What the RIFF size covers beyond the data is padding.
    return not size or riff_end <= stop or end - stop >= 2**32


def _read_auxi(body: bytes, chunks: _Chunks) -> None:
    """SpectraVue's chunk, which SDR#, HDSDR and SDRuno write too, or SDR Console's XML."""
    if stated := dict(_XML_NUMBER.findall(body.decode("utf-16-le", errors="replace"))):
        chunks.center_frequency = float(stated.get("RadioCenterFreq", 0)) or None
        chunks.time_s = float(stated.get("UTCSeconds", 0)) or None
        return
    year, month, day, hour, minute, second, millisecond, frequency = _AUXI.unpack_from(body)
    with suppress(ValueError):
        began = datetime(year, month, day, hour, minute, second, 1000 * millisecond, tzinfo=UTC)
        chunks.time_s, chunks.center_frequency = began.timestamp(), float(frequency) or None
