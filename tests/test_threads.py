import multiprocessing
import threading
import weakref

import numpy as np
import pytest

from rfprint.support import threads
from rfprint.support.threads import map_batches


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 3)


def meeting(count=3):
    """Batches that end only once each has a thread of its own."""
    barrier = threading.Barrier(count, timeout=20)

    def work(part):
        barrier.wait()
        return part.start

    return map_batches(work, count, batch=1)


def test_batches_run_side_by_side_and_keep_their_order():
    assert meeting() == [0, 1, 2]


def test_calls_may_nest():
    def inner(outer):
        return map_batches(lambda part: (outer.start, part.stop), 5, batch=2)

    assert map_batches(inner, 9, batch=1) == [[(at, 2), (at, 4), (at, 5)] for at in range(9)]


@pytest.mark.parametrize("in_caller", [True, False])
def test_an_error_in_any_thread_reaches_the_caller(in_caller):
    barrier, caller = threading.Barrier(3, timeout=20), threading.current_thread()

    def work(part):
        barrier.wait()
        if (threading.current_thread() is caller) == in_caller:
            raise KeyError(part.start)

    with pytest.raises(KeyError):
        map_batches(work, 3, batch=1)
    assert meeting() == [0, 1, 2]


def test_a_forked_process_has_threads_of_its_own():
    meeting()
    (child := multiprocessing.get_context("fork").Process(target=meeting)).start()
    child.join()
    assert child.exitcode == 0


def test_a_nested_call_lets_go_of_its_data_while_the_helpers_are_busy():
    barrier = threading.Barrier(3, timeout=20)

    def work(_):
        barrier.wait()
        alive = weakref.ref(data := np.arange(4))
        map_batches(data.__getitem__, 4, batch=1)
        del data
        gone = alive() is None
        barrier.wait()
        return gone

    assert map_batches(work, 3, batch=1) == [True] * 3
