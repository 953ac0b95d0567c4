"""Bursts in; verdicts, alarms and a list of who was heard out."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

import numpy as np

from rfprint.bursts import Bursts
from rfprint.dataset.senders import has_loose_id
from rfprint.live.alarms.crystal import Crystal
from rfprint.live.alarms.evidence import FITS, Budget, Heard, Transmission, basis, heard_in
from rfprint.live.alarms.guards import Guards
from rfprint.live.alarms.impostors import Impostors
from rfprint.live.alarms.jamming import Jamming
from rfprint.live.alarms.presence import Census, Presence
from rfprint.live.alarms.standing import POSING, Alarms
from rfprint.live.alarms.transmissions import by_radio, by_transmission
from rfprint.model import Model, Verdict
from rfprint.model.assessed import Assessed
from rfprint.model.pooling import Pools
from rfprint.scoring.digests import NO_DIGESTS, digest
from rfprint.signals import family
from rfprint.support.arrays import Array
from rfprint.support.errors import RfprintError
from rfprint.support.events import Event, health, notice
from rfprint.support.health import Health

Report = Verdict | Event

_LONGEST_POOL_S = 60.0
_PROOF_INTERVAL_S = 0.1
_READ_REPEATS = 6  # of a transmission, for its bits; a wake-up may be repeated too
# The share of poor transmissions is averaged over about so many.
_POOR_MEMORY, _POOR_HIGH, _POOR_LOW = 32, 0.5, 0.2


class Monitor:
    """Judges the bursts of one stream, given in order and in whole transmissions.

    It never changes the model. Verdicts are those of ``identify``, or with ``verify`` or a
    ``claim`` those of ``verify``. Alarms always hold a burst to the address that it bears, whatever
    ``pool`` is. Each burst is measured once, and its samples are let go unless ``keep_samples``.
    """

    def __init__(
        self,
        model: Model,
        *,
        verify: bool = False,
        claim: str | None = None,
        pool: int = 1,
        ppm: float | None = None,
        false_alarms_per_day: float = 0.1,
        keep_samples: bool = False,
        model_name: str = "MODEL",
        health: Health | None = None,
    ) -> None:
        if not 0 < false_alarms_per_day < math.inf:
            raise RfprintError(
                f"{false_alarms_per_day} false alarms a day cannot be met; give a rate above 0"
            )
        model.judge(pool=pool, ppm=ppm)  # refuses bad options
        self.census = Census()
        self.devices, self.neighbours = self.census.devices, self.census.neighbours
        self.bursts = self.poor_bursts = 0
        self.began_s = self.now_s = 0.0  # the clock counts listening, in earlier streams too
        self.on_transmission: Callable[[Transmission], None] | None = None
        self.on_repeats: Callable[[Sequence[Heard]], None] | None = None
        self.health = health or Health()
        self.model_name = model_name  # as the commands that events suggest should give it
        self._claim, self._pool = claim, pool
        self._verify = verify or claim is not None
        self._keep_samples = keep_samples
        self._poor_lately = 0.0
        self._pools = Pools(self._pooled, pool)
        model.claims(Bursts.from_rows([]), self._claim)
        self.model, self._family = model, family(model.front_end.signal)
        self._verified_s: dict[str, float] = {}
        self._proof_interval_s = 0.0 if self._family.repeats else _PROOF_INTERVAL_S
        self.crystal = Crystal(model, ppm)
        self.presence = Presence(self.census, model, self.crystal, self.model_name)
        self.alarms = Alarms(self.crystal, self.presence)
        parts = model, self.crystal, self.presence, self.alarms, Budget(false_alarms_per_day)
        self.impostors, self.guards = Impostors(*parts), Guards(*parts)
        self.jamming = Jamming(self.guards, self.presence, self.alarms)

    def push(self, bursts: Bursts) -> list[Report]:
        """The verdicts and events that these bursts complete."""
        if not len(bursts):
            return []
        assessed, whole = self.model.assess(bursts), bursts if self._keep_samples else None
        singles, heard = self._judged(assessed, whole)
        if self.crystal.hear(heard, now_s=heard[-1].at_s):
            singles, heard = self._judged(assessed, whole)
        reports: list[Report] = [*self.impostors.receiver_news()]
        reports += self._pools.push(assessed) if self._pool > 1 else []
        self.bursts += len(heard)
        reports += singles if self._pool == 1 else []
        for run in (
            self._runs(assessed, heard) if self._family.repeats else ([each] for each in heard)
        ):
            for each in run:
                self.poor_bursts += each.word == "poor"
                self.presence.note(each)
            if self.on_repeats:
                self.on_repeats(run)
            for transmission in by_radio(run, self.crystal):
                reports += self._weigh(transmission)
        return reports

    def advance(self, stream_s: float) -> list[Report]:
        """Say that no burst is still to come that starts before this time."""
        self.now_s = max(self.now_s, self.began_s + stream_s)
        self.crystal.advance(self.now_s)
        reports = self.close(stream_s)
        return [
            *reports,
            *self.impostors.advance(self.now_s),
            *self.guards.advance(self.now_s),
            *self.presence.advance(self.now_s, self.guards.periods_s),
            *self.health.news(),
        ]

    def close(self, stream_s: float = math.inf) -> list[Report]:
        """Report the pools that nothing can join, by default all: at a break."""
        reports: list[Report] = []
        if self._pools.waiting:
            waiting = self._pools.waiting.bursts
            late = waiting.position / waiting.sample_rate < stream_s - _LONGEST_POOL_S
            if late.any():
                reports += self._pools.release(np.isin(waiting.sender, waiting.sender[late]))
        return reports

    def flush(self) -> list[Report]:
        """Report all that still waits, as at the end of the stream."""
        return [
            *self.close(),
            *self.impostors.finish(),
            *self.guards.advance(math.inf),
            *self.presence.finish(),
            *self.health.news(),
        ]

    def ignore(self, name: str) -> list[Event]:
        """Take a stranger or a neighbour's address as harmless, for good."""
        if name in self.census.ignored:
            return []
        self.census.ignored.add(name)
        events = [notice("ignored", f"{name} is ignored from now on.", sender=name)]
        if alarm := self.alarms.standing.get(("unknown", name)):
            events.append(self.alarms.clear(alarm, f"The unknown sender {name} is ignored."))
        return events

    def heed(self, name: str) -> list[Event]:
        """Undo :meth:`ignore`."""
        if name not in self.census.ignored:
            return []
        self.census.ignored.remove(name)
        return [notice("heeded", f"{name} is no longer ignored.", sender=name)]

    def take(self, model: Model, *, earlier: Collection[str] = ()) -> list[Report]:
        """Go on with another model of the same signal, or after one of ``earlier`` devices.

        Evidence carries over. Where the new model could not weigh it, the old one does so now.
        """
        model.claims(Bursts.from_rows([]), self._claim)
        reports, alike = self.close(), _measures_alike(model, self.model)
        reports += () if alike else self.impostors.conclude()
        self.impostors.unknown.newcomers |= {*model.devices} - {*(earlier or self.model.devices)}
        self.model = model
        self.crystal.take(model, keep=alike)
        self.presence.take(model, keep=alike)
        self.impostors.take(model, keep=alike)
        self.guards.take(model)
        for alarm in list(self.alarms.standing.values()):
            if alarm.kind in POSING and alarm.subject not in model.devices:
                reports.append(self.alarms.shelve(alarm, f"{alarm.subject} is no longer enrolled."))
        return reports

    def _pooled(self, assessed: Assessed) -> list[Verdict]:
        claims = self.model.claims(assessed, self._claim) if self._verify else None
        judge = self.model.judge(
            pool=self._pool, ppm=self.crystal.ppm, in_doubt=self.crystal.in_doubt
        )
        return judge(assessed, claims)

    def _judged(
        self, assessed: Assessed, whole: Bursts | None
    ) -> tuple[list[Verdict], list[Heard]]:
        """The verdicts to report, and each burst as held to its address, or else as named."""
        claims = self.model.claims(assessed.bursts, self._claim)
        shown_claims = self.model.claims(assessed, self._claim) if self._verify else None
        firm, singles = self._singly(assessed, shown_claims)
        owners = {name: self.model.owner(name) or "" for name in set(claims)}
        devices = [owners[name] for name in claims]
        held, words = list(firm), [each.verdict for each in singles]
        if self._verify:  # under a stranger's address, a fingerprint may still be a device's own
            family = self._family
            named = {name for name in owners if not family.addressed or family.rotates(name)}
            again = [at for at, name in enumerate(claims) if name in named and not devices[at]]
        else:
            again = list(self._to_verify(devices, firm, words))
        if again:
            others = self._singly(assessed[again], None if self._verify else claims[again])
            for at, verdict, shown in zip(again, *others, strict=True):
                held[at], words[at] = verdict, shown.verdict
        return singles, heard_in(assessed, devices, held, words, began_s=self.began_s, whole=whole)

    def _runs(self, assessed: Assessed, heard: list[Heard]) -> Iterator[list[Heard]]:
        """Each transmission in turn. One with no enrolled address claims a device by its bits."""
        for rows in by_transmission(heard):
            run = [heard[at] for at in rows]
            packets = [each.packet for each in run if each.packet][:_READ_REPEATS]
            device, first = "", run[0]
            if packets and not first.device:
                device = self.guards.claimed_by_bits(
                    digest(packets),
                    first.verdict.best,
                    decoded=bool(first.verdict.sender),
                    loose=has_loose_id(first.message),
                )
            if device:
                run = [each._replace(device=device, by_bits=True) for each in run]
                if any(e.verdict.best != device or e.verdict.verdict == "unknown" for e in run):
                    judged = self._singly(assessed[rows], np.full(len(rows), device, object))
                    run = [
                        each._replace(verdict=verdict, word=shown.verdict)
                        for each, verdict, shown in zip(run, *judged, strict=True)
                    ]
            yield run

    def _to_verify(
        self, devices: list[str], named: list[Verdict], words: list[str]
    ) -> Iterator[int]:
        """A burst that is named as it claims fits as it claims, so of a flood few need prove it."""
        for at, (device, verdict) in enumerate(zip(devices, named, strict=True)):
            fits = verdict.best == device and verdict.verdict in ("known", "unproven")
            start_s = verdict.start_s or 0.0
            if fits and 0 < start_s - self._verified_s.get(device, -1.0) < self._proof_interval_s:
                words[at] = FITS
            elif device:
                self._verified_s[device] = start_s
                yield at

    def _singly(
        self, assessed: Assessed, claims: Array | None
    ) -> tuple[list[Verdict], list[Verdict]]:
        """Each burst's verdict as if the receiver's crystal were known, and as it is reported."""
        firm = self.model.judge(ppm=self.crystal.ppm)(assessed, claims)
        if self.crystal.in_doubt and any(v.verdict in ("unknown", "mismatch") for v in firm):
            return firm, self.model.judge(ppm=self.crystal.ppm, in_doubt=True)(assessed, claims)
        return firm, firm

    def _weigh(self, transmission: Transmission) -> Iterable[Event]:
        heard = transmission.typical
        poor = heard.word == "poor"
        digests = _digests(transmission) if self._family.repeats else NO_DIGESTS
        original = self.guards.replayed(transmission, digests)
        if original and not original.same_recording:
            return self.guards.sound_replay(transmission, original)
        events = [] if poor else self.impostors.add(transmission, new=not original)
        events += self.guards.add(transmission, digests, new=not original)
        events += self.presence.add(transmission)
        if self.on_transmission and not poor:
            self.on_transmission(transmission)
        if heard.device or not (heard.verdict.sender or self._family.addressed):
            self._poor_lately += (poor - self._poor_lately) / _POOR_MEMORY
        if self._poor_lately > _POOR_HIGH and poor:
            message = f"Most bursts are too poor to judge. Of the latest, {heard.verdict.reason}."
            self.health.fail(self, health("poor", message, share=self._poor_lately))
        elif self._poor_lately < _POOR_LOW and self.health.fault_of(self):
            details = {"fault": "poor", "share": self._poor_lately}
            self.health.recover(self, health("recovered", "Bursts can be judged again.", **details))
        return events


def _digests(transmission: Transmission) -> Array:
    read = [each for each in transmission.repeats if each.packet and each.word != "poor"]
    digests = digest(
        [each.packet for each in read],
        transmission=transmission.typical.verdict.transmission,
        time_s=transmission.typical.time_s,
        snr_db=[each.verdict.snr_db for each in read],
    )
    return digests[digests["size"] > 0]


def _measures_alike(new: Model, old: Model) -> bool:
    """Whether what the old model measured of a burst is what the new one would."""
    names = [[each.name for each in model.roster.features] for model in (new, old)]
    shared = new.roster.kinds.keys() & old.roster.kinds.keys()
    retrained = any(basis(new.roster.kinds[k]) != basis(old.roster.kinds[k]) for k in shared)
    same_votes = new.projection is None or new.devices == old.devices
    return names[0] == names[1] and not retrained and same_votes
