"""Writing files so that a slip, a failure or another writer never destroys what was there."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeAlias

from rfprint.support.errors import RfprintError
from rfprint.support.progress import log

PathLike: TypeAlias = str | os.PathLike[str]

_HEAD_BYTES = 4096


class FileKind(NamedTuple):
    """What an output is, and how an earlier one is known."""

    name: str  # with its article, as in "a model"
    recognizes: Callable[[Path], bool]

    @classmethod
    def starting(cls, name: str, pattern: bytes) -> "FileKind":
        """The kind whose first bytes match ``pattern``."""

        def recognizes(path: Path) -> bool:
            with path.open("rb") as file:
                return bool(re.match(pattern, file.read(_HEAD_BYTES), re.DOTALL))

        return cls(name, recognizes)

    def holds(self, path: PathLike) -> bool:
        with suppress(OSError):
            return Path(path).is_file() and self.recognizes(Path(path))
        return False


PICTURE = FileKind.starting("a picture", rb"\x89PNG|%PDF|(<\?xml.*)?<svg")


def require_replaceable(path: PathLike, kind: FileKind) -> None:
    """An output may take the place of nothing, of an empty file, or of one of its own kind."""
    if Path(path).is_file() and Path(path).stat().st_size and not kind.holds(path):
        raise RfprintError(f"{path}: is not {kind.name}, so it is kept; choose another name")


@contextmanager
def replacing(path: PathLike, kind: FileKind | None = None) -> Iterator[Path]:
    """Yield a scratch path that takes the place of ``path`` once the block ends without error.

    Give ``kind`` wherever the user chose the name. The scratch name keeps the suffix, for
    libraries that choose a format by it.
    """
    with _writing(path) as target:
        if kind:
            require_replaceable(path, kind)
        scratch = target.with_name(f".partial-{os.urandom(6).hex()}{target.suffix}")
        try:
            yield scratch
            with scratch.open("r+b") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, scratch)
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def locked(path: PathLike) -> Iterator[None]:
    """Take turns with every other process and thread that changes ``path``. It may be nested."""
    from filelock import FileLock, Timeout

    with _writing(path) as target:
        lock = FileLock(target.with_name(f".{target.name[:48]}.lock"), is_singleton=True)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            log.info("%s: waiting for another change to it.", path)
            lock.acquire()
    try:
        yield
    finally:
        if lock.lock_counter == 1:
            with suppress(OSError):  # a waiter sees that it went, and makes another
                Path(lock.lock_file).unlink()
        lock.release()


@contextmanager
def _writing(path: PathLike) -> Iterator[Path]:
    """Yield the real place of ``path``, and put the system's refusals in one line."""
    target = Path(path).resolve()
    try:
        if target.exists() and not target.is_file():
            raise RfprintError(f"{path}: is not a plain file; give the name of a file to write")
        target.parent.mkdir(parents=True, exist_ok=True)
        yield target
    except OSError as error:
        raise RfprintError(
            f"{path}: cannot be written ({error.strerror or error}); choose another place"
        ) from error
