"""Enrolling the days on which a watch has proven a device."""

from __future__ import annotations

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

import numpy as np

from rfprint.bursts import SESSION_GAP_S, Bursts
from rfprint.hardware.estimates import Estimates
from rfprint.live.alarms.evidence import DAY_S, basis
from rfprint.live.state.database import opened
from rfprint.model import Model
from rfprint.model.assessed import Assessed
from rfprint.support.files import PathLike

_LEAST_PROVEN = 3
_PROVEN, _FITTING = ("known", "match"), ("known", "match", "unproven")

_Row = dict[str, Any]


def enroll_from_state(model: Model, state: PathLike, *, force: bool = False) -> Bursts:
    """Enrol each day that the model lacks, and on which a watch mostly proved a device.

    The model must prove it too, since the name may have passed to another radio. Nothing heard
    around an alarm is taken. Gives the bursts that were added, without samples.
    """
    kinds = model.roster.kinds
    enrolled: dict[str, dict[str, float]] = defaultdict(dict)  # each device's sessions' times
    for table in (scorer.enrolment for scorer in kinds.values()):
        for device, session, time_s in zip(table.device, table.session, table.time_s, strict=True):
            enrolled[device][session] = time_s
    bases = {kind: basis(scorer) for kind, scorer in kinds.items()}
    days: dict[tuple[str, str], list[_Row]] = defaultdict(list)
    with opened(state) as database:
        database.row_factory = sqlite3.Row
        stored = map(dict, database.execute("SELECT * FROM measurements ORDER BY rowid"))
        for day, row in _dated(stored):
            sessions = enrolled.get(row["device"])
            if sessions and not row["disputed"] and bases.get(row["kind"]) == row["basis"]:
                near = any(abs(row["time_s"] - at_s) < SESSION_GAP_S for at_s in sessions.values())
                if not (near or day in sessions):
                    days[row["device"], day].append(row | {"day": day})
    # A proven day's unproven bursts belong to it too: without them it would seem too steady.
    chosen = [
        row
        for rows in days.values()
        if _proofs(model, rows) >= max(_LEAST_PROVEN, len(rows) / 2)
        for row in rows
        if row["verdict"] in _FITTING
    ]
    added = _assessed(model, chosen)
    if chosen:
        model.enroll_measured(added.bursts, added.estimates, force=force)
    return added.bursts


def _proofs(model: Model, rows: list[_Row]) -> int:
    """How many of one device's rows were proven when they were heard, and are so today."""
    proven, judge = _assessed(model, [e for e in rows if e["verdict"] in _PROVEN]), model.judge()
    verdicts = zip(judge(proven, None), judge(proven, proven.bursts.device), strict=True)
    return sum(
        any(e.verdict in _PROVEN and e.best == rows[0]["device"] for e in v) for v in verdicts
    )


def _assessed(model: Model, rows: list[_Row]) -> Assessed:
    columns: dict[str, Any] = {
        name: [row[name] for row in rows] for name in ("device", "time_s", "snr_db")
    }
    bursts = Bursts.from_rows(
        np.empty((len(rows), 0), np.complex64), session=[row["day"] for row in rows], **columns
    )
    features = model.roster.features
    measured = (json.loads(row["features"]) for row in rows)
    pairs = [[own.get(each.name, [np.nan] * 2) for each in features] for own in measured]
    values, variances = np.moveaxis(np.reshape(pairs, (len(rows), len(features), 2)), 2, 0)
    kinds = np.array([row["kind"] for row in rows], object)
    return Assessed(bursts, Estimates(values, variances, kinds), np.empty((len(rows), 0)))


def _dated(rows: Iterable[_Row]) -> Iterator[tuple[str, _Row]]:
    """Each row's session, and the row with its time put right.

    The clock on the wall may be set during a run, so the samples count the run's days, and the
    wall's last word dates them. A run that begins within an hour of a day's start goes on with it.
    """
    day, latest_s = "", -np.inf
    for run_s, grouped in groupby(rows, lambda row: row["run_s"]):
        run = list(grouped)
        origin_s, number = run[-1]["time_s"] - run[-1]["clock_s"], -1
        for row in run:
            time_s, before = origin_s + row["clock_s"], number
            number = (row["clock_s"] - run_s) // DAY_S
            resumed = before < 0 and abs(time_s - latest_s) < SESSION_GAP_S
            if number != before and not resumed:
                day, latest_s = f"watch-{datetime.fromtimestamp(time_s, UTC):%Y-%m-%d}", time_s
            yield day, row | {"time_s": time_s}
