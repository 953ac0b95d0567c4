"""Alarms about radios that claim no enrolled device: strangers, and announcers of our network."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence

from rfprint.live.alarms.crystal import Crystal
from rfprint.live.alarms.evidence import BLATANT_P_VALUE, LEAST_TRANSMISSIONS, Heard, Transmission
from rfprint.live.alarms.likeness import Likeness
from rfprint.live.alarms.presence import Presence
from rfprint.live.alarms.standing import Alarms
from rfprint.model import Model
from rfprint.support.events import Event


class UnknownEmitters:
    """Gives each one alarm, and folds its later transmissions into that."""

    def __init__(self, model: Model, crystal: Crystal, presence: Presence, alarms: Alarms) -> None:
        self.newcomers: set[str] = set()  # devices that were enrolled since they were last heard
        self._model, self._crystal, self._presence, self._alarms = model, crystal, presence, alarms
        self._glimpses: deque[tuple[Heard, Likeness]] = deque(maxlen=64)
        self._announcing: dict[str, list[Heard]] = {}

    def take(self, model: Model, *, keep: bool) -> None:
        """Go on with another model, and ``keep`` what was measured for the earlier one."""
        self._model = model
        if not keep:
            self._glimpses.clear()
            self._announcing.clear()

    def welcome(self, transmission: Transmission) -> Iterator[Event]:
        """A stranger that has been enrolled is one no longer."""
        heard, strangers = transmission.typical, self._presence.census.strangers
        if self.newcomers and not heard.suspect and heard.verdict.best in self.newcomers:
            self.newcomers.remove(device := heard.verdict.best)
            likeness = Likeness.of(transmission.repeats, self._model.roster)
            name = self._presence.stranger_like(likeness) or ""
            if strangers.pop(name, None) and (
                alarm := self._alarms.standing.get(("unknown", name))
            ):
                yield self._alarms.clear(alarm, f"{name} is now enrolled as {device}.")

    def foreign(self, likeness: Likeness, transmission: Transmission) -> list[Event]:
        """A lone burst of no enrolled kind may be a collision or a spark. Two alike are a radio."""
        heard, count = list(transmission.repeats), 1
        if len(heard) == 1:
            glimpses = ((at, each) for at, (_, each) in enumerate(self._glimpses))
            if (earlier := likeness.nearest(glimpses, self._model.roster)) is None:
                self._glimpses.append((heard[0], likeness))
                return []
            heard, count = [self._glimpses[earlier][0], *heard], 2
            del self._glimpses[earlier]
        return self.stranger(None, likeness, heard, count)

    def stranger(
        self, name: str | None, likeness: Likeness, heard: Sequence[Heard], transmissions: int
    ) -> list[Event]:
        """Bursts that are a stranger's, which is new where it has no ``name``."""
        if name in self._presence.census.neighbours:
            return []
        name = self._presence.note_stranger(name, likeness, list(heard))
        if alarm := self._alarms.standing.get(("unknown", name)):
            alarm.fold(heard[-1])
        if alarm or self._presence.census.learning or name in self._presence.census.ignored:
            return []
        pooled = self._crystal.together(heard, None)
        events = self._alarms.sound("unknown", name, heard, pooled, transmissions=transmissions)
        standing = self._alarms.standing
        # An alarm never outlives its stranger, which could then be neither known again nor ignored.
        for gone in self._presence.forget_strangers(
            [n for kind, n in standing if kind == "unknown"]
        ):
            if alarm := standing.get(("unknown", gone)):
                events.append(self._alarms.clear(alarm, f"{gone} is forgotten, to make room."))
        return events

    def announced(self, heard: Heard, ssid: str) -> list[Event]:
        """An access point may take up a further address, so one that proves itself is let be."""
        sender = heard.verdict.sender or ""
        if sender in self._presence.census.ignored:
            return []
        latest = self._announcing[sender] = [*self._announcing.pop(sender, ())[-15:], heard]
        if len(self._announcing) > 64:
            del self._announcing[next(iter(self._announcing))]
        owners = self._model.ssids[ssid]
        owner = heard.verdict.best if heard.verdict.best in owners else owners[0]
        pooled = self._crystal.together(latest, owner)
        if pooled.verdict == "match":
            return []
        if alarm := self._alarms.standing.get(("ssid", ssid)):
            alarm.fold(heard)
            return []
        if len(latest) < LEAST_TRANSMISSIONS and pooled.p_value >= BLATANT_P_VALUE:
            return []
        reason = None if heard.ssid == ssid else f"it spells the name {heard.ssid!a}"
        return self._alarms.sound(
            "ssid", ssid, latest, pooled, transmissions=len(latest), reason=reason
        )
