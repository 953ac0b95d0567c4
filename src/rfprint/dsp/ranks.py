"""Order statistics of short arrays: NumPy's are slow to call, and Numba's slow to compile."""

import numpy as np

from rfprint.support.arrays import Array
from rfprint.support.jit import kernel


def middle(values: Array) -> float:
    """The upper median."""
    values = values.copy()
    values.partition(len(values) // 2)
    return float(values[len(values) // 2])


@kernel
def ranked(values: Array, rank: int) -> float:
    """The value that sorting would put at ``rank``, by Hoare's selection. It reorders them."""
    low, high = 0, len(values) - 1
    while low < high:
        pivot, left, right = values[rank], low, high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while pivot < values[right]:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        low, high = left if right < rank else low, right if rank < left else high
    return float(values[rank])


@kernel
def median(values: Array) -> float:
    """It reorders the values."""
    return (ranked(values, (len(values) - 1) // 2) + ranked(values, len(values) // 2)) / 2


@kernel
def inliers(values: Array, least: float) -> Array:
    """A mask of the values within four robust standard deviations, or ``least``, of the middle."""
    errors, mask = values.copy(), np.empty(len(values), np.bool_)
    center = ranked(errors, len(errors) // 2)
    for index in range(len(values)):
        errors[index] = abs(values[index] - center)
    reach = max(6 * ranked(errors, len(errors) // 2), least)
    for index in range(len(values)):
        mask[index] = abs(values[index] - center) <= reach
    return mask


@kernel
def robust_mean(values: Array) -> tuple[float, float]:
    """The mean of three or more measurements less their outliers, and its variance."""
    kept, count, total, squares = inliers(values, 0.0), 0, 0.0, 0.0
    for index in range(len(values)):
        count, total = count + kept[index], total + (values[index] if kept[index] else 0)
    for index in range(len(values)):
        squares += (values[index] - total / count) ** 2 if kept[index] else 0
    return total / count, squares / (count * (count - 1))
