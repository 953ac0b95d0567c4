"""What a burst says, without its hardware: the bits, and a flawless signal with its edges."""

import math

import numpy as np

from rfprint.bursts import Bursts
from rfprint.dsp.baseband import sign_changes
from rfprint.dsp.phasors import rotation
from rfprint.signals.keyed.matching import match_kind
from rfprint.signals.keyed.sorting import described
from rfprint.signals.keyed.symbols import two_level_track
from rfprint.signals.keyed.views import View
from rfprint.support.arrays import Array

RUNS = 192
_CLASS_RATIO = 1.25


def bits(bursts: Bursts) -> Array:
    """Each burst's first 192 runs of one level, as ranks of their lengths: (bursts, 192).

    The shortest pulses are 1, the next 2, and gaps are negative; for FSK they are the upper and
    lower tone. They show how far ids would tell devices apart.
    Ranks leave out the clock and pulse width. Other signals give zeros.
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


def remade(bursts: Bursts, index: int, offset_hz: float = 0.0) -> Array | None:
    """A burst's row as a perfect radio would send it, if it is on-off or frequency keyed."""
    kind = described(bursts, index)
    view = kind and View.of(bursts, index, kind.band_hz, kind.rate_hz)
    match = match_kind(kind, view) if kind and view else None
    if not (kind and view and match and kind.keying in ("ook", "fsk")):
        return None
    rate = float(bursts.sample_rate[index])
    instants = np.arange(len(view.samples) * rate / view.rate) * view.rate / rate
    carrier_hz = match.readings.get("carrier_hz", (view.carrier_hz,))[0]
    turns = (carrier_hz + offset_hz) / view.rate * instants
    edges = np.array([view.start, view.end])
    if kind.keying == "ook":
        edges = np.stack(view.pulses[:2], axis=1).ravel()
    else:
        changes, upward = sign_changes(two_level_track(view, "fsk", kind.symbol_s * view.rate))
        changes = np.r_[0, changes + math.ceil(view.start) + 0.5, len(view.samples)]
        signs = np.where(np.r_[upward, ~upward[-1:]], -1, 1)
        turns += kind.deviation_hz / view.rate * _area(instants, changes, signs)
    keyed = _area(instants, edges, 1 - np.arange(len(edges) - 1) % 2)
    sent: Array = np.gradient(keyed, instants) * rotation(turns)
    return sent


def _area(instants: Array, edges: Array, levels: Array) -> Array:
    """The running integral of a signal that holds each level from one edge to the next."""
    return np.interp(instants, edges, np.r_[0, np.cumsum(levels * np.diff(edges))])
