"""A capture's spectrogram with its bursts marked, or the rows of a table."""

from __future__ import annotations

import textwrap

import numpy as np
import scipy.fft
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from rfprint.bursts import Bursts
from rfprint.inspection import Inspection
from rfprint.io import Capture
from rfprint.report.axis_units import frequency_unit, time_unit
from rfprint.report.figures import COLORS, GREY, drawing, label
from rfprint.support.arrays import Array
from rfprint.support.files import PathLike
from rfprint.support.units import format_si

_COLUMNS = 1400
_BINS = 256
_COLUMN_SAMPLES = 2**14  # of a longer column only this much is read: a burst, if it has one
_BOXED_BURSTS = 300  # more would hide the spectrogram
_RANGE_DB = 80
_MARK = COLORS[1]


def plot_capture(inspection: Inspection, path: PathLike) -> None:
    """Draw what ``inspect`` found. Time and memory do not grow with a long capture."""
    with drawing(path, size=(10, 6.2)) as figure:
        draw_capture(figure, inspection)


def draw_capture(figure: Figure, inspection: Inspection) -> None:
    """Draw on a figure or sub-figure: the spectrogram above, and the level below."""
    above, below = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    found = inspection.columns
    if inspection.table is not None:
        power, span, unit = _row_spectra(inspection.table), float(len(found)), "Row"
        edges = np.arange(len(found))[:, None] + np.array([0.0, 1.0])
    else:
        assert inspection.capture is not None
        power = _spectrogram(inspection.capture, found.position)
        scale, unit = _time_axis(inspection)
        span = inspection.samples * scale
        edges = np.stack([found.position, found.position + found.length], 1) * scale
    band, per_hz, band_unit = _frequency_axis(inspection.sample_rate)
    power_db = 10 * np.log10(power + 1e-30)
    top_db = power_db.max()
    image = above.imshow(
        power_db.T,
        origin="lower",
        aspect="auto",
        extent=(0, span, -band / 2, band / 2),
        cmap="Blues",
        vmin=min(max(np.percentile(power_db, 10), top_db - _RANGE_DB), top_db - 1),
        vmax=top_db,
    )
    figure.colorbar(image, ax=above, label="Power a bin (dB)", pad=0.01)
    above.set(ylabel=f"From the centre ({band_unit})", xlim=(0, span), ylim=(-band / 2, band / 2))
    centers = (np.arange(len(power)) + 0.5) * span / len(power)
    level_db = np.maximum(10 * np.log10(power.sum(1) + 1e-30), top_db - _RANGE_DB)
    below.plot(centers, level_db, color=COLORS[0], linewidth=0.7)
    below.set(xlabel=unit, ylabel="Level (dB)")
    below.grid(True)
    if inspection.table is None:
        _mark_bursts(above, edges, inspection, scale, per_hz)
    else:
        above.plot(edges.mean(1), found.carrier_hz * per_hz, ".", color=_MARK, markersize=2)
    above.set_title(_title(inspection), loc="left", pad=14)
    if problems := [f.message for f in inspection.findings if f.level != "ok"]:
        text = "\n".join(textwrap.fill(message, 165) for message in problems)
        figure.supxlabel(text, x=0.01, ha="left", fontsize=8, color=GREY)


def _spectrogram(capture: Capture, positions: Array) -> Array:
    """(columns, bins). A column is the mean over its frames, or one frame around it."""
    count = capture.sample_count
    bins = int(np.clip(2 ** round(np.log2(max(count, 1) / 128)), 8, _BINS))
    bounds = np.linspace(0, count, min(_COLUMNS, max(4 * count // bins, 1)) + 1).astype(np.int64)
    positions = np.r_[np.sort(positions), count]
    columns = []
    for first, stop in zip(bounds[:-1].tolist(), bounds[1:].tolist(), strict=True):
        size = int(np.clip(stop - first, bins, _COLUMN_SAMPLES))
        burst = int(positions[np.searchsorted(positions, first)])
        start = min(burst, stop - size) if burst < stop else (first + stop - size) // 2
        columns.append(_spectrum(capture.read(max(min(start, count - size), 0), size), bins))
    return np.array(columns)


def _row_spectra(table: Bursts) -> Array:
    chosen = np.linspace(0, len(table) - 1, min(len(table), _COLUMNS)).round().astype(int)
    bins = int(np.clip(table.size.min(), 8, _BINS))
    return np.array([_spectrum(table.row(index)[:_COLUMN_SAMPLES], bins) for index in chosen])


def _spectrum(samples: Array, bins: int) -> Array:
    """Welch's mean over half-overlapping frames. The bins sum to the samples' power."""
    samples = np.pad(samples, (0, max(bins - len(samples), 0)))
    window = np.hanning(bins + 2)[1:-1]
    frames = np.lib.stride_tricks.sliding_window_view(samples, bins)[:: bins // 2] * window
    power: Array = (np.abs(scipy.fft.fft(frames)) ** 2).mean(0) / (bins * window @ window)
    return np.fft.fftshift(power)


def _mark_bursts(
    axes: Axes, edges: Array, inspection: Inspection, per_sample: float, per_hz: float
) -> None:
    """A tick above each burst, and where they are few, a box around its time and band."""
    ticks = edges[:: 1 + len(edges) // (4 * _COLUMNS)].mean(1)
    axes.plot(
        ticks,
        np.full(len(ticks), 1.018),
        "v",
        color=_MARK,
        markersize=4,
        transform=axes.get_xaxis_transform(),
        clip_on=False,
    )
    found, rate = inspection.columns, inspection.sample_rate
    width_hz = np.nan_to_num(found.bandwidth_hz, nan=rate)
    boxes = np.c_[found.position, found.length, np.nan_to_num(found.carrier_hz), width_hz]
    dropped = np.array([each[:4] for each in inspection.drops.latest]).reshape(-1, 4)
    groups = [
        ("burst", boxes[found.fault == ""], _MARK, "solid"),
        ("overlapped or cut", boxes[found.fault != ""], COLORS[3], "solid"),
        ("passed over", dropped, "black", "dotted"),
    ]
    for name, group, color, style in groups:
        if 0 < len(group) <= _BOXED_BURSTS:
            position, length, carrier_hz, width_hz = group.T[..., None]
            times = (position + length * [0, 1, 1, 0]) * per_sample
            # A narrow burst would hide under its own outline.
            band = carrier_hz + np.maximum(width_hz, rate / 30) * [-0.5, -0.5, 0.5, 0.5]
            outlines = PolyCollection(list(np.stack([times, band * per_hz], -1)), label=name)
            outlines.set(facecolor="none", edgecolor=color, linewidth=0.7, linestyle=style)
            axes.add_collection(outlines, autolim=False)
    if len(axes.collections) > 1 or len(dropped) == sum(len(each[1]) for each in groups) > 0:
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1.02), ncols=3, frameon=False)


def _time_axis(inspection: Inspection) -> tuple[float, str]:
    """Axis units a sample, and the axis label."""
    unit_s, unit = time_unit(inspection.samples / inspection.sample_rate)
    return 1 / (unit_s * inspection.sample_rate), f"Time ({unit})"


def _frequency_axis(rate: float) -> tuple[float, float, str]:
    """The axis's span, its units a hertz, and their name."""
    unit_hz, unit = frequency_unit(rate)
    return rate / unit_hz, 1 / unit_hz, unit


def _title(inspection: Inspection) -> str:
    count = len(inspection.columns)
    facts = [inspection.format, format_si(inspection.sample_rate, "S/s")]
    facts += [format_si(inspection.center_frequency, "Hz")] if inspection.center_frequency else []
    facts += [f"{count:,} burst{'s' * (count != 1)}"]
    facts += ["simulated"] if inspection.columns.simulated.any() else []
    return f"{label(inspection.path.name, width=60)}: {', '.join(facts)}"
