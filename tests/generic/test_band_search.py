"""Several senders on one band, each built from its equation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rfprint
from rfprint.bursts import COLUMNS, Bursts, FrontEnd
from rfprint.dataset.annotations import write_excerpts
from rfprint.receiver import Drops, find_bursts, stream_bursts


def air(bench, senders, *, seconds=0.3, noise=1e-3):
    """``senders`` holds (start in seconds, carrier in hertz, samples)."""
    samples = bench.noise(round(seconds * bench.rate), noise)
    for start_s, carrier_hz, sent in senders:
        time = round(start_s * bench.rate) + np.arange(len(sent))
        samples[time] += sent * np.exp(2j * np.pi * carrier_hz / bench.rate * time)
    return samples.astype(np.complex64)


def remote(bench, bits=40, unit_s=350e-6):
    return bench.ook(bench.bits(bits), unit=unit_s * bench.rate, ramp=16e-6 * bench.rate)


def meter(bench, bits=150, unit_s=100e-6, deviation_hz=30e3):
    return bench.fsk(bench.bits(bits), unit=unit_s * bench.rate, deviation_hz=deviation_hz)


def capture(bench, samples):
    return rfprint.Capture.from_samples(samples, sample_rate=bench.rate)


@pytest.fixture
def wide(bench):
    bench.rate = 1e6
    return bench


def crowd(bench):
    return [
        (0.070, -300e3, remote(bench)),
        (0.080, 40e3, 0.2 * meter(bench)),
        (0.085, 330e3, meter(bench, 60, 1e-3, 35e3)),
        (0.090, -220e3, 0.3 * remote(bench, 24, 200e-6)),
        (0.200, -300e3, 0.1 * remote(bench, 20, 150e-6)),
    ]


@pytest.mark.parametrize("rate", [1e6, 2.4e6])
def test_senders_that_overlap_in_time_are_separate_bursts(bench, rate):
    bench.rate = rate
    senders = crowd(bench)
    found = bench.detect(air(bench, senders))
    starts_s, carriers_hz, sent = zip(*senders, strict=True)
    assert found.position / rate == pytest.approx(starts_s, abs=5e-5)
    assert found.length / rate == pytest.approx([len(each) / rate for each in sent], abs=1e-4)
    assert found.carrier_hz == pytest.approx(carriers_hz, abs=600)
    assert not any(found.fault)


@pytest.fixture(scope="module")
def crowded(lasting_bench):
    lasting_bench.rate = 1e6
    samples = air(lasting_bench, [*crowd(lasting_bench), (0, 180e3, np.full(300_000, 0.3))])
    return samples[:210_000], lasting_bench.detect(samples[:210_000], FrontEnd())


@settings(max_examples=10)
@given(cuts=st.lists(st.integers(0, 210_000), max_size=40))
def test_any_cutting_of_a_crowded_band_gives_the_same_bursts(lasting_bench, crowded, cuts):
    samples, whole = crowded
    pieces = lasting_bench.detect(samples, FrontEnd(), cuts=sorted(cuts))
    assert len(whole) == 5
    np.testing.assert_array_equal(pieces.compact().samples, whole.compact().samples)
    for name in COLUMNS:
        np.testing.assert_array_equal(getattr(pieces, name), getattr(whole, name))


def test_a_row_is_held_at_its_own_rate_and_read_at_the_captures(wide):
    sender = (0.1, 310e3, remote(wide))
    samples = air(wide, [sender, (0.09, -100e3, meter(wide, 900))], noise=1e-6) + 0.05
    found = wide.detect(samples)[1]
    assert found.size[0] < found.length[0] / 4
    alone = air(wide, [sender], noise=0)[found.position[0] - 1 :][: len(found.body(0)) + 2] + 0.05
    errors = [np.abs(found.body(0) - alone[lag:][: len(alone) - 2]).mean() for lag in range(3)]
    assert min(errors) < 0.01
    again = Bursts.from_rows(list(found.rows()), front_end=found.front_end, **found.columns)
    assert again.samples == pytest.approx(found.compact().samples, abs=1e-4)


@pytest.mark.parametrize("level", [0.3, 3])
@pytest.mark.parametrize("apart_hz", [-30e3, 55e3, 660e3])
def test_a_steady_carrier_changes_nothing(wide, apart_hz, level):
    plain = air(wide, [(0.1, -300e3, remote(wide))])
    carrier = air(wide, [(0, apart_hz - 300e3, np.full(len(plain), level))], noise=0)
    alone, beside = wide.detect(plain), wide.detect(plain + carrier)
    assert beside.fault.tolist() == [""]
    assert beside.position == pytest.approx(alone.position, abs=2)
    assert beside.carrier_hz == pytest.approx(alone.carrier_hz, abs=10)
    assert beside.snr_db == pytest.approx(alone.snr_db, abs=2)


@pytest.mark.parametrize("make", [remote, meter])
def test_harmonics_and_image_belong_to_their_burst(wide, make):
    samples = air(wide, [(0.1, 110e3, 6 * make(wide))])
    clipped = (samples + 0.05 * samples.conj()).view(np.float32).clip(-1, 1).view(np.complex64)
    found = wide.detect(clipped)
    assert found.carrier_hz == pytest.approx([110e3], abs=1000)
    assert found.clipped[0] > 0.3


@pytest.mark.parametrize("apart_hz", [700, 6e3])
@pytest.mark.parametrize("first", [remote, lambda bench: meter(bench, 450)])
def test_a_true_collision_is_marked(wide, first, apart_hz):
    senders = [(0.1, 50e3, first(wide)), (0.12, 50e3 + apart_hz, 0.7 * remote(wide, 30, 500e-6))]
    assert set(wide.detect(air(wide, senders)).fault) == {"overlapped"}


def test_fading_is_no_collision(wide):
    sent = [make(wide) for make in (remote, meter)]
    senders = [
        (0.1, hz, x * np.linspace(1, 0.65, len(x))) for hz, x in zip((-2e5, 2e5), sent, strict=True)
    ]
    assert wide.detect(air(wide, senders)).fault.tolist() == ["", ""]


@pytest.mark.parametrize("make", [remote, meter])
def test_bursts_at_the_streams_ends_are_marked_as_cut(wide, make):
    samples = air(wide, [(start_s, 50e3, make(wide)) for start_s in (0, 0.1, 0.2)])
    assert wide.detect(samples[5000:208_000]).fault.tolist() == ["cut", "", "cut"]


def test_a_held_button_gives_each_repeat_while_it_is_held(bench):
    packet = remote(bench, 24)
    samples, starts = bench.stream([packet] * 150, gap=1200, lead=20_000)
    detector = rfprint.signals.generic.detector(bench.rate, FrontEnd())
    early = detector.push(samples[:750_000])
    found = Bursts.concatenate([early, detector.push(samples[750_000:]), detector.flush()])
    assert len(early) > 50
    assert found.position == pytest.approx(starts + 20, abs=3)


def test_what_is_dropped_is_counted(wide):
    senders = [
        (0.07, 1e5, remote(wide)),
        (0.2, -1e5, remote(wide, 12)),
        (0.15, 4e5, np.ones(200_000)),
    ]
    samples, drops = air(wide, senders, seconds=0.45), Drops()
    found = list(stream_bursts(capture(wide, samples), FrontEnd(min_length_s=0.02), drops=drops))
    assert sum(map(len, found)) == 1
    assert drops.counts == {"short": 1, "carrier": 1}
    assert sorted(each.position for each in drops.latest) == pytest.approx([150e3, 200e3], abs=100)


def test_a_carrier_beside_sensors_is_not_cut_into_segments(wide):
    samples = air(wide, [(0, 2e5, meter(wide, 3000)), (0.1, -2e5, remote(wide))])
    assert find_bursts(capture(wide, samples)).carrier_hz == pytest.approx([-2e5], abs=100)


def test_real_meters_are_found_one_by_one(real_data):
    from benchmarks.accuracy_band import meters_found

    assert meters_found()[0] >= 14


def test_a_real_household_on_one_band_raises_no_alarm(real_data):
    from benchmarks.accuracy_band import HOUSEHOLD, enrolled, watched

    model, devices = enrolled(), {each.name for each in (HOUSEHOLD / "test").iterdir()}
    assert len(devices) == 8
    for seed in (200, 201):
        assert watched(model, seed) == ([], devices)


@pytest.mark.parametrize(
    ("name", "spans"),
    [
        ("quiet_1Msps.cs8", [(8_000, 45_000)]),
        ("mixed_640ksps.cs16", [(5_000, 20_000), (30_000, 20_000), (55_000, 640)]),
        ("crop_1Msps.cf32", [(400, 35_000)]),
        ("idle_1Msps.fc32", []),
        ("pluto.mat", [(4096 * index, 4096) for index in range(4)]),
    ],
)
def test_awkward_captures(real_data, name, spans):
    found = rfprint.inspect(real_data / "awkward" / name)
    assert np.ravel([each[:2] for each in found.bursts]) == pytest.approx(np.ravel(spans), abs=8)
    assert found.fit == bool(spans)


def test_a_carrier_that_comes_on_holds_no_burst_back_for_long(bench):
    senders = [(0.2, -75e3, np.full(800_000, 0.5)), (0.5, 30e3, remote(bench))]
    detector = rfprint.signals.generic.detector(bench.rate, FrontEnd())
    assert len(detector.push(air(bench, senders, seconds=3.4)[:600_000])) == 1
    assert [each.reason for each in detector.dropped] == ["carrier"]


def test_narrow_rows_come_back_from_a_burst_file_and_from_excerpts(wide, tmp_path):
    rfprint.io.write_sigmf(tmp_path / "air", air(wide, crowd(wide)), sample_rate=wide.rate)
    found = rfprint.load(tmp_path / "air.sigmf-meta", labelled=False)
    rfprint.extract(tmp_path / "air.sigmf-meta", tmp_path / "bursts.h5")
    saved = write_excerpts(tmp_path / "alarm", found, description="")
    for path in (tmp_path / "bursts.h5", saved):
        again = rfprint.load(path, labelled=False)
        assert again.carrier_hz == pytest.approx(found.carrier_hz)
        assert again.body(0) == pytest.approx(found.body(0), abs=1e-4)


def test_slow_fsk_is_one_burst_though_a_whistle_holds_its_bins_open(bench):
    whistle = 0.03 * np.exp(2j * np.pi * bench.rng.random(1200).repeat(250).cumsum())
    senders = [(0.1, 0, meter(bench, 60, 1e-3, 35e3)), (0.1, 35e3, whistle), (0.1, -35e3, whistle)]
    found = bench.detect(air(bench, senders, seconds=1.4, noise=1e-4), FrontEnd())
    assert found.carrier_hz[found.signal_power > 0.1] == pytest.approx([0], abs=300)


@pytest.mark.parametrize(("rate", "baud"), [(250e3, 17_241), (1e6, 38_400)])
def test_both_tones_of_a_packet_of_a_few_frames_are_found(bench, rate, baud):
    bench.rate = rate
    senders = [(0.2 * at + 0.1, 7e3, meter(bench, 64, 1 / baud, 55e3)) for at in range(60)]
    found = bench.detect(air(bench, senders, seconds=12.1))
    assert len(found) == 60
    assert np.mean(np.abs(found.carrier_hz - 7e3) < 5e3) >= 0.98
