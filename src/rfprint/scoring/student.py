"""Student's distribution, and a test over many features that each follow it."""

import numpy as np
from scipy.special import erfc, gammaincc

from rfprint.support.arrays import Array


def log_density(deviation: Array, variance: Array, dof: Array | float) -> Array:
    """Log density at ``deviation`` from the centre, for a squared scale of ``variance``."""
    # The ratio of gamma functions by its series, which is within 0.001 from 3 degrees up.
    constant = -0.5 * np.log(2 * np.pi * variance) - 0.25 / dof
    density: Array = constant - (dof + 1) / 2 * np.log1p(deviation**2 / (variance * dof))
    return density


def normal_squared(deviation: Array, variance: Array, dof: Array | float) -> Array:
    """The square of the normal deviate that is as rare (after Wallace, 1959)."""
    squared: Array = (dof - 0.5) * np.log1p(deviation**2 / (variance * dof))
    return squared


def tail_probability(squares: Array, weights: Array) -> Array:
    """How often a weighted sum of squared normal deviates is this large, over the last axis.

    It is a chi-square with the sum's first three moments. No weight at all gives 1.
    """
    first, second, third = ((weights**power).sum(-1) for power in (1, 2, 3))
    second, third = np.maximum(second, 1e-60), np.maximum(third, 1e-90)
    dof = second**3 / third**2
    matched = ((weights * squares).sum(-1) - first) * second / third + dof
    return np.where(first > 0, gammaincc(dof / 2, np.maximum(matched, 0) / 2), 1.0)


def misfit_probability(squares: Array, weights: Array) -> Array:
    """How often features fit this badly: all somewhat, or one that the rest would dilute."""
    shares = weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300)
    singly = (erfc(np.sqrt(squares / 2)) / np.maximum(shares, 1e-300)).min(-1)
    least = np.minimum(tail_probability(squares, weights), singly)
    # Of one feature the two tests are the same; of many they fail together half the time.
    rare: Array = np.minimum(least * (3 - (shares**2).sum(-1)) / 2, 1)
    return rare
