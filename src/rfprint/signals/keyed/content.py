"""The bits alone: a control that shows how far ids, not hardware, would tell devices apart."""

import numpy as np

from rfprint.bursts import Bursts
from rfprint.dsp.baseband import sign_changes
from rfprint.signals.keyed.symbols import two_level_track
from rfprint.signals.keyed.views import View
from rfprint.support.arrays import Array

RUNS = 192
_CLASS_RATIO = 1.25


def bits(bursts: Bursts) -> Array:
    """Each burst's first 192 runs of one level, as ranks of their lengths: (bursts, 192).

    The shortest pulses are 1, the next 2, and gaps are negative; for FSK they are the upper and
    lower tone. Ranks leave out the clock and pulse width. Other signals give zeros.
    """
    vectors = np.zeros((len(bursts), RUNS), np.float32)
    for index, vector in enumerate(vectors):
        view = View.of(bursts, index)
        if view is None or view.keying not in ("ook", "fsk"):
            continue
        if view.keying == "ook":
            instants, first_is_high = np.stack(view.pulses[:2], axis=1).ravel(), True
        else:
            instants, upward = sign_changes(two_level_track(view, "fsk", 0.0))
            first_is_high = bool(upward[:1].all())
        runs = np.diff(instants)[:RUNS]
        for parity in range(2):
            sign = 1 if first_is_high != parity else -1
            vector[parity : len(runs) : 2] = sign * _ranks(runs[parity::2])
    return vectors


def _ranks(lengths: Array) -> Array:
    ordered = np.sort(lengths)
    steps = ordered[1:][ordered[1:] > _CLASS_RATIO * ordered[:-1]]
    ranks: Array = 1 + np.searchsorted(steps, lengths, side="right")
    return ranks
