"""Writing SigMF: whole recordings, and annotations that other programs can show."""

from __future__ import annotations

import hashlib
import json
import math
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

import numpy as np

from rfprint.io import sigmf_names
from rfprint.io.capture import Annotation, Capture, Segment
from rfprint.io.sample_types import component_type, encode
from rfprint.io.sigmf_metadata import ANNOTATION_KEYS, SIMULATED, Metadata, require_parsable
from rfprint.io.sigmf_reader import first_index
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError
from rfprint.support.files import PathLike, replacing
from rfprint.support.progress import track

GENERATOR = "rfprint"

_SIGMF_VERSION = "1.2.0"
_COPY_OF = "rfprint:copy_of"


def write_sigmf(
    path: PathLike,
    samples: Array | Iterable[Array],
    *,
    sample_rate: float | None,
    center_frequency: float | None = None,
    annotations: Iterable[Annotation | Mapping[str, Any]] = (),
    time_s: float | None = None,
    simulated: bool = False,
    format: str = "cf32",
    description: str = "",
    fields: Mapping[str, Any] | None = None,
) -> Path:
    """Write a complex array, or its blocks, as a SigMF pair. Returns the metadata's path.

    ``path`` is either file, or the name that they share. An annotation may be a dict of SigMF
    keys, and ``fields`` are further global keys. Integer formats take ±1 as full scale.
    Only a pair that rfprint wrote is replaced.
    """
    meta, data = sigmf_names.pair(Path(path))
    if meta.exists() or data.exists():
        _written_here(meta)
    stated = {"core:description": description or None, SIMULATED: simulated or None}
    return _write_pair(
        meta,
        [samples] if isinstance(samples, np.ndarray) else samples,
        format,
        {"core:sample_rate": sample_rate, **stated, **(fields or {})},
        [Segment(0, 0, center_frequency, time_s)],
        [_entry(annotation) for annotation in annotations],
    )


def write_annotations(path: PathLike, capture: Capture, annotations: Iterable[Annotation]) -> Path:
    """Write annotations for any capture where inspectrum and IQEngine will show them.

    Where ``path`` names the capture's own SigMF pair, they join its metadata: everything else
    in it is kept, and only annotations from an earlier call are replaced. Any other ``path``
    gets a SigMF copy of the capture. Only an earlier copy of the same samples is replaced.
    """
    meta, data = sigmf_names.pair(Path(path))
    starts = [segment.start for segment in capture.segments]
    half_hz = (capture.sample_rate or 1.0) / 2
    ours = []
    for note in annotations:
        center = capture.segments[bisect_right(starts, note.start) - 1].center_frequency or 0.0
        # Viewers draw nothing for an annotation without edges, so the default is the whole band.
        band = {"core:freq_lower_edge": center - half_hz, "core:freq_upper_edge": center + half_hz}
        ours.append(band | _entry(note) | {"core:generator": GENERATOR})
    if capture.format == "sigmf" and meta.is_file():
        own = sigmf_names.metadata_of(capture.path) or capture.path
        if meta.samefile(own):
            return _add_in_place(meta, capture, ours)
    format = capture.sample_type if capture.sample_type in ("cu8", "cs8", "cs16") else "cf32"
    theirs = [_entry(a) for a in capture.annotations]
    with track(f"Copying {capture.path.name}", None):
        if meta.exists() or data.exists():
            earlier = _written_here(meta)
            checksum = _checksum(capture.blocks(), format)
            if _COPY_OF not in earlier.fields or earlier.fields.get("core:sha512") != checksum:
                raise _another_recording(meta)
            theirs += earlier.entries("annotations")  # which may have been added in a viewer
        kept = {
            _as_json(e, sort_keys=True): e for e in theirs if e.get("core:generator") != GENERATOR
        }
        fields = {
            "core:sample_rate": capture.sample_rate,
            "core:extensions": capture.extensions,
            SIMULATED: capture.simulated or None,
            _COPY_OF: capture.path.name,
        }
        entries = [*kept.values(), *ours]
        return _write_pair(meta, capture.blocks(), format, fields, capture.segments, entries)


def _add_in_place(meta: Path, capture: Capture, ours: list[dict[str, Any]]) -> Path:
    metadata = Metadata(meta)
    first = first_index(metadata, capture.sample_count)
    entries = [e for e in metadata.entries("annotations") if e.get("core:generator") != GENERATOR]
    entries += [e | {"core:sample_start": e["core:sample_start"] + first} for e in ours]
    entries.sort(key=lambda entry: metadata.count(entry, "core:sample_start"))
    metadata.document["annotations"] = entries
    with replacing(meta) as scratch:
        scratch.write_bytes(_serialized(meta, metadata.whole))
    return meta


def _written_here(meta: Path) -> Metadata:
    """The metadata of a pair that rfprint wrote. Any other pair, or half of one, is refused."""
    with suppress(OSError, ValueError):
        metadata = Metadata(meta)
        if metadata.fields.get("core:recorder") == GENERATOR:
            return metadata
    raise _another_recording(meta)


def _another_recording(meta: Path) -> RfprintError:
    return RfprintError(f"{meta}: is another recording, which is kept; choose another name")


def _checksum(blocks: Iterable[Array], format: str, file: IO[bytes] | None = None) -> str:
    """The SHA-512 of the samples as they are stored, while they go to ``file`` if one is given."""
    digest = hashlib.sha512()
    for block in blocks:
        digest.update(stored := encode(block, format).tobytes())
        if file:
            file.write(stored)
    return digest.hexdigest()


def _write_pair(
    path: Path,
    blocks: Iterable[Array],
    format: str,
    fields: Mapping[str, Any],
    segments: Sequence[Segment],
    entries: list[dict[str, Any]],
) -> Path:
    meta, data = sigmf_names.pair(path)
    component = component_type(format)
    order = {"<": "_le", ">": "_be", "|": ""}[component.str[0]]
    with replacing(meta) as meta_scratch, replacing(data) as data_scratch:
        with data_scratch.open("wb") as file:
            checksum = _checksum(blocks, format, file)
        stated: dict[str, Any] = {
            "core:datatype": f"c{component.kind}{8 * component.itemsize}{order}",
            "core:version": _SIGMF_VERSION,
            "core:recorder": GENERATOR,
            "core:sha512": checksum,
        }
        stated = _known(stated | dict(fields))
        stated["core:extensions"] = _extensions(stated, entries)
        document = {
            "global": stated,
            "captures": [_capture_entry(segment) for segment in segments],
            "annotations": sorted(entries, key=lambda entry: entry["core:sample_start"]),
        }
        meta_scratch.write_bytes(_serialized(meta, document))
    return meta


def _extensions(fields: Mapping[str, Any], entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A declaration for each namespace in use, at the version that ``fields`` gives, if any."""
    given = {each.get("name"): each for each in fields.get("core:extensions", ())}
    used = {key.partition(":")[0] for entry in (fields, *entries) for key in entry if ":" in key}
    return [
        {"name": name, "version": given.get(name, {}).get("version", "1.0.0"), "optional": True}
        for name in sorted(used - {"core"})
    ]


def _capture_entry(segment: Segment) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "core:sample_start": segment.start,
        "core:frequency": segment.center_frequency,
    }
    if segment.time_s is not None and math.isfinite(segment.time_s):
        moment = datetime.fromtimestamp(segment.time_s, UTC)
        entry["core:datetime"] = moment.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return _known(entry)


def _entry(annotation: Annotation | Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(annotation, Annotation):
        return _known(annotation)
    core = {key: getattr(annotation, name) for name, key in ANNOTATION_KEYS.items()}
    return _known(
        {key: value for key, value in core.items() if value != ""} | {**annotation.fields}
    )


def _known(entry: Mapping[str, Any]) -> dict[str, Any]:
    """The keys whose values are known: JSON has no NaN, and SigMF no null."""
    return {
        key: value
        for key, value in entry.items()
        if value is not None and (not isinstance(value, float | np.floating) or np.isfinite(value))
    }


def _as_json(value: object, **layout: Any) -> str:
    return json.dumps(value, default=lambda array: array.tolist(), **layout)


def _serialized(meta: Path, document: Mapping[str, Any]) -> bytes:
    text = (_as_json(document, indent=2) + "\n").encode()
    require_parsable(meta, text)  # or it could not be opened again
    return text
