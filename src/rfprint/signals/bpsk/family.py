"""BPSK bursts of any symbol rate, pulse shape and symbols."""

from typing import ClassVar

from rfprint.signals import bpsk
from rfprint.signals.base import Family
from rfprint.signals.bpsk.estimator import BpskEstimator
from rfprint.signals.bpsk.modulator import BpskBurst


class Bpsk(Family):
    waveforms: ClassVar = {"bpsk": BpskBurst}

    estimator = staticmethod(BpskEstimator)
    calibrate = staticmethod(bpsk.calibrate)
    detector = staticmethod(bpsk.detector)
    synchronize = staticmethod(bpsk.synchronize)
    working_rate = staticmethod(bpsk.working_rate)
    default_window = staticmethod(bpsk.default_window)
    condition = staticmethod(bpsk.condition)
