"""Plain functions that prepare samples: resample, remove the carrier, normalise, add noise."""

from rfprint.dsp.levels import clipped_share, normalize_energy, normalize_peak
from rfprint.dsp.noise import add_noise, band_response, degrade
from rfprint.dsp.resampling import align, resample

__all__ = [
    "add_noise",
    "align",
    "band_response",
    "clipped_share",
    "degrade",
    "normalize_energy",
    "normalize_peak",
    "resample",
]
