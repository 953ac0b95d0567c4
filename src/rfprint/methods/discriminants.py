"""Linear discriminant analysis: distances set against the scatter within devices."""

import numpy as np

from rfprint.support.arrays import Array, group_members

_LEAST_RIDGE = 0.02  # of the mean variance; features that copy each other have none of their own
# A stranger can differ where no known devices do, so the main axes of the scatter within
# devices count a little too.
_WITHIN_WEIGHT = 0.1
MOST_AXES = 16  # that a model keeps


def class_means(vectors: Array, labels: Array) -> Array:
    """The mean vector of each of the classes 0, 1, ...: (classes, features)."""
    return np.array([vectors[own].mean(0) for own in group_members(labels)])


def inverse_root(rows: Array, *, ridge: float) -> Array:
    """A whitening matrix W, for which ``W.T @ (rows.T @ rows + ridge I) @ W = I``."""
    if len(rows) >= rows.shape[1]:
        variances, axes = np.linalg.eigh(rows.T @ rows)
        root: Array = axes / np.sqrt(np.maximum(variances, 0) + ridge)
    else:  # beyond the span of so few rows there is only the ridge
        _, sizes, axes = np.linalg.svd(rows, full_matrices=False)
        root = axes.T * ((sizes**2 + ridge) ** -0.5 - ridge**-0.5) @ axes
        root[np.diag_indices_from(root)] += ridge**-0.5
    return root


def discriminant_axes(standard: Array, labels: Array) -> Array:
    """Fisher's axes of standardised vectors, the one that best parts the classes first.

    They solve ``between a = λ (within + ridge I) a``, and have about unit scatter within a class.
    The ridge grows with the features per vector, as the estimate of ``within`` worsens.
    Axes beyond the span of the vectors may be left out, once there are enough.
    """
    means, (count, features) = class_means(standard, labels), standard.shape
    residuals = (standard - means[labels]) / np.sqrt(count)
    ridge = (np.sum(residuals**2) / features + 1e-6) * (_LEAST_RIDGE + features / count)
    whitening = inverse_root(residuals, ridge=ridge)
    # The squares of these rows sum to the scatter between classes and a share of that within.
    rows = np.r_[means / np.sqrt(len(means)), np.sqrt(_WITHIN_WEIGHT) * residuals] @ whitening
    if MOST_AXES <= len(rows) < features:
        best_first = np.linalg.svd(rows, full_matrices=False)[2].T
    else:
        best_first = np.linalg.eigh(rows.T @ rows)[1][:, ::-1]
    axes: Array = whitening @ best_first
    return axes
