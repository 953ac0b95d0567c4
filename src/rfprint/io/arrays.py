"""Finding the samples among a file's named arrays, whichever library read them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from rfprint.bursts import Bursts
from rfprint.io.capture import Capture, Segment
from rfprint.io.guards import excerpt, require_loadable
from rfprint.io.options import Options
from rfprint.io.sample_types import from_pairs
from rfprint.io.tables import MIN_BURST_SAMPLES, hertz, make_table, require_burst_length
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError

# Names are compared in lower case, without underscores or the structs around them.
_SETTINGS = {
    "sample_rate": ("samplerate", "samplingrate", "samprate", "fs", "basebandsamplerate"),
    "center_frequency": (
        "centerfrequency",
        "centrefrequency",
        "centerfreq",
        "cntrfreq",
        "fc",
        "inputcenter",
    ),
    "device": ("device", "devices", "label", "labels"),
    "session": ("session", "sessions"),
    "receiver": ("receiver", "receivers"),
    "sender": ("sender",),
    "simulated": ("simulated",),
}
_SHORTEST_LIKELY_BURST = 64  # samples: one Wi-Fi symbol, and less than any packet's preamble
_PAIRS = (("i", "q"), ("re", "im"), ("real", "imag"), ("idata", "qdata"))


@dataclass(frozen=True)
class Unread:
    """An array that is read when it is indexed, by one slice for each axis."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Index], Array]

    def __getitem__(self, index: Index) -> Array:
        return self.read(index)


Index: TypeAlias = tuple[slice, ...]
Stored: TypeAlias = Array | Unread


def interpret(
    path: Path, format: str, variables: Mapping[str, Stored], options: Options
) -> Capture | Bursts:
    """A vector of complex values or of I, Q pairs is a capture, and a matrix of them a table."""
    name, samples = _choose(path, variables, options.variable)
    settings = _settings(variables, name)
    for setting, given in (("sample_rate", options.rate), ("center_frequency", options.frequency)):
        if given is not None:
            settings[setting] = np.array(given)
    # MATLAB has no vectors, so there one row is a capture unless it is labelled.
    one_row = samples.stored.shape == (1, *samples.shape) and (
        "device" in settings or (format, name) == ("npz", "iq")
    )
    if len(samples.shape) == 2 and options.channel is not None:
        across = int(samples.shape[1] < samples.shape[0])
        channel = options.chosen_channel(path, samples.shape[across])
        samples = _Complex(samples.stored, samples.pair_axis, (samples.axes[across], channel))
    if len(samples.shape) == 2 or one_row:
        by_column = not one_row and _holds_a_burst_a_column(name, samples.shape, settings)
        length = samples.shape[0 if by_column else -1]
        require_burst_length(path, length, length)
        require_loadable(path, 8 * math.prod(samples.shape))
        rows = samples(0, samples.shape[0]).reshape(-1, samples.shape[-1])
        return make_table(path, np.ascontiguousarray(rows.T) if by_column else rows, **settings)
    if len(samples.shape) > 2:
        raise RfprintError(
            f"{path}: {name!r} has shape {samples.stored.shape}; save it as bursts x samples"
        )
    rate, frequency = (_scalar(path, settings, key) for key in ("sample_rate", "center_frequency"))
    segment = Segment(0, math.prod(samples.shape), frequency)
    simulated = bool(np.any(settings.get("simulated", False)))
    return Capture(path, format, samples, (segment,), sample_rate=rate, simulated=simulated)


def _holds_a_burst_a_column(
    name: str, shape: tuple[int, ...], settings: Mapping[str, Array]
) -> bool:
    """Bursts are rows, unless the labels count the columns or the rows are too short for it."""
    rows, columns = shape
    if counts := {values.size for values in settings.values()} & {rows, columns}:
        return rows not in counts
    return _plain(name) != "iq" and MIN_BURST_SAMPLES <= columns < _SHORTEST_LIKELY_BURST <= rows


def is_setting(name: str) -> bool:
    return any(_plain(name) in names for names in _SETTINGS.values())


@dataclass(frozen=True)
class _Complex:
    """A stored array seen as complex, without its axes of length one."""

    stored: Stored
    pair_axis: int | None = None
    channel: tuple[int, int] | None = None  # an axis, and the one index kept of it

    @property
    def axes(self) -> list[int]:
        dropped = (self.pair_axis, self.channel and self.channel[0])
        return [i for i, size in enumerate(self.stored.shape) if size != 1 and i not in dropped]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.stored.shape[axis] for axis in self.axes) or (1,)

    def __call__(self, start: int, count: int) -> Array:
        index = [slice(None)] * len(self.stored.shape)
        if self.axes:
            index[self.axes[0]] = slice(start, start + count)
        if self.channel:
            index[self.channel[0]] = slice(self.channel[1], self.channel[1] + 1)
        values = np.asarray(self.stored[tuple(index)])
        if self.pair_axis is not None:
            values = from_pairs(np.moveaxis(values, self.pair_axis, -1))
        elif values.dtype.names:  # records of I and Q
            values = from_pairs(np.stack([values[field] for field in values.dtype.names], -1))
        return values.reshape(count, *self.shape[1:])


def _joined(parts: tuple[Stored, Stored], index: Index) -> Array:
    """I and Q stored apart, seen with a last axis of two."""
    return np.stack([part[index[:-1]] for part in parts], -1)


def _as_complex(stored: Stored) -> _Complex | None:
    fields = stored.dtype.names or ()
    if stored.dtype.kind == "c" or (
        len(fields) == 2 and all(stored.dtype[field].kind in "iuf" for field in fields)
    ):
        return _Complex(stored)
    twos = [axis for axis, size in enumerate(stored.shape) if size == 2]
    if stored.dtype.kind in "iuf" and twos and math.prod(stored.shape) != 2:
        return _Complex(stored, twos[-1])
    return None


def _choose(
    path: Path, variables: Mapping[str, Stored], wanted: str | None
) -> tuple[str, _Complex]:
    found = {
        name: samples
        for name, stored in variables.items()
        if not is_setting(name) and (samples := _as_complex(stored))
    }
    by_plain_name = {(_scope(name), _plain(name)): name for name in variables}
    for (scope, plain), name in by_plain_name.items():
        if other := by_plain_name.get((scope, dict(_PAIRS).get(plain, ""))):
            parts = variables[name], variables[other]
            if parts[0].shape == parts[1].shape and all(p.dtype.kind in "iuf" for p in parts):
                pairs = Unread((*parts[0].shape, 2), parts[0].dtype, partial(_joined, parts))
                found[name] = _Complex(pairs, len(parts[0].shape))
    if wanted is not None and list(variables) != [""]:
        wanted = wanted.replace("/", ".").strip(".")
        within = [name for name in found if f".{wanted}." in f".{name}."]
        if not within and wanted not in variables:
            raise RfprintError(
                f"{path}: has no IQ array {wanted!r}; give --variable one of {_listed(variables)}"
            )
        found = {name: found[name] for name in ([wanted] if wanted in found else within)}
    for preferred in (
        lambda name, samples: _plain(name) == "iq",
        lambda name, samples: samples.shape != (1,),
        lambda name, samples: samples.pair_axis is None,
    ):
        found = {name: s for name, s in found.items() if preferred(name, s)} or found
    if len(found) > 1:
        raise RfprintError(
            f"{path}: holds several IQ arrays; choose one with --variable: {_listed(found)}"
        )
    if not found:
        raise RfprintError(
            f"{path}: holds no IQ samples, only real values or text; "
            f"save a complex array, or one with an axis of two for I and Q"
        )
    return next(iter(found.items()))


def _settings(variables: Mapping[str, Stored], chosen: str) -> dict[str, Any]:
    """Rates and labels, from the chosen array's own struct or else from one around it."""
    visible = [name for name in variables if f"{chosen}.".startswith(_scope(name))]
    nearest = {
        _plain(name): variables[name]
        for name in sorted(visible, key=lambda name: len(_scope(name)))
    }
    settings = {}
    for setting, names in _SETTINGS.items():
        if name := next((name for name in names if name in nearest), None):
            settings[setting] = _whole(nearest[name])
    if "device" not in settings and _plain(chosen) == "x" and "y" in nearest:  # as in scikit-learn
        settings["device"] = _classes(_whole(nearest["y"]))
    if "sample_rate" not in settings and "xdelta" in nearest:  # as signal analysers write it
        settings["sample_rate"] = np.round(1 / _whole(nearest["xdelta"]), 3)
    return settings


def _classes(labels: Array) -> Array:
    """Labels as they are, or each row's class where they are one-hot."""
    one_hot = labels.ndim == 2 and min(labels.shape) > 1 and labels.dtype.kind in "biuf"
    return labels.argmax(1) if one_hot and (labels.sum(1) == 1).all() else labels


def _whole(stored: Stored) -> Array:
    if math.prod(stored.shape) > 2**27:
        raise ValueError("a column is implausibly long")
    return np.asarray(stored[(slice(None),) * len(stored.shape)])


def _scalar(path: Path, settings: Mapping[str, Array], name: str) -> float | None:
    values = np.unique(hertz(path, name, settings.get(name, np.zeros(1))))
    if len(values) != 1:
        raise RfprintError(f"{path}: has {len(values)} values of {name} for one capture; save one")
    return None if np.isnan(values[0]) else float(values[0])


def _plain(name: str) -> str:
    return name.rpartition(".")[2].lower().replace("_", "")


def _scope(name: str) -> str:
    return name[: name.rfind(".") + 1]


def _listed(names: Mapping[str, object]) -> str:
    return excerpt(", ".join(names), 200)
