import itertools
import json
import os
import time
from pathlib import Path

import numpy as np
import pytest

from rfprint import RfprintError, io
from rfprint.io.names import stated_in_name
from tests.io import savers


@pytest.fixture
def samples(rng):
    return savers.quantized(0.3 * rng.standard_normal((1500, 2)) @ [1, 1j])


@pytest.fixture
def in_paris():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1")
        time.tzset()
        yield
    time.tzset()


def test_real_files_give_their_known_answers(real_data):
    folder = real_data / "formats"
    entries = json.loads((folder / "expected.json").read_text())
    assert len(entries) >= 15
    for entry in entries:
        path, options = folder / entry["file"], {}
        if entry["type"].startswith("r") or path.suffix == ".bin":
            with pytest.raises(RfprintError, match=r"not IQ|give format="):
                io.read(path)
            if path.suffix != ".bin":
                continue
            options = {"format": entry["type"]}
        capture = io.read(path, **options)
        first = np.array(entry["first_stored"], float)
        first = {"cu8": first / 128 - 1, "ci16_le": first / 32768}.get(entry["type"], first)
        assert len(capture.samples) == capture.sample_count == entry["samples"], path
        assert capture.sample_rate == entry["sample_rate"], path
        assert capture.center_frequency == entry["center_frequency"], path
        np.testing.assert_allclose(capture.samples[:3], first @ [1, 1j], rtol=1e-6)
        assert io.classify(path) != "other"
    table = io.open_input(real_data / "wifi" / "preambles_30M.mat", rate="30M")
    assert len(table) == 448
    assert np.isnan(table.center_frequency).all()


@pytest.mark.parametrize("name", savers.SAVERS)
def test_every_format_gives_the_same_samples_whole_and_in_blocks(name, samples, tmp_path):
    path = tmp_path / "données 無線" / name
    path.parent.mkdir()
    savers.SAVERS[name](path, samples, 2e6)
    capture = io.read(path)
    assert io.classify(path) == "capture"
    assert capture.sample_rate in (None, 2e6)
    assert capture.samples.dtype == np.complex64
    np.testing.assert_array_equal(capture.samples, samples)
    np.testing.assert_array_equal(np.concatenate(list(capture.blocks(333))), samples)
    np.testing.assert_array_equal(capture.read(1499, 10), samples[1499:])
    overridden = io.read(path, rate="1M", frequency="868M")
    assert (overridden.sample_rate, overridden.center_frequency) == (1e6, 868e6)


@pytest.mark.parametrize("name", savers.SAVERS)
@pytest.mark.parametrize("count", [1, 2, 3])
def test_very_short_files(name, count, samples, tmp_path):
    if (name, count) == ("pairs.npy", 1):
        count = 4  # two real numbers alone could be anything
    savers.SAVERS[name](tmp_path / name, samples[:count], 2e6)
    np.testing.assert_array_equal(io.read(tmp_path / name).samples, samples[:count])


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("a.COMPLEX16S", "i1"),
        ("a.complex16u", "u1"),
        ("a.complex32s", "<i2"),
        ("a.complex32u", "<u2"),
        ("a.Complex", "<f4"),
        ("a.C8", "i1"),
        ("a.fc32", "<f4"),
        ("a_cs16.bin", "<i2"),
        ("gqrx_20240102_030405_433920000_250000_fc.raw", "<f4"),
    ],
)
def test_raw_types_by_name(name, dtype, samples, tmp_path):
    savers.stored(samples, dtype).tofile(tmp_path / name)
    np.testing.assert_array_equal(io.read(tmp_path / name).samples, samples)


@pytest.mark.parametrize("name", ["a.bin", "a.RAW", "a.dat", "a.iq", "a", "a_433.92M"])
def test_no_type_is_assumed(name, samples, tmp_path):
    savers.stored(samples, "u1").tofile(tmp_path / name)
    assert io.classify(tmp_path / name) == "capture"
    with pytest.raises(RfprintError, match="give format="):
        io.read(tmp_path / name)
    np.testing.assert_array_equal(io.read(tmp_path / name, format="cu8").samples, samples)


@pytest.mark.parametrize(
    ("stem", "expected"),
    [
        ("g001_433.92M_250k", (250e3, 433.92e6, None)),
        ("G001_868m_1024K", (1024e3, 868e6, None)),
        ("1461525785_433.92M_250k", (250e3, 433.92e6, 1461525785)),
        ("at_10m_433.92M_250k", (250e3, 433.92e6, None)),
        ("wifi_2437MHz_20Msps", (20e6, 2437e6, None)),
        ("wifi_2437M_20M", (20e6, 2437e6, None)),
        ("wifi_20M", (None, None, None)),
        ("dot11n_6.5mbps", (None, None, None)),
        ("gqrx_20240102_030405_433920000_250000_fc", (250e3, 433.92e6, 1704164645)),
        ("SDRSharp_20240102_030405Z_101100kHz_IQ", (None, 101.1e6, 1704164645)),
        ("baseband_433920000Hz_04-04-05_02-01-2024", (None, 433.92e6, 1704164645)),
        ("20240102T030405Z_77500_CALL_iq", (None, 77500, 1704164645)),
        ("HackRF-20240102_040405-433_920MHz-2MSps-2MHz", (2e6, 433.92e6, 1704164645)),
        ("a-f8.683000e+08-s2.500000e+05-t20240102040405", (250e3, 868.3e6, 1704164645)),
        ("02-Jan-2024 040405.012 162.550MHz", (None, 162.55e6, 1704164645)),
        ("run_20241399_999999", (None, None, None)),
        ("remote_433_92MHz_2Msps", (2e6, 433.92e6, None)),
        ("cap_433,92MHz_2,4Msps", (2.4e6, 433.92e6, None)),
        ("cap_868_300MHz_2_4Msps", (2.4e6, 868.3e6, None)),
        ("cap_433_92M_250k", (250e3, 433.92e6, None)),
        ("cap_433,920,000Hz_1,024ksps", (1024e3, 433.92e6, None)),
        ("wifi_2_437GHz_30_72Msps", (30.72e6, 2437e6, None)),
        ("dev_2_868MHz_run_1_20Msps", (20e6, 868e6, None)),
        ("sensor_101_433MHz_250k", (250e3, 433e6, None)),
        ("g001_433_250k", (250e3, None, None)),
        ("fm_101_1MHz_take_2_4Msps", (None, None, None)),  # either could be a count
    ],
)
def test_names(stem, expected, in_paris):
    assert stated_in_name(stem, from_sdr=True) == expected


def test_a_bare_count_in_an_arrays_name_is_no_rate(samples, tmp_path):
    np.save(tmp_path / "first_100k.npy", samples)
    capture = io.read(tmp_path / "first_100k.npy")
    with pytest.raises(RfprintError, match=r"first_100k\.npy.*rate="):
        io.require_rate(capture)


def test_what_lies_beside_captures(tmp_path, rng):
    walk = np.cumsum(rng.standard_normal((400, 2)), 0) + np.array([20, 60])
    others = {
        "notes.txt": "Recorded on 2 May.\n433.92 250\nGain 20, antenna 3\n",
        "README": "These are captures.\n",
        "empty.txt": "",
        "log.json": "{}",
        "bursts.csv": "file,count,snr\n" + "a.cu8,12,3.5\nb.cu8,4,9\n" * 20,
        "weather.csv": "temperature,humidity\n" + "".join(f"{a},{b}\n" for a, b in walk),
        "power.csv": "".join(f"{n / 10},{a}\n" for n, (a, _) in enumerate(walk)),
        "photo.JPG": "\0" * 99,
        "cache.pkl": "N.",
        ".hidden.cu8": "ab",
        "._a.cu8": "ab",
    }
    for name, text in others.items():
        (tmp_path / name).write_text(text)
        assert io.classify(tmp_path / name) == "other", name
    (tmp_path / "a.C16").write_bytes(bytes(8))
    (tmp_path / "a.TXT").write_text("sample_rate=500000\r\ncenter_frequency=315000000\r\n")
    assert io.classify(tmp_path / "a.TXT") == "companion"
    capture = io.read(tmp_path / "a.C16")
    assert (capture.sample_rate, capture.center_frequency) == (5e5, 315e6)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        (b"", "is empty"),
        (bytes(13), "truncated.*format="),
        (np.array([0, 3e30j], np.complex64).tobytes(), "sample 1 is too large"),
        (b"version https://git-lfs.github.com/spec/v1\n".ljust(128), "git lfs pull"),
    ],
)
def test_bad_input_names_the_file_and_the_cause(content, cause, tmp_path):
    if content is not None:
        (tmp_path / "bad.cf32").write_bytes(content)
    with pytest.raises(RfprintError, match=rf"bad\.cf32: .*{cause}"):
        list(io.read(tmp_path / "bad.cf32").blocks(2))


def test_a_file_that_shrinks_after_opening_is_refused(tmp_path):
    (tmp_path / "a.cs8").write_bytes(bytes(100))
    capture = io.read(tmp_path / "a.cs8")
    os.truncate(capture.path, 50)
    with pytest.raises(RfprintError, match="ends early"):
        capture.read(0, 50)


@pytest.mark.parametrize("name", ["big.cs16", "big.wav"])
def test_offsets_past_4_gib(name, samples, tmp_path):
    header = savers.riff(savers.pcm16_format(1e6), (b"data", b"")) if "wav" in name else b""
    with (tmp_path / name).open("wb") as file:  # sparse, so it takes no room
        file.write(header[:-4] + (6000).to_bytes(4, "little") if header else b"")
        file.seek(2**33, os.SEEK_CUR)
        file.write(savers.stored(samples, "<i2").tobytes())
    capture = io.read(tmp_path / name)
    assert capture.sample_count == 2**31 + len(samples)
    np.testing.assert_array_equal(capture.read(2**31, 2000), samples)


@pytest.mark.parametrize("name", ["s16.wav", "s24.wav", "rf64.wav", "kiwi.wav"])
def test_a_cut_wav_is_never_read_short(name, samples, tmp_path):
    savers.SAVERS[name](tmp_path / name, samples, 12000)
    os.truncate(tmp_path / name, (tmp_path / name).stat().st_size - 1200)
    with pytest.raises(RfprintError, match="truncated"):
        io.read(tmp_path / name)


def test_a_kiwi_file_damaged_midway_is_refused(samples, tmp_path):
    path = tmp_path / "kiwi.wav"
    savers.SAVERS["kiwi.wav"](path, samples, 12000)
    before, _, after = path.read_bytes().rpartition(b"kiwi")
    for content in (before + bytes(4) + after, before):
        path.write_bytes(content)
        with pytest.raises(RfprintError, match="cannot be read whole"):
            io.read(path)


def test_wav_tuning_and_an_unfinished_header(samples, tmp_path):
    auxi = np.array([2024, 1, 2, 2, 3, 4, 5, 0] * 2, "<u2").tobytes() + np.uint32(868e6).tobytes()
    header = savers.riff(savers.pcm16_format(1e6), (b"auxi", auxi + bytes(32)), (b"data", b""))
    (tmp_path / "a.wav").write_bytes(header + savers.stored(samples, "<i2").tobytes())
    capture = io.read(tmp_path / "a.wav")
    assert (capture.center_frequency, capture.time_s) == (868e6, 1704164645)
    np.testing.assert_array_equal(capture.samples, samples)


@pytest.mark.parametrize("name", ["s16.wav", "s24.wav", "float.wav", "rf64.wav"])
@pytest.mark.parametrize("counted", [0, 500])
def test_a_wav_whose_writer_was_killed_is_read_whole(name, counted, samples, tmp_path):
    path = tmp_path / name
    savers.SAVERS[name](path, samples[:counted], 1e6)
    header = path.read_bytes()
    savers.SAVERS[name](path, samples, 1e6)
    path.write_bytes(header + path.read_bytes()[len(header) :] + b"\x01")
    np.testing.assert_array_equal(io.read(path).samples, samples)


@pytest.mark.parametrize("tail", [b"LIST\x08\0\0\0INFOabcd", b"ID3\x04" + bytes(60)])
def test_tags_after_a_wav_are_not_samples(tail, samples, tmp_path):
    savers.SAVERS["s16.wav"](tmp_path / "a.wav", samples, 1e6)
    with (tmp_path / "a.wav").open("ab") as file:
        file.write(tail)
    assert io.read(tmp_path / "a.wav").sample_count == len(samples)


@pytest.mark.parametrize("name", ["inline.dat", "detached.dat"])
def test_what_gnu_radio_wrote(name, tmp_path):
    """By version 3.10's File Meta Sink: four samples a header, and retuned after six."""
    folder, n = Path(__file__).parent / "gnuradio", np.arange(10)
    capture = io.read(folder / name)
    np.testing.assert_array_equal(capture.samples, (n + 1) / 16 - 1j * n / 32)
    assert capture.sample_rate == 250e3
    assert capture.segments == (
        io.Segment(0, 6, 433.92e6, 1700000000.5),
        io.Segment(6, 4, 868e6, 1700000009),
    )
    assert io.classify(folder / "detached.dat.hdr") == "companion"


def test_gnu_radio_killed_before_it_counted_its_samples(samples, tmp_path):
    savers.SAVERS["meta.dat"](tmp_path / "a.bin", samples[:0], 1e6)
    with (tmp_path / "a.bin").open("ab") as file:
        file.write(samples.tobytes() + b"cut")
    np.testing.assert_array_equal(io.read(tmp_path / "a.bin").samples, samples)


def test_iq_tar_channels_tuning_and_local_time(samples, tmp_path, in_paris):
    tuning = (
        "<UserData><RohdeSchwarz><CenterFrequency>9e8</CenterFrequency></RohdeSchwarz></UserData>"
    )
    savers.iq_tar(tmp_path / "a.iq.tar", samples, 1e6, channels=2, more=tuning)
    capture = io.read(tmp_path / "a.iq.tar", channel=1)
    np.testing.assert_array_equal(capture.samples, samples[1::2])
    assert (capture.center_frequency, capture.time_s) == (9e8, 1704164645)


@pytest.mark.parametrize("format", io.FORMATS)
def test_a_true_sample_type_is_never_doubted(format, rng, tmp_path):
    path, n = tmp_path / f"a.{format}", np.arange(4096)
    for level, cycles, noise, step in itertools.product(
        (0.01, 0.5, 0.99, 3), (0, 0.013, 0.37), (0, 1e-3, 0.1), (2**-40, 1 / 128, 1 / 127.5)
    ):
        keyed = level * np.exp(2j * np.pi * cycles * n) * (n // 50 % 5 > (level < 0.9) - 1)
        values = keyed + noise * rng.standard_normal((len(n), 2)) @ [1, 1j]
        io.encode(np.round(values / step) * step, format).tofile(path)
        assert io.read(path).sample_type == format


@pytest.mark.parametrize(("true", "stated"), list(itertools.permutations(io.FORMATS, 2)))
def test_a_false_sample_type_is_refused(true, stated, rng, tmp_path):
    path = tmp_path / f"a.{stated}"
    io.encode(0.02 * rng.standard_normal((16384, 2)) @ [1, 1j], true).tofile(path)
    with pytest.raises(RfprintError, match=f"give format='{true}',"):
        io.read(path)
    assert io.read(path, format=stated).sample_type == stated


def test_lost_samples_come_as_zero(tmp_path):
    np.array([1, np.nan, complex(0, np.inf), 2j], np.complex64).tofile(tmp_path / "a.cf32")
    (tmp_path / "a.csv").write_text("1,0\nNaN,0\n0,inf\n0,2\n")
    for name in ("a.cf32", "a.csv"):
        assert io.read(tmp_path / name).samples.tolist() == [1, 0, 0, 2j]


def test_mono_wav_is_not_iq(tmp_path):
    savers.soundfile.write(tmp_path / "a.wav", np.zeros(100), 48000)
    with pytest.raises(RfprintError, match="not I and Q"):
        io.read(tmp_path / "a.wav")


@pytest.mark.parametrize("format", io.FORMATS)
def test_encode_and_decode(format, samples):
    np.testing.assert_array_equal(io.decode(io.encode(samples, format).tobytes(), format), samples)
    assert io.decode(b"", format).shape == (0,)
