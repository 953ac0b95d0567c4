"""The bits of an advertising packet (Core Specification, volume 6, part B).

    | preamble | access address | header | payload      | CRC |
    | 1 octet  | 4              | 2      | 6 to 37      | 3   |
                                 `-- whitened by channel -----'

Octets go least significant bit first. The header holds the PDU's type, whether the sender's
address is random, and the payload's length. Every legacy payload opens with that address.
"""

import re

import numpy as np

from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

SYMBOL_RATE = 1e6
CHANNELS_HZ = {37: 2402e6, 38: 2426e6, 39: 2480e6}
PDU_TYPES = (
    "ADV_IND", "ADV_DIRECT_IND", "ADV_NONCONN_IND", "SCAN_REQ", "SCAN_RSP", "CONNECT_IND",
    "ADV_SCAN_IND",
)  # fmt: skip
REPLIES = ("SCAN_REQ", "SCAN_RSP", "CONNECT_IND")  # are sent in answer to another radio
ADDRESS_OCTETS, MAX_PAYLOAD_OCTETS = 6, 37
RANDOM = "-random"  # follows an address that is not a public one
ADDRESS = re.compile(rf"[0-9a-f]{{2}}(:[0-9a-f]{{2}}){{5}}({RANDOM})?")

_TYPE_NAMES = np.array([*PDU_TYPES, *[""] * (16 - len(PDU_TYPES))])
_RANDOM_FLAG = 0x40  # TxAdd
_CRC_START, _CRC_TAPS = 0x555555, 0x00065B


def _bits(octets: bytes) -> Array:
    return np.unpackbits(np.frombuffer(octets, np.uint8), bitorder="little")


SYNC = _bits(b"\xaa" + (0x8E89BED6).to_bytes(4, "little"))  # preamble and access address
SYNC_SYMBOLS, HEADER_SYMBOLS, CRC_SYMBOLS = len(SYNC), 16, 24
FRAMING_SYMBOLS = SYNC_SYMBOLS + HEADER_SYMBOLS + CRC_SYMBOLS
MAX_SYMBOLS = FRAMING_SYMBOLS + 8 * MAX_PAYLOAD_OCTETS


def whitening(channel: int) -> Array:
    """The sequence of x^7 + x^4 + 1, which the channel's number starts."""
    state, sequence = 0x40 | channel, []
    for _ in range(MAX_SYMBOLS - SYNC_SYMBOLS):
        sequence.append(state & 1)
        state = (state >> 1) ^ (0x44 * (state & 1))
    return np.array(sequence, np.uint8)


WHITENING = np.stack([whitening(channel) for channel in CHANNELS_HZ])


@kernel
def crc(bits: Array) -> int:
    """The CRC register after these bits. It is zero once they end in their own CRC."""
    state = np.int64(_CRC_START)
    for bit in bits:
        state = ((state << 1) & 0xFFFFFF) ^ (_CRC_TAPS * ((state >> 23) ^ np.int64(bit)))
    return int(state)


def packet(sender: str, data: bytes, *, channel: int, pdu_type: str = "ADV_IND") -> Array:
    """The bits on the air. ``data`` is the payload after the sender's address."""
    payload = bytes.fromhex(sender.removesuffix(RANDOM).replace(":", ""))[::-1] + data
    flags = PDU_TYPES.index(pdu_type) | _RANDOM_FLAG * sender.endswith(RANDOM)
    pdu = _bits(bytes([flags, len(payload)]) + payload)
    checked = np.append(pdu, np.unpackbits(np.frombuffer(crc(pdu).to_bytes(3), np.uint8)))
    sequence = WHITENING[list(CHANNELS_HZ).index(channel)]
    return np.append(SYNC, checked ^ sequence[: len(checked)])


def check(bits: Array, held: Array) -> tuple[Array, Array]:
    """Try each channel's whitening on packets' (packets, MAX_SYMBOLS) bits, ``held`` of each.

    Returns the place in ``CHANNELS_HZ`` of the channel whose CRC holds, or -1, and the length in
    symbols that the header states under each whitening.
    """
    channels = np.full(len(bits), -1)
    stated = np.full((len(bits), len(WHITENING)), FRAMING_SYMBOLS)
    _check(bits, held, channels, stated)
    return channels, stated


@kernel
def _check(bits: Array, held: Array, channels: Array, stated: Array) -> None:
    plain = np.empty(WHITENING.shape[1], np.uint8)
    for row in range(len(bits)):
        for channel in range(len(WHITENING)):
            for at in range(len(plain)):
                plain[at] = bits[row, SYNC_SYMBOLS + at] ^ WHITENING[channel, at]
            # Before version 5 the length had six bits, and the other two could be anything.
            for place in range(6):
                stated[row, channel] += 8 * np.int64(plain[8 + place]) << place
            length = stated[row, channel]
            if length <= held[row] and not crc(plain[: length - SYNC_SYMBOLS]):
                channels[row] = channel


def _opening(bits: Array, channels: Array) -> Array:
    """The octets of each packet's header and first address."""
    count = HEADER_SYMBOLS + 8 * ADDRESS_OCTETS
    plain = bits[:, SYNC_SYMBOLS : SYNC_SYMBOLS + count] ^ WHITENING[channels, :count]
    return np.packbits(plain, axis=1, bitorder="little")


def octets_of(bits: Array, channel: int) -> bytes:
    """A packet from its access address to its CRC, less the whitening that `check` found."""
    plain = bits[SYNC_SYMBOLS:] ^ WHITENING[channel, : len(bits) - SYNC_SYMBOLS]
    return np.packbits(np.append(SYNC[8:], plain), bitorder="little").tobytes()


def pdu_types(bits: Array, channels: Array) -> Array:
    """Each checked packet's type: empty where the CRC fails, or the PDU is not a legacy one."""
    return np.where(channels >= 0, _TYPE_NAMES[_opening(bits, channels)[:, 0] & 0x0F], "")


def senders(bits: Array, channels: Array) -> list[str]:
    """Who sent each checked packet that has a type."""
    octets = _opening(bits, channels)
    legacy = (pdu_types(bits, channels) != "") & (octets[:, 1] & 0x3F >= ADDRESS_OCTETS)
    return [
        pdu[:1:-1].hex(":") + RANDOM * bool(pdu[0] & _RANDOM_FLAG) if readable else ""
        for pdu, readable in zip(map(bytes, octets), legacy, strict=True)
    ]


def is_private(sender: str) -> bool:
    """Whether an address is one that its radio replaces every so often.

    A random address whose top two bits are set is static, and lasts until the radio restarts.
    """
    return sender.endswith(RANDOM) and sender[0] not in "cdef"
