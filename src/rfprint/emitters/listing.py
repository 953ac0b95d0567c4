"""Grouping bursts by kind and then by radio, and describing each emitter."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field
from itertools import repeat

import numpy as np

from rfprint.bursts import Bursts
from rfprint.emitters.grouping import Grouper
from rfprint.emitters.measuring import Measured, measure
from rfprint.emitters.messages import Radio, with_message_types
from rfprint.emitters.transmissions import Transmissions
from rfprint.hardware.estimates import ONE_KIND
from rfprint.receiver import synchronized
from rfprint.signals import family
from rfprint.support.arrays import Array, split_by


@dataclass(frozen=True, eq=False)
class Emitter:
    """The bursts that seem to be one radio's. Unknown numbers are NaN."""

    name: str
    kind: str
    carrier_hz: float  # from the capture's centre
    frequency_hz: float  # the carrier as a radio frequency
    bandwidth_hz: float
    snr_db: float
    period_s: float  # the median time from one transmission to the next
    transmissions: int  # a packet's repeats count once
    senders: tuple[str, ...]  # the addresses that it bears
    ssids: tuple[str, ...]
    doubt: str  # why the grouping is unsure, or empty
    rows: Array = field(repr=False)  # its bursts, among those that were given

    @property
    def sure(self) -> bool:
        return not self.doubt


def find_emitters(bursts: Bursts) -> tuple[Emitter, ...]:
    """The emitters of bursts in memory, which are in order of time. No label is read."""
    if not len(bursts):
        return ()
    bursts = synchronized(bursts).replace(device="", session="")
    return list_emitters(measure(bursts, bursts.size, bursts.__getitem__))


def list_emitters(measured: Measured) -> tuple[Emitter, ...]:
    """The emitters of bursts that are already measured, in the order first heard."""
    heard, comparers = Transmissions(measured), {}
    radios: list[Radio] = []
    for rows in split_by(heard.kind):
        kind = heard.kind[rows[0]]
        comparers[kind] = heard.comparer(kind)
        grouper = Grouper(heard, comparers[kind])
        groups = grouper.radios(rows)
        radios += map(Radio, groups, repeat(kind), grouper.doubts(groups))
    if family(heard.signal).repeats:
        radios = with_message_types(radios, heard, comparers)
    return tuple(
        _described(f"emitter{number:02d}", measured.bursts, heard, radio)
        for number, radio in enumerate(sorted(radios, key=lambda radio: radio.rows[0]), 1)
    )


def _described(name: str, bursts: Bursts, heard: Transmissions, radio: Radio) -> Emitter:
    rows = heard.bursts_of(radio.rows)

    def median(values: Array) -> float:
        known = values[np.isfinite(values)]
        return float(np.median(known)) if len(known) else math.nan

    def names(column: Array) -> tuple[str, ...]:
        return tuple(text for text, _ in Counter(column[rows]).most_common() if text)

    # The middle one, since the mean of two channels or aliases is neither.
    true_hz = bursts.center_frequency[rows] + bursts.carrier_hz[rows]
    true_hz = np.sort(true_hz[np.isfinite(true_hz)])
    return Emitter(
        name=name,
        kind=bursts.signal if radio.kind == ONE_KIND else radio.kind or "unknown",
        carrier_hz=median(bursts.carrier_hz[rows]),
        frequency_hz=median(true_hz[len(true_hz) // 2 :][:1]),
        bandwidth_hz=median(bursts.bandwidth_hz[rows]),
        snr_db=median(bursts.snr_db[rows]),
        period_s=heard.period_s(radio.rows),
        transmissions=len(radio.rows),
        senders=names(bursts.sender),
        ssids=names(bursts.ssid),
        doubt=radio.doubt,
        rows=rows,
    )
