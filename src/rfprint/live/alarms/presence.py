"""Who is on the air, and the news of it that is no alarm."""

from __future__ import annotations

import math
import shlex
import statistics
from collections import OrderedDict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from rfprint.dataset.senders import has_loose_id
from rfprint.live.alarms.crystal import Crystal
from rfprint.live.alarms.evidence import DAY_S, FITS, Heard, Transmission
from rfprint.live.alarms.likeness import Likeness
from rfprint.model import Model
from rfprint.scoring.scorer import proof_log_ratio
from rfprint.signals import family
from rfprint.support.events import Event, notice
from rfprint.support.units import format_duration

_LISTED, _MOST_ALARMING = 256, 1024  # neighbours and strangers; strangers with their alarms
# An address has long gone unproven after so many transmissions over so long: if busy, if rare.
_LONG_UNPROVEN = ((20, 60.0), (5, 3600.0))
_UNPROVEN_AT_END, _POOL = 10, 32
_NEW_ID_TRANSMISSIONS = 3
_SUSPECTS, _LEVELS = 8, 16  # that are listed; over which a device's level is averaged
# Silence is measured against a device's usual gap. Several in a row are often lost to collisions.
_GAPS, _LEAST_GAPS, _MISSED, _SHORTEST_SILENCE_S = 32, 8, 10, 30.0
_PUNCTUAL = 0.2  # of that gap; only one in seven of a random talker's gaps lies so near it


@dataclass
class Sighting:
    """What has been heard of one device, address or stranger. Times are on the monitor's clock."""

    first_s: float
    at_s: float = 0.0
    time_s: float = 0.0  # Unix time of the latest burst
    bursts: int = 0
    snr_db: float = math.nan
    verdict: str = ""
    ssid: str = ""
    notices: dict[str, float] = field(default_factory=dict)  # those that stand, and since when
    # Of a device:
    gaps_s: list[float] = field(default_factory=list)
    spoke_s: float | None = None  # where the next gap begins
    proven_s: float | None = None
    id_s: float | None = None  # when its own id was last decoded
    usual_snr_db: float | None = None
    suspects: list[dict[str, Any]] = field(default_factory=list)  # the latest that posed as it
    # Of any other sender:
    likeness: Likeness | None = None
    resembles: str = ""  # the device that its latest transmissions were all proven to be
    streak: int = 0
    saved: str = ""  # the folder that holds its bursts

    def note(self, heard: Heard) -> None:
        verdict = heard.verdict
        self.at_s, self.snr_db = heard.at_s, verdict.snr_db
        self.verdict = self.verdict if heard.word == FITS else heard.word
        self.time_s = heard.time_s
        self.bursts += 1
        self.ssid = heard.ssid or self.ssid
        self.id_s = heard.at_s if heard.device and not heard.by_bits else self.id_s

    @property
    def period_s(self) -> float | None:
        """Its usual gap, if it speaks regularly."""
        if len(self.gaps_s) < _LEAST_GAPS:
            return None
        usual_s, long_s = statistics.median_low(self.gaps_s), sorted(self.gaps_s)[-2]
        punctual = sum(abs(gap_s / usual_s - 1) < _PUNCTUAL for gap_s in self.gaps_s)
        if 2 * punctual < len(self.gaps_s) or long_s > _MISSED / 2 * usual_s:
            return None
        return usual_s


@dataclass
class Census:
    """All that :class:`Presence` knows, which outlives a model and is stored."""

    devices: dict[str | None, Sighting] = field(default_factory=dict)  # None: nobody in particular
    neighbours: OrderedDict[str, Sighting] = field(default_factory=OrderedDict)  # by address
    strangers: OrderedDict[str, Sighting] = field(default_factory=OrderedDict)
    ignored: set[str] = field(default_factory=set)  # of either
    strangers_named: int = 0
    learning: bool = False  # a stranger is then news, and no alarm
    listening_since_s: float = 0.0  # nobody is missed for the time that the receiver was deaf


class Presence:
    def __init__(self, census: Census, model: Model, crystal: Crystal, model_name: str) -> None:
        self.census, self._model_name = census, model_name
        self.recognised: dict[str, Heard] = {}  # each device's latest burst that fitted, this run
        self.out_of_band: Collection[str] = ()
        self._crystal = crystal
        self._family = family(model.front_end.signal)
        self._unproven: dict[str, list[Heard]] = {}  # each address's latest since its last proof
        self._unproven_since: dict[str, tuple[float, int]] = {}
        self._audible_s: dict[str, float] = {}  # since when it is guarded, and within the band
        self._told_s: dict[str, float] = {}
        self.take(model, keep=False)

    def take(self, model: Model, *, keep: bool) -> None:
        """Go on with another model, and ``keep`` what was measured for the earlier one."""
        self._model, census = model, self.census
        for name in set(census.devices) - {None, *model.devices}:
            del census.devices[name]
            self.recognised.pop(name or "", None)
        self._audible_s = {n: s for n, s in self._audible_s.items() if n in model.devices}
        for name in [each for each in self._unproven if not (keep and each in model.devices)]:
            del self._unproven[name], self._unproven_since[name]
        for address in [each for each in census.neighbours if model.owner(each)]:
            del census.neighbours[address]

    def device_of(self, heard: Heard) -> str | None:
        """The device that it claims to be or, with no lasting address, that it fits."""
        verdict = heard.verdict
        if heard.device:
            return heard.device
        if verdict.sender and not has_loose_id(heard.message):
            return verdict.best if heard.word == "known" and self._rotates(heard) else None
        return verdict.best if heard.word in ("known", "unproven") else None

    def has_id(self, device: str) -> bool:
        """Whether a decoder's id for it is known: from its enrolment, or as its name."""
        seen = self.census.devices.get(device)
        return bool(seen and seen.id_s is not None) or device in self._model.senders.values()

    def note(self, heard: Heard) -> None:
        """Count one burst."""
        census, device, sender = self.census, self.device_of(heard), heard.verdict.sender
        if device is None and sender:
            seen = census.neighbours.pop(sender, None) or Sighting(heard.at_s)
            census.neighbours[sender] = seen
            self._trim(census.neighbours, census.ignored)
        elif not (seen := census.devices.get(device)):  # type: ignore[assignment]
            seen = census.devices[device] = Sighting(heard.at_s)
        seen.note(heard)
        if device and heard.word not in ("poor", "mismatch"):
            self.recognised[device] = heard

    def level_db(self, device: str, heard: Heard) -> float | None:
        """How much stronger a burst is than the device usually is, or was at enrolment."""
        seen, tables = self.census.devices.get(device), self._model.roster.kinds.values()
        enrolled_db = (e.snr_db[e.device == device] for e in (each.enrolment for each in tables))
        usual_db = (seen and seen.usual_snr_db) or statistics.median(chain(*enrolled_db))
        level_db = float(heard.verdict.snr_db - usual_db)
        return round(level_db, 1) if math.isfinite(level_db) else None

    def note_suspect(self, device: str, heard: Heard, reason: str) -> float | None:
        """List a transmission that posed as a device. Gives its level."""
        seen, level_db = self.census.devices[device], self.level_db(device, heard)
        suspect = {"time_s": heard.time_s, "reason": reason, "level_db": level_db}
        seen.suspects, seen.notices["suspect"] = (
            [*seen.suspects[1 - _SUSPECTS :], suspect],
            heard.at_s,
        )
        return level_db

    def hears_anyone(self, now_s: float) -> bool:
        """Whether some device has spoken as lately as its habits lead one to expect."""
        return any(
            now_s - heard.at_s
            < max(_MISSED * max(gaps_s, default=DAY_S / _MISSED), _SHORTEST_SILENCE_S)
            for name, heard in self.recognised.items()
            for gaps_s in [self.census.devices[name].gaps_s]
        )

    @property
    def expected(self) -> list[str]:
        """The devices that are known to speak regularly, or else all."""
        seen = self.census.devices.items()
        regular = [name for name, own in seen if name and own.period_s]
        return regular or self._model.devices

    def add(self, transmission: Transmission) -> Iterator[Event]:
        heard = transmission.typical
        if device := self.device_of(heard):
            if seen := self.census.devices.get(device):
                yield from self._spoke(device, seen, heard)
        elif not self._family.addressed and heard.word != "poor":  # noqa: SIM102
            if seen := self.census.neighbours.get(heard.verdict.sender or ""):
                likeness = Likeness.of(transmission.repeats, self._model.roster)
                seen.likeness = likeness.after(seen.likeness)
                yield from self._new_id(seen, heard)

    def advance(self, now_s: float, periods_s: Mapping[str, float]) -> Iterator[Event]:
        """``periods_s`` are known from enrolment on, so one that never spoke is missed too."""
        devices = self.census.devices
        self._audible_s |= dict.fromkeys(self.out_of_band, now_s)
        for name in periods_s.keys() - devices.keys():
            self._audible_s.setdefault(name, now_s)
        for device in dict.fromkeys(filter(None, [*devices, *periods_s])):
            audible_s = self._audible_s.get(device, 0.0)
            seen = devices.get(device) or Sighting(audible_s, at_s=audible_s)
            if now_s - seen.notices.get("suspect", now_s) > DAY_S / 24:
                del seen.notices["suspect"]
            quiet_s = now_s - max(seen.at_s, audible_s, self.census.listening_since_s)
            if quiet_s < _SHORTEST_SILENCE_S or "silent" in seen.notices:
                continue
            period_s = seen.period_s or periods_s.get(device)
            if period_s and quiet_s > _MISSED * period_s:
                seen.notices["silent"], devices[device] = now_s, seen
                message = (
                    f"{device} has not been heard for {format_duration(now_s - seen.at_s)}; "
                    f"it spoke at least every {format_duration(period_s)}."
                )
                yield notice("silent", message, device=device, period_s=period_s)

    def finish(self) -> Iterator[Event]:
        """At the end of a stream, however short, an address that proved nothing is named."""
        for device, (_, count) in list(self._unproven_since.items()):
            seen = self.census.devices[device]
            if count >= _UNPROVEN_AT_END and seen.proven_s is None:
                yield from self._never_proven(device, seen)

    def stranger_like(self, likeness: Likeness) -> str | None:
        """The stranger, or the neighbour whose address went unread, that it could be."""
        known = (self.census.neighbours | self.census.strangers).items()
        others = ((name, seen.likeness) for name, seen in known if seen.likeness)
        return likeness.nearest(others, self._model.roster)

    def note_stranger(self, name: str | None, likeness: Likeness, heard: list[Heard]) -> str:
        """Count bursts to a stranger, which is new where it has no ``name``."""
        census = self.census
        if name is None:
            census.strangers_named += 1
            name = f"stranger-{census.strangers_named}"
        seen = census.strangers.pop(name, None) or Sighting(heard[0].at_s)
        census.strangers[name], seen.likeness = seen, likeness.after(seen.likeness)
        for each in heard:
            seen.note(each)
        return name

    def forget_strangers(self, alarming: Collection[str]) -> list[str]:
        """Make room, and give the name that went. One that is ``alarming`` is the last to go."""
        strangers, ignored = self.census.strangers, self.census.ignored
        crowded = len(strangers.keys() - ignored) > _MOST_ALARMING
        return self._trim(strangers, ignored if crowded else {*ignored, *alarming})

    def _trim(self, senders: OrderedDict[str, Sighting], kept: set[str]) -> list[str]:
        if len(senders) <= _LISTED + len(kept):
            return []
        del senders[oldest := next(name for name in senders if name not in kept)]
        return [oldest]

    def _rotates(self, heard: Heard) -> bool:
        return self._family.rotates(heard.verdict.sender or "")

    def _spoke(self, device: str, seen: Sighting, heard: Heard) -> Iterator[Event]:
        if seen.notices and seen.notices.pop("silent", None) is not None:
            seen.spoke_s = None
            yield notice("back", f"{device} is heard again.", device=device)
        # The longer it has been known, the longer its bouts of traffic that count as one.
        bout_s = min(0.5 + (heard.at_s - seen.first_s) / 100, 30.0)
        if seen.spoke_s is None or seen.spoke_s < self.census.listening_since_s:
            seen.spoke_s = heard.at_s
        elif heard.at_s - seen.spoke_s > bout_s:
            seen.gaps_s = [*seen.gaps_s[1 - _GAPS :], heard.at_s - seen.spoke_s]
            seen.spoke_s = heard.at_s
        if (
            not heard.suspect
            and heard.word != "poor"
            and math.isfinite(snr_db := heard.verdict.snr_db)
        ):
            usual_db = seen.usual_snr_db or snr_db
            seen.usual_snr_db = usual_db + (snr_db - usual_db) / _LEVELS
        if heard.word in ("match", "known"):
            yield from self._proven(device, seen)
        elif heard.device and not heard.by_bits and heard.word != "mismatch":
            since_s, count = self._unproven_since.get(device, (heard.at_s, 0))
            self._unproven_since[device] = since_s, count + 1
            self._unproven[device] = [*self._unproven.get(device, ())[1 - _POOL :], heard]
            if any(count + 1 >= n and heard.at_s - since_s >= s for n, s in _LONG_UNPROVEN):
                yield from self._never_proven(device, seen)

    def _proven(self, device: str, seen: Sighting) -> Iterator[Event]:
        seen.proven_s = seen.at_s
        self._unproven_since.pop(device, None)
        self._unproven.pop(device, None)
        if seen.notices and seen.notices.pop("unproven", None) is not None:
            yield notice("proven", f"{device} is proven again.", device=device)

    def _never_proven(self, device: str, seen: Sighting) -> Iterator[Event]:
        (since_s, count), latest = self._unproven_since.pop(device), self._unproven.pop(device)
        verdict = latest[-1].verdict
        if sound := [each for each in latest if each.word != "poor"]:
            verdict = self._crystal.together(sound, device, in_doubt=self._crystal.in_doubt)
        proof = proof_log_ratio(self._model.false_acceptance_rate)
        if verdict.verdict == "match":
            yield from self._proven(device, seen)
        elif verdict.verdict == "unproven" and verdict.score >= proof:
            return  # only a copier would fit as well, as it always has: its protection says so
        # A twin of its neighbour is proven now and then, which is news once a day at most.
        elif "unproven" not in seen.notices and seen.at_s > self._told_s.get(device, -1):
            seen.notices["unproven"], self._told_s[device] = seen.at_s, seen.at_s + DAY_S
            message = (
                f"{count} transmissions in {format_duration(seen.at_s - since_s)} claim to be "
                f"{device}, and none has proven it: {verdict.reason}."
            )
            details = {"device": device, "transmissions": count, "reason": verdict.reason}
            yield notice("unproven", message, **details)

    def _new_id(self, seen: Sighting, heard: Heard) -> Iterator[Event]:
        """A sensor draws a new id with a new battery, and its old one is then never heard."""
        device, sender = heard.verdict.best, heard.verdict.sender or ""
        if heard.word != "unproven" or device != seen.resembles:
            same = heard.word == "known" and device == seen.resembles
            seen.streak = seen.streak + 1 if same else int(heard.word == "known")
            seen.resembles = device if heard.word == "known" else ""
        old = self.census.devices.get(device)
        old_s = old and old.bursts and (old.id_s if self.has_id(device) else old.at_s)
        if seen.streak < _NEW_ID_TRANSMISSIONS or (old_s or 0) > seen.first_s:
            return
        if "new_id" not in seen.notices and sender not in self.census.ignored:
            seen.notices["new_id"] = heard.at_s
            words = ["rfprint", "enroll", self._model_name, "--device", device, "--address", sender]
            message = (
                f"{sender} has the fingerprint of {device}, whose own id has not been heard since. "
                f"If its battery was changed, accept the new id with: {shlex.join(words)}"
            )
            yield notice("new_id", message, device=device, sender=sender, command=shlex.join(words))
