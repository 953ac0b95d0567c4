"""Fleets of same-model radios: transmitter flaws, channel and receiver."""

from rfprint.hardware.flaws import Hardware
from rfprint.signals.bpsk.modulator import PAPER_DEVICES, PaperDevice
from rfprint.simulation.attacks import replay, resonator_copy, software_copy
from rfprint.simulation.channel import Conditions
from rfprint.simulation.fleet import Fleet
from rfprint.simulation.folders import simulate, write_fleet
from rfprint.simulation.recording import Recording, Transmission

__all__ = [
    "PAPER_DEVICES",
    "Conditions",
    "Fleet",
    "Hardware",
    "PaperDevice",
    "Recording",
    "Transmission",
    "replay",
    "resonator_copy",
    "simulate",
    "software_copy",
    "write_fleet",
]
