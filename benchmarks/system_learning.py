"""A simulated week of ``watch --learn``: three sensors, and 50 emitters that pass daily.

The samples go through the whole watch. Only the idle time between transmissions is left out.
"""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import psutil

from benchmarks.harness import Row
from rfprint import live
from rfprint.io.blocks import Block
from rfprint.io.feed import Feed
from rfprint.io.sources import Source
from rfprint.live.learning.catalogue import MOST_BYTES, MOST_EMITTERS
from rfprint.simulation import Fleet
from rfprint.simulation.air import Air

DAY_S, RATE, CENTER_HZ, BEGAN_S = 86_400, 250e3, 433.92e6, 1.8e9
DAYS, PASSING, VISIT, OWN_PERIOD_S = 7, 50, 3, 7200
MAKES = [
    *(("ook", {"coding": "width", "unit_s": unit_s}) for unit_s in (150e-6, 250e-6)),
    *(("ook", {"coding": "position", "unit_s": unit_s}) for unit_s in (200e-6, 400e-6)),
    ("fsk", {}),
]


def run():
    with tempfile.TemporaryDirectory() as folder:
        watch = live.watch(
            Path(folder, "model"), _source(), learn=True, state=Path(folder, "state")
        )
        entries, kinds, days = watch.outlets.journal.catalogue.entries, Counter(), {}
        for batch in watch.batches():
            kinds.update(each.kind for each in batch)
            held = sum(each.held_bytes for each in entries.values())
            days[watch.position // (DAY_S * RATE)] = (
                psutil.Process().memory_info().rss,
                held,
                len(entries),
            )
        state_mb = Path(folder, "state").stat().st_size / 1e6
    memory_mb, held_mb, listed = (np.array([*days.values()]) / [1e6, 1e6, 1]).T
    limit_mb, what = MOST_BYTES / 1e6, "watch --learn, a week among 50 passing emitters"
    detail = f"simulated; {kinds['new_emitter']} announced, of {PASSING + 3} radios"
    yield Row(f"{what}: emitters kept", listed.max(), "", MOST_EMITTERS, detail, at_most=True)
    yield Row(f"{what}: samples held", held_mb.max(), "MB", limit_mb, "simulated", at_most=True)
    yield Row(f"{what}: state", state_mb, "MB", 1.5 * limit_mb, "simulated", at_most=True)
    detail = f"simulated; by day, {', '.join(f'{each:.0f}' for each in memory_mb)} MB"
    gained_mb = memory_mb.max() - memory_mb[0]
    yield Row(
        f"{what}: memory gained after day 1", gained_mb, "MB", 2 * limit_mb, detail, at_most=True
    )


def _source():
    """Each radio drifts from day to day. A visit is three transmissions, a minute apart."""
    fleets = [
        Fleet(signal, devices=PASSING // len(MAKES) + 1, seed=seed, sample_rate=RATE, **settings)
        for seed, (signal, settings) in enumerate(MAKES)
    ]
    rng, schedule = np.random.default_rng(0), []
    for day in range(DAYS):
        for place, fleet in enumerate(fleets):
            *passing, own = (fleet.link(name, session=day) for name in fleet.names)
            times_s = np.arange(10 * place, DAY_S, OWN_PERIOD_S) if place % 2 == 0 else ()
            schedule += [(day * DAY_S + at_s, own) for at_s in times_s]
            for link in passing:
                came_s = day * DAY_S + rng.uniform(60, DAY_S - 600)
                schedule += [(came_s + 60 * turn, link) for turn in range(VISIT)]

    def receive(feed):
        air = Air(RATE)
        for at_s, link in sorted(schedule, key=lambda each: each[0]):
            air.send(link, air.now_s + 0.1)
            position = max(round(at_s * RATE), feed.position)
            feed.put_block(Block(air.take(0.5), position, BEGAN_S, CENTER_HZ))

    return Source("week", RATE, Feed(receive, sample_rate=RATE))
