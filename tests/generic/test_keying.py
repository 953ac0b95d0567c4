import numpy as np
import pytest

from rfprint import dataset
from rfprint.bursts import Bursts
from rfprint.dsp import resample
from rfprint.features import keying
from rfprint.model import Model, train
from rfprint.simulation import Fleet
from rfprint.support.errors import RfprintError


def fitted(bursts, **options):
    return keying.KeyingEstimator(**options).fit(bursts)


def means(estimator, bursts):
    columns = zip(estimator.features, estimator.measure(bursts).values.T, strict=True)
    return {
        feature.name: column.mean() for feature, column in columns if not np.isnan(column).all()
    }


def sent(bench, kind, *, ones=0.5, count=8, noise=1e-4, **flaws):
    bits = {"ook": 40, "fsk": 200, "bpsk": 600}[kind]
    packets = [getattr(bench, kind)(bench.bits(bits, ones), **flaws) for _ in range(count)]
    return bench.bursts(packets, noise=noise)


@pytest.mark.parametrize("coding", ["width", "position", "manchester", "level"])
def test_on_off_flaws_are_measured_back(bench, coding):
    estimator = fitted(sent(bench, "ook", coding=coding))
    flawed = sent(bench, "ook", coding=coding, clock_ppm=4000, widening=2.5, ramp=12, ones=0.8)
    found = means(estimator, flawed)
    assert found["clock_ppm"] == pytest.approx(4000, abs=30)
    assert found["pulse_width_us"] == pytest.approx(10, abs=0.5)
    assert found["rise_us"] == pytest.approx(24, abs=1)  # half of a straight ramp
    assert found["fall_us"] == pytest.approx(24, abs=1)
    assert found["carrier_hz"] == pytest.approx(31e3, abs=10)


def test_devices_with_opposite_errors_share_their_nominal_lengths(bench):
    narrow = sent(bench, "ook", widening=-6, clock_ppm=9000)
    wide = sent(bench, "ook", widening=6, clock_ppm=-9000)
    estimator = fitted(Bursts.concatenate([narrow, wide]))
    first, second = means(estimator, narrow), means(estimator, wide)
    assert second["pulse_width_us"] - first["pulse_width_us"] == pytest.approx(48, abs=1)
    assert first["clock_ppm"] - second["clock_ppm"] == pytest.approx(18_000, abs=40)


@pytest.mark.parametrize(("trained_hz", "settle"), [(0, 10), (1500, 7), (-800, 15), (1500, 40)])
def test_pull_is_measured_back_however_quickly_it_fades(bench, trained_hz, settle):
    estimator = fitted(sent(bench, "ook", pull_hz=trained_hz, settle=settle))
    for pull_hz in (0, 1e3, -2e3):
        found = means(estimator, sent(bench, "ook", pull_hz=pull_hz, settle=settle))
        assert found["pull_hz"] == pytest.approx(pull_hz, rel=0.1, abs=30)


@pytest.mark.parametrize("ones", [0.25, 0.75])
def test_fsk_flaws_are_measured_back(bench, ones):
    estimator = fitted(sent(bench, "fsk"))
    found = means(estimator, sent(bench, "fsk", ones=ones, clock_ppm=-7000, deviation_hz=21e3))
    assert found["clock_ppm"] == pytest.approx(-7000, abs=30)
    assert found["deviation_hz"] == pytest.approx(21e3, abs=60)
    assert found["carrier_hz"] == pytest.approx(31e3, abs=20)
    assert found["iq_image_pct"] < 0.5


def test_an_iq_image_is_measured_back(bench):
    packets = [bench.fsk(bench.bits(400)) for _ in range(8)]
    bursts = bench.bursts([packet + 0.04j * packet.conj() for packet in packets], noise=1e-4)
    assert means(fitted(bursts), bursts)["iq_image_pct"] == pytest.approx(4, abs=0.6)


def test_bpsk_flaws_are_measured_back(bench):
    estimator = fitted(sent(bench, "bpsk"))
    packets = [bench.bpsk(bench.bits(1000), clock_ppm=500) for _ in range(6)]
    wobble = [np.repeat(bench.rng.normal(0, np.radians(4), 200), 100) for _ in packets]
    flawed = [
        packet * (1 - 0.05 * abs(packet) ** 2) * np.exp(1j * phase)
        for packet, phase in zip(packets, wobble, strict=True)
    ]
    found = means(estimator, bench.bursts(flawed, noise=1e-4))
    assert found["clock_ppm"] == pytest.approx(500, abs=30)
    assert found["carrier_hz"] == pytest.approx(31e3, abs=2)
    assert found["compression_pct"] == pytest.approx(5, abs=1.2)
    assert found["phase_noise_deg2"] == pytest.approx(16, rel=0.25)


@pytest.mark.parametrize("kind", ["ook", "fsk", "bpsk"])
def test_no_estimate_follows_the_bits(bench, kind):
    few, many = (sent(bench, kind, ones=ones, count=16) for ones in (0.25, 0.75))
    estimator = fitted(few)
    first, second = means(estimator, few), means(estimator, many)
    assert first.keys() == second.keys()
    for feature in (feature for feature in estimator.features if feature.name in first):
        assert abs(first[feature.name] - second[feature.name]) < feature.drift, feature.name


def test_amplitude_shape_drops_out_under_clipping(bench):
    estimator = fitted(sent(bench, "ook"))
    samples, _ = bench.stream([bench.ook(bench.bits(40)) for _ in range(4)])
    clipped = bench.detect((3 * samples).view(np.float32).clip(-1, 1).view(np.complex64))
    missing = {feature.name for feature in estimator.features} - means(estimator, clipped).keys()
    assert missing == {"pulse_width_us", "rise_us", "fall_us", "droop_db"}


@pytest.mark.parametrize("kind", ["ook", "fsk"])
@pytest.mark.parametrize("ratio", [1.28, 4.096])
def test_another_sample_rate_gives_the_same_estimates(bench, kind, ratio):
    ramp = np.clip(np.minimum(np.arange(4000), np.arange(4000)[::-1]) / 12, 0, 1)
    packets = [
        bench.ook(bench.bits(40), ramp=10) if kind == "ook" else ramp * bench.fsk(bench.bits(200))
        for _ in range(8)
    ]
    samples, _ = bench.stream(packets, noise=1e-4)
    own = bench.detect(samples)
    rate = ratio * bench.rate
    other = bench.detect(
        resample(samples, rate=bench.rate, new_rate=rate), own.front_end, rate=rate
    )
    estimator = fitted(own)
    first, second = means(estimator, own), means(estimator, other)
    assert first.keys() == second.keys()
    for feature in (feature for feature in estimator.features if feature.name in first):
        assert abs(first[feature.name] - second[feature.name]) < 1.5 * feature.drift, feature.name


def table(bench, content, *, lead, deviation_hz=20e3):
    burst = np.r_[
        np.zeros(lead), np.ones(100 - lead), bench.fsk(content, unit=2, deviation_hz=deviation_hz)
    ]
    rows = [bench.stream([burst], gap=0, noise=1e-4)[0] for _ in range(12)]
    return Bursts.from_rows(np.array(rows), sample_rate=bench.rate, tabular=True)


def test_fixed_content_times_the_turn_on(bench):
    content = bench.bits(40)
    usual = table(bench, content, lead=60)
    estimator = fitted(usual)
    first = means(estimator, usual)
    second = means(estimator, table(bench, content, lead=66, deviation_hz=21e3))
    assert second["turn_on_us"] - first["turn_on_us"] == pytest.approx(24, abs=2)
    assert second["fixed_deviation_pct"] == pytest.approx(5, abs=0.7)


def test_shape_is_used_only_where_content_is_stated_to_be_fixed(bench):
    content = bench.bits(100)
    bursts = bench.bursts([bench.fsk(content)] * 6)
    for window, expected in [(None, False), ((0, 600), True)]:
        names = [feature.name for feature in fitted(bursts, window=window).features]
        assert ("fixed_deviation_pct" in names) == expected


def test_a_window_outside_the_bursts_is_refused(bench):
    with pytest.raises(RfprintError, match="window="):
        fitted(sent(bench, "fsk"), window=(0, 10**9))


def test_pulses_chopped_by_interference_give_no_timing(bench):
    estimator = fitted(sent(bench, "ook", coding="position"))
    packet = bench.ook(bench.bits(40), coding="position")
    blocked = np.arange(len(packet)) % 97 < 31
    samples, _ = bench.stream([packet * ~blocked] * 2)
    chopped = bench.detect(samples, sent(bench, "ook", coding="position").front_end)
    assert set(estimator.measure(chopped).causes) == {"overlapped"}
    assert list(means(estimator, chopped)) == ["carrier_hz"]


@pytest.mark.parametrize("kind", ["ook", "fsk", "bpsk"])
def test_junk_gives_missing_values_not_errors(bench, kind):
    estimator = fitted(sent(bench, kind), window=(0, 100))
    rows = [np.zeros(500), bench.noise(3), bench.noise(20), bench.noise(5000), np.ones(900)]
    rows += [bench.ook(bench.bits(9), unit=9), bench.fsk(bench.bits(50), unit=7)]
    estimates = estimator.measure(Bursts.from_rows(rows, sample_rate=bench.rate))
    assert np.isnan(estimates.values[:2]).all()
    assert (estimates.variances[np.isfinite(estimates.values)] >= 0).all()


def test_bits_show_the_content_and_not_the_hardware(bench):
    content = bench.bits(40)
    packets = [bench.ook(content), bench.ook(content, clock_ppm=9000, widening=5)]
    vectors = keying.bits(bench.bursts(packets))
    assert vectors[0, :80:2].tolist() == (1 + content).tolist()
    assert vectors[1].tolist() == vectors[0].tolist()


@pytest.mark.parametrize("coding", ["width", "position"])
def test_twins_whose_ids_differ_are_not_told_apart(coding):
    hardware = Fleet("ook", devices=1)[0].hardware
    twins = Fleet("ook", hardware=[hardware] * 2, addresses=["000f00", "fff0ff"], coding=coding)
    model = train(twins.bursts(sessions=[0], count=12))
    later = twins.bursts(sessions=range(1, 21), count=2, front_end=model.front_end)
    named = [verdict.best for verdict in model.identify(later)]
    assert len(later) == 80
    assert 0.3 < np.mean(named == later.device) < 0.7


@pytest.mark.parametrize("signal", ["ook", "fsk"])
def test_a_lone_device_fits_with_a_new_payload_and_a_stranger_does_not(signal, tmp_path):
    fleet = Fleet(signal, devices=2, repeats=1000)
    train(fleet.bursts(sessions=[0], count=12, devices=[0])).save(tmp_path / "model")
    model = Model.load(tmp_path / "model")
    hardware = [radio.hardware for radio in fleet]
    renamed = Fleet(signal, hardware=hardware, addresses=["ffffff", fleet[0].address], repeats=1)
    later = renamed.bursts(sessions=range(1, 6), count=3, front_end=model.front_end)
    verdicts = np.array([verdict.verdict for verdict in model.verify(later, claim="radio00")])
    assert set(verdicts[later.device == "radio00"]) <= {"match", "unproven"}
    assert (verdicts[later.device == "radio01"] == "mismatch").all()


def test_real_doorbells_are_named_from_another_file(real_data):
    bursts = dataset.load([real_data / "sensors" / "doorbells" / "train"])
    first = np.array(["gfile001" in file for file in bursts.file])
    named = [verdict.best for verdict in train(bursts[first]).identify(bursts[~first])]
    assert np.mean(named == bursts.device[~first]) > 0.97


def test_weak_phase_keying_is_recognised(bench):
    packets = [bench.bpsk(bench.bits(200), unit=8) for _ in range(8)]
    assert fitted(bench.bursts(packets, noise=0.3)).kinds[0].keying == "bpsk"
