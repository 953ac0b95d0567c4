"""A simulated week in a house: drift by day and night, a new battery, a jammer, a clone, two kills.

The samples go through the whole watch. Only the idle time between transmissions is left out, as a
network source leaves out what it drops.
"""

import json
import multiprocessing
import os
import signal
import tempfile
from collections import Counter
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import psutil

from benchmarks.drill import sent, transmissions
from benchmarks.harness import Row
from rfprint import live
from rfprint.dsp.phasors import rotation
from rfprint.io.blocks import Block
from rfprint.io.feed import Feed
from rfprint.io.sources import Source
from rfprint.live.state import database as state
from rfprint.model import Model, train
from rfprint.simulation import Fleet

HOUR_S, RATE, BEGAN_S = 3600.0, 250e3, 1.8e9
FLEET = Fleet("ook", devices=3, sample_rate=RATE).with_clone(0)
# In hours:
FLAT, NEW_BATTERY, ACCEPTED = 24, 40, 48
JAMMED, CLONED = (70, 86), (110, 125)
KILLED = (60, 118)
EXPECTED = [
    ("notice", "silent"),
    ("notice", "new_id"),
    ("notice", "model"),
    ("notice", "back"),
    ("health", "raised_floor"),
    ("alarm", "jamming"),
    ("health", "recovered"),
    ("cleared", "jamming"),
    ("alarm", "mismatch"),
    ("cleared", "mismatch"),
    ("health", "ended"),
]


def run():
    with tempfile.TemporaryDirectory() as folder:
        events, memory_mb = week(Path(folder), period_s=300)
        size_mb = Path(folder, "state").stat().st_size / 1e6
    found = [(each["event"], each["kind"]) for each in events]
    detail = f"simulated; {', '.join(kind for _, kind in found)}; state {size_mb:.1f} MB"
    yield Row("watch: a week's events are as expected", int(found == EXPECTED), "", 1, detail)
    growth = max(own[-1] - own[len(own) // 4] for own in memory_mb)
    detail = f"simulated; over the last three quarters of each run, of {memory_mb[-1][-1]:.0f} MB"
    yield Row("watch: memory gained in that week", growth, "MB", 20, detail, at_most=True)


def week(folder, *, period_s):
    """The events that the state file holds at the end, and each run's memory by the hour."""
    train(FLEET.bursts(sessions=4, count=9, devices=range(3))).save(folder / "model")
    ends = [0, *KILLED, 168]
    for span in pairwise(ends):
        child = multiprocessing.get_context("spawn").Process(
            target=_watch, args=(folder, *span, period_s)
        )
        child.start()
        child.join()
        assert child.exitcode == (-signal.SIGKILL if span[1] in KILLED else 0)
    with state.opened(folder / "state") as database:
        events = [*map(json.loads, state.event_lines(database))]
    return events, [np.loadtxt(folder / f"memory{first}") for first in ends[:-1]]


def _schedule(first_h, last_h, period_s):
    """Each transmission's time, radio, and the keys by which rtl_433 names it."""
    for at_s in np.arange(first_h * HOUR_S, last_h * HOUR_S, period_s) + 30:
        hour = at_s / HOUR_S
        ids = [{"model": name} for name in ("radio00", "radio01", "radio02", "radio00")]
        if hour >= FLAT:
            ids[1] = {"model": "Make", "id": 77}
        on = [True, not FLAT <= hour < NEW_BATTERY, True, CLONED[0] <= hour < CLONED[1]]
        yield from ((at_s + 20 * radio, radio, ids[radio]) for radio in range(4) if on[radio])


def _watch(folder, first_h, last_h, period_s):
    rng, origin_s = np.random.default_rng(first_h), first_h * HOUR_S
    # A transmission that is sent twice is a replay, so each run goes on where the last left off.
    before = Counter(radio for _, radio, _ in _schedule(0, first_h, period_s))
    packets = [
        islice(
            transmissions(FLEET, radio, int(168 * HOUR_S / period_s), session=9),
            before[radio],
            None,
        )
        for radio in range(4)
    ]
    idle = sent(FLEET, 0, 1, session=8)[0][:10_000]
    noise = float(idle.real.std())
    schedule = list(_schedule(first_h, last_h, period_s))
    labels = [{"time": f"@{at_s - origin_s + 0.15}s", **keys} for at_s, _, keys in schedule]
    (folder / "labels").write_text("".join(json.dumps(each) + "\n" for each in labels))

    def put(feed, at_s, samples):
        jammed = JAMMED[0] <= at_s / HOUR_S < JAMMED[1]
        added = rng.normal(0, noise * (100 if jammed else 0.5), 2 * len(samples)).view(complex)
        position, tuned_hz = round((at_s - origin_s) * RATE), FLEET.waveform.center_frequency
        samples = (samples + added).astype(np.complex64)
        feed.put_block(Block(samples, position, BEGAN_S + origin_s, tuned_hz))

    def receive(feed):
        quiet = np.tile(idle, 625)  # 25 s, so that a change of floor is seen at once
        for at_s, radio, _ in schedule:
            if radio == 0 and (at_s - 30) / HOUR_S in JAMMED:
                put(feed, at_s - 30, quiet)
            # Each sensor hangs in its own spot, and warms by day.
            drift_hz = 3e3 * np.sin(2 * np.pi * (at_s / 86_400 + radio % 3 / 8))
            packet = next(packets[radio])
            put(feed, at_s, packet * rotation(drift_hz / RATE * np.arange(len(packet))))
        if last_h in KILLED:
            feed.closed.wait()

    source = Source("week", RATE, Feed(receive, sample_rate=RATE), format="cf32")
    watch = live.watch(folder / "model", source, labels=folder / "labels", state=folder / "state")
    accepted, noted_h = first_h > ACCEPTED, 0
    with (folder / f"memory{first_h}").open("w", buffering=1) as memory:
        for _ in watch.batches():
            now_s = origin_s + watch.position / RATE
            if now_s / HOUR_S > ACCEPTED and not accepted:
                with Model.editing(folder / "model") as model:
                    model.add_address("radio01", "Make-77")
                accepted = True
            if now_s // HOUR_S > noted_h:
                noted_h = now_s // HOUR_S
                print(psutil.Process().memory_info().rss / 1e6, file=memory)
            if last_h in KILLED and now_s > schedule[-1][0]:
                os.kill(os.getpid(), signal.SIGKILL)
