import gc
import logging
from contextlib import contextmanager

import numba
import numpy as np
import pytest

from rfprint.support import jit
from rfprint.support.progress import reporting


@pytest.mark.parametrize(("writable", "words"), [(True, "later runs"), (False, "NUMBA_CACHE_DIR")])
def test_a_compile_says_why_it_waits_and_works_without_a_cache(
    writable, words, monkeypatch, caplog
):
    def enable_caching(_):
        if not writable:
            raise RuntimeError("no locator available")

    monkeypatch.setattr(numba.core.dispatcher.Dispatcher, "enable_caching", enable_caching)
    monkeypatch.setattr(jit, "_uncached", [])
    jit._explain_wait.cache_clear()
    with caplog.at_level(logging.INFO, "rfprint"):
        assert jit.kernel(lambda value: value + 1)(1) == 2
    assert words in caplog.text


def test_a_callee_is_compiled_within_its_caller_and_can_still_be_called(monkeypatch):
    monkeypatch.setattr(numba.core.dispatcher.Dispatcher, "enable_caching", lambda _: None)
    tasks = []

    @contextmanager
    def reporter(description, total):
        tasks.append(description)
        yield lambda steps=1, note="": None

    @jit.kernel
    def doubled(values, factor=2):
        return values * factor

    @jit.kernel
    def last_doubled(values):
        return doubled(values)[-1]

    with reporting(reporter):
        assert last_doubled(np.arange(4)) == 6
        assert tasks == ["Compiling"]
        assert doubled(np.arange(2), factor=3).tolist() == [0, 3]
        assert last_doubled(np.arange(5)) == 8
    assert tasks == ["Compiling"] * 2
    assert gc.isenabled()
