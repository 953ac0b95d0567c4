"""The emitters that a watch has heard, each with a lasting name and a bounded sample."""

from __future__ import annotations

import json
import math
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from rfprint.bursts import Bursts
from rfprint.emitters import Emitter, find_emitters
from rfprint.live.state.database import Records
from rfprint.live.state.memory import strict_json
from rfprint.live.state.samples import Sample, Samples
from rfprint.model import Model
from rfprint.support.progress import quietly

MOST_EMITTERS = 128
MOST_BYTES, MOST_BYTES_EACH = 128 * 2**20, 8 * 2**20  # of samples: in all, and of one emitter
KEPT = 24  # transmissions of an emitter that are stored, to enrol it from
RECENT = 8  # and that a new one is grouped with

_RENEWAL_S = 1800.0  # a full sample takes a transmission so often, which spares a memory card
_RIVALS = 4  # the emitters that a new transmission is held against
_CARRIER_HZ, _LENGTH = 10e3, 0.2  # steps that count alike in choosing those
_OCCASION_S = 0.5  # what comes within it may all be pieces of one crash of interference
_OCCASIONS_SURE, _OCCASIONS = 2, 4  # that make a radio, if its grouping is sure and if not
_SPARED = 4  # transmissions of an emitter, while any other has more
_MOST_NAMES = 8

# The stored keys of an emitter's record, as docs/files.md lists them.
_STORED = (
    *("first_s", "at_s", "time_s", "filed_time_s", "times_s", "bursts", "transmissions", "kind"),
    *("carrier_hz", "frequency_hz", "snr_db", "addresses", "aliases", "ssid", "decoded", "sure"),
    *("occasions", "occasion_s", "announced", "claims", "fitted", "device"),
)


class Arrival(NamedTuple):
    """A transmission that waits to be grouped, and what the monitor made of it."""

    sample: Sample
    bursts: int  # that were heard; the sample may hold fewer
    claims: str  # the enrolled device that it claims to be, and is not
    fits: str  # the one that it may be
    stranger: str  # the monitor's name for it


class Group(NamedTuple):
    emitter: Emitter
    samples: list[Sample]


@dataclass(eq=False)
class Entry:
    """One emitter. Times are on the monitor's clock, but for those named ``time_s``."""

    name: str
    first_s: float
    at_s: float = 0.0
    time_s: float = 0.0
    filed_time_s: float = 0.0  # when its latest transmission was known to be its own
    times_s: list[float] = field(default_factory=list)  # of its latest transmissions
    bursts: int = 0
    transmissions: int = 0
    occasions: int = 0
    occasion_s: float = 0.0  # when the latest began
    kind: str = ""
    carrier_hz: float | None = None
    frequency_hz: float | None = None
    snr_db: float | None = None
    addresses: list[str] = field(default_factory=list)
    aliases: list[str] = field(default_factory=list)  # as a stranger, or before a merger
    ssid: str = ""
    decoded: dict[str, Any] | None = None  # rtl_433's latest message
    sure: bool = False
    announced: bool = False
    claims: str = ""
    claimed: str = ""  # a device that has since been forgotten, which may yet be undone
    fitted: list[str] = field(default_factory=list)  # whom its latest transmissions may have been
    device: str = ""  # that it was named as; it counts only while that is enrolled
    kept: list[Sample] = field(default_factory=list)  # replaced whole, for other threads
    recent: list[Sample] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([self.name, *self.addresses, *self.aliases]))

    @property
    def fits(self) -> str:
        return max(self.fitted[::-1], key=self.fitted.count, default="")

    @property
    def is_radio(self) -> bool:
        """A lone transmission may be a spark, a collision, or a stray of another emitter."""
        needed = _OCCASIONS_SURE if self.sure else _OCCASIONS
        return self.announced or self.name in self.addresses or self.occasions >= needed

    @property
    def held(self) -> list[Sample]:
        return _in_order([*self.kept, *self.recent])

    @property
    def held_bytes(self) -> int:
        return sum(each.bursts.samples.nbytes for each in self.held)

    def count(self, at_s: float, time_s: float, bursts: int) -> None:
        self.bursts, self.transmissions = self.bursts + bursts, self.transmissions + 1
        self.times_s = sorted([*self.times_s, at_s])[-2 * RECENT :]
        if not self.occasions or abs(at_s - self.occasion_s) >= _OCCASION_S:
            self.occasions, self.occasion_s = self.occasions + 1, at_s
        if at_s >= self.at_s:
            self.at_s, self.filed_time_s = at_s, time.time()
            self.time_s = self.filed_time_s if math.isnan(time_s) else time_s

    def keep(self, sample: Sample) -> None:
        self.recent = _in_order([*self.recent, sample])[-RECENT:]
        full = self.transmissions > KEPT and self.kept
        if not full or sample.at_s - self.kept[-1].at_s > _RENEWAL_S:
            self.kept = _in_order([*self.kept, sample])[-KEPT:]
        while self.held_bytes > MOST_BYTES_EACH:
            self.shrink()

    def shrink(self) -> None:
        """Let the oldest of the longer list go."""
        if len(self.recent) >= len(self.kept):
            self.recent = self.recent[1:]
        else:
            self.kept = self.kept[1:]

    def describe(self, emitter: Emitter, latest: Bursts) -> None:
        self.kind, self.sure, self.snr_db = emitter.kind, emitter.sure, emitter.snr_db
        self.carrier_hz, self.frequency_hz = emitter.carrier_hz, emitter.frequency_hz
        self.addresses = _latest_names(self.addresses, latest.sender)
        self.ssid = next(filter(None, latest.ssid), self.ssid)
        if message := next(filter(None, latest.message), None):
            self.decoded = json.loads(message)


@quietly()
def grouped(samples: Sequence[Sample]) -> list[Group]:
    """The survey's emitters among these, each with the transmissions that are mostly its own."""
    samples = _in_order(samples)
    bursts = Bursts.concatenate([each.bursts for each in samples])
    emitters, owners = find_emitters(bursts), np.zeros(len(bursts), int)
    for index, emitter in enumerate(emitters):
        owners[emitter.rows] = index
    members, ends = defaultdict(list), np.cumsum([len(each.bursts) for each in samples])
    for sample, own in zip(samples, np.split(owners, ends[:-1]), strict=True):
        members[np.bincount(own).argmax()].append(sample)
    return [Group(emitters[index], own) for index, own in members.items()]


class Catalogue:
    """New transmissions are grouped with the latest of the emitters that they could be.

    So the work of a pass does not grow with all that was heard, and names last.
    """

    def __init__(
        self, records: Records, samples: Mapping[str, list[Sample]], ignored: Collection[str]
    ) -> None:
        self.entries: dict[str, Entry] = {}
        self.edition = 0  # grows with each change
        self._ignored = ignored
        self._numbered: int = json.loads(records.get(("emitters", ""), "{}")).get("numbered", 0)
        for (role, name), text in records.items():
            if role == "emitter":
                facts, own = json.loads(text), samples.get(name, [])
                stored = {key: facts[key] for key in _STORED}
                self.entries[name] = Entry(name, **stored, kept=own, recent=own[-RECENT:])

    def called(self, name: str) -> Entry | None:
        return self.entries.get(name) or next(
            (each for each in list(self.entries.values()) if name in each.names), None
        )

    def beside(self, arrivals: Sequence[Arrival]) -> list[Sample]:
        """The transmissions to group these with, which all make the same claim."""
        entries = [e for e in self.entries.values() if e.claims == arrivals[0].claims and e.recent]
        rivals: dict[Entry, None] = {}
        for arrival in arrivals:
            rivals |= dict.fromkeys(_nearest(entries, arrival.sample)[:_RIVALS])
        return [sample for entry in rivals for sample in entry.recent]

    def file(self, arrivals: Sequence[Arrival], groups: Sequence[Group]) -> None:
        """Take what :func:`grouped` made of ``arrivals`` and the transmissions beside them."""
        homes = {each.number: entry for entry in self.entries.values() for each in entry.held}
        new = {each.sample.number: each for each in arrivals if each.sample.number not in homes}
        votes: dict[Entry, Counter[int]] = defaultdict(Counter)
        for index, group in enumerate(groups):
            for sample in reversed(group.samples):
                if home := homes.get(sample.number):
                    votes[home][index] += 1
        for index, (emitter, samples) in enumerate(groups):
            owned = [entry for entry, own in votes.items() if own.most_common(1)[0][0] == index]
            fresh = [new[each.number] for each in samples if each.number in new]
            strays = [
                s for s in samples if emitter.sure and homes.get(s.number) not in (None, *owned)
            ]
            if not (fresh or strays):
                continue
            entries = self._merged(owned, sure=emitter.sure)
            entries = entries or [self._added(emitter, samples[0].at_s, arrivals[0].claims)]
            for sample in strays:
                _move(sample, homes[sample.number], entries[0])
                entries[0].describe(emitter, sample.bursts)
            for arrival in fresh:
                _add(arrival, emitter, _nearest(entries, arrival.sample)[0])
        self._trim()
        self.edition += 1

    def take(self, model: Model) -> None:
        """A radio that posed as a device that is gone is an emitter like any other."""
        for entry in self.entries.values():
            if entry.claims and entry.claims not in model.devices:
                entry.claims, entry.claimed = "", entry.claims
        self.edition += 1

    def restore(self, device: str) -> None:
        for entry in self.entries.values():
            if entry.claimed == device:
                entry.claims, entry.claimed = device, ""
        self.edition += 1

    def is_listed(self, entry: Entry, model: Model) -> bool:
        """Whether it is anyone but an enrolled device.

        One that fits a device is taken for it, unless an earlier one that does is heard meanwhile.
        """
        if entry.device and entry.device in model.devices:
            return False
        if entry.claims or not (device := _owner(entry, model) or entry.fits):
            return True
        if device not in model.devices or (entry.announced and not _owner(entry, model)):
            return True
        return (entry.sure or entry.announced) and any(
            any(entry.first_s < at_s < entry.at_s for at_s in other.times_s)
            and (other.device == device or (other.fits == device and other.first_s < entry.first_s))
            for other in self.entries.values()
            if other is not entry
        )

    def records(
        self, model: Model, victims: Collection[str | None]
    ) -> Iterator[tuple[tuple[str, str], str]]:
        """``victims`` are the devices whose alarms stand."""
        yield ("emitters", ""), strict_json({"numbered": self._numbered})
        for entry in self.entries.values():
            gaps_s = np.diff(entry.times_s)
            facts = {key: getattr(entry, key) for key in _STORED} | {
                "listed": self.is_listed(entry, model),
                "fits": entry.fits,
                "posing_as": entry.claims or _borrowed(entry, model, victims),
                "period_s": float(np.median(gaps_s))
                if entry.occasions > 1 and len(gaps_s)
                else None,
                "is_radio": entry.is_radio,
                "kept": len(entry.kept),
            }
            yield ("emitter", entry.name), strict_json(facts)

    def samples(self) -> Samples:
        return {(e.name, each.number): each for e in self.entries.values() for each in e.kept}

    def _added(self, emitter: Emitter, first_s: float, claims: str) -> Entry:
        """It goes by its address, unless that is another's."""
        name = next(iter(emitter.senders), "")
        if not name or claims or "=" in name or self.called(name):
            self._numbered += 1
            name = f"emitter{self._numbered:02d}"
        entry = self.entries[name] = Entry(name, first_s, claims=claims)
        return entry

    def _merged(self, entries: Sequence[Entry], *, sure: bool) -> list[Entry]:
        """Entries that have turned out to be one radio. What the owner has said of one stands."""
        left = sorted(entries, key=lambda each: (not self._is_chosen(each), each.first_s))
        for other in left[1:]:
            if not self._is_chosen(other) and (sure or not other.is_radio):
                left.remove(other)
                del self.entries[other.name]
                _absorb(left[0], other)
        return left

    def _is_chosen(self, entry: Entry) -> bool:
        return bool(entry.device) or entry.name in self._ignored

    def _trim(self) -> None:
        """Sparks go first, then whoever has been silent longest. Samples shrink in that order."""
        ranked = sorted(
            self.entries.values(),
            key=lambda each: (self._is_chosen(each), each.is_radio, each.at_s),
        )
        newest = max(ranked, key=lambda each: each.first_s, default=None)
        for entry in [each for each in ranked if each is not newest][
            : max(len(ranked) - MOST_EMITTERS, 0)
        ]:
            del self.entries[entry.name]
        excess = sum(entry.held_bytes for entry in self.entries.values()) - MOST_BYTES
        for least, entry in product((_SPARED, 0), ranked):
            while excess > 0 and entry.name in self.entries and len(entry.held) > least:
                excess -= entry.held_bytes
                entry.shrink()
                excess += entry.held_bytes


def _add(arrival: Arrival, emitter: Emitter, entry: Entry) -> None:
    sample = arrival.sample
    entry.count(sample.at_s, sample.bursts.time_s[0], arrival.bursts)
    entry.keep(sample)
    entry.describe(emitter, sample.bursts)
    entry.fitted = [*entry.fitted, arrival.fits][-RECENT:]
    entry.aliases = _latest_names(entry.aliases, [arrival.stranger])


def _move(sample: Sample, home: Entry, entry: Entry) -> None:
    home.kept, home.recent = (
        [each for each in own if each.number != sample.number] for own in (home.kept, home.recent)
    )
    home.times_s = [at_s for at_s in home.times_s if at_s != sample.at_s]
    home.bursts, home.transmissions = home.bursts - len(sample.bursts), home.transmissions - 1
    home.addresses = [
        address
        for address in home.addresses
        if address not in sample.bursts.sender or any(address in s.bursts.sender for s in home.held)
    ]
    entry.count(sample.at_s, sample.bursts.time_s[0], len(sample.bursts))
    entry.keep(sample)


def _absorb(entry: Entry, other: Entry) -> None:
    for sample in other.held:
        entry.keep(sample)
    entry.bursts += other.bursts
    entry.transmissions += other.transmissions
    entry.occasions += other.occasions
    entry.times_s = sorted([*entry.times_s, *other.times_s])[-2 * RECENT :]
    entry.addresses = _latest_names(entry.addresses, other.addresses)
    entry.aliases = _latest_names(entry.aliases, [*other.aliases, other.name * other.announced])
    entry.announced |= other.announced


def _nearest(entries: Iterable[Entry], sample: Sample) -> list[Entry]:
    """Those that bear its address come first, and then those of its carrier and length."""
    new = sample.bursts

    def distance(entry: Entry) -> tuple[bool, float]:
        steps = (
            abs(old.carrier_hz[0] - new.carrier_hz[0]) / _CARRIER_HZ
            + abs(math.log(max(old.length.max(), 1) / max(new.length.max(), 1))) / _LENGTH
            for old in (each.bursts for each in entry.recent[-2:])
        )
        return set(new.sender).isdisjoint(entry.addresses), min(steps, default=math.inf)

    return sorted(entries, key=distance)


def _owner(entry: Entry, model: Model) -> str:
    return next(filter(None, map(model.owner, entry.addresses)), "")


def _borrowed(entry: Entry, model: Model, victims: Collection[str | None]) -> str:
    """The device whose address or network it bears. One that fits it does so only in an attack."""
    device = _owner(entry, model) or next(iter(model.ssids.get(entry.ssid, ())), entry.fits)
    return device if device != entry.fits or device in victims else ""


def _in_order(samples: Iterable[Sample]) -> list[Sample]:
    return sorted({each.number: each for each in samples}.values(), key=lambda each: each.at_s)


def _latest_names(earlier: Iterable[str], later: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, [*earlier, *later])))[-_MOST_NAMES:]
