"""SigMF recordings: a pair of files, a data set under another name, or an archive."""

from __future__ import annotations

import hashlib
import re
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from rfprint.io import sigmf_names
from rfprint.io.archives import open_archive
from rfprint.io.capture import Capture, Segment
from rfprint.io.guards import MAX_METADATA_BYTES, excerpt, first_bytes
from rfprint.io.options import Options
from rfprint.io.sample_types import FORMATS, component_type, format_name
from rfprint.io.sigmf_metadata import ORACLE_NAME, SIMULATED, Metadata
from rfprint.io.storage import Extent, Interleaved, whole_samples
from rfprint.support.errors import RfprintError
from rfprint.support.progress import track

DESCRIPTION = "a SigMF recording"

_DATATYPE = re.compile(r"c(f32|f64|[iu](8|16|32))(_[lb]e)?")
_METADATA_ONLY = re.compile(rb'"core:metadata_only"\s*:\s*true')
_HASH_BLOCK_BYTES = 2**20


def recognizes(path: Path) -> bool:
    """Metadata that says it comes without samples is no capture."""
    if path.suffix.lower() != sigmf_names.META or sigmf_names.pair(path)[1].exists():
        return True
    return not _METADATA_ONLY.search(first_bytes(path))


def open_file(path: Path, options: Options) -> Capture:
    if path.suffix.lower() == sigmf_names.COLLECTION:
        raise RfprintError(
            f"{path}: is a SigMF collection, which only lists recordings; "
            f"give one of them, or their folder"
        )
    metadata, dataset = _locate(path, options)
    extensions = metadata.extensions
    if checksum := metadata.fields.get("core:sha512"):
        modified_ns = dataset.path.stat().st_mtime_ns
        if _sha512(*dataset[:3], modified_ns) != str(checksum).strip().lower():
            raise RfprintError(
                f"{path}: its samples fail their checksum, so are truncated or altered; copy them "
                f"again, or remove core:sha512 from the metadata if the change was meant"
            )
    component = _component(metadata, options)
    channels = metadata.count(metadata.fields, "core:num_channels", 1) or 1
    channel = options.chosen_channel(path, channels)
    headers = [metadata.count(capture, "core:header_bytes") for capture in metadata.captures]
    sample_bytes = (
        dataset.size - sum(headers) - metadata.count(metadata.fields, "core:trailing_bytes")
    )
    count = whole_samples(path, max(sample_bytes, 0), component, channels)
    first = first_index(metadata, count)
    starts = [metadata.count(c, "core:sample_start", first) - first for c in metadata.captures]
    if starts[-1] > count:
        raise RfprintError(
            f"{path}: is truncated: a segment starts at sample {starts[-1]} of {count}; "
            f"copy it again, or drop that entry from 'captures'"
        )
    frame_bytes = 2 * component.itemsize * channels
    offsets = [
        dataset.offset + skipped + start * frame_bytes
        for start, skipped in zip(starts, accumulate(headers), strict=True)
    ]
    runs = ([0, *starts], [dataset.offset, *offsets])
    segments = _segments(metadata, starts, count, options)
    oracle = ORACLE_NAME.match(path.name)
    return Capture(
        path,
        "sigmf",
        Interleaved(dataset.path.absolute(), component, *runs, channels, channel, dataset.scratch),
        segments,
        sample_rate=metadata.sample_rate(options.rate),
        sample_type=format_name(component),
        annotations=() if metadata.is_oracle else metadata.annotations(segments, first),
        simulated=metadata.fields.get(SIMULATED) is True,
        device=oracle[1] if oracle else "",
        session=oracle[2] if oracle else "",
        extensions=extensions,
    )


def _locate(path: Path, options: Options) -> tuple[Metadata, Extent]:
    """A recording's metadata and bytes, given any of its files."""
    if path.name.lower().endswith(sigmf_names.ARCHIVES):
        return _unpack(path, options.variable)
    meta = sigmf_names.metadata_of(path) or sigmf_names.pair(path)[0]
    if meta.is_file():
        metadata = Metadata(meta)
    elif options.format:
        metadata = Metadata(path, b'{"global": {}}')
    else:
        raise RfprintError(
            f"{path}: its metadata, {meta.name}, is missing; put it there, "
            f"or give --format and --rate"
        )
    data = sigmf_names.pair(meta)[1]
    if named := metadata.fields.get("core:dataset"):
        # Only the name counts, so that metadata cannot point outside its folder.
        other = meta.parent / re.split(r"[/\\]", str(named))[-1]
        data = other if other.is_file() or not data.is_file() else data
    if not data.is_file():
        raise RfprintError(
            f"{path}: its samples, {excerpt(data.name, 120)}, are missing; put them beside it"
        )
    return metadata, Extent.after(data)


def _unpack(path: Path, wanted: str | None) -> tuple[Metadata, Extent]:
    """An archive's one recording, or the one named ``wanted``."""
    with open_archive(path) as members:
        names = [name for name in members if name.suffix == sigmf_names.META]
        chosen = [n for n in names if len(names) == 1 or wanted in (n.stem, str(n.with_suffix("")))]
        if len(chosen) != 1:
            raise RfprintError(
                f"{path}: holds {len(names)} recordings; unpack it, or choose one with --variable: "
                + excerpt(", ".join(name.stem for name in names), 200)
            )
        meta = chosen[0]
        with members[meta].open() as file:
            metadata = Metadata(path, file.read(MAX_METADATA_BYTES + 1))
        named = members.get(meta.parent / str(metadata.fields.get("core:dataset")))
        if not (data := named or members.get(meta.with_suffix(sigmf_names.DATA))):
            raise RfprintError(f"{path}: holds metadata but no samples; pack it again")
        return metadata, data.extent()


def first_index(metadata: Metadata, count: int) -> int:
    """The number that the metadata gives to the file's first sample."""
    stated = metadata.count(metadata.captures[0], "core:sample_start", metadata.offset)
    if stated >= count + metadata.offset:  # a later part of a recording, with no core:offset
        return stated
    return metadata.offset if stated >= metadata.offset else 0


def _component(metadata: Metadata, options: Options) -> np.dtype:
    datatype = str(metadata.fields.get("core:datatype")).strip().lower()
    if metadata.is_oracle and datatype.startswith("cf32"):  # so it says, wrongly
        datatype = "cf64"
    if options.format or _DATATYPE.fullmatch(datatype):
        return component_type(options.format or datatype)
    if datatype.startswith("r"):
        raise RfprintError(
            f"{metadata.path}: holds real samples ({excerpt(datatype)}), not IQ; "
            f"record complex samples"
        )
    raise RfprintError(
        f"{metadata.path}: core:datatype {excerpt(datatype)!r} is not a SigMF type; "
        f"give --format {'|'.join(FORMATS)}"
    )


def _segments(
    metadata: Metadata, starts: list[int], count: int, options: Options
) -> tuple[Segment, ...]:
    segments = []
    entries: list[dict[str, Any]] = [{}, *metadata.captures]
    for entry, start, stop in zip(entries, [0, *starts], [*starts, count], strict=True):
        if stop > start:
            frequency = options.frequency or metadata.center_frequency(entry)
            segments.append(Segment(start, stop - start, frequency, metadata.time_s(entry)))
    return tuple(segments) or (Segment(0, 0),)


@lru_cache(maxsize=4096)
def _sha512(path: Path, offset: int, size: int, modified_ns: int) -> str:
    digest = hashlib.sha512()
    with path.open("rb") as file, track(f"Checking {path.name}", size) as advance:
        file.seek(offset)
        for done in range(0, size, _HASH_BLOCK_BYTES):
            digest.update(file.read(min(_HASH_BLOCK_BYTES, size - done)))
            advance(_HASH_BLOCK_BYTES)
    return digest.hexdigest()
