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

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()  # what callers link
        for linked, own in zip(self._shared_module.functions, self._final_module.functions, strict=True):
            if not own.is_declaration and own.linkage.name != "internal":
                linked.linkage, own.linkage = "linkonce_odr", "available_externally"


class _CalleeCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        super().__init__(typing, target, _Unfinished(target.codegen(), "callee"), *others)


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
