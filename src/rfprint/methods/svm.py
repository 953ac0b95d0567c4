"""A one-against-rest RBF support vector machine that tunes and calibrates itself.

scikit-learn solves for the support vectors. What is kept is arrays, and scoring needs only NumPy.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.special import log_softmax

from rfprint.methods.discriminants import class_means, inverse_root
from rfprint.methods.folds import subsample, tuning_sample
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError
from rfprint.support.progress import log, track
from rfprint.support.threads import map_batches

MAX_TRAINING = 20_000  # vectors; the solver's time grows as their square
_MAX_TUNING = 1200
_LEAST_CALIBRATION = 9  # vectors a class: three in each fold
# Up to this many vectors the whole kernel matrix is held, in as much memory as the solver's own
# cache takes. Beyond, the solver works it out for each class, several times more slowly.
_MAX_KERNEL = 5000
# The search's grid. Gamma is in units of one over the number of features.
_PENALTIES = (0.1, 1.0, 10.0, 100.0, 1000.0)
_GAMMAS = (1 / 256, 1 / 64, 1 / 16, 1 / 4, 1.0, 4.0, 16.0)
_WORTH_A_STEP = 0.98  # of the loss; a smaller gain is within its noise
_SHARPNESS = np.geomspace(0.05, 50, 61)


@dataclass(frozen=True, eq=False)
class Svm:
    """A fitted machine. ``vars(svm)`` holds only arrays and numbers, and rebuilds it."""

    mean: Array
    scale: Array
    whitening: Array | None  # (features, features): applied to standardised vectors
    support: Array  # (vectors, features), after any whitening
    weights: Array  # (vectors, classes)
    bias: Array
    gamma: float
    penalty: float  # C
    sharpness: float  # turns margins into natural-log units
    validation_accuracy: float | None
    validation_loss: float

    def standardize(self, features: Array) -> Array:
        standard: Array = (features - self.mean) / self.scale
        return standard

    def margins(self, features: Array) -> Array:
        """Each class's machine's output: (vectors, classes)."""
        margins = np.empty((len(features), len(self.bias)))
        step = max(1, 2**20 // len(self.support))
        for first in range(0, len(features), step):
            points = _whiten(self.standardize(features[first : first + step]), self.whitening)
            kernel = np.exp(-self.gamma * _squared_distances(points, self.support))
            margins[first : first + step] = kernel @ self.weights + self.bias
        return margins

    def log_likelihoods(self, features: Array) -> Array:
        """Calibrated on held-out vectors with equal priors, so they add over a pool."""
        scores: Array = log_softmax(self.sharpness * self.margins(features), 1)
        return scores


def fit_svm(
    features: Array,
    labels: Array,
    *,
    folds: Array,
    rng: np.random.Generator,
    penalty: float | None = None,
    gamma: float | None = None,
    whiten: bool | None = False,
) -> Svm:
    """Fit (vectors, features) to labels 0, 1, ..., holding out each of ``folds`` in turn to tune.

    ``whiten`` measures distance against the scatter within classes. It, ``penalty`` and
    ``gamma`` are searched for when None.
    """
    if labels.max() < 1:
        raise RfprintError("an SVM needs two or more classes")
    for name, value in (("penalty", penalty), ("gamma", gamma)):
        if value is not None and not 0 < value <= 1e6:
            raise RfprintError(f"{name} must be a number above 0 and up to 1e6, not {value!r}")
    mean, scale = features.mean(0), features.std(0)
    scale[scale <= 1e-9 * np.abs(mean) + 1e-12] = 1
    if len(labels) > MAX_TRAINING:
        log.info("The SVM learns from %d of the %d bursts", MAX_TRAINING, len(labels))
    kept = subsample(labels, MAX_TRAINING, rng)
    standard, labels, folds = (features[kept] - mean) / scale, labels[kept], folds[kept]

    penalties = _PENALTIES if penalty is None else (float(penalty),)
    gammas = tuple(g / len(mean) for g in _GAMMAS) if gamma is None else (float(gamma),)
    with track("Tuning the SVM", None):
        few, renumbered = tuning_sample(labels, _MAX_TUNING, rng)
        best = min(
            _search(standard[few], renumbered, folds[few], penalties, gammas, whitened)
            for whitened in ((False, True) if whiten is None else (bool(whiten),))
        )
        if renumbered.max() < labels.max():  # calibration needs every class
            few = subsample(labels, max(_MAX_TUNING, _LEAST_CALIBRATION * (labels.max() + 1)), rng)
            settings = (best.penalty,), (best.gamma,), best.whitened
            best = _search(standard[few], labels[few], folds[few], *settings)
    whitening = _whitening(standard, labels) if best.whitened else None
    points = _whiten(standard, whitening)
    with track("Fitting the SVM", None):
        if len(points) <= _MAX_KERNEL:
            kernel = _squared_distances(points, points)
            np.exp(np.multiply(kernel, -best.gamma, out=kernel), out=kernel)
            weights, bias = _solve(kernel, labels, C=best.penalty, kernel="precomputed")
        else:
            weights, bias = _solve(points, labels, C=best.penalty, gamma=best.gamma)
    used = weights.any(1)
    return Svm(
        mean, scale, whitening, points[used], weights[used], bias,
        best.gamma, best.penalty, best.sharpness, best.accuracy, best.loss,
    )  # fmt: skip


@dataclass(frozen=True, order=True)
class _Trial:
    loss: float
    whitened: bool
    penalty: float
    gamma: float
    sharpness: float
    accuracy: float | None


def _search(
    standard: Array,
    labels: Array,
    folds: Array,
    penalties: tuple[float, ...],
    gammas: tuple[float, ...],
    whitened: bool,
) -> _Trial:
    """Walk the grid from its middle to where the held-out vectors' log loss is least."""
    splits = []
    for fold in np.unique(folds[folds >= 0]):
        learned = folds != fold
        if len(np.unique(labels[learned])) == labels.max() + 1:
            whitening = _whitening(standard[learned], labels[learned]) if whitened else None
            points = _whiten(standard, whitening)
            splits.append((learned, _squared_distances(points, points[learned])))
    place = len(penalties) // 2, len(gammas) // 2
    if not splits:
        return _Trial(0, whitened, penalties[place[0]], gammas[place[1]], 1.0, None)
    truth = np.concatenate([labels[~learned] for learned, _ in splits])

    @cache
    def trial(place: tuple[int, int]) -> _Trial:
        penalty, gamma = penalties[place[0]], gammas[place[1]]
        margins = []
        for learned, distances in splits:
            kernel = np.exp(-gamma * distances)
            weights, bias = _solve(
                kernel[learned], labels[learned], C=penalty, kernel="precomputed"
            )
            margins.append(kernel[~learned] @ weights + bias)
        held_out = np.concatenate(margins)
        loss, sharpness = _calibrate(held_out, truth)
        accuracy = float(np.mean(held_out.argmax(1) == truth))
        return _Trial(loss, whitened, penalty, gamma, sharpness, accuracy)

    while True:
        # Good settings lie along a ridge on which the penalty rises as gamma falls.
        steps = (0, 1), (0, -1), (1, 0), (-1, 0), (1, -1), (-1, 1)
        nearby = [(place[0] + down, place[1] + across) for down, across in steps]
        for other in nearby:
            inside = 0 <= other[0] < len(penalties) and 0 <= other[1] < len(gammas)
            if inside and trial(other).loss < _WORTH_A_STEP * trial(place).loss:
                place = other
                break
        else:
            return trial(place)


def _solve(inputs: Array, labels: Array, **settings: Any) -> tuple[Array, Array]:
    """Each class against the rest, all classes weighing alike: weights and biases."""
    from sklearn import config_context
    from sklearn.svm import SVC

    classes = labels.max() + 1
    weights, bias = np.zeros((len(labels), classes)), np.zeros(classes)
    balance = _balance(labels)

    def work(part: slice) -> None:
        with config_context(assume_finite=True, skip_parameter_validation=True):
            machine = SVC(random_state=0, **settings).fit(inputs, labels == part.start, balance)
        weights[machine.support_, part.start] = machine.dual_coef_[0]
        bias[part.start] = machine.intercept_[0]

    map_batches(work, 1 if classes == 2 else classes, batch=1)
    if classes == 2:
        weights[:, 1], bias[1] = -weights[:, 0], -bias[0]
    return weights, bias


def _calibrate(margins: Array, labels: Array) -> tuple[float, float]:
    """The least log loss over sharpnesses, and that sharpness.

    As in Platt's scaling, the targets allow for errors too rare to have been seen.
    """
    count, classes = margins.shape
    doubt = 1 / (count + 2)
    target = np.where(labels[:, None] == np.arange(classes), 1 - doubt, doubt / (classes - 1))
    target *= _balance(labels)[:, None] / count
    losses = [-np.sum(target * log_softmax(sharpness * margins, 1)) for sharpness in _SHARPNESS]
    return float(min(losses)), float(_SHARPNESS[np.argmin(losses)])


def _whiten(standard: Array, whitening: Array | None) -> Array:
    return standard if whitening is None else standard @ whitening


def _whitening(standard: Array, labels: Array) -> Array:
    """The inverse root of the shrunk scatter within classes, at a like scale."""
    from sklearn.covariance import ledoit_wolf_shrinkage

    residuals = standard - class_means(standard, labels)[labels]
    # Each feature is first set against its own scatter, which few vectors are enough to show.
    spread = np.sqrt(np.mean(residuals**2, 0) + 1e-3)
    residuals /= spread
    shrinkage = np.clip(ledoit_wolf_shrinkage(residuals, assume_centered=True), 1e-3, 1)
    scatter = (1 - shrinkage) * residuals.T @ residuals / len(labels)
    root = inverse_root(scatter, ridge=shrinkage) / spread[:, None]
    scaled: Array = root / np.sqrt(np.mean((standard @ root) ** 2) + 1e-12)
    return scaled


def _balance(labels: Array) -> Array:
    weights: Array = 1 / np.bincount(labels)[labels]
    weights /= weights.mean()
    return weights


def _squared_distances(points: Array, others: Array) -> Array:
    distances: Array = -2 * points @ others.T
    distances += (points**2).sum(1)[:, None]
    distances += (others**2).sum(1)
    np.maximum(distances, 0, out=distances)
    return distances
