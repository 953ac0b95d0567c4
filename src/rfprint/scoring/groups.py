"""Statistics of rows that are numbered by group, from 0 with no gaps."""

import numpy as np

from rfprint.support.arrays import Array

MEDIAN_SQUARE = 0.455  # of a standard normal deviate


def group_sums(rows: Array, groups: Array) -> Array:
    """Column sums within each group: (groups, columns)."""
    return np.stack([np.bincount(groups, column) for column in rows.T], axis=1)


def group_medians(rows: Array, groups: Array) -> Array:
    """Column medians within each group, leaving NaN out: (groups, columns)."""
    counts = np.bincount(groups)
    firsts = (np.cumsum(counts) - counts)[:, None]
    known = group_sums(~np.isnan(rows), groups).astype(np.int64)
    ordered = np.stack([column[np.lexsort((column, groups))] for column in rows.T], axis=1)
    lower = np.take_along_axis(ordered, firsts + np.maximum(known - 1, 0) // 2, axis=0)
    upper = np.take_along_axis(ordered, firsts + known // 2, axis=0)
    medians: Array = (lower + upper) / 2
    return medians


def ranks_within(groups: Array) -> Array:
    """How many earlier rows share each row's group."""
    order = np.argsort(groups, kind="stable")
    ranks = np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks


def number_pairs(first: Array, second: Array) -> tuple[list[tuple[str, str]], Array]:
    """The distinct pairs of two columns of names, and each row's index among them."""
    numbers: dict[tuple[str, str], int] = {}
    groups = [numbers.setdefault(pair, len(numbers)) for pair in zip(first, second, strict=True)]
    return list(numbers), np.array(groups, np.int64)
