import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from benchmarks import system_week
from rfprint import Model, RfprintError, live
from rfprint.cli import app
from rfprint.live import Monitor
from rfprint.live.learning.naming import without
from rfprint.live.state import database as state
from rfprint.live.state.overview import Overview
from rfprint.model import Verdict
from rfprint.simulation import Fleet
from tests.live.air import events_in, eventually, gist, on_air, remembered

DAY_S = 86_400
RELEASED = sorted((Path(__file__).parents[1] / "released").glob("*/*.state"))


def rfprint(*words, status=0):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout


def overview(path):
    with state.opened(path) as database:
        return Overview.read(database)


def test_history_gives_what_was_printed_and_an_alarm_is_not_raised_twice(
    wifi, model_path, tmp_path
):
    air = wifi.record_shared(wifi.turns(count=10), session=7).write(tmp_path / "air")
    watch = "watch", model_path, air, "--json", "--state", (path := tmp_path / "state")
    printed = [line for _ in range(2) for line in rfprint(*watch).splitlines() if '"event"' in line]
    assert [json.loads(line)["kind"] for line in printed] == ["mismatch", "ended", "ended"]
    assert rfprint("history", path, "--json").splitlines() == printed
    assert "Another radio is posing as radio00" in rfprint("history", path, "--last", 0)
    assert [each["bursts"] for each in overview(path).devices] == [40, 20, 20, 20]

    rfprint("history", path, "--acknowledge", 2, status=2)
    rfprint("history", path, "--acknowledge", 1, "--ignore", wifi[4].address)
    assert '"event": "acknowledged"' in rfprint(*watch)
    assert overview(path).alarms[0]["acknowledged"]
    assert overview(path).neighbours[0]["ignored"]


def test_a_state_is_one_watchs_and_one_signals_and_no_other_database(
    wifi_model, sensors, sensor_model, attack, tmp_path
):
    first = live.watch(wifi_model, attack, state=(path := tmp_path / "state"))
    with pytest.raises(RfprintError, match="in use by another watch"):
        live.watch(wifi_model, attack, state=path)
    list(first)
    with pytest.raises(RfprintError, match="a watch on wifi"):
        live.watch(sensor_model, sensors.record(0).capture, state=path)
    for name, problem in (("state", "newer rfprint"), ("other.db", "is kept")):
        with closing(sqlite3.connect(tmp_path / name)) as database:
            database.executescript("CREATE TABLE mine (a); PRAGMA user_version = 99")
        with pytest.raises(RfprintError, match=problem):
            live.watch(wifi_model, attack, state=tmp_path / name)


def test_a_changed_model_is_taken_up_and_a_broken_one_is_not(model_path, attack, piped):
    running = piped(model_path, verify=True)
    running.send(attack)
    running.event("alarm")
    with Model.editing(model_path) as model:
        model.forget("radio00")
    assert running.event("model").details["removed"] == ["radio00"]
    assert "no longer enrolled" in running.event("cleared").message
    model_path.write_text("half a download")
    running.event("model_refused")
    running.reports.clear()
    running.send(attack)
    eventually(lambda: len(running.reports) >= 72)
    best = {each.best for each in running.reports if isinstance(each, Verdict)}
    assert best == {"radio01", "radio02", "radio03"}


def test_a_saved_stranger_that_is_enrolled_ends_its_alarm(sensor_model, tmp_path):
    sensor_model.save(model := tmp_path / "model")
    fleet = Fleet("ook", devices=4)
    air = fleet.record_shared(fleet.turns([3], count=12), session=7).capture
    options = {"state": tmp_path / "state", "save": tmp_path / "saved"}
    assert gist(events_in(live.watch(model, air, **options)))[0] == ("alarm", "unknown")
    rfprint("enroll", model, overview(options["state"]).neighbours[0]["saved"], "--device", "shed")
    cleared = events_in(live.watch(model, air, **options))[0]
    assert cleared.message == "stranger-1 is now enrolled as shed."


def live_through(model, path, bursts, *, keep_days=90):
    parts = (bursts[first : first + 24] for first in range(0, len(bursts), 24))
    remembered(path, Monitor(model, verify=True), parts, keep_days=keep_days)


def dated(sent, order, *, period_s):
    bursts = on_air(sent, order, period_s=period_s)
    return bursts.replace(time_s=bursts.time_s[0] + bursts.position / bursts.sample_rate)


def test_enrolling_from_the_state_adds_proven_days_once_and_nothing_near_an_alarm(
    wifi, wifi_model, model_path, tmp_path
):
    sent = [wifi.bursts(sessions=[7], count=24, devices=[index]) for index in (0, 1, 5)]
    order = [0, 1] * 12 + [0, 1, 2] * 8
    live_through(wifi_model, tmp_path / "state", dated(sent, order, period_s=60))
    for _ in range(2):
        rfprint("enroll", model_path, "--from-state", tmp_path / "state")
        devices = Model.load(model_path).describe()["devices"]
        assert [len(each["sessions"]) for each in devices] == [3, 4, 3, 3]
    assert (
        devices[1]["sessions"][-1]["name"]
        == f"watch-{np.datetime64(int(sent[1].time_s[0]), 's').astype('M8[D]')}"
    )
    assert Model.load(model_path).weigh(sent[1]) == {"radio01": "match"}


def test_the_history_is_thinned_and_then_dropped(wifi, wifi_model, tmp_path):
    sent = [wifi.bursts(sessions=[7], count=24, devices=[1])]
    bursts = dated(sent, [0] * 24 * 30, period_s=3600)
    live_through(wifi_model, tmp_path / "state", bursts, keep_days=20)
    with state.opened(tmp_path / "state") as database:
        clock_s = np.ravel(database.execute("SELECT clock_s FROM measurements").fetchall())
    days = np.bincount((clock_s // DAY_S).astype(int))
    assert (days[:9].sum(), set(days[11:22]), set(days[24:])) == (0, {8}, {24})


def test_a_week_with_two_kills_gives_exactly_the_events_expected(tmp_path):
    events, _ = system_week.week(tmp_path, period_s=3600)
    assert [(each["event"], each["kind"]) for each in events] == system_week.EXPECTED


@pytest.mark.parametrize("kept", RELEASED, ids=lambda path: path.parent.name)
def test_a_released_state_opens_and_its_alarm_still_stands(kept, tmp_path):
    path, captures = shutil.copy(kept, tmp_path), kept.parents[1] / "0.1.0/captures"
    assert rfprint("history", path, "--json") == kept.with_suffix(".jsonl").read_text()
    before = overview(path)
    watch = live.watch(captures / "wifi.model", captures / "wifi.sigmf-meta", state=path)
    assert gist(events_in(watch)) == [("health", "ended")]
    assert [each["number"] for each in overview(path).alarms] == [before.alarms[0]["number"]]


def test_a_later_schema_is_reached_by_its_step(monkeypatch, tmp_path):
    path = shutil.copy(RELEASED[0], tmp_path)
    monkeypatch.setattr(state, "MIGRATIONS", [*state.MIGRATIONS, "ALTER TABLE events ADD note"])
    for _ in range(2):
        with state.opened(path) as database:
            assert database.execute("SELECT note FROM events").fetchall()


def test_reading_a_state_beside_its_watch_leaves_the_watch_its_locks(
    wifi_model, attack, piped, tmp_path
):
    running = piped(wifi_model, state=(path := tmp_path / "state"), serve=0)
    eventually(lambda: overview(path).watch)
    with pytest.raises(RfprintError, match="in use"):
        live.watch(wifi_model, attack, state=path)
    history = [sys.executable, "-m", "rfprint", "history", path, "--json", "--last", "9" * 30]
    subprocess.run(history, check=True)
    running.send(attack)
    running.event("alarm")
    assert b'"mismatch"' in subprocess.run(history, check=True, capture_output=True).stdout


def test_a_state_that_is_removed_is_made_again(wifi_model, attack, piped, tmp_path):
    running = piped(wifi_model, state=(path := tmp_path / "state"))
    eventually(lambda: overview(path).watch)
    for each in tmp_path.glob("state*"):
        each.unlink()
    running.event("recovered")
    running.send(attack)
    running.event("alarm")
    assert len(overview(path).alarms) == 1


def test_a_state_in_a_read_only_folder_is_read_and_left_alone(tmp_path, monkeypatch):
    path = Path(shutil.copy(RELEASED[0], tmp_path))
    monkeypatch.setattr(os, "access", lambda _, mode: mode != os.W_OK)  # root may write anywhere
    assert "posing as" in rfprint("history", path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [RELEASED[0].read_bytes()]


def test_last_heard_goes_by_the_clock_on_the_wall(wifi, wifi_model, tmp_path):
    bursts = on_air([wifi.bursts(sessions=[7], count=3, devices=[0])], [0] * 3)
    live_through(wifi_model, tmp_path / "state", bursts.replace(time_s=time.time() - 3600))
    assert overview(tmp_path / "state").devices[0]["quiet_s"] == pytest.approx(3600, abs=300)


def test_a_clock_that_is_set_makes_no_day_and_hides_none(wifi, wifi_model, model_path, tmp_path):
    sent, added = wifi.bursts(sessions=[7], count=48, devices=[1]), []
    for run, days in enumerate((np.repeat([-400, 0], 8), 3650, 2)):
        bursts = dated([sent[run::3]], [0] * 16, period_s=1)  # the same ones would be no new day
        moved = bursts.replace(time_s=bursts.time_s + days * DAY_S)
        live_through(wifi_model, tmp_path / "state", moved)
        with Model.editing(model_path) as model:
            added.append(sorted(set(live.enroll_from_state(model, tmp_path / "state").session)))
    assert added == [["watch-2025-01-08"], ["watch-2035-01-06"], ["watch-2025-01-10"]]


def test_the_days_of_a_replaced_radio_are_not_enrolled_as_its_successors(
    wifi, wifi_model, tmp_path
):
    sent = [wifi.bursts(sessions=[7], count=24, devices=[1])]
    live_through(wifi_model, tmp_path / "state", dated(sent, [0] * 24, period_s=60))
    successor = wifi.with_clone(1).bursts(sessions=[9], count=24, devices=[-1])
    model = without(wifi_model, "radio01")
    model.enroll(successor.replace(device="radio01"))
    assert not len(live.enroll_from_state(model, tmp_path / "state", force=True))
