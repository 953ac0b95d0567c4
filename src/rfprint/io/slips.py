"""Finding the samples' edges again in a stream of bytes that has lost or gained some."""

import numpy as np

from rfprint.io.sample_types import component_type
from rfprint.support.arrays import Array

_LOOK_VALUES, _LEAST_VALUES = 2**15, 1024
_AGREEING_LOOKS = 3
# No working receiver's I and Q are 10° out of square.
_CORRELATED = 0.18
_FULL = 0.35  # the mean size of integers that fill their range evenly is a half


class Slips:
    """Weighs looks at a stream, each of which begins where a sample is thought to."""

    def __init__(self, format: str) -> None:
        self._type = component_type(format)
        self._suspected = self._looks = 0

    def excess(self, data: bytes | memoryview) -> int:
        """How many bytes to drop to be in step again; 0 until several looks agree."""
        width = self._type.itemsize
        data = data[: _LOOK_VALUES * width]
        if len(data) < _LEAST_VALUES * width:
            return 0
        shift = self._within_value(data) if width > 1 else None
        if shift is None and (paired := _paired(self._values(data, 0))) is not None:
            shift = 0 if paired else width
        if shift is not None:
            self._looks = self._looks + 1 if shift == self._suspected else 1
            self._suspected = shift
        if not self._suspected or self._looks < _AGREEING_LOOKS:
            return 0
        shift, self._suspected = self._suspected, 0
        return shift

    def _values(self, data: bytes | memoryview, shift: int) -> Array:
        return np.frombuffer(data, self._type, (len(data) - shift) // self._type.itemsize, shift)

    def _within_value(self, data: bytes | memoryview) -> int | None:
        """Out of step, low bytes land on top: integers fill their range, and floats run wild."""
        data, width = data[: _LEAST_VALUES * self._type.itemsize], self._type.itemsize
        if self._wildness(self._values(data, 0)) < 1:
            return None
        wildness = [self._wildness(self._values(data, shift)) for shift in range(1, width)]
        # Bytes are lost more often than gained, so the next whole value is taken to be a Q.
        return width + 1 + int(np.argmin(wildness)) if min(wildness) < 0.3 else None

    def _wildness(self, values: Array) -> float:
        if self._type.kind == "f":
            with np.errstate(invalid="ignore"):
                sizes = np.abs(values)
                return 20 * float(np.mean(~((sizes < 1e9) & ((sizes > 1e-15) | (sizes == 0)))))
        limits = np.iinfo(self._type)
        shares = (values - (limits.min + limits.max + 1) / 2) / ((limits.max - limits.min) / 2)
        # Narrow samples in wide words have a constant low byte, which looks calm on top.
        return float(np.abs(shares).mean() / _FULL) if shares.min() < 0 < shares.max() else np.inf


def _paired(values: Array) -> bool | None:
    """Whether I comes first, where a signal off the centre shows it.

    I and Q of one instant are uncorrelated, while Q and the next I are not.
    """
    with np.errstate(all="ignore"):
        count = (len(values) - 1) // 2
        first, second, following = (
            values[at : at + 2 * count : 2].astype(np.float32) for at in range(3)
        )
        for each in (first, second, following):
            each -= each.mean()
        scale = np.sqrt((first @ first) * (second @ second))
        within, across = abs(first @ second) / scale, abs(second @ following) / scale
    if max(within, across) > max(_CORRELATED, 5 * min(within, across)):
        return bool(across > within)
    return None
