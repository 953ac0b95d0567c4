"""Alarms and notices where packets repeat, and bear an address only if a decoder gives one."""

import numpy as np
import pytest

from rfprint import dataset
from rfprint.bursts import Bursts
from rfprint.hardware.flaws import Hardware
from rfprint.live import Monitor
from rfprint.live.alarms import presence
from rfprint.live.alarms.tracking import two_tracks
from rfprint.model import train
from rfprint.simulation import Fleet
from rfprint.simulation.household import Household
from tests.live.air import events_of, gist

TYRES_HZ = (-2670, -1900, 690, 1190)


@pytest.fixture(scope="module")
def sent(sensors, sensor_model):
    cut = {"sessions": [7], "count": 12, "front_end": sensor_model.front_end}
    return [sensors.bursts(devices=[index], **cut) for index in range(3)]


def presses(bursts, count, *, repeats=3, start_s=0.0, period_s=60.0):
    """So many transmissions of back-to-back repeats."""
    step_s = 0.01 + bursts.length.max() / 250e3
    times_s = start_s + np.add.outer(period_s * np.arange(count), step_s * np.arange(repeats))
    chosen = bursts[np.arange(times_s.size) % len(bursts)]
    return chosen.replace(position=np.round(times_s.ravel() * 250e3), file="air")


def in_order(*parts):
    bursts = Bursts.concatenate(parts)
    return bursts[np.argsort(bursts.position, kind="stable")]


@pytest.mark.parametrize("repeats", [1, 4])
def test_one_press_of_a_clone_is_an_alarm(sensors, sensor_model, repeats):
    clone = sensors.with_clone(0).bursts(sessions=[7], count=4, devices=[-1])
    press = presses(clone.replace(sender="radio00"), 1, repeats=repeats)
    (alarm,) = events_of(Monitor(sensor_model), press)
    assert (alarm.kind, alarm.details["transmissions"]) == ("mismatch", 1)


def test_one_spoiled_repeat_or_a_poor_press_is_no_alarm(sensor_model, sent):
    mixed = Bursts.concatenate([sent[0][:2], sent[1][0]])
    mixed = mixed.replace(sender="radio00", message='{"model": "radio00"}')
    assert not events_of(Monitor(sensor_model), presses(mixed, 1))
    for spoiled in ({"fault": "overlapped"}, {"snr_db": 1.0}):
        press = presses(sent[1].replace(sender="radio00", **spoiled), 1)
        assert not events_of(Monitor(sensor_model), press)


def test_each_stranger_is_one_alarm_until_it_is_ignored(sensor_model, sent):
    same_make = Fleet("ook", devices=5).bursts(sessions=[7], count=12, devices=[3, 4])
    other_make = Fleet("fsk", devices=1).bursts(count=12)
    strangers = [same_make[:12], same_make[12:], other_make]
    on = (presses(each, 4, start_s=5 * at, period_s=3600) for at, each in enumerate(strangers))
    air = in_order(*on, presses(sent[0], 4, start_s=30)).replace(sender="")
    monitor = Monitor(sensor_model)
    events = events_of(monitor, air, batch=3)
    assert gist(events) == [("alarm", "unknown")] * 3
    name = events[0].details["stranger"]
    assert gist(monitor.ignore(name)) == [("notice", "ignored"), ("cleared", "unknown")]
    assert not events_of(monitor, air.replace(position=air.position + 2e4 * 250e3), batch=3)
    assert len(monitor.alarms.standing) == 2


def test_a_neighbour_is_known_even_when_its_id_goes_unread(sensor_model):
    bursts = presses(Fleet("ook", devices=4).bursts(sessions=[7], count=12, devices=[3]), 8)
    bursts = bursts.replace(sender=np.where(np.arange(24) < 3, "Other-7", ""))
    assert not events_of(Monitor(sensor_model, verify=True), bursts)


def test_a_new_id_is_a_notice_only_once_the_old_one_has_stopped(sensor_model, sent):
    old, new = sent[1].replace(sender="radio01"), sent[1].replace(sender="Make 42")
    changed = in_order(presses(old, 3), presses(new, 6, start_s=200))
    (event,) = events_of(Monitor(sensor_model, verify=True), changed)
    assert (event.kind, event.details["device"]) == ("new_id", "radio01")
    assert event.message.endswith("rfprint enroll MODEL --device radio01 --address 'Make 42'")
    both = in_order(presses(old, 6), presses(new, 6, start_s=20))
    assert not events_of(Monitor(sensor_model, verify=True), both)


def test_a_regular_device_that_stops_is_missed_and_a_doorbell_is_not(sensor_model, sent):
    rings = [presses(sent[1], 1, start_s=10 + 7 * 1.6**at) for at in range(10)]
    monitor = Monitor(sensor_model)
    assert not events_of(monitor, in_order(presses(sent[0], 14), *rings).replace(sender=""))
    (event,) = monitor.advance(1e4)
    assert (event.kind, event.details["device"]) == ("silent", "radio00")
    back = presses(sent[0].replace(sender=""), 1, start_s=2e4)
    assert gist(events_of(monitor, back)) == [("notice", "back")]


@pytest.fixture(scope="module")
def tyres():
    """A model of four crystal sensors that differ only in carrier, and their later bursts."""
    hardware = [Hardware(carrier_ppm=hz / 433.92) for hz in TYRES_HZ]
    fleet = Fleet("fsk", hardware=hardware, carrier_drift_ppm=0, flaw_drift=0)
    known = fleet.bursts(count=12)
    later = fleet.bursts(sessions=[1], count=12)
    model = train(shaken(known, np.random.default_rng(1)))
    return model, [later[later.device == name] for name in fleet.names]


def shaken(bursts, rng, slide_hz=0.0):
    """Real ones are steady to about 100 Hz."""
    moved = rng.normal(slide_hz, 100, len(bursts))
    return bursts.replace(center_frequency=bursts.center_frequency + moved)


@pytest.mark.parametrize("joins", [None, (2, 3), (0, 1), (3, 0)])
def test_a_second_radio_within_the_tolerance_draws_a_second_track(tyres, joins, rng):
    model, sent = tyres
    parts = [
        presses(own.replace(sender=own.device), 90, repeats=1, start_s=at)
        for at, own in enumerate(sent)
    ]
    if joins:
        false = sent[joins[0]].replace(sender=model.devices[joins[1]])
        parts.append(presses(false, 70, repeats=1, start_s=1230))
    air = in_order(*parts)
    warming_hz = 800 * np.sin(air.position / 250e3 / 5000)
    events = events_of(Monitor(model), shaken(air, rng, warming_hz))
    alarms = [each.details for each in events if each.event == "alarm"]
    assert [each["device"] for each in alarms] == ([model.devices[joins[1]]] if joins else [])
    assert all(each["stream_s"] > 1200 for each in alarms)


def test_heavy_tails_and_a_steep_curve_make_no_second_track(rng):
    times_s = np.arange(32.0)
    for _ in range(100):
        values = rng.standard_t(2, 32) + rng.normal(0, 30) * np.sin(times_s / 20)
        assert two_tracks(times_s, values, np.ones(32))[0] < 10


def test_one_jump_and_two_stray_points_make_no_second_track(rng):
    times_s = np.arange(32.0)
    for jump in range(8, 28):
        values = rng.normal(0, 1, 32) + 20 * (times_s >= jump)
        values[[1, 5]] += 20
        assert two_tracks(times_s, values, np.ones(32))[0] < 20
        values[1:jump:2] = values[-1] + rng.normal(0, 1, jump // 2)
        values[jump::2] -= 20
        assert two_tracks(times_s, values, np.ones(32))[0] > 20


@pytest.mark.parametrize("labelled", [False, True])
def test_a_real_remote_whose_clock_drifts_raises_no_alarm(real_data, labelled):
    model = train(real_data / "sensors/household/train")
    bursts = dataset.load(real_data / "sensors/household/test", front_end=model.front_end)
    bursts = bursts[bursts.device == "remote"]
    minutes = np.unique(bursts.file, return_inverse=True)[1]
    bursts = bursts.replace(position=bursts.position + 60 * 250_000 * minutes)
    events = events_of(Monitor(model), bursts.replace(sender="remote" * labelled))
    assert not [each for each in events if each.event == "alarm"]


@pytest.mark.parametrize(("lag_s", "ppm", "alarms"), [(0.02, 0, 0), (5, 0, 1), (0.02, -40, 1)])
def test_another_kind_among_a_devices_repeats_and_on_its_carrier_is_no_stranger(lag_s, ppm, alarms):
    """So it goes with broken repeats, once interference has been enrolled as a kind."""

    def sent(signal, session, **flaws):
        fleet = Fleet(signal, hardware=[Hardware(**flaws)], carrier_drift_ppm=0)
        return fleet.bursts(sessions=[session], count=9).replace(device=signal, sender="")

    model = train(Bursts.concatenate([sent("ook", 0), sent("fsk", 0, carrier_ppm=150)]))
    own = presses(sent("ook", 1), 3)
    end_s = (own.position[2] + own.length[2]) / 250e3
    odd = presses(sent("fsk", 1, carrier_ppm=ppm, clock_ppm=2e4), 3, start_s=end_s + lag_s)
    assert {each.verdict for each in model.identify(odd)} == {"unknown"}
    assert gist(events_of(Monitor(model), in_order(own, odd))) == [("alarm", "unknown")] * alarms


def test_every_strangers_alarm_can_be_ignored_however_many_there_are(sensor_model, monkeypatch):
    monkeypatch.setattr(presence, "_LISTED", 1)
    monkeypatch.setattr(presence, "_MOST_ALARMING", 3)
    fleet = Fleet(
        "fsk", hardware=[Hardware(carrier_ppm=100 * at) for at in range(-2, 3)], deviation_hz=10e3
    )
    sent = [fleet.bursts(count=3, devices=[at]).replace(sender="") for at in range(5)]
    monitor = Monitor(sensor_model)
    events = events_of(monitor, in_order(*(presses(b, 1, start_s=at) for at, b in enumerate(sent))))
    assert gist(events).count(("alarm", "unknown")) == 5
    assert [name for _, name in monitor.alarms.standing] == list(monitor.census.strangers)
    assert len(monitor.census.strangers) == 3


def test_a_clocked_device_is_missed_though_no_watch_has_heard_it(sent):
    by_hand = [presses(sent[1], 1, start_s=start_s) for start_s in (10, 12, 14.02, 16.05, 18)]
    enrolled = Bursts.concatenate([presses(sent[0], 5), *by_hand])
    model = train(enrolled.replace(transmission=1 + np.arange(30) // 3))
    monitor = Monitor(model)
    assert not [*monitor.advance(0), *monitor.advance(590)]
    assert [(e.kind, e.details["device"]) for e in monitor.advance(610)] == [("silent", "radio00")]

    elsewhere = Monitor(model)
    elsewhere.presence.out_of_band = {"radio00"}
    assert not [*elsewhere.advance(0), *elsewhere.advance(610)]


def test_a_decoder_leaves_a_device_guarded_that_was_enrolled_without_one():
    house = Household().with_clone("porch")
    model = train(house.bursts(count=18, devices=["porch"]))
    own, clone = (
        house.bursts(sessions=[1], count=48, devices=[name]) for name in ("porch", "clone-of-porch")
    )
    minutes = np.r_[2 * (np.arange(48) // 3), 2 * (np.arange(48) // 3) + 21]
    air = Bursts.concatenate([own, clone]).replace(sender="Make-7", file="air")
    air = in_order(air.replace(position=air.position + minutes * 60 * air.sample_rate))
    events = events_of(Monitor(model, verify=True), air)
    alarms = [each.details for each in events if each.event == "alarm"]
    assert [(each["device"], each["stream_s"] > 21 * 60) for each in alarms] == [("porch", True)]


def test_a_new_id_is_noticed_though_it_once_goes_unread(sensor_model, sent):
    bursts = presses(sent[1], 10)
    senders = np.repeat(["radio01"] * 3 + ["Make 42", ""] + ["Make 42"] * 5, 3)
    events = events_of(Monitor(sensor_model, verify=True), bursts.replace(sender=senders))
    assert gist(events) == [("notice", "new_id")]
