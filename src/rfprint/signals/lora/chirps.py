"""The chirp, and a burst's samples with it taken off."""

import numpy as np
import scipy.fft

from rfprint.dsp.phasors import rotation
from rfprint.dsp.spectra import power_of
from rfprint.support.arrays import Array

SPREADING_FACTORS, BANDWIDTHS_HZ = range(7, 13), (125e3, 250e3, 500e3)
# A preamble is up-chirps, then two shifted ones that name the network, then down-chirps.
LEAST_UP, USUAL_UP, MOST_UP, NETWORK, DOWN = 6, 8, 16, 2, 2.25
_PADDING = 4  # of a chirp's spectrum


def chirp(times: Array, size: int, shift: Array | int = 0) -> Array:
    """Up-chirps of ``size`` chips, one after another, at ``times`` in chips."""
    within = times % size
    wrapped = np.maximum(within + shift - size, 0)
    return rotation(within * ((within / 2 + shift) / size - 0.5) - wrapped)


class Slots:
    """``count`` spans of one chirp each, from the fractional sample ``origin`` on."""

    def __init__(self, samples: Array, origin: float, per_chip: float, size: int, count: int):
        starts = origin + size * per_chip * np.arange(count)[:, None]
        places = np.ceil(starts).astype(int) + np.arange(int(size * per_chip))
        self._heard = samples.take(places, mode="clip") * ((places >= 0) & (places < len(samples)))
        self.times = (places - starts) / per_chip  # in chips, from each slot's start
        self._chirps = chirp(self.times, size)
        self.dechirped = self._heard * self._chirps.conj()
        self._bins = scipy.fft.next_fast_len(_PADDING * places.shape[1])
        # A bin is one cycle a chirp, which a delay of one chip also makes.
        self.bins = np.fft.fftfreq(self._bins) * size * per_chip

    def spectra(self, slots: slice, *, down: bool = False) -> Array:
        """The power of the tone at each of ``bins``."""
        tones = self._heard[slots] * self._chirps[slots] if down else self.dechirped[slots]
        return power_of(scipy.fft.fft(tones, self._bins) / tones.shape[1])

    def noise(self, slots: slice) -> float:
        """Its power in one sample, from the steps that a steady tone does not make."""
        tones = self.dechirped[slots]
        steps = power_of(tones[:, 2:] - tones[:, :-2])
        return float(np.median(steps[steps > 0]) / (2 * np.log(2))) if steps.any() else 0.0
