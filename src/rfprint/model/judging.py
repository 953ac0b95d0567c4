"""From estimates to verdicts."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rfprint.hardware.estimates import CAUSES
from rfprint.model.assessed import Assessed
from rfprint.model.verdict import CLAIM_WORDS, Verdict
from rfprint.scoring import Pooled, Roster, Scorer, form_pools
from rfprint.scoring.crystal import MOST_PPM, carrier_column
from rfprint.scoring.explanations import explain, remedies
from rfprint.scoring.groups import group_medians, group_sums
from rfprint.support.arrays import Array, group_members

_EVEN_P_VALUE = 0.005  # a fit that is rarer than this never scores above zero
# At most 1/t of strangers reach a likelihood ratio of t. Of bell curves, at most this over t.
_PASSING_SHARE = 0.5
_LEAST_P_VALUE = 1e-30
_LOOSE_P_VALUE = 0.05
_LOOSE_SQUARE = 11.0  # one feature this far out, as one in a thousand is, spoils a proof
_CLIPPED = 0.01  # of a burst's samples
_WEAK_SNR_DB = 15.0  # where nothing could be measured, an SNR under this is the likely cause


class _Finding(NamedTuple):
    """What is said of one pool, in the words of ``identify``."""

    members: Array
    best: str
    word: str
    score: float
    p_value: float
    reason: str | None
    deviations: Array
    cause: str = ""


@dataclass(frozen=True)
class Judge:
    """Pools bursts, names each pool, and tests it against that name or its claim."""

    roster: Roster
    false_rejection_rate: float
    false_acceptance_rate: float
    pool: int = 1
    receiver_ppm: float | None = None
    receiver_in_doubt: bool = False  # a carrier that is off may then be the receiver's doing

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
            findings += [each._replace(members=own[each.members]) for each in found]
        findings.sort(key=lambda finding: finding.members[0])
        return list(self._verdicts(assessed, findings, causes, claims))

    def _causes(self, assessed: Assessed) -> Array:
        """A burst that shows none of the hardware that its kind has shown is poor too."""
        causes, bursts, estimates = assessed.causes, assessed.bursts, assessed.estimates
        likeliest = np.where(bursts.snr_db < _WEAK_SNR_DB, "weak", "unreadable")
        likeliest = np.where(bursts.clipped > _CLIPPED, "clipped", likeliest)
        for kind, scorer in self.roster.kinds.items():
            telling = scorer.profiles.shown & ~scorer.imitable
            measured = np.isfinite(estimates.values[:, telling if telling.any() else slice(None)])
            blank = (estimates.kind == kind) & ~measured.any(1) & (causes == "")
            causes = np.where(blank, likeliest, causes)
        return causes

    def _foreign(self, assessed: Assessed, causes: Array) -> Iterator[_Finding]:
        pools = form_pools(assessed.bursts, size=self.pool, apart=causes)
        each = self.roster.log_likelihoods(assessed.estimates, assessed.bursts.time_s)
        best = self.roster.devices[group_sums(each, pools).argmax(1)]
        nothing = np.full(len(self.roster.features), np.nan)
        for members, name in zip(group_members(pools), best, strict=True):
            p_value = 1.0 if causes[members[0]] else 0.0
            reason = "no enrolled device sends this kind of signal"
            yield _Finding(members, name, "unknown", _capped(0, p_value), p_value, reason, nothing)

    def _of_kind(
        self, scorer: Scorer, assessed: Assessed, causes: Array, claims: Array | None
    ) -> Iterator[_Finding]:
        devices, bursts = scorer.profiles.devices, assessed.bursts
        completed = scorer.noise.complete(assessed.estimates)
        # A radio's states drift together, so a pool of several would count that drift again.
        pools = form_pools(bursts, completed, scorer, size=self.pool, apart=causes + bursts.mode)
        members, pooled = group_members(pools), scorer.noise.pool(completed, pools, bursts.time_s)
        likelihoods = scorer.likelihoods(pooled)
        whole = likelihoods.whole
        best = (group_sums(assessed.votes, pools) if assessed.votes.size else whole).argmax(1)

        numbers = {device: number for number, device in enumerate(devices)}
        claimed = [None if claims is None else claims[own[0]] for own in members]
        tested = np.array([numbers.get(*pair) for pair in zip(claimed, best, strict=True)])
        fit, rows = scorer.test(pooled, tested), np.arange(len(best))
        # Another enrolled device fits the real one's bursts this much better at most so often.
        outdone = (len(devices) - 1) * np.exp(
            np.minimum(whole[rows, tested] - whole[rows, best], 0)
        )
        fitting = fit.p_value
        p_values = np.where(tested == best, fitting, np.minimum(fitting, outdone))
        if claims is None:
            scores = likelihoods.against_strangers(tested, scorer.twin_share)
        else:
            scores = likelihoods.against_clones(tested)
        proven = (scores >= math.log(_PASSING_SHARE / self.false_acceptance_rate)) & (
            tested == best
        )
        loose = (fitting < _LOOSE_P_VALUE) | (fit.worst > _LOOSE_SQUARE)
        proven &= fit.worst <= _LOOSE_SQUARE
        swapped = np.zeros(len(best), bool)
        if (rejected := p_values < self.false_rejection_rate).any():
            carriers_hz = bursts.carrier_hz[[own[0] for own in members]][rejected]
            devices_asked = None if claims is None else tested[rejected]
            swapped[rejected] = _fit_mirrored(scorer, pooled[rejected], carriers_hz, devices_asked)
        advice = [] if proven.all() else remedies(scorer, pooled.variances, tested)
        excused = fit.hardware_p >= self.false_rejection_rate
        if (column := carrier_column(scorer.features)) is None or not self.receiver_in_doubt:
            excused[:] = False
        else:
            off_hz = np.abs(fit.deviations[:, column] * fit.scales[:, column])
            excused &= off_hz < MOST_PPM * scorer.per_receiver_ppm[column]

        for at, own in enumerate(members):
            name, p_value, word, reason = devices[best[at]], float(p_values[at]), "known", None
            if claimed[at] not in numbers and claimed[at] and claimed[at] in self.roster.devices:
                word, p_value = "unknown", 0.0
                reason = f"{claimed[at]} does not send this kind of signal"
            elif p_value < self.false_rejection_rate:
                word, reason = "unknown", explain(scorer, pooled, fit, at, tested[at])
                if p_value < fitting[at]:
                    reason += f"; {name} fits better"
                if excused[at] and p_value == fitting[at]:
                    word, p_value = "unproven", float(fit.hardware_p[at])
                    reason += "; too few devices have been heard to tell that from the receiver's"
            elif tested[at] != best[at]:
                word, reason = "unproven", f"{name} fits as well"
            elif not proven[at]:
                word, reason = "unproven", f"other radios would fit as well: {advice[at]}"
                if loose[at]:
                    reason = f"it fits only loosely: {explain(scorer, pooled, fit, at, tested[at])}"
            cause = "swapped" if swapped[at] else ""
            score = _capped(float(scores[at]), p_value if word == "unknown" else 1.0)
            yield _Finding(own, name, word, score, p_value, reason, fit.deviations[at], cause)

    def _verdicts(
        self, assessed: Assessed, findings: list[_Finding], causes: Array, claims: Array | None
    ) -> Iterator[Verdict]:
        bursts, enrolled = assessed.bursts, set(self.roster.devices)
        pools = np.empty(len(bursts), np.int64)
        for number, finding in enumerate(findings):
            pools[finding.members] = number
        levels = group_medians(np.stack([bursts.snr_db, bursts.carrier_hz], axis=1), pools).tolist()
        position, length, time_s = bursts.position.tolist(), bursts.length, bursts.time_s.tolist()
        start_s = (bursts.position / bursts.sample_rate).tolist()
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
            yield Verdict(
                file=bursts.file[first],
                start=position[first],
                start_s=None if bursts.tabular[first] else start_s[first],
                length=int(position[last] - position[first] + length[last]),
                bursts=len(finding.members),
                best=finding.best,
                verdict=word if claims is None else CLAIM_WORDS.get(word, word),
                score=finding.score,
                p_value=finding.p_value,
                snr_db=snr_db,
                carrier_hz=carrier_hz,
                receiver_ppm=self.receiver_ppm,
                sender=bursts.sender[first] or None,
                claimed=claim,
                cause=cause,
                reason=reason,
                time_s=time_s[first],
                verified=claims is not None,
                members=finding.members,
                deviations=finding.deviations,
            )


def _fit_mirrored(
    scorer: Scorer, pooled: Pooled, carriers_hz: Array, devices: Array | None
) -> Array:
    """Whether each pool, with I and Q exchanged, is likelier that device than a stranger."""
    odd = np.array([feature.odd for feature in scorer.features])
    if not odd.any():
        return np.zeros(len(carriers_hz), bool)
    values = np.where(odd, -pooled.values, pooled.values)
    column = [feature.name for feature in scorer.features].index("carrier_hz")
    values[:, column] = pooled.values[:, column] - 2 * carriers_hz  # about the capture's centre
    mirrored = dataclasses.replace(pooled, values=values)
    likelihoods = scorer.likelihoods(mirrored)
    devices = likelihoods.whole.argmax(1) if devices is None else devices
    fits: Array = scorer.test(mirrored, devices).p_value > _LOOSE_P_VALUE
    return fits & (likelihoods.against_strangers(devices) > 0)


def _capped(score: float, p_value: float) -> float:
    """Heavy tails forgive one feature that is far out, which the verdict does not."""
    return (
        score
        if p_value == 1
        else min(score, math.log(max(p_value, _LEAST_P_VALUE) / _EVEN_P_VALUE))
    )
