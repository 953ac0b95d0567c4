"""Files that released versions wrote still open, and give the verdicts that they gave."""

import json
from pathlib import Path

import pytest

import rfprint

MODELS = sorted(Path(__file__).parent.glob("*/*.model"))
NOT_YET_RELEASED = {"resnet"}  # keep.py writes its first model
# Names and rejections are pinned. What only fitted then may lack proof now.
ALLOWED = {
    "known": {"known", "unproven"},
    "match": {"match", "unproven"},
    "unproven": {"known", "match", "unproven"},
    **{word: {word} for word in ("unknown", "mismatch", "poor")},
}


def test_every_method_has_a_kept_model():
    kept = {rfprint.Model.load(path).method.name for path in MODELS}
    assert kept | NOT_YET_RELEASED == set(rfprint.methods.METHODS)


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_kept_model_judges_kept_bursts_as_it_did(path):
    bursts = rfprint.load(path.with_name(f"{path.stem.partition('-')[0]}.h5"))
    assert bursts.device.tolist() == ["radio00", "radio01"]
    assert bursts.simulated.all()
    expected = json.loads(path.with_name("verdicts.json").read_text())[path.name]
    verdicts = rfprint.Model.load(path).identify(bursts)
    for verdict, (best, word, _) in zip(verdicts, expected, strict=True):
        assert verdict.best == best
        assert verdict.verdict in ALLOWED[word]


CAPTURES = sorted(Path(__file__).parent.glob("*/captures/*.sigmf-meta"))


@pytest.mark.parametrize("path", CAPTURES, ids=lambda path: f"{path.parents[1].name}/{path.stem}")
def test_a_kept_capture_gives_its_names_and_rejections(path):
    model = rfprint.Model.load(path.with_suffix(".model"))
    expected = json.loads(path.with_name("verdicts.json").read_text())[path.stem]
    heard = model.identify(path), model.verify(path, claim="radio00")
    for then, named, checked in zip(expected, *heard, strict=True):
        assert named.start == pytest.approx(then["start"], abs=4)
        assert named.verdict in ALLOWED[then["identify"]]
        assert checked.verdict in ALLOWED[then["verify"]]
        if then["sender"] in model.devices:
            assert named.best == then["best"]


def test_a_first_format_model_still_measures_the_width_of_clipped_pulses():
    path = Path(__file__).parent / "0.1.0" / "captures" / "ook.sigmf-meta"
    model = rfprint.Model.load(path.with_suffix(".model"))
    clipped = rfprint.load(path, front_end=model.front_end).replace(clipped=0.5)
    described = model.describe()
    fingerprint = described["devices"][0]["fingerprint"]
    assert fingerprint["clipped_width_us"] == fingerprint["pulse_width_us"]
    widths_us = model.estimates(clipped).values[:, described["features"].index("clipped_width_us")]
    assert widths_us[0] == pytest.approx(fingerprint["pulse_width_us"], abs=3)
