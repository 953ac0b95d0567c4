"""SigMF metadata, read leniently: only what would change the samples' meaning is refused."""

import json
import math
import re
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from rfprint.io.capture import Annotation, Segment, one_rate
from rfprint.io.guards import (
    MAX_METADATA_BYTES,
    MAX_METADATA_OBJECTS,
    excerpt,
    first_bytes,
    require_within,
)
from rfprint.support.errors import RfprintError
from rfprint.support.progress import log

SIMULATED = "rfprint:simulated"
ORACLE_NAME = re.compile(r"WiFi_air_X310_(\w+?)_(\d+ft_run\d+)\.")  # serial, then sitting
# These only describe a recording, so its samples mean the same without them.
_DESCRIPTIVE_EXTENSIONS = re.compile(
    "adsb|antenna|capture_details|ntia-.*|rfprint|sdrangel|signal|spatial|traceability|wifi"
)
ANNOTATION_KEYS = {
    "start": "core:sample_start",
    "count": "core:sample_count",
    "label": "core:label",
    "lower_hz": "core:freq_lower_edge",
    "upper_hz": "core:freq_upper_edge",
    "comment": "core:comment",
}


def require_parsable(path: Path, text: bytes) -> None:
    remedy = "split the recording, or drop annotations"
    require_within(path, "or more bytes of metadata", len(text), MAX_METADATA_BYTES, remedy)
    objects = text.count(b"{") + text.count(b"[")
    require_within(path, "objects and lists", objects, MAX_METADATA_OBJECTS, remedy)


class Metadata:
    """The fields of one recording, with numbers checked as they are asked for."""

    def __init__(self, path: Path, text: bytes | None = None) -> None:
        """Parse the file at ``path``, or a ``text`` that came out of it."""
        text = first_bytes(path, MAX_METADATA_BYTES + 1) if text is None else text
        require_parsable(path, text)
        self.path, self.whole = path, json.loads(text)
        if not isinstance(self.whole, dict):
            raise RfprintError(
                f"{path}: is not SigMF metadata, which is a JSON object; save it again"
            )
        # ORACLE saved the sigmf package's object instead of its metadata.
        nested = "global" not in self.whole and isinstance(self.whole.get("_metadata"), dict)
        self.document: dict[str, Any] = self.whole["_metadata"] if nested else self.whole
        if not isinstance(self.document.get("global"), dict):
            raise RfprintError(f"{path}: has no 'global' object, so is not SigMF; save it again")
        self.fields: dict[str, Any] = self.document["global"]
        bare_type = self.fields.get("core:datatype") == "cf32"
        self.is_oracle = nested + bare_type + bool(ORACLE_NAME.match(path.name)) >= 2
        self.offset = self.count(self.fields, "core:offset")
        self.captures = sorted(
            self.entries("captures") or [{}], key=lambda c: self.count(c, "core:sample_start")
        )

    def entries(self, section: str) -> list[dict[str, Any]]:
        entries = self.document.get(section) or []
        entries = [entries] if isinstance(entries, dict) else entries
        if not isinstance(entries, list) or not all(isinstance(e, dict) for e in entries):
            raise RfprintError(f"{self.path}: '{section}' is not a list of objects; correct it")
        return entries

    def number(self, entry: dict[str, Any], key: str) -> float | None:
        value = entry.get(key)
        if value is None or value == "":
            return None
        if isinstance(value, int | float | str) and not isinstance(value, bool):
            with suppress(ValueError, OverflowError):
                if math.isfinite(float(value)):
                    return float(value)
        raise self._bad(key, value, "a number")

    def count(self, entry: dict[str, Any], key: str, default: int = 0) -> int:
        value = entry.get(key)
        if type(value) is int and value >= 0:
            return value
        number = self.number(entry, key)
        if number is not None and (number < 0 or not number.is_integer()):
            raise self._bad(key, value, "a whole number, 0 or more")
        return default if number is None else int(number)

    def sample_rate(self, given: float | None) -> float | None:
        """Some programs, such as SDRangel, state one for each segment under their own prefix."""
        rates = []
        for capture in self.captures:
            own = [self.number(capture, key) for key in capture if key.endswith(":sample_rate")]
            rates += own or [None if given else self.number(self.fields, "core:sample_rate")]
        return one_rate(self.path, rates)

    @property
    def extensions(self) -> tuple[dict[str, Any], ...]:
        """Those declared. One that is unknown here, and said to be required, is refused."""
        declared = self.fields.get("core:extensions")
        found = [e for e in declared if isinstance(e, dict)] if isinstance(declared, list) else []
        for extension in found:
            name = str(extension.get("name"))
            if extension.get("optional") is False and not _DESCRIPTIVE_EXTENSIONS.fullmatch(name):
                raise RfprintError(
                    f"{self.path}: requires the SigMF extension {excerpt(name)!r}, which rfprint "
                    f"lacks; if the samples are plain IQ without it, mark it optional"
                )
        return tuple(found)

    def center_frequency(self, capture: dict[str, Any]) -> float | None:
        for entry in (capture, self.fields):
            for key in ("core:frequency", "core:center_frequency", "frequency"):
                if (hertz := self.number(entry, key)) is not None:
                    return hertz
        return None

    def time_s(self, capture: dict[str, Any]) -> float | None:
        """A time that is not ISO 8601 is unknown: it only helps to group sessions."""
        try:
            moment = datetime.fromisoformat(capture.get("core:datetime", "").strip().upper())
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except (ValueError, AttributeError, OverflowError):
            return None

    def annotations(self, segments: Sequence[Segment], first: int) -> tuple[Annotation, ...]:
        """Those within the samples, in order. One with no count runs to its segment's end."""
        starts = [segment.start for segment in segments]
        total = segments[-1].start + segments[-1].count
        known = set(ANNOTATION_KEYS.values())
        found, beyond = [], 0
        for entry in self.entries("annotations"):
            start = self.count(entry, "core:sample_start", first) - first
            segment = segments[max(bisect_right(starts, start) - 1, 0)]
            rest = segment.start + segment.count - start
            stop = min(start + self.count(entry, "core:sample_count", rest), total)
            beyond += start >= total
            if stop > max(start, 0):
                annotation = Annotation(
                    max(start, 0),
                    stop - max(start, 0),
                    _text(entry.get("core:label")),
                    self._edge(entry, "core:freq_lower_edge"),
                    self._edge(entry, "core:freq_upper_edge"),
                    _text(entry.get("core:comment")),
                    {key: value for key, value in entry.items() if key not in known},
                )
                found.append(annotation)
        if beyond:
            log.warning("%s: %d annotations lie past its end; it may be cut.", self.path, beyond)
        return tuple(sorted(found, key=lambda annotation: annotation.start))

    def _edge(self, entry: dict[str, Any], key: str) -> float | None:
        """An edge is only for show, so one that is no number is unknown."""
        with suppress(RfprintError):
            return self.number(entry, key)
        return None

    def _bad(self, key: str, value: object, wanted: str) -> RfprintError:
        shown = excerpt(repr(value))
        return RfprintError(f"{self.path}: {key} is {shown}; it must be {wanted}")


def _text(value: object) -> str:
    return "" if value is None else str(value).strip(" \t\r\n\0")
