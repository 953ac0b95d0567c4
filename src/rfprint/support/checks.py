"""Refusing settings and arrays that are out of range or of the wrong kind."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError


def require_between(name: str, value: Any, low: float, high: float) -> None:
    if not isinstance(value, Real) or not low <= float(value) <= high:
        raise RfprintError(f"{name} is {value!r}; give a number from {low:g} to {high:g}")


def whole_number(name: str, value: Any, low: float, high: float = math.inf) -> int:
    if not isinstance(value, Integral) or not low <= int(value) <= high:
        span = f"from {low} to {high}" if high < math.inf else f"of {low} or more"
        raise RfprintError(f"{name} is {value!r}; give a whole number {span}")
    return int(value)


def as_rows(samples: Array, *, shortest: int = 1) -> Array:
    """A (..., samples) array as (bursts, samples), once it is seen to hold finite numbers."""
    try:
        values = np.asarray(samples)
    except ValueError as error:
        raise RfprintError(
            "bursts of different lengths are not an array; pass each alone"
        ) from error
    if values.dtype.kind != "c" and 2 in values.shape[1:][-2:]:
        raise RfprintError(
            f"a real array of shape {values.shape} seems to hold I and Q apart; "
            "give complex samples, such as x[..., 0] + 1j * x[..., 1]"
        )
    if values.dtype.kind not in "iufc" or values.ndim == 0 or values.shape[-1] < shortest:
        raise RfprintError(
            f"expected numbers of shape (..., samples) with {shortest} or more samples, "
            f"not {values.dtype} of shape {values.shape}"
        )
    rows = np.ascontiguousarray(values.reshape(-1, values.shape[-1]))
    if not np.isfinite(rows.sum(dtype=np.complex128)):
        raise RfprintError("some samples are NaN or infinite; remove those bursts")
    return rows
