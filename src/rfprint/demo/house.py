"""A simulated house in real time, to which come a neighbour, a clone and a replay."""

from __future__ import annotations

import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from rfprint import live
from rfprint.io import Capture
from rfprint.io.blocks import Block
from rfprint.io.feed import Feed
from rfprint.io.sources import Source
from rfprint.live.watching import Watch
from rfprint.model import train
from rfprint.receiver import find_bursts
from rfprint.simulation import Fleet, replay
from rfprint.simulation.air import Air
from rfprint.simulation.household import Household
from rfprint.support.arrays import Array
from rfprint.support.files import PathLike
from rfprint.support.progress import log

NEIGHBOUR_S, CLONE_S, REPLAY_S = 20, 45, 80  # when each arrives

_ENROLLED_DAYS = 3
_PERIODS_S = {"porch": 5, "attic": 7, "power-meter": 4}  # real ones take a minute
_NEIGHBOUR_PERIOD_S, _CLONE_PERIOD_S, _CLONE_STAYS_S = 6, 8, 60
_RING_S, _RINGS_PER_S = 10, 1 / 40  # the ring that is recorded; after that they come by chance
_NEIGHBOUR_HZ = -110e3
_BLOCKS_PER_S = 10


def watch_house(folder: PathLike, *, serve: str | int | None, seed: int = 0) -> Watch:
    """Enrol the house's sensors, and watch it under ``learn``. Both files go into ``folder``."""
    house, model = Household(seed=seed), Path(folder, "house.model")
    log.info("Enrolling a simulated house's %d sensors. The first run takes a minute.", len(house))
    train(house.bursts(sessions=_ENROLLED_DAYS, count=9)).save(model)
    rate, center_hz = house.waveform.sample_rate, house.waveform.center_frequency

    def receive(feed: Feed) -> None:
        began_s = time.monotonic()
        for second in seconds_of(house):
            for samples in np.split(second, _BLOCKS_PER_S):
                due_s = (feed.position + len(samples)) / rate
                if feed.closed.wait(began_s + due_s - time.monotonic()):
                    return
                feed.put_block(Block(samples, feed.position, time.time() - due_s, center_hz))

    source = Source("a simulated house", rate, Feed(receive, sample_rate=rate))
    return live.watch(model, source, learn=True, state=Path(folder, "house.state"), serve=serve)


def seconds_of(house: Household) -> Iterator[Array]:
    """What is on the air on the day after the enrolment, a second at a time, without end."""
    rate, center_hz = house.waveform.sample_rate, house.waveform.center_frequency
    air, rng = Air(rate, seed=house.seed), np.random.default_rng(house.seed)
    links = {name: house.link(name, session=_ENROLLED_DAYS) for name in house.names}
    clone = house.with_clone("porch").link(-1, session=_ENROLLED_DAYS)
    other_make: dict[str, Any] = {"seed": house.seed + 1, "sample_rate": rate, "unit_s": 550e-6}
    hardware = Fleet("ook", **other_make)[0].hardware.replace(
        carrier_ppm=1e6 * _NEIGHBOUR_HZ / center_hz
    )
    neighbour = Fleet("ook", hardware=[hardware], **other_make).link(0)
    recorded = np.empty(0, np.complex64)
    for now_s in count():
        for place, (name, period_s) in enumerate(_PERIODS_S.items()):
            if now_s % period_s == place + 1:
                air.send(links[name], now_s + 0.1 + 0.2 * place)
        if now_s == _RING_S or (now_s > REPLAY_S + 1 and rng.random() < _RINGS_PER_S):
            air.send(links["doorbell"], now_s + 0.6)
        if now_s >= NEIGHBOUR_S and (now_s - NEIGHBOUR_S) % _NEIGHBOUR_PERIOD_S == 0:
            air.send(neighbour, now_s + 0.4)
        if 0 <= now_s - CLONE_S < _CLONE_STAYS_S and (now_s - CLONE_S) % _CLONE_PERIOD_S == 0:
            air.send(clone, now_s + 0.55)
        if now_s == REPLAY_S:
            heard = find_bursts(Capture.from_samples(recorded, sample_rate=rate))
            rung = np.argsort(np.abs(heard.carrier_hz - links["doorbell"].carrier_hz))[:3]
            air.add(replay(heard[np.sort(rung)], seed=house.seed).samples, now_s + 0.1)
        second = air.take(1)
        recorded = second if now_s == _RING_S else recorded
        yield second
