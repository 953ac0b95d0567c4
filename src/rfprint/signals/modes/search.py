"""Where the envelope has a preamble's four pulses and two silences, with data behind them."""

import math

import numpy as np

from rfprint.signals.framed.search import CANDIDATE
from rfprint.signals.modes.frames import CHIP_RATE, PREAMBLE, SHORT_BITS
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

# The envelope is integrated in steps of half a chip, in which these lengths count.
_DATA, _SPAN, _WINDOW, _STRETCH = 2 * len(PREAMBLE), 2 * len(PREAMBLE) + 4 * SHORT_BITS, 2**14, 64
# The data's mean over the window's quietest stretch. Noise alone gives 1.3, and 6 dB of SNR 2.
_OVER_FLOOR = 1.7
_CONTRAST, _EAGER_CONTRAST = 1.8, 1.3  # of the pulses over the silences
_SILENT = 0.65  # of the data's mean. Data itself never gives less than 0.75 there
_WEAKEST = 0.45  # of the pulses' mean. One that straddles two samples keeps half


class EnvelopeSearch:
    least_share = 0.5

    def __init__(self, sample_rate: float) -> None:
        self._rate, self._step = sample_rate, sample_rate / CHIP_RATE / 2
        self.guard = math.ceil(4 * self._step)
        self.size = math.ceil(_WINDOW * self._step) + 2
        self.hop = self.size - 2 * self.guard - math.ceil((_SPAN + 4) * self._step)

    def candidates(self, samples: Array, *, eager: bool = False) -> Array:
        parts = []
        for first in range(0, len(samples) - self.size + 1, self.hop):
            window = samples[first : first + self.size]
            found = _preambles(window, self._step, _EAGER_CONTRAST if eager else _CONTRAST)
            # Each window has its own grid, so both take a preamble on their border.
            own = np.abs(found[:, 0] - self.guard - self.hop / 2) < self.hop / 2 + self._step
            parts.append(found[own] + [first, 0])
        starts, turns = np.concatenate(parts).T
        candidates = np.zeros(len(starts), CANDIDATE)
        candidates["start"], candidates["carrier_hz"] = starts, turns * self._rate
        return candidates


@kernel
def _preambles(samples: Array, step: float, contrast: float) -> Array:
    """The start of each, and its carrier in turns a sample."""
    sums, area = np.zeros(len(samples) + 1), np.empty(_WINDOW)
    for at in range(len(samples)):
        sums[at + 1] = sums[at] + math.sqrt(samples[at].real ** 2 + samples[at].imag ** 2)
    for at in range(_WINDOW):
        whole = int(at * step)
        area[at] = sums[whole] + (at * step - whole) * (sums[whole + 1] - sums[whole])
    floor = np.inf
    for at in range(0, _WINDOW - _STRETCH, _STRETCH // 2):
        floor = min(floor, (area[at + _STRETCH] - area[at]) / _STRETCH)
    # A fast capture's noise is steadier over a chip. All but a like share of it is taken off.
    pedestal = floor * max(1 - step**-0.5, 0.0)
    area, floor = area - pedestal * np.arange(_WINDOW), floor - pedestal
    found, count, best, latest = np.empty((_WINDOW // 2, 2)), 0, 0.0, -_DATA
    for at in range(_WINDOW - _SPAN):
        data = (area[at + _SPAN] - area[at + _DATA]) / (_SPAN - _DATA)
        if data <= _OVER_FLOOR * floor:
            continue
        # Data is never silent for more than two chips, and the preamble is for four and for six.
        silence = (area[at + 13] - area[at + 7] + area[at + 31] - area[at + 21]) / 16
        pulses, weakest = 0.0, np.inf
        for chip in (0, 2, 7, 9):
            pulse = (area[at + 2 * chip + 2] - area[at + 2 * chip]) / 2
            pulses, weakest = pulses + pulse / 4, min(weakest, pulse)
        if silence > min(pulses / contrast, _SILENT * data) or weakest < _WEAKEST * max(
            pulses, data
        ):
            continue
        if at - latest > 4:
            count, best = count + 1, 0.0
        if pulses - silence > best:
            found[count - 1, 0], best, latest = at * step - 0.5, pulses - silence, at
    for row in range(count):
        first, turn = int(found[row, 0]), 0j
        for at in range(first, first + int(_SPAN * step) - 1):
            turn += samples[at + 1] * np.conj(samples[at])
        found[row, 1] = math.atan2(turn.imag, turn.real) / (2 * np.pi)
    return found[:count]
