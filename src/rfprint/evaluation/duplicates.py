"""Finding test bursts that are copies of training bursts."""

import numpy as np
from scipy.spatial import KDTree

from rfprint.bursts import Bursts
from rfprint.dsp import normalize_energy
from rfprint.support.arrays import Array

_PROBES = 256
_SKETCH_SIZE = 8
# Above float32 rounding, and below the difference that noise makes at 80 dB of SNR.
_TOLERANCE = 1e-5


def sketch(bursts: Bursts) -> Array:
    """A few numbers a burst that copies share, whatever their gain and phase: (bursts, 8)."""
    projection = np.random.default_rng(0).standard_normal((_PROBES, _SKETCH_SIZE))
    sketches = np.zeros((len(bursts), _SKETCH_SIZE))
    for index in range(len(bursts)):
        body = bursts.body(index)
        if len(body):
            probes = body[np.arange(_PROBES) * len(body) // _PROBES].astype(np.complex128)
            sketches[index] = np.abs(normalize_energy(probes) @ projection)
    return np.nan_to_num(sketches)


def copied(sketches: Array, *, among: Array) -> Array:
    """Which rows of ``sketches`` have a copy ``among`` others."""
    tree = KDTree(np.unique(among, axis=0))
    found: Array = np.isfinite(tree.query(sketches, distance_upper_bound=_TOLERANCE)[0])
    return found
