import numpy as np
import pytest
import scipy.linalg
from scipy.special import log_softmax
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from rfprint.methods import svm as svm_module
from rfprint.methods.discriminants import discriminant_axes, inverse_root
from rfprint.methods.folds import tuning_folds
from rfprint.methods.smo import solve_dual
from rfprint.methods.svm import fit_svm
from rfprint.support.errors import RfprintError


def clusters(rng, counts, *, distance):
    labels = np.repeat(np.arange(len(counts)), counts)
    return rng.standard_normal((len(labels), 5)) + distance * np.eye(5)[labels], labels


def fit(features, labels, rng, **settings):
    folds = tuning_folds(
        labels, sessions=np.zeros(len(labels)), time_s=np.full(len(labels), np.nan)
    )
    return fit_svm(features, labels, folds=folds, rng=rng, **settings)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("largest_kernel", [5000, 10])
def test_margins_are_those_of_scikit_learn(rng, monkeypatch, classes, largest_kernel):
    monkeypatch.setattr(svm_module, "_MAX_KERNEL", largest_kernel)
    features, labels = clusters(rng, [40] * classes, distance=2)
    features = features * [1, 10, 100, 1, 0.01] + 5
    svm = fit(features, labels, rng, penalty=3, gamma=0.2)
    standard = (features - features.mean(0)) / features.std(0)
    peer = OneVsRestClassifier(SVC(C=3, gamma=0.2)).fit(standard, labels)
    margins = svm.margins(features)
    np.testing.assert_allclose(
        margins if classes > 2 else margins[:, 1], peer.decision_function(standard), atol=5e-3
    )


@pytest.mark.parametrize("penalty", [0.01, 1, 1000])
@pytest.mark.parametrize("gamma", [0.01, 1])
def test_the_solver_agrees_with_libsvm_on_weighted_and_repeated_vectors(rng, penalty, gamma):
    features, labels = clusters(rng, [15, 60], distance=1.5)
    features[10:20] = features[10]
    gram = np.exp(-gamma * ((features[:, None] - features) ** 2).sum(2))
    balance = rng.uniform(0.5, 2, len(labels))
    weights, bias = solve_dual(gram, labels == 0, penalty * balance)
    peer = SVC(C=penalty, kernel="precomputed", tol=1e-6).fit(gram, labels == 0, balance)
    np.testing.assert_allclose(gram @ weights + bias, peer.decision_function(gram), atol=0.01)


@pytest.mark.parametrize("shape", [(200, 5), (20, 60), (300, 1)])
def test_shrinkage_is_that_of_scikit_learn(rng, shape):
    residuals = rng.standard_normal(shape) + rng.standard_normal((shape[0], 1))
    found = svm_module._shrinkage(residuals)
    assert found == pytest.approx(ledoit_wolf_shrinkage(residuals, assume_centered=True))


@pytest.mark.parametrize("shape", [(90, 20), (30, 80), (6, 80)])
def test_whitening_and_fishers_axes_solve_their_equations(rng, shape):
    count, features = shape
    labels = np.arange(count) % 3
    vectors = rng.standard_normal(shape) + 2 * rng.standard_normal((3, features))[labels]
    root, identity = inverse_root(vectors, ridge=0.3), np.eye(features)
    whitened = root.T @ (vectors.T @ vectors + 0.3 * identity) @ root
    np.testing.assert_allclose(whitened, identity, atol=1e-9)

    means = np.array([vectors[labels == label].mean(0) for label in range(3)])
    within = np.cov((vectors - means[labels]).T, bias=True)
    ridge = (np.trace(within) / features + 1e-6) * (0.02 + features / count)
    expected = scipy.linalg.eigh(means.T @ means / 3 + 0.1 * within, within + ridge * identity)[1]
    axes = discriminant_axes(vectors, labels)
    assert axes.shape[1] >= 16
    np.testing.assert_allclose(np.abs(axes[:, :5]), np.abs(expected[:, :-6:-1]), atol=1e-7)


@pytest.mark.parametrize("lead", [-1, 0.02, 1, 8, 500])
def test_calibration_finds_the_best_sharpness_of_all(rng, lead):
    labels = np.arange(60) % 3
    own = np.eye(3, dtype=bool)[labels]
    margins = rng.standard_normal((60, 3)) + lead * own
    target = np.where(own, 61 / 62, 1 / 124) / 60
    losses = {s: -np.sum(target * log_softmax(s * margins, 1)) for s in svm_module._SHARPNESS}
    best = min(losses, key=losses.get)
    assert svm_module._calibrate(margins, labels) == pytest.approx((losses[best], best))


def test_scores_are_calibrated_whatever_the_training_shares_and_add_over_pools(rng):
    svm = fit(*clusters(rng, [300, 100, 60], distance=1.5), rng)
    features, labels = clusters(rng, [1000] * 3, distance=1.5)
    scores = svm.log_likelihoods(features)
    accuracy = np.mean(scores.argmax(1) == labels)
    assert accuracy > np.mean(features[:, :3].argmax(1) == labels) - 0.04
    assert np.exp(scores.max(1)).mean() == pytest.approx(accuracy, abs=0.05)
    assert np.mean(scores.reshape(-1, 10, 3).sum(1).argmax(1) == labels[::10]) > 0.98


def test_whitening_is_chosen_when_features_share_their_noise(rng):
    def draw():
        features, labels = clusters(rng, [50] * 3, distance=6)
        return features + 300 * rng.standard_normal((150, 1)), labels

    svm = fit(*draw(), rng, whiten=None)
    features, labels = draw()
    assert svm.whitening is not None
    assert np.mean(svm.margins(features).argmax(1) == labels) > 0.9


@pytest.mark.parametrize("counts", [[1, 1], [1, 5], [2, 2, 2], [1, 2, 30]])
def test_few_vectors(rng, counts):
    features, labels = clusters(rng, counts, distance=30)
    features[:, 4] = 7
    svm = fit(features, labels, rng, whiten=None)
    assert svm.log_likelihoods(features).argmax(1).tolist() == labels.tolist()


def test_more_classes_than_are_tuned_on(rng):
    labels = np.repeat(np.arange(20), 8)
    centers = 8 * rng.standard_normal((20, 5))
    svm = fit(centers[labels] + rng.standard_normal((160, 5)), labels, rng)
    scores = svm.log_likelihoods(centers)
    assert scores.argmax(1).tolist() == list(range(20))
    assert np.exp(scores.max(1)).mean() > 0.9


def test_folds_keep_sessions_whole_or_follow_time():
    labels = np.repeat([0, 1, 2], [4, 6, 1])
    sessions = np.array([*"abab", *"cccccc", "d"])
    time_s = np.array([0, 1, 2, 3, 5, 0, 4, 1, 3, 2, 0.0])
    folds = tuning_folds(labels, sessions=sessions, time_s=time_s)
    assert folds.tolist() == [0, 1, 0, 1, 2, 0, 2, 0, 1, 1, -1]


def test_bad_settings_are_refused(rng):
    with pytest.raises(RfprintError, match="two or more"):
        fit(*clusters(rng, [5], distance=1), rng)
    with pytest.raises(RfprintError, match="gamma"):
        fit(*clusters(rng, [5, 5], distance=1), rng, gamma=-1)
