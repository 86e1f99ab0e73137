"""The Numba decorators that all kernels use."""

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


# Without reference counts there is less code, and one round of optimisation does.
_UNCOUNTED = {"_nrt": False, **_OPTIONS}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function`, which allocates no array, at its first call, and keep the result on disk."""
    return _cached(numba.njit(pipeline_class=_Compiler, **_UNCOUNTED)(function))


def allocating_kernel(function: Callable[..., Any]) -> Any:
    """A `kernel` that may allocate, and takes longer to compile."""
    return _cached(numba.njit(**_OPTIONS)(function))


def _cached(dispatcher: Any) -> Any:
    with suppress(RuntimeError):  # no writable cache folder: compile in every process
        dispatcher._cache = KernelCache(dispatcher.py_func)
    return dispatcher


class _Library(JITCodeLibrary):
    """A kernel's code. Numba would optimise it three times, for the sake of reference counts that it has not."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        options = llvmlite.binding.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization, options.slp_vectorization, options.loop_unrolling = True, False, False
        builder = llvmlite.binding.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class _Unfinished(_Library):
    """A callee's code. Numba would optimise it and make machine code of it, and then again within each caller."""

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


class _Compiler(Compiler):
    library: type = _Library

    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        super().__init__(typing, target, self.library(target.codegen(), "kernel"), *others)
        self.state.library.enable_object_caching()

    def define_pipelines(self) -> Any:
        # A kernel has no closures and no array expressions, and the search for them takes a tenth of the time.
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            step for step in pipeline.passes if step[0] not in (InlineClosureLikes, NopythonRewrites)
        ]
        pipeline.finalize()
        return [pipeline]


class _CalleeCompiler(_Compiler):
    library = _Unfinished


_CALLEE_OPTIONS = {"no_cpython_wrapper": True, "pipeline_class": _CalleeCompiler, **_UNCOUNTED}


def callee(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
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
