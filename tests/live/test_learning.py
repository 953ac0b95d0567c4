"""Listing emitters, naming them, and the other changes that an owner makes to a model."""

import json
import re
import threading
from urllib.parse import urlencode

import numpy as np
import pytest

from rfprint import Model, RfprintError, live
from rfprint.bursts import Bursts
from rfprint.io import write_sigmf
from rfprint.io.blocks import Block
from rfprint.io.feed import Feed
from rfprint.io.sources import Source
from rfprint.live.learning import catalogue
from rfprint.live.state import database as state
from rfprint.live.state.samples import packed, read_samples, unpacked
from rfprint.model import train
from rfprint.simulation.air import Air
from rfprint.simulation.household import Household
from rfprint.surveying import survey
from tests.live.air import events_in, eventually
from tests.live.test_page import TOKEN, fetch
from tests.live.test_state import overview, rfprint

HOUSE = Household().with_clone("porch")
LINKS = {name: HOUSE.link(name) for name in HOUSE.names}
OWN = ("porch", "attic", "doorbell", "power-meter")
RATE, CENTER_HZ = 500e3, 433.92e6


def turns(air, names, rounds):
    seconds = []
    for name in list(names) * rounds:
        air.send(LINKS[name], air.now_s + 0.1)
        seconds.append(air.take(0.6))
    return np.concatenate(seconds)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path, samples = tmp_path_factory.mktemp("air") / "air", turns(Air(RATE), OWN, 6)
    return write_sigmf(path, samples, sample_rate=RATE, center_frequency=CENTER_HZ)


def called(emitters, name):
    return min(emitters, key=lambda each: abs(each["carrier_hz"] - LINKS[name].carrier_hz))["name"]


class Owner:
    """A running watch, its air, and its page's forms as a browser without scripts sends them."""

    def __init__(self, folder, **options):
        self.model, self.events = folder / "model", []
        self._air = Air(RATE, seed=1, first_packet=300)  # so that none repeats an enrolled one
        self._feed = Feed(lambda feed: feed.closed.wait(), sample_rate=RATE)
        self._put(turns(self._air, OWN[:1], 1))
        self._put(self._air.take(8.5))  # for the first look
        source = Source("air", RATE, self._feed)
        self.watch = live.watch(self.model, source, state=folder / "state", serve=0, **options)
        self._thread = threading.Thread(target=self.events.extend, args=[self.watch], daemon=True)
        self._thread.start()
        self.headers = {"Authorization": f"Bearer {TOKEN}"}
        self._key = None

    def _put(self, samples):
        self._feed.put(Block(samples, self._feed.position, np.nan, CENTER_HZ))
        self._feed.position += len(samples)

    def hear(self, names, rounds):
        self._put(turns(self._air, names, rounds))

    def get(self, path="/"):
        return fetch(self.watch.outlets.url, path, **self.headers)[1]

    def status(self):
        return json.loads(self.get("/status.json"))

    def emitter(self, name, times):
        def found():
            heard = [e for e in self.status()["emitters"] if (e["transmissions"] or 0) >= times]
            return [e for e in heard if abs(e["carrier_hz"] - LINKS[name].carrier_hz) < 5e3]

        return eventually(found, 240)[0]["name"]

    def post(self, action, name, **more):
        self._key = self._key or re.search('name="key" value="(.+?)"', self.get())[1]
        form = urlencode({"key": self._key, "action": action, "name": name, **more})
        return fetch(self.watch.outlets.url, "/act", form, **self.headers)[0]

    def devices(self):
        return [each["name"] for each in self.status()["devices"]]

    def end(self):
        self.watch.stop()
        self._thread.join(60)


@pytest.fixture
def owner(tmp_path):
    made = []
    yield lambda **options: made.append(Owner(tmp_path, **options)) or made[-1]
    for each in made:
        each.end()


def test_learning_lists_the_surveys_emitters_and_the_shell_names_them(recording, tmp_path):
    model, path = tmp_path / "model", tmp_path / "state"
    lines = rfprint("watch", model, recording, "--learn", "--state", path, "--json").splitlines()
    *news, ended = map(json.loads, lines)
    assert ({each["kind"] for each in news}, ended["kind"]) == ({"new_emitter"}, "ended")
    surveyed = [each.carrier_hz for each in survey(recording).emitters]
    assert sorted(each["carrier_hz"] for each in news) == pytest.approx(sorted(surveyed), abs=500)
    assert (len(news), model.exists()) == (4, False)
    assert news[0]["sender"] in rfprint("history", path, "--last", 0)

    emitters = overview(path).emitters
    assert [each["period_s"] for each in emitters] == pytest.approx([2.4] * 4, abs=0.01)
    naming = "enroll", model, "--from-state", path, "--name"
    rfprint(*naming, "emitter99=shed", status=2)
    rfprint(*naming, f"{called(emitters, 'porch')}=porch")
    rfprint(
        *naming,
        f"{called(emitters, 'doorbell')}=hall",
        "--name",
        f"{called(emitters, 'power-meter')}=hall",
    )
    assert Model.load(model).devices == ["hall", "porch"]
    again = events_in(live.watch(model, recording, learn=True, state=path))
    assert [each.kind for each in again] == ["ended"]
    assert [each["name"] for each in overview(path).emitters] == [called(emitters, "attic")]
    assert [each["bursts"] for each in overview(path).devices] == [36, 18]


def test_without_learn_a_stranger_is_an_alarm_that_naming_ends(recording, tmp_path):
    train(HOUSE.bursts(sessions=[1], count=12, devices=OWN[:3])).save(model := tmp_path / "model")
    alarm, _ = events_in(live.watch(model, recording, state=(path := tmp_path / "state")))
    rfprint("enroll", model, "--from-state", path, "--name", f"{alarm.details['stranger']}=meter")
    events = events_in(live.watch(model, recording, state=path))
    assert [each.event for each in events] == ["cleared", "health"]
    assert not overview(path).emitters


def test_each_change_of_the_model_can_be_undone(owner):
    mine = owner(learn=True)
    mine.hear(["porch", "doorbell"], 6)
    porch, bell = mine.emitter("porch", 6), mine.emitter("doorbell", 6)
    assert mine.post("name", porch, device=" ") == 409
    assert (mine.post("name", porch, device="porch"), mine.devices()) == (303, ["porch"])
    assert (mine.post("undo", "naming porch"), mine.devices()) == (303, [])
    assert (mine.model.exists(), mine.emitter("porch", 6)) == (False, porch)

    assert mine.post("name", porch, device="porch") == 303
    before = mine.model.read_bytes()
    assert (mine.post("name", bell, device="porch"), mine.model.read_bytes()) == (200, before)
    assert mine.post("name", bell, device="porch", sure="yes") == 303
    assert (mine.devices(), mine.status()["emitters"]) == (["porch"], [])
    assert (mine.post("undo", "naming porch"), mine.model.read_bytes()) == (303, before)
    assert mine.emitter("doorbell", 6) == bell

    for action, ignored in (("ignore", True), ("heed", False)):
        assert (mine.post(action, bell), mine.status()["emitters"][0]["ignored"]) == (303, ignored)
    assert (mine.post("forget", "porch"), mine.devices()) == (200, ["porch"])
    assert (mine.post("forget", "porch", sure="yes"), mine.devices()) == (303, [])
    assert (mine.post("undo", "forgetting porch"), mine.devices()) == (303, ["porch"])

    assert mine.post("name", bell, device="bell") == 303
    rfprint("forget", mine.model, "porch")
    assert mine.post("undo", "naming bell") == 409


def test_a_radio_that_poses_is_trusted_only_by_an_owner_who_is_sure(owner, tmp_path):
    train(HOUSE.bursts(count=18, devices=["porch"])).save(tmp_path / "model")
    mine = owner(learn=True)
    mine.hear(["clone-of-porch"], 8)
    clone, before = mine.emitter("clone-of-porch", 6), mine.model.read_bytes()
    assert mine.status()["emitters"][0]["posing_as"] == "porch"
    assert "I replaced this device" in mine.get()
    asked = [("name", clone), ("ignore", clone), ("replace", "porch")]
    assert [mine.post(*each, device="shed") for each in asked] == [200] * 3
    eventually(lambda: overview(tmp_path / "state").emitters)
    rfprint(
        "enroll", mine.model, "--from-state", tmp_path / "state", "--name", f"{clone}=a", status=2
    )
    assert (mine.model.read_bytes(), len(mine.status()["alarms"])) == (before, 1)

    assert mine.post("replace", "porch", sure="yes") == 303
    bursts = mine.status()["bursts"]
    mine.hear(["clone-of-porch"], 6)
    eventually(lambda: mine.status()["bursts"] >= bursts + 18)
    assert mine.status()["alarms"] == []
    mine.hear(["porch"], 8)
    eventually(lambda: mine.status()["alarms"])


def test_a_clone_that_was_heard_before_its_victim_was_named_is_not_offered(owner):
    mine = owner(learn=True)
    mine.hear(["porch", "clone-of-porch"], 8)

    def both():
        heard = [e for e in mine.status()["emitters"] if (e["transmissions"] or 0) >= 8]
        return len(heard) == 2 and [each["name"] for each in heard]

    porch, clone = eventually(both, 240)
    assert mine.post("name", porch, device="porch") == 303
    assert (mine.post("name", clone, device="shed"), mine.devices()) == (200, ["porch"])


@pytest.mark.parametrize("token", ["", TOKEN])
def test_without_learn_only_a_page_with_a_token_changes_the_model(
    owner, tmp_path, monkeypatch, token
):
    monkeypatch.setenv("RFPRINT_SERVE_TOKEN", token)
    train(HOUSE.bursts(count=12, devices=["porch"])).save(tmp_path / "model")
    mine = owner()
    mine.hear(["doorbell"], 5)
    bell = mine.emitter("doorbell", 5)
    assert (f"--name {bell}=NAME" in mine.get()) == (not token)
    assert mine.post("name", bell, device="bell") == (303 if token else 403)
    assert Model.load(mine.model).devices == ["bell"] * bool(token) + ["porch"]
    assert len(mine.status()["alarms"]) == (not token)


def test_the_emitters_and_their_samples_are_bounded(recording, tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "MOST_EMITTERS", 3)
    monkeypatch.setattr(catalogue, "MOST_BYTES", 3_000_000)
    list(live.watch(tmp_path / "model", recording, learn=True, state=tmp_path / "state"))
    with state.opened(tmp_path / "state") as database:
        kept = read_samples(database)
    assert len(kept) == len(overview(tmp_path / "state").emitters) == 3
    assert sum(each.bursts.samples.nbytes for own in kept.values() for each in own) <= 3_000_000


def test_stored_bursts_come_back_whole_and_damaged_ones_are_refused(recording, tmp_path):
    measured = np.array([(1.5,), (2.5,)], [("gain_db", "<f4")])
    bursts = HOUSE.bursts(count=2, devices=["porch"]).replace(sender=["ä", ""], measured=measured)
    for own in (bursts, Bursts.from_rows([np.ones(3)])):
        again = unpacked(packed(own))
        assert again.front_end == own.front_end
        np.testing.assert_equal(again.columns, own.columns)
        np.testing.assert_equal(again.samples, own.compact().samples)
    list(live.watch(tmp_path / "model", recording, learn=True, state=tmp_path / "state"))
    with state.opened(tmp_path / "state") as database, database:
        database.execute("UPDATE samples SET bursts = substr(bursts, 1, 900)")
    with pytest.raises(RfprintError, match="damaged"):
        live.enroll_emitters(None, tmp_path / "state", {"emitter01": "porch"})


@pytest.mark.parametrize(("action", "change"), [("forget", "forgetting"), ("replace", "replacing")])
def test_undoing_a_change_raises_the_alarm_that_it_cleared(owner, tmp_path, action, change):
    train(HOUSE.bursts(count=18, devices=["porch"])).save(tmp_path / "model")
    mine = owner(learn=True)
    mine.hear(["clone-of-porch"], 8)
    mine.emitter("clone-of-porch", 8)
    assert (mine.post(action, "porch", sure="yes"), mine.status()["alarms"]) == (303, [])
    assert mine.post("undo", f"{change} porch") == 303
    assert (mine.status()["state"], mine.status()["alarms"][0]["device"]) == ("alarm", "porch")
    assert [each["posing_as"] for each in mine.status()["emitters"]] == ["porch"]


def test_the_shell_replaces_a_device_and_another_model_changes_nothing(owner, tmp_path):
    train(HOUSE.bursts(count=18, devices=["porch"])).save(tmp_path / "model")
    mine = owner(learn=True)
    mine.hear(["clone-of-porch"], 8)
    clone, path = mine.emitter("clone-of-porch", 8), tmp_path / "state"
    eventually(lambda: [each for each in overview(path).emitters if each["kept"] >= 8])
    naming = "--from-state", path, "--name", f"{clone}=porch"
    rfprint("enroll", tmp_path / "mistyped", *naming, status=2)
    rfprint("enroll", mine.model, *naming, "--replace", "-o", tmp_path / "trial")
    rfprint("enroll", mine.model, *naming[:3], f"{clone}=shed", "--replace", status=2)
    mine.end()
    assert (len(overview(path).alarms), overview(path).emitters[0]["posing_as"]) == (1, "porch")

    rfprint("enroll", mine.model, *naming, "--replace")
    samples = turns(Air(RATE, seed=2, first_packet=600), ["clone-of-porch"], 6)
    air = write_sigmf(tmp_path / "air", samples, sample_rate=RATE, center_frequency=CENTER_HZ)
    events = events_in(live.watch(mine.model, air, state=path))
    assert [each.event for each in events] == ["cleared", "health"]


def test_a_model_that_goes_missing_takes_nothing_from_the_state(owner, recording, tmp_path):
    train(HOUSE.bursts(count=18, devices=["porch"])).save(tmp_path / "model")
    mine = owner(learn=True)
    mine.hear(["clone-of-porch"], 8)
    eventually(lambda: mine.status()["alarms"])
    mine.model.unlink()
    eventually(lambda: "model_refused" in mine.status()["faults"])
    mine.hear(["doorbell"], 6)
    assert mine.post("name", mine.emitter("doorbell", 6), device="bell") == 409
    mine.end()
    with pytest.raises(RfprintError, match="guards porch, but there is no"):
        live.watch(mine.model, recording, learn=True, state=tmp_path / "state")
    assert [each["device"] for each in overview(tmp_path / "state").alarms] == ["porch"]


def test_a_device_that_drifts_away_and_back_is_no_twin_of_itself():
    listing, model = (
        catalogue.Catalogue({}, {}, ()),
        train(HOUSE.bursts(count=6, devices=["porch"])),
    )
    named = catalogue.Entry("named", 0, at_s=50, times_s=[0, 5, 45, 50], device="porch")
    other = catalogue.Entry("other", 20, at_s=30, sure=True, fitted=["porch"])
    listing.entries = {"named": named, "other": other}
    assert not listing.is_listed(other, model)
    named.times_s.append(25)
    assert listing.is_listed(other, model)


def test_an_undo_that_leaves_a_device_forgotten_restores_nothing_of_it(owner, tmp_path):
    train(HOUSE.bursts(count=18, devices=["porch"])).save(tmp_path / "model")
    mine = owner(learn=True)
    mine.hear(["clone-of-porch", "doorbell"], 8)
    mine.emitter("clone-of-porch", 8)
    bell = mine.emitter("doorbell", 8)
    assert mine.post("forget", "porch", sure="yes") == 303
    assert mine.post("name", bell, device="porch") == 303
    assert (mine.post("undo", "naming porch"), mine.devices()) == (303, [])
    status = mine.status()
    assert (status["alarms"], [e for e in status["emitters"] if e["posing_as"]]) == ([], [])
