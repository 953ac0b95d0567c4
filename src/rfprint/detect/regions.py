"""Time-frequency regions: the frames and bins of a spectrogram that are one sender's."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rfprint.detect.occupied_band import band_around
from rfprint.detect.spectrogram import NO_RUN, WIDE_STEP, Spectrogram
from rfprint.detect.spurs import is_spur
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

_NARROW_BINS = 6
_LEAST_ENERGY = 60.0  # in a run's hits, over its floor: no burst that is kept has less
_SWING_BINS, _LEAP_BINS = 2, 4  # a carrier moves no further between pulses, and between repeats
_LEAST_DUTY = 0.015  # of a weak run's frames are hits: half of what the sparsest line code gives
_PURE = 0.7  # of the power round a carrier lies in its own three bins; of noise, under a half
_SAME_LEVEL = 8.0  # times: what falling between two bins and short pulses do to a run's level
_BAND_FRAMES = 256  # that are looked at, spread over a region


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

    def is_spur(self, spectrogram: Spectrogram) -> bool:
        low, high = self.band.low, self.band.high
        return is_spur(spectrogram.powers, self.first, self.last, spectrogram.frames, low, high)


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
            if not (band := self._band(first, last, low, high, swung=column < size)):
                continue
            region = Region(first, last, band, going_on=last > lately)
            if column >= size and region.is_spur(spectrogram):
                continue
            if self._absorbs_its_band(region, column, final):
                yield column, region

    def _band(self, first: int, last: int, low: int, high: int, *, swung: bool) -> Band | None:
        """That round the strongest of these bins, and all of them if a carrier ``swung`` there."""
        spectrogram, size = self._spectrogram, self._spectrogram.size
        bins = np.arange(low, high + 1) % size
        # Noise may hold a run open long after its sender, and would drown what that shows.
        levels = np.einsum("ij->i", spectrogram.rows(first, last).take(bins, 1)).astype(float)
        loud = first + np.flatnonzero(_SAME_LEVEL * levels.sum() * levels >= levels @ levels)
        excerpt = spectrogram.excerpt(int(loud[0]), int(loud[-1]) + 1, _BAND_FRAMES)
        own = int(bins[excerpt.excess[bins].argmax()])
        if not (found := band_around(excerpt, spectrogram.floor, own)):
            return None
        lowest, highest, peak, noise = found
        if swung:
            turns = round((lowest + highest - low - high) / 2 / size) * size
            lowest, highest = min(lowest, low + turns - 1), max(highest, high + turns + 1)
        return Band(lowest, min(highest, lowest + size - 1), peak, size, noise)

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
    if (level if sparse else energy[column]) < _LEAST_ENERGY * floor[column]:
        first[column] = NO_RUN
    return first[column] != NO_RUN, low, high
