"""Where two windows, a chirp long and two chirps apart, hold the same tones once dechirped.

A window that begins within a chirp gives two tones, one bandwidth apart: one from before the chirp
wraps, and one from after. Their sizes tell when it wraps, and so the carrier, wherever that lies.
"""

import math
from collections.abc import Sequence

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from rfprint.dsp.phasors import rotation
from rfprint.signals.framed.format import AnyFormat
from rfprint.signals.framed.search import CANDIDATE
from rfprint.signals.lora.chirps import LEAST_UP, USUAL_UP
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

_HOP_CHIRPS, _LEAST_HOP = 16, 2**16
_CELL = 64  # bins, whose mean is the noise for themselves and their neighbours (greatest-of CFAR)
_THRESHOLD = 12.0  # over that mean. Noise passes it in both windows once in 10^8 bins


class ChirpSearch:
    """For the formats that the rate can hold, and whose up-chirps fit in ``longest`` samples."""

    guard, least_share = 0, 0.0

    def __init__(self, formats: Sequence[AnyFormat], rate: float, longest: float = math.inf):
        self._rate, self._sought = rate, []
        for index, form in enumerate(formats):
            period = len(form.sync_word) / USUAL_UP * rate / form.symbol_rate
            if form.bandwidth_hz <= rate and (LEAST_UP - 1) * period <= longest:
                sweep = np.arange(int(period)) ** 2 / 2 * form.bandwidth_hz / rate / period
                self._sought.append((index, form.bandwidth_hz, period, rotation(-sweep)))
        slowest = math.ceil(max((period for _, _, period, _ in self._sought), default=1))
        self.hop = max(_HOP_CHIRPS * slowest, _LEAST_HOP)
        self.size = self.hop + 3 * slowest + 1

    def candidates(self, samples: Array, *, eager: bool = False) -> Array:
        found = []
        for first in range(0, len(samples) - self.size + 1, self.hop):
            window = samples[first : first + self.size]
            # The padding after a short capture is not worth searching.
            held = 0 if not window.any() else self.size - int((window[::-1] != 0).argmax())
            for index, width_hz, period, reference in self._sought:
                own = self._find(window, held, width_hz, period, reference)
                found += [(first + at, hz, index) for at, hz in own]
        return np.array(found, CANDIDATE)

    def _find(
        self, window: Array, held: int, width_hz: float, period: float, reference: Array
    ) -> list[tuple[float, float]]:
        starts = np.arange(0, min(self.hop + 2 * period, held), 2 * period).astype(int)
        if len(starts) < 2:
            return []
        tones = sliding_window_view(window, len(reference))[starts]
        tones *= reference
        size, rate = scipy.fft.next_fast_len(len(reference)), self._rate
        spectra = scipy.fft.fft(tones, size, overwrite_x=True)
        found, spare_hz, apart = [], (rate - width_hz) / 2, round(width_hz / rate * size)
        pairs = _tones(spectra, apart)
        if abs(2 * apart - size) <= 1:  # then either tone may be the lower
            pairs += [(pair, low + apart, 1 - share) for pair, low, share in pairs]
        for pair, low, upper_share in pairs:
            low_hz = low / size * rate
            carrier_hz = (low_hz + width_hz * (0.5 + upper_share) + rate / 2) % rate - rate / 2
            # A capture as narrow as the signal folds the two tones into one, and leaves no room.
            inside_hz = min(max(carrier_hz, -spare_hz), spare_hz)
            wraps = (upper_share + (inside_hz - carrier_hz) / width_hz) % 1
            found.append((starts[pair] + wraps * period, inside_hz))
        return found


@kernel
def _tones(spectra: Array, apart: int) -> list[tuple[int, int, float]]:
    """Where a pair of tones first shows: the window, the lower's bin, and the upper's share."""
    count, size = spectra.shape
    cells = max(size // _CELL, 1)
    power, floor = np.empty(2 * size, np.float32), np.empty(2 * size, np.float32)
    means, runs = np.empty(cells, np.float32), np.zeros(size, np.int32)
    found = [(0, 0, 0.0)][:0]
    for window in range(count):
        spectrum = spectra[window]
        for at in range(size):
            power[at] = spectrum[at].real ** 2 + spectrum[at].imag ** 2
        for cell in range(cells):
            means[cell] = power[cell * size // cells : (cell + 1) * size // cells].mean()
        for cell in range(cells):
            level = max(means[cell - 1], means[cell], means[(cell + 1) % cells])
            floor[cell * size // cells : (cell + 1) * size // cells] = _THRESHOLD / 2 * level
        for at in range(apart):
            power[size + at], floor[size + at] = power[at], floor[at]
        upper, upper_floor, fresh = power[apart:], floor[apart:], 0
        for at in range(size):
            runs[at] = (runs[at] + 1) * (power[at] + upper[at] > floor[at] + upper_floor[at])
            fresh += runs[at] == 2
        if fresh:
            both = (power[:size] + upper[:size]) * (runs >= 2)
            while both.max() > 0:
                low = int(both.argmax())
                if runs[low] == 2:
                    sizes = math.sqrt(power[low]), math.sqrt(upper[low])
                    found.append((window - 1, low, sizes[1] / (sizes[0] + sizes[1])))
                for at in range(low - apart - 4, low + apart + 5):
                    both[at % size] = 0
    return found
