"""`rfprint watch` on a busy 1090 MHz from a pipe, beside dump1090, which only decodes."""

import shutil
import subprocess
import time

from benchmarks.harness import Row
from benchmarks.system_frames import on_cores
from benchmarks.system_watch import _speed, _stored
from rfprint.model import train
from rfprint.simulation import Fleet

PEER = "dump1090-mutability"


def run(passes=40):
    fleet = Fleet("modes", sample_rate=2.4e6)
    model = train(fleet.bursts(sessions=3, count=40))
    schedule = fleet.turns(count=125, period_s=1 / 1000)
    stream = _stored(fleet.record_shared(schedule, session=5, duration_s=1.0), "cu8")
    what = "Mode S at 2.4 MS/s, 1,000 frames a second, one core"
    on_cores(1)
    yield (ours := _speed(what, model, stream, passes, target=10))
    if shutil.which(PEER):
        stored, command = stream[0] * passes, [PEER, "--ifile", "-", "--raw"]
        began = time.perf_counter()
        frames = subprocess.run(command, input=stored, capture_output=True, check=True).stdout
        speed = passes / (time.perf_counter() - began)
        detail = f"it ran at {speed:.0f} times real time, and read {frames.count(b';'):,} frames"
        yield Row(f"watch: {what}, against dump1090", ours.figure / speed, "x", detail=detail)
