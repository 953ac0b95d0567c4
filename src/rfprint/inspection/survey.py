"""Inspecting one file, in memory that does not grow with its samples."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np

from rfprint import io
from rfprint.bursts import Bursts
from rfprint.dataset.reader import InputOptions, Reader, file_options, stated_front_end
from rfprint.inspection import findings, suspects
from rfprint.inspection.findings import Finding
from rfprint.inspection.levels import Levels, measure_levels
from rfprint.receiver import Drops
from rfprint.signals import family
from rfprint.support.errors import RfprintError
from rfprint.support.files import PathLike
from rfprint.support.progress import track


class BurstSummary(NamedTuple):
    start: int  # the first sample, or the row of a table
    length: int
    snr_db: float | None
    carrier_hz: float | None  # from the capture's centre
    sender: str | None
    ssid: str | None = None
    mode: str | None = None  # its format and rate


@dataclass(frozen=True, eq=False)
class Inspection:
    """What a file holds. A table's ``samples`` counts those of all its rows."""

    path: Path
    format: str
    sample_rate: float
    center_frequency: float | None
    samples: int
    signal: str
    levels: Levels
    columns: Bursts  # every burst, without its samples
    findings: list[Finding]
    drops: Drops  # what the detector saw and did not take for a burst
    capture: io.Capture | None  # None for a table or burst file
    example: Bursts | None  # the burst of highest SNR, with its samples
    table: Bursts | None = None  # the rows of a table or burst file, as stored

    @property
    def clipped(self) -> float:
        """The share of all samples with I or Q at the converter's limit."""
        return self.levels.clipped

    @property
    def fit(self) -> bool:
        return all(finding.level != "bad" for finding in self.findings)

    @property
    def bursts(self) -> list[BurstSummary]:
        found = self.columns
        numbers = (found.position, found.length, found.snr_db, found.carrier_hz)
        return [
            BurstSummary(
                start, length, _known(snr_db, 2), _known(carrier_hz, 1), *(t or None for t in texts)
            )
            for start, length, snr_db, carrier_hz, *texts in zip(
                *(column.tolist() for column in (*numbers, found.sender, found.ssid, found.mode)),
                strict=True,
            )
        ]

    def to_dict(self) -> dict[str, Any]:
        """What ``rfprint inspect --json`` prints."""
        return {
            "file": str(self.path),
            "format": self.format,
            "sample_type": self.capture.sample_type if self.capture else None,
            "sample_rate": self.sample_rate,
            "center_frequency": self.center_frequency,
            "samples": self.samples,
            "signal": self.signal,
            "clipped": self.clipped,
            "dc": [self.levels.dc.real, self.levels.dc.imag],
            "dropped_runs": self.levels.dropped_runs,
            "dropped_samples": self.levels.dropped_samples,
            "passed_over": dict(self.drops.counts),
            "fit": self.fit,
            "findings": [finding._asdict() for finding in self.findings],
            "bursts": [burst._asdict() for burst in self.bursts],
        }


def inspect(path: PathLike, **options: Unpack[InputOptions]) -> Inspection:
    """Find the bursts in a capture, table or burst file, and judge whether it is fit to use."""
    signal = stated_front_end(options).signal
    source = io.open_input(path, check_type=False, **file_options(options))
    capture = source if isinstance(source, io.Capture) else _end_to_end(source, path)
    likelier_type = io.likelier_type(capture)
    if likelier_type:  # a finding here, where other commands refuse the file
        options["format"] = capture.sample_type
    with _suggesting(lambda: likelier_type and f"the bytes look like --format {likelier_type}"):
        levels = measure_levels(capture)

    def likelier_rate() -> tuple[str, float] | None:
        doubted = not likelier_type and capture.format != "bursts"
        return suspects.likelier_rate(capture, levels, signal) if doubted else None

    def rate_hint() -> str | None:
        return (own := likelier_rate()) and f"{own[0]} packets appear at --rate {own[1] / 1e6:g}M"

    with _suggesting(rate_hint):
        rate = io.require_rate(source)
        columns, example = _bursts(path, options, drops := Drops())
    # No checksum holds at a wrong rate.
    better = None if any(columns.sender) or any(columns.recipient) else likelier_rate()
    found = [findings.on_type(capture.sample_type, likelier_type)] if likelier_type else []
    found += [findings.on_rate(rate, *better)] if better else []
    found += [
        findings.on_bursts(columns),
        *findings.on_faults(columns),
        *findings.on_drops(drops, columns),
        *(Finding("signal", "warning", each) for each in family(columns.signal).remarks(columns)),
        findings.on_clipping(levels, columns),
        findings.on_dc(levels, columns),
        findings.on_dropped(levels, capture.sample_count),
        *findings.on_flatness(levels, capture.sample_count),
    ]
    return Inspection(
        Path(path),
        capture.format,
        rate,
        capture.center_frequency,
        capture.sample_count,
        columns.signal,
        levels,
        columns,
        found,
        drops,
        capture=source if isinstance(source, io.Capture) else None,
        example=example,
        table=source if isinstance(source, Bursts) else None,
    )


@contextmanager
def _suggesting(suggest: Callable[[], str | None]) -> Iterator[None]:
    """Add what the samples suggest, if anything, to a refusal."""
    try:
        yield
    except RfprintError as error:
        hint = suggest()
        raise (RfprintError(f"{error.args[0]} ({hint})") if hint else error) from None


def _end_to_end(table: Bursts, path: PathLike) -> io.Capture:
    """A table's rows as one capture, whose levels are measured like any other's."""
    if not len(table.samples):
        raise RfprintError(f"{path}: holds no bursts; extract them again")
    capture = io.Capture.from_samples(
        table.samples,
        sample_rate=None if np.isnan(table.sample_rate).any() else table.sample_rate[0],
        center_frequency=_known(table.center_frequency[0], 6) or None,
        path=path,
    )
    return dataclasses.replace(capture, format="table" if table.tabular.all() else "bursts")


def _bursts(path: PathLike, options: InputOptions, drops: Drops) -> tuple[Bursts, Bursts | None]:
    reader = Reader(path, options)
    [entry] = reader.entries
    parts, example, best_db = [], None, -math.inf
    with track("Finding bursts", 1) as advance:
        for part in reader.stream(entry, reader.open(entry), advance, drops):
            snr_db = np.nan_to_num(part.snr_db, nan=-1e3)
            if len(part) and snr_db.max() > best_db:
                example, best_db = part[int(snr_db.argmax())].compact(), snr_db.max()
            parts.append(part.without_samples())
    return reader.joined(parts), example


def _known(value: float, digits: int) -> float | None:
    return round(float(value), digits) if math.isfinite(value) else None
