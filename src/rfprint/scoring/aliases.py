"""A carrier just past the edge of a capture's band, which reads as just inside the other edge."""

from __future__ import annotations

import dataclasses

import numpy as np

from rfprint.bursts import Bursts
from rfprint.hardware.estimates import Estimates
from rfprint.support.arrays import Array, group_members

_SKIRT = 0.15  # of the sample rate: how far past the edge a receiver's filter still lets through


def unaliased(estimates: Estimates, column: int, bursts: Bursts, known_hz: Array) -> Estimates:
    """With each carrier as read or as its alias, whichever is nearer one of ``known_hz``.

    Those are (bursts, any), and NaN where there is none.
    """
    read_hz, step_hz = estimates.values[:, column], _step_hz(bursts)
    both_hz = np.stack([read_hz, read_hz + step_hz])
    read, alias = np.fmin.reduce(np.abs(both_hz[..., None] - known_hz), axis=-1)
    values = estimates.values.copy()
    values[:, column] += np.where(alias < read, step_hz, 0)
    return dataclasses.replace(estimates, values=values)


def on_one_edge(estimates: Estimates, column: int, bursts: Bursts, groups: Array) -> Estimates:
    """With each group's carriers at that edge of the band where most of them are read."""
    step_hz, usual_hz = _step_hz(bursts), np.full((len(bursts), 1), np.nan)
    for rows in group_members(np.unique(groups, return_inverse=True)[1]) if step_hz.any() else ():
        if len(edge := max(rows[step_hz[rows] < 0], rows[step_hz[rows] > 0], key=len)):
            usual_hz[rows] = np.median(estimates.values[edge, column])
    return unaliased(estimates, column, bursts, usual_hz)


def near_edge(bursts: Bursts) -> Array:
    """Which bursts' carriers the receiver's filter may have let through from beyond the band."""
    near: Array = np.abs(bursts.carrier_hz) > (0.5 - _SKIRT) * bursts.sample_rate
    return near


def _step_hz(bursts: Bursts) -> Array:
    """From each carrier to its alias, or zero where it has none."""
    return np.where(near_edge(bursts), -np.sign(bursts.carrier_hz) * bursts.sample_rate, 0)
