"""Scoring on made-up estimates, whose true distribution is known."""

import numpy as np
import pytest
from scipy import stats

from rfprint import Bursts
from rfprint.hardware.estimates import Estimates, Feature
from rfprint.scoring import Scorer, form_pools
from rfprint.scoring.groups import group_medians
from rfprint.scoring.student import log_density, normal_squared, tail_probability

DRIFT = 0.1
FEATURES = [
    *(Feature(f"flaw_{n}", f"flaw {n}", "", spread=1, drift=DRIFT) for n in range(5)),
    Feature("carrier_hz", "carrier", "Hz", spread=1, drift=DRIFT, imitable=True),
]


def observe(truth, rng, *, sessions, count, noise, drift=DRIFT):
    devices, features = truth.shape
    drifted = truth[:, None, None] + drift * rng.standard_normal((devices, sessions, 1, features))
    values = drifted + noise * rng.standard_normal((devices, sessions, count, features))
    device, session, _ = np.indices(values.shape[:3]).reshape(3, -1)
    values = values.reshape(-1, features)
    bursts = Bursts.from_rows(np.zeros((len(values), 1)), device=device + 100, session=session)
    return bursts, Estimates(values, np.full_like(values, noise**2)), device


def pooled(scorer, estimates, size=1):
    return scorer.noise.pool(scorer.noise.complete(estimates), np.arange(len(estimates)) // size)


@pytest.fixture
def truth(rng):
    return rng.standard_normal((30, len(FEATURES)))


@pytest.fixture
def scorer(truth, rng):
    bursts, estimates, _ = observe(truth, rng, sessions=3, count=30, noise=0.1)
    return Scorer.fit(bursts, estimates, FEATURES)


@pytest.mark.parametrize("dof", [3, 8, 100])
def test_student_matches_scipy(dof):
    deviation = np.linspace(0.1, 12, 30)
    exact = stats.t(dof, scale=2)
    np.testing.assert_allclose(log_density(deviation, 4.0, dof), exact.logpdf(deviation), atol=2e-3)
    as_rare = stats.norm.isf(exact.sf(deviation))
    np.testing.assert_allclose(normal_squared(deviation, 4.0, dof) ** 0.5, as_rare, rtol=0.03)


def test_tail_probability_is_uniform_for_weighted_normal_squares(rng):
    weights = np.array([1, 0.9, 0.3, 0.05, 0])
    chance = tail_probability(rng.standard_normal((100_000, 5)) ** 2, weights)
    assert np.mean(chance < 0.01) == pytest.approx(0.01, rel=0.15)


def test_group_medians_match_numpy(rng):
    rows, groups = rng.standard_normal((200, 3)), rng.integers(0, 7, 200)
    rows[rng.random(rows.shape) < 0.2] = np.nan
    expected = [np.nanmedian(rows[groups == group], axis=0) for group in range(7)]
    np.testing.assert_allclose(group_medians(rows, groups), expected)


def test_unexplained_noise_and_drift_are_learned(truth, rng):
    bursts, estimates, _ = observe(truth, rng, sessions=4, count=30, noise=0.2, drift=0.5)
    scorer = Scorer.fit(bursts, Estimates(estimates.values, 0 * estimates.values), FEATURES)
    np.testing.assert_allclose(scorer.noise.floor**0.5, 0.2, rtol=0.2)
    predicted = scorer.profiles.threshold_variance.mean(0) ** 0.5
    np.testing.assert_allclose(predicted, 0.5 * (1 + 1 / 4) ** 0.5, rtol=0.2)


@pytest.mark.parametrize(("noise", "size"), [(0.1, 1), (1.0, 1), (0.1, 10), (1.0, 10)])
def test_false_rejections_hold_across_noise_and_pool_size(scorer, truth, rng, noise, size):
    _, estimates, device = observe(truth, rng, sessions=100, count=size, noise=noise)
    p_value = scorer.test(pooled(scorer, estimates, size), device[::size]).p_value
    assert 0.015 < np.mean(p_value < 0.05) < 0.06


def test_a_matching_carrier_does_not_vouch_for_other_hardware(scorer, truth, rng):
    clones = np.roll(truth, 1, axis=0)
    clones[:, -1] = truth[:, -1]
    _, estimates, victim = observe(clones, rng, sessions=1, count=1, noise=0.1)
    evidence = scorer.test(pooled(scorer, estimates), victim)
    assert (evidence.p_value < 0.01).all()
    assert (evidence.score < 0).all()


def test_one_wild_estimate_does_not_change_the_name(scorer, truth, rng):
    _, estimates, device = observe(truth, rng, sessions=1, count=1, noise=0.1)
    estimates.values[:, 0] += 50
    estimates.values[:, 1] = np.nan
    assert np.mean(scorer.log_likelihoods(pooled(scorer, estimates)).argmax(1) == device) > 0.95


def test_pools_part_senders_that_take_turns_and_keep_one_sender_whole(scorer, truth, rng):
    bursts, estimates, device = observe(truth[:3], rng, sessions=1, count=300, noise=0.1)
    alone = form_pools(bursts, scorer.noise.complete(estimates), scorer, size=10)
    assert 90 <= alone.max() + 1 <= 92

    turns = rng.permutation(len(bursts))
    mixed = form_pools(bursts, scorer.noise.complete(estimates[turns]), scorer, size=10)
    assert all(len(set(device[turns][mixed == pool])) == 1 for pool in np.unique(mixed))


def test_pools_keep_to_one_file_and_one_address(scorer, truth, rng):
    bursts, estimates, _ = observe(truth[:1], rng, sessions=1, count=7, noise=0.1)
    bursts = bursts.replace(file=list("aaaaabb"), sender=list("xyxyxxx"))
    pools = form_pools(bursts, scorer.noise.complete(estimates), scorer, size=2)
    assert pools.tolist() == [0, 1, 0, 1, 2, 3, 3]


def test_enrolling_the_same_bursts_again_changes_nothing(truth, rng):
    bursts, estimates, _ = observe(truth, rng, sessions=1, count=30, noise=0.1)
    once = Scorer.fit(bursts, estimates, FEATURES)
    twice = once.enrolled(bursts, estimates)
    np.testing.assert_array_equal(
        twice.profiles.threshold_variance, once.profiles.threshold_variance
    )
