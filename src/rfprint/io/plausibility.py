"""Whether a file's bytes bear out the sample type that it states.

Read rightly, neighbouring values are of like size, and so could be coded in few bits.
"""

import math

import numpy as np

from rfprint.io.capture import Capture
from rfprint.io.guards import MAX_SAMPLE_VALUE
from rfprint.io.sample_types import FORMATS, component_type, format_name, sample_size
from rfprint.io.storage import Interleaved
from rfprint.support.arrays import Array

# Margins, in bits a byte. Bytes of a full-scale carrier are 0.8 shorter with the wrong sign.
LIKELY = 0.4
CERTAIN = 1.0

_PROBES = 32
_PROBE_BYTES = 2048
_WINDOW_BYTES = 256
_BELIEVABLE_BITS = 3  # a byte; mixing up high and low bytes never gives so short a code


def likelier_type(capture: Capture, margin: float = LIKELY) -> str | None:
    """A sample type that explains the capture's bytes better than its own, by ``margin``."""
    source = capture.source
    if not isinstance(source, Interleaved) or capture.sample_type is None:
        return None
    stated = format_name(source.component)
    count = _PROBE_BYTES // sample_size(stated)
    if not (probes := capture.sample_count // count):
        return None
    chosen = np.unique(np.linspace(0, probes - 1, _PROBES).astype(np.int64))
    parts = b"".join(source.stored(index * count, count).tobytes() for index in chosen)
    stored = np.frombuffer(parts, np.uint8).reshape(-1, _WINDOW_BYTES)
    stored = stored[(stored[:, 16:] != stored[:, :-16]).any(1)]  # silence suits every type
    own_bits = _bits_a_byte(stored, stated, widened=True) if len(stored) >= 4 else 0
    if own_bits < _BELIEVABLE_BITS:
        return None
    bits = {name: _bits_a_byte(stored, name) for name in FORMATS if name != stated}
    for clipping, seemingly_quiet in (("cu8", "cs8"), ("cs8", "cu8")):
        if _is_saturated(stored, clipping):
            bits.pop(seemingly_quiet, None)
    best = min(bits, key=lambda name: bits[name])
    return best if bits[best] < min(own_bits, 8) - margin else None


def _is_saturated(stored: Array, format: str) -> bool:
    """Whether bytes pile up on both rails, which are mid-scale to the other 8-bit type."""
    counts = np.bincount(stored.ravel() ^ (0x80 if format == "cs8" else 0), minlength=256)
    return bool(counts[0] > 4 * counts[1] and counts[255] > 4 * counts[254] and counts[2:254].any())


def _bits_a_byte(windows: Array, format: str, *, widened: bool = False) -> float:
    """The length of a Laplace code for what each window's mean, or its carrier, leaves over.

    Values that were ``widened`` from a narrower converter keep its coarse steps.
    """
    stored = windows.view(component_type(format))
    with np.errstate(all="ignore"):
        values = stored.astype(np.float64)
        sound = (np.abs(values) <= MAX_SAMPLE_VALUE).all(1)
        if sound.mean() <= 0.5:
            return np.inf
        values = values[sound]
        centred = values.view(np.complex128) - values.view(np.complex128).mean(1, keepdims=True)
        earlier, later = centred[:, :-1], centred[:, 1:]
        turn = np.exp(1j * np.angle(np.vecdot(earlier, later)))[:, None]
        left = (centred, later - earlier, later - turn * earlier)
        spread = np.min([np.abs(each.view(np.float64)).mean(1) for each in left], 0)[:, None]
        resolution = np.ones(1)
        if stored.dtype.kind == "f":
            resolution = np.spacing(np.where(values == 0, spread, abs(values)).astype(stored.dtype))
        if widened and len(steps := np.diff(np.unique(values))):
            resolution = np.maximum(resolution, steps.min())
        bits = np.log2(1 + 2 * math.e * spread / resolution).mean(1)
    return float(np.median(bits)) / stored.dtype.itemsize
