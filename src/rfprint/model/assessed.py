"""Bursts once they are measured: all that a verdict needs, and no samples."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rfprint.bursts import Bursts
from rfprint.hardware.estimates import Estimates
from rfprint.scoring import Roster
from rfprint.support.arrays import Array

_LEAST_SNR_DB = 3.0  # below it, the estimators' own variances cannot be trusted


@dataclass(frozen=True, eq=False)
class Assessed:
    """What :meth:`Model.assess` gives. Index it as an array."""

    bursts: Bursts
    estimates: Estimates
    votes: Array  # a classifier's (bursts, devices) scores; no columns where none does the naming

    def __len__(self) -> int:
        return len(self.bursts)

    def __getitem__(self, index: Any) -> Assessed:
        return Assessed(self.bursts[index], self.estimates[index], self.votes[index])

    @classmethod
    def concatenate(cls, parts: Sequence[Assessed]) -> Assessed:
        return cls(
            Bursts.concatenate([part.bursts for part in parts]),
            Estimates.concatenate([part.estimates for part in parts]),
            np.concatenate([part.votes for part in parts]),
        )

    @property
    def causes(self) -> Array:
        """Why each burst cannot be judged, or an empty word."""
        weak = np.where(self.bursts.snr_db < _LEAST_SNR_DB, "weak", self.estimates.cause)
        return np.where(self.bursts.fault == "", weak, self.bursts.fault)

    def retuned(self, roster: Roster, ppm: float) -> Assessed:
        """As a receiver would have measured them whose carriers read ``ppm`` lower."""
        values = self.estimates.values.copy()
        for kind, scorer in roster.kinds.items():
            values[self.estimates.kind == kind] -= ppm * scorer.per_receiver_ppm
        estimates = dataclasses.replace(self.estimates, values=values)
        return dataclasses.replace(self, estimates=estimates)
