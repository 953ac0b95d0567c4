"""The least-squares fit of a channel to a known signal."""

from typing import NamedTuple

import numpy as np

from rfprint.support.arrays import Array


class ChannelFit(NamedTuple):
    """A channel's modes: the mixtures of its paths that are fitted independently of each other."""

    modes: Array  # (paths, modes), the strongest first
    energy: Array  # of the signal through each, before it was scaled to one
    shapes: Array  # the signal through each: (samples, modes), orthonormal but for the ridge

    @classmethod
    def of(cls, paths: Array, *, ridge: float = 0.0) -> "ChannelFit":
        """``paths`` is the known signal as each path delivers it: (samples, paths)."""
        paths = paths.astype(complex)
        energy, modes = np.linalg.eigh(paths.conj().T @ paths)
        modes = (modes / np.sqrt(energy + ridge))[:, ::-1]
        return cls(modes, energy[::-1], paths @ modes)

    @property
    def to_gains(self) -> Array:
        """``received @ to_gains`` is each path's gain."""
        return np.asarray(self.shapes.conj() @ self.modes.T)
