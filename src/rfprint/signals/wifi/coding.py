"""The tables of 802.11a/g/n at 20 MHz with one stream, shared by transmitter and decoder.

Subcarriers are signed numbers, which also index a 64-point FFT. Bits are uint8.
"""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from rfprint.support.arrays import Array

FFT_SIZE = 64
GUARD = 16
SHORT_GUARD = 8
SERVICE_BITS = 16
TAIL_BITS = 6

PILOT_SUBCARRIERS = np.array([-21, -7, 7, 21])
PILOT_VALUES = np.array([1, 1, 1, -1], np.float32)  # HT data symbol n rolls these left by n
LEGACY_SUBCARRIERS = np.setdiff1d(np.arange(-26, 27), [0, *PILOT_SUBCARRIERS])
HT_SUBCARRIERS = np.setdiff1d(np.arange(-28, 29), [0, *PILOT_SUBCARRIERS])
HT_EDGE_TRAINING = {-28: 1, -27: 1, 27: -1, 28: -1}  # what HT adds to the long training symbol

# Each chain's cyclic shift in samples of 50 ns, by the number of chains: in the fields that a
# legacy station reads, and in those after them. A negative shift is an advance.
LEGACY_SHIFTS = {1: (0,), 2: (0, -4), 3: (0, -2, -4), 4: (0, -1, -2, -3)}
HT_SHIFTS = {1: (0,), 2: (0, -8), 3: (0, -8, -4), 4: (0, -8, -4, -12)}
# What multiplies each 20 MHz copy of a field, from the lowest, by the channel's width in MHz.
TONE_ROTATIONS: dict[int, tuple[complex, ...]] = {20: (1,), 40: (1, 1j), 80: (1, -1, -1, -1)}

# The highest of each generator's seven bits weighs the newest input bit.
GENERATORS = (0o133, 0o171)

# Which of the code's outputs A0 B0 A1 B1 ... are sent, by code rate.
PUNCTURING = {
    (1, 2): np.array([1, 1], bool),
    (2, 3): np.array([1, 1, 1, 0], bool),
    (3, 4): np.array([1, 1, 1, 0, 0, 1], bool),
    (5, 6): np.array([1, 1, 1, 0, 0, 1, 1, 0, 0, 1], bool),
}


class Mode(NamedTuple):
    """A modulation and code rate."""

    bits_per_subcarrier: int
    code_rate: tuple[int, int]
    ht: bool = False

    @property
    def subcarriers(self) -> Array:
        return HT_SUBCARRIERS if self.ht else LEGACY_SUBCARRIERS

    @property
    def coded_bits(self) -> int:
        """Per OFDM symbol."""
        return self.bits_per_subcarrier * len(self.subcarriers)

    @property
    def data_bits(self) -> int:
        """Per OFDM symbol."""
        return self.coded_bits * self.code_rate[0] // self.code_rate[1]

    def symbols(self, octets: int) -> int:
        """The OFDM symbols that carry a frame of this many octets."""
        return -(-(SERVICE_BITS + 8 * octets + TAIL_BITS) // self.data_bits)


# By Mb/s. The SIGNAL and HT-SIG fields are coded as 6 Mb/s is, without scrambling.
LEGACY_MODES = {
    6: Mode(1, (1, 2)),
    9: Mode(1, (3, 4)),
    12: Mode(2, (1, 2)),
    18: Mode(2, (3, 4)),
    24: Mode(4, (1, 2)),
    36: Mode(4, (3, 4)),
    48: Mode(6, (2, 3)),
    54: Mode(6, (3, 4)),
}

# The first four bits of the SIGNAL field by Mb/s, as a number whose lowest bit is sent first.
RATE_FIELDS = {6: 11, 9: 15, 12: 10, 18: 14, 24: 9, 36: 13, 48: 8, 54: 12}

# By MCS index.
HT_MODES = (
    *(LEGACY_MODES[mbps]._replace(ht=True) for mbps in (6, 12, 18, 24, 36, 48, 54)),
    Mode(6, (5, 6), ht=True),
)


def _scrambler_table() -> Array:
    state = np.arange(128)
    table = np.empty((128, 127), np.uint8)
    for index in range(127):
        bit = (state >> 6 ^ state >> 3) & 1
        table[:, index] = bit
        state = (state << 1 | bit) & 127
    return table


# One period of the scrambling sequence from each state. A state is the last seven outputs,
# the newest as its lowest bit.
SCRAMBLER = _scrambler_table()

# The pilots' sign in each OFDM symbol, counted from the SIGNAL field, modulo 127.
PILOT_POLARITY = 1 - 2 * SCRAMBLER[127].astype(np.float32)


def convolve(bits: Array) -> Array:
    """The rate-1/2 code of (..., bits), from the zero state: (..., 2 * bits) as A0 B0 A1 B1."""
    count = bits.shape[-1]
    outputs = np.zeros((2, *bits.shape), np.uint8)
    for output, generator in zip(outputs, GENERATORS, strict=True):
        for delay in range(min(7, count)):
            if generator >> (6 - delay) & 1:
                output[..., delay:] ^= bits[..., : count - delay]
    return np.stack(tuple(outputs), axis=-1).reshape(*bits.shape[:-1], 2 * count)


@cache
def interleaver(mode: Mode) -> Array:
    """Where each coded bit of a symbol is sent: ``coded = sent[interleaver(mode)]``."""
    count, columns = mode.coded_bits, 13 if mode.ht else 16
    per_axis = max(mode.bits_per_subcarrier // 2, 1)
    index = np.arange(count)
    spread = count // columns * (index % columns) + index // columns
    places: Array = (
        spread - spread % per_axis + (spread + count - columns * spread // count) % per_axis
    )
    return places


@cache
def constellation(bits_per_subcarrier: int) -> Array:
    """Points of unit mean power, by their bits read as a number with the first bit highest.

    The first half of the bits chooses I and the second Q, each in Gray code.
    """
    if bits_per_subcarrier == 1:
        return np.array([-1, 1], np.complex64)
    rank = np.arange(2 ** (bits_per_subcarrier // 2))
    levels = np.empty(len(rank))
    levels[rank ^ rank >> 1] = 2 * rank - rank[-1]
    points = (levels[:, None] + 1j * levels).ravel()
    scaled: Array = (points / np.sqrt(np.mean(np.abs(points) ** 2))).astype(np.complex64)
    return scaled


def ht_signal_crc(bits: Iterable[int]) -> Array:
    """The eight check bits after the first 34 of HT-SIG or VHT-SIG-A, in the order sent."""
    register = 0xFF
    for bit in bits:
        register = (register << 1 & 0xFF) ^ (0x07 if register >> 7 != bit else 0)
    return np.unpackbits(np.array([register ^ 0xFF], np.uint8))
