"""Grouping made-up estimates of sensors, whose senders are known."""

import numpy as np
import pytest

from rfprint import Bursts, FrontEnd
from rfprint.emitters import Measured, list_emitters
from rfprint.hardware.estimates import Estimates, Feature

FEATURES = [
    Feature("carrier_hz", "carrier", "Hz", 32e3, 13e3, imitable=True, per_receiver_ppm=434),
    Feature("clock_ppm", "clock", "ppm", 30, 250, per_receiver_ppm=1),
    Feature("pulse_width_us", "width", "µs", 5, 2),
    Feature("pull_hz", "pull", "Hz", 250, 50),
]
NOISE = np.array([50, 30, 0.3, 20])
SENSOR = np.array([10e3, 0, 0, 900])


def emitters(rng, truths, *, length=1000, kind="a", sender="", repeats=3):
    """Each of ``truths`` is a transmission. The other arguments are for all, or for each."""
    count = len(truths)
    length, kind, sender = (
        np.resize(each, count).repeat(repeats) for each in (length, kind, sender)
    )
    values = np.repeat(truths, repeats, 0) + NOISE * rng.standard_normal((count * repeats, 4))
    bursts = Bursts.from_rows(
        np.zeros((len(values), 0)),
        front_end=FrontEnd(signal="any"),
        sample_rate=1e4,
        transmission=np.arange(count).repeat(repeats),
        position=np.arange(len(values)) * 10**5,
        carrier_hz=0.0,
        snr_db=30.0,
        length=length,
        sender=sender,
    )
    estimates = Estimates(values, np.broadcast_to(NOISE**2, values.shape), kind.astype(object))
    found = list_emitters(Measured(bursts, estimates, lambda kind: FEATURES))
    return [(each.transmissions, each.sure) for each in found]


def test_a_sensor_that_warms_is_one_emitter(rng):
    warmth = 1 - np.exp(-np.arange(30) / 8)
    assert emitters(rng, SENSOR + np.outer(warmth, [-20e3, 300, 60, 300])) == [(30, True)]


@pytest.mark.parametrize("count", [200, 2000])
def test_a_sensor_that_warms_and_cools_each_day_is_one_emitter(rng, count):
    warmth = np.sin(np.linspace(0, 6 * np.pi, count))
    assert emitters(rng, SENSOR + np.outer(warmth, [-10e3, 200, 8, 100])) == [(count, True)]


def test_a_jump_is_not_surely_a_second_radio_but_taking_turns_is(rng):
    both = np.array([SENSOR, SENSOR + np.array([8e3, 1500, 15, 0])])
    assert sorted(emitters(rng, both.repeat(6, 0))) == [(6, False), (6, True)]
    assert emitters(rng, np.tile(both, (6, 1))) == [(6, True), (6, True)]


def test_another_type_of_message_is_the_same_radio_and_a_copy_is_not(rng):
    turns = np.tile([SENSOR, SENSOR + np.array([0, -3000, 40, 0])], (5, 1))
    assert emitters(rng, turns, length=[1000, 1500]) == [(10, True)]
    assert emitters(rng, turns, length=[1000, 1500], kind=["a", "b"], sender="id") == [(10, True)]
    assert emitters(rng, turns) == [(5, True), (5, True)]


def test_neighbours_that_share_an_id_are_two_radios(rng):
    both = np.array([SENSOR, SENSOR + np.array([70e3, 0, 0, 0])])
    assert [count for count, _ in emitters(rng, both.repeat(4, 0), sender="id")] == [4, 4]
