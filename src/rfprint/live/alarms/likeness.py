"""Knowing a sender again that bears no address and fits no enrolled device."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from rfprint.live.alarms.evidence import Heard, as_assessed
from rfprint.scoring import Roster
from rfprint.scoring.digests import LEAST_STEPS, digest
from rfprint.scoring.student import misfit_probability, normal_squared
from rfprint.support.arrays import Array

# Of a foreign kind only the outline is measured. A resonator moves by tens of kHz, and a packet's
# length with its payload.
_CARRIER_HZ = 30e3
_LONGER = 1.5
_SAME_P_VALUE = 1e-4
_OTHER_STEP = 1.1  # times: an RC clock moves by a few per cent
# A new reading changes a share of the symbols that have not changed so far, which falls as
# transmissions show them up. On one carrier, twice as many must differ to make another radio.
_CHANGED, _LEAST_CHANGED, _ONE_CARRIER_HZ = 0.35, 0.12, 3e3
_SHIFT = 2  # pulses at a burst's start, which a receiver may miss

Name = TypeVar("Name")


@dataclass(frozen=True)
class Likeness:
    """What one radio's bursts were like."""

    kind: str
    carrier_hz: float  # from the capture's centre
    duration_s: float
    features: dict[str, list[float]]  # of an enrolled kind: each value and variance
    step_s: float | None = None  # the shortest usual time from pulse to pulse, or symbol to symbol
    head: list[int] = field(default_factory=list)  # its first symbols; -1 where they have varied
    transmissions: int = 1

    @classmethod
    def of(cls, heard: Sequence[Heard], roster: Roster) -> Likeness:
        kind, features = heard[-1].kind, {}
        if scorer := roster.kinds.get(kind):
            completed = scorer.noise.complete(as_assessed(heard).estimates)
            values = scorer.noise.pool(completed, np.zeros(len(heard), int)).values[0]
            # Repeats share much of their error, so one burst's variance stands for all.
            rows = zip(scorer.features, values, completed.variances.min(0), strict=True)
            features = {f.name: [*map(float, pair)] for f, *pair in rows if np.isfinite(pair[0])}
        carrier_hz = np.median([each.verdict.carrier_hz for each in heard])
        duration_s = np.median([each.duration_s for each in heard])
        outline = cls(kind, float(np.nan_to_num(carrier_hz)), float(duration_s), features)
        packets = sorted(
            filter(None, (each.packet for each in heard)), key=lambda p: len(p.symbols)
        )
        if not packets or len((packet := packets[len(packets) // 2]).times_s) <= LEAST_STEPS:
            return outline
        (own,) = digest([packet])
        head = own["symbols"][: own["size"] - 1]
        step_s = float(np.quantile(np.diff(packet.times_s), 0.1))
        return replace(outline, step_s=step_s, head=head.tolist())

    def after(self, earlier: Likeness | None) -> Likeness:
        """With the symbols struck out in which it differs from the same radio's earlier ones."""
        if earlier is None or not earlier.head:
            return self
        head = np.where(_changed(earlier.head, self.head), -1, earlier.head).tolist()
        step_s = self.step_s or earlier.step_s
        return replace(self, step_s=step_s, head=head, transmissions=earlier.transmissions + 1)

    def _says_otherwise(self, other: Likeness) -> bool:
        """Whether it has another protocol, or other bits where that one always has the same."""
        if not (self.step_s and other.step_s):
            return False
        if abs(math.log(self.step_s / other.step_s)) > math.log(_OTHER_STEP):
            return True
        allowed = max(_CHANGED / other.transmissions, _LEAST_CHANGED)
        allowed *= 2 if abs(self.carrier_hz - other.carrier_hz) < _ONE_CARRIER_HZ else 1
        fixed = sum(each >= 0 for each in other.head)
        return bool(_changed(other.head, self.head).sum() > max(allowed * fixed, 1))

    def nearest(self, others: Iterable[tuple[Name, Likeness]], roster: Roster) -> Name | None:
        """The one of these that it most resembles, if it could be any."""
        fits = {name: fit for name, other in others if (fit := self._fit(other, roster)) > 0}
        return max(fits, key=fits.__getitem__, default=None)

    def _fit(self, other: Likeness, roster: Roster) -> float:
        if self._says_otherwise(other):
            return 0.0
        if self.kind == other.kind and (scorer := roster.kinds.get(self.kind)):
            own, its = (
                np.array([each.features.get(f.name, [np.nan] * 2) for f in scorer.features]).T
                for each in (self, other)
            )
            profiles, known = scorer.profiles, np.isfinite(own[0] + its[0])
            variance = 2 * np.median(profiles.drift.allowed, 0) + np.nan_to_num(own[1] + its[1])
            squares = normal_squared(np.nan_to_num(own[0] - its[0]), variance, profiles.drift.dof)
            weights = known * profiles.fleet_variance / (profiles.fleet_variance + variance)
            return float(misfit_probability(squares, weights)) - _SAME_P_VALUE
        # A radio at the edge of an enrolled kind is sometimes taken for it, and sometimes not.
        if self.kind and other.kind:
            return 0.0
        longer = abs(math.log(max(self.duration_s, 1e-9) / max(other.duration_s, 1e-9)))
        off = abs(self.carrier_hz - other.carrier_hz) / _CARRIER_HZ
        return 1 - max(off, longer / math.log(_LONGER))


def _changed(earlier: Sequence[int], later: Sequence[int]) -> Array:
    """Which of the earlier symbols differ in the later, where the two are best aligned."""
    own, padded = np.array(earlier), np.full(len(earlier) + len(later) + 2 * _SHIFT, -1)
    padded[_SHIFT : _SHIFT + len(later)] = later
    shifted = np.lib.stride_tricks.sliding_window_view(padded, len(own))[: 2 * _SHIFT + 1]
    differ: Array = (shifted != own) & (shifted >= 0) & (own >= 0)
    changed: Array = differ[differ.sum(1).argmin()]
    return changed
