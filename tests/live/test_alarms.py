import numpy as np
import pytest

from rfprint import dataset, live
from rfprint.bursts import Bursts
from rfprint.live import Event, Monitor

NEIGHBOUR, CLONE = 4, 5


@pytest.fixture(scope="module")
def sent(wifi):
    """Each radio's bursts on a day that the model has not seen."""
    return [wifi.bursts(sessions=[7], count=80, devices=[index]) for index in range(len(wifi))]


def on_air(sent, order, *, period_s=0.02, start_s=0.0):
    """The radios' bursts in this order, each radio's used in turn."""
    used = [0] * len(sent)
    parts = []
    for radio in order:
        parts.append(sent[radio][used[radio] % len(sent[radio])])
        used[radio] += 1
    bursts = Bursts.concatenate(parts)
    times_s = start_s + period_s * np.arange(len(bursts))
    return bursts.replace(position=np.round(times_s * bursts.sample_rate), file="air")


def events_of(monitor, bursts):
    reports = [each for i in range(0, len(bursts), 50) for each in monitor.push(bursts[i : i + 50])]
    return [each for each in reports + monitor.flush() if isinstance(each, Event)]


@pytest.mark.parametrize("verify", [False, True])
@pytest.mark.parametrize(
    "later", [[0, 1, 2, 3, CLONE], [CLONE, 1, 2, 3], [0, 0, 0, 0, 0, 0, CLONE]]
)
def test_a_clone_raises_one_alarm_within_20_frames(wifi_model, sent, later, verify):
    order = [0, 1, 2, 3, NEIGHBOUR] * 40 + later * 40
    bursts = on_air(sent, order)
    monitor = Monitor(wifi_model, verify=verify)
    (alarm,) = events_of(monitor, bursts)
    assert (alarm.event, alarm.kind, alarm.details["device"]) == ("alarm", "mismatch", "radio00")
    intrusions = bursts.position[np.array(order) == CLONE]
    assert 3 <= (intrusions <= alarm.details["start"]).sum() <= 20
    assert list(monitor.neighbours) == [sent[NEIGHBOUR].sender[0]]


def test_an_alarm_clears_and_can_be_raised_again(wifi_model, sent):
    monitor = Monitor(wifi_model)
    first = events_of(monitor, on_air(sent, [0, CLONE] * 20))
    assert not monitor.advance(300)
    cleared = monitor.advance(700)
    again = events_of(monitor, on_air(sent, [0, CLONE] * 20, start_s=700))
    assert [event.event for event in first + cleared + again] == ["alarm", "cleared", "alarm"]


def test_a_stranger_without_an_address_alarms_but_a_neighbours_acks_do_not(wifi_model, sent):
    mute = [*sent, sent[NEIGHBOUR][::-1].replace(sender="")]
    assert not events_of(Monitor(wifi_model), on_air(mute, [0, 1, NEIGHBOUR, -1] * 40))
    (alarm,) = events_of(Monitor(wifi_model), on_air(mute, [0, 1, -1] * 40))
    assert (alarm.event, alarm.kind) == ("alarm", "unknown")


def test_devices_that_shift_together_are_put_down_to_the_receiver(wifi_model, sent):
    bursts = on_air(sent, [0, 1, 2, 3] * 60)
    retuned = bursts.center_frequency + 150e3 * (np.arange(len(bursts)) >= 100)
    (event,) = events_of(Monitor(wifi_model), bursts.replace(center_frequency=retuned))
    assert (event.event, event.kind, len(event.details["devices"])) == ("health", "receiver", 4)
    alone = np.where(bursts.device == "radio02", retuned, bursts.center_frequency)
    (event,) = events_of(Monitor(wifi_model), bursts.replace(center_frequency=alone))
    assert (event.event, event.details["device"]) == ("alarm", "radio02")


def test_a_lasting_rise_in_poor_is_news_and_a_brief_one_is_not(wifi_model, sent):
    faint = [*sent, sent[0].replace(snr_db=0.0)]
    assert not events_of(Monitor(wifi_model), on_air(faint, [0] * 30 + [-1] * 8 + [0] * 30))
    events = events_of(Monitor(wifi_model), on_air(faint, [-1] * 60 + [0] * 70))
    assert [event.kind for event in events] == ["poor", "recovered"]


def test_repeats_within_one_transmission_are_one_piece_of_evidence(sensors, sensor_model):
    cut = {"count": 30, "front_end": sensor_model.front_end}
    wrong = [sensors.bursts(sessions=[7], devices=[1], **cut).replace(sender="radio00")]
    assert {each.verdict for each in sensor_model.verify(wrong[0])} == {"mismatch"}
    back_to_back_s = 0.01 + wrong[0].length.max() / 250e3
    assert not events_of(Monitor(sensor_model), on_air(wrong, [0] * 30, period_s=back_to_back_s))
    events = events_of(Monitor(sensor_model), on_air(wrong, [0] * 30, period_s=30))
    assert [event.event for event in events] == ["alarm"]


def test_saved_bursts_can_be_enrolled_and_stop_at_the_limit(wifi, wifi_model, tmp_path):
    capture = wifi.record_shared(wifi.turns([0, CLONE], count=12), session=7).capture
    full = live.watch(wifi_model, capture, save=tmp_path, save_limit_bytes=1000)
    kinds = [each.kind for each in full if isinstance(each, Event)]
    assert kinds == ["not_saved", "mismatch", "ended"]
    assert not list(tmp_path.iterdir())

    list(live.watch(wifi_model, capture, save=tmp_path))
    saved = dataset.load(tmp_path)
    (name,) = set(saved.device)
    assert name.startswith("posing-as-radio00-")
    wifi_model.save(tmp_path / "model")
    taught = type(wifi_model).load(tmp_path / "model")
    taught.enroll(saved)
    named = [each.best for each in taught.identify(dataset.find_bursts(capture))]
    assert named == ["radio00", name] * 12
