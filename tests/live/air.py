"""Putting bursts on the air in a chosen order, and collecting a monitor's events."""

import os
import threading
import time
from itertools import pairwise

import numpy as np

from rfprint import live
from rfprint.bursts import Bursts
from rfprint.live import Event
from rfprint.live.state.journal import Journal
from rfprint.receiver import synchronized


def on_air(sent, order, *, period_s=0.02, start_s=0.0):
    """The radios' bursts in this order, each radio's used in turn."""
    used = [0] * len(sent)
    parts = []
    for radio in order:
        parts.append(sent[radio][used[radio] % len(sent[radio])])
        used[radio] += 1
    bursts = Bursts.concatenate(parts)
    times_s = start_s + period_s * np.arange(len(bursts))
    return bursts.replace(position=np.round(times_s * bursts.sample_rate), file="air")


def events_of(monitor, bursts, *, batch=50):
    reports = []
    bursts = synchronized(bursts.replace(transmission=-1))  # numbered anew, as they now lie
    begins = np.sort(np.unique(bursts.transmission, return_index=True)[1])
    cuts = begins[np.unique(begins // batch, return_index=True)[1]]
    for part in (bursts[first:last] for first, last in pairwise([*cuts, len(bursts)])):
        reports += monitor.push(part) + monitor.advance(part.position[-1] / part.sample_rate[-1])
    return [each for each in reports + monitor.flush() if isinstance(each, Event)]


def remembered(path, monitor, parts, *, keep_days=90):
    """Put each part's events, and the state that it leaves, into a state file."""
    journal, facts = Journal(path, monitor, keep_days), {"stream_s": 0, "state": "stopped"}
    journal.start(facts)
    for part in parts:
        reports = monitor.push(part) + monitor.advance(part.position[-1] / part.sample_rate[-1])
        journal.record(events_in(reports), facts, now=True)
    journal.close()


def gist(events):
    return [(each.event, each.kind) for each in events]


def events_in(reports):
    return [each for each in reports if isinstance(each, Event)]


def eventually(condition, patience_s=60):
    deadline_s = time.monotonic() + patience_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s
        time.sleep(0.02)
    return result


class Piped:
    """A running watch on 20 MS/s, which is sent captures."""

    def __init__(self, model, path, **options):
        os.mkfifo(path)
        self.watch = live.watch(model, path, rate="20M", format="cf32", **options)
        self.reports = []
        self._thread = threading.Thread(target=self.reports.extend, args=[self.watch], daemon=True)
        self._thread.start()
        self._pipe = path.open("wb")
        self._pipe.write(bytes(8))  # a pipe that ends empty is an error

    def send(self, capture):
        samples = capture.read(0, capture.sample_count)
        self._pipe.write(np.concatenate([samples, np.tile(samples[:256], 2048)]).tobytes())
        self._pipe.flush()

    def event(self, kind):
        return eventually(
            lambda: [e for e in events_in(self.reports) if kind in (e.kind, e.event)]
        )[0]

    def end(self):
        self._pipe.close()
        self.watch.stop()
        self._thread.join(60)
