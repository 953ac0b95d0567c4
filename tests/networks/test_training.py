from contextlib import contextmanager

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_predict

torch = pytest.importorskip("torch")

from rfprint import dataset  # noqa: E402
from rfprint.bursts import Bursts  # noqa: E402
from rfprint.features import gabor_image, select_tiles  # noqa: E402
from rfprint.features.tiles import cut_tiles  # noqa: E402
from rfprint.methods import make_method  # noqa: E402
from rfprint.methods.networks import checkpoint  # noqa: E402
from rfprint.methods.networks.inference import choose_device  # noqa: E402
from rfprint.methods.networks.probe import probe_accuracy  # noqa: E402
from rfprint.model import Model, train  # noqa: E402
from rfprint.signals import family  # noqa: E402
from rfprint.simulation import Fleet  # noqa: E402
from rfprint.support.errors import RfprintError  # noqa: E402
from rfprint.support.progress import reporting  # noqa: E402

SMALL = {"filter_size": 5, "epochs": 3, "batch_size": 8}


def table(count=12, *, length=48, seed=0):
    """Three devices whose carriers are modulated by different tones."""
    rng = np.random.default_rng(seed)
    period = np.repeat([4, 6, 12], count)[:, None]
    rows = 1 + 0.9 * np.cos(2 * np.pi * np.arange(length) / period)
    rows = rows + 0.02 * rng.normal(size=(len(rows), 2 * length)).view(complex)
    bursts = Bursts.from_rows(
        rows, sample_rate=1e6, tabular=True, device=np.repeat(["a", "b", "c"], count)
    )
    return family("any").synchronize(bursts).replace(snr_db=30.0, bandwidth_hz=1e6, carrier_hz=0.0)


@contextmanager
def notes(*, stop_at=None):
    """Collect progress notes, and interrupt at the first that holds ``stop_at``."""
    seen = []

    @contextmanager
    def reporter(description, total):
        def advance(steps=1, note=""):
            if stop_at and stop_at in note:
                raise KeyboardInterrupt
            seen.extend([note] if note else [])

        yield advance

    with reporting(reporter):
        yield seen


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("gabor", SMALL),
        ("iq-cnn", {"epochs": 2, "batch_size": 8}),
        ("wisig-cnn", {"epochs": 4, "batch_size": 8, "learning_rate": 3e-3}),
        ("cwt-cnn", {"epochs": 2, "batch_size": 8}),
    ],
)
def test_each_network_learns_and_survives_saving(name, settings, tmp_path):
    model = train(table(), name, min_snr_db=25, checkpoint=tmp_path / "partial", **settings)
    fresh = table(seed=1)
    assert model.method.score(fresh) > 0.9
    model.save(tmp_path / "model")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    loaded = Model.load(tmp_path / "model")
    assert loaded.method.checkpoint is None
    assert loaded.method.summary() == model.method.summary()
    np.testing.assert_allclose(loaded.method.transform(fresh), model.method.transform(fresh), 1e-4)
    assert loaded.method.decision_function(fresh[:0]).shape == (0, 3)
    assert [verdict.best for verdict in loaded.identify(fresh)] == list(model.method.predict(fresh))


@pytest.mark.parametrize(
    ("name", "settings", "stop_at"),
    [
        ("gabor", SMALL | {"ensemble": 2}, "epoch 3"),
        ("wisig-cnn", {"epochs": 3, "batch_size": 8, "folds": 3}, "fold 2, epoch 2"),
    ],
)
def test_a_resumed_training_ends_as_an_unbroken_one(
    name, settings, stop_at, tmp_path, monkeypatch, caplog
):
    caplog.set_level("INFO", "rfprint")
    monkeypatch.setattr(checkpoint, "_MOST_TIME_WRITING", np.inf)
    bursts, settings = table(), settings | {"checkpoint": tmp_path / "partial"}
    whole = make_method(name, **settings).fit(bursts)
    with pytest.raises(KeyboardInterrupt), notes(stop_at=stop_at):
        make_method(name, **settings).fit(bursts)
    assert "again to resume" in caplog.text
    with notes() as seen:
        resumed = make_method(name, **settings).fit(bursts)
    assert seen[0].startswith(stop_at)
    np.testing.assert_array_equal(resumed.transform(bursts), whole.transform(bursts))
    assert resumed.summary() == whole.summary()


@pytest.mark.parametrize(("seed", "data_seed"), [(1, 0), (0, 1)])
def test_a_checkpoint_of_other_settings_or_data_is_not_used(seed, data_seed, tmp_path):
    settings = {"epochs": 2, "batch_size": 8, "checkpoint": tmp_path / "partial"}
    with pytest.raises(KeyboardInterrupt), notes(stop_at="epoch 2"):
        make_method("wisig-cnn", **settings).fit(table())
    assert settings["checkpoint"].exists()
    with notes() as seen:
        make_method("wisig-cnn", seed=seed, **settings).fit(table(seed=data_seed))
    assert seen[0].startswith("epoch 1")


def test_a_file_that_is_no_checkpoint_is_left_alone(tmp_path, caplog):
    (tmp_path / "notes").write_text("mine")
    make_method("wisig-cnn", epochs=1, checkpoint=tmp_path / "notes").fit(table())
    assert (tmp_path / "notes").read_text() == "mine"
    assert "not a checkpoint" in caplog.text


def test_training_stops_when_validation_stalls_and_leaves_torch_as_it_was():
    before = torch.get_rng_state(), torch.get_num_threads()
    method = make_method("wisig-cnn", learning_rate=1e-9, patience=2, batch_size=8).fit(table())
    assert method.summary()["epochs"] == 3
    assert torch.equal(before[0], torch.get_rng_state())
    assert before[1] == torch.get_num_threads()


def test_the_fold_of_least_error_is_kept():
    settings = {"augmentation": "offline", "noise_draws": 3, "folds": 3, "epochs": 2}
    facts = make_method("iq-cnn", batch_size=8, **settings).fit(table()).summary()
    assert facts["validation_error"] == min(facts["fold_errors"])
    assert facts["validation_error"] == facts["fold_errors"][facts["best_fold"] - 1]


def test_without_fallback_a_burst_with_no_tile_has_no_verdict(rng):
    rows = rng.normal(size=(40, 96)).view(complex)
    bursts = table(20)[:40].with_samples(rows.ravel())
    settings = {"rule": "entropy-mean", "tile_size": 16, "ensemble": 1, "image": "power"} | SMALL
    method = make_method("gabor", fallback=False, **settings).fit(bursts)
    tiles = method.tiles(method.waveforms(bursts))[1]
    assert 0 < tiles.passed.mean() < 1
    np.testing.assert_array_equal(np.isnan(method.log_likelihoods(bursts)).all(1), ~tiles.passed)
    np.testing.assert_array_equal(method.predict(bursts) == "", ~tiles.passed)
    assert np.isnan(method.transform(bursts[~tiles.passed])).all()
    facts = method.summary()
    assert facts["passed_share"] == tiles.passed.mean()
    assert facts["bytes_saved"] == 40 * 48**2 - facts["tiles_kept"] * 16**2
    assert np.isfinite(method.set_params(fallback=True).decision_function(bursts)).all()


@pytest.mark.parametrize("rule", ["rgb", "full", "exhaustive", "entire-neighborhood"])
def test_other_rules_train_on_two_short_bursts_a_device(rule):
    bursts = table(2, length=12)
    method = make_method("gabor", rule=rule, ensemble=2, epochs=1, batch_size=2).fit(bursts)
    assert np.isfinite(method.decision_function(bursts)).all()
    assert method.summary()["validation_error"] is None


def test_a_long_window_gives_a_bounded_image():
    bursts = table(2, length=20_000)
    settings = {"epochs": 1, "batch_size": 1, "ensemble": 1, "filter_size": 3}
    narrow = make_method("gabor", **settings).fit(bursts.replace(bandwidth_hz=1e4))
    assert (narrow.window_[1], narrow.length_) == (20_000, 640)
    wide = make_method("gabor", **settings).fit(bursts)
    assert wide.window_[1] == 4096
    assert max(narrow.summary()["image_shape"] + wide.summary()["image_shape"]) == 320
    with pytest.raises(RfprintError, match="window="):
        make_method("gabor", window=(0, 10_000)).fit(bursts)


def test_wifi_trains_equalised_and_through_random_channels():
    bursts = Fleet("wifi", devices=2).bursts(sessions=[0], count=6, snr_db=30)
    vectors = [
        make_method("wisig-cnn", epochs=1, batch_size=4, **options).fit(bursts).transform(bursts)
        for options in ({}, {"equalize": True}, {"random_channels": True})
    ]
    assert np.isfinite(vectors).all()
    assert not np.allclose(vectors[0], vectors[1])
    assert not np.allclose(vectors[0], vectors[2])


@pytest.mark.parametrize(
    "settings",
    [
        {"epochs": 0},
        {"epochs": None},
        {"batch_size": 2.5},
        {"learning_rate": "fast"},
        {"augmentation": "yes"},
        {"rule": "best"},
        {"tile_size": 140},
        {"folds": 100},
        {"min_snr_db": 50},
        {"accelerator": "tpu"},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(RfprintError):
        make_method("gabor", **settings).fit(table())


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_asking_for_a_missing_gpu_names_the_remedy():
    with pytest.raises(RfprintError, match="accelerator='cpu'"):
        make_method("gabor", accelerator="cuda").fit(table())


def test_a_gpu_is_chosen_by_its_number(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert choose_device("cuda:1") == torch.device("cuda", 1)
    for name, cause in (("cuda:2", "only cuda:0 to cuda:1"), ("cuda:x", "unknown accelerator")):
        with pytest.raises(RfprintError, match=cause):
            choose_device(name)


def test_gabor_names_real_bluetooth_devices(real_data):
    bursts = dataset.load(real_data / "ble" / "train.npz")
    held = np.arange(len(bursts)) % 5 == 0
    method = make_method("gabor", ensemble=1, epochs=3, filter_size=15).fit(bursts[~held])
    assert method.summary()["tile_shape"] == [40, 40]
    assert method.score(bursts[held]) > 0.5  # chance is one in twelve


def test_centring_lets_a_network_fit_radios_that_differ_little(caplog):
    bursts = Fleet("wifi", devices=4, seed=1).bursts(count=16, snr_db=30)
    settings = {"equalize": True, "epochs": 40, "batch_size": 16}
    facts = make_method("wisig-cnn", **settings).fit(bursts).summary()
    assert facts["training_accuracy"] > 0.9 and facts["min_snr_db"] > 9
    assert "does not fit" not in caplog.text
    make_method("wisig-cnn", preset="paper", **settings).fit(bursts)
    assert "does not fit its own training data" in caplog.text


def test_the_papers_preset_has_none_of_our_additions():
    method = make_method("gabor", preset="paper", epochs=1, ensemble=1, fallback=True).fit(table())
    expected = {"center": False, "min_snr_db": 9, "image": "magnitude", "filter_size": 35}
    assert method.chosen_ == expected | {"disjoint": True, "fallback": True, "match_band": False}
    waveforms = method.waveforms(table())
    images = gabor_image(waveforms, image="magnitude")
    pixels = cut_tiles(images, select_tiles(images)) / 255
    np.testing.assert_allclose(method.prepare(waveforms).values, pixels, atol=1e-6)


def test_the_probe_is_ridge_regression_with_each_burst_left_out(rng):
    labels = np.arange(30) % 3
    planes = rng.normal(size=(30, 1, 6)) + 0.8 * np.eye(6)[labels, None]
    vectors = planes[:, 0] - planes[:, 0].mean(0)
    vectors = np.c_[vectors / np.sqrt((vectors**2).sum(1).mean()), np.ones(30)]
    scores = [
        cross_val_predict(Ridge(ridge, fit_intercept=False), vectors, np.eye(3)[labels], cv=30)
        for ridge in (0.1, 1)
    ]
    best = max(np.mean(each.argmax(1) == labels) for each in scores)
    assert probe_accuracy(planes, labels) == best


def test_a_narrow_signals_image_leaves_out_a_tone_far_from_it():
    bursts = table(2, length=320).replace(bandwidth_hz=5e4)
    method = make_method("gabor", epochs=1, ensemble=1, batch_size=1, image="magnitude").fit(bursts)
    time = np.arange(method.length_)
    pulses = (time % 160 < 60).astype(np.complex64)
    clean, disturbed = method.planes(
        np.stack([pulses, pulses + np.exp(160j * np.pi * time / len(time))])
    )
    np.testing.assert_allclose(disturbed, clean.astype(int), atol=1)
