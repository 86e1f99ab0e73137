"""The one Numba decorator that every kernel uses."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import llvmlite.binding
import numba
from numba.core import event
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


def callee(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call; it cannot allocate, and so needs no reference counts."""
    return numba.njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A `callee` so short that a call would cost more than its body."""
    return numba.njit(no_cpython_wrapper=True, _nrt=False, forceinline=True, **_OPTIONS)(function)


def fortran(library: str, name: str, arguments: int) -> Any:
    """A routine of SciPy's BLAS or LAPACK, linked by name so that kernels that call it can be cached."""
    symbol = f"shrinkage_{name}"
    llvmlite.binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))
    return numba.types.ExternalFunction(symbol, numba.types.void(*[numba.types.uintp] * arguments))


class _CompileNotice(event.Listener):
    """Says once why the first fit waits."""

    said = False

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""  # other packages' kernels come here too
        if not self.said and module.startswith("shrinkage."):
            self.said = True
            print("shrinkage: compiling the solver; this takes a few seconds, once.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
