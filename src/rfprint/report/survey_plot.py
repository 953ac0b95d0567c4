"""The band in time and frequency, with each emitter's bursts in its own colour."""

from __future__ import annotations

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from rfprint.bursts import Bursts
from rfprint.report.axis_units import frequency_unit, time_unit
from rfprint.report.figures import GREY, drawing, label, style_of
from rfprint.support.arrays import Array, commonest
from rfprint.support.files import PathLike
from rfprint.support.units import format_si
from rfprint.surveying import Survey

_NAMED = 30  # the busiest emitters; the rest are grey
_DRAWN_BURSTS = 2000  # of one emitter


def plot_survey(survey: Survey, path: PathLike) -> None:
    """Mark each burst's carrier, in a box of its length and band. Files lie end to end."""
    found = survey.columns
    edges, axis = _edges(found)
    center_hz = commonest(found.center_frequency)
    carrier_hz = found.carrier_hz + np.nan_to_num(found.center_frequency - (center_hz or np.nan))
    unit_hz, unit = frequency_unit(2 * np.nanmax(np.abs(carrier_hz), initial=0))
    carrier = carrier_hz / unit_hz
    band = carrier[:, None] + found.bandwidth_hz[:, None] / unit_hz * np.array([-0.5, 0.5])
    # Where all share one channel, boxes would only hide the carriers.
    boxed = np.nanmin(band[:, 1], initial=np.inf) < np.nanmax(band[:, 0], initial=-np.inf)
    named = sorted(survey.emitters, key=lambda each: -len(each.rows))[:_NAMED]
    keys: list[Line2D] = []
    with drawing(path, size=(12, 6.2)) as figure:
        axes = figure.subplots()
        for each in survey.emitters:
            rows = each.rows[:: 1 + len(each.rows) // _DRAWN_BURSTS]
            color, marker = style_of(len(keys)) if each in named else (GREY, ".")
            words = f"{each.name}{'' if each.sure else '?'}  {', '.join(each.senders) or each.kind}"
            (marks,) = axes.plot(
                edges[rows].mean(1), carrier[rows], marker, color=color, markersize=3.5
            )
            if each in named:
                marks.set_label(label(words, width=52))
                keys.append(marks)
                axes.annotate(
                    each.name,
                    (edges[rows[0], 0], carrier[rows[0]]),
                    (0, 5),
                    textcoords="offset points",
                    color=color,
                    fontsize=8,
                    path_effects=[withStroke(linewidth=2.5, foreground="white")],
                )
            if boxed:
                corners = np.stack([edges[rows][:, [0, 1, 1, 0]], band[rows][:, [0, 0, 1, 1]]], -1)
                axes.add_collection(PolyCollection(list(corners), color=color, alpha=0.3, lw=0.5))
        axes.autoscale_view()
        origin = format_si(center_hz, "Hz") if center_hz else "the centre"
        axes.set(xlabel=axis, ylabel=f"From {origin} ({unit})")
        axes.grid(True)
        title = f"Emitters: {len(survey.emitters):,}, bursts: {len(found):,}"
        axes.set_title(title + ", simulated" * bool(found.simulated.any()), loc="left")
        if keys:
            unsure = None if all(each.sure for each in named) else "? marks an unsure grouping"
            figure.legend(
                handles=keys, loc="outside right upper", fontsize=8, markerscale=1.6, title=unsure
            )


def _edges(found: Bursts) -> tuple[Array, str]:
    """Each burst's start and end along the axis, and the axis label."""
    if found.tabular.any():
        return np.arange(len(found))[:, None] + np.array([0.0, 1.0]), "Row"
    edges_s = (
        np.stack([found.position, found.position + found.length], 1) / found.sample_rate[:, None]
    )
    passed_s = 0.0
    for part in np.split(edges_s, np.flatnonzero(found.file[1:] != found.file[:-1]) + 1):
        part += passed_s
        passed_s = part.max(initial=passed_s)
    unit_s, unit = time_unit(passed_s)
    return edges_s / unit_s, f"Time ({unit})"
