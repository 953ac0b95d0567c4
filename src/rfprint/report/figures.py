"""The look of every plot, and saving one. No pyplot, so no window and no global state."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from rfprint.support.errors import RfprintError
from rfprint.support.files import PICTURE, PathLike, replacing

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c6d31")
MARKERS = "osD^vP<X>"
GREY = "#6b7280"
HALO = [withStroke(linewidth=2, foreground="white")]  # shows a line or a word on a dark ground
FORMATS = (".png", ".pdf", ".svg")

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a name with dollar signs stays as it was written
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.prop_cycle": f"cycler(color={list(COLORS)})",
    "grid.color": "#e5e7eb",
    "legend.frameon": False,
    "savefig.dpi": 160,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
}


@contextmanager
def drawing(*paths: PathLike, size: tuple[float, float] = (6.4, 4.0)) -> Iterator[Figure]:
    """Yield a figure of ``size`` inches, and save it to each of ``paths`` when the block ends.

    Each suffix chooses the format. Text within the block is drawn as it is, never as mathtext.
    """
    for path in paths:
        require_plot_suffix(path)
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=size, layout="constrained")
        FigureCanvasAgg(figure)
        yield figure
        for path in paths:
            with replacing(path, PICTURE) as scratch:
                figure.savefig(scratch)


def style_of(number: int) -> tuple[str, str]:
    """The colour and marker of a method or device. No two of the first 72 have both alike."""
    return COLORS[number % len(COLORS)], MARKERS[number % len(MARKERS)]


def require_plot_suffix(path: PathLike) -> None:
    if Path(path).suffix.lower() not in FORMATS:
        raise RfprintError(f"{path}: a plot's name must end in {', '.join(FORMATS)}")


def label(name: object, *, width: int = 32) -> str:
    """A user's name for something, on one line and short enough to leave room for the plot."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return text if len(text) <= width else f"{text[: width // 2]}…{text[-(width // 2 - 1) :]}"
