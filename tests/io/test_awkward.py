"""Files that are easy to misread, through ``read``, ``inspect`` and the loading for ``train``."""

import shutil

import pytest

import rfprint
from rfprint import RfprintError
from rfprint.dataset.folders import list_entries
from rfprint.inspection import inspect

THREE = [2000, 8000, 14000]


@pytest.fixture
def awkward(real_data):
    return real_data / "awkward"


def in_a_devices_folder(path, tmp_path, **options):
    (tmp_path / "device").mkdir()
    for part in path.parent.glob(f"{path.stem}.*"):
        shutil.copy(part, tmp_path / "device")
    return rfprint.load(tmp_path, **options)


@pytest.mark.parametrize(
    ("name", "rate", "frequency", "starts"),
    [
        ("remote_433_92MHz_2Msps.cs8", 2e6, 433.92e6, None),
        ("cap_433,92MHz_2,4Msps.cs8", 2.4e6, 433.92e6, None),
        ("hackrf.wav", 250e3, None, [17447, 48921, 80173]),
        ("stale.wav", 250e3, None, THREE),
        ("widened_250k.cs16", 250e3, None, None),
        ("console.wav", 250e3, 868.3e6, THREE),
        ("tek.csv", 250e3, 868.3e6, THREE[:1]),
        ("name-f8.683000e+08-s2.500000e+05-t20200102030405.cfile", 250e3, 868.3e6, THREE[:1]),
        ("quoted.csv", 250e3, 868.3e6, None),
        ("nbsp.csv", 250e3, 868.3e6, None),
        ("rec.sdriq", 250e3, 433.92e6, THREE),
        ("meta.dat", 250e3, None, THREE),
        ("cut.bb", 20e6, 2.462e9, None),
    ],
)
def test_rate_tuning_and_bursts(name, rate, frequency, starts, awkward, tmp_path):
    found = inspect(awkward / name)
    for source in (rfprint.read(awkward / name), found):
        assert (source.sample_rate, source.center_frequency) == (rate, frequency)
    assert not {"type", "rate"} & {finding.topic for finding in found.findings}
    loaded = in_a_devices_folder(awkward / name, tmp_path)
    assert loaded.position.tolist() == [burst.start for burst in found.bursts]
    assert loaded.sample_rate[0] == rate
    if starts:
        assert loaded.position.tolist() == pytest.approx(starts, abs=100)


def test_counts_and_times(awkward):
    assert rfprint.read(awkward / "cut.bb").sample_count == 50_000
    small = rfprint.read(awkward / "small.iq.tar")
    assert (small.samples.tolist(), small.sample_rate) == (
        pytest.approx([0.2 + 0.4j, 0.6 + 0.8j]),
        1e4,
    )
    assert rfprint.read(awkward / "pluto.mat").center_frequency == 3.56e9
    for name in ("console.wav", "rec.sdriq"):
        assert rfprint.read(awkward / name).time_s == 1.7e9
    found = inspect(awkward / "wsp.complex", rate="1M")
    assert "type" not in {finding.topic for finding in found.findings}


def test_wifi_frames_in_columns(awkward, tmp_path):
    found = inspect(awkward / "iq_2047.mat", rate="20M")
    loaded = in_a_devices_folder(awkward / "iq_2047.mat", tmp_path, rate="20M")
    assert (found.signal, len(found.bursts)) == (loaded.signal, len(loaded)) == ("wifi", 12)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("two.sigmf-meta", "differ in sample rate"),
        ("mislabelled.sigmf-meta", "format='cf32'"),
        ("small.wv", "Rohde & Schwarz waveform"),
        ("iq.txt", "openwifi.*loadtxt"),
        ("hex.txt", "openofdm.*xxd"),
        ("fullwidth.txt", "line 2"),
    ],
)
def test_refusals(name, cause, awkward, tmp_path):
    with pytest.raises(RfprintError, match=cause):
        rfprint.read(awkward / name)
    with pytest.raises(RfprintError, match=cause):
        in_a_devices_folder(awkward / name, tmp_path, rate="250k")
    if name.startswith("mislabelled"):
        assert not inspect(awkward / name).fit
    else:
        with pytest.raises(RfprintError, match=cause):
            inspect(awkward / name)


def test_what_may_be_a_recording_is_not_passed_over_in_silence(rng, tmp_path, caplog):
    files = {
        "take.cu8.gz": rng.bytes(5000),
        "take.flac": rng.bytes(5000),
        "power.csv": "".join(f"{value}\n" for value in rng.random(500)).encode(),
        "photo.jpg": rng.bytes(5000),
        "notes.txt": b"Recorded on the roof.\n" * 300,
    }
    for name, content in files.items():
        (tmp_path / name[-2:]).mkdir()
        (tmp_path / name[-2:] / name).write_bytes(content)
    (tmp_path / "a.cu8").write_bytes(bytes(8))
    assert len(list_entries(tmp_path)) == 1
    assert [name for name in files if name in caplog.text] == [*files][:3]
