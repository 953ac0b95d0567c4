"""A trained method, its enrolled devices, and the verdicts that follow."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.dataset import load
from rfprint.dataset.reader import stated_front_end
from rfprint.hardware.estimates import Estimates
from rfprint.io import Capture
from rfprint.methods import make_method
from rfprint.methods.base import Method
from rfprint.methods.physical import Physical
from rfprint.model import schema
from rfprint.model.description import describe
from rfprint.model.judging import judge
from rfprint.model.projection import Projection
from rfprint.model.storage import damaged, edition, read_state, write_state
from rfprint.model.verdict import Verdict
from rfprint.receiver import find_bursts, synchronized
from rfprint.scoring import Scorer, require_measured
from rfprint.signals import family
from rfprint.support.arrays import Array, commonest
from rfprint.support.errors import RfprintError, naming
from rfprint.support.files import PathLike, locked
from rfprint.support.progress import log
from rfprint.support.units import format_si

# Bursts, or a capture or path that is then cut with the model's own front end.
Heard: TypeAlias = Bursts | Capture | PathLike

# Parameters that say where and how one run worked, and nothing of the model.
_RUN_PARAMETERS = ("accelerator", "checkpoint")
# A slower capture still holds a signal's skirts when it spans this many of its bandwidths.
_BANDWIDTHS_NEEDED = 8


def train(
    bursts: Bursts | PathLike,
    method: str | Method = "physical",
    *,
    false_rejection_rate: float = 0.01,
    **parameters: Any,
) -> Model:
    """Fit a method to labelled bursts and enrol their devices.

    ``false_rejection_rate`` is the share of a real device's bursts, or pools, that may be turned
    away. Other keywords are the method's parameters. An estimator is copied, not changed.
    """
    if not 0 < false_rejection_rate < 1:
        raise RfprintError(
            f"a false-rejection rate of {false_rejection_rate} is not between 0 and 1; "
            "write 1% as 0.01"
        )
    bursts = synchronized(bursts if isinstance(bursts, Bursts) else load(bursts))
    fitted = make_method(method) if isinstance(method, str) else copy.deepcopy(method)
    fitted.set_params(**parameters).fit(bursts)
    projection = None
    if isinstance(fitted, Physical):
        scorer = fitted.scorer_
    else:
        vectors = fitted.transform(bursts).astype(np.float64)
        projection = Projection.fit(fitted, bursts, np.nan_to_num(vectors))
        scorer = Scorer.fit(
            bursts, projection.estimates(vectors, bursts.snr_db), projection.features
        )
        if len(scorer.enrolment.device) == len(scorer.profiles.devices):
            log.info(
                "Each device has one session, so %s has learned this room too. Add sessions "
                "before you rely on its verdicts elsewhere.",
                fitted.name,
            )
    rate = family(bursts.signal).working_rate(bursts)
    bandwidth = float(np.median(np.nan_to_num(bursts.bandwidth_hz, nan=rate)))
    return Model(
        method=fitted,
        scorer=scorer,
        projection=projection,
        front_end=bursts.front_end,
        sample_rate=rate,
        capture_rate=commonest(bursts.sample_rate) or rate,
        lowest_rate=min(rate, float(bursts.sample_rate.min()), _BANDWIDTHS_NEEDED * bandwidth),
        center_frequency=commonest(bursts.center_frequency),
        false_rejection_rate=false_rejection_rate,
        senders=_senders(bursts),
        simulated=bool(bursts.simulated.any()),
    )


@dataclass(eq=False, repr=False, kw_only=True)
class Model:
    """What :func:`train` returns and a model file holds."""

    method: Method
    scorer: Scorer
    projection: Projection | None
    front_end: FrontEnd
    sample_rate: float  # at which bursts are compared
    capture_rate: float  # of most training captures
    lowest_rate: float  # slower captures are refused
    center_frequency: float | None
    false_rejection_rate: float
    senders: dict[str, str]  # the device that each enrolled address belongs to
    simulated: bool

    def __post_init__(self) -> None:
        self._editions: dict[str, object] = {}  # of the file that it was loaded from
        self._take_scorer(self.scorer)

    @property
    def devices(self) -> list[str]:
        names: list[str] = self.scorer.profiles.devices.tolist()
        return names

    def __repr__(self) -> str:
        return f"<{self.method.name} model of {len(self.devices)} {self.front_end.signal} devices>"

    def identify(self, bursts: Heard, *, pool: int = 1) -> list[Verdict]:
        """Name the sender of each burst, or of each pool of up to ``pool``."""
        return self._judge(self._cut(bursts), pool, claims=None)

    def verify(self, bursts: Heard, *, claim: str | None = None, pool: int = 1) -> list[Verdict]:
        """Check bursts against the device ``claim``, or else against the address each bears."""
        bursts = self._cut(bursts)
        if claim is not None:
            return self._judge(bursts, pool, claims=[self._enrolled_name(claim)] * len(bursts))
        return self._judge(bursts, pool, claims=self._as_enrolled(bursts.sender))

    def owner(self, name: str) -> str | None:
        """The enrolled device that has this name or bears this address."""
        if name in self.scorer.profiles.devices:
            return name
        return self.senders.get(name, self.senders.get(name.lower()))

    def enroll(self, bursts: Bursts | PathLike) -> None:
        """Add the devices and sessions of labelled bursts."""
        bursts = self._cut(bursts, labelled=True)
        if not len(bursts) or (bursts.device == "").any():
            raise RfprintError("enrolling needs bursts that all have a device; use DEVICE/ folders")
        # Bursts labelled by an enrolled address are more of its owner, not a second device.
        bursts = bursts.replace(device=self._as_enrolled(bursts.device))
        new = sorted(set(bursts.device) - set(self.method.classes_))
        if new and self.projection is not None:
            raise RfprintError(
                f"a {self.method.name} model needs retraining to enrol the new device {new[0]!r}; "
                "run 'rfprint train' on all devices, or use the physical method"
            )
        estimates = self.estimates(bursts)
        # What the enrolled devices show beyond their carrier, new bursts must show too.
        needed = self.scorer.profiles.shown
        telling = needed & ~self.scorer.imitable
        require_measured(bursts, estimates.values[:, telling if telling.any() else needed])
        self._take_scorer(self.scorer.enrolled(bursts, estimates))
        self.senders = _senders(bursts) | self.senders
        self.simulated |= bool(bursts.simulated.any())

    def forget(self, device: str) -> None:
        """Remove a device and its sessions."""
        device = self._enrolled_name(device)
        if len(self.devices) == 1:
            raise RfprintError(f"{device!r} is the model's only device; delete the model instead")
        self._take_scorer(self.scorer.without(device))
        self.senders = {sender: name for sender, name in self.senders.items() if name != device}

    def estimates(self, bursts: Heard) -> Estimates:
        """Each burst's value of each of ``scorer.features``."""
        bursts, nothing = self._cut(bursts), np.empty((0, len(self.scorer.features)))
        return self._assess(bursts)[0] if len(bursts) else Estimates(nothing, nothing)

    def input_options(self, options: Mapping[str, Any]) -> Any:
        """Options for reading inputs, with the model's front end wherever they are silent."""
        stated, signal = stated_front_end(options), self.front_end.signal
        if stated.signal not in (None, signal):
            raise RfprintError(
                f"the model is for --signal {signal}, not {stated.signal}; leave that option out"
            )
        front_end, enrolled = self.front_end.overridden_by(stated), [*self.devices, *self.senders]
        return {**options, "front_end": front_end, "enrolled": enrolled}

    def _cut(self, heard: Heard, *, labelled: bool = False) -> Bursts:
        """Synchronised bursts of the model's signal, at a rate that holds what it learned."""
        if isinstance(heard, str | os.PathLike):
            heard = load(heard, front_end=self.front_end, labelled=labelled)
        bursts = find_bursts(heard, self.front_end) if isinstance(heard, Capture) else heard
        if len(bursts):
            slowest = np.argmin(bursts.sample_rate)
            source = bursts.file[slowest] or "the bursts"
            with naming(source):
                bursts = synchronized(bursts, self.front_end)
            self.check_rate(bursts.sample_rate[slowest], source=source)
        return bursts

    def _assess(self, bursts: Bursts) -> tuple[Estimates, Array | None]:
        """The estimates and, where a classifier does the naming, its scores of each device."""
        if isinstance(self.method, Physical):
            return self.method.estimates(bursts), None
        assert self.projection is not None
        scores, vectors = self.method.assess(bursts)
        votes = np.nan_to_num(scores[:, np.isin(self.method.classes_, self.devices)])
        return self.projection.estimates(vectors, bursts.snr_db), votes

    def describe(self) -> dict[str, Any]:
        """The devices, their sessions and the pairs that are too alike, as JSON values."""
        return {
            "method": self.method.name,
            "signal": self.front_end.signal,
            "sample_rate": self.sample_rate,
            "center_frequency": self.center_frequency,
            "false_rejection_rate": self.false_rejection_rate,
            "simulated": self.simulated,
            "training": self.method.summary(),
            **describe(self.scorer, self.senders),
        }

    def save(self, path: PathLike) -> None:
        """Write one file. It replaces only a model, and a failure leaves that as it was.

        Saving over a change made since this model was loaded is refused: see :meth:`editing`.
        """
        parameters = self.method.get_params()
        method = {
            "name": self.method.name,
            "parameters": {
                key: parameters[key] for key in parameters if key not in _RUN_PARAMETERS
            },
            "state": self.method.state(),
        }
        parts = {
            "method": method,
            "front_end": vars(self.front_end),
            "projection": self.projection and vars(self.projection),
            "scorer": self.scorer.state(),
        }
        with locked(path):
            place, current = os.path.realpath(path), edition(path)
            if current and self._editions.get(place, current) != current:
                raise RfprintError(
                    f"{path}: has changed since this model was loaded, and the change is kept; "
                    "make yours within Model.editing(path), or save it under another name"
                )
            write_state(schema.stored(schema.MODEL, self) | parts, path)
            if place in self._editions:
                self._editions[place] = edition(path)

    @classmethod
    @contextmanager
    def editing(cls, path: PathLike) -> Iterator[Model]:
        """Load a model, and save it when the block ends. Other changes to it wait their turn."""
        with locked(path):
            model = cls.load(path)
            yield model
            model.save(path)

    @classmethod
    def load(cls, path: PathLike) -> Model:
        """Read a model file. Nothing in it is run."""
        editions = {os.path.realpath(path): edition(path)}
        state = read_state(path)
        try:
            method = make_method(state["method"]["name"], **state["method"]["parameters"])
            method.restore(state["method"]["state"])
            model = cls(
                method=method,
                scorer=Scorer.from_state(state["scorer"]),
                projection=state["projection"] and Projection(**state["projection"]),
                front_end=FrontEnd(**state["front_end"]),
                **schema.restored(schema.MODEL, state),
            )
        except RfprintError as error:
            raise RfprintError(f"{path}: {error}") from error
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise damaged(path) from error
        model._editions |= editions
        return model

    def check_rate(self, sample_rate: float, *, source: str) -> None:
        """Refuse a capture too slow to hold what the model learned."""
        if not sample_rate >= self.lowest_rate * (1 - 1e-3):
            raise RfprintError(
                f"{source}: {format_si(sample_rate, 'S/s')} lacks part of the band that the model "
                f"learned; record at {format_si(self.lowest_rate, 'S/s')} or more, or retrain"
            )

    def _judge(self, bursts: Bursts, pool: int, claims: list[str] | None) -> list[Verdict]:
        if pool < 1:
            raise RfprintError(f"a pool of {pool} bursts is empty; give --pool 1 or more")
        if not len(bursts):
            return []
        estimates, votes = self._assess(bursts)
        return judge(
            bursts,
            estimates,
            self.scorer,
            votes=votes,
            claims=claims,
            pool=pool,
            false_rejection_rate=self.false_rejection_rate,
        )

    def _take_scorer(self, scorer: Scorer) -> None:
        self.scorer = scorer
        if isinstance(self.method, Physical):
            self.method.take_scorer(scorer)

    def _as_enrolled(self, names: Array) -> list[str]:
        """Each name or address as its owner's name, or unchanged where it has no owner."""
        owners = {name: self.owner(name) or name for name in set(names)}
        return [owners[name] for name in names]

    def _enrolled_name(self, name: str) -> str:
        if (device := self.owner(name)) is None:
            listed = ", ".join(self.devices[:8]) + (", ..." if len(self.devices) > 8 else "")
            raise RfprintError(f"{name!r} is not enrolled; the model has {listed}")
        return device


def _senders(bursts: Bursts) -> dict[str, str]:
    """Each address that the bursts bear, and the device that bore it first."""
    owners: dict[str, str] = {}
    for sender, device in zip(bursts.sender, bursts.device, strict=True):
        if sender:
            owners.setdefault(sender, device)
    return owners
