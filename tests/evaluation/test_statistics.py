import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_curve

from rfprint.evaluation.statistics import accuracy_interval, equal_error_rate


@pytest.mark.parametrize("right", [0, 7, 39, 40])
def test_independent_bursts_get_wilsons_interval(right):
    expected = stats.binomtest(right, 40).proportion_ci(method="wilson")
    assert accuracy_interval(1.0 * (np.arange(40) < right)) == pytest.approx(tuple(expected))


def test_the_interval_over_sessions_covers_the_truth_where_one_over_bursts_does_not(rng):
    session = np.repeat(np.arange(12), 100)
    covered = np.zeros(2)
    for _ in range(400):
        correct = 1.0 * (rng.random(len(session)) < rng.beta(2.1, 0.9, 12)[session])
        for column, groupings in enumerate([(session,), ()]):
            low, high = accuracy_interval(correct, *groupings)
            covered[column] += (low <= 0.7 <= high) / 400
    assert 0.92 < covered[0] < 0.99
    assert covered[1] < 0.4


@pytest.mark.parametrize("truth", [0.125, 0.9])
def test_the_interval_covers_the_truth_when_sessions_pass_or_fail_whole(truth):
    session, covered = np.repeat(np.arange(16), 50), 0
    for passed in range(17):
        low, high = accuracy_interval(1.0 * (session < passed), session)
        covered += stats.binom.pmf(passed, 16, truth) * (low <= truth <= high)
    assert covered >= 0.95


@pytest.mark.parametrize("distance", [0, 2, 20])
def test_equal_error_of_two_normal_distributions(distance, rng):
    genuine = np.arange(40_000) < 20_000
    curve = roc_curve(genuine, rng.normal(distance * genuine))[:2]
    assert equal_error_rate(*curve) == pytest.approx(stats.norm.sf(distance / 2), abs=0.008)
