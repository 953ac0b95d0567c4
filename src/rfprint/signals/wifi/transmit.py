"""Ideal OFDM frames, from octets to samples."""

import math
import zlib
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import scipy.fft

from rfprint.dsp.phasors import rotation
from rfprint.signals.wifi import coding, mac, ofdm
from rfprint.signals.wifi.coding import FFT_SIZE, GUARD, Mode
from rfprint.signals.wifi.mac import MAX_OCTETS
from rfprint.signals.wifi.preamble import ideal_preamble
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError

HEADER_OCTETS = 24
CHECKSUM_OCTETS = 4
AMENDMENTS = ("ac", "ax")

_HEADER_MODE = coding.LEGACY_MODES[6]


class _Field(NamedTuple):
    spectra: Array  # (frames or 1, symbols, bins), of unit total power
    guard: int = GUARD
    body: int = FFT_SIZE
    legacy: bool = True  # it takes the cyclic shifts of the fields that any station reads


def data_frames(
    sender: str, payloads: Array, *, sequence: Array | int = 0, frame_type: str = "data"
) -> Array:
    """Broadcast frames from the address ``sender``, with their checksums.

    ``payloads`` is uint8 (frames, octets); the result is 28 octets longer.
    """
    address = bytes.fromhex(sender.replace(":", ""))
    header = bytes([mac.TYPE_CODES[frame_type], 0, 0, 0]) + b"\xff" * 6 + 2 * address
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
    amendment: str | None = None,
    width_mhz: int = 20,
    chains: int = 1,
    chain: int = 0,
) -> Array:
    """The samples of uint8 (..., octets) frames at ``oversampling`` times 20 MS/s.

    ``mbps`` is a legacy rate; ``mcs`` (0 to 7) sends an HT mixed-format frame in its place.
    ``scrambler`` is the state, 1 to 127, of all frames or of each. The result is complex64 of
    unit mean power. Symbols blend over 100 ns, as the standard suggests, so the preamble starts
    at sample ``oversampling - 1`` and the last symbol fades out over ``oversampling`` more.

    ``amendment`` (ac or ax) sends a VHT or HE frame. Those, and HT over 40 MHz, are true as far as
    the fields that tell their format, and random points fill the rest. Every field is copied to
    each 20 MHz of ``width_mhz``, and shifted cyclically as for that ``chain`` of ``chains``.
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
    symbols = data_symbols(count, mbps=mbps, mcs=mcs, amendment=amendment)
    ht_training = [short, ofdm.long_training(ht=True)[None, None]]
    later = [_Field(each, legacy=False) for each in ht_training]
    # Legacy stations are told of a 6 Mb/s frame that lasts as long.
    if amendment == "ax":
        fields += _he_fields(frames, symbols)
    elif amendment == "ac":
        fields += [_legacy_signal(6, 3 * (5 + symbols) - 3), _vht_signal(mcs or 0, width_mhz)]
        fields += [*later, _Field(_filler(frames, 1 + symbols, 28), legacy=False)]
    elif mcs is not None:
        guard, wide = coding.SHORT_GUARD if short_guard else GUARD, width_mhz > 20
        announced = 4 + math.ceil(symbols * (FFT_SIZE + guard) / (FFT_SIZE + GUARD))
        fields += [_legacy_signal(6, 3 * announced - 3), _ht_signal(mcs, count, short_guard, wide)]
        data = (
            _filler(frames, symbols, 28)
            if wide
            else _data_spectra(frames, coding.HT_MODES[mcs], scrambler)
        )
        fields += [*later, _Field(data, guard, legacy=False)]
    else:
        data = _data_spectra(frames, coding.LEGACY_MODES[mbps], scrambler)
        fields += [_legacy_signal(mbps, count), _Field(data)]
    shifts = coding.LEGACY_SHIFTS[chains][chain], coding.HT_SHIFTS[chains][chain]
    samples = _synthesize(fields, len(frames), oversampling, shifts)
    if width_mhz > 20:
        # The copies' distances from the oscillator turn a whole number of times in any guard.
        instants = (np.arange(samples.shape[1]) + 1) / oversampling - 1 - shifts[0]
        rotations = np.array(coding.TONE_ROTATIONS[width_mhz], np.complex64)
        centres = np.arange(len(rotations)) - (len(rotations) - 1) / 2
        samples *= rotation(np.outer(instants, centres)) @ rotations / math.sqrt(len(rotations))
    return samples.reshape(*octets.shape[:-1], -1)


def data_symbols(octets: int, *, mbps: int, mcs: int | None, amendment: str | None) -> int:
    """How many carry a frame. Those of 802.11ax are four times as long."""
    if mcs is None and not amendment:
        return coding.LEGACY_MODES[mbps].symbols(octets)
    return -(-coding.HT_MODES[mcs or 0].symbols(octets) // (4 if amendment == "ax" else 1))


def duration_s(octets: int, *, mbps: int, mcs: int | None, amendment: str | None) -> float:
    """Of a frame with the long guard interval."""
    symbols = data_symbols(octets, mbps=mbps, mcs=mcs, amendment=amendment)
    if amendment == "ax":
        return 36e-6 + 13.6e-6 * (1 + symbols)
    return (40e-6 if amendment else 20e-6 if mcs is None else 36e-6) + 4e-6 * symbols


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


def _ht_signal(mcs: int, octets: int, short_guard: bool, wide: bool) -> _Field:
    smoothing_not_sounding_reserved = 0b111
    value = mcs | wide << 7 | octets << 8 | smoothing_not_sounding_reserved << 24
    return _later_signal(value | short_guard << 31, turned=slice(0, 2))


def _vht_signal(mcs: int, width_mhz: int) -> _Field:
    reserved, one_user = 1 << 2 | 1 << 23 | 1 << 33, 63 << 4
    width = list(coding.TONE_ROTATIONS).index(width_mhz)
    return _later_signal(width | reserved | one_user | mcs << 28, turned=slice(1, 2))


def _later_signal(value: int, *, turned: slice) -> _Field:
    """HT-SIG or VHT-SIG-A. Which of the two symbols lie on the Q axis tells them apart."""
    bits = _bits(value, 34)
    bits = np.concatenate([bits, coding.ht_signal_crc(bits), _bits(0, coding.TAIL_BITS)])
    spectra = _spectra(bits[None], _HEADER_MODE, first_symbol=1)
    spectra[:, turned, coding.LEGACY_SUBCARRIERS] *= 1j
    return _Field(spectra)


def _he_fields(frames: Array, symbols: int) -> list[_Field]:
    """SIGNAL is sent twice, with a length that is no multiple of three."""
    size = 4 * FFT_SIZE
    announced = 4 + math.ceil((1 + symbols) * (size + GUARD) / (FFT_SIZE + GUARD))
    signal = _legacy_signal(6, 3 * announced - 5)
    signal_a = _Field(_filler(frames, 2, 28).real * np.float32(np.sqrt(2)))
    short = _Field(_training_spectra()[0], legacy=False)
    data = _Field(_filler(frames, 1 + symbols, 122, size), GUARD, size, legacy=False)
    return [signal, signal, signal_a, short, data]


def _filler(frames: Array, symbols: int, outermost: int, size: int = FFT_SIZE) -> Array:
    """QPSK points that follow from each frame's octets, on all subcarriers but the central one."""
    spectra = np.zeros((len(frames), symbols, size), np.complex64)
    used = np.r_[-outermost:0, 1 : outermost + 1]
    for own, frame in zip(spectra, frames, strict=True):
        drawn = np.random.default_rng(frame).integers(4, size=(symbols, len(used)))
        own[:, used] = coding.constellation(2)[drawn] / math.sqrt(len(used))
    return spectra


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


def _synthesize(
    fields: list[_Field], frames: int, oversampling: int, shifts: tuple[int, int] = (0, 0)
) -> Array:
    """Extend each symbol cyclically, and cross-fade it into its neighbours."""
    lead, overlap = oversampling - 1, 2 * oversampling - 1
    rise = (np.sin(np.pi / 2 * np.arange(1, overlap + 1) / (overlap + 1)) ** 2).astype(np.float32)
    total = sum(field.spectra.shape[1] * (field.guard + field.body) for field in fields)
    samples = np.zeros((frames, total * oversampling + overlap), np.complex64)
    first = 0
    for spectra, guard, body, legacy in fields:
        size, half = spectra.shape[-1] * oversampling, spectra.shape[-1] // 2
        padded = np.zeros((*spectra.shape[:2], size), np.complex64)
        padded[..., :half], padded[..., -half:] = spectra[..., :half], spectra[..., half:]
        length = (guard + body) * oversampling
        instants = np.arange(length + overlap) - lead - (guard + shifts[not legacy]) * oversampling
        symbols = scipy.fft.ifft(padded, norm="forward").take(instants % size, axis=-1)
        symbols[..., :overlap] *= rise
        symbols[..., length:] *= rise[::-1]
        for symbol in symbols.swapaxes(0, 1):
            samples[:, first : first + length + overlap] += symbol
            first += length
    return samples
