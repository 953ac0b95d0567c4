"""Flaws put on the ideal preamble by the model's own equation come back in their units."""

import numpy as np
import pytest
from scipy.signal import resample_poly

from rfprint import Bursts
from rfprint.signals.wifi import ideal_preamble
from rfprint.signals.wifi.estimator import measure_wifi, wifi_features

NAMES = [feature.name for feature in wifi_features(5e9)]
IDEAL = ideal_preamble(80e6).astype(complex)
TIME = np.linspace(-1, 1, len(IDEAL))
ECHOES = np.array([1, 0, 0, 0.4j, 0, 0, 0, 0, -0.2, 0, 0, 0, 0, 0, 0, 0.1 + 0.1j])
CUBIC = IDEAL * (np.abs(IDEAL) ** 2 - np.mean(np.abs(IDEAL) ** 4))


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
        ("iq_gain_db", 0.3, IDEAL.real * 10 ** (0.3 / 20) + 1j * IDEAL.imag),
        ("iq_skew_deg", 2.0, IDEAL.real * np.exp(1j * np.radians(2)) + 1j * IDEAL.imag),
        ("leakage_i_percent", 2.0, IDEAL + 0.02),
        ("leakage_q_percent", -2.0, IDEAL - 0.02j),
        ("compression_percent", 3.0, IDEAL - 0.03 * CUBIC),
        ("am_to_pm_percent", 2.0, IDEAL + 0.02j * CUBIC),
        ("droop_percent", 2.0, IDEAL * (1 - 0.02 * TIME)),
        ("settling_percent", 3.0, IDEAL * np.exp(0.03j * TIME**2)),
        ("carrier_hz", 500.0, IDEAL * np.exp(2j * np.pi * 500 * 8e-6 * TIME)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_flaw_is_measured_through_a_channel(name, size, sent):
    assert measured(sent)[name] == pytest.approx(size, rel=0.06)


def test_stated_variances_are_the_scatter_under_noise(rng):
    estimates = measure_wifi(received(IDEAL, count=400, noise=0.1, rng=rng))
    np.testing.assert_allclose(estimates.values.var(0), estimates.variances.mean(0), rtol=0.25)


def test_a_cyclic_shift_or_a_late_start_is_not_taken_for_a_flaw():
    # A second antenna's 200 ns cyclic shift looks like a delay, but for where the fields meet.
    shifted = np.concatenate([np.zeros(16), np.roll(IDEAL.reshape(2, -1), -16, axis=1).ravel()])
    for sent in shifted, IDEAL * (np.arange(len(IDEAL)) > 160):
        flaws = measured(sent)
        assert max(abs(flaws[name]) for name in NAMES[2:-1]) < 0.3
