"""How far its reception moves each estimate: by overload, or by a channel that had to be narrow."""

import math
from collections.abc import Sequence

import numpy as np

from rfprint.hardware.estimates import Feature
from rfprint.signals.generic.protocol import Protocol, Readings
from rfprint.support.arrays import Array

_UNRECORDED_DB = 6.0  # the overload of an enrolment whose model is too old to say
_FILTER_EDGE = 0.25  # over its cutoff: the time in which a filter rises from a quarter to three
_SETTLING_CYCLES = 4  # of its cutoff, for which it rings
_SLACK_DB = 2.0  # by which one sender's level varies

# For each 10 dB: so many times the feature's daily drift, and a share of its value. Half of the
# clipped height lies ever lower on the edges, so pulses widen, and their parts are counted from
# earlier in the oscillator's start. Clipping bends the phase too, which tells within one short
# symbol. The clock and the carrier count whole turns, and stay.
_ERRORS = {
    "clipped_width_us": (5.0, 0.0),
    "pull_hz": (8.0, 0.5),
    "chirp_hz": (8.0, 0.5),
    "deviation_hz": (0.0, 0.02),
    "symbol_overlap_pct": (5.0, 0.1),
}


def overload_variances(
    features: Sequence[Feature], values: Array, overload_db: Array, protocol: Protocol
) -> Array:
    """What each of (bursts, features) gains, by how far the overload exceeds the enrolment's."""
    enrolled_db = np.nan_to_num(protocol.overload_db, nan=_UNRECORDED_DB)
    excess = np.fmax(overload_db - enrolled_db - _SLACK_DB, 0)[:, None] / 10
    drifts, share = np.array([_ERRORS.get(each.name, (0, 0)) for each in features]).T
    amount = drifts * [each.drift for each in features]
    variances: Array = excess**2 * (amount**2 + (share * np.nan_to_num(values)) ** 2)
    return variances


def blurred(readings: Readings, cutoff_hz: float, symbol_s: float) -> Readings:
    """The readings that a filter of this cutoff moves, with wider errors, or as unknown."""
    edge_us, wider = 1e6 * _FILTER_EDGE / cutoff_hz, {}
    for name, (value, variance) in readings.items():
        if name in ("rise_us", "fall_us"):
            error = value - math.sqrt(max(value**2 - edge_us**2, 0))
            wider[name] = value, variance + error**2
        elif name in ("pull_hz", "droop_db", "symbol_overlap_pct"):
            share = _SETTLING_CYCLES / (cutoff_hz * symbol_s)
            wider[name] = value if share < 0.5 else math.nan, variance + (share * value) ** 2
    return wider
