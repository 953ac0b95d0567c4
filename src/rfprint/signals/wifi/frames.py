"""Decoding the OFDM frames that follow preambles, and measuring each against its remade self."""

from typing import NamedTuple

import numpy as np

from rfprint.bursts import Bursts
from rfprint.dsp import clipped_share
from rfprint.hardware.reference import Blocks, Fit, fit_reference
from rfprint.signals.wifi import coding, mac, ofdm, viterbi
from rfprint.signals.wifi.chains import Chains
from rfprint.signals.wifi.coding import FFT_SIZE, GUARD, SERVICE_BITS, TAIL_BITS
from rfprint.signals.wifi.headers import (
    BASIC_MODE,
    FIRST_HT_MODE,
    HT_TRAINING,
    LONG_SYMBOLS,
    MOST_OCTETS,
    SIGNAL_SYMBOL,
    sender_symbols,
)
from rfprint.signals.wifi.preamble import RATE
from rfprint.signals.wifi.weak import with_weak_frames_whole
from rfprint.support.arrays import Array

# Half a millisecond. Beyond it a radio's drift outweighs the noise that is left.
MEASURED_SYMBOLS = 128
# A receiver that clips this share of a frame looks like a tenth of a per cent of compression.
_CLIPPED_HIDES_AMPLIFIER = 0.001
# A real radio's first symbols lay a thousandth of a sample off: several ppm over fewer than these.
_LEAST_CLOCK_SYMBOLS = 12

_LEADING = np.array([*LONG_SYMBOLS, SIGNAL_SYMBOL, HT_TRAINING])  # known before the data
_IN_LEGACY_FIT = np.array([True, True, True, False])  # HT's data may pass another channel

# The scrambling bits that start with each seven, and the same as octets for as long as any frame.
_SCRAMBLING = np.tile(coding.SCRAMBLER, 8)
_KEYSTREAM = np.packbits(_SCRAMBLING, axis=1, bitorder="little")
_BY_START = np.argsort(_KEYSTREAM[:, 0] & 127)
_SCRAMBLING = _SCRAMBLING[_BY_START]
_KEYSTREAM = np.tile(_KEYSTREAM[_BY_START], MOST_OCTETS // 127 + 2)


class Decoded(NamedTuple):
    """Frames' data symbols, end to end."""

    leading: Array  # the spectra at _LEADING: (frames, 4, 64)
    channel: Array  # of the data, from their training
    spectra: Array
    offset: Array  # of each symbol's body
    bits: Array  # as sent: scrambled and padded
    octets: list[bytes]  # descrambled, and not checked


def held_symbols(rows: Bursts, headers: Array) -> Array:
    """How many of each frame's data symbols its row holds."""
    held = (rows.size - rows.start) * RATE / rows.sample_rate + GUARD / 2
    symbols = (held - headers["first"]) // (FFT_SIZE + headers["guard"])
    return np.asarray(np.clip(symbols, 0, headers["symbols"]), np.int64)


def read_frames(rows: Bursts, headers: Array, chains: Chains) -> tuple[list[mac.Borne], Fit]:
    """What each synchronised row's frame bears, and its sender's flaws.

    Both are empty where a frame fails its checksum. Only an aggregate is read if cut short.
    """
    borne, fit = [mac.Borne()] * len(rows), Fit.empty(len(rows))
    counts = held_symbols(rows, headers)
    chosen = np.flatnonzero((counts > 0) & (headers["aggregate"] | (counts == headers["symbols"])))
    if not len(chosen):
        return borne, fit
    rows, headers, counts = rows[chosen], headers[chosen], counts[chosen]
    decoded = decode(rows, headers, counts)
    good = np.zeros(len(rows), bool)
    for index, aggregate in enumerate(headers["aggregate"].tolist()):
        if frame := mac.read_frame(decoded.octets[index], aggregate=aggregate):
            borne[chosen[index]], good[index] = frame, True
    blocks = _blocks(decoded, headers, counts, good)
    ht = headers["mode"] >= FIRST_HT_MODE
    blocks = with_weak_frames_whole(blocks, rows, legacy=~ht)
    if (chains.number == 2).any():
        chains = Chains(chains.number[chosen], chains.gains[chosen])
        early = rows.start - np.round(rows.start)
        delays = ofdm.EARLY + early * RATE / rows.sample_rate
        blocks = blocks._replace(chains=chains.parted(decoded.channel, delays, ht=ht))
    own = fit_reference(blocks, carrier_hz=rows.carrier_hz, rate=RATE)
    clipped = clipped_share(rows.replace(length=rows.size)) > _CLIPPED_HIDES_AMPLIFIER
    own.forget(clipped, "cubic_i", "cubic_q", "second_cubic_i", "second_cubic_q")
    own.forget(counts < _LEAST_CLOCK_SYMBOLS, "clock")
    fit.values[chosen], fit.coupling[chosen] = own
    return borne, fit


def claimed_senders(rows: Bursts, headers: Array) -> list[str]:
    """The address at the head of each frame, unchecked. The rows need hold no more than that."""
    counts = np.minimum(held_symbols(rows, headers), sender_symbols(headers))
    claimed, chosen = [""] * len(rows), np.flatnonzero(counts)
    if len(chosen):
        heads = decode(rows[chosen], headers[chosen], counts[chosen]).octets
        for at, head in zip(chosen.tolist(), heads, strict=True):
            claimed[at] = mac.claimed_sender(
                head[mac.DELIMITER_OCTETS * headers["aggregate"][at] :]
            )
    return claimed


def decode(rows: Bursts, headers: Array, counts: Array) -> Decoded:
    """The first ``counts`` data symbols of each frame."""
    snr, ht = 10 ** (rows.snr_db / 10), headers["mode"] >= FIRST_HT_MODE
    leading = ofdm.spectra_at(rows, _LEADING)
    gains = ofdm.channel(leading[:, :2].mean(1), ht=False, snr=2 * snr)
    if ht.any():
        gains[ht] = ofdm.channel(leading[ht, -1], ht=True, snr=snr[ht])
    frame, symbol = _numbered(counts)
    guard = headers["guard"][frame]
    offset = headers["first"][frame] + guard + symbol * (FFT_SIZE + guard)
    spectra = ofdm.spectra(rows, frame=frame, offset=offset)
    modes = np.ascontiguousarray(headers["mode"])
    soft = ofdm.demodulate(
        spectra, gains, counts=counts, modes=modes, first_pilot=np.where(ht, 3, 1), snr=snr
    )
    room = counts * ofdm.DATA_BITS[modes]
    first = np.cumsum(room) - room
    used = np.minimum(SERVICE_BITS + 8 * headers["octets"] + TAIL_BITS, room)
    bits, frames = viterbi.decode(soft, first=first, bits=used), []
    for begins, count, whole in zip(first.tolist(), used.tolist(), room.tolist(), strict=True):
        octets = np.packbits(bits[begins : begins + count // 8 * 8], bitorder="little")
        start = octets[0] & 127  # the service field's first seven bits are zero before scrambling
        bits[begins + count : begins + whole] = _SCRAMBLING[start, count % 127 :][: whole - count]
        frames.append((octets ^ _KEYSTREAM[start, : len(octets)])[SERVICE_BITS // 8 :].tobytes())
    return Decoded(leading, gains, spectra, offset, bits, frames)


def _blocks(decoded: Decoded, headers: Array, counts: Array, good: Array) -> Blocks:
    """The good frames' symbols from the long training on, beside the same symbols remade."""
    modes, count = np.ascontiguousarray(headers["mode"]), len(counts)
    ht, ones = modes >= FIRST_HT_MODE, np.ones(count, np.int64)
    known = np.empty_like(decoded.leading)
    known[:, :2], known[:, 3] = ofdm.long_training(ht=False), ofdm.long_training(ht=True)
    known[:, 2] = ofdm.modulate(
        headers["signal"].ravel(), counts=ones, modes=BASIC_MODE * ones, first_pilot=0 * ones
    )
    data = ofdm.modulate(decoded.bits, counts=counts, modes=modes, first_pilot=np.where(ht, 3, 1))

    frame, symbol = _numbered(counts)
    owner = np.append(np.arange(count).repeat(len(_LEADING)), frame)
    wanted = np.append(_IN_LEGACY_FIT ^ ht[:, None], symbol < MEASURED_SYMBOLS) & good[owner]
    order = np.flatnonzero(wanted)[np.argsort(owner[wanted], kind="stable")]
    received = np.concatenate([decoded.leading.reshape(-1, FFT_SIZE), decoded.spectra])[order]
    ideal = np.concatenate([known.reshape(-1, FFT_SIZE), data])[order]
    ideal *= ofdm.SEEN_EARLY
    return Blocks(
        received=received,
        ideal=ideal,
        instants=np.append(np.tile(_LEADING, count), decoded.offset)[order],
        counts=np.bincount(owner[order], minlength=count),
    )


def _numbered(counts: Array) -> tuple[Array, Array]:
    """Each symbol's frame, and its number within it."""
    frame = np.repeat(np.arange(len(counts)), counts)
    return frame, np.arange(len(frame)) - (np.cumsum(counts) - counts)[frame]
