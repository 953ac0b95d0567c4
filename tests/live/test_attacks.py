"""Attacks on sensors, from samples to events."""

import json
import shutil
import time

import numpy as np
import pytest

import rfprint
from benchmarks import accuracy_drill
from benchmarks.drill import RATE, TUNED_HZ, House, alarms, events, sent, spaced, watching
from rfprint import io, simulation
from rfprint.live.state import database
from rfprint.live.state.overview import Overview
from rfprint.simulation import Fleet
from tests.live.air import gist


@pytest.fixture(scope="module")
def spoken(sensors):
    return sent(sensors, 0, 45, session=7)


def told(found):
    """Of each alarm and notice: its kind, and whom it concerns."""
    return [(e.kind, e.details.get("device")) for e in found if e.event in ("alarm", "notice")]


def bursts_in(samples, model):
    capture = io.Capture.from_samples(samples, sample_rate=RATE, center_frequency=TUNED_HZ)
    return rfprint.dataset.find_bursts(capture, model.front_end)


def attacked(attack, samples, model, **settings):
    return accuracy_drill.padded(attack(bursts_in(samples, model), **settings).samples)


def test_a_replay_is_an_alarm_that_dates_its_original_also_after_a_restart(
    sensor_model, spoken, tmp_path
):
    state = {"state": tmp_path / "state"}
    assert not told(events(sensor_model, [(100, spoken[0]), (200, spoken[1])], **state))
    again = attacked(simulation.replay, spoken[0], sensor_model)
    (alarm,) = alarms(events(sensor_model, [(5, again), (9, spoken[2]), (15, again)], **state))
    assert (alarm.kind, alarm.details["device"]) == ("replay", "radio00")
    original_s = simulation.recording.FIRST_SESSION_S + 7 * 86_400 + 100
    assert alarm.details["original_time_s"] == pytest.approx(original_s, abs=1)
    assert time.strftime("%H:%M", time.localtime(original_s)) in alarm.message
    assert "radio00" in alarm.details["advice"]


def test_a_replay_is_not_passed_on_as_a_match(sensor_model, spoken, tmp_path):
    parts = [spoken[0], spoken[1], spoken[2], attacked(simulation.replay, spoken[0], sensor_model)]
    air, sent_s = np.concatenate(parts), np.cumsum([0, *map(len, parts)])[:-1] / RATE
    firsts_s = sent_s + [bursts_in(each, sensor_model).position[0] / RATE for each in parts]
    lines = (json.dumps({"time": f"@{at_s:.6f}s", "model": "radio00"}) for at_s in firsts_s)
    (labels := tmp_path / "labels").write_text("\n".join(lines))
    capture, passed = io.Capture.from_samples(air, sample_rate=RATE, center_frequency=TUNED_HZ), []
    list(rfprint.watch(sensor_model, capture, labels=labels, pass_on=passed.append))
    assert [each["rfprint_verdict"] for each in passed] == ["match"] * 3 + ["mismatch"]


def test_a_replay_of_the_enrolment_is_one_and_the_enrolment_itself_is_none(spoken, tmp_path):
    whole = np.concatenate(spoken[:4])
    model = rfprint.train(
        rfprint.dataset.find_bursts(
            io.Capture.from_samples(whole, sample_rate=RATE, center_frequency=TUNED_HZ)
        ).replace(device="porch")
    )
    model.save(tmp_path / "model")
    model = rfprint.Model.load(tmp_path / "model")
    assert not told(events(model, [(0, whole), (60, whole[1237:]), (99, np.tile(whole, 2))]))
    found = events(model, [(0, attacked(simulation.replay, spoken[2], model))])
    assert told(found) == [("replay", "porch")]


@pytest.mark.parametrize("name", ["doorbells", "thermometers", "household"])
def test_no_real_recording_is_a_replay_of_itself(real_data, name, rng):
    house = House.of(name, rtl433=False)
    recordings = [each for own in house.later.values() for each in own]
    cut = [each[rng.integers(1, 2000) :] for each in recordings]
    assert not alarms(events(house.model, spaced([*recordings, *cut], rng)))


ON_TIME = 60.0 * np.arange(1, 31)
SCHEDULES = {
    "a twin": (np.r_[ON_TIME, 1210, 1275, 1290, 1400, 1475], True),
    "a twin, all at once": (np.r_[ON_TIME, 1210 + 3 * np.arange(5)], True),
    "a test button": (np.r_[ON_TIME, 1210], False),
    "a new battery": (np.r_[ON_TIME[:20], 1300 + 2 * np.arange(4), ON_TIME[22:] + 17], False),
    "lost samples": (ON_TIME - 21 * np.maximum(np.arange(30) - 18, 0) // 3, False),
    "it also sends on a change": (np.r_[ON_TIME, 137 + 163 * np.arange(11)], False),
}


@pytest.mark.parametrize("case", SCHEDULES)
def test_only_extra_transmissions_beside_an_unbroken_schedule_alarm(sensor_model, spoken, case):
    times_s, attack = SCHEDULES[case]
    found = events(sensor_model, zip(np.sort(times_s), spoken, strict=False))
    assert told(found) == [("schedule", "radio00")] * attack


def test_a_schedule_outlives_a_restart_which_is_no_alarm(sensor_model, spoken, tmp_path):
    state = {"state": tmp_path / "state"}
    assert not told(events(sensor_model, zip(ON_TIME[:12], spoken, strict=False), **state))
    times_s = [7, 67, 80, 90, 100, 127]
    found = events(sensor_model, zip(times_s, spoken[12:], strict=False), **state)
    assert told(found) == [("schedule", "radio00")]


@pytest.mark.parametrize(
    ("change", "alarm"),
    [({"pulse_error_s": 17e-6}, True), ({"pull_hz": 2500}, True), ({"carrier_ppm": 15}, False)],
)
def test_a_step_that_a_year_old_enrolment_allows_is_caught_by_the_recent_past(change, alarm, rng):
    hardware = Fleet("ook", devices=1)[0].hardware.replace(
        pull_hz=3500, pulse_error_s=20e-6, carrier_ppm=0
    )
    own, other = (
        Fleet("ook", hardware=[each], flaw_drift=0, carrier_drift_ppm=0)
        for each in (hardware, hardware.replace(**change))
    )
    model = rfprint.train(own.bursts(count=12))
    later = sent(other, 0, 24, session=365)[20:]
    assert not alarms(events(model, spaced(later, rng), day=365))
    found = events(model, spaced([*sent(own, 0, 20, session=365), *later], rng), day=365)
    assert [each.details["device"] for each in alarms(found)] == ["radio00"] * alarm


def test_an_old_model_is_said_to_be_old_until_the_watch_has_refreshed_it(
    sensor_model, spoken, tmp_path, rng
):
    shown = []
    for count in (1, 25):
        events(sensor_model, spaced(spoken[:count], rng), state=tmp_path / f"{count}")
        with database.opened(tmp_path / f"{count}") as opened:
            shown.append(Overview.read(opened).devices[0])
    guards = [{each["name"]: each for each in device["guards"]} for device in shown]
    assert "old" in guards[0]["fingerprint"]["text"]
    assert [each["recent past"]["active"] for each in guards] == [False, True]
    assert guards[0]["replays"]["active"]
    assert shown[0]["protection"]["same_model"] > shown[1]["protection"]["same_model"]


def test_a_copy_poses_as_its_victim_and_a_neighbour_of_the_make_does_not(sensor_model, spoken, rng):
    own = bursts_in(spoken[0], sensor_model)
    copy = accuracy_drill.padded(
        simulation.software_copy(
            own.replace(snr_db=own.snr_db + 12, noise_power=own.noise_power / 16)
        ).samples
    )
    neighbour = sent(Fleet("ook", devices=4), 3, 4, session=7)
    found = alarms(events(sensor_model, spaced([spoken[1], *neighbour, copy], rng)))
    assert told(found) == [("unknown", None), ("mismatch", "radio00")]
    assert "a synthesiser, where radio00 has a resonator" in found[1].message
    assert "dB stronger" in found[1].message
    assert found[1].details["level_db"] == pytest.approx(12, abs=2)


def test_one_attack_is_one_alarm_however_many_tests_see_it(sensor_model, spoken):
    again = attacked(simulation.replay, spoken[0], sensor_model)
    copy = attacked(simulation.software_copy, spoken[1], sensor_model)
    extra = zip((910, 930, 975, 990, 1000), (again, copy, *spoken[40:43]), strict=True)
    air = sorted([*zip(ON_TIME[:18], spoken, strict=False), *extra], key=lambda piece: piece[0])
    assert told(events(sensor_model, air)) == [("replay", "radio00")]


def test_a_mismatch_too_brief_for_an_alarm_is_a_suspect_on_its_device(
    sensors, sensor_model, spoken, tmp_path, rng
):
    fleet = sensors.with_clone(0, hardware=sensors[0].hardware.replace(pull_hz=2200))
    air = [
        *spoken[:5],
        fleet.record_shared([(0.2, -1)], session=7, duration_s=0.6).samples,
        spoken[5],
    ]
    found = events(sensor_model, spaced(air, rng), state=tmp_path / "state")
    assert told(found) == [("suspect", "radio00")]
    with database.opened(tmp_path / "state") as opened:
        device = Overview.read(opened).devices[0]
    assert (device["status"], len(device["suspects"])) == ("suspect", 1)


@pytest.mark.parametrize("onset", [0, 10])
def test_sensors_that_go_missing_under_noise_are_a_jamming_alarm(onset):
    assert accuracy_drill.jammed(0, onset) <= 5


@pytest.mark.parametrize(("carrier", "missing"), [(True, True), (True, False), (False, True)])
def test_a_new_carrier_or_a_missing_sensor_alone_is_no_alarm(
    sensors, sensor_model, spoken, carrier, missing
):
    level = spoken[0][:9999].std()
    idle = np.random.default_rng(0).normal(0, level / 2**0.5, 72 * int(RATE)).view(complex)
    air = idle + spoken[0][:9999].mean()
    for number in range(12 if missing else 18):
        air[2 * int(RATE) * number :][: len(spoken[0])] = spoken[number]
    carrier_hz = bursts_in(spoken[0], sensor_model).carrier_hz[0] + 20e3
    air[24 * int(RATE) :] += (
        carrier * 2 * level * np.exp(2j * np.pi * carrier_hz / RATE * np.arange(12 * RATE))
    )
    found = alarms(events(sensor_model, [(0, air)]))
    assert gist(found) == [("alarm", "jamming")] * (carrier and missing)


def test_no_real_stranger_hides_behind_another(real_data, rng):
    model, folders = (
        House.of("household", rtl433=False).model,
        sorted((real_data / "sensors/household/strangers").iterdir()),
    )
    recordings = [[rfprint.read(each).samples for each in sorted(own.iterdir())] for own in folders]
    alone = [len(alarms(events(model, spaced(own, rng)))) for own in recordings]
    in_turn = alarms(events(model, spaced([each for own in recordings for each in own], rng)))
    assert len(in_turn) >= sum(alone) >= 6


@pytest.mark.skipif(not shutil.which("rtl_433"), reason="rtl_433 is not installed")
def test_a_button_that_was_never_enrolled_is_guarded_once_it_has_been_heard(real_data):
    house = House.of("household", rtl433=True)
    pressed, bursts = house.later["remote"][0], house.transmission("remote", 0)
    for attack, kind in ((simulation.replay, "replay"), (simulation.software_copy, "mismatch")):
        air = [(10, pressed), (60, accuracy_drill.padded(attack(bursts).samples))]
        first, *reports = watching(house.model, air, rtl433=True)
        assert house.model.owner(first.sender) is None
        assert first.claimed == "remote"
        assert told(each for each in reports if hasattr(each, "event")) == [(kind, "remote")]


def test_a_real_recording_that_is_watched_again_and_again_draws_no_second_track(real_data, rng):
    house = House.of("thermometers", rtl433=True)
    recordings = [each for own in house.later.values() for each in own]
    assert not alarms(events(house.model, spaced(recordings * 6, rng), rtl433=True))
