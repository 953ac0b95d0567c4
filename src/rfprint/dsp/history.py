"""The recent samples of a stream, addressed by their position in it."""

from collections import deque

import numpy as np

from rfprint.support.arrays import Array

_JOIN_BELOW = 8192  # tiny blocks are joined, so that there are never many


class History:
    """Reads a block where it lies, and copies only what must outlast the call that brought it."""

    def __init__(self) -> None:
        self.end = 0
        self._blocks: deque[tuple[int, Array]] = deque()
        self._borrowed = False

    @property
    def seam(self) -> int:
        """Where the latest block begins. Taking samples from before it means copying them."""
        return self._blocks[-1][0] if self._blocks else 0

    def append(self, block: Array) -> None:
        """Borrow ``block`` until the next :meth:`keep_from`."""
        block = np.ascontiguousarray(block, np.complex64)
        first, self.end = self.end, self.end + len(block)
        if self._blocks and len(self._blocks[-1][1]) + len(block) < _JOIN_BELOW:
            first, earlier = self._blocks.pop()
            block = np.concatenate([earlier, block])
        self._blocks.append((first, block))
        self._borrowed = True

    def keep_from(self, position: int) -> None:
        """Forget what lies before ``position``, and take a copy of what was borrowed."""
        while len(self._blocks) > 1 and self._blocks[1][0] <= position:
            self._blocks.popleft()
        if self._borrowed:
            first, block = self._blocks.pop()
            dropped = min(max(position - first, 0), len(block))
            self._blocks.append((first + dropped, block[dropped:].copy()))
            self._borrowed = False

    def take(self, first: int, last: int) -> Array:
        """Samples ``first`` up to ``last``. Those outside the stream are zero."""
        for begins, block in reversed(self._blocks):
            if begins <= first and last <= begins + len(block):
                return block[first - begins : last - begins]
        held = self._blocks and self._blocks[0][0] <= first and last <= self.end
        taken = (np.empty if held else np.zeros)(last - first, np.complex64)
        for begins, block in self._blocks:
            low, high = max(first, begins), min(last, begins + len(block))
            if low < high:
                taken[low - first : high - first] = block[low - begins : high - begins]
        return taken
