import numpy as np
import pytest

from rfprint import io, load

STARTS = [20_000, 60_000, 100_000, 262_000]  # the last lies across two blocks


@pytest.fixture
def samples(rng):
    samples = 0.01 * rng.standard_normal((300_000, 2)) @ [1, 1j]
    for start in STARTS:
        cycles = np.repeat(rng.choice([0.01, 0.05], 100), 40)
        samples[start : start + 4000] += 0.5 * np.exp(2j * np.pi * np.cumsum(cycles))
    return samples.astype(np.complex64)


@pytest.mark.parametrize(
    ("lost", "touched"),
    [
        (np.r_[0, 40_000, 59_500], []),
        (np.r_[61_000], [1]),
        (np.r_[20_000, 262_100], [0, 3]),
        (np.r_[101_000:103_000], [2]),
        (np.r_[130_000:240_000], []),
    ],
)
def test_only_the_bursts_that_nans_touch_are_lost(lost, touched, samples, tmp_path, caplog):
    samples[lost] = np.nan
    samples.tofile(tmp_path / "a_250k.cf32")
    found = load(tmp_path / "a_250k.cf32", labelled=False)
    assert found.position.tolist() == pytest.approx(np.delete(STARTS, touched), abs=50)
    assert f"{len(lost)} of its samples are NaN" in caplog.text
    if len(lost) < 10:
        assert f"lost to them: {len(touched)}." in caplog.text


def test_so_with_annotations(samples, tmp_path):
    samples[61_000] = np.inf
    notes = [io.Annotation(start, 4000, "a") for start in STARTS]
    meta = io.write_sigmf(tmp_path / "a", samples, sample_rate=250e3, annotations=notes)
    found = load(meta, annotations=True)
    assert found.position.tolist() == pytest.approx(np.delete(STARTS, 1), abs=50)
