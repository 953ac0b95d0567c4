"""Deciding when transmissions that do not fit amount to an alarm.

Two things make a real device misfit. Noise is new in each transmission, so a running test wears
it down. Drift is shared by a whole sitting, so only a pooled verdict can rule it out. Each gets
a share of the budget of false alarms, and an alarm needs both, unless one transmission is so
blatant that neither could explain it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rfprint.live.alarms.common_mode import MOSTLY, common_shift, mostly_suspect
from rfprint.live.alarms.crystal import Crystal
from rfprint.live.alarms.evidence import (
    BLATANT_P_VALUE,
    LEAST_TRANSMISSIONS,
    Budget,
    Cusum,
    Heard,
    Traffic,
    Transmission,
    Who,
)
from rfprint.live.alarms.likeness import Likeness
from rfprint.live.alarms.presence import Presence
from rfprint.live.alarms.standing import CLEAR_AFTER_S, Alarms
from rfprint.live.alarms.tracking import Track, oscillators
from rfprint.live.alarms.unknown_emitters import UnknownEmitters
from rfprint.model import Model, Verdict
from rfprint.model.look_alikes import imitated
from rfprint.scoring.crystal import LEAST_DEVICES
from rfprint.signals import family
from rfprint.support.events import Event, health

_CLEAR_SNR_DB = 12.0  # below it, another sender can lie unseen under a burst that has no repeat
_FAR = 3.5  # standard deviations
# Before a sender is blamed for what may be the receiver, the other devices get a turn to speak:
# a moment if its hardware is blatantly wrong, and else a few of a sensor's periods.
_MOMENT_S, _PATIENCE_S, _PATIENCE = 0.25, 180.0, 8
_TRACK_NATS, _TRACK_INTERVAL_S = 10.0, 1.0
_CHANNEL_HZ = 1e6


class _Case(NamedTuple):
    """Bursts that seem to be one radio's, and not the device's."""

    culprits: Sequence[Heard]
    limit: float  # the p-value that they must stay under together
    blatant: bool = False  # they are the repeats of one transmission


class Impostors:
    """Takes transmissions that could be judged, in order, and gives the alarms that they cause."""

    def __init__(
        self,
        model: Model,
        crystal: Crystal,
        presence: Presence,
        alarms: Alarms,
        budget: Budget,
    ) -> None:
        self.tracks: dict[tuple[str, str, str, int], Track] = {}  # device, kind, mode, channel
        self.unknown = UnknownEmitters(model, crystal, presence, alarms)
        self._model, self._crystal, self._presence, self._alarms = model, crystal, presence, alarms
        self._budget, self._share = budget, budget.each
        self._addressed = family(model.front_end.signal).addressed
        self._evidence: dict[Who, Cusum] = {}
        self._waiting: dict[Who, _Case] = {}
        self._traffic = Traffic()
        self._reviewed_s = self._receiver_blamed_s = -math.inf

    def add(self, transmission: Transmission, *, new: bool) -> list[Event]:
        """Only a ``new`` one is tracked: a recording that starts again would seem a jump back."""
        events = [*self.unknown.welcome(transmission)]
        suspected, claimed = self._suspected(transmission), transmission.typical.device
        return events + (
            suspected or (self._follow(claimed, transmission) if claimed and new else [])
        )

    def _suspected(self, transmission: Transmission) -> list[Event]:
        heard = transmission.typical
        verdict = heard.verdict
        if claimed := heard.device:
            return self._weigh(Who(claimed, True), transmission)
        if verdict.sender and (ssid := imitated(heard.ssid, self._model.ssids)):
            return self.unknown.announced(heard, ssid)
        if verdict.sender or self._addressed:
            return []
        if verdict.verdict == "unknown":
            likeness = Likeness.of(transmission.repeats, self._model.roster)
            if name := self._presence.stranger_like(likeness):
                return self.unknown.stranger(name, likeness, transmission.repeats, 1)
            if heard.kind not in self._model.roster.kinds:
                return self.unknown.foreign(likeness, transmission)
        return self._weigh(Who(verdict.best, False), transmission)

    def advance(self, now_s: float) -> Iterator[Event]:
        """Decide the cases that have waited long enough, and clear the alarms that are over."""
        if self._waiting and now_s - self._reviewed_s >= _MOMENT_S:
            self._reviewed_s = now_s
            for who, case in list(self._waiting.items()):
                yield from self._decide(who, case, now_s)
        for alarm in [each for each in self._alarms.standing.values() if now_s > each.clears_s]:
            self._evidence.pop(Who(alarm.subject, True), None)
            self.tracks = {key: own for key, own in self.tracks.items() if key[0] != alarm.subject}
            yield self._alarms.clear(alarm)

    def finish(self) -> Iterator[Event]:
        """Nothing more will be heard, so nothing more is waited for."""
        for who, case in list(self._waiting.items()):
            yield from self._decide(who, case, self._traffic.times_s[-1], last=True)
        for (device, *_), track in self.tracks.items():
            yield from self._second_radio(device, track)

    def conclude(self) -> Iterator[Event]:
        """Raise the alarms that wait, since their evidence is about to lose its meaning."""
        waiting, self._waiting = self._waiting, {}
        for who, case in waiting.items():
            yield from self._raise(who, case, self._together(who, case.culprits))

    def take(self, model: Model, *, keep: bool) -> None:
        """Go on with another model, and ``keep`` what was measured for the earlier one."""
        self._model, tracks, self.tracks = model, self.tracks, {}
        self.unknown.take(model, keep=keep)
        for who, evidence in list(self._evidence.items()):
            if not keep:
                evidence.forget_measurements()
            if who.device not in model.devices:
                del self._evidence[who]
                self._waiting.pop(who, None)
        for key, old in tracks.items():
            if track := self.track(*key):
                track.restore(old.stored())

    def receiver_news(self) -> list[Event]:
        """Once the crystal has moved, what fitted before would misfit if it were judged again."""
        news = self._crystal.news()
        for evidence in self._evidence.values() if news else ():
            evidence.forget_fits()
        return news

    def track(self, device: str, kind: str, mode: str, channel: int) -> Track | None:
        """A device's track, where it is enrolled with that kind."""
        if (track := self.tracks.get((device, kind, mode, channel))) is None:
            scorer = self._model.roster.kinds.get(kind)
            if scorer and device in scorer.profiles.devices:
                track = self.tracks[device, kind, mode, channel] = Track(scorer, device)
        return track

    def _threshold(self) -> float:
        """Nats that the real devices' noise reaches only as often as the budget allows."""
        return max(math.log(self._traffic.daily / self._share), 5.0)

    def _weigh(self, who: Who, transmission: Transmission) -> list[Event]:
        heard = transmission.typical
        if (evidence := self._evidence.get(who)) is None:
            evidence = self._evidence[who] = Cusum()
        self._traffic.add(heard.at_s)
        mounted = evidence.add(heard, threshold=self._threshold())
        if not heard.suspect:
            return []
        # Each sender has its own part of the budget, or chatty ones would use up a key fob's.
        limit = min(BLATANT_P_VALUE, self._share / len(self._evidence) / evidence.traffic.daily)
        blatant = heard.verdict.p_value < limit and self._no_accident(who, transmission, limit)
        if not (mounted or blatant):
            return []
        if who.addressed and (alarm := self._alarms.against(who.device, "mismatch")):
            alarm.fold(heard)
            return []
        if not evidence.due() or (not mounted and who in self._waiting):
            return []
        case = self._case(who, evidence) if mounted else None
        if case is None and blatant:
            case = _Case(transmission.repeats, limit, blatant=True)
        if case is None:
            evidence.acquittals += 1
            return []
        return self._decide(who, case, heard.at_s)

    def _no_accident(self, who: Who, transmission: Transmission, limit: float) -> bool:
        """Collisions do not spoil repeats alike, and seldom leave a strong burst its form."""
        heard = transmission.typical
        if len(transmission.repeats) > 1:
            return transmission.alone
        scorer = self._model.roster.kinds.get(heard.kind)
        if not (who.addressed and transmission.alone and heard.verdict.snr_db >= _CLEAR_SNR_DB):
            return False
        if scorer is None:  # a whole packet of an enrolled protocol, from another oscillator?
            return bool(heard.packet and heard.packet.protocol)
        # One estimate can go astray by itself. An oscillator's, which spans the burst, does not.
        distances = np.nan_to_num(np.abs(heard.verdict.deviations))
        if (distances[oscillators(scorer)] > _FAR).any():
            return True
        if (distances > _FAR).sum() < 2:
            return False
        others = np.where(np.arange(len(distances)) == distances.argmax(), np.nan, heard.measured)
        return self._together(who, [heard._replace(measured=others)]).p_value < limit

    def _case(self, who: Who, evidence: Cusum) -> _Case | None:
        recent = list(evidence.recent)
        pools = self._crystal.pooled(recent, who.claim)
        pools = [pool for pool in pools if pool.bursts >= LEAST_TRANSMISSIONS]
        # The latest misfits made the evidence mount, so a few odd bursts before them are let be.
        latest = [at for at, each in enumerate(recent) if each.suspect][-LEAST_TRANSMISSIONS:]
        active = (pool for pool in pools if pool.members[-1] >= latest[0])
        worst = min(active, key=lambda pool: pool.p_value, default=None)
        heard_devices = len({each.device for each in self._evidence})
        limit = self._budget.of_a_sitting(heard_devices)
        # Drift cannot explain two fingerprints at once, so then a plain mismatch is enough.
        if worst and who.addressed and _fit_meanwhile(pools, worst, recent):
            limit = max(limit, self._model.false_rejection_rate)
        if worst is None or worst.verdict == "poor" or worst.p_value >= limit:
            return None
        return _Case([recent[index] for index in worst.members], limit)

    def _decide(self, who: Who, case: _Case, now_s: float, *, last: bool = False) -> list[Event]:
        """Raise the case's alarm, put it down to the receiver, or let it wait."""
        self._waiting.pop(who, None)
        evidence, onset_s = self._evidence.get(who), case.culprits[0].at_s
        pooled = self._together(who, case.culprits)
        if not evidence or pooled.p_value >= case.limit or pooled.verdict == "poor":
            return []
        if mostly_suspect(evidence.since(onset_s)):  # else the device itself shows no shift
            others = {
                other: its
                for other, its in self._evidence.items()
                if other.device != who.device and now_s - its.traffic.times_s[-1] <= CLEAR_AFTER_S
            }
            shifted, steady, silent = common_shift(case.culprits, others, self._crystal)
            everyone = len(shifted | steady | silent)
            if len(shifted) >= max(LEAST_DEVICES - 1, MOSTLY * everyone):
                evidence.acquittals += 8
                return self._blame_receiver([who.device, *shifted], onset_s, now_s)
            only_carrier = self._together(who, case.culprits, in_doubt=True).verdict == "unproven"
            doubted = only_carrier and self._crystal.in_doubt and len(steady) < LEAST_DEVICES - 1
            patience_s = _MOMENT_S if case.blatant and not only_carrier else _PATIENCE_S
            patient = now_s - onset_s < patience_s and (
                case.blatant or len(case.culprits) < _PATIENCE
            )
            could = len(shifted | silent) >= max(LEAST_DEVICES - 1, MOSTLY * everyone)
            if doubted or (could and patient and not last):
                self._waiting[who] = case
                return []
        return self._raise(who, case, pooled)

    def _raise(self, who: Who, case: _Case, pooled: Verdict) -> list[Event]:
        count = 1 if case.blatant else len(case.culprits)
        if who.addressed:
            return self._sound(who.device, case.culprits, pooled, count)
        del self._evidence[who]  # from now on it is known by its likeness
        likeness = Likeness.of(case.culprits, self._model.roster)
        name = self._presence.stranger_like(likeness)
        return self.unknown.stranger(name, likeness, case.culprits, count)

    def _blame_receiver(self, devices: list[str], onset_s: float, now_s: float) -> list[Event]:
        known, self._receiver_blamed_s = now_s - self._receiver_blamed_s < CLEAR_AFTER_S, now_s
        self._crystal.estimate(now_s=now_s, since_s=onset_s)
        message = (
            f"{len(devices)} devices have shifted together, so the receiver has probably changed: "
            "check its gain, tuning and temperature, or enrol this session."
        )
        event = health("receiver", message, ppm=self._crystal.ppm, devices=sorted(devices))
        return self.receiver_news() or ([] if known else [event])

    def _follow(self, device: str, transmission: Transmission) -> list[Event]:
        heard = transmission.typical
        carrier_hz = heard.verdict.carrier_hz
        channel = round(carrier_hz / _CHANNEL_HZ) if math.isfinite(carrier_hz) else 0
        if (track := self.track(device, heard.kind, heard.mode, channel)) is None:
            return []
        track.add(transmission)
        if heard.at_s - track.tested_s < _TRACK_INTERVAL_S:
            return []
        track.tested_s = heard.at_s
        return self._second_radio(device, track)

    def _second_radio(self, device: str, track: Track) -> list[Event]:
        evidence = self._evidence.get(Who(device, True))
        if not (evidence and (second := track.second())):
            return []
        if alarm := self._alarms.against(device):
            both = [each for each in evidence.recent if each.at_s <= second.both_s]
            if both and second.nats > _TRACK_NATS / 2:
                alarm.fold(both[-1])
            return []
        culprits = [each for each in evidence.recent if each.at_s in second.times_s]
        if not culprits or second.nats < max(self._threshold(), _TRACK_NATS):
            return []
        pooled = self._together(Who(device, True), culprits)
        return self._sound(device, culprits, pooled, len(culprits), second.reason)

    def _together(self, who: Who, heard: Sequence[Heard], *, in_doubt: bool = False) -> Verdict:
        return self._crystal.together(heard, who.claim, in_doubt=in_doubt)

    def _sound(
        self,
        device: str,
        culprits: Sequence[Heard],
        pooled: Verdict,
        transmissions: int,
        reason: str | None = None,
    ) -> list[Event]:
        self._waiting.pop(Who(device, True), None)
        return self._alarms.sound(
            "mismatch", device, culprits, pooled, transmissions=transmissions, reason=reason
        )


def _fit_meanwhile(pools: Sequence[Verdict], worst: Verdict, recent: Sequence[Heard]) -> bool:
    """Whether the device went on fitting, in the same mode, after the worst pool began."""
    first = worst.members[0]
    return any(
        pool.verdict in ("match", "unproven")
        and pool.members[-1] > first
        and recent[pool.members[-1]].mode == recent[first].mode
        for pool in pools
    )
