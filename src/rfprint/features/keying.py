"""Hardware estimates of on-off, frequency and phase keyed bursts, whatever bits they carry."""

from rfprint.signals.keyed.content import bits
from rfprint.signals.keyed.estimator import KeyingEstimator

__all__ = ["KeyingEstimator", "bits"]
