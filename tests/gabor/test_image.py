import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from rfprint import features
from rfprint.features.gabor import gabor_image, gabor_transform, gabor_window, image_shape
from rfprint.features.narrowing import image_layout, narrow, narrowed_length
from rfprint.support.errors import RfprintError

LAYOUTS = {
    "length": st.integers(8, 260),
    "hop": st.sampled_from([1, 1, 2, 7]),
    "width": st.sampled_from([0.005, 0.03, 0.03, 0.06, 0.4]),
    "bin_step": st.sampled_from([1, 1, 3]),
}


def noise(*shape):
    rng = np.random.default_rng(shape)
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def defining_sum(burst, hop=1, width=0.03, bin_step=1):
    length = len(burst)
    n = np.arange(length)
    window = np.exp(-np.pi * (n - (length - 1) / 2) ** 2 / (width * length**2))
    bins = np.array([k for k in n - length // 2 if k % bin_step == 0])
    waves = np.exp(-2j * np.pi * np.outer(bins, n) / length)
    return waves @ np.array([burst * np.roll(window, m - length // 2) for m in n[::hop]]).T


def assert_is_image_of(image, coefficients):
    power = np.abs(coefficients) ** 2
    errors = np.abs(image - np.round(255 * (power - power.min()) / np.ptp(power)))
    assert errors.max() <= 1
    assert errors.sum() <= max(2, errors.size / 1000)


def test_the_papers_window_sums_to_its_stated_width():
    assert gabor_window(320).sum() == pytest.approx(55.43, abs=0.005)


@given(**LAYOUTS)
@example(length=320, hop=1, width=0.03, bin_step=1)
@example(length=92, hop=1, width=0.03, bin_step=1)
@example(length=200, hop=1, width=0.03, bin_step=3)
@example(length=201, hop=1, width=0.03, bin_step=1)
@example(length=960, hop=3, width=0.01, bin_step=3)
def test_transform_and_image_equal_the_defining_sum(length, **layout):
    burst = noise(length)
    expected = defining_sum(burst, **layout)
    np.testing.assert_allclose(gabor_transform(burst, **layout), expected, atol=1e-9)
    image = gabor_image(burst, **layout)
    assert image.dtype == np.uint8
    assert image.shape == image_shape(length, hop=layout["hop"], bin_step=layout["bin_step"])
    assert_is_image_of(image, expected)


def test_a_pulse_appears_at_its_time_and_frequency():
    n = np.arange(320)
    pulse = np.exp(-(((n - 99.5) / 15) ** 2) + 2j * np.pi * -40 / 320 * n)
    image = gabor_image(pulse)
    assert np.argwhere(image == 255).mean(0) == pytest.approx((160 - 40, 100))
    assert_is_image_of(image, defining_sum(pulse))


def test_leading_axes_are_a_batch():
    bursts = noise(2, 40, 64)
    images = features.gabor_image(bursts)
    assert images.shape == (2, 40, 64, 64)
    np.testing.assert_array_equal(images[1, 37], gabor_image(bursts[1, 37]))
    assert gabor_image(np.empty((0, 64))).shape == (0, 64, 64)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_level_does_not_matter(scale):
    assert_is_image_of(gabor_image(noise(128) * scale), defining_sum(noise(128)))


@pytest.mark.parametrize("length", [1, 9, 128, 129])
def test_silence_is_black(length):
    assert not gabor_image(np.zeros(length)).any()


@pytest.mark.parametrize(
    ("bursts", "options"),
    [
        ([1.0, np.nan], {}),
        (["a"], {}),
        ([[1, 2], [1]], {}),
        ([], {}),
        (1.0, {}),
        (np.ones(16), {"hop": 0}),
        (np.ones(16), {"hop": 1.5}),
        (np.ones(16), {"width": 0}),
        (np.ones(100_000), {}),
    ],
)
def test_bad_input_is_refused(bursts, options):
    with pytest.raises(RfprintError):
        gabor_image(bursts, **options)


@given(length=st.integers(8, 5000))
def test_the_default_layout_is_bounded(length):
    hop, _, bin_step = image_layout(length)
    assert max(image_shape(length, hop=hop, bin_step=bin_step)) <= 320


def test_narrowing_keeps_a_signal_within_its_band():
    def tones(length):
        time = np.arange(length) / length
        return np.exp(2j * np.pi * 90 * time) + 0.5 * np.exp(-2j * np.pi * 100 * time)

    length = narrowed_length(4000, band=200 / 4000)
    assert length == 640
    np.testing.assert_allclose(narrow(tones(4000), length), tones(length), atol=1e-9)


@pytest.mark.parametrize("image", ["magnitude", "db"])
def test_other_images_show_the_same_transform(image, rng):
    burst = rng.standard_normal(128).view(complex)
    shown = np.abs(gabor_transform(burst))
    if image == "db":
        shown = np.maximum(20 * np.log10(shown / shown.max()), -50)
    expected = 255 * (shown - shown.min()) / np.ptp(shown)
    np.testing.assert_allclose(gabor_image(burst, image=image), expected, atol=0.55)
