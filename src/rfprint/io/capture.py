"""One recording, whose samples are read only when asked for."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from rfprint.bursts import Bursts
from rfprint.io.guards import NONE_LOST, lost_samples, parsing
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError
from rfprint.support.files import PathLike
from rfprint.support.units import format_si, parse_hz

BLOCK_SAMPLES = 2**18

Source: TypeAlias = Callable[[int, int], Array]  # (start, count), both in range -> complex64


@dataclass(frozen=True)
class Segment:
    """A run of samples recorded without a break, at one tuning."""

    start: int
    count: int
    center_frequency: float | None = None
    time_s: float | None = None  # Unix time of its first sample


@dataclass(frozen=True)
class Annotation:
    """A marked span of samples. Frequency edges are absolute where the centre is known."""

    start: int
    count: int
    label: str = ""
    lower_hz: float | None = None
    upper_hz: float | None = None
    comment: str = ""
    fields: Mapping[str, Any] = field(default_factory=dict)  # other SigMF keys, by full name


@dataclass(frozen=True, eq=False, repr=False)
class Capture:
    """A recording of complex samples. What neither the file nor the caller states is ``None``."""

    path: Path
    format: str  # a raw sample type such as cu8, or a container such as sigmf or wav
    source: Source
    segments: tuple[Segment, ...]  # at least one; in order, they cover every sample
    sample_rate: float | None = None
    sample_type: str | None = None  # how I and Q are stored, where they are binary
    annotations: tuple[Annotation, ...] = ()
    simulated: bool = False
    device: str = ""  # these two only where a public data set's naming states them
    session: str = ""
    extensions: tuple[Mapping[str, Any], ...] = ()  # as SigMF declares those of its annotations

    @classmethod
    def from_samples(
        cls,
        samples: Array,
        *,
        sample_rate: str | float | None,
        center_frequency: str | float | None = None,
        time_s: float | None = None,
        simulated: bool = False,
        path: PathLike = "<samples>",
    ) -> Capture:
        """Wrap a complex (samples,) array, which is not copied."""
        samples = np.asarray(samples)
        if samples.ndim != 1 or samples.dtype.kind != "c":
            raise RfprintError(
                f"{path}: a capture is a 1-D complex array, not {samples.dtype} {samples.shape}"
            )
        capture = cls(
            Path(path),
            "array",
            lambda start, count: samples[start : start + count],
            (Segment(0, len(samples), time_s=time_s),),
            simulated=simulated,
        )
        return capture.overridden(rate=sample_rate, frequency=center_frequency)

    @property
    def sample_count(self) -> int:
        return self.segments[-1].start + self.segments[-1].count

    @property
    def center_frequency(self) -> float | None:
        """That of the first segment."""
        return self.segments[0].center_frequency

    @property
    def time_s(self) -> float | None:
        """Unix time of the first sample."""
        return self.segments[0].time_s

    @property
    def samples(self) -> Array:
        """Every sample, as complex64. Each use reads the file again."""
        with parsing(self.path, "readable"):
            samples = np.empty(self.sample_count, np.complex64)
        for start in range(0, len(samples), BLOCK_SAMPLES):
            samples[start : start + BLOCK_SAMPLES] = self.read(start, BLOCK_SAMPLES)
        return samples

    def read(self, start: int, count: int) -> Array:
        """Up to ``count`` complex64 samples from ``start``: fewer only at the end."""
        return self.read_with_losses(start, count)[0]

    def read_with_losses(self, start: int, count: int) -> tuple[Array, Array]:
        """The same, and the positions in the file of NaNs and infinities, which come as zero."""
        lost = NONE_LOST
        if start < 0 or count < 0:
            raise RfprintError(f"{self.path}: cannot read {count} samples from {start}")
        count = min(int(count), self.sample_count - int(start))
        if count <= 0:
            return np.empty(0, np.complex64), lost
        with parsing(self.path, "what it was when opened"), np.errstate(all="ignore"):
            samples = np.ascontiguousarray(self.source(int(start), count), np.complex64)
        if not (self.sample_type or "").startswith(("cs", "cu")):
            remedy = "cut it out or replace it"
            if self.format in ("sigmf", self.sample_type):
                remedy = f"if the type is not {self.sample_type} give --format, else cut it out"
            if len(lost := lost_samples(self.path, samples, first=start, remedy=remedy)):
                samples = samples.copy()
                samples[lost] = 0
        return samples, lost + start

    def blocks(
        self, size: int = BLOCK_SAMPLES, *, start: int = 0, count: int | None = None
    ) -> Iterator[Array]:
        """Successive blocks of ``size`` samples, by default of the whole capture."""
        if size < 1:
            raise RfprintError(f"a block needs at least one sample, not {size}")
        stop = self.sample_count if count is None else min(start + count, self.sample_count)
        return (self.read(first, min(size, stop - first)) for first in range(start, stop, size))

    def overridden(
        self, *, rate: str | float | None = None, frequency: str | float | None = None
    ) -> Capture:
        """The same samples, with this rate or centre frequency where one is given."""
        segments = self.segments
        if frequency is not None:
            hertz = parse_hz(frequency)
            segments = tuple(dataclasses.replace(s, center_frequency=hertz) for s in segments)
        sample_rate = self.sample_rate if rate is None else parse_hz(rate)
        return dataclasses.replace(self, segments=segments, sample_rate=sample_rate)

    def __repr__(self) -> str:
        return f"<Capture {self.path}: {self.sample_count} {self.format} samples>"


def require_rate(opened: Capture | Bursts) -> float:
    """The sample rate of a capture, or of a table's first row. There is no default."""
    if isinstance(opened, Capture):
        if opened.sample_rate is not None:
            return opened.sample_rate
        name = str(opened.path)
    else:
        unknown = np.isnan(opened.sample_rate)
        if not unknown.any():
            return float(opened.sample_rate[0]) if len(opened) else float("nan")
        name = opened.file[unknown][0] or "bursts"
    raise RfprintError(f"{name}: states no sample rate; give it, as in --rate 20M")


def one_rate(path: Path, rates: Iterable[float | None]) -> float | None:
    """The sample rate that all of a recording's segments share."""
    known = sorted({rate for rate in rates if rate})
    if len(known) > 1:
        raise RfprintError(
            f"{path}: its segments differ in sample rate, from {format_si(known[0], 'S/s')} to "
            f"{format_si(known[-1], 'S/s')}; split it into one recording for each rate"
        )
    if known and not 0 < known[0] < np.inf:
        raise RfprintError(f"{path}: its sample rate, {known[0]:g}, is not positive; correct it")
    return known[0] if known else None
