import numpy as np
import pytest

from rfprint.bursts import Bursts, Window
from rfprint.signals import generic


def fleet(bench, make, ids):
    parts = [
        bench.bursts([make(np.r_[own, bench.bits(16)]) for _ in range(6)]).replace(device=str(own))
        for own in ids
    ]
    return Bursts.concatenate(parts)


@pytest.mark.parametrize(("kind", "first_difference"), [("ook", 12 * 180 + 60), ("fsk", 12 * 20)])
def test_the_default_window_ends_before_the_ids_differ(bench, kind, first_difference):
    preamble = [1, 0] * 6
    bursts = fleet(bench, getattr(bench, kind), [[*preamble, 0, 1, 1], [*preamble, 1, 1, 0]])
    window, reason = generic.default_window(bursts, rate=bench.rate)
    assert window.start == 0
    assert 0.8 * first_difference < window.length <= first_difference
    assert "share" in reason


def test_one_device_keeps_its_payload_out_of_the_window(bench):
    bursts = fleet(bench, bench.fsk, [[1, 0] * 10])
    assert 320 < generic.default_window(bursts, rate=bench.rate)[0].length <= 440


def test_ids_that_differ_at_once_leave_the_floor_and_a_warning(bench):
    bursts = fleet(bench, bench.fsk, [[0, 1] * 8, [1, 0] * 8])
    window, reason = generic.default_window(bursts, rate=bench.rate)
    assert window == (0, 32)
    assert "id bits" in reason


def test_a_table_is_taken_whole(bench):
    table = Bursts.from_rows(bench.noise(900).reshape(9, 100), sample_rate=1e6, tabular=True)
    assert generic.default_window(table, rate=1e6)[0] == (0, 100)


def test_conditioning_removes_carrier_phase_and_level(bench):
    packet = bench.ook(bench.bits(32))
    parts = [
        bench.bursts([level * packet] * 2, carrier_hz=carrier_hz, noise=1e-5 * level**2)
        for level, carrier_hz in [(1, 31e3), (40, -70e3)]
    ]
    waveforms = generic.condition(Bursts.concatenate(parts), rate=bench.rate, window=Window(0, 900))
    assert np.abs(waveforms - packet[20:920]).mean(1).max() < 0.02
