"""Flaws put in as circuits make them, and not by the estimator's equation, come back."""

import numpy as np
import pytest
from scipy.signal import resample_poly

from rfprint import Bursts
from rfprint.signals.wifi import ideal_preamble
from rfprint.signals.wifi.estimator import measure_wifi, wifi_features
from rfprint.signals.wifi.preamble_flaws import measure_preambles

NAMES = [feature.name for feature in wifi_features(5e9)]
IDEAL = ideal_preamble(80e6).astype(complex)
TIME = np.linspace(-1, 1, len(IDEAL))
ECHOES = np.array([1, 0, 0, 0.4j, 0, 0, 0, 0, -0.2, 0, 0, 0, 0, 0, 0, 0.1 + 0.1j])


def modulated(*, gain_db=0.0, skew_deg=0.0, offset_i=0.0, offset_q=0.0):
    """Through two real mixers on a real carrier, and down again by a perfect receiver."""
    fine = resample_poly(IDEAL, 8, 1, window=("kaiser", 10))
    phase = np.pi / 2 * np.arange(len(fine))
    in_phase = (fine.real + offset_i) * 10 ** (gain_db / 20) * np.cos(phase + np.radians(skew_deg))
    on_air = in_phase - (fine.imag + offset_q) * np.sin(phase)
    return resample_poly(2 * on_air * np.exp(-1j * phase), 1, 8, window=("kaiser", 10))


def saleh(*, compression=0.0, am_to_pm=0.0):
    """Saleh's amplifier, whose slopes at low power are these."""
    power = np.abs(IDEAL) ** 2
    return IDEAL / (1 + compression * power) * np.exp(1j * am_to_pm * power / (1 + 0.005 * power))


def swept(hertz):
    """An oscillator that is off by so much at each instant."""
    return IDEAL * np.exp(2j * np.pi * np.cumsum(hertz) / 80e6)


def received(sent, *, count=1, noise=0.0, rng=None):
    row = resample_poly(np.convolve(np.pad(sent, 160), ECHOES), 1, 2, window=("kaiser", 8))
    rows = np.tile(row, (count, 1))
    if noise:
        rows += noise * (rng.standard_normal(rows.shape) + 1j * rng.standard_normal(rows.shape))
    return Bursts.from_rows(rows, sample_rate=40e6, start=80, length=640, carrier_hz=0.0)


def measured(sent):
    return dict(zip(NAMES, measure_wifi(received(sent)).values[0], strict=True))


@pytest.mark.parametrize(
    ("name", "size", "sent"),
    [
        ("iq_gain_db", 0.3, modulated(gain_db=0.3)),
        ("iq_skew_deg", 2.0, modulated(skew_deg=2)),
        ("leakage_i_percent", 2.0, modulated(offset_i=0.02)),
        ("leakage_q_percent", -2.0, modulated(offset_q=-0.02)),
        ("compression_percent", 1.0, saleh(compression=0.01)),
        ("am_to_pm_percent", 2.0, saleh(am_to_pm=0.02)),
        ("droop_percent", 2.0, IDEAL * np.exp(-np.arange(len(IDEAL)) / 80e6 / 400e-6)),
        ("settling_percent", 3.0, swept(0.03 / (np.pi * 8e-6) * TIME)),
        ("carrier_hz", 500.0, swept(np.full(len(IDEAL), 500))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_flaw_is_measured_through_a_channel(name, size, sent):
    # The fit's amplifier is one cubic term, which stands for Saleh's curve only roughly.
    within = 0.1 if name == "compression_percent" else 0.04
    assert measured(sent)[name] == pytest.approx(size, rel=within)


def test_stated_variances_are_the_scatter_under_noise(rng):
    estimates = measure_wifi(received(IDEAL, count=400, noise=0.1, rng=rng))
    shown = ~np.isnan(estimates.values).all(0)  # the rest need a whole frame
    assert shown.sum() == 9
    values, variances = estimates.values[:, shown], estimates.variances[:, shown]
    np.testing.assert_allclose(values.var(0), variances.mean(0), rtol=0.25)


def test_a_cyclic_shift_or_a_late_start_is_not_taken_for_a_flaw():
    # A second antenna's 200 ns cyclic shift looks like a delay, but for where the fields meet.
    shifted = np.concatenate([np.zeros(16), np.roll(IDEAL.reshape(2, -1), -16, axis=1).ravel()])
    for sent in shifted, IDEAL * (np.arange(len(IDEAL)) > 160):
        assert np.abs(measure_preambles(received(sent))[0][0, :8]).max() < 0.3
    # The estimator keeps a lone chain's columns for frames that have one.
    assert np.isnan([measured(shifted)[name] for name in NAMES[:7]]).all()
    late = measured(IDEAL * (np.arange(len(IDEAL)) > 160))
    assert np.abs([late[name] for name in NAMES[:8]]).max() < 0.15
