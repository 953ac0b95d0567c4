"""The limits on input, and the refusals that every reader shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError
from rfprint.support.files import PathLike

# A day of a busy sensor band is some 100,000 annotations, of 300 bytes each.
MAX_METADATA_BYTES = 64 * 2**20
MAX_METADATA_OBJECTS = 500_000  # parsed, each takes far more memory than its text
MAX_HEADER_BYTES = 2**20  # what precedes the samples in a text file, and any one line
MAX_NESTING = 32  # of structs and groups
MAX_ENTRIES = 10_000  # variables in a file, or members of an archive
MAX_UNPACKED_BYTES = 8 * 2**30  # of anything that is unpacked, or loaded whole
MAX_BURST_SAMPLES = 2**24  # one row of a table
MAX_SAMPLE_VALUE = 1e15  # sums of squares must fit float32

NONE_LOST = np.empty(0, np.int64)


def first_bytes(path: Path, count: int = MAX_HEADER_BYTES) -> bytes:
    with path.open("rb") as file:
        return file.read(count)


def require_within(path: PathLike, what: str, amount: int, limit: int, remedy: str) -> None:
    """Refuse ``amount`` of ``what`` (a plural noun) when it is over the limit."""
    if amount > limit:
        raise RfprintError(f"{path}: has {amount:,} {what}, over the limit of {limit:,}; {remedy}")


def require_loadable(path: PathLike, size_bytes: int) -> None:
    remedy = "split it, or save it as raw samples or a SigMF pair"
    require_within(path, "bytes when unpacked", size_bytes, MAX_UNPACKED_BYTES, remedy)


def lost_samples(
    path: PathLike, samples: Array, *, first: int = 0, remedy: str = "cut it out or replace it"
) -> Array:
    """Where complex64 ``samples`` are NaN or infinite. An absurdly large one is refused."""
    values = samples.view(np.float32)
    if not values.size or (values.min() >= -MAX_SAMPLE_VALUE and values.max() <= MAX_SAMPLE_VALUE):
        return NONE_LOST
    with np.errstate(invalid="ignore"):
        huge = np.flatnonzero(np.isfinite(values) & (np.abs(values) > MAX_SAMPLE_VALUE))
    if len(huge):
        raise RfprintError(
            f"{path}: sample {first + huge[0] // 2} is too large to be a sample "
            f"({values[huge[0]]:g}); {remedy}"
        )
    return np.flatnonzero(~np.isfinite(samples))


@contextmanager
def parsing(path: PathLike, what: str) -> Iterator[None]:
    """Turn whatever a parser raises on a damaged file into the project's one-line error."""
    try:
        yield
    except RfprintError:
        raise
    except FileNotFoundError as error:
        raise RfprintError(f"{path}: no such file; check the name") from error
    except PermissionError as error:
        raise RfprintError(f"{path}: may not be read; check its permissions") from error
    except MemoryError as error:
        raise RfprintError(f"{path}: does not fit in memory; split it") from error
    except Exception as error:
        cause = excerpt(str(error), 120) or type(error).__name__
        raise RfprintError(
            f"{path}: is damaged, or is not {what} ({cause}); copy or save it again"
        ) from error


def excerpt(text: str, length: int = 60) -> str:
    """A file's own text, made short and safe to quote within one line."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text[: 4 * length]).split())
    return line if len(line) <= length else line[: length - 3] + "..."
