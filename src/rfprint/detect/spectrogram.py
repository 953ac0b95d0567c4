"""A stream's recent spectrogram, each bin's noise floor, and the runs of hits above it.

A *hit* is a frame in which a bin is a spectral peak well above its floor. A *run* is one bin's
hits, up to a long silence. After the bins come columns for wide signals, each of which is hit
when most of its 32 bins rise. The kernels are plain loops, since Numba takes seconds to compile
each sort, mask or array expression.
"""

import math
from collections.abc import Iterator

import numpy as np
import scipy.fft

from rfprint.detect import MAX_BURST_SAMPLES
from rfprint.dsp.spectra import power_of, taper
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

BLOCK = 32  # frames: floors are updated, and runs are ended, once a block
NO_RUN = -1
WIDE_STEP = 16  # bins from one wide column to the next, which is half of each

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
_IDLE_FRAMES, _FILLED = 3, 8.0


class Spectrogram:
    """Frames are numbered from the stream's start. White noise has its own power in each bin."""

    def __init__(self, sample_rate: float, *, threshold_db: float | None) -> None:
        size = int(np.clip(2 ** round(math.log2(sample_rate / _BIN_HZ)), _FEWEST_BINS, _MOST_BINS))
        self.size, self.frames, self.dc = size, 0, np.complex64(0)
        self.floor = np.zeros(size, np.float32)
        columns = size + size // WIDE_STEP
        self.first = np.full(columns, NO_RUN)  # the first and last hit of each open run
        self.last = np.full(columns, NO_RUN)
        self.sums = np.zeros(
            (4, columns)
        )  # over those hits: 1, power, its square, and times purity
        self.energy = self.sums[1]  # a wide column has no power, and counts instead
        self.powers = np.empty((_KEPT_SAMPLES // size, size), np.float32)
        self._hits = np.empty((_KEPT_SAMPLES // size, columns), np.bool_)
        self._slow = np.ones(size, np.float32)
        self._lowest = np.full(size, np.inf, np.float32)  # block mean, while a bin is busy
        self._busy_blocks = np.zeros(size, np.int64)
        self._patience_blocks = (
            MAX_BURST_SAMPLES // (BLOCK * size) + 4
        )  # a longer level is the floor
        slow_threshold = (
            max(10 ** (threshold_db / 10), _LEAST_THRESHOLD) if threshold_db else _SLOW_THRESHOLD
        )
        self._thresholds = max(_THRESHOLD, slow_threshold), slow_threshold

    def settle(self, samples: Array) -> None:
        """Take the receiver's DC and the first floors from the quietest of the opening samples."""
        frames = samples[: len(samples) // self.size * self.size].reshape(-1, self.size)
        levels = power_of(frames).mean(1)
        self.dc = frames[levels <= 2 * np.quantile(levels, 0.05)].mean()
        power = power_of(self._transform(frames.ravel()))
        count = min(BLOCK, max(len(power) // 8, 1))
        means = power[: len(power) // count * count].reshape(-1, count, self.size).mean(1)
        quiet = means <= _BUSY * (BLOCK / count) * means.min(0)
        self.floor[:] = (means * quiet).sum(0) / quiet.sum(0)
        # A burst may fill all but a few frames, and then only those show the noise beneath it.
        levels = np.sort(power.mean(1))
        idle = levels[levels > 0][:_IDLE_FRAMES]
        if len(idle) and self.floor.mean() > _FILLED * idle[-1]:
            self.floor = np.minimum(self.floor, _BUSY * np.median(self.floor))

    def _transform(self, samples: Array) -> Array:
        frames = samples.reshape(-1, self.size) - self.dc
        frames *= taper(self.size)
        spectra: Array = scipy.fft.fft(frames, overwrite_x=True)
        return spectra

    def search(self, samples: Array, *, silence: int, due: Array) -> Iterator[Array]:
        """Take in whole frames, and pause with a mask of the runs that are to be examined.

        Those have had no hit for ``silence`` frames, or have reached their ``due`` length.
        """
        spectra = self._transform(samples).view(np.float32)
        while len(spectra):
            ending = np.zeros(len(self.first), np.bool_)
            taken = _search(
                spectra, self.frames, self.powers, self._hits, self.floor, self._slow,
                self._lowest, self._busy_blocks, self.first, self.last, self.sums,
                due, ending, *self._thresholds, silence, self._patience_blocks,
            )  # fmt: skip
            self.frames, spectra = self.frames + taken, spectra[taken:]
            if ending.any():
                yield ending

    def take_as_floor(self, bins: Array) -> None:
        """Let the latest block's level be these bins' floor, as a carrier has come to stay."""
        latest = self.powers.take(np.arange(self.frames - BLOCK, self.frames), axis=0, mode="wrap")
        self.floor[bins] = latest[:, bins].mean(0)

    def carriers(self, around: int, reach: int) -> list[float]:
        """In cycles a sample, the steady lines within reach of a bin that can be told from it."""
        size, lines = self.size, steady_lines(self.floor).tolist()
        return [line / size for line in lines if 1 < abs(bins_apart(line, around, size)) <= reach]

    def hit_frames(self, first: int, last: int, columns: Array) -> Array:
        """The frames from ``first`` up to ``last`` in which any of these columns was hit."""
        return _hit_frames(self._hits, max(first, 0), min(last, self.frames), columns)


@kernel
def bins_apart(column: int, other: int, size: int) -> int:
    """How far a bin lies above another, the short way round."""
    return (column - other + size // 2) % size - size // 2


@kernel
def steady_lines(floor: Array) -> Array:
    """The bins in whose floor a carrier or a spur peaks."""
    size, lines, count = len(floor), np.empty(len(floor), np.int64), 0
    for k in range(size):
        beside = max(floor[k - 1], floor[(k + 1) % size])
        lines[count] = k
        count += floor[k] > max(beside, _LINE * max(floor[k - 3], floor[(k + 3) % size]))
    return lines[:count]


@kernel
def _hit_frames(hits: Array, first: int, last: int, columns: Array) -> Array:
    frames, count = np.empty(max(last - first, 0) + 1, np.int64), 0
    for frame in range(first, last):
        row, hit = hits[frame & (len(hits) - 1)], False
        for column in columns:
            hit |= row[column]
        frames[count], count = frame, count + hit
    return frames[:count]


@kernel
def _search(
    spectra: Array,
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
    threshold: float,
    slow_threshold: float,
    silence: int,
    patience_blocks: int,
) -> int:
    size = len(floor)
    ratios, totals = np.empty(size + WIDE_STEP, np.float32), np.zeros(size, np.float32)
    rises = np.empty(size // WIDE_STEP, np.float32)
    for taken in range(len(spectra)):
        power, hit, values = powers[frame % len(powers)], hits[frame % len(hits)], spectra[taken]
        total = np.float32(0)
        for k in range(size):
            power[k] = values[2 * k] * values[2 * k] + values[2 * k + 1] * values[2 * k + 1]
            totals[k] += power[k]
            total += power[k]
        least = np.float32(_DYNAMIC_RANGE) * total + np.float32(1e-37)
        for k in range(size):
            ratios[k] = power[k] / max(floor[k], least)
        for k in range(WIDE_STEP):
            ratios[size + k] = ratios[k]
        if _mark_hits(ratios, rises, slow, hit, np.float32(threshold), np.float32(slow_threshold)):
            for k in range(len(first)):
                if hit[k]:
                    if first[k] == NO_RUN:
                        first[k] = frame
                        sums[0, k] = sums[1, k] = sums[2, k] = sums[3, k] = 0
                    last[k], level = frame, np.float64(power[k]) if k < size else 1.0
                    sums[0, k] += 1
                    sums[1, k] += level
                    sums[2, k] += level * level
                    sums[3, k] += level * _purity(power, k) if k < size else 0
        frame += 1
        if frame % BLOCK == 0:
            _follow_floor(totals, floor, lowest, busy_blocks, patience_blocks)
            for k in range(len(first)):
                over = frame - last[k] > silence or frame - first[k] > due[k]
                ending[k] = first[k] != NO_RUN and over
            if ending.any():
                return taken + 1
    return len(spectra)


@kernel
def _purity(power: Array, peak: int) -> float:
    """The share of the power round a peak that lies in its own three bins."""
    wrap, around = len(power) - 1, 1e-37
    for k in range(peak - _PURITY_BINS, peak + _PURITY_BINS + 1):
        around += power[k & wrap]
    return float(power[(peak - 1) & wrap] + power[peak] + power[(peak + 1) & wrap]) / around


@kernel
def _mark_hits(
    ratios: Array,
    rises: Array,
    slow: Array,
    hit: Array,
    threshold: np.float32,
    slow_threshold: np.float32,
) -> bool:
    """Mark one frame's hits, from each bin's ratio to its floor. Returns whether it has any."""
    size, any_wide = len(slow), False
    # A click or a swell of noise lifts most bins nearby, and a hit must stand above that too.
    for wide in range(len(rises)):
        rise, first = np.float32(1), np.uint64(wide * WIDE_STEP)
        while True:
            above = np.int32(0)
            for k in range(2 * WIDE_STEP):
                above += np.int32(ratios[first + np.uint64(k)] > np.float32(1.5) * rise)
            if above <= WIDE_STEP:
                break
            rise *= np.float32(2)
        rises[wide], hit[size + wide] = rise, rise >= _WIDE_RISE and rise >= slow_threshold
        any_wide |= hit[size + wide]
    high = np.int32(0)
    for wide in range(len(rises)):
        scale = np.float32(1) / max(rises[wide], rises[wide - 1])
        for offset in range(WIDE_STEP):
            at = np.uint64(wide * WIDE_STEP + offset)  # unsigned, so that the loop vectorises
            # Limited, so that a strong pulse leaves no tail.
            ratio = min(ratios[at] * scale, np.float32(2.5) * slow_threshold)
            slow[at] += (ratio - slow[at]) * np.float32(1 / _SLOW_FRAMES)
            limit = slow_threshold if slow[at] > slow_threshold else threshold
            hit[at] = ratios[at] * scale > limit
            high += np.int32(hit[at])
    if not high:
        return any_wide
    wrap = size - 1
    for k in range(size):
        if hit[k]:
            beside = max(ratios[(k - 1) & wrap], ratios[(k + 1) & wrap])
            skirt = max(ratios[(k - _SKIRT_BINS) & wrap], ratios[(k + _SKIRT_BINS) & wrap])
            hit[k] = ratios[k] >= beside and ratios[k] > 2 * skirt
    return True


@kernel
def _follow_floor(
    totals: Array, floor: Array, lowest: Array, busy_blocks: Array, patience_blocks: int
) -> None:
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
            if busy_blocks[k] < patience_blocks:
                continue
            floor[k] = lowest[k]
        elif mean > floor[k] / (2 * _BUSY):
            floor[k] += (mean - floor[k]) / _FLOOR_BLOCKS
        elif mean > 0:  # zeros are lost samples, not quiet air
            floor[k] = mean
        lowest[k], busy_blocks[k] = np.inf, 0
