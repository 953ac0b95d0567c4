"""Any bursty signal, found and measured without knowing its modulation."""

from rfprint.detect import MAX_BURST_SAMPLES
from rfprint.detect.synchronization import synchronize
from rfprint.signals.generic.calibration import calibrate
from rfprint.signals.generic.detection import detector
from rfprint.signals.generic.windows import (
    condition,
    default_window,
    noise_response,
    working_rate,
)

__all__ = [
    "MAX_BURST_SAMPLES",
    "calibrate",
    "condition",
    "default_window",
    "detector",
    "noise_response",
    "synchronize",
    "working_rate",
]
