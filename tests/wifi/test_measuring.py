"""Flaws put on whole frames as circuits make them come back, whatever the frame says."""

import numpy as np
import pytest
from scipy.signal import resample_poly

import rfprint
from rfprint.bursts import Bursts
from rfprint.dsp import degrade, resample
from rfprint.io import write_bursts
from rfprint.signals import wifi
from rfprint.signals.wifi import transmit
from rfprint.signals.wifi.estimator import measure_wifi, wifi_features
from rfprint.signals.wifi.preamble_flaws import measure_preambles
from tests.wifi.air import SENDER, data_frame, detect, noise, scene

NAMES = [feature.name for feature in wifi_features(5e9)]


def radio(octets, *, gain=1.0, skew_deg=0.0, offset=0j, compression=0.0, am_to_pm=0.0, **mode):
    """Two real mixers, then Saleh's amplifier, at 80 MS/s. The result is as `air.sent`'s."""
    ideal = transmit.modulate(octets, oversampling=4, **mode) + offset
    mixed = ideal.real * gain * np.exp(1j * np.radians(skew_deg)) + 1j * ideal.imag
    power = np.abs(mixed) ** 2
    amplified = mixed / (1 + compression * power) * np.exp(1j * am_to_pm * power)
    return resample_poly(amplified[1:], 1, 2, window=("kaiser", 8)).astype(np.complex64)


def estimates(bursts, **columns):
    measured = measure_wifi(bursts.replace(**columns))
    return dict(zip(NAMES, measured.values.T, strict=True)), measured.variances.T


FLAWED = {"gain": 1.03, "skew_deg": -1, "offset": 0.01j, "compression": 0.01, "am_to_pm": 0.005}
EXPECTED = {
    "iq_gain_db": (20 * np.log10(1.03), 0.01),
    "iq_skew_deg": (-1, 0.1),
    "leakage_i_percent": (0, 0.06),
    "leakage_q_percent": (1, 0.06),
}


@pytest.mark.parametrize(
    ("state", "mode", "rate"),
    [
        ("legacy_psk", {"mbps": 6}, 20e6),
        ("legacy_qam16", {"mbps": 36}, 25e6),
        ("legacy_qam64", {"mbps": 54}, 40e6),
        ("ht_psk", {"mcs": 2, "short_guard": True}, 40e6),
        ("ht_qam64", {"mcs": 7}, 20e6),
    ],
)
@pytest.mark.parametrize("filler", [0, None], ids=["zeros", "random"])
def test_flaws_come_back_in_their_own_states_columns(rng, state, mode, rate, filler):
    payloads = rng.integers(0, 256, (12, 400), np.uint8) * (filler is None)
    frames = transmit.data_frames(SENDER, payloads)
    waves = [radio(each, scrambler=seed, **FLAWED, **mode) for seed, each in enumerate(frames, 1)]
    found, _ = estimates(detect(scene(waves, rng, rate=rate, snr_db=38, echoes=True).samples, rate))
    format = state.partition("_")[0]
    for name, (size, error) in EXPECTED.items():
        assert found[f"{format}_{name}"].mean() == pytest.approx(size, abs=error)
    assert found[f"{state}_compression_percent"].mean() == pytest.approx(1, abs=0.06)
    assert found[f"{state}_am_to_pm_percent"].mean() == pytest.approx(0.5, abs=0.06)
    shown = {name for name in NAMES if name.startswith(("legacy", "ht")) and found[name][0] > -9}
    assert len(shown) == len(EXPECTED) + 2


def test_stated_variances_are_the_scatter_under_noise(rng):
    waves = [radio(data_frame(rng, 60), **FLAWED) for _ in range(200)]
    found, variances = estimates(detect(scene(waves, rng, snr_db=15).samples))
    for (name, values), stated in zip(found.items(), variances, strict=True):
        if name.startswith(("legacy_i", "legacy_l", "legacy_psk", "clock_ppm")):
            assert values.var() == pytest.approx(stated.mean(), rel=0.35), name


@pytest.mark.parametrize("carrier_hz", [0, 30e3, 200e3])
def test_the_receivers_image_is_not_taken_for_the_transmitters(rng, carrier_hz):
    waves = [radio(data_frame(rng, 100), gain=1.01) for _ in range(40)]
    samples = scene(waves, rng, snr_db=25, carrier_hz=carrier_hz, echoes=True).samples
    bursts = detect((1.06 * samples.real + 1j * samples.imag).astype(np.complex64))
    assert estimates(bursts)[0]["legacy_iq_gain_db"] == pytest.approx(0.086, abs=0.07)
    assert bursts.measured["receiver_image_i"][-1] == pytest.approx(0.06 / 2.06, abs=0.002)


@pytest.mark.parametrize(("clock_ppm", "carrier_ppm"), [(-30, -30), (12, 12), (5, -8)])
def test_the_clock_is_held_against_the_carrier(rng, clock_ppm, carrier_ppm):
    wave = np.pad(radio(data_frame(rng, 1000)), 1000)
    samples = resample(wave, rate=40e6 * (1 + clock_ppm * 1e-6), new_rate=20e6)
    samples *= np.exp(2j * np.pi * carrier_ppm * 2437 / 20e6 * np.arange(len(samples)))
    bursts = detect(samples + noise(rng, len(samples), 1e-3))
    found, _ = estimates(bursts, center_frequency=2437e6)
    assert found["clock_ppm"] == pytest.approx(clock_ppm, abs=0.3)
    assert found["clock_less_carrier_ppm"] == pytest.approx(clock_ppm - carrier_ppm, abs=0.3)


@pytest.mark.parametrize(("octets", "snr_db"), [(30, 35), (300, 35), (300, 21)])
def test_phase_noise_reads_alike_at_any_length_and_snr(rng, octets, snr_db):
    waves = [radio(data_frame(rng, octets)) for _ in range(40)]
    # A new phase for each 4 µs, and half a degree is added to keep the logarithm finite.
    turns = [np.radians(1.0) * rng.standard_normal(len(wave) // 160 + 1) for wave in waves]
    waves = [w * np.exp(1j * t.repeat(160)[: len(w)]) for w, t in zip(waves, turns, strict=True)]
    found, _ = estimates(detect(scene(waves, rng, snr_db=snr_db).samples))
    expected_db = 10 * np.log10(np.radians(1.0) ** 2 + np.radians(0.5) ** 2)
    assert found["phase_noise_db"].mean() == pytest.approx(expected_db, abs=0.7)


def test_a_collision_that_the_code_survives_spoils_no_estimate(rng):
    samples = scene([radio(data_frame(rng, 200), **FLAWED)], rng, snr_db=38).samples
    samples[2000:2200] += 0.4 * np.exp(0.01j * np.arange(200))
    found, _ = estimates(detect(samples))
    assert found["legacy_leakage_q_percent"] == pytest.approx(1, abs=0.1)
    assert found["legacy_leakage_i_percent"] == pytest.approx(0, abs=0.1)


def test_a_damaged_frame_leaves_the_preamble_and_clipping_hides_the_amplifier(rng):
    damaged = data_frame(rng, 200).copy()
    damaged[50] ^= 1
    samples = scene([radio(damaged), radio(data_frame(rng, 200))], rng).samples
    found, _ = estimates(detect(samples.view(np.float32).clip(-1.7, 1.7).view(np.complex64)))
    assert np.isfinite(found["iq_gain_db"]).all()
    assert np.isfinite(found["legacy_iq_gain_db"]).tolist() == [False, True]
    assert np.isnan(found["legacy_psk_compression_percent"]).all()


def test_measurements_survive_a_file_but_not_added_noise(rng, tmp_path):
    samples = scene([radio(data_frame(rng))] * 4, rng).samples
    bursts = detect(samples)[::2]
    assert (bursts.measured["image_i_variance"] > 0).all()
    write_bursts(bursts, tmp_path / "kept.h5")
    kept = rfprint.load(tmp_path / "kept.h5", labelled=False)
    assert np.array_equal(kept.measured, bursts.measured)
    noisy = wifi.synchronize(degrade(bursts, snr_db=10, rng=rng))
    assert not noisy.measured.view(np.float32).any()

    whole = wifi.synchronize(Bursts.from_rows([samples[:2100]], sample_rate=20e6))
    again = wifi.synchronize(degrade(whole, snr_db=10, rng=rng))
    assert again.measured["image_i_variance"] > 50 * whole.measured["image_i_variance"] > 0


def test_a_real_access_points_amplifier_and_clock(real_data):
    for path in sorted(real_data.glob("wifi/cabled/dot11a_*.sc16")):
        bursts = detect(np.fromfile(path, "<i2").astype(np.float32).view(np.complex64))
        bursts = bursts[bursts.sender != ""]
        found, _ = estimates(bursts, center_frequency=5.18e9)
        rough = measure_preambles(bursts)[0][:, 4:6] @ [1, 1j]
        fine = bursts.measured["second_cubic_i"] + 1j * bursts.measured["second_cubic_q"]
        assert 0 < 100 * fine.std() < rough.std() / 3
        if path.stem == "dot11a_6mbps":
            assert np.abs(found["clock_less_carrier_ppm"]).max() < 1


def errors_percent(bursts):
    """Of each frame's image and leakage in I and in Q, where the radio is FLAWED."""
    axis = FLAWED["gain"] * np.exp(1j * np.radians(FLAWED["skew_deg"]))
    image, leakage = (axis - 1) / (axis + 1), 2 * FLAWED["offset"] / (axis + 1)
    truth = {"image_i": image.real, "image_q": image.imag}
    truth |= {"leakage_i": leakage.real, "leakage_q": leakage.imag}
    return 100 * np.array([bursts.measured[name] - size for name, size in truth.items()])


@pytest.mark.parametrize("rate", [20e6, 25e6])
def test_a_weak_frame_is_measured_beyond_the_bound_of_its_symbols_alone(rng, rate):
    waves = [radio(data_frame(rng, 28), mbps=6, scrambler=n, **FLAWED) for n in range(1, 101)]
    errors = errors_percent(detect(scene(waves * 5, rng, rate=rate, snr_db=12).samples, rate))
    # The Cramér-Rao bound for the 14 symbols from the long training on, without their guards.
    bound = 100 / np.sqrt(2 * 14 * 64 * 10**1.2)
    assert np.sqrt(np.mean(errors**2)) < 0.93 * bound
    assert np.abs(errors.mean(1)).max() < 0.2 * bound


@pytest.mark.parametrize("spoiler", ["gain control", "a late echo"])
def test_the_rest_of_a_weak_frame_counts_only_as_far_as_it_is_clean(rng, monkeypatch, spoiler):
    waves = [radio(data_frame(rng, 28), mbps=6, scrambler=n, **FLAWED) for n in range(1, 101)]
    for wave in waves:
        if spoiler == "gain control":
            wave[:100] = 1.3 * wave[:100] + 0.1
        else:
            wave[24:] += 0.5 * wave[:-24]
    samples = scene(waves * 2, rng, snr_db=17).samples
    with_rest = errors_percent(detect(samples))
    monkeypatch.setattr(wifi.weak, "_WEAK_DB", 0.0)
    assert np.mean(with_rest**2) < np.mean(errors_percent(detect(samples)) ** 2)
