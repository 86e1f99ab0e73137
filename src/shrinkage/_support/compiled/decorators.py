"""The one Numba decorator that every kernel uses."""

import gc
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import llvmlite.binding
import numba
from numba.core import event
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typed_passes import NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes
from numba.extending import get_cython_function_address

from shrinkage._support.compiled.cache import KernelCache

_OPTIONS = {
    "nogil": True,
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` at its first call and keep the result on disk."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no writable cache folder: compile in every process
        dispatcher._cache = KernelCache(function)
    return dispatcher


class _Unfinished(JITCodeLibrary):
    """A callee's code. Numba would optimise it and make machine code of it, and then again within each caller."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        # Its own callees are linked only when a kernel asks for it, and not again at each level in between.
        self.callees, self._linking_libraries = vars(self)["_linking_libraries"], list[Any]()
        super().finalize()

    def _verify_declare_only_symbols(self) -> None:
        """The kernel's library does."""

    def _get_module_for_linking(self) -> Any:
        order: list[Any] = []

        def visit(library: Any) -> None:
            if library not in order:
                for other in getattr(library, "callees", ()):
                    visit(other)
                order.append(library)

        visit(self)
        module = self._shared_module.clone()
        for library in order[-2::-1]:  # the linker takes only what is called already
            module.link_in(JITCodeLibrary._get_module_for_linking(library), preserve=True)
        return module

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()  # what callers link
        for linked, own in zip(self._shared_module.functions, self._final_module.functions, strict=True):
            if not own.is_declaration and own.linkage.name != "internal":
                linked.linkage, own.linkage = "linkonce_odr", "available_externally"


class _CalleeCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        super().__init__(typing, target, _Unfinished(target.codegen(), "callee"), *others)

    def define_pipelines(self) -> Any:
        # A callee has no closures and no array expressions, and the search for them takes a tenth of the time.
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            step for step in pipeline.passes if step[0] not in (InlineClosureLikes, NopythonRewrites)
        ]
        pipeline.finalize()
        return [pipeline]


_CALLEE_OPTIONS = {"no_cpython_wrapper": True, "_nrt": False, "pipeline_class": _CalleeCompiler, **_OPTIONS}


def callee(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call; it cannot allocate, and so needs no reference counts."""
    return numba.njit(**_CALLEE_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A `callee` so short that a call would cost more than its body."""
    return numba.njit(forceinline=True, **_CALLEE_OPTIONS)(function)


def fortran(library: str, name: str, arguments: int) -> Any:
    """A routine of SciPy's BLAS or LAPACK, linked by name so that kernels that call it can be cached."""
    symbol = f"shrinkage_{name}"
    llvmlite.binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))
    return numba.types.ExternalFunction(symbol, numba.types.void(*[numba.types.uintp] * arguments))


class _CompileNotice(event.Listener):
    """Says once why the first fit waits, and pauses the garbage collector, which takes a twelfth of that time."""

    said, pauser = False, None

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""  # other packages' kernels come here too
        if module.startswith("shrinkage.") and gc.isenabled():
            self.pauser = started.data
            gc.disable()
        if not self.said and module.startswith("shrinkage."):
            self.said = True
            print("shrinkage: compiling the solver; this takes a few seconds, once.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        if ended.data is self.pauser:
            self.pauser = None
            gc.enable()


event.register("numba:compile", _CompileNotice())
