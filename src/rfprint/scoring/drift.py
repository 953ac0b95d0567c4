"""How far each device moves between sessions: assumed at first, then learned."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, softmax

from rfprint.dataset.sessions import is_unnamed
from rfprint.hardware.estimates import Feature
from rfprint.scoring.enrolment import Enrolment
from rfprint.scoring.groups import group_medians, group_sums
from rfprint.support.arrays import Array

# A sitting drifts by one of these shares of the usual day's drift, or else as far as is allowed.
_SHARES = np.array([0.02, 0.08, 0.3, 1.0])
# How often each is met after ten minutes, an hour and a day, and where the time is not known.
# Even a day later a radio indoors may not have moved, and within minutes it may have been moved.
_ELAPSED_S = (600, 3600, 86_400)
_WEIGHTS = np.array(
    [[0.3, 0.3, 0.25, 0.12, 0.03], [0.15, 0.25, 0.3, 0.25, 0.05], [0.04, 0.04, 0.1, 0.7, 0.12]]
)
_UNDATED_WEIGHTS = np.array([0.15, 0.15, 0.2, 0.4, 0.1])
# Past a month come seasons and ageing, which at most double the drift.
_MONTH_S, _MOST_AGEING = 30 * 86_400, 4.0

_NIGHT_S = 18 * 3600  # sessions within this share their weather and batteries
_GRID = np.geomspace(1 / 64, 64, 49)  # the true drift over the assumed, log-normal with sigma 1
_FLEET_SESSIONS = 8.0  # what the fleet's drift is worth beside a device's own sessions
_ODD_P_VALUE = 1e-5
_MEAN_OVER_MEDIAN = 1.5  # of a variance from three sessions
# An oscillator wanders as a random walk, and a day is some 16 sittings. Other flaws are bounded.
_OSCILLATOR_GROWTH, _FLAW_GROWTH = 16.0, 2.0
_LEAST_DOF, _MOST_DOF = 8.0, 12.0  # the tails of drift, before any is seen and at their lightest


@dataclass(frozen=True)
class Drift:
    """Variances of one session about the device's own value: (devices, features).

    Naming uses the likely drift. Thresholds allow a larger one until days have shown the true
    size, since turning away the real device is the error whose rate is promised.
    """

    least: Array  # what the device has been seen to do already
    likely: Array
    allowed: Array
    within: Array  # (features,): how far the usual device wanders within a session
    dof: Array  # (features,)
    agreement: Array  # (devices,): how often a device's sessions would differ this much
    spans_days: bool

    @property
    def levels(self) -> Array:
        """The variance at each level of drift: (levels, devices, features)."""
        shares = np.maximum(_SHARES[:, None, None] ** 2 * self.likely, self.least)
        return np.concatenate([shares, self.allowed[None]])

    @classmethod
    def learn(cls, enrolment: Enrolment, owners: Array, features: Sequence[Feature]) -> Drift:
        assumed, tolerance, knee = np.array(
            [(f.drift, max(f.tolerance, f.drift, f.spread * (not f.lasts)), f.proportional_above)
             for f in features]
        ).T  # fmt: skip
        middle = group_medians(enrolment.mean, owners)
        size = 1 + (np.nan_to_num(middle) / knee) ** 2
        own = _Scatter.of(enrolment, owners, size)
        agreement = own.agreement(tolerance)
        odd = (agreement < _ODD_P_VALUE)[:, None]

        # A session that its device's others disown says nothing of the fleet's drift.
        distance = np.nansum((enrolment.mean - middle[owners]) ** 2 / tolerance**2, axis=1)
        kept = np.ones(len(owners), bool)
        kept[[np.where(owners == at, distance, -1).argmax() for at in np.flatnonzero(odd)]] = False
        sound = _Scatter.of(enrolment[kept], owners[kept], size)
        counted = sound.dof * (sound.agreement(tolerance) >= _ODD_P_VALUE)[:, None]

        variance = (_GRID[:, None, None] * assumed) ** 2 + sound.noise
        fit = -(counted * (np.log(variance) + sound.variance / variance)).sum(1) / 2
        belief = softmax(fit - np.log(_GRID)[:, None] ** 2 / 2, axis=0)
        fleet = (assumed * np.exp(np.log(_GRID) @ belief)) ** 2
        # A session that noise blurs could not have shown even a rough day.
        shown = (counted * (tolerance**2 / (tolerance**2 + sound.noise)) ** 2).sum(0)
        least = (counted * np.maximum(sound.variance - 2 * sound.noise, 0)).sum(0)
        least /= np.maximum(counted.sum(0), 1)
        seen, dof = np.maximum(own.variance - own.noise, 0), own.dof

        spans_days = bool(dof.any()) and _spans_days(enrolment)
        if spans_days:  # the next day is still the roughest once in as many as were seen
            expected = np.minimum(assumed**2 * (_GRID**2 @ belief), 2 * fleet)
            allowed = np.maximum(expected + tolerance**2 / (1 + shown), assumed**2 / 4)
        else:
            fleet, allowed = np.maximum(fleet, assumed**2), np.maximum(fleet, tolerance**2)
        likely = size * np.where(
            odd,
            np.maximum(fleet, seen),
            (_FLEET_SESSIONS * fleet + dof * seen) / (_FLEET_SESSIONS + dof),
        )

        wander, unrest = (
            _own_or_usual(each, owners) for each in (enrolment.wander, enrolment.unrest)
        )
        oscillates = np.array([bool(feature.per_receiver_ppm) for feature in features])
        growth = 1 if spans_days else np.where(oscillates, _OSCILLATOR_GROWTH, _FLAW_GROWTH)
        least = np.maximum.reduce([np.minimum(size * least, likely), wander, unrest, odd * likely])
        likely = np.maximum.reduce([likely, least, np.sqrt(growth) * wander])
        # An oscillator's drift is known beforehand far better than a flaw's.
        least_dof = np.where([feature.imitable for feature in features], _MOST_DOF, _LEAST_DOF)
        return cls(
            least=least,
            likely=likely,
            allowed=np.maximum.reduce([size * allowed, likely, growth * wander]),
            within=np.median(np.maximum(wander, unrest), axis=0),
            dof=np.minimum(least_dof + shown / 2, _MOST_DOF),
            agreement=agreement,
            spans_days=spans_days,
        )


def level_weights(elapsed_s: Array) -> Array:
    """How often each level of drift is met after so long, or NaN: (..., levels)."""
    age = np.log(np.maximum(elapsed_s, 1))
    dated = np.stack([np.interp(age, np.log(_ELAPSED_S), column) for column in _WEIGHTS.T], -1)
    return np.where(np.isnan(elapsed_s)[..., None], _UNDATED_WEIGHTS, dated)


def ageing(elapsed_s: Array) -> Array:
    """By how much the allowed variance has grown after so long."""
    growth: Array = np.clip(np.sqrt(np.nan_to_num(elapsed_s) / _MONTH_S), 1, _MOST_AGEING)
    return growth


class _Scatter(NamedTuple):
    """How each device's session means differ, in units of its own size: (devices, features)."""

    variance: Array
    noise: Array  # its part in that
    dof: Array

    @classmethod
    def of(cls, enrolment: Enrolment, owners: Array, size: Array) -> _Scatter:
        known, values = ~np.isnan(enrolment.mean), np.nan_to_num(enrolment.mean)
        count = group_sums(known, owners)
        mean = group_sums(values, owners) / np.maximum(count, 1)
        squares = group_sums(known * (values - mean[owners]) ** 2, owners)
        noise = group_sums(np.where(known, enrolment.variance, 0), owners) / np.maximum(count, 1)
        dof = np.maximum(count - 1, 0)
        return cls(squares / np.maximum(dof, 1) / size, noise / size, dof)

    def agreement(self, tolerance: Array) -> Array:
        """How often a device would scatter this far, if it drifted as the median one does."""
        seen = np.sort(np.where(self.dof > 0, self.variance - self.noise, np.inf), axis=0)
        usual = np.take_along_axis(seen, np.maximum((self.dof > 0).sum(0) - 1, 0)[None] // 2, 0)
        expected = np.maximum(_MEAN_OVER_MEDIAN * np.nan_to_num(usual, posinf=0), tolerance**2)
        squares = self.dof * self.variance / (expected + self.noise)
        chance: Array = chdtrc(np.maximum(self.dof, 1), squares).min(1)
        return chance


def _spans_days(enrolment: Enrolment) -> bool:
    """By the recorded times or, where there are none, by the user's naming of sessions."""
    dated = ~np.isnan(enrolment.time_s)
    named = {name for name in enrolment.session[~dated] if not is_unnamed(name)}
    return len(named) > 1 or bool(dated.any() and np.ptp(enrolment.time_s[dated]) >= _NIGHT_S)


def _own_or_usual(variances: Array, owners: Array) -> Array:
    """Each device's median over its sessions; where it has none, that of the devices."""
    own = group_medians(variances, owners)
    usual = group_medians(own, np.zeros(len(own), int))
    return np.nan_to_num(np.where(np.isnan(own), usual, own))
