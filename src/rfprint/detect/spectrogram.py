"""A stream's recent spectrogram, each bin's noise floor, and the runs of hits above it.

A *hit* is a frame in which a bin is a spectral peak well above its floor. A *run* is one bin's
hits, up to a long silence. After the bins come columns for wide signals, each of which is hit
when most of its 32 bins rise.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.fft

from rfprint.detect import MAX_BURST_SAMPLES
from rfprint.dsp.spectra import power_of, taper
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

BLOCK = 32  # frames: floors are updated, and runs are ended, once a block
NO_RUN = -1
WIDE_STEP = 16  # bins from one wide column to the next, which is half of each
IDLE_FRAMES = 6  # looked at either side of a span

_BIN_HZ = 8e3  # parts sensors 30 kHz apart, in frames short enough to follow their pulses
_FEWEST_BINS, _MOST_BINS = 32, 1024
_KEPT_SAMPLES = 2 * MAX_BURST_SAMPLES
_THRESHOLD = 16.0  # noise passes it in one frame of ten million
_SLOW_FRAMES, _SLOW_THRESHOLD = 16, 2.6  # as seldom, for a weak signal's mean over frames
_LEAST_THRESHOLD = 1.8
_WIDE_RISE = 4.0
_DYNAMIC_RANGE = 1e-7  # no receiver is cleaner than this against its strongest signal
_SKIRT_BINS = 4  # a signal is a peak over this distance, where the click of an edge is smooth
_PURITY_BINS = 6
_BUSY = 2.0  # a block's mean this far over the floor is not noise
_FLOOR_BLOCKS = 16
_LINE = 10.0  # over the floor three bins away
_QUIETEST_FRAMES, _FILLED = 3, 8.0
_RUNNING_FRAMES = 8  # looked at in a row, so that changes from frame to frame show


class Excerpt(NamedTuple):
    """Some of the frames of a span."""

    frames: Array  # their numbers
    power: Array  # (frames, bins)
    excess: Array  # each bin's mean over its floor
    beyond: Array  # the same just before or after the span, whichever is more


class Spectrogram:
    """Frames are numbered from the stream's start. White noise has its own power in each bin."""

    def __init__(self, sample_rate: float, *, threshold_db: float | None) -> None:
        size = int(np.clip(2 ** round(math.log2(sample_rate / _BIN_HZ)), _FEWEST_BINS, _MOST_BINS))
        self.size, self.frames, self.dc = size, 0, np.complex64(0)
        self.floor = np.zeros(size, np.float32)
        columns = size + size // WIDE_STEP
        self.first = np.full(columns, NO_RUN)  # the first and last hit of each open run
        self.last = np.full(columns, NO_RUN)
        self.sums = np.zeros((4, columns))  # over its hits: 1, power, its square, times purity
        self.energy = self.sums[1]  # a wide column has no power, and counts instead
        self.powers = np.empty((_KEPT_SAMPLES // size, size), np.float32)
        self._hits = np.empty((_KEPT_SAMPLES // size, columns), np.bool_)
        self._slow = np.ones(size, np.float32)
        self._lowest = np.full(size, np.inf, np.float32)  # block mean, while a bin is busy
        self._busy_blocks = np.zeros(size, np.int64)
        self._taper = taper(size).repeat(2)
        slow_threshold = 10 ** (threshold_db / 10) if threshold_db else _SLOW_THRESHOLD
        slow_threshold = max(slow_threshold, _LEAST_THRESHOLD)
        self._thresholds = np.float32(max(_THRESHOLD, slow_threshold)), np.float32(slow_threshold)

    def settle(self, samples: Array) -> None:
        """Take the receiver's DC and the first floors from the quietest of the opening samples."""
        frames = samples[: len(samples) // self.size * self.size].reshape(-1, self.size)
        levels = power_of(frames).mean(1)
        self.dc = frames[levels <= 2 * np.quantile(levels, 0.05)].mean()
        self._dc_bins = self._transform(np.full(self.size, self.dc))[0]
        power = power_of(self._transform(frames.ravel()) - self._dc_bins)
        count = min(BLOCK, max(len(power) // 8, 1))
        means = power[: len(power) // count * count].reshape(-1, count, self.size).mean(1)
        quiet = means <= _BUSY * (BLOCK / count) * means.min(0)
        self.floor[:] = (means * quiet).sum(0) / quiet.sum(0)
        # A burst may fill all but a few frames, and then only those show the noise beneath it.
        levels = np.sort(power.mean(1))
        idle = levels[levels > 0][:_QUIETEST_FRAMES]
        if len(idle) and self.floor.mean() > _FILLED * idle[-1]:
            self.floor = np.minimum(self.floor, _BUSY * np.median(self.floor))

    def _transform(self, samples: Array) -> Array:
        frames = samples.view(np.float32).reshape(-1, 2 * self.size) * self._taper
        spectra: Array = scipy.fft.fft(frames.view(np.complex64), overwrite_x=True)
        return spectra

    def search(self, samples: Array, *, silence: int, due: Array) -> Iterator[Array]:
        """Take in whole frames, and pause with a mask of the runs that are to be examined.

        Those have had no hit for ``silence`` frames, or have reached their ``due`` length.
        """
        spectra = self._transform(samples)
        while len(spectra):
            ending = np.zeros(len(self.first), np.bool_)
            taken = _search(
                spectra, self._dc_bins, self.frames, self.powers, self._hits, self.floor,
                self._slow, self._lowest, self._busy_blocks, self.first, self.last, self.sums,
                due, ending, *self._thresholds, silence,
            )  # fmt: skip
            self.frames, spectra = self.frames + taken, spectra[taken:]
            if ending.any():
                yield ending

    def take_as_floor(self, bins: Array) -> None:
        """Let the latest block's level be these bins' floor, as a carrier has come to stay."""
        self.floor[bins] = self.rows(self.frames - BLOCK, self.frames)[:, bins].mean(0)

    def rows(self, first: int, last: int) -> Array:
        """The power in a span of frames: (frames, bins)."""
        return _of_ring(self.powers, max(first, 0), min(last, self.frames))

    def hit_frames(self, first: int, last: int, columns: Array) -> Array:
        """The frames from ``first`` up to ``last`` in which any of these columns was hit."""
        return first + np.flatnonzero(_of_ring(self._hits, first, last).T[columns].any(0))

    def excerpt(self, first: int, last: int, most: int) -> Excerpt:
        """Up to ``most`` frames, spread over a span."""
        first = min(max(first, 0), self.frames - 1)
        last = max(min(last, self.frames), first + 1)
        if last - first <= most:
            frames, power = np.arange(first, last), self.rows(first, last)
        else:
            starts = np.arange(runs := most // _RUNNING_FRAMES) * (last - first - _RUNNING_FRAMES)
            frames = (first + starts[:, None] // (runs - 1) + np.arange(_RUNNING_FRAMES)).ravel()
            power = self.powers.take(frames % len(self.powers), axis=0)
        # The frame next to either end may hold part of the span.
        before = _mean(self.rows(first - 1 - IDLE_FRAMES, first - 1))
        after = _mean(self.rows(last + 1, last + 1 + IDLE_FRAMES))
        beyond = np.maximum(np.maximum(before, after) - self.floor, 0)
        return Excerpt(frames, power, _mean(power) - self.floor, beyond)

    def steady_lines(self) -> list[int]:
        """The bins in whose floor a carrier or a spur peaks."""
        floor = np.concatenate([self.floor[-3:], self.floor, self.floor[:3]])
        beside, around = np.maximum(floor[2:-4], floor[4:-2]), np.maximum(floor[:-6], floor[6:])
        return np.flatnonzero(self.floor > np.maximum(beside, _LINE * around)).tolist()


def _of_ring(ring: Array, first: int, last: int) -> Array:
    at, count = first % len(ring), max(last - first, 0)
    rows = ring[at : at + count]
    return rows if len(rows) == count else np.concatenate([rows, ring[: count - len(rows)]])


def _mean(rows: Array) -> Array:
    """Of no rows it is zero."""
    mean: Array = np.einsum("ij->j", rows) / max(len(rows), 1)
    return mean


@kernel
def _search(
    spectra: Array,
    dc: Array,
    frame: int,
    powers: Array,
    hits: Array,
    floor: Array,
    slow: Array,
    lowest: Array,
    busy_blocks: Array,
    first: Array,
    last: Array,
    sums: Array,
    due: Array,
    ending: Array,
    threshold: np.float32,
    slow_threshold: np.float32,
    silence: int,
) -> int:
    """Hold each frame against the floors, until a block ends in which some run is ``ending``."""
    size, wrap = len(floor), len(floor) - 1
    ratios, scales = np.empty(size + WIDE_STEP, np.float32), np.ones(size, np.float32)
    totals = np.zeros(size, np.float32)
    for taken in range(len(spectra)):
        row, total, count = np.uint64(frame & (len(powers) - 1)), np.float32(0), np.int32(0)
        for k in range(size):
            value = spectra[taken, k] - dc[k]
            power = value.real**2 + value.imag**2
            powers[row, k], totals[k], total = power, totals[k] + power, total + power
        lost = spectra[taken, 0] == 0 and spectra[taken, 1] == 0  # zeros are not quiet air
        for k in range(size if lost else 0):
            totals[k] += floor[k] - powers[row, k]
        least = np.float32(_DYNAMIC_RANGE) * total + np.float32(1e-37)
        for k in range(size):
            ratios[k] = powers[row, k] / max(floor[k], least)
        for k in range(WIDE_STEP):
            ratios[size + k] = ratios[k]
        # A click or a rise in the noise lifts most bins nearby, and a hit must stand above that.
        for wide in range(size // WIDE_STEP):
            rise = _rise(ratios, np.uint64(wide * WIDE_STEP))  # unsigned, so that it vectorises
            hits[row, size + wide] = high = rise >= _WIDE_RISE and rise >= slow_threshold
            count += np.int32(high)
            for k in range(wide * WIDE_STEP, (wide + 2) * WIDE_STEP if rise > 1 else 0):
                scales[k & wrap] = min(scales[k & wrap], np.float32(1) / rise)
        for k in range(size):
            ratio, scales[k] = ratios[k] * scales[k], 1
            # Limited, so that a strong pulse leaves no tail.
            change = min(ratio, np.float32(2.5) * slow_threshold) - slow[k]
            slow[k] = mean = slow[k] + change * np.float32(1 / _SLOW_FRAMES)
            hits[row, k] = high = ratio > (slow_threshold if mean > slow_threshold else threshold)
            count += np.int32(high)
        for k in range(len(first) if count else 0):
            if hits[row, k] and k < size:
                beside = max(ratios[(k - 1) & wrap], ratios[(k + 1) & wrap])
                skirt = max(ratios[(k - _SKIRT_BINS) & wrap], ratios[(k + _SKIRT_BINS) & wrap])
                hits[row, k] = ratios[k] >= beside and ratios[k] > 2 * skirt
            if hits[row, k]:
                if first[k] == NO_RUN:
                    first[k] = frame
                    sums[0, k] = sums[1, k] = sums[2, k] = sums[3, k] = 0
                last[k], level = frame, np.float64(powers[row, k]) if k < size else 1.0
                sums[0, k] += 1
                sums[1, k] += level
                sums[2, k] += level * level
                sums[3, k] += level * _purity(powers[row], k) if k < size else 0
        frame += 1
        if frame % BLOCK == 0:
            _follow_floor(totals, floor, lowest, busy_blocks)
            for k in range(len(first)):
                over = frame - last[k] > silence or frame - first[k] > due[k]
                ending[k] = first[k] != NO_RUN and over
            if ending.any():
                return taken + 1
    return len(spectra)


@kernel
def _rise(ratios: Array, first: np.uint64) -> np.float32:
    """By what power of two most of a wide column's bins stand above their floors."""
    rise = np.float32(1)
    while True:
        above = np.int32(0)
        for k in range(2 * WIDE_STEP):
            above += np.int32(ratios[first + np.uint64(k)] > np.float32(1.5) * rise)
        if above <= WIDE_STEP:
            return rise
        rise *= np.float32(2)


@kernel
def _purity(power: Array, peak: int) -> float:
    """The share of the power round a peak that lies in its own three bins."""
    wrap, around = len(power) - 1, 1e-37
    for k in range(peak - _PURITY_BINS, peak + _PURITY_BINS + 1):
        around += power[k & wrap]
    return float(power[(peak - 1) & wrap] + power[peak] + power[(peak + 1) & wrap]) / around


@kernel
def _follow_floor(totals: Array, floor: Array, lowest: Array, busy_blocks: Array) -> None:
    """Move each floor toward a block's mean, unless the bin is busy. Clears ``totals``."""
    # Where most bins are up, the noise itself may be rising faster than the floors have followed.
    risen = 0
    for k in range(len(floor)):
        risen += totals[k] > 1.3 * BLOCK * floor[k]
    busy = 2 * _BUSY if 2 * risen > len(floor) else _BUSY
    for k in range(len(floor)):
        mean, totals[k] = totals[k] / BLOCK, 0
        if mean > busy * floor[k]:
            lowest[k] = min(lowest[k], mean)
            busy_blocks[k] += 1
            if (busy_blocks[k] - 4) * BLOCK * len(floor) < MAX_BURST_SAMPLES:  # else it has stayed
                continue
            floor[k] = lowest[k]
        elif mean > floor[k] / (2 * _BUSY):
            floor[k] += (mean - floor[k]) / _FLOOR_BLOCKS
        else:
            floor[k] = mean
        lowest[k], busy_blocks[k] = np.inf, 0
