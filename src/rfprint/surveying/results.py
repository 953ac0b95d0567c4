"""What a survey found, and turning it into labelled bursts."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rfprint import io
from rfprint.bursts import Bursts
from rfprint.dataset import assign_sessions
from rfprint.dataset.loading import require_burst_suffix
from rfprint.emitters import Emitter
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError, require_choice
from rfprint.support.files import PathLike
from rfprint.support.json_values import json_value
from rfprint.surveying.spool import Spool

_UNSURE, _UNNAMED = "unsure", "unnamed"  # what `drop` takes besides names


@dataclass(frozen=True, eq=False)
class Survey:
    """The emitters, in the order in which they were first heard."""

    emitters: tuple[Emitter, ...]
    _spool: Spool = field(repr=False)

    @property
    def columns(self) -> Bursts:
        """Every burst that was heard, without its samples."""
        return self._spool.columns

    @property
    def findings(self) -> list[dict[str, Any]]:
        """Each radio behind several addresses, and each address with several radios behind it."""
        found, bearers = [], defaultdict(list)
        for each in self.emitters:
            for sender in each.senders:
                bearers[sender].append(each)
            if len(each.senders) > 1:
                verb = "is" if each.sure else "seems to be"
                message = f"One radio, {each.name}, {verb} behind {', '.join(each.senders)}."
                found.append(("several_addresses", message, [each.name], list(each.senders)))
        for sender, all_of_them in bearers.items():
            # An unsure emitter may be a fragment, or another type of message.
            if len(names := [each.name for each in all_of_them if each.sure]) > 1:
                message = f"{len(names)} radios are behind {sender}: {', '.join(names)}."
                found.append(("several_radios", message, names, [sender]))
        keys = "kind", "message", "emitters", "senders"
        return [dict(zip(keys, each, strict=True)) for each in found]

    def bursts(
        self, *, names: Mapping[str, str] | None = None, drop: Collection[str] = ()
    ) -> Bursts:
        """The bursts with their emitters as devices, for ``train`` and ``enroll``.

        ``names`` renames emitters, and those given one name are merged. ``drop`` leaves some out:
        by name, all that are ``unsure``, or all that ``names`` leaves ``unnamed``.
        """
        rows, labelled = self._labelled(names or {}, drop)
        return self._spool.read(rows).replace(device=labelled.device, session=labelled.session)

    def write(
        self, path: PathLike, *, names: Mapping[str, str] | None = None, drop: Collection[str] = ()
    ) -> Bursts:
        """Write :meth:`bursts` to a burst file in bounded memory, and return their columns."""
        require_burst_suffix(path)
        rows, labelled = self._labelled(names or {}, drop)

        def part(batch: Array) -> Bursts:
            own = labelled[np.searchsorted(rows, batch)]
            return self._spool.read(batch).replace(device=own.device, session=own.session)

        io.write_bursts(map(part, self._spool.batches(rows)), path)
        return labelled

    def to_dict(self) -> dict[str, Any]:
        """The object that ``--json`` prints."""
        found, emitters = self.columns, []
        for each in self.emitters:
            facts = {key.name: getattr(each, key.name) for key in dataclasses.fields(each)}
            rows = facts.pop("rows")
            places = found.file[rows], found.position[rows].tolist(), found.length[rows].tolist()
            members = [
                {"file": file, "start": start, "length": length}
                for file, start, length in zip(*places, strict=True)
            ]
            emitters.append(facts | {"sure": each.sure, "bursts": len(rows), "members": members})
        whole = {"signal": found.signal if len(found) else None, "bursts": len(found)}
        result: dict[str, Any] = json_value(
            whole | {"emitters": emitters, "findings": self.findings}
        )
        return result

    def _labelled(self, names: Mapping[str, str], drop: Collection[str]) -> tuple[Array, Bursts]:
        known = [each.name for each in self.emitters]
        for name in (*names, *set(drop) - {_UNSURE, _UNNAMED}):
            require_choice("emitter", name, known)
        device = np.full(len(self.columns), "", object)
        for each in self.emitters:
            classes = {_UNNAMED, *([] if each.sure else [_UNSURE])}
            if each.name not in drop and (each.name in names or classes.isdisjoint(drop)):
                device[each.rows] = names.get(each.name, each.name)
        rows = np.flatnonzero(device != "")
        if not len(rows):
            raise RfprintError("no emitter is left to label; listen for longer, or drop fewer")
        return rows, assign_sessions(self.columns.replace(device=device)[rows])
