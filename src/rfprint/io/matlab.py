"""MATLAB files: version 7.3 through h5py, and earlier ones through SciPy."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy.io.matlab import loadmat, matfile_version

from rfprint.bursts import Bursts
from rfprint.io import arrays
from rfprint.io.capture import Capture
from rfprint.io.guards import MAX_ENTRIES, require_loadable, require_within
from rfprint.io.hdf5 import datasets, unread
from rfprint.io.matlab_layout import check_layout
from rfprint.io.options import Options
from rfprint.support.arrays import Array

DESCRIPTION = "a MATLAB file"


def open_file(path: Path, options: Options) -> Capture | Bursts:
    with path.open("rb") as file:
        major, _ = matfile_version(file)
    variables = _hdf5_variables(path) if major == 2 else _binary_variables(path, major)
    return arrays.interpret(path, "matlab", variables, options)


def _binary_variables(path: Path, major: int) -> dict[str, Any]:
    require_loadable(path, path.stat().st_size)
    has_integers = major == 1 and check_layout(path)
    variables = _load(path, mat_dtype=False)
    if has_integers:
        # MATLAB packs whole doubles as integers, which must not be scaled as a converter's are.
        # SciPy gives the true classes only at the price of the imaginary parts.
        for name, typed in _load(path, mat_dtype=True).items():
            values = variables[name]
            if values.dtype.kind != "c":
                variables[name] = typed
            elif typed.dtype.kind in "iu":
                variables[name] = np.stack([values.real, values.imag], -1).astype(typed.dtype)
    return variables


def _load(path: Path, *, mat_dtype: bool) -> dict[str, Any]:
    variables: dict[str, Any] = {}
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        loaded = loadmat(file, mat_dtype=mat_dtype)
    for outer, value in loaded.items():
        for name, array in _flattened(outer, value) if not outer.startswith("__") else ():
            variables[name] = array
            require_within(path, "or more arrays", len(variables), MAX_ENTRIES, "save fewer")
    return variables


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    """Every plain array, named as ``struct.field`` or ``cell.2``. Like cells become one array."""
    if not isinstance(value, np.ndarray):
        return
    if value.dtype.names:
        for field in value.dtype.names:
            yield from _flattened(f"{name}.{field}", value[field])
    elif value.dtype != object:
        yield name, value
    elif value.size == 1:
        yield from _flattened(name, value.flat[0])
    else:
        cells = value.ravel(order="F")
        plain = all(isinstance(cell, np.ndarray) and not cell.dtype.hasobject for cell in cells)
        if plain and len({cell.shape for cell in cells}) == 1:
            yield name, np.stack(list(cells))
        else:
            for number, cell in enumerate(cells, 1):
                yield from _flattened(f"{name}.{number}", cell)


def _hdf5_variables(path: Path) -> dict[str, Any]:
    variables: dict[str, Any] = {}
    with h5py.File(path, "r") as file:
        for key, stored in datasets(path, file, skipping=("#",)).items():
            name, kind = key.replace("/", "."), np.bytes_(stored.attrs.get("MATLAB_class", b""))
            if kind == b"char" and arrays.is_setting(name):
                variables[name] = np.array(_strings(path, stored))
            elif kind == b"cell" and arrays.is_setting(name):
                require_loadable(path, stored.nbytes)
                cells = (_strings(path, file[cell]) for cell in stored[()].ravel())
                variables[name] = np.array([cell[0] for cell in cells])
            elif kind not in (b"char", b"logical") and "MATLAB_empty" not in stored.attrs:
                variables[name] = unread(path, stored, transposed=True)  # columns come first
    return variables


def _strings(path: Path, stored: Any) -> list[str]:
    require_loadable(path, stored.nbytes)
    rows = np.atleast_2d(stored[()].T).astype("<u2")
    return [row.tobytes().decode("utf-16-le", errors="replace") for row in rows]
