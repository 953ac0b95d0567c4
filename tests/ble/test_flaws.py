"""Flaws that are put in by another route are measured back, and nothing else is."""

import numpy as np
import pytest

import rfprint
from rfprint.signals import family
from rfprint.simulation import Fleet

ESTIMATOR = family("ble").estimator()
NAMES = [feature.name for feature in ESTIMATOR.features]
FLAWS = {
    "index": 0.52, "bt": 0.45, "clock_ppm": 200, "hz_per_us": 10, "image": 0.02 - 0.01j,
    "leakage": 0.015 + 0.03j, "lead_us": 17.3, "tail_us": 6.1, "ramp_us": 4,
}  # fmt: skip
# Each feature's true value, and how near the mean of a few packets must come.
EXPECTED = {
    "carrier_hz": (30_680, 100),
    "settling_hz": (-595, 400),
    "drift_hz_per_us": (10, 3),
    "modulation_index": (0.52, 0.001),
    "gaussian_width_ns": (294, 15),
    "clock_ppm": (200, 40),
    "leakage_i_percent": (1.5, 0.4),
    "leakage_q_percent": (3, 0.4),
    "iq_gain_db": (0.347, 0.06),
    "iq_skew_deg": (-1.146, 0.4),
    "lead_us": (17.3, 0.15),
    "rise_us": (2, 0.2),
    "tail_us": (6.1, 0.15),
    "fall_us": (2, 0.2),
}


def sent(air, rate, *, count=16, snr_db=30, **flaws):
    heard = air(rate, 100 + 481 * count, snr_db=snr_db)
    for place in range(count):
        heard.send(100 + 480.37 * place, **{"hz": 30e3} | flaws)
    return heard


@pytest.mark.parametrize(("rate", "octets"), [(1e6, 20), (2e6, 31), (2.4e6, 0), (8e6, 20)])
def test_each_flaw_is_measured_back(air, rate, octets):
    values = ESTIMATOR.measure(sent(air, rate, octets=octets, **FLAWS).bursts()).values
    for name, column in zip(NAMES, values.T, strict=True):
        if name == "gaussian_width_ns" and rate < 2e6:
            assert np.isnan(column).all()
        else:
            assert column.mean() == pytest.approx(EXPECTED[name][0], abs=EXPECTED[name][1]), name


@pytest.mark.parametrize(("snr_db", "rail"), [(30, 9), (12, 9), (30, 0.8), (40, 0.4)])
def test_stated_variances_cover_the_errors_in_noise_and_clipping(air, snr_db, rail):
    heard = sent(air, 4e6, count=40, snr_db=snr_db, **FLAWS)
    heard.samples = np.clip(heard.samples.view(float), -rail, rail).view(complex)
    estimates = ESTIMATOR.measure(heard.bursts())
    clean = ESTIMATOR.measure(sent(air, 4e6, snr_db=60, **FLAWS).bursts())
    errors = estimates.values - clean.values.mean(0)
    measured = np.isfinite(errors).all(0)
    assert measured[:10].all()
    assert np.mean(errors**2 / estimates.variances, axis=0)[measured].max() < 2.5


def test_a_receivers_image_and_offset_are_not_the_transmitters(air):
    heard = sent(air, 4e6)
    heard.samples += 0.04 * heard.samples.conj() + 0.3j
    values = ESTIMATOR.measure(heard.bursts()).values.mean(0)
    for name in ("leakage_i_percent", "leakage_q_percent", "iq_gain_db", "iq_skew_deg"):
        assert values[NAMES.index(name)] == pytest.approx(0, abs=EXPECTED[name][1])


@pytest.mark.parametrize("tuned", [True, False])
def test_one_crystal_reads_alike_on_every_channel_and_tuning(air, tuned):
    for channel, channel_hz, off_hz in ((37, 2402e6, 0), (38, 2426e6, 1e6), (39, 2480e6, -2.5e6)):
        bursts = sent(air, 8e6, count=3, hz=off_hz + 40e-6 * channel_hz, channel=channel).bursts()
        bursts = bursts.replace(center_frequency=channel_hz - off_hz if tuned else np.nan)
        carrier_hz = ESTIMATOR.measure(bursts).values[:, 0]
        carrier_hz = family("ble").carrier_offsets(carrier_hz, bursts.center_frequency, 2403e6)
        np.testing.assert_allclose(carrier_hz, 40 * 2402, atol=150)


def test_radios_that_differ_only_in_what_they_say_are_not_told_apart():
    steady = {"flaw_drift": 0, "carrier_drift_ppm": 0, "level_db": 0, "rician_k_db": np.inf}
    hardware = [Fleet("ble", devices=1)[0].hardware]
    parts = [
        Fleet("ble", hardware=hardware, addresses=[address], seed=seed, **steady)
        .bursts(count=160)
        .replace(device=address)
        for seed, address in enumerate(["00:00:00:00:00:00", "5a:f3:96:1c:e7:b4-random"])
    ]
    both = rfprint.Bursts.concatenate(parts)
    named = [verdict.best for verdict in rfprint.train(both[::2]).identify(both[1::2])]
    assert np.mean(named == both.device[1::2]) < 0.62


def test_a_clone_is_a_mismatch_and_a_new_address_is_the_same_device():
    fleet = Fleet("ble", devices=4).with_clone(0)
    model = rfprint.train(fleet.bursts(sessions=3, count=20, devices=range(4)))
    own, clone = (fleet.bursts(sessions=[5], count=10, devices=[at]) for at in (0, -1))
    assert {verdict.verdict for verdict in model.verify(own, pool=10)} == {"match"}
    assert {verdict.verdict for verdict in model.verify(clone, pool=10)} == {"mismatch"}

    rotated = Fleet("ble", hardware=[fleet[0].hardware], addresses=["4b:01:02:03:04:05-random"])
    (verdict,) = model.identify(rotated.bursts(sessions=[6], count=10), pool=10)
    assert (verdict.best, verdict.verdict) == (fleet[0].name, "known")


def test_what_cannot_be_told_from_the_receivers_flaws_is_left_unmeasured(air):
    values = ESTIMATOR.measure(sent(air, 4e6, hz=0.0, leakage=0.03).bursts()).values
    assert np.isnan(values[:, NAMES.index("leakage_i_percent")]).all()
    assert np.isfinite(values[:, NAMES.index("modulation_index")]).all()


def feature(heard, name, **columns):
    return ESTIMATOR.measure(heard.bursts().replace(**columns)).values[:, NAMES.index(name)]


@pytest.mark.parametrize("octets", [0, 12, 31])
@pytest.mark.parametrize("hz_per_us", [50, -130])
def test_a_drifting_carrier_reads_alike_in_packets_of_any_length(air, octets, hz_per_us):
    heard = sent(air, 4e6, octets=octets, hz_per_us=hz_per_us, snr_db=40)
    assert feature(heard, "drift_hz_per_us").mean() == pytest.approx(hz_per_us, abs=0.7)
    assert feature(heard, "carrier_hz").mean() == pytest.approx(30e3 + 68 * hz_per_us, abs=30)


@pytest.mark.parametrize("tuned_hz", [2402e6, np.nan])
@pytest.mark.parametrize("hz", [300e3, -300e3, 250e3])
def test_a_carrier_far_from_its_channel_keeps_its_sign(air, tuned_hz, hz):
    carrier_hz = feature(sent(air, 4e6, count=3, hz=hz), "carrier_hz", center_frequency=tuned_hz)
    np.testing.assert_allclose(carrier_hz, hz, atol=150)


@pytest.mark.parametrize("echo", [-0.7, 0.7, -0.6 + 0.3j])
def test_an_echo_is_not_taken_for_the_transmitters_filter(air, echo):
    heard = sent(air, 20e6, snr_db=40)
    heard.samples += echo * np.roll(heard.samples, 2)
    estimates, at = ESTIMATOR.measure(heard.bursts()), NAMES.index("gaussian_width_ns")
    error_ns = abs(estimates.values[:, at].mean() - 265)
    assert error_ns < 5 + estimates.variances[:, at].mean() ** 0.5


def test_a_packet_is_demodulated_once_and_again_only_when_its_samples_change(air, monkeypatch):
    form, rows = family("ble").formats[0], []
    usual = form.demodulate
    monkeypatch.setattr(form, "demodulate", lambda heard: rows.extend(heard.origin) or usual(heard))
    bursts = sent(air, 4e6, count=5, **FLAWS).bursts()
    first = ESTIMATOR.measure(bursts)
    assert len(rows) == 5
    mixed = rfprint.Bursts.concatenate([bursts.with_samples(bursts.samples)[:2], bursts[2:]])
    again = ESTIMATOR.measure(mixed)
    assert len(rows) == 7
    assert (np.abs(again.values - first.values) < 0.1 * first.variances**0.5).all()
