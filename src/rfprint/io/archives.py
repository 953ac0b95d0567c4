"""Tar and zip archives. No member's name ever becomes a path, so nothing is written outside."""

import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, TypeAlias

from rfprint.io.guards import MAX_ENTRIES, require_loadable, require_within
from rfprint.io.storage import Extent, Scratch


class Member(NamedTuple):
    archive: Path
    size: int
    open: Callable[[], Any]
    offset: int | None = None  # in the archive, where its bytes lie there as they are

    def extent(self) -> Extent:
        """Its bytes, unpacked only if need be."""
        if self.offset is not None:
            return Extent(self.archive, self.offset, self.size)
        require_loadable(self.archive, self.size)
        with self.open() as file:
            scratch = Scratch(self.archive, iter(partial(file.read, 2**20), b""))
        return Extent(scratch.path, 0, self.size, scratch)


Members: TypeAlias = dict[PurePosixPath, Member]


def open_archive(path: Path) -> AbstractContextManager[Members]:
    """The archive's files by name, less those that macOS adds."""
    return (_zip_members if path.suffix.lower() in (".zip", ".npz") else _tar_members)(path)


@contextmanager
def _zip_members(path: Path) -> Iterator[Members]:
    with zipfile.ZipFile(path) as archive:
        require_within(path, "members", len(archive.infolist()), MAX_ENTRIES, "unpack it")
        yield {
            name: Member(path, info.file_size, partial(archive.open, info))
            for info in archive.infolist()
            if not (name := PurePosixPath(info.filename)).name.startswith("._")
        }


@contextmanager
def _tar_members(path: Path) -> Iterator[Members]:
    members = {}
    with path.open("rb") as file, tarfile.open(fileobj=file) as archive:
        stream: Any = archive.fileobj
        compressed = stream is not file
        for count, info in enumerate(archive, 1):
            require_within(path, "or more members", count, MAX_ENTRIES, "unpack it")
            if compressed:
                require_loadable(path, info.offset_data + info.size)
            if info.isfile() and not (name := PurePosixPath(info.name)).name.startswith("._"):
                offset = None if compressed or info.issparse() else info.offset_data
                members[name] = Member(path, info.size, partial(archive.extractfile, info), offset)
        while compressed and stream.read(2**20):  # its checksum is compared only at the end
            require_loadable(path, stream.tell())
        yield members
