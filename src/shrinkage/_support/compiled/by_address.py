"""Calling a kernel that is chosen at run time, so that its caller is compiled once and not for each choice."""

from typing import Any

from numba.core import cgutils, types
from numba.core.types.containers import Tuple
from numba.extending import intrinsic


def address(kernel: Any, signature: Any) -> int:
    """Where the machine code of `kernel` is."""
    if signature.args not in kernel.overloads:
        kernel.compile(signature)
    compiled = kernel.overloads[signature.args]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def caller(signature: Any) -> Any:
    """For kernels: `call(address, arguments)` of a kernel that has this signature and never raises."""

    def typed(typing: Any, place: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            convention, form = context.call_conv, (signature.return_type, signature.args)
            function = builder.inttoptr(values[0], convention.get_function_type(*form).as_pointer())
            return convention.call_function(
                builder, function, *form, cgutils.unpack_tuple(builder, values[1])
            )[1]

        return signature.return_type(types.int64, Tuple(signature.args)), generate

    return intrinsic(typed)
