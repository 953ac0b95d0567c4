"""Reading rtl_433's JSON output as it lies on a disk: growing, torn, and in local time."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from rfprint.dataset.rtl433 import Message
from rfprint.support.errors import RfprintError
from rfprint.support.progress import log

MAX_LINE_BYTES = 2**20
_DISORDER_S = 60.0  # by which the lines of two programs that share a log may be out of order
_NAMED_LINES = 3  # that cannot be read; later ones go unmentioned
# A power cut leaves zero bytes, or half a line onto which the next run writes.
_RESUMPTION = re.compile(rb'\0+|(?<=.)(?=\{"time")')
_UNIX_TIME = re.compile(r"(\d{9,11}(?:\.\d+)?)(?:Z|[+-]\d{4})?")


class Log:
    """A file of one message a line. If it is ``growing``, its last line waits to be ended."""

    def __init__(self, path: Path, *, growing: bool) -> None:
        self._path, self._growing = path, growing
        self._read_bytes = self._lines = self._skipped = 0

    def read(self, take: Callable[[Message], None]) -> None:
        """Hand over each new message. A line that is none, or that ``take`` refuses, is skipped."""
        try:
            if self._path.stat().st_size < self._read_bytes:  # rotated or begun again
                self._read_bytes = self._lines = 0
            with self._path.open("rb") as stream:
                stream.seek(self._read_bytes)
                while line := stream.readline(MAX_LINE_BYTES):
                    if self._growing and not line.endswith(b"\n") and len(line) < MAX_LINE_BYTES:
                        break
                    self._read_bytes += len(line)
                    self._lines += 1
                    # rtl_433 mixes its own remarks with the messages.
                    for piece in (each for each in _RESUMPTION.split(line) if b"{" in each):
                        self._parse(piece, take)
        except OSError as error:
            if not (self._growing and self._lines):
                raise RfprintError(
                    f"{self._path}: cannot be read ({error.strerror}); check --labels"
                ) from error

    def _parse(self, text: bytes, take: Callable[[Message], None]) -> None:
        try:
            if not isinstance(message := json.loads(text), dict):
                raise ValueError("not an object")
            take(message)
        except (ValueError, KeyError, TypeError, RecursionError, OverflowError) as error:
            self._skipped += 1
            if self._skipped <= _NAMED_LINES:
                log.warning(
                    "%s: skipped line %d, which is not a message with a time (%s).%s",
                    *(self._path, self._lines, error),
                    " Further such lines are skipped too." * (self._skipped == _NAMED_LINES),
                )


class Clock:
    """Turns a log's successive clock times into Unix times."""

    def __init__(self) -> None:
        self._latest_s = -math.inf

    def readings_s(self, stamp: str) -> list[float]:
        """One; or two for a local time in autumn's repeated hour, until the log shows which."""
        if unix := _UNIX_TIME.fullmatch(stamp):
            return [float(unix[1])]
        time = datetime.fromisoformat(stamp)
        both = sorted({time.replace(fold=fold).timestamp() for fold in (0, 1)})
        # Time runs on through a log, so once it has stepped back the first pass is over.
        readings = [each for each in both if each > self._latest_s - _DISORDER_S] or both[-1:]
        self._latest_s = readings[0]
        return readings
