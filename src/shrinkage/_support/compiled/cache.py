"""Numba's disk cache, made safe against upgrades and damaged files."""

import hashlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

_HERE = Path(__file__).parent
_FORMULAS = _HERE.parents[1] / "families"


@cache
def _kernel_sources() -> str:
    """A digest of all that can end up in machine code: this folder, its importers, and the families' formulas."""
    digest = hashlib.sha256()
    for file in sorted(_HERE.parents[1].rglob("*.py")):
        source = file.read_bytes()
        if file.parent in (_HERE, _FORMULAS) or b"_support.compiled" in source:
            digest.update(source)
    return digest.hexdigest()


class KernelCache(FunctionCache):
    """Numba's own notices changes only in a kernel's file, and not in the functions that it calls."""

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return signature, codegen.magic_tuple(), _kernel_sources()

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # Numba would first load all that its compiler knows, in 0.3 s. Machine code needs only the allocator.
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        except Exception:  # a truncated or outdated pickle can raise anything; compiling again mends it
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):  # a full disk costs only another compilation
            super().save_overload(signature, compiled)
