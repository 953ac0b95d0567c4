"""HDF5 files: rfprint's burst files, the LoRa_RFFI data set, and anyone's plain arrays."""

from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from rfprint.bursts import Bursts
from rfprint.io import arrays, burst_files
from rfprint.io.capture import Capture
from rfprint.io.guards import MAX_ENTRIES, MAX_NESTING, require_loadable, require_within
from rfprint.io.options import Options
from rfprint.io.sample_types import from_pairs
from rfprint.io.tables import make_table
from rfprint.support.arrays import Array

DESCRIPTION = "an HDF5 file"

_LORA_RFFI_RATE = 1e6
_LORA_RFFI_ROW_VALUES = 16384


def open_file(path: Path, options: Options) -> Capture | Bursts:
    with h5py.File(path, "r") as file:
        found = datasets(path, file)
        if burst_files.VERSION_ATTRIBUTE in file.attrs:
            return burst_files.read_bursts(path, file.attrs, found)
        variables: dict[str, Any] = _attributes(file, "")
        for name, stored in found.items():
            dotted = name.replace("/", ".")
            scope = dotted[: dotted.rfind(".") + 1]
            variables |= _attributes(stored.parent, scope) | _attributes(stored, f"{dotted}.")
            variables[dotted] = unread(path, stored)
        if options.variable is None and _is_lora_rffi(variables):
            return _lora_rffi(path, found["data"], found["label"])
    return arrays.interpret(path, "hdf5", variables, options)


def datasets(path: Path, file: Any, *, skipping: tuple[str, ...] = ()) -> dict[str, Any]:
    """Every data set by its path, but for those in other files or under a skipped prefix."""
    found: dict[str, Any] = {}

    def visit(name: str, node: Any) -> None:
        require_within(path, "nested levels", name.count("/"), MAX_NESTING, "flatten it")
        if (
            isinstance(node, h5py.Dataset)
            and node.shape is not None
            and not name.startswith(skipping)
        ):
            require_within(path, "or more arrays", len(found), MAX_ENTRIES, "save fewer")
            if not (node.external or node.is_virtual):
                found[name] = node
                if node.id.get_storage_size() < node.nbytes:  # compressed, or never written
                    require_loadable(path, node.nbytes)

    file.visititems(visit)  # it follows no soft or external link
    return found


def unread(path: Path, stored: Any, *, transposed: bool = False) -> arrays.Unread:
    """A data set that opens its file for each read, so that no handle stays open."""
    read = partial(_read, path.absolute(), stored.name, transposed)
    return arrays.Unread(stored.shape[::-1] if transposed else stored.shape, stored.dtype, read)


def _read(path: Path, name: str, transposed: bool, index: arrays.Index) -> Array:
    with h5py.File(path, "r") as file:
        return np.asarray(file[name][index[::-1]].T if transposed else file[name][index])


def _attributes(node: Any, scope: str) -> dict[str, Array]:
    return {
        scope + key: np.asarray(node.attrs[key]) for key in node.attrs if arrays.is_setting(key)
    }


def _is_lora_rffi(variables: dict[str, Any]) -> bool:
    """Only its exact layout counts: real rows do not show how their I and Q are ordered."""
    data, label = variables.get("data"), variables.get("label")
    return (
        data is not None
        and label is not None
        and [name for name in variables if arrays.is_setting(name)] == ["label"]
        and data.dtype.kind == "f"
        and data.shape[1:] == (_LORA_RFFI_ROW_VALUES,)
        and label.shape == (1, data.shape[0])
    )


def _lora_rffi(path: Path, data: Any, label: Any) -> Bursts:
    """Each row holds all of I, then all of Q."""
    require_loadable(path, 4 * data.size)
    halves = data.astype(np.float32)[()].reshape(len(data), 2, -1)
    rows = from_pairs(halves.swapaxes(1, 2))
    return make_table(path, rows, sample_rate=_LORA_RFFI_RATE, device=label[()])
