"""A one-against-rest RBF support vector machine that tunes and calibrates itself.

What is kept is arrays, and scoring needs only NumPy.
"""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import log_softmax

from rfprint.methods.discriminants import class_means, inverse_root
from rfprint.methods.folds import subsample, tuning_sample
from rfprint.methods.smo import solve_dual
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError
from rfprint.support.progress import log, track
from rfprint.support.threads import map_batches

MAX_TRAINING = 20_000  # vectors; the solver's time grows as their square
_MAX_TUNING = 1200
_LEAST_CALIBRATION = 9  # vectors a class: three in each fold
# Up to this many vectors the whole kernel matrix is held, in as much memory as LIBSVM's own
# cache takes. Beyond, LIBSVM works it out for each class, several times more slowly.
_MAX_KERNEL = 5000
_THREAD_VECTORS = 1000  # over all classes; fewer are solved before a thread has started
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
            weights, bias = _solve(kernel, labels, best.penalty)
        else:
            weights, bias = _solve(points, labels, best.penalty, gamma=best.gamma)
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
            weights, bias = _solve(kernel[learned], labels[learned], penalty)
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


def _solve(
    inputs: Array, labels: Array, penalty: float, *, gamma: float | None = None
) -> tuple[Array, Array]:
    """Each class against the rest, all classes weighing alike: weights and biases.

    ``inputs`` is the kernel matrix or, with ``gamma``, the points themselves.
    """
    classes = labels.max() + 1
    weights, bias = np.zeros((len(labels), classes)), np.zeros(classes)
    balance = _balance(labels)

    def work(part: slice) -> None:
        for own in range(part.start, part.stop):
            if gamma is None:
                weights[:, own], bias[own] = solve_dual(inputs, labels == own, penalty * balance)
            else:
                from sklearn.svm import SVC

                machine = SVC(C=penalty, gamma=gamma).fit(inputs, labels == own, balance)
                weights[machine.support_, own] = machine.dual_coef_[0]
                bias[own] = machine.intercept_[0]

    map_batches(work, 1 if classes == 2 else classes, batch=-(-_THREAD_VECTORS // len(labels)))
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
    below_best = margins - margins.max(1, keepdims=True)
    shares, shortfall = target.sum(1), -np.vdot(target, below_best)

    @cache
    def loss(at: int) -> float:
        totals = np.exp(_SHARPNESS[at] * below_best).sum(1)
        return float(_SHARPNESS[at] * shortfall + shares @ np.log(totals))

    # The loss is convex, so its least is where it first stops falling.
    best = bisect_left(range(len(_SHARPNESS) - 1), True, key=lambda at: loss(at + 1) >= loss(at))
    return loss(best), float(_SHARPNESS[best])


def _whiten(standard: Array, whitening: Array | None) -> Array:
    return standard if whitening is None else standard @ whitening


def _whitening(standard: Array, labels: Array) -> Array:
    """The inverse root of the shrunk scatter within classes, at a like scale."""
    residuals = standard - class_means(standard, labels)[labels]
    # Each feature is first set against its own scatter, which few vectors are enough to show.
    spread = np.sqrt(np.mean(residuals**2, 0) + 1e-3)
    residuals /= spread
    shrinkage = np.clip(_shrinkage(residuals), 1e-3, 1)
    root = inverse_root(np.sqrt((1 - shrinkage) / len(labels)) * residuals, ridge=shrinkage)
    root /= spread[:, None]
    scaled: Array = root / np.sqrt(np.mean((standard @ root) ** 2) + 1e-12)
    return scaled


def _shrinkage(residuals: Array) -> float:
    """Ledoit and Wolf's: the scatter's own error, over its distance from a round one."""
    count, features = residuals.shape
    # Both have the scatter's eigenvalues, so the smaller serves.
    products = (residuals @ residuals.T if count < features else residuals.T @ residuals) / count
    squares = np.vdot(products, products)
    error = (np.mean((residuals**2).sum(1) ** 2) - squares) / count
    distance = squares - np.trace(products) ** 2 / features
    return float(min(error / distance, 1)) if distance > 0 else 0.0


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
