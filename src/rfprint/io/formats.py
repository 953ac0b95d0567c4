"""Choosing a file's reader, and telling captures from what lies beside them."""

import dataclasses
import mimetypes
import re
from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np

from rfprint.bursts import Bursts
from rfprint.io import gnuradio, plausibility, raw, sigmf_names
from rfprint.io.capture import Capture
from rfprint.io.guards import first_bytes, parsing
from rfprint.io.names import stated_in_name
from rfprint.io.options import Options
from rfprint.io.sample_types import component_type
from rfprint.support.errors import RfprintError
from rfprint.support.files import PathLike
from rfprint.support.registry import Registry
from rfprint.support.units import parse_hz

# Each reader is a module with DESCRIPTION and `open_file(path, options)`. One whose suffixes
# other programs use too also has `recognizes(path)`, which keeps their files out of a folder walk.
SUFFIXES: dict[str, tuple[str, ...]] = {
    "sigmf_reader": sigmf_names.SUFFIXES,
    "wav": (".wav", ".wave", ".rf64"),
    "sdrangel": (".sdriq",),
    "urh": (".coco",),
    "matlab_baseband": (".bb",),
    "rohde_schwarz": (".iq.tar",),
    "numpy_files": (".npy", ".npz"),
    "matlab": (".mat",),
    "hdf5": (".h5", ".hdf5", ".hdf"),
    "wisig": (".pkl", ".pickle"),
    "text": (".csv", ".tsv", ".txt", ".asc"),
    "raw": (*raw.TYPED, *raw.UNTYPED),
}
READERS = Registry(
    "format",
    "rfprint.readers",
    {suffix[1:]: f"rfprint.io.{name}" for name in SUFFIXES for suffix in SUFFIXES[name]},
)

# Recordings that have no reader, and would be misread as raw samples.
_UNREAD = {
    ".wv": "a Rohde & Schwarz waveform",
    ".tiq": "a Tektronix IQ file",
    ".r3f": "a Tektronix ADC stream",
    ".siq": "a Tektronix IQ stream",
    ".tdms": "an NI TDMS file",
    ".blue": "an X-Midas BLUE file",
    ".ziq": "a SatDump baseband file",
    ".w64": "a Wave64 file",
}

_DOCUMENT_TYPE = re.compile(r"image/|video/|text/html|application/(pdf|json|msword|vnd\.)")
_HEAD_BYTES = 4096
_KNOWN_SUFFIX = re.compile(
    "|".join(rf"{re.escape(each)}\Z" for own in SUFFIXES.values() for each in own if each)
)
_EXTENSION = re.compile(r"\.[a-z][a-z\d-]{0,15}|\.7z")


class Kind(StrEnum):
    CAPTURE = "capture"  # or a table; `open_input` reads it, or says why it cannot
    COMPANION = "companion"  # is read along with another file
    OTHER = "other"


def read(
    path: PathLike,
    *,
    rate: str | float | None = None,
    frequency: str | float | None = None,
    format: str | None = None,
    channel: int | None = None,
    variable: str | None = None,
) -> Capture:
    """Open a capture without loading it. Options override what the file says.

    ``format`` is the sample type of a raw or SigMF file, ``channel`` counts from 0, and
    ``variable`` names one of a file's several arrays or columns.
    """
    opened = open_input(
        path, rate=rate, frequency=frequency, format=format, channel=channel, variable=variable
    )
    if isinstance(opened, Bursts):
        raise RfprintError(
            f"{path}: holds {len(opened)} separate bursts, not one capture; "
            "identify, verify and rfprint.load read them"
        )
    return opened


def open_input(
    path: PathLike,
    *,
    rate: str | float | None = None,
    frequency: str | float | None = None,
    format: str | None = None,
    channel: int | None = None,
    variable: str | None = None,
    check_type: bool = True,
) -> Capture | Bursts:
    """As :func:`read`, but tables, burst files and public data sets come as ``Bursts``.

    With ``check_type``, a file whose bytes belie the sample type that it states is refused.
    """
    path = Path(path)
    if format is not None:
        component_type(format)
    rate, frequency = (None if value is None else parse_hz(value) for value in (rate, frequency))
    options = Options(rate, frequency, format, channel, variable)
    with parsing(path, "a readable file"):
        if path.name and not path.exists() and (meta := sigmf_names.pair(path)[0]).is_file():
            path = meta  # SigMF's own tools take the name that the pair shares
        _require_content(path)
        reader = _reader(path) or raw
    with parsing(path, reader.DESCRIPTION):
        opened: Capture | Bursts = reader.open_file(path, options)
        if check_type and isinstance(opened, Capture) and format is None:
            _require_plausible(opened)
    stem = path.name[: len(path.name) - len(_suffix(path))]
    if isinstance(opened, Bursts):
        return _completed_table(opened, stem, options)
    if not opened.sample_count:
        raise RfprintError(f"{path}: holds no samples; record or copy it again")
    return _completed_capture(opened, stem).overridden(rate=rate, frequency=frequency)


def classify(path: PathLike) -> Kind:
    """What a file met in a folder is. A capture that cannot be read is still a capture."""
    path = Path(path)
    with parsing(path, "a readable file"):
        broken_link = path.is_symlink() and not path.exists() and _suffix(path)
        if path.name.startswith((".", "~$")) or not (path.is_file() or broken_link):
            return Kind.OTHER
        if _is_companion(path):
            return Kind.COMPANION
        if _suffix(path) in _UNREAD:
            return Kind.CAPTURE
        reader = _reader(path)
        if reader is raw and not _suffix(path):
            return Kind.CAPTURE if _is_binary(path) else Kind.OTHER
        if reader is None or (hasattr(reader, "recognizes") and not reader.recognizes(path)):
            return Kind.OTHER
    return Kind.CAPTURE


def may_hold_samples(path: Path) -> bool:
    """Whether a file that is no capture to :func:`classify` might yet be meant as one."""
    media_type = mimetypes.guess_type(path.name)[0] or ""
    if not path.is_file() or _DOCUMENT_TYPE.match(media_type):
        return False
    head = first_bytes(path, _HEAD_BYTES)
    numeric = sum(map(head.count, b"0123456789+-.,; \t\r\n")) > 0.75 * len(head)
    return (
        len(head) == _HEAD_BYTES
        and b'{"__metadata__"' not in head[:32]
        and (numeric or _is_binary(path))
    )


def _is_companion(path: Path) -> bool:
    if path.suffix == ".hdr":
        return gnuradio.headers_of(path.with_suffix("")) == path
    is_collection = _suffix(path) == sigmf_names.COLLECTION
    return is_collection or raw.is_sidecar(path) or bool(sigmf_names.metadata_of(path))


def _suffix(path: Path) -> str:
    """The extension in lower case. The end of ``capture_433.92M`` is not one."""
    name, suffix = path.name.lower(), path.suffix.lower()
    if known := _KNOWN_SUFFIX.search(name):
        return known[0]
    return suffix if _EXTENSION.fullmatch(suffix) else ""


def _reader(path: Path) -> Any:
    suffix = _suffix(path)[1:]
    if sigmf_names.metadata_of(path):
        return READERS.load("sigmf")
    reader = READERS.load(suffix) if suffix in READERS else None
    if reader in (raw, None) and gnuradio.headers_of(path):
        return gnuradio
    if suffix in ("dat", "data") and not _is_binary(path) and READERS.load("txt").recognizes(path):
        return READERS.load("txt")
    return reader


def _is_binary(path: Path) -> bool:
    """Whether the start has control or stray bytes in a share that no text has."""
    head = first_bytes(path, _HEAD_BYTES).decode(errors="replace")
    return sum(c == "\ufffd" or not (c.isprintable() or c.isspace()) for c in head) > len(head) / 8


def _require_content(path: Path) -> None:
    size = path.stat().st_size
    if not path.is_file():
        raise RfprintError(f"{path}: is not a plain file; give the name of one capture")
    if kind := _UNREAD.get(_suffix(path)):
        raise RfprintError(
            f"{path}: is {kind}, which rfprint does not read; export it as WAV, MATLAB or CSV"
        )
    if not size:
        raise RfprintError(f"{path}: is empty; record or copy it again")
    if first_bytes(path, 32).startswith(b"version https://git-lfs"):
        raise RfprintError(f"{path}: is a Git LFS pointer; fetch the file with 'git lfs pull'")


def _require_plausible(capture: Capture) -> None:
    """Names and SigMF metadata are written by people, where a header is the recorder's own."""
    if capture.format not in ("sigmf", "coco", capture.sample_type):
        return
    if likelier := plausibility.likelier_type(capture, plausibility.CERTAIN):
        raise RfprintError(
            f"{capture.path}: says that it holds {capture.sample_type} samples, but its bytes "
            f"look like {likelier}; give --format {likelier}, "
            f"or --format {capture.sample_type} to insist"
        )


def _completed_capture(capture: Capture, stem: str) -> Capture:
    """Fill in from the file's name what its contents leave unsaid."""
    named = stated_in_name(stem, from_sdr=capture.format in ("wav", "coco", capture.sample_type))
    segments = list(capture.segments)
    if all(segment.center_frequency is None for segment in segments):
        segments = [dataclasses.replace(s, center_frequency=named.frequency) for s in segments]
    if capture.time_s is None:
        segments[0] = dataclasses.replace(segments[0], time_s=named.time_s)
    rate = capture.sample_rate or named.rate
    return dataclasses.replace(capture, segments=tuple(segments), sample_rate=rate)


def _completed_table(bursts: Bursts, stem: str, options: Options) -> Bursts:
    named = stated_in_name(stem, from_sdr=False)
    columns: dict[str, Any] = {}
    for column, given, in_name in (
        ("sample_rate", options.rate, named.rate),
        ("center_frequency", options.frequency, named.frequency),
    ):
        own = getattr(bursts, column)
        columns[column] = given or np.where(np.isnan(own), in_name or np.nan, own)
    # What a burst file measured in hertz was measured in cycles a sample.
    stretch = np.nan_to_num(columns["sample_rate"] / bursts.sample_rate, nan=1.0)
    return bursts.replace(
        carrier_hz=bursts.carrier_hz * stretch,
        bandwidth_hz=bursts.bandwidth_hz * stretch,
        **columns,
    )
