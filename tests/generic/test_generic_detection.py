import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rfprint
from rfprint.bursts import COLUMNS, Bursts, FrontEnd
from rfprint.dsp import degrade
from rfprint.receiver import find_bursts
from rfprint.signals import generic
from rfprint.support.errors import RfprintError

PACKETS = {
    "width": lambda bench: bench.ook(bench.bits(32)),
    "position": lambda bench: bench.ook(bench.bits(32), coding="position"),
    "manchester": lambda bench: bench.ook(bench.bits(32), coding="manchester"),
    "level": lambda bench: bench.ook(bench.bits(40), coding="level"),
    "long run": lambda bench: bench.ook(np.r_[[1, 0] * 6, [0] * 5, [1, 1, 0] * 12], coding="level"),
    "fsk": lambda bench: bench.fsk(bench.bits(100)),
    "bpsk": lambda bench: bench.bpsk(bench.bits(300)),
    "slow bpsk": lambda bench: bench.bpsk(bench.bits(100), unit=100),
    "tone": lambda bench: np.ones(900),
    "brief": lambda bench: bench.fsk(bench.bits(24), unit=4),
    "noise-like": lambda bench: bench.noise(1500),
}


def some(bench, kind, count=6):
    return [PACKETS[kind](bench) for _ in range(count)]


@pytest.mark.parametrize("noise", [0, 1e-4, 0.03])
@pytest.mark.parametrize("kind", PACKETS)
@pytest.mark.parametrize("detector", ["band", "sliding"])
def test_each_packet_is_one_burst(bench, detector, kind, noise):
    packets = some(bench, kind, 12)
    samples, starts = bench.stream(packets, gap=3000, noise=noise, dc=0.1 if noise else 0)
    found = bench.detect(samples, bench.calibrate(samples, detector=detector))
    margin = 20 if kind in list(PACKETS)[:5] else 0
    slack = 25 if "bpsk" in kind else 6
    assert found.position == pytest.approx(starts + margin, abs=slack)
    assert found.length == pytest.approx([len(p) - 2 * margin for p in packets], abs=2 * slack)


@pytest.mark.parametrize("kind", ["width", "fsk", "bpsk"])
def test_columns_match_what_was_sent(bench, kind):
    packets = some(bench, kind)
    found = bench.bursts(packets, noise=0.01, carrier_hz=-47e3, dc=0.2 - 0.1j)
    assert found.carrier_hz == pytest.approx(-47e3, abs=250)
    assert found.dc == pytest.approx(0.2 - 0.1j, abs=0.03)
    assert np.median(found.noise_power / found.bandwidth_hz) * bench.rate == pytest.approx(
        0.01, rel=0.25
    )
    assert found.signal_power == pytest.approx(0.875 if kind == "bpsk" else 1, rel=0.15)
    band_hz = {"width": 20e3, "fsk": 65e3, "bpsk": 17e3}[kind]
    assert np.median(found.bandwidth_hz) == pytest.approx(band_hz, rel=0.4)
    assert not found.clipped.any()


@pytest.mark.parametrize("ones", [0.15, 0.5, 0.85])
@pytest.mark.parametrize("deviation_hz", [3125, 40e3])
def test_fsk_carrier_ignores_the_balance_of_bits(bench, ones, deviation_hz):
    packets = [bench.fsk(bench.bits(200, ones), deviation_hz=deviation_hz) for _ in range(4)]
    assert bench.bursts(packets).carrier_hz == pytest.approx(31e3, abs=0.06 * deviation_hz)


def test_clipping_is_reported_and_spares_the_carrier(bench):
    samples, _ = bench.stream(some(bench, "width"))
    found = bench.detect((4 * samples).view(np.float32).clip(-1, 1).view(np.complex64))
    assert (found.clipped > 0.3).all()
    assert found.carrier_hz == pytest.approx(31e3, abs=100)


@pytest.fixture(scope="module")
def awkward_stream(lasting_bench):
    """It begins and ends inside a packet, and its noise rises half way."""
    bench = lasting_bench
    samples, _ = bench.stream(some(bench, "width", 8), gap=1500)
    front_end = bench.calibrate(samples)
    samples[25_000:] += bench.noise(len(samples) - 25_000, 0.02)
    samples = samples[1530:-2500]
    return samples, front_end, bench.detect(samples, front_end)


@given(fractions=st.lists(st.floats(0, 1), max_size=40), segments=st.booleans())
def test_any_cutting_gives_the_same_bursts(lasting_bench, awkward_stream, fractions, segments):
    samples, front_end, whole = awkward_stream
    if segments:
        front_end = FrontEnd(segment_s=0.03)
        whole = lasting_bench.detect(samples, front_end)
    cuts = np.sort(np.multiply(fractions, len(samples)).astype(int))
    pieces = lasting_bench.detect(
        samples, front_end, cuts=np.sort([*cuts, *(cuts + 1)]).astype(int)
    )
    assert len(whole) >= 7
    np.testing.assert_array_equal(pieces.compact().samples, whole.compact().samples)
    for name in COLUMNS:
        np.testing.assert_array_equal(getattr(pieces, name), getattr(whole, name))


def test_a_burst_comes_out_once_its_gap_has_passed(bench):
    packet = PACKETS["width"](bench)
    samples, starts = bench.stream([packet] * 3)
    front_end = bench.calibrate(samples, detector="sliding")
    due = starts[0] + len(packet) + round((front_end.gap_s + 2 * front_end.window_s) * bench.rate)
    assert len(generic.detector(bench.rate, front_end).push(samples[:due])) == 1


@pytest.mark.parametrize("scale", [1e-12, 3e4, 1e12])
def test_the_sample_scale_does_not_matter(bench, scale):
    samples, _ = bench.stream(some(bench, "position"))
    plain, scaled = bench.detect(samples), bench.detect(samples * np.float32(scale))
    assert scaled.position == pytest.approx(plain.position, abs=1)
    assert scaled.snr_db == pytest.approx(plain.snr_db, abs=0.1)


IDLE = {
    "white": lambda bench: bench.noise(300_000),
    "offset": lambda bench: bench.noise(100_000) + 5,
    "zeros": lambda bench: np.zeros(50_000),
    "constant": lambda bench: np.full(50_000, 0.3 + 0.1j),
    "last bit": lambda bench: np.round(bench.noise(100_000, 0.08)),
    "two codes": lambda bench: np.floor(bench.noise(100_000, 0.08).view(float)).view(complex) + 0.5,
    "padded": lambda bench: np.append(np.zeros(999), bench.noise(100_000)),
    "gain up": lambda bench: np.append(bench.noise(50_000), bench.noise(100_000, 30)),
    "gain down": lambda bench: np.append(bench.noise(50_000, 30), bench.noise(100_000)),
    "tiny": lambda bench: bench.noise(5),
    "empty": lambda bench: np.zeros(0),
}


@pytest.mark.parametrize("kind", IDLE)
def test_noise_alone_gives_no_burst(bench, kind):
    samples = IDLE[kind](bench).astype(np.complex64)
    assert not len(bench.detect(samples))
    assert not len(bench.detect(samples, FrontEnd()))
    assert not len(bench.detect(samples, FrontEnd(detector="sliding")))


def test_the_floor_follows_the_noise(bench):
    samples, starts = bench.stream(some(bench, "fsk", 12), gap=20_000, noise=0)
    front_end = bench.calibrate(samples + bench.noise(len(samples), 1e-4).astype(np.complex64))
    samples += bench.noise(len(samples)) * np.geomspace(0.003, 0.2, len(samples))
    assert bench.detect(samples, front_end).position == pytest.approx(starts, abs=4)


@pytest.mark.parametrize(("kind", "carrier_hz"), [("fsk", 31e3), ("width", 31e3), ("width", 0)])
@pytest.mark.parametrize("detector", ["band", "sliding"])
def test_a_capture_may_begin_inside_a_burst_and_be_mostly_signal(bench, detector, kind, carrier_hz):
    gap = 100 if kind == "fsk" else 500
    samples, starts = bench.stream(some(bench, kind), gap=gap, lead=0, carrier_hz=carrier_hz)
    margin = 0 if kind == "fsk" else 20
    found = bench.detect(samples[30:], bench.calibrate(samples[30:], detector=detector))
    assert found.position == pytest.approx(np.maximum(starts + margin - 30, 0), abs=4)


@pytest.mark.parametrize("detector", ["band", "sliding"])
def test_a_weak_burst_follows_a_strong_one(bench, detector):
    levels = [1, 0.05, 1, 0.05, 0.05, 1]
    packets = [level * PACKETS["width"](bench) for level in levels]
    samples, starts = bench.stream(packets, gap=1500, noise=1e-5)
    found = bench.detect(samples, bench.calibrate(samples, detector=detector))
    assert found.position == pytest.approx(starts + 20, abs=4)


def test_long_bursts_are_found_below_the_wideband_noise(bench):
    packet = bench.bpsk(bench.bits(5000))
    samples, starts = bench.stream([packet] * 3, gap=100_000, noise=8)
    found = find_bursts(
        rfprint.Capture.from_samples(samples, sample_rate=bench.rate), FrontEnd("bpsk")
    )
    assert found.position == pytest.approx(starts, abs=1000)
    assert found.carrier_hz == pytest.approx(31e3, abs=20)


@pytest.mark.parametrize("kind", ["fsk", "bpsk"])
def test_a_continuous_signal_is_cut_into_equal_segments(bench, kind):
    samples, _ = bench.stream([getattr(bench, kind)(bench.bits(2000))], gap=0)
    found = bench.detect(samples)
    assert found.position.tolist() == list(range(0, len(samples) - 4095, 4096))
    assert (found.length == 4096).all()
    assert found.carrier_hz == pytest.approx(31e3, abs=200)


def test_a_burst_is_cut_at_the_length_limit(bench):
    limit = generic.MAX_BURST_SAMPLES
    samples, _ = bench.stream([np.ones(limit + 50_000)], noise=0)
    found = bench.detect(samples, FrontEnd(detector="sliding"), cuts=range(0, len(samples), 2**16))
    assert found.length == pytest.approx([limit, 50_000], abs=100)


def test_stated_settings_override(bench):
    samples, _ = bench.stream(some(bench, "width"), gap=2000)
    assert len(bench.detect(samples, bench.calibrate(samples, gap_s=0.02))) == 1
    assert len(bench.detect(samples, bench.calibrate(samples, gap_s=1e-4))) == 6 * 33
    assert not len(bench.detect(samples, bench.calibrate(samples, threshold_db=50)))
    assert not len(bench.detect(samples, bench.calibrate(samples, min_length_s=0.1)))


@pytest.mark.parametrize(
    "stated",
    [{"gap_s": -1}, {"window_s": 1e6}, {"segment_s": 1e-6}, {"threshold_db": float("nan")}],
)
def test_impossible_settings_are_refused(stated):
    with pytest.raises(RfprintError):
        generic.detector(250e3, FrontEnd(**stated))


@pytest.mark.parametrize("kind", ["width", "fsk", "bpsk"])
def test_synchronize_holds_under_added_noise(bench, rng, kind):
    clean = bench.bursts(some(bench, kind, 12))
    noisy = generic.synchronize(degrade(clean, snr_db=9, rng=rng))
    assert np.median(np.abs(noisy.start - clean.start)) < 8
    assert np.median(np.abs(noisy.carrier_hz - 31e3)) < 600
    assert noisy.snr_db == pytest.approx(9)


def test_synchronize_keeps_every_row_of_a_table(bench):
    rows = np.array([bench.stream([bench.fsk(np.arange(20) % 2)], gap=0)[0] for _ in range(3)])
    rows[1] = 0
    found = generic.synchronize(Bursts.from_rows(rows, sample_rate=bench.rate, tabular=True))
    assert found.start.tolist() == [0, 0, 0]
    assert found.length.tolist() == [400] * 3
    assert found.carrier_hz == pytest.approx([31e3, np.nan, 31e3], abs=300, nan_ok=True)


@pytest.mark.parametrize("name", ["thermometers", "doorbells", "tyres"])
def test_real_sensors_give_the_listed_counts(real_data, bench, name):
    with (real_data / "sensors" / "bursts.csv").open() as table:
        counts = {row["file"]: int(row["approximate_bursts"]) for row in csv.DictReader(table)}
    files = [file for file in counts if file.startswith(f"{name}/train")]
    captures = [rfprint.read(real_data / "sensors" / file) for file in files]
    front_end = generic.calibrate(captures, FrontEnd())
    found = [len(bench.detect(capture.samples, front_end)) for capture in captures]
    assert found == [counts[file] for file in files]


def test_short_packets_are_kept_beside_long_ones(bench):
    sizes = [24, 24, 200, 24, 48, 24]
    assert len(bench.bursts([bench.ook(bench.bits(size)) for size in sizes])) == len(sizes)


def test_a_device_with_short_packets_is_found_among_devices_with_long_ones(bench):
    streams = [bench.stream([bench.fsk(bench.bits(size))] * 3)[0] for size in (300, 40, 300)]
    captures = [rfprint.Capture.from_samples(each, sample_rate=bench.rate) for each in streams]
    front_end = generic.calibrate(captures, FrontEnd())
    assert [len(bench.detect(each, front_end)) for each in streams] == [3, 3, 3]


def test_bursts_under_the_threshold_are_not_joined_into_one(bench):
    samples, _ = bench.stream(some(bench, "bpsk"), gap=4000, noise=0.4)
    found = bench.detect(samples, FrontEnd(threshold_db=9, window_s=190 / bench.rate))
    assert not len(found)


def test_a_filter_that_fills_at_the_start_is_no_burst(bench):
    samples, starts = bench.stream(some(bench, "level"), gap=12000, noise=0)
    lowpass = np.sinc(0.35 * np.arange(-31, 32)) * np.hanning(63)
    noise = np.convolve(bench.noise(len(samples), 1e-4), lowpass)[: len(samples)]
    found = bench.detect((samples + noise).astype(np.complex64))
    assert found.position == pytest.approx(starts + 20, abs=5)


def test_quick_phase_reversals_are_not_taken_for_a_second_tone(bench):
    packets = [bench.bpsk(np.r_[[1, 0] * 6, bench.bits(28)], unit=4) for _ in range(60)]
    found = bench.bursts(packets, gap=1000, noise=0.03)
    assert found.carrier_hz == pytest.approx([31e3] * 60, abs=300)


@pytest.mark.parametrize("pad_noise", [0, 0.01])
@pytest.mark.parametrize(("kind", "ramp"), [("fsk", 0), ("manchester", 20)])
def test_whole_bursts_are_timed_within_padded_rows(bench, kind, ramp, pad_noise):
    leads, packets = np.array([0, 70, 300]), some(bench, kind, 3)
    rows = bench.noise(3 * 5000, pad_noise).reshape(3, -1)
    for row, lead, packet in zip(rows, leads, packets, strict=True):
        row[lead : lead + len(packet)] += packet
    found = generic.synchronize(Bursts.from_rows(rows, sample_rate=bench.rate, tabular=True))
    assert found.start == pytest.approx(leads + ramp, abs=3)
    assert found.length == pytest.approx([len(each) - 2 * ramp for each in packets], abs=6)


def test_a_device_with_longer_gaps_in_its_packets_is_found_among_others(bench):
    usual, odd = ({}, {"coding": "position", "unit": 120})
    packets = [[bench.ook(bench.bits(32), **code)] * 3 for code in (usual, usual, odd)]
    streams = [bench.stream(each)[0] for each in packets]
    captures = [rfprint.Capture.from_samples(each, sample_rate=bench.rate) for each in streams]
    front_end = generic.calibrate(captures, FrontEnd())
    for stream, sent in zip(streams, packets, strict=True):
        assert bench.detect(stream, front_end).length == pytest.approx([len(sent[0])] * 3, abs=50)
