"""The model file: safetensors, with a JSON description and a checksum in its metadata."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from rfprint.model.schema import FORMAT_VERSION, migrated
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError
from rfprint.support.files import FileKind, PathLike, replacing

_MARK = "rfprint_model"
_ARRAY, _NAMES = "$array", "$names"
# The metadata's keys come in any order.
MODEL = FileKind.starting("a model", rb'.{8}\{"__metadata__":\{"(rfprint_model|state|sha256)"')


def is_model(path: PathLike) -> bool:
    """Whether a file begins as a model does, whatever its name."""
    return MODEL.holds(path)


def edition(path: PathLike) -> tuple[int, int] | None:
    """What changes each time that the file is written, or None if it is absent."""
    with suppress(OSError):
        status = Path(path).stat()
        return status.st_ino, status.st_mtime_ns
    return None


def write_state(state: dict[str, Any], path: PathLike) -> None:
    """Save arrays and JSON values, nested in dicts and lists, in one step."""
    tensors: dict[str, Array] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, Path):
            return str(value)
        if value.dtype.kind in "OU":
            return {_NAMES: value.tolist()}
        tensors[key := str(len(tensors))] = np.array(value, order="C")
        if value.dtype.kind == "c":
            tensors[key] = np.stack([value.real, value.imag], axis=-1)
        return {_ARRAY: key, "complex": value.dtype.kind == "c"}

    description = json.dumps(state, default=set_aside)
    metadata = {_MARK: str(FORMAT_VERSION), "state": description}
    content = save(tensors, metadata | {"sha256": _checksum(description, tensors)})
    with replacing(path, MODEL) as scratch:
        scratch.write_bytes(content)


def read_state(path: PathLike) -> Any:
    """Load what :func:`write_state` saved, in this version or an earlier one."""
    if not Path(path).is_file():
        raise RfprintError(f"{path}: no such model file; make one with 'rfprint train'")
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            version = int(metadata[_MARK])
            keys = file.keys() if version <= FORMAT_VERSION else []
            tensors = {key: file.get_tensor(key) for key in keys}
    except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise damaged(path) from error
    if version > FORMAT_VERSION:
        raise RfprintError(
            f"{path}: has model format {version}, newer than this rfprint's {FORMAT_VERSION}; "
            "upgrade rfprint"
        )
    if version < 1 or metadata.get("sha256") != _checksum(metadata.get("state", ""), tensors):
        raise damaged(path)

    def take_up(fields: dict[str, Any]) -> Any:
        if isinstance(fields.get(_NAMES), list):
            return np.array(fields[_NAMES], object)
        if fields.keys() == {_ARRAY, "complex"}:
            array = tensors[fields[_ARRAY]]
            return array[..., 0] + 1j * array[..., 1] if fields["complex"] else array
        return fields

    try:
        return migrated(json.loads(metadata["state"], object_hook=take_up), version)
    except (LookupError, TypeError, ValueError, RecursionError) as error:
        raise damaged(path) from error


def damaged(path: PathLike) -> RfprintError:
    return RfprintError(
        f"{path}: is damaged or is not an rfprint model; restore a copy or train it again"
    )


def _checksum(description: str, tensors: dict[str, Array]) -> str:
    digest = hashlib.sha256(description.encode())
    for key, tensor in sorted(tensors.items()):
        digest.update(f"{key} {tensor.dtype} {tensor.shape}".encode())
        digest.update(tensor.tobytes())
    return digest.hexdigest()
