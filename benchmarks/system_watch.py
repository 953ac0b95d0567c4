"""`rfprint watch` against the air: speed, latency, a saturated channel, and a clone."""

import json
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import zmq

from benchmarks.harness import Row
from rfprint import io, live
from rfprint.model import Verdict, train
from rfprint.simulation import Fleet

WIFI_RATE, SENSOR_RATE = 20e6, 2.4e6
SHORTEST_GAP_S = 34e-6  # between the frames of two Wi-Fi stations
RECORDER_BYTES = 2**22  # what a radio's program holds while its output is blocked


def run():
    wifi = Fleet("wifi", sample_rate=WIFI_RATE)
    wifi_model = train(wifi.bursts(sessions=3, count=40))
    schedule = wifi.turns(count=125, period_s=1 / 2000)
    frames = _stored(wifi.record_shared(schedule, session=5, duration_s=0.5), "cs16")

    sensors = Fleet("ook", devices=4, sample_rate=SENSOR_RATE)
    sensor_model = train(sensors.bursts(sessions=2, count=6))
    schedule = sensors.turns(count=1, start_s=0.2, period_s=1.0)
    packets = _stored(sensors.record_shared(schedule, session=5, duration_s=4), "cu8")
    yield _speed("sensors at 2.4 MS/s, a packet a second", sensor_model, packets, 30, target=20)

    yield _latency("Wi-Fi", wifi_model, frames, 8)
    yield _latency("sensor", sensor_model, packets, 2)
    for frames in {"mbps": 54, "octets": 1500}, {"mbps": 12, "octets": 32}:
        yield from saturated(frames)
    yield from _clone(wifi, wifi_model)


def _stored(recording, format):
    """A recording as a radio's program would write it, with its truth."""
    samples = recording.samples
    stored = io.encode(0.7 * samples / np.abs(samples).max(), format).tobytes()
    return stored, format, recording


@contextmanager
def _command(model, stream, source, *more):
    """The running command, and the list to which its timed lines of output are added."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model"))
        options = ["--rate", str(stream[2].sample_rate), "--format", stream[1], "--json"]
        command = [sys.executable, "-m", "rfprint", "watch", path, source, *options, *more]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, **pipes) as process:
            lines = []
            reader = threading.Thread(
                target=lambda: lines.extend((time.perf_counter(), line) for line in process.stdout)
            )
            reader.start()
            try:
                yield process, lines
            finally:
                process.stdin.close()
                if source != "-":
                    process.terminate()
                reader.join()
    lines[:] = [(moment, json.loads(line)) for moment, line in lines]


@contextmanager
def _watching(model, stream):
    """The command on a pipe, once it has judged one pass of the stream, and its timed verdicts."""
    with _command(model, stream, "-") as (process, lines):
        process.stdin.write(stream[0])
        process.stdin.flush()
        time.sleep(1)
        verdicts = []
        yield process.stdin, verdicts
    assert not lines[-1][1]["skipped_bursts"]
    verdicts += [(moment, line) for moment, line in lines if "verdict" in line]


def _paced(stream, passes, pace=1.0):
    """Each 5 ms of the stream once it has been on the air, with the bytes that are due after it."""
    stored, format, recording = stream
    bytes_a_second = recording.sample_rate * io.sample_size(format)
    step = round(0.005 * recording.sample_rate) * io.sample_size(format)
    began, written = time.perf_counter(), 0
    for _ in range(passes):
        for first in range(0, len(stored), step):
            piece = memoryview(stored)[first : first + step]
            written += len(piece)
            late_s = time.perf_counter() - began - written / bytes_a_second / pace
            time.sleep(max(-late_s, 0))
            yield piece, late_s * pace * bytes_a_second


def _speed(what, model, stream, passes, *, target):
    stored, _, recording = stream
    with _watching(model, stream) as (pipe, verdicts):
        began = time.perf_counter()
        for _ in range(passes):
            pipe.write(stored)
    air_s = passes * recording.sample_count / recording.sample_rate
    sent = (passes + 1) * len(recording.truth)
    decoded = sum(line["sender"] is not None for _, line in verdicts)
    detail = f"simulated; {len(verdicts):,} verdicts on {sent:,} sent, {decoded:,} addresses read"
    return Row(f"watch: {what}", air_s / (verdicts[-1][0] - began), "x real time", target, detail)


def _latency(what, model, stream, passes):
    """Samples are written at the pace of the air, 5 ms at a time."""
    recording, rate = stream[2], stream[2].sample_rate
    with _watching(model, stream) as (pipe, verdicts):
        began = time.perf_counter()
        for piece, _ in _paced(stream, passes):
            pipe.write(piece)
            pipe.flush()
    ends = [(at, line["start"] + line["length"] - recording.sample_count) for at, line in verdicts]
    delays_ms = [1e3 * (at - began - end / rate) for at, end in ends if end > 0]
    return Row(
        f"watch: {what} verdict after its burst's end, 99th percentile",
        float(np.quantile(delays_ms, 0.99)),
        "ms",
        100,
        f"simulated; median {np.median(delays_ms):.0f} ms of {len(delays_ms):,}",
        at_most=True,
    )


def saturated(frames, *, passes=32, pace=1.0):
    """Four radios leave the shortest gap allowed, and send 16, 8, 2 and 1 of every 27 frames."""
    fleet = Fleet("wifi", devices=4, sample_rate=WIFI_RATE, **frames)
    model = train(fleet.bursts(sessions=3, count=20))
    period_s = fleet.waveform.longest_s + SHORTEST_GAP_S
    order = np.random.default_rng(0).permutation(np.repeat(range(4), [16, 8, 2, 1])).tolist()
    count = round(0.25 / period_s / len(order))
    schedule = fleet.turns(order, count=count, start_s=SHORTEST_GAP_S, period_s=period_s)
    recording = fleet.record_shared(schedule, session=5, duration_s=len(schedule) * period_s + 2e-5)
    stream, samples = _stored(recording, "cs16"), passes * recording.sample_count
    sent = Counter(fleet[device].address for _, device in schedule * passes)
    for source, send in ("a loopback server", _publish), ("a recorder's pipe", _record):
        lines = [line for _, line in send(model, stream, passes, pace)]
        measured = Counter(line["sender"] for line in lines if "verdict" in line)
        sampled = [{}, *(line["senders"] for line in lines if line.get("kind") == "sampled")][-1]
        each = ", ".join(
            f"{measured[sender]:,} + {sampled.get(sender, 0):,} of {total:,}"
            for sender, total in sent.most_common()
        )
        yield Row(
            f"watch: a saturated channel of {1 / period_s:,.0f} frames a second, from {source}: "
            "samples dropped",
            100 * (1 - (lines[-1]["samples"] - lines[-1]["dropped_samples"]) / samples),
            "%",
            0,
            f"simulated; {samples / WIFI_RATE:.0f} s at {pace:g}x real time; each sender's frames "
            f"measured + counted: {each}; with no address {measured[None]:,} + "
            f"{sampled.get('', 0):,}",
            at_most=True,
        )


def _publish(model, stream, passes, pace):
    """The command's lines, as it listens to a ZMQ server on the loopback interface."""
    with zmq.Context() as context, context.socket(zmq.XPUB) as server:
        server.rcvtimeo, server.linger = 300_000, 0
        source = f"zmq://127.0.0.1:{server.bind_to_random_port('tcp://127.0.0.1')}"
        with _command(model, stream, source) as (_, lines):
            server.recv()  # it has subscribed
            for piece, _ in _paced(stream, passes, pace):
                server.send(piece, copy=False)
            time.sleep(0.8)
    return lines


def _record(model, stream, passes, pace):
    """The command's lines, as it reads from a recorder that loses what it cannot hold."""
    with _command(model, stream, "-", "--realtime") as (process, lines):
        process.stdin.write(stream[0][: 2**17])  # more than a new pipe holds, so it has started
        for at, (piece, due) in enumerate(_paced(stream, passes, pace)):
            if due < RECORDER_BYTES:
                process.stdin.write(piece if at else piece[2**17 :])
    return lines


def _clone(fleet, model, minutes=10):
    """Eight radios send ten frames a second each, and a clone of one joins them midway."""
    fleet, duration_s = fleet.with_clone(0), 60.0 * minutes
    schedule = fleet.turns(range(8), count=round(10 * duration_s) - 1, period_s=0.0125)
    intrusions_s = np.arange(duration_s / 2 + 0.006, duration_s - 0.1, 0.1)
    schedule += [(time_s, -1) for time_s in intrusions_s]
    recording = fleet.record_shared(schedule, session=5, duration_s=duration_s, reuse_noise=True)
    verdicts, alarms = 0, []
    for report in live.watch(model, recording.capture):
        verdicts += isinstance(report, Verdict)
        if isinstance(report, live.Event) and report.event == "alarm":
            alarms.append(report.details)
    began_s = intrusions_s[0]
    true = [one for one in alarms if one["device"] == fleet[0].name and one["stream_s"] >= began_s]
    frames = int((intrusions_s < true[0]["stream_s"] + 1e-3).sum()) if true else np.inf
    detail = f"simulated; {minutes} minutes, {verdicts:,} verdicts, 3 enrolment sessions"
    yield Row("watch: a clone's frames until its alarm", frames, "frames", 20, detail, at_most=True)
    yield Row("watch: any other alarms", len(alarms) - bool(true), "alarms", 0, detail, True)
