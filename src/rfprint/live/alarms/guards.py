"""What each device's own past says of a transmission: a replay, off its schedule, or a step."""

from __future__ import annotations

import math
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from rfprint.live.alarms.bits import bears, says_something
from rfprint.live.alarms.crystal import Crystal
from rfprint.live.alarms.evidence import (
    BLATANT_P_VALUE,
    Budget,
    Heard,
    Traffic,
    Transmission,
    basis,
)
from rfprint.live.alarms.presence import Presence
from rfprint.live.alarms.reference import Reference
from rfprint.live.alarms.replays import Original, Past
from rfprint.live.alarms.schedule import Schedule
from rfprint.live.alarms.standing import Alarms
from rfprint.live.alarms.wording import what_was_seen
from rfprint.model import Model
from rfprint.scoring.crystal import LEAST_DEVICES
from rfprint.scoring.digests import NO_DIGESTS
from rfprint.signals import family
from rfprint.support.arrays import Array
from rfprint.support.events import Event, health, notice
from rfprint.support.units import format_duration

_READ_REPEATS = 3  # whose bits stand for a transmission's
_SAME_CARRIER_HZ = 3e3  # a resonator moves by less from one transmission to the next
_MOST_FORMS = 8  # of message, for each device
_FRAME_INTERVAL_S = 0.1  # of a flood of frames, a reference takes one in so long
_REMEMBERED_REPLAYS = 256
_BRIEF_S, _SUSPECT_INTERVAL_S = 5.0, 600.0
_SUSPECTS_A_DAY = 0.2  # of each device, that are only its own noise


@dataclass
class Guard:
    """One device's past."""

    past: Past
    schedule: Schedule
    enrolment: str  # what its references were gathered under
    references: dict[str, Reference] = field(default_factory=dict)  # by kind, mode and length
    traffic: Traffic = field(default_factory=Traffic)
    changes: int = 0  # so that what has not changed is not stored again
    suspect: tuple[Heard, str] | None = None  # with its reason, until it is an alarm or a notice
    told_s: float = -math.inf
    carrier_hz: float = math.nan  # of the latest transmission that was taken for it


class Guards:
    def __init__(
        self, model: Model, crystal: Crystal, presence: Presence, alarms: Alarms, budget: Budget
    ) -> None:
        self.of: dict[str, Guard] = {}
        self._crystal, self._presence, self._alarms, self._budget = (
            crystal,
            presence,
            alarms,
            budget,
        )
        self.replays: deque[int] = deque(maxlen=_REMEMBERED_REPLAYS)  # the transmissions' numbers
        self._repeats = family(model.front_end.signal).repeats
        self.take(model)

    def take(self, model: Model) -> None:
        """A device that is enrolled anew is what its owner says, so its references start again."""
        self._model, earlier, self.of = model, self.of, {}
        for device in model.devices:
            digests = model.digests.get(device, NO_DIGESTS)
            schedule = Schedule(digests["gap_s"][np.isfinite(digests["gap_s"])].tolist())
            guard = self.of[device] = Guard(Past(digests), schedule, _enrolment(model, device))
            if old := earlier.get(device):
                guard.past.resume(old.past.heard, old.past.forgotten)
                guard.traffic, guard.suspect, guard.changes = (
                    old.traffic,
                    old.suspect,
                    old.changes + 1,
                )
                if old.enrolment == guard.enrolment:
                    guard.schedule, guard.references = old.schedule, old.references

    @property
    def periods_s(self) -> dict[str, float]:
        """Of the devices that a clock sends."""
        schedules = ((name, guard.schedule) for name, guard in self.of.items())
        return {name: each.period_s or 0.0 for name, each in schedules if each.is_timed}

    def reference(self, device: str, form: str) -> Reference | None:
        references, scorer = (
            self.of[device].references,
            self._model.roster.kinds.get(form.split("\n")[0]),
        )
        if form not in references and scorer and device in scorer.profiles.devices:
            if len(references) == _MOST_FORMS:
                del references[
                    min(
                        references, key=lambda each: (references[each].ready, references[each].at_s)
                    )
                ]
            references[form] = Reference(scorer, device)
        return references.get(form)

    def claimed_by_bits(
        self, digests: Array, best: str, *, decoded: bool = False, loose: bool = False
    ) -> str:
        """The device whose bits most of a transmission's repeats bear.

        A ``decoded`` id that is not ``loose`` rules out the devices with another, but says nothing
        of one that was enrolled with none.
        """
        others = set(filter(self._presence.has_id, self.of)) if decoded and not loose else set()
        telling = list(islice(filter(says_something, digests), _READ_REPEATS))
        votes = Counter(
            device
            for each in telling
            for device, own in self.of.items()
            if device not in others and own.past.is_claimed_by(each, decoded=decoded and loose)
        )
        bearers = [device for device, count in votes.items() if 2 * count >= len(telling)]
        return best if best in bearers else bearers[0] if len(bearers) == 1 else ""

    def replayed(self, transmission: Transmission, digests: Array) -> Original | None:
        """Fills the digests' novelty, for :meth:`add`."""
        heard = transmission.typical
        guard = self.of[heard.device or heard.verdict.best]
        guard.traffic.add(heard.at_s)
        chance = self._budget.each / len(self.of) / guard.traffic.daily / max(len(digests), 1)
        return guard.past.original_of(digests, chance) if len(digests) else None

    def sound_replay(self, transmission: Transmission, original: Original) -> list[Event]:
        heard, where = transmission.typical, "at enrolment" if original.enrolled else "earlier"
        if math.isfinite(original.time_s):
            where = time.strftime("on %Y-%m-%d at %H:%M:%S", time.localtime(original.time_s))
        reason = f"its carrier's phase repeats, pulse for pulse, a transmission heard {where}"
        device = heard.device or heard.verdict.best
        self.replays.extend({each.verdict.transmission for each in transmission.repeats})
        return self._sound(
            "replay", device, transmission.repeats, reason, 1, original_time_s=original.time_s
        )

    def add(self, transmission: Transmission, digests: Array, *, new: bool) -> list[Event]:
        """Test a transmission that is no replay, and learn from it if it is ``new``."""
        heard = transmission.typical
        if not (device := self._presence.device_of(heard)):
            return []
        guard, events = self.of[device], []
        guard.changes += 1
        if own := self._is_own(guard, heard, digests):
            if heard.word != "poor":
                events += self._stepped(device, transmission, int(digests["size"].max(initial=0)))
            if self._repeats and heard.word != "mismatch":
                events += self._off_schedule(device, transmission, digests)
        if new and len(digests) and heard.word not in ("mismatch", "poor"):
            digests["own"] = own and not self._alarms.against(device)
            guard.past.add(digests)
        return events

    def advance(self, now_s: float) -> Iterator[Event]:
        """Tell of each mismatch that has stayed too brief for an alarm."""
        for device, guard in self.of.items():
            if guard.suspect and now_s - guard.suspect[0].at_s > _BRIEF_S:
                (heard, reason), guard.suspect = guard.suspect, None
                # The receiver's crystal may have been found to have moved since.
                fits = (
                    heard.word == "mismatch"
                    and self._crystal.together([heard], device).verdict != "mismatch"
                )
                if fits or self._alarms.against(device):
                    continue
                level_db = self._presence.note_suspect(device, heard, reason)
                if heard.at_s - guard.told_s > _SUSPECT_INTERVAL_S:
                    guard.told_s = heard.at_s
                    message = f"A transmission claimed to be {device}, and did not fit: {reason}."
                    where = {"stream_s": heard.verdict.start_s, "level_db": level_db}
                    yield notice("suspect", message, device=device, reason=reason, **where)

    def _is_own(self, guard: Guard, heard: Heard, digests: Array) -> bool:
        """Whether it is meant for the device. One that merely fits may be a neighbour's twin."""
        before_hz, guard.carrier_hz = guard.carrier_hz, heard.verdict.carrier_hz
        if (heard.device and not heard.by_bits) or heard.word in ("known", "mismatch"):
            return True
        follows = not abs(guard.carrier_hz - before_hz) > _SAME_CARRIER_HZ
        return follows or any(bears(each, guard.past.forms) for each in digests[:_READ_REPEATS])

    def _stepped(self, device: str, transmission: Transmission, size: int) -> list[Event]:
        guard, heard = self.of[device], transmission.typical
        # A collision gives a lone frame any p-value, and a sensor's repeats outvote one.
        rare = _SUSPECTS_A_DAY / guard.traffic.daily if self._repeats else BLATANT_P_VALUE**2
        rare *= transmission.alone
        if heard.word == "mismatch" and heard.verdict.p_value < rare:
            guard.suspect = guard.suspect or (
                heard,
                what_was_seen(self._model, device, heard, heard.verdict.reason),
            )
        # A burst that has lost a pulse or two is still of its type.
        forms = (f"{heard.kind}\n{heard.mode}\n{size + lost}" for lost in (0, 1, -1, 2, -2))
        reference = self.reference(
            device,
            next(
                (f for f in forms if f in guard.references), f"{heard.kind}\n{heard.mode}\n{size}"
            ),
        )
        if reference is None or (
            reference.ready
            and not self._repeats
            and heard.at_s - reference.at_s < _FRAME_INTERVAL_S
        ):
            return []
        if not (step := reference.add(transmission, self._crystal.ppm or 0.0)):
            return []
        if step.p_value < rare:
            guard.suspect = guard.suspect or (heard, step.reason)
        lasting = reference.lasting()
        if not lasting or lasting.p_value >= self._budget.of_a_sitting(len(self.of)):
            return []
        if stepped := self._common_mode(lasting.heard[0].at_s):
            message = f"{len(stepped)} devices have changed together: check the receiver."
            return [health("receiver", message, ppm=self._crystal.ppm, devices=stepped)]
        return self._sound("mismatch", device, lasting.heard, lasting.reason, len(lasting.heard))

    def _common_mode(self, since_s: float) -> list[str]:
        """The devices that have stepped, if most have. Their references then start again."""
        recognised = self._presence.census.devices
        stepping = {
            name: any(each.stepping for each in guard.references.values())
            for name, guard in self.of.items()
            if any(each.ready for each in guard.references.values())
            and name in recognised
            and recognised[name].at_s >= since_s
        }
        stepped = sorted(name for name, steps in stepping.items() if steps)
        if len(stepped) < max(LEAST_DEVICES, 0.75 * len(stepping)):
            return []
        for guard in self.of.values():
            guard.references.clear()
        return stepped

    def _off_schedule(self, device: str, transmission: Transmission, digests: Array) -> list[Event]:
        last = transmission.repeats[-1]
        schedule, symbols = self.of[device].schedule, digests["symbols"][:1].tobytes()
        timed = transmission.typical._replace(at_s=transmission.at_s)
        end_s, budget = last.at_s + last.duration_s, self._budget.each / len(self.of)
        if not (extras := schedule.add(timed, end_s, symbols, budget)):
            return []
        reason = (
            f"it still sends every {format_duration(schedule.period_s or 0)}, but "
            f"{len(extras)} more transmissions came in between"
        )
        return self._sound("schedule", device, extras, reason, len(extras))

    def _sound(
        self,
        kind: str,
        device: str,
        culprits: Sequence[Heard],
        reason: str,
        count: int,
        **more: float,
    ) -> list[Event]:
        sound = [each for each in culprits if each.word != "poor"]
        pooled = self._crystal.together(sound, device) if sound else culprits[-1].verdict
        return self._alarms.sound(
            kind, device, culprits, pooled, transmissions=count, reason=reason, **more
        )


def _enrolment(model: Model, device: str) -> str:
    """What changes when a device is trained again, or gains or loses a session."""
    own = (
        (each, each.enrolment.session[each.enrolment.device == device])
        for each in model.roster.kinds.values()
    )
    columns = len(model.roster.features)
    return " ".join(
        f"{basis(scorer)}:{len(names)}:{columns}" for scorer, names in own if len(names)
    )
