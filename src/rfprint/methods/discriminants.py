"""Linear discriminant analysis: distances set against the scatter within devices."""

import numpy as np

from rfprint.support.arrays import Array, group_members

_LEAST_RIDGE = 0.02  # of the mean variance; features that copy each other have none of their own
# A stranger can differ where no known devices do, so the main axes of the scatter within
# devices count a little too.
_WITHIN_WEIGHT = 0.1


def class_means(vectors: Array, labels: Array) -> Array:
    """The mean vector of each of the classes 0, 1, ...: (classes, features)."""
    return np.array([vectors[own].mean(0) for own in group_members(labels)])


def inverse_root(covariance: Array, *, ridge: float = 0.0) -> Array:
    """The whitening matrix W, for which ``W.T @ (covariance + ridge I) @ W = I``."""
    variances, axes = np.linalg.eigh(covariance)
    root: Array = axes / np.sqrt(np.maximum(variances, 0) + ridge)
    return root


def discriminant_axes(standard: Array, labels: Array) -> Array:
    """Fisher's axes of standardised vectors, the one that best parts the classes first.

    They solve ``between a = λ (within + ridge I) a``, and have about unit scatter within a class.
    The ridge grows with the features per vector, as the estimate of ``within`` worsens.
    """
    means = class_means(standard, labels)
    residuals = standard - means[labels]
    within = residuals.T @ residuals / len(residuals)
    ridge = (np.trace(within) / len(within) + 1e-6) * (_LEAST_RIDGE + len(within) / len(residuals))
    whitening = inverse_root(within, ridge=ridge)
    between = means.T @ means / len(means) + _WITHIN_WEIGHT * within
    axes: Array = whitening @ np.linalg.eigh(whitening.T @ between @ whitening)[1][:, ::-1]
    return axes
