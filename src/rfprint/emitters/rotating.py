"""Following radios from each private address to the next."""

from __future__ import annotations

import math

import numpy as np

from rfprint.emitters.clustering import NEIGHBOURS
from rfprint.emitters.comparing import Clouds, Comparer
from rfprint.support.arrays import Array

_HANDOVER_ODDS = math.log(20)  # that an address which begins as another ends is its successor
_HANDOVER_PAUSES = 5.0  # of the usual ones between an address's packets
_REMEMBERED = 256  # of a radio's latest rows, by which it is known


def successions(addresses: list[Array], comparer: Comparer) -> list[Array]:
    """The rows of each radio, given those of each address.

    In order of time, each address goes to the likeliest radio that has fallen silent, if any is.
    """
    if not addresses:
        return []
    addresses = sorted(addresses, key=min)
    own = comparer.clouds(addresses)
    clouds, ends = Clouds(*(each.copy() for each in own)), np.empty(len(addresses), int)
    radios: list[list[Array]] = []
    for index, rows in enumerate(addresses):
        silent = np.flatnonzero(ends[: len(radios)] < rows[0])
        recent = silent[np.argsort(-ends[silent])[:NEIGHBOURS]]
        seen = comparer.compare(own.at(index), clouds.at(recent))
        at_once = rows[0] - ends[recent] <= _HANDOVER_PAUSES * np.ptp(rows) / max(len(rows) - 1, 1)
        odds = np.maximum(seen.log_ratio, seen.lenient_ratio)
        odds += np.where(at_once, _HANDOVER_ODDS, -np.log(max(len(silent), 1)))
        radio = int(recent[odds.argmax()]) if (odds > 0).any() else len(radios)
        if radio == len(radios):
            radios.append([])
        radios[radio].append(rows)
        latest = np.concatenate(radios[radio][-_REMEMBERED:])[-_REMEMBERED:]
        ends[radio] = rows[-1]
        for column, value in zip(clouds, comparer.cloud(latest), strict=True):
            column[radio] = value
    return list(map(np.concatenate, radios))
