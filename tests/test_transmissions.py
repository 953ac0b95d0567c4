"""Repeats share a number, whatever the blocks, and no other burst has it."""

import numpy as np
import pytest

from rfprint.bursts import Bursts
from rfprint.transmissions import LONGEST_S, Gatherer, numbered

RATE = 1e5


def heard(times_s, carriers_hz, file="a"):
    rows = np.ones((len(times_s), 4), np.complex64)
    position = np.rint(np.multiply(times_s, RATE))
    columns = {
        "length": 2000,
        "snr_db": 20.0,
        "noise_power": 1.0,
        "sample_rate": RATE,
        "file": file,
    }
    return Bursts.from_rows(rows, position=position, carrier_hz=carriers_hz, **columns)


def groups(bursts):
    numbers = bursts.transmission.tolist()
    return [numbers.index(each) for each in numbers]


def test_repeats_are_joined_across_another_senders():
    bursts = heard([0, 0, 0.03, 0.04, 0.09, 0.5], [0, 50e3, 200, 50e3, 400, 400])
    assert groups(numbered(bursts, repeats=True)) == [0, 1, 0, 1, 0, 5]
    assert groups(numbered(bursts, repeats=False)) == list(range(6))


def test_files_and_loose_rows_share_no_number():
    parts = [heard([0, 0.03], [hz, hz], file) for hz, file in enumerate("ab")]
    parts += [Bursts.from_rows(np.ones((2, 4), np.complex64), snr_db=db) for db in (8, 9)]
    joined = Bursts.concatenate([numbered(part, repeats=True) for part in parts])
    assert groups(joined) == [0, 0, 2, 2, 4, 5, 6, 7]


@pytest.mark.parametrize("block_s", [0.01, 0.37, 5.0])
def test_a_stream_gives_whole_transmissions_in_order_and_in_time(block_s):
    rng = np.random.default_rng(0)
    times_s = np.r_[np.arange(0, 20, 0.05), rng.uniform(0, 40, 300)]
    carriers_hz = np.r_[np.zeros(400), rng.integers(1, 4, 300) * 30e3]
    order = times_s.argsort()
    bursts, gatherer, batches = heard(times_s[order], carriers_hz[order]), Gatherer(), []
    for now_s in np.arange(0, 41 + block_s, block_s):
        low, high = np.rint(np.array([now_s - block_s, now_s]) * RATE)
        batch = gatherer.push(
            bursts[(bursts.position >= low) & (bursts.position < high)], settled=high
        )
        assert (high - batch.position <= (LONGEST_S + block_s) * RATE + 1).all()
        batches.append(batch)
    whole = numbered(bursts, repeats=True).transmission
    assert np.array_equal(Bursts.concatenate(batches).transmission, whole)
    assert sum(len(set(batch.transmission)) for batch in batches) == len(set(whole))
