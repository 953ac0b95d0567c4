"""Any bursty signal, found and measured without knowing its modulation."""

from rfprint.signals.keyed.calibration import calibrate
from rfprint.signals.keyed.detection import detector
from rfprint.signals.keyed.synchronization import MAX_BURST_SAMPLES, synchronize
from rfprint.signals.keyed.waveforms import (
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
