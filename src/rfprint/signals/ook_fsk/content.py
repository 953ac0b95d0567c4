"""What a burst says, without its hardware: the bits, and a flawless signal with its edges."""

import math

import numpy as np

from rfprint.bursts import Bursts
from rfprint.dsp.baseband import sign_changes
from rfprint.dsp.phasors import rotation
from rfprint.signals.generic.baseband import Row
from rfprint.signals.generic.classify import described
from rfprint.signals.ook_fsk.fsk import Fsk, frequency_track
from rfprint.signals.ook_fsk.on_off import OnOff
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
    for row, vector in zip(Row.each(bursts), vectors, strict=True):
        seen = row.rough if row else None
        if seen is None or seen.keying not in ("ook", "fsk"):
            continue
        if seen.keying == "ook":
            instants, first_is_high = np.stack(seen.pulses[:2], axis=1).ravel(), True
        else:
            instants, upward = sign_changes(frequency_track(seen, 0.0))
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
    row = next(Row.each(bursts[index]))
    protocol = described(row, {"ook": OnOff, "fsk": Fsk}) if row else None
    if row is None or protocol is None:
        return None
    seen, readings = protocol.baseband(row), protocol.read(row, protocol.fit(row))
    rate = float(bursts.sample_rate[index])
    instants = np.arange(len(seen.samples) * rate / seen.rate) * seen.rate / rate
    carrier_hz = readings.get("carrier_hz", (seen.carrier_hz,))[0]
    turns = (carrier_hz + offset_hz) / seen.rate * instants
    edges = np.array([seen.start, seen.end])
    if not isinstance(protocol, Fsk):
        edges = np.stack(seen.pulses[:2], axis=1).ravel()
    else:
        changes, upward = sign_changes(frequency_track(seen, protocol.symbol_s * seen.rate))
        changes = np.r_[0, changes + math.ceil(seen.start) + 0.5, len(seen.samples)]
        signs = np.where(np.r_[upward, ~upward[-1:]], -1, 1)
        turns += protocol.deviation_hz / seen.rate * _area(instants, changes, signs)
    keyed = _area(instants, edges, 1 - np.arange(len(edges) - 1) % 2)
    sent: Array = np.gradient(keyed, instants) * rotation(turns)
    return sent


def _area(instants: Array, edges: Array, levels: Array) -> Array:
    """The running integral of a signal that holds each level from one edge to the next."""
    return np.interp(instants, edges, np.r_[0, np.cumsum(levels * np.diff(edges))])
