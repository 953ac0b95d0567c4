"""Pools that fit a device only as one of the ways of sending that no burst announces."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from rfprint.hardware.estimates import OtherReading
from rfprint.scoring.noise import Pooled
from rfprint.scoring.scorer import Scorer
from rfprint.support.arrays import Array


def other_fits(
    scorer: Scorer, pooled: Pooled, claimed: Array | None, readings: Sequence[OtherReading]
) -> Iterator[tuple[int, int, float, str]]:
    """For each reading of each pool that it or a device allows: pool, device, p-value and reason.

    The device is the ``claimed`` one, or else the likeliest.
    """
    sessions = scorer.enrolment[~scorer.enrolment.left_out]
    owners = np.searchsorted(scorer.profiles.devices, sessions.device)
    for reading in readings:
        enrolled_so = np.bincount(owners, ~reading.allows(sessions.mean, sessions.variance)) == 0
        allowed = reading.allows(pooled.values, pooled.variances)[:, None] | enrolled_so
        if claimed is not None:
            allowed &= claimed[:, None] == np.arange(len(enrolled_so))
        if not len(rows := np.flatnonzero(allowed.any(1))):
            continue
        some = pooled[rows]
        values, variances = reading.convert(some.values, some.variances)
        counts = some.counts * ~np.isnan(values)
        some = dataclasses.replace(some, values=values, variances=variances, counts=counts)
        devices = np.where(allowed[rows], scorer.likelihoods(some).whole, -np.inf).argmax(1)
        p_values = scorer.test(some, devices).p_value
        for row, device, p_value in zip(rows, devices, p_values, strict=True):
            yield int(row), int(device), float(p_value), reading.reason
