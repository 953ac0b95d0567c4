"""Intervals, and the trade between rejecting friends and accepting strangers."""

import numpy as np
from scipy.special import ndtri, stdtrit

from rfprint.support.arrays import Array

_UPPER_QUANTILE = 0.975


def accuracy_interval(correct: Array, *groupings: Array) -> tuple[float, float]:
    """Wilson's 95% interval on the mean of ``correct``, each burst's share of right answers.

    Bursts of one session succeed or fail together. Each of ``groupings`` numbers such groups,
    the finest first, and the bursts count only for as many independent trials as the spread
    between groups allows (Korn and Graubard's effective sample size).
    """
    share, trials = float(correct.mean()), float(len(correct))
    normal = float(ndtri(_UPPER_QUANTILE))
    if groupings:
        # Sessions that all scored alike do not show that none can fail, so half a session of
        # right answers and half a one of wrong answers are imagined beside them.
        count = int(groupings[0].max()) + 1
        eased = (share * count + 0.5) / (count + 1)
        variance = max(_variance_between(correct, group) for group in groupings)
        variance += (eased**2 + (1 - eased) ** 2) / (2 * (count + 1) ** 2)
        student = float(stdtrit(count - 1, _UPPER_QUANTILE))
        trials = min(trials, eased * (1 - eased) / variance * (normal / student) ** 2)
    pull = normal**2 / trials
    middle = (share + pull / 2) / (1 + pull)
    reach = (pull * share * (1 - share) + pull**2 / 4) ** 0.5 / (1 + pull)
    return max(0.0, min(share, middle - reach)), min(1.0, max(share, middle + reach))


def _variance_between(correct: Array, group: Array) -> float:
    residuals = np.bincount(group, correct - correct.mean())
    if len(residuals) < 2:
        return 0.0
    return float(len(residuals) / (len(residuals) - 1) * residuals @ residuals / len(correct) ** 2)


def equal_error_rate(strangers_accepted: Array, genuine_accepted: Array) -> float:
    """Where a ROC curve accepts the same share of strangers as it rejects of the genuine."""
    return float(np.interp(1, strangers_accepted + genuine_accepted, strangers_accepted))
