"""The chirp, and a burst's samples with it taken off."""

import math

import numpy as np
import scipy.fft

from rfprint.dsp.phasors import cis, rotation
from rfprint.dsp.ranks import middle
from rfprint.dsp.spectra import power_of
from rfprint.support.arrays import Array
from rfprint.support.jit import kernel

SPREADING_FACTORS, BANDWIDTHS_HZ = range(7, 13), (125e3, 250e3, 500e3)
# A preamble is up-chirps, then two shifted ones that name the network, then down-chirps.
LEAST_UP, USUAL_UP, MOST_UP, NETWORK, DOWN = 6, 8, 16, 2, 2.25
_PADDING = 4  # of a chirp's spectrum
_BLOCKS = 32  # of a chirp: a tone two bins off loses 1% of its power in their means


def chirp(times: Array, size: int, shift: Array | int = 0) -> Array:
    """Up-chirps of ``size`` chips, one after another, at ``times`` in chips."""
    within = times % size
    wrapped = np.maximum(within + shift - size, 0)
    return rotation(within * ((within / 2 + shift) / size - 0.5) - wrapped)


class Slots:
    """``count`` spans of one chirp each, from the fractional sample ``origin`` on.

    Tones are counted in bins. A bin is one cycle a chirp, which a delay of one chip also makes.
    """

    def __init__(
        self, samples: Array, origin: float, per_chip: float, size: int, count: int, bins: float = 0
    ) -> None:
        """A carrier of so many ``bins`` is taken off too."""
        self._starts = origin + size * per_chip * np.arange(count)
        self._heard, self._per_chip, self._size = samples, per_chip, size
        self._carrier = bins / size / per_chip
        self.dechirped = self._without(1, slice(None))

    @property
    def times(self) -> Array:
        """In chips, from each slot's start."""
        late = np.ceil(self._starts) - self._starts
        return np.asarray((late[:, None] + np.arange(self.dechirped.shape[1])) / self._per_chip)

    def spectra(self, slots: slice, *, down: bool = False) -> tuple[Array, Array]:
        """All the bins, and each slot's power in them."""
        return self._spectra(self._without(-1, slots) if down else self.dechirped[slots], 1)

    def near_spectra(self) -> tuple[Array, Array]:
        """The same within a few bins of zero, for which the means of short blocks are enough."""
        count, length = self.dechirped.shape
        block = length // _BLOCKS
        blocks = self.dechirped[:, : _BLOCKS * block].reshape(count, _BLOCKS, block)
        return self._spectra(blocks @ np.full(block, 1 / block, np.complex64), block)

    def noise(self, slots: slice) -> float:
        """Its power in one sample, from the steps that a steady tone does not make."""
        tones = self.dechirped[slots]
        steps = power_of(tones[:, 2:] - tones[:, :-2])
        return middle(steps[steps > 0]) / (2 * math.log(2)) if steps.any() else 0.0

    def _spectra(self, tones: Array, step: int) -> tuple[Array, Array]:
        count = scipy.fft.next_fast_len(_PADDING * tones.shape[1])
        bins = np.fft.fftfreq(count, step / (self._size * self._per_chip))
        return bins, power_of(scipy.fft.fft(tones, count)) / tones.shape[1] ** 2

    def _without(self, slope: int, slots: slice) -> Array:
        starts = self._starts[slots]
        return _dechirped(self._heard, starts, self._per_chip, self._size, slope, self._carrier)


@kernel
def _dechirped(
    samples: Array, starts: Array, per_chip: float, size: int, slope: int, carrier: float
) -> Array:
    tones, chip = np.zeros((len(starts), int(size * per_chip)), np.complex64), 1 / per_chip
    bend = cis(-math.tau * slope * chip**2 / size)
    for slot, start in enumerate(starts):
        first = math.ceil(start)
        time = (first - start) * chip
        rotor = cis(-math.tau * (slope * time * (time / size - 1) / 2 + carrier * first))
        advance = cis(-math.tau * (slope * chip * ((time + chip / 2) / size - 0.5) + carrier))
        for index in range(min(tones.shape[1], len(samples) - first)):
            if first + index >= 0:
                tones[slot, index] = samples[first + index] * rotor
            rotor, advance = rotor * advance, advance * bend
    return tones
