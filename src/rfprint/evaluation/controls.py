"""Classifiers that see no hardware flaw. A method is worth what it scores above them."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from rfprint.bursts import Bursts
from rfprint.evaluation.splits import sittings
from rfprint.methods.base import Method
from rfprint.signals import family
from rfprint.support.arrays import Array, commonest
from rfprint.support.errors import RfprintError

_IDLE_BANDS = 8
_IDLE_SHARE = 0.6  # of the margin; the samples nearer the burst hold its turn-on
_TINY = 1e-30


@dataclass(eq=False, kw_only=True)
class _NearestSession(Method):
    """Names the device that had the nearest median of one quantity in any training session."""

    def _fit(self, bursts: Bursts, labels: Array) -> None:
        values = self._values(bursts)
        if not np.isfinite(values).any():
            raise RfprintError(f"the bursts show no {self.name}")
        measured = [own[np.isfinite(values[own])] for own in sittings(bursts)]
        self.medians_ = [(labels[own[0]], np.median(values[own])) for own in measured if len(own)]

    @abstractmethod
    def _values(self, bursts: Bursts) -> Array: ...

    def transform(self, bursts: Bursts) -> Array:
        return self._values(bursts)[:, None]

    def log_likelihoods(self, bursts: Bursts) -> Array:
        values = self._values(bursts)
        scores = np.full((len(bursts), len(self.classes_)), -np.inf)
        for label, median in self.medians_:
            scores[:, label] = np.maximum(scores[:, label], -np.abs(values - median))
        return scores


@dataclass(eq=False, kw_only=True)
class Carrier(_NearestSession):
    name = "carrier"

    def _fit(self, bursts: Bursts, labels: Array) -> None:
        self.center_frequency_ = commonest(bursts.center_frequency) or np.nan
        super()._fit(bursts, labels)

    def _values(self, bursts: Bursts) -> Array:
        if np.isnan(self.center_frequency_):
            return bursts.carrier_hz
        tuning = bursts.center_frequency, self.center_frequency_
        return family(bursts.signal).carrier_offsets(bursts.carrier_hz, *tuning)


@dataclass(eq=False, kw_only=True)
class Level(_NearestSession):
    name = "level"

    def _values(self, bursts: Bursts) -> Array:
        power = bursts.signal_power
        for index in np.flatnonzero(~np.isfinite(power)).tolist():
            body = bursts.body(index)
            power[index] = np.vdot(body, body).real / max(len(body), 1)
        level_db: Array = 10 * np.log10(power + _TINY)
        return level_db


@dataclass(eq=False, kw_only=True)
class _Forest(Method):
    """Randomised trees over a vector, which find whatever in it gives a device away."""

    def _fit(self, bursts: Bursts, labels: Array) -> None:
        from sklearn.ensemble import ExtraTreesClassifier

        vectors = np.nan_to_num(self.transform(bursts))
        if not vectors.any():
            raise RfprintError(f"the bursts show no {self.name}")
        # The leaves are capped because each holds a number for every device.
        leaves = max(2, 2**18 // len(self.classes_))
        trees = ExtraTreesClassifier(40, max_leaf_nodes=min(leaves, 1024), random_state=self.seed)
        self.trees_ = trees.fit(vectors, labels)

    def log_likelihoods(self, bursts: Bursts) -> Array:
        shares: Array = self.trees_.predict_proba(np.nan_to_num(self.transform(bursts)))
        return shares


@dataclass(eq=False, kw_only=True)
class IdleNoise(_Forest):
    """The offset, power and spectrum of the samples before each burst."""

    name = "idle noise"

    def transform(self, bursts: Bursts) -> Array:
        vectors = np.zeros((len(bursts), 3 + _IDLE_BANDS))
        for index, row in enumerate(bursts.rows()):
            frames = min(int(_IDLE_SHARE * bursts.start[index]), len(row)) // _IDLE_BANDS
            if frames > 0:
                idle = row[: frames * _IDLE_BANDS].reshape(frames, _IDLE_BANDS)
                offset = idle.mean()
                spectrum = np.mean(np.abs(np.fft.fft(idle - offset)) ** 2, axis=0)
                levels = np.log(np.r_[spectrum.mean(), spectrum] + _TINY)
                vectors[index] = np.r_[offset.real, offset.imag, levels]
        return vectors


@dataclass(eq=False, kw_only=True)
class Bits(_Forest):
    """What an on-off or FSK burst says, which usually includes its sender's id."""

    name = "bits"

    def transform(self, bursts: Bursts) -> Array:
        return np.asarray(family(bursts.signal).bits(bursts))


CONTROLS: dict[str, type[Method]] = {
    control.name: control for control in (Carrier, Level, IdleNoise, Bits)
}


def control_names(signal: str) -> list[str]:
    """The controls that apply to a signal family."""
    readable = family(signal).bits(Bursts.from_rows([])) is not None
    return [name for name in CONTROLS if name != Bits.name or readable]
