"""The pulse slicer: an envelope to a table of edges and heights."""

from typing import NamedTuple

import numpy as np

from rfprint.dsp.baseband import crossings
from rfprint.support.arrays import Array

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
    amplitude = amplitude.astype(float, copy=False)
    edges = crossings(amplitude, top / 2, hysteresis * top)[0]
    edges = np.append(0.0, edges) if amplitude[0] > top / 2 else edges
    edges = np.append(edges, len(amplitude) - 1) if len(edges) % 2 else edges
    rises, falls = edges.reshape(-1, 2).T.copy()
    sums, counts = sums_within(amplitude, rises, falls, (falls - rises).astype(int) // 3)
    heights = sums / (counts * top)
    moved = (np.abs(heights - 1) > _OWN_HEIGHT) & (falls - rises > SETTLED) if own_heights else ()
    for at in np.flatnonzero(moved):
        old, reach = np.array([rises[at], falls[at]]), (falls[at] - rises[at]) / 4
        first, last = max(int(old[0] - reach), 0), int(old[1] + reach) + 2
        own = first + crossings(amplitude[first:last], heights[at] * top / 2, 0.0)[0]
        own = own[max(own.searchsorted(old.mean()) - 1, 0) :][:2]
        if len(own) == 2 and np.abs(own - old).max() < reach:
            rises[at], falls[at] = own
    return Pulses(rises, falls, heights)


def sums_within(
    values: Array, rises: Array, falls: Array, edge: Array | int
) -> tuple[Array, Array]:
    """Each pulse's sum and count of values, less up to ``edge`` of them at either end."""
    first, last = np.ceil(rises).astype(int), falls.astype(int) + 1
    edge = np.minimum(edge, (last - first - 1) // 2)
    bounds = np.minimum([first + edge, last - edge], len(values) - 1)
    return np.add.reduceat(values, bounds.T.ravel())[::2], np.maximum(bounds[1] - bounds[0], 1)
