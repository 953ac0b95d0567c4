"""Naming each burst's device, and refusing labels that would teach a model the wrong thing."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rfprint.bursts import Bursts, FrontEnd
from rfprint.dataset.folders import Entry
from rfprint.support.errors import RfprintError, require_choice
from rfprint.support.files import PathLike
from rfprint.support.progress import log

LABEL_SOURCES = ("folder", "sender", "annotation")
_NEEDS = {
    "sender": "it takes Wi-Fi frames that decode, --rtl433, or --labels with matching times",
    "annotation": "it takes SigMF annotations with a core:label",
}


class Naming(NamedTuple):
    """Where devices' names come from: one of ``LABEL_SOURCES``, one given name, or the default."""

    label_by: str | None = None
    device: str | None = None

    @classmethod
    def chosen(cls, label_by: str | None, device: str | None, *, has_labels: bool) -> Naming:
        if label_by is not None:
            require_choice("source of labels", label_by, LABEL_SOURCES)
        if device is not None and (label_by or not device):
            raise RfprintError("--device takes a name, and cannot be used with --label-by")
        return cls(label_by or ("sender" if has_labels and not device else None), device)

    def takes_annotations(self, entry: Entry) -> bool:
        return self.label_by == "annotation" or (self == Naming() and not entry.folders)

    def applied(self, bursts: Bursts, entry: Entry, *, has_own_labels: bool) -> Bursts:
        """Fill one input's devices and sessions. Its own labels outrank its folders."""
        device, folders = bursts.device, entry.folders
        if self.device is None and self.label_by in (None, "folder"):
            if folders:
                device = np.where((device != "") & has_own_labels, device, folders[0])
            # Where the input names its own devices, a folder that is none of them is a session.
            folders = folders[1:] or (() if set(folders) & set(device) else folders)
        else:
            device = bursts.sender if self.label_by == "sender" else device
            # No folder names the device, so DEVICE/SESSION/ and plain SESSION/ are both understood.
            folders = folders[1:] or folders
        session = np.where(bursts.session == "", folders[0] if folders else "", bursts.session)
        return bursts.replace(device=self.device or device, session=session)

    def check(self, parts: Sequence[Bursts], entries: Sequence[Entry]) -> None:
        """Refuse unusable labels, given each input's bursts, the unlabelled among them."""
        found = sum(map(len, parts))
        named = sum(int((part.device != "").sum()) for part in parts)
        if not found and len(entries) == 1:
            raise no_bursts(entries[0].path, parts[0].front_end)
        if self.label_by not in ("sender", "annotation"):
            self._check_places(parts, entries)
        elif not named:
            raise RfprintError(
                f"{entries[0].path}: none of {found} bursts has a known {self.label_by}; "
                f"{_NEEDS[self.label_by]}, or else use DEVICE/ folders"
            )
        if named < found:
            log.info("Left out %d of %d bursts, whose device is not known.", found - named, found)

    def _check_places(self, parts: Sequence[Bursts], entries: Sequence[Entry]) -> None:
        by_place = defaultdict(list)
        for part, entry in zip(parts, entries, strict=True):
            if len(part) and (part.device == "").all():
                raise RfprintError(
                    f"{entry.path}: names no device; put captures in DEVICE/ folders and give the "
                    "folder above them, or use --device, --label-by sender or --rtl433"
                )
            by_place[entries[0].path if self.device else _device_folder(entry)].append(part)
        for place, own in by_place.items():
            if not any(map(len, own)):
                raise no_bursts(place, own[0].front_end)
            _warn_of_unaddressed(place, own)
        for part, entry in zip(parts, entries, strict=True):
            if not len(part):
                log.warning("%s: no bursts were found.", entry.path)


def no_bursts(place: PathLike, front_end: FrontEnd) -> RfprintError:
    """The refusal of an input in which nothing was found."""
    return RfprintError(
        f"{place}: no bursts were found with --signal {front_end.signal}; "
        "check --signal, --rate and --format with 'rfprint inspect'"
    )


def _device_folder(entry: Entry) -> Path:
    return entry.path.parents[len(entry.folders) - 1] if entry.folders else entry.path


def _warn_of_unaddressed(place: Path, parts: Sequence[Bursts]) -> None:
    senders: dict[str, Counter[str]] = defaultdict(Counter)
    for part in parts:
        for device, sender in zip(part.device, part.sender, strict=True):
            if device:
                senders[device][sender] += 1
    for device, counts in senders.items():
        unaddressed = counts.pop("", 0)
        if counts and unaddressed > counts.total() / 10:
            log.warning(
                "%s: %d bursts bear no readable address, and count as %r; "
                "--label-by sender leaves them out.",
                *(place, unaddressed, device),
            )
