"""How far one sender's band reaches round a peak: its lobe, and the other tone of its FSK.

The arrays are those of an :class:`~rfprint.detect.spectrogram.Excerpt`. The kernels are plain
loops, since Numba takes seconds to compile each sort, mask or array expression.
"""

import numpy as np

from rfprint.detect.spectrogram import Excerpt
from rfprint.dsp.ranks import middle
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

NEARBY_BINS = 32

_DEPTH = 0.01  # a band ends 20 dB below its peak
_RELATED = 0.25  # the correlation of two bins' changes that shows one keying behind both
_SURE_SIGMAS = 2.5
# A short packet has too few frames for those. Its tones mirror each other, and do so more than
# once: one sender that ends as another begins changes over two frames, which gives √2 at most.
_MIRRORED, _MIRRORED_SIGMAS = 0.9, 1.45
_TELLING_FRAMES = 24
_RISE_BINS = np.arange(-16, 16)  # round a peak, over which the noise is seen to have risen
_NULL_BINS = 3
_VALLEY = 4.0  # a dip of 6 dB parts two signals
_TONE_BALANCE = 0.04  # the rarer tone of FSK has at least this share of the other's energy


def band_around(excerpt: Excerpt, floor: Array, peak: int) -> tuple[int, int, int, float] | None:
    """The lowest bin, the highest, the peak and the noise; or nothing on a stronger one's skirt."""
    frames, power, excess, beyond = excerpt
    size, doubt, own = len(floor), 0.3 + 4 / len(frames) ** 0.5, excess[peak]
    # Noise that has come on since the floor was taken outlasts the span.
    lasting = np.minimum(excess, 1.5 * beyond)
    for _ in range(3):  # a band may reach a higher peak, which is then its own
        around = lasting.take(peak + _RISE_BINS, mode="wrap")
        rise = float(np.sort(around)[len(around) * 2 // 5])
        rise *= bool(0 < rise < 0.3 * excess[peak])
        significant = floor * doubt + rise * (1 + 2 * doubt)
        low, high = _own_bins(power, frames, excess, beyond, significant, peak)
        if high - low >= size:
            low, high = 1 - size // 2, size // 2
        bins, earlier = np.arange(low, high + 1) % size, peak
        peak = int(bins[excess[bins].argmax()])
        if excess[peak] > _VALLEY * own:
            return None
        if peak == earlier:
            break
    floors = floor[bins]
    return low, high, peak, min(float(floors.sum()) / len(bins), 2 * middle(floors)) + rise


@kernel
def _own_bins(
    power: Array, frames: Array, excess: Array, beyond: Array, significant: Array, peak: int
) -> tuple[int, int]:
    low, high = _lobe(power, excess, beyond, significant, peak)
    size, least, tried, toned = len(excess), _TONE_BALANCE * excess[peak], np.inf, False
    while True:  # through the other peaks, from the strongest down
        column, level = peak, least
        for k in range(size):
            highest = k != peak and excess[k] >= max(excess[k - 1], excess[(k + 1) % size])
            if highest and max(level, significant[k]) < excess[k] < tried:
                column, level = k, excess[k]
        if column == peak:
            return low, high
        tried, at = level, peak + (column - peak + size // 2) % size - size // 2
        # FSK's tones take turns. Less proof will do if they are near, alike, and share a span.
        alike, sigmas = _likeness(power, frames, peak, column)
        twin = level > excess[peak] / _VALLEY and beyond[column] < 0.1 * level
        twin = twin and _shares_span(power, excess, beyond, peak, column)
        near = 0 if twin else _MIRRORED_SIGMAS if alike <= -_MIRRORED else _SURE_SIGMAS
        enough = 2 * _SURE_SIGMAS if abs(at - peak) > NEARBY_BINS else near
        if alike <= -_RELATED and sigmas > enough:
            # What is much weaker than the other tone may be its harmonics.
            least, toned = least if toned else max(least, level / _VALLEY), True
            if not low <= at <= high:
                other_low, other_high = _lobe(power, excess, beyond, significant, column)
                low, high = min(low, other_low + at - column), max(high, other_high + at - column)


@kernel
def _lobe(
    power: Array, excess: Array, beyond: Array, significant: Array, peak: int
) -> tuple[int, int]:
    """The bins round a peak, down to the noise or to the valley before another signal."""
    size, below, end = len(excess), 0, 0
    for side in range(-1, 2, 2):
        below, end = end, 0
        valley, valley_at = excess[peak], 1
        for distance in range(1, size // 2 + 1):
            column = (peak + side * distance) & (size - 1)
            level = excess[column]
            if level < max(_DEPTH * excess[peak], significant[column]):
                # A wide signal's spectrum has nulls, and over few frames dips by chance.
                if distance - end > min(distance // 4, _NULL_BINS):
                    break
                continue
            # Keying makes a comb of lines, whose valleys part nothing.
            if level > _VALLEY * valley and (
                not _shares_span(power, excess, beyond, peak, column)
                or _outlasts(power, peak, column)
            ):
                end = valley_at
                break
            if level < valley:
                valley, valley_at = level, distance
            end = distance
    return peak - max(below, 1), peak + max(end, 1)


@kernel
def _outlasts(power: Array, peak: int, column: int) -> bool:
    """Whether the peak is often off, and a bin goes on meanwhile as if nothing had happened."""
    count, total, squares, throughout, while_off, off = len(power), 1e-300, 0.0, 0.0, 0.0, 0
    for row in range(count):
        own = _lobe_power(power, row, peak)
        total, squares = total + own, squares + own * own
        throughout += power[row, column] / count
    for row in range(count):
        if _lobe_power(power, row, peak) < 0.1 * squares / total:
            while_off, off = while_off + power[row, column], off + 1
    return off > max(count // 4, _TELLING_FRAMES) and 0.5 < while_off / off / throughout < 1.3


@kernel
def _shares_span(power: Array, excess: Array, beyond: Array, peak: int, column: int) -> bool:
    """Whether a bin is busy in both halves of the span, and no more outside it than the peak."""
    early = late = 0.0
    for row in range(len(power)):
        if row < len(power) // 2:
            early += power[row, column]
        else:
            late += power[row, column]
    outside = beyond[column] / excess[column] - beyond[peak] / excess[peak]
    return bool(outside < 0.25 and min(early, late) > 0.2 * max(early, late))


@kernel
def _lobe_power(power: Array, row: int, peak: int) -> float:
    above = (peak + 1) & (power.shape[1] - 1)
    return float(power[row, peak - 1] + power[row, peak] + power[row, above])


@kernel
def _likeness(power: Array, frames: Array, one: int, other: int) -> tuple[float, float]:
    """The correlation of two peaks' changes in amplitude, and how far that is from chance."""
    product = energy = other_energy = scatter = earlier = other_earlier = 0.0
    for row in range(len(frames)):
        amplitude = np.sqrt(np.float64(_lobe_power(power, row, one)))
        other_amplitude = np.sqrt(np.float64(_lobe_power(power, row, other)))
        if row and frames[row] == frames[row - 1] + 1:
            change, other_change = amplitude - earlier, other_amplitude - other_earlier
            product += change * other_change
            energy += change * change
            other_energy += other_change * other_change
            scatter += (change * other_change) ** 2
        earlier, other_earlier = amplitude, other_amplitude
    if not scatter:
        return 0.0, 0.0
    return product / np.sqrt(energy * other_energy), abs(product) / np.sqrt(scatter)
