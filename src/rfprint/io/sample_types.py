"""Stored sample types, and the one scaling between them and complex64."""

import re

import numpy as np

from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError

FORMATS = ("cu8", "cs8", "cs16", "cf32", "cf64")

_UHD_NAMES = {"sc8": "cs8", "sc16": "cs16", "fc32": "cf32", "fc64": "cf64"}
_NAME = re.compile(r"c([siu](?:8|16|32)|f(?:32|64))(_le|_be)?")


def component_type(format: str) -> np.dtype:
    """The type of I or Q in ``format``: one of ``FORMATS``, or UHD's or SigMF's name for one."""
    name = str(format).lower()
    match = _NAME.fullmatch(_UHD_NAMES.get(name, name))
    if not match:
        raise RfprintError(f"unknown format {format!r}; choose from {', '.join(FORMATS)}")
    order = ">" if match[2] == "_be" else "<"
    return np.dtype(f"{order}{match[1][0].replace('s', 'i')}{int(match[1][1:]) // 8}")


def format_name(component: np.dtype) -> str:
    """The name that ``--format`` takes, such as ``cs16`` or ``cf32_be``."""
    order = "_be" if component.str[0] == ">" else ""
    return f"c{component.kind.replace('i', 's')}{8 * component.itemsize}{order}"


def sample_size(format: str) -> int:
    """Bytes in one complex sample."""
    return 2 * component_type(format).itemsize


def decode(buffer: bytes | bytearray | memoryview, format: str) -> Array:
    """Interleaved I and Q bytes as complex64 (samples,). Integers are scaled to ±1."""
    size = memoryview(buffer).nbytes
    if size % sample_size(format):
        raise RfprintError(f"{size} bytes are not a whole number of {format} samples")
    pairs = np.frombuffer(buffer, component_type(format)).reshape(-1, 2)
    return from_pairs(pairs.copy() if pairs.dtype.kind == "f" else pairs)  # floats would be shared


def encode(samples: Array, format: str) -> Array:
    """The inverse of :func:`decode`, as (samples, 2) stored values. Integers saturate."""
    component = component_type(format)
    pairs = np.ascontiguousarray(samples, np.complex128).view(np.float64).reshape(-1, 2)
    if component.kind != "f":
        full_scale = _full_scale(component)
        pairs = np.clip(np.round(pairs * full_scale), -full_scale, full_scale - 1)
        pairs += full_scale * (component.kind == "u")
    return pairs.astype(component)


def from_pairs(pairs: Array) -> Array:
    """Real (..., 2) values of I and Q as complex64 (...), sharing memory where it can.

    An integer of b bits is divided by 2**(b-1), after that much is taken from an unsigned one.
    No converter has 64 bits, so such integers are plain numbers and are kept as they are.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        if pairs.dtype.kind == "f" or pairs.dtype.itemsize == 8:
            values = np.ascontiguousarray(pairs, np.float32)
        else:
            if pairs.dtype.kind == "u":
                signed = np.dtype(f"i{pairs.dtype.itemsize}")
                pairs = (pairs ^ pairs.dtype.type(_full_scale(signed))).view(signed)
            values = pairs.astype(np.float32, order="C")
            values *= np.float32(1 / _full_scale(pairs.dtype))
    return values.view(np.complex64)[..., 0]


def full_scale_values(format: str | None) -> tuple[float, float]:
    """The lowest and highest decoded value of an integer type; infinite for any other."""
    if format is None or component_type(format).kind == "f":
        return -np.inf, np.inf
    return -1.0, float(np.float32(1 - 1 / _full_scale(component_type(format))))


def _full_scale(component: np.dtype) -> int:
    return 1 << (8 * component.itemsize - 1)
