"""A trained method, its enrolled devices, and the verdicts that follow."""

from __future__ import annotations

import copy
import dataclasses
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.dataset import load
from rfprint.dataset.reader import stated_front_end
from rfprint.dataset.senders import fixed_addresses
from rfprint.hardware.estimates import Estimates
from rfprint.io import Capture
from rfprint.methods import restore_method
from rfprint.methods.base import Method, of_one_format
from rfprint.methods.physical import Physical
from rfprint.model import schema
from rfprint.model.addresses import announcers_of, owners_of, require_own_addresses
from rfprint.model.assessed import Assessed
from rfprint.model.claims import weigh_claims
from rfprint.model.description import describe, true_carriers_hz
from rfprint.model.judging import Judge
from rfprint.model.projection import Projection
from rfprint.model.receiving import receiver_ppm
from rfprint.model.resemblance import require_new, resemblance
from rfprint.model.storage import damaged, edition, read_state, write_state
from rfprint.model.verdict import Verdict
from rfprint.model.vetting import vetted
from rfprint.receiver import find_bursts, synchronized
from rfprint.scoring import Roster
from rfprint.scoring.digests import enrolled_digests
from rfprint.scoring.scorer import proof_log_ratio
from rfprint.signals import family
from rfprint.support.arrays import Array
from rfprint.support.checks import require_between
from rfprint.support.errors import RfprintError, naming, require_choice
from rfprint.support.files import PathLike, locked
from rfprint.support.units import format_si

# Bursts; a capture or path, which is cut with the model's own front end; or an array of rows
# recorded as the training bursts were.
Heard: TypeAlias = Bursts | Capture | PathLike | Array


@dataclass(eq=False, repr=False, kw_only=True)
class Model:
    """What :func:`train` returns and a model file holds."""

    method: Method
    roster: Roster
    projection: Projection | None
    front_end: FrontEnd
    sample_rate: float  # at which bursts are compared
    capture_rate: float  # of most training captures
    lowest_rate: float  # slower captures are refused
    center_frequency: float | None
    false_rejection_rate: float
    false_acceptance_rate: float = 0.05
    senders: dict[str, str]  # the device that each enrolled address belongs to
    ssids: dict[str, list[str]] = field(default_factory=dict)  # who announces each network
    digests: dict[str, Array] = field(default_factory=dict)  # of each sensor's enrolled bursts
    simulated: bool
    noise_density: float | None = None  # at training, in full scale squared for each hertz

    def __post_init__(self) -> None:
        self._editions: dict[str, object] = {}  # of the file that it was loaded from
        self._take(self.roster)
        self.method.expect(self.front_end, self.capture_rate, self.center_frequency)

    @property
    def devices(self) -> list[str]:
        names: list[str] = self.roster.devices.tolist()
        return names

    @property
    def frequencies_hz(self) -> dict[str, list[float]]:
        """Each device's enrolled carriers: none if unknown, or if it may use any channel."""
        found: dict[str, list[float]] = {name: [] for name in self.devices}
        if family(self.front_end.signal).raster_hz is None:
            for scorer in self.roster.kinds.values():
                carriers_hz = true_carriers_hz(scorer, self.center_frequency)
                for name, hertz in zip(scorer.profiles.devices, carriers_hz.tolist(), strict=True):
                    found[name] += [hertz] * math.isfinite(hertz)
        return found

    @property
    def _rates(self) -> tuple[float, float]:
        return self.false_rejection_rate, self.false_acceptance_rate

    def __repr__(self) -> str:
        return f"<{self.method.name} model of {len(self.devices)} {self.front_end.signal} devices>"

    def identify(self, bursts: Heard, *, pool: int = 1, ppm: float | None = None) -> list[Verdict]:
        """Name the sender of each burst, or of each pool of up to ``pool``.

        ``ppm`` is by how much this receiver's carriers read higher than at enrolment. By default
        it is estimated from these bursts, where they are of three devices or more.
        """
        assessed = self.assess(bursts)
        return self._judge_of(assessed, pool, ppm)(assessed, None)

    def verify(
        self, bursts: Heard, *, claim: str | None = None, pool: int = 1, ppm: float | None = None
    ) -> list[Verdict]:
        """Check bursts against the device ``claim``, or else against the address each bears."""
        assessed = self.assess(bursts)
        return self._judge_of(assessed, pool, ppm)(assessed, self.claims(assessed, claim))

    def weigh(
        self, bursts: Heard, *, claim: str | None = None, ppm: float | None = None
    ) -> dict[str, str]:
        """One verdict for each device that is claimed, on all of its bursts together."""
        assessed = self.assess(bursts)
        judge = self._judge_of(assessed, 1, ppm)
        return weigh_claims(judge, assessed, self.claims(assessed, claim))

    def assess(self, bursts: Heard) -> Assessed:
        """Measure bursts once, for any number of verdicts from a :meth:`judge`."""
        bursts = self._cut(bursts)
        # An embedding's devices are named by their enrolment, since training saw only some.
        voting = self.projection is not None and not self.method.embeds
        votes = np.empty((len(bursts), len(self.devices) * voting))
        if not len(bursts):
            estimates = Estimates(*np.empty((2, 0, len(self.roster.features))))
        elif self.projection is None:
            assert isinstance(self.method, Physical)
            estimates = self.roster.unaliased(bursts, self.method.estimates(bursts))
        else:
            scores, vectors = self.method.assess(bursts)
            if voting:
                votes = np.nan_to_num(scores[:, np.isin(self.method.classes_, self.devices)])
            estimates = self.projection.estimates(vectors, bursts.snr_db)
            causes = np.where(self.method.comparable(bursts), estimates.cause, "format")
            estimates = dataclasses.replace(estimates, causes=causes)
        return Assessed(bursts.without_samples(), estimates, votes)

    def judge(self, *, pool: int = 1, ppm: float | None = None, in_doubt: bool = False) -> Judge:
        """What turns assessed bursts and their claims into verdicts.

        While the receiver's crystal is ``in_doubt``, a carrier that is off is only unproven.
        """
        if pool < 1:
            raise RfprintError(f"a pool of {pool} bursts is empty; give --pool 1 or more")
        require_between("the receiver's ppm", ppm or 0, -1000, 1000)
        names = [feature.name for feature in self.roster.features]
        readings = family(self.front_end.signal).other_readings(names)
        return Judge(self.roster, *self._rates, pool, ppm, in_doubt, readings)

    def receiver_ppm(self, assessed: Assessed) -> float | None:
        """By how much carriers read higher than at enrolment; None if too few devices show it."""
        return receiver_ppm(self.roster, assessed, self.claims(assessed.bursts))

    def claims(self, heard: Bursts | Assessed, claim: str | None = None) -> Array:
        """Whom each burst claims to be: ``claim``, its address's owner, or else that address.

        Of assessed bursts, a button that was never enrolled claims the remote that it is like.
        """
        if claim is not None:
            return np.full(len(heard), self._enrolled_name(claim), object)
        bursts = heard.bursts if isinstance(heard, Assessed) else heard
        claims = self._as_enrolled(bursts.sender)
        if isinstance(heard, Assessed) and len(rows := self._new_buttons(bursts)):
            like = resemblance(self.roster, heard[rows], self.false_rejection_rate)
            taken = (like.log_odds > 0) & np.isin(like.device, list(self.senders.values()))
            claims[rows[taken]] = like.device[taken]
        return claims

    def owner(self, name: str) -> str | None:
        """The enrolled device that has this name or bears this address."""
        if name in self.roster.devices:
            return name
        return self.senders.get(name, self.senders.get(name.lower()))

    def enroll(self, bursts: Bursts | PathLike, *, force: bool = False) -> None:
        """Add the devices and sessions of labelled bursts.

        Unless forced, a session that is another radio's by its fingerprint or its address is
        refused, as is one that holds two radios, and the model stays as it was.
        """
        bursts = self._cut(bursts, labelled=True)
        if not len(bursts) or (bursts.device == "").any():
            raise RfprintError("enrolling needs bursts that all have a device; use DEVICE/ folders")
        # Bursts labelled by an enrolled address are more of its owner, not a second device.
        devices = self._as_enrolled(bursts.device)
        rows = self._new_buttons(bursts)
        if len(rows := rows[devices[rows] == bursts.sender[rows]]):
            devices[rows] = self.claims(self.assess(bursts[rows]))
        bursts = bursts.replace(device=devices)
        bursts = bursts if force else vetted(bursts)
        if self.projection is not None:
            bursts = of_one_format(bursts, self.method.comparable(bursts))
        new = sorted(set(bursts.device) - set(self.method.classes_))
        if new and self.projection is not None and not self.method.embeds:
            raise RfprintError(
                f"a {self.method.name} model needs retraining to enrol the new device {new[0]!r}; "
                "run 'rfprint train' on all devices, or use physical or an embedding"
            )
        if not force:
            require_own_addresses(bursts, self.senders)
        if new and not force and self.projection is None:
            heard = self.assess(bursts[np.isin(bursts.device, new)])
            like = resemblance(self.roster, heard, self.false_rejection_rate)
            require_new(heard, like, proof_log_ratio(self.false_acceptance_rate))
        if isinstance(self.method, Physical):
            method = copy.deepcopy(self.method)  # so that a refusal changes nothing
            self.method, roster = method, method.enrolled(bursts, force=force)
            self.digests = enrolled_digests(bursts, method.messages_, self.digests)
        else:
            assert self.projection is not None
            estimates, priors = self.estimates(bursts), self.projection.priors
            roster = self.roster.enrolled(bursts, estimates, priors, force=force)
        self._take(roster)
        self.senders = owners_of(bursts) | self.senders
        self.ssids = announcers_of(bursts, self.ssids)
        self.simulated |= bool(bursts.simulated.any())

    def enroll_measured(self, bursts: Bursts, estimates: Estimates, *, force: bool = False) -> None:
        """Add sessions of enrolled devices and kinds, from what :meth:`assess` measured."""
        kinds = self.roster.kinds
        self._take(
            self.roster.enrolled(bursts, estimates, lambda k: kinds[k].features, force=force)
        )

    def forget(self, device: str, *, session: str | None = None) -> None:
        """Remove a device and its sessions, or only one session."""
        device = self._enrolled_name(device)
        tables = [each.enrolment for each in self.roster.kinds.values()]
        own = {name for table in tables for name in table.session[table.device == device]}
        if session is not None:
            require_choice(f"session of {device}", session := str(session), sorted(own))
        roster = self.roster.without(device, session)
        if not roster.kinds:
            raise RfprintError(f"{device!r} is the model's only device; delete the model instead")
        if session is not None and device not in roster.devices:
            raise RfprintError(f"{device!r} has no other sound session; forget the device instead")
        self._take(roster)
        self.senders = {key: name for key, name in self.senders.items() if name in roster.devices}
        self.digests = {
            name: own.copy() for name, own in self.digests.items() if name in roster.devices
        }
        if device in self.digests:  # the session may have been another radio's, with other bits
            self.digests[device]["own"] = False
        left = {
            ssid: [name for name in names if name in roster.devices]
            for ssid, names in self.ssids.items()
        }
        self.ssids = {ssid: names for ssid, names in left.items() if names}

    def add_address(self, device: str, address: str) -> None:
        """Let a device bear a further address, as a sensor does after a change of battery."""
        device, owner = self._enrolled_name(device), self.owner(address)
        if not address or owner not in (None, device):
            raise RfprintError(f"{address!r} is {f'that of {owner!r}' if owner else 'no address'}")
        self.senders = self.senders | {address: device}

    def estimates(self, bursts: Heard) -> Estimates:
        """Each burst's value of each feature that :meth:`describe` lists."""
        return self.assess(bursts).estimates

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
        if isinstance(heard, Capture):
            heard = find_bursts(heard, self.front_end)
        bursts = self.method.as_bursts(heard)
        if len(bursts):
            slowest = np.argmin(bursts.sample_rate)
            source = bursts.file[slowest] or "the bursts"
            with naming(source):
                bursts = synchronized(bursts, self.front_end)
            self.check_rate(bursts.sample_rate[slowest], source=source)
        return bursts

    def describe(self, *, time_s: float = math.nan) -> dict[str, Any]:
        """The devices, their sessions and the pairs that are too alike, as JSON values.

        Protection is that at the Unix time ``time_s``, or else just after the enrolment.
        """
        return {
            "method": self.method.name,
            "signal": self.front_end.signal,
            "sample_rate": self.sample_rate,
            "center_frequency": self.center_frequency,
            "false_rejection_rate": self.false_rejection_rate,
            "false_acceptance_rate": self.false_acceptance_rate,
            "simulated": self.simulated,
            "training": self.method.summary(),
            **describe(self.roster, self.senders, self._rates, self.center_frequency, time_s),
        }

    def save(self, path: PathLike) -> None:
        """Write one file. It replaces only a model, and a failure leaves that as it was.

        Saving over a change made since this model was loaded is refused: see :meth:`editing`.
        """
        parameters = self.method.get_params()
        method = {
            "name": self.method.name,
            "parameters": {
                key: parameters[key] for key in parameters if key not in self.method.not_stored
            },
            "state": self.method.state(),
        }
        parts = {
            "method": method,
            "front_end": vars(self.front_end),
            "projection": self.projection and vars(self.projection),
            "kinds": schema.stored_roster(self.roster),
            "digests": schema.stored_digests(self.digests),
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
    def editing(cls, path: PathLike, *, method: Any = None) -> Iterator[Model]:
        """Load a model, and save it when the block ends. Other changes to it wait their turn."""
        with locked(path):
            model = cls.load(path, method=method)
            yield model
            model.save(path)

    @classmethod
    def load(cls, path: PathLike, *, method: Any = None) -> Model:
        """Read a model file. Nothing in it is run, so give a ``method`` of your own again."""
        editions = {os.path.realpath(path): edition(path)}
        state = read_state(path)
        try:
            model = cls(
                method=restore_method(state["method"], method),
                roster=schema.restored_roster(state["kinds"]),
                digests=schema.restored_digests(state["digests"]),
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

    def _judge_of(self, assessed: Assessed, pool: int, ppm: float | None) -> Judge:
        return self.judge(pool=pool, ppm=self.receiver_ppm(assessed) if ppm is None else ppm)

    def _take(self, roster: Roster) -> None:
        self.roster = roster
        if isinstance(self.method, Physical):
            self.method.name_from(roster)

    def _new_buttons(self, bursts: Bursts) -> Array:
        """The bursts under an id that is not enrolled, and that names no one radio."""
        rows = np.flatnonzero((bursts.message != "") & (bursts.sender != ""))
        rows = rows[~np.isin(self._as_enrolled(bursts.sender[rows]), self.roster.devices)]
        return rows[fixed_addresses(bursts[rows]) == ""] if len(rows) else rows

    def _as_enrolled(self, names: Array) -> Array:
        """Each name or address as its owner's name, or unchanged where it has no owner."""
        owners = {name: self.owner(name) or name for name in set(names)}
        return np.array([owners[name] for name in names], object)

    def _enrolled_name(self, name: str) -> str:
        if (device := self.owner(str(name))) is None:  # an array's labels may have been numbers
            listed = ", ".join(self.devices[:8]) + (", ..." if len(self.devices) > 8 else "")
            raise RfprintError(f"{name!r} is not enrolled; the model has {listed}")
        return device
