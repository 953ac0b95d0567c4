"""A device's recent, undisputed measurements, which bound it far more closely than its enrolment.

An enrolment must allow for seasons. From one transmission to the next a radio hardly moves, so a
step in its impairments is another radio. Only what fits the enrolment enters a reference, so nobody
can walk it away.
"""

from __future__ import annotations

import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from rfprint.live.alarms.evidence import (
    DAY_S,
    LEAST_TRANSMISSIONS,
    Heard,
    Transmission,
    column_medians,
)
from rfprint.scoring import Scorer
from rfprint.scoring.copier import is_analogue
from rfprint.scoring.drift import ageing
from rfprint.scoring.explanations import decimals
from rfprint.scoring.student import misfit_probability, normal_squared
from rfprint.support.arrays import Array
from rfprint.support.json_values import json_value

SETTLED, _KEPT, _LATEST = 20, 48, 8  # transmissions
_ODD = 2.5  # standard deviations, beyond which a transmission stays out of the reference
_SITTING_SHARE = 0.1  # of a day's variance, by which a sensor's impairment may move at once
_LEVEL_DB = 20.0  # a change of level that may bias an estimate as much as a day does
_MEDIAN_OF_THREE, _MEDIAN = 0.45, math.pi / 2  # variances, over one value's and over a mean's


class Step(NamedTuple):
    """Transmissions that lie outside the reference."""

    heard: list[Heard]
    p_value: float
    reason: str


class _Odd(NamedTuple):
    heard: Heard
    offsets: Array  # from the reference; NaN where it is not tested
    noise: Array  # variances: its own, and that which it shares with the next
    shared: Array


class Reference:
    """Of one device and type of message."""

    def __init__(self, scorer: Scorer, device: str) -> None:
        self.time_s = self.at_s = -math.inf  # of its latest point
        self._scorer, self._points = scorer, deque[Array](maxlen=_KEPT)  # values, then the SNR
        self._latest: deque[_Odd | None] = deque(maxlen=_LATEST)
        self._usual = self._scatter = self._counts = np.full(len(scorer.features) + 1, np.nan)
        self._unsummed = 0
        profiles, features = scorer.profiles, scorer.features
        self._daily = profiles.drift.allowed[np.searchsorted(profiles.devices, device)]
        # A restart moves a carrier, and whatever a chip calibrates anew.
        self._carrier = np.array([each.name == "carrier_hz" for each in features])
        tested = np.array([each.lasts for each in features]) & ~self._carrier
        # An oscillator's impairments are the same whatever it sends. The rest may have moods.
        self._analogue = is_analogue(features) & scorer.copier.applies
        self._needed = np.where(tested, np.where(self._analogue, 1, SETTLED), np.inf)
        # A clock follows the battery, and what a wideband radio shows follows the room.
        clocks = np.array([each.unit == "ppm" for each in features])
        self._at_once = np.where(clocks | (not scorer.copier.applies), 1.0, _SITTING_SHARE)

    @property
    def ready(self) -> bool:
        return len(self._points) >= SETTLED

    @property
    def stepping(self) -> bool:
        return bool(self._latest and self._latest[-1])

    def add(self, transmission: Transmission, ppm: float) -> Step | None:
        """Take a transmission into the reference, or else give its step."""
        heard, noise = transmission.typical, self._scorer.noise
        values, stated = transmission.measured
        values = values - ppm * self._scorer.per_receiver_ppm
        self._latest.append(odd := self._odd(heard, values, noise.scale * stated + noise.floor))
        if not (odd or heard.word in ("mismatch", "unknown")):
            self._points.append(np.append(values, heard.verdict.snr_db))
            self.time_s, self.at_s, self._unsummed = heard.time_s, heard.at_s, self._unsummed + 1
        return odd and self._step([odd], odd.offsets, odd.noise + odd.shared)

    def lasting(self) -> Step | None:
        """What the latest odd transmissions have in common, once there are enough."""
        odd = [each for each in self._latest if each][-LEAST_TRANSMISSIONS:]
        if len(odd) < LEAST_TRANSMISSIONS:
            return None
        offsets, noise, shared = np.median([each[1:] for each in odd], axis=0)
        each_far = np.array(
            [each.offsets * np.sign(offsets) > _ODD * np.sqrt(each.noise) for each in odd]
        )
        # Noise averages out over a run, but not over transmissions that were picked as odd.
        in_a_row = all(list(self._latest)[-LEAST_TRANSMISSIONS:])
        variances = shared + noise * (_MEDIAN_OF_THREE if in_a_row else 1)
        return self._step(odd, offsets * each_far.all(0), variances)

    def _odd(self, heard: Heard, values: Array, noise: Array) -> _Odd | None:
        if not self._points:
            return None
        if self._unsummed >= len(self._points) / 12:
            points, self._unsummed = np.array(self._points), 0
            self._usual, self._counts = column_medians(points)
            self._scatter = np.nansum((points - self._usual) ** 2, 0) / np.maximum(self._counts, 1)
        counts, noise = self._counts[:-1], np.fmax(noise, self._scatter[:-1])
        elapsed_s = max(heard.at_s - self.at_s, abs(heard.time_s - self.time_s))
        levels = np.nan_to_num(heard.verdict.snr_db - self._usual[-1]) / _LEVEL_DB
        offsets = values - self._usual[:-1]
        # Heat or a new battery that has moved the carrier has moved the pulses' timing too.
        moved = np.nansum((offsets**2 / (_SITTING_SHARE * self._daily))[self._carrier])
        share = self._at_once + elapsed_s / DAY_S + levels**2 + moved * ~self._analogue
        shared = np.minimum(share, 1) * ageing(np.array(elapsed_s)) * self._daily
        # The reference's own middle errs too, by less as it grows.
        shared += noise * np.minimum(_MEDIAN / np.maximum(counts, 1), 1)
        offsets = np.where(counts >= self._needed, offsets, np.nan)
        far = (offsets**2 > _ODD**2 * (noise + shared)).any()
        return _Odd(heard, offsets, noise, shared) if far else None

    def _step(self, odd: list[_Odd], offsets: Array, variances: Array) -> Step:
        tested, dof = np.isfinite(offsets + variances), self._scorer.profiles.drift.dof
        squares = np.where(tested, normal_squared(offsets, variances, dof), 0)
        feature = self._scorer.features[column := int(squares.argmax())]
        usual, places = (
            self._usual[column],
            decimals(math.sqrt(variances[column]) if tested[column] else 1),
        )
        reason = (
            f"its {feature.label} is {usual + offsets[column]:.{places}f} {feature.unit}, where it "
            f"has lately been {usual:.{places}f}"
        )
        return Step(
            [each.heard for each in odd], float(misfit_probability(squares, 1.0 * tested)), reason
        )

    def stored(self) -> dict[str, Any]:
        names = [*(feature.name for feature in self._scorer.features), "snr_db"]
        columns = dict(
            zip(names, np.array(self._points, "f4").reshape(-1, len(names)).T, strict=True)
        )
        kept = {name: own for name, own in columns.items() if np.isfinite(own).any()}
        stored: dict[str, Any] = json_value(
            {"time_s": self.time_s, "at_s": self.at_s, "points": kept}
        )
        return stored

    def resume(self, stored: dict[str, Any]) -> None:
        if points := stored["points"]:
            blank = [None] * len(next(iter(points.values())))
            names = [*(feature.name for feature in self._scorer.features), "snr_db"]
            self._points.extend(np.array([points.get(name, blank) for name in names], float).T)
            self.time_s, self.at_s = stored["time_s"], stored["at_s"]
            self._unsummed = len(self._points)
