import tracemalloc

import numpy as np
import pytest
import scipy.stats
from matplotlib.image import imread

from rfprint.features import dwtws
from rfprint.features.dual_tree import dual_tree_features
from rfprint.features.moments import to_polar
from rfprint.features.out_of_band import margin, regrowth
from rfprint.features.scattering import scattering_features
from rfprint.features.segments import common_waveform, remove_common_phase
from rfprint.features.wavelet_statistics import feature_names, slice_projection
from rfprint.report.wavelet_plot import plot_wavelet
from rfprint.support.errors import RfprintError

every_extractor = pytest.mark.parametrize(
    "extract", [dwtws, dual_tree_features, scattering_features]
)


def bpsk(rng, length, *, count=1, noise=0.03):
    symbols = np.repeat(rng.choice([-1.0, 1.0], length // 20 + 2), 20)
    clean = np.convolve(symbols, np.hanning(15) / 7, "valid")[:length]
    return clean + noise * rng.standard_normal((count, 2 * length)).view(complex)


def slow_dwtws(samples):
    length = len(samples)
    spectrum = np.fft.fft(samples / np.abs(samples).max())
    rows = []
    for scale in range(1, 65):
        lags = np.arange(-6 * scale, 6 * scale + 1)
        wavelet = np.exp(-((lags / scale) ** 2) + 0.2j * np.pi * lags / scale)
        wrapped = np.zeros(length, complex)
        np.add.at(wrapped, lags % length, wavelet / np.sqrt(np.pi * scale))
        rows.append(np.fft.ifft(spectrum * np.fft.fft(wrapped).conj()))
    slices = np.floor(np.abs(rows) / np.abs(rows).max() / 0.25) % 2
    return [
        statistic(part(plane).ravel())
        for plane in (np.array(rows), np.fft.fft2(rows), np.fft.fft2(slices))
        for part in (np.abs, np.angle)
        for statistic in (
            np.mean,
            np.var,
            scipy.stats.skew,
            lambda v: scipy.stats.moment(v, 4) / np.var(v) ** 2,
        )
    ]


@pytest.mark.parametrize("length", [93, 320, 4000])
def test_features_match_numpy_and_scipy_in_double_precision(rng, length):
    samples = bpsk(rng, length)[0]
    actual, expected = dwtws(samples, reference=samples), slow_dwtws(samples)
    np.testing.assert_allclose(actual[:16], expected[:16], rtol=1e-4, atol=1e-4)
    # A coefficient on a slice's edge may fall either way, as may a phase of exactly pi.
    np.testing.assert_allclose(actual[16:], expected[16:], rtol=2e-3, atol=max(2e-3, 0.5 / length))


def test_polar_form_is_right_to_single_precision():
    values = np.exp(1j * np.linspace(-3.14159, 3.14159, 10_001)).astype(np.complex64)
    values = np.concatenate([values, np.array([0, 1, -1, 1j, -1j], np.complex64)])
    magnitude, phase = np.empty((2, len(values)), np.float32)
    to_polar(values.view(np.float32), 1e-9, magnitude, phase)
    np.testing.assert_allclose(phase, np.angle(values.astype(complex)), atol=5e-7)
    np.testing.assert_allclose(magnitude, np.abs(values), rtol=3e-7)


def test_slices_alternate():
    ramp = np.array([[0, 0.2, 0.3, 0.49, 0.6, 0.8, 1.0]]) * 7j
    assert slice_projection(ramp).tolist() == [[0, 0, 1, 1, 0, 1, 0]]
    assert slice_projection(ramp, thickness=0.3).tolist() == [[0, 0, 1, 1, 0, 0, 1]]


@every_extractor
@pytest.mark.parametrize("kind", ["bpsk", "noise", "ends early"])
def test_level_and_common_phase_do_not_matter(rng, extract, kind):
    samples = bpsk(rng, 900, noise=10 if kind == "noise" else 0.03)[0]
    if kind == "ends early":
        samples[300:] = 0
    gains = np.array([1, -1, 1e-6j, 3e4 * np.exp(2.2j)])
    features = extract((gains[:, None] * samples).astype(np.complex64))
    np.testing.assert_allclose(features, features[[0] * 4], rtol=2e-3, atol=2e-3)


def test_common_phase_is_steady_under_noise(rng):
    bursts = bpsk(rng, 600, count=40, noise=0.2) * np.exp(2j * np.pi * rng.random((40, 1)))
    for reference in (None, common_waveform(bursts, longest=4096)):
        turned = remove_common_phase(bursts, reference=reference)
        assert np.abs(np.angle(turned @ turned[0].conj())).max() < 0.06


def test_two_planes_give_the_sixteen_feature_form(rng):
    samples = bpsk(rng, 200)
    named = dict(zip(feature_names(), dwtws(samples)[0], strict=True))
    assert len(named) == 24
    for planes in (["coefficients", "spectrum"], "coefficients,slices"):
        expected = [named[name] for name in feature_names(planes)]
        assert len(expected) == 16
        assert dwtws(samples, planes=planes)[0].tolist() == expected


def test_long_bursts_average_their_segments(rng):
    parts = np.concatenate([bpsk(rng, 150) for _ in range(3)])
    parts /= np.abs(parts).max(1, keepdims=True)
    np.testing.assert_allclose(dwtws(parts.ravel(), segment=160), dwtws(parts).mean(0), atol=1e-4)


@every_extractor
def test_batches_short_bursts_and_silence(rng, extract):
    bursts = bpsk(rng, 100, count=6).reshape(2, 3, 100)
    features = extract(bursts)
    np.testing.assert_allclose(features[1, 2], extract(bursts[1, 2]), rtol=1e-3, atol=1e-3)
    assert extract(bursts[:0]).shape == (0, *features.shape[1:])
    for odd in (np.zeros(100), np.ones(100), bursts[0, 0, :8], np.arange(9, dtype=np.int16)):
        assert np.isfinite(extract(odd)).all()
    with pytest.raises(RfprintError, match="8 or more samples"):
        extract(np.ones(7))


@every_extractor
def test_a_long_burst_needs_little_memory(rng, extract):
    samples = bpsk(rng, 100_000)
    extract(samples[:, :100])
    tracemalloc.start()
    try:
        extract(samples)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100e6


@pytest.mark.parametrize(
    "settings",
    [{"planes": []}, {"planes": "phase"}, {"thickness": 0}, {"scales": 2.5}, {"segment": 3}],
)
def test_bad_settings_are_refused_by_name(settings):
    with pytest.raises(RfprintError, match=next(iter(settings))[:5]):
        dwtws(np.ones(100), **settings)


@pytest.mark.parametrize("width", [0.015, 0.2])  # the narrower has side bands of a single bin
def test_regrowth_is_the_same_in_single_precision(rng, width):
    size = 500 + 2 * margin(width)
    common, *flaws = rng.standard_normal((5, 2 * size)).view(complex)
    rows = np.exp(2j * np.arange(4))[:, None] * (common + 0.1 * np.array(flaws))
    exact = regrowth(rows, common, width=width)
    found = regrowth(rows.astype(np.complex64), common.astype(np.complex64), width=width)
    np.testing.assert_allclose(found.features, exact.features, atol=1e-3)
    np.testing.assert_allclose(found.waveforms, exact.waveforms, atol=1e-4)


def test_plot(rng, tmp_path):
    plot_wavelet(bpsk(rng, 500)[0], tmp_path / "planes.png", rate=2.4e6, title="$x^$")
    assert imread(tmp_path / "planes.png").std() > 0.1
