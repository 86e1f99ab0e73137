"""An attribute that is computed at its first use."""

from functools import cached_property
from typing import Any, TypeVar

Value = TypeVar("Value")


class lazy(cached_property[Value]):
    """`cached_property` without Python 3.11's lock, which all instances share and which would queue the folds."""

    def __get__(self, instance: Any, owner: Any = None) -> Value:  # type: ignore[override]
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self.attrname] = self.func(instance)
        return value
