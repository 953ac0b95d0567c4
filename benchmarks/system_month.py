"""Thirty simulated days in a house with no attacker: its alarms, its memory and its state.

Each day is a new session of the simulator, so every impairment steps at midnight.
"""

import heapq
import tempfile
from pathlib import Path

import numpy as np
import psutil

import rfprint
from benchmarks.drill import alarms, transmissions, watching
from benchmarks.harness import Row
from rfprint.simulation.household import Household
from rfprint.simulation.recording import DAY_S

DAYS, FIRST_DAY = 30, 7
PERIODS_S = {"porch": 900.0, "attic": 1130.0, "power-meter": 1370.0}
RINGS_A_DAY, PRESSES_A_DAY, UNHEARD = 4, 0.3, 0.03


def month(house, rng, grown):
    for day in range(DAYS):
        span_s = day * DAY_S, (day + 1) * DAY_S
        times_s = {"doorbell": rng.uniform(*span_s, rng.poisson(RINGS_A_DAY))}
        for name, period_s in PERIODS_S.items():
            due_s = period_s * np.arange(*np.ceil(np.divide(span_s, period_s))) + 3
            due_s = (due_s + rng.normal(0, 0.05, len(due_s)))[rng.random(len(due_s)) > UNHEARD]
            times_s[name] = np.r_[due_s, rng.uniform(*span_s, rng.poisson(PRESSES_A_DAY))]
        pieces = (
            zip(
                np.sort(own_s),
                transmissions(house, name, len(own_s), session=FIRST_DAY + day),
                strict=True,
            )
            for name, own_s in times_s.items()
            if len(own_s)
        )
        yield from heapq.merge(*pieces, key=lambda piece: piece[0])
        grown()


def run():
    house, sizes = Household(seed=102), []
    model = rfprint.train(house.bursts(sessions=3, count=12))
    with tempfile.TemporaryDirectory() as folder:
        state = Path(folder, "state")

        def grown():
            sizes.append((psutil.Process().memory_info().rss / 1e6, state.stat().st_size / 1e6))

        air, rate = month(house, np.random.default_rng(0), grown), house.waveform.sample_rate
        watch = watching(model, air, day=FIRST_DAY, rate=rate, state=state)
        found = [each for each in watch if isinstance(each, rfprint.live.Event)]
    suspects = sum(each.kind == "suspect" for each in found)
    said = "; ".join(each.message for each in alarms(found))
    detail = f"simulated; {watch.monitor.bursts:,} bursts, {suspects} suspect notices; {said}"
    yield Row("alarms in 30 days with no attacker", len(alarms(found)), "", 3, detail, at_most=True)
    memory_mb, state_mb = np.transpose(sizes)
    gained_mb = np.median(memory_mb[-5:]) - np.median(memory_mb[10:15])
    yield Row("memory gained from day 13 to day 28", gained_mb, "MB", 20, "simulated", at_most=True)
    yield Row("the state after 30 days", state_mb[-1], "MB", detail=f"{state_mb[14]:.1f} after 15")
