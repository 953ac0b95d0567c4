"""From estimates to verdicts."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from rfprint.bursts import Bursts
from rfprint.hardware.estimates import Estimates
from rfprint.model.verdict import Verdict, explain
from rfprint.scoring import Evidence, Scorer, form_pools
from rfprint.scoring.groups import group_medians, group_sums
from rfprint.support.arrays import Array, group_members

# Below either, nearly any radio would pass for the enrolled one.
_LEAST_SNR_DB = 3.0
_LEAST_INFORMATION_NATS = 0.35
# A fit that is rarer than this never scores above zero.
_EVEN_P_VALUE = 0.005


def judge(
    bursts: Bursts,
    estimates: Estimates,
    scorer: Scorer,
    *,
    votes: Array | None,
    claims: Sequence[str] | None,
    pool: int,
    false_rejection_rate: float,
) -> list[Verdict]:
    """Pool the bursts, name each pool, and test it against that name or its claim.

    ``votes`` are a classifier's (bursts, devices) scores, where it does the naming.
    """
    completed = scorer.noise.complete(estimates)
    pools = form_pools(bursts, completed, scorer, size=pool)
    members = group_members(pools)
    pooled = scorer.noise.pool(completed, pools)
    best = (scorer.log_likelihoods(pooled) if votes is None else group_sums(votes, pools)).argmax(1)

    devices = scorer.profiles.devices.tolist()
    numbers = {device: number for number, device in enumerate(devices)}
    claimed = [(claims[own[0]] or None) if claims else None for own in members]
    tested = np.array([numbers.get(name, other) for name, other in zip(claimed, best, strict=True)])
    evidence = scorer.test(pooled, tested)
    p_values = evidence.p_value
    if (tested != best).any():
        p_values = np.minimum(p_values, _outdone(evidence, scorer.test(pooled, best), len(devices)))
    # Heavy tails forgive one feature that is far out, which the verdict does not.
    scores = np.minimum(evidence.score, np.log(np.maximum(p_values, 1e-30) / _EVEN_P_VALUE))
    levels = group_medians(np.stack([bursts.snr_db, bursts.carrier_hz], axis=1), pools).tolist()
    accepted, rejected = ("known", "unknown") if claims is None else ("match", "mismatch")

    verdicts = []
    for index, own in enumerate(members):
        (snr_db, carrier_hz), claim = levels[index], claimed[index]
        reason = None
        if claims is not None and claim not in numbers:
            verdict = "unclaimed"
            reason = "its address is not enrolled" if claim else "it bears no readable address"
        elif snr_db < _LEAST_SNR_DB:
            verdict, reason = "poor", f"an SNR of {snr_db:.1f} dB is too low to judge"
        elif p_values[index] < false_rejection_rate:
            verdict = rejected
            reason = explain(
                scorer.features,
                measured=pooled.values[index],
                enrolled=scorer.profiles.mean[tested[index]],
                scales=evidence.scales[index],
                blame=evidence.blame[index],
            )
            if p_values[index] < evidence.p_value[index]:
                reason += f"; {devices[best[index]]} fits better"
        elif evidence.information[index] < _LEAST_INFORMATION_NATS:
            verdict, reason = "poor", "too noisy, clipped, broken or foreign to show its hardware"
        else:
            verdict = accepted
        first = own[0]
        last = first if bursts.tabular[first] else own[-1]
        verdicts.append(
            Verdict(
                file=bursts.file[first],
                start=int(bursts.position[first]),
                length=int(bursts.position[last] - bursts.position[first] + bursts.length[last]),
                bursts=len(own),
                best=devices[best[index]],
                verdict=verdict,
                score=float(scores[index]),
                p_value=float(p_values[index]),
                snr_db=snr_db,
                carrier_hz=carrier_hz,
                sender=bursts.sender[first] or None,
                claimed=claim,
                reason=reason,
                verified=claims is not None,
                members=own,
                deviations=evidence.deviations[index],
            )
        )
    return verdicts


def _outdone(claimed: Evidence, rival: Evidence, devices: int) -> Array:
    """A bound on how often any other enrolled device would fit the real one's bursts this well.

    It catches one enrolled radio posing as another that it resembles.
    """
    lead = rival.likelihood - claimed.likelihood
    return np.where(lead > 0, 2 * devices * ndtr(-np.sqrt(2 * np.abs(lead))), 1.0)
