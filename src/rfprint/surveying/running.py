"""A survey's steps: hear the bursts, measure them, and group them by kind and then by radio."""

from __future__ import annotations

import math
import os
import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import repeat
from typing import Unpack

import numpy as np

from rfprint.bursts import Bursts
from rfprint.dataset import InputOptions, scan
from rfprint.dataset.reader import check_options, file_options
from rfprint.hardware.estimates import ONE_KIND, Estimates, Estimator
from rfprint.io import Capture
from rfprint.io.sources import is_stream, open_source
from rfprint.signals import family
from rfprint.support.arrays import Array, commonest
from rfprint.support.checks import require_between
from rfprint.support.errors import RfprintError
from rfprint.support.files import PathLike
from rfprint.support.interrupts import stopped_by_signals
from rfprint.support.progress import track
from rfprint.surveying.clustering import split_by
from rfprint.surveying.comparing import Comparer
from rfprint.surveying.emitters import Emitter, Survey
from rfprint.surveying.grouping import Grouper
from rfprint.surveying.listening import listen
from rfprint.surveying.spool import Spool
from rfprint.surveying.strays import Radio, with_strays
from rfprint.surveying.timeline import Timeline


def survey(
    inputs: PathLike | Capture | Bursts | Sequence[PathLike],
    *,
    seconds: float | None = None,
    gain_db: float | None = None,
    **options: Unpack[InputOptions],
) -> Survey:
    """List the emitters in captures, folders, tables or burst files, or on one live source.

    No device's name in the inputs is read. ``seconds`` is how long to listen to a source, as
    ``watch`` takes them, or how much of one capture to read. Ctrl-C or SIGTERM ends the listening
    to a live source, and the survey is of what was heard until then.
    """
    check_options(options)
    if isinstance(inputs, Bursts):
        return _surveyed(Spool([inputs.replace(device="", session="")]))
    given = [inputs] if isinstance(inputs, str | os.PathLike | Capture) else list(inputs)
    paths = [each for each in given if not (isinstance(each, Capture) or is_stream(each))]
    if len(paths) == len(given) and seconds is None and gain_db is None:
        return _surveyed(Spool(scan(paths, **options)))
    if len(given) != 1 or options.get("annotations"):
        raise RfprintError("listening takes one source, and no --annotations")
    if seconds is not None:
        require_between("--seconds", seconds, 1e-6, 1e9)
    elif "://" in str(given[0]):
        raise RfprintError(f"{given[0]}: never ends; say how long to listen, as in --seconds 300")
    source, stop = (
        open_source(given[0], gain_db=gain_db, **file_options(options)),
        threading.Event(),
    )
    with nullcontext() if source.capture else stopped_by_signals(stop.set):
        return _surveyed(Spool(listen(source, seconds, options, stop)))


def _surveyed(spool: Spool) -> Survey:
    found = spool.columns
    if not len(found):
        return Survey((), spool)
    estimator, estimates = _measured(spool)
    timeline = Timeline(found)
    sound = (estimates.cause == "") & (found.fault == "")
    radios: list[Radio] = []
    for rows in split_by(estimates.kind):
        kind = estimates.kind[rows[0]]
        own = {feature.name: feature for feature in estimator.features_of(kind)}
        features = [own.get(feature.name, feature) for feature in estimator.features]
        grouper = Grouper(found, sound, Comparer(estimates, features), timeline)
        groups = grouper.radios(rows)
        radios += map(Radio, groups, repeat(kind), grouper.doubts(groups))
    radios = sorted(with_strays(radios, found, timeline), key=lambda radio: radio.rows[0])
    emitters = (
        _described(f"emitter{number:02d}", found, timeline, *radio)
        for number, radio in enumerate(radios, 1)
    )
    return Survey(tuple(emitters), spool)


def _measured(spool: Spool) -> tuple[Estimator, Estimates]:
    """Every burst's estimates. The estimator learns from a spread of them, then each new kind."""
    found = spool.columns
    batches, signal = spool.batches(np.arange(len(found))), family(found.signal)
    estimator = signal.estimator().fit(spool.read(np.arange(0, len(found), len(batches))))
    parts = []
    with track("Measuring", len(batches)) as advance:
        for bursts in map(spool.read, batches):
            part, unsorted = estimator.measure(bursts), len(bursts) + 1
            while 0 < (new := part.kind == "").sum() < unsorted:
                unsorted = new.sum()
                estimator.extend(bursts[new])
                again = (
                    _widened(part[~new], len(estimator.features)),
                    estimator.measure(bursts[new]),
                )
                part = Estimates.concatenate(again)[np.argsort(np.argsort(new, kind="stable"))]
            parts.append(part)
            advance()
    estimates = Estimates.concatenate([_widened(part, len(estimator.features)) for part in parts])
    if center_hz := commonest(found.center_frequency):
        column = [feature.name for feature in estimator.features].index("carrier_hz")
        carrier_hz = estimates.values[:, column]
        carrier_hz[:] = signal.carrier_offsets(carrier_hz, found.center_frequency, center_hz)
    return estimator, estimates


def _widened(estimates: Estimates, count: int) -> Estimates:
    """With NaN for the features that kinds learned since have added."""
    added = (0, 0), (0, count - estimates.values.shape[1])
    values, variances = (
        np.pad(each, added, constant_values=np.nan)
        for each in (estimates.values, estimates.variances)
    )
    return Estimates(values, variances, estimates.kind, estimates.cause)


def _described(
    name: str, found: Bursts, timeline: Timeline, rows: Array, kind: str, doubt: str
) -> Emitter:
    def median(column: Array) -> float:
        known = column[rows][np.isfinite(column[rows])]
        return float(np.median(known)) if len(known) else math.nan

    def names(column: Array) -> tuple[str, ...]:
        return tuple(text for text, _ in Counter(column[rows]).most_common() if text)

    return Emitter(
        name=name,
        kind=found.signal if kind == ONE_KIND else kind or "unknown",
        carrier_hz=median(found.carrier_hz),
        bandwidth_hz=median(found.bandwidth_hz),
        snr_db=median(found.snr_db),
        period_s=timeline.period_s(rows),
        transmissions=len(timeline.transmissions(rows)),
        senders=names(found.sender),
        ssids=names(found.ssid),
        doubt=doubt,
        rows=rows,
    )
