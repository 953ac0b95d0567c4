"""What every source of samples gives: blocks that know their place, and breaks between them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from rfprint.io.capture import Capture, Segment, require_rate
from rfprint.io.guards import NONE_LOST
from rfprint.support.arrays import Array


class Block(NamedTuple):
    samples: Array
    position: int  # of the first sample in its stream; lost ones are counted
    origin_s: float  # Unix time of position 0, as this block's own time implies; or NaN
    center_frequency: float  # or NaN
    lost: Array = NONE_LOST  # positions of samples that were not finite, and are now zero


class Break:
    """What follows does not continue what came before."""


def capture_blocks(capture: Capture, size: int) -> Iterator[Block | Break]:
    """Each segment's blocks, then a break, as each was tuned or begun anew."""
    for segment in capture.segments:
        stop, place = segment.start + segment.count, segment_place(segment, require_rate(capture))
        for position in range(segment.start, stop, size):
            samples, lost = capture.read_with_losses(position, min(size, stop - position))
            yield Block(samples, position, *place, lost)
        yield Break()


def segment_place(segment: Segment, sample_rate: float) -> tuple[float, float]:
    """A segment's ``origin_s`` and ``center_frequency``."""
    began_s = math.nan if segment.time_s is None else segment.time_s
    # Recorders write a centre of zero when they do not know it.
    return began_s - segment.start / sample_rate, segment.center_frequency or math.nan
