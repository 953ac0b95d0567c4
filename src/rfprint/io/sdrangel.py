"""SDRangel's ``.sdriq``. A little-endian header of 32 bytes comes before the samples::

rate u32 | centre u64 | start time u64 | bits u32 | filler u32 | CRC-32 of these u32
"""

import struct
import zlib
from pathlib import Path

from rfprint.io.capture import Capture
from rfprint.io.guards import first_bytes
from rfprint.io.options import Options
from rfprint.io.storage import Extent, unbroken_capture

DESCRIPTION = "an SDRangel recording"

_HEADER = struct.Struct("<IQQI4xI")
_LATEST_TIME_S = 1e11  # older versions count seconds, and newer ones milliseconds


def open_file(path: Path, options: Options) -> Capture:
    header = first_bytes(path, _HEADER.size)
    rate, frequency, began, bits, checksum = _HEADER.unpack(header)
    if zlib.crc32(header[:-4]) != checksum or bits not in (16, 24):
        raise ValueError("its header fails its checksum, which SDRangel's rescuesdriq can mend")
    return unbroken_capture(
        path,
        "sdriq",
        Extent.after(path, _HEADER.size),
        "cs16" if bits == 16 else "cs32",
        options,
        bits=bits,
        rate=rate,
        frequency=frequency,
        time_s=began / 1000 if began > _LATEST_TIME_S else began,
    )
