"""Measurements with their uncertainty: what hardware estimators hand to scoring."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from rfprint.bursts import Bursts
from rfprint.support.arrays import Array

# Why a burst cannot be judged, by the one word that a `poor` verdict gives as its cause.
CAUSES = {
    "weak": "it is too weak to show its hardware; move closer or raise the gain",
    "clipped": "the receiver clipped it, which hides its hardware; lower the gain",
    "overlapped": "another transmission lies over it",
    "cut": "it is only a piece of a packet, as where the recording begins or ends inside one",
    "swapped": "it fits only with I and Q exchanged; swap them back, as they were at enrolment",
    "gain": "the receiver's gain changed during it; turn automatic gain off",
    "format": "the method does not compare bursts of its format; the physical method does",
    "unreadable": "nothing but its carrier could be measured",
}
ONE_KIND = "all"  # where an estimator does not sort bursts into kinds
GAIN_DB, SKEW_DEG = 40 / math.log(10), 360 / math.pi  # for each unit of an image's two parts

Measurements: TypeAlias = Mapping[str, tuple[Array, Array]]  # each one's values and variances


def as_records(measurements: Measurements) -> Array:
    """As the column ``measured``, in which a variance of zero means "not measured"."""
    pairs = np.array(list(measurements.values()), np.float32).transpose(2, 0, 1).copy()
    pairs[~np.isfinite(pairs).all(-1)] = 0
    fields = [(name + part, "<f4") for name in measurements for part in ("", "_variance")]
    return pairs.reshape(-1).view(fields)


def measurement(bursts: Bursts, name: str) -> tuple[Array, Array]:
    """One of the column ``measured`` and its variance: NaN where a burst lacks it."""
    if f"{name}_variance" not in (bursts.measured.dtype.names or ()):
        return np.full(len(bursts), np.nan), np.zeros(len(bursts))
    variance = bursts.measured[f"{name}_variance"].astype(float)
    return np.where(variance > 0, bursts.measured[name].astype(float), np.nan), variance


@dataclass(frozen=True)
class Feature:
    """One quantity, with what is assumed of it before any data. All are in ``unit``."""

    name: str  # as in a table's heading, such as iq_gain_db
    label: str  # as in a sentence, such as "IQ imbalance"
    unit: str
    spread: float  # standard deviation among radios of one model
    drift: float  # usual standard deviation of one radio from day to day
    imitable: bool = False  # easy to copy: it may name a device but never vouch for one
    tolerance: float = 0.0  # the larger drift that thresholds allow until days have shown less
    proportional_above: float = math.inf  # values past this size drift in proportion to it
    per_receiver_ppm: float = 0.0  # how far it rises when carriers read one ppm high
    lasts: bool = True  # else a restart may draw it anew
    odd: bool = False  # its sign flips where I and Q are exchanged
    replaces: Sequence[str] = ()  # rougher measures of the same flaw, which give way to this one


class Message(NamedTuple):
    """What one burst of a sensor says, and the carrier's phase as it says it."""

    protocol: str  # the kind whose timing it has, even from another oscillator; else empty
    symbols: Array  # int8: the class of each pulse and gap in turn, or -1; for FSK the bits
    times_s: Array  # of each pulse's rise, or each symbol's middle, from the burst's start
    phases: Array  # unit phasors there, against the burst's `carrier_hz`

    @classmethod
    def of(cls, protocol: str, symbols: Array, times_s: Array, samples: Array) -> Message:
        phases = (samples / (np.abs(samples) + 1e-30)).astype(np.complex64)
        return cls(protocol, symbols.astype(np.int8), times_s, phases)


@dataclass(frozen=True)
class Estimates:
    """Each burst's value of each feature: (bursts, features), NaN where it cannot be measured.

    ``variances`` is the part of the error that noise explains; scoring learns the rest.
    """

    values: Array
    variances: Array
    kinds: Array | None = None  # each burst's; empty for one that was not learned
    causes: Array | None = None  # of `CAUSES` where a burst cannot be judged, else empty
    messages: Array | None = None  # each burst's `Message`, or None

    @property
    def message(self) -> Array:
        return np.full(len(self), None, object) if self.messages is None else self.messages

    @property
    def kind(self) -> Array:
        return np.full(len(self), ONE_KIND, object) if self.kinds is None else self.kinds

    @property
    def cause(self) -> Array:
        return np.full(len(self), "", object) if self.causes is None else self.causes

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Any) -> Estimates:
        return Estimates(*(column[index] for column in self._columns))

    @property
    def _columns(self) -> tuple[Array, ...]:
        return self.values, self.variances, self.kind, self.cause, self.message

    @classmethod
    def concatenate(cls, parts: Sequence[Estimates]) -> Estimates:
        columns = zip(*(part._columns for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))


@dataclass(frozen=True)
class OtherReading:
    """A way of sending that no burst announces, in which the same hardware measures otherwise.

    Both functions take values and variances, (any, features).
    """

    reason: str  # follows "it fits only"
    allows: Callable[[Array, Array], Array]  # which rows could have been sent so
    convert: Callable[[Array, Array], tuple[Array, Array]]  # from either way to the other


class Estimator(ABC):
    """Measures the hardware behind one family's synchronised bursts.

    One feature is ``carrier_hz``, from the capture's centre. A measurement whose meaning changes
    takes a new name, so that an older model simply lacks it.
    """

    features: tuple[Feature, ...]

    @abstractmethod
    def fit(self, bursts: Bursts) -> Self:
        """Learn the signal's nominal form, and set ``features``. One device is enough."""

    def extend(self, bursts: Bursts) -> None:  # noqa: B027
        """Learn the kinds of newly enrolled devices, without moving any earlier estimate."""

    def features_of(self, kind: str) -> tuple[Feature, ...]:
        """Those of ``features`` that apply to one kind of radio, with what is assumed of it."""
        return self.features

    @abstractmethod
    def measure(self, bursts: Bursts) -> Estimates:
        """Each burst's value of each of ``features``."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """All that was learned, as arrays and JSON values."""

    @abstractmethod
    def restore(self, state: dict[str, Any]) -> None:
        """Take up a saved :meth:`state`."""
