"""The contract that every method keeps."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import rfprint
from rfprint import Model, RfprintError
from rfprint.methods import METHODS, make_method
from rfprint.simulation import Fleet

SIGNALS = {"wifi": {}, "bpsk": {"payload_symbols": 20}, "fsk": {}, "ook": {}}
QUICK = {
    "dwtws": {"scales": 8, "penalty": 10, "gamma": 0.01},
    "dtcwt": {"penalty": 10, "gamma": 0.01},
    "scattering": {"octaves": 4, "split_iq": False, "penalty": 10, "gamma": 0.001, "whiten": False},
    "gabor": {"epochs": 1, "ensemble": 1, "tile_size": 32, "filter_size": 5},
    **{name: {"epochs": 1} for name in METHODS if name.endswith(("-cnn", "resnet"))},
}


@pytest.fixture(scope="module")
def bursts():
    return Fleet(devices=3).bursts(count=12)


@pytest.fixture(scope="module", params=SIGNALS)
def any_signal(request):
    bursts = Fleet(request.param, devices=3, **SIGNALS[request.param]).bursts(sessions=1, count=6)
    for array in (bursts.samples, *bursts.columns.values()):
        array.flags.writeable = False  # so that a method which writes to its arguments fails
    return bursts


@pytest.mark.parametrize("name", METHODS)
def test_contract(name, any_signal, tmp_path):
    bursts, method = any_signal, make_method(name, **QUICK.get(name, {}))
    if name != "physical":
        method.set_params(window=(0, 128))
    parameters = method.get_params()
    for call in (method.predict, method.decision_function, method.transform):
        with pytest.raises(RfprintError, match="call fit first"):
            call(bursts)
    assert not [field for field in vars(method) if field.endswith("_")]
    assert clone(method).get_params() == method.get_params()

    model = rfprint.train(bursts, method)
    method = model.method
    assert method.get_params() == parameters
    scores, vectors = method.decision_function(bursts), method.transform(bursts)
    assert method.classes_.tolist() == ["radio00", "radio01", "radio02"]
    assert scores.shape == (len(bursts), 3)
    assert len(vectors) == len(bursts)
    assert np.isfinite(scores).all() and np.isfinite(vectors).all()
    named = method.predict(bursts)
    if method.embeds:  # whose model names devices by their enrolment, so that it can add some
        enrolled = model.roster.log_likelihoods(model.estimates(bursts), bursts.time_s)
        named = model.roster.devices[enrolled.argmax(1)]
    assert named.tolist() == [each.best for each in model.identify(bursts)]
    np.testing.assert_allclose(method.decision_function(bursts[5]), scores[5:6], atol=1e-2)

    louder = bursts.with_samples(8 * bursts.samples)
    # The detector fits whole frames, of which a row keeps only the start. New samples void that
    # fit, so it is put back: its figures are shares of the signal, whatever the level.
    louder = louder.replace(measured=bursts.measured)
    louder = louder.replace(dc=8 * bursts.dc, noise_power=64 * bursts.noise_power)
    np.testing.assert_allclose(method.decision_function(louder), scores, atol=1e-2)

    model.save(tmp_path / "model")
    assert Model.load(tmp_path / "model").identify(bursts) == model.identify(bursts)


def test_scikit_learn_can_cross_validate_a_method(bursts):
    assert cross_val_score(make_method("physical"), bursts, bursts.device, cv=3).min() > 0.9


@pytest.mark.parametrize("name", ["physical", "dwtws"])
def test_labels_keep_their_type_and_order(name, bursts):
    y = np.array([10, -1, 2])[np.unique(bursts.device, return_inverse=True)[1]]
    method = make_method(name, **QUICK.get(name, {})).fit(bursts, y)
    assert method.classes_.tolist() == [-1, 2, 10]
    assert method.predict(bursts).tolist() == y.tolist()
    assert method.score(bursts, y) == 1


def test_two_devices_suit_scikit_learns_scorers(bursts):
    pair = bursts[bursts.device != "radio02"]
    method, y = make_method("physical"), (pair.device == "radio00").astype(int)
    assert cross_val_score(method, pair, y, cv=2, scoring="roc_auc").min() > 0.9
    assert method.fit(pair).log_likelihoods(pair).shape == (len(pair), 2)


@pytest.mark.parametrize("parameters", [{"colour": 1}, {"seed": "x"}, {"window": [1]}])
def test_a_wrong_parameter_is_refused(parameters):
    with pytest.raises(RfprintError, match=next(iter(parameters))):
        make_method("dwtws", **parameters)
