"""The receiver's DC offset: a running mean over the idle samples of a stream."""

import math

import numpy as np

from rfprint.signals.wifi.search import PERIODS_AFTER, PERIODS_BEFORE, Periods
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

EPOCH = 64  # periods between estimates: 51 µs
_MEMORY = 40  # epochs over which old samples fade: 2 ms
_LONGEST_WAIT = 120  # epochs: 6 ms, which outlasts any frame
_ENOUGH_PERIODS = 128
_GUARD = 2  # idle periods lie this far from a frame, whose carrier leaks before and after it

# The running sums. Each is weighted, but for the count of periods that are exactly zero.
_WEIGHT, _WEIGHT_SQUARED, _REAL, _IMAG, _VARIANCE, _SILENT = range(6)


class IdleTracker:
    """Averages periods with a weight that falls as the cube of the power around them.

    That needs no threshold: a frame 10 dB over the noise counts a thousandth as much as idle
    time, whichever comes first, and weaker frames have too little leakage to matter.
    """

    def __init__(self) -> None:
        self._first_epoch = 0
        self._sums = np.zeros((0, 6))
        self._running = np.zeros(6)

    def update(self, periods: Periods, *, valid: int) -> None:
        """Take the next epochs with their context. The stream holds ``valid`` of their periods."""
        epochs = (len(periods.variance) - PERIODS_BEFORE - PERIODS_AFTER) // EPOCH
        sums = np.empty((epochs, 6))
        _accumulate(*periods[:3], valid, self._running, sums)
        self._sums = np.concatenate([self._sums, sums])

    def keep_from(self, period: int) -> None:
        dropped = min(max(period // EPOCH - self._first_epoch, 0), len(self._sums))
        self._sums = self._sums[dropped:]
        self._first_epoch += dropped

    def dc(self, periods: Array, *, noise_power: Array, final: bool) -> tuple[Array, Array]:
        """The offset for bursts that begin in ``periods``, and whether each is settled yet.

        A burst takes the first estimate, from its own epoch on, that rests on enough samples as
        quiet as its own noise. ``noise_power`` is over the whole capture's band.
        """
        return _choose(self._sums, periods // EPOCH - self._first_epoch, noise_power, final)


@kernel
def _accumulate(
    real: Array, imag: Array, variance: Array, valid: int, running: Array, sums: Array
) -> None:
    fading = math.exp(-1 / _MEMORY)
    for epoch in range(len(sums)):
        first = PERIODS_BEFORE + epoch * EPOCH
        reals, imags, around = real[first:], imag[first:], variance[first - _GUARD :]
        weights = squares = real_sum = imag_sum = variance_sum = silent = 0.0
        for period in range(min(EPOCH, valid - epoch * EPOCH)):
            loudest, usable = np.float32(0), True
            for step in range(2 * _GUARD + 1):
                value = around[period + step]
                loudest = value if value > loudest else loudest
                usable &= (value > 0) & (value < np.inf)
            level = np.float64(loudest)
            weight = 1 / (level * level * level) if usable else 0.0
            weights += weight
            squares += weight * weight
            real_sum += weight * reals[period] if usable else 0.0
            imag_sum += weight * imags[period] if usable else 0.0
            variance_sum += weight * around[period + _GUARD] if usable else 0.0
            silent += 1.0 if loudest == 0 else 0.0
        added = (weights, squares, real_sum, imag_sum, variance_sum, silent)
        running[_WEIGHT_SQUARED] *= fading
        for column in range(len(added)):
            running[column] = sums[epoch, column] = running[column] * fading + added[column]


@kernel
def _choose(sums: Array, epochs: Array, noise_power: Array, final: bool) -> tuple[Array, Array]:
    dc, settled = np.empty(len(epochs), np.complex64), np.empty(len(epochs), np.bool_)
    for burst in range(len(epochs)):
        dc[burst], settled[burst] = 0, False
        last = epochs[burst] + _LONGEST_WAIT
        for epoch in range(min(max(epochs[burst], 0), len(sums) - 1), min(last + 1, len(sums))):
            row = sums[epoch]
            quiet = row[_VARIANCE] < 2 * noise_power[burst] * row[_WEIGHT]
            enough = row[_WEIGHT] ** 2 > _ENOUGH_PERIODS * row[_WEIGHT_SQUARED]
            if (quiet and enough) or epoch == last or (final and epoch == len(sums) - 1):
                # Where the only idle samples are exact zeros, there is no offset.
                if row[_WEIGHT] > 0 and (quiet or row[_SILENT] < 0.01):
                    dc[burst] = complex(row[_REAL] / row[_WEIGHT], row[_IMAG] / row[_WEIGHT])
                settled[burst] = epoch >= epochs[burst] or final
                break
    return dc, settled
