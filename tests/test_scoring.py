"""Scoring on made-up estimates, whose true distribution is known."""

import dataclasses

import numpy as np
import pytest
from scipy import stats

from rfprint import Bursts, RfprintError
from rfprint.hardware.estimates import Estimates, Feature
from rfprint.model.assessed import Assessed
from rfprint.model.claims import weigh_claims
from rfprint.model.judging import Judge
from rfprint.model.receiving import receiver_ppm
from rfprint.scoring import Roster, Scorer, form_pools
from rfprint.scoring.groups import group_medians
from rfprint.scoring.protection import protections
from rfprint.scoring.student import log_density, normal_squared, tail_probability

DRIFT, DAY_S = 0.1, 86_400
CARRIER = Feature("carrier_hz", "carrier", "Hz", 1, DRIFT, imitable=True, per_receiver_ppm=0.1)
FEATURES = [*(Feature(f"flaw_{n}", f"flaw {n}", "", 1, DRIFT) for n in range(5)), CARRIER]


def observe(truth, rng, *, sessions, count, noise, drift=DRIFT, first=0):
    devices, features = truth.shape
    drifted = truth[:, None, None] + drift * rng.standard_normal((devices, sessions, 1, features))
    values = drifted + noise * rng.standard_normal((devices, sessions, count, features))
    device, session, _ = np.indices(values.shape[:3]).reshape(3, -1)
    values = values.reshape(-1, features)
    bursts = Bursts.from_rows(
        np.zeros((len(values), 0)),
        sample_rate=1.0,
        device=device + 100,
        session=session + first,
        file=device * sessions + session,
        time_s=DAY_S * (first + session % 20),
    )
    estimates = Estimates(values, np.full_like(values, noise**2))
    return Assessed(bursts, estimates, np.empty((len(values), 0)))


def enrol(heard, features=FEATURES):
    return Roster.fit(heard.bursts, heard.estimates, lambda kind: features)


def only(roster):
    [scorer] = roster.kinds.values()
    return scorer


def judge(roster, **options):
    return Judge(roster, false_rejection_rate=0.01, false_acceptance_rate=0.05, **options)


def share(verdicts, word):
    return np.average(
        [each.verdict == word for each in verdicts], weights=[each.bursts for each in verdicts]
    )


def accuracy(roster, heard):
    return np.mean([each.best for each in judge(roster)(heard, None)] == heard.bursts.device)


def relabelled(heard, **columns):
    return dataclasses.replace(heard, bursts=heard.bursts.replace(**columns))


@pytest.fixture
def truth(rng):
    return rng.standard_normal((30, len(FEATURES)))


@pytest.fixture
def roster(truth, rng):
    return enrol(observe(truth, rng, sessions=3, count=30, noise=0.1))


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
    heard = observe(truth, rng, sessions=4, count=30, noise=0.2, drift=0.5)
    silent = Estimates(heard.estimates.values, 0 * heard.estimates.values)
    scorer = Scorer.fit(heard.bursts, silent, FEATURES)
    np.testing.assert_allclose(scorer.noise.floor**0.5, 0.2, rtol=0.2)
    predicted = scorer.profiles.threshold_variance.mean(0) ** 0.5
    np.testing.assert_allclose(predicted, 0.5 * (1 + 1 / 4) ** 0.5, rtol=0.2)


@pytest.mark.parametrize("devices", [1, 3, 12])
@pytest.mark.parametrize("spread", [1.0, 0.4])
@pytest.mark.parametrize(
    ("sessions", "count", "enrolled_noise"), [(1, 1, 0.1), (1, 20, 2.0), (3, 20, 0.1)]
)
def test_both_error_rates_are_kept(rng, devices, spread, sessions, count, enrolled_noise):
    """Over fleets, enrolments, noise and pools, with radios as far apart as stated or nearer."""
    features = [dataclasses.replace(each, spread=1 if devices > 1 else spread) for each in FEATURES]
    rates = {}
    for _ in range(24):
        truth = spread * rng.standard_normal((devices, len(FEATURES)))
        enrolment = observe(truth, rng, sessions=sessions, count=count, noise=enrolled_noise)
        roster = enrol(enrolment, features)
        for noise, pool in (0.1, 1), (0.5, 1), (1.5, 1), (1.5, 8):
            later = {"count": pool, "noise": noise, "first": 5}
            genuine = observe(truth, rng, sessions=48 // devices, **later)
            others = spread * rng.standard_normal((48, len(FEATURES)))
            strangers = observe(others, rng, sessions=1, **later)
            others[:, -1] = np.resize(truth[:, -1], 48)
            clones = observe(others, rng, sessions=1, **later)
            victims = np.resize(roster.devices, 48).repeat(pool)
            ask = judge(roster, pool=pool)
            rates.setdefault((noise, pool), []).append(
                [
                    share(ask(genuine, genuine.bursts.device), "mismatch"),
                    share(ask(clones, victims), "match"),
                    share(ask(strangers, None), "known"),
                ]
            )
    # Of 1,152 trials each, with two standard errors allowed.
    assert (np.mean(list(rates.values()), axis=1) <= [0.016, 0.063, 0.063]).all()


def test_strong_bursts_of_distinct_radios_are_proven(roster, truth, rng):
    later = observe(truth, rng, sessions=10, count=1, noise=0.1, first=5)
    assert share(judge(roster)(later, later.bursts.device), "match") > 0.95
    assert share(judge(roster)(later, None), "known") > 0.95


def test_a_matching_carrier_does_not_vouch_for_other_hardware(roster, truth, rng):
    clones = np.roll(truth, 1, axis=0)
    clones[:, -1] = truth[:, -1]
    heard = observe(clones, rng, sessions=1, count=1, noise=0.1)
    verdicts = judge(roster)(heard, heard.bursts.device)
    assert share(verdicts, "mismatch") == 1
    assert max(each.score for each in verdicts) < 0


def test_twins_are_named_by_their_carriers_and_never_proven(rng):
    truth = np.zeros((4, len(FEATURES)))
    truth[:, -1] = [-0.05, -0.035, 0.013, 0.023]  # well within the assumed drift
    noise = np.array([0.3] * 5 + [0.001])
    steady = {"sessions": 1, "noise": noise, "drift": 0.001}
    roster = enrol(observe(truth, rng, count=15, **steady))
    later = observe(truth, rng, count=100, first=1, **steady)
    assert accuracy(roster, later) > 0.95
    assert share(judge(roster)(later, np.full(400, "100", object)), "match") == 0


def test_a_fleet_with_twins_expects_strangers_to_be_twins_too(truth, rng):
    chips = truth[np.arange(12) % 4]
    chips[:, -1] = 0.3 * rng.standard_normal(12)
    roster = enrol(observe(chips[:8], rng, sessions=1, count=20, noise=0.1))
    strangers = observe(chips[8:], rng, sessions=25, count=1, noise=0.1, first=3)
    assert only(roster).twin_share > 0.5
    assert share(judge(roster)(strangers, None), "known") < 0.05


def test_an_oscillator_that_wanders_within_a_session_is_allowed_more(truth, rng):
    heard = observe(truth[:2], rng, sessions=1, count=40, noise=0.02)
    heard.estimates.values[:40, -1] += np.linspace(-0.4, 0.4, 40)
    restless, steady = only(enrol(heard)).profiles.drift.allowed[:, -1] ** 0.5
    assert (restless > 0.8, steady) == (True, pytest.approx(DRIFT))


def test_only_sessions_of_several_days_narrow_a_tolerance(truth, rng):
    features = [dataclasses.replace(each, tolerance=5 * DRIFT) for each in FEATURES]
    heard = observe(truth, rng, sessions=3, count=10, noise=0.1)
    unnamed = [f"default ({name})" for name in heard.bursts.session]
    days, named, one_day, undated = (
        only(enrol(relabelled(heard, **columns), features)).profiles.drift.allowed.mean() ** 0.5
        for columns in (
            {},
            {"time_s": np.nan},
            {"time_s": 0},
            {"time_s": np.nan, "session": unnamed},
        )
    )
    assert days == named < 2 * DRIFT
    assert one_day == undated == pytest.approx(5 * DRIFT)


def test_months_allow_more_drift_than_a_day(roster, truth, rng):
    moved = observe(truth + 0.35, rng, sessions=1, count=1, noise=0.1, drift=0, first=3)
    day, year = (
        judge(roster)(relabelled(moved, time_s=days * DAY_S), moved.bursts.device)
        for days in (3, 365)
    )
    assert share(day, "mismatch") > 0.5 > 0.2 > share(year, "mismatch")


def test_one_wild_estimate_does_not_change_the_name_but_spoils_the_proof(roster, truth, rng):
    heard = observe(truth, rng, sessions=1, count=1, noise=0.1)
    heard.estimates.values[:, 0] += 5000
    heard.estimates.values[:, 1] = np.nan
    assert accuracy(roster, heard) > 0.95
    verdicts = judge(roster)(heard, None)
    assert share(verdicts, "known") == 0
    assert not any("500" in each.reason for each in verdicts)


def test_a_rougher_measure_gives_way_to_the_one_that_replaces_it(truth, rng):
    features = [dataclasses.replace(FEATURES[0], replaces=("flaw_1",)), *FEATURES[1:]]
    roster = enrol(observe(truth, rng, sessions=3, count=10, noise=0.1), features)
    heard = observe(truth, rng, sessions=1, count=1, noise=0.1)
    heard.estimates.values[:, 1] += 20
    assert share(judge(roster)(heard, heard.bursts.device), "mismatch") < 0.1
    heard.estimates.values[:, 0] = np.nan
    assert share(judge(roster)(heard, heard.bursts.device), "mismatch") > 0.9


def test_exchanged_i_and_q_are_not_blamed_on_the_radio(truth, rng):
    features = [dataclasses.replace(each, odd=n in (0, 5)) for n, each in enumerate(FEATURES)]
    truth = truth[:5] + np.array([3, 0, 0, 0, 0, 3])
    roster = enrol(observe(truth, rng, sessions=3, count=10, noise=0.1), features)
    heard = observe(truth * [-1, 1, 1, 1, 1, -1], rng, sessions=4, count=1, noise=0.1)
    heard = relabelled(heard, carrier_hz=heard.estimates.values[:, -1])
    causes = [each.cause for each in judge(roster)(heard, heard.bursts.device)]
    assert causes.count("swapped") >= 18


def test_pools_part_senders_that_take_turns_and_keep_one_sender_whole(roster, truth, rng):
    heard, scorer = observe(truth[:3], rng, sessions=1, count=300, noise=0.1), only(roster)
    bursts, completed = heard.bursts.replace(file=""), scorer.noise.complete(heard.estimates)
    assert 90 <= form_pools(bursts, completed, scorer, size=10).max() + 1 <= 92

    turns = rng.permutation(len(bursts))
    mixed = form_pools(bursts, completed[turns], scorer, size=10)
    assert all(len(set(bursts.device[turns][mixed == pool])) == 1 for pool in np.unique(mixed))


def test_pools_keep_to_one_file_and_one_address():
    bursts = Bursts.from_rows(np.zeros((7, 0)), file=list("aaaaabb"), sender=list("xyxyxxx"))
    assert form_pools(bursts, size=2).tolist() == [0, 1, 0, 1, 2, 3, 3]


def test_a_claim_is_weighed_on_all_its_bursts(roster, truth, rng):
    def weighed(heard):
        heard = relabelled(heard, file="air")
        return weigh_claims(judge(roster), heard, np.full(len(heard), "100", object))["100"]

    genuine = observe(truth[:1], rng, sessions=1, count=3000, noise=0.3)
    genuine.estimates.values[[7, 900, 2000]] += 10 * rng.standard_normal((3, 6))  # collisions
    assert weighed(genuine) == "match"
    clone = observe(truth[1:2], rng, sessions=1, count=10, noise=0.3)
    assert weighed(clone) == "mismatch"
    assert weighed(Assessed.concatenate([genuine, clone])[rng.permutation(3010)]) == "mismatch"
    assert weighed(observe(truth[1:2], rng, sessions=1, count=3, noise=10)) == "unproven"


def test_the_receivers_crystal_takes_three_devices_and_no_clone_moves_it(roster, truth, rng):
    shifted = truth[:6] + np.array([0, 0, 0, 0, 0, 15 * CARRIER.per_receiver_ppm])
    shifted[5] = truth[20] + 9  # a clone, far off
    heard = observe(shifted, rng, sessions=1, count=10, noise=0.1)
    for owners in heard.bursts.device, np.full(60, "", object):
        assert receiver_ppm(roster, heard, owners) == pytest.approx(15, abs=1.5)
    assert receiver_ppm(roster, heard[:20], heard.bursts.device[:20]) is None

    genuine, claims = heard[:50], heard.bursts.device[:50]
    assert share(judge(roster)(genuine, claims), "mismatch") == 1
    assert share(judge(roster, receiver_in_doubt=True)(genuine, claims), "unproven") > 0.95
    assert share(judge(roster, receiver_ppm=15)(genuine, claims), "match") > 0.9


def test_sessions_from_two_receivers_do_not_widen_the_carrier(truth, rng):
    heard = observe(truth, rng, sessions=3, count=10, noise=0.1)
    heard.estimates.values[heard.bursts.session == "1", -1] += 30 * CARRIER.per_receiver_ppm
    profiles = only(enrol(heard)).profiles
    assert profiles.drift.likely[:, -1].mean() ** 0.5 < 1.5 * DRIFT
    np.testing.assert_allclose(profiles.mean[:, -1], truth[:, -1], atol=3 * DRIFT)


def test_enrolling_the_same_bursts_again_changes_nothing(truth, rng):
    heard = observe(truth, rng, sessions=1, count=30, noise=0.1)
    once = enrol(heard)
    twice = once.enrolled(heard.bursts, heard.estimates, lambda kind: FEATURES)
    np.testing.assert_array_equal(
        *(only(each).profiles.threshold_variance for each in (once, twice))
    )


def test_anothers_session_is_refused_and_if_forced_widens_no_other_device(truth, rng):
    roster = enrol(observe(truth[:3], rng, sessions=2, count=20, noise=0.1))
    slip = relabelled(
        observe(truth[1:2], rng, sessions=1, count=20, noise=0.1, first=7), device="100"
    )
    with pytest.raises(RfprintError, match="session '7' of '100' is '101' by its fingerprint"):
        roster.enrolled(slip.bursts, slip.estimates, lambda kind: FEATURES)
    forced = roster.enrolled(slip.bursts, slip.estimates, lambda kind: FEATURES, force=True)
    before, after = (only(each).profiles.threshold_variance for each in (roster, forced))
    np.testing.assert_allclose(after[1:], before[1:])
    np.testing.assert_allclose(only(forced.without("100", "7")).profiles.threshold_variance, before)


def test_training_names_a_stray_session_and_leaves_it_out(truth, rng, caplog):
    heard = observe(truth[:4], rng, sessions=3, count=10, noise=0.1)
    stray = (heard.bursts.device == "102") & (heard.bursts.session == "1")
    heard.estimates.values[stray] += truth[9] - truth[2]
    profiles = only(enrol(heard)).profiles
    assert "session '1' of '102' lies beyond any drift" in caplog.text
    np.testing.assert_allclose(profiles.mean, truth[:4], atol=3 * DRIFT)


@pytest.mark.parametrize("names", [("fingerprint", "b"), ("a", "fingerprint"), ("default-a", "b")])
def test_a_sessions_name_decides_nothing(truth, rng, names):
    heard = observe(truth[:4], rng, sessions=2, count=10, noise=0.1)
    second = heard.bursts.session == "1"
    heard.estimates.values[(heard.bursts.device == "102") & second] += truth[9] - truth[2]
    plain, named = (
        only(enrol(relabelled(heard, session=np.where(second, *each), time_s=np.nan)))
        for each in (("a", "b"), names)
    )
    assert not named.enrolment.left_out.any()
    np.testing.assert_array_equal(
        named.profiles.threshold_variance, plain.profiles.threshold_variance
    )


def test_stated_protection_is_what_other_radios_meet(rng):
    truth = rng.standard_normal((40, len(FEATURES)))
    roster = enrol(observe(truth, rng, sessions=3, count=20, noise=0.5))
    stated = np.mean([each.same_model for each in protections(only(roster), 0.01)])
    others = observe(
        rng.standard_normal((4000, len(FEATURES))), rng, sessions=1, count=1, noise=0.5
    )
    scorer, devices = only(roster), np.arange(4000) % 40
    singles = scorer.noise.pool(scorer.noise.complete(others.estimates), np.arange(4000))
    assert stated == pytest.approx(np.mean(scorer.test(singles, devices).p_value > 0.01), abs=0.05)


def test_a_value_far_from_a_lone_device_speaks_for_it_no_more_than_for_its_twin(truth, rng):
    """Where twins hardly differ, nothing that is measured can tell the device from one."""
    features = [dataclasses.replace(each, spread=DRIFT / 10) for each in FEATURES]
    roster = enrol(observe(truth[:1], rng, sessions=1, count=30, noise=0.01), features)
    later = observe(truth[:1], rng, sessions=300, count=1, noise=0.01, drift=2 * DRIFT, first=3)
    scores = [each.score for each in judge(roster)(later, later.bursts.device)]
    assert max(scores) < 1
