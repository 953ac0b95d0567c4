"""The samples that a detector holds, and the rows that it cuts from them."""

from typing import Any

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.dsp.history import History
from rfprint.support.arrays import Array


class SampleStream(History):
    def __init__(self, sample_rate: float, front_end: FrontEnd) -> None:
        super().__init__()
        self.rate, self.front_end = float(sample_rate), front_end

    def cut(
        self, positions: Array, *, before: Array | int, after: Array | int, **columns: Any
    ) -> Bursts:
        """Rows around ``positions``, as far as the stream holds them."""
        firsts = np.maximum(positions - before, 0)
        lasts = np.maximum(np.minimum(positions + after, self.end), firsts)
        rows = list(map(self.take, firsts.tolist(), lasts.tolist()))
        columns |= {"sample_rate": self.rate, "start": positions - firsts}
        samples = np.concatenate([np.empty(0, np.complex64), *rows])
        return Bursts.from_flat(samples, lasts - firsts, front_end=self.front_end, **columns)

    def view(self, starts: Array, *, before: int, after: int, **columns: Any) -> Bursts:
        """As :meth:`cut`, from fractional ``starts``, but the rows all share one stretch.

        ``position`` is where that begins. They last only until the next block comes.
        """
        first = max(int(starts.min()) - before, 0)
        stretch = self.take(first, max(min(int(starts.max()) + after, self.end), first))
        whole = Bursts.from_rows(stretch[None], sample_rate=self.rate, position=first)
        return whole[np.zeros(len(starts), int)].replace(start=starts - first, **columns)
