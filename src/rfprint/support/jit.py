"""Numba with the project's settings: cached on disk, and free of the interpreter lock.

A user's first run waits for the compiler, so kernels keep to loops over scalars. Assigning an
array or a tuple to a slice takes 1.5 s to compile; `np.where`, `@` or `.max()`, 0.2 to 1 s each.
"""

import gc
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar, cast

import numba
from numba.core.compiler import Compiler
from numba.extending import overload

from rfprint.support.linking import CalleeCompiler
from rfprint.support.progress import log, track

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    "nogil": True,
    # Lets sums vectorise, yet keeps NaN and infinity meaningful.
    "fastmath": {"reassoc", "contract", "arcp", "nsz", "afn"},
    "error_model": "numpy",
    "no_cpython_wrapper": False,
    "no_cfunc_wrapper": True,
}
_uncached: list[str] = []  # kernels for which Numba found no folder that it can write


def kernel(function: Function) -> Function:
    """Compile a hot loop on first use. Indices are not checked, so callers check shapes."""
    compiled = numba.njit(pipeline_class=_ReportingCompiler, **_OPTIONS)(function)
    try:
        compiled.enable_caching()
    except RuntimeError:
        _uncached.append(function.__name__)

    @wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        return compiled(*arguments, **named)

    # Another kernel that calls this one takes it in as a part of itself.
    as_callee = overload(call, _OPTIONS | {"pipeline_class": CalleeCompiler}, strict=False)
    as_callee(lambda *arguments, **named: function)
    return cast(Function, call)


class _ReportingCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        _explain_wait()
        collecting = gc.isenabled()
        gc.disable()  # or it walks the compiler's growing trees again and again
        try:
            with track("Compiling", None) as advance:
                advance(note=function.__module__.removeprefix("rfprint."))
                return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()

    # CPython keeps frames in chunks of 16 kB, and maps and unmaps one whenever a call crosses its
    # end, as the compiler's deep calls do all the time. A large frame gets a roomy chunk.
    compile_extra.__code__ = compile_extra.__code__.replace(co_stacksize=2**15)


@cache
def _explain_wait() -> None:
    if _uncached:
        log.warning(
            "Compiling for this processor, as every run must while no cache can be written; "
            "set NUMBA_CACHE_DIR to a folder of your own."
        )
    else:
        log.info("Compiling for this processor; later runs reuse the result and start quickly.")
