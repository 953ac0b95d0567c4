import pickle
import re
import struct
import zlib

import h5py
import numpy as np
import pytest
import scipy.io

from rfprint import Bursts, FrontEnd, RfprintError, io
from rfprint.bursts import COLUMNS
from tests.io import savers


@pytest.fixture
def rows(rng):
    return (rng.standard_normal((6, 40, 2)) @ [1, 1j]).astype(np.complex64)


def assert_rows(table, rows):
    np.testing.assert_allclose(table.samples.reshape(len(rows), -1), rows, rtol=1e-6)
    assert table.tabular.all()
    assert table.position.tolist() == list(range(len(rows)))


def test_tables_in_each_container(rows, tmp_path):
    names = ["a", "a", "bb", "bb", "c", "c"]
    np.savez(tmp_path / "a.npz", iq=rows, sample_rate=1e6, device=names, session=[1, 2] * 3)
    scipy.io.savemat(
        tmp_path / "a.mat",
        {"iq": rows, "fs": 1e6, "device": np.array(names, object), "session": [1.0, 2.0] * 3},
    )
    for name in ("a.npz", "a.mat"):
        table = io.open_input(tmp_path / name)
        assert_rows(table, rows)
        assert (table.device.tolist(), table.session[1]) == (names, "2")
        assert io.require_rate(table) == 1e6
    np.save(tmp_path / "b.npy", np.asfortranarray(rows))
    np.save(tmp_path / "c.npy", np.stack([rows.real, rows.imag], 1))
    savers.matlab_73(tmp_path / "d.mat", run__bursts=rows)
    for name in ("b.npy", "c.npy", "d.mat"):
        table = io.open_input(tmp_path / name)
        assert_rows(table, rows)
        with pytest.raises(RfprintError, match=f"{name}.*rate="):
            io.require_rate(table)


def test_a_table_of_one_row_is_still_a_table(rows, tmp_path):
    np.savez(tmp_path / "a.npz", iq=rows[:1], sample_rate=1e6)
    assert_rows(io.open_input(tmp_path / "a.npz"), rows[:1])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"device": ["a", "b"]}, "2 values of device for 6 bursts"),
        ({"device": np.array(["a"] * 6, object)}, "pickled objects"),
        ({"sample_rate": -1}, "rate="),
        ({"iq": np.ones((6, 40))}, "no IQ samples"),
        ({"iq": np.ones((0, 40), complex)}, "no bursts"),
        ({"iq": np.ones((40, 3), complex)}, "transpose"),
        ({"iq": np.full((6, 40), np.nan, complex)}, "every burst has a NaN"),
    ],
)
def test_bad_tables(change, cause, rows, tmp_path):
    np.savez(tmp_path / "a.npz", **{"iq": rows, "sample_rate": 1e6} | change)
    with pytest.raises(RfprintError, match=cause):
        io.open_input(tmp_path / "a.npz")


def test_choosing_among_variables_and_channels(rows, tmp_path):
    path = tmp_path / "a.mat"
    scipy.io.savemat(path, {"a": {"x": rows[0], "Fs": 5.0}, "b": rows[1:3].T, "gain": [1.0, 2.0]})
    with pytest.raises(RfprintError, match=r"variable=.*: a\.x, b"):
        io.read(path)
    with pytest.raises(RfprintError, match="no IQ array 'c'"):
        io.read(path, variable="c")
    for name in ("a", "x", "a.x"):
        capture = io.read(path, variable=name)
        assert (capture.sample_rate, capture.samples.tolist()) == (5, rows[0].tolist())
    capture = io.read(path, variable="b", channel=1)
    assert (capture.sample_rate, capture.samples.tolist()) == (None, rows[2].tolist())
    scipy.io.savemat(path, {"I": rows[0].real, "Q": rows[0].imag})
    np.testing.assert_array_equal(io.read(path).samples, rows[0])


def test_whole_doubles_that_matlab_packed_as_bytes_are_not_scaled(tmp_path):
    path = tmp_path / "a.mat"
    scipy.io.savemat(path, {"x": np.array([[1, 2], [3, 4], [5, 6]], np.uint8)})
    assert io.read(path).samples[0] == (-127 - 126j) / 128
    content = bytearray(path.read_bytes())
    content[144] = 6  # the class becomes double
    path.write_bytes(content)
    assert io.read(path).samples.tolist() == [1 + 2j, 3 + 4j, 5 + 6j]


def test_matlab_limits(tmp_path):
    path, nested = tmp_path / "a.mat", np.ones(9, complex)
    for _ in range(40):
        nested = {"x": nested}
    scipy.io.savemat(path, nested)
    with pytest.raises(RfprintError, match="limit of 32"):
        io.read(path)
    packed = zlib.compress(struct.pack("<II", 14, 2**32 - 8))
    path.write_bytes(path.read_bytes()[:128] + struct.pack("<II", 15, len(packed)) + packed)
    with pytest.raises(RfprintError, match="truncated"):
        io.read(path)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_wisig(protocol, rng, tmp_path):
    data = rng.standard_normal((2, 3, 2, 2, 4, 256, 2))
    nested = [[[list(day) for day in rx] for rx in tx] for tx in data]
    nested[0][0][0] = [np.zeros((0, 256, 2))] * 2
    savers.wisig(tmp_path / "a.pkl", nested, protocol=protocol, max_sig=np.int64(4))
    assert io.classify(tmp_path / "a.pkl") == "capture"
    for form, variable in enumerate((None, "equalized")):
        table = io.open_input(tmp_path / "a.pkl", variable=variable)
        assert_rows(table, (data[:, :, :, form] @ [1, 1j]).reshape(-1, 256)[4:])
    assert (table.device[-1], table.receiver[-1], table.session[0]) == ("1-1", "2-2", "2021_03_02")
    assert (table.sample_rate[0], table.signal) == (25e6, "wifi")
    assert table.center_frequency[0] == 2462e6


def test_pickles_never_run_code(tmp_path):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    objects = np.array([Marker()], object)
    for payload in (Marker(), objects):
        savers.wisig(tmp_path / "a.pkl", [[[[payload]]]])
        with pytest.raises(RfprintError, match="would run"):
            io.open_input(tmp_path / "a.pkl")
    np.save(tmp_path / "a.npy", objects)
    with pytest.raises(RfprintError, match="pickled objects"):
        io.open_input(tmp_path / "a.npy")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pickle.dumps([1, 2]), "not a WiSig file"),
        (b"\x80\x04})" + b"\x85" * 10**5 + b"Ns.", "nest too deeply"),
        (b"\x80\x04Nr\xff\xff\xff\x7f.", "out of range"),
    ],
    ids=["other", "nested", "memo"],
)
def test_other_pickles(content, cause, tmp_path):
    (tmp_path / "a.pkl").write_bytes(content)
    with pytest.raises(RfprintError, match=cause):
        io.open_input(tmp_path / "a.pkl")


def test_an_object_array_is_not_built(tmp_path):
    savers.wisig(tmp_path / "a.pkl", [[[[np.zeros((1, 256, 2), object)]]]])
    with pytest.raises(RfprintError, match="holds objects"):
        io.open_input(tmp_path / "a.pkl")


def test_lora_rffi_and_nothing_else_is_taken_for_it(rng, tmp_path):
    rows, path = rng.standard_normal((3, 8192, 2)) @ [1, 1j], tmp_path / "a.h5"
    lora = {"data": np.hstack([rows.real, rows.imag]), "label": [[1.0, 1, 2]]}

    def opened(**change):
        with h5py.File(path, "w") as file:
            file.update(lora | change)
        return io.open_input(path)

    table = opened()
    assert_rows(table, rows)
    assert (table.device.tolist(), table.sample_rate[0]) == (list("112"), 1e6)
    for change in ({"sample_rate": 2e6}, {"label": [1, 1, 2]}, {"data": np.ones((3, 512))}):
        with pytest.raises(RfprintError, match="axis of two for I and Q"):
            opened(**change)
    table = opened(data=np.stack([rows.real, rows.imag], -1), sample_rate=2e6)
    assert_rows(table, rows)
    assert table.sample_rate[0] == 2e6


def test_hdf5_settings_on_the_array_or_its_group(rows, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["run/x"] = rows[0]
        file.attrs["fs"], file["run"].attrs["fc"], file["run/x"].attrs["fs"] = 1e6, 9e8, 2e6
    capture = io.read(tmp_path / "a.h5")
    assert (capture.sample_rate, capture.center_frequency) == (2e6, 9e8)


def test_bursts_in_columns(rng, tmp_path):
    rows = rng.standard_normal((70, 200, 2)) @ [1, 1j]
    for variables, expected in (
        ({"x": rows[:12].T}, rows[:12]),
        ({"x": rows.T, "label": np.arange(70)}, rows),
        ({"x": rows[:12].T, "label": np.arange(200)}, rows[:12].T),
        ({"iq": rows[:12].T}, rows[:12].T),
    ):
        scipy.io.savemat(tmp_path / "a.mat", variables)
        assert_rows(io.open_input(tmp_path / "a.mat"), expected)


def test_only_the_rows_with_a_nan_are_lost(rows, tmp_path, caplog):
    rows[1, 0] = rows[4, -1] = np.nan
    np.savez(tmp_path / "a.npz", iq=rows, device=list("abcdef"))
    table = io.open_input(tmp_path / "a.npz")
    assert (table.position.tolist(), table.device.tolist()) == ([0, 2, 3, 5], list("acdf"))
    np.testing.assert_array_equal(table.samples, rows[[0, 2, 3, 5]].ravel())
    assert "2 of 6 bursts" in caplog.text


def test_smorffi(rng, tmp_path):
    rows = [(rng.standard_normal((n, 2)) * [1, 1e-4]).round(7) @ [1, 1j] for n in (288, 448, 288)]
    savers.smorffi(tmp_path / "a.csv", rows, [1, 1, 2])
    assert io.classify(tmp_path / "a.csv") == "capture"
    table = io.open_input(tmp_path / "a.csv")
    np.testing.assert_allclose(table.samples, np.concatenate(rows), rtol=1e-6)
    assert (table.size.tolist(), table.device.tolist()) == ([288, 448, 288], ["1", "1", "2"])
    assert (table.sender[2], table.sample_rate[0]) == ("78:21:84:93:5a:02", 20e6)
    assert table.center_frequency[0] == 2412e6
    text = (tmp_path / "a.csv").read_text()
    for mark in ";\t":
        (tmp_path / "a.csv").write_text("Run 7\n" + text.replace(",", mark))
        np.testing.assert_array_equal(io.open_input(tmp_path / "a.csv").samples, table.samples)
    (tmp_path / "a.csv").write_text(re.sub(r"(?m)^(\d),", r"\1.0,", text))
    assert io.open_input(tmp_path / "a.csv").device.tolist() == ["1", "1", "2"]
    (tmp_path / "a.csv").write_text(re.sub(r"(?m)^(Device Number|\d),", "", text))
    assert io.open_input(tmp_path / "a.csv").device.tolist() == table.sender.tolist()


@pytest.fixture
def bursts(rows, rng):
    columns = {
        name: ["é/\udcff", "", "b", "b", "c", ""] if dtype is object else rng.uniform(1, 9, 6)
        for name, (dtype, _) in COLUMNS.items()
    }
    columns["measured"] = columns["measured"].astype([("clock", "f4"), ("clock_variance", "f4")])
    ragged = [row[: 10 + 5 * index] for index, row in enumerate(rows)]
    return Bursts.from_rows(ragged, front_end=FrontEnd("any", gap_s=0.01), **columns)


def test_a_burst_file_keeps_everything(bursts, tmp_path):
    assert io.write_bursts(iter([bursts[:0], bursts[:2], bursts[2:]]), tmp_path / "a.h5") == 6
    back = io.open_input(tmp_path / "a.h5")
    assert back.front_end == bursts.front_end
    for name in ("samples", "size", *COLUMNS):
        np.testing.assert_array_equal(getattr(back, name), getattr(bursts, name), strict=True)


def test_a_failed_write_keeps_the_earlier_file(bursts, tmp_path):
    def failing():
        yield bursts
        raise RfprintError("no more")

    io.write_bursts(bursts[:1], tmp_path / "a.h5")
    with pytest.raises(RfprintError, match="no more"):
        io.write_bursts(failing(), tmp_path / "a.h5")
    assert [path.name for path in tmp_path.iterdir()] == ["a.h5"]
    assert len(io.open_input(tmp_path / "a.h5")) == 1


def test_altered_and_newer_burst_files_are_refused(bursts, tmp_path):
    path = tmp_path / "a.h5"
    io.write_bursts(bursts, path)
    path.write_bytes(path.read_bytes().replace(bursts.samples[:1].tobytes(), bytes(8)))
    with pytest.raises(RfprintError, match="damaged"):
        io.open_input(path)
    with h5py.File(path, "r+") as file:
        file.attrs["rfprint_bursts_version"] = 99
    with pytest.raises(RfprintError, match="upgrade rfprint"):
        io.open_input(path)


def test_hdf5_that_unpacks_past_the_limit(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (2**50,), np.complex64, chunks=(1024,))
    with pytest.raises(RfprintError, match="over the limit"):
        io.read(tmp_path / "a.h5")


def test_hdf5_does_not_reach_into_other_files(tmp_path):
    (tmp_path / "private").write_bytes(bytes(800))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (100,), np.complex64, external=[(tmp_path / "private", 0, 800)])
    with pytest.raises(RfprintError, match="no IQ samples"):
        io.read(tmp_path / "a.h5")


def test_a_column_that_a_burst_file_lacks_takes_its_default(bursts, tmp_path):
    io.write_bursts(bursts.replace(receiver="roof", clipped=0.5), tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        del file["columns/receiver"], file["names/receiver"], file["columns/clipped"]
    opened = io.open_input(tmp_path / "a.h5")
    assert set(opened.receiver) == {""}
    assert np.isnan(opened.clipped).all()
