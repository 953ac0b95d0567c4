"""A researcher's arrays, estimators and networks, through the same doors as ours."""

import json
import os
import sys

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from typer.testing import CliRunner

import rfprint
from rfprint import Bursts, Model, RfprintError
from rfprint.cli import app
from rfprint.evaluation import evaluate, torch_datasets
from rfprint.features import cwt, dwtws, gabor_image
from rfprint.io import write_bursts

QUICK = {"splits": "time", "strangers": False}
MODULE = """
from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from rfprint.methods.base import Method
from rfprint.support.arrays import Array


def features(rows):
    return rows


def pipeline():
    return make_pipeline(FunctionTransformer(features), StandardScaler(), LogisticRegression())


def network(classes, length):
    from torch import nn

    return nn.Sequential(nn.Flatten(), nn.Linear(2 * length, classes))


@dataclass(eq=False, kw_only=True)
class ByCarrier(Method):
    weights: Array | None = None

    def _fit(self, bursts, labels):
        self.classifier_ = LogisticRegression().fit(self.transform(bursts), labels)

    def transform(self, bursts):
        return bursts.carrier_hz[:, None] / 1e3

    def decision_function(self, bursts):
        return self.classifier_.decision_function(self.transform(bursts))
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "mine.py").write_text(MODULE)
    yield tmp_path / "mine.py"
    sys.modules.pop("mine", None)


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_arrays_of_each_layout_are_the_same_bursts(fleet):
    rows = np.array([row[:720] for row in fleet.rows()])
    y = np.unique(fleet.device, return_inverse=True)[1]
    pairs = np.stack([rows.real, rows.imag], axis=-1)
    for x in (rows, pairs, pairs.swapaxes(1, 2), list(pairs)):
        np.testing.assert_array_equal(Bursts.from_rows(x).samples, rows.ravel())
    assert rfprint.train(pairs, labels=y, rate="40M").devices == ["0", "1", "2", "3"]
    found = evaluate(pairs, labels=y, rate=40e6, sessions=fleet.session, strangers=False, workers=1)
    assert found.results[0].split == "new session" and found.results[0].accuracy > 0.9
    for options, named in (({"labels": y}, "rate="), ({"labels": y[1:], "rate": 1e6}, "shape")):
        with pytest.raises(RfprintError, match=named):
            rfprint.train(rows, **options)
    with pytest.raises(RfprintError, match="is not bursts"):
        Bursts.from_rows(np.ones((4, 3, 64)))


@pytest.mark.parametrize("method", ["physical", "dwtws", KNeighborsClassifier(1)])
def test_what_was_trained_on_arrays_takes_arrays(method, fleet, tmp_path):
    x = np.array([row[:720] for row in fleet[fleet.session == "day00"].rows()])
    y = 5 * np.unique(fleet.device[fleet.session == "day00"], return_inverse=True)[1]
    rfprint.train(x, method, labels=y, rate=40e6).save(tmp_path / "model")
    model = Model.load(tmp_path / "model", method=method)
    bursts = Bursts.from_rows(x, sample_rate=40e6)
    assert model.identify(x) == model.identify(bursts)
    assert model.method.predict(x).tolist() == y.astype(str).tolist()
    assert model.method.score(x, y) == model.method.score(bursts, y) == 1
    np.testing.assert_allclose(model.method.transform(x), model.method.transform(bursts))


def test_an_estimator_that_raises_is_one_failed_row(fleet):
    found = evaluate(fleet, methods=[KNeighborsClassifier(999), "physical"], workers=1, **QUICK)
    assert "ValueError" in found.results[0].error and found.results[1].accuracy > 0.9
    assert any("No figure for KNeighborsClassifier" in finding for finding in found.findings)


def test_an_estimator_of_another_scikit_learn_is_named_or_refused(
    fleet, tmp_path, monkeypatch, caplog
):
    estimator = KNeighborsClassifier(1, algorithm="brute")
    model = rfprint.train(fleet, estimator)
    with monkeypatch.context() as newer:
        newer.setattr("sklearn.base.__version__", "9.0")
        model.save(tmp_path / "alike")
        del model.method.estimator_._fit_method
        model.save(tmp_path / "unlike")
    Model.load(tmp_path / "alike", method=estimator)
    assert "from scikit-learn 9.0" in caplog.text
    with pytest.raises(RfprintError, match="does not work with scikit-learn"):
        Model.load(tmp_path / "unlike", method=estimator)


@pytest.mark.parametrize("transform", [cwt, dwtws, gabor_image])
@pytest.mark.parametrize("shape", [(3, 64, 2), (3, 2, 64)])
def test_a_transform_refuses_i_and_q_apart(transform, shape):
    with pytest.raises(RfprintError, match="I and Q apart"):
        transform(np.ones(shape))


@pytest.mark.parametrize("name", ["mine:pipeline", "mine:network", "mine:ByCarrier"])
def test_a_named_method_is_saved_and_loads_only_when_named_again(name, module, fleet):
    pytest.importorskip("torch")
    write_bursts(fleet[fleet.session == "day00"], "fleet.h5")
    assert run("train", "fleet.h5", "-o", "model", "--method", name).exit_code == 0
    del sys.modules["mine"]
    refused = run("identify", "model", "fleet.h5")
    assert refused.exit_code == 2 and "--method" in refused.stderr and "mine" not in sys.modules
    lines = run("identify", "model", "fleet.h5", "--method", name, "--json").stdout.splitlines()
    named = [json.loads(line)["best"] for line in lines]
    assert np.mean(named == fleet.device[fleet.session == "day00"]) > 0.9


@pytest.mark.parametrize("estimator", [RandomForestClassifier(5), KNeighborsClassifier(1)])
def test_an_estimator_is_left_unfitted_and_its_model_reloads(estimator, fleet, tmp_path):
    model = rfprint.train(fleet, estimator)
    assert not hasattr(estimator, "classes_")
    model.save(tmp_path / "model")
    assert Model.load(tmp_path / "model", method=estimator).identify(fleet) == model.identify(fleet)


def test_a_model_cannot_bring_a_function_that_its_method_lacks(fleet, tmp_path):
    pipeline = make_pipeline(FunctionTransformer(), KNeighborsClassifier(1))
    model = rfprint.train(fleet, pipeline)
    model.method.estimator_[0].func = os.path.basename
    model.save(tmp_path / "model")
    with pytest.raises(RfprintError, match="basename, which is no part of"):
        Model.load(tmp_path / "model", method=pipeline)


def test_a_changed_method_runs_anew_here_and_on_workers(module, fleet, figures):
    def evaluated(workers):
        sys.modules.pop("mine", None)
        methods = ["mine:pipeline", "mine:ByCarrier"]
        return evaluate(fleet, methods=methods, workers=workers, cache="cells", **QUICK)

    first = evaluated(2)
    assert first.results[0].accuracy > 0.9
    assert figures(evaluated(1)) == figures(first)
    module.write_text(MODULE.replace("return rows", "return np.random.random(rows.shape)"))
    changed = evaluated(2)
    assert changed.results[0].accuracy < 0.5 and changed.cells_reused == 1  # the controls


def test_a_stated_version_lets_a_run_resume(module, fleet):
    def reused(version):
        method = {"name": "mine:ByCarrier", "version": version}
        return evaluate(fleet, methods=method, workers=1, cache="cells", **QUICK).cells_reused

    assert [reused("1"), reused("1"), reused("2")] == [0, 2, 1]


def test_a_recipe_file_imports_nothing(module, fleet):
    module.with_name("r.toml").write_text('methods = [{name = "mine:ByCarrier", label = "own"}]')
    with pytest.raises(RfprintError, match="imports nothing"):
        evaluate("r.toml", data=fleet)
    assert "mine" not in sys.modules
    found = evaluate("r.toml", data=fleet, methods="mine:ByCarrier", workers=1, **QUICK)
    assert found.results[0].label == "own"


@pytest.mark.parametrize("name", ["absent:thing", "mine:absent", "mine:np", "mine:features"])
def test_what_is_no_method_is_refused(name, module, fleet):
    with pytest.raises(RfprintError, match=r"cannot be|must be"):
        rfprint.train(fleet, name)


def test_a_network_of_the_wrong_size_is_told_the_right_one(fleet):
    torch = pytest.importorskip("torch")
    with pytest.raises(RfprintError, match=r"\(batch, 2, 320\) to \(batch, 4\)"):
        rfprint.train(fleet, torch.nn.Linear(100, 4))


def test_data_sets_keep_sessions_apart_and_add_noise_only_in_training(fleet):
    torch = pytest.importorskip("torch")
    pairs = torch_datasets(fleet, splits="session")
    assert [(len(training), len(test)) for training, test in pairs] == [(128, 64)] * 3
    training, test = pairs[0]
    assert training.devices[training[-1][1]] == "radio03"
    assert not torch.equal(training[0][0], training[0][0]) and torch.equal(test[0][0], test[0][0])
    inputs = torch.stack([each for each, _ in training])
    assert inputs.mean(0).abs().max() < 0.3 and inputs.std() == pytest.approx(1, abs=0.1)
