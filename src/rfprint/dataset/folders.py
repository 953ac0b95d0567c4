"""Finding the captures in folders, and what their places say about them."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rfprint import io
from rfprint.io.formats import may_hold_samples
from rfprint.support.errors import RfprintError
from rfprint.support.files import PathLike
from rfprint.support.progress import log

MAX_DEPTH = 32
# Folders that operating systems and archivers leave beside a user's own.
_LITTER = {"__MACOSX", "__pycache__", "$RECYCLE.BIN", "System Volume Information", "@eaDir"}


class Entry(NamedTuple):
    """A file to read, and the folders that lead to it from the path that the user gave."""

    path: Path
    folders: tuple[str, ...] = ()


def list_entries(paths: PathLike | Sequence[PathLike]) -> list[Entry]:
    """Each capture or table among ``paths`` once, folders in natural order.

    A file that is named outright is always taken.
    """
    entries: dict[Path, Entry] = {}
    for given in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        try:
            found = list(_walk(given, (), ())) if given.is_dir() else [Entry(given)]
            for entry in found:
                first = entries.setdefault(_identity(entry.path), entry)
                if first.folders[:1] != entry.folders[:1] and first.folders and entry.folders:
                    log.warning("%s: is the same file as %s; read once.", entry.path, first.path)
        except OSError as error:
            raise RfprintError(
                f"{error.filename or given}: cannot be read ({error.strerror}); check the path"
            ) from error
        if not found:
            raise RfprintError(
                f"{given}: holds no captures or burst tables; "
                "name a file outright to hear why it is not read"
            )
    if not entries:
        raise RfprintError("no input was given; name a capture or a folder")
    return list(entries.values())


def _walk(folder: Path, names: tuple[str, ...], above: tuple[Path, ...]) -> Iterator[Entry]:
    real = folder.resolve()
    if any(ancestor.is_relative_to(real) for ancestor in above):  # a link that leads back up
        return
    if len(names) > MAX_DEPTH:
        raise RfprintError(f"{folder}: lies over {MAX_DEPTH} folders deep; name a folder nearer it")
    passed_over = []
    for path in sorted(folder.iterdir(), key=_natural_order):
        if path.name.startswith(".") or path.name in _LITTER:
            continue
        if path.is_dir():
            yield from _walk(path, (*names, _as_text(path.name)), (*above, real))
        elif (kind := io.classify(path)) is io.Kind.CAPTURE:
            yield Entry(path, names)
        elif kind is io.Kind.OTHER and may_hold_samples(path):
            passed_over.append(path)
    if passed_over:
        more = f", and {len(passed_over) - 1} more beside it" * (len(passed_over) > 1)
        log.warning(
            "%s%s: left out, as not in a known format; if it is a recording, "
            "name it outright to hear what it needs.",
            *(passed_over[0], more),
        )


def _identity(path: Path) -> Path:
    """The same for links to one file, and for the two files of a SigMF pair."""
    real = Path(os.path.realpath(path))
    return real.with_suffix(".sigmf-meta") if real.suffix.lower() == ".sigmf-data" else real


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split(r"([0-9]+)", path.name.casefold())
    return [int(piece) if odd % 2 else piece for odd, piece in enumerate(pieces)], path.name


def _as_text(name: str) -> str:
    """A folder's name as it would be typed, whichever system made the folder."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))
