"""Sensors, remote controls and whatever else comes in bursts."""

from typing import ClassVar

from rfprint.signals.base import Family
from rfprint.signals.keyed import content, sending


class Keyed(Family):
    waveforms: ClassVar = {"ook": sending.OnOff, "fsk": sending.Fsk}
    repeats = has_gaps = True

    bits = staticmethod(content.bits)
