import numpy as np
import pytest

from rfprint import Bursts
from rfprint.bursts import Window
from rfprint.dsp import align, clipped_share, degrade, resample


def tones(instants_s):
    return sum(np.exp(2j * np.pi * hz * instants_s) for hz in (-8.1e6, 0.3e6, 5.5e6))


@pytest.mark.parametrize("rate", [20e6, 25e6, 30.72e6, 40e6, 100e6])
def test_align_gives_the_signal_at_the_instants_asked_for(rate):
    start, carrier_hz, dc = 200.37, 150e3, 0.2 - 0.1j
    instants_s = (np.arange(3000) - start) / rate
    row = tones(instants_s) * np.exp(2j * np.pi * carrier_hz * instants_s) + dc
    bursts = Bursts.from_rows([row], sample_rate=rate, start=start, carrier_hz=carrier_hz, dc=dc)
    aligned = align(bursts, rate=20e6, window=Window(-4, 320))
    np.testing.assert_allclose(aligned[0], tones(np.arange(-4, 316) / 20e6), atol=4e-3)


def test_align_reads_nothing_of_the_neighbouring_rows():
    bursts = Bursts.from_rows([np.ones(99), np.zeros(50), np.ones(99)], sample_rate=1.0)
    assert not align(bursts[1], rate=1.0, window=Window(-200, 500)).any()


def test_resample_stops_what_would_alias():
    tone = np.exp(2j * np.pi * 0.35 * np.arange(2000))
    assert np.abs(resample(tone, rate=2.0, new_rate=1.0)[50:-50]).max() < 1e-3


def test_degrade_counts_the_noise_already_there_and_keeps_to_the_band(rng):
    quiet = Bursts.from_rows(
        np.zeros((50, 1000)),
        sample_rate=40.0,
        carrier_hz=5.0,
        bandwidth_hz=20.0,
        snr_db=13.0,
        noise_power=10**-1.3,
    )
    noisy = degrade(quiet, snr_db=10.0, rng=rng)
    assert np.mean(np.abs(noisy.samples) ** 2) == pytest.approx(0.1 - 10**-1.3, rel=0.03)
    spectrum = np.abs(np.fft.fft(noisy.row(0)))
    assert spectrum[np.abs(np.fft.fftfreq(1000, 1 / 40) - 5) > 10.1].max() < 1e-4
    assert not degrade(quiet, snr_db=20.0, rng=rng).samples.any()


def test_clipped_share_finds_rails_at_any_scale(rng):
    values = rng.standard_normal((2, 4000))
    clipped = np.clip(values, -1, 1)
    rows = [values[0] + 1j * values[1], 900 * (clipped[0] + 1j * clipped[1])]
    expected = np.mean((np.abs(values) > 1).any(0))
    assert clipped_share(Bursts.from_rows(rows)) == pytest.approx([0, expected])
