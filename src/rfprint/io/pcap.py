"""Frames in the pcap format, which Wireshark and tshark read."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable
from typing import NamedTuple

from rfprint.support.files import PathLike, replacing

_MAGIC, _VERSION, _LONGEST = 0xA1B2C3D4, (2, 4), 2**18


class Packet(NamedTuple):
    time_s: float  # Unix time, or NaN
    octets: bytes  # as its link type lays them out


def write_pcap(path: PathLike, packets: Iterable[Packet], *, link_type: int) -> None:
    """``link_type`` is a number from tcpdump's list of link-layer header types."""
    parts = [struct.pack("<IHHiIII", _MAGIC, *_VERSION, 0, 0, _LONGEST, link_type)]
    for time_s, octets in packets:
        dated = math.isfinite(time_s) and 0 <= time_s < 2**32 - 1
        seconds, microseconds = divmod(round(1e6 * time_s) if dated else 0, 10**6)
        parts += [struct.pack("<IIII", seconds, microseconds, len(octets), len(octets)), octets]
    with replacing(path) as scratch:
        scratch.write_bytes(b"".join(parts))
