"""Progress of long work. The library reports; whoever calls it decides what is shown."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Protocol, TypeAlias

log = logging.getLogger("rfprint")


class Advance(Protocol):
    def __call__(self, steps: float = 1, note: str = "") -> None: ...


Reporter: TypeAlias = Callable[[str, float | None], AbstractContextManager[Advance]]


@contextmanager
def silent(description: str, total: float | None) -> Iterator[Advance]:
    """The reporter that shows nothing."""
    yield lambda steps=1, note="": None


_reporter: ContextVar[Reporter] = ContextVar("reporter", default=silent)
_quiet = ContextVar("quiet", default=False)
log.addFilter(lambda record: not _quiet.get())


def track(description: str, total: float | None) -> AbstractContextManager[Advance]:
    """Report on a job of ``total`` steps: ``with track("Reading", n) as advance: advance()``."""
    return _reporter.get()(description, total)


@contextmanager
def reporting(reporter: Reporter) -> Iterator[None]:
    """Send all progress within the block to ``reporter``."""
    token = _reporter.set(reporter)
    try:
        yield
    finally:
        _reporter.reset(token)


@contextmanager
def quietly() -> Iterator[None]:
    """For work that nobody asked to follow: within the block, this thread logs nothing."""
    token = _quiet.set(True)
    try:
        with reporting(silent):
            yield
    finally:
        _quiet.reset(token)
