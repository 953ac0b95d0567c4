"""Putting bursts on the air in a chosen order, and collecting a monitor's events."""

import numpy as np

from rfprint.bursts import Bursts
from rfprint.live import Event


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
    for part in (bursts[first : first + batch] for first in range(0, len(bursts), batch)):
        reports += monitor.push(part) + monitor.advance(part.position[-1] / part.sample_rate[-1])
    return [each for each in reports + monitor.flush() if isinstance(each, Event)]


def gist(events):
    return [(each.event, each.kind) for each in events]
