"""From estimates to verdicts."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rfprint.dsp.levels import MOST_CLIPPED, OVERLOADED_DB
from rfprint.hardware.estimates import CAUSES, OtherReading
from rfprint.model.assessed import Assessed
from rfprint.model.hypothesis_test import Finding, HypothesisTest, Thresholds
from rfprint.model.verdict import CLAIM_WORDS, Verdict
from rfprint.scoring import Roster, Scorer, form_pools
from rfprint.scoring.groups import group_medians, group_sums
from rfprint.support.arrays import Array, group_members

_EVEN_P_VALUE = 0.005  # a fit that is rarer than this never scores above zero
_LEAST_P_VALUE = 1e-30
_WEAK_SNR_DB = 15.0  # where nothing could be measured, an SNR under this is the likely cause


@dataclass(frozen=True)
class Judge:
    """Pools bursts, names each pool, and tests it against that name or its claim."""

    roster: Roster
    false_rejection_rate: float
    false_acceptance_rate: float
    pool: int = 1
    receiver_ppm: float | None = None
    receiver_in_doubt: bool = False  # a carrier that is off may then be the receiver's doing
    other_readings: Sequence[OtherReading] = ()

    def __call__(self, assessed: Assessed, claims: Array | None) -> list[Verdict]:
        """``claims`` has each burst's claimed device or address, or an empty name."""
        if not len(assessed):
            return []
        if self.receiver_ppm:
            assessed = assessed.retuned(self.roster, self.receiver_ppm)
        kinds, causes = assessed.estimates.kind, self._causes(assessed)
        findings = []
        for kind in set(kinds):
            own = np.flatnonzero(kinds == kind)
            some, claimed = assessed[own], None if claims is None else claims[own]
            if scorer := self.roster.kinds.get(kind):
                found = self._of_kind(scorer, some, causes[own], claimed)
            else:
                found = self._foreign(some, causes[own])
            findings += [Finding(own[each.members], *each[1:]) for each in found]
        findings.sort(key=lambda finding: finding.members[0])
        return list(self._verdicts(assessed, findings, causes, claims))

    def _causes(self, assessed: Assessed) -> Array:
        """A burst that shows none of the hardware that its kind has shown is poor too."""
        causes, bursts, estimates = assessed.causes, assessed.bursts, assessed.estimates
        likeliest = np.where(bursts.snr_db < _WEAK_SNR_DB, "weak", "unreadable")
        likeliest = np.where(bursts.clipped > MOST_CLIPPED, "clipped", likeliest)
        for kind, scorer in self.roster.kinds.items():
            telling = scorer.profiles.shown & ~scorer.imitable
            measured = np.isfinite(estimates.values[:, telling if telling.any() else slice(None)])
            blank = (estimates.kind == kind) & ~measured.any(1) & (causes == "")
            causes = np.where(blank, likeliest, causes)
        return causes

    def _foreign(self, assessed: Assessed, causes: Array) -> Iterator[Finding]:
        pools = form_pools(assessed.bursts, size=self.pool, apart=causes)
        each = self.roster.log_likelihoods(assessed.estimates, assessed.bursts.time_s)
        best = self.roster.devices[group_sums(each, pools).argmax(1)]
        nothing = np.full(len(self.roster.features), np.nan)
        for members, name in zip(group_members(pools), best, strict=True):
            p_value = 1.0 if causes[members[0]] else 0.0
            reason = "no enrolled device sends this kind of signal"
            yield Finding(members, name, "unknown", 0.0, p_value, reason, nothing)

    def _of_kind(
        self, scorer: Scorer, assessed: Assessed, causes: Array, claims: Array | None
    ) -> Iterator[Finding]:
        bursts, completed = assessed.bursts, scorer.noise.complete(assessed.estimates)
        # A radio's states drift together, so a pool of several would count that drift again.
        pools = form_pools(bursts, completed, scorer, size=self.pool, apart=causes + bursts.mode)
        rates = self.false_rejection_rate, self.false_acceptance_rate
        test = HypothesisTest(
            scorer,
            assessed,
            pools,
            claims,
            Thresholds(*rates, self.receiver_in_doubt, self.other_readings),
        )
        of_other_kinds = set(self.roster.devices) - set(scorer.profiles.devices)
        for finding in test.findings():
            if claims is not None and (claim := claims[finding.members[0]]) in of_other_kinds:
                reason = f"{claim} does not send this kind of signal"
                finding = finding._replace(word="unknown", p_value=0.0, reason=reason, cause="")
            yield finding

    def _verdicts(
        self, assessed: Assessed, findings: list[Finding], causes: Array, claims: Array | None
    ) -> Iterator[Verdict]:
        bursts, enrolled = assessed.bursts, set(self.roster.devices)
        pools = np.empty(len(bursts), np.int64)
        for number, finding in enumerate(findings):
            pools[finding.members] = number
        levels = group_medians(np.stack([bursts.snr_db, bursts.carrier_hz], axis=1), pools).tolist()
        position, length, time_s = bursts.position.tolist(), bursts.length, bursts.time_s.tolist()
        start_s = (bursts.position / bursts.sample_rate).tolist()
        types, overloads_db = bursts.frame_type, bursts.overload_db.tolist()
        for finding, (snr_db, carrier_hz) in zip(findings, levels, strict=True):
            first, word, reason = finding.members[0], finding.word, finding.reason
            last = first if bursts.tabular[first] else finding.members[-1]
            claim, cause = None if claims is None else claims[first] or None, None
            if claims is not None and claim not in enrolled:
                word = "unclaimed"
                reason = "its address is not enrolled" if claim else "it bears no readable address"
            elif causes[first] or finding.cause:
                word, cause = "poor", str(causes[first] or finding.cause)
                reason = CAUSES.get(cause, f"it is {cause}")
            over_db = overloads_db[first]
            if reason and cause != "clipped" and over_db > OVERLOADED_DB:
                reason += f"; the receiver was overloaded by {over_db:.0f} dB, so lower the gain"
            count = len(finding.members)
            frame_type = statistics.mode(types[finding.members]) if count > 1 else types[first]
            yield Verdict(
                file=bursts.file[first],
                start=position[first],
                start_s=None if bursts.tabular[first] else start_s[first],
                length=int(position[last] - position[first] + length[last]),
                bursts=count,
                transmission=int(bursts.transmission[first]),
                best=finding.best,
                verdict=word if claims is None else CLAIM_WORDS.get(word, word),
                score=_capped_score(finding),
                p_value=finding.p_value,
                snr_db=snr_db,
                carrier_hz=carrier_hz,
                receiver_ppm=self.receiver_ppm,
                sender=bursts.sender[first] or None,
                frame_type=frame_type or None,
                claimed=claim,
                cause=cause,
                reason=reason,
                time_s=time_s[first],
                verified=claims is not None,
                members=finding.members,
                deviations=finding.deviations,
            )


def _capped_score(finding: Finding) -> float:
    """Heavy tails forgive one feature that is far out, which a rejection does not."""
    cap = math.log(max(finding.p_value, _LEAST_P_VALUE) / _EVEN_P_VALUE)
    return min(finding.score, cap) if finding.word == "unknown" else finding.score
