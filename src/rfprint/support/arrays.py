"""Small things for NumPy arrays."""

from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# Docstrings give shapes and element types.
Array: TypeAlias = NDArray[Any]


def commonest(column: Array) -> float | None:
    """The commonest finite value, if there is any."""
    values, counts = np.unique(column[np.isfinite(column)], return_counts=True)
    return float(values[counts.argmax()]) if len(values) else None


def group_members(groups: Array, order: Array | None = None) -> list[Array]:
    """The indices in each of groups numbered from 0, keeping ``order`` within it."""
    order = np.arange(len(groups)) if order is None else order
    ordered, ends = order[np.argsort(groups[order], kind="stable")], np.bincount(groups).cumsum()
    return [ordered[first:last] for first, last in pairwise([0, *ends.tolist()])]


def split_by(keys: Array) -> list[Array]:
    """The indices that share each value, in order of the values."""
    return group_members(np.unique(keys, return_inverse=True)[1]) if len(keys) else []


def numbered_in_order(keys: Array) -> Array:
    """Each key's number, counting from 0 in the order in which they first appear."""
    _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[numbers]
