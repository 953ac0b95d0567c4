"""Each flaw is put into a whole recording, and measured back from its samples."""

import math

import numpy as np
import pytest
from scipy import signal, special

from rfprint.hardware.transmitter import phase_noise, ripple, transmit, unbalance
from rfprint.simulation import PAPER_DEVICES, Fleet, Hardware

STILL = {
    "carrier_drift_ppm": 0,
    "flaw_drift": 0,
    "rician_k_db": math.inf,
    "level_db": 0,
    "dc_db": -math.inf,
    "carrier_jitter_hz": 0,
}


def heard(kind="wifi", *, settings=None, **flaws):
    """The same bursts from a radio with these flaws and from a perfect one, and their truth."""
    settings = (
        STILL | ({"sample_rate": 80e6, "octets": 600} if kind == "wifi" else {}) | (settings or {})
    )
    flawed, perfect = (
        Fleet(kind, hardware=[hardware], **settings).record(0, count=1, snr_db=math.inf)
        for hardware in (Hardware(**flaws), Hardware())
    )
    return (
        10 * flawed.samples.astype(complex),
        10 * perfect.samples.astype(complex),
        flawed.truth[0],
    )


def frames(**flaws):
    """Within one Wi-Fi frame, less the burst's random phase."""
    flawed, perfect, truth = heard(**flaws)
    inside = slice(round(truth.start) + 100, round(truth.start) + truth.length - 100)
    phase_turns = Fleet().link(0).chance(0).phase_turns
    return (each[inside] * np.exp(-2j * np.pi * phase_turns) for each in (flawed, perfect))


def weights(flawed, *terms):
    """Of each further term beside the first, by least squares."""
    fitted = np.linalg.lstsq(np.stack(terms, axis=1), flawed)[0]
    return fitted[1:] / fitted[0]


def test_carrier_offset():
    flawed, perfect = frames(carrier_ppm=7)
    slope = np.polyfit(np.arange(len(flawed)), np.unwrap(np.angle(flawed / perfect)), 1)[0]
    assert slope * 80e6 / (2 * np.pi) == pytest.approx(7e-6 * 5.18e9, rel=1e-3)


def test_iq_imbalance():
    flawed, perfect = frames(iq_gain_db=5, iq_phase_deg=20)
    along_i, along_q = np.linalg.lstsq(np.stack([perfect.real, perfect.imag], 1), flawed)[0]
    assert 20 * np.log10(abs(along_i / along_q)) == pytest.approx(5, abs=0.01)
    assert np.angle(along_q / along_i, deg=True) == pytest.approx(110, abs=0.05)


def test_carrier_leakage_which_stops_with_the_burst():
    flawed, perfect = frames(leakage_dbc=-33, leakage_deg=70)
    (leakage,) = weights(flawed, perfect, np.ones(len(perfect)))
    assert 20 * np.log10(abs(leakage)) == pytest.approx(-33, abs=0.1)
    assert np.angle(leakage, deg=True) == pytest.approx(70, abs=0.5)
    assert np.abs(heard(leakage_dbc=-10)[0][:1000]).max() < 1e-4


def test_filter_ripple_makes_paired_echoes_200_ns_away():
    for flaws, early, late in [
        ({"ripple_gain": 0.06}, 0.03, 0.03),
        ({"ripple_rad": 0.05}, special.j1(0.05), -special.j1(0.05)),
    ]:
        flawed, perfect = frames(**flaws)
        terms = (np.roll(perfect, shift)[16:-16] for shift in (0, -16, 16))
        np.testing.assert_allclose(weights(flawed[16:-16], *terms), [early, late], atol=2e-4)


def test_amplifier_driven_at_four_tenths():
    flawed, perfect = frames(third_order=-0.2 - 0.05j, fifth_order=0.03 + 0.02j)
    power = np.abs(0.4 * perfect) ** 2
    fitted = weights(flawed, perfect, perfect * power, perfect * power**2)
    np.testing.assert_allclose(fitted, [-0.2 - 0.05j, 0.03 + 0.02j], atol=5e-3)


def test_phase_noise_has_its_size_and_width():
    flawed, perfect, _ = heard(settings={"octets": 4000, "mbps": 6}, phase_noise_deg=1.2)
    phase = np.angle(flawed * perfect.conj())[np.abs(perfect) > 0.02]
    assert np.degrees(phase.std()) == pytest.approx(1.2, rel=0.05)
    hertz, density = signal.welch(phase, 80e6, nperseg=2**13, detrend=False)
    within = density[hertz < 100e3].sum() / density.sum()
    assert within == pytest.approx(0.5, abs=0.05)  # a Lorentzian's power inside its corner


def test_the_chain_follows_the_papers_equations(rng):
    device, rate = PAPER_DEVICES[2], 2.4e6
    ideal = np.pad(rng.uniform(-1, 1, 400), 56).astype(np.complex64)
    normal = rng.standard_normal(len(ideal), np.float32)
    angle = 2 * np.pi * 4 * np.fft.fftfreq(len(ideal))
    gain = (1 + 0.0622 * np.cos(angle)) * np.exp(-0.007j * np.sin(angle))
    phase = [normal[0] * math.sqrt(0.05 / 1.95)]
    for value in normal[1:]:
        phase.append(0.95 * phase[-1] + 0.05 * value)
    x = np.fft.ifft(np.fft.fft(ideal) * gain) * np.exp(1j * np.array(phase))
    expected = x * (1 + (-0.08 - 0.06j) * abs(x) ** 2 + (0.03 + 0.03j) * abs(x) ** 4)
    sent = transmit(ideal, device.hardware(rate), rate=rate, drive=1, normal=normal)
    np.testing.assert_allclose(sent, expected, atol=1e-5)


def test_stages_without_a_flaw_change_nothing(rng):
    x = (rng.standard_normal(64) + 1j * rng.standard_normal(64)).astype(np.complex64)
    np.testing.assert_allclose(unbalance(x, gain_db=0, phase_deg=0), x)
    np.testing.assert_allclose(ripple(x, gain=0, phase_rad=0, echo_samples=4), x, atol=1e-6)
    assert not phase_noise(x.real, rms_deg=0, width=0.01).any()


def test_bpsk_pulses_are_root_raised_cosines_that_peak_at_one():
    fleet = Fleet("bpsk", payload_symbols=50)
    ideal = fleet.waveform.ideal(fleet.link(0).sender, [0, 1])
    t = np.arange(-160, 161) / 20 + 1e-9
    pulse = np.sin(0.65 * np.pi * t) + 1.4 * t * np.cos(1.35 * np.pi * t)
    pulse /= np.pi * t * (1 - (1.4 * t) ** 2) * 20
    matched = signal.fftconvolve(ideal.samples.real, pulse[None], "same")
    symbols = matched[:, ideal.lead + 10 :: 20][:, :250]
    np.testing.assert_allclose(np.abs(symbols), 1, atol=0.01)
    agree = np.sign(symbols[0]) == np.sign(symbols[1])
    assert agree[:200].all() and not agree[200:].all()
    np.testing.assert_allclose(np.abs(ideal.samples * ideal.drive).max(1), 1, rtol=1e-6)


def edges(samples, level=0.5):
    """When the envelope rises and falls through ``level``, in seconds at 2 MS/s."""
    envelope = np.abs(samples) / np.quantile(np.abs(samples), 0.97)
    at = np.flatnonzero(np.diff(envelope > level))
    instants = (at + (level - envelope[at]) / (envelope[at + 1] - envelope[at])) / 2e6
    return instants[::2], instants[1::2]


FINE = {"sample_rate": 2e6, "gap_s": 1e-3, "payload_bits": 0}


def test_symbol_clock_and_pulse_width_error():
    flawed, *_ = heard("ook", settings=FINE, clock_ppm=8000, pulse_error_s=15e-6)
    rises, falls = edges(flawed)
    assert np.diff(rises).mean() == pytest.approx(800e-6 / 1.008, rel=1e-5)
    assert (falls - rises).min() - 200e-6 / 1.008 == pytest.approx(15e-6, abs=2e-7)


def test_rise_and_fall():
    flawed, *_ = heard("ook", settings=FINE, rise_s=12e-6, fall_s=5e-6)
    (low_rises, low_falls), (high_rises, high_falls) = edges(flawed, 0.1), edges(flawed, 0.9)
    assert np.mean(high_rises - low_rises) == pytest.approx(12e-6 * np.log(9), rel=0.02)
    assert np.mean(low_falls - high_falls) == pytest.approx(5e-6 * np.log(9), rel=0.02)


def test_frequency_pull_at_each_turn_on():
    flawed, *_ = heard("ook", settings=FINE, pull_hz=3000)
    hertz = np.angle(flawed[1:] * flawed[:-1].conj()) * 2e6 / (2 * np.pi)
    after = np.round((edges(flawed)[0] + 100e-6) * 2e6).astype(int)
    np.testing.assert_allclose(hertz[after], 3000 / np.e, rtol=0.03)


def test_deviation():
    flawed, _, truth = heard("fsk", settings=FINE, deviation_error=0.04)
    packet = flawed[round(truth.start) :][: truth.length]
    hertz = np.angle(packet[1:] * packet[:-1].conj())[100::200] * 2e6 / (2 * np.pi)
    np.testing.assert_allclose(np.abs(hertz), 31_200, rtol=2e-3)
    bits = "".join(str(int(tone > 0)) for tone in hertz)
    assert bits == "10" * 12 + f"{int(truth.sender, 16):024b}"


@pytest.mark.parametrize("coding", ["width", "position"])
def test_packets_bear_the_id_and_repeat_each_payload(coding):
    fleet = Fleet(
        "ook", addresses=["c0ffee"], coding=coding, repeats=2, sample_rate=2e6, gap_s=1e-3
    )
    rises, falls = (
        each.reshape(4, 41) for each in edges(fleet.record(0, count=4, snr_db=60).samples)
    )
    ones = (falls - rises)[:, :-1] > 400e-6 if coding == "width" else np.diff(rises) > 800e-6
    packets = [np.packbits(bits).tobytes().hex() for bits in ones]
    assert {packet[:6] for packet in packets} == {"c0ffee"}
    assert packets[0] == packets[1] != packets[2] == packets[3]
