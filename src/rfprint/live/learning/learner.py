"""Passing the transmissions that are no enrolled device's to the catalogue, beside the watch."""

from __future__ import annotations

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

import numpy as np

from rfprint.bursts import Bursts
from rfprint.live.alarms.evidence import Heard
from rfprint.live.learning.catalogue import (
    KEPT,
    MOST_BYTES_EACH,
    Arrival,
    Catalogue,
    Entry,
    Group,
    grouped,
)
from rfprint.live.learning.naming import without
from rfprint.live.monitor import Monitor
from rfprint.live.state.database import Request
from rfprint.live.state.samples import Sample
from rfprint.scoring.digests import digest
from rfprint.signals import family
from rfprint.support.arrays import Array, group_members, numbered_in_order
from rfprint.support.errors import RfprintError
from rfprint.support.events import Event, health, notice
from rfprint.support.json_values import json_value
from rfprint.support.units import format_si

_MOST_WAITING = 64
_MOST_REPEATS, _USUAL_BYTES = 4, 2**18  # of a transmission; two repeats may take more
_RENEWING = 2  # transmissions in a pass, of an address whose sample is full
# After a pass, so many times its processor time is left to the watch.
_REST_LEARNING, _REST, _LONGEST_REST_S = 4.0, 20.0, 30.0

_Pass = list[tuple[list[Arrival], list[Group]]]


class Learner:
    """Groups in a thread of its own. A source that can wait does so, and loses no transmission."""

    def __init__(self, monitor: Monitor, catalogue: Catalogue, *, lossy: bool, live: bool) -> None:
        self._monitor, self._catalogue, self._lossy, self._live = monitor, catalogue, lossy, live
        self._family = family(monitor.model.front_end.signal)
        self._runs: dict[int, list[Heard]] = defaultdict(list)
        self._waiting: list[Arrival] = []
        self._senders: Counter[str] = Counter()  # of those
        self._worker = ThreadPoolExecutor(1)
        self._running: Future[_Pass] | None = None
        self._next_s, self._model = 0.0, monitor.model
        catalogue.take(monitor.model)

    def close(self) -> None:
        self._worker.shutdown(wait=False)

    def note(self, run: Sequence[Heard]) -> None:
        """Take the monitor's word on the repeats of a transmission."""
        self._runs[run[0].verdict.transmission] += run

    def hear(self, bursts: Bursts) -> None:
        """Take whole transmissions, once the monitor has judged them."""
        runs, self._runs = self._runs, defaultdict(list)
        sound = (bursts.fault == "") & ((bursts.sender != "") | (not self._family.addressed))
        rows, bearers = np.flatnonzero(sound), None
        for members in (
            group_members(numbered_in_order(bursts.transmission[rows])) if len(rows) else ()
        ):
            own = rows[members]
            sender = bursts.sender[own[0]]
            run = runs.get(bursts.transmission[own[0]], [])
            if (standing := self._standing(run)) is None:
                continue
            bearers = bearers or {
                a: e for e in self._catalogue.entries.values() for a in e.addresses
            }
            entry = None if standing[0] else bearers.get(sender)
            at_s = self._monitor.began_s + bursts.position[own[0]] / bursts.sample_rate[own[0]]
            if not self._has_room(sender, entry):
                if entry:
                    entry.count(at_s, bursts.time_s[own[0]], len(own))
                    self._catalogue.edition += 1
            elif len(kept := self._excerpt(bursts, own)):
                sample = Sample(int(kept.transmission[0]), float(at_s), kept)
                self._waiting.append(Arrival(sample, len(own), *standing, self._stranger(run)))
                self._senders[sender] += 1

    def advance(self, *, final: bool) -> Iterator[Event]:
        """File what has been grouped, and begin on what waits."""
        self._follow_model()
        pressing = final or (len(self._waiting) >= _MOST_WAITING and not self._lossy)
        if self._running and (pressing or self._running.done()):
            yield from self._filed()
        due = pressing or (self._live and time.monotonic() > self._next_s)
        if self._waiting and due and not self._running:
            by_claim = defaultdict(list)
            for arrival in self._waiting:
                by_claim[arrival.claims].append(arrival)
            work = [(own, self._catalogue.beside(own)) for own in by_claim.values()]
            self._waiting, self._senders = [], Counter()
            self._running = self._worker.submit(self._grouped, work)
            if pressing:
                yield from self._filed()

    def granted(self, request: Request) -> Iterator[Event]:
        """Act on what the owner has said of an emitter. The model has any change already."""
        name, _, device = request.name.partition("=")
        if request.action in ("ignore", "heed"):
            yield from self._heed(request.name, ignore=request.action == "ignore")
        elif request.action == "undone":
            self._unnamed(name, claims=device)
        elif request.action == "restored":
            yield from self._restored(request.name)
        elif device in self._monitor.model.devices:  # else another model was changed
            yield from self._replaced(device) if request.action == "replaced" else ()
            yield from self._named(name, device)

    def _follow_model(self) -> None:
        """An emitter that was heard before a device was named may have borne its bits all along."""
        if (model := self._monitor.model) is self._model:
            return
        new, self._model = {*model.devices} - {*self._model.devices}, model
        self._catalogue.take(model)
        for entry in self._catalogue.entries.values() if new and self._family.repeats else ():
            if entry.recent and entry.is_radio and entry.device not in model.devices:
                with suppress(RfprintError):  # kept from a run at too low a rate
                    entry.claims = self._false_claim(entry.recent[-1].bursts) or entry.claims

    def _false_claim(self, bursts: Bursts) -> str:
        messages = self._model.assess(bursts).estimates.message
        packets = [] if any(bursts.sender) else [each for each in messages if each]
        device = self._monitor.guards.claimed_by_bits(digest(packets), "") if packets else ""
        false = device and self._model.weigh(bursts, claim=device)[device] == "mismatch"
        return device if false else ""

    def _named(self, name: str, device: str) -> Iterator[Event]:
        """Take an emitter for the enrolled device that it has been named as."""
        if (entry := self._catalogue.called(name)) is None:
            return
        entry.device, entry.claims = device, ""
        self._catalogue.edition += 1
        alarms, census = self._monitor.alarms, self._monitor.census
        for alias in entry.names:
            census.strangers.pop(alias, None)
            census.ignored.discard(alias)
        for alarm in list(alarms.standing.values()):
            if alarm.kind == "unknown" and alarm.subject in entry.names:
                yield alarms.clear(alarm, f"{alarm.subject} is now enrolled as {device}.")

    def _unnamed(self, name: str, claims: str) -> None:
        if entry := self._catalogue.entries.get(name):
            entry.device, entry.claims = "", claims
            self._catalogue.edition += 1

    def _restored(self, device: str) -> Iterator[Event]:
        """An undo brings back who posed as a device, unless it has left that device forgotten."""
        if device in self._monitor.model.devices:
            self._catalogue.restore(device)
            yield from self._monitor.alarms.restore(device, self._monitor.now_s)

    def _replaced(self, device: str) -> Iterator[Event]:
        """Nothing that was learned of the old radio holds for the new one."""
        monitor, model = self._monitor, self._monitor.model
        for alarm in list(monitor.alarms.standing.values()):
            if alarm.kind != "unknown" and alarm.subject == device:
                yield monitor.alarms.shelve(alarm, f"{device} was replaced, and is enrolled anew.")
        with suppress(RfprintError):  # a monitor cannot do without the device of --claim
            reports = [*monitor.take(without(model, device)), *monitor.take(model)]
            yield from (each for each in reports if isinstance(each, Event))

    def _heed(self, name: str, *, ignore: bool) -> list[Event]:
        """Ignore an emitter under all its names, or heed it again."""
        entry, change = (
            self._catalogue.called(name),
            self._monitor.ignore if ignore else self._monitor.heed,
        )
        others = [each for each in entry.names if each != name] if entry else []
        return [*change(name), *(e for each in others for e in change(each) if e.event != "notice")]

    def _standing(self, run: Sequence[Heard]) -> tuple[str, str] | None:
        """The device that it falsely claims, and the one that it fits. None if it is of no use."""
        if not run:
            return "", ""
        typical = sorted(run, key=lambda each: (each.word == "poor", each.verdict.p_value))[
            (sum(each.word != "poor" for each in run) or len(run)) // 2
        ]
        if typical.device and typical.word == "mismatch":
            return typical.device, ""
        fits = self._monitor.presence.device_of(typical) or ""
        # A twin that is not named yet may fit too, and only the grouping can tell.
        twins = self._monitor.census.learning and not self._family.addressed
        return ("", fits) if twins or not fits else None

    def _has_room(self, sender: str, entry: Entry | None) -> bool:
        if self._lossy and len(self._waiting) >= _MOST_WAITING:
            return False
        most = _RENEWING if entry and entry.transmissions >= KEPT else KEPT
        return not (sender and self._family.addressed) or self._senders[sender] < most

    def _excerpt(self, bursts: Bursts, rows: Array) -> Bursts:
        """Its most typical repeats, placed on the monitor's clock so as to outlast this stream."""
        lengths = bursts.length[rows]
        rows = rows[np.argsort(np.abs(lengths - np.median(lengths)), kind="stable")[:_MOST_REPEATS]]
        sizes = np.cumsum(bursts.size[rows]) * bursts.samples.itemsize
        count = max((sizes <= _USUAL_BYTES).sum(), (sizes[:2] <= MOST_BYTES_EACH / 4).sum())
        own = bursts[np.sort(rows[:count])]
        position = own.position + np.rint(self._monitor.began_s * own.sample_rate)
        front_end = self._monitor.model.front_end
        return own.replace(position=position, front_end=front_end).compact()

    def _stranger(self, run: Sequence[Heard]) -> str:
        times_s, strangers = {each.at_s for each in run}, self._monitor.census.strangers
        return next((name for name, seen in strangers.items() if seen.at_s in times_s), "")

    def _grouped(self, work: list[tuple[list[Arrival], list[Sample]]]) -> _Pass:
        began_s = time.thread_time()
        done = [(own, grouped([*beside, *(each.sample for each in own)])) for own, beside in work]
        rest = _REST_LEARNING if self._monitor.census.learning else _REST
        self._next_s = time.monotonic() + min(
            rest * (time.thread_time() - began_s), _LONGEST_REST_S
        )
        return done

    def _filed(self) -> Iterator[Event]:
        assert self._running
        running, self._running = self._running, None
        if error := running.exception():  # whatever is on the air, the alarms must go on
            message = f"Some transmissions could not be grouped into emitters ({error})."
            self._monitor.health.stumble(health("not_grouped", message))
            return
        for arrivals, groups in running.result():
            self._catalogue.file(arrivals, groups)
        for entry in self._catalogue.entries.values():
            new = entry.is_radio and not (entry.announced or entry.claims)
            if new and self._catalogue.is_listed(entry, self._model):
                entry.announced = True
                if self._monitor.census.learning:
                    yield _announcement(entry)


def _announcement(entry: Entry) -> Event:
    place = ""
    if entry.frequency_hz and math.isfinite(entry.frequency_hz):
        place = f" at {format_si(entry.frequency_hz, 'Hz')}"
    details = {key: getattr(entry, key) for key in ("carrier_hz", "frequency_hz", "addresses")}
    message = f"A new emitter, {entry.name}, is on air{place}: {entry.kind}."
    return notice("new_emitter", message, sender=entry.name, **json_value(details))
