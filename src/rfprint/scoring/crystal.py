"""The receiver's crystal, which moves every device's carrier alike."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from rfprint.hardware.estimates import Feature
from rfprint.scoring.enrolment import Enrolment
from rfprint.scoring.groups import group_medians, number_pairs
from rfprint.support.arrays import Array, group_members

RECEIVER_SPREAD_PPM = 20.0  # between two receivers
MOST_PPM = 150.0  # of the cheapest dongles
LEAST_DEVICES = 3  # fewer could explain themselves away
_AGREEMENT, _SIGNIFICANCE = 3.0, 2.5  # in standard deviations


def common_ppm(offsets_ppm: Array, errors_ppm: Array) -> float | None:
    """What most of three or more devices agree on, given each one's offset and its error.

    It is zero where their own drift explains it, and None where too few agree.
    """
    known = np.abs(offsets_ppm) <= MOST_PPM
    offsets_ppm, errors_ppm = offsets_ppm[known], errors_ppm[known]
    if len(offsets_ppm) < LEAST_DEVICES:
        return None
    weights = errors_ppm**-2.0
    middle = np.quantile(offsets_ppm, 0.5, weights=weights, method="inverted_cdf")
    agree = np.abs(offsets_ppm - middle) <= _AGREEMENT * np.hypot(errors_ppm, errors_ppm.min())
    if agree.sum() < max(LEAST_DEVICES, (len(agree) + 1) / 2):
        return None
    ppm = float(np.average(offsets_ppm[agree], weights=weights[agree]))
    # One steady device among restless ones must not decide alone, so the error is the third best.
    error = np.sort(errors_ppm[agree])[LEAST_DEVICES - 1] / np.sqrt(LEAST_DEVICES)
    error = max(error * (LEAST_DEVICES / agree.sum()) ** 0.5, weights[agree].sum() ** -0.5)
    return ppm if abs(ppm) > _SIGNIFICANCE * error else 0.0


def carrier_column(features: Sequence[Feature]) -> int | None:
    """The feature that shows a receiver's crystal, where there is one."""
    found = (at for at, f in enumerate(features) if f.name == "carrier_hz" and f.per_receiver_ppm)
    return next(found, None)


def aligned(
    sessions: Enrolment, features: Sequence[Feature], *, known: Enrolment | None = None
) -> Enrolment:
    """The sessions as the receiver of the ``known`` ones, or of the first, would hear them."""
    if (column := carrier_column(features)) is None:
        return sessions
    carrier, per_ppm = features[column], np.array([each.per_receiver_ppm for each in features])
    usual: dict[str, float] = {}
    if known is not None:
        devices, owners = np.unique(known.device, return_inverse=True)
        usual = dict(zip(devices, group_medians(known.mean, owners)[:, column], strict=True))
    mean = sessions.mean.copy()
    # A named receiver is one crystal; without names, each sitting may have had its own.
    sittings = np.where(sessions.receiver == "", sessions.session, "")
    for rows in group_members(number_pairs(sessions.receiver, sittings)[1]):
        devices, owners = np.unique(sessions.device[rows], return_inverse=True)
        heard = group_medians(mean[rows], owners)[:, column]
        offsets_ppm = (heard - [usual.get(name, np.nan) for name in devices]) / per_ppm[column]
        errors_ppm = np.full(len(devices), np.sqrt(2) * carrier.drift / per_ppm[column])
        ppm = common_ppm(offsets_ppm, errors_ppm) or 0.0
        mean[rows] -= ppm * per_ppm
        usual = dict(zip(devices, heard - ppm * per_ppm[column], strict=True)) | usual
    return dataclasses.replace(sessions, mean=mean)
