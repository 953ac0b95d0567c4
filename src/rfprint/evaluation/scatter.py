"""A method's features in two dimensions, for a look at how devices and sessions lie."""

from collections.abc import Sequence

import numpy as np

from rfprint.bursts import Bursts
from rfprint.evaluation.splits import codes
from rfprint.methods.base import Method
from rfprint.methods.discriminants import class_means, discriminant_axes
from rfprint.support.arrays import Array

TRAINING, TEST, STRANGER = range(3)

_DEVICES, _STRANGERS = 50, 5
_BURSTS_PER_DEVICE = 25  # of the test; twice as many of training, from which the axes are found


def feature_scatters(
    method: Method, train: Bursts, test: Bursts, devices: Array, wanted: Sequence[str]
) -> dict[str, Array]:
    """Some bursts on the discriminant axes of training, and on two features that have names.

    Each scatter is (points, 4): two coordinates, the index into ``devices``, and the burst's role:
    ``TRAINING``, ``TEST`` or ``STRANGER``. The features are those ``wanted``, or else the two of
    highest Fisher ratio.
    """
    shown = np.intersect1d(train.device, test.device)[:_DEVICES]
    strangers = np.setdiff1d(test.device, train.device)[:_STRANGERS]
    train, test = (
        _some(train, shown, 2 * _BURSTS_PER_DEVICE),
        _some(test, np.r_[shown, strangers], _BURSTS_PER_DEVICE),
    )
    vectors = np.r_[method.transform(train), method.transform(test)].astype(float)
    trained, labels = slice(len(train)), codes(train.device)
    masked = np.ma.masked_invalid(vectors)
    standard = (masked - masked[trained].mean(0)).filled(0)
    standard /= standard[trained].std(0) + 1e-12
    # What no test burst shows has one stand-in value, which would pass for a feature that moved.
    standard[:, np.ptp(standard[len(train) :], axis=0) == 0] = 0

    def points(coordinates: Array) -> Array:
        device = np.searchsorted(devices, np.r_[train.device, test.device])
        plane = np.pad(coordinates, ((0, 0), (0, 2 - coordinates.shape[1])))
        tested = np.where(np.isin(test.device, strangers), STRANGER, TEST)
        return np.column_stack([plane, device, np.r_[np.full(len(train), TRAINING), tested]])

    scatters = {"scatter": points(standard @ discriminant_axes(standard[trained], labels)[:, :2])}
    names = list(getattr(method, "get_feature_names_out", list)())
    if len(names) > 1:
        # At unit variance, the variance between devices rises with the Fisher ratio.
        columns = np.argsort(-class_means(standard[trained], labels).var(0))[:2]
        if wanted and set(wanted) <= set(names):
            columns = np.array([names.index(name) for name in wanted])
        raw = getattr(method, "features", None)
        vectors = np.r_[raw(train), raw(test)] if callable(raw) else vectors
        scatters["named_scatter"] = points(vectors[:, columns])
        scatters["scatter_names"] = np.array(names, str)[columns]
    return scatters


def _some(bursts: Bursts, devices: Array, most: int) -> Bursts:
    owns = [np.flatnonzero(bursts.device == device) for device in devices]
    return bursts[np.concatenate([own[:: -(-len(own) // most)] for own in owns])]
