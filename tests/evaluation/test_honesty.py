"""What a figure means: data with a known answer gives that answer."""

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from rfprint import model
from rfprint.evaluation import cells, evaluate
from rfprint.evaluation.scatter import feature_scatters
from rfprint.methods.physical import Physical
from rfprint.simulation import Fleet, Hardware
from rfprint.support.errors import RfprintError

QUICK = {"workers": 1, "strangers": False}


@pytest.fixture
def seen(monkeypatch):
    """The bursts that each call of `fit` and `log_likelihoods` is given."""
    calls = {"fit": [], "log_likelihoods": []}
    for name, given in calls.items():
        real = getattr(Physical, name)

        def spy(self, bursts, real=real, given=given):
            given.append(bursts)
            return real(self, bursts)

        monkeypatch.setattr(Physical, name, spy)
    return calls


def test_shuffled_labels_give_chance(fleet, evaluated):
    assert evaluated.results[0].accuracy > 0.95
    (result,) = evaluate(fleet, shuffle_labels=True, splits="session", **QUICK).results
    for share in (result.accuracy, *result.controls.values()):
        assert share == pytest.approx(0.25, abs=0.1)


def test_identical_radios_in_different_channels_score_only_within_a_session():
    alike = Fleet("wifi", hardware=[Hardware(iq_gain_db=0.2)] * 6)
    bursts = alike.bursts(sessions=6, count=12, snr_db=30)
    method = {"name": "dtcwt", "penalty": 10.0, "gamma": 0.01, "whiten": False}
    found = evaluate(bursts, methods=[method], folds=3, **QUICK)
    (new,), (same,) = found.results, found.same_session
    assert same.accuracy > 0.9
    assert (new.split, new.interval_over) == ("new session", "sessions")
    assert new.interval[0] < 1 / 6 < new.interval[1]
    assert new.accuracy < 0.35
    words = " ".join(found.findings)
    assert "better than chance" in words
    assert "belongs to the recording" in words
    assert "idle noise alone names" in words


def test_the_bits_alone_name_identical_sensors_in_new_sessions():
    bursts = Fleet("ook", hardware=[Hardware()] * 3).bursts(sessions=3, count=3, snr_db=25)
    found = evaluate(bursts, splits="session", **QUICK)
    assert found.results[0].controls["bits"] == 1
    assert found.results[0].accuracy < 0.7


def test_one_session_is_split_by_time_and_called_confounded(fleet):
    found = evaluate(fleet[fleet.session == "day00"], **QUICK)
    assert [(row.split, row.interval_over) for row in found.rows] == [("same session", "bursts")]
    assert "Device and session are confounded" in found.findings[0]


def test_figures_are_those_of_a_model_trained_and_tested_by_hand():
    bursts = Fleet("wifi", devices=4).bursts(sessions=2, count=25, snr_db=8)
    train, test = bursts[bursts.session == "day00"], bursts[bursts.session == "day01"]
    named = model.train(train).method.predict(test)
    (result,) = evaluate(train, test=test, splits="test", **QUICK).results
    precision, recall, *_ = precision_recall_fscore_support(
        test.device, named, zero_division=np.nan
    )
    assert 0.25 < result.accuracy == np.mean(named == test.device) < 1
    np.testing.assert_array_equal(result.confusion, confusion_matrix(test.device, named))
    np.testing.assert_allclose(np.array(list(result.precision.values()), float), precision)
    np.testing.assert_allclose(list(result.recall.values()), recall)
    assert result.worst_accuracy == result.recall[result.worst_device] == recall.min()


@pytest.mark.parametrize(
    ("train_snr", "expected_db"), [("original", [30]), (20, [20]), ("matched", [15, 10])]
)
def test_training_sees_the_snr_asked_for_and_no_test_burst(fleet, seen, train_snr, expected_db):
    settings = {"snr_db": [15, 10], "train_snr": train_snr, "splits": "session", "rounds": 1}
    found = evaluate(fleet, **settings, **QUICK)
    assert [np.median(each.snr_db) for each in seen["fit"]] == pytest.approx(expected_db, abs=1)
    assert {result.train_snr for result in found.results} == {train_snr}
    for train in seen["fit"]:
        for test in seen["log_likelihoods"]:
            assert not set(train.time_s.round(-3)) & set(test.time_s.round(-3))
            assert set(test.device) == set(test.sender) == set(test.session) == {""}


def test_noise_counts_what_is_there_and_the_carrier_is_estimated_again(fleet, seen):
    evaluate(fleet, snr_db=27, splits="session", rounds=1, **QUICK)
    (noisy,), clean = seen["log_likelihoods"], fleet[fleet.session == "day00"].compact()
    added = np.array(list(noisy.rows())) - np.array(list(clean.rows()))
    # Going from 30 to 27 dB takes as much noise again as there was.
    assert np.mean(np.mean(np.abs(added) ** 2, 1) / clean.noise_power) == pytest.approx(1, abs=0.2)
    assert 0 < np.median(np.abs(noisy.carrier_hz - clean.carrier_hz)) < 2e3


def test_timing_can_be_kept_and_white_noise_fills_the_band(fleet, seen):
    evaluate(fleet, snr_db=10, noise="white", timing="keep", splits="session", rounds=1, **QUICK)
    (noisy,), clean = seen["log_likelihoods"], fleet[fleet.session == "day00"].compact()
    np.testing.assert_array_equal(noisy.start, clean.start)
    added = np.array(list(noisy.rows())) - np.array(list(clean.rows()))
    density = np.abs(np.fft.fft(added, norm="ortho")) ** 2 / clean.signal_power[:, None]
    in_band = density.mean(0) * np.mean(clean.bandwidth_hz / clean.sample_rate)
    for part in np.array_split(in_band, 8):
        assert part.mean() == pytest.approx(0.1, rel=0.1)


def test_a_training_that_does_not_fit_says_so(fleet):
    pytest.importorskip("torch")
    method = {"name": "wisig-cnn", "label": "slow", "epochs": 1, "learning_rate": 1e-9}
    found = evaluate(fleet, methods=method, splits="session", rounds=2, **QUICK)
    assert sum("slow: wisig-cnn does not fit its own" in each for each in found.findings) == 1


def test_an_snr_above_the_captures_own_is_reported_as_not_reached(fleet):
    found = evaluate(fleet, snr_db=[40, 20], splits="time", **QUICK)
    assert [result.snr_reached for result in found.results] == [False, True]
    assert found.results[0].median_snr_db == pytest.approx(30, abs=1)
    assert "40 dB was not reached" in found.findings[0]


def test_a_burst_without_a_verdict_counts_as_wrong(fleet, monkeypatch):
    def every_other(self, bursts, real=Physical.log_likelihoods):
        return real(self, bursts) + np.resize([0, np.nan], len(bursts))[:, None]

    monkeypatch.setattr(Physical, "log_likelihoods", every_other)
    (result,) = evaluate(fleet, splits="time", **QUICK).results
    assert (result.accuracy, result.verdict_share, result.accuracy_of_verdicts) == (0.5, 0.5, 1)


def test_a_method_that_refuses_the_data_does_not_end_the_others(fleet):
    refusing = {"name": "dtcwt", "window": [0, 10**6]}
    found = evaluate(fleet, methods=["physical", refusing], splits="time", **QUICK)
    assert [result.accuracy for result in found.results] == [1, None]
    assert "window=" in found.results[1].error
    with pytest.raises(RfprintError, match="window="):
        evaluate(fleet, methods=[refusing], splits="time", **QUICK)


def test_each_device_in_turn_is_a_stranger(evaluated):
    clean, noisy = evaluated.strangers
    assert list(clean.caught_by_device) == evaluated.devices
    assert clean.equal_error_rate < 0.1 and clean.equal_error_rate < noisy.equal_error_rate
    for share, (low, high) in (
        (noisy.strangers_caught, noisy.strangers_caught_interval),
        (noisy.equal_error_rate, noisy.equal_error_interval),
        (noisy.area_under_roc, noisy.area_under_roc_interval),
    ):
        assert low < share < high
    # The other two differ only in their leakage, which a restart may draw anew.
    assert min(clean.caught_by_device[name] for name in ("radio01", "radio02")) > 0.9
    assert clean.false_rejection_asked == 0.01 and clean.false_rejection_seen < 0.1


def test_a_device_only_in_the_test_data_is_the_stranger(fleet):
    train = fleet[(fleet.session != "day02") & (fleet.device != "radio03")]
    test = fleet[fleet.session == "day02"]
    found = evaluate(train, test=test, splits="test", workers=1)
    verdicts = np.array([each.verdict for each in model.train(train).identify(test)])
    rejected, strange = verdicts == cells.VERDICTS[1], test.device == "radio03"
    assert found.strangers[0].caught_by_device == {"radio03": rejected[strange].mean()}
    assert found.strangers[0].strangers_given["known"] == np.mean(verdicts[strange] == "known")
    assert found.strangers[0].false_rejection_seen == rejected[~strange].mean()
    assert (found.results[0].bursts, found.results[0].chance) == (48, 1 / 3)


def test_test_data_from_the_same_sitting_is_called_so(fleet):
    found = evaluate(fleet[::2], test=fleet[1::2], splits="test", **QUICK)
    assert "within an hour" in found.findings[0]


@pytest.mark.parametrize("snr_db", ["original", 15])
def test_it_says_when_noise_leaves_physical_only_the_preamble(fleet, seen, snr_db):
    found = evaluate(fleet, splits="session", train_sessions=1, snr_db=[snr_db], **QUICK)
    whole = all(each.measured["cubic_i_variance"].any() for each in seen["log_likelihoods"])
    assert whole == (snr_db == "original")
    assert whole != any("only each frame's preamble" in each for each in found.findings)


def test_features_that_added_noise_hides_are_not_plotted(fleet):
    first = fleet.session == fleet.session[0]
    noisy = cells.with_noise(fleet[~first], cells.Noise(21.0), seed=0, side="test")
    method, devices = Physical().fit(fleet[first]), np.unique(fleet.device)
    points = feature_scatters(method, fleet[first], noisy, devices, ())["named_scatter"]
    trained, tested = (points[points[:, 3] == side, :2] for side in (0, 1))
    assert (tested.std(0) > trained.std(0) / 2).all()
