import json
import tarfile
import warnings
from io import BytesIO

import numpy as np
import pytest
import sigmf

from rfprint import RfprintError, io
from tests.io.savers import quantized, sigmf_pair, stored

TYPES = {"ci8": "i1", "cu8": "u1"} | {
    f"c{kind}{8 * size}_{name}": f"{order}{kind}{size}"
    for kind, sizes in (("i", (2, 4)), ("u", (2, 4)), ("f", (4, 8)))
    for size in sizes
    for name, order in (("le", "<"), ("be", ">"))
}


@pytest.fixture
def samples(rng):
    return quantized(0.3 * rng.standard_normal((100, 2)) @ [1, 1j])


@pytest.mark.parametrize("datatype", TYPES)
def test_every_type_and_byte_order_by_either_file(datatype, samples, tmp_path):
    meta = sigmf_pair(tmp_path / "a", stored(samples, TYPES[datatype]).tobytes(), datatype)
    data = meta.with_suffix(".sigmf-data")
    np.testing.assert_array_equal(io.read(meta).samples, samples)
    np.testing.assert_array_equal(io.read(data).samples, samples)
    assert (io.classify(meta), io.classify(data)) == ("capture", "companion")


def test_segments_with_headers_in_a_data_set_of_another_name(samples, tmp_path):
    captures = [
        {"core:sample_start": 0, "core:header_bytes": 5, "core:frequency": 1e9},
        {
            "core:sample_start": 60,
            "core:header_bytes": 3,
            "core:frequency": 2e9,
            "core:datetime": "2001-09-09T01:46:40.250000000Z",
        },
    ]
    data = b"first" + samples[:60].tobytes() + b"two" + samples[60:].tobytes() + b"end"
    meta = sigmf_pair(tmp_path / "a", data, captures=captures, trailing_bytes=3, dataset="a.dat")
    meta.with_suffix(".sigmf-data").rename(tmp_path / "a.dat")
    assert io.classify(tmp_path / "a.dat") == "companion"
    for path in (meta, tmp_path / "a.dat"):
        capture = io.read(path)
        np.testing.assert_array_equal(np.concatenate(list(capture.blocks(7))), samples)
        assert capture.segments == (io.Segment(0, 60, 1e9), io.Segment(60, 40, 2e9, 1e9 + 0.25))


def test_channels_are_chosen_and_never_assumed(samples, tmp_path):
    meta = sigmf_pair(tmp_path / "a", samples.tobytes(), num_channels=2)
    np.testing.assert_array_equal(io.read(meta, channel=1).samples, samples[1::2])
    for channel in (None, 2, -1):
        with pytest.raises(RfprintError, match="channel=0 to 1"):
            io.read(meta, channel=channel)


def test_annotations_count_from_the_offset_and_stay_within_the_samples(samples, tmp_path):
    annotations = [
        {"core:sample_start": 1090, "core:label": 7},
        {"core:sample_start": "1010", "core:sample_count": 5.0, "my:key": 1},
        {"core:sample_start": 5000, "core:sample_count": 5},
    ]
    meta = sigmf_pair(
        tmp_path / "a", samples.tobytes(), annotations=annotations, offset=1000, sample_rate="2e6"
    )
    capture = io.read(meta)
    assert capture.sample_rate == 2e6
    assert capture.annotations == (
        io.Annotation(10, 5, fields={"my:key": 1}),
        io.Annotation(90, 10, "7"),
    )


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"sha512": "0" * 128}, "checksum"),
        ({"datatype": "rf32_le"}, "not IQ"),
        ({"datatype": "cf16_le"}, "format="),
        ({"sample_rate": "fast"}, "core:sample_rate"),
        ({"captures": [{"core:sample_start": 0}, {"core:sample_start": 999}]}, "truncated"),
        ({"many": [{}] * 500_000}, "limit of 500,000"),
        ({"extensions": [{"name": "packed", "optional": False}]}, "extension 'packed'"),
        (
            {"sample_rate": 1, "captures": [{}, {"core:sample_start": 9, "x:sample_rate": 2}]},
            "rate",
        ),
    ],
)
def test_refusals(fields, cause, samples, tmp_path):
    with pytest.raises(RfprintError, match=cause):
        io.read(sigmf_pair(tmp_path / "a", samples.tobytes(), **fields))


def test_half_a_pair(samples, tmp_path):
    meta = sigmf_pair(tmp_path / "a", samples.tobytes())
    meta.rename(tmp_path / "b.sigmf-meta")
    with pytest.raises(RfprintError, match=r"b\.sigmf-data, are missing"):
        io.read(tmp_path / "b.sigmf-meta")
    with pytest.raises(RfprintError, match=r"a\.sigmf-meta, is missing"):
        io.read(tmp_path / "a.sigmf-data")
    assert io.read(tmp_path / "a.sigmf-data", format="cf32").sample_count == 100


def test_oracle_holds_doubles_and_names_its_radio(samples, tmp_path):
    name = tmp_path / "WiFi_air_X310_3123D7B_2ft_run1"
    meta = sigmf_pair(name, samples.astype(np.complex128).tobytes(), "cf32", sample_rate=5e6)
    meta.write_text(json.dumps({"_metadata": json.loads(meta.read_text()), "version": "0.0.1"}))
    capture = io.read(meta)
    np.testing.assert_array_equal(capture.samples, samples)
    assert (capture.sample_rate, capture.device, capture.session) == (5e6, "3123D7B", "2ft_run1")


def test_an_archive_writes_nothing_outside_and_may_hold_several(samples, tmp_path):
    path = tmp_path / "inner" / "a.sigmf.gz"
    path.parent.mkdir()
    meta = json.dumps({"global": {"core:datatype": "cf32_le"}}).encode()
    with tarfile.open(path, "w:gz") as archive:
        for stem, part in (("../one", samples[:30]), (f"{tmp_path}/two", samples[30:])):
            for suffix, data in ((".sigmf-meta", meta), (".sigmf-data", part.tobytes())):
                info = tarfile.TarInfo(stem + suffix)
                info.size = len(data)
                archive.addfile(info, BytesIO(data))
    with pytest.raises(RfprintError, match=r"variable=.*: one, two"):
        io.read(path)
    np.testing.assert_array_equal(io.read(path, variable="two").samples, samples[30:])
    assert sorted(tmp_path.rglob("*")) == [path.parent, path]


def test_an_archive_that_unpacks_past_the_limit_is_refused_by_its_header(tmp_path):
    info = tarfile.TarInfo("a.sigmf-data")
    info.size = 2**40
    with tarfile.open(tmp_path / "a.sigmf.gz", "w:gz") as archive:
        archive.fileobj.write(info.tobuf(tarfile.GNU_FORMAT))
    with pytest.raises(RfprintError, match="over the limit"):
        io.read(tmp_path / "a.sigmf.gz")


@pytest.mark.parametrize("format", ["cf32", "cs16", "cu8"])
def test_the_sigmf_package_accepts_what_is_written(format, samples, tmp_path):
    note = io.Annotation(np.int64(3), 9, "radio", 1e6, np.nan, fields={"rfprint:x": np.float32(2)})
    meta = io.write_sigmf(
        tmp_path / "run.1",
        iter([samples[:7], samples[7:]]),
        sample_rate=1e6,
        center_frequency=2e9,
        annotations=[note],
        time_s=1e9,
        simulated=True,
        format=format,
    )
    theirs, ours = sigmf.fromfile(str(meta)), io.read(meta)
    theirs.validate()
    np.testing.assert_array_equal(theirs.read_samples(), samples)
    assert (ours.time_s, ours.simulated, ours.annotations[0].label) == (1e9, True, "radio")


def test_annotating_in_place_keeps_all_that_was_the_users(samples, tmp_path):
    theirs = {"core:sample_start": 1050, "core:sample_count": 1, "core:label": "mine"}
    meta = sigmf_pair(
        tmp_path / "a", samples.tobytes(), annotations=[theirs], author="me", offset=1000
    )
    before = json.loads(meta.read_text())
    for label in ("earlier", "later"):
        io.write_annotations(meta, io.read(meta), [io.Annotation(4, 8, label)])
    after = json.loads(meta.read_text())
    assert after | {"annotations": after["annotations"][1:]} == before
    assert [(a.start, a.label) for a in io.read(meta).annotations] == [(4, "later"), (50, "mine")]


def test_annotating_a_raw_file_makes_a_copy_and_spares_other_recordings(samples, tmp_path):
    stored(samples, "u1").tofile(tmp_path / "a_433M_250k.cu8")
    capture = io.read(tmp_path / "a_433M_250k.cu8")
    for _ in range(2):
        meta = io.write_annotations(tmp_path / "marked", capture, [io.Annotation(4, 8, "x")])
    copy = sigmf.fromfile(str(meta))
    copy.validate()
    (note,) = copy.get_annotations()
    assert (note["core:freq_lower_edge"], note["core:freq_upper_edge"]) == (432.875e6, 433.125e6)
    assert meta.with_suffix(".sigmf-data").read_bytes() == capture.path.read_bytes()
    with pytest.raises(RfprintError, match="another recording"):
        io.write_annotations(sigmf_pair(tmp_path / "precious", bytes(8)), capture, [])


def test_a_pair_is_opened_by_the_name_that_it_shares(samples, tmp_path):
    sigmf_pair(tmp_path / "a", samples.tobytes())
    np.testing.assert_array_equal(io.read(tmp_path / "a").samples, samples)


def test_a_copy_replaces_only_a_copy_of_the_same_samples(samples, tmp_path):
    path = tmp_path / "a_250k.cf32"
    samples.tofile(path)
    meta = io.write_annotations(tmp_path / "copy", io.read(path), [io.Annotation(4, 8, "earlier")])
    document = json.loads(meta.read_text())
    document["annotations"].append({"core:sample_start": 50, "core:label": "from a viewer"})
    meta.write_text(json.dumps(document))
    io.write_annotations(meta, io.read(path), [io.Annotation(4, 8, "later")])
    assert [note.label for note in io.read(meta).annotations] == ["later", "from a viewer"]
    samples[::-1].tofile(path)
    with pytest.raises(RfprintError, match="another recording"):
        io.write_annotations(meta, io.read(path), [])
    np.testing.assert_array_equal(io.read(meta).samples, samples)


def test_writing_a_pair_spares_one_from_elsewhere(samples, tmp_path):
    meta = sigmf_pair(tmp_path / "a", samples.tobytes())
    with pytest.raises(RfprintError, match="another recording"):
        io.write_sigmf(meta, samples[:5], sample_rate=1e6)
    assert io.read(meta).sample_count == len(samples)


def test_a_copy_declares_its_extensions_and_follows_the_tuning(samples, tmp_path):
    antenna = {"name": "antenna", "version": "1.1.0", "optional": False}
    meta = sigmf_pair(
        tmp_path / "a",
        samples.tobytes(),
        sample_rate=2e6,
        extensions=[antenna],
        captures=[{"core:sample_start": n, "core:frequency": 1e9 + n * 1e6} for n in (0, 50)],
        annotations=[{"core:sample_start": 0, "antenna:azimuth_angle": 3, "lab:note": "x"}],
    )
    copy = io.write_annotations(tmp_path / "copy", io.read(meta), [io.Annotation(60, 8)])
    with warnings.catch_warnings(action="error"):  # the package only warns of undeclared ones
        sigmf.fromfile(str(copy)).validate()
    assert io.read(copy).extensions[0] == antenna | {"optional": True}
    assert io.read(copy).annotations[1].lower_hz == 1.049e9


def test_a_collection_points_to_its_recordings(tmp_path):
    (tmp_path / "a.sigmf-collection").write_text('{"collection": {}}')
    assert io.classify(tmp_path / "a.sigmf-collection") == "companion"
    with pytest.raises(RfprintError, match=r"collection.*their folder"):
        io.read(tmp_path / "a.sigmf-collection")
