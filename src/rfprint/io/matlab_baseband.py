"""The ``.bb`` of MATLAB's ``comm.BasebandFileWriter``. Its layout, which is not published::

"BasebandVer", to 20 bytes | rate f64 | 1, 1 as u32 | centre f64 | the user's metadata, and
type codes | samples u32 | channels u32 | I and Q, to the end of the file
"""

import struct
from pathlib import Path

from rfprint.io.capture import Capture
from rfprint.io.guards import first_bytes
from rfprint.io.options import Options
from rfprint.io.plausibility import CERTAIN, likelier_type
from rfprint.io.sample_types import sample_size
from rfprint.io.storage import Extent, unbroken_capture

DESCRIPTION = "a whole MATLAB baseband file of one complex channel"

_HEADER = struct.Struct("<11s9xd8xd")
_COUNTS = struct.Struct("<II")
_LONGEST_HEADER_BYTES = 2**16


def open_file(path: Path, options: Options) -> Capture:
    head = first_bytes(path, _LONGEST_HEADER_BYTES)
    magic, rate, frequency = _HEADER.unpack_from(head)
    if magic != b"BasebandVer":
        raise ValueError("it has no such header")
    types: dict[float, str] = {sample_size(name): name for name in ("cs16", "cf32", "cf64")}
    size = path.stat().st_size
    # The metadata may be of any length, so the samples start where a count tallies with the rest.
    for offset in range(_HEADER.size + _COUNTS.size, len(head)):
        count, channels = _COUNTS.unpack_from(head, offset - _COUNTS.size)
        if channels == 1 and count and (sample_type := types.get((size - offset) / count)):
            extent = Extent.after(path, offset)
            capture = unbroken_capture(
                path, "bb", extent, sample_type, options, rate=rate, frequency=frequency
            )
            if likelier_type(capture, CERTAIN):  # a real double is the size of a complex float
                raise ValueError(f"its samples are not {sample_type}")
            return capture
    raise ValueError("its size does not match its count of samples")
