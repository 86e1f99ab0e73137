"""Memory maps: telling one from an ordinary array, and keeping its pages out of the process."""

import mmap
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array


def mapped_root(values: Any) -> Any:
    """The `numpy.memmap` that owns the file mapping of which `values` is a view, or None."""
    while isinstance(values, np.ndarray):
        if isinstance(values.base, mmap.mmap):
            return values if isinstance(values, np.memmap) else None
        values = values.base
    return None


def release_pages(values: Array) -> None:
    """Unmap the pages under a view of a memory map. They stay in the system's cache, and return if read."""
    root = mapped_root(values)
    # Mode "c" keeps the user's changes in these very pages.
    if root is None or root.mode == "c" or not values.size or not hasattr(mmap, "MADV_DONTNEED"):
        return
    origin = np.frombuffer(root.base, np.uint8, count=1).ctypes.data
    low, high = (address - origin for address in np.lib.array_utils.byte_bounds(values))
    # A fault maps the neighbouring pages too, up to a huge page of them.
    low -= low % (1 << 21)
    root.base.madvise(mmap.MADV_DONTNEED, low, min(high + (1 << 21), len(root.base)) - low)
