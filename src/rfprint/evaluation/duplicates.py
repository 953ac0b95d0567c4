"""Finding test bursts that are copies of training bursts."""

import numpy as np
from scipy.spatial import KDTree

from rfprint.bursts import Bursts
from rfprint.dsp import normalize_energy
from rfprint.support.arrays import Array

_PROBES = 256
_SKETCH_SIZE = 8
_SHIFTS = np.array([[0], [-1], [1]])  # a copy in another file may be timed a sample apart
# Above float32 rounding, and below the difference that noise makes at 80 dB of SNR.
_TOLERANCE = 1e-5


def sketch(bursts: Bursts) -> Array:
    """A few numbers that copies share, whatever their gain and phase: (bursts, shifts, 8)."""
    projection = np.random.default_rng(0).standard_normal((_PROBES, _SKETCH_SIZE))
    sketches = np.zeros((len(bursts), len(_SHIFTS), _SKETCH_SIZE))
    for index, (start, length) in enumerate(zip(bursts.start, bursts.length, strict=True)):
        if len(row := bursts.row(index)):
            places = round(start) + _SHIFTS + np.arange(_PROBES) * length // _PROBES
            probes = row.take(places, mode="clip").astype(np.complex128)
            sketches[index] = np.abs(normalize_energy(probes) @ projection)
    return np.nan_to_num(sketches)


def copied(sketches: Array, *, among: Array) -> Array:
    """Which rows of ``sketches`` have a copy ``among`` others."""
    tree = KDTree(np.unique(among[:, 0], axis=0))
    found: Array = np.isfinite(tree.query(sketches, distance_upper_bound=_TOLERANCE)[0]).any(1)
    return found
