import json
import tracemalloc

import numpy as np
import pytest
from matplotlib.image import imread

from rfprint import RfprintError, io
from rfprint.dataset import extract
from rfprint.inspection import inspect, levels
from rfprint.io import likelier_type
from rfprint.report.capture_plot import plot_capture
from rfprint.simulation import Fleet


@pytest.fixture(scope="module")
def recording():
    return Fleet("wifi", devices=1).record(0, count=12, snr_db=25)


@pytest.fixture(scope="module")
def samples(recording):
    return recording.samples * np.float32(0.5 / np.abs(recording.samples).max())


def saved(tmp_path, samples, format="cs16"):
    io.encode(samples, format).tofile(tmp_path / f"a.{format}")
    return tmp_path / f"a.{format}"


def problems(inspection):
    return {f.topic: f.message for f in inspection.findings if f.level != "ok"}


def test_a_sound_capture(recording, samples, tmp_path):
    found = inspect(saved(tmp_path, samples), rate="40M")
    assert found.fit and not problems(found)
    described = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    assert (described["format"], described["sample_rate"]) == ("cs16", 40e6)
    assert (described["center_frequency"], described["clipped"]) == (None, 0)
    assert described["samples"] == len(samples)
    assert len(described["bursts"]) == 12
    for burst, truth in zip(described["bursts"], recording.truth, strict=True):
        assert list(burst) == ["start", "length", "snr_db", "carrier_hz", "sender", "ssid", "mode"]
        assert burst["start"] == pytest.approx(truth.start, abs=8)
        assert burst["snr_db"] == pytest.approx(25, abs=3)


@pytest.mark.parametrize("limit", [1.0, 0.0625])
def test_clipping_at_or_below_the_types_limit(limit, samples, tmp_path):
    pairs = samples.view(np.float32).reshape(-1, 2) * 6
    truth = (np.abs(pairs) >= 1).any(1).mean()
    found = inspect(saved(tmp_path, np.clip(pairs, -1, 1) @ [1, 1j] * limit), rate="40M")
    assert found.clipped == pytest.approx(truth, rel=0.01)
    assert "clipping" in problems(found)


def test_faint_noise_and_a_tone_are_not_clipped(rng):
    faint = np.round(rng.standard_normal((10**5, 2))) @ [1, 1j] / 128
    tone = np.exp(2j * np.pi * 0.0123 * np.arange(10**5))
    for quiet in (faint, tone / 2):
        assert levels.measure_levels(io.Capture.from_samples(quiet, sample_rate=1)).clipped == 0


def test_dc(samples, tmp_path):
    found = inspect(saved(tmp_path, samples + (0.06 - 0.08j)), rate="40M")
    assert found.levels.dc == pytest.approx(0.06 - 0.08j, abs=0.01)
    assert list(problems(found)) == ["dc"]


@pytest.mark.parametrize("block", [37, 1000, 2**18])
def test_dropped_runs_across_blocks(block, samples, monkeypatch):
    monkeypatch.setattr(levels, "BLOCK", block)
    gapped = samples[:5000].copy()
    gapped[950:1150], gapped[3000:3040], gapped[4000:4020], gapped[-60:] = 0, gapped[3000], 0, 0
    found = levels.measure_levels(io.Capture.from_samples(gapped, sample_rate=1))
    assert (found.dropped_runs, found.dropped_samples, found.first_dropped) == (3, 300, 950)


@pytest.mark.parametrize("true", io.FORMATS)
def test_a_wrong_sample_type_is_named(true, samples, tmp_path):
    path = saved(tmp_path, samples[: len(samples) // 8 * 8], true)
    guesses = {stated: likelier_type(io.read(path, format=stated)) for stated in io.FORMATS}
    assert guesses == {stated: None if stated == true else true for stated in io.FORMATS}


def test_a_wrong_type_or_rate_makes_a_capture_unfit(samples, tmp_path):
    path = saved(tmp_path, samples[: len(samples) // 2 * 2])
    wrong_type, wrong_rate = inspect(path, rate="40M", format="cs8"), inspect(path, rate="25M")
    # At half the rate the frames are those of a 10 MHz channel, which may be what they are.
    assert "--rate 40M" in problems(inspect(path, rate="20M"))["signal"]
    assert "--format cs16" in problems(wrong_type)["type"]
    assert "--rate 40M" in problems(wrong_rate)["rate"]
    assert not (wrong_type.fit or wrong_rate.fit)
    with pytest.raises(RfprintError, match=r"no sample rate.*rate='40M'"):
        inspect(path)
    with pytest.raises(RfprintError, match="look like format='cs16'"):
        inspect(path, rate="40M", format="cf32")


def test_silence_and_real_signals_are_unfit(samples, tmp_path):
    assert "Every sample" in problems(inspect(saved(tmp_path, np.zeros(999)), rate=1e5))["dropped"]
    assert "not IQ" in problems(inspect(saved(tmp_path, samples.real), rate=1e5))["iq"]


def test_real_captures(real_data):
    for path in sorted(real_data.glob("sensors/*/train/*/*.cu8"))[::4]:
        assert likelier_type(io.read(path)) is None, path
    assert "clipping" in problems(inspect(real_data / "ble" / "train.npz"))
    assert not problems(inspect(real_data / "wifi" / "air" / "dot11n_26mbps.sc16", rate="20M"))
    table = inspect(real_data / "wifi" / "preambles_30M.mat", rate="30M")
    assert [burst.start for burst in table.bursts] == list(range(448))


def test_a_burst_file_shows_the_same_bursts_and_both_plot(samples, tmp_path):
    path = saved(tmp_path, samples)
    extract(path, tmp_path / "b.h5", rate="40M")
    capture, stored = inspect(path, rate="40M"), inspect(tmp_path / "b.h5")
    assert stored.bursts == capture.bursts
    for found in (capture, stored):
        plot_capture(found, tmp_path / "plot.png")
        red, _, blue = imread(tmp_path / "plot.png")[..., :3].T
        assert (red - blue > 0.5).any() and (blue - red > 0.3).mean() > 0.05  # marks, and signal


def test_memory_does_not_grow_with_the_capture(samples, tmp_path):
    idle, peaks = samples[:200], []
    for repeats in (1, 4, 10):  # the first loads the modules, and the second fills two blocks
        path = saved(tmp_path, np.tile(np.r_[samples, np.resize(idle, 2**19)], repeats))
        tracemalloc.start()
        inspect(path, rate="40M")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 4 * 2**20  # the added samples would take 24 MiB
