"""Spreading batches over cores, for work that releases the interpreter lock."""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from functools import cache, partial
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")


def thread_count() -> int:
    """The cores that this process may use, capped by ``OMP_NUM_THREADS``."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores or 1, int(limit)) if limit.isdecimal() else cores or 1)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    """For work that has threads of its own, whose cores BLAS's idle threads would spin on."""
    limit: AbstractContextManager[object] = _thread_pools().limit(limits=1, user_api="blas")
    return limit


def map_batches(work: Callable[[slice], Result], count: int, *, batch: int) -> list[Result]:
    """Call ``work`` on successive slices of ``range(count)``, in threads; results keep order."""
    slices = [slice(first, min(first + batch, count)) for first in range(0, count, batch)]
    if min(cores := thread_count(), len(slices)) <= 1:
        return [work(part) for part in slices]
    # A cancelled request stays queued while its helper is busy, so it must hold on to nothing.
    waiting, results = deque(enumerate(partial(work, part) for part in slices)), {}

    def drain() -> None:
        try:
            while job := _taken(waiting):
                results[job[0]] = job[1]()
        finally:
            waiting.clear()  # after an error, no more is begun

    # The caller works too, and waits for no helper that is busy elsewhere, so calls may nest.
    with one_blas_thread():
        asked = [_helpers(os.getpid(), cores - 1).submit(drain) for _ in slices[1:cores]]
        try:
            drain()
        finally:
            wait(begun := [each for each in asked if not each.cancel()])
    for each in begun:
        each.result()
    return [results.pop(number) for number in range(len(slices))]


def _taken(waiting: deque[Result]) -> Result | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


@cache
def _helpers(process: int, count: int) -> ThreadPoolExecutor:
    """Threads that last, as starting one costs more than many a batch. A fork needs its own."""
    return ThreadPoolExecutor(count, "rfprint-helper")


def map_rows(work: Callable[..., Result], *arrays: Any, batch: int) -> list[Result]:
    """As :func:`map_batches`, where ``work`` takes the same rows of each array."""
    return map_batches(
        lambda part: work(*(each[part] for each in arrays)), len(arrays[0]), batch=batch
    )
