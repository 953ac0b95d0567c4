"""SigMF annotations as labels for detected bursts, or as the bursts themselves."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.io import Annotation, Capture, require_rate, write_sigmf
from rfprint.io.blocks import segment_place
from rfprint.io.guards import parsing
from rfprint.io.sigmf_writer import GENERATOR
from rfprint.signals import family
from rfprint.support.arrays import Array, commonest
from rfprint.support.errors import RfprintError, naming
from rfprint.support.files import PathLike
from rfprint.support.progress import log

MAX_BURST_SAMPLES = 2**24
_MARGIN = 1024  # idle samples, from which noise and DC are measured
_BATCH = 256
_MOST_MEASUREMENTS = 256
# An annotation with this key spans a burst's row, margins and all, and holds these of its columns.
_EXCERPT = "rfprint:burst"
_EXCERPT_TEXTS = "mode", "frame_type"
_EXCERPT_COLUMNS = (
    "start",
    "length",
    "noise_power",
    "snr_db",
    "carrier_hz",
    "bandwidth_hz",
    "clipped",
)


def labelled_annotations(capture: Capture) -> list[Annotation]:
    """The annotations that can name a device."""
    return [note for note in capture.annotations if _label(note)]


def annotated_bursts(capture: Capture, front_end: FrontEnd) -> Iterator[Bursts]:
    """One burst for each annotation, in batches, with its label as the device."""
    chosen = labelled_annotations(capture) or capture.annotations
    notes = sorted((note for note in chosen if note.count), key=lambda note: note.start)
    if not notes:
        raise RfprintError(f"{capture.path}: has no annotations; leave out --annotations")
    starts = np.array([note.start for note in notes])
    ends = np.minimum(starts + [note.count for note in notes], capture.sample_count)
    if (ends <= starts).any() or (ends - starts).max() > MAX_BURST_SAMPLES:
        raise RfprintError(
            f"{capture.path}: has an annotation past the end or over {MAX_BURST_SAMPLES} samples; "
            "leave out --annotations"
        )
    # A margin stops short of the neighbouring annotation, which is not idle.
    margin = np.minimum((ends - starts) // 4, _MARGIN)
    firsts = np.clip(starts - margin, np.minimum(np.r_[0, ends[:-1]], starts), None)
    lasts = np.clip(ends + margin, None, np.maximum(np.r_[starts[1:], capture.sample_count], ends))
    for index in range(0, len(notes), _BATCH):
        part = slice(index, index + _BATCH)
        spans = zip(firsts[part].tolist(), lasts[part].tolist(), strict=True)
        read = [capture.read_with_losses(first, last - first) for first, last in spans]
        rows = Bursts.from_rows(
            [samples for samples, _ in read],
            front_end=front_end,
            sample_rate=require_rate(capture),
            start=(starts - firsts)[part],
            length=(ends - starts)[part],
            position=starts[part],
            device=[_label(note) for note in notes[part]],
        )
        whole = np.array([not len(lost) for _, lost in read])
        if not whole.all():
            log.warning("%s: bursts lost to NaNs or infinities: %d.", capture.path, (~whole).sum())
            rows = rows[whole].compact()
        with naming(capture.path):
            rows = family(rows.signal).synchronize(rows)
        yield _located(rows, capture)


def annotation_labels(bursts: Bursts, capture: Capture) -> tuple[Array, float]:
    """The label of the shortest annotation around each burst's middle, or an empty one.

    Also gives the share of labelled annotations that hold a burst.
    """
    notes = labelled_annotations(capture)
    middles = bursts.position + bursts.length // 2
    order = np.argsort(middles)
    ordered = middles[order]
    labels = np.full(len(bursts), "", object)
    occupied = 0
    for note in sorted(notes, key=lambda note: -note.count):
        first, last = np.searchsorted(ordered, [note.start, note.start + note.count])
        labels[order[first:last]] = note.label
        occupied += last > first
    return labels, occupied / max(len(notes), 1)


def write_excerpts(path: PathLike, bursts: Bursts, *, description: str) -> Path:
    """Write bursts of one stream end to end as SigMF, so that they are read back as they are."""
    notes, whole = [], bursts.replace(decimation=1).columns
    bursts = Bursts.from_rows(list(bursts.rows()), front_end=bursts.front_end, **whole)
    columns = {name: bursts.columns[name] for name in _EXCERPT_COLUMNS}
    names = bursts.measured.dtype.names or ()
    columns |= {"dc_i": bursts.dc.real, "dc_q": bursts.dc.imag}
    for index, (first, size) in enumerate(zip(bursts.offset, bursts.size, strict=True)):
        known = {name: float(c[index]) for name, c in columns.items() if np.isfinite(c[index])}
        measured = dict(zip(names, bursts.measured[index].tolist(), strict=True))
        told = {"signal": bursts.signal, **known}
        told |= {name: bursts.columns[name][index] for name in _EXCERPT_TEXTS}
        told["measured"] = measured if any(measured.values()) else {}
        notes.append(Annotation(int(first), int(size), fields={_EXCERPT: told}))
    return write_sigmf(
        path,
        bursts.samples,
        sample_rate=float(bursts.sample_rate[0]),
        center_frequency=commonest(bursts.center_frequency),
        annotations=notes,
        time_s=float(bursts.time_s[0]),
        simulated=bool(bursts.simulated.any()),
        description=description,
    )


def read_excerpts(capture: Capture) -> Bursts | None:
    """The bursts of a file from :func:`write_excerpts`, or None for any other capture."""
    notes = [note for note in capture.annotations if _EXCERPT in note.fields]
    if not notes:
        return None
    with parsing(capture.path, "a set of saved bursts"):
        if sum(note.count for note in notes) > capture.sample_count:
            raise ValueError("they overlap")
        columns = {
            name: np.array([note.fields[_EXCERPT].get(name) for note in notes], float)
            for name in (*_EXCERPT_COLUMNS, "dc_i", "dc_q")
        }
        told = [note.fields[_EXCERPT] for note in notes]
        for name in _EXCERPT_TEXTS:
            columns[name] = np.array([str(each.get(name, "")) for each in told])
        names = dict.fromkeys(name for each in told for name in each.get("measured", {}))
        if len(names) > _MOST_MEASUREMENTS:
            raise ValueError("they have too many measurements")
        columns["measured"] = np.zeros(len(notes), [(name, "<f4") for name in names])
        for name in names:
            columns["measured"][name] = [each.get("measured", {}).get(name, 0) for each in told]
        rows = [capture.read(note.start, note.count) for note in notes]
        start, length, size = columns["start"], columns["length"], np.array([*map(len, rows)])
        if not ((start > -1) & (length > 0) & (start + length <= size + 1)).all():
            raise ValueError("one lies outside its samples")
    columns["dc"] = columns.pop("dc_i") + 1j * columns.pop("dc_q")
    columns |= {"position": np.array([note.start for note in notes])}
    front_end = FrontEnd(signal=str(notes[0].fields[_EXCERPT].get("signal")))
    bursts = Bursts.from_rows(
        rows, front_end=front_end, sample_rate=require_rate(capture), **columns
    )
    return _located(bursts, capture)


def _located(bursts: Bursts, capture: Capture) -> Bursts:
    """Fill in the file, tuning and time of bursts, from their positions in a capture."""
    starts, rate = [segment.start for segment in capture.segments], require_rate(capture)
    which = np.maximum(np.searchsorted(starts, bursts.position, "right") - 1, 0)
    origin_s, tuned_hz = np.array([segment_place(each, rate) for each in capture.segments])[which].T
    return bursts.replace(
        file=str(capture.path),
        center_frequency=tuned_hz,
        time_s=origin_s + bursts.position / rate,
        simulated=capture.simulated,
    )


def _label(note: Annotation) -> str:
    # What rfprint marked is its own finding, not the truth.
    return "" if note.fields.get("core:generator") == GENERATOR else note.label
