"""Sensors, remote controls and whatever else comes in bursts."""

from typing import ClassVar

from rfprint.signals.base import Family
from rfprint.signals.ook_fsk import content, modulator
from rfprint.signals.ook_fsk.estimator import KeyingEstimator


class Sensors(Family):
    waveforms: ClassVar = {"ook": modulator.OnOff, "fsk": modulator.Fsk}
    repeats = has_gaps = True

    estimator = staticmethod(KeyingEstimator)
    bits = staticmethod(content.bits)
