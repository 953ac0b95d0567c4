"""Enrolling emitters from their kept bursts, and an owner's other changes to a model."""

from __future__ import annotations

import copy
import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.dataset import assign_sessions
from rfprint.live.state.database import opened, read_records
from rfprint.live.state.overview import Facts, emitter_called
from rfprint.live.state.samples import Sample, read_samples
from rfprint.live.stream.reloading import ModelFile
from rfprint.methods.physical import Physical
from rfprint.model import Model, train
from rfprint.model.storage import MODEL
from rfprint.scoring import Roster
from rfprint.support.errors import RfprintError
from rfprint.support.files import PathLike, locked, replacing

_LONGEST_NAME = 64


class Naming(NamedTuple):
    emitter: Facts  # its record
    samples: Sequence[Sample]
    device: str


def blank_model(front_end: FrontEnd, sample_rate: float) -> Model:
    """What a watch holds until a first device is named. It judges nothing, and is never saved."""
    return Model(
        method=Physical(),
        roster=Roster({}),
        projection=None,
        front_end=front_end,
        sample_rate=sample_rate,
        capture_rate=sample_rate,
        lowest_rate=0.0,
        center_frequency=None,
        false_rejection_rate=0.01,
        senders={},
        simulated=False,
    )


def without(model: Model, device: str) -> Model:
    """A copy that lacks a device, and is blank if that was the last."""
    if model.devices == [device]:
        return blank_model(model.front_end, model.capture_rate)
    (model := copy.deepcopy(model)).forget(device)
    return model


def enroll_emitters(
    model: Model | None,
    state: PathLike,
    names: Mapping[str, str],
    *,
    force: bool = False,
    replace: bool = False,
) -> tuple[Model, Bursts]:
    """Enrol the emitters of a watch's state as these devices, in ``model`` or else in a new one.

    Emitters under one name are one device. One that is posing as a device needs ``force``. With
    ``replace`` they take the place of the enrolled devices of those names. Gives the model, and
    the bursts that were added.
    """
    with opened(state) as database:
        records, namings = read_records(database), []
        for name, device in names.items():
            emitter = emitter_called(records, name)
            samples = read_samples(database, emitter["name"]).get(emitter["name"], [])
            namings.append(Naming(emitter, samples, checked_name(device)))
    guarded = [name for role, name in records if role == "enrolled"]
    if model is None and guarded and not force:
        raise RfprintError(
            f"{state}: is of a watch that guards {', '.join(guarded)}, but the model does not "
            "exist; check its name, or give --force to begin another"
        )
    for device in {each.device for each in namings} if replace else ():
        if not (model and device in model.devices):
            raise RfprintError(f"{device} is not enrolled, so it cannot be replaced")
        model = without(model, device)
    return _enrolled(model, namings, force=force)


def checked_name(device: str) -> str:
    if not (0 < len(device := device.strip()) <= _LONGEST_NAME and device.isprintable()):
        raise RfprintError(f"a device needs a name of 1 to {_LONGEST_NAME} printable characters")
    return device


def _enrolled(
    model: Model | None, namings: Sequence[Naming], *, force: bool
) -> tuple[Model, Bursts]:
    parts = []
    for emitter, samples, device in namings:
        if not samples:
            raise RfprintError(f"no burst of {emitter['name']} is kept yet; let it be heard again")
        if model and emitter["posing_as"] in model.devices and not force:
            raise RfprintError(
                f"{emitter['name']} is posing as {emitter['posing_as']}. Nothing was enrolled; if "
                "it has replaced that device, give it that name with --replace, or else --force"
            )
        bursts = Bursts.concatenate([each.bursts for each in samples])
        parts.append(bursts.replace(device=device, session=""))
    bursts = assign_sessions(Bursts.concatenate(parts))
    # They are grouped already, and to give two one name is to say that they are one device.
    if not (model and model.devices):
        return train(bursts, force=True), bursts
    if bursts.signal != model.front_end.signal:
        raise RfprintError(
            f"the emitters are {bursts.signal}, and the model {model.front_end.signal}"
        )
    for rows in np.split(np.arange(len(bursts)), np.cumsum([*map(len, parts)])[:-1]):
        model.enroll(bursts[rows], force=force or bursts.device[rows[0]] in model.devices)
    return model, bursts


class ModelEditor:
    """Changes a model file, and keeps what the last change replaced in a file beside it.

    Where the model ``may_be_absent``, a model of no devices is no file.
    """

    def __init__(self, file: ModelFile, *, may_be_absent: bool) -> None:
        self.path, self._file, self._may_be_absent = Path(file.path), file, may_be_absent
        real = self.path.resolve()
        self._undo = real.with_name(f".{real.name}.undo")

    def name(self, naming: Naming, *, force: bool) -> None:
        with self._changing(f"naming {naming.device}", naming.emitter) as model:
            _enrolled(model, [naming], force=force)[0].save(self.path)

    def replace(self, naming: Naming) -> None:
        """Let an emitter take the place of the device of its name."""
        with self._changing(f"replacing {naming.device}", naming.emitter) as model:
            rest = model and without(model, naming.device)
            _enrolled(rest, [naming], force=True)[0].save(self.path)

    def forget(self, device: str) -> None:
        with self._changing(f"forgetting {device}") as model:
            if model and model.devices == [device] and self._may_be_absent:
                self._remove()
            elif model:
                model.forget(device)
                model.save(self.path)

    @property
    def last_change(self) -> str | None:
        """What :meth:`undo` would take back, unless the model has been changed in another way."""
        with suppress(OSError, ValueError, KeyError), self._undo.open("rb") as file:
            note = json.loads(file.readline())
            if note["sha256"] == self._digest() and (note["existed"] or self._may_be_absent):
                return str(note["change"])
        return None

    def undo(self, change: str) -> str:
        """Gives the emitter that the change enrolled, and whom it claimed to be: EMITTER=DEVICE."""
        with locked(self.path):
            if self.last_change != change:
                raise RfprintError(
                    f"the model has changed since {change}, so that cannot be undone"
                )
            note, _, earlier = self._undo.read_bytes().partition(b"\n")
            if earlier:
                with replacing(self.path, MODEL) as scratch:
                    scratch.write_bytes(earlier)
            else:
                self._remove()
            self._undo.unlink()
        return "=".join(json.loads(note)["emitter"])

    @contextmanager
    def _changing(self, change: str, emitter: Facts | None = None) -> Iterator[Model | None]:
        with locked(self.path):
            absent = self._may_be_absent and not (self._file.has_devices or self.path.exists())
            model = None if absent else Model.load(self.path, method=self._file.method)
            earlier = self._content()
            with replacing(self._undo) as scratch:
                scratch.write_bytes(earlier)  # so that a full disk refuses the change beforehand
                yield model
                note = {"change": change, "sha256": self._digest(), "existed": bool(earlier)}
                note["emitter"] = [emitter["name"], emitter["claims"]] if emitter else []
                scratch.write_bytes(json.dumps(note).encode() + b"\n" + earlier)

    def _remove(self) -> None:
        self._file.expect_removal()
        self.path.resolve().unlink()

    def _content(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    def _digest(self) -> str:
        return hashlib.sha256(self._content()).hexdigest()
