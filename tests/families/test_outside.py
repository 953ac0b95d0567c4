"""Families that another installed package offers through entry points."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import rfprint
from rfprint.signals import FAMILIES
from rfprint.simulation import Fleet, Hardware, write_fleet


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    site = tmp_path / "site"
    (record := site / "outside-1.0.dist-info").mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("chirps.py"), site)
    (record / "METADATA").write_text("Name: outside\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text(
        "[rfprint.signals]\nchirps = chirps:Chirps\nwlan = rfprint.signals.wifi.family:Wifi\n"
    )
    monkeypatch.syspath_prepend(site)
    vars(FAMILIES).pop("_installed", None)
    yield
    vars(FAMILIES).pop("_installed", None)


def test_a_family_in_one_file_is_simulated_trained_identified_and_watched(tmp_path):
    fleet = Fleet("chirps", hardware=[Hardware(carrier_ppm=ppm) for ppm in (-15, 0, 15)])
    write_fleet(fleet, tmp_path / "first", sessions=2, count=8)
    rfprint.train(rfprint.load(tmp_path / "first", signal="chirps")).save(tmp_path / "model")
    model = rfprint.Model.load(tmp_path / "model")
    assert model.front_end.signal == "chirps"

    later = fleet.record_shared(fleet.turns(count=3), session=4)
    senders = [sent.device for sent in later.truth]
    assert [verdict.best for verdict in model.identify(later.capture)] == senders
    reports = rfprint.watch(model, later.capture)
    assert [each.best for each in reports if isinstance(each, rfprint.Verdict)] == senders


def test_a_family_under_another_name_is_measured_as_itself():
    usual, renamed = (Fleet(name, devices=2).bursts(count=5) for name in ("wifi", "wlan"))
    assert renamed.signal == "wlan"
    estimates = [rfprint.train(bursts).estimates(bursts).values for bursts in (usual, renamed)]
    np.testing.assert_array_equal(*estimates)
