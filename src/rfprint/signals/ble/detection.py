"""Packets in a stream, or one in each row of a table."""

import math

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.dsp import clipped_share
from rfprint.dsp.history import History
from rfprint.signals.ble import packets
from rfprint.signals.ble.demodulation import AFTER, BEFORE, IDLE, Packets, by_rate, demodulate, lock
from rfprint.signals.ble.packets import MAX_SYMBOLS, SYMBOL_RATE, SYNC_SYMBOLS
from rfprint.signals.ble.search import CANDIDATE, filter_bank
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError
from rfprint.support.jit import kernel
from rfprint.support.units import format_si

LOWEST_RATE, HIGHEST_RATE = SYMBOL_RATE, 1e9
# Other bits come this close to the 40 known ones about once in a hundred million symbols.
MOST_SYNC_ERRORS = 3

_LEAST_FIT = 0.4  # of the energy, to the known bits: noise reaches 0.1 and a packet at 3 dB 0.5
_SAME_START = 3  # symbols
_SAME_CARRIER_HZ = 0.5e6
_GHOST_SHARE = 0.1  # of a packet's power, which no product of clipping it reaches
_ROUND = 2**19  # samples that are worked through at once
_ROW_CORRELATION = 0.35  # a row is stated to hold a packet, so a fainter sign of it will do
_SNR_LIMITS_DB = -20.0, 60.0


def require_channel(sample_rate: float) -> None:
    if not LOWEST_RATE <= sample_rate <= HIGHEST_RATE:
        raise RfprintError(
            f"Bluetooth LE takes 1 MS/s to 1 GS/s, not {format_si(sample_rate, 'S/s')}; "
            "check --rate and --signal"
        )


class PacketDetector:
    """Finds advertising packets anywhere in the band. Each burst keeps the capture's samples."""

    def __init__(self, sample_rate: float, front_end: FrontEnd) -> None:
        require_channel(sample_rate)
        self._rate, self._front_end = sample_rate, front_end
        self._symbol = sample_rate / SYMBOL_RATE
        self._bank, self._history = filter_bank(sample_rate), History()
        self._frame = -2 * self._bank.guard  # where the next one begins
        self._waiting = np.empty(0, CANDIDATE)
        self._before = math.ceil((BEFORE + _SAME_START) * self._symbol)
        self._after = math.ceil((MAX_SYMBOLS + AFTER + _SAME_START) * self._symbol)

    def push(self, block: Array) -> Bursts:
        self._history.append(block)
        found = self._advance(self._history.end - self._bank.size - self._after)
        self._history.keep_from(int(self._waiting["start"].min(initial=self._frame)) - self._before)
        return found

    def flush(self) -> Bursts:
        return self._advance(self._history.end + self._bank.hop)

    def _advance(self, latest: int) -> Bursts:
        """Search the frames that begin by ``latest``."""
        bank, parts = self._bank, []
        while self._frame <= latest:
            later = min(latest - self._frame, _ROUND) // bank.hop * bank.hop
            found = bank.candidates(
                self._history.take(self._frame, self._frame + later + bank.size)
            )
            found["start"] += self._frame
            self._frame += later + bank.hop
            found = np.sort(np.append(self._waiting, found), order="start")
            # Signs of one packet are weighed together, so those at the border wait for the rest.
            starts = np.append(found["start"], self._frame + bank.guard)
            breaks = np.flatnonzero(np.diff(starts) > 2 * _SAME_START * self._symbol) + 1
            ready = max(breaks.max(initial=0), np.searchsorted(starts, self._frame - bank.hop))
            self._waiting = found[ready:]
            if ready:
                parts.append(self._read(found[:ready]))
        return Bursts.concatenate(parts).replace(front_end=self._front_end)

    def _read(self, candidates: Array) -> Bursts:
        first = max(int(candidates["start"][0]) - self._before, 0)
        last = min(int(candidates["start"][-1]) + self._after, self._history.end)
        stretch = Bursts.from_rows(
            self._history.take(first, max(last, first))[None], sample_rate=self._rate
        )
        rough = stretch[np.zeros(len(candidates), int)].replace(
            start=candidates["start"] - first, carrier_hz=candidates["carrier_hz"]
        )
        locked, fit = lock(_with_dc(rough))
        kept = np.flatnonzero(fit > _LEAST_FIT)
        one, other = (kept[side] for side in _simultaneous(locked[kept]))
        same = np.abs(locked.carrier_hz[one] - locked.carrier_hz[other]) < _SAME_CARRIER_HZ
        kept = np.setdiff1d(kept, np.where(fit[one] < fit[other], one, other)[same])
        if not len(kept):
            return locked[kept].compact()
        bursts, read = _described(locked[kept])
        bursts = bursts[is_packet(read) & ~_ghosts(bursts, read)]
        bursts = bursts[np.argsort(bursts.start, kind="stable")]

        whole = np.rint(bursts.start).astype(np.int64)
        begins = np.maximum(whole - round(BEFORE * self._symbol), 0)
        ends = np.minimum(whole + bursts.length + round(AFTER * self._symbol), len(stretch.samples))
        columns = {"start": bursts.start - begins, "position": np.maximum(first + whole, 0)}
        rows = [stretch.samples[begin:end] for begin, end in zip(begins, ends, strict=True)]
        return Bursts.from_rows(rows, front_end=self._front_end, **bursts.columns | columns)


def is_packet(read: Packets) -> Array:
    """Which of these hold the advertising access address."""
    found: Array = (read.channels >= 0) | (read.sync_errors <= MOST_SYNC_ERRORS)
    return found


def _simultaneous(bursts: Bursts) -> tuple[Array, Array]:
    """Every pair of bursts of one stream that start together."""
    order = np.argsort(bursts.start, kind="stable")
    starts = (bursts.start * SYMBOL_RATE / bursts.sample_rate)[order]
    ends = np.searchsorted(starts, starts + _SAME_START)
    crowded = np.flatnonzero(ends > np.arange(len(ends)) + 1).tolist()
    pairs = [(one, other) for one in crowded for other in range(one + 1, ends[one])]
    one, other = order[np.array(pairs, int).reshape(-1, 2).T]
    return one, other


def _ghosts(bursts: Bursts, read: Packets) -> Array:
    """Which are only a stronger packet again, put elsewhere in the band by the receiver's flaws."""
    one, other = _simultaneous(bursts)
    weaker, stronger = np.where(read.level[one] < read.level[other], [one, other], [other, one])
    faint = read.level[weaker] ** 2 < _GHOST_SHARE * read.level[stronger] ** 2
    copied = read.channels[weaker] == read.channels[stronger]
    copied &= bursts.sender[weaker] == bursts.sender[stronger]
    return np.isin(
        np.arange(len(bursts)), weaker[np.where(read.channels[weaker] < 0, faint, copied)]
    )


def synchronize(bursts: Bursts) -> Bursts:
    """Find each row's packet: the first whose CRC holds, or else the clearest."""
    if not len(bursts):
        return bursts
    parts, order = [], []
    for alike in by_rate(bursts):
        require_channel(bursts.sample_rate[alike[0]])
        count = min(len(alike), 1 + bursts.size[alike].sum() // _ROUND)
        parts += [_synchronized(bursts[batch]) for batch in np.array_split(alike, count)]
        order.append(alike)
    return Bursts.concatenate(parts)[np.argsort(np.concatenate(order))]


def _synchronized(rows: Bursts) -> Bursts:
    rate = rows.sample_rate[0]
    bank, gap = filter_bank(rate), np.zeros(round(SYNC_SYMBOLS * rate / SYMBOL_RATE), np.complex64)
    spaced = [part for row in rows.rows() for part in (gap, row)]
    found = bank.candidates(
        np.concatenate([*spaced, np.zeros(bank.size, np.complex64)]), _ROW_CORRELATION
    )
    ends = np.cumsum(rows.size + len(gap))
    owners = np.searchsorted(ends, found["start"]).clip(max=len(rows) - 1)
    # Each row's own start is a last candidate, so that no row is lost.
    rough = rows[np.append(owners, np.arange(len(rows)))].replace(
        start=np.append(found["start"] - (ends - rows.size)[owners], np.nan_to_num(rows.start)),
        carrier_hz=np.append(found["carrier_hz"], np.nan_to_num(rows.carrier_hz)),
    )
    owners = np.append(owners, np.arange(len(rows)))
    locked, fit = lock(_with_dc(rough))
    # A burst of a wide capture may hold other channels' packets too.
    fit[np.abs(locked.carrier_hz - rows.carrier_hz[owners]) > 2 * _SAME_CARRIER_HZ] = 0
    best = np.zeros(len(rows))
    np.maximum.at(best, owners, fit)
    likely = np.flatnonzero(
        np.nan_to_num(fit) >= np.minimum(np.nan_to_num(best[owners]), _LEAST_FIT)
    )
    bursts, read = _described(locked[likely])
    checked, owners = read.channels >= 0, owners[likely]
    rank = np.where(checked, np.rint(bursts.start / len(gap)), 0)
    order = np.lexsort((-fit[likely], rank, ~checked, ~is_packet(read), owners))
    chosen = bursts[order[np.unique(owners[order], return_index=True)[1]]]
    return chosen.replace(sender=np.where(rows.sender == "", chosen.sender, rows.sender))


def _with_dc(bursts: Bursts) -> Bursts:
    symbol = bursts.sample_rate[0] / SYMBOL_RATE
    first = np.rint(bursts.start - BEFORE * symbol).astype(np.int64)
    first, last = (
        bursts.offset + np.clip(first + span, 0, bursts.size) for span in (0, round(IDLE * symbol))
    )
    return bursts.replace(dc=_steady_means(bursts.samples, first, last))


@kernel
def _steady_means(samples: Array, firsts: Array, lasts: Array) -> Array:
    """Each stretch's mean, drawn toward zero as far as its scatter could explain it."""
    means = np.zeros(len(firsts), np.complex64)
    for row in range(len(firsts)):
        idle = samples[firsts[row] : lasts[row]]
        if len(idle) > 3:
            mean, step, power = idle.mean(), max(len(idle) // IDLE, 1), 1e-36
            for at in range(0, len(idle), step):
                power += abs(idle[at : at + step].mean()) ** 2 * step / len(idle)
            means[row] = mean * min(max(IDLE / 2 * abs(mean) ** 2 / power - 1, 0.0), 1.0)
    return means


def _described(locked: Bursts) -> tuple[Bursts, Packets]:
    """Demodulate, and fill the columns that follow from that."""
    read = demodulate(locked)
    idle = read.amplitude[:, : round(IDLE * read.per_symbol)]
    held = np.count_nonzero(idle, axis=1)
    # What fails to fit is noise at most, and stands in where idle samples are lacking or busy.
    unfitted = 2 * read.misfit * read.level**2
    quiet = np.square(idle, dtype=float).sum(1) / np.maximum(held, 1)
    noise = np.where((held > IDLE / 4) & (quiet < 2 * unfitted), quiet, unfitted)
    signal = np.maximum(read.level**2 - noise / 2, 1e-60)
    snr_db = 10 * np.log10(signal * read.per_symbol / (noise + 1e-60))
    snr_db = np.where(read.symbols > 0, snr_db, -np.inf).clip(*_SNR_LIMITS_DB)
    bursts = locked.replace(
        length=np.rint(read.symbols * locked.sample_rate / SYMBOL_RATE),
        bandwidth_hz=SYMBOL_RATE,
        noise_power=signal * 10 ** (-snr_db / 10),
        snr_db=snr_db,
        sender=np.array(packets.senders(read.bits, read.channels), object),
    )
    return bursts.replace(clipped=clipped_share(bursts)), read
