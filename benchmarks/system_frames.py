"""Wi-Fi and Bluetooth LE through `watch` and `identify`, on two cores and on one."""

import os
import tempfile
from pathlib import Path

import numpy as np

import rfprint
from benchmarks.harness import Row, race
from benchmarks.speed_wifi import RATE, find, saturated
from benchmarks.system_watch import SHORTEST_GAP_S, _speed, _stored
from rfprint.model import identify_stream
from rfprint.simulation import Fleet

CORES = sorted(os.sched_getaffinity(0))[:2]


def on_cores(count):
    """For this thread, and for the threads and processes that it starts."""
    os.environ.pop("OMP_NUM_THREADS", None)
    os.sched_setaffinity(0, CORES[:count])


def streams():
    """Each one's name, fleet, seconds between frames, passes of half a second, and target."""
    yield "Wi-Fi at 20 MS/s, 2,000 frames a second", Fleet(sample_rate=RATE), 1 / 2000, 20, 4
    full = Fleet(sample_rate=RATE, mbps=54, octets=1500)
    period_s = full.waveform.longest_s + SHORTEST_GAP_S
    yield "a saturated Wi-Fi channel, every frame measured", full, period_s, 8, 1
    yield "Bluetooth LE at 4 MS/s, 1,000 packets a second", Fleet("ble"), 1 / 1000, 60, 10


def identify_speed(model, stream, passes):
    stored, format, recording = stream
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, f"capture.{format}")).write_bytes(stored * passes)
        options = {"rate": recording.sample_rate, "front_end": model.front_end}
        (seconds,) = race(
            lambda: list(identify_stream(model, rfprint.scan(path, **options))), rounds=3
        )
    return passes * recording.sample_count / recording.sample_rate / seconds


def compared(what, two, one):
    detail = f"simulated; {two:.2f} and {one:.2f} times real time"
    return Row(f"{what}: two cores against one", two / one, "x", detail=detail)


def run():
    for what, fleet, period_s, passes, target in streams():
        on_cores(2)
        model = rfprint.train(fleet.bursts(sessions=3, count=40))
        schedule = fleet.turns(count=int(0.5 / period_s) // len(fleet), period_s=period_s)
        stream = _stored(fleet.record_shared(schedule, session=5), "cs16")
        watched, identified = [], []
        for count in 2, 1:
            on_cores(count)
            watched.append(_speed(f"{what}, 2 cores", model, stream, passes, target=target))
            identified.append(identify_speed(model, stream, passes // 4))
        yield watched[0]
        yield compared(f"watch: {what}", *(row.figure for row in watched))
        yield compared(f"identify: {what}", *identified)

    samples, frames = saturated(np.random.default_rng(0), samples=10**7)
    speeds = []
    for count in 2, 1:
        on_cores(count)
        speeds.append(len(samples) / RATE / race(lambda: find(samples))[0])
    what = f"the detector alone, {frames / len(samples) * RATE:,.0f} frames a second measured whole"
    yield Row(f"{what}, 2 cores", speeds[0], "x real time", 1, "simulated")
    yield compared(what, *speeds)
