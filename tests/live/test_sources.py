"""Every server here is the test's own, on the loopback interface."""

import dataclasses
import json
import os
import signal
import socket
import struct
import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import zmq

from rfprint import RfprintError, dataset, io, live
from rfprint.io import feed
from rfprint.live import Event
from rfprint.model import Verdict, train

PATIENCE_S = 240  # allows for a first compilation


@pytest.fixture(scope="module")
def air(wifi):
    return wifi.record_shared(wifi.turns(range(4), count=6), session=7)


def gist(verdicts):
    lines = (each.to_dict() if isinstance(each, Verdict) else each for each in verdicts)
    return [(e["start"], e["bursts"], e["best"], e["verdict"], round(e["score"], 1)) for e in lines]


def identified(model, capture, pool=1):
    return gist(model.identify(dataset.find_bursts(capture, model.front_end), pool=pool))


def until(watch, enough):
    """Run a watch until its reports are enough, then stop it as a signal would."""
    reports = []
    timer = threading.Timer(PATIENCE_S, watch.stop)
    timer.start()
    try:
        for report in watch:
            reports.append(report)
            if enough(reports):
                watch.stop()
    finally:
        timer.cancel()
    return reports


def verdicts_in(reports):
    return [each for each in reports if isinstance(each, Verdict)]


def kinds_in(reports):
    return [each.kind for each in reports if isinstance(each, Event)]


@pytest.mark.parametrize("pool", [1, 4])
def test_a_pipe_cut_anywhere_gives_the_verdicts_of_identify(wifi_model, air, tmp_path, pool):
    os.mkfifo(path := tmp_path / "pipe")
    stored = air.samples.tobytes()

    def write():
        with path.open("wb", buffering=0) as pipe:
            for first in range(0, len(stored), 10_007):
                pipe.write(stored[first : first + 10_007])

    threading.Thread(target=write, daemon=True).start()
    watch = live.watch(wifi_model, path, rate="20M", format="cf32", pool=pool)
    assert sorted(gist(verdicts_in(watch))) == identified(wifi_model, air.capture, pool)


def test_claims_come_from_a_labels_file_that_grows_late(sensors, sensor_model, tmp_path):
    recording = sensors.record(1, session=7, count=1)
    os.mkfifo(path := tmp_path / "pipe")
    (labels := tmp_path / "labels.json").touch()
    # With the quiet after which no repeat can follow.
    samples = np.r_[recording.samples, np.tile(recording.samples[:5000], 25)]
    watch = live.watch(sensor_model, path, rate=250e3, format="cf32", labels=labels)
    batches = watch.batches()
    next(batches)
    with path.open("wb") as pipe:
        threading.Thread(target=pipe.write, args=[samples.tobytes()]).start()
        while watch.position < 0.95 * len(samples):
            assert not verdicts_in(next(batches))
        package = {"time": f"@{recording.truth[0].start / 250e3}s", "model": "radio01"}
        labels.write_text(json.dumps(package) + "\n")
        verdict = next(each for batch in batches for each in verdicts_in(batch))
    batches.close()
    assert (verdict.claimed, verdict.verdict) == ("radio01", "match")


def test_rtl_tcp_is_tuned_to_the_model_and_reconnected(sensors, sensor_model):
    samples = sensors.record(2, session=7, count=3).samples
    stored = io.encode(0.7 * samples / abs(samples).max(), "cu8").tobytes()
    commands = []

    def serve(server):
        for _ in range(2):
            with server.accept()[0] as client:
                client.sendall(b"RTL0" + struct.pack(">II", 5, 29))
                commands.append(
                    dict(struct.iter_unpack(">BI", client.recv(20, socket.MSG_WAITALL)))
                )
                client.sendall(stored + b"\x80")  # cut in the middle of a sample

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, args=[server], daemon=True).start()
        address = f"rtl_tcp://127.0.0.1:{server.getsockname()[1]}"
        watch = live.watch(sensor_model, address, gain_db=28.0)
        reports = until(watch, lambda reports: kinds_in(reports).count("disconnected") == 2)
    assert commands == [{2: 250_000, 1: round(sensor_model.center_frequency), 3: 1, 4: 280}] * 2
    assert [each.best for each in verdicts_in(reports)] == ["radio02"] * 6
    assert kinds_in(reports) == ["connected", "disconnected"] * 2 + ["ended"]


def test_rtl_tcp_has_a_fixed_gain_and_outlasts_a_bad_greeting(sensors):
    known = sensors.bursts(count=6, devices=[0])
    greeting, gains = b"RTL0" + bytes(8), []

    def serve(server):
        for first in (greeting, b"\x80" * 12, greeting):
            with server.accept()[0] as client:
                client.sendall(first)
                commands = dict(struct.iter_unpack(">BI", client.recv(20, socket.MSG_WAITALL)))
                gains.extend([(commands[3], commands[4])] if commands else [])

    for gain_db in (None, 37.2):
        model = train(
            known.replace(front_end=dataclasses.replace(known.front_end, gain_db=gain_db))
        )
        with socket.create_server(("127.0.0.1", 0)) as server:
            (serving := threading.Thread(target=serve, args=[server], daemon=True)).start()
            watch = live.watch(model, f"rtl_tcp://127.0.0.1:{server.getsockname()[1]}")
            threading.Thread(target=lambda a=serving, b=watch: (a.join(), b.stop())).start()
            assert kinds_in(watch) == ["disconnected", "ended"]
    assert gains == [(1, 280)] * 2 + [(1, 372)] * 2


def publishing(messages):
    """The address of a socket that sends these once somebody has subscribed."""
    publisher = zmq.Context.instance().socket(zmq.XPUB)
    publisher.rcvtimeo = 1000 * PATIENCE_S
    port = publisher.bind_to_random_port("tcp://127.0.0.1")

    def send():
        with publisher:
            publisher.recv()
            for message in messages:
                publisher.send_multipart(message)
            publisher.recv()  # the subscriber has left

    threading.Thread(target=send, daemon=True).start()
    return f"zmq://127.0.0.1:{port}"


def test_zmq_gives_the_verdicts_of_identify(wifi_model, air):
    address = publishing([[b"key", block.tobytes()] for block in air.blocks(4096)])
    reports = until(
        live.watch(wifi_model, address, rate="20M"), lambda r: len(verdicts_in(r)) == 24
    )
    assert gist(verdicts_in(reports)) == identified(wifi_model, air.capture)


def test_half_a_sample_does_not_end_a_zmq_stream(wifi_model, air):
    address = publishing([[bytes(4)], *([block.tobytes()] for block in air.blocks(4096))])
    watch = live.watch(wifi_model, address, rate="20M")
    assert "bad_samples" in kinds_in(until(watch, lambda r: len(verdicts_in(r)) == 24))


@pytest.mark.parametrize("lossy", [False, True])
def test_only_a_live_source_that_backs_up_is_sampled(wifi, wifi_model, monkeypatch, lossy):
    busy = wifi.record_shared(wifi.turns([0] * 39 + [1], count=10), session=7)
    monkeypatch.setattr(feed, "_LOSSY_SAMPLES", 2 * busy.sample_count)
    monkeypatch.setattr(
        io.sources,
        "_receive_pipe",
        lambda name, format, into: into.put_bytes(busy.samples.tobytes(), format),
    )
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(isatty=lambda: False))
    monkeypatch.setattr(live.stream.finding, "_FIRST_HZ", 20.0)
    reports = list(watch := live.watch(wifi_model, "-", rate=20e6, format="cf32", realtime=lossy))
    skipped = watch.status()["skipped_bursts"]
    assert (skipped > 100, "sampled" in kinds_in(reports)) == (lossy, lossy)
    assert len(verdicts_in(reports)) + skipped == 400
    counts = [each.details.get("senders") for each in reports if isinstance(each, Event)]
    assert sum([{}, *filter(None, counts)][-1].values()) == skipped


def test_a_file_is_not_realtime(wifi_model, air):
    with pytest.raises(RfprintError, match="leave out realtime="):
        live.watch(
            wifi_model, io.Capture.from_samples(air.samples, sample_rate=20e6), realtime=True
        )


def test_zmq_tags_are_not_taken_for_samples(wifi_model):
    address = publishing([[struct.pack("<HBQQ", 0x5FF0, 1, 0, 0) + bytes(800)]])
    with pytest.raises(RfprintError, match="Pass Tags"):
        until(live.watch(wifi_model, address, rate="20M"), lambda reports: False)


@pytest.mark.parametrize("lossy", [False, True])
def test_only_a_network_feed_drops_and_it_counts_whole_blocks(monkeypatch, lossy):
    monkeypatch.setattr(feed, "_LOSSY_SAMPLES", 300)
    monkeypatch.setattr(feed, "_LOSSLESS_SAMPLES", 300)
    sent = threading.Event()

    def receive(into):
        for _ in range(10):
            into.put_bytes(bytes(200), "cs8")
        sent.set()

    source = feed.Feed(receive, lossy=lossy, sample_rate=1e6)
    source.start()
    assert sent.wait(PATIENCE_S if lossy else 0.1) == lossy
    items = [item for taken in iter(lambda: source.take(1), None) for item in taken]
    kept = [item.position for item in items if isinstance(item, feed.Block)]
    assert kept == list(range(0, 300 if lossy else 1000, 100))
    assert (source.dropped_blocks, source.dropped_samples) == ((7, 700) if lossy else (0, 0))
    assert kinds_in(source.health.news()) == ["dropped"] * lossy


def test_samples_that_are_not_finite_do_not_end_a_stream():
    stored = np.array([1, np.nan, np.inf, 2j], np.complex64).tobytes()
    source = feed.Feed(lambda into: None, lossy=False, sample_rate=1e6)
    source.put_bytes(stored, "cf32")
    (event,), (block,) = source.health.news(), source.take(0)
    assert (event.kind, block.samples.tolist()) == ("bad_samples", [1, 0, 0, 2j])


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, "closed output"])
def test_the_command_ends_cleanly_while_its_pipe_is_silent(wifi_model, air, tmp_path, ending):
    wifi_model.save(tmp_path / "model")
    command = [sys.executable, "-m", "rfprint", "watch", tmp_path / "model", "-", "--json"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*command, "--rate", "20M", "--format", "cf32"], **pipes) as process:
        process.stdin.write(air.samples.tobytes())
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["best"] == "radio00"
        if ending == "closed output":
            process.stdout.close()
        else:
            process.send_signal(ending)
            assert json.loads(process.stdout.readlines()[-1])["kind"] == "ended"
        assert process.wait(PATIENCE_S) == 0
        assert b"Error" not in process.stderr.read()
