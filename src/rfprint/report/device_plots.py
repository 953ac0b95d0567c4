"""Plots of one result, device by device: who is taken for whom, and how the features lie."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rfprint.evaluation.scatter import STRANGER, TEST, TRAINING
from rfprint.report.figures import HALO, label, style_of
from rfprint.support.arrays import Array

_MOST_NAMED = 30
_MOST_NUMBERED = 14
_STRANGER_COLOR = "#e11d48"  # which no device has


def draw_confusion(figure: Figure, confusion: Array, devices: Sequence[str]) -> None:
    """The share of each device's verdicts that named each device."""
    axes = figure.subplots()
    percent = 100 * confusion / np.maximum(confusion.sum(1, keepdims=True), 1)
    image = axes.imshow(percent, cmap="Blues", vmin=0, vmax=100, interpolation="nearest")
    axes.set(xlabel="Predicted device", ylabel="True device")
    if len(devices) <= _MOST_NAMED:
        names = [label(device, width=16) for device in devices]
        size = 8 if len(devices) <= _MOST_NUMBERED else 6
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=size)
        axes.set_yticks(range(len(names)), names, fontsize=size)
    if len(devices) > _MOST_NUMBERED:
        figure.colorbar(image, shrink=0.7, label="% of the device's bursts")
        return
    for row, column in np.argwhere(confusion):
        value = percent[row, column]
        text, color = "<1" if value < 0.5 else f"{value:.0f}", "white" if value > 55 else "black"
        axes.text(column, row, text, color=color, ha="center", va="center", fontsize=7.5)


def draw_scatter(
    figure: Figure, points: Array, devices: Sequence[str], axis_names: Sequence[str]
) -> None:
    """Training bursts hollow, test bursts filled and strangers crossed, from ``feature_scatters``.

    Devices too many for a legend are named where they lie.
    """
    axes = figure.subplots()
    handles: list[Any] = []
    names: list[str] = []
    strange = points[:, 3] == STRANGER
    shown = np.unique(points[~strange, 2])
    size = 4 if len(shown) <= _MOST_NUMBERED else 2.2
    for device in shown:
        color, marker = style_of(int(device))
        own, name = points[points[:, 2] == device], label(devices[int(device)], width=14)
        train, test = own[own[:, 3] == TRAINING, :2], own[own[:, 3] == TEST, :2]
        axes.plot(*train.T, marker, color=color, markersize=size, fillstyle="none", alpha=0.45)
        filled = axes.plot(*test.T, marker, color=color, markersize=0.9 * size)
        if len(shown) <= _MOST_NUMBERED:
            handles, names = handles + filled, [*names, name]
        else:
            place = tuple(np.median(train, axis=0))
            axes.annotate(
                name,
                place,
                (3, 3),
                textcoords="offset points",
                fontsize=5.5,
                color=color,
                path_effects=HALO,
            )
    if strange.any():
        handles += axes.plot(
            *points[strange, :2].T, "x", color=_STRANGER_COLOR, markersize=size + 1
        )
        names.append("strangers")
    axes.set(xlabel=f"{axis_names[0]}\n(hollow: training, filled: test)", ylabel=axis_names[1])
    if handles:
        spacing: dict[str, Any] = {"handletextpad": 0, "columnspacing": 0.6}
        figure.legend(handles, names, loc="outside lower center", ncols=4, fontsize=7.5, **spacing)
