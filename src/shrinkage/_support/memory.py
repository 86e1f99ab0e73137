"""Refusal of allocations that cannot fit."""

from shrinkage._support.machine import free_memory
from shrinkage.errors import InputError

# Smaller requests are not worth a system call.
_ALWAYS_GRANTED = 1 << 28


def require_memory(numbers: float, what: str, remedy: str) -> None:
    """Refuse, before the allocation, `numbers` float64 values that exceed the free memory."""
    needed = 8 * numbers
    if needed > _ALWAYS_GRANTED:
        free = free_memory()
        if needed > free:
            raise InputError(f"{what} needs {needed / 1e9:.1f} GB, but {free / 1e9:.1f} GB is free. {remedy}")
