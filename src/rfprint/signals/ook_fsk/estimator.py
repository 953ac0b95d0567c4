"""The estimator for signals whose keying is not stated."""

from rfprint.signals.bpsk.estimator import Bpsk
from rfprint.signals.generic.estimator import ProtocolEstimator
from rfprint.signals.generic.protocol import Protocol
from rfprint.signals.ook_fsk.fsk import Fsk
from rfprint.signals.ook_fsk.on_off import OnOff


class KeyingEstimator(ProtocolEstimator):
    """Sorts on-off, frequency and phase keyed bursts into kinds, and measures their hardware."""

    protocols = (OnOff, Fsk, Bpsk, Protocol)
