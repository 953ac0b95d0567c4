"""Which detector serves a front end, and which settings it can take."""

import math
from collections.abc import Callable

from rfprint.bursts import FrontEnd
from rfprint.detect import MAX_BURST_SAMPLES
from rfprint.detect.band_detector import BandDetector
from rfprint.detect.segments import Segmenter
from rfprint.detect.sliding_detector import SlidingDetector
from rfprint.signals import Detector
from rfprint.support.errors import RfprintError, require_choice

_DETECTORS: dict[str, Callable[[float, FrontEnd], Detector]] = {
    "band": BandDetector,
    "sliding": SlidingDetector,
}
_MIN_SEGMENT = 32


def named(front_end: FrontEnd) -> FrontEnd:
    """With its signal and detector filled. To state a sliding window is to ask for one."""
    usual = "band" if front_end.window_s is None else "sliding"
    front_end = FrontEnd(signal="any", detector=usual).overridden_by(front_end)
    require_choice("detector", str(front_end.detector), _DETECTORS)
    return front_end


def detector(sample_rate: float, front_end: FrontEnd) -> Detector:
    """A fresh detector."""
    if not 0 < sample_rate < math.inf:
        raise RfprintError("the sample rate is unknown; give it with --rate")
    check_settings(front_end, sample_rate)
    front_end = named(front_end)
    kind = _DETECTORS[str(front_end.detector)] if front_end.segment_s is None else Segmenter
    return kind(sample_rate, front_end)


def check_settings(front_end: FrontEnd, sample_rate: float) -> None:
    """Refuse settings that no burst could meet."""
    for name in ("window_s", "gap_s", "min_length_s", "segment_s"):
        value = getattr(front_end, name)
        if value is not None and not 0 <= value * sample_rate <= MAX_BURST_SAMPLES:
            raise RfprintError(
                f"the {name[:-2].replace('_', ' ')} is {value} s; give a time from 0 to "
                f"{MAX_BURST_SAMPLES / sample_rate:.3g} s, the longest burst at this rate"
            )
    if front_end.segment_s is not None and round(front_end.segment_s * sample_rate) < _MIN_SEGMENT:
        raise RfprintError(
            f"a segment of {front_end.segment_s} s holds under {_MIN_SEGMENT} samples; "
            "give a longer one"
        )
    if front_end.threshold_db is not None and not 0 < front_end.threshold_db <= 100:
        raise RfprintError(f"the threshold is {front_end.threshold_db} dB; give one from 0 to 100")
