"""Intervals and paired tests for a fixed set of devices.

They answer one question: how would these same devices fare on fresh bursts? Where the test has
several new sessions of most devices, that means further sessions like those. Otherwise it means
more bursts of the same sessions. Devices are strata, so their differences widen no interval.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, ndtri, stdtr, stdtrit

from rfprint.bursts import Bursts
from rfprint.evaluation.splits import SHARING_SESSIONS, codes, sittings
from rfprint.support.arrays import Array

_UPPER_QUANTILE = 0.975
_LEAST_SESSIONS = 1.5  # a device, on average; with fewer, too few show how sessions differ
_RUNS = 8  # of successive bursts, into which a session is cut otherwise


@dataclass(frozen=True)
class Sample:
    """Which test bursts succeed or fail together. Each array numbers the bursts' groups."""

    device: Array
    cluster: Array  # a device's session, or a run of bursts within it
    day: Array | None = None  # a session's name, which devices may share; None over bursts

    @classmethod
    def of(cls, tested: Bursts, *, split: str) -> Sample:
        device, sitting = codes(tested.device), codes(tested.device, tested.session)
        if split not in SHARING_SESSIONS and sitting.max() + 1 >= _LEAST_SESSIONS * (
            device.max() + 1
        ):
            return cls(device, sitting, codes(tested.session))
        run = np.empty(len(tested), np.int64)
        for own in sittings(tested):
            run[own] = np.arange(len(own)) * _RUNS // len(own)
        return cls(device, codes(sitting, run))

    @property
    def over(self) -> str:
        return "bursts" if self.day is None else "sessions"

    @property
    def freedom(self) -> int:
        return max(int(self.cluster.max() - self.device.max()), 1)

    def variance(self, values: Array) -> float:
        """Of the mean of ``values``, from how each device's clusters differ."""
        means = np.bincount(self.device, values) / np.bincount(self.device)
        residuals = (values - means[self.device]) / len(values)
        sums = np.bincount(self.cluster, residuals)
        variance = sums @ sums * len(sums) / self.freedom
        if self.day is not None and self.day.max():  # a bad day fails every device at once
            sums = np.bincount(self.day, residuals)
            variance = max(variance, sums @ sums * len(sums) / (len(sums) - 1))
        return float(variance)


def mean_by_burst(indices: Array, values: Array) -> tuple[Array, Array]:
    """The distinct bursts and each one's mean: its repeats and noise draws are no new trials."""
    tested, place = np.unique(indices, return_inverse=True)
    return tested, np.bincount(place, values) / np.bincount(place)


def accuracy_interval(correct: Array, sample: Sample | None = None) -> tuple[float, float]:
    """Wilson's 95% interval on the mean of ``correct``, each burst's share of right answers.

    The bursts count for only as many independent trials as the spread between a ``sample``'s
    clusters allows (Korn and Graubard's effective sample size).
    """
    share, trials = float(correct.mean()), float(len(correct))
    normal = float(ndtri(_UPPER_QUANTILE))
    if sample is not None:
        student = float(stdtrit(sample.freedom, _UPPER_QUANTILE))
        variance, eased = sample.variance(correct) * (student / normal) ** 2, share
        if sample.over == "sessions":
            # Sessions that all scored alike do not show that none can fail, so half a session of
            # right answers and half a one of wrong answers are imagined beside them.
            count = int(sample.cluster.max()) + 1
            eased = (share * count + 0.5) / (count + 1)
            variance += (eased**2 + (1 - eased) ** 2) / (2 * (count + 1) ** 2)
        if variance > 1e-20:
            trials = min(trials, eased * (1 - eased) / variance)
    pull = normal**2 / trials
    middle = (share + pull / 2) / (1 + pull)
    reach = (pull * share * (1 - share) + pull**2 / 4) ** 0.5 / (1 + pull)
    return max(0.0, min(share, middle - reach)), min(1.0, max(share, middle + reach))


def paired_difference(gains: Array, sample: Sample) -> tuple[tuple[float, float], float]:
    """The 95% interval and two-sided p-value of the mean of each burst's gain in accuracy.

    It is a paired t-test over the clusters, and never surer than McNemar's exact test on the
    bursts that one method named better than the other.
    """
    mean = float(gains.mean())
    # As in Agresti and Min's interval, one burst's worth of disagreement is imagined.
    independent = (len(gains) * gains.var() + 1) / len(gains) ** 2
    error = max(sample.variance(gains), independent) ** 0.5
    reach = float(stdtrit(sample.freedom, _UPPER_QUANTILE) * error)
    won, lost = int((gains > 0).sum()), int((gains < 0).sum())
    tails = bdtr(min(won, lost), won + lost, 0.5), stdtr(sample.freedom, -abs(mean) / error)
    return (max(mean - reach, -1.0), min(mean + reach, 1.0)), min(2 * float(max(tails)), 1.0)


def share_below(scores: Array, others: Array) -> Array:
    """The share of ``others`` under each score, where a tie counts half. Its mean is a ROC area."""
    ordered = np.sort(others)
    ranks: Array = np.searchsorted(ordered, scores) + np.searchsorted(ordered, scores, "right")
    return ranks / (2 * len(others))


def equal_error_rate(strangers_accepted: Array, genuine_accepted: Array) -> float:
    """Where a ROC curve accepts the same share of strangers as it rejects of the genuine."""
    return float(np.interp(1, strangers_accepted + genuine_accepted, strangers_accepted))
