import json

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

import rfprint
from rfprint import Bursts, Model, RfprintError
from rfprint.dsp import degrade
from rfprint.dsp.phasors import rotation
from rfprint.methods import make_method
from rfprint.signals import family
from rfprint.simulation import Fleet, Hardware

DRAWN = [radio.hardware for radio in Fleet(devices=4, seed=1)]
# As drawn, the stranger is the first radio's twin in all but leakage, which need not last.
FLEET = Fleet(hardware=[*DRAWN[:3], DRAWN[3].replace(iq_gain_db=0.15)], seed=1).with_clone(0)


@pytest.fixture(scope="module")
def enrolment():
    return FLEET.bursts(sessions=3, count=15, devices=range(4))


@pytest.fixture(scope="module")
def later():
    return FLEET.bursts(sessions=[5], count=20)


@pytest.fixture
def model(enrolment):
    return rfprint.train(enrolment[enrolment.device != "radio03"])


def of(bursts, device):
    return bursts[bursts.device == device]


def words(verdicts):
    return {verdict.verdict for verdict in verdicts}


def test_devices_are_named_in_a_new_session_and_a_stranger_is_not(model, later):
    for device in model.devices:
        verdicts = model.identify(of(later, device), pool=5)
        assert {(each.best, each.verdict) for each in verdicts} == {(device, "known")}
    assert words(model.identify(of(later, "radio03"), pool=5)) == {"unknown"}
    assert words(model.identify(of(later, "clone-of-radio00"), pool=5)) == {"unknown"}


def test_frames_are_checked_against_the_address_they_bear(model, later):
    assert words(model.verify(of(later, "radio00"), pool=5)) == {"match"}
    assert words(model.verify(of(later, "radio03"))) == {"unclaimed"}
    assert words(model.verify(of(later, "radio00").replace(sender=""))) == {"unclaimed"}
    [clone, *_] = model.verify(of(later, "clone-of-radio00"), pool=5)
    assert (clone.verdict, clone.claimed) == ("mismatch", "radio00")
    assert "enrolled" in clone.reason
    assert clone.score < 0


def test_a_clone_between_the_real_bursts_is_not_averaged_away(model, later):
    both = Bursts.concatenate([of(later, "radio00")[:9], of(later, "clone-of-radio00")[:1]])
    mixed = both[[0, 1, 2, 3, 9, 4, 5, 6, 7, 8]].replace(file="channel")
    verdicts = model.verify(mixed, pool=10)
    assert [(each.bursts, each.verdict) for each in verdicts] == [(9, "match"), (1, "mismatch")]


def test_neither_address_nor_label_is_a_feature(model, later):
    blind = later.replace(sender="", device="", session="")
    assert [each.score for each in model.identify(blind)] == [
        each.score for each in model.identify(later)
    ]


def test_drowned_and_clipped_bursts_are_poor(model, later, rng):
    genuine = of(later, "radio00")
    drowned = family("wifi").synchronize(degrade(genuine, snr_db=0, rng=rng))
    assert words(model.verify(drowned)) == {"poor"}
    assert words(model.verify(genuine.replace(clipped=0.5))) == {"poor"}


def test_enrol_and_forget_need_no_old_captures(model, enrolment, later, tmp_path):
    model.save(tmp_path / "model")
    model = Model.load(tmp_path / "model")
    model.enroll(of(enrolment, "radio03"))
    assert words(model.verify(of(later, "radio03"), pool=5)) == {"match"}
    model.enroll(of(later, "radio03").replace(device=FLEET[3].address))
    assert len(model.describe()["devices"][3]["sessions"]) == 4
    model.forget("radio03")
    assert model.devices == ["radio00", "radio01", "radio02"]
    assert words(model.verify(of(later, "radio03"))) == {"unclaimed"}


def test_a_device_that_shows_nothing_is_refused(model, later):
    with pytest.raises(RfprintError, match="nothing of device 'radio03'"):
        model.enroll(of(later, "radio03").replace(clipped=0.9))
    assert "radio03" not in model.devices
    with pytest.raises(RfprintError, match="nothing of device"):
        rfprint.train(later.with_samples(0 * later.samples).replace(dc=0))


def test_one_device_in_one_session_is_enough(enrolment, later):
    model = rfprint.train(of(enrolment, "radio01")[:15])
    assert words(model.verify(of(later, "radio01"), claim="radio01", pool=5)) == {"match"}
    assert words(model.verify(of(later, "radio02"), claim="radio01", pool=5)) == {"mismatch"}
    with pytest.raises(RfprintError, match="only device"):
        model.forget("radio01")


def test_a_retuned_capture_is_compared_by_its_true_carrier(model, later):
    genuine, shift_hz = of(later, "radio01"), 150e3
    rows = [row * rotation(-shift_hz / 40e6 * np.arange(len(row))) for row in genuine.rows()]
    retuned = genuine.with_samples(np.concatenate(rows)).replace(
        center_frequency=genuine.center_frequency + shift_hz,
        carrier_hz=genuine.carrier_hz - shift_hz,
    )
    column = model.describe()["features"].index("carrier_hz")
    carriers = [model.estimates(each).values[:, column] for each in (genuine, retuned)]
    np.testing.assert_allclose(*carriers, atol=300, equal_nan=False)


def test_twins_are_listed_as_too_alike():
    twin = Hardware(carrier_ppm=2.0)
    fleet = Fleet(hardware=[twin, twin, FLEET[0].hardware], carrier_drift_ppm=0.1)
    pairs = rfprint.train(fleet.bursts(count=15)).describe()["too_alike"]
    assert [pair["devices"] for pair in pairs] == [["radio00", "radio01"]]


def test_a_papers_method_rejects_strangers_and_says_when_it_needs_retraining():
    bursts = FLEET.bursts(count=60, devices=range(4))
    known, first = bursts.device != "radio03", np.arange(len(bursts)) % 60 < 40
    model = rfprint.train(bursts[known & first], "dwtws")
    genuine = [each.verdict for each in model.identify(bursts[known & ~first])]
    assert set(genuine) <= {"known", "unproven"}
    assert genuine.count("known") > 0.8 * len(genuine)  # one burst may fit another radio as well
    assert words(model.identify(bursts[known & ~first], pool=5)) == {"known"}
    assert words(model.identify(bursts[~known & ~first])) == {"unknown"}
    drowned = degrade(bursts[:9], snr_db=4, rng=np.random.default_rng(0))
    assert words(model.identify(family("wifi").synchronize(drowned))) == {"poor"}
    with pytest.raises(RfprintError, match="needs retraining"):
        model.enroll(bursts[~known])
    model.forget("radio00")
    assert "radio00" not in {each.best for each in model.identify(bursts)}


def test_bursts_that_the_model_cannot_judge_are_refused(model, later):
    with pytest.raises(RfprintError, match="record at 20 MS/s"):
        model.identify(later.replace(sample_rate=10e6))
    with pytest.raises(RfprintError, match="signal='wifi'"):
        model.identify(later.replace(front_end=rfprint.FrontEnd(signal="any")))
    with pytest.raises(RfprintError, match="'nobody' is not enrolled"):
        model.verify(later, claim="nobody")


def test_a_cut_or_corrupted_model_is_refused_or_unchanged(model, later, tmp_path, rng):
    path = tmp_path / "model"
    model.save(path)
    whole, expected = path.read_bytes(), model.identify(later[:3])
    refusals = 0
    for trial in range(200):
        content = bytearray(whole[: rng.integers(len(whole))] if trial % 2 else whole)
        if content and not trial % 2:
            content[rng.integers(len(content))] ^= 1 << rng.integers(8)
        path.write_bytes(content)
        try:
            assert Model.load(path).identify(later[:3]) == expected
        except RfprintError as error:
            assert str(path) in str(error)
            refusals += 1
    assert refusals > 190


def test_a_newer_model_asks_for_an_upgrade(model, tmp_path):
    path = tmp_path / "model"
    model.save(path)
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    assert json.loads(metadata["state"])["method"]["name"] == "physical"
    save_file({}, path, metadata | {"rfprint_model": "99"})
    with pytest.raises(RfprintError, match="upgrade rfprint"):
        Model.load(path)


def test_a_failed_save_keeps_the_earlier_model(model, tmp_path, monkeypatch):
    path = tmp_path / "model"
    model.save(path)
    earlier = path.read_bytes()

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(RfprintError, match="No space"):
        model.save(path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [earlier]


@pytest.mark.parametrize("enrolled", ["6.5", "19.5", "26", "65"])
def test_a_real_access_point_matches_in_other_files_and_its_client_does_not(real_data, enrolled):
    air = rfprint.load(real_data / "wifi" / "air", rate=20e6, labelled=False)
    own = np.array([f"_{enrolled}mbps" in file for file in air.file])
    access_point = air.sender == "e8:de:27:90:6e:42"
    model = rfprint.train(air[own & access_point].replace(device="access point"))
    genuine = [each.verdict for each in model.verify(air[~own & access_point])]
    assert set(genuine) <= {"match", "unproven"}
    assert genuine.count("match") > 0.9 * len(genuine)  # a short frame may prove too little
    assert model.weigh(air[~own & access_point]) == {"access point": "match"}
    # The client sends from several chains, whose mixed flaws refuse nobody. That leaves its
    # carrier, under two of the enrolment's deviations off: too little to refuse most single frames.
    client = air[air.carrier_hz > -25e3]
    assert "match" not in words(model.verify(client, claim="access point"))
    together = model.weigh(client, claim="access point")["access point"]
    assert together in (("mismatch", "unproven") if enrolled == "65" else ("mismatch",))


def test_training_leaves_the_callers_estimator_alone(enrolment, tmp_path):
    estimator = make_method("physical")
    first = rfprint.train(enrolment[enrolment.device < "radio02"], estimator)
    rfprint.train(enrolment[enrolment.device >= "radio02"], estimator)
    first.save(tmp_path / "model")
    assert Model.load(tmp_path / "model").devices == ["radio00", "radio01"]
    assert not hasattr(estimator, "classes_")


@pytest.mark.parametrize("method", ["physical", "dwtws"])
def test_bare_rows_train_as_a_table_does(enrolment, method):
    rows = np.stack([row[:700] for row in enrolment.rows()])
    bare = Bursts.from_rows(rows, sample_rate=40e6, device=enrolment.device)
    model = rfprint.train(bare[::2], method)
    assert model.front_end.signal == "wifi"
    named = [verdict.best for verdict in model.identify(bare[1::2])]
    assert np.mean(named == bare.device[1::2]) > 0.9


def test_members_count_through_a_whole_stream(model, later, monkeypatch):
    monkeypatch.setattr("rfprint.model.pooling._BATCH_BURSTS", 7)
    parts = [later[first : first + 7] for first in range(0, len(later), 7)]
    streamed = rfprint.live.identify_stream(model, parts, pool=3)
    whole = model.identify(later, pool=3)
    assert sorted(each.members.tolist() for each in streamed) == [
        each.members.tolist() for each in whole
    ]


def test_a_rate_just_under_20_mhz_is_still_wifi(tmp_path):
    path = Fleet(sample_rate=20e6).record(0, count=3).write(tmp_path / "a.sigmf-meta")
    found = rfprint.load(path, rate=19_999_999, detector="magnitude")
    assert (len(found), found.signal, found.front_end.detector) == (3, "wifi", "magnitude")


def test_python_is_advised_in_keywords(model, later):
    with pytest.raises(RfprintError, match="give pool=1 or more"):
        model.identify(later, pool=0)


def test_a_quiet_clone_is_unproven_and_says_what_would_help(model):
    quiet = FLEET.bursts(sessions=[6], count=30, snr_db=6, devices=["clone-of-radio00"])
    verdicts = model.verify(quiet, claim="radio00")
    assert "match" not in words(verdicts)
    assert any("a stronger signal" in each.reason for each in verdicts)
    assert model.weigh(quiet, claim="radio00")["radio00"] != "match"


def test_a_poor_verdict_has_one_cause_and_every_verdict_its_time(model, later):
    genuine = of(later, "radio00")[:3].replace(fault=["", "overlapped", ""], clipped=[0, 0, 0.9])
    lines = [
        each.to_dict() for each in model.identify(genuine.with_samples(genuine.compact().samples))
    ]
    assert [line["cause"] for line in lines] == [None, "overlapped", "clipped"]
    assert lines[0]["time"].startswith("2025-01-06T12:00:00.0000")
    assert lines[0]["start_s"] == pytest.approx(16e-6, abs=1e-7)


def test_a_slip_in_enrolling_changes_nothing(model, later, tmp_path):
    before = model.describe()
    slip = of(later, "radio01").replace(device="radio00")
    with pytest.raises(RfprintError, match="bears the address of 'radio01'"):
        model.enroll(slip)
    with pytest.raises(RfprintError, match=r"is 'radio01' by its fingerprint.*force="):
        model.enroll(slip.replace(sender=""))
    assert model.describe() == before

    model.enroll(slip, force=True)
    assert model.owner(FLEET[1].address) == "radio01"
    with pytest.raises(RfprintError, match="unknown session"):
        model.forget("radio00", session="day99")
    model.forget("radio00", session="day05")
    assert model.describe() == before


def test_an_address_belongs_to_the_device_that_bore_it_most(enrolment, caplog):
    senders = enrolment.sender.copy()
    senders[0] = FLEET[1].address
    assert rfprint.train(enrolment.replace(sender=senders)).owner(senders[0]) == "radio01"
    assert "'day00' of 'radio00' bears" in caplog.text


def test_another_receivers_crystal_is_estimated_and_allowed_for(model, later):
    genuine = later[np.isin(later.device, model.devices)]
    retuned = genuine.replace(center_frequency=genuine.center_frequency * (1 + 12e-6))
    verdicts = model.verify(retuned, pool=10)
    assert words(verdicts) == {"match"}
    assert verdicts[0].receiver_ppm == pytest.approx(12, abs=2)
    alone = of(retuned, "radio00")
    assert words(model.verify(alone, pool=10)) == {"mismatch"}
    assert words(model.verify(alone, pool=10, ppm=12)) == {"match"}


def test_a_sensor_enrolled_at_a_high_rate_is_named_at_a_low_one():
    fast, slow = (Fleet("fsk", devices=3, seed=4, sample_rate=rate) for rate in (1e6, 250e3))
    model = rfprint.train(fast.bursts(sessions=2, count=6))
    later = slow.bursts(sessions=[3], count=6)
    verdicts = model.identify(later)
    assert [each.best for each in verdicts] == later.device.tolist()
    assert words(verdicts) <= {"known", "unproven"}
