"""rtl_433's messages, matched to bursts by time and frequency."""

from __future__ import annotations

import json
import math
import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime
from operator import attrgetter
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from rfprint.bursts import Bursts
from rfprint.dataset.rtl433 import DEFAULT_CENTER_HZ, Message
from rfprint.dataset.senders import Senders
from rfprint.support.errors import RfprintError
from rfprint.support.files import PathLike
from rfprint.support.progress import log

MAX_LINE_BYTES = 2**20
# rtl_433 reports the start of a package: repeats with no silence longer than this between them.
PACKAGE_GAP_S = 0.1
_LONGEST_PACKAGE_S = 3.0
# Sample positions are exact, but two programs' clocks, often in whole seconds, are not.
_POSITION_SLACK_S = 0.02
_CLOCK_SLACK_S = 1.5
# Its frequencies come from an FM demodulator, which noise pulls by up to this share of the rate.
_FREQUENCY_SLACK = 0.1
_UNIX_TIME = re.compile(r"(\d{9,11}(?:\.\d+)?)(?:Z|[+-]\d{4})?")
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


class _Previous(NamedTuple):
    file: str
    package: _Package
    end_s: float
    carrier_hz: float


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
        self._growing, self._on_message = growing, on_message
        self._read_bytes = self._lines = 0
        self._by_clock: list[_Package] = []
        self._by_tag: dict[tuple[str, ...], list[_Package]] = {}
        self._open: list[_Previous] = []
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
            if exact := stamp.startswith("@"):
                time_s = float(stamp[1:].removesuffix("s"))
                tag = file.absolute().parts if file else _tag(message)
                packages = self._by_tag.setdefault(tag, [])
            else:
                time_s, packages = _clock_time_s(stamp), self._by_clock
            if not math.isfinite(time_s):
                raise ValueError(f"time {stamp!r}")
            if self._on_message:
                self._on_message(Said(message, time_s, tag if exact else None))
            place = bisect_left(packages, time_s, key=_TIME)
            if place == len(packages) or packages[place].time_s != time_s:
                # One second may hold several packages, so it has no one frequency.
                frequency_hz = _frequency_hz(message) if exact else math.nan
                packages.insert(place, _Package(time_s, frequency_hz, {}))
            self.senders.count(message, packages[place].messages, exact=exact or "." in stamp)

    def refresh(self) -> None:
        """Read the lines that were added since the last call."""
        if self.path is None:
            return
        try:
            if self.path.stat().st_size < self._read_bytes:  # rotated or begun again
                self._read_bytes = self._lines = 0
            with self.path.open("rb") as stream:
                stream.seek(self._read_bytes)
                while line := stream.readline(MAX_LINE_BYTES):
                    if self._growing and not line.endswith(b"\n") and len(line) < MAX_LINE_BYTES:
                        break
                    self._read_bytes += len(line)
                    self._lines += 1
                    self._take(line)
        except OSError as error:
            if not (self._growing and self._lines):
                raise RfprintError(
                    f"{self.path}: cannot be read ({error.strerror}); check --labels"
                ) from error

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
            del packages[: bisect_left(packages, now_s - _LONGEST_PACKAGE_S, key=_TIME)]

    def missed(self, files: Iterable[str]) -> list[str]:
        """The senders that were decoded in these files, and that no burst has matched."""
        tags = {self._tag_of(file) for file in files}
        lists = (self._by_clock if tag is None else self._by_tag[tag] for tag in tags)
        heard = {name for packages in lists for package in packages for name in package.messages}
        chosen = self.senders.chosen
        return sorted(set(map(chosen, heard)) - set(map(chosen, self._matched)))

    def covers(self, bursts: Bursts) -> bool:
        """Whether :meth:`apply` would name a sender for each of these bursts."""
        still_open = self._open
        named = self.apply(bursts).sender != ""
        self._open = still_open
        return bool(named.all())

    def apply(self, bursts: Bursts) -> Bursts:
        """Fill ``sender`` and ``message``. Give each file's bursts in order, in any batches."""
        if bursts.tabular.any():
            raise RfprintError(f"{bursts.file[0]}: a table's rows have no times; omit --labels")
        sender, message = bursts.sender.copy(), bursts.message.copy()
        tags = {file: self._tag_of(file) for file in set(bursts.file)}
        for index, file in enumerate(bursts.file):
            if package := self._package(bursts, index, tags[file]):
                self._matched.update(package.messages)
                name, *others = self._names([package])
                if not others:
                    own = package.messages.get(name) or next(iter(package.messages.values()))
                    sender[index], message[index] = name, json.dumps(own)
        return bursts.replace(sender=sender, message=message)

    def _package(self, bursts: Bursts, index: int, tag: tuple[str, ...] | None) -> _Package | None:
        file, rate = bursts.file[index], bursts.sample_rate[index]
        packages = self._by_clock if tag is None else self._by_tag[tag]
        start_s = bursts.time_s[index] if tag is None else bursts.position[index] / rate
        end_s = start_s + bursts.length[index] / rate
        if packages and np.isnan(start_s):
            raise RfprintError(
                f"{file}: has no recorded time to match with the clock times in "
                f"{self.path}; use --rtl433 in its place"
            )
        center_hz, carrier_hz = bursts.center_frequency[index], bursts.carrier_hz[index]
        frequency_hz = carrier_hz + (DEFAULT_CENTER_HZ if np.isnan(center_hz) else center_hz)
        half_band_hz = bursts.bandwidth_hz[index] / 2

        def between(first_s: float, last_s: float) -> list[_Package]:
            first, last = (bisect_left(packages, each, key=_TIME) for each in (first_s, last_s))
            reach_hz = half_band_hz + _FREQUENCY_SLACK * rate
            # Written so that a frequency which is not known rules nothing out.
            return [
                each
                for each in packages[first:last]
                if not abs(each.frequency_hz - frequency_hz) > reach_hz
            ]

        if tag is None:
            near = between(start_s - _CLOCK_SLACK_S, start_s + _CLOCK_SLACK_S)
            if len(self._names(near)) > 1:
                self._matched.update(self._names(near))
                self._open = []
                return None
        else:
            near = between(start_s - _POSITION_SLACK_S, end_s)
        package = min(near, key=lambda each: abs(each.time_s - start_s), default=None)
        self._open = [
            last
            for last in self._open
            if last.file == file and start_s - last.end_s <= PACKAGE_GAP_S
        ]
        repeated = (
            last.package
            for last in self._open
            if start_s - last.package.time_s < _LONGEST_PACKAGE_S
            and not abs(last.carrier_hz - carrier_hz) > half_band_hz
        )
        # rtl_433 often locks on only at the second repeat.
        package = package or next(iter([*repeated, *between(end_s, end_s + PACKAGE_GAP_S)]), None)
        if package:
            self._open = [_Previous(file, package, end_s, carrier_hz), *self._open]
        return package

    def _names(self, packages: Iterable[_Package]) -> set[str]:
        return {name for each in packages for name in self.senders.of(each.messages)}

    def _tag_of(self, file: str) -> tuple[str, ...] | None:
        """The longest tag that ends the file's path; untagged positions have the empty tag."""
        if not self._by_tag:
            return None
        parts = Path(file).absolute().parts
        endings = (parts[first:] for first in range(len(parts) + 1))
        return next((ending for ending in endings if ending in self._by_tag), None)

    def _take(self, line: bytes) -> None:
        # rtl_433 mixes its own messages and statistics with the packages.
        if b"{" not in line:
            return
        try:
            record = json.loads(line)
            if not isinstance(record, dict):
                raise ValueError("not an object")
            self.add([record])
        except (ValueError, KeyError, TypeError, RecursionError, OverflowError) as error:
            problem = (
                f"{self.path}: line {self._lines} is not a package with a time ({error}); "
                "give rtl_433's own -F json output, one object a line"
            )
            if not self._growing:
                raise RfprintError(problem) from error
            log.warning("%s", problem)


def _tag(message: Message) -> tuple[str, ...]:
    path = PurePosixPath(str(message.get("tag", "")).replace("\\", "/"))
    named = path.parts if path.suffix else ()  # else a fixed tag of the user's own
    return tuple(part for part in named if part != "..")


def _frequency_hz(message: Message) -> float:
    """The carrier that ``-M level`` adds in MHz, or the middle of two FSK tones."""
    tones = [float(message[key]) for key in ("freq", "freq1", "freq2") if key in message]
    return 1e6 * sum(tones) / len(tones) if tones else math.nan


def _clock_time_s(stamp: str) -> float:
    unix = _UNIX_TIME.fullmatch(stamp)
    return float(unix[1]) if unix else datetime.fromisoformat(stamp).timestamp()
