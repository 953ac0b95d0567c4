"""Time-frequency regions: the frames and bins of a spectrogram that are one sender's."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rfprint.detect.occupied_band import NEARBY_BINS, band_around
from rfprint.detect.spectrogram import NO_RUN, WIDE_STEP, Spectrogram, steady_lines
from rfprint.detect.spurs import IDLE_FRAMES, is_spur
from rfprint.dsp.channels import STOP
from rfprint.dsp.ranks import median
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

_NARROW_BINS = 6
_LEAST_ENERGY = 60.0  # in a run's hits, over its floor: no burst that is kept has less
_SWING_BINS, _LEAP_BINS = 2, 4  # a carrier moves no further between pulses, and between repeats
_LEAST_DUTY = 0.015  # of a weak run's frames are hits: half of what the sparsest line code gives
_PURE = 0.7  # of the power round a carrier lies in its own three bins; of noise, under a half
_SAME_LEVEL = 8.0  # times: what falling between two bins and short pulses do to a run's level
_BAND_FRAMES, _NEIGHBOUR_FRAMES = 256, 96  # that are looked at, spread over a region
_RUNNING_FRAMES = 8  # looked at in a row, so that changes from frame to frame show
_HARMLESS, _HARMFUL = 0.003, 0.1  # of a sender's power: a neighbour in its channel, or in its band
_OFF = 0.05  # of the keyed power


@dataclass(frozen=True)
class Band:
    """Bins ``low`` to ``high`` inclusive, which may run past either end of the spectrum."""

    low: int
    high: int
    peak: int
    size: int
    noise: float  # in each bin

    @property
    def center(self) -> float:
        """In cycles a sample, as is the width."""
        return ((self.low + self.high) / (2 * self.size) + 0.5) % 1 - 0.5

    @property
    def width(self) -> float:
        return (self.high - self.low + 1) / self.size

    @property
    def is_narrow(self) -> bool:
        return self.high - self.low < _NARROW_BINS

    @property
    def is_wide(self) -> bool:
        return self.high - self.low >= WIDE_STEP

    @cached_property
    def bins(self) -> Array:
        return np.arange(self.low, self.high + 1) % self.size

    @cached_property
    def wide_columns(self) -> Array:
        count = self.size // WIDE_STEP
        wide = np.arange(self.low // WIDE_STEP - 1, self.high // WIDE_STEP + 1)[:count]
        return self.size + wide % count if self.is_wide else wide[:0]

    @cached_property
    def columns(self) -> Array:
        """Those of the spectrogram's columns that a signal in this band may hit."""
        return np.append(self.bins, self.wide_columns) if self.is_wide else self.bins

    def meets(self, other: Band) -> bool:
        """Whether either holds the other's peak."""
        return self._holds(other.peak) or other._holds(self.peak)

    def _holds(self, column: int) -> bool:
        return (column - self.low) % self.size <= self.high - self.low


@dataclass
class Region:
    """A band, in the frames from ``first`` up to ``last``."""

    first: int
    last: int
    band: Band
    going_on: bool = False  # it has not ended, but has lasted long

    @classmethod
    def around(
        cls, spectrogram: Spectrogram, first: int, last: int, low: int, high: int
    ) -> Region | None:
        """The band round the strongest of these bins, unless they are a stronger signal's skirt."""
        floor, size = spectrogram.floor, spectrogram.size
        frames, power, excess, beyond = _gather(
            spectrogram.powers, floor, first, last, spectrogram.frames, _BAND_FRAMES
        )
        bins = np.arange(low, high + 1) % size
        own = int(bins[excess[bins].argmax()])
        lowest, highest, peak, noise = band_around(power, frames, excess, beyond, floor, own)
        if excess[peak] > _SAME_LEVEL / 2 * excess[own]:
            return None
        return cls(first, last, Band(lowest, highest, peak, size, noise))

    def widen(self, low: int, high: int) -> None:
        """Take in the bins through which the carrier has swung."""
        band = self.band
        turns = round((band.low + band.high - low - high) / 2 / band.size) * band.size
        low, high = min(band.low, low + turns - 1), max(band.high, high + turns + 1)
        self.band = Band(low, min(high, low + band.size - 1), band.peak, band.size, band.noise)

    def is_spur(self, spectrogram: Spectrogram) -> bool:
        band = self.band
        return is_spur(
            spectrogram.powers,
            self.first,
            self.last,
            spectrogram.frames,
            band.low,
            band.high,
        )

    def neighbours(self, spectrogram: Spectrogram, *, clipped: bool) -> Neighbours:
        floor, band = spectrogram.floor, self.band
        _, power, excess, beyond = _gather(
            spectrogram.powers, floor, self.first, self.last, spectrogram.frames, _NEIGHBOUR_FRAMES
        )
        return Neighbours(*_neighbours(power, excess, beyond, floor, band.low, band.high, clipped))


class Neighbours(NamedTuple):
    room: float  # the widest cutoff that keeps them out, in cycles a sample
    crowd: bool  # whether one lies too near for that
    strongest: float  # anything nearby, then or just beside it, over a usual bin of its own


class RegionSearch:
    """Makes regions of a spectrogram's runs as they end. ``silence`` frames end one."""

    def __init__(self, spectrogram: Spectrogram, silence: int) -> None:
        self._spectrogram, self._silence = spectrogram, silence
        self._reach = np.zeros((2, len(spectrogram.first)), np.int64)  # bins below and above

    def regions(self, ending: Array, *, final: bool) -> Iterator[tuple[int, Region]]:
        """Those of these runs that are no spur and no other run's: the strongest first."""
        spectrogram, size = self._spectrogram, self._spectrogram.size
        runs = spectrogram.first, spectrogram.last, spectrogram.sums
        lately = spectrogram.frames - (0 if final else self._silence)
        columns = ending.nonzero()[0]
        for column in columns[np.lexsort((-spectrogram.energy[columns], columns >= size))].tolist():
            if spectrogram.first[column] == NO_RUN:
                continue
            low = (column - size) * WIDE_STEP
            high = low + 2 * WIDE_STEP - 1
            if column < size:
                own, low, high = _joined(*runs, self._reach, spectrogram.floor, column, lately)
                if not own:
                    continue
            first, last = int(spectrogram.first[column]), int(spectrogram.last[column]) + 1
            spectrogram.first[column] = NO_RUN
            # One frame holds only the click of an edge.
            run = Region(first, last, Band(low - 1, high + 1, column, size, 0))
            if last - first < 2 or (column < size and run.is_spur(spectrogram)):
                continue
            region = Region.around(spectrogram, first, last, low, high)
            if region is None:
                continue
            region.going_on = last > lately
            if column < size:
                region.widen(low, high)
            elif region.is_spur(spectrogram):
                continue
            if self._absorbs_its_band(region, column, final):
                yield column, region

    def reopen(self, column: int, region: Region, first: int) -> None:
        """Let a region's run go on, from this frame."""
        self._spectrogram.first[column], self._spectrogram.last[column] = first, region.last - 1

    def _absorbs_its_band(self, region: Region, column: int, final: bool) -> bool:
        """End the lesser runs in a region's band, unless it is a stronger one's or must wait."""
        runs, band = self._spectrogram, region.band
        rivals = band.bins if column < runs.size else band.wide_columns
        if column not in rivals:
            return False
        rivals = rivals[runs.first[rivals] != NO_RUN]
        if not len(rivals):
            return True
        if runs.energy[best := rivals[runs.energy[rivals].argmax()]] > runs.energy[column]:
            runs.first[best] = min(runs.first[best], region.first)
            return False
        # One that went on for long is another sender's.
        rivals = rivals[region.going_on | (runs.last[rivals] < region.last + self._silence // 2)]
        region.first = int(runs.first[rivals].min(initial=region.first))
        region.last = int(runs.last[rivals].max(initial=region.last - 1)) + 1
        runs.first[rivals] = NO_RUN
        self._reach[:, rivals] = 0
        if final or region.going_on or runs.frames - region.last >= self._silence // 2:
            return True
        self.reopen(column, region, region.first)
        return False


@kernel
def _joined(
    first: Array, last: Array, sums: Array, reach: Array, floor: Array, column: int, lately: int
) -> tuple[bool, int, int]:
    """Join a run with those beside it, as a carrier between bins or on the move makes them.

    Returns whether it is left standing, and its lowest and highest bin.
    """
    size, count, energy, squares, purity = len(floor), sums[0], sums[1], sums[2], sums[3]
    level = squares[column] / energy[column]
    low, high = column - reach[0, column], column + reach[1, column]
    reach[0, column] = reach[1, column] = 0
    # Noise has peaks in any bin now and then, and would join them all.
    clear = purity[column] > _PURE * energy[column] and count[column] > 2
    at = before = column - size // 2 - 1 if clear else column - 2
    while (at := at + 1) < 2 * column - before:
        other = at % size
        if other == column or first[other] == NO_RUN:
            continue
        ratio = squares[other] / energy[other] / level
        alike = clear and purity[other] > _PURE * energy[other] and count[other] > 2
        alike = alike and 1 / _SAME_LEVEL < ratio < _SAME_LEVEL
        successive = first[other] > last[column] or first[column] > last[other]
        apart = max(at - reach[0, other] - high, low - at - reach[1, other])
        alike = alike and apart <= (_LEAP_BINS if successive else _SWING_BINS)
        stronger = energy[other] > energy[column] and (alike or abs(at - column) == 1)
        yields = stronger or (alike and last[column] <= lately < last[other])
        if not (yields or alike):
            continue
        kept, ended = (other, column) if yields else (column, other)
        first[kept], first[ended] = min(first[kept], first[ended]), NO_RUN
        if alike:
            last[kept] = max(last[kept], last[ended])
            for each in range(len(sums)):
                sums[each, kept] += sums[each, ended]
            low, high = min(low, at - reach[0, other]), max(high, at + reach[1, other])
            reach[0, other], reach[1, other] = (at - low) * yields, (high - at) * yields
        if yields:
            return False, low, high
        at = before
    sparse = count[column] < _LEAST_DUTY * (last[column] - first[column])
    if (sparse and level < _LEAST_ENERGY * floor[column]) or energy[column] < _LEAST_ENERGY * floor[
        column
    ]:
        first[column] = NO_RUN
    return first[column] != NO_RUN, low, high


@kernel
def _gather(
    powers: Array, floor: Array, first: int, last: int, now: int, most: int
) -> tuple[Array, Array, Array, Array]:
    """The frames, their power, its mean excess, and the greater excess just before or after."""
    first = min(max(first, 0), now - 1)
    last, size = max(min(last, now), first + 1), len(floor)
    count = min(last - first, most)
    span = max(last - first, most) - _RUNNING_FRAMES
    leaps = most // _RUNNING_FRAMES - 1
    frames, power = np.empty(count, np.int64), np.empty((count, size), np.float32)
    excess = np.zeros(size, np.float32)
    for row in range(count):
        frames[row] = first + row // _RUNNING_FRAMES * span // leaps + row % _RUNNING_FRAMES
        source, target = powers[frames[row] & (len(powers) - 1)], power[row]
        for k in range(size):
            target[k], excess[k] = source[k], excess[k] + source[k]
    # The frame next to either end may hold part of the burst.
    beyond = _mean_of(powers, max(first - 1 - IDLE_FRAMES, 0), first - 1)
    after = _mean_of(powers, last + 1, min(last + 1 + IDLE_FRAMES, now))
    for k in range(size):
        excess[k] = excess[k] / count - floor[k]
        beyond[k] = max(max(beyond[k], after[k]) - floor[k], 0)
    return frames, power, excess, beyond


@kernel
def _mean_of(power: Array, first: int, last: int) -> Array:
    """Of a span of rows, which may run on round a ring. Of no rows it is zero."""
    mean = np.zeros(power.shape[1], np.float32)
    for row in range(first, last):
        _add_to(mean, power[row % len(power)], 1 / (last - first))
    return mean


@kernel
def _add_to(total: Array, values: Array, weight: float) -> None:
    for k in range(len(total)):
        total[k] += np.float32(weight) * values[k]


@kernel
def _neighbours(
    power: Array, excess: Array, beyond: Array, floor: Array, low: int, high: int, clipped: bool
) -> tuple[float, bool, float]:
    """They show where the sender is off: beside the region, and in its gaps."""
    size, own, total, squares = len(floor), np.zeros(len(power)), 1e-300, 0.0
    for row in range(len(power)):
        for column in range(low, high + 1):
            own[row] += power[row, column % size]
        total, squares = total + own[row], squares + own[row] ** 2
    level, gaps, between = squares / total, 0, np.zeros(size, np.float32)
    for row in range(1, len(power) - 1):
        if max(own[row - 1], own[row], own[row + 1]) < _OFF * level:
            gaps += 1
            _add_to(between, power[row], 1.0)
    stray = np.empty(size)
    for k in range(size):
        during = between[k] / max(gaps, 1) - floor[k]
        if gaps <= IDLE_FRAMES:  # what is strong must then be a neighbour, beyond the own skirts
            skirt = min((low - k) % size, (k - high) % size) <= (high - low) // 2
            during = excess[k] * (excess[k] > _HARMFUL * level * (4 if skirt else 0.25))
        stray[k] = min(max(beyond[k], during), 8 * excess[k]) + floor[k]
    usual = median(stray.copy())
    for line in steady_lines(floor):  # those are subtracted instead
        for k in range(line - 2, line + 3):
            stray[k % size] -= 1.5 * floor[k % size]
    nearest, crowding, width = STOP / 2, 0.0, (high - low + 1) / size
    strongest, highest = 0.0, 1e-30
    for k in range(low, high + 1):
        highest = max(highest, excess[k % size])
    for k in range(high + 1, low + size):
        if min(k - high, low + size - k) <= NEARBY_BINS:
            strongest = max(strongest, excess[k % size], beyond[k % size])
        # A clipping receiver's DC wanders between pulses.
        if stray[k % size] > 8 * usual and not (clipped and (k + 1) % size <= 2):
            apart = min(k - (low + high) / 2, (low + high) / 2 + size - k) / size
            nearest = min(nearest, apart) if stray[k % size] > _HARMLESS * level else nearest
            crowding += stray[k % size] * (apart < STOP * width / 2)
    return (
        max(nearest / STOP, width / 2),
        crowding > _HARMFUL * level,
        strongest / (highest / 2),
    )
