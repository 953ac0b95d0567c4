"""Where the page's threads act for the owner, and wait until the watch shows the result."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator

from rfprint.live.learning.naming import ModelEditor, Naming, checked_name
from rfprint.live.state.database import Request, check_request
from rfprint.live.state.journal import Journal
from rfprint.live.state.overview import Facts, Overview, emitter_called
from rfprint.scoring.roster import Refusal
from rfprint.support.errors import RfprintError
from rfprint.support.files import PathLike
from rfprint.support.supervision import PATIENCE_S

ANSWERS = ("acknowledge", "ignore", "heed")
CHANGES = ("name", "replace", "forget", "undo")  # of the model

_REPEATS_S = 1.0  # from a transmission's start to its middling repeat


class Doubt(Exception):
    """Nothing was done. It is done if the owner, having read this, is sure."""


class Desk:
    """Only a change of the model needs the disk, so the rest works when that is full.

    Without an ``editor`` the model is not changed from here.
    """

    def __init__(
        self, journal: Journal, editor: ModelEditor | None, *, state: PathLike | None
    ) -> None:
        self.journal, self.editor, self.state = journal, editor, state
        self._asked: deque[tuple[Request, threading.Event]] = deque()
        self._done: list[threading.Event] = []

    def answer(self, action: str, name: str, *, sure: bool) -> None:
        check_request(self.journal.records, request := Request(action, name))
        if action == "ignore" and not sure:
            for emitter in self.journal.overview().emitters:
                if name in (emitter["name"], *emitter["aliases"]):
                    _require_harmless(emitter)
        self._ask(request)

    def change(self, action: str, name: str, device: str, *, sure: bool) -> None:
        """``name`` is that of an emitter to name, of a device, or of the change to undo."""
        assert self.editor
        overview = self.journal.overview()
        if action == "name":
            self._name(emitter_called(self.journal.records, name), checked_name(device), sure=sure)
        elif action == "undo":
            self._ask(Request("undone", self.editor.undo(name)))
            self._ask(Request("restored", name.partition(" ")[2]))
        elif name not in [each["name"] for each in overview.devices]:
            raise RfprintError(f"{name} is not enrolled")
        elif action == "forget":
            if not sure:
                raise Doubt(f"Once it is forgotten, {name} is no longer guarded.")
            self.editor.forget(name)
            self._ask(Request("undone", ""))
        else:
            if (emitter := impostor_of(overview, name)) is None:
                raise RfprintError(f"no burst of a radio that poses as {name} is kept")
            if not sure:
                raise Doubt(
                    f"The radio that raised the alarm will be trusted as {name} from now on, and "
                    "the old one no longer. Go on only if you have replaced it yourself."
                )
            self.editor.replace(self._naming(emitter, name))
            self._ask(Request("replaced", f"{emitter['name']}={name}"))

    def requests(self) -> Iterator[Request]:
        while self._asked:
            request, done = self._asked.popleft()
            self._done.append(done)
            yield request

    @property
    def is_waiting(self) -> bool:
        return bool(self._done)

    def confirm(self) -> None:
        while self._done:
            self._done.pop().set()

    def _name(self, emitter: Facts, device: str, *, sure: bool) -> None:
        assert self.editor
        if emitter["device"] == device and not emitter["listed"]:  # a second click
            return
        if not sure:
            _require_harmless(emitter)
            if ("enrolled", device) in self.journal.records:
                raise Doubt(
                    f"{device} is enrolled already. {emitter['name']} will count as it too."
                )
        try:
            self.editor.name(self._naming(emitter, device), force=sure)
        except Refusal as refusal:
            raise Doubt(f"There is a doubt: {refusal.objection}.") from None
        self._ask(Request("named", f"{emitter['name']}={device}"))

    def _naming(self, emitter: Facts, device: str) -> Naming:
        entry = self.journal.catalogue.entries.get(emitter["name"])
        return Naming(emitter, entry.kept if entry else (), device)

    def _ask(self, request: Request) -> None:
        """Returns once the next view will show the result."""
        self._asked.append((request, done := threading.Event()))
        done.wait(PATIENCE_S)


def impostor_of(overview: Overview, device: str) -> Facts | None:
    """The emitter behind a device's mismatch: the one that sent its latest evidence, if known."""
    times_s = [
        a["last_s"] for a in overview.alarms if (a["kind"], a["device"]) == ("mismatch", device)
    ]

    def sent_it(emitter: Facts) -> bool:
        return any(
            0 <= last_s - at_s < _REPEATS_S for last_s in times_s for at_s in emitter["times_s"]
        )

    posing = (e for e in overview.emitters if times_s and e["kept"] and e["posing_as"] == device)
    suspects = (each for each in posing if each["claims"] or sent_it(each))
    return max(
        suspects, key=lambda each: (sent_it(each), each["is_radio"], each["at_s"]), default=None
    )


def _require_harmless(emitter: Facts) -> None:
    if victim := emitter["posing_as"]:
        raise Doubt(f"{emitter['name']} is posing as {victim}, and may be an attacker's.")
