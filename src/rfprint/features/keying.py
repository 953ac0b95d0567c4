"""Hardware estimates of on-off, frequency and phase keyed bursts, whatever bits they carry."""

from rfprint.signals.ook_fsk.content import bits
from rfprint.signals.ook_fsk.estimator import KeyingEstimator

__all__ = ["KeyingEstimator", "bits"]
