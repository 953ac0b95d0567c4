"""Second-order wavelet scattering of complex samples.

The Morlet filters are placed as Kymatio places them, so that real input can be checked against it.
"""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby

import numpy as np
import scipy.fft

from rfprint.features.segments import SHORTEST, aligned_segments, segment_length
from rfprint.features.wavelets import BATCH_VALUES
from rfprint.support.arrays import Array
from rfprint.support.checks import as_rows
from rfprint.support.errors import RfprintError
from rfprint.support.jit import kernel
from rfprint.support.threads import map_batches

MAX_SAMPLES = 2**17
_WIDTH = 0.1  # of the averaging filter's spectrum, in cycles a frame
_MARGIN = 10  # frames mirrored beyond each end: the reach of the longest cascade of filters
_REACH = 8  # frames either side: five standard deviations of the averaging filter
_FEATURES = 672
_LOG_FLOOR = 1e-5


@dataclass(frozen=True, eq=False)
class _Filters:
    """Wavelets whose outputs can all be decimated by ``2**depth``."""

    depth: int
    frequencies: list[float]
    gains: Array  # float32 (wavelets, FFT size)
    _folded: dict[int, Array] = field(default_factory=dict)

    def folded(self, step: int) -> Array:
        """The gains for a signal that is already decimated by ``step``."""
        if step not in self._folded:
            self._folded[step] = _fold(self.gains, step)
        return self._folded[step]


class ScatteringBank:
    """Filters for bursts of one length, averaged over frames of ``2**octaves`` samples.

    The first order has ``voices`` wavelets an octave and the second has one. With ``negative``,
    the first order is mirrored to negative frequencies, as complex input needs. ``paths`` holds
    each output row's frequencies in cycles a sample: none, one or two, by its order.
    """

    def __init__(self, length: int, *, octaves: int, voices: int = 8, negative: bool = True):
        whole = all(isinstance(value, int | np.integer) for value in (octaves, voices))
        if not (whole and 1 <= octaves < 18 and 2**octaves <= length and 1 <= voices <= 32):
            raise RfprintError(
                f"scattering of {length} samples needs 2 <= 2**octaves <= samples and 1 to 32 "
                f"voices, not {octaves!r} and {voices!r}; change them"
            )
        if length > MAX_SAMPLES:
            raise RfprintError(f"scattering takes {MAX_SAMPLES:,} samples at most; cut the burst")
        self.length, self.octaves = length, octaves
        frame = 2**octaves
        wanted = 2 * frame * scipy.fft.next_fast_len(length // (2 * frame) + 1 + _MARGIN)
        self.size = min(wanted, 2 ** int(math.log2(3 * length - 2)))
        self._before = self.size // 2 - (length + 1) // 2
        self._frames = slice(-(-self._before // frame), -(-(self._before + length) // frame))
        self._first = _wavelets(self.size, octaves, voices, signs=(1, -1) if negative else (1,))
        self._second = _wavelets(self.size, octaves, 1, signs=(1,))
        self._low_pass = _gaussian(self.size, 0, _WIDTH / frame)
        self._low_pass = (self._low_pass / self._low_pass[0]).astype(np.float32)
        self._taps = {2**depth: self._averaging_taps(2**depth) for depth in range(octaves + 1)}
        self.paths: list[tuple[float, ...]] = [()]
        self.paths += [(one,) for first in self._first for one in first.frequencies]
        self.paths += [
            (one, two)
            for first in self._first
            for one in first.frequencies
            for second in self._second
            if second.depth > first.depth
            for two in second.frequencies
        ]
        self.frame_count = self._frames.stop - self._frames.start

    def apply(self, rows: Array) -> tuple[Array, Array]:
        """Order 0, complex (bursts, frames), and the rest, real (bursts, paths - 1, frames)."""
        after = self.size - self._before - self.length
        padded = np.pad(rows.astype(np.complex64), ((0, 0), (self._before, after)), "reflect")
        spectrum = scipy.fft.fft(padded)
        smooth = _filter(spectrum, self._low_pass[None], 2**self.octaves)[:, 0, self._frames]
        orders: tuple[list[Array], list[Array]] = [], []
        for first in self._first:
            step = 2 ** min(first.depth, self.octaves)
            envelopes = _filter(spectrum, first.gains, step)
            orders[0].append(self._average(envelopes))
            deeper = [second for second in self._second if second.depth > first.depth]
            if deeper:
                spectra = scipy.fft.fft(envelopes, overwrite_x=True)
                averages = []
                for second in deeper:
                    further = 2 ** min(second.depth, self.octaves) // step
                    modulation = _filter(spectra, second.folded(step), further)
                    averages.append(self._average(modulation))
                orders[1].append(np.concatenate(averages, 2).reshape(len(rows), -1, len(smooth[0])))
        return smooth, np.concatenate(orders[0] + orders[1], 1)

    def _averaging_taps(self, step: int) -> Array:
        """The low-pass filter, centred, for envelopes of ``step`` values a frame."""
        frames = self.size // 2**self.octaves
        gain = _fold(self._low_pass, self.size // (frames * step))[: frames // 2 + 1]
        count = min(2 * _REACH, frames) * step
        taps: Array = np.roll(scipy.fft.irfft(gain, frames * step), count // 2)[:count]
        return taps

    def _average(self, filtered: Array) -> Array:
        """Replace (..., values) by their magnitudes; low-pass those and keep one value a frame."""
        size = filtered.shape[-1]
        step = size * 2**self.octaves // self.size
        averages = np.empty((*filtered.shape[:-1], self.frame_count), np.float32)
        _smooth_magnitudes(
            filtered.reshape(-1, size).view(np.float32), self._taps[step],
            self._frames.start * step, step, averages.reshape(-1, self.frame_count),
        )  # fmt: skip
        return averages


_bank = lru_cache(maxsize=4)(ScatteringBank)


def scattering(samples: Array, bank: ScatteringBank) -> Array:
    """Scatter (..., samples): float32 (..., paths, frames), with frames centred on the burst.

    Row 0 is the local mean, or its magnitude if the samples are complex.
    """
    rows = as_rows(samples)
    if rows.shape[1] != bank.length:
        raise RfprintError(
            f"the filter bank is for {bank.length} samples, not {rows.shape[1]}; "
            "build one for that length"
        )
    out = np.empty((len(rows), len(bank.paths), bank.frame_count), np.float32)

    def work(part: slice) -> None:
        mean, out[part, 1:] = bank.apply(rows[part])
        out[part, 0] = np.abs(mean) if np.iscomplexobj(rows) else mean.real

    map_batches(work, len(rows), batch=_batch(bank))
    return out.reshape(*np.shape(samples)[:-1], *out.shape[1:])


def default_octaves(length: int) -> int:
    """The most, up to 7, that leave more than five frames."""
    return min(max(int(math.log2(length / 5.5)), 1), 7)


def scattering_features(
    bursts: Array,
    *,
    octaves: int | None = None,
    voices: int = 8,
    split_iq: bool = False,
    segment: int = 4096,
    reference: Array | None = None,
) -> Array:
    """About 672 features of (..., samples) bursts, which ignore level and common phase.

    They are the complex local mean and the logarithms of orders 1 and 2, averaged over a few
    spans of time. ``octaves`` is by default :func:`default_octaves` of a segment.
    ``split_iq`` scatters I and Q apart, in place of the two signs of frequency, which suits BPSK.
    ``segment`` and ``reference`` are as in :func:`rfprint.features.dwtws`.
    """
    rows = as_rows(bursts, shortest=SHORTEST)
    length = segment_length(rows.shape[1], longest=segment)
    if split_iq not in (True, False):
        raise RfprintError(f"split_iq must be true or false, not {split_iq!r}")
    if octaves is None:
        octaves = default_octaves(length)
    bank = _bank(length, octaves=octaves, voices=voices, negative=not split_iq)
    paths = 2 * len(bank.paths) if split_iq else len(bank.paths) + 1
    spans = min(max(round(_FEATURES / paths), 1), bank.frame_count)
    edges = np.arange(spans + 1) * bank.frame_count // spans
    features = np.empty((len(rows), paths, spans))

    def measure(segments: Array) -> Array:
        if split_iq:
            means, both = bank.apply(np.concatenate([segments.real, segments.imag]))
            mean = means[: len(segments)] + 1j * means[len(segments) :]
            orders = np.concatenate(np.split(both, 2), 1)
        else:
            mean, orders = bank.apply(segments)
        parts = np.stack([mean.real, mean.imag], 1), np.log(np.abs(orders) + _LOG_FLOOR)
        pooled: Array = np.add.reduceat(np.concatenate(parts, 1), edges[:-1], -1) / np.diff(edges)
        return pooled

    def work(part: slice) -> None:
        segments = aligned_segments(rows[part], longest=segment, reference=reference)
        features[part] = np.mean([measure(same) for same in segments.swapaxes(0, 1)], 0)

    map_batches(work, len(rows), batch=_batch(bank))
    return features.reshape(*np.shape(bursts)[:-1], math.prod(features.shape[1:]))


def _batch(bank: ScatteringBank) -> int:
    return max(1, BATCH_VALUES // (16 * bank.size))


def _wavelets(size: int, octaves: int, voices: int, *, signs: tuple[int, ...]) -> list[_Filters]:
    """Morlet wavelets that cross at half power, evenly spaced once they are as long as a frame."""
    ratio, narrowest = 2 ** (-1 / voices), _WIDTH / 2**octaves
    top = max(1 / (1 + ratio**-3), 0.35)
    top_width = top * (1 - ratio) / (1 + ratio) / math.sqrt(math.log(2))
    count = max(math.ceil(voices * math.log2(top_width / narrowest)), 0)
    placed = [(top * ratio**step, top_width * ratio**step) for step in range(count)]
    knee = placed[-1][0] if placed else top_width
    placed += [(knee * (1 - step / voices), narrowest) for step in range(1, voices)]

    def depth(wavelet: tuple[float, float]) -> int:
        return math.floor(-math.log2(min(wavelet[0] + 5 * wavelet[1], 0.5))) - 1

    groups = []
    for shared_depth, members in groupby(placed, depth):
        signed = [(sign * center, width) for center, width in members for sign in signs]
        gains = np.array([_morlet(size, *wavelet) for wavelet in signed], np.float32)
        groups.append(_Filters(shared_depth, [center for center, _ in signed], gains))
    return groups


def _gaussian(size: int, center: float, width: float) -> Array:
    bins = np.fft.fftfreq(size) + np.arange(-2, 3)[:, None]
    gain: Array = np.exp(-0.5 * ((bins - center) / width) ** 2).sum(0)
    return gain


def _morlet(size: int, center: float, width: float) -> Array:
    """A spectrum with no gain at zero frequency, whose wavelet's magnitudes sum to one."""
    bump, base = _gaussian(size, center, width), _gaussian(size, 0, width)
    gain = bump - base * bump[0] / base[0]
    gain /= np.abs(scipy.fft.ifft(gain)).sum()
    return np.where(np.abs(gain) > 1e-12, gain, 0)


def _fold(spectrum: Array, step: int) -> Array:
    """Alias a spectrum, as keeping every ``step``-th sample does."""
    folded: Array = spectrum.reshape(*spectrum.shape[:-1], step, -1).sum(-2)
    return folded


def _filter(spectra: Array, gains: Array, step: int) -> Array:
    """Filter (..., bins) by each of (filters, bins) and decimate: (..., filters, bins / step)."""
    folded = np.zeros((*spectra.shape[:-1], len(gains), gains.shape[1] // step), np.complex64)
    flat = folded.reshape(-1, *folded.shape[-2:])
    _multiply_and_fold(
        spectra.reshape(len(flat), -1).view(np.float32), gains, flat.view(np.float32)
    )
    filtered: Array = scipy.fft.ifft(folded, norm="forward", overwrite_x=True)
    return filtered


@kernel
def _multiply_and_fold(pairs: Array, gains: Array, folded: Array) -> None:
    size = folded.shape[2] // 2
    share = np.float32(1 / gains.shape[1])
    for wavelet in range(len(gains)):
        for first in range(0, gains.shape[1], size):
            gain, weight = gains[wavelet, first : first + size], np.float32(0)
            for at in range(size):
                weight += abs(gain[at])
            # A wavelet is one bump, no wider than two of these blocks: most hold none of it.
            if not weight:
                continue
            for row in range(len(pairs)):
                block, total = pairs[row, 2 * first : 2 * (first + size)], folded[row, wavelet]
                for at in range(size):
                    total[2 * at] += share * gain[at] * block[2 * at]
                    total[2 * at + 1] += share * gain[at] * block[2 * at + 1]


@kernel
def _smooth_magnitudes(pairs: Array, taps: Array, first: int, step: int, averages: Array) -> None:
    """Frame ``n`` is centred on value ``first + n * step``, and its taps wrap round the ends."""
    size, half = pairs.shape[1] // 2, len(taps) // 2
    wrapped = np.empty(size + len(taps), np.float32)
    magnitudes = wrapped[half : half + size]
    for row in range(len(pairs)):
        for at in range(size):
            real, imag = pairs[row, 2 * at], pairs[row, 2 * at + 1]
            magnitudes[at] = np.sqrt(real * real + imag * imag)
            pairs[row, 2 * at], pairs[row, 2 * at + 1] = magnitudes[at], 0
        for at in range(half):
            wrapped[at], wrapped[half + size + at] = magnitudes[size - half + at], magnitudes[at]
        for frame in range(averages.shape[1]):
            total, start = np.float32(0), np.uint64(first + frame * step)
            for tap in range(np.uint64(len(taps))):
                total += taps[tap] * wrapped[start + tap]
            averages[row, frame] = total
