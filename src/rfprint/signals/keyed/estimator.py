"""Learning the nominal form of each kind of burst once, then measuring every burst against it."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, Self

import numpy as np

from rfprint.bursts import Bursts, Window
from rfprint.hardware.estimates import Estimates, Estimator, Feature
from rfprint.signals import family
from rfprint.signals.keyed.kinds import Kind
from rfprint.signals.keyed.matching import Match
from rfprint.signals.keyed.priors import assumed_features
from rfprint.signals.keyed.shape import Shape
from rfprint.signals.keyed.sorting import kind_of, learn_kinds, recognize
from rfprint.signals.keyed.waveforms import checked_window
from rfprint.support.arrays import Array, group_members
from rfprint.support.errors import RfprintError
from rfprint.support.progress import log

_SORTED_BURSTS = 256
_SORTED_SAMPLES = 8_000_000
_LEAST_SORTED = 12  # of each device
_SHAPE_BATCH = 256


class KeyingEstimator(Estimator):
    """Sorts bursts of any signal into kinds, and estimates the hardware behind each.

    ``window`` is a (start, length) in samples whose content is stated to be fixed, so that its
    shape is compared too. A table's rows are such a window by default.
    """

    def __init__(self, window: tuple[int, int] | None = None) -> None:
        self.window = window

    def fit(self, bursts: Bursts) -> Self:
        """Learn each kind, its nominal timing, and which features apply. It needs no labels."""
        self.kinds: list[Kind] = []
        self._shapes: dict[str, Shape] = {}
        self._priors: dict[str, tuple[Feature, ...]] = {}
        self.extend(bursts)
        if not self.kinds:
            raise RfprintError("no training burst holds a signal; check the captures with inspect")
        return self

    @property
    def features(self) -> tuple[Feature, ...]:  # type: ignore[override]
        """Those of every kind, each as assumed of the first kind that has it."""
        first: dict[str, Feature] = {}
        for feature in (feature for own in self._priors.values() for feature in own):
            first.setdefault(feature.name, feature)
        return tuple(first.values())

    def features_of(self, kind: str) -> tuple[Feature, ...]:
        own = {feature.name: feature for feature in self._priors.get(kind, ())}
        return tuple(own.get(feature.name, feature) for feature in self.features)

    def extend(self, bursts: Bursts) -> None:
        bursts = _synchronized(bursts)
        bursts = bursts[np.isfinite(bursts.carrier_hz)]
        if not len(bursts) or self._by_shape:
            return
        some = _spread_over_devices(bursts)
        kinds = learn_kinds(some, self.kinds)
        fixed = self.window is not None or bursts.tabular.all()
        # Rows too brief to show a keying are one kind, whatever chance makes of a few of them.
        if fixed and not self.kinds and (not kinds or kinds[0].keying == "other"):
            kinds = [kind] if (kind := kind_of(some, "other")) else []
        self.kinds += kinds
        found = [self._recognize(some, index) for index in range(len(some) if kinds else 0)]
        for kind in kinds:
            rows = [index for index, (own, _) in enumerate(found) if own is kind]
            rows = [index for index in rows if not found[index][1].cause] or rows
            if not rows:
                self.kinds = [other for other in self.kinds if other is not kind]
                continue
            if fixed:
                self._learn_shape(kind, bursts if len(self.kinds) == 1 else some[rows])
            read = self._tabulate(some[rows], [found[index] for index in rows])
            self._priors[kind.name] = assumed_features(kind, some[rows], read)
            log.info("Kind of burst: %s", kind.name)

    def _learn_shape(self, kind: Kind, bursts: Bursts) -> None:
        rate = family(bursts.signal).working_rate(bursts)
        window: Window = (
            family(bursts.signal).default_window(bursts, rate=rate)[0]
            if self.window is None
            else checked_window(bursts, self.window, rate=rate)
        )
        if shape := Shape.fit(bursts, window, rate=rate, band_hz=kind.band_hz):
            self._shapes[kind.name] = shape
        else:
            log.warning("The bursts share no waveform in the window, so its shape is not used.")

    @property
    def _by_shape(self) -> bool:
        """Whether fixed content is all that is understood of the signal."""
        return [kind.keying for kind in self.kinds] == ["other"] and bool(self._shapes)

    def _recognize(self, bursts: Bursts, index: int) -> tuple[Kind | None, Match]:
        if self._by_shape:
            return self.kinds[0], Match(1, {})
        return recognize(bursts, index, self.kinds)

    def measure(self, bursts: Bursts) -> Estimates:
        """Each burst's kind, and its ``features``. The carrier is from the capture's centre."""
        bursts = _synchronized(bursts)
        found = [self._recognize(bursts, index) for index in range(len(bursts))]
        read, missing = self._tabulate(bursts, found), np.full((len(bursts), 2), np.nan)
        table = np.stack([read.get(feature.name, missing) for feature in self.features], axis=2)
        kinds = np.array([kind.name if kind else "" for kind, _ in found], object)
        causes = np.array([match.cause for _, match in found], object)
        silent = ~np.isfinite(bursts.carrier_hz + bursts.snr_db)
        kinds[silent], causes[silent] = self.kinds[0].name, "unreadable"
        return Estimates(table[:, 0].copy(), table[:, 1].copy(), kinds, causes)

    def _tabulate(self, bursts: Bursts, found: list[tuple[Kind | None, Match]]) -> dict[str, Array]:
        """By feature, each burst's value and variance: (bursts, 2)."""
        # A rough carrier errs as a mean of random symbols does; a keying's own reading is finer.
        symbols = np.maximum(bursts.length / bursts.sample_rate * bursts.bandwidth_hz, 1)
        rough = (0.1 * bursts.bandwidth_hz) ** 2 * (1 + 4 * 10 ** (-bursts.snr_db / 10)) / symbols
        phased = np.array([bool(kind and kind.keying == "bpsk") for kind, _ in found], bool)
        rough[phased] /= symbols[phased]
        read = {"carrier_hz": np.stack([bursts.carrier_hz, rough], axis=1)}

        def column(name: str) -> Array:
            if name not in read:
                read[name] = np.full((len(bursts), 2), np.nan)
            return read[name]

        for index, (_, match) in enumerate(found):
            for name, reading in match.readings.items():
                if math.isfinite(reading[0] + reading[1]):
                    column(name)[index] = reading
        for kind in (kind for kind in self.kinds if kind.name in self._shapes):
            rows = np.flatnonzero([own is kind for own, _ in found])
            for part in np.split(rows, range(_SHAPE_BATCH, len(rows), _SHAPE_BATCH)):
                for name, pair in (
                    self._shapes[kind.name].read(bursts[part]) if len(part) else {}
                ).items():
                    # Fixed content shows the carrier better than statistics, but not than a keying.
                    if name != "carrier_hz" or kind.keying == "other":
                        column(name)[part] = np.stack(pair, axis=1)
        return read

    def state(self) -> dict[str, Any]:
        """All that was learned, as arrays and JSON values."""
        kinds = [
            dataclasses.asdict(kind)
            | {"shape": kind.name in self._shapes and vars(self._shapes[kind.name])}
            | {"features": [dataclasses.asdict(feature) for feature in self._priors[kind.name]]}
            for kind in self.kinds
        ]
        return {"kinds": kinds}

    def restore(self, state: dict[str, Any]) -> None:
        """Take up a saved :meth:`state`."""
        self.kinds, self._shapes, self._priors = [], {}, {}
        for fields in map(dict, state["kinds"]):
            self._priors[fields["name"]] = tuple(Feature(**own) for own in fields.pop("features"))
            if shape := fields.pop("shape"):
                self._shapes[fields["name"]] = Shape(**shape)
            self.kinds.append(Kind(**fields))


def _synchronized(bursts: Bursts) -> Bursts:
    return family(bursts.signal).synchronize(bursts) if np.isnan(bursts.snr_db).all() else bursts


def _spread_over_devices(bursts: Bursts) -> Bursts:
    """A bounded sample of the bursts, with some of each device."""
    groups = group_members(np.unique(bursts.device, return_inverse=True)[1])
    budget = min(_SORTED_BURSTS, _SORTED_SAMPLES / float(bursts.size.mean()))
    each = max(_LEAST_SORTED if len(groups) < budget else 2, int(budget / len(groups)))
    # Evenly spaced bursts could all be the same part of a transmission.
    rng = np.random.default_rng(0)
    return bursts[np.sort(np.concatenate([rng.permutation(group)[:each] for group in groups]))]
