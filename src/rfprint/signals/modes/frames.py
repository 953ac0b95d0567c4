"""A Mode S frame: its chips, its parity, and the address that the parity proves."""

import re
from functools import cache

import numpy as np

from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError

CARRIER_HZ = 1090e6
CHIP_RATE = 2e6  # a bit is two chips, and its pulse is in the first for a one
PREAMBLE = np.isin(np.arange(16), [0, 2, 7, 9]).astype(np.uint8)
SHORT_BITS, LONG_BITS, PARITY_BITS = 56, 112, 24
ADDRESS = re.compile("[0-9a-f]{6}")

# Downlink formats. The first three state the address; the rest add it to the parity.
ALL_CALL, SQUITTERS, OVERLAID = 11, (17, 18), (0, 4, 5, 16, 20, 21, *range(24, 32))
FORMATS = (ALL_CALL, *SQUITTERS, *OVERLAID)

_GENERATOR = 0x1FFF409
_INTERROGATOR_CODES = 80  # five labels of sixteen codes, one of which an all-call's parity bears


def frame(address: str, data: bytes, *, downlink_format: int = 17, interrogator: int = 0) -> Array:
    """The bits of a frame, whose free fields are filled from 11 octets of ``data``."""
    if not ADDRESS.fullmatch(address) or downlink_format not in FORMATS or len(data) < 11:
        raise RfprintError("a frame takes six hex digits, a known downlink format and 11 octets")
    length = LONG_BITS if downlink_format >= 16 else SHORT_BITS
    bits = np.pad(np.unpackbits(np.frombuffer(data, np.uint8))[: length - PARITY_BITS], (0, 24))
    bits[:5], overlay = _bits(downlink_format, 5), int(address, 16)
    if downlink_format not in OVERLAID:
        bits[8:32], overlay = _bits(overlay, 24), interrogator
    bits[-PARITY_BITS:] = _bits(int(_remainders(bits)) ^ overlay, PARITY_BITS)
    return bits


def chips(bits: Array) -> Array:
    """The preamble and each bit's two chips, for (..., bits)."""
    data = np.stack([bits, 1 - bits], -1).reshape(*bits.shape[:-1], -1)
    return np.concatenate([np.broadcast_to(PREAMBLE, (*bits.shape[:-1], 16)), data], -1)


def addresses(bits: Array) -> tuple[Array, Array]:
    """For (frames, 112) bits: the address that each proves, and the one overlaid on it; else 0."""
    kind, stated = _number(bits[:, :5]), _number(bits[:, 8:32])
    remainder = np.where(bits[:, 0], _remainders(bits), _remainders(bits[:, :SHORT_BITS]))
    allowed = np.select([kind == ALL_CALL, np.isin(kind, SQUITTERS)], [_INTERROGATOR_CODES, 1], 0)
    return stated * (remainder < allowed), remainder * np.isin(kind, OVERLAID)


def names(numbers: Array) -> Array:
    return np.array([f"{each:06x}" if each else "" for each in numbers.tolist()], object)


def _remainders(bits: Array) -> Array:
    return np.asarray(np.bitwise_xor.reduce(bits * _powers()[-bits.shape[-1] :], -1))


@cache
def _powers() -> Array:
    """What each bit of a long frame leaves, when divided by the generator."""
    powers = [1]
    while len(powers) < LONG_BITS:
        powers.append(min(2 * powers[-1], 2 * powers[-1] ^ _GENERATOR))
    return np.array(powers[::-1], np.int32)


def _bits(number: int, count: int) -> Array:
    return number >> np.arange(count)[::-1] & 1


def _number(bits: Array) -> Array:
    return np.asarray(bits @ (1 << np.arange(bits.shape[1])[::-1]))
