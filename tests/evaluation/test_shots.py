import json

import numpy as np
import pytest
from typer.testing import CliRunner

import rfprint
from rfprint.cli import app
from rfprint.evaluation import evaluate
from rfprint.evaluation.shots import few_shot_folds
from rfprint.evaluation.splits import by_group
from rfprint.io import write_bursts
from rfprint.report.evaluation import figures


@pytest.mark.parametrize("devices", [2, 3, 4])
def test_new_devices_are_unseen_and_the_test_side_is_whole(devices, fleet):
    bursts = fleet[fleet.device < f"radio0{devices}"]
    whole = by_group(bursts, "session", folds=3)[0]
    turns = list(few_shot_folds(bursts, whole, [1, 5], seed=0))
    assert sorted(np.concatenate([fold.test for fold, _ in turns])) == whole.test.tolist()
    for fold, enrolments in turns:
        new = set(bursts.device[fold.test])
        assert not new & set(bursts.device[fold.train])
        assert set(enrolments[1]) < set(enrolments[5]) < set(whole.train)
        assert sorted(bursts.device[enrolments[5]]) == sorted([*new] * 5)


def test_a_result_is_what_enrolling_those_bursts_gives(fleet):
    settings = {"splits": "session", "rounds": 1, "strangers": False, "workers": 1}
    methods = ["physical", {"name": "dtcwt", "penalty": 1.0, "gamma": 0.01, "label": "svm"}]
    found = evaluate(fleet, methods=methods, shots=[99, 2], **settings)
    assert [result.shots for result in found.results] == [None, 2, 99] * 2
    assert {(result.bursts, result.chance) for result in found.results} == {(64, 0.25)}
    assert "cannot enrol" in found.results[4].error and "99 shots" in " ".join(found.findings)
    named = []
    for fold, few in few_shot_folds(fleet, by_group(fleet, "session", folds=5)[0], [2], seed=0):
        model = rfprint.train(fleet[fold.train])
        model.enroll(fleet[few[2]], force=True)
        named += model.method.predict(fleet[fold.test]).tolist()
    assert [found.devices[each] for each in found.results[1].predictions.named] == named
    (curve,) = [x for x in figures(found)["shots-1"].axes[0].lines if x.get_markersize() == 5]
    assert curve.get_xdata().tolist() == [2, 99]
    assert "all bursts & 2 shots & 99 shots" in found.to_latex()


def test_the_command_takes_several_and_resumes(fleet, tmp_path):
    write_bursts(fleet, tmp_path / "fleet.h5")
    words = f"evaluate {tmp_path}/fleet.h5 --shots 1 5 --split time --no-strangers --workers 1"
    first, again = (
        json.loads(
            CliRunner().invoke(app, [*words.split(), "--json", "-o", f"{tmp_path}/o"]).stdout
        )
        for _ in range(2)
    )
    assert [result["shots"] for result in first["results"]] == [None, 1, 5]
    assert again["results"] == first["results"] and again["cells_reused"] == again["cells"]
