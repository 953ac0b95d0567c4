"""BPSK bursts of any symbol rate, pulse shape and symbols: the DWTWS paper's front end."""

from rfprint.signals.bpsk.fixed_symbols import default_window
from rfprint.signals.bpsk.synchronization import calibrate, detector, synchronize
from rfprint.signals.bpsk.waveforms import condition, working_rate
from rfprint.signals.generic import noise_response

__all__ = [
    "calibrate",
    "condition",
    "default_window",
    "detector",
    "noise_response",
    "synchronize",
    "working_rate",
]
