"""Embeddings, a user's loss and augmentation, complex modules, and ONNX."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

from rfprint import Model, RfprintError, evaluate, train  # noqa: E402
from rfprint.cli import app  # noqa: E402
from rfprint.methods import make_method  # noqa: E402
from rfprint.methods.networks import checkpoint  # noqa: E402
from rfprint.methods.networks.embedding import CosineMargin  # noqa: E402
from rfprint.simulation import Fleet  # noqa: E402


@pytest.fixture(scope="module")
def fleet():
    return Fleet("wifi", devices=5, seed=2).bursts(sessions=1, count=20, snr_db=30)


def dense(width=12):
    return nn.Sequential(nn.Flatten(), nn.LazyLinear(24), nn.Tanh(), nn.Linear(24, width))


class Complex(nn.Module):
    def __init__(self, length, *, real):
        super().__init__()
        self.filter, self.real = nn.Linear(length, 8, dtype=torch.complex64), real

    def forward(self, x):
        filtered = self.filter(torch.complex(x[:, 0], x[:, 1]))
        return filtered.real if self.real else filtered


def inputs(method, bursts):
    return torch.as_tensor(method.network_inputs(bursts))[:, 0]


@pytest.mark.parametrize("method", ["resnet", make_method(dense, embedding=True)])
def test_an_embedding_enrols_new_devices_without_retraining(method, fleet, tmp_path):
    new = np.isin(fleet.device, ["radio00", "radio03"])
    train(fleet[~new], method, epochs=4).save(tmp_path / "model")
    with Model.editing(tmp_path / "model", method=method) as model:
        before = model.method.transform(fleet)
        model.enroll(fleet[new][::4])
    model = Model.load(tmp_path / "model", method=method)
    np.testing.assert_array_equal(model.method.transform(fleet), before)
    assert np.mean([each.best for each in model.identify(fleet)] == fleet.device) > 0.95


def test_features_are_an_embeddings_output_and_a_classifiers_last_hidden_layer(fleet):
    module = dense()
    module(torch.zeros(1, 2, 320))
    still = {"epochs": 1, "learning_rate": 1e-9}
    embedding = make_method(module, embedding=True, **still).fit(fleet)
    expected = module(inputs(embedding, fleet)).detach()
    np.testing.assert_allclose(embedding.transform(fleet), expected, atol=1e-4)
    classifier = make_method(module, **still).fit(fleet)
    hidden = module[:-1](inputs(classifier, fleet)).detach()
    np.testing.assert_allclose(classifier.transform(fleet)[:, 5:], hidden, atol=1e-4)
    with pytest.raises(RfprintError, match="embedding=true"):
        make_method(dense(3)).fit(fleet)


def test_the_cosine_margin_loss_follows_its_equation():
    loss, x, y = CosineMargin(3, torch.ones(4)), torch.randn(1, 3), torch.tensor([2])
    cosines = [float(torch.cosine_similarity(x[0], row, 0)) for row in loss.directions.detach()]
    terms = np.exp(16 * (np.array(cosines) - [0, 0, 0.2, 0]))
    assert loss(x, y).item() == pytest.approx(-np.log(terms[2] / terms.sum()), abs=1e-4)


def test_a_users_loss_and_augmentation_are_used_in_training_only(fleet, tmp_path):
    seen = []

    def pairs(vectors, labels):
        cosines = torch.cosine_similarity(vectors[:, None], vectors, dim=2)
        return ((cosines - (labels[:, None] == labels).float()) ** 2).mean()

    def turned(x):
        seen.append(x.shape[1:])
        return x + 1e-3 * torch.randn_like(x)

    method = make_method(dense, embedding=True, loss=pairs, augment=turned, epochs=4)
    model = train(fleet[::2], method)
    calls = len(seen)
    assert model.method.score(fleet[1::2]) > 0.95 and set(seen) == {(2, 320)}
    assert len(seen) == calls
    model.save(tmp_path / "model")
    Model.load(tmp_path / "model", method=dense)
    deaf = make_method(dense, epochs=4, augment=torch.randn_like).fit(fleet[::2])
    wrong = make_method(dense, epochs=4, loss=lambda x, y: -nn.functional.cross_entropy(x, y))
    assert max(deaf.score(fleet), wrong.fit(fleet).score(fleet)) < 0.8
    for name in ("loss", "augment"):
        with pytest.raises(RfprintError, match=f"{name} must give"):
            make_method(dense, **{name: lambda *given: 0}).fit(fleet)


def test_a_loss_makes_one_of_our_methods_the_users_own(fleet, tmp_path):
    method = {"name": "iq-cnn", "epochs": 1, "loss": nn.CrossEntropyLoss(label_smoothing=0.1)}
    settings = {"methods": method, "splits": "time", "workers": 1, "cache": tmp_path}
    first, again = evaluate(fleet, **settings), evaluate(fleet, **settings)
    assert first.results[0].label == "iq-cnn epochs=1 loss=CrossEntropyLoss"
    assert again.cells_reused == 1 and json.dumps(again.to_dict())  # only the controls


@pytest.mark.parametrize("real", [True, False])
def test_a_complex_module_trains_resumes_and_reloads(real, fleet, tmp_path, monkeypatch):
    method = make_method(Complex(320, real=real), embedding=not real, epochs=3)
    whole = train(fleet[::2], method)
    assert whole.method.score(fleet[1::2]) > 0.95
    write = checkpoint.Checkpoint.write

    def interrupted(self, tensors):
        write(self, tensors)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoint.Checkpoint, "write", interrupted)
        train(fleet[::2], method, checkpoint=tmp_path / "checkpoint")
    assert (tmp_path / "checkpoint").exists()
    train(fleet[::2], method, checkpoint=tmp_path / "checkpoint").save(tmp_path / "model")
    resumed = Model.load(tmp_path / "model", method=method).method
    np.testing.assert_allclose(resumed.transform(fleet), whole.method.transform(fleet), atol=1e-5)


def exported(model, folder):
    runtime = pytest.importorskip("onnxruntime")
    model.save(folder / "model")
    arguments = ["export", str(folder / "model"), "-o", str(folder / "net.onnx")]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    described = json.loads((folder / "net.onnx.json").read_text())
    return runtime.InferenceSession(folder / "net.onnx"), described


def test_onnxruntime_gives_the_same_scores_from_the_described_inputs(fleet, tmp_path):
    model = train(fleet, "resnet", epochs=1)
    session, described = exported(model, tmp_path)
    rows = model.method.waveforms(fleet)
    rows /= np.sqrt(np.mean(np.abs(rows) ** 2, 1, keepdims=True))
    x = (np.stack([rows.real, rows.imag], 1) - described["mean"]) / described["scale"]
    scores, embedding = session.run(None, {"inputs": x[:, None].astype(np.float32)})
    np.testing.assert_allclose(scores, model.method.log_likelihoods(fleet), atol=1e-3)
    np.testing.assert_allclose(embedding, model.method.transform(fleet), atol=1e-4)
    assert described["devices"] == model.devices and described["window"] == [0, 320]


def test_an_exported_ensemble_votes_on_a_bursts_tiles(fleet, tmp_path):
    few = fleet[::4]
    model = train(few, "gabor", epochs=1, ensemble=2, tile_size=24, filter_size=9, window=(0, 96))
    session, _ = exported(model, tmp_path)
    for burst in (few[:1], few[-1:]):
        (scores,) = session.run(None, {"inputs": model.method.network_inputs(burst)})
        np.testing.assert_allclose(scores, model.method.log_likelihoods(burst), atol=1e-3)
