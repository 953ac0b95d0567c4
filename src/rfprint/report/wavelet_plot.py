"""A picture of what DWTWS sees: the wavelet coefficients, their slices, and the spectra."""

import numpy as np
from matplotlib.figure import Figure

from rfprint.features.segments import SHORTEST, aligned_segments
from rfprint.features.wavelet_statistics import slice_projection, spectrum_2d
from rfprint.features.wavelets import Scales, cwt, morlet_bank
from rfprint.report.axis_units import frequency_unit, time_unit
from rfprint.report.figures import drawing, label
from rfprint.support.arrays import Array
from rfprint.support.checks import as_rows
from rfprint.support.errors import RfprintError
from rfprint.support.files import PathLike
from rfprint.support.units import parse_hz

_RANGE_DB = 70


def plot_wavelet(
    waveform: Array,
    path: PathLike | None = None,
    *,
    rate: float,
    scales: Scales = 64,
    thickness: float = 0.25,
    segment: int = 4096,
    title: str = "",
) -> Figure:
    """Draw the planes of one conditioned burst, or of its first segment if it is longer."""
    rows, rate = as_rows(waveform, shortest=SHORTEST), parse_hz(rate)
    if len(rows) != 1:
        raise RfprintError(f"a wavelet plot shows one burst, not {len(rows)}")
    samples = aligned_segments(rows, longest=segment)[0, 0]
    coefficients = cwt(samples, morlet_bank(len(samples), scales=scales))
    slices = slice_projection(coefficients, thickness=thickness)
    tick_s, time_name = time_unit(len(samples) / rate)
    tick_hz, frequency_name = frequency_unit(rate)
    in_time = (0, len(samples) / rate / tick_s, 0.5, len(coefficients) + 0.5)
    in_frequency = (-rate / 2 / tick_hz, rate / 2 / tick_hz, -0.5, 0.5)

    with drawing(*filter(None, [path]), size=(11, 7.5)) as figure:
        if title:
            figure.suptitle(label(title, width=100))
        left, right = figure.subplots(3, 2).T
        planes = (
            ("Coefficients: magnitude", np.abs(coefficients), "viridis", (0, None), ""),
            ("Coefficients: phase", np.angle(coefficients), "twilight", (-np.pi, np.pi), "rad"),
            (f"Slices, {thickness:g} of the peak thick", slices, "Greys", (0, 1), "parity"),
        )
        spectrum = spectrum_2d(coefficients)
        spectra = (
            ("Their 2-D spectrum: magnitude", _db(spectrum), "magma", (-_RANGE_DB, 0), "dB"),
            ("Their 2-D spectrum: phase", np.angle(spectrum), "twilight", (-np.pi, np.pi), "rad"),
            ("The slices' 2-D spectrum", _db(spectrum_2d(slices)), "magma", (-_RANGE_DB, 0), "dB"),
        )
        for column, panels, extent, across, up in (
            (left, planes, in_time, f"Time ({time_name})", "Scale (number)"),
            (right, spectra, in_frequency, f"Frequency ({frequency_name})", "Cycles a scale"),
        ):
            for axes, (name, values, colors, limits, unit) in zip(column, panels, strict=True):
                image = axes.imshow(
                    values, origin="lower", aspect="auto", extent=extent, cmap=colors,
                    clim=limits, interpolation="nearest",
                )  # fmt: skip
                axes.set(title=name, ylabel=up)
                figure.colorbar(image, label=unit, pad=0.01)
            column[-1].set_xlabel(across)
    return figure


def _db(spectrum: Array) -> Array:
    magnitude = np.abs(spectrum) + 1e-20
    level: Array = 20 * np.log10(magnitude / max(magnitude.max(), 1e-10))
    return level
