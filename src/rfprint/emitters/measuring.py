"""Measuring unlabelled bursts, whose kinds are learned as they turn up."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rfprint.bursts import Bursts
from rfprint.hardware.estimates import Estimates, Feature
from rfprint.signals import family
from rfprint.support.arrays import Array, commonest, numbered_in_order, split_by
from rfprint.support.progress import track

_BATCH_SAMPLES = 2**22
_BATCH_BURSTS = 4096


class Measured(NamedTuple):
    """Bursts, which need no samples, with their estimates and what is assumed of each kind."""

    bursts: Bursts
    estimates: Estimates
    priors: Callable[[str], Sequence[Feature]]

    def at(self, rows: Array) -> Measured:
        return Measured(self.bursts[rows], self.estimates[rows], self.priors)


def batches(sizes: Array, groups: Array) -> list[Array]:
    """Rows of these sizes, in runs small enough to read at once. No numbered group is parted."""
    costs = np.bincount(groups, np.maximum(sizes, _BATCH_SAMPLES // _BATCH_BURSTS))
    return split_by((np.cumsum(costs) // _BATCH_SAMPLES)[groups])


def measure(found: Bursts, sizes: Array, read: Callable[[Array], Bursts]) -> Measured:
    """``read`` gives rows of ``found`` with their samples, of which they hold ``sizes``.

    The estimator learns from a spread of the transmissions, and then each new kind.
    """
    transmissions, signal = numbered_in_order(found.transmission), family(found.signal)
    runs = batches(sizes, transmissions)
    estimator = signal.estimator().fit(read(np.flatnonzero(transmissions % len(runs) == 0)))
    parts = []
    with track("Measuring", len(runs)) as advance:
        for bursts in map(read, runs):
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
    features = estimator.features
    estimates = Estimates.concatenate([_widened(part, len(features)) for part in parts])
    estimates = estimates[np.argsort(np.concatenate(runs))]
    if center_hz := commonest(found.center_frequency):
        carrier_hz = estimates.values[:, [each.name for each in features].index("carrier_hz")]
        carrier_hz[:] = signal.carrier_offsets(carrier_hz, found.center_frequency, center_hz)

    def priors(kind: str) -> list[Feature]:
        own = {feature.name: feature for feature in estimator.features_of(kind)}
        return [own.get(feature.name, feature) for feature in features]

    return Measured(found, estimates, priors)


def _widened(estimates: Estimates, count: int) -> Estimates:
    """With NaN for the features that kinds learned since have added."""
    added = (0, 0), (0, count - estimates.values.shape[1])
    values, variances = (
        np.pad(each, added, constant_values=np.nan)
        for each in (estimates.values, estimates.variances)
    )
    return Estimates(values, variances, estimates.kind, estimates.cause)
