"""A burst's Gabor image with its tiles, their entropies, and which were kept."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from rfprint.features.entropy import box_histograms, entropy, entropy_map
from rfprint.features.gabor import frequency_bins, gabor_image
from rfprint.features.narrowing import image_layout, narrow, narrowed_length
from rfprint.features.tiles import grid_corners, select_tiles
from rfprint.report.axis_units import frequency_unit, time_unit
from rfprint.report.figures import COLORS, drawing, label
from rfprint.support.arrays import Array
from rfprint.support.checks import as_rows
from rfprint.support.errors import RfprintError
from rfprint.support.files import PathLike
from rfprint.support.units import parse_hz

_KEPT: dict[str, Any] = {"color": COLORS[4], "linewidth": 2.0, "linestyle": "-"}
_GRID: dict[str, Any] = {"color": COLORS[5], "linewidth": 1.0, "linestyle": "--"}
_MOST_LABELS = 36


def plot_gabor(
    waveform: Array,
    path: PathLike | None = None,
    *,
    rate: float,
    bandwidth_hz: float | None = None,
    rule: str = "highest-neighbor",
    tile_size: int | None = None,
    image: str = "magnitude",
    title: str = "",
) -> Figure:
    """Draw one conditioned burst as the ``gabor`` method sees it, beside its entropy map.

    With ``bandwidth_hz``, a long burst loses its empty band first, as it does in the method.
    """
    rows, rate = as_rows(waveform, shortest=2), parse_hz(rate)
    if len(rows) != 1:
        raise RfprintError(f"a Gabor plot shows one burst, not {len(rows)}")
    duration_s = rows.shape[1] / rate
    length = narrowed_length(rows.shape[1], band=(bandwidth_hz or rate) / rate)
    layout = image_layout(length)
    images = gabor_image(narrow(rows, length), **layout._asdict(), image=image)
    tiles = select_tiles(images, rule=rule, size=tile_size)
    grid = grid_corners(images, tiles.shape)[0]
    image_bits = entropy(np.bincount(images.ravel()))

    tick_s, time_name = time_unit(duration_s)
    tick_hz, frequency_name = frequency_unit(length / duration_s)
    pixel = np.array(
        [duration_s / length * layout.hop / tick_s, layout.bin_step / duration_s / tick_hz]
    )
    origin = np.array([0, frequency_bins(length, layout.bin_step)[0] / duration_s / tick_hz])
    origin -= pixel / 2
    far = origin + pixel * images.shape[:0:-1]
    sides = pixel * tiles.shape[::-1]

    def outline(axes: Axes, corners: Array, bits: Array, *, kept: bool) -> None:
        style = _KEPT if kept else _GRID
        labelled = set()
        for index in np.argsort(-bits):
            x, y = origin + pixel * corners[index, :0:-1]
            axes.add_patch(Rectangle((x, y), *sides, fill=False, **style))
            # Near copies of a tile share the label of the highest.
            place = tuple(np.round(corners[index, 1:] / tiles.shape))
            if place not in labelled and len(grid) <= _MOST_LABELS:
                labelled.add(place)
                axes.text(
                    *(x + sides[0] / 2, y + sides[1] * (0.85 if kept else 0.15)),
                    f"{'kept ' * kept}{bits[index]:.2f}",
                    bbox={"facecolor": style["color"], "edgecolor": "none", "pad": 2},
                    ha="center",
                    va="center",
                )

    with drawing(*filter(None, [path]), size=(11, 5.2)) as figure:
        if title:
            figure.suptitle(label(title, width=100))
        left, right = figure.subplots(1, 2)
        left.imshow(
            images[0],
            "gray",
            aspect="auto",
            origin="lower",
            extent=(origin[0], far[0], origin[1], far[1]),
        )
        outline(left, grid, entropy(box_histograms(images, grid, tiles.shape)), kept=False)
        outline(left, tiles.corners, tiles.entropy, kept=True)
        outcome = f"{len(tiles.corners)} kept" if tiles.passed[0] else "none passed, best one kept"
        left.set(
            title=f"Gabor image of {image_bits:.2f} bits; {rule}: {outcome}",
            xlabel=f"Time ({time_name})",
            ylabel=f"Frequency ({frequency_name})",
        )
        handles = [Line2D([], [], **style) for style in (_GRID, _KEPT)]
        names = ["grid tile, with its entropy in bits", "kept tile"]
        figure.legend(handles, names, loc="outside lower left", ncols=2)

        size = min(tiles.shape)
        shown = right.imshow(entropy_map(images[0], size), "viridis", aspect="auto", origin="lower")
        colorbar = figure.colorbar(shown, label="Entropy (bits); the line marks the image's")
        colorbar.ax.plot([0, 1], [image_bits] * 2, color="black", scalex=False, scaley=False)
        right.scatter(*tiles.corners[:, :0:-1].T, c=COLORS[4], edgecolors="black", clip_on=False)
        right.set(
            title=f"A tile of {size} pixels at every position",
            xlabel="First column",
            ylabel="First row",
        )
    return figure
