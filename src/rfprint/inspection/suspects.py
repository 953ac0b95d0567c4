"""Second opinions on what a file was said to be: its sample type, and its rate."""

import math

import numpy as np

from rfprint import io
from rfprint.inspection.levels import BLOCK, Levels
from rfprint.io.guards import MAX_SAMPLE_VALUE
from rfprint.io.sample_types import component_type
from rfprint.signals import families
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError

_PROBES = 64
_PROBE_BYTES = 2048
_WINDOW_BYTES = 256
_CLEARLY_SHORTER = 0.4  # bits a byte

_LOUDEST_BLOCKS = 2


def likelier_type(capture: io.Capture) -> str | None:
    """A sample type that explains a raw or SigMF file's bytes clearly better than its own.

    Read rightly, neighbouring values are of like size, and so could be coded in few bits.
    """
    if capture.sample_type is None or capture.format not in ("sigmf", capture.sample_type):
        return None
    try:
        as_bytes = io.read(capture.path, format="cu8")
    except RfprintError:  # as with several channels
        return None
    probes = as_bytes.sample_count // (_PROBE_BYTES // 2)
    if not probes:
        return None
    chosen = np.unique(np.linspace(0, probes - 1, _PROBES).astype(np.int64))
    parts = [as_bytes.read(index * _PROBE_BYTES // 2, _PROBE_BYTES // 2) for index in chosen]
    stored = io.encode(np.concatenate(parts), "cu8").reshape(-1, _WINDOW_BYTES)
    stored = stored[(stored[:, 16:] != stored[:, :-16]).any(1)]  # silence suits every type
    if len(stored) < 4:
        return None
    bits = {name: _bits_a_byte(stored, name) for name in (capture.sample_type, *io.FORMATS)}
    for clipping, seemingly_quiet in (("cu8", "cs8"), ("cs8", "cu8")):
        if seemingly_quiet != capture.sample_type and _is_saturated(stored, clipping):
            del bits[seemingly_quiet]
    best = min(bits, key=lambda name: bits[name])
    return best if bits[best] < min(bits[capture.sample_type], 8) - _CLEARLY_SHORTER else None


def _is_saturated(stored: Array, format: str) -> bool:
    """Whether bytes pile up on both rails, which are mid-scale to the other 8-bit type."""
    counts = np.bincount(stored.ravel() ^ (0x80 if format == "cs8" else 0), minlength=256)
    return bool(counts[0] > 4 * counts[1] and counts[255] > 4 * counts[254] and counts[2:254].any())


def _bits_a_byte(windows: Array, format: str) -> float:
    """The length of a Laplace code for the values or their steps, fitted to each window."""
    stored = windows.view(component_type(format)).reshape(len(windows), -1, 2)
    with np.errstate(all="ignore"):
        values = stored.astype(np.float64)
        if not (np.abs(values) <= MAX_SAMPLE_VALUE).all():
            return np.inf
        deviation = np.abs(values - values.mean(1, keepdims=True)).mean((1, 2))
        spread = np.minimum(deviation, np.abs(np.diff(values, axis=1)).mean((1, 2)))
        resolution = np.ones(1)
        if stored.dtype.kind == "f":
            size = np.where(values == 0, spread[:, None, None], np.abs(values))
            resolution = np.spacing(size.astype(stored.dtype)).astype(np.float64)
        bits = np.log2(1 + 2 * math.e * spread[:, None, None] / resolution).mean((1, 2))
    return float(np.median(bits)) / stored.dtype.itemsize


def likelier_rate(
    capture: io.Capture, levels: Levels, signal: str | None
) -> tuple[str, float] | None:
    """A family, and a rate that suits its packets clearly better than the stated one."""
    loudest = np.sort(np.argsort(levels.block_power)[-_LOUDEST_BLOCKS:])
    probe = np.concatenate([capture.read(index * BLOCK, BLOCK) for index in loudest])
    for each in families():
        if signal in (None, each.name) and (rate := each.likelier_rate(probe, capture.sample_rate)):
            return each.name, rate
    return None
