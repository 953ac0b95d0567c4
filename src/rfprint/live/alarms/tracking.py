"""Following each device's oscillators, to find a second radio within its enrolled tolerance.

The tolerance allows for a day's drift, while between two transmissions an oscillator hardly moves.
So two radios under one address draw two parallel tracks, and take turns on them. One jump proves
nothing, as a restart or a door opening in winter gives one too. A track only ever adds suspicion:
every burst is still held to the enrolment, so nobody can walk a fingerprint away.
"""

from __future__ import annotations

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from rfprint.bursts import SESSION_GAP_S
from rfprint.live.alarms.evidence import Transmission
from rfprint.scoring import Scorer
from rfprint.scoring.explanations import decimals
from rfprint.scoring.student import log_density
from rfprint.support.arrays import Array
from rfprint.support.json_values import json_value

_WINDOWS = (8, 16, 32, 64, 96)  # transmissions
_LEAST_TURNS = 5
# A transmitter's own heat and its battery's sag move a crystal by some tenths of a ppm, and any
# other oscillator by a small share of a day's drift, according to what it has just sent.
_SELF_PULL_PPM, _SELF_PULL_SHARE = 0.7, 0.05
_APART = 3.0  # in the scatter that the device showed at enrolment
_DOF = 3.0  # real measurements have heavy tails
_SCALES = np.geomspace(1, 64, 19)[:, None]
_BENDS_FROM = 24  # points, from which a track may curve
_RIDGE = 1e-9  # all points may lie on one track, or at one time


def oscillators(scorer: Scorer) -> list[int]:
    """The columns of the carrier and the clocks."""
    columns: list[int] = np.flatnonzero(scorer.imitable | (scorer.per_receiver_ppm != 0)).tolist()
    return columns


class SecondTrack(NamedTuple):
    nats: float  # the log likelihood ratio of two tracks to one
    times_s: list[float]  # of the newcomer's transmissions
    both_s: float  # until when both were on the air
    reason: str


class Track:
    """One device's latest transmissions of one kind, mode and channel."""

    def __init__(self, scorer: Scorer, device: str) -> None:
        self.points: deque[tuple[float, Array]] = deque(maxlen=_WINDOWS[-1])
        self.tested_s = -np.inf
        self._scorer = scorer
        self._columns = oscillators(scorer)
        own = scorer.enrolment[scorer.enrolment.device == device]
        # What jumps from burst to burst, less what only wanders and so is followed.
        self._unrest = np.maximum(own.unrest - np.nan_to_num(own.wander), 0).max(0)

    def add(self, transmission: Transmission) -> None:
        self.points.append((transmission.typical.at_s, transmission.measured))

    def second(self) -> SecondTrack | None:
        """The clearest sign of two radios, in any oscillator and any span of time."""
        if len(self.points) < _WINDOWS[0]:
            return None
        times_s, measured = map(np.array, zip(*self.points, strict=True))
        found = (each for column in self._columns for each in self._in(column, times_s, measured))
        return max(found, default=None)

    def _in(self, column: int, times_s: Array, measured: Array) -> list[SecondTrack]:
        scorer, feature = self._scorer, self._scorer.features[column]
        values, stated = measured[:, :, column].T
        variances = scorer.noise.scale[column] * stated + scorer.noise.floor[column]
        if (known := np.isfinite(values + variances)).sum() < _WINDOWS[0]:
            return []
        times_s, values, variances = times_s[known], values[known], variances[known]
        least = max(
            _APART * np.sqrt(np.median(variances) + self._unrest[column]),
            _SELF_PULL_PPM * abs(feature.per_receiver_ppm),
            _SELF_PULL_SHARE * feature.drift,
        )
        steps, found = np.abs(np.diff(values)) > 0.75 * least, []
        for count in {min(window, len(values)) for window in _WINDOWS}:
            if steps[1 - count :].sum() < _LEAST_TURNS - 1:
                continue
            times, own = times_s[-count:], values[-count:]
            nats, upper, apart = two_tracks(times, own, variances[-count:])
            # A curve through a staircase leaves a sawtooth, and over hours anything may drift.
            jumps = np.diff(own) * np.diff(1.0 * upper) > apart / 2
            turns = np.count_nonzero(jumps & (np.diff(times) < SESSION_GAP_S))
            fewer = min(upper.sum(), (~upper).sum())
            if apart >= least and turns >= max(_LEAST_TURNS, fewer / 2):
                # The newcomer is the one that lies further from where the device was before.
                before = np.median(values[: max(len(values) - count, 1)])
                newer = upper == (before < (own[upper].mean() + own[~upper].mean()) / 2)
                reason = (
                    f"its {feature.label} keeps switching between two values "
                    f"{apart:.{decimals(apart / 5)}f} {feature.unit} apart"
                )
                both_s = float(min(times[upper][-1], times[~upper][-1]))
                found.append(SecondTrack(nats, times[newer].tolist(), both_s, reason))
        return found

    def stored(self) -> dict[str, Any]:
        """By feature, each point's time, value and variance."""
        names = {self._scorer.features[column].name: column for column in self._columns}
        return {
            name: json_value([(at_s, *measured[:, column]) for at_s, measured in self.points])
            for name, column in names.items()
        }

    def restore(self, stored: dict[str, Any]) -> None:
        points: dict[float, Array] = {}
        for column, feature in enumerate(self._scorer.features):
            for at_s, *measured in np.array(stored.get(feature.name, ()), float).tolist():
                blank = np.full((2, len(self._scorer.features)), np.nan)
                points.setdefault(at_s, blank)[:, column] = measured
        self.points.extend(points.items())


def two_tracks(times_s: Array, values: Array, variances: Array) -> tuple[float, Array, float]:
    """Two parallel curves against one, which may jump once.

    Gives the log ratio, the upper curve's points, and the distance between the two.
    """
    span = (times_s - times_s.mean()) / max(np.ptp(times_s), 1e-9)
    curve, values = np.vander(span, 2 + (len(values) >= _BENDS_FROM)), values - values.mean()
    alone = residuals = values - curve @ _fitted(curve, values)
    for _ in range(3):
        upper = _upper_part(residuals)
        *shape, apart = _fitted(np.column_stack([curve, upper]), values)
        residuals = values - curve @ shape
    share = np.clip(upper.mean(), 0.01, 0.99)
    squared = _SCALES**2 * variances
    # Else a restart would give the evidence, and two stray points the turns.
    later = np.arange(len(values)) > np.abs(np.cumsum(upper - upper.mean())).argmax()
    broken = np.column_stack([curve, later])
    jumped = values - broken @ _fitted(broken, values)
    one = log_density(np.array([alone, jumped])[:, None], squared, _DOF)
    two = np.logaddexp(
        log_density(residuals, squared, _DOF) + np.log1p(-share),
        log_density(residuals - apart, squared, _DOF) + np.log(share),
    )
    # The distance was chosen to fit, among as many as it spans of the noise.
    chosen = np.log1p(abs(apart) / np.sqrt(np.median(variances)))
    return float(two.sum(1).max() - one.sum(-1).max() - chosen), upper, float(apart)


def _fitted(design: Array, values: Array) -> Array:
    """Least squares, then again with stray points discounted."""
    weighted, ridge = design.T, _RIDGE * np.eye(design.shape[1])
    for _ in range(3):
        solved: Array = np.linalg.solve(weighted @ design + ridge, weighted @ values)
        squares = (values - design @ solved) ** 2
        typical = np.sort(squares)[len(squares) // 2]
        weighted = design.T / (1 + squares / (2 * _DOF * typical + 1e-300))
    return solved


def _upper_part(values: Array) -> Array:
    """The cut into two groups, each of three or more, that leaves least scatter."""
    ordered = np.sort(values)
    ordered = ordered.clip(ordered[2], ordered[-3])
    sizes = np.arange(3, len(values) - 2)
    gains = np.cumsum(ordered - ordered.mean())[sizes - 1] ** 2 / (sizes * (len(values) - sizes))
    upper: Array = values >= ordered[sizes[np.argmax(gains)]]
    return upper
