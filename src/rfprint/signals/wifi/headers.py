"""The SIGNAL fields that follow an OFDM preamble: a frame's format, rate and length."""

import numpy as np

from rfprint.bursts import Bursts
from rfprint.signals.wifi import coding, mac, ofdm, viterbi
from rfprint.signals.wifi.coding import FFT_SIZE, GUARD, SERVICE_BITS, TAIL_BITS
from rfprint.signals.wifi.preamble import LENGTH, LONG_SYMBOL_START
from rfprint.support.arrays import Array

# In samples at RATE, from the preamble's start.
_SYMBOL = FFT_SIZE + GUARD
HEADER_END = LENGTH + 3 * _SYMBOL  # after SIGNAL and the two symbols that may be HT-SIG
LONG_SYMBOLS = LONG_SYMBOL_START + FFT_SIZE * np.arange(2)
SIGNAL_SYMBOL = LENGTH + GUARD
HT_TRAINING = HEADER_END + _SYMBOL + GUARD
_HT_DATA = HEADER_END + 2 * _SYMBOL

SIGNAL_BITS = 24
_TRACEBACK = 24  # bits that must follow one, for the decoder to be fairly sure of it
MOST_OCTETS = 8192  # more than any one frame holds; an aggregate is read only this far

# What the headers say of a frame. One that cannot be read has no symbols.
HEADER = np.dtype(
    [
        ("name", object),  # as in the `mode` column
        ("dsss", np.bool_),
        ("mode", np.int64),  # an index into ofdm.MODES; for 802.11b, the bits of a symbol
        ("octets", np.int64),
        ("aggregate", np.bool_),
        ("guard", np.int64),
        ("first", np.int64),  # where its data begin
        ("symbols", np.int64),
        ("end", np.int64),  # of the last that will be read
        ("signal", np.uint8, SIGNAL_BITS),
    ]
)

BASIC_MODE = ofdm.MODES.index(coding.LEGACY_MODES[6])
FIRST_HT_MODE = ofdm.MODES.index(coding.HT_MODES[0])
_MODE_BY_RATE_FIELD = np.full(16, -1)
_MODE_BY_RATE_FIELD[[coding.RATE_FIELDS[mbps] for mbps in coding.LEGACY_MODES]] = np.arange(8)
# Those of ofdm.MODES, then those with more streams.
MODE_NAMES = np.array(
    [f"802.11a/g {mbps} Mb/s" for mbps in coding.LEGACY_MODES]
    + [f"802.11n MCS {mcs}" for mcs in range(128)],
    object,
)
VHT_NAME, HE_NAME = "802.11ac", "802.11ax"
_REPEATED = 0.6  # the correlation of SIGNAL with its copy; with data it is 0.14 rms


def sender_symbols(headers: Array) -> Array:
    """The data symbols that it takes to read each frame's transmitter address."""
    bits = 8 * (mac.SENDER_END + mac.DELIMITER_OCTETS * headers["aggregate"])
    coded = -(-(SERVICE_BITS + bits + _TRACEBACK) // ofdm.DATA_BITS[headers["mode"]])
    needed = np.where(headers["dsss"], bits // np.maximum(headers["mode"], 1) + 1, coded)
    return np.asarray(np.minimum(needed, headers["symbols"]))


def sender_end(headers: Array) -> Array:
    """Where those symbols end."""
    each = (headers["end"] - headers["first"]) // np.maximum(headers["symbols"], 1)
    return np.asarray(headers["first"] + each * sender_symbols(headers))


def read_headers(rows: Bursts) -> Array:
    """Decode SIGNAL, and what a later format adds to it, from rows that reach HEADER_END."""
    spectra = ofdm.spectra_at(rows, np.append(LONG_SYMBOLS, SIGNAL_SYMBOL + _SYMBOL * np.arange(3)))
    snr = 10 ** (rows.snr_db / 10)
    gains = ofdm.channel(spectra[:, :2].mean(1), ht=False, snr=2 * snr)
    bits = _signal_bits(spectra[:, 2:3], gains, snr, first_pilot=0)
    mode = _MODE_BY_RATE_FIELD[_number(bits[:, :4])]
    readable = (mode >= 0) & (bits[:, :18].sum(1) % 2 == 0)
    headers = np.zeros(len(rows), HEADER)
    headers["mode"], headers["octets"] = mode.clip(0), _number(bits[:, 5:17])
    headers["guard"], headers["first"] = GUARD, LENGTH + _SYMBOL
    headers["name"], headers["signal"] = np.where(readable, MODE_NAMES[mode], ""), bits

    # Later formats all announce themselves to legacy stations as 6 Mb/s.
    basic = np.flatnonzero(readable & (mode == BASIC_MODE))
    if len(basic):
        points = (spectra[basic, 2:] * gains[basic, None].conj())[..., coding.LEGACY_SUBCARRIERS]
        on_q = np.abs(points.imag).sum(2) > np.abs(points.real).sum(2)
        # Every subcarrier counts alike, or a few strong ones would agree by chance.
        repeated = np.cos(np.angle(points[:, 0].conj() * points[:, 1])).mean(1) > _REPEATED
        he = basic[repeated & (headers["octets"][basic] % 3 != 0)]
        headers["name"][he], readable[he] = HE_NAME, False
        ht, vht = basic[on_q[:, 1]], basic[~on_q[:, 1] & on_q[:, 2]]
        for chosen, turned in (ht, slice(3, 5)), (vht, slice(4, 5)):
            if not len(chosen):
                continue
            spectra[chosen[:, None], turned, coding.LEGACY_SUBCARRIERS] *= -1j
            bits = _signal_bits(spectra[chosen, 3:], gains[chosen], snr[chosen], first_pilot=1)
            checked = np.array([_passes_check(row) for row in bits.tolist()])
            if chosen is ht:
                readable[ht] = _take_ht_signal(headers, ht, bits) & checked
                headers["name"][ht[~checked]] = ""
            else:
                headers["name"][vht[checked]], readable[vht[checked]] = VHT_NAME, False

    read = SERVICE_BITS + 8 * np.minimum(headers["octets"], MOST_OCTETS) + TAIL_BITS
    headers["symbols"] = -(-read // ofdm.DATA_BITS[headers["mode"]]) * readable
    headers["end"] = headers["first"] + headers["symbols"] * (FFT_SIZE + headers["guard"])
    return headers


def _passes_check(bits: list[int]) -> bool:
    return bool(coding.ht_signal_crc(bits[:34]).tolist() == bits[34:42])


def _take_ht_signal(headers: Array, ht: Array, bits: Array) -> Array:
    """Write what HT-SIG says into ``headers[ht]``, and tell which frames can be read."""
    mcs, octets = _number(bits[:, :7]), _number(bits[:, 8:24])
    # 40 MHz, space-time coding, LDPC and extension streams are not read.
    plain = (mcs < len(coding.HT_MODES)) & ~bits[:, [7, 28, 29, 30, 32, 33]].any(1)
    mode = FIRST_HT_MODE + mcs * plain
    # The legacy header announces the same duration, which bounds a false length.
    announced = headers["octets"][ht] // 3 + 2
    fits = 8 * octets <= announced * ofdm.DATA_BITS[mode] * _SYMBOL / (
        FFT_SIZE + coding.SHORT_GUARD
    )
    headers["name"][ht] = MODE_NAMES[FIRST_HT_MODE + mcs]
    headers["mode"][ht], headers["octets"][ht] = mode, octets
    headers["aggregate"][ht], headers["first"][ht] = bits[:, 27], _HT_DATA
    headers["guard"][ht] = np.where(bits[:, 31], coding.SHORT_GUARD, GUARD)
    readable: Array = plain & fits
    return readable


def _number(bits: Array) -> Array:
    """Each row of bits as a number, the first bit lowest."""
    number: Array = bits @ (1 << np.arange(bits.shape[1]))
    return number


def _signal_bits(spectra: Array, gains: Array, snr: Array, *, first_pilot: int) -> Array:
    """The bits of a SIGNAL field, from its (frames, symbols, 64) spectra."""
    count, symbols = spectra.shape[:2]
    soft = ofdm.demodulate(
        np.ascontiguousarray(spectra).reshape(-1, FFT_SIZE),
        gains,
        counts=np.full(count, symbols),
        modes=np.full(count, BASIC_MODE),
        first_pilot=np.full(count, first_pilot),
        snr=snr,
    )
    bits = symbols * SIGNAL_BITS
    decoded = viterbi.decode(soft, first=bits * np.arange(count), bits=np.full(count, bits))
    return decoded.reshape(count, bits)
