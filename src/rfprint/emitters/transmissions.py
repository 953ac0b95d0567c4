"""One row for each transmission, which is the unit that is grouped."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from rfprint.bursts import SESSION_GAP_S
from rfprint.dataset.senders import fixed_addresses
from rfprint.emitters.clustering import Clusterer
from rfprint.emitters.comparing import Comparer, Comparison
from rfprint.emitters.measuring import Measured
from rfprint.hardware.estimates import Estimates
from rfprint.scoring.aliases import on_one_edge
from rfprint.scoring.groups import MEDIAN_SQUARE, group_medians, group_sums
from rfprint.support.arrays import Array, group_members, numbered_in_order, split_by

_ONE_SENDER_ODDS = math.log(10)  # that bursts which follow as repeats do are one radio's
_WALK = 16.0  # a day's variance over that within a transmission, of an oscillator


class Transmissions:
    """Each array has a row for each transmission, in the order in which they began.

    A transmission is of the kind, and has the median estimates, of most of its sound bursts.
    """

    def __init__(self, measured: Measured) -> None:
        bursts, estimates, self._priors = measured
        column = [feature.name for feature in self._priors("")].index("carrier_hz")
        estimates = on_one_edge(estimates, column, bursts, estimates.kind)
        sound = (estimates.cause == "") & (bursts.fault == "") & (estimates.kind != "")
        self.of_burst = numbered_in_order(bursts.transmission)
        typical = _typical(self.of_burst, estimates.kind, sound, bursts.length)
        for rows in _intruders(measured._replace(estimates=estimates), self.of_burst, typical):
            self.of_burst[rows] = -1 - rows[0]
        self.of_burst = numbered_in_order(self.of_burst)
        self.members = group_members(self.of_burst)
        firsts = np.unique(self.of_burst, return_index=True)[1]
        leaders = np.flatnonzero(typical)[np.unique(self.of_burst[typical], return_index=True)[1]]

        self.estimates, self._restlessness = _pooled(estimates[typical], self.of_burst[typical])
        self.kind, self.sound = estimates.kind[leaders], sound[leaders]
        columns = np.stack([bursts.snr_db, bursts.length / bursts.sample_rate], axis=1)[typical]
        self.snr_db, self.packet_s = group_medians(columns, self.of_burst[typical]).T
        addresses = fixed_addresses(bursts)
        self.address = np.array([_commonest(addresses[rows]) for rows in self.members], object)
        self.signal, self._time_s = bursts.signal, bursts.time_s[firsts]
        self._file = np.unique(bursts.file[firsts], return_inverse=True)[1]
        self._start_s = np.where(bursts.tabular, np.nan, bursts.position / bursts.sample_rate)[
            firsts
        ]
        # Undated captures are taken to be of one sitting, as everywhere.
        dated = np.sort(self._time_s[np.isfinite(self._time_s)])
        breaks = dated[1:][np.diff(dated) >= SESSION_GAP_S]
        self._sitting = np.searchsorted(breaks, np.nan_to_num(self._time_s), "right")

    def comparer(self, kind: str) -> Comparer:
        """An oscillator that wanders within a transmission drifts further than is assumed."""
        features = self._priors(kind)
        usual = np.median(self._restlessness[self.kind == kind], axis=0)
        oscillates = [bool(feature.per_receiver_ppm) for feature in features]
        return Comparer(self.estimates, features, np.where(oscillates, _WALK, 1) * usual)

    def bursts_of(self, rows: Array) -> Array:
        return np.sort(np.concatenate([self.members[row] for row in rows]))

    def period_s(self, rows: Array) -> float:
        """The median time from one transmission to the next, or NaN."""
        same_file = np.diff(self._file[rows]) == 0
        waits_s = np.where(same_file, np.diff(self._start_s[rows]), np.diff(self._time_s[rows]))
        waits_s = waits_s[(waits_s > 0) & (waits_s < SESSION_GAP_S)]
        return float(np.median(waits_s)) if len(waits_s) else math.nan

    def turns(self, one: Array, other: Array) -> int:
        """How often, within a file, a transmission of one group follows one of the other."""
        rows = np.concatenate([one, other])
        order = np.argsort(rows)
        return int(np.sum(np.diff(order < len(one)) & (np.diff(self._file[rows[order]]) == 0)))

    def heard_together(self, one: Array, other: Array) -> int:
        """The transmissions of the rarer group, in the sittings that have both."""
        first, second = self._sitting[one], self._sitting[other]
        return int(min(np.isin(first, second).sum(), np.isin(second, first).sum()))


def _typical(transmissions: Array, kinds: Array, sound: Array, lengths: Array) -> Array:
    """A mask of the bursts that speak for each transmission: the sound ones of its main kind."""
    kinds = np.unique(kinds, return_inverse=True)[1]
    parts = numbered_in_order((transmissions * (kinds.max() + 1) + kinds) * 2 + sound)
    airtime = np.bincount(parts, lengths)[parts]
    ranked = np.lexsort((-airtime, ~sound, transmissions))
    leaders = ranked[np.unique(transmissions[ranked], return_index=True)[1]]
    typical: Array = parts == parts[leaders][transmissions]
    return typical


def _intruders(measured: Measured, transmissions: Array, typical: Array) -> Iterator[Array]:
    """Bursts that follow as repeats would, but have another radio's address or hardware."""
    bursts, estimates, priors = measured
    addresses = fixed_addresses(bursts)
    several = typical & (np.bincount(transmissions, typical)[transmissions] > 1)
    for of_kind in split_by(estimates.kind[several]):
        rows = np.flatnonzero(several)[of_kind]
        comparer = Comparer(estimates[rows], priors(estimates.kind[rows[0]]))
        steps = Clusterer(comparer)
        for waiting in ([own] for own in split_by(transmissions[rows])):
            while waiting:
                own = waiting.pop()
                senders = addresses[rows[own]]
                if len(named := set(senders) - {""}) > 1:
                    halves = [own[senders != max(named)], own[senders == max(named)]]
                else:
                    halves = steps.halves(own, comparer.flaws)
                    if not (halves and _two_radios(steps.compare(*halves))):
                        continue
                yield rows[halves[1]]
                waiting += halves


def _two_radios(seen: Comparison) -> bool:
    """Another message moves only the timing, and a hand only the impairments."""
    return bool(max(seen.flaw_ratio, seen.timing_ratio) < -_ONE_SENDER_ODDS)


def _pooled(estimates: Estimates, groups: Array) -> tuple[Estimates, Array]:
    """Each group's median, and how far its bursts scatter beyond their noise."""
    values = np.where(np.isfinite(estimates.variances), estimates.values, np.nan)
    counts = group_sums(np.isfinite(values), groups)
    medians, noise = group_medians(values, groups), group_medians(estimates.variances, groups)
    with np.errstate(invalid="ignore", divide="ignore"):
        squares = group_medians((values - medians[groups]) ** 2, groups) / MEDIAN_SQUARE
        excess = np.fmax(squares - noise, 0)
        # What noise does not explain follows the message or the supply, and does not average out.
        return Estimates(medians, noise / counts + excess), excess


def _commonest(names: Sequence[str] | Array) -> str:
    return (
        names[0]
        if len(names) == 1
        else max(Counter(filter(None, names)).most_common(1), default=("",))[0]
    )
