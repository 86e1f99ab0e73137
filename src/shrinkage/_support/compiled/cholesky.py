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
    _routine("dpotrf", 5)(b"L", order, matrix.ctypes.data, order, ctypes.byref(status))
    return status.value == 0


def whiten(factor: Array, vectors: Array) -> Array:
    """`vectors @ R^-1` as a new array, for the C-ordered R that `factorize` leaves."""
    solved, status = vectors.astype(float, order="C"), ctypes.c_int()
    count, order = (ctypes.byref(ctypes.c_int(size)) for size in solved.shape)
    system = order, count, factor.ctypes.data, order, solved.ctypes.data, order
    _routine("dtrtrs", 10)(b"L", b"N", b"N", *system, ctypes.byref(status))
    return solved
