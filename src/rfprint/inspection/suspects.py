"""A second opinion on the rate that a capture was said to have."""

import numpy as np

from rfprint import io
from rfprint.inspection.levels import BLOCK, Levels
from rfprint.signals import families

_LOUDEST_BLOCKS = 2


def likelier_rate(
    capture: io.Capture, levels: Levels, signal: str | None
) -> tuple[str, float] | None:
    """A family, and a rate that suits its packets clearly better than the stated one."""
    loudest = np.sort(np.argsort(levels.block_power)[-_LOUDEST_BLOCKS:])
    probe = np.concatenate([capture.read(index * BLOCK, BLOCK) for index in loudest])
    for each in families():
        if signal in (None, each.name) and (rate := each.likelier_rate(probe, capture.sample_rate)):
            return each.name, rate
    return None
