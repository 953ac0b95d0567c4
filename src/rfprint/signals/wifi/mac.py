"""What a MAC frame says of who sent it, to whom, and of which network."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

_CHECKSUM_RESIDUE = 0x2144DF1C  # the CRC-32 of anything followed by its own
_DELIMITER_SIGNATURE = 0x4E
_MANAGEMENT, _CONTROL, _EXTENSION = 0, 1, 3
_UNSIGNED_CONTROL_FRAMES = {6, 7, 12, 13}  # extension, wrapper, CTS and ACK
_ANNOUNCEMENTS = {5, 8}  # probe response and beacon; a probe request only asks for a network
_FIRST_ELEMENT = 36  # after the header, a timestamp, the beacon interval and the capabilities
LONGEST_SSID = 32
SENDER_END = 16  # octets
DELIMITER_OCTETS = 4  # before each frame of an aggregate
MAX_OCTETS = 4095

# By a frame's first octet, which holds its subtype, its type and a version of zero.
TYPE_NAMES = {
    0x00: "association request", 0x10: "association response", 0x20: "reassociation request",
    0x30: "reassociation response", 0x40: "probe request", 0x50: "probe response", 0x80: "beacon",
    0xA0: "disassociation", 0xB0: "authentication", 0xC0: "deauthentication", 0xD0: "action",
    0xE0: "action", 0x24: "trigger", 0x54: "NDP announcement", 0x84: "block ack request",
    0x94: "block ack", 0xA4: "PS-Poll", 0xB4: "RTS", 0xC4: "CTS", 0xD4: "ack", 0xE4: "CF-End",
    0x08: "data", 0x48: "null", 0x88: "QoS data", 0xC8: "QoS null",
}  # fmt: skip
TYPE_CODES = {name: code for code, name in reversed(TYPE_NAMES.items())}
_OTHER_TYPES = ("management", "control", "data", "extension")


class Borne(NamedTuple):
    """Named as the columns of :class:`Bursts`, and empty where a frame bears none."""

    sender: str = ""
    recipient: str = ""
    ssid: str = ""
    frame_type: str = ""


def read_frame(octets: bytes, *, aggregate: bool = False) -> Borne | None:
    """What a frame bears, or an aggregate's first good one; None if the checksum fails."""
    if aggregate:
        return next(filter(None, map(read_frame, _subframes(octets))), None)
    if len(octets) < 14 or zlib.crc32(octets) != _CHECKSUM_RESIDUE:
        return None
    frame_type = TYPE_NAMES.get(octets[0], _OTHER_TYPES[octets[0] >> 2 & 3])
    if octets[0] >> 2 & 3 == _EXTENSION:
        return Borne(frame_type=frame_type)
    return Borne(claimed_sender(octets[:-4]), octets[4:10].hex(":"), _ssid(octets[:-4]), frame_type)


def checked(octets: bytes, *, aggregate: bool) -> list[bytes]:
    """The frame, or an aggregate's frames, whose checksums hold."""
    return [each for each in (_subframes(octets) if aggregate else [octets]) if read_frame(each)]


def claimed_sender(octets: bytes) -> str:
    """The transmitter address at the head of a frame, whatever its checksum will say."""
    if len(octets) < SENDER_END:
        return ""
    kind, subtype = octets[0] >> 2 & 3, octets[0] >> 4
    if kind == _CONTROL and subtype in _UNSIGNED_CONTROL_FRAMES:
        return ""
    # A control frame may set its own address's group bit, to signal its bandwidth.
    lead = octets[10] & 0xFE if kind == _CONTROL else octets[10]
    return (bytes([lead]) + octets[11:SENDER_END]).hex(":")


def announcement(ssid: str) -> bytes:
    """The start of a beacon's body: no timestamp, the usual interval, an access point's flag."""
    name = ssid.encode()
    return bytes(8) + b"\x64\0\1\0" + bytes([0, len(name)]) + name


def _ssid(octets: bytes) -> str:
    """The network's name. Octets that are not UTF-8 become escapes, and a hidden name is empty."""
    if octets[0] >> 2 & 3 != _MANAGEMENT or octets[0] >> 4 not in _ANNOUNCEMENTS:
        return ""
    element = octets[_FIRST_ELEMENT + 4 * (octets[1] >> 7) :]  # that bit adds an HT control field
    if len(element) < 2 or element[0] or element[1] > min(LONGEST_SSID, len(element) - 2):
        return ""
    return element[2 : 2 + element[1]].rstrip(b"\0").decode(errors="backslashreplace")


def _subframes(octets: bytes) -> Iterator[bytes]:
    """What may be frames within an A-MPDU. Their own checksums tell which are."""
    place = octets.find(_DELIMITER_SIGNATURE)
    while place >= 0:
        if place % 4 == 3:
            length = int.from_bytes(octets[place - 3 : place - 1], "little") >> 4
            yield octets[place + 1 : place + 1 + length]
        place = octets.find(_DELIMITER_SIGNATURE, place + 1)
