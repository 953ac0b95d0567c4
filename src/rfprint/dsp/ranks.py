"""Order statistics of short arrays: NumPy's are slow to call, and Numba's slow to compile."""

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
