"""Deciding when transmissions that do not fit amount to an alarm.

Two things make a real device misfit. Noise is new in each transmission, so a running test wears
it down. Drift is shared by a whole sitting, so only a pooled verdict can rule it out. Each gets
half of the budget of false alarms, and an alarm needs both.
"""

from __future__ import annotations

import math
from collections import OrderedDict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rfprint.bursts import Bursts
from rfprint.live.evidence import LEAST_TRANSMISSIONS, Heard, Track, as_bursts
from rfprint.model import Model, Verdict
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError
from rfprint.support.events import Event, health

DAY_S = 86_400.0
CLEAR_AFTER_S = 600.0

_SITTINGS_PER_DAY = 24  # how often drift is taken to be drawn anew
_NEIGHBOURS, _KEPT_OF_NEIGHBOUR = 32, 6
_MOSTLY = 0.75
_WAIT_FOR_OTHERS = 8  # transmissions, before a sender is blamed for what may be the receiver


class _Key(NamedTuple):
    device: str
    addressed: bool  # else `device` is only the likeliest


@dataclass
class Alarm:
    """An alarm that stands. Further evidence is folded into it."""

    event: Event
    bursts: Bursts  # those that raised it
    last_s: float
    transmissions: int


class Alarms:
    """Takes transmissions in order of time, and returns the events that they cause."""

    def __init__(self, model: Model, *, false_alarms_per_day: float) -> None:
        if not 0 < false_alarms_per_day < math.inf:
            raise RfprintError(
                f"{false_alarms_per_day} false alarms a day is no budget; give a rate above 0"
            )
        self.standing: dict[str | None, Alarm] = {}  # by claimed device; None for a stranger
        self._model, self._share = model, false_alarms_per_day / 2
        self._tracks: dict[_Key, Track] = {}
        self._neighbours: OrderedDict[str, deque[Heard]] = OrderedDict()
        self._times_s: deque[float] = deque(maxlen=256)
        self._count = 0
        self._receiver_blamed_s: float | None = None

    def add(self, heard: Heard) -> list[Event]:
        verdict = heard.verdict
        if verdict.verdict == "unclaimed" and verdict.sender:
            self._note_neighbour(verdict.sender, heard)
            return []
        key = _Key(verdict.claimed or verdict.best, bool(verdict.claimed))
        if (track := self._tracks.get(key)) is None:
            track = self._tracks[key] = Track()
        self._times_s.append(heard.stream_s)
        self._count += 1
        if not track.add(heard, threshold=self._threshold()):
            return []
        if alarm := self.standing.get(verdict.claimed):
            alarm.last_s, alarm.transmissions = heard.stream_s, alarm.transmissions + 1
            return []
        return self._examine(key, track) if track.due() else []

    def advance(self, stream_s: float) -> list[Event]:
        """Clear the alarms for which nothing new has been heard in a long while."""
        events = []
        for device, alarm in list(self.standing.items()):
            if stream_s - alarm.last_s > CLEAR_AFTER_S:
                del self.standing[device]
                self._tracks = {
                    key: track
                    for key, track in self._tracks.items()
                    if (key.device if key.addressed else None) != device
                }
                who = f"The radio posing as {device}" if device else "The unknown sender"
                details = {"device": device, "transmissions": alarm.transmissions}
                events.append(Event("cleared", alarm.event.kind, f"{who} has gone.", details))
        if stream_s - (self._receiver_blamed_s or math.inf) > CLEAR_AFTER_S:
            self._receiver_blamed_s = None
        return events

    def _threshold(self) -> float:
        """Nats that the real devices' noise reaches only as often as the budget allows."""
        span_s = max(self._times_s[-1] - self._times_s[0], 1.0)
        daily = len(self._times_s) * DAY_S / span_s
        # A few seconds say little of a day, so at first the budget is spread over what has come.
        so_far = self._count * (1 + math.log(self._count)) ** 2 / 2
        return max(math.log(min(daily, so_far) / self._share), 5.0)

    def _examine(self, key: _Key, track: Track) -> list[Event]:
        recent = list(track.recent)
        pools = self._pooled(recent, key.device if key.addressed else None)
        pools = [pool for pool in pools if pool.bursts >= LEAST_TRANSMISSIONS]
        worst = min(pools, key=lambda pool: pool.p_value, default=None)
        heard_devices = len({each.device for each in self._tracks})
        limit = self._share / (_SITTINGS_PER_DAY * heard_devices)
        # Drift cannot explain two fingerprints at once, so then a plain mismatch is enough.
        if key.addressed and any(pool.verdict in ("match", "unproven") for pool in pools):
            limit = max(limit, self._model.false_rejection_rate)
        if worst is None or worst.verdict == "poor" or worst.p_value >= limit:
            track.acquittals += 1
            return []
        culprits = [recent[index] for index in worst.members]
        neighbours = () if key.addressed else self._neighbours.values()
        # A neighbour's acknowledgements and damaged frames bear no address either.
        if any(self._one_radio(culprits, own) for own in neighbours):
            track.acquittals += 8
            return []
        shifted = self._shifted_too(key, track, culprits)
        if shifted is None:
            return []
        if shifted:
            track.acquittals += 8
            return self._blame_receiver([key.device, *shifted], recent[-1].stream_s)
        return [self._raise(key, worst, culprits, recent[-1].stream_s)]

    def _shifted_too(self, key: _Key, track: Track, culprits: list[Heard]) -> list[str] | None:
        """The other devices, if they all moved with this one. None while it is too soon to say."""
        onset_s, now_s = culprits[0].stream_s, track.recent[-1].stream_s
        if not _mostly_suspect(track.after(onset_s)):
            return []
        direction = _deviation(culprits)
        shifted, steady, silent = set(), set(), set()
        for other, its in self._tracks.items():
            if other.device == key.device or now_s - its.recent[-1].stream_s > CLEAR_AFTER_S:
                continue
            since = its.after(onset_s)[-_WAIT_FOR_OTHERS:]
            if not since:
                silent.add(other.device)
            elif not _mostly_suspect(since) or _deviation(since) @ direction <= 0:
                steady.add(other.device)
            elif other.addressed or not self._one_radio(culprits, since):
                shifted.add(other.device)
        if len(steady - shifted) > (1 - _MOSTLY) * len(shifted | steady | silent):
            return []
        if len(shifted) >= _MOSTLY * len(shifted | steady | silent):
            return sorted(shifted)
        return None if len(culprits) < _WAIT_FOR_OTHERS else []

    def _blame_receiver(self, devices: list[str], stream_s: float) -> list[Event]:
        known, self._receiver_blamed_s = self._receiver_blamed_s is not None, stream_s
        message = (
            f"{len(devices)} devices have shifted together, so the receiver has probably changed: "
            "check its gain, tuning and temperature, or enrol this session."
        )
        return [] if known else [health("receiver", message, devices=sorted(devices))]

    def _raise(self, key: _Key, pooled: Verdict, culprits: list[Heard], stream_s: float) -> Event:
        device = key.device if key.addressed else None
        what = f"Another radio is posing as {device}" if device else "An unknown sender is on air"
        against = "" if device else f" (nearest: {pooled.best})"
        details = {
            "device": device,
            "sender": pooled.sender,
            "best": pooled.best,
            "transmissions": len(culprits),
            "first_start": pooled.start,
            "start": culprits[-1].verdict.start,
            "stream_s": stream_s,
            "score": pooled.score,
            "p_value": pooled.p_value,
            "reason": pooled.reason,
        }
        message = f"{what}{against}{f': {pooled.reason}' if pooled.reason else ''}."
        event = Event("alarm", "mismatch" if device else "unknown", message, details)
        bursts = as_bursts(culprits, self._model.front_end)
        self.standing[device] = Alarm(event, bursts, stream_s, len(culprits))
        return event

    def _pooled(self, heard: Sequence[Heard], claim: str | None) -> list[Verdict]:
        """One verdict for each radio that these bursts seem to come from."""
        bursts = as_bursts(heard, self._model.front_end)
        bursts = bursts.replace(sender=bursts.sender[-1])
        if claim is None:
            return self._model.identify(bursts, pool=len(heard))
        return self._model.verify(bursts, claim=claim, pool=len(heard))

    def _one_radio(self, these: Sequence[Heard], those: Sequence[Heard]) -> bool:
        largest = max(self._pooled([*these, *those], None), key=lambda pool: pool.bursts)
        own = int((largest.members < len(these)).sum())
        return 2 * own > len(these) and 2 * (largest.bursts - own) > len(those)

    def _note_neighbour(self, address: str, heard: Heard) -> None:
        self._neighbours.setdefault(address, deque(maxlen=_KEPT_OF_NEIGHBOUR)).append(heard)
        self._neighbours.move_to_end(address)
        if len(self._neighbours) > _NEIGHBOURS:
            self._neighbours.popitem(last=False)


def _mostly_suspect(heard: Sequence[Heard]) -> bool:
    return sum(each.suspect for each in heard) >= _MOSTLY * len(heard)


def _deviation(heard: Sequence[Heard]) -> Array:
    mean: Array = np.nan_to_num([each.verdict.deviations for each in heard]).mean(0)
    return mean
