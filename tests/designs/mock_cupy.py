"""A stand-in for CuPy on the host, as strict as CuPy about what is where.

As in CuPy: an array never converts implicitly, never mixes with a NumPy array (except as an index), and a
reduction gives an array of no dimensions. It offers only functions and methods that CuPy documents.
"""

from types import SimpleNamespace

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

FUNCTIONS = {
    "sort", "ascontiguousarray", "bincount", "clip", "column_stack", "concatenate", "count_nonzero", "dot",
    "einsum", "empty_like", "flatnonzero", "ones_like", "stack", "unique", "where", "zeros_like",
}  # fmt: skip
# The arguments that CuPy's own take; NumPy passes `device=` to some.
CREATORS = {
    "arange": lambda start, stop=None, step=1, dtype=None: np.arange(start, stop, step, dtype),
    "empty": lambda shape, dtype=float, order="C": np.full(shape, 77, dtype, order),
    "ones": lambda shape, dtype=float, order="C": np.ones(shape, dtype, order),
    "zeros": lambda shape, dtype=float, order="C": np.zeros(shape, dtype, order),
}
METHODS = {
    "all", "any", "argmax", "argmin", "astype", "clip", "copy", "cumsum", "max", "mean", "min", "ravel", "reshape",
    "sum", "take", "transpose",
}  # fmt: skip
UFUNC_OPTIONS = {"out", "dtype", "casting"}


class Device:
    """A card. New arrays are made on the one that was entered last, and only its own may be computed with."""

    entered = [0]  # noqa: RUF012
    mem_info = (10**9, 10**9)

    def __init__(self, device=None):
        self.id = self.entered[-1] if device is None else device

    def __enter__(self):
        self.entered.append(self.id)

    def __exit__(self, *failure):
        self.entered.pop()


cuda = SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=lambda: 2), Device=Device)
# The shape of every array that has come back to the host.
downloads = []


def _inside(value, host_allowed=False):
    if isinstance(value, ndarray):
        if value.device.id != Device().id:
            raise ValueError("The device where the array resides is different from the current device.")
        return value._values
    if isinstance(value, list | tuple):
        return type(value)(_inside(item, host_allowed) for item in value)
    if isinstance(value, np.ndarray) and not host_allowed:
        raise TypeError(f"Unsupported type {type(value)}")
    return value


def _outside(value):
    return tuple(map(_outside, value)) if isinstance(value, tuple) else ndarray(np.asarray(value))


def _call(function, arguments, options, host_allowed=False):
    options = {name: _inside(value, host_allowed) for name, value in options.items()}
    return _outside(function(*_inside(arguments, host_allowed), **options))


def empty(shape, dtype=float, order="C"):
    return _outside(CREATORS["empty"](shape, dtype, order))


def get_default_memory_pool():
    return SimpleNamespace(free_bytes=lambda: 0)


def asarray(values, dtype=None):
    return _outside(
        np.array(values, dtype) if not isinstance(values, ndarray) else np.asarray(values._values, dtype)
    )


class ndarray(NDArrayOperatorsMixin):
    def __init__(self, values):
        self._values, self.device = values, Device()
        self.shape, self.ndim, self.size, self.dtype = values.shape, values.ndim, values.size, values.dtype
        self.nbytes = values.nbytes
        self.flags = SimpleNamespace(
            c_contiguous=values.flags.c_contiguous, f_contiguous=values.flags.f_contiguous
        )

    @property
    def __cuda_array_interface__(self):
        return {"shape": self.shape, "typestr": self.dtype.str, "version": 3}

    @property
    def T(self):
        return ndarray(self._values.T)

    def get(self):
        downloads.append(self.shape)
        return self._values.copy()

    def set(self, values):
        assert self._values.flags.forc and (values.shape, values.dtype) == (self.shape, self.dtype)
        self._values[...] = values

    def __array__(self, *arguments, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        if method != "__call__" or not set(options) <= UFUNC_OPTIONS:
            return NotImplemented
        return _call(ufunc, inputs, options)

    def __array_function__(self, function, types, arguments, options):
        if function.__name__ == "asarray":
            return asarray(*arguments, **options)
        if function.__name__ not in {*FUNCTIONS, *CREATORS}:
            return NotImplemented
        return _call(CREATORS.get(function.__name__, function), arguments, options)

    def __getattr__(self, name):
        if name not in METHODS:
            raise AttributeError(name)
        return lambda *arguments, **options: _call(
            getattr(self._values, name), arguments, options, name == "take"
        )

    def __getitem__(self, index):
        return _outside(self._values[_inside(index, host_allowed=True)])

    def __setitem__(self, index, values):
        self._values[_inside(index, host_allowed=True)] = _inside(values)

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return map(_outside, self._values)

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())
