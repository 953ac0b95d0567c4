"""Measurements with their uncertainty: what hardware estimators hand to scoring."""

import math
from dataclasses import dataclass
from typing import Any, Protocol, Self

from rfprint.bursts import Bursts
from rfprint.support.arrays import Array


@dataclass(frozen=True)
class Feature:
    """One quantity, with what is assumed of it before any data. All are in ``unit``."""

    name: str  # as in a table's heading, such as iq_gain_db
    label: str  # as in a sentence, such as "IQ imbalance"
    unit: str
    spread: float  # standard deviation among radios of one model
    drift: float  # usual standard deviation of one radio between sessions
    imitable: bool = False  # easy to copy: it may name a device but never vouch for one
    tolerance: float = 0.0  # the larger drift that thresholds allow until sessions show less
    proportional_above: float = math.inf  # values past this size drift in proportion to it


@dataclass(frozen=True)
class Estimates:
    """Each burst's value of each feature: (bursts, features), NaN where it cannot be measured.

    ``variances`` is the part of the error that noise explains; scoring learns the rest.
    """

    values: Array
    variances: Array

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Array | slice) -> "Estimates":
        return Estimates(self.values[index], self.variances[index])


class Estimator(Protocol):
    """Measures the hardware behind one family's synchronised bursts.

    One feature is ``carrier_hz``, from the capture's centre. A measurement whose meaning changes
    takes a new name, so that an older model simply lacks it.
    """

    features: tuple[Feature, ...]

    def fit(self, bursts: Bursts) -> Self:
        """Learn the signal's nominal form, and set ``features``. One device is enough."""

    def measure(self, bursts: Bursts) -> Estimates:
        """Each burst's value of each of ``features``."""

    def state(self) -> dict[str, Any]:
        """All that was learned, as arrays and JSON values."""

    def restore(self, state: dict[str, Any]) -> None:
        """Take up a saved :meth:`state`."""
