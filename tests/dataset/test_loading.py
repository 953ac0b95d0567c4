import dataclasses
import json
import logging

import numpy as np
import pytest

from rfprint import RfprintError, dataset, io
from rfprint.bursts import Bursts
from rfprint.dataset import reader

HOUR_S = 3600


def record(fleet, path, device, *, count=4, time_s=None, **options):
    samples = fleet.record(device, count=count).samples
    return io.write_sigmf(path, samples, sample_rate=20e6, time_s=time_s, **options)


def test_folders_as_people_keep_them(tmp_path, fleet, caplog):
    first, second = tmp_path / "küche [1]", tmp_path / "東 radio"
    record(fleet, first / "a", 0)
    record(fleet, first / "b", 0, count=3)
    second.mkdir()
    io.encode(fleet.record(1, count=5).samples, "cf32").tofile(second / "x_2412M_20000k.CF32")
    (first / "notes.txt").write_text("by the window\n")
    (first / "desk.jpg").write_bytes(b"\xff\xd8\xff" + bytes(100))
    (first / "._a.sigmf-data").write_bytes(bytes(64))
    (first / "loop").symlink_to(tmp_path)
    (first / "again.sigmf-meta").symlink_to(first / "a.sigmf-meta")
    (tmp_path / "README.md").write_text("two radios\n")
    record(fleet, tmp_path / ".trash" / "c", 2)
    with caplog.at_level(logging.INFO, "rfprint"):
        bursts = dataset.load(tmp_path)
    assert dataset.grouping(bursts) == {"küche [1]": {"default": 7}, "東 radio": {"default": 5}}
    assert bursts.signal == "wifi"
    assert "Signal: wifi" in caplog.text


def test_sessions_come_from_folders_or_from_times_an_hour_apart(tmp_path, fleet):
    record(fleet, tmp_path / "a" / "monday" / "deeper" / "x", 0, time_s=0)
    record(fleet, tmp_path / "a" / "tuesday" / "x", 0, time_s=60)
    for name, minutes in enumerate([0, 40, 80, 200]):
        record(fleet, tmp_path / "b" / str(name), 1, time_s=1e9 + 60 * minutes)
    record(fleet, tmp_path / "b" / "undated", 1)
    record(fleet, tmp_path / "c" / "x", 2, time_s=1e9 + 300)
    assert dataset.grouping(dataset.load(tmp_path)) == {
        "a": {"monday": 4, "tuesday": 4},
        "b": {"2001-09-09T01:46Z": 16, "2001-09-09T05:06Z": 4},
        "c": {"2001-09-09T01:46Z": 4},
    }


def test_a_device_that_returns_within_a_long_sitting_has_two_sessions():
    bursts = Bursts.from_rows(
        np.zeros((3, 1)), device=["a", "b", "a"], time_s=np.array([0, 0.75, 1.5]) * HOUR_S
    )
    first, between, again = dataset.assign_sessions(bursts).session
    assert first == between != again


def test_a_tables_columns_outrank_its_folder(tmp_path, fleet):
    rows = np.array([row[:380] for row in fleet.bursts(count=2, devices=[0, 1]).rows()])
    (tmp_path / "folder" / "day").mkdir(parents=True)
    np.savez(tmp_path / "folder/day/plain.npz", iq=rows, sample_rate=20e6)
    np.savez(tmp_path / "folder/own.npz", iq=rows, sample_rate=20e6, device=[*"xxyy"])
    bursts = dataset.load(tmp_path)
    expected = {"folder": {"day": 4}, "x": {"folder": 2}, "y": {"folder": 2}}
    assert dataset.grouping(bursts) == expected
    assert bursts.signal == "wifi"
    truth = fleet.link(0).carrier_hz
    assert bursts.carrier_hz[bursts.device == "x"] == pytest.approx(truth, abs=3e3)


@pytest.mark.parametrize("keys", [("iq", "device"), ("X", "y"), ("X", "Y")])
def test_labelled_tables_in_folders_are_sessions(tmp_path, fleet, keys):
    rows = np.array([row[:380] for row in fleet.bursts(count=3, devices=[0, 1]).rows()])
    labels = np.repeat([0, 1], 3)
    for day in "day1", "day2":
        (tmp_path / day).mkdir()
        stored = rows, np.eye(2)[labels] if keys[1] == "Y" else labels
        np.savez(tmp_path / day / "a.npz", **dict(zip(keys, stored, strict=True)))
    days = {"day1": 3, "day2": 3}
    assert dataset.grouping(dataset.load(tmp_path, rate=20e6)) == {"0": days, "1": days}


def test_a_busy_channel_labels_itself_but_is_no_devices_folder(tmp_path, fleet):
    fleet.record_shared(fleet.turns(count=3)).write(tmp_path / "hall" / "busy")
    by_sender = dataset.grouping(dataset.load(tmp_path, label_by="sender"))
    assert by_sender == {radio.address: {"hall": 3} for radio in fleet}
    with pytest.raises(RfprintError, match=r"hall.*3 senders.*label_by='sender'") as refusal:
        dataset.load(tmp_path)
    assert all(radio.address in str(refusal.value) for radio in fleet)


def test_annotations_label_what_the_detector_finds_and_never_reach_a_scan(tmp_path, fleet):
    recording = fleet.record_shared(fleet.turns(count=2))
    path = recording.write(tmp_path / "busy")
    bursts = dataset.load(path)
    assert bursts.device.tolist() == [sent.device for sent in recording.truth]
    assert bursts.sender.tolist() == [sent.sender for sent in recording.truth]
    assert set(Bursts.concatenate(list(dataset.scan(path))).device) == {""}


def test_annotations_are_the_bursts_where_nothing_parts_them(tmp_path, rng):
    samples = np.exp(1j * np.cumsum(rng.choice([-0.5, 0.5], 8000))).astype(np.complex64)
    notes = [io.Annotation(200 * index, 200, "ab"[index % 2]) for index in range(40)]
    path = io.write_sigmf(tmp_path / "cut", samples, sample_rate=1e6, annotations=notes)
    bursts = dataset.load(path)
    assert bursts.device.tolist() == [*"ab"] * 20
    np.testing.assert_array_equal(bursts.row(3), samples[600:800])
    asked = Bursts.concatenate(list(dataset.scan(path, annotations=True)))
    assert asked.position.tolist() == list(range(0, 8000, 200))


def test_each_capture_of_a_sigmf_file_has_its_own_tuning_and_time(tmp_path, fleet):
    half = fleet.record(0, count=2).samples
    path = io.write_sigmf(tmp_path / "d" / "hop", np.tile(half, 2), sample_rate=20e6)
    document = json.loads(path.read_text())
    document["captures"] = [
        {"core:sample_start": start, "core:frequency": hertz, "core:datetime": f"{day}T00:00:00Z"}
        for start, hertz, day in ((0, 2412e6, "2020-01-01"), (len(half), 2437e6, "2020-01-02"))
    ]
    path.write_text(json.dumps(document))
    bursts = dataset.load(tmp_path)
    assert bursts.center_frequency.tolist() == [2412e6, 2412e6, 2437e6, 2437e6]
    assert (bursts.position[2:] - bursts.position[:2]).tolist() == [len(half)] * 2
    assert len(set(bursts.session)) == 2


def test_extracted_bursts_load_as_the_captures_do(tmp_path, fleet):
    for device in range(2):
        record(fleet, tmp_path / "data" / f"d{device}" / "x", device, time_s=1e9)
    dataset.extract(tmp_path / "data", tmp_path / "b.h5", annotate=tmp_path / "marked")
    direct, kept = dataset.load(tmp_path / "data"), dataset.load(tmp_path / "b.h5")
    np.testing.assert_array_equal(kept.samples, direct.samples)
    for name, column in direct.columns.items():
        np.testing.assert_array_equal(kept.columns[name], column, name)
    marks = io.read(tmp_path / "marked" / "d1" / "x.sigmf-meta").annotations
    assert [mark.start for mark in marks] == direct.position[direct.device == "d1"].tolist()
    with pytest.raises(RfprintError, match="holds wifi bursts, not any"):
        dataset.load(tmp_path / "b.h5", signal="any")


def test_refusals_name_the_place_and_the_remedy(tmp_path, fleet, rng):
    with pytest.raises(RfprintError, match="holds no captures"):
        dataset.load(tmp_path)
    loose = record(fleet, tmp_path / "data" / "loud" / "x", 0)
    with pytest.raises(RfprintError, match=r"x.sigmf-meta: names no device.*device="):
        dataset.load(loose)
    assert set(dataset.load(loose, device="mine").device) == {"mine"}
    noise = rng.normal(size=(20_000, 2)).astype(np.float32)
    (tmp_path / "data" / "silent").mkdir()
    noise.tofile(tmp_path / "data" / "silent" / "x.cf32")
    with pytest.raises(RfprintError, match=r"x.cf32: states no sample rate.*rate="):
        dataset.load(tmp_path / "data")
    dataset.extract(loose, tmp_path / "b.h5")
    earlier = (tmp_path / "b.h5").read_bytes()
    with pytest.raises(RfprintError, match="silent: no bursts"):
        dataset.extract(tmp_path / "data", tmp_path / "b.h5", rate="20M")
    assert (tmp_path / "b.h5").read_bytes() == earlier


def test_a_data_sets_own_names_outrank_its_folders(tmp_path, fleet, monkeypatch):
    capture = dataclasses.replace(
        fleet.record(0, count=2).capture, device="3123D7B", session="run1"
    )
    record(fleet, tmp_path / "2ft" / "x", 0)
    monkeypatch.setattr(io, "open_input", lambda path, **options: capture)
    assert dataset.grouping(dataset.load(tmp_path)) == {"3123D7B": {"run1": 2}}


def test_a_large_burst_file_is_loaded_without_a_copy(tmp_path, fleet, monkeypatch):
    stored = fleet.bursts(count=3)
    io.write_bursts(stored, tmp_path / "b.h5")
    opened = io.open_input(tmp_path / "b.h5")
    monkeypatch.setattr(reader, "_TABLE_BATCH", 2)
    monkeypatch.setattr(io, "open_input", lambda path, **options: opened)
    loaded = dataset.load(tmp_path / "b.h5")
    assert loaded.samples is opened.samples
    assert loaded.device.tolist() == stored.device.tolist()
    np.testing.assert_array_equal(loaded.row(8), stored.row(8))
