"""Learning the nominal form of each kind of burst once, then measuring every burst against it."""

from __future__ import annotations

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from rfprint.bursts import Bursts, Window
from rfprint.hardware.estimates import Estimates, Estimator, Feature, Message
from rfprint.signals import FALLBACK, family
from rfprint.signals.generic.baseband import Row
from rfprint.signals.generic.classify import Choice, classify, learn_from, learn_protocols
from rfprint.signals.generic.fixed_content import Shape
from rfprint.signals.generic.priors import assumed_features
from rfprint.signals.generic.protocol import Fit, Protocol, Readings
from rfprint.signals.generic.reception import blurred, overload_variances
from rfprint.signals.generic.windows import checked_window
from rfprint.support.arrays import Array, group_members
from rfprint.support.errors import RfprintError
from rfprint.support.progress import log

_SORTED_BURSTS = 256
_SORTED_SAMPLES = 8_000_000
_LEAST_SORTED = 12  # of each device
_SHAPE_BATCH = 256
_HELD_REPEATS = 64  # whose basebands are in memory at once
_WARMING_HZ = 3e3  # a carrier that moves further within a transmission is being pulled


class _Read(NamedTuple):
    """One burst, as measured."""

    protocol: Protocol | None
    cause: str = ""
    readings: Readings = {}  # noqa: RUF012
    message: Message | None = None
    is_whole: bool = False


class ProtocolEstimator(Estimator):
    """Sorts bursts into kinds by their ``protocols``, and estimates the hardware behind each.

    ``window`` is a (start, length) in samples whose content is stated to be fixed, so that its
    shape is compared too. A table's rows are such a window by default.
    """

    protocols: ClassVar[tuple[type[Protocol], ...]] = (Protocol,)

    def __init__(self, window: tuple[int, int] | None = None) -> None:
        self.window = window
        self.kinds: list[Protocol] = []
        self._shapes: dict[str, Shape] = {}
        self._priors: dict[str, tuple[Feature, ...]] = {}
        self._keyings = {each.keying: each for each in self.protocols}

    def fit(self, bursts: Bursts) -> Self:
        """Learn each kind, its nominal timing, and which features apply. It needs no labels."""
        self.kinds, self._shapes, self._priors = [], {}, {}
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
        some, fixed = _spread_over_devices(bursts), self.window is not None or bursts.tabular.all()
        rows = list(Row.each(some))
        known = [each.is_whole for each in self._read(some)] if self.kinds else [False] * len(some)
        new = {index: row for index, row in enumerate(rows) if row and not known[index]}
        if not new:
            return
        kinds = learn_protocols([*new.values()], some.device[[*new]], self._keyings, self.kinds)
        # Rows too brief to show a keying are one kind, whatever chance makes of a few of them.
        if fixed and not self.kinds and (not kinds or type(kinds[0]) is Protocol):
            kinds = [kind] if (kind := learn_from(Protocol, [*new.values()])) else []
        self.kinds += kinds
        found = self._read(some) if kinds else []
        for kind in kinds:
            own = [index for index, each in enumerate(found) if each.protocol is kind]
            own = [index for index in own if not found[index].cause] or own
            self.kinds = [other for other in self.kinds if other is not kind]
            if not own:
                continue
            if fixed:
                self._learn_shape(kind, some[own] if self.kinds else bursts)
            self.kinds.append(kind.replace(overload_db=_least_overload_db(some[own])))
            read = self._tabulate(some[own], [found[index] for index in own])
            self._priors[kind.name] = assumed_features(kind, some[own], read)
            log.info("Kind of burst: %s", kind.name)

    def _learn_shape(self, kind: Protocol, bursts: Bursts) -> None:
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
        return [type(kind) for kind in self.kinds] == [Protocol] and bool(self._shapes)

    def measure(self, bursts: Bursts) -> Estimates:
        """Each burst's kind, and its ``features``. The carrier is from the capture's centre."""
        bursts, features = _synchronized(bursts), self.features
        found = self._read(bursts)
        read, missing = self._tabulate(bursts, found), np.full((len(bursts), 2), np.nan)
        table = np.stack([read.get(feature.name, missing) for feature in features], axis=2)
        kinds = np.array([each.protocol.name if each.protocol else "" for each in found], object)
        for kind in (kind for kind in self.kinds if (bursts.overload_db > 0).any()):
            if (own := kinds == kind.name).any():
                table[own, 1] += overload_variances(
                    self.features_of(kind.name), table[own, 0], bursts.overload_db[own], kind
                )
        causes = np.array([each.cause for each in found], object)
        messages = np.fromiter((each.message for each in found), object, len(found))
        return Estimates(table[:, 0].copy(), table[:, 1].copy(), kinds, causes, messages)

    def _read(self, bursts: Bursts) -> list[_Read]:
        found = [_Read(self.kinds[0], "unreadable")] * len(bursts)
        for repeats in _transmissions(bursts):
            indices, rows = list(repeats), list(repeats.values())
            repeats.clear()  # so that their basebands are let go
            if self._by_shape:
                choices = [Choice(self.kinds[0], Fit(1))] * len(rows)
            else:
                choices = classify(rows, self.kinds, self._keyings)
            swing_hz = max(row.carrier_hz for row in rows) - min(row.carrier_hz for row in rows)
            swing_hz += max(row.swing_hz for row in rows)
            for index, row, choice in zip(indices, rows, choices, strict=True):
                found[index] = self._read_one(row, choice, max(swing_hz - _WARMING_HZ, 0))
        return found

    def _read_one(self, row: Row, choice: Choice, swing_hz: float) -> _Read:
        protocol, fit, lookalike = choice
        if protocol is None:
            return _Read(None, message=lookalike and lookalike[0].message(row, lookalike[1]))
        readings = {} if fit.cause or self._by_shape else protocol.read(row, fit)
        if "carrier_hz" in readings:
            # A carrier that a hand swings may lie as far again from where it rests.
            carrier_hz, variance = readings["carrier_hz"]
            readings["carrier_hz"] = carrier_hz, variance + swing_hz**2 / 4
        if row.cutoff_hz > 0:
            readings |= blurred(readings, row.cutoff_hz, protocol.symbol_s)
        message = protocol.message(row, fit) if fit.detail else None
        return _Read(protocol, fit.cause, readings, message, choice.is_whole)

    def _tabulate(self, bursts: Bursts, found: list[_Read]) -> dict[str, Array]:
        """By feature, each burst's value and variance: (bursts, 2)."""
        read: dict[str, Array] = defaultdict(lambda: np.full((len(bursts), 2), np.nan))
        # A rough carrier errs as a mean of random symbols does; a keying's own reading is finer.
        symbols = np.maximum(bursts.length / bursts.sample_rate * bursts.bandwidth_hz, 1)
        rough = (0.1 * bursts.bandwidth_hz) ** 2 * (1 + 4 * 10 ** (-bursts.snr_db / 10)) / symbols
        read["carrier_hz"] = np.stack([bursts.carrier_hz, rough], axis=1)
        for index, each in enumerate(found):
            for name, reading in each.readings.items():
                if math.isfinite(reading[0] + reading[1]):
                    read[name][index] = reading
        for kind, shape in self._shapes.items():
            rows = [
                at for at, each in enumerate(found) if each.protocol and each.protocol.name == kind
            ]
            for part in (rows[at : at + _SHAPE_BATCH] for at in range(0, len(rows), _SHAPE_BATCH)):
                for name, pair in shape.read(bursts[part]).items():
                    # Fixed content shows the carrier better than statistics, but not than a keying.
                    if name != "carrier_hz" or type(found[part[0]].protocol) is Protocol:
                        read[name][part] = np.stack(pair, axis=1)
        return dict(read)

    def state(self) -> dict[str, Any]:
        """All that was learned, as arrays and JSON values. docs/files.md has the schema."""
        kinds = [
            kind.stored()
            | {"shape": kind.name in self._shapes and self._shapes[kind.name].stored()}
            | {"features": [dataclasses.asdict(feature) for feature in self._priors[kind.name]]}
            for kind in self.kinds
        ]
        return {"kinds": kinds}

    def restore(self, state: dict[str, Any]) -> None:
        """Take up a saved :meth:`state`."""
        self.kinds, self._shapes, self._priors = [], {}, {}
        for stored in state["kinds"]:
            if stored["keying"] not in self._keyings:  # every family once learned every keying
                self._keyings = family(FALLBACK).estimator()._keyings  # type: ignore[attr-defined]
            self.kinds.append(self._keyings[stored["keying"]].restored(stored))
            self._priors[stored["name"]] = tuple(Feature(**own) for own in stored["features"])
            if stored["shape"]:
                self._shapes[stored["name"]] = Shape.restored(stored["shape"])


def _synchronized(bursts: Bursts) -> Bursts:
    return family(bursts.signal).synchronize(bursts) if np.isnan(bursts.snr_db).all() else bursts


def _transmissions(bursts: Bursts) -> Iterator[dict[int, Row]]:
    """The rows of each transmission, by their indices. A burst with no number stands alone."""
    numbers = bursts.transmission.tolist()
    groups: dict[int, dict[int, Row]] = defaultdict(dict)
    for index, row in enumerate(Row.each(bursts)):
        if row:
            key = numbers[index] if numbers[index] >= 0 else -1 - index
            groups[key][index] = row
            if len(groups[key]) == _HELD_REPEATS:
                yield groups.pop(key)
    yield from groups.values()


def _least_overload_db(bursts: Bursts) -> float:
    groups = group_members(np.unique(bursts.device, return_inverse=True)[1])
    return float(np.min([np.median(bursts.overload_db[group]) for group in groups]))


def _spread_over_devices(bursts: Bursts) -> Bursts:
    """A bounded sample of the bursts, with some of each device."""
    groups = group_members(np.unique(bursts.device, return_inverse=True)[1])
    budget = min(_SORTED_BURSTS, _SORTED_SAMPLES / float(bursts.size.mean()))
    each = max(_LEAST_SORTED if len(groups) < budget else 2, int(budget / len(groups)))
    # Evenly spaced bursts could all be the same part of a transmission.
    rng = np.random.default_rng(0)
    return bursts[np.sort(np.concatenate([rng.permutation(group)[:each] for group in groups]))]
