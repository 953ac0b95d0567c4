"""Every server here is the test's own, on the loopback interface."""

import json
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import closing

import jinja2
import pytest

from rfprint import RfprintError, live
from rfprint.live.outputs import webhook
from rfprint.model import Model
from tests.live.air import events_in, eventually
from tests.live.outside import SECRET, Broker, Hook


@pytest.fixture
def hook(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with closing(Hook()) as server:
        yield server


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


def test_a_webhook_slower_than_any_wait_so_far_gets_each_event(
    wifi_model, attack, piped, hook, monkeypatch
):
    monkeypatch.setattr(webhook, "_LEAST_WAIT_S", 0.1)
    hook.delay_s = 0.3
    hook.open.set()
    running = piped(wifi_model, webhook=hook.url)
    running.send(attack)
    running.event("delivered")
    running.end()
    assert [line["kind"] for _, line in hook.got][-3:] == ["undelivered", "delivered", "ended"]


def test_a_refusal_is_told_and_a_refused_alarm_waits_aside(
    wifi_model, attack, piped, hook, tmp_path
):
    hook.open.set()
    hook.status = lambda line: 400 if line["event"] == "alarm" else 200
    options = {"webhook": hook.url, "state": tmp_path / "state"}
    running = piped(wifi_model, **options)
    running.send(attack)
    assert "400" in running.event("undelivered").message
    running.end()
    assert [line["kind"] for _, line in hook.got] == ["undelivered", "ended"]
    hook.status = 200
    list(live.watch(wifi_model, attack, **options))
    assert sorted(line["kind"] for _, line in hook.got[2:]) == ["ended", "mismatch"]


@pytest.mark.parametrize(
    "option", [{"mqtt": f"mqtt://me:{SECRET}@127.0.0.1:1"}, {"webhook": f"file:///{SECRET}"}]
)
def test_a_password_in_an_address_is_refused_and_not_repeated(wifi_model, attack, option):
    with pytest.raises(RfprintError) as refusal:
        live.watch(wifi_model, attack, **option)
    assert SECRET not in str(refusal.value)


@pytest.fixture
def broker(tmp_path, monkeypatch):
    if not shutil.which("mosquitto"):
        pytest.skip("no mosquitto on PATH")
    monkeypatch.setenv("RFPRINT_MQTT_PASSWORD", SECRET)
    with closing(Broker(tmp_path)) as broker:
        yield broker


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
            got |= until(messages, lambda got: '"faults": []' in got.get("house/receiver", ""))
        finally:
            guard.cancel()
            watch.kill()
    assert got["house/status"] == "online"
    shown = {}
    for config in (json.loads(got[topic]) for topic in got if topic.startswith("homeassistant/")):
        value = json.loads(got[config["state_topic"]])
        shown[config["name"]] = jinja2.Template(config["value_template"]).render(value_json=value)
    assert (shown["Alarm"], shown["Receiver"], shown["radio01"]) == ("ON", "OFF", "proven")
    assert shown["State"] == "alarm"
    assert (shown["radio00 impostor"], shown["radio01 impostor"]) == ("ON", "OFF")
    until(messages, lambda got: got.get("house/status") == "offline")


def test_a_wrong_password_is_named_as_the_cause(wifi_model, broker, piped, monkeypatch):
    broker.start()
    monkeypatch.setenv("RFPRINT_MQTT_PASSWORD", "wrong")
    running = piped(wifi_model, mqtt=f"mqtt://me@127.0.0.1:{broker.port}")
    assert "Not authorized" in running.event("undelivered").message
    running.watch.stop()


def test_a_device_forgotten_between_watches_leaves_the_broker(model_path, attack, broker, piped):
    messages, url = broker.start(), f"mqtt://me@127.0.0.1:{broker.port}"
    list(live.watch(model_path, attack, mqtt=url))
    got = until(messages, lambda got: got.get("rfprint/status") == "offline")
    own = [topic for topic in got if "radio00" in topic]
    assert len(own) == 3
    with Model.editing(model_path) as model:
        model.forget("radio00")
    piped(model_path, mqtt=url)
    until(messages, lambda got: all(got.get(topic) == "" for topic in own))


def test_a_private_authority_is_trusted_once_it_is_named(
    wifi_model, attack, broker, tmp_path, monkeypatch, caplog
):
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=own -addext subjectAltName=IP:127.0.0.1"
    files = "-keyout", tmp_path / "key", "-out", tmp_path / "certificate"
    subprocess.run(["openssl", *request.split(), *files], check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    broker.lines += [f"listener {port} 127.0.0.1", f"keyfile {files[1]}", f"certfile {files[3]}"]
    messages, url = broker.start(), f"mqtts://me@127.0.0.1:{port}"
    list(live.watch(wifi_model, attack, mqtt=url))
    assert "have not reached" in caplog.text
    monkeypatch.setenv("SSL_CERT_FILE", str(files[3]))
    list(live.watch(wifi_model, attack, mqtt=url))
    until(messages, lambda got: '"mismatch"' in got.get("rfprint/events", ""))


def test_a_broker_without_mqtt_5_is_spoken_to_in_3(wifi_model, piped):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        running, levels = piped(wifi_model, mqtt=f"mqtt://127.0.0.1:{server.getsockname()[1]}"), []
        for code in (1, 5):  # an unacceptable protocol level; not authorised
            with server.accept()[0] as client:
                levels.append(client.recv(256).partition(b"MQTT")[2][0])
                client.sendall(bytes([0x20, 2, 0, code]))
        assert "Not authorized" in running.event("undelivered").message
    assert levels == [5, 4]


def test_each_of_rtl_433s_messages_is_passed_on_with_its_verdict_if_any(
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
    sent.insert(2, sent[1] | {"model": "Second-decoder"})
    sent += [sent[-1], {"time": "@2.9s", "model": "radio02", "temperature_C": 2.9}]
    (labels := tmp_path / "labels").write_text("\n".join(map(json.dumps, sent)))
    passed, air = [], fleet.record_shared(schedule, session=7).capture
    list(live.watch(sensor_model, air, labels=labels, pass_on=passed.append))
    assert [(each["temperature_C"], each["rfprint_verdict"]) for each in passed] == [
        (0.1, "match"),
        (1.1, "mismatch"),
        (1.1, "mismatch"),
        (2.1, "unclaimed"),
        (2.1, "unclaimed"),
        (2.9, None),
    ]


def test_a_plain_watch_loads_no_server_or_client(model_path, wifi, tmp_path):
    air = wifi.record(0, count=2).write(tmp_path / "air")
    script = f"""import sys, psutil, rfprint
for _ in rfprint.watch({str(model_path)!r}, {str(air)!r}):
    assert not psutil.Process().net_connections()
assert not {{"paho", "starlette", "uvicorn", "zmq"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True)
