"""The WiSig data set: a pickled dict of ``data[transmitter][receiver][day][equalised]``."""

import itertools
import math
from pathlib import Path
from typing import Any

import numpy as np

from rfprint.bursts import Bursts
from rfprint.io import safe_pickle
from rfprint.io.guards import require_loadable, require_within
from rfprint.io.options import Options
from rfprint.io.sample_types import from_pairs
from rfprint.io.tables import make_table
from rfprint.support.errors import RfprintError

DESCRIPTION = "a WiSig pickle"

_SAMPLE_RATE = 25e6
_CENTER_FREQUENCY = 2.462e9  # channel 11
_AXES = {"device": "tx_list", "receiver": "rx_list", "session": "capture_date_list"}
_FORMS = {"raw": 0, "equalized": 1, "equalised": 1}
_MAX_GROUPS = 10**6


def recognizes(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(2**16)
        file.seek(max(path.stat().st_size - 2**16, 0))
        return b"tx_list" in head + file.read()


def open_file(path: Path, options: Options) -> Bursts:
    content = safe_pickle.load(path)
    keys = (*_AXES.values(), "equalized_list", "data")
    if not isinstance(content, dict) or not all(key in content for key in keys):
        raise RfprintError(
            f"{path}: is not a WiSig file, the only kind of pickle that is read; "
            f"save the bursts as an .npz table"
        )
    names = {column: _names(content[key]) for column, key in _AXES.items()}
    sizes = [len(values) for values in names.values()]
    require_within(path, "groups of bursts", math.prod(sizes), _MAX_GROUPS, "split it")
    form = _form(path, [int(flag) for flag in _names(content["equalized_list"])], options.variable)
    groups = list(itertools.product(*map(range, sizes)))
    parts = [_bursts(content["data"][tx][rx][day][form]) for tx, rx, day in groups]
    require_loadable(path, sum(4 * part.size for part in parts))
    filled = [from_pairs(part) for part in parts if part.size]
    owners = np.repeat(groups, [len(part) if part.size else 0 for part in parts], axis=0)
    labels = {column: np.array(names[column])[owners[:, axis]] for axis, column in enumerate(names)}
    rows = np.concatenate(filled) if filled else np.empty((0, 0))
    return make_table(
        path,
        rows,
        signal="wifi",
        sample_rate=_SAMPLE_RATE,
        center_frequency=_CENTER_FREQUENCY,
        **labels,
    )


def _names(values: Any) -> list[Any]:
    if isinstance(values, list | tuple):
        return [safe_pickle.as_array(value).item() for value in values]
    return list(safe_pickle.as_array(values).tolist())


def _bursts(value: Any) -> Any:
    part = np.empty(0) if value == [] else safe_pickle.as_array(value)
    if part.size and (part.ndim != 3 or part.shape[2] != 2 or part.dtype.kind != "f"):
        raise ValueError(f"bursts of shape {part.shape} are not (n, samples, 2) floats")
    return part


def _form(path: Path, flags: list[int], wanted: str | None) -> int:
    """The raw form where there is one: the two hold the same bursts, and must not be mixed."""
    flag = min(flags) if wanted is None else _FORMS.get(wanted.lower(), -1)
    if flag not in flags:
        held = " or ".join(name for name in ("raw", "equalized") if _FORMS[name] in flags)
        raise RfprintError(f"{path}: has no form {wanted!r}; give --variable {held}")
    return flags.index(flag)
