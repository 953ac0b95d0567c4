"""rtl_433's messages, matched to bursts by time and frequency."""

from __future__ import annotations

import json
import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Collection, Iterable, Sequence
from operator import attrgetter
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from rfprint.bursts import Bursts
from rfprint.dataset.logs import Clock, Log
from rfprint.dataset.rtl433 import DEFAULT_CENTER_HZ, Message
from rfprint.dataset.senders import Senders
from rfprint.support.arrays import Array, split_by
from rfprint.support.errors import RfprintError
from rfprint.support.files import PathLike
from rfprint.transmissions import LONGEST_S, numbered

# Sample positions are exact, but two programs' clocks, often in whole seconds, are not.
_POSITION_SLACK_S = 0.02
_CLOCK_SLACK_S = 1.5
# Its frequencies come from an FM demodulator, which noise pulls by up to this share of the rate.
_FREQUENCY_SLACK = 0.1
# Time zones lie up to 14 hours from UTC, some of them on a half hour.
_OFFSETS_H = np.arange(-28, 29) / 2
_TRIED_TRANSMISSIONS = 200  # against each of those offsets
_SAME_PACKAGE_HZ = 1e3
_TIME = attrgetter("time_s")


class Said(NamedTuple):
    """One of rtl_433's messages, and when."""

    message: Message
    time_s: float  # into a stream, or else Unix time
    tag: tuple[str, ...] | None  # the end of that stream's path

    @property
    def in_stream(self) -> bool:
        return self.tag is not None


class _Package(NamedTuple):
    time_s: float
    frequency_hz: float  # or NaN
    messages: dict[str, Message]  # by the name that each gives its sender


class Labels:
    """The packages that ``rtl_433 -F json`` wrote to a file, which may still be growing.

    A time is a position (``@0.25s``) in the capture that ``-K PATH`` names, or a clock time,
    local unless it has a zone. With no ``path``, messages come through :meth:`add`. Of two
    decoders' names for one sender, an ``enrolled`` one is used.
    """

    def __init__(
        self,
        path: PathLike | None = None,
        *,
        growing: bool = False,
        enrolled: Collection[str] = (),
        on_message: Callable[[Said], None] | None = None,
    ) -> None:
        self.path = None if path is None else Path(path)
        self.senders = Senders(enrolled)
        self._log = None if self.path is None else Log(self.path, growing=growing)
        self._clock, self._on_message = Clock(), on_message
        self._either: list[_Package] = []  # the later readings of times in the repeated hour
        self._tried_s: list[float] = []
        self._by_clock: list[_Package] = []
        self._by_tag: dict[tuple[str, ...], list[_Package]] = {}
        self._matched: set[str] = set()
        self.refresh()
        if path and not (growing or self._by_clock or self._by_tag):
            raise RfprintError(
                f"{path}: holds no decoded package with a time; write it with rtl_433 -F json"
            )

    def add(self, messages: Iterable[Message], file: Path | None = None) -> None:
        """Take messages whose positions are in ``file``, or else in the file that they tag."""
        for message in (each for each in messages if "model" in each):
            stamp = str(message["time"]).strip()
            if stamp.startswith("@"):
                tag = file.absolute().parts if file else _tag(message)
                self._file(Said(message, float(stamp[1:].removesuffix("s")), tag), exact=True)
                continue
            time_s, *later_s = self._clock.readings_s(stamp)
            if self._either and not later_s:
                # If the log goes on into the second pass, the doubtful times were of the first.
                if time_s < self._either[-1].time_s:
                    wrong = set(map(id, self._either))
                    self._by_clock[:] = [each for each in self._by_clock if id(each) not in wrong]
                self._either = []
            package = self._file(Said(message, time_s, None), exact="." in stamp)
            for each in later_s:
                self._either.append(package._replace(time_s=each))
                insort(self._by_clock, self._either[-1], key=_TIME)

    def _file(self, said: Said, *, exact: bool) -> _Package:
        """Put a message in the package of its time and frequency."""
        message, time_s, tag = said
        if not math.isfinite(time_s):
            raise ValueError(f"time {time_s}")
        packages = self._by_clock if tag is None else self._by_tag.setdefault(tag, [])
        frequency_hz = _frequency_hz(message)
        if self._on_message:
            self._on_message(said)
        # A whole second may hold several packages, even from several bands.
        same = (
            each
            for each in _between(packages, time_s, time_s)
            if not abs(each.frequency_hz - frequency_hz) > _SAME_PACKAGE_HZ
        )
        if (package := next(same, None)) is None:
            insort(packages, package := _Package(time_s, frequency_hz, {}), key=_TIME)
        self.senders.count(message, package.messages, exact=exact, when=(tag, time_s))
        return package

    def refresh(self) -> None:
        """Read the lines that were added since the last call."""
        if self._log:
            self._log.read(lambda message: self.add([message]))

    def require_unambiguous(self, files: Sequence[Path]) -> None:
        """Refuse positions that could belong to more than one of ``files``."""
        owners: dict[tuple[str, ...], Path] = {}
        for file in files:
            tag = self._tag_of(str(file))
            if tag is not None and owners.setdefault(tag, file) != file:
                raise RfprintError(
                    f"{self.path}: does not say whether its times are in {owners[tag]} or {file}; "
                    "write it with rtl_433 -K PATH"
                )

    def forget_before(self, *, position_s: float, clock_s: float) -> None:
        """Drop packages too old to match any burst from these times on."""
        lists = [(self._by_clock, clock_s), *((each, position_s) for each in self._by_tag.values())]
        for packages, now_s in lists:
            del packages[: bisect_left(packages, now_s - LONGEST_S, key=_TIME)]

    def missed(self, files: Iterable[str]) -> list[str]:
        """The senders that were decoded in these files, and that no burst has matched."""
        tags = {self._tag_of(file) for file in files}
        lists = (self._by_clock if tag is None else self._by_tag[tag] for tag in tags)
        heard = {name for packages in lists for package in packages for name in package.messages}
        chosen = self.senders.chosen
        return sorted(set(map(chosen, heard)) - set(map(chosen, self._matched)))

    def zone_hint(self) -> str:
        """What to say where the log would match far more bursts with its clock set otherwise."""
        counts = [
            sum(bool(_near(self._by_clock, time_s + 3600 * hours)) for time_s in self._tried_s)
            for hours in _OFFSETS_H.tolist()
        ]
        best, as_it_is = int(np.argmax(counts)), counts[len(counts) // 2]
        if counts[best] <= 2 * as_it_is or 4 * counts[best] < len(self._tried_s):
            return ""
        hours = _OFFSETS_H[best]
        return (
            f"{self.path}: its times seem to be {abs(hours):g} h "
            f"{'ahead of' if hours > 0 else 'behind'} the captures'; if they are in another time "
            "zone, run this command in that one, as with TZ=UTC"
        )

    def covers(self, bursts: Bursts) -> bool:
        """Whether :meth:`apply` would name a sender for each of these bursts."""
        return bool((self.apply(bursts).sender != "").all())

    def apply(self, bursts: Bursts) -> Bursts:
        """Fill ``sender`` and ``message``. Give whole transmissions, in any batches."""
        if bursts.tabular.any():
            raise RfprintError(f"{bursts.file[0]}: a table's rows have no times; omit --labels")
        sender, message = bursts.sender.copy(), bursts.message.copy()
        tags = {file: self._tag_of(file) for file in set(bursts.file)}
        for rows in split_by(numbered(bursts, repeats=True).transmission):
            tag = tags[bursts.file[rows[0]]]
            found = (
                self._by_time(bursts, rows) if tag is None else self._by_place(bursts, rows, tag)
            )
            for row, package in zip(rows, found, strict=False):
                self._matched.update(package.messages)
                name, *others = self._names([package])
                if not others:
                    own = package.messages.get(name) or next(iter(package.messages.values()))
                    sender[row], message[row] = name, json.dumps(own)
        return bursts.replace(sender=sender, message=message)

    def _by_place(self, bursts: Bursts, rows: Array, tag: tuple[str, ...]) -> list[_Package]:
        """The package of each of a transmission's bursts: the last that had begun by its end.

        rtl_433 often locks on only at the second repeat, so the first package serves earlier ones.
        """
        row, rate = rows[0], bursts.sample_rate[rows[0]]
        ends_s = (bursts.position[rows] + bursts.length[rows]) / rate
        center_hz = np.nan_to_num(bursts.center_frequency[row], nan=DEFAULT_CENTER_HZ)
        near = _on_frequency(
            _between(
                self._by_tag[tag], bursts.position[row] / rate - _POSITION_SLACK_S, ends_s[-1]
            ),
            center_hz + bursts.carrier_hz[row],
            bursts.bandwidth_hz[row] / 2 + _FREQUENCY_SLACK * rate,
        )
        # A package that begins between the repeats or within one may be an overlapping radio's.
        starts_s = bursts.position[rows] / rate
        near = [e for e in near if np.abs(starts_s - e.time_s).min() <= _POSITION_SLACK_S] or near
        if not near:
            return []
        return [near[max(bisect_right(near, end_s, key=_TIME) - 1, 0)] for end_s in ends_s]

    def _by_time(self, bursts: Bursts, rows: Array) -> list[_Package]:
        """The same by the clock, which names a sender only if it was the only one at the time."""
        row, time_s = rows[0], float(bursts.time_s[rows[0]])
        if not self._by_clock:
            return []
        if math.isnan(time_s):
            raise RfprintError(
                f"{bursts.file[row]}: has no recorded time to match with the clock times in "
                f"{self.path}; use --rtl433 in its place"
            )
        if len(self._tried_s) < _TRIED_TRANSMISSIONS:
            self._tried_s.append(time_s)
        # The log may be another dongle's, so its frequencies only tell which band it heard.
        center_hz, reach_hz = bursts.center_frequency[row], bursts.sample_rate[row]
        near = _on_frequency(_near(self._by_clock, time_s), center_hz, reach_hz)
        if len(self._names(near)) != 1:
            self._matched.update(self._names(near))
            return []
        return [min(near, key=lambda each: abs(each.time_s - time_s))] * len(rows)

    def _names(self, packages: Iterable[_Package]) -> set[str]:
        return {name for each in packages for name in self.senders.of(each.messages)}

    def _tag_of(self, file: str) -> tuple[str, ...] | None:
        """The longest tag that ends the file's path; untagged positions have the empty tag."""
        if not self._by_tag:
            return None
        parts = Path(file).absolute().parts
        endings = (parts[first:] for first in range(len(parts) + 1))
        return next((ending for ending in endings if ending in self._by_tag), None)


def _between(packages: list[_Package], first_s: float, last_s: float) -> list[_Package]:
    return packages[
        bisect_left(packages, first_s, key=_TIME) : bisect_right(packages, last_s, key=_TIME)
    ]


def _near(packages: list[_Package], clock_s: float) -> list[_Package]:
    return _between(packages, clock_s - _CLOCK_SLACK_S, clock_s + _CLOCK_SLACK_S)


def _on_frequency(packages: list[_Package], frequency_hz: float, reach_hz: float) -> list[_Package]:
    """A frequency that is not known rules nothing out."""
    return [each for each in packages if not abs(each.frequency_hz - frequency_hz) > reach_hz]


def _tag(message: Message) -> tuple[str, ...]:
    path = PurePosixPath(str(message.get("tag", "")).replace("\\", "/"))
    named = path.parts if path.suffix else ()  # else a fixed tag of the user's own
    return tuple(part for part in named if part != "..")


def _frequency_hz(message: Message) -> float:
    """The carrier that ``-M level`` adds in MHz, or the middle of two FSK tones."""
    tones = [float(message[key]) for key in ("freq", "freq1", "freq2") if key in message]
    return 1e6 * sum(tones) / len(tones) if tones else math.nan
