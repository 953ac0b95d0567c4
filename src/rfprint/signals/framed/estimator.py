"""Estimates from what was measured while each frame was in hand."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from rfprint.bursts import Bursts
from rfprint.hardware.estimates import Estimates, Estimator, Feature, measurement
from rfprint.signals.framed import reading
from rfprint.signals.framed.format import AnyFormat
from rfprint.signals.framed.rows import format_indices, in_batches
from rfprint.support.arrays import Array


class FrameEstimator(Estimator):
    """Each feature is the measurement of its name. Nothing is learned."""

    least_snr_db = -np.inf  # below it, a burst is `weak`

    def __init__(self, formats: Sequence[AnyFormat], features: Sequence[Feature]) -> None:
        self._formats, self.features = formats, tuple(features)

    def fit(self, bursts: Bursts) -> Self:
        return self

    def measure(self, bursts: Bursts) -> Estimates:
        bursts = self._with_measurements(bursts)
        columns = [
            self.carrier(bursts) if each.name == "carrier_hz" else measurement(bursts, each.name)
            for each in self.features
        ]
        values, variances = np.array(columns).transpose(1, 2, 0)
        weak, blank = bursts.snr_db < self.least_snr_db, np.isfinite(values).sum(1) <= 1
        causes = np.select([weak, blank], ["weak", "unreadable"], "").astype(object)
        return Estimates(values, variances, causes=causes)

    def carrier(self, bursts: Bursts) -> tuple[Array, Array]:
        """The carrier frequency offset, and its variance."""
        shift_hz, variance = measurement(bursts, "shift_hz")
        return bursts.carrier_hz + shift_hz, variance

    def state(self) -> dict[str, Any]:
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        pass

    def _with_measurements(self, bursts: Bursts) -> Bursts:
        """Bursts of an older file, or with noise added, are measured where they lie."""
        lacking = np.isnan(measurement(bursts, "shift_hz")[0])
        if not lacking.any():
            return bursts

        def work(some: Bursts) -> Bursts:
            form = self._formats[format_indices(self._formats, some[0])[0]]
            return reading.measured(form, some, reading.demodulated(form, some))

        anew = in_batches(work, bursts[lacking], format_indices(self._formats, bursts[lacking]))
        order = np.argsort(lacking, kind="stable").argsort()
        return Bursts.concatenate([bursts[~lacking], anew])[order]
