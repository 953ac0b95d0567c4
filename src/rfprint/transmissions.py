"""Which bursts are repeats of one transmission, and the number that they share."""

from __future__ import annotations

import math

import numpy as np

from rfprint.bursts import Bursts
from rfprint.support.arrays import Array, group_members

REPEAT_GAP_S = 0.15  # no sensor waits longer between repeats
LONGEST_S = 8.0  # keying that goes on is given out in parts of this length
_SAME_CARRIER_HZ = 3e3  # a resonator warms by less from one repeat to the next
_SAME_LEVEL_DB = 10.0
_NUMBERS = 2**53  # that JSON's readers hold exactly
_MIXER = 0x2545F4914F6CDD1D  # odd, with bits that look random


def numbered(bursts: Bursts, *, repeats: bool) -> Bursts:
    """With a ``transmission`` for each burst that has none. It depends on no other file."""
    if (bursts.transmission >= 0).all():
        return bursts
    numbers, new = bursts.transmission.copy(), np.flatnonzero(bursts.transmission < 0)
    for members in group_members(np.unique(bursts.file[new], return_inverse=True)[1]):
        rows = new[members]
        rows = rows[np.argsort(bursts.position[rows], kind="stable")]
        own = bursts if np.array_equal(rows, np.arange(len(bursts))) else bursts[rows]
        in_time = repeats and own.file[0] and not own.tabular.any()
        numbers[rows] = _numbers(own, _firsts(own)[0] if in_time else np.arange(len(own)))
    return bursts.replace(transmission=numbers)


class Gatherer:
    """Holds a stream's bursts until no repeat can follow, so that each batch is whole."""

    def __init__(self) -> None:
        self._parts: list[Bursts] = []  # stay apart until they are given, as joining copies them
        self._held = Bursts.concatenate([])  # their columns

    @property
    def first_held(self) -> float:
        return self._held.position[0] if len(self._held) else math.inf

    def push(self, bursts: Bursts, *, settled: float = math.inf) -> Bursts:
        """``settled`` is the position before which no further burst will begin."""
        if len(bursts):
            self._parts.append(bursts)
            self._held = Bursts.concatenate([self._held, bursts.without_samples()])
        if not len(held := self._held):
            return bursts
        firsts, count = _firsts(held, settled / held.sample_rate[0])
        if not count:
            return bursts[:0]
        whole = Bursts.concatenate(self._parts)
        self._held, self._parts, whole = held[count:], [whole[count:]], whole[:count]
        return whole.replace(transmission=_numbers(whole, firsts[:count]))


def _firsts(bursts: Bursts, settled_s: float = math.inf) -> tuple[Array, int]:
    """Each burst's first repeat, and how many bursts no later one can join."""
    start_s = bursts.position / bursts.sample_rate
    end_s = start_s + bursts.length / bursts.sample_rate
    previous = _previous(bursts, start_s.tolist(), end_s.tolist())
    own = np.arange(len(bursts))
    reaches = np.minimum.accumulate(previous[::-1])[::-1]
    free = np.r_[np.flatnonzero(reaches == own), len(bursts)]  # no transmission spans these
    quiet_s = np.maximum.accumulate(end_s) + REPEAT_GAP_S
    firsts, begin, complete = own.copy(), 0, 0
    while begin < len(bursts):
        limit_s = start_s[begin] + LONGEST_S
        end = min(free[free.searchsorted(begin, "right")], start_s.searchsorted(limit_s))
        end = max(int(end), begin + 1)
        for index in range(begin + 1, end):
            firsts[index] = firsts[previous[index]] if previous[index] >= begin else index
        if complete == begin and min(quiet_s[end - 1], limit_s) < settled_s:
            complete = end
        begin = end
    return firsts, complete


def _previous(bursts: Bursts, start_s: list[float], end_s: list[float]) -> Array:
    """The burst that each one repeats, or itself."""
    carrier_hz, level_db = bursts.carrier_hz.tolist(), (10 * np.log10(bursts.signal_power)).tolist()
    swing_hz = np.nan_to_num(bursts.swing_hz).tolist()
    previous = np.arange(len(bursts))
    latest: list[int] = []  # of each transmission that may go on
    for index, at_s in enumerate(start_s):
        latest = [each for each in latest if at_s - end_s[each] <= REPEAT_GAP_S]
        for each in reversed(latest):
            # A carrier that a hand swings goes on moving between two repeats.
            reach_hz = _SAME_CARRIER_HZ + 2 * (swing_hz[index] + swing_hz[each])
            if (
                abs(carrier_hz[index] - carrier_hz[each]) <= reach_hz
                and abs(level_db[index] - level_db[each]) <= _SAME_LEVEL_DB
            ):
                previous[index] = each
                latest.remove(each)
                break
        latest.append(index)
    return previous


def _numbers(bursts: Bursts, firsts: Array) -> Array:
    """A hash of where each first repeat lies and what noise made of it, which no other shares."""
    rank = np.arange(len(bursts)) - bursts.position.searchsorted(bursts.position)
    measured = np.nan_to_num([10 * bursts.carrier_hz, 1e3 * bursts.snr_db], posinf=0, neginf=0)
    mixed = np.zeros(len(bursts), np.int64)
    for part in (bursts.position, rank, *np.rint(measured).astype(np.int64)):
        mixed = (mixed ^ (mixed >> 29) ^ part) * _MIXER
    numbers: Array = mixed[firsts] >> 11 & (_NUMBERS - 1)
    return numbers
