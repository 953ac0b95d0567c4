"""What is kept of each enrolled session, so that its captures are never needed again."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from rfprint.bursts import SESSION_GAP_S, Bursts
from rfprint.hardware.estimates import Estimates
from rfprint.scoring.groups import (
    MEDIAN_SQUARE,
    group_medians,
    group_sums,
    number_pairs,
    ranks_within,
)
from rfprint.scoring.noise import NoiseModel
from rfprint.support.arrays import Array

_STRETCHES = 4
_CHANCE_WANDER = 3.0  # stretches seldom differ by this many times what noise explains


@dataclass(frozen=True)
class Enrolment:
    """One row per device and session. The last five columns are (rows, features)."""

    device: Array
    session: Array
    receiver: Array
    left_out: Array  # of the fingerprint, as it seems to be another radio's
    bursts: Array
    time_s: Array
    snr_db: Array
    mean: Array
    variance: Array  # of that mean, from burst noise
    burst_variance: Array  # of a typical burst
    wander: Array  # variance between stretches of the session, beyond what noise explains
    unrest: Array  # variance between its bursts, beyond that of the fleet's

    @classmethod
    def summarize(cls, bursts: Bursts, estimates: Estimates, noise: NoiseModel) -> Enrolment:
        pairs, sessions = number_pairs(bursts.device, bursts.session)
        completed = noise.complete(estimates)
        whole = noise.pool(completed, sessions)
        sizes = np.bincount(sessions)

        stretch = ranks_within(sessions) * _STRETCHES // sizes[sessions]
        keys, stretches = np.unique(sessions * _STRETCHES + stretch, return_inverse=True)
        parts, owners = noise.pool(completed, stretches), keys // _STRETCHES
        measured = parts.counts > 0
        filled = group_sums(measured, owners)
        squares = np.nan_to_num(parts.values - whole.values[owners]) ** 2
        explained = group_sums(np.where(measured, parts.variances, 0), owners)
        wander = group_sums(squares, owners) / np.maximum(filled - 1, 1)
        wander -= _CHANCE_WANDER * explained / np.maximum(filled, 1)

        time_s, snr_db = group_medians(np.stack([bursts.time_s, bursts.snr_db], 1), sessions).T
        device, session = np.array(pairs, object).T
        burst_variance = whole.variances * np.maximum(whole.counts, 1)
        squares = (completed.values - whole.values[sessions]) ** 2 / completed.variances
        ratio = group_medians(squares, sessions) / MEDIAN_SQUARE
        restless = ratio > 1 + 10 / np.sqrt(np.maximum(whole.counts, 1))  # by four standard errors
        receiver = np.empty(len(sizes), object)
        receiver[sessions] = bursts.receiver
        return cls(
            device=device,
            session=session,
            receiver=receiver,
            left_out=np.zeros(len(sizes), bool),
            bursts=sizes,
            time_s=time_s,
            snr_db=snr_db,
            mean=whole.values,
            variance=whole.variances,
            burst_variance=burst_variance,
            wander=np.where(filled > 1, np.maximum(wander, 0), np.nan),
            unrest=np.where(restless, ratio - 1, 0) * np.nan_to_num(burst_variance, posinf=0),
        )

    def __getitem__(self, index: Any) -> Enrolment:
        return Enrolment(**{name: column[index] for name, column in vars(self).items()})

    def widened(self, count: int) -> Enrolment:
        """The table with so many further features, unmeasured."""
        blanks = {"variance": np.inf, "burst_variance": np.inf}
        wider = {
            name: np.pad(column, [(0, 0), (0, count)], constant_values=blanks.get(name, np.nan))
            for name, column in vars(self).items()
            if column.ndim == 2
        }
        return Enrolment(**vars(self) | wider)

    def joined(self, other: Enrolment) -> Enrolment:
        """Both tables. A sitting that is already there is merged, or it would pass for a
        second session that showed no drift."""
        table = Enrolment(
            **{name: np.concatenate([own, vars(other)[name]]) for name, own in vars(self).items()}
        )
        kept = np.ones(len(table.device), bool)
        for row in range(len(self.device), len(kept)):
            earlier = np.flatnonzero((self.device == table.device[row]) & ~self.left_out).tolist()
            twin = next((old for old in earlier if table._same_sitting(old, row)), None)
            if twin is not None:
                table._merge(twin, row)
                kept[row] = False
                continue
            taken = set(table.session[:row][table.device[:row] == table.device[row]])
            name, copy = table.session[row], 1
            while table.session[row] in taken:
                copy += 1
                table.session[row] = f"{name} ({copy})"
        return table[kept]

    def _same_sitting(self, old: int, new: int) -> bool:
        close_in_time = abs(self.time_s[old] - self.time_s[new]) < SESSION_GAP_S
        return bool(
            close_in_time and self.receiver[old] == self.receiver[new]
        ) or self._same_bursts(old, new)

    def _same_bursts(self, old: int, new: int) -> bool:
        return np.allclose(self.mean[old], self.mean[new], rtol=1e-6, atol=0, equal_nan=True)

    def _merge(self, old: int, new: int) -> None:
        if self._same_bursts(old, new):
            return
        precision = 1 / self.variance[[old, new]]
        with np.errstate(divide="ignore", invalid="ignore"):
            self.variance[old] = 1 / precision.sum(0)
            self.mean[old] = np.nansum(precision * self.mean[[old, new]], 0) / precision.sum(0)
        self.bursts[old] += self.bursts[new]
        self.burst_variance[old] = self.variance[old] * self.bursts[old]
        self.wander[old] = np.fmax(self.wander[old], self.wander[new])
        self.unrest[old] = np.fmax(self.unrest[old], self.unrest[new])
