"""All the bursts of one claim, weighed together."""

import dataclasses
import math

import numpy as np

from rfprint.model.assessed import Assessed
from rfprint.model.judging import Judge
from rfprint.support.arrays import Array

_POOL = 64
# A collision can give any p-value, so a few bursts among many contradict nothing. Three that
# agree with one another are a radio.
_LEAST_BURSTS, _LEAST_SHARE = 3, 0.1


def weigh_claims(judge: Judge, assessed: Assessed, claims: Array) -> dict[str, str]:
    """For each enrolled device that is claimed: match, mismatch, unproven or poor."""
    judge = dataclasses.replace(judge, pool=_POOL)
    claimed = np.intersect1d(claims, judge.roster.devices)
    return {name: _weigh(judge, assessed[claims == name], name) for name in claimed}


def _weigh(judge: Judge, assessed: Assessed, claim: str) -> str:
    claims = np.full(len(assessed), claim, object)
    pools = [each for each in judge(assessed, claims) if each.verdict != "poor"]
    count = sum(each.bursts for each in pools)
    if 2 * sum(each.bursts for each in pools if each.verdict == "mismatch") > count:
        return "mismatch"
    # The more pools there are, the worse the worst of a real device's fits.
    limit = judge.false_rejection_rate / max(len(pools), 1)
    if suspects := [each.members for each in pools if each.p_value < limit]:
        some = assessed[np.sort(np.concatenate(suspects))]
        some = dataclasses.replace(some, bursts=some.bursts.replace(file="", sender=""))
        enough = min(_LEAST_BURSTS, math.ceil(_LEAST_SHARE * count))
        again = judge(some, claims[: len(some)])
        if any(each.bursts >= enough and each.p_value < limit for each in again):
            return "mismatch"
    proven = 2 * sum(each.bursts for each in pools if each.verdict == "match") > count
    return "match" if proven else "unproven" if count else "poor"
