"""Pools of one kind of burst, each held against the device that it claims or most resembles."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rfprint.hardware.estimates import OtherReading
from rfprint.model.assessed import Assessed
from rfprint.scoring import Scorer
from rfprint.scoring.crystal import MOST_PPM, carrier_column
from rfprint.scoring.explanations import WEAK_REMEDY, explain, flawless, remedies
from rfprint.scoring.groups import group_sums
from rfprint.scoring.other_readings import other_fits
from rfprint.scoring.scorer import proof_log_ratio
from rfprint.support.arrays import Array, group_members

_SWAPPED_ODDS = math.log(10)  # against a receiver whose I and Q were exchanged since enrolment
_LOOSE_P_VALUE = 0.05
_LOOSE_SQUARE = 11.0  # one feature this far out, as one in a thousand is, spoils a proof


class Thresholds(NamedTuple):
    false_rejection_rate: float
    false_acceptance_rate: float
    receiver_in_doubt: bool  # a carrier that is off may then be the receiver's doing
    other_readings: Sequence[OtherReading] = ()


class Finding(NamedTuple):
    """What is said of one pool, in the words of ``identify``."""

    members: Array
    best: str
    word: str
    score: float
    p_value: float
    reason: str | None
    deviations: Array
    cause: str = ""


class HypothesisTest:
    """The evidence on numbered ``pools``. ``claims`` has one name for each burst."""

    def __init__(
        self,
        scorer: Scorer,
        assessed: Assessed,
        pools: Array,
        claims: Array | None,
        thresholds: Thresholds,
    ) -> None:
        self._scorer, self._thresholds, self._claimed = scorer, thresholds, claims is not None
        self._members = group_members(pools)
        firsts = [own[0] for own in self._members]
        self._carriers_hz = assessed.bursts.carrier_hz[firsts]
        completed = scorer.noise.complete(assessed.estimates)
        self._pooled = scorer.noise.pool(completed, pools, assessed.bursts.time_s)
        likelihoods = scorer.likelihoods(self._pooled)
        self._likelihoods, whole = likelihoods, likelihoods.whole
        self._best = (group_sums(assessed.votes, pools) if assessed.votes.size else whole).argmax(1)
        if claims is None:
            self._tested = self._best
            self._scores = likelihoods.against_strangers(self._best, scorer.twin_share)
        else:
            numbers = {device: number for number, device in enumerate(scorer.profiles.devices)}
            self._tested = np.array(list(map(numbers.get, claims[firsts], self._best)))
            self._scores = likelihoods.against_clones(self._tested)
        self._against_copier = scorer.copier.log_ratio(self._pooled, self._tested)
        self._fit = scorer.test(self._pooled, self._tested)
        self._fitting = self._fit.p_value
        # Another enrolled device fits the real one's bursts this much better at most so often.
        rows = np.arange(len(whole))
        lead = np.maximum(whole[rows, self._best] - whole[rows, self._tested], 0)
        outdone = np.where((lead > 0) & ~self._fit.untried, (whole.shape[1] - 1) * np.exp(-lead), 1)
        self._p_values = np.minimum(self._fitting, outdone)

    def findings(self) -> list[Finding]:
        findings = list(map(self._finding, range(len(self._members))))
        rate, _, _, readings = self._thresholds
        if readings and len(refused := np.flatnonzero(self._p_values < rate)):
            claimed = self._tested[refused] if self._claimed else None
            fits = other_fits(self._scorer, self._pooled[refused], claimed, readings)
            for row, device, p_value, reason in fits:
                if p_value > max(rate, (found := findings[refused[row]]).p_value):
                    findings[refused[row]] = found._replace(
                        best=self._scorer.profiles.devices[device],
                        word="unproven",
                        score=0.0,
                        p_value=p_value,
                        reason=f"it fits only {reason}",
                    )
        return findings

    def _finding(self, at: int) -> Finding:
        best, p_value = self._scorer.profiles.devices[self._best[at]], float(self._p_values[at])
        proof = proof_log_ratio(self._thresholds.false_acceptance_rate)
        against_twin, against_copier = self._scores[at] >= proof, self._against_copier[at] >= proof
        word, reason, cause = "unproven", None, ""
        if p_value < self._thresholds.false_rejection_rate:
            word, reason, cause = "unknown", self._misfit(at), "swapped" * self._mirrored[at]
            if p_value < self._fitting[at]:
                reason += f"; {best} fits better"
            elif self._may_be_the_receiver(at):
                word, p_value = "unproven", float(self._fit.hardware_p[at])
                reason += "; too few devices have been heard to rule out the receiver's error"
        elif self._tested[at] != self._best[at]:
            reason = f"{best} fits as well"
        elif against_twin and against_copier and self._fit.worst[at] <= _LOOSE_SQUARE:
            word = "known"
        elif p_value < _LOOSE_P_VALUE or self._fit.worst[at] > _LOOSE_SQUARE:
            reason = f"it fits only loosely: {self._misfit(at)}"
        elif not against_copier and (against_twin or self._flawless[at]):
            reason = f"a cheap copy would fit as well: {self._flawless[at] or WEAK_REMEDY}"
        else:
            reason = f"other radios would fit as well: {self._remedies[at]}"
        score, deviations = float(self._scores[at]), self._fit.deviations[at]
        return Finding(self._members[at], best, word, score, p_value, reason, deviations, cause)

    def _misfit(self, at: int) -> str:
        return explain(self._scorer, self._pooled, self._fit, at, self._tested[at])

    @cached_property
    def _remedies(self) -> list[str]:
        return remedies(self._scorer, self._pooled.variances, self._tested)

    @cached_property
    def _flawless(self) -> list[str]:
        return flawless(self._scorer, self._tested, self._thresholds.false_acceptance_rate)

    def _may_be_the_receiver(self, at: int) -> bool:
        column, fit = carrier_column(self._scorer.features), self._fit
        return bool(
            self._thresholds.receiver_in_doubt
            and column is not None
            and fit.hardware_p[at] >= self._thresholds.false_rejection_rate
            and abs(fit.deviations[at, column] * fit.scales[at, column])
            < MOST_PPM * self._scorer.per_receiver_ppm[column]
        )

    @cached_property
    def _mirrored(self) -> list[bool]:
        """Whether each rejected pool is its device, heard with I and Q exchanged.

        The hardware must show that it is no other radio, as any may lie on the mirrored carrier.
        """
        scorer, fits = self._scorer, np.zeros(len(self._members), bool)
        odd = np.array([feature.odd for feature in scorer.features])
        if odd.any():
            rejected = self._p_values < self._thresholds.false_rejection_rate
            pooled = self._pooled[rejected]
            values = np.where(odd, -pooled.values, pooled.values)
            # The carrier is mirrored about the capture's centre, which need not be the enrolled.
            column = [feature.name for feature in scorer.features].index("carrier_hz")
            values[:, column] = pooled.values[:, column] - 2 * self._carriers_hz[rejected]
            pooled = dataclasses.replace(pooled, values=values)
            likelihoods = scorer.likelihoods(pooled)
            devices = self._tested[rejected] if self._claimed else likelihoods.whole.argmax(1)
            fitting = scorer.test(pooled, devices).p_value > _LOOSE_P_VALUE
            own = np.arange(len(devices)), devices
            others = self._likelihoods.hardware[rejected]  # the other devices, and the strangers
            others[own] = -np.inf
            fits[rejected] = fitting & (likelihoods.hardware[own] - others.max(1) > _SWAPPED_ODDS)
        mirrored: list[bool] = fits.tolist()
        return mirrored
