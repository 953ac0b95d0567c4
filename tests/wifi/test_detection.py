import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.accuracy_wifi_frames import tally
from rfprint.bursts import Bursts, FrontEnd
from rfprint.signals import wifi
from rfprint.signals.wifi.search import magnitude_error
from rfprint.support.errors import RfprintError
from tests.wifi.air import SENDER, data_frame, detect, exact_starts, noise, scene, sent


def frames(rng, count, **options):
    return [sent(data_frame(rng), **options)] * count


def tone(count, hertz, rate=20e6):
    return np.exp(2j * np.pi * hertz / rate * np.arange(count)).astype(np.complex64)


def test_ideal_preamble_is_the_standards_example(real_data):
    _, real, imag = np.loadtxt(real_data / "wifi/annex-g/packet.txt")[:320].T
    error = wifi.ideal_preamble() * np.sqrt(52) / 64 - (real + 1j * imag)
    assert np.abs(np.delete(error, [0, 160])).max() < 1e-3  # those two are windowed


@pytest.mark.parametrize("rate", [20e6, 25e6, 40e6])
def test_ideal_preamble_has_unit_power(rate):
    preamble = wifi.ideal_preamble(rate)
    assert len(preamble) == round(16e-6 * rate)
    assert np.mean(np.abs(preamble) ** 2) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(("detector", "share"), [("correlation", 0.99), ("magnitude", 0.98)])
def test_real_frames_and_senders_are_those_of_an_independent_receiver(real_data, detector, share):
    counts = tally(real_data / "wifi", detector)
    assert counts["found"] >= share * counts["listed"] > 0
    assert counts["extra"] <= 0.01 * counts["listed"]
    assert counts["read"] >= 0.99 * counts["senders"] > 0
    assert counts["wrong"] == 0


@pytest.mark.parametrize("detector", ["correlation", "magnitude"])
@pytest.mark.parametrize("rate", [20e6, 23e6, 40e6, 61e6])
def test_timing_carrier_and_snr_are_measured_back(rng, rate, detector):
    truth = scene(frames(rng, 30), rng, rate=rate, snr_db=25, carrier_hz=400e3)
    bursts = detect(truth.samples, rate, detector=detector)
    assert exact_starts(bursts) == pytest.approx(truth.starts, abs=0.02 * rate / 20e6)
    assert bursts.carrier_hz == pytest.approx(truth.carriers_hz, abs=400)
    assert bursts.snr_db.mean() == pytest.approx(25, abs=0.5)
    assert bursts.signal_power == pytest.approx(1, abs=0.05)
    assert set(bursts.length) == {round(16e-6 * rate)}
    assert set(bursts.sender) == {SENDER}
    assert np.array_equal(bursts.body(3), truth.samples[bursts.position[3] :][: bursts.length[3]])


@pytest.mark.parametrize(("snr_db", "share"), [(30, 1), (9, 1), (3, 0.98)])
def test_carrier_is_near_the_cramer_rao_bound_under_multipath(rng, snr_db, share):
    truth = scene(frames(rng, 200), rng, rate=40e6, snr_db=snr_db, echoes=True)
    bursts = detect(truth.samples, 40e6)
    nearest = np.abs(bursts.position[:, None] - truth.starts).argmin(1)
    assert len(set(nearest)) == len(bursts) >= share * 200
    bound_hz = np.sqrt(6 / 10 ** (snr_db / 10) / 320**3) * 20e6 / (2 * np.pi)
    assert np.sqrt(np.mean((bursts.carrier_hz - truth.carriers_hz[nearest]) ** 2)) < 1.5 * bound_hz


@pytest.mark.parametrize("snr_db", [35, 6])
def test_the_training_inside_an_ht_frame_is_no_second_burst(rng, snr_db):
    truth = scene(frames(rng, 150, mcs=2), rng, snr_db=snr_db, echoes=True)
    assert detect(truth.samples).position == pytest.approx(truth.starts, abs=3)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda samples: samples * 1e-5,
        lambda samples: samples * 3e4,
        lambda samples: samples + (7 - 7j),
        lambda samples: samples + 0.5 * tone(len(samples), 1.25e6),
        lambda samples: samples + 0.5 * tone(len(samples), -3.1e6),
    ],
    ids=["tiny", "huge", "dc", "tone on a subcarrier", "tone"],
)
def test_scale_dc_and_tones_hide_no_frame(rng, spoil):
    truth = scene(frames(rng, 40), rng, snr_db=20)
    assert detect(spoil(truth.samples)).position == pytest.approx(truth.starts, abs=1)


@pytest.mark.parametrize("detector", ["correlation", "magnitude"])
def test_other_signals_give_no_burst(rng, detector):
    count = 200_000
    keyed = np.repeat(rng.integers(0, 2, count // 250), 250)
    shifts = np.repeat(rng.choice([-1.25e6, 1.25e6], count // 160), 160)
    for signal in (
        np.zeros(count),
        tone(count, 0),
        tone(count, 1.25e6),
        keyed * tone(count, 2.5e6),
        np.exp(2j * np.pi * np.cumsum(shifts) / 20e6),
        np.tile(wifi.ideal_preamble()[:16], count // 16) * keyed,
    ):
        for power in (0, 1e-3, 1):
            samples = (signal + noise(rng, count, power)).astype(np.complex64)
            assert len(detect(samples, detector=detector)) == 0


def test_bare_preambles_count_even_at_the_ends_of_the_stream():
    samples = np.tile(wifi.ideal_preamble(), 3)
    assert list(detect(samples).position) == [0, 320, 640]
    alone = detect(np.pad(wifi.ideal_preamble(), 500))
    assert (list(alone.position), list(alone.sender), list(alone.dc)) == ([500], [""], [0])
    assert alone.snr_db[0] > 50


@pytest.mark.parametrize("snr_db", [30, 12])
@pytest.mark.parametrize("skipped", [0, 700], ids=["from a preamble", "from mid-frame"])
def test_dc_comes_from_idle_samples_and_not_from_leakage(rng, snr_db, skipped):
    leaky = [frame + 0.1 for frame in frames(rng, 80)]
    truth = scene(leaky, rng, snr_db=snr_db, gap=120, lead=2, carrier_hz=0)
    bursts = detect(truth.samples[skipped:] + np.complex64(0.03j))
    assert len(bursts) == 80 - bool(skipped)
    assert np.abs(bursts.dc - 0.03j).max() < 0.08 * 10 ** (-snr_db / 20)


def test_dc_follows_a_change_and_survives_bad_samples(rng):
    samples = scene(frames(rng, 40), rng, gap=15_000).samples
    samples[200_000:] += 0.05
    samples[10_000:10_010] = [np.nan, np.inf] * 5
    bursts = detect(samples)
    assert len(bursts) == 40
    assert bursts.dc[[2, -1]] == pytest.approx([0, 0.05], abs=1e-3)


def test_clipping_is_reported(rng):
    samples = scene(frames(rng, 3), rng).samples
    assert not detect(samples).clipped.any()
    assert (detect(samples.view(np.float32).clip(-0.7, 0.7).view(np.complex64)).clipped > 0.3).all()


@pytest.fixture(scope="module", params=[(20e6, None), (25e6, None), (20e6, "magnitude")])
def busy(request):
    rate, detector = request.param
    rng = np.random.default_rng(1)
    mixed = [
        sent(data_frame(rng, 90), mbps=12),
        sent(data_frame(rng), mcs=1),
        sent(data_frame(rng, 900))[:700],
    ]
    samples = scene(mixed * 20, rng, rate=rate, snr_db=14, gap=150, lead=2, echoes=True).samples
    return samples, rate, detector, detect(samples, rate, detector=detector)


@given(shares=st.lists(st.floats(0, 1), max_size=12), crumbs=st.integers(0, 40))
def test_any_cutting_into_blocks_gives_the_same_bursts(busy, shares, crumbs):
    samples, rate, detector, whole = busy
    cuts = sorted([int(share * len(samples)) for share in shares] + [37 * n for n in range(crumbs)])
    pieces = detect(samples, rate, cuts=cuts, detector=detector)
    assert len(whole) == 60
    assert np.array_equal(pieces.samples, whole.samples)
    for name, column in whole.columns.items():
        np.testing.assert_array_equal(pieces.columns[name], column, err_msg=name)


def test_the_caller_may_reuse_its_block(rng):
    samples = scene(frames(rng, 20), rng).samples
    detector, block, found = wifi.detector(20e6), np.empty(9000, np.complex64), []
    for first in range(0, len(samples), len(block)):
        piece = samples[first : first + len(block)]
        block[: len(piece)] = piece
        found.append(detector.push(block[: len(piece)]))
    assert list(Bursts.concatenate([*found, detector.flush()]).sender) == [SENDER] * 20


def test_bursts_come_soon_after_their_frames_despite_a_false_length(rng):
    claims_5_ms = sent(data_frame(rng, 4000))[:1000]
    truth = scene([claims_5_ms, *frames(rng, 2)], rng, lead=5000)
    detector = wifi.detector(20e6)
    bursts = detector.push(np.concatenate([truth.samples, noise(rng, 1600, 1e-3)]))
    assert list(bursts.sender) == ["", SENDER, SENDER]


def test_memory_stays_flat(rng):
    block = scene(frames(rng, 4), rng, gap=10_000).samples
    detector = wifi.detector(20e6)
    detector.push(block)
    tracemalloc.start()
    count = sum(len(detector.push(block)) for _ in range(50))
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 200
    assert kept < block.nbytes


def test_magnitude_error_is_the_least_squares_error_at_matched_level(rng):
    record = np.abs(noise(rng, 330))
    ideal = np.abs(wifi.ideal_preamble())[:, None]
    parts = [record[start : start + 320] for start in range(11)]
    slow = [np.linalg.lstsq(ideal, part)[1][0] / (part @ part) for part in parts]
    assert magnitude_error(record, 20e6) == pytest.approx(slow, abs=1e-5)


def test_has_preambles(rng):
    samples = scene(frames(rng, 1), rng).samples
    assert wifi.has_preambles(samples, 20e6)
    assert not wifi.has_preambles(samples, 2e6)
    assert not wifi.has_preambles(noise(rng, 50_000), 20e6)
    assert not wifi.has_preambles(samples[:0], 20e6)


def test_unfit_settings_are_refused():
    with pytest.raises(RfprintError, match=r"2 MS/s cannot hold a Wi-Fi.*rate="):
        wifi.detector(2e6)
    with pytest.raises(RfprintError, match="correlation"):
        wifi.calibrate([], FrontEnd(detector="energy"))
