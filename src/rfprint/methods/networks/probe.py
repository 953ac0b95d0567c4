"""A linear classifier that shows, in moments, how much an input tells of the devices."""

import numpy as np

from rfprint.support.arrays import Array

_RIDGES = (0.1, 1.0)  # in units of a centred input's mean energy
_MOST_SIDE = 80  # pixels of an image; its neighbours are nearly alike


def probe_accuracy(planes: Array, labels: Array) -> float:
    """The leave-one-out accuracy of ridge regression on (bursts, rows, columns).

    With G the inverse of the kernel plus the ridge, burst i left out scores y - (G y)_i / G_ii.
    """
    step = -(-min(planes.shape[1:]) // _MOST_SIDE)
    vectors = planes[:, ::step, ::step].reshape(len(planes), -1).astype(np.float32)
    vectors -= vectors.mean(0)
    products = (vectors @ vectors.T).astype(float)
    kernel = products / (products.diagonal().mean() + 1e-30) + 1  # the one is the intercept
    targets = np.eye(labels.max() + 1)[labels]
    accuracies = []
    for ridge in _RIDGES:
        inverse = np.linalg.inv(kernel + ridge * np.eye(len(kernel)))
        left_out = targets - inverse @ targets / inverse.diagonal()[:, None]
        accuracies.append(np.mean(left_out.argmax(1) == labels))
    return float(max(accuracies))
