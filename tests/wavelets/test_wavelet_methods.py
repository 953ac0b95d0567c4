import subprocess
import sys

import numpy as np
import pytest
import scipy.fft
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from rfprint import dataset
from rfprint.bursts import Bursts, Window
from rfprint.dsp import align, degrade
from rfprint.features import cwt
from rfprint.features.wavelets import morlet_bank
from rfprint.methods import make_method, wavelet_svm
from rfprint.methods.svm import Svm
from rfprint.model import Model, train
from rfprint.signals import family
from rfprint.simulation import Fleet
from rfprint.support.errors import RfprintError

every_method = pytest.mark.parametrize("name", ["dwtws", "dtcwt", "scattering"])


@pytest.fixture(scope="module")
def preambles():
    return Fleet("wifi", devices=3).bursts(sessions=[0], count=30, snr_db=30)


@every_method
def test_wifi_preambles_are_named_and_a_saved_model_agrees(preambles, name, tmp_path):
    model = train(preambles[::2], name)
    assert model.method.score(preambles[1::2]) >= 0.9
    standard = model.method.transform(preambles[::2])
    np.testing.assert_allclose(standard.mean(0), 0, atol=1e-6)
    model.save(tmp_path / "model")
    loaded = Model.load(tmp_path / "model").method
    np.testing.assert_allclose(
        loaded.decision_function(preambles), model.method.decision_function(preambles)
    )
    assert loaded.decision_function(preambles[:0]).shape == (0, 3)
    scores, vectors = loaded.assess(preambles[:4])
    np.testing.assert_array_equal(scores, loaded.decision_function(preambles[:4]))
    np.testing.assert_array_equal(vectors, loaded.transform(preambles[:4]))


def test_identifying_does_not_import_scikit_learn(preambles, tmp_path):
    train(preambles[::3], "dwtws", scales=8).save(tmp_path / "model")
    script = (
        "import sys; from rfprint.model import Model; from rfprint.simulation import Fleet;"
        "bursts = Fleet('wifi', devices=3).bursts(sessions=[0], count=1);"
        "print(len(Model.load(sys.argv[1]).identify(bursts)), 'sklearn' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model"], text=True)
    assert output.split() == ["3", "False"]


def test_the_papers_three_devices_are_told_apart():
    fleet = Fleet("bpsk", preset="paper", payload_symbols=40)
    bursts = fleet.bursts(sessions=[0], count=40, snr_db=30)
    method = make_method("dwtws").fit(bursts[::2])
    assert method.summary()["scales"] != 64
    assert method.score(bursts[1::2]) >= 0.98
    assert make_method("dwtws", preset="paper").fit(bursts[::2]).score(bursts[1::2]) >= 0.98


def test_scales_may_be_a_list_which_a_model_keeps(preambles, tmp_path):
    train(preambles[::3], "dwtws", scales=[1, 2, 3, 4]).save(tmp_path / "model")
    listed = Model.load(tmp_path / "model").method.features(preambles)
    counted = make_method("dwtws", scales=4).fit(preambles[::3]).features(preambles)
    np.testing.assert_allclose(listed, counted, atol=1e-4)
    for wrong in ([], [0], "papers", [[1]], ["1"]):
        with pytest.raises(RfprintError, match="scales"):
            make_method("dwtws", scales=wrong).fit(preambles[::3])


def test_a_long_default_window_is_trimmed_to_a_quick_length_and_a_stated_one_is_not():
    bursts = Fleet("bpsk", devices=2, fixed_symbols=70, payload_symbols=40).bursts(count=4)
    whole = make_method("dtcwt").fit(bursts).window_
    trimmed = make_method("dwtws").fit(bursts).window_[1]
    assert 0.97 * whole[1] < trimmed < whole[1]
    assert scipy.fft.next_fast_len(trimmed) == trimmed
    assert make_method("dwtws", window=whole).fit(bursts).window_ == whole


@pytest.mark.parametrize("name", ["dwtws", "scattering"])
def test_the_best_trial_is_the_machine_that_its_settings_give(preambles, name):
    tuned = make_method(name).fit(preambles[::2])
    stated = make_method(name, **tuned.chosen_).fit(preambles[::2])
    np.testing.assert_allclose(tuned.log_likelihoods(preambles), stated.log_likelihoods(preambles))


def test_equalisation_and_random_channels_hide_the_channel():
    fleet = Fleet("wifi", devices=2)
    first, later = (fleet.bursts(sessions=days, count=12, snr_db=40) for days in ([0], [1, 2, 3]))
    distance = {}
    for option in ("plain", "equalize", "random_channels"):
        settings = {} if option == "plain" else {option: True}
        method = make_method("scattering", octaves=5, split_iq=False, penalty=10, **settings).fit(
            first
        )
        distance[option] = np.mean(method.transform(later) ** 2)
    assert distance["equalize"] < distance["plain"] / 2
    assert distance["random_channels"] < distance["plain"] / 2


def test_scales_are_chosen_through_the_random_channels():
    bursts = Fleet("wifi", devices=6, seed=11).bursts(sessions=2, count=16, snr_db=30)
    first = bursts.session == "day00"
    tuned, fragile = (
        make_method("dwtws", random_channels=True, scales=scales).fit(bursts[first])
        for scales in (None, "paper")
    )
    assert tuned.score(bursts[~first]) > fragile.score(bursts[~first]) + 0.15


def test_batches_do_not_change_features(preambles, monkeypatch):
    method = make_method("dwtws", planes=["coefficients", "slices"], scales=64).fit(preambles[::5])
    whole = method.features(preambles)
    monkeypatch.setattr(wavelet_svm, "_BATCH_SAMPLES", 7 * 320)
    assert whole.shape == (len(preambles), 16)
    np.testing.assert_allclose(method.features(preambles), whole, rtol=5e-3, atol=5e-3)


@every_method
def test_one_device_is_refused(preambles, name):
    with pytest.raises(RfprintError, match="all bursts are of 'radio00'; add a second device"):
        make_method(name).fit(preambles[preambles.device == "radio00"])


@every_method
def test_bursts_shorter_than_the_window(rng, name):
    tones = {"slow": 0.02, "quick": 0.06}
    devices = list(tones) * 12
    rows = [
        np.cos(2 * np.pi * tones[device] * np.arange(length)) + 0.05 * rng.standard_normal(length)
        for device, length in zip(devices, rng.integers(30, 200, len(devices)), strict=True)
    ]
    bursts = Bursts.from_rows(rows, sample_rate=1e6, device=devices)
    method = make_method(name, window=(0, 120), segment=64).fit(bursts[:16])
    assert method.score(bursts[16:]) >= 0.75


@pytest.mark.parametrize(("name", "least"), [("dwtws", 0.7), ("dtcwt", 0.85), ("scattering", 0.9)])
def test_real_bluetooth_devices(real_data, name, least):
    bursts = dataset.load([real_data / "ble" / "train.npz"])
    assert make_method(name).fit(bursts[::2]).score(bursts[1::2]) >= least


def test_what_lies_beyond_the_band_outlasts_noise_within_it_only(rng, tmp_path):
    bursts = Fleet("bpsk", preset="paper", payload_symbols=20).bursts(count=60, snr_db=31)
    known, fresh = bursts[::2], bursts[1::2]
    train(known, "dwtws", scales=8).save(tmp_path / "model")
    ours = Model.load(tmp_path / "model").method
    plain = make_method("dwtws", scales=8, out_of_band=False).fit(known)
    in_band = family("bpsk").synchronize(degrade(fresh, snr_db=0, rng=rng))
    assert ours.score(in_band) > 0.9 and plain.score(in_band) < 0.6
    white = degrade(fresh, snr_db=15, rng=rng, white=True)
    np.testing.assert_allclose(ours.log_likelihoods(white), plain.log_likelihoods(white))


def test_the_papers_preset_is_its_24_features_into_a_plain_svm():
    bursts = Fleet("bpsk", preset="paper", fixed_symbols=30, payload_symbols=20).bursts(count=8)
    method = make_method("dwtws", preset="paper").fit(bursts)
    rows = align(bursts, rate=method.rate_, window=Window(*method.window_))
    features = method.features(bursts)
    rows *= np.exp(-1j * np.angle(rows @ method.reference_.conj()))[:, None]
    bank = morlet_bank(rows.shape[1], scales=6.4 / np.arange(1, 33))
    assert bank.frequencies[29] * 2.4e6 == pytest.approx(1.125e6)  # as the paper states
    phase = np.angle(cwt(rows, bank))
    np.testing.assert_allclose(features[:, 4], phase.mean((1, 2)), atol=1e-2)
    assert features.shape[1] == 24 and not method.summary()["out_of_band"]
    peer = make_pipeline(StandardScaler(), OneVsRestClassifier(SVC(gamma=1 / 24)))
    margins = peer.fit(features, bursts.device).decision_function(features)
    np.testing.assert_allclose(Svm(**method.svm_).margins(features), margins, atol=2e-2)
