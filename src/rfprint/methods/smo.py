"""A two-class SVM by sequential minimal optimisation, choosing pairs and stopping as LIBSVM does.

Tuning solves a thousand small problems, on which scikit-learn's checks outlast the solving.
"""

import numpy as np

from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

_TOLERANCE = 1e-3  # of a margin
_MOST_STEPS = 10_000_000
_LEAST_CURVATURE = 1e-12  # for two vectors that are the same


@kernel
def solve_dual(gram: Array, inside: Array, penalties: Array) -> tuple[Array, float]:
    """The weights and bias whose margins, ``gram @ weights + bias``, are positive ``inside``.

    ``gram`` is a kernel matrix with ones on its diagonal, and ``penalties`` is each vector's C.
    """
    count = len(inside)
    low, high = np.where(inside, 0.0, -penalties), np.where(inside, penalties, 0.0)
    weights = np.zeros(count)
    wanted = np.where(inside, 1.0, -1.0)  # the bias that would put each vector on its margin
    for _ in range(_MOST_STEPS):
        rising, most = 0, -np.inf
        for at in range(count):
            if (wanted[at] if weights[at] < high[at] else -np.inf) >= most:
                rising, most = at, wanted[at] if weights[at] < high[at] else -np.inf
        falling, least, best, step = 0, np.inf, 0.0, 0.0
        for at in range(count):
            if weights[at] > low[at]:
                least, gap = min(least, wanted[at]), most - wanted[at]
                move = gap / max(2 - 2 * gram[rising, at], _LEAST_CURVATURE)
                if gap > 0 and gap * move >= best:
                    falling, best, step = at, gap * move, move
        if most - least < _TOLERANCE:
            break
        up, down = high[rising] - weights[rising], weights[falling] - low[falling]
        step = min(step, up, down)
        weights[rising] = high[rising] if step == up else weights[rising] + step
        weights[falling] = low[falling] if step == down else weights[falling] - step
        for at in range(count):
            wanted[at] -= step * (gram[rising, at] - gram[falling, at])
    free = (weights > low) & (weights < high)
    return weights, wanted[free].mean() if free.any() else (most + least) / 2
