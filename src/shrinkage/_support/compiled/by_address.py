"""Calling a kernel that is chosen at run time, so that its caller is compiled once and not for each choice."""

from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic


def address(kernel: Any, signature: Any) -> int:
    """Where the machine code of `kernel` is."""
    if signature.args not in kernel.overloads:
        kernel.compile(signature)
    compiled = kernel.overloads[signature.args]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


@intrinsic
def call(typing: Any, place: Any, arguments: Any) -> Any:
    """For kernels: call the one at `place`. It takes just these types, returns an integer, and never raises."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, form = context.call_conv, (types.int64, tuple(arguments))
        function = builder.inttoptr(values[0], convention.get_function_type(*form).as_pointer())
        return convention.call_function(builder, function, *form, cgutils.unpack_tuple(builder, values[1]))[1]

    return types.int64(types.int64, arguments), generate
