"""Receiving 802.11b: finding its code, reading header and octets, and measuring the sender."""

from typing import NamedTuple

import numpy as np
import scipy.fft

from rfprint.bursts import Bursts, Window
from rfprint.dsp import align
from rfprint.dsp.phasors import rotation
from rfprint.hardware.reference import Fit, fit_remade
from rfprint.hardware.workspace import SIZE
from rfprint.signals.wifi import dsss, mac
from rfprint.signals.wifi.dsss import HEADER_BITS, SYMBOL
from rfprint.signals.wifi.frames import MEASURED_SYMBOLS
from rfprint.signals.wifi.headers import HEADER
from rfprint.signals.wifi.preamble import RATE
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

# In samples at RATE, from a rise in power. The first 4 µs are the ramp's.
_LOCK_SYMBOLS = 48
LOCK = Window(4 * SYMBOL, 1024)
LENGTH = sum(LOCK)  # of a burst: about the short preamble's synchronisation field
HEADER_END = (dsss.LONG.data_start + 12) * SYMBOL
AMBIGUITY_HZ = RATE / (2 * SYMBOL)

_LEAST_CONTRAST = 1.5  # noise and OFDM seldom reach it; a clean code gives 7, and half a one 2
_CHIPS_APART, _MOST_ALIKE = 4, 0.7  # over 200 ns, a signal 2 MHz wide still correlates by 0.8
_FIRST_READ = 16  # symbols into a frame, where any radio has finished turning on
_CLEARLY = 1.5  # echoes blur the code, so another channel must match this much better
_TEMPLATE_MEMORY, _RECENTERED_EVERY = 16, 64  # symbols


class Lock(NamedTuple):
    start: float  # of a symbol, in samples of the segment
    carriers_hz: Array  # two that the symbols' phases cannot tell apart, the nearer to zero first
    away_hz: float  # where its channel lies, if it only overlaps the segment's
    snr_db: float
    noise_power: float


def code_power(segments: Array) -> Array:
    """The power that matches the code at each delay within a symbol, of (count, LOCK.length)."""
    code = scipy.fft.fft(dsss.code_shape()[1], LOCK.length).conj()
    code[0] = 0  # the receiver's DC
    matched = scipy.fft.ifft(scipy.fft.fft(segments) * code)[:, : _LOCK_SYMBOLS * SYMBOL]
    return np.asarray((np.abs(matched) ** 2).reshape(-1, _LOCK_SYMBOLS, SYMBOL).mean(1), float)


def may_be_spread(segments: Array, power: Array) -> Array:
    """Whether the code stands out at one delay. It also does in narrow signals of 1 MBd."""
    varying = segments - segments.mean(1, keepdims=True)
    alike = np.abs(np.vecdot(varying[:, :-_CHIPS_APART], varying[:, _CHIPS_APART:]))
    wide = alike < _MOST_ALIKE * np.vecdot(varying, varying).real
    return np.asarray(wide & (power.max(1) > _LEAST_CONTRAST * power.mean(1)))


def lock(segment: Array, power: Array) -> Lock:
    """Timing, carrier and noise, from the squares of the first symbols, which lose their data."""
    peak = int(power.argmax())
    left, top, right = np.sqrt(power[[peak - 1, peak, (peak + 1) % SYMBOL]])
    start = peak + (left - right) / (2 * min(left - 2 * top + right, -1e-300))
    samples = (segment - segment.mean())[peak:][: _LOCK_SYMBOLS * SYMBOL].astype(complex)
    squares, apart = (samples.reshape(-1, SYMBOL) @ dsss.code_shape()[1]) ** 2, AMBIGUITY_HZ / RATE
    carrier = np.angle(np.vdot(squares[:-1], squares[1:])) / (2 * np.pi) * apart
    first, second = (squares * rotation(-carrier / apart * np.arange(len(squares)))).reshape(2, -1)
    carrier += np.angle(second.sum() * first.sum().conj()) / (np.pi * len(squares)) * apart

    # Noise is what a symbol and its two neighbours leave unexplained.
    symbols = (samples * rotation(-carrier * np.arange(len(samples)))).reshape(-1, SYMBOL)
    matched = symbols @ dsss.code_shape()[1]
    signs = np.sign((matched * np.sqrt((matched**2).sum()).conj()).real)
    known = np.stack([signs[:-2], signs[1:-1], signs[2:], np.ones(len(signs) - 2)], axis=1)
    shapes = np.linalg.lstsq(known, symbols[1:-1])[0]
    misfit = symbols[1:-1] - known @ shapes
    total = np.mean(np.abs(symbols) ** 2) + 1e-300
    noise = max(np.sum(np.abs(misfit) ** 2) / (SYMBOL * (len(known) - 4)), total / 1e6)
    snr_db = 10 * np.log10(max(total / noise - 1, 0.01))

    away, side = _code_offset(shapes[2::-1].ravel())
    return Lock(start, carrier * RATE + AMBIGUITY_HZ * np.array([0, side]), away, snr_db, noise)


def _code_offset(response: Array) -> tuple[float, int]:
    """What phases cannot tell, the shape of one symbol does: how far off its channel lies, and
    which way its carrier would be if it were half a turn a symbol further.
    """
    size, steps = 2 * len(response), np.fft.fftfreq(2 * SYMBOL, 1 / (2 * SYMBOL)).astype(int)
    spectrum, code = np.fft.fft([response, dsss.code_shape().ravel()], size)
    bins = np.arange(-size // 2, size // 2)
    tuned = spectrum[(bins + steps[:, None] * (size // len(steps))) % size]
    matches = np.abs(np.fft.ifft(tuned * code[bins].conj(), 256)).max(1)
    away = steps[matches.argmax()]
    # The nearest steps are left to the header. One of them lies beside any peak two steps away.
    near = matches[0] if abs(away) == 2 else matches[[-1, 0, 1]].max()
    away *= matches.max() > _CLEARLY * near
    # A channel near the segment's edge folds over to the other, and lies where the power is.
    louder = np.sign(np.abs(spectrum) ** 2 @ np.sin(2 * np.pi * np.fft.fftfreq(size)))
    if away * louder < -0.75 * SYMBOL:
        away += len(steps) * louder
    return float(away * AMBIGUITY_HZ), 1 if matches[1] > matches[-1] else -1


def read_header(samples: Array) -> tuple[int, Array, bool] | None:
    """From samples that start on a symbol of the preamble: the symbols that came before them,
    a HEADER, and whether I and Q prove to be exchanged. None where no header passes its check.
    """
    changes = _changes(samples)
    binary = dsss.descramble(dsss.to_bits(changes, 1)).tobytes()
    for form in dsss.LONG, dsss.SHORT:
        ending = np.append(form.sync[-8:], form.delimiter).tobytes()
        if (found := binary.find(ending)) < 0:
            continue
        first = found + len(ending)
        last = first + HEADER_BITS // form.header_mbps
        for swapped in (False, True) if last <= len(changes) else ():
            own = changes[first:last].conj() if swapped else changes[first:last]
            sent = np.append(dsss.to_bits(changes[:first], 1), dsss.to_bits(own, form.header_mbps))
            bits = dsss.descramble(sent)[first:]
            rate, service, low, high = np.packbits(bits[:32], bitorder="little").tolist()
            expected = dsss.header_bits(rate / 10, high << 8 | low, service)
            if rate in dsss.MODE_NAMES and np.array_equal(bits, expected):
                return form.header_start - first, _header(form, rate, high << 8 | low), swapped
    return None


def _header(form: dsss.Preamble, rate: int, duration_us: int) -> Array:
    header = np.zeros((), HEADER)
    header["name"], header["dsss"] = dsss.MODE_NAMES[rate], True
    header["first"] = form.data_start * SYMBOL
    if rate / 10 in dsss.SPREAD_MBPS and (octets := duration_us * rate // 80) <= mac.MAX_OCTETS:
        header["mode"], header["octets"] = rate // 10, octets
        header["symbols"] = 80 * octets // rate
    header["end"] = header["first"] + header["symbols"] * SYMBOL
    return header


def claimed_senders(rows: Bursts, headers: Array) -> list[str]:
    """The address at the head of each frame, unchecked. The rows need hold no more than that."""
    return [mac.claimed_sender(_decode(rows[at], header)[2]) for at, header in enumerate(headers)]


def read_frames(rows: Bursts, headers: Array) -> tuple[list[mac.Borne], Fit]:
    """What each frame bears, and its sender's flaws: from preamble and header, if no more holds."""
    borne, received, ideal = [], [], []
    for at, header in enumerate(headers):
        samples, turns, octets = _decode(rows[at], header)
        borne.append((frame := mac.read_frame(octets)) or mac.Borne())
        trusted = turns if frame else turns[: header["first"] // SYMBOL - _FIRST_READ]
        remade = dsss.spread(1j ** (np.cumsum(trusted[: 4 * MEASURED_SYMBOLS]) % 4))
        # The first and last symbols lack a neighbour.
        count = np.clip(len(remade) - 4 * SYMBOL, 0, MEASURED_SYMBOLS * SIZE)
        received.append(samples[SYMBOL:][:count])
        ideal.append(remade[2 * SYMBOL :][:count])
    # One axis carries most of it, at a power that is the same in every symbol.
    first = (_FIRST_READ + 1) * SYMBOL
    return borne, fit_remade(
        received, ideal, carrier_hz=rows.carrier_hz, rate=RATE, band_hz=RATE, first=first,
        modulator=False,
    )  # fmt: skip


def read_octets(row: Bursts) -> bytes:
    """What follows the header of one synchronised row, unchecked."""
    window = Window(_FIRST_READ * SYMBOL, HEADER_END - _FIRST_READ * SYMBOL)
    read = read_header(align(row, rate=RATE, window=window)[0])
    return _decode(row, read[1])[2] if read else b""


def _decode(row: Bursts, header: Array) -> tuple[Array, Array, bytes]:
    """Samples and quarter turns from symbol _FIRST_READ on, and the octets that the row holds."""
    held = min((row.size[0] - row.start[0]) * RATE / row.sample_rate[0], header["end"] + SYMBOL)
    window = Window(_FIRST_READ * SYMBOL, max(int(held) - _FIRST_READ * SYMBOL, 0))
    samples = align(row.replace(start=np.round(row.start)), rate=RATE, window=window)[0]
    form = dsss.LONG if header["first"] == dsss.LONG.data_start * SYMBOL else dsss.SHORT
    changes = _changes(samples)[: header["end"] // SYMBOL - _FIRST_READ]
    fields = np.split(changes, np.array([form.header_start, form.data_start]) - _FIRST_READ)
    rates = 1, form.header_mbps, max(int(header["mode"]), 1)
    sent = [*map(dsss.to_bits, fields, rates)]
    bits = dsss.descramble(np.concatenate(sent))[len(sent[0]) + len(sent[1]) :]
    octets = np.packbits(bits[: len(bits) // 8 * 8], bitorder="little").tobytes()
    return samples, np.concatenate([*map(dsss.to_turns, sent, rates)]).astype(int), octets


def _changes(samples: Array) -> Array:
    """Each symbol times the conjugate of the one before."""
    symbols = _despread(samples, dsss.code_shape()[1].astype(np.complex64))
    return np.asarray(symbols * np.roll(symbols, 1).conj())


@kernel
def _despread(samples: Array, code: Array) -> Array:
    """Match each symbol to a template that learns the echoes and follows the sender's clock."""
    symbols, template = np.zeros(len(samples) // SYMBOL, np.complex64), code.copy()
    at = count = 0
    while at + SYMBOL <= len(samples) and count < len(symbols):
        own, match = samples[at : at + SYMBOL], np.complex64(0)
        for index in range(SYMBOL):
            match += own[index] * template[index].conjugate()
        symbols[count] = match
        if abs(match.real) > abs(match.imag):
            back = np.complex64(np.sign(match.real))
        else:
            back = np.complex64(-1j * np.sign(match.imag))
        count += 1
        share = np.float32(1 / min(count, _TEMPLATE_MEMORY))
        for index in range(SYMBOL):
            template[index] += share * (own[index] * back - template[index])
        at += SYMBOL
        if count % _RECENTERED_EVERY == 0:
            best, shift = np.float32(0), 0
            for late in range(-1, 2):
                match = np.complex64(0)
                for index in range(SYMBOL):
                    match += template[(index + late) % SYMBOL] * code[index]
                if abs(match) > best:
                    best, shift = abs(match), late
            template, at = np.roll(template, -shift), at + shift
    return symbols[:count]
