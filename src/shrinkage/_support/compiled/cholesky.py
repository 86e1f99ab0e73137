"""LAPACK's Cholesky factor. SciPy's wrapper holds the interpreter's lock, which queues the folds."""

import ctypes
from functools import cache
from typing import Any

from numba.extending import get_cython_function_address

from shrinkage._support.arrays import Array


@cache
def _routine(name: str, arguments: int) -> Any:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)


def factorize(matrix: Array) -> bool:
    """Overwrite the upper triangle of a C-ordered matrix with R, where R'R was the matrix. False if it cannot be."""
    order, status = ctypes.byref(ctypes.c_int(len(matrix))), ctypes.c_int()
    name = "dpotrf" if matrix.dtype == float else "spotrf"
    _routine(name, 5)(b"L", order, matrix.ctypes.data, order, ctypes.byref(status))
    return status.value == 0
