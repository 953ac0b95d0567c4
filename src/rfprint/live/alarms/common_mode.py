"""Whether other devices have moved with a suspect, as they would if the receiver had changed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from rfprint.live.alarms.crystal import Crystal
from rfprint.live.alarms.evidence import Cusum, Heard, Who
from rfprint.support.arrays import Array

MOSTLY = 0.75
_ASKED = 8  # of each other device's latest transmissions


def common_shift(
    culprits: Sequence[Heard], others: Mapping[Who, Cusum], crystal: Crystal
) -> tuple[set[str], set[str], set[str]]:
    """The other devices that have moved with the culprits, that have not, and that may yet."""
    direction = _deviation(culprits)
    shifted, steady, silent = set(), set(), set()
    for other, its in others.items():
        if not (since := its.since(culprits[0].at_s)[-_ASKED:]):
            silent.add(other.device)
        elif not mostly_suspect(since) or _deviation(since) @ direction <= 0:
            steady.add(other.device)
        elif other.addressed or not _one_radio(culprits, since, crystal):
            shifted.add(other.device)
    return shifted, steady - shifted, silent - shifted - steady


def mostly_suspect(heard: Sequence[Heard]) -> bool:
    return sum(each.suspect for each in heard) >= MOSTLY * len(heard)


def _one_radio(these: Sequence[Heard], those: Sequence[Heard], crystal: Crystal) -> bool:
    largest = crystal.together([*these, *those], None)
    own = int((largest.members < len(these)).sum())
    return 2 * own > len(these) and 2 * (largest.bursts - own) > len(those)


def _deviation(heard: Sequence[Heard]) -> Array:
    mean: Array = np.nan_to_num([each.verdict.deviations for each in heard]).mean(0)
    return mean
