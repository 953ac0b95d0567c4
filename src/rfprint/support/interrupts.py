"""Ending long work in good order on Ctrl-C or SIGTERM."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def stopped_by_signals(stop: Callable[[], object]) -> Iterator[None]:
    """Let the first Ctrl-C or SIGTERM call ``stop``. A second one is not waited for."""

    def restore() -> None:
        for number, handler in earlier.items():
            signal.signal(number, handler)

    def handle(number: int, frame: object) -> None:
        stop()
        restore()

    # Python gives signals to the main thread alone.
    heard = threading.current_thread() is threading.main_thread()
    earlier = {n: signal.signal(n, handle) for n in (signal.SIGINT, signal.SIGTERM) if heard}
    try:
        yield
    finally:
        restore()
