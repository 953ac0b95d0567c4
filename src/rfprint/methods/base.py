"""What every method offers. It follows scikit-learn's rules without the cost of importing it."""

from __future__ import annotations

import dataclasses
import numbers
import statistics
import types
import typing
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.dataset.arrays import from_array, is_array
from rfprint.hardware.estimates import CAUSES
from rfprint.methods.packing import packed, unpacked
from rfprint.receiver import synchronized
from rfprint.signals import family
from rfprint.support.arrays import Array, commonest
from rfprint.support.errors import RfprintError, require_choice
from rfprint.support.progress import log


class NotFittedError(RfprintError, AttributeError):
    """Learned state was asked of a method before ``fit``."""


@dataclass(eq=False, kw_only=True)
class Method(ABC):
    """An estimator over :class:`Bursts`. Fields are its parameters; learned state ends in ``_``.

    A subclass gives ``_fit``, ``transform``, and ``log_likelihoods`` or ``decision_function``.

    ``equalize`` divides out each Wi-Fi preamble's channel, and ``random_channels`` passes
    training preambles through random ones.
    """

    name: ClassVar[str]
    # Parameters that say where and how one run worked, or that are the user's own code.
    not_stored: ClassVar[tuple[str, ...]] = ("accelerator", "checkpoint", "estimator", "network")

    seed: int = 0
    equalize: bool = False
    random_channels: bool = False

    def __init_subclass__(cls) -> None:
        # A model file must never take a subclass for its parent.
        if "name" not in vars(cls):
            cls.name = f"{cls.__module__}:{cls.__name__}"

    @property
    def uses_gpu(self) -> bool:
        return False

    @property
    def embeds(self) -> bool:
        """Whether ``transform`` suits devices that training never saw, so they may be enrolled."""
        return False

    def fit(self, bursts: Bursts, y: Any = None) -> Self:
        """Learn the devices, named by ``y`` or else by ``bursts.device``."""
        self.set_params(**self.get_params())
        if self.seed < 0:
            raise RfprintError(f"the seed {self.seed} is negative; give 0 or more")
        if is_array(bursts):
            raise RfprintError("an array states no sample rate; use rfprint.train with rate=")
        bursts = synchronized(bursts)
        classes, labels = np.unique(bursts.device if y is None else y, return_inverse=True)
        if y is not None:
            # Devices have names, which must sort as the labels do.
            names = classes if classes.dtype.kind in "OU" else _numerals(len(classes))
            bursts = bursts.replace(device=names[labels])
        if not len(bursts) or (bursts.device == "").any():
            raise RfprintError("training needs bursts that all have a device; use DEVICE/ folders")
        if (self.equalize or self.random_channels) and not family(bursts.signal).equalizes:
            raise RfprintError(
                f"equalisation and random channels need Wi-Fi preambles, not {bursts.signal!r} "
                "bursts; leave those options out"
            )
        self.expect(
            bursts.front_end, commonest(bursts.sample_rate), commonest(bursts.center_frequency)
        )
        self.classes_, self.mode_ = classes, statistics.mode(bursts.mode)
        self._fit(bursts, labels)
        self.classes_ = classes
        return self

    def expect(self, front_end: FrontEnd, rate: float | None, frequency: float | None) -> None:
        """Say how the rows of a plain array were recorded: as most training bursts were."""
        self._recording = {"signal": front_end.signal, "rate": rate, "frequency": frequency}

    def as_bursts(self, given: Bursts | Array) -> Bursts:
        """Bursts as they are, or the rows of a plain array as bursts like those of training."""
        if not is_array(given):
            return given
        self.classes_  # noqa: B018 (an untrained method says so)
        recording: dict[str, Any] = self._recording
        return from_array(given, labels="", **recording)

    def comparable(self, bursts: Bursts) -> Array:
        """Which bursts are of the format that it was trained on."""
        return family(bursts.signal).comparable(bursts, vars(self).get("mode_", ""))

    @abstractmethod
    def _fit(self, bursts: Bursts, labels: Array) -> None:
        """Learn from bursts and each one's index into ``classes_``."""

    def assess(self, bursts: Bursts) -> tuple[Array, Array]:
        """:meth:`log_likelihoods` and :meth:`transform`, in one pass where a method can."""
        return self.log_likelihoods(bursts), self.transform(bursts)

    def log_likelihoods(self, bursts: Bursts) -> Array:
        """Up to a constant, so that they add over a pool: (bursts, classes_). NaN is no verdict."""
        scores = self.decision_function(bursts)
        return np.c_[-scores, scores] / 2 if scores.ndim == 1 else scores

    def decision_function(self, bursts: Bursts | Array) -> Array:
        """:meth:`log_likelihoods`; of two classes, their log ratio, as in scikit-learn."""
        scores = self.log_likelihoods(self.as_bursts(bursts))
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    @abstractmethod
    def transform(self, bursts: Bursts) -> Array:
        """One vector a burst, for scoring: (bursts, features)."""

    def predict(self, bursts: Bursts | Array) -> Array:
        """The likeliest device of each burst, or an empty name where there is no verdict."""
        scores = self.log_likelihoods(self.as_bursts(bursts))
        named, blank = self.classes_[scores.argmax(1)], np.isnan(scores).all(1)
        return np.where(blank, "", named.astype(object)) if blank.any() else named

    def score(self, bursts: Bursts | Array, y: Any = None) -> float:
        """The accuracy: the share of bursts named rightly. Device 3 is the device named "3"."""
        bursts = self.as_bursts(bursts)
        named, truth = self.predict(bursts), np.asarray(bursts.device if y is None else y)
        if {named.dtype.kind, truth.dtype.kind} & set("OU"):
            named, truth = named.astype(str), truth.astype(str)
        return float(np.mean(named == truth))

    def summary(self) -> dict[str, Any]:
        """Facts about the training that a user should see, as plain JSON values."""
        return {}

    def state(self) -> dict[str, Any]:
        """All that was learned, as arrays and JSON values in nested dicts and lists.

        A scikit-learn estimator may also be an attribute of its own.
        """
        return {name: packed(value) for name, value in vars(self).items() if name.endswith("_")}

    def restore(self, state: dict[str, Any]) -> None:
        """Take up a saved :meth:`state`. Tuples come back as lists."""
        learned = {name: value for name, value in state.items() if name.endswith("_")}
        vars(self).update({name: unpacked(value, owner=self) for name, value in learned.items()})

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def set_params(self, **parameters: Any) -> Self:
        kinds = {}
        with suppress(NameError):  # a class that reached a worker without its module
            kinds = typing.get_type_hints(type(self)) if parameters else {}
        for name, value in parameters.items():
            require_choice(f"{self.name} parameter", name, self.get_params())
            if not _fits(value, kinds.get(name, Any)):
                kind = getattr(kinds[name], "__name__", kinds[name])
                raise RfprintError(f"the {self.name} parameter {name} takes {kind}, not {value!r}")
            setattr(self, name, value)
        return self

    if not TYPE_CHECKING:  # which would take any misspelt attribute for a real one

        def __getattr__(self, name):
            if name.endswith("_") and not name.startswith("_") and "classes_" not in vars(self):
                raise NotFittedError(f"this {self.name} method is not trained; call fit first")
            return super().__getattribute__(name)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, Tags, TargetTags

        return Tags("classifier", TargetTags(required=False), classifier_tags=ClassifierTags())


def of_one_format(bursts: Bursts, comparable: Array | None = None) -> Bursts:
    """The ``comparable`` bursts, by default the commonest format's. It warns of the rest."""
    if comparable is None:
        mode = statistics.mode(bursts.mode) if len(bursts) else ""
        comparable = family(bursts.signal).comparable(bursts, mode)
    if comparable.all():
        return bursts
    if not comparable.any():
        raise RfprintError(f"no burst can be used: {CAUSES['format']}")
    lost = sorted(set(bursts.device) - set(bursts.device[comparable]))
    whom = f", and with them {', '.join(lost)}" if lost else ""
    log.warning("Bursts left out: %d%s; %s.", (~comparable).sum(), whom, CAUSES["format"])
    return bursts[comparable]


def _numerals(count: int) -> Array:
    return np.strings.zfill(np.arange(count).astype(str), len(str(count)))


def _fits(value: Any, kind: Any) -> bool:
    """Whether a value from a command line or a recipe has a parameter's annotated type."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return any(_fits(value, part) for part in parts)
    if origin is tuple:
        sized = isinstance(value, tuple | list) and len(value) == len(parts)
        return sized and all(map(_fits, value, parts))
    if kind in (int, float):
        number = numbers.Integral if kind is int else numbers.Real
        return isinstance(value, number) and not isinstance(value, bool)
    return kind is Any or not isinstance(origin or kind, type) or isinstance(value, origin or kind)
