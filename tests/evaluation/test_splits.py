import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rfprint.bursts import Bursts
from rfprint.evaluation import Recipe, findings, splits
from rfprint.evaluation.divisions import divide
from rfprint.support.errors import RfprintError


def labelled(counts, *, shared_names=True):
    """Noise bursts, ``counts[device][session]`` of them, in the order of recording."""
    cells = [
        (f"d{device}", f"s{session}" if shared_names else f"d{device} s{session}", session)
        for device, sessions in enumerate(counts)
        for session, count in enumerate(sessions)
        for _ in range(count)
    ]
    device, session, day = map(np.array, zip(*cells, strict=True))
    rows = np.random.default_rng(0).standard_normal((len(cells), 64)).view(complex)
    position = np.arange(len(cells))
    return Bursts.from_rows(
        rows, device=device, session=session, position=position, time_s=day * 86_400.0 + position
    )


def sittings_of(bursts, indices):
    return set(zip(bursts.device[indices], bursts.session[indices], strict=True))


def divided(bursts, **settings):
    return divide(bursts, np.zeros(len(bursts), bool), Recipe(**settings))


counts = st.lists(st.lists(st.integers(1, 5), min_size=1, max_size=7), min_size=2, max_size=4)


@given(counts.filter(lambda each: max(map(len, each)) > 1), st.booleans(), st.integers(2, 5))
def test_no_session_is_on_both_sides_and_each_is_tested_at_most_once(counts, shared_names, folds):
    bursts = labelled(counts, shared_names=shared_names)
    found = splits.by_group(bursts, "session", folds=folds)
    assert 1 <= len(found) <= folds
    for fold in found:
        assert not sittings_of(bursts, fold.train) & sittings_of(bursts, fold.test)
        assert set(bursts.device[fold.train]) == set(bursts.device)
    tested = np.sort(np.concatenate([fold.test for fold in found]))
    several = [f"d{number}" for number, sessions in enumerate(counts) if len(sessions) > 1]
    np.testing.assert_array_equal(tested, np.flatnonzero(np.isin(bursts.device, several)))


def test_a_day_is_held_out_for_all_devices_at_once():
    bursts = labelled([[3, 3, 3], [0, 3, 3], [3, 0, 3]])
    for fold in splits.by_group(bursts, "session", folds=5):
        assert not set(bursts.session[fold.train]) & set(bursts.session[fold.test])


def test_time_split_tests_on_the_end_of_each_session_whatever_the_order_given(rng):
    bursts = labelled([[8, 12], [4, 1]])
    bursts = bursts[rng.permutation(len(bursts))]
    assert sorted(bursts.position[splits.by_time(bursts).test]) == [6, 7, 17, 18, 19, 23]


def test_random_folds_cover_each_burst_once_and_each_device_evenly(rng):
    bursts = labelled([[10], [20]])
    folds = list(splits.at_random(bursts, folds=5, rng=rng))
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(30))
    assert all(list(bursts.device[fold.test]) == ["d0"] * 2 + ["d1"] * 4 for fold in folds)


@pytest.mark.parametrize("sessions", [1, 2, 3])
def test_the_receiver_split_keeps_days_apart_or_says_that_it_cannot(sessions):
    bursts = labelled([[6] * sessions] * 2).replace(receiver=["a", "b", "c"] * 4 * sessions)
    divisions = divided(bursts, splits="receiver")
    for fold in divisions[0].folds:
        assert not set(bursts.receiver[fold.train]) & set(bursts.receiver[fold.test])
        shared = sittings_of(bursts, fold.train) & sittings_of(bursts, fold.test)
        assert (bool(shared), set(bursts.device[fold.test])) == (sessions == 1, {"d0", "d1"})
    said = " ".join(findings.about_data(bursts, divisions, Recipe(splits="receiver")))
    assert ("cannot also keep days apart" in said) == (sessions == 1)


def test_receivers_are_held_out_whole():
    bursts = labelled([[6], [6]]).replace(receiver=["a", "b", "c"] * 4)
    (division,) = divided(bursts, splits="receiver")
    assert [set(bursts.receiver[fold.test]) for fold in division.folds] == [{"a"}, {"b"}, {"c"}]


def test_the_default_is_the_strictest_split_that_the_data_allows():
    assert [each.split for each in divided(labelled([[4], [4]]))] == ["same session"]
    new, same = divided(labelled([[4, 4], [4, 4]]))
    assert (new.split, new.for_comparison) == ("new session", False)
    assert (same.split, same.for_comparison) == ("same session", True)


def test_later_sessions_stay_out_of_all_training_when_the_first_are_asked_for():
    bursts = labelled([[4, 4, 4], [4, 4, 4]])
    new, same = divided(bursts, train_sessions=1)
    assert set(bursts.session[new.folds[0].test]) == {"s1", "s2"}
    assert set(bursts.session[np.r_[new.folds[0].train, same.folds[0].train]]) == {"s0"}


def test_a_copy_at_another_gain_and_phase_leaves_the_test_set():
    bursts = labelled([[4, 4], [4, 4]])
    rows = np.array(list(bursts.rows()))
    rows[5] = rows[1] * 0.37 * np.exp(1j)
    (division,) = divided(bursts.with_samples(rows.ravel()), splits="session", train_sessions=1)
    assert division.duplicates == 1
    assert list(division.folds[0].test) == [4, 6, 7, 12, 13, 14, 15]


def test_testing_on_the_training_data_is_refused():
    bursts = labelled([[4], [4]])
    with pytest.raises(RfprintError, match="only duplicates"):
        divide(Bursts.concatenate([bursts, bursts]), np.arange(16) >= 8, Recipe())


@pytest.mark.parametrize("split", ["session", "receiver", "test"])
def test_a_split_that_the_data_cannot_give_names_the_remedy(split):
    with pytest.raises(RfprintError, match=r"(splits|test)="):
        divided(labelled([[4], [4]]), splits=split)
