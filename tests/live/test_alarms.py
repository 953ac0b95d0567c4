import numpy as np
import pytest

from rfprint import dataset, live
from rfprint.live import Event, Monitor
from rfprint.model import Verdict, train
from rfprint.simulation import Fleet
from tests.live.air import events_in, events_of, gist, on_air

NEIGHBOUR, CLONE = 4, 5


@pytest.fixture(scope="module")
def sent(wifi):
    """Each radio's bursts on a day that the model has not seen."""
    return [wifi.bursts(sessions=[7], count=80, devices=[index]) for index in range(len(wifi))]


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
    assert 1 <= (intrusions <= alarm.details["start"]).sum() <= 20
    assert list(monitor.neighbours) == [sent[NEIGHBOUR].sender[0]]


def test_an_alarm_clears_and_can_be_raised_again(wifi_model, sent):
    monitor = Monitor(wifi_model)
    first = events_of(monitor, on_air(sent, [0, CLONE] * 20))
    assert not monitor.advance(300)
    cleared = monitor.advance(700)
    again = events_of(monitor, on_air(sent, [0, CLONE] * 20, start_s=700))
    assert [event.event for event in first + cleared + again] == ["alarm", "cleared", "alarm"]


def test_where_packets_bear_addresses_an_unreadable_one_is_no_alarm(wifi_model, sent):
    mute = [*sent, sent[NEIGHBOUR].replace(sender="")]
    assert not events_of(Monitor(wifi_model), on_air(mute, [0, 1, -1] * 40))


def test_an_enrolled_ssid_alarms_from_another_radio_but_not_from_a_new_address(wifi, sent):
    known = wifi.bursts(sessions=3, count=15, devices=range(4))
    model = train(known.replace(ssid=np.where(known.device == "radio01", "home", "")))
    own = sent[1].replace(ssid="home")
    radios = [own, own.replace(sender="02:00:00:00:00:01"), sent[NEIGHBOUR].replace(ssid="cafe")]
    assert not events_of(Monitor(model), on_air(radios, [0, 1, 2] * 20))
    twin = sent[NEIGHBOUR].replace(ssid="home")
    (alarm,) = events_of(Monitor(model), on_air([own, twin], [0, 1] * 20))
    assert (alarm.kind, alarm.details["ssid"]) == ("ssid", "home")
    assert alarm.details["sender"] == twin.sender[0]

    disguised = twin.replace(ssid="H\N{CYRILLIC SMALL LETTER O}me ")
    (alarm,) = events_of(Monitor(model), on_air([own, disguised], [0, 1] * 20))
    assert (alarm.kind, alarm.details["ssid"]) == ("ssid", "home")
    assert "spells the name 'H\\u043eme '" in alarm.message


def test_an_alarm_names_a_deauthentication_among_other_frames(wifi_model, sent):
    types = np.resize(["deauthentication", "data", "data"], len(sent[CLONE]))
    radios = [sent[0], sent[CLONE].replace(frame_type=types)]
    (alarm,) = events_of(Monitor(wifi_model), on_air(radios, [0, 1] * 20))
    assert alarm.details["frame_type"] == "deauthentication"
    assert "posing as radio00, in deauthentication frames" in alarm.message


def test_a_rotating_address_is_the_device_and_no_news():
    fleet = Fleet("ble", devices=3)
    model = train(fleet.bursts(sessions=3, count=15))
    later = fleet.bursts(sessions=[7], count=30, devices=[1])
    later = later.replace(sender=[f"4{at // 10}:11:22:33:44:55-random" for at in range(30)])
    monitor = Monitor(model, verify=True)
    assert not events_of(monitor, on_air([later], [0] * 30, period_s=60))
    assert monitor.devices["radio01"].bursts >= 25


def test_a_quiet_clone_is_reported_as_never_proven(wifi, wifi_model):
    quiet = wifi.bursts(sessions=[7], count=40, devices=[CLONE], snr_db=8).replace(snr_db=2.0)
    monitor = Monitor(wifi_model)
    events = [e for e in monitor.push(on_air([quiet], [0] * 21, period_s=5)) if type(e) is Event]
    assert gist(events) == [("notice", "unproven")]
    assert events[0].details["device"] == "radio00"


def test_frames_that_collide_raise_no_alarm(wifi, wifi_model):
    schedule = wifi.turns(range(4), count=25, period_s=1e-3)
    lags_s = np.linspace(0, 70e-6, 25)
    schedule += [(at + lag, NEIGHBOUR) for (at, _), lag in zip(schedule[::4], lags_s, strict=True)]
    reports = live.watch(wifi_model, wifi.record_shared(schedule, session=7).capture)
    assert [each.kind for each in reports if isinstance(each, Event)] == ["ended"]


@pytest.mark.parametrize(("second", "alarms"), [(0, 0), (4, 0), (30, 1)])
def test_one_frame_is_an_alarm_only_if_blatant_without_its_worst_estimate(
    wifi_model, sent, second, alarms
):
    def astray(cubic_q):
        measured = sent[1].measured.copy()
        measured["cubic_i"][5] += 0.5
        measured["cubic_q"][5] += cubic_q
        return on_air([sent[1].replace(measured=measured)], [0] * 10)

    at = [each.name for each in wifi_model.roster.features].index("legacy_psk_am_to_pm_percent")
    here, there = (wifi_model.verify(astray(by))[5].deviations[at] for by in (0, 0.01))
    bursts = astray(0.01 * (second - here) / (there - here))  # so many standard deviations out
    assert wifi_model.verify(bursts)[5].p_value < 1e-8
    told = ("alarm", "mismatch") if alarms else ("notice", "suspect")
    assert gist(events_of(Monitor(wifi_model), bursts)) == [told]


def test_of_real_advertisers_only_the_one_under_anothers_address_raises_an_alarm(real_data):
    model = train(real_data / "ble/packets/train.npz")
    rows = dataset.load(real_data / "ble/packets/test.npz", front_end=model.front_end)
    bursts = on_air([rows.replace(tabular=False)], [0] * len(rows))
    (alarm,) = [each for each in events_of(Monitor(model), bursts) if each.event == "alarm"]
    blamed = bursts[bursts.position == alarm.details["start"]]
    assert model.owner(blamed.sender[0]) == alarm.details["device"] != blamed.device[0]


def retuned(bursts, ppm):
    """As a receiver would hear them whose carriers read so much higher."""
    measured = bursts.measured.copy()
    measured["clock"] += 1e-6 * ppm
    moved = bursts.center_frequency * (1 + 1e-6 * ppm)
    return bursts.replace(center_frequency=moved, measured=measured)


def test_another_receivers_crystal_is_estimated_followed_or_stated(wifi_model, sent):
    bursts = on_air(sent, [0] * 30 + [0, 1, 2, 3] * 70, period_s=2)
    warming = np.linspace(25, 33, len(bursts))
    monitor = Monitor(wifi_model, verify=True)
    early = monitor.push(retuned(bursts, warming)[:30])
    assert {each.verdict for each in early if isinstance(each, Verdict)} == {"unproven"}
    events = events_of(monitor, retuned(bursts, warming)[30:], batch=4)
    assert set(gist(events)) == {("health", "receiver")}
    assert monitor.crystal.ppm == pytest.approx(33, abs=2)
    assert monitor.devices["radio01"].verdict == "match"
    stated = Monitor(wifi_model, verify=True, ppm=25).push(retuned(bursts[:30], 25))
    assert sum(each.verdict == "match" for each in stated) >= 27


def test_one_device_cannot_explain_itself_away_for_ever(wifi, wifi_model, sent):
    moved = retuned(on_air(sent, [0] * 80, period_s=15), 25)
    monitor = Monitor(wifi_model)
    events = [e for at in range(80) for e in monitor.push(moved[at]) + monitor.advance(15 * at)]
    (alarm,) = [each for each in events if type(each) is Event and each.event == "alarm"]
    assert alarm.details["stream_s"] > 800
    lone = train(wifi.bursts(sessions=3, count=15, devices=[0]))
    assert gist(events_of(Monitor(lone), moved[:5])) == [("alarm", "mismatch")]


def test_devices_that_shift_together_are_put_down_to_the_receiver(wifi_model, sent):
    bursts = on_air(sent, [0, 1, 2, 3] * 60)
    step = 40 * (np.arange(len(bursts)) >= 100)
    (event,) = events_of(Monitor(wifi_model), retuned(bursts, step))
    assert (event.event, event.kind, len(event.details["devices"])) == ("health", "receiver", 4)
    (event,) = events_of(Monitor(wifi_model), retuned(bursts, step * (bursts.device == "radio02")))
    assert (event.event, event.details["device"]) == ("alarm", "radio02")


def test_a_lasting_rise_in_poor_is_news_and_a_brief_one_is_not(wifi_model, sent):
    faint = [*sent, sent[0].replace(snr_db=0.0)]
    assert not events_of(Monitor(wifi_model), on_air(faint, [0] * 30 + [-1] * 8 + [0] * 30))
    events = events_of(Monitor(wifi_model), on_air(faint, [-1] * 60 + [0] * 70))
    assert [event.kind for event in events] == ["poor", "recovered"]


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


@pytest.mark.parametrize("retrained", [False, True])
def test_a_new_model_forgets_no_alarm_that_waits(wifi, wifi_model, sent, retrained, tmp_path):
    monitor = Monitor(wifi_model)
    assert not events_of(monitor, retuned(on_air(sent, [0] * 8), 25))  # it may be the receiver
    wifi_model.save(tmp_path / "model")
    same = type(wifi_model).load(tmp_path / "model")
    events = monitor.take(train(wifi.bursts(sessions=2, devices=range(4))) if retrained else same)
    assert gist(events + monitor.advance(1000))[:1] == [("alarm", "mismatch")]


def test_evidence_mounts_across_reloads(wifi_model, sent):
    bursts = on_air(sent, [0, 1, 2, 3] * 5 + [0, CLONE] * 20)
    (expected,) = events_of(Monitor(wifi_model), bursts, batch=1)
    monitor, events = Monitor(wifi_model), []
    for at in range(len(bursts)):
        reports = monitor.push(bursts[at]) + monitor.advance(bursts.position[at] / 20e6)
        events += events_in(reports + monitor.take(wifi_model))
    assert [each.details["start"] for each in events] == [expected.details["start"]]
