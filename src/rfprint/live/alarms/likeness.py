"""Knowing a sender again that bears no address and fits no enrolled device."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from rfprint.live.alarms.evidence import Heard, as_assessed
from rfprint.scoring import Roster
from rfprint.scoring.student import misfit_probability, normal_squared

# Of a foreign kind only the outline is measured. A resonator moves by tens of kHz, and a packet's
# length with its payload.
_CARRIER_HZ = 30e3
_LONGER = 1.5
_SAME_P_VALUE = 1e-4

Name = TypeVar("Name")


@dataclass(frozen=True)
class Likeness:
    """What one radio's bursts were like."""

    kind: str
    carrier_hz: float  # from the capture's centre
    duration_s: float
    features: dict[str, list[float]]  # of an enrolled kind: each value and variance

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
        return cls(kind, float(np.nan_to_num(carrier_hz)), float(duration_s), features)

    def nearest(self, others: Iterable[tuple[Name, Likeness]], roster: Roster) -> Name | None:
        """The one of these that it most resembles, if it could be any."""
        fits = {name: fit for name, other in others if (fit := self._fit(other, roster)) > 0}
        return max(fits, key=fits.__getitem__, default=None)

    def _fit(self, other: Likeness, roster: Roster) -> float:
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
