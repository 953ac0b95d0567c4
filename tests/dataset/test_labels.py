import json
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from rfprint import RfprintError, dataset
from rfprint.bursts import Bursts
from rfprint.dataset import Labels

NOON_S = 1_735_732_800


def line(time, id, **more):
    return json.dumps({"time": time, "model": "Probe", "id": id, **more}) + "\n"


def bursts_at(*starts_s, file="x.cu8", began_s=np.nan, **columns):
    starts_s = np.array(starts_s)
    return Bursts.from_rows(
        np.zeros((len(starts_s), 50)),
        sample_rate=1e3,
        position=np.round(starts_s * 1e3),
        time_s=began_s + starts_s,
        file=file,
        **columns,
    )


def labels_of(tmp_path, *lines, **options):
    (tmp_path / "labels.json").write_text("".join(lines))
    return Labels(tmp_path / "labels.json", **options)


def test_a_package_names_its_repeats_and_nothing_after_a_silence(tmp_path):
    labels = labels_of(
        tmp_path, "rtl_433 version\n", line("@1.001s", 7, channel=2), line("@1.3s", 8), "{}\n"
    )
    starts_s = 0.5, 0.9, 1.0, 1.1, 1.2, 1.3, 2.0
    named = labels.apply(bursts_at(*starts_s, transmission=[1, 2, 2, 2, 2, 2, 3]))
    assert named.sender.tolist() == ["", *["Probe-7-ch2"] * 4, "Probe-8", ""]


@pytest.mark.parametrize(
    "stamp",
    [
        *("1735732810", "1735732810.250000", "1735732810Z", "1735732810+0100", 1735732810),
        *("2025-01-01T12:00:10Z", "2025-01-01 13:00:10.250000+0100"),
    ],
)
def test_clock_times_in_each_of_rtl_433s_forms(tmp_path, stamp):
    named = labels_of(tmp_path, line(stamp, 7)).apply(bursts_at(5, 10.4, 15, began_s=NOON_S))
    assert named.sender.tolist() == ["", "Probe-7", ""]


def test_two_senders_in_one_second_name_nobody(tmp_path):
    labels = labels_of(tmp_path, line(str(NOON_S), 7), line(str(NOON_S), 8))
    assert labels.apply(bursts_at(0.1, 0.7, began_s=NOON_S)).sender.tolist() == ["", ""]


def test_a_growing_file_is_read_by_whole_lines(tmp_path):
    text = line("@1s", 7)
    labels = labels_of(tmp_path, text[:20], growing=True)
    assert not labels.covers(bursts_at(1))
    with labels.path.open("a") as file:
        file.write(text[20:])
    labels.refresh()
    assert labels.apply(bursts_at(1)).sender[0] == "Probe-7"


def test_times_that_cannot_be_matched_are_refused(tmp_path):
    with pytest.raises(RfprintError, match="-K PATH"):
        labels_of(tmp_path, line("@1s", 7)).require_unambiguous([tmp_path / "a", tmp_path / "b"])
    with pytest.raises(RfprintError, match="no recorded time"):
        labels_of(tmp_path, line(str(NOON_S), 7)).apply(bursts_at(1))
    with pytest.raises(RfprintError, match="no decoded package"):
        labels_of(tmp_path, "time,model\n")


def test_two_decoders_on_one_package_are_one_sender(tmp_path):
    lines = [line(f"@{second}s", 7) for second in (1, 2, 3)]
    lines += [line(f"@{second}s", "G", model="Other") for second in (1, 4)]
    lines += [line(f"@{second}s", 9, model="Third") for second in (5, 6)]
    heard = bursts_at(1, 2, 3, 4, 5)
    assert labels_of(tmp_path, *lines).apply(heard).sender.tolist() == ["Probe-7"] * 4 + ["Third-9"]
    named = labels_of(tmp_path, *lines, enrolled=["Other-G"]).apply(heard[[0, 3]])
    assert named.sender.tolist() == ["Other-G"] * 2
    assert json.loads(named.message[0]) == {"time": "@1s", "model": "Other", "id": "G"}


def test_a_lax_decoder_does_not_join_two_senders(tmp_path):
    lines = [line(f"@{second}s", second % 2) for second in range(1, 5)]
    lines += [line(f"@{second}s", None, model="Lax") for second in range(1, 5)]
    named = labels_of(tmp_path, *lines).apply(bursts_at(1, 2))
    assert named.sender.tolist() == ["Probe-1", "Probe-0"]


def test_a_code_stands_for_a_missing_id(tmp_path):
    labels = labels_of(
        tmp_path, line("@1s", None, code="a1"), line("@2s", None, code="b2"), line("@3s", 0, code=5)
    )
    assert labels.apply(bursts_at(1, 2, 3)).sender.tolist() == ["Probe-a1", "Probe-b2", "Probe-0"]


def test_a_package_names_no_burst_on_another_frequency(tmp_path):
    labels = labels_of(tmp_path, line("@1s", 7, freq=868.0004))
    place = {"center_frequency": 868e6, "bandwidth_hz": 100, "carrier_hz": [400, -300] * 2}
    place["transmission"] = [1, 2] * 2
    named = labels.apply(bursts_at(1, 1.01, 1.1, 1.11, **place))
    assert named.sender.tolist() == ["Probe-7", ""] * 2


def test_ids_under_other_keys_are_read(tmp_path):
    keys = ["ERTSerialNumber", "from_id", "node", "serial"]
    labels = labels_of(tmp_path, *(line(f"@{n}s", None, **{key: n}) for n, key in enumerate(keys)))
    assert labels.apply(bursts_at(0, 1, 2, 3)).sender.tolist() == [f"Probe-{n}" for n in range(4)]


@pytest.mark.parametrize("presses", [4, 200])
def test_a_rolling_code_is_no_name_and_a_fixed_one_is(tmp_path, presses):
    heard = bursts_at(*(10 * np.arange(presses)))
    rolling = labels_of(tmp_path, *(line(f"@{10 * n}s", None, code=n) for n in range(presses)))
    assert set(rolling.apply(heard).sender) == {"Probe"}
    assert not rolling.senders.doubtful()
    assert len(rolling.senders.messages) < 70
    fixed = labels_of(tmp_path, *(line(f"@{10 * n}s", None, code=n % 3) for n in range(presses)))
    assert set(fixed.apply(heard).sender) == {"Probe-0", "Probe-1", "Probe-2"}


def test_a_bad_line_costs_only_itself(tmp_path, caplog):
    torn = line("@9s", 9)[:25]
    lines = line("yesterday", 7), "\0" * 99, line("@1s", 7), torn, line("@2s", 8), torn
    named = labels_of(tmp_path, *lines).apply(bursts_at(1, 2, 9))
    assert named.sender.tolist() == ["Probe-7", "Probe-8", ""]
    assert "skipped line 1," in caplog.text


@pytest.fixture
def berlin(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


def test_the_two_passes_of_autumns_repeated_hour_are_told_apart(tmp_path, berlin):
    said = [("02:30", 1), ("02:50", 2), ("02:10", 3), ("02:30", 4)]
    labels = labels_of(tmp_path, *(line(f"2025-10-26 {at}:00", id) for at, id in said))
    midnight_utc_s = 1_761_436_800
    heard = bursts_at(*(60 * np.array([10, 30, 50, 70, 90, 110])), began_s=midnight_utc_s)
    assert labels.apply(heard).sender.tolist() == ["", *(f"Probe-{n}" for n in (1, 2, 3, 4)), ""]


@pytest.mark.parametrize("log", ["good", "dst", "otherband", "nuls", "utc"])
def test_logs_as_they_lie_on_a_small_board(real_data, berlin, log):
    folder = real_data / "awkward" / "logs"
    inputs = {"paths": next(folder.glob("*.cu8")), "labels": folder / f"{log}.json"}
    if log == "utc":
        with pytest.raises(RfprintError, match=r"2 h behind.*TZ=UTC"):
            dataset.load(**inputs)
    else:
        assert dataset.load(**inputs).device.tolist() == ["Nexus-TH-17-ch1"] * 8


@pytest.mark.skipif(not shutil.which("rtl_433"), reason="rtl_433 is not installed")
@pytest.mark.parametrize("joined", [False, True])
def test_rtl_433_labels_the_thermometers(tmp_path, real_data, joined):
    folder = real_data / "sensors" / "thermometers" / "test"
    truth = dataset.load(folder)
    files = list(dict.fromkeys(truth.file))
    if joined:
        folder = tmp_path / "all_433.92M_250k.cu8"
        folder.write_bytes(b"".join(map(Path.read_bytes, map(Path, files))))
    inputs = ["-r", folder] if joined else ["-K", "PATH", *(f"-r{file}" for file in files)]
    with (tmp_path / "labels.json").open("w") as output:
        subprocess.run(
            ["rtl_433", "-F", "json", *inputs], stdout=output, stderr=subprocess.DEVNULL, check=True
        )
    labelled = dataset.load(folder, labels=tmp_path / "labels.json", front_end=truth.front_end)
    offsets = np.cumsum([0, *(Path(file).stat().st_size // 2 for file in files)])
    holders = (
        np.array(files)[np.searchsorted(offsets, labelled.position) - 1]
        if joined
        else labelled.file
    )
    ids = [f"id{name.split('-')[2]}" for name in labelled.device]
    assert ids == [Path(holder).parent.name for holder in holders]
    assert len(labelled) >= 0.95 * len(truth)
