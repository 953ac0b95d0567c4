"""Ideal 802.11a/g/n frames, from octets to samples."""

import math
import zlib
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import scipy.fft

from rfprint.signals.wifi import coding, ofdm
from rfprint.signals.wifi.coding import FFT_SIZE, GUARD, Mode
from rfprint.signals.wifi.mac import MAX_OCTETS
from rfprint.signals.wifi.preamble import ideal_preamble
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError

HEADER_OCTETS = 24
CHECKSUM_OCTETS = 4

_HEADER_MODE = coding.LEGACY_MODES[6]


class _Field(NamedTuple):
    spectra: Array  # (frames or 1, symbols, 64), of unit total power
    guard: int = GUARD
    body: int = FFT_SIZE


def data_frames(sender: str, payloads: Array, *, sequence: Array | int = 0) -> Array:
    """Broadcast data frames from the address ``sender``, with their checksums.

    ``payloads`` is uint8 (frames, octets); the result is 28 octets longer.
    """
    address = bytes.fromhex(sender.replace(":", ""))
    header = b"\x08\x00\x00\x00" + b"\xff" * 6 + 2 * address
    control = (np.broadcast_to(sequence, len(payloads)) % 4096 << 4).astype("<u2")
    bodies = [
        header + number.tobytes() + payload.tobytes()
        for number, payload in zip(control, payloads, strict=True)
    ]
    frames = b"".join(body + zlib.crc32(body).to_bytes(4, "little") for body in bodies)
    octets = HEADER_OCTETS + payloads.shape[1] + CHECKSUM_OCTETS
    return np.frombuffer(frames, np.uint8).reshape(len(payloads), octets)


def modulate(
    octets: Array,
    *,
    mbps: int = 6,
    mcs: int | None = None,
    short_guard: bool = False,
    oversampling: int = 1,
    scrambler: Array | int = 0b1011101,
) -> Array:
    """The samples of uint8 (..., octets) frames at ``oversampling`` times 20 MS/s.

    ``mbps`` is a legacy rate; ``mcs`` (0 to 7) sends an HT mixed-format frame in its place.
    ``scrambler`` is the state, 1 to 127, of all frames or of each. The result is complex64 of
    unit mean power. Symbols blend over 100 ns, as the standard suggests, so the preamble starts
    at sample ``oversampling - 1`` and the last symbol fades out over ``oversampling`` more.
    """
    frames = octets.reshape(-1, octets.shape[-1])
    count = frames.shape[1]
    if not 1 <= count <= MAX_OCTETS:
        raise RfprintError(f"a frame holds 1 to {MAX_OCTETS} octets, not {count}")
    if mbps not in coding.LEGACY_MODES or mcs not in (None, *range(len(coding.HT_MODES))):
        raise RfprintError(
            f"no 802.11 rate is {mbps} Mb/s with MCS {mcs}; choose from "
            f"{', '.join(map(str, coding.LEGACY_MODES))} Mb/s, or MCS 0 to 7"
        )
    short, long = _training_spectra()
    fields = [_Field(short, 0, 160), _Field(long, 32, 128)]
    if mcs is None:
        data = _data_spectra(frames, coding.LEGACY_MODES[mbps], scrambler)
        fields += [_legacy_signal(mbps, count), _Field(data)]
    else:
        data = _data_spectra(frames, coding.HT_MODES[mcs], scrambler)
        guard = coding.SHORT_GUARD if short_guard else GUARD
        # Legacy stations are told of a 6 Mb/s frame that lasts as long.
        symbols = 4 + math.ceil(data.shape[1] * (FFT_SIZE + guard) / (FFT_SIZE + GUARD))
        ht_long = ofdm.long_training(ht=True)[None, None]
        fields += [_legacy_signal(6, 3 * symbols - 3), _ht_signal(mcs, count, short_guard)]
        fields += [_Field(short), _Field(ht_long), _Field(data, guard)]
    return _synthesize(fields, len(frames), oversampling).reshape(*octets.shape[:-1], -1)


@cache
def _training_spectra() -> Array:
    periods = ideal_preamble()[np.add.outer([64, 192], np.arange(FFT_SIZE))]
    spectra: Array = scipy.fft.fft(periods, norm="forward").astype(np.complex64)
    return spectra[:, None, None]


def _bits(value: int, count: int) -> Array:
    return (value >> np.arange(count) & 1).astype(np.uint8)


@lru_cache(maxsize=16)
def _legacy_signal(mbps: int, octets: int) -> _Field:
    value = coding.RATE_FIELDS[mbps] | octets << 5
    bits = _bits(value | (value.bit_count() & 1) << 17, 24)
    return _Field(_spectra(bits[None], _HEADER_MODE, first_symbol=0))


def _ht_signal(mcs: int, octets: int, short_guard: bool) -> _Field:
    smoothing_not_sounding_reserved = 0b111
    bits = _bits(mcs | octets << 8 | smoothing_not_sounding_reserved << 24 | short_guard << 31, 34)
    bits = np.concatenate([bits, coding.ht_signal_crc(bits), _bits(0, coding.TAIL_BITS)])
    spectra = _spectra(bits[None], _HEADER_MODE, first_symbol=1)
    spectra[..., coding.LEGACY_SUBCARRIERS] *= 1j
    return _Field(spectra)


def _data_spectra(frames: Array, mode: Mode, scrambler: Array | int) -> Array:
    bits = np.zeros((len(frames), mode.symbols(frames.shape[1]) * mode.data_bits), np.uint8)
    tail = coding.SERVICE_BITS + 8 * frames.shape[1]
    bits[:, coding.SERVICE_BITS : tail] = np.unpackbits(frames, axis=1, bitorder="little")
    bits ^= coding.SCRAMBLER[scrambler][..., np.arange(bits.shape[1]) % 127]
    bits[:, tail : tail + coding.TAIL_BITS] = 0
    return _spectra(bits, mode, first_symbol=3 if mode.ht else 1)


def _spectra(bits: Array, mode: Mode, *, first_symbol: int) -> Array:
    """Code, puncture, interleave and map (frames, bits) to (frames, symbols, 64)."""
    frames = np.ones(len(bits), np.int64)
    spectra = ofdm.modulate(
        bits.ravel(),
        counts=frames * (bits.shape[1] // mode.data_bits),
        modes=frames * ofdm.MODES.index(mode),
        first_pilot=frames * first_symbol,
    )
    return spectra.reshape(len(bits), -1, FFT_SIZE)


def _synthesize(fields: list[_Field], frames: int, oversampling: int) -> Array:
    """Extend each symbol cyclically, and cross-fade it into its neighbours."""
    size, lead, overlap = FFT_SIZE * oversampling, oversampling - 1, 2 * oversampling - 1
    rise = (np.sin(np.pi / 2 * np.arange(1, overlap + 1) / (overlap + 1)) ** 2).astype(np.float32)
    total = sum(field.spectra.shape[1] * (field.guard + field.body) for field in fields)
    samples = np.zeros((frames, total * oversampling + overlap), np.complex64)
    first = 0
    for spectra, guard, body in fields:
        padded = np.zeros((*spectra.shape[:2], size), np.complex64)
        padded[..., :32], padded[..., -32:] = spectra[..., :32], spectra[..., 32:]
        length = (guard + body) * oversampling
        instants = np.arange(length + overlap) - lead - guard * oversampling
        symbols = scipy.fft.ifft(padded, norm="forward").take(instants % size, axis=-1)
        symbols[..., :overlap] *= rise
        symbols[..., length:] *= rise[::-1]
        for symbol in symbols.swapaxes(0, 1):
            samples[:, first : first + length + overlap] += symbol
            first += length
    return samples
