"""Samples that lie in a file, read by position so that memory does not grow with the file."""

import tempfile
import weakref
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rfprint.io.capture import Capture, Segment
from rfprint.io.options import Options
from rfprint.io.sample_types import component_type, format_name, from_pairs
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError


class Scratch:
    """A temporary file of unpacked bytes, removed once nothing refers to it."""

    def __init__(self, origin: Path, pieces: Iterable[bytes]) -> None:
        try:
            with tempfile.NamedTemporaryFile(prefix="rfprint-", delete=False) as file:
                self.path = Path(file.name)
                weakref.finalize(self, self.path.unlink, missing_ok=True)
                file.writelines(pieces)
        except OSError as error:
            if error.errno is None:  # a decompressor's complaint, not the disk's
                raise
            raise RfprintError(
                f"{origin}: cannot be unpacked ({error.strerror}); set TMPDIR to a folder with room"
            ) from error


class Extent(NamedTuple):
    """A run of bytes in a file."""

    path: Path
    offset: int
    size: int
    scratch: Scratch | None = None

    @classmethod
    def after(cls, path: Path, header_bytes: int = 0) -> "Extent":
        return cls(path, header_bytes, path.stat().st_size - header_bytes)


@dataclass(frozen=True)
class Interleaved:
    """I and Q in turn, for each channel in turn, in runs that headers may separate."""

    path: Path
    component: np.dtype
    starts: Sequence[int] = (0,)  # each run's first sample
    offsets: Sequence[int] = (0,)  # and its first byte
    channels: int = 1
    channel: int = 0
    scratch: Scratch | None = None  # keeps an unpacked file alive
    gain: int = 1  # for integers whose top bits are spare

    def __call__(self, start: int, count: int) -> Array:
        samples = from_pairs(self.stored(start, count))
        return samples if self.gain == 1 else samples * np.float32(self.gain)

    def stored(self, start: int, count: int) -> Array:
        """The chosen channel's (count, 2) values, as they are in the file."""
        frames = np.empty((count, self.channels, 2), self.component)
        run, done = bisect_right(self.starts, start) - 1, 0
        with self.path.open("rb") as file:
            while done < count:
                stop = self.starts[run + 1] - start if run + 1 < len(self.starts) else count
                part = frames[done:stop]
                file.seek(self.offsets[run] + (start + done - self.starts[run]) * frames[0].nbytes)
                if file.readinto(part.reshape(-1).view(np.uint8).data) != part.nbytes:
                    raise EOFError("it ends early")
                run, done = run + 1, done + len(part)
        return frames[:, self.channel]


def unbroken_capture(
    path: Path,
    format: str,
    extent: Extent,
    sample_type: str,
    options: Options,
    *,
    channels: int = 1,
    bits: int | None = None,
    rate: float = 0,
    frequency: float = 0,
    time_s: float = 0,
) -> Capture:
    """One run of samples, of which ``bits`` are used. A setting of zero is unknown."""
    component = component_type(sample_type)
    if not all(0 <= setting < np.inf for setting in (rate, frequency)) or channels < 1:
        raise ValueError("its rate, tuning or channels are out of range")
    source = Interleaved(
        extent.path.absolute(),
        component,
        offsets=[extent.offset],
        channels=channels,
        channel=options.chosen_channel(path, channels),
        scratch=extent.scratch,
        gain=2 ** (8 * component.itemsize - bits) if bits else 1,
    )
    count = whole_samples(path, extent.size, component, channels)
    segment = Segment(0, count, float(frequency) or None, float(time_s) or None)
    return Capture(path, format, source, (segment,), float(rate) or None, format_name(component))


def whole_samples(path: Path, size_bytes: int, component: np.dtype, channels: int = 1) -> int:
    """How many samples ``size_bytes`` hold. Part of one means a cut file or a wrong type."""
    count, left = divmod(size_bytes, 2 * component.itemsize * channels)
    if left:
        raise RfprintError(
            f"{path}: is truncated, or is not {format_name(component)}: it ends {left} bytes into "
            f"a sample; give the right --format, or cut those bytes off"
        )
    return count
