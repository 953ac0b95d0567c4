"""Which files make up a SigMF recording."""

import json
from contextlib import suppress
from pathlib import Path

from rfprint.io.guards import first_bytes

META = ".sigmf-meta"
DATA = ".sigmf-data"
COLLECTION = ".sigmf-collection"
ARCHIVES = (".sigmf", ".sigmf.gz", ".sigmf.xz", ".sigmf.zip")
SUFFIXES = (META, DATA, COLLECTION, *ARCHIVES)


def pair(path: Path) -> tuple[Path, Path]:
    """The metadata and data files, given either one or the name that they share."""
    if path.suffix.lower() not in (META, DATA, ".sigmf"):
        return path.with_name(path.name + META), path.with_name(path.name + DATA)
    if path.suffix.isupper():
        return path.with_suffix(META.upper()), path.with_suffix(DATA.upper())
    return path.with_suffix(META), path.with_suffix(DATA)


def metadata_of(path: Path) -> Path | None:
    """The metadata file that describes the samples in ``path``, if one lies beside it."""
    if path.suffix.lower() == META or not path.name:
        return None
    if path.suffix.lower() == DATA:
        return next(filter(Path.is_file, pair(path)[:1]), None)
    for metadata in (path.with_suffix(META), path.with_name(path.name + META)):
        with suppress(OSError):  # its name may be too long
            head = first_bytes(metadata).decode(errors="replace") if metadata.is_file() else ""
            quoted = (json.dumps(path.name, ensure_ascii=escaped) for escaped in (True, False))
            if '"core:dataset"' in head and any(name in head for name in quoted):
                return metadata
    return None
