"""What else a look shows beside a band: the signal whose ghost it is, and its neighbours."""

import numpy as np

from rfprint.dsp.ranks import median
from rfprint.signals.keyed.lobes import DEPTH
from rfprint.signals.keyed.tracks import (
    IDLE_FRAMES,
    RELATED,
    SURE_SIGMAS,
    SWELL_BINS,
    TELLING_FRAMES,
    add_to,
    bins_apart,
    is_peak,
    likeness,
    mean_of,
)
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

HARMFUL = 0.1  # of a burst's power

_GHOST_DEPTH = 2.5  # clipping's strongest harmonic is 9.5 dB down; this leaves room for filters
_SPURIOUS_DEPTH = 1e3  # an 8-bit receiver's own spurs reach to 30 dB below a signal
_PARTS = 8  # of a burst, in which a neighbour may come and go


@kernel
def is_ghost(
    power: Array, frames: Array, floor: Array, beyond: Array, peak: int, bins: Array
) -> bool:
    """``beyond`` is each bin's excess just before or after the span, whichever is greater."""
    total = squares = level = 0.0
    for row in range(len(power)):
        total, squares = total + power[row, peak], squares + np.float64(power[row, peak]) ** 2
    keyed, on, while_on = 0.3 * squares / (total + 1e-300), 0, np.zeros(len(floor), np.float32)
    for row in range(len(power)):
        if power[row, peak] > keyed:
            on, level = on + 1, level + power[row, peak]
            add_to(while_on, power[row], 1.0)
    if not on:
        return False
    level, off = level / on, len(power) - on
    for k in range(len(floor)):
        while_on[k] = while_on[k] / on - floor[k]
    for column in range(len(floor)):
        depth = while_on[column] / level
        own = (column - bins[0]) % len(floor) < len(bins)
        if depth <= _GHOST_DEPTH or own or not is_peak(while_on, column):
            continue
        stronger = covered = 0
        for row in range(len(power)):
            stronger += power[row, column] > level
            covered += power[row, column] > level and power[row, peak] > keyed
        if covered > 0.85 * on and (
            (off > 4 and (stronger - covered) / off < covered / on - 0.25)
            or len(power) < TELLING_FRAMES
            or depth > _SPURIOUS_DEPTH
        ):
            return True
        if beyond[column] < 0.05 * while_on[column] and stronger > 0.7 * len(power):
            alike, sigmas = likeness(power, frames, peak, column)
            sideband = abs(bins_apart(column, peak, len(floor))) <= SWELL_BINS
            if depth > (10 if sideband else 1 / DEPTH) or (
                alike > RELATED and sigmas > SURE_SIGMAS
            ):
                return True
    return False


@kernel
def between_pulses(power: Array, bins: Array) -> tuple[Array, float]:
    """Each bin's mean power where a burst is off, if it often is; and the burst's while keyed."""
    own, total, squares = np.zeros(len(power)), 0.0, 0.0
    for row in range(len(power)):
        for column in bins:
            own[row] += power[row, column]
        total, squares = total + own[row], squares + own[row] ** 2
    level, gaps, mean = squares / (total + 1e-300), 0, np.zeros(power.shape[1], np.float32)
    for row in range(1, len(power) - 1):
        if max(own[row - 1], own[row], own[row + 1]) < 0.05 * level:
            gaps += 1
            add_to(mean, power[row], 1.0)
    for k in range(len(mean)):
        mean[k] = mean[k] / gaps if gaps > IDLE_FRAMES else 0
    return mean, level


@kernel
def within_burst(power: Array, excess: Array, peak_excess: float) -> Array:
    """The power of neighbours that lie within a burst, where they are stronger or come and go."""
    count, size = power.shape
    parts, most = np.empty((size, _PARTS)), np.zeros(size, np.float32)
    for part in range(_PARTS):
        mean = mean_of(power, count * part // _PARTS, count * (part + 1) // _PARTS)
        for k in range(size):
            parts[k, part], most[k] = mean[k], max(most[k], mean[k])
    for k in range(size):
        strong = count > TELLING_FRAMES and most[k] > HARMFUL * peak_excess
        if not (excess[k] > peak_excess or (strong and most[k] > 10 * median(parts[k]))):
            most[k] = 0
    return most
