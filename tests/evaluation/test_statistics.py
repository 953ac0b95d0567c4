import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score, roc_curve

from rfprint.bursts import Bursts
from rfprint.evaluation.statistics import (
    Sample,
    accuracy_interval,
    equal_error_rate,
    paired_difference,
    share_below,
)


def sample_of(devices, sessions, count):
    device, session, position = np.indices((devices, sessions, count)).reshape(3, -1)
    rows = np.empty((len(device), 0))
    bursts = Bursts.from_rows(rows, device=device, session=session, position=position)
    return Sample.of(bursts, split="new session")


@pytest.mark.parametrize("right", [0, 7, 39, 40])
def test_independent_bursts_get_wilsons_interval(right):
    expected = stats.binomtest(right, 40).proportion_ci(method="wilson")
    assert accuracy_interval(1.0 * (np.arange(40) < right)) == pytest.approx(tuple(expected))


def test_one_session_a_device_gives_bounds_that_rise_with_the_score(rng):
    sample = sample_of(4, 1, 100)
    lows = [accuracy_interval(1.0 * (rng.random(400) < p), sample)[0] for p in (0.63, 0.85, 1)]
    assert 0.5 < lows[0] < lows[1] < 0.99 < lows[2]
    constant_answer = 1.0 * (sample.device == 0)
    assert accuracy_interval(constant_answer, sample) == pytest.approx((0.25, 0.25), abs=0.05)


def chances(kind, truth, shape, rng):
    """Each burst's chance of being named, whose expectation is its device's ``truth``."""
    devices, sessions, count = shape
    if kind == "independent":
        return truth
    if kind == "runs":  # of ten bursts
        return rng.beta(3 * truth, 3 - 3 * truth, (devices, sessions, count // 10)).repeat(10, 2)
    if kind == "sessions":
        return rng.beta(3 * truth, 3 - 3 * truth, (devices, sessions, 1))
    return rng.random((devices if kind == "whole sessions" else 1, sessions, 1)) < truth


@pytest.mark.parametrize(
    ("kind", "shape", "least"),
    [
        ("independent", (4, 1, 100), 0.94),
        ("runs", (4, 1, 160), 0.92),
        ("sessions", (4, 2, 50), 0.94),
        ("sessions", (8, 5, 50), 0.93),
        ("whole sessions", (8, 3, 50), 0.93),
        ("whole days", (8, 10, 20), 0.88),
    ],
)
def test_the_interval_covers_the_accuracy_of_these_devices(kind, shape, least, rng):
    sample, truth = sample_of(*shape), np.linspace(0.5, 0.95, shape[0])[:, None, None]
    covered = []
    for _ in range(1000):
        correct = rng.random(shape) < chances(kind, truth, shape, rng)
        low, high = accuracy_interval(1.0 * correct.ravel(), sample)
        covered.append(low <= truth.mean() <= high)
    print(f"{kind} {shape}: {np.mean(covered):.1%}")
    assert least <= np.mean(covered) < 0.999


@pytest.mark.parametrize(("kind", "sessions"), [("independent", 1), ("sessions", 4)])
def test_equal_methods_seldom_differ_and_unequal_ones_do(kind, sessions, rng):
    shape, truth = (6, sessions, 60), np.full((6, 1, 1), 0.7)
    sample = sample_of(*shape)

    def p_value(other):
        first, second = (rng.random(shape) < chances(kind, p, shape, rng) for p in (truth, other))
        return paired_difference((1.0 * first - second).ravel(), sample)[1]

    assert np.mean([p_value(truth) < 0.05 for _ in range(500)]) < 0.065
    assert np.mean([p_value(truth - 0.3) < 0.05 for _ in range(50)]) > 0.85


def test_few_disagreements_get_mcnemars_exact_test():
    gains = np.zeros(400)
    gains[::100] = 1
    assert paired_difference(gains, sample_of(4, 1, 100))[1] == stats.binomtest(4, 4).pvalue


def test_the_shares_below_average_to_the_roc_area(rng):
    genuine, strangers = rng.integers(3, 12, 70), rng.integers(0, 8, 50)
    area = roc_auc_score(np.arange(120) < 70, np.r_[genuine, strangers])
    assert share_below(genuine, strangers).mean() == pytest.approx(area)


@pytest.mark.parametrize("distance", [0, 2, 20])
def test_equal_error_of_two_normal_distributions(distance, rng):
    genuine = np.arange(40_000) < 20_000
    curve = roc_curve(genuine, rng.normal(distance * genuine))[:2]
    assert equal_error_rate(*curve) == pytest.approx(stats.norm.sf(distance / 2), abs=0.008)
