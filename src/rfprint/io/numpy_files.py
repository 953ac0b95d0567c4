"""NumPy's ``.npy`` and ``.npz``. Pickled objects in them are never loaded."""

import math
from functools import partial
from pathlib import Path

import numpy as np

from rfprint.bursts import Bursts
from rfprint.io import arrays
from rfprint.io.archives import open_archive
from rfprint.io.capture import Capture
from rfprint.io.guards import excerpt, require_loadable
from rfprint.io.options import Options
from rfprint.io.storage import Extent
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError

DESCRIPTION = "a NumPy file"


def open_file(path: Path, options: Options) -> Capture | Bursts:
    if path.suffix.lower() == ".npy":
        array = _unread(path, "its array", Extent.after(path.absolute()))
        return arrays.interpret(path, "npy", {"": array}, options)
    with open_archive(path) as members:
        require_loadable(path, sum(member.size for member in members.values()))
        variables = {
            str(name.with_suffix("")): _unread(path, repr(excerpt(name.stem)), member.extent())
            for name, member in members.items()
            if name.suffix == ".npy"
        }
    return arrays.interpret(path, "npz", variables, options)


def _unread(path: Path, name: str, npy: Extent) -> arrays.Unread:
    with npy.path.open("rb") as file:
        if np.lib.format.read_magic(file) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(file)
        if dtype.hasobject:
            raise RfprintError(
                f"{path}: {name} holds pickled objects, which could run code; "
                f"save plain arrays, and text with .astype(str)"
            )
        if math.prod(shape) * max(dtype.itemsize, 1) > npy.size - file.tell():
            raise RfprintError(
                f"{path}: is truncated: {name} ends before its {shape} values; copy it again"
            )
    return arrays.Unread(shape, dtype, partial(_read, npy))


def _read(npy: Extent, index: arrays.Index) -> Array:
    """Mapped anew for each read, so that its pages do not pile up in memory."""
    return np.array(np.load(npy.path, mmap_mode="r")[index])
