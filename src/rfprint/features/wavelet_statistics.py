"""DWTWS: statistics of a burst's wavelet coefficients, their slices, and their 2-D spectra."""

import threading
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import scipy.fft

from rfprint.features.moments import MOMENTS, add_powers, from_power_sums, power_sums, to_polar
from rfprint.features.segments import SHORTEST, aligned_segments, segment_length
from rfprint.features.wavelets import BATCH_VALUES, Scales, morlet_bank, scale_values
from rfprint.support.arrays import Array
from rfprint.support.checks import as_rows
from rfprint.support.errors import RfprintError, require_choice
from rfprint.support.jit import kernel
from rfprint.support.threads import map_batches

PLANES = ("coefficients", "spectrum", "slices")

# Values below these are rounding error, given a burst that peaks at one. Their phase is 0.
_COEFFICIENT_FLOOR = 3e-5
_SPECTRUM_FLOOR = 1e-6  # times the root of the burst's length
_SLICE_FLOOR = 1e-2


def feature_names(planes: Sequence[str] = PLANES) -> list[str]:
    """The names of :func:`dwtws`'s columns, such as ``spectrum_phase_kurtosis``."""
    return [
        f"{PLANES[plane]}_{part}_{moment}"
        for plane in _plane_indices(planes)
        for part in ("magnitude", "phase")
        for moment in MOMENTS
    ]


def dwtws(
    bursts: Array,
    *,
    planes: Sequence[str] = PLANES,
    scales: Scales = 64,
    thickness: float = 0.25,
    segment: int = 4096,
    reference: Array | None = None,
) -> Array:
    """The features of (..., samples) bursts: float64 (..., 8 a plane); see :func:`feature_names`.

    Each burst is scaled to a peak of one and its common phase is removed, by matching it to the
    waveform ``reference`` if there is one. Bursts over ``segment`` samples are cut into equal
    segments, whose features are averaged. ``planes`` chooses among the Morlet coefficients at
    ``scales`` (a list, a count for 1 to that number, or ``"paper"``), their 2-D spectrum, and the
    2-D spectrum of their slices, each ``thickness`` of the peak thick.
    """
    rows = as_rows(bursts, shortest=SHORTEST)
    chosen = _plane_indices(planes)
    _check_thickness(thickness)
    scales = tuple(scale_values(scales).tolist())
    analyzer = _analyzer(segment_length(rows.shape[1], longest=segment), scales)
    features = np.empty((len(rows), 8 * len(chosen)))

    def work(part: slice) -> None:
        segments = aligned_segments(rows[part], longest=segment, reference=reference)
        flat = segments.reshape(-1, segments.shape[-1])
        sums = [
            analyzer.power_sums(flat[first : first + analyzer.step], thickness, chosen)
            for first in range(0, len(flat), analyzer.step)
        ]
        moments = from_power_sums(np.concatenate(sums)[:, chosen])
        features[part] = moments.reshape(*segments.shape[:2], -1).mean(1)

    map_batches(work, len(rows), batch=max(1, 4 * BATCH_VALUES // (len(scales) * rows.shape[1])))
    return features.reshape(*np.shape(bursts)[:-1], features.shape[1])


def slice_projection(coefficients: Array, *, thickness: float = 0.25) -> Array:
    """``floor(|W| / max|W| / thickness) mod 2`` of (..., scales, samples), as float32."""
    _check_thickness(thickness)
    magnitude = np.ascontiguousarray(np.abs(coefficients), np.float32)
    if magnitude.ndim < 2 or not magnitude.size:
        raise RfprintError(f"expected (..., scales, samples) coefficients, not {magnitude.shape}")
    _slice(magnitude.reshape(-1, magnitude.shape[-2] * magnitude.shape[-1]), float(thickness))
    return magnitude


def spectrum_2d(plane: Array) -> Array:
    """The 2-D FFT of (..., scales, samples), with zero frequency in the middle."""
    centered: Array = scipy.fft.fftshift(scipy.fft.fft2(plane), axes=(-2, -1))
    return centered


class _Analyzer:
    """All that segments of one length have in common."""

    def __init__(self, length: int, scales: tuple[float, ...]) -> None:
        self.bank = morlet_bank(length, scales=scales)
        # The coefficients' 2-D spectrum is this times the segment's own spectrum.
        across = scipy.fft.fft(self.bank.spectra, axis=0)
        self.across_phase = np.angle(across[: len(scales) // 2 + 1])  # the rest mirror these
        self.across_sums = power_sums(np.abs(across).T)
        self.step = max(1, BATCH_VALUES // across.size)  # segments at a time
        self._thread = threading.local()

    def _workspace(self, count: int) -> tuple[Array, Array]:
        """Room for coefficients and magnitudes. Fresh memory would cost as much as the work."""
        if not hasattr(self._thread, "planes"):
            shape = self.step, *self.bank.spectra.shape
            self._thread.planes = np.empty(shape, np.complex64), np.empty(shape, np.float32)
        coefficients, magnitude = self._thread.planes
        return coefficients[:count], magnitude[:count]

    def power_sums(self, segments: Array, thickness: float, planes: list[int]) -> Array:
        """For the magnitude and the phase of each plane: (segments, 3, 2, 5)."""
        count, length = segments.shape
        sums = np.zeros((count, len(PLANES), 2, 5))
        spectrum = scipy.fft.fft(segments).astype(np.complex64)
        if 1 in planes:
            floor = _SPECTRUM_FLOOR * length**0.5
            pairs = spectrum.view(np.float32)
            scales = len(self.bank.spectra)
            _add_product_planes(pairs, floor, self.across_sums, self.across_phase, scales, sums)
        coefficients, magnitude = self._workspace(count)
        self.bank.apply(spectrum, out=coefficients)
        _add_coefficients(coefficients.view(np.float32), magnitude, sums)
        if 2 in planes:
            _slice(magnitude.reshape(count, -1), float(thickness))
            for half, total in zip(scipy.fft.rfft2(magnitude), sums[:, 2], strict=True):
                _add_slice_spectrum(half.view(np.float32), length, total)
        return sums


_analyzer = lru_cache(maxsize=4)(_Analyzer)


def _plane_indices(planes: Sequence[str]) -> list[int]:
    names = planes.split(",") if isinstance(planes, str) else planes
    if not isinstance(names, Sequence) or not names:
        raise RfprintError(f"planes must be one or more of {', '.join(PLANES)}, not {planes!r}")
    for name in names:
        require_choice("plane", name, PLANES)
    return [PLANES.index(name) for name in names]


def _check_thickness(thickness: float) -> None:
    if not isinstance(thickness, int | float | np.floating) or not 1e-4 <= thickness < 1:
        raise RfprintError(f"thickness must be from 0.0001 to below 1, such as 0.25: {thickness!r}")


@kernel
def _add_coefficients(pairs: Array, magnitude: Array, sums: Array) -> None:
    phase = np.empty(magnitude.shape[2], np.float32)
    for segment in range(len(pairs)):
        for scale in range(pairs.shape[1]):
            to_polar(pairs[segment, scale], _COEFFICIENT_FLOOR, magnitude[segment, scale], phase)
            add_powers(magnitude[segment, scale], sums[segment, 0, 0])
            add_powers(phase, sums[segment, 0, 1])


@kernel
def _add_product_planes(
    pairs: Array, floor: float, across_sums: Array, across_phase: Array, scales: int, sums: Array
) -> None:
    """In a product, magnitudes multiply and phases add, so the plane itself is never formed."""
    pi, turn = np.float32(np.pi), np.float32(2 * np.pi)
    bins = across_phase.shape[1]
    size, angle = np.empty(bins, np.float32), np.empty(bins, np.float32)
    phase, heard = np.empty(bins, np.float32), np.empty(bins, np.float32)
    for segment in range(len(pairs)):
        to_polar(pairs[segment], floor, size, angle)
        for index in range(len(phase)):
            heard[index] = size[index] > floor
            raised = 1.0
            for power in range(5):
                sums[segment, 1, 0, power] += raised * across_sums[index, power]
                raised *= size[index]
        for step in range(1, scales + 1):
            row, sign = step // 2, np.float32(1 if step % 2 == 0 or step == 1 else -1)
            for index in range(len(phase)):
                total = angle[index] + sign * across_phase[row, index]
                total = total - turn if total > pi else total
                total = total + turn if total <= -pi else total
                phase[index] = total * heard[index]
            add_powers(phase, sums[segment, 1, 1])


@kernel
def _slice(magnitude: Array, thickness: float) -> None:
    """Replace each row by the parity of the slice that each value lies in."""
    for row in range(len(magnitude)):
        values = magnitude[row]
        bits = values.view(np.int32)  # ordered as the magnitudes are, and quicker to compare
        highest = np.int32(0)
        for index in range(len(bits)):
            highest = np.int32(max(highest, bits[index]))
        peak = np.int32(highest).view(np.float32)
        # The peak lies exactly on an edge, as whole rows of a short burst can: round those up.
        gain = np.float32((1 + 2e-6) / (thickness * peak) if peak > 0 else 0)
        for index in range(len(values)):
            values[index] = np.float32(np.int32(values[index] * gain) & 1)


@kernel
def _add_slice_spectrum(pairs: Array, length: int, sums: Array) -> None:
    """Count a real plane's whole spectrum from its half: the rest has the opposite phase."""
    bins, mirrored_end = length // 2 + 1, (length + 1) // 2
    size, phase = np.empty(bins, np.float32), np.empty(bins, np.float32)
    edges = np.empty((2, len(pairs), 1 + bins - mirrored_end), np.float32)  # their own mirrors
    for row in range(len(pairs)):
        to_polar(pairs[row], _SLICE_FLOOR, size, phase)
        for part, values in enumerate((size, phase)):
            add_powers(values[1:mirrored_end], sums[part])
            edges[part, row, -1], edges[part, row, 0] = values[-1], values[0]
    for power in range(5):
        sums[0, power] *= 2
        sums[1, power] *= 0 if power % 2 else 2
    for part in range(2):
        add_powers(edges[part].ravel(), sums[part])
