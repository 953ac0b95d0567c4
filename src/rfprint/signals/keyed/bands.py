"""Which bins of a spectrogram are one sender's: its band, its ghosts and its neighbours.

Bins that follow one sender's keying are that sender's. The harmonics and the image that a
receiver adds go on and off with it, and the two tones of FSK take turns. Others are unrelated.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rfprint.dsp.channels import STOP
from rfprint.dsp.ranks import median, middle
from rfprint.dsp.spectra import wrapped
from rfprint.signals.keyed import company, lobes
from rfprint.signals.keyed.spectrogram import WIDE_STEP, Spectrogram, steady_lines
from rfprint.signals.keyed.tracks import NEARBY_BINS, SWELL_BINS, gather
from rfprint.support.arrays import Array

_HARMLESS = 0.003  # of a burst's power: a neighbour that is weaker may stay in its row
_NARROW_BINS = 6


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

    def meets(self, other: "Band") -> bool:
        """Whether either holds the other's peak."""
        return self._holds(other.peak) or other._holds(self.peak)

    def _holds(self, column: int) -> bool:
        return (column - self.low) % self.size <= self.high - self.low


class Look:
    """A spread of the frames from ``first`` up to ``last``, and those just before and after."""

    def __init__(self, spectrogram: Spectrogram, first: int, last: int) -> None:
        self._floor = spectrogram.floor
        self._frames, self._power, self.excess, self._beyond = gather(
            spectrogram.powers, self._floor, first, last, spectrogram.frames
        )

    def strongest(self, bins: Array) -> int:
        return int(bins[self.excess[bins].argmax()])

    def band_around(self, peak: int) -> Band:
        """The bins that stand above the noise around a peak, and any other tone of its FSK."""
        low, high, peak, noise = lobes.band_around(
            self._power, self._frames, self.excess, self._beyond, self._floor, peak
        )
        return Band(low, high, peak, len(self._floor), noise)

    def is_ghost(self, band: Band) -> bool:
        """Whether a stronger signal elsewhere is on whenever this is, and makes it."""
        return company.is_ghost(
            self._power, self._frames, self._floor, self._beyond, band.peak, band.bins
        )

    def is_ripple(self, band: Band) -> bool:
        """Whether a narrow band barely rises over the noise and the splatter around it."""
        around = np.arange(band.peak - SWELL_BINS, band.peak + SWELL_BINS)
        usual = max(middle(self.excess.take(around, mode="wrap")), 0)
        return band.is_narrow and bool(self.excess[band.peak] < 3 * usual)

    def is_outshone(self, band: Band, *, by: float) -> bool:
        """Whether anything nearby, during the span or next to it, is so many times stronger."""
        levels = np.maximum(np.maximum(self.excess, self._beyond), self._passing(band.bins))
        levels[band.bins] = 0
        near = np.arange(band.low - NEARBY_BINS, band.high + NEARBY_BINS) % band.size
        return bool(levels[near].max() > by * median(self.excess[band.bins].astype(float)))

    def room(self, band: Band, *, clipped: bool) -> tuple[float, bool]:
        """The widest cutoff that keeps neighbours out, and whether one lies too near for that."""
        stray, level = self._neighbours(band.bins)
        if clipped:  # the receiver's DC then wanders between pulses
            stray[[-1, 0, 1]] = 0
        apart = np.abs(wrapped(np.arange(band.size) / band.size - band.center))
        nearest = float(apart[stray > _HARMLESS * level].min(initial=STOP / 2))
        crowded = stray[apart < STOP * band.width / 2].sum() > company.HARMFUL * level
        return max(nearest / STOP, band.width / 2), bool(crowded)

    def _neighbours(self, bins: Array) -> tuple[Array, float]:
        """Their power in each bin, and that of the burst while it is keyed."""
        floor = self._floor
        between, level = company.between_pulses(self._power, bins)
        stray = np.maximum(np.maximum(self._beyond, between - floor), self._passing(bins))
        stray = np.minimum(stray, 8 * self.excess) + floor
        stray[stray < 8 * median(stray.astype(float))] = 0
        for line in steady_lines(floor):  # those are subtracted instead
            near = np.arange(line - 2, line + 3) % len(floor)
            stray[near] -= 1.5 * floor[near]
        stray[bins] = 0
        return np.maximum(stray, 0), level

    def _passing(self, bins: Array) -> Array:
        """The excess, at its height, of neighbours that lie within the span."""
        most = company.within_burst(self._power, self.excess, float(self.excess[bins].max()))
        excess: Array = most - self._floor
        return excess
