"""Vectors are matched with X by position, which is surely not meant if their pandas labels say otherwise."""

from typing import Any

from shrinkage.errors import InputError
from shrinkage.families.cox import Survival
from shrinkage.problem.roles import SURVIVAL_ROLES
from shrinkage.problem.storage import is_lazy


def refuse_misaligned(X: Any, /, **vectors: Any) -> None:
    """Refuse a series that has the row labels of X, or of another series, in another order.

    Each keyword names its vector in the message. Anything without pandas labels is passed over.
    """
    given = {"X": X}
    for name, values in vectors.items():
        if isinstance(values, Survival):
            given |= {part: getattr(values, part) for part in SURVIVAL_ROLES}
        elif values is not None:
            given[name] = values
    labelled = [
        (name, values.index)
        for name, values in given.items()
        if hasattr(values, "iloc") and not is_lazy(values)
    ]
    for name, own in labelled[1:]:
        first, index = labelled[0]
        if len(own) == len(index) and not own.equals(index) and own.isin(index).all():
            raise InputError(
                f"`{name}` has the row labels of `{first}` in another order. Align it with "
                f".loc[{first}.index], or pass .to_numpy() to match rows by position."
            )
