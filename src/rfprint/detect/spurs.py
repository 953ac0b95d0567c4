"""The one test for a spur: a harmonic, image or sideband that a stronger signal makes."""

import numpy as np

from rfprint.detect.spectrogram import IDLE_FRAMES
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

_TESTED_FRAMES = 128
_HARMONIC_DEPTH = 2.5  # clipping's strongest harmonic is 9.5 dB down; this leaves room for filters
_SPURIOUS_DEPTH = 1e3  # an 8-bit receiver's own spurs reach to 30 dB below a signal
_KEYED = 0.3  # of the keyed power
_COVERED, _MARGIN = 0.85, 0.25  # shares of frames
_TELLING_FRAMES = 24  # in fewer, a signal under a stronger one cannot show that it is its own


@kernel
def is_spur(powers: Array, first: int, last: int, now: int, low: int, high: int) -> bool:
    """Whether a stronger signal outside a band is on whenever its peak is, and off when it is not.

    ``powers`` is a ring of frames, of which ``now`` is the next to be written.
    """
    ring, size = len(powers) - 1, powers.shape[1]
    first, last = max(first, 0), min(last, now)
    step = (last - first) // _TESTED_FRAMES | 1
    peak, most = 0, -1.0
    for k in range(low, high + 1):
        total = 0.0
        for frame in range(first, last, step):
            total += powers[frame & ring, k % size]
        peak, most = (k % size, total) if total > most else (peak, most)
    total = squares = 1e-300
    for frame in range(first, last, step):
        power = np.float64(powers[frame & ring, peak])
        total, squares = total + power, squares + power * power
    keyed, on, while_on = _KEYED * squares / total, 0, np.zeros(size, np.float32)
    for frame in range(first, last, step):
        row = powers[frame & ring]
        if row[peak] > keyed:
            on += 1
            for k in range(size):
                while_on[k] += row[k]
    for k in range(size):
        depth = while_on[k] / while_on[peak]
        highest = while_on[k] >= max(while_on[k - 1], while_on[(k + 1) % size])
        if not (depth > _HARMONIC_DEPTH and highest and (k - low) % size > high - low):
            continue
        level, covered, off, besides = while_on[peak] / on, 0, 0, 0
        for frame in range(first, last, step):
            is_on, stronger = powers[frame & ring, peak] > keyed, powers[frame & ring, k] > level
            covered, off = covered + (is_on and stronger), off + (not is_on)
            besides += stronger and not is_on
        # The frame next to either end may hold part of the span.
        outside = 0
        for apart in range(1, IDLE_FRAMES + 1):
            outside += first - 1 - apart >= 0 and powers[(first - 1 - apart) & ring, k] > level
            outside += last + apart < now and powers[(last + apart) & ring, k] > level
        follows = not outside or (off > 4 and besides / off < covered / on - _MARGIN)
        if covered > _COVERED * on and (
            follows or depth > _SPURIOUS_DEPTH or last - first < _TELLING_FRAMES
        ):
            return True
    return False
