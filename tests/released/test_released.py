"""Files that released versions wrote still open, and give the verdicts that they gave."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rfprint

MODELS = sorted(Path(__file__).parent.glob("*/*.model"))
PROOFS = {"known", "match"}
# The only proofs that may have become `unproven`: the release, the signal or model, and how the
# verdict's reason begins. Each is an upgrade step in the changelog.
LOST_PROOFS = [
    # Since 0.2.0, a fit that other radios would pass too is no proof.
    ("0.1.0", "bpsk", "other radios would fit as well"),
    ("0.1.0", "bpsk", "radio02 fits as well"),  # its own burst, under radio00's name
    ("0.1.0", "bpsk-dwtws", "other radios would fit as well"),
    ("0.1.0", "wifi-wisig-cnn", "other radios would fit as well"),
    # Since then, a sensor must also beat a cheap copy, and these have little frequency pull.
    *(
        (release, name, "a cheap copy would fit as well")
        for release in ("0.1.0", "0.2.0")
        for name in ("fsk", "fsk-physical", "fsk-physical-window")
    ),
]


def assert_stands(then, verdict, path):
    """A proof or a rejection stands. What was `unproven` may have gained its proof."""
    release = path.relative_to(Path(__file__).parent).parts[0]
    excuses = tuple(reason for *file, reason in LOST_PROOFS if file == [release, path.stem])
    if then in PROOFS and verdict.verdict == "unproven":
        assert verdict.reason.startswith(excuses)
    else:
        assert verdict.verdict in (PROOFS | {then} if then == "unproven" else {then})


def test_every_method_has_a_kept_model():
    kept = {rfprint.Model.load(path).method.name for path in MODELS}
    assert kept == set(rfprint.methods.METHODS)


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_kept_model_judges_kept_bursts_as_it_did(path):
    bursts = rfprint.load(path.with_name(f"{path.stem.partition('-')[0]}.h5"))
    assert bursts.device.tolist() == ["radio00", "radio01"]
    assert bursts.simulated.all()
    expected = json.loads(path.with_name("verdicts.json").read_text())[path.name]
    verdicts = rfprint.Model.load(path).identify(bursts)
    for verdict, (best, word, _) in zip(verdicts, expected, strict=True):
        assert verdict.best == best
        assert_stands(word, verdict, path)


CAPTURES = sorted(Path(__file__).parent.glob("*/captures/*.sigmf-meta"))


@pytest.mark.parametrize("path", CAPTURES, ids=lambda path: f"{path.parents[1].name}/{path.stem}")
def test_a_kept_capture_gives_its_names_and_rejections(path):
    model = rfprint.Model.load(path.with_suffix(".model"))
    expected = json.loads(path.with_name("verdicts.json").read_text())[path.stem]
    heard = model.identify(path), model.verify(path, claim="radio00")
    for then, named, checked in zip(expected, *heard, strict=True):
        assert named.start == pytest.approx(then["start"], abs=4)
        assert_stands(then["identify"], named, path)
        assert_stands(then["verify"], checked, path)
        if then["sender"] in model.devices:
            assert named.best == then["best"]
        elif then["identify"] == "unproven":  # a stranger or a clone gains no proof
            assert named.verdict not in PROOFS
        if then["sender"] != "radio00" and then["verify"] == "unproven":
            assert checked.verdict not in PROOFS


HOUSES = sorted(Path(__file__).parent.glob("*/house"))


@pytest.mark.parametrize("kept", HOUSES, ids=lambda path: path.parent.name)
def test_an_emitter_of_a_kept_state_can_still_be_named(kept, tmp_path):
    shutil.copytree(kept, tmp_path, dirs_exist_ok=True)
    enroll = "enroll", "house.model", "--from-state", "house.state", "--name", "emitter04=new"
    subprocess.run([sys.executable, "-m", "rfprint", *enroll], cwd=tmp_path, check=True)
    captures = kept.with_name("captures")
    sent = [each["sender"] for each in json.loads((captures / "verdicts.json").read_text())["ook"]]
    named = rfprint.Model.load(tmp_path / "house.model").identify(captures / "ook.sigmf-meta")
    assert [each.best == "new" for each in named] == [each == "radio03" for each in sent]


def test_a_first_format_model_still_measures_the_width_of_clipped_pulses():
    path = Path(__file__).parent / "0.1.0" / "captures" / "ook.sigmf-meta"
    model = rfprint.Model.load(path.with_suffix(".model"))
    clipped = rfprint.load(path, front_end=model.front_end).replace(clipped=0.5)
    described = model.describe()
    fingerprint = described["devices"][0]["fingerprint"]
    assert fingerprint["clipped_width_us"] == fingerprint["pulse_width_us"]
    widths_us = model.estimates(clipped).values[:, described["features"].index("clipped_width_us")]
    assert widths_us[0] == pytest.approx(fingerprint["pulse_width_us"], abs=3)
