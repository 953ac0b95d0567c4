"""No command loses what was on the disk, or what another command is writing."""

import resource
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from rfprint import Bursts, Model, RfprintError, io, load
from rfprint.report.evaluation import require_report_folder
from rfprint.report.figures import drawing
from rfprint.support.files import locked
from tests.io import savers

COMMAND = [sys.executable, "-m", "rfprint"]
CAPTURE = "{later}/radio01/day05/capture.sigmf-meta"
WRITERS = [
    "train {train} -o {out}",
    "enroll {model} {later} -o {out}",
    "enroll {out} {later}",
    "forget {model} radio00 -o {out}",
    "extract {train} -o {out}",
    f"extract {CAPTURE} -o {{out}}",
    "extract {train} -o {new}.h5 --annotate {out}",
    f"inspect {CAPTURE} --plot {{out}}",
    f"survey {CAPTURE} -o {{out}}",
    f"survey {CAPTURE} --plot {{out}}",
    "evaluate {train} -o {out}",
    "evaluate {train} -o {new} --cache {out}",
    "simulate {out}",
    "demo -o {out}",
    f"watch {{model}} {CAPTURE} --save {{out}}",
    f"watch {{model}} {CAPTURE} --state {{out}}",
    "history {out} --acknowledge 1",
]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    samples = savers.quantized(0.3 * np.random.default_rng(0).standard_normal((64, 2)) @ [1, 1j])
    for name, save in savers.SAVERS.items():
        save(folder / name, samples, 1e6)
    for name in ("take.bin", "take.iq", "take", "take.png", "take.model"):
        samples.tofile(folder / name)
    return folder


@pytest.mark.parametrize("line", WRITERS)
def test_no_output_replaces_a_recording(line, rfprint, world, recordings):
    before = contents(recordings)
    for path in before:
        names = {"out": path, "new": recordings / "new", **vars(world)}
        refusal = rfprint(*(word.format(**names) for word in line.split()), status=2)
        assert path.name in refusal.err
    assert contents(recordings) == before


def test_nor_does_a_python_call(world, recordings):
    model, bursts, before = Model.load(world.model), Bursts.from_rows([]), contents(recordings)
    for path in before:
        for write in (model.save, lambda path: io.write_bursts(bursts, path)):
            with pytest.raises(RfprintError, match="is kept"):
                write(path)
    with pytest.raises(RfprintError, match="is kept"), drawing(recordings / "take.png"):
        pass
    assert contents(recordings) == before


def test_an_output_replaces_its_own_kind_or_an_empty_file(rfprint, world, tmp_path):
    for line, name in ((WRITERS[3], "a"), (WRITERS[5], "a.h5"), (WRITERS[7], "a.svg")):
        (tmp_path / name).touch()
        for _ in range(2):
            rfprint(*line.format(out=tmp_path / name, **vars(world)).split())
    assert [len(data) > 0 for data in contents(tmp_path).values()] == [True] * 3


def test_a_report_replaces_only_a_report(rfprint, world, tmp_path):
    line = ["evaluate", world.train, "-o", tmp_path, "--method", "physical", "--workers", 1]
    (tmp_path / "devices.csv").write_text("name,room\n")
    assert "devices.csv: is not from a report" in rfprint(*line, status=2).err
    (tmp_path / "devices.csv").unlink()
    rfprint(*line, "--no-strangers")
    (tmp_path / "report.html").rename(tmp_path / "page")
    require_report_folder(tmp_path)
    (tmp_path / "page").replace(tmp_path / "report.html")
    (tmp_path / "results.json").unlink()
    require_report_folder(tmp_path)


@pytest.fixture
def model_path(world, tmp_path):
    return shutil.copy(world.model, tmp_path / "model")


def test_commands_that_change_one_model_at_once_all_land(rfprint, model_path, tmp_path_factory):
    others = tmp_path_factory.mktemp("others") / "fleet"
    fleet = ["--devices", 5, "--bursts", 12, "--rate", "20M", "--set", "octets=40"]
    rfprint("simulate", others, *fleet, "--sessions", 1)
    lines = [
        ["enroll", model_path, others / name, "--device", name] for name in ("radio03", "radio04")
    ]
    with Model.editing(model_path) as model:  # so that all are under way before any can finish
        running = [
            subprocess.Popen([*COMMAND, *line], stderr=subprocess.PIPE, text=True)
            for line in [*lines, ["forget", model_path, "radio00"]]
        ]
        for process in running:
            assert "waiting" in process.stderr.readline()
        model.forget("radio01")
    for process in running:
        errors = process.communicate()[1]
        assert process.returncode == 0, errors
    assert Model.load(model_path).devices == ["radio02", "radio03", "radio04"]
    assert list(contents(model_path.parent)) == [model_path]


def test_threads_take_turns_too(tmp_path):
    def count(_):
        with locked(tmp_path / "count"), locked(tmp_path / "count"):
            before = (tmp_path / "count").read_text()
            time.sleep(0.001)
            (tmp_path / "count").write_text(before + "x")

    (tmp_path / "count").touch()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(40)))
    assert (tmp_path / "count").read_text() == "x" * 40


def test_a_stale_model_cannot_bring_back_a_forgotten_device(model_path):
    stale, fresh = Model.load(model_path), Model.load(model_path)
    fresh.forget("radio00")
    fresh.save(model_path)
    fresh.save(model_path)
    with pytest.raises(RfprintError, match="has changed"):
        stale.save(model_path)
    assert "radio00" not in Model.load(model_path).devices


@pytest.mark.parametrize("room_bytes", [1000, 200_000])
def test_a_full_disk_is_one_line_and_leaves_nothing(room_bytes, rfprint, world, tmp_path):
    rfprint("extract", CAPTURE.format(**vars(world)), "-o", tmp_path / "a.h5")
    before = contents(tmp_path)
    done = subprocess.run(
        [*COMMAND, "extract", world.train, "-o", tmp_path / "a.h5"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, room_bytes)),
    )
    *notes, refusal = done.stderr.splitlines()
    assert (done.returncode, len(notes)) == (2, 1) and "cannot be written" in refusal
    assert contents(tmp_path) == before


def test_sigterm_leaves_no_partial_file(tmp_path):
    with (tmp_path / "long_1Msps.cf32").open("wb") as file:
        file.truncate(2**36)  # sparse
    line = [
        "extract",
        file.name,
        "-o",
        tmp_path / "out" / "a.h5",
        "--signal",
        "wifi",
        "--rate",
        "20M",
    ]
    with subprocess.Popen([*COMMAND, *line]) as process:
        while process.poll() is None and not list(tmp_path.glob("out/.partial-*")):
            time.sleep(0.05)
        time.sleep(0.2)
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert not contents(tmp_path / "out")


def test_control_characters_in_names_are_spelled_out(world, tmp_path):
    shutil.copytree(world.later / "radio01", tmp_path / "a\x1b[31m\n\u202eé")
    assert set(load(tmp_path).device) == {r"a\x1b[31m\n\u202eé"}
