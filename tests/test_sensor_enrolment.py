"""What a model of sensors proves, and what it agrees to enrol."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import rfprint
from rfprint import Bursts, Capture, RfprintError
from rfprint.dsp.phasors import rotation
from rfprint.simulation import Fleet, resonator_copy
from rfprint.simulation.household import Household

RATE, CENTER_HZ = 250e3, 433.92e6
DRAWN = [radio.hardware for radio in Fleet("ook", devices=4, seed=2)]


def words(verdicts):
    return {verdict.verdict for verdict in verdicts}


def heard(fleet, device, *, session=0, shift_hz=0.0, center_hz=CENTER_HZ, name=None):
    samples = fleet.record(device, session=session, count=9).samples
    samples = samples * rotation(shift_hz / RATE * np.arange(len(samples)))
    capture = Capture.from_samples(samples, sample_rate=RATE, center_frequency=center_hz)
    bursts = rfprint.dataset.find_bursts(capture, rfprint.FrontEnd(signal="any"))
    return bursts.replace(device=name or fleet[device].name, session=f"day{session}")


@pytest.fixture(scope="module")
def pair():
    """A sensor that pulls at turn-on, and one that does not."""
    fleet = Fleet("ook", hardware=[DRAWN[0].replace(pull_hz=3e3), DRAWN[1].replace(pull_hz=0)])
    return rfprint.train(fleet.bursts(sessions=3, count=9)), fleet.bursts(sessions=[4], count=9)


def test_only_a_sensor_with_an_impairment_of_its_own_is_proven(pair):
    model, later = pair
    flawed, flawless = (later[later.device == name] for name in model.devices)
    assert words(model.verify(flawed, claim="radio00")) == {"match"}
    assert words(model.identify(flawed)) == {"known"}
    verdicts = [*model.verify(flawless, claim="radio01"), *model.identify(flawless)]
    assert words(verdicts) == {"unproven"}
    assert all("a cheap copy would fit as well" in each.reason for each in verdicts)
    assert model.weigh(flawless, claim="radio01") == {"radio01": "unproven"}
    first, second = (each["protection"] for each in model.describe()["devices"])
    assert (first["unprovable"], first["copies"] < 0.2) == ("", True)
    assert "too little frequency pull" in second["unprovable"]
    assert second["copies"] > 0.3


def test_a_resonators_copy_has_the_victims_timing_and_its_own_pull(pair):
    model, later = pair
    victim, names = later[later.device == "radio00"], model.describe()["features"]
    own = np.median(model.estimates(victim).values, 0)
    for pull_hz in 0, -2000:
        copies = resonator_copy(victim, pull_hz=pull_hz, pull_s=DRAWN[0].pull_s)
        estimates = model.estimates(copies)
        assert set(estimates.kind) == set(model.roster.kinds)
        copied = dict(zip(names, np.median(estimates.values, 0), strict=True))
        assert copied["clock_ppm"] == pytest.approx(own[names.index("clock_ppm")], abs=50)
        assert copied["pull_hz"] == pytest.approx(pull_hz, abs=500)
        assert words(model.verify(copies, claim="radio00")) == {"mismatch"}


def test_a_device_in_another_band_is_listed_at_its_own_frequency():
    low, high = Fleet("ook", hardware=DRAWN[:1]), Fleet("fsk", devices=2)
    parts = heard(low, 0), heard(high, 1, center_hz=868.3e6)
    model = rfprint.train(Bursts.concatenate(parts))
    true_hz = [CENTER_HZ + low.link(0).carrier_hz, 868.3e6 + high.link(1).carrier_hz]
    listed_hz = [each["frequency_hz"] for each in model.describe()["devices"]]
    assert listed_hz == pytest.approx(true_hz, abs=2e3)
    assert model.frequencies_hz == {"radio00": listed_hz[:1], "radio01": listed_hz[1:]}


def test_a_sensor_that_drifts_over_the_edge_of_the_band_is_still_itself():
    fleet = Fleet(
        "ook", hardware=[DRAWN[0].replace(pull_hz=3e3, carrier_ppm=0)], carrier_drift_ppm=0
    )
    inside, outside = heard(fleet, 0, shift_hz=119e3), heard(fleet, 0, session=1, shift_hz=131e3)
    assert np.median(outside.carrier_hz) < -100e3
    model = rfprint.train(inside)
    assert "mismatch" not in words(model.verify(outside, claim="radio00"))
    model.enroll(outside)
    for each in model, rfprint.train(Bursts.concatenate([inside, outside[:6]])):
        assert each.frequencies_hz["radio00"] == pytest.approx([CENTER_HZ + 125e3], abs=3e3)


def test_a_twin_on_the_mirrored_carrier_is_not_excused_as_swapped():
    flawless = DRAWN[0].replace(pull_hz=0, carrier_ppm=0)
    fleet = Fleet("ook", hardware=[flawless], carrier_drift_ppm=0)
    upper, lower = heard(fleet, 0, shift_hz=70e3), heard(fleet, 0, shift_hz=-70e3, name="twin")
    model = rfprint.train(Bursts.concatenate([upper, lower]))
    assert words(model.verify(lower, claim="radio00")) == {"mismatch"}


def test_every_genuine_day_is_enrolled():
    bursts = Fleet("ook", devices=6).bursts(sessions=[0, 1, 2, 7, 8, 12], count=18)
    for day in "day07", "day08", "day12":
        model = rfprint.train(bursts[bursts.session < "day03"])
        model.enroll(bursts[bursts.session == day])
        assert {len(each["sessions"]) for each in model.describe()["devices"]} == {4}


def on_air(fleet, devices, **columns):
    """The bursts of these devices' transmissions, half a second apart, with their true names."""
    turns = [(0.3 + n / 2 + repeat * 0.08, d) for n, d in enumerate(devices) for repeat in (0, 1)]
    bursts = rfprint.dataset.find_bursts(fleet.record_shared(turns).capture)
    turn = ((bursts.position / RATE - 0.2) * 2).astype(int)
    return bursts.replace(
        **{name: np.resize(each, len(devices))[turn] for name, each in columns.items()}
    )


def test_two_radios_under_one_label_are_not_enrolled_as_one(caplog):
    fleet = Fleet(
        "ook", hardware=[DRAWN[0].replace(carrier_ppm=-60), DRAWN[1].replace(carrier_ppm=90)]
    )
    even = on_air(fleet, [0, 1] * 4, device="porch", sender="id-7")
    with pytest.raises(RfprintError, match=r"'porch' are from 2 radios.*force="):
        rfprint.train(even)
    assert rfprint.train(even, force=True).devices == ["porch"]
    passing = on_air(fleet, [0, 0, 1, 0, 0], device="porch", sender="id-7")
    [porch] = rfprint.train(passing).describe()["devices"]
    assert "Only the first is enrolled" in caplog.text
    assert porch["bursts"] == 8
    assert porch["tolerances"]["carrier_hz"] < 20e3


def test_a_capture_of_enrolled_devices_makes_no_new_one():
    house = Household(seed=3)
    model = rfprint.train(house.bursts(count=9, devices=["porch", "doorbell", "power-meter"]))
    capture = house.record_shared(house.turns(count=9), session=1).capture
    with pytest.raises(RfprintError, match=r"new device 'attic' are from .*'porch'.*force="):
        model.enroll(rfprint.dataset.find_bursts(capture).replace(device="attic"))
    model.enroll(house.bursts(count=9, devices=["attic"], sessions=[1]))
    assert "attic" in model.devices


def test_a_remote_is_one_device_under_all_its_buttons():
    def pressed(remotes, ids, **keys):
        messages = [json.dumps({"model": "Remote", "id": each, **keys}) for each in ids]
        names = [f"Remote-{each}" for each in ids]
        return on_air(fleet, remotes, device=names, sender=names, message=messages)

    fleet = Fleet(
        "ook", hardware=[each.replace(pull_hz=1e3 * n) for n, each in enumerate(DRAWN, 1)]
    )
    presses = [0, 0, 0, 1, 0, 1, 1], [1, 1, 2, 8, 3, 8, 9]
    model = rfprint.train(pressed(*presses, button=1))
    assert model.devices == ["Remote-1", "Remote-8"]
    assert [model.owner(f"Remote-{each}") for each in (2, 3, 9)] == [*["Remote-1"] * 2, "Remote-8"]
    later = pressed([0, 1, 2], [4, 7, 5], button=1)
    claimed = [(each.claimed, each.verdict) for each in model.verify(later)][::2]
    assert claimed == [("Remote-1", "match"), ("Remote-8", "match"), ("Remote-5", "unclaimed")]
    model.enroll(later)
    assert (model.devices, model.owner("Remote-4")) == (
        ["Remote-1", "Remote-5", "Remote-8"],
        "Remote-1",
    )
    # A sensor's id is its own, however like another it is.
    assert words(model.verify(pressed([0], [6], temperature_C=20))) == {"unclaimed"}


@pytest.mark.skipif(not shutil.which("rtl_433"), reason="rtl_433 is not installed")
def test_two_real_remotes_are_two_devices(real_data):
    known, later = (
        rfprint.load(
            [real_data / "sensors/household" / part / name for name in ("remote", "mains-remote")],
            rtl433=True,
        )
        for part in ("train", "test")
    )
    model = rfprint.train(known)
    assert (len(set(known.device)), len(model.devices)) == (5, 2)
    claims = {(Path(each.file).parent.name, each.claimed) for each in model.verify(later)}
    assert sorted(claimed for _, claimed in claims) == model.devices
    found = rfprint.survey(known)
    names = {each.name: f"mine{n}" for n, each in enumerate(found.emitters) if each.sure}
    assert len(rfprint.train(found.bursts(names=names, drop=["unnamed"])).devices) == 2
