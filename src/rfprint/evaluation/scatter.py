"""A method's features in two dimensions, for a look at how devices and sessions lie."""

import numpy as np

from rfprint.bursts import Bursts
from rfprint.evaluation.splits import codes
from rfprint.methods.base import Method
from rfprint.methods.discriminants import discriminant_axes
from rfprint.support.arrays import Array

_DEVICES = 8
_BURSTS_PER_DEVICE = 25


def project_features(method: Method, train: Bursts, test: Bursts, *, devices: Array) -> Array:
    """Some bursts on the two axes that best part the devices in training.

    Returns (points, 4): two coordinates in units of the spread within a device, the index
    into ``devices``, and whether the burst is a test burst.
    """
    shown = np.intersect1d(train.device, test.device)[:_DEVICES]
    train, test = _some(train, shown), _some(test, shown)
    vectors = np.ma.masked_invalid(np.r_[method.transform(train), method.transform(test)])
    vectors = (vectors - vectors[: len(train)].mean(0)).filled(0).astype(float)
    vectors /= vectors[: len(train)].std(0) + 1e-12
    axes = discriminant_axes(vectors[: len(train)], codes(train.device))[:, :2]
    points = np.zeros((len(vectors), 4))
    points[:, : axes.shape[1]] = vectors @ axes
    points[:, 2] = np.searchsorted(devices, np.r_[train.device, test.device])
    points[len(train) :, 3] = 1
    return points


def _some(bursts: Bursts, devices: Array) -> Bursts:
    owns = [np.flatnonzero(bursts.device == device) for device in devices]
    return bursts[np.concatenate([own[:: -(-len(own) // _BURSTS_PER_DEVICE)] for own in owns])]
