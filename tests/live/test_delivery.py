"""Every server here is the test's own, on the loopback interface."""

import json
import queue
import shutil
import signal
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jinja2
import pytest
from paho.mqtt.client import CallbackAPIVersion, Client

from rfprint import RfprintError, live
from tests.live.air import events_in, eventually

SECRET = "correct-horse-battery"


@pytest.fixture
def hook(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            line = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.open.wait()
            if server.status == 200:
                server.got.append((self.headers["Authorization"], line))
            self.send_response(server.status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.got, server.status, server.open = [], 200, threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/{SECRET}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.open.set()
        server.shutdown()


def test_a_slow_webhook_holds_nothing_up_and_gets_every_event(wifi_model, attack, piped, hook):
    running = piped(wifi_model, webhook=hook.url)
    running.send(attack)
    running.event("alarm")
    running.send(attack)
    eventually(lambda: running.watch.monitor.bursts == 144)
    assert not hook.got
    hook.open.set()
    running.end()
    got = {line["time"] + line["kind"] for _, line in hook.got}
    assert got == {each.to_dict()["time"] + each.kind for each in events_in(running.reports)}


@pytest.mark.parametrize("status", [503, 302])
def test_what_a_dead_webhook_missed_is_sent_by_the_next_watch(
    wifi, wifi_model, attack, hook, status, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("RFPRINT_WEBHOOK_TOKEN", SECRET)
    hook.open.set()
    hook.status, options = status, {"webhook": hook.url, "state": tmp_path / "state"}
    first = events_in(live.watch(wifi_model, attack, **options))
    assert "have not reached" in caplog.text
    hook.status = 200
    list(live.watch(wifi_model, wifi.record(1, session=7, count=2).capture, **options))
    assert [line for _, line in hook.got][:-1] == [each.to_dict() for each in first]
    assert {token for token, _ in hook.got} == {f"Bearer {SECRET}"}
    assert SECRET not in caplog.text + str(first) + options["state"].read_text("latin-1")


@pytest.mark.parametrize(
    "option", [{"mqtt": f"mqtt://me:{SECRET}@127.0.0.1:1"}, {"webhook": f"file:///{SECRET}"}]
)
def test_a_password_in_an_address_is_refused_and_not_repeated(wifi_model, attack, option):
    with pytest.raises(RfprintError) as refusal:
        live.watch(wifi_model, attack, **option)
    assert SECRET not in str(refusal.value)


class Broker:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self._config, self._process = folder / "mosquitto.conf", None
        subprocess.run(["mosquitto_passwd", "-b", "-c", folder / "users", "me", SECRET], check=True)
        lines = f"listener {self.port} 127.0.0.1", f"password_file {folder}/users", "user root"
        self._config.write_text("\n".join(lines) + "\n")

    def start(self):
        """Gives a queue of every message from now on, and of those that are retained."""
        self._process = subprocess.Popen(
            ["mosquitto", "-c", self._config], stderr=subprocess.DEVNULL
        )
        eventually(self._listening)
        messages, subscribed = queue.Queue(), threading.Event()
        self._client = client = Client(CallbackAPIVersion.VERSION2)
        client.username_pw_set("me", SECRET)
        client.on_message = lambda *given: messages.put((given[2].topic, given[2].payload.decode()))
        client.on_subscribe = lambda *given: subscribed.set()
        client.connect("127.0.0.1", self.port)
        client.subscribe("#", qos=1)
        client.loop_start()
        assert subscribed.wait(60)
        return messages

    def _listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        if self._process:
            self._client.disconnect()
            self._client.loop_stop()
            self._process.terminate()
            self._process.wait()


@pytest.fixture
def broker(tmp_path, monkeypatch):
    if not shutil.which("mosquitto"):
        pytest.skip("no mosquitto on PATH")
    monkeypatch.setenv("RFPRINT_MQTT_PASSWORD", SECRET)
    yield (broker := Broker(tmp_path))
    broker.stop()


def until(messages, enough):
    latest = {}
    while not enough(latest):
        latest.update([messages.get(timeout=120)])
    return latest


def test_mqtt_catches_up_announces_to_home_assistant_and_leaves_a_will(
    wifi, model_path, attack, broker, tmp_path
):
    options = f"- --rate 20M --format cf32 --json --mqtt mqtt://me@127.0.0.1:{broker.port}/house"
    command = [sys.executable, "-m", "rfprint", "watch", model_path, *options.split()]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*command, "--state", tmp_path / "state"], **pipes) as watch:
        (guard := threading.Timer(240, watch.kill)).start()
        try:
            watch.stdin.write(attack.read(0, attack.sample_count).tobytes())
            watch.stdin.flush()
            wanted = {"undelivered", "mismatch"}
            while wanted:
                wanted.discard(json.loads(watch.stdout.readline()).get("kind"))
            watch.send_signal(signal.SIGSTOP)  # or it could publish before anyone has subscribed
            messages = broker.start()
            watch.send_signal(signal.SIGCONT)
            got = until(messages, lambda got: '"mismatch"' in got.get("house/events", ""))
        finally:
            guard.cancel()
            watch.kill()
    assert got["house/status"] == "online"
    shown = {}
    for config in (json.loads(got[topic]) for topic in got if topic.startswith("homeassistant/")):
        value = json.loads(got[config["state_topic"]])
        shown[config["name"]] = jinja2.Template(config["value_template"]).render(value_json=value)
    assert (shown["Alarm"], shown["Receiver"], shown["radio01"]) == ("ON", "OFF", "proven")
    assert (shown["radio00 impostor"], shown["radio01 impostor"]) == ("ON", "OFF")
    until(messages, lambda got: got.get("house/status") == "offline")


def test_a_wrong_password_is_named_as_the_cause(wifi_model, broker, piped, monkeypatch):
    broker.start()
    monkeypatch.setenv("RFPRINT_MQTT_PASSWORD", "wrong")
    running = piped(wifi_model, mqtt=f"mqtt://me@127.0.0.1:{broker.port}")
    assert "Not authorized" in running.event("undelivered").message
    running.watch.stop()


def test_each_of_rtl_433s_messages_is_passed_on_once_with_its_verdict(
    sensors, sensor_model, tmp_path
):
    fleet, starts_s = sensors.with_clone(0), {0: 0.1, 3: 1.1, 1: 2.1}
    schedule = [
        turn for radio, at in starts_s.items() for turn in fleet.turns([radio], count=3, start_s=at)
    ]
    sent = [
        {"time": f"@{at}s", "model": name, "temperature_C": at}
        for at, name in zip(starts_s.values(), ["radio00", "radio00", "Other"], strict=True)
    ]
    (labels := tmp_path / "labels").write_text("\n".join(map(json.dumps, sent)))
    passed, air = [], fleet.record_shared(schedule, session=7).capture
    list(live.watch(sensor_model, air, labels=labels, pass_on=passed.append))
    assert [(each["temperature_C"], each["rfprint_verdict"]) for each in passed] == [
        (0.1, "match"),
        (1.1, "mismatch"),
        (2.1, "unclaimed"),
    ]


def test_a_plain_watch_loads_no_server_or_client(model_path, wifi, tmp_path):
    air = wifi.record(0, count=2).write(tmp_path / "air")
    script = f"""import sys, psutil, rfprint
for _ in rfprint.watch({str(model_path)!r}, {str(air)!r}):
    assert not psutil.Process().net_connections()
assert not {{"paho", "starlette", "uvicorn", "zmq"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True)
