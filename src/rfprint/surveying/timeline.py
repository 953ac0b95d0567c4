"""When groups of bursts were on the air."""

from __future__ import annotations

import math

import numpy as np

from rfprint.bursts import SESSION_GAP_S, Bursts
from rfprint.dataset.labels import PACKAGE_GAP_S
from rfprint.signals import family
from rfprint.support.arrays import Array

_LONGEST_TRANSMISSION_S = 5.0  # of repeats; longer, it is a sender that never pauses


class Timeline:
    """Answers for rows of ``bursts``, which are in order within each file."""

    def __init__(self, bursts: Bursts) -> None:
        self._file = np.unique(bursts.file, return_inverse=True)[1]
        self._start_s = np.where(bursts.tabular, np.nan, bursts.position / bursts.sample_rate)
        self._end_s = self._start_s + bursts.length / bursts.sample_rate
        self._time_s = bursts.time_s
        self._repeats = family(bursts.signal).repeats
        # Undated captures are taken to be of one sitting, as everywhere.
        dated = np.sort(bursts.time_s[np.isfinite(bursts.time_s)])
        breaks = dated[1:][np.diff(dated) >= SESSION_GAP_S]
        self._sitting = np.searchsorted(breaks, np.nan_to_num(bursts.time_s), "right")

    def follows(self, earlier: Array, later: Array) -> Array:
        """Whether each later burst comes as soon as a repeat would, even after a missed one."""
        silence_s = self._start_s[later] - self._end_s[earlier]
        soon = silence_s < PACKAGE_GAP_S + self._end_s[earlier] - self._start_s[earlier]
        follows: Array = soon & (self._file[earlier] == self._file[later]) & self._repeats
        return follows

    def transmissions(self, rows: Array) -> Array:
        """The first row of each run of repeats."""
        first: Array = rows[np.r_[True, ~self.follows(rows[:-1], rows[1:])]]
        busy_s = self._end_s[rows[-1]] - self._start_s[rows[0]]
        return rows if len(first) == 1 and busy_s > _LONGEST_TRANSMISSION_S else first

    def period_s(self, rows: Array) -> float:
        """The median time from one transmission to the next, or NaN."""
        first = self.transmissions(rows)
        same_file = np.diff(self._file[first]) == 0
        waits_s = np.where(same_file, np.diff(self._start_s[first]), np.diff(self._time_s[first]))
        waits_s = waits_s[(waits_s > 0) & (waits_s < SESSION_GAP_S)]
        return float(np.median(waits_s)) if len(waits_s) else math.nan

    def turns(self, one: Array, other: Array) -> int:
        """How often, within a file, a burst of one group follows a burst of the other."""
        rows = np.concatenate([one, other])
        order = np.argsort(rows)
        return int(np.sum(np.diff(order < len(one)) & (np.diff(self._file[rows[order]]) == 0)))

    def heard_together(self, one: Array, other: Array) -> int:
        """The transmissions of the rarer group, in the sittings that have both."""
        first, second = (self._sitting[self.transmissions(rows)] for rows in (one, other))
        return int(min(np.isin(first, second).sum(), np.isin(second, first).sum()))
