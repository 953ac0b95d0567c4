"""The front end on BPSK made here, sample by sample, and not by the simulator."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import zoom_fft

from rfprint import Bursts, Capture, FrontEnd
from rfprint.bursts import Window
from rfprint.dataset import find_bursts
from rfprint.dsp import degrade
from rfprint.dsp.lines import strongest_line
from rfprint.signals import bpsk
from rfprint.simulation import Fleet

RATE = 1e6
BPSK = FrontEnd(signal="bpsk")


def pulse(t, roll_off):
    """A root raised cosine at ``t`` symbols from its peak, or for ``None`` a soft rectangle."""
    if roll_off is None:
        return (np.tanh(12 * (t + 0.5)) - np.tanh(12 * (t - 0.5))) / 2
    top = np.sin(np.pi * t * (1 - roll_off)) + 4 * roll_off * t * np.cos(np.pi * t * (1 + roll_off))
    return top / (np.pi * t * (1 - (4 * roll_off * t) ** 2))


def transmissions(rng, *, period=10.0, roll_off=0.35, fixed=48, ids=((),), count=8, snr_db=30):
    """Rows with idle ends, (bursts, samples), with their starts and carriers."""
    shared = np.random.default_rng(1).choice([-1, 1], fixed)
    time = np.arange(round(260 * period))
    starts = rng.uniform(40, 50, count) * period
    carriers_hz = rng.uniform(-0.1, 0.1, count) * RATE
    rows = []
    for index, (start, carrier_hz) in enumerate(zip(starts, carriers_hz, strict=True)):
        symbols = np.concatenate([shared, ids[index % len(ids)], rng.choice([-1, 1], 160)])[:160]
        shaped = pulse((time[:, None] - start) / period - 0.5 - np.arange(160), roll_off) @ symbols
        rows.append(shaped * np.exp(2j * np.pi * (carrier_hz / RATE * time + rng.random())))
    noise = rng.standard_normal((count, len(time), 2)) @ [1, 1j] * np.sqrt(period / 2.7)
    noisy = rows * rng.uniform(0.7, 1.4, (count, 1)) + noise * 10 ** (-snr_db / 20) + 0.05j
    return noisy.astype(np.complex64), starts, carriers_hz


def detected(rows):
    return find_bursts(Capture.from_samples(rows.ravel(), sample_rate=RATE), BPSK)


def table(rows, **columns):
    return bpsk.synchronize(
        Bursts.from_rows(rows, front_end=BPSK, sample_rate=RATE, tabular=True, **columns)
    )


def test_a_line_lies_where_the_chirp_z_transform_peaks(rng):
    values = rng.standard_normal((100, 2)) @ [1, 1j] + np.exp(-0.7j * np.arange(100))
    peak = np.abs(zoom_fft(values, [-0.12, -0.10], 20_000, fs=1)).argmax()
    assert strongest_line(values)[0] == pytest.approx(-0.12 + 1e-6 * peak, abs=2e-6)


@pytest.mark.parametrize(
    ("period", "roll_off"), [(4, 0.35), (2.7, 0.5), (20, 0.2), (13.37, 1.0), (25, None)]
)
def test_any_rate_and_pulse_is_timed_tuned_and_made_alike(rng, period, roll_off):
    rows, starts, carriers_hz = transmissions(rng, period=period, roll_off=roll_off)
    bursts = detected(rows)
    found = bursts.position - np.ceil(bursts.start) + bursts.start
    np.testing.assert_allclose(found % rows.shape[1], starts, atol=0.05 * period)
    np.testing.assert_allclose(bursts.carrier_hz, carriers_hz, atol=5e-5 * RATE / period)
    rate = bpsk.working_rate(bursts)
    symbol = period * rate / RATE
    assert symbol >= 10
    window, reason = bpsk.default_window(bursts, rate=rate)
    assert 44 <= window.length / symbol <= 48 and "fixed symbols" in reason
    waveforms = bpsk.condition(bursts, rate=rate, window=window)
    assert waveforms.dtype == np.complex64
    np.testing.assert_allclose(np.abs(waveforms).max(1), 1, rtol=1e-5)
    assert (waveforms[:, round(symbol / 2)].real > 0.3).all()
    assert waveforms.imag.std() < 0.05 and waveforms.real.std(0).mean() < 0.06


@pytest.mark.parametrize(("period", "snr_db"), [(60, 40), (50, 12)])
def test_neither_slow_reversals_nor_noise_break_a_burst_up(rng, period, snr_db):
    bursts = detected(transmissions(rng, period=period, snr_db=snr_db, count=5)[0])
    np.testing.assert_allclose(bursts.length / period, [160] * 5, atol=3)


def test_noise_gives_no_burst_and_a_continuous_signal_gives_segments(rng):
    assert not len(detected((rng.standard_normal((50_000, 2)) @ [1, 1j]).astype(np.complex64)))
    symbols = np.convolve(np.repeat(rng.choice([-1, 1], 2100), 8), np.hanning(9), "same")
    segments = detected((symbols * np.exp(0.2j * np.arange(len(symbols)))).astype(np.complex64))
    assert segments.length.tolist() == [4096] * 4
    np.testing.assert_allclose(segments.carrier_hz, 0.2 * RATE / (2 * np.pi), atol=2)


def test_a_later_window_keeps_the_sign_of_the_start(rng):
    bursts = detected(transmissions(rng)[0])
    whole = bpsk.condition(bursts, rate=RATE, window=Window(0, 1500))
    late = bpsk.condition(bursts, rate=RATE, window=Window(1000, 500))
    np.testing.assert_allclose(late, whole[:, 1000:], atol=0.15)


def test_the_window_stops_before_one_id_bit_of_one_device(rng):
    ids = [[1] + [1, -1, -1] * 10] * 5 + [[-1] + [1, -1, -1] * 10]
    rows, *_ = transmissions(rng, ids=ids, count=18)
    window, _ = bpsk.default_window(table(rows, device=np.arange(18) % 6), rate=RATE)
    assert 440 <= window.length <= 480


def test_bursts_that_share_nothing_get_the_shortest_window(rng):
    rows, *_ = transmissions(rng, fixed=0, count=16)
    window, reason = bpsk.default_window(table(rows), rate=RATE)
    assert window.length == 32 and "no fixed symbols" in reason


@pytest.mark.parametrize(("snr_db", "least_share"), [(12, 0.95), (3, 0.95), (0, 0.9)])
def test_added_noise_leaves_carrier_timing_and_window(snr_db, least_share, rng):
    clean = Fleet("bpsk", preset="paper", payload_symbols=200).bursts(count=10)
    noisy = bpsk.synchronize(degrade(clean, snr_db=snr_db, rng=rng))
    np.testing.assert_allclose(noisy.carrier_hz, clean.carrier_hz, atol=25)
    assert np.mean(np.abs(noisy.start - clean.start) < 2) >= least_share
    assert 3900 < bpsk.default_window(noisy, rate=2.4e6)[0].length <= 4000


def test_weak_bursts_that_share_no_symbols_do_not_move_each_other(rng):
    rows, *_ = transmissions(rng, fixed=0, count=40, snr_db=8)
    alone = [table(row[None]).start[0] for row in rows]
    np.testing.assert_allclose(table(rows).start, alone, atol=1e-6)


def test_rows_cut_within_a_burst_keep_their_start(rng):
    rows, _, carriers_hz = transmissions(rng)
    bursts = table(rows[:, 600:1800] - 0.05j)
    assert (bursts.start < 10).all()
    np.testing.assert_allclose(bursts.carrier_hz, carriers_hz, atol=10)


def test_rows_without_symbols_are_kept_and_stay_finite(rng):
    noise = rng.standard_normal((900, 2)) @ [1, 1j]
    tone = np.pad(np.exp(0.3j * np.arange(700)), 100)
    bursts = table([np.zeros(500), noise, tone, noise[:20], noise[:3], 1e-18 * tone, 1e15 * tone])
    assert len(bursts) == 7 and np.isfinite(bursts.start).all()
    assert bursts.carrier_hz[2] == pytest.approx(0.3 * RATE / (2 * np.pi), abs=1)
    assert np.isfinite(bpsk.condition(bursts, rate=RATE, window=Window(0, 64))).all()
    assert bpsk.condition(bursts[:0], rate=RATE, window=Window(0, 64)).shape == (0, 64)


@pytest.fixture(scope="module")
def found_whole():
    rows, *_ = transmissions(np.random.default_rng(0), count=3)
    return rows.ravel(), detected(rows)


@given(cuts=st.lists(st.integers(0, 7800), max_size=6))
def test_any_blocks_give_the_same_bursts(found_whole, cuts):
    samples, whole = found_whole
    detector = bpsk.detector(RATE, whole.front_end)
    parts = [*map(detector.push, np.split(samples, sorted(cuts))), detector.flush()]
    bursts = Bursts.concatenate(parts)
    assert len(bursts) == 3
    for name in ("position", "start", "length", "carrier_hz"):
        np.testing.assert_allclose(getattr(bursts, name), getattr(whole, name))


def test_settings_from_strong_bursts_find_weak_ones(rng):
    front_end = detected(transmissions(rng, snr_db=35)[0]).front_end
    weak = Capture.from_samples(transmissions(rng, snr_db=13)[0].ravel(), sample_rate=RATE)
    np.testing.assert_allclose(find_bursts(weak, front_end).length, [1600] * 8, atol=40)
