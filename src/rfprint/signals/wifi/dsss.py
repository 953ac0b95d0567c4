"""802.11b's layout and waveform, shared by transmitter and receiver.

    long    128 ones,  delimiter 0xF3A0 at 1 Mb/s;  header at 1 Mb/s;  then the octets
    short   56 zeros,  delimiter 0x05CF at 1 Mb/s;  header at 2 Mb/s;  then the octets
    header  rate in 100 kb/s (8 bits), service (8), the octets' duration in µs (16), CRC (16)

All is scrambled, and sent as changes of phase. Each 1 µs symbol is an 11-chip Barker code.
"""

import binascii
from functools import cache
from typing import NamedTuple

import numpy as np

from rfprint.bursts import Bursts
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError

SYMBOL = 20  # samples at RATE
HEADER_BITS = 48
MODE_NAMES = {rate: f"802.11b {rate / 10:g} Mb/s" for rate in (10, 20, 55, 110)}  # by 100 kb/s
SPREAD_MBPS = (1, 2)  # 5.5 and 11 Mb/s use other codes, which are not read

_BARKER = np.array([1, -1, 1, 1, -1, 1, 1, 1, -1, -1, -1])
_QUARTER_TURNS = np.array([0, 1, 3, 2])  # by a pair of bits, the first highest; its own inverse


class Preamble(NamedTuple):
    sync: Array
    delimiter: Array
    header_mbps: int
    scrambler: tuple[int, ...]  # its last outputs, the newest first

    @property
    def header_start(self) -> int:
        """In symbols."""
        return len(self.sync) + len(self.delimiter)

    @property
    def data_start(self) -> int:
        return self.header_start + HEADER_BITS // self.header_mbps


def is_dsss(bursts: Bursts) -> Array:
    return np.isin(bursts.mode, list(MODE_NAMES.values()))


def bits_of(octets: bytes) -> Array:
    return np.unpackbits(np.frombuffer(octets, np.uint8), bitorder="little")


LONG = Preamble(np.ones(128, np.uint8), bits_of(b"\xa0\xf3"), 1, (1, 1, 0, 1, 1, 0, 0))
SHORT = Preamble(np.zeros(56, np.uint8), bits_of(b"\xcf\x05"), 2, (0, 0, 1, 1, 0, 1, 1))


def header_bits(mbps: float, duration_us: int, service: int = 0) -> Array:
    fields = bits_of(bytes([round(10 * mbps), service]) + duration_us.to_bytes(2, "little"))
    check = binascii.crc_hqx(np.packbits(fields).tobytes(), 0xFFFF) ^ 0xFFFF
    return np.append(fields, np.unpackbits(np.frombuffer(check.to_bytes(2), np.uint8)))


def modulate(
    octets: Array, *, mbps: int = 1, short_preamble: bool = False, oversampling: int = 1
) -> Array:
    """The samples of one uint8 frame at ``oversampling`` times 20 MS/s, as :func:`spread` gives."""
    if mbps not in SPREAD_MBPS or (short_preamble and mbps == 1):
        raise RfprintError("802.11b is sent at 1 or 2 Mb/s here, and a short preamble only at 2")
    form = SHORT if short_preamble else LONG
    header = header_bits(mbps, 8 * len(octets) // mbps)
    bits = np.concatenate([form.sync, form.delimiter, header, bits_of(octets.tobytes())])
    sent = list(form.scrambler[::-1])
    for bit in bits.tolist():
        sent.append(bit ^ sent[-4] ^ sent[-7])
    fields = np.split(np.array(sent[7:]), form.header_start + np.array([0, HEADER_BITS]))
    turns = np.concatenate([*map(to_turns, fields, (1, form.header_mbps, mbps))])
    return spread(1j ** (np.cumsum(turns) % 4), oversampling)


def to_turns(bits: Array, mbps: int) -> Array:
    """Each symbol's change of phase, in quarter turns."""
    turns: Array = 2 * bits if mbps == 1 else _QUARTER_TURNS[2 * bits[::2] + bits[1::2]]
    return turns


def to_bits(changes: Array, mbps: int) -> Array:
    """The likeliest scrambled bits, from each symbol times the conjugate of the one before."""
    if mbps == 1:
        return (changes.real < 0).astype(np.uint8)
    pairs = _QUARTER_TURNS[np.round(np.angle(changes) * (2 / np.pi)).astype(int) % 4]
    return np.stack([pairs >> 1, pairs & 1], axis=1).astype(np.uint8).ravel()


def descramble(bits: Array) -> Array:
    """It needs no seed, so its first seven bits mean nothing."""
    plain = bits.copy()
    plain[7:] ^= bits[3:-4] ^ bits[:-7]
    return plain


def spread(symbols: Array, oversampling: int = 1) -> Array:
    """Complex64 samples of unit power, with one idle symbol before and after."""
    padded = np.pad(symbols.astype(np.complex64), 2)
    neighbours = np.stack([padded[2:], padded[1:-1], padded[:-2]], axis=1)
    return np.asarray(neighbours @ code_shape(oversampling)).ravel()


@cache
def code_shape(oversampling: int = 1) -> Array:
    """A symbol's samples in the time before it, its own and that after: float32 (3, samples).

    Each chip is a raised cosine of roll-off 1, which ends at the spectral mask's 11 MHz.
    """
    size = 3 * SYMBOL * oversampling
    mhz = np.fft.rfftfreq(size, 3 / size)
    delays_us = 1 + (np.arange(len(_BARKER)) + 0.5) / len(_BARKER)
    spectrum = np.exp(-2j * np.pi * np.outer(mhz, delays_us)) @ _BARKER
    spectrum *= np.cos(np.pi / 2 * np.minimum(mhz / len(_BARKER), 1)) ** 2
    shape = np.fft.irfft(spectrum, size)
    return np.asarray(shape * np.sqrt(size / 3) / np.linalg.norm(shape), np.float32).reshape(3, -1)
