"""Plots that compare methods: split against split, against SNR or shots, and against strangers.

A method takes its colour from its place in ``methods``, so it is the same in every plot.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from rfprint.evaluation.results import Result, StrangerResult
from rfprint.evaluation.splits import SHARING_SESSIONS
from rfprint.report.figures import GREY, HALO, label, style_of

_CONTROL_DASHES = ("--", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 3)))
_SNR_DASHES = ("-", "--", ":", "-.")
_HATCHES = ("", "////", "....", "xxxx", "++++")
_MOST_EMITTERS = 24
_NAME_WIDTH = 48
_BACKING = {"color": "white", "pad": 0}


def draw_splits(figure: Figure, results: Sequence[Result], methods: Sequence[str]) -> None:
    """A bar for each method and control in each split. ``results`` share one SNR."""
    axes = figure.subplots()
    splits = sorted(dict.fromkeys(r.split for r in results), key=SHARING_SESSIONS.__contains__)
    labels = list(dict.fromkeys(result.label for result in results))
    controls = list(dict.fromkeys(name for result in results for name in result.controls))
    thickness = 0.8 / len(splits)
    colors = [style_of(methods.index(name))[0] for name in labels] + [GREY] * len(controls)
    handles: list[Artist] = []
    for number, split in enumerate(splits):
        shift = (number + 0.5) * thickness - 0.4
        own = [result for result in results if result.split == split]
        rows = [(labels.index(r.label), r.accuracy, r.interval) for r in own]
        rows += [(len(labels) + controls.index(c), v, None) for c, v in own[0].controls.items()]
        look: dict[str, Any] = {"hatch": _HATCHES[number], "edgecolor": "white"}
        handles.append(Patch(facecolor=GREY, label=split, **look))
        for row, share, interval in rows:
            place, end = row + shift, 100 * (interval[1] if interval else share or 0)
            if share is not None:
                alpha = 1 if interval else 0.45
                axes.barh(place, 100 * share, thickness, color=colors[row], alpha=alpha, **look)
            if interval:
                axes.plot(
                    100 * np.array(interval),
                    [place] * 2,
                    color="black",
                    linewidth=0.8,
                    path_effects=HALO,
                )
            text = "no figure" if share is None else f"{100 * share:.1f}"
            axes.text(end + 1.2, place, text, va="center", fontsize=7.5, bbox=_BACKING)
    handles.append(axes.axvline(100 * results[0].chance, color=GREY, linestyle=":", label="chance"))
    names = [label(name, width=_NAME_WIDTH) for name in labels] + [f"{c} alone" for c in controls]
    axes.set_yticks(range(len(names)), names)
    for tick in axes.get_yticklabels()[len(labels) :]:
        tick.set_color(GREY)
    axes.set(xlim=(0, 113), ylim=(len(names) - 0.4, -0.6), xticks=range(0, 101, 20))
    axes.set_xlabel("Accuracy (%), with 95% intervals")
    figure.legend(handles=handles, loc="outside lower center", ncols=3)


def draw_snr(figure: Figure, results: Sequence[Result], methods: Sequence[str]) -> None:
    """Accuracy against SNR, in one split. Hollow points were not reached."""
    hollow = "" if all(result.snr_reached for result in results) else "; hollow: not reached"
    _draw_curves(figure, results, methods, "snr_db").set_xlabel(f"SNR (dB){hollow}")


def draw_shots(figure: Figure, results: Sequence[Result], methods: Sequence[str]) -> None:
    """Accuracy on new devices against the bursts that each was enrolled from, at one SNR."""
    axes = _draw_curves(figure, results, methods, "shots", scale="log")
    axes.set_xlabel("Shots: bursts enrolled of each new device")


def _draw_curves(
    figure: Figure,
    results: Sequence[Result],
    methods: Sequence[str],
    against: str,
    *,
    scale: str = "linear",
) -> Axes:
    """A line for each method and control, along the attribute ``against``."""
    axes = figure.subplots(subplot_kw={"xscale": scale})
    labels = list(dict.fromkeys(result.label for result in results))
    handles = []
    for name in labels:
        color, marker = style_of(methods.index(name))
        own = [result for result in results if result.label == name]
        x = np.array([getattr(result, against) for result in own], float)
        accuracy = 100 * np.array([result.accuracy for result in own], float)
        low, high = 100 * np.array([result.interval or (np.nan, np.nan) for result in own]).T
        handles += axes.plot(x, accuracy, color=color, marker=marker, markersize=5)
        axes.fill_between(x, low, high, color=color, alpha=0.12, linewidth=0)
        short = [not result.snr_reached for result in own]
        axes.plot(x[short], accuracy[short], marker, color=color, markerfacecolor="white")
    names = [label(name, width=_NAME_WIDTH) for name in labels]
    for control, dashes in zip(own[0].controls, _CONTROL_DASHES, strict=False):
        shares = [100 * result.controls.get(control, np.nan) for result in own]
        handles += axes.plot(x, shares, color=GREY, linestyle=dashes, linewidth=1, zorder=1)
        names.append(f"{control} alone")
    handles.append(axes.axhline(100 * own[0].chance, color=GREY, linestyle=":", linewidth=1))
    axes.set(ylabel="Accuracy (%)", ylim=(0, 103))
    if len(x) <= 12:
        axes.set_xticks(x, [f"{value:g}".replace("-", "−") for value in x])
        axes.minorticks_off()
    _finish(figure, axes, handles, [*names, "chance"])
    return axes


def draw_emitters(figure: Figure, results: Sequence[Result]) -> None:
    """A line for each device, in one method's results at several SNRs."""
    axes = figure.subplots()
    snr_db = np.array([result.snr_db for result in results], float)
    devices = list(results[0].recall)[:_MOST_EMITTERS]
    handles = []
    for number, device in enumerate(devices):
        color, marker = style_of(number)
        recall = 100 * np.array([result.recall[device] for result in results], float)
        handles += axes.plot(snr_db, recall, color=color, marker=marker, markersize=4, linewidth=1)
    axes.set(xlabel="SNR (dB)", ylabel="Accuracy for each emitter (%)", ylim=(-3, 103))
    _finish(figure, axes, handles, [label(device, width=18) for device in devices])


def draw_roc(figure: Figure, results: Sequence[StrangerResult], methods: Sequence[str]) -> None:
    """Genuine bursts accepted against strangers accepted, with a mark at each threshold in use."""
    axes = figure.subplots()
    axes.plot([0, 100], [0, 100], color=GREY, linestyle=":", linewidth=1)
    handles, names = [], []
    levels = list(dict.fromkeys(result.snr_db for result in results))
    for result in results:
        color, marker = style_of(methods.index(result.label))
        dashes = _SNR_DASHES[levels.index(result.snr_db) % len(_SNR_DASHES)]
        false, true = (100 * np.array(shares) for shares in result.roc.values())
        handles += axes.plot(false, true, color=color, linestyle=dashes)
        for point, face in zip(result.operating_points.values(), (color, "white"), strict=True):
            axes.plot(*(100 * np.array(point)), marker, color=color, markerfacecolor=face)
        name = label(result.label, width=_NAME_WIDTH)
        names.append(f"{name}, SNR {result.snr_text}: equal error {result.equal_error_rate:.1%}")
    for verdicts, face in zip(results[0].operating_points, (GREY, "white"), strict=True):
        handles += axes.plot([], [], "o", color=GREY, markerfacecolor=face)
        names.append(f"operating point: {verdicts} counts as accepted")
    axes.set(xlabel="False acceptance rate (%)", ylabel="True acceptance rate (%)")
    axes.set(xlim=(-2, 102), ylim=(-2, 102))
    _finish(figure, axes, handles, names)


def _finish(figure: Figure, axes: Axes, handles: Sequence[Artist], names: list[str]) -> None:
    axes.grid()
    longest = max(map(len, names))
    columns = 3 if longest <= 18 else 2 if longest <= 34 else 1
    figure.set_figheight(figure.get_figheight() + 0.19 * -(-len(names) // columns))
    figure.legend(handles, names, loc="outside lower center", ncols=columns, fontsize=8)
