"""Returning a transmission's spoiled repeats and fragments to the radio that sent it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rfprint.bursts import Bursts
from rfprint.support.arrays import Array
from rfprint.surveying.timeline import Timeline

_MOST_BURSTS = 2  # of a stray group
_NEIGHBOURS = np.r_[-4:0, 1:5]  # rows either side, as other carriers' bursts may lie between


class Radio(NamedTuple):
    rows: Array
    kind: str
    doubt: str


def with_strays(radios: list[Radio], bursts: Bursts, timeline: Timeline) -> list[Radio]:
    """Join each burst or two that seemed a kind of their own to the repeats that they lie among.

    Noise or a collision spoils a repeat's kind, but leaves it on its sender's carrier.
    """
    owner, sizes = np.empty(len(bursts), int), np.array([len(each.rows) for each in radios])
    for index, each in enumerate(radios):
        owner[each.rows] = index
    kinds = np.array([each.kind for each in radios], object)
    joined = dict(enumerate(radios))
    for index, (rows, kind, _) in enumerate(radios):
        if len(rows) > _MOST_BURSTS or any(bursts.sender[rows]):
            continue
        near = np.clip(rows[:, None] + _NEIGHBOURS, 0, len(bursts) - 1)
        own = np.broadcast_to(rows[:, None], near.shape)
        among = timeline.follows(np.minimum(own, near), np.maximum(own, near))
        among &= (
            abs(bursts.carrier_hz[own] - bursts.carrier_hz[near]) < bursts.bandwidth_hz[near] / 2
        )
        among &= (sizes[owner[near]] > _MOST_BURSTS) & (kinds[owner[near]] != kind)
        if among.any(1).all():
            host = int(np.bincount(owner[near[among]]).argmax())
            whole = np.union1d(joined[host].rows, joined.pop(index).rows)
            joined[host] = joined[host]._replace(rows=whole)
    return list(joined.values())
