"""Returning a transmission's spoiled repeats and fragments to the radio that sent it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rfprint.bursts import Bursts
from rfprint.support.arrays import Array
from rfprint.surveying.timeline import Timeline

_MOST_SPOILED = 2  # bursts of the sender's own kind
_TRIED_BURSTS = 64  # of a group
_NEIGHBOURS = np.r_[-32:0, 1:33]  # rows either side, as other carriers' bursts may lie between


class Radio(NamedTuple):
    rows: Array
    kind: str
    doubt: str


def with_strays(radios: list[Radio], bursts: Bursts, timeline: Timeline) -> list[Radio]:
    """Join each group to the larger one among whose repeats, and on whose carrier, it all lies.

    So a wake-up tone, or a repeat that noise has spoiled, is not listed as a radio of its own.
    """
    owner = np.empty(len(bursts), int)
    for index, each in enumerate(radios):
        owner[each.rows] = index
    joined = dict(enumerate(radios))
    for index in sorted(joined, key=lambda index: len(radios[index].rows)):
        rows, kind, _ = joined[index]
        tried = rows[:: 1 + len(rows) // _TRIED_BURSTS, None]
        near = np.clip(tried + _NEIGHBOURS, 0, len(bursts) - 1)
        own = np.broadcast_to(tried, near.shape)
        band_hz = np.minimum(bursts.bandwidth_hz[own], bursts.bandwidth_hz[near])
        among = abs(bursts.carrier_hz[own] - bursts.carrier_hz[near]) < band_hz / 2
        among &= timeline.follows(np.minimum(own, near), np.maximum(own, near))
        among &= owner[near] != index
        if not among.any() or any(bursts.sender[rows]):
            continue
        host = int(np.bincount(owner[near[among]]).argmax())
        # A group of the host's own kind was parted from it by its fingerprint, and may be a copy.
        if (
            (among & (owner[near] == host)).any(1).all()
            and len(joined[host].rows) > len(rows)
            and (joined[host].kind != kind or len(rows) <= _MOST_SPOILED)
        ):
            whole = np.union1d(joined[host].rows, joined.pop(index).rows)
            joined[host], owner[rows] = joined[host]._replace(rows=whole), host
    return list(joined.values())
