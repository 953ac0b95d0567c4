import json
import signal as signals
import socket
import struct
import subprocess
import sys
import threading
from collections import Counter

import numpy as np
import pytest
from typer.testing import CliRunner

import rfprint
from benchmarks.accuracy_survey import crowded, emitter_numbers, grouped_rightly, phones, sureness
from rfprint import RfprintError, io
from rfprint.cli import app
from rfprint.emitters import find_emitters, measuring
from rfprint.simulation import Fleet
from rfprint.simulation.household import Household


def run(*arguments, status=0):
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def senders_of(recording, found):
    """Who truly sent each emitter's bursts."""
    bursts, truth = found.columns, recording.truth
    late = bursts.position[:, None] - [each.start for each in truth]
    off = bursts.carrier_hz[:, None] - [each.carrier_hz for each in truth]
    names = np.array([each.device for each in truth])[np.hypot(late, off).argmin(1)]
    return [Counter(names[each.rows].tolist()) for each in found.emitters]


@pytest.fixture(scope="module")
def house():
    fleet = Household(seed=3)
    return fleet.record_shared(fleet.turns(count=12))


@pytest.fixture(scope="module")
def heard(house):
    return rfprint.survey(house.capture)


def test_a_household_is_listed_with_its_carriers_and_periods(house, heard):
    sent = Counter(each.device for each in house.truth)
    assert senders_of(house, heard) == [{name: count} for name, count in sent.items()]
    carriers_hz = {each.device: each.carrier_hz for each in house.truth}
    assert [each.carrier_hz for each in heard.emitters] == pytest.approx(
        list(carriers_hz.values()), abs=3e3
    )
    periods_s = [each.period_s for each in heard.emitters]
    assert periods_s == pytest.approx([1.3, 1.7, 1.9, 1.1], abs=0.01)
    assert all(each.sure for each in heard.emitters)
    assert len({each.kind for each in heard.emitters}) == 3


def test_batches_do_not_change_the_groups(house, heard, monkeypatch):
    monkeypatch.setattr(measuring, "_BATCH_BURSTS", 5)
    again = rfprint.survey(heard.bursts())
    assert emitter_numbers(again).tolist() == emitter_numbers(heard).tolist()


@pytest.mark.parametrize("signal", ["wifi", "ble", "ook", "fsk", "bpsk"])
def test_radios_of_one_model_are_told_apart_in_every_family(signal):
    fleet = Fleet(signal, devices=3, seed=5).with_clone(0)
    recording = fleet.record_shared(fleet.turns(count=12))
    found = rfprint.survey(recording.capture, signal=signal)
    assert senders_of(recording, found) == [{name: 12} for name in fleet.names]
    shared = [(each["kind"], each["emitters"], each["senders"]) for each in found.findings]
    clone = "several_radios", ["emitter01", "emitter04"], [fleet[0].address]
    assert shared == ([clone] if found.emitters[0].senders else [])


def test_one_radio_behind_two_addresses_and_on_two_days_is_one_emitter():
    bursts = Fleet("wifi", devices=3, seed=2).bursts(sessions=2, count=16)
    second = (bursts.device == "radio01") & (np.arange(len(bursts)) % 2 == 1)
    found = rfprint.survey(bursts.replace(sender=np.where(second, "other", bursts.sender)))
    assert grouped_rightly(bursts.device, emitter_numbers(found)) == len(bursts)
    (finding,) = found.findings
    assert (finding["kind"], finding["emitters"]) == ("several_addresses", ["emitter02"])


def test_an_emitter_heard_once_is_listed_as_unsure(tmp_path):
    fleet = Household(seed=1)
    turns = [*fleet.turns(["porch"], count=9), (1.0, "power-meter")]
    found = rfprint.survey(fleet.record_shared(turns).capture)
    found.write(tmp_path / "all.h5")
    again = "survey", tmp_path / "all.h5", "-o", tmp_path / "again.h5"
    assert "1 unsure emitter" in run(*again).stdout
    assert "unsure emitter" not in run(*again, "--drop", "unsure").stdout
    _, once = found.to_dict()["emitters"]
    assert (once["sure"], once["doubt"], once["period_s"]) == (False, "heard once", None)
    assert once["members"][0]["start"] == pytest.approx(500_000, abs=50)


def test_a_wake_up_tone_belongs_to_the_packets_that_follow_it():
    fleet = Household(seed=1)
    recording = fleet.record_shared(fleet.turns(["doorbell"], count=9))
    samples, square = recording.samples, np.arange(40_000) // 500 % 2
    for first in recording.truth[::3]:
        tone = 0.1 * square * np.exp(2j * np.pi * first.carrier_hz / 500e3 * np.arange(40_000))
        samples[round(first.start) - 70_000 :][:40_000] += tone
    found = rfprint.survey(io.Capture.from_samples(samples, sample_rate=500e3))
    assert [len(each.rows) for each in found.emitters] == [12]


def test_noise_holds_no_emitter(tmp_path, rng):
    path = tmp_path / "noise_250k.cf32"
    rng.normal(0, 0.01, 400_000).astype(np.float32).tofile(path)
    result = run("survey", path, "--json", "--plot", tmp_path / "none.png")
    assert json.loads(result.stdout)["emitters"] == []
    assert "no emitter" in run("survey", path, "-o", tmp_path / "none.h5", status=2).stderr


def test_emitters_are_renamed_merged_and_dropped(heard, tmp_path):
    heard.write(tmp_path / "all.h5")
    edits = "--name emitter01=inside --name emitter02=inside --drop emitter03"
    run("survey", tmp_path / "all.h5", *edits.split(), "-o", tmp_path / "mine.h5")
    first, second, _, last = (len(each.rows) for each in heard.emitters)
    mine = rfprint.load(tmp_path / "mine.h5")
    assert Counter(mine.device) == {"inside": first + second, "emitter04": last}
    assert set(heard.bursts(names={"emitter03": "bell"}, drop=["unnamed"]).device) == {"bell"}
    with pytest.raises(RfprintError, match="emitter09"):
        heard.bursts(drop=["emitter09"])


def test_a_survey_trains_a_model_that_raises_one_alarm_for_a_copy(heard):
    model = rfprint.train(heard.bursts())
    for fleet, alarms in ((Household(seed=3), 0), (Household(seed=3).with_clone("porch"), 1)):
        later = fleet.record_shared(fleet.turns(count=18), session=2)
        events = [getattr(each, "event", None) for each in rfprint.watch(model, later.capture)]
        assert events.count("alarm") == alarms


def test_it_listens_to_a_dongle_for_so_many_seconds():
    fleet = Household(sample_rate=1e6)
    house = fleet.record_shared(fleet.turns(count=6))
    stored = io.encode(2 * house.capture.read(0, 3_000_000), "cu8").tobytes()

    def serve(server):
        with server.accept()[0] as client:
            client.sendall(b"RTL0" + struct.pack(">II", 5, 29) + stored)
            while client.recv(100):
                pass

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, args=[server], daemon=True).start()
        address = f"rtl_tcp://127.0.0.1:{server.getsockname()[1]}"
        assert "--seconds" in run("survey", address, status=2).stderr
        found = rfprint.survey(address, seconds=2.75, rate="1M", frequency="433.92M")
    assert [len(each) for each in senders_of(house, found)] == [1] * 4
    assert len(found.columns) == sum(each.start < 2_750_000 for each in house.truth)


@pytest.mark.parametrize("number", [signals.SIGINT, signals.SIGTERM])
def test_a_signal_ends_the_listening_and_what_was_heard_is_saved(house, tmp_path, number):
    stored = io.encode(2 * house.samples, "cu8").tobytes()
    command = "-m rfprint survey - --format cu8 --rate 500k --json -o heard.h5"
    with subprocess.Popen(
        [sys.executable, *command.split()],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=tmp_path,
    ) as process:
        # The pipe stays open, and has just taken more than it holds, so the survey is at work.
        process.stdin.write(3 * stored)
        process.stdin.flush()
        process.send_signal(number)
        found = json.loads(process.stdout.read())
        assert process.wait() == 0
    assert found["bursts"] >= 2 * len(house.truth)
    assert len(rfprint.load(tmp_path / "heard.h5")) == found["bursts"]


def test_the_real_household_on_one_band(real_data):
    assert crowded("train", seed=0)[0] >= 0.9


def test_real_bluetooth_addresses_and_radios(real_data):
    folder = real_data / "ble" / "packets"
    found = rfprint.survey([folder / "train.npz", folder / "test.npz"])
    devices = np.concatenate(
        [np.load(folder / f"{part}.npz")["device"] for part in ("train", "test")]
    )
    who = {each.name: Counter(devices[each.rows]).most_common(1)[0][0] for each in found.emitters}
    shown = {each["kind"]: [who[name] for name in each["emitters"]] for each in found.findings}
    assert shown == {
        "several_addresses": ["tel-samsung"],
        "several_radios": ["raspi", "smartmotion-2"],
    }


def test_bursts_in_memory_are_grouped_as_a_survey_groups_them(house, heard):
    emitters = find_emitters(rfprint.dataset.find_bursts(house.capture))
    assert [each.rows.tolist() for each in emitters] == [e.rows.tolist() for e in heard.emitters]


def test_phones_are_followed_through_their_private_addresses():
    bursts = phones(12)
    emitters = find_emitters(bursts)
    assert [len(set(bursts.device[each.rows])) for each in emitters] == [1] * 10


def test_each_access_point_is_one_emitter_under_its_bssids():
    bursts = Fleet("wifi", devices=4, bssids=3, frame_type="beacon").bursts(count=12)
    emitters = find_emitters(bursts)
    assert [(len(each.senders), each.sure) for each in emitters] == [(3, True)] * 4


def test_the_bssids_of_a_real_access_point_are_one_radio(real_data):
    air = rfprint.load(real_data / "wifi" / "air", rate=20e6, labelled=False)
    own = air[air.sender == "e8:de:27:90:6e:42"][:12]
    bssids = np.array(["e8:de:27:90:6e:42", "ea:de:27:90:6e:43", "06:aa:bb:cc:dd:ee"])
    [emitter] = find_emitters(own.replace(sender=bssids[np.arange(len(own)) % 3]))
    assert sorted(emitter.senders) == sorted(bssids)


@pytest.mark.parametrize("name", ["hard", "household"])
def test_real_sensors_are_sure_only_where_that_is_right(real_data, name):
    bursts = rfprint.load(real_data / "sensors" / name / "train")
    wrong, found = sureness(bursts.device, find_emitters(bursts))
    assert wrong == 0
    assert found >= len(set(bursts.device) - {"acurite-a", "acurite-b"})
