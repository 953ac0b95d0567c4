"""The pulse slicer: an envelope to a table of edges and heights, in one compiled pass."""

from typing import NamedTuple

import numpy as np

from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

HYSTERESIS = 1 / 8  # of the keyed amplitude, either side of half of it
SETTLED = 8  # samples: a shorter pulse may be lower because the band is narrow
_OWN_HEIGHT = 0.12  # a pulse this far from the usual height is timed at half its own


class Pulses(NamedTuple):
    """When each pulse passes half amplitude, in fractional samples, and its share of that."""

    rises: Array
    falls: Array
    heights: Array

    @property
    def runs(self) -> tuple[Array, Array]:
        """The length of each pulse, and of each gap between two."""
        return self.falls - self.rises, self.rises[1:] - self.falls[:-1]

    def part(self, first: int, last: int) -> "Pulses":
        return Pulses(self.rises[first:last], self.falls[first:last], self.heights[first:last])


def slice_pulses(
    amplitude: Array, top: float, *, hysteresis: float = HYSTERESIS, own_heights: bool = False
) -> Pulses:
    """The pulses that reach over half of ``top``, with any that the samples begin or end in.

    With ``own_heights``, one that a change of gain or a fade moved is timed by its own height.
    """
    table = np.empty((3, len(amplitude) // 2 + 1))
    count = _slice(amplitude.astype(np.float32, copy=False), top, hysteresis, own_heights, table)
    return Pulses(*table[:, :count].copy())


@kernel
def _slice(amplitude: Array, top: float, hysteresis: float, own_heights: bool, table: Array) -> int:
    size, count, index = len(amplitude), 0, 0
    upper, lower = np.float32(top * (0.5 + hysteresis)), np.float32(top * (0.5 - hysteresis))
    while True:
        while index < size and not amplitude[index] > upper:
            index += 1
        if index == size:
            return count
        first = index
        while index < size and not amplitude[index] < lower:
            index += 1
        last = index - 1
        while amplitude[last] <= top / 2:
            last -= 1
        third, height = (last - first + 1) // 3, 0.0
        for inner in range(first + third, last + 1 - third):
            height += amplitude[inner]
        height /= last + 1 - first - 2 * third
        rise, fall = _edge(amplitude, first, -1, top / 2), _edge(amplitude, last, 1, top / 2)
        if own_heights and abs(height / top - 1) > _OWN_HEIGHT and last - first >= SETTLED:
            early = _edge(amplitude, first + third, -1, height / 2)
            late = _edge(amplitude, last - third, 1, height / 2)
            if max(abs(early - rise), abs(late - fall)) < (fall - rise) / 4:
                rise, fall = early, late
        table[0, count], table[1, count], table[2, count] = rise, fall, height / top
        count += 1


@kernel
def _edge(amplitude: Array, index: int, outward: int, level: float) -> float:
    """Where the amplitude sinks through a level, going outward from a sample within a pulse."""
    while 0 <= index + outward < len(amplitude):
        inner, outer = amplitude[index], amplitude[index + outward]
        if outer <= level:
            return float(index + outward * max(inner - level, 0) / max(inner - outer, 1e-30))
        index += outward
    return float(index)
