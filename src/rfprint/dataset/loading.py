"""Reading paths as bursts: with their devices and sessions, into a file, or as a bare stream."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Unpack

import numpy as np

from rfprint import io
from rfprint.bursts import Bursts
from rfprint.dataset.annotations import annotated_bursts, annotation_labels, labelled_annotations
from rfprint.dataset.devices import Naming, no_bursts
from rfprint.dataset.marking import META, marked_paths, write_marks
from rfprint.dataset.neighbours import own_bursts
from rfprint.dataset.reader import InputOptions, Reader
from rfprint.dataset.sessions import assign_sessions
from rfprint.io.formats import SUFFIXES
from rfprint.support.errors import RfprintError
from rfprint.support.files import PathLike
from rfprint.support.progress import log, track


def load(
    paths: PathLike | Sequence[PathLike],
    *,
    label_by: str | None = None,
    device: str | None = None,
    labelled: bool = True,
    **options: Unpack[InputOptions],
) -> Bursts:
    """All the bursts in captures, folders, tables and burst files, with devices and sessions.

    Devices are named by ``label_by``: ``folder`` (``DEVICE/[SESSION/]captures``, or a table's own
    column), ``sender`` (the address that a burst bears) or ``annotation`` (SigMF labels). The
    default is ``sender`` with ``labels`` or ``rtl433``, else ``folder``, or ``annotation`` for a
    capture that is in no device's folder. ``device`` instead gives all bursts one name. With
    ``labelled=False``, bursts may lack a device and there may be none.
    """
    naming = _naming(label_by, device, options)
    reader = Reader(paths, options)
    parts = list(_named_parts(reader, naming, required=labelled))
    bursts = assign_sessions(reader.joined(parts))
    return bursts[own_bursts(bursts)] if labelled else bursts


def extract(
    paths: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    annotate: PathLike | None = None,
    label_by: str | None = None,
    device: str | None = None,
    **options: Unpack[InputOptions],
) -> Bursts:
    """Write what :func:`load` would find to a burst file, in bounded memory.

    Captures need no device. The folder ``annotate`` gets a SigMF copy of each with its bursts
    marked, and so does an ``output`` that ends in ``.sigmf-meta``, in place of the burst file.
    Returns the bursts' columns, without their samples.
    """
    naming = _naming(label_by, device, options)
    reader = Reader(paths, options)
    required = naming != Naming() or all(entry.folders for entry in reader.entries)
    marks = [marked_paths(reader.entries, Path(annotate))] if annotate else []
    only_marks = Path(output).suffix.lower() == META
    if only_marks and len(reader.entries) > 1:
        raise RfprintError(f"{output}: can hold only one capture; for more, use --annotate DIR")
    if not only_marks:
        require_burst_suffix(output)
    written: list[Bursts] = []

    def parts() -> Iterator[Bursts]:
        for part in _named_parts(reader, naming, required=required):
            written.append(part.without_samples())
            yield part
        if not any(map(len, written)):
            raise no_bursts(reader.entries[0].path, reader.front_end)

    if only_marks:
        deque(parts(), maxlen=0)
        marks.append([Path(output)])
    else:
        io.write_bursts(parts(), output)
    found = assign_sessions(reader.joined(written))
    for targets in marks:
        write_marks(reader, found, targets)
    return found


def require_burst_suffix(output: PathLike) -> None:
    if Path(output).suffix.lower() not in SUFFIXES["hdf5"]:
        raise RfprintError(f"{output}: would not be known as a burst file; end its name in .h5")


def scan(paths: PathLike | Sequence[PathLike], **options: Unpack[InputOptions]) -> Iterator[Bursts]:
    """The same bursts as :func:`load` finds, a few at a time and in bounded memory.

    Each part is from one input. No device or session comes with them, so none can sway a verdict.
    """
    reader = Reader(paths, options)
    with track("Finding bursts", len(reader.entries)) as advance:
        for entry in reader.entries:
            found = 0
            for part in reader.stream(entry, reader.open(entry), advance):
                found += len(part)
                yield part.replace(device="", session="")
            if not found:
                log.warning("%s", no_bursts(entry.path, reader.front_end))
    _report_labels(reader, fatal=False)


def _report_labels(reader: Reader, *, fatal: bool) -> None:
    if hint := reader.labels and reader.labels.zone_hint():
        if fatal:
            raise RfprintError(hint)
        log.warning("%s", hint)
    reader.report_missed()


def _naming(label_by: str | None, device: str | None, options: InputOptions) -> Naming:
    has_labels = bool(options.get("labels") or options.get("rtl433"))
    return Naming.chosen(label_by, device, has_labels=has_labels)


def _named_parts(reader: Reader, naming: Naming, *, required: bool) -> Iterator[Bursts]:
    """Bursts with the devices and sessions that are stated. The labels are checked at the end."""
    seen = []
    doubtful = reader.labels.senders.doubtful() if reader.labels and required else set()
    left_out: set[str] = set()
    with track("Finding bursts", len(reader.entries)) as advance:
        for entry in reader.entries:
            source = reader.open(entry)
            parts: Iterable[Bursts] = reader.stream(entry, source, advance)
            if (
                isinstance(source, io.Capture)
                and naming.takes_annotations(entry)
                and labelled_annotations(source)
                and not source.device
                and not reader.options.get("annotations")
            ):
                found = reader.joined(parts)
                parts = [_labelled_by_annotations(found, source, required=required)]
            columns = []
            for part in parts:
                if isinstance(source, io.Capture) and source.device:
                    part = part.replace(device=source.device, session=source.session)
                stated = isinstance(source, Bursts) or bool(source.device)
                if doubted := doubtful.intersection(part.sender):
                    left_out |= doubted
                    kept = [name not in doubted for name in part.sender]
                    part = part.replace(sender=np.where(kept, part.sender, ""))
                named = naming.applied(part, entry, has_own_labels=stated)
                columns.append(named.without_samples())
                yield named[named.device != ""] if required else named
            seen.append(reader.joined(columns))
    if left_out:
        log.warning("Taken for false decodes, as each came once: %s.", ", ".join(sorted(left_out)))
    _report_labels(reader, fatal=required and not any(any(each.sender) for each in seen))
    if required:
        naming.check(seen, reader.entries)


def _labelled_by_annotations(found: Bursts, capture: io.Capture, *, required: bool) -> Bursts:
    """Detected bursts under their annotations' labels, unless detection misses most of those."""
    labels, occupied = annotation_labels(found, capture)
    if occupied >= 0.5 or not required:
        return found.replace(device=labels)
    log.info("%s: taking its annotations as the bursts, as --annotations does.", capture.path)
    return Bursts.concatenate(list(annotated_bursts(capture, found.front_end)))
