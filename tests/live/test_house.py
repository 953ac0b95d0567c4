"""From no files to a guarded house, through the page alone. The dongle is the test's own."""

import json
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from itertools import count
from types import SimpleNamespace

from rfprint import Model
from rfprint.demo import house as demo
from rfprint.simulation.air import Air
from rfprint.simulation.household import Household
from tests.live.air import events_in, eventually
from tests.live.outside import Dongle, as_cu8, browser_page

RATE = 1_024_000  # to which a watch with no model sets a dongle
SENSORS = ("porch", "doorbell", "power-meter")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def watching(folder, dongle, port, *options):
    words = "watch", "house.model", dongle.address, "--state", "house.state", "--learn"
    command = [sys.executable, "-m", "rfprint", *words, "--serve", str(port), *options]
    process = subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    try:
        said = []
        assert any(said.append(line) or b"The page is at" in line for line in process.stderr), said
        yield
        process.send_signal(signal.SIGTERM)
        assert process.wait(120) == 0
    finally:
        process.kill()
        process.stderr.close()


def heard_at(page, frequency_hz, *, times):
    """The name of the emitter nearest a frequency, once it has been heard so often."""

    def found():
        emitters = page.request.get(f"{page.url}status.json").json()["emitters"]
        near = [e for e in emitters if abs((e["frequency_hz"] or 0) - frequency_hz) < 5e3]
        return [each["name"] for each in near if each["transmissions"] >= times]

    return eventually(found, 240)[0]


def test_three_sensors_are_named_and_an_alarm_is_answered_across_a_restart(tmp_path):
    house = Household(sample_rate=RATE).with_clone("porch")
    links = {name: house.link(name) for name in (*SENSORS, "attic", "clone-of-porch")}
    on_air, port = [*SENSORS, "attic"], free_port()

    def seconds():
        air = Air(RATE)
        for now_s in count():
            for place, name in enumerate(on_air):
                if (now_s + place) % 3 == 0:
                    air.send(links[name], now_s + 0.1 + 0.4 * (place > 2))
            yield as_cu8(air.take(1))

    with closing(Dongle(seconds())) as dongle, browser_page() as page:
        complaints = []
        page.on("pageerror", complaints.append)
        with watching(tmp_path, dongle, port, "--frequency", "433.92M"):
            page.goto(f"http://127.0.0.1:{port}/")
            page.wait_for_selector("#summary:has-text('Nothing is guarded yet')")
            page.wait_for_selector("#emitters .spoke")
            for name in SENSORS:
                emitter = heard_at(page, 433.92e6 + links[name].carrier_hz, times=6)
                page.focus(f"#name-{emitter} [name=device]")
                page.keyboard.type(name[:3])
                shown = page.inner_text("#top .quiet")
                page.wait_for_selector(f"#top:not(:has-text('{shown}'))")
                page.keyboard.type(f"{name[3:]}\n")  # an update has kept the focus and the text
                page.wait_for_selector(f"#device-{name}")
            page.wait_for_selector("#state.well")
            assert page.locator("#alarms").count() == 0
        page.wait_for_selector("#state.stopped")
        assert page.title().startswith("Stopped")

        with watching(tmp_path, dongle, port):
            page.wait_for_selector("#state.well")
            on_air.append("clone-of-porch")
            page.wait_for_selector("#alarms h3:has-text('porch')")
            page.click("text=Acknowledge")
            page.wait_for_selector("#state.warning")
            assert page.locator("#alarms article").count() == 1
            assert page.locator("#devices tbody tr").count() == 3
        assert not complaints
    assert Model.load(tmp_path / "house.model").devices == sorted(SENSORS)
    history = [sys.executable, "-m", "rfprint", "history", tmp_path / "house.state", "--json"]
    events = [*map(json.loads, subprocess.run(history, capture_output=True).stdout.splitlines())]
    told = [(e["event"], e["device"]) for e in events if e["event"] in ("alarm", "acknowledged")]
    assert told == [("alarm", "porch"), ("acknowledged", "porch")]
    assert sum(each["kind"] == "new_emitter" for each in events) == 4


def test_the_demo_brings_a_neighbour_a_clone_and_a_replay_within_two_minutes(tmp_path, monkeypatch):
    monkeypatch.setattr(
        demo, "time", SimpleNamespace(monotonic=count(0, 1e3).__next__, time=time.time)
    )
    watch, events = demo.watch_house(tmp_path, serve=None), []
    for batch in watch.batches():
        events += [e for e in events_in(batch) if e.event == "alarm" or e.kind == "new_emitter"]
        if watch.position > 110 * 500e3:
            watch.stop()
    found = {(each.kind, each.details.get("device")) for each in events}
    assert (len(events), found) == (
        3,
        {("new_emitter", None), ("mismatch", "porch"), ("replay", "doorbell")},
    )
