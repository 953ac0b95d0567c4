import json
import os
import shutil
import subprocess
import sys

import pytest

from rfprint import Model, dataset
from rfprint.model import pooling

CAPTURE = "radio01/day05/capture.sigmf-meta"
FIELDS = {"file", "start", "length", "bursts", "best", "verdict", "score", "snr_db", "carrier_hz"}


def test_identify_gives_a_line_for_each_burst(rfprint, world):
    lines = rfprint("identify", world.model, world.later / "radio01", "--json").json
    truth = json.loads((world.later / CAPTURE).read_text())["annotations"]
    assert all(set(line) >= FIELDS and line["best"] == "radio01" for line in lines)
    starts = [note["core:sample_start"] for note in truth]
    assert [line["start"] for line in lines] == pytest.approx(starts, abs=4)


def test_pools_carry_across_the_parts_of_a_file(world, monkeypatch):
    monkeypatch.setattr(pooling, "_BATCH_BURSTS", 1)
    model, bursts = Model.load(world.model), dataset.load(world.later)
    parts = (bursts[first : first + 3] for first in range(0, len(bursts), 3))
    streamed = [(v.file, v.start, v.bursts) for v in pooling.identify_stream(model, parts, pool=5)]
    assert streamed == [(v.file, v.start, v.bursts) for v in model.identify(bursts, pool=5)]
    assert [count for *_, count in streamed[:3]] == [5, 5, 2]


def test_verify_exits_by_its_verdicts(rfprint, world, tmp_path):
    def verdicts(model, folder, *options, status):
        arguments = (model, world.later / folder, "--pool", 12, "--json", *options)
        lines = rfprint("verify", *arguments, status=status).json
        return {(line["claimed"], line["verdict"]) for line in lines}

    assert verdicts(world.model, "radio00", status=0) == {("radio00", "match")}
    assert verdicts(world.model, "clone-of-radio00", status=1) == {("radio00", "mismatch")}
    assert verdicts(world.model, "radio01", "--claim", "radio02", status=1)
    rfprint("forget", world.model, "radio01", "-o", tmp_path / "less")
    assert {kind for _, kind in verdicts(tmp_path / "less", "radio01", status=3)} == {"unclaimed"}
    rfprint("enroll", tmp_path / "less", world.train / "radio01", "--device", "back")
    assert verdicts(tmp_path / "less", "radio01", status=0) == {("back", "match")}
    listed = rfprint("inspect", tmp_path / "less", "--json").json[0]["devices"]
    assert {each["name"]: len(each["sessions"]) for each in listed}["back"] == 3


def test_a_burst_file_trains_the_same_model(rfprint, world, tmp_path):
    assert (
        rfprint("extract", world.train, "-o", tmp_path / "b.h5", "--json").json[0]["bursts"] == 108
    )
    assert "day02 (12)" in rfprint("train", tmp_path / "b.h5", "-o", tmp_path / "m").out
    first, second = (
        rfprint("identify", model, world.later, "--json").json
        for model in (world.model, tmp_path / "m")
    )
    assert first == second


def test_a_shared_channel_labels_itself(rfprint, tmp_path):
    rfprint("simulate", tmp_path / "air", "--shared", "--devices", 2, "--bursts", 4)
    trained = rfprint(
        "train", tmp_path / "air", "--label-by", "sender", "-o", tmp_path / "m", "--json"
    )
    assert list(trained.json[0]["grouping"].values()) == [{"day00": 4, "day01": 4}] * 2


def test_method_options_reach_the_method(rfprint, world, tmp_path):
    options = ["--method", "dtcwt", "--window", "16:256", "--equalize", "--set", "seed=5"]
    rfprint("train", world.train, "-o", tmp_path / "m", *options, "--false-rejection-rate", 0.05)
    model = Model.load(tmp_path / "m")
    assert (model.method.window_, model.method.equalize, model.method.seed) == ([16, 256], True, 5)
    assert model.false_rejection_rate == 0.05


@pytest.mark.parametrize("view", ["spectrogram", "gabor", "wavelet"])
def test_inspect_draws(rfprint, world, tmp_path, view):
    options = ["--plot", tmp_path / "p.png", "--view", view, *["--burst", 3] * (view == "gabor")]
    (found,) = rfprint("inspect", world.later / CAPTURE, "--json", *options).json
    assert (found["sample_rate"], len(found["bursts"])) == (20e6, 12)
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_names_stay_text(rfprint, world, tmp_path):
    name = "[red]:smile:\x1b[2J\n"
    shutil.copytree(world.train / "radio00", tmp_path / "data" / name)
    for arguments in (
        ("train", tmp_path / "data", "-o", tmp_path / "m"),
        ("identify", tmp_path / "m", tmp_path / "data"),
        ("inspect", tmp_path / "m"),
    ):
        shown = rfprint(*arguments).out
        assert r"[red]:smile:\x1b[2J\n" in shown
        assert "\x1b" not in shown


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("identify {model} {tmp}/absent.cu8", "absent.cu8"),
        ("identify {tmp}/x.cu8 {later}", "x.cu8"),
        ("identify {model} {tmp}/x.cu8", "--rate"),
        ("identify {model} {tmp}/x.cu8 --rate fast", "20M"),
        ("identify {model} {tmp}/x.cu8 --rate 1M", "x.cu8"),
        ("identify {model} {later} --signal any", "--signal wifi"),
        ("identify {model} {later} --detector psychic", "magnitude"),
        ("verify {model} {later} --claim nobody", "radio00"),
        ("train {train} -o {tmp}/x.cu8/m", "cannot be written"),
        ("train {train} -o {tmp}", "not a file"),
        ("train {train} -o {train}/radio00/day00/capture.sigmf-data", "one of the inputs"),
        ("train {tmp}/x.cu8 -o {tmp}/x.cu8", "one of the inputs"),
        ("train {train} -o {tmp}/x.cu8", "is not a model"),
        ("forget {model} radio00 -o {tmp}/x.cu8", "is not a model"),
        ("train {train} -o {tmp}/m --method magic", "physical"),
        ("train {train} -o {tmp}/m --window 12", "START:LENGTH"),
        ("train {train} -o {tmp}/m --set seed=many", "seed"),
        ("train {train} -o {tmp}/m --label-by colour", "sender"),
        ("extract {train} -o {tmp}/bursts.cu8", ".h5"),
        ("simulate {train}", "already holds"),
        ("forget {model} nobody", "not enrolled"),
        ("inspect {later}/" + CAPTURE + " --plot {tmp}/p.png --view gabor --burst 12", "12 bursts"),
        ("watch {model} - --rate 20M", "--format"),
        ("watch {model} ftp://127.0.0.1:1 --rate 20M", "rtl_tcp://"),
        ("watch {model} zmq://127.0.0.1 --rate 20M", "HOST:PORT"),
    ],
)
def test_bad_input_is_one_line_and_changes_nothing(rfprint, world, tmp_path, line, words):
    (tmp_path / "x.cu8").write_bytes(bytes(range(256)) * 8)
    arguments = [word.format(tmp=tmp_path, **vars(world)) for word in line.split()]
    result = rfprint(*arguments, "--json", status=2)
    *notes, refusal = result.err.splitlines()
    assert words in refusal
    assert all(note.startswith(("Signal:", "Compiling")) for note in notes)
    assert "the model's" not in result.err
    assert not result.out
    assert [path.stat().st_size for path in tmp_path.iterdir()] == [2048]


def test_evaluate_takes_lists(rfprint, world, tmp_path):
    options = ["--snr", 20, "10,15", "--method", "physical", world.train, "--workers", 1]
    (found,) = rfprint("evaluate", "-o", tmp_path, *options, "--no-strangers", "--json").json
    assert {row["snr_db"] for row in found["results"]} == {10, 15, 20}


def test_the_demo_keeps_what_it_did_not_write(rfprint, tmp_path):
    (tmp_path / "report").mkdir()
    assert "is kept" in rfprint("demo", "-o", tmp_path, status=2).err


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from rfprint.cli import app; app(['--help'], standalone_mode=False); "
        "assert not {'numpy', 'rich'} & set(sys.modules)"
    )
    assert b"identify" in subprocess.check_output([sys.executable, "-c", code])


def test_a_closed_pipe_ends_quietly_and_is_no_match(world):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "rfprint", "verify", world.model, world.later / CAPTURE]
    ended = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert ended.returncode == 141
    assert "Error" not in ended.stderr


@pytest.mark.parametrize(("name", "least"), [("doorbells", 0.93), ("thermometers", 0.9)])
def test_real_sensors_are_named(rfprint, real_data, tmp_path, name, least):
    folder = real_data / "sensors" / name
    rfprint("train", folder / "train", "-o", tmp_path / "m")
    lines = rfprint("identify", tmp_path / "m", folder / "test", "--json").json
    assert len(lines) >= 55
    assert sum(line["best"] in line["file"] for line in lines) >= least * len(lines)
