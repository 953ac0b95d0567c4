"""Which bins of a spectrogram are one sender's: its band, its ghosts and its neighbours.

Bins that follow one sender's keying are that sender's. The harmonics and the image that a
receiver adds go on and off with it, and the two tones of FSK take turns. Others are unrelated.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rfprint.dsp.baseband import middle
from rfprint.dsp.channels import STOP
from rfprint.dsp.spectra import wrapped
from rfprint.signals.keyed.spectrogram import WIDE_STEP, Spectrogram, steady_lines
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

_LOOKED_FRAMES = 512
_RUNNING_FRAMES = 8  # looked at in a row, so that changes from frame to frame show
_IDLE_FRAMES = 6  # looked at either side of a burst
_DEPTH = 0.01  # a band ends 20 dB below its peak
_SWELL_BINS = 16  # either side
_NULL_BINS = 3
_VALLEY = 4.0  # a dip of 6 dB parts two signals
_TONE_BALANCE = 0.04  # the rarer tone of FSK has at least this share of the other's energy
_RELATED = 0.25  # the correlation of two bins' changes that shows one keying behind both
_SURE_SIGMAS = 2.5
_TELLING_FRAMES = 24  # in fewer, a signal under a stronger one cannot show that it is its own
_GHOST_DEPTH = 2.5  # clipping's strongest harmonic is 9.5 dB down; this leaves room for filters
_SPURIOUS_DEPTH = 1e3  # an 8-bit receiver's own spurs reach to 30 dB below a signal
_HARMLESS = 0.003  # of a burst's power: a neighbour that is weaker may stay in its row
_HARMFUL = 0.1
_NARROW_BINS = 6
_NEARBY_BINS = 32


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
        self._frames, self._power, self.excess, self._beyond = _gather(
            spectrogram.powers, self._floor, first, last, spectrogram.frames
        )

    def strongest(self, bins: Array) -> int:
        return int(bins[self.excess[bins].argmax()])

    def band_around(self, peak: int) -> Band:
        """The bins that stand above the noise around a peak, and any other tone of its FSK."""
        low, high, peak, noise = _band_around(
            self._power, self._frames, self.excess, self._beyond, self._floor, peak
        )
        return Band(low, high, peak, len(self._floor), noise)

    def is_ghost(self, band: Band) -> bool:
        """Whether a stronger signal elsewhere is on whenever this is, and makes it."""
        return _is_ghost(self._power, self._frames, self._floor, self._beyond, band.peak, band.bins)

    def is_ripple(self, band: Band) -> bool:
        """Whether a narrow band barely rises over the noise and the splatter around it."""
        around = np.arange(band.peak - _SWELL_BINS, band.peak + _SWELL_BINS) % band.size
        usual = middle(np.maximum(self.excess[around], 0))
        return band.is_narrow and bool(self.excess[band.peak] < 3 * usual)

    def is_outshone(self, band: Band, *, by: float) -> bool:
        """Whether anything nearby, during the span or next to it, is so many times stronger."""
        levels = np.maximum(self.excess, self._beyond)
        levels[band.bins] = 0
        near = np.arange(band.low - _NEARBY_BINS, band.high + _NEARBY_BINS) % band.size
        return bool(levels[near].max() > by * np.median(self.excess[band.bins]))

    def room(self, band: Band, *, clipped: bool) -> tuple[float, bool]:
        """The widest cutoff that keeps neighbours out, and whether one lies too near for that."""
        stray, level = _strays(self._power, self.excess, self._beyond, self._floor, band.bins)
        if clipped:  # the receiver's DC then wanders between pulses
            stray[[-1, 0, 1]] = 0
        apart = np.abs(wrapped(np.arange(band.size) / band.size - band.center))
        nearest = float(apart[stray > _HARMLESS * level].min(initial=STOP / 2))
        crowded = stray[apart < STOP * band.width / 2].sum() > _HARMFUL * level
        return max(nearest / STOP, band.width / 2), bool(crowded)


@kernel
def _gather(
    powers: Array, floor: Array, first: int, last: int, now: int
) -> tuple[Array, Array, Array, Array]:
    """The frames, their power, its mean excess, and the greater excess just before or after."""
    first = min(max(first, 0), now - 1)
    last = max(min(last, now), first + 1)
    frames = np.arange(first, min(last, first + _LOOKED_FRAMES))
    if len(frames) < last - first:
        spacing = (last - first - _RUNNING_FRAMES) / (_LOOKED_FRAMES // _RUNNING_FRAMES - 1)
        for row in range(len(frames)):
            frames[row] = first + int(row // _RUNNING_FRAMES * spacing) + row % _RUNNING_FRAMES
    power = np.empty((len(frames), len(floor)), np.float32)
    for row in range(len(frames)):
        source, target = powers[frames[row] % len(powers)], power[row]
        for k in range(len(floor)):
            target[k] = source[k]
    # The frame next to either end may hold part of the burst.
    before = np.arange(max(first - 1 - _IDLE_FRAMES, 0), first - 1) % len(powers)
    after = np.arange(last + 1, min(last + 1 + _IDLE_FRAMES, now)) % len(powers)
    beyond = np.maximum(_mean(powers, before), _mean(powers, after)) - floor
    return frames, power, _mean(power, np.arange(len(power))) - floor, np.maximum(beyond, 0)


@kernel
def _mean(power: Array, rows: Array) -> Array:
    """Of no rows it is zero."""
    total = np.zeros(power.shape[1], np.float32)
    for row in rows:
        values = power[row]
        for k in range(len(total)):
            total[k] += values[k]
    return total / np.float32(max(len(rows), 1))


@kernel
def _strays(
    power: Array, excess: Array, beyond: Array, floor: Array, bins: Array
) -> tuple[Array, float]:
    """The power of neighbours in each bin, and that of the burst while it is keyed.

    A neighbour shows where the burst is off: between its pulses, and either side of it.
    """
    own = np.zeros(len(power))
    for column in bins:
        own += power[:, column]
    level = (own * own).sum() / (own.sum() + 1e-300)
    off = own < 0.05 * level
    gaps = np.flatnonzero(off[:-2] & off[1:-1] & off[2:]) + 1
    stray = np.maximum(beyond, _mean(power, gaps) - floor) if len(gaps) > _IDLE_FRAMES else beyond
    # One may also lie wholly within the burst, where it is stronger or comes and goes.
    eighths = np.empty((8, len(floor)), np.float32)
    for part in range(8):
        eighths[part] = _mean(
            power, np.arange(len(power) * part // 8, len(power) * (part + 1) // 8)
        )
    peak = excess[bins].max()
    for k in range(len(floor)):
        most = eighths[:, k].max()
        passing = (
            len(power) > _TELLING_FRAMES
            and most > _HARMFUL * peak
            and most > 10 * np.median(eighths[:, k])
        )
        if passing or excess[k] > peak:
            stray[k] = max(stray[k], most - floor[k])
    stray = np.minimum(stray, 8 * excess) + floor
    stray[stray < 8 * np.median(stray)] = 0
    for line in np.flatnonzero(steady_lines(floor)):  # those are subtracted instead
        for column in range(line - 2, line + 3):
            stray[column % len(stray)] -= 1.5 * floor[column % len(stray)]
    stray[bins] = 0
    return np.maximum(stray, 0), level


@kernel
def _band_around(
    power: Array, frames: Array, excess: Array, beyond: Array, floor: Array, peak: int
) -> tuple[int, int, int, float]:
    size, doubt = len(floor), 0.3 + 4 / np.sqrt(len(frames))
    for _ in range(3):  # a band may reach a higher peak, which is then its own
        swell = _swell(excess, beyond, peak)
        significant = floor * doubt + swell * (1 + 2 * doubt)
        low, high = _own_bins(power, frames, excess, beyond, significant, peak)
        if high - low >= size:
            low, high = 1 - size // 2, size // 2
        bins = np.arange(low, high + 1) % size
        earlier, peak = peak, bins[excess[bins].argmax()]
        if peak == earlier:
            break
    noise = min(floor[bins].mean(), 2 * np.median(floor[bins]))
    return low, high, peak, noise + swell


@kernel
def _swell(excess: Array, beyond: Array, peak: int) -> float:
    """The noise that has come on round a peak since the floor was taken, and outlasts its span."""
    reach = min(_SWELL_BINS, len(excess) // 2)
    around = np.arange(peak - reach, peak + reach) % len(excess)
    swell = np.sort(np.minimum(excess[around], 1.5 * beyond[around]))[len(around) * 2 // 5]
    return float(swell if 0 < swell < 0.3 * excess[peak] else 0.0)


@kernel
def _own_bins(
    power: Array, frames: Array, excess: Array, beyond: Array, significant: Array, peak: int
) -> tuple[int, int]:
    size = len(excess)
    low, high = _lobe(power, excess, beyond, significant, peak)
    strongest = 0.0
    peaks = np.flatnonzero(excess > np.maximum(_TONE_BALANCE * excess[peak], significant))
    for column in peaks[np.argsort(-excess[peaks])]:
        level, at = excess[column], peak + (column - peak + size // 2) % size - size // 2
        if level < strongest / _VALLEY:
            break  # what is left may be the harmonics of the other tone
        beside = max(excess[column - 1], excess[(column + 1) % size])
        if (
            column != peak
            and level >= beside
            and _are_tones(power, frames, excess, beyond, peak, column)
        ):
            strongest = max(strongest, level)
            if not low <= at <= high:
                other_low, other_high = _lobe(power, excess, beyond, significant, column)
                low, high = min(low, other_low + at - column), max(high, other_high + at - column)
    return low, high


@kernel
def _lobe(
    power: Array, excess: Array, beyond: Array, significant: Array, peak: int
) -> tuple[int, int]:
    """The bins round a peak, down to the noise or to the valley before another signal."""
    size, ends = len(excess), np.zeros(2, np.int64)
    for side in range(2):
        valley, valley_at = excess[peak], 1
        for distance in range(1, size // 2 + 1):
            column = (peak + (2 * side - 1) * distance) % size
            level = excess[column]
            if level < max(_DEPTH * excess[peak], significant[column]):
                # A wide signal's spectrum has nulls, and over few frames dips by chance.
                if distance - ends[side] > min(distance // 4, _NULL_BINS):
                    break
                continue
            # Keying makes a comb of lines, whose valleys part nothing.
            if level > _VALLEY * valley and (
                not _shares_span(power, excess, beyond, peak, column)
                or _outlasts(power, peak, column)
            ):
                ends[side] = valley_at
                break
            if level < valley:
                valley, valley_at = level, distance
            ends[side] = distance
    return peak - max(ends[0], 1), peak + max(ends[1], 1)


@kernel
def _outlasts(power: Array, peak: int, column: int) -> bool:
    """Whether the peak is often off, and a bin goes on meanwhile as if nothing had happened."""
    own = _amplitudes(power, peak) ** 2
    off = own < 0.1 * own.mean()
    often = off.sum() > max(len(own) // 4, _TELLING_FRAMES)
    return bool(often and 0.5 < power[off, column].mean() / power[:, column].mean() < 1.3)


@kernel
def _shares_span(power: Array, excess: Array, beyond: Array, peak: int, column: int) -> bool:
    """Whether a bin is busy in both halves of the span, and no more outside it than the peak."""
    early, late = power[: len(power) // 2, column].sum(), power[len(power) // 2 :, column].sum()
    outside = beyond[column] / excess[column] - beyond[peak] / excess[peak]
    return bool(outside < 0.25 and min(early, late) > 0.2 * max(early, late))


@kernel
def _are_tones(
    power: Array, frames: Array, excess: Array, beyond: Array, peak: int, column: int
) -> bool:
    """Whether two peaks take turns. Less proof will do if they are alike, and share a span."""
    likeness, sigmas = _likeness(power, frames, peak, column)
    size = len(excess)
    if abs((column - peak + size // 2) % size - size // 2) > _NEARBY_BINS:
        return likeness <= -_RELATED and sigmas > 2 * _SURE_SIGMAS
    if likeness > -_RELATED or sigmas > _SURE_SIGMAS:
        return likeness <= -_RELATED
    return (
        excess[column] > excess[peak] / _VALLEY
        and beyond[column] < 0.1 * excess[column]
        and _shares_span(power, excess, beyond, peak, column)
    )


@kernel
def _likeness(power: Array, frames: Array, one: int, other: int) -> tuple[float, float]:
    """The correlation of two peaks' changes in amplitude, and how far that is from chance."""
    first, second = _amplitudes(power, one), _amplitudes(power, other)
    product = energy = other_energy = scatter = 0.0
    for row in range(1, len(frames)):
        if frames[row] == frames[row - 1] + 1:
            change, other_change = first[row] - first[row - 1], second[row] - second[row - 1]
            product += change * other_change
            energy += change * change
            other_energy += other_change * other_change
            scatter += (change * other_change) ** 2
    if not scatter:
        return 0.0, 0.0
    return product / np.sqrt(energy * other_energy), abs(product) / np.sqrt(scatter)


@kernel
def _amplitudes(power: Array, peak: int) -> Array:
    lobe = power[:, peak - 1] + power[:, peak] + power[:, (peak + 1) % power.shape[1]]
    amplitudes: Array = np.sqrt(lobe.astype(np.float64))
    return amplitudes


@kernel
def _is_ghost(
    power: Array, frames: Array, floor: Array, beyond: Array, peak: int, bins: Array
) -> bool:
    """``beyond`` is each bin's excess just before or after the span, whichever is greater."""
    own = power[:, peak].astype(np.float64)
    on = own > 0.3 * (own * own).sum() / (own.sum() + 1e-300)
    count, size = on.sum(), len(floor)
    if not count:
        return False
    level = own[on].mean()
    while_on = _mean(power, np.flatnonzero(on)) - floor
    stronger_bins = while_on > _GHOST_DEPTH * level
    stronger_bins[bins] = False
    for column in range(size):
        beside = max(while_on[column - 1], while_on[(column + 1) % size])
        if not stronger_bins[column] or while_on[column] < beside:
            continue
        stronger = power[:, column] > level
        covered = (stronger & on).sum() / count
        otherwise = (stronger & ~on).sum() / max(len(own) - count, 1)
        depth = while_on[column] / level
        if covered > 0.85 and (
            (len(own) - count > 4 and otherwise < covered - 0.25)
            or len(own) < _TELLING_FRAMES
            or depth > _SPURIOUS_DEPTH
        ):
            return True
        same_span = beyond[column] < 0.05 * while_on[column] and stronger.mean() > 0.7
        if same_span:
            likeness, sigmas = _likeness(power, frames, peak, column)
            sideband = abs((column - peak + size // 2) % size - size // 2) <= _SWELL_BINS
            if depth > (10 if sideband else 1 / _DEPTH) or (
                likeness > _RELATED and sigmas > _SURE_SIGMAS
            ):
                return True
    return False
