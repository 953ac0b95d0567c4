"""How a frame reads that was copied to each 20 MHz of a wider channel.

One copy looks like any other frame. But the oscillator lies between the copies, so its leakage
falls outside the one that is heard, and the image is the opposite copy's, turned as the standard
turns that: by a quarter of a turn over 40 MHz, and by none or a half over 80. The amplifier meets
the peaks of all copies together, which moves its distortion by about a third.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from rfprint.hardware.estimates import GAIN_DB, SKEW_DEG, OtherReading
from rfprint.support.arrays import Array

_TURNS = (1j, -1j, -1, 1)
_AMPLIFIER_CHANGE = 0.3  # rms, as a share of its distortion
_NO_LEAKAGE_DEVIATIONS = 4.0
_DC_ERROR_PERCENT = 0.02  # by which the receiver's offset passes for leakage


def duplicate_readings(names: Sequence[str]) -> list[OtherReading]:
    def columns(*endings: str) -> Array:
        """Those of each state, side by side: (endings, states)."""
        states = [name.removesuffix(endings[0]) for name in names if name.endswith(endings[0])]
        return np.array([[names.index(state + end) for state in states] for end in endings], int)

    leakage = columns("leakage_i_percent", "leakage_q_percent")
    image = columns("iq_gain_db", "iq_skew_deg")
    amplifier = columns("compression_percent", "am_to_pm_percent")
    units = np.array([GAIN_DB, SKEW_DEG])[:, None]

    def allows(values: Array, variances: Array) -> Array:
        errors = np.where(np.isnan(values), np.inf, variances)[:, leakage] + _DC_ERROR_PERCENT**2
        squares = (values[:, leakage] ** 2 / errors).sum(1)
        finest = np.take_along_axis(squares, errors[:, 0].argmin(1, keepdims=True), 1)[:, 0]
        return np.asarray(~(finest > _NO_LEAKAGE_DEVIATIONS**2))

    def convert(values: Array, variances: Array, *, turn: complex) -> tuple[Array, Array]:
        values, variances = values.copy(), variances.copy()
        turned = turn * (np.array([1, 1j]) @ (values[:, image] / units))
        values[:, image] = np.stack([turned.real, turned.imag], 1) * units
        sizes = np.square(values[:, amplifier]).sum(1, keepdims=True)
        variances[:, amplifier] += _AMPLIFIER_CHANGE**2 * np.nan_to_num(sizes)
        values[:, leakage] = np.nan
        return values, variances

    reason = "if it, or what was enrolled, is one copy of a frame 40 or 80 MHz wide"
    readings = [OtherReading(reason, allows, partial(convert, turn=turn)) for turn in _TURNS]
    return readings if leakage.size else []
