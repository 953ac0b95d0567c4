import numpy as np
import pytest
import scipy.stats
from hypothesis import example, given
from hypothesis import strategies as st

from rfprint.features.entropy import entropy_map
from rfprint.features.gabor import gabor_image
from rfprint.features.tiles import JET, RULES, cut_tiles, select_tiles
from rfprint.report.gabor_plot import plot_gabor
from rfprint.signals.wifi import ideal_preamble
from rfprint.support.errors import RfprintError

STATISTICS = {
    "entropy-mean": np.mean,
    "entropy-deviation": np.std,
    "entropy-variance": np.var,
    "entropy-skewness": scipy.stats.skew,
    "entropy-kurtosis": scipy.stats.kurtosis,
}


def bits(pixels):
    shares = np.unique(pixels, return_counts=True)[1] / pixels.size
    return -np.sum(shares * np.log2(shares))


def patchy_image(seed, height, width):
    """Brightness that varies by row and by column, so that tiles differ."""
    rng = np.random.default_rng(seed)
    ceiling = np.outer(rng.random(height) ** 2, np.linspace(rng.random(), 1, width))
    if rng.random() < 0.5:  # or a dim patch with a long tail, in a coarse and even image
        image = rng.choice([0, 85, 170, 255], (height, width))
        image[:24, :24] = rng.exponential(20, (height, width)).clip(0, 255)[:24, :24]
        return image.astype(np.uint8)
    return np.round(255 * ceiling * rng.random((height, width))).astype(np.uint8)


def rule_in_words(image, rule, size):
    def tile(corner, layer=image):
        return layer[corner[0] : corner[0] + size, corner[1] : corner[1] + size]

    def passes(corner, layer=image):
        return bits(tile(corner, layer)) >= bits(layer) - 1e-9

    def neighborhood(top, left):
        shifted = {(top + down, left + right) for down in (-1, 0, 1) for right in (-1, 0, 1)}
        return sorted(shifted & set(everywhere))

    everywhere = list(np.ndindex(*(side - size + 1 for side in image.shape)))
    grid = [(top, left) for top, left in everywhere if top % size == left % size == 0]
    kept = [corner for corner in grid if passes(corner)]
    if rule in STATISTICS:
        value = STATISTICS[rule]
        return [c for c in kept if value(tile(c).ravel() * 1.0) >= value(image.ravel() * 1.0)]
    if rule == "entire-neighborhood":
        return [near for corner in kept for near in neighborhood(*corner) if passes(near)]
    if rule == "highest-neighbor":
        return [max(neighborhood(*corner), key=lambda c: bits(tile(c))) for corner in kept]
    if rule == "exhaustive":
        return sorted(everywhere, key=lambda corner: -bits(tile(corner)))[:2]
    if rule == "rgb":
        return [corner for layer in JET[:, image] for corner in grid if passes(corner, layer)]
    return [(0, 0)] if rule == "full" else kept


@given(height=st.integers(1, 30), width=st.integers(1, 30), share=st.floats(0, 1))
@example(height=262, width=260, share=1 - 3 / 260)  # counts outgrow 16 bits
def test_entropy_map_is_the_entropy_of_each_tile(height, width, share):
    image = patchy_image(height, height, width)
    size = max(1, round(share * min(height, width)))
    tiles = np.lib.stride_tricks.sliding_window_view(image, (size, size))
    expected = [[bits(tile) for tile in row] for row in tiles]
    np.testing.assert_allclose(entropy_map(image, size), expected, atol=1e-10)


def test_entropy_map_takes_batches_flat_images_and_other_types():
    images = np.stack([np.full((300, 300), 255), np.arange(300 * 300).reshape(300, 300) % 2])
    maps = entropy_map(images[:, None].astype(float), 298)
    assert maps.shape == (2, 1, 3, 3)
    np.testing.assert_allclose(maps.reshape(2, -1), [[0] * 9, [1] * 9], atol=1e-12)


@pytest.mark.parametrize("rule", RULES)
def test_each_rule_keeps_what_the_paper_says(rule, rng):
    kept = 0
    for seed in range(4):
        height, width, size = *rng.integers(44, 56, 2), rng.integers(18, 23)
        images = np.stack([patchy_image([seed, k], height, width) for k in range(3)])
        tiles = select_tiles(images, rule=rule, size=size, fallback=False)
        expected = [rule_in_words(image, rule, size) for image in images]
        found = sorted(map(tuple, tiles.corners.tolist()))
        assert found == sorted((k, *corner) for k, part in enumerate(expected) for corner in part)
        assert tiles.passed.tolist() == [bool(part) for part in expected]
        rows, columns = tiles.shape
        for (k, top, left), pixels in zip(tiles.corners, cut_tiles(images, tiles), strict=True):
            grey = images[k, top : top + rows, left : left + columns]
            np.testing.assert_array_equal(pixels, JET[:, grey] if rule == "rgb" else grey[None])
        kept += len(found)
    assert kept


def test_an_image_with_no_passing_tile_falls_back_on_its_best():
    image = np.kron([[0, 50], [100, 150]], np.ones((10, 10))).astype(np.uint8)
    image[12:15, 3] = 7
    assert not len(select_tiles(image, rule="entropy", size=10, fallback=False).corners)
    tiles = select_tiles(image, rule="entropy", size=10)
    assert tiles.corners.tolist() == [[0, 10, 0]]
    assert not tiles.passed[0]
    assert tiles.entropy == pytest.approx(bits(image[10:, :10]))


@pytest.mark.parametrize("rule", RULES)
def test_every_rule_copes_with_silence_and_with_no_images(rule):
    images = np.zeros((2, 12, 12), np.uint8)
    assert set(select_tiles(images, rule=rule).corners[:, 0]) == {0, 1}
    assert not len(cut_tiles(images[:0], select_tiles(images[:0], rule=rule)))


def test_the_default_tile_is_the_papers_and_shrinks_with_the_image():
    assert select_tiles(gabor_image(ideal_preamble())).shape == (140, 140)
    assert select_tiles(np.zeros((92, 92), np.uint8)).shape == (40, 40)


@pytest.mark.parametrize(
    ("image", "size"),
    [(np.zeros((8, 8)), 9), (np.zeros((8, 8)), 0), (np.zeros(8), 2), (np.full((8, 8), 0.5), 2)],
)
def test_bad_images_and_sizes_are_refused(image, size):
    with pytest.raises(RfprintError):
        entropy_map(image, size)
    with pytest.raises(RfprintError):
        select_tiles(image, size=size)


def test_the_plot_shows_each_grid_tiles_entropy_and_the_kept_ones(tmp_path):
    plot_gabor(ideal_preamble(), tmp_path / "tiles.svg", image="power", rate=20e6)
    drawn = (tmp_path / "tiles.svg").read_text()
    image = gabor_image(ideal_preamble())
    assert f"<!-- {bits(image[140:280, :140]):.2f} -->" in drawn
    assert f"kept {select_tiles(image).entropy[0]:.2f}" in drawn
