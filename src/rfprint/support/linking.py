"""Compiling a kernel only as far as another kernel needs it.

Numba optimises every function and makes machine code of it, and then does both again inside each
of its callers. Doing them once, in the outermost caller, spares a third of a first run.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class CalleeCompiler(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        state = self.state
        state.library = _CalleeLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        # Not an option of the decorator: what Numba has compiled under other options, such as
        # its `np.empty`, it compiles again.
        state.flags.no_cpython_wrapper = True
        return super().define_pipelines()


class _CalleeLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # which keeps a copy for the callers
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"  # LLVM makes no machine code of these
        super()._finalize_final_module()
