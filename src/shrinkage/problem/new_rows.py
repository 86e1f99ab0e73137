"""What accompanies the X of new rows: offsets, exposures, weights, strata and the response."""

from collections.abc import Container
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.errors import InputError
from shrinkage.problem.alignment import refuse_misaligned
from shrinkage.problem.description import Training
from shrinkage.problem.storage import is_table


def role_values(training: Training, X: Any, role: str, given: Any, needed: bool, rows: int) -> Any:
    """A role's value in each new row: as given, or from the column that had that role in training."""
    if not needed:
        if given is not None:
            raise InputError(f"The model was fitted without `{role}`, so it takes none.")
        return None
    if given is None and training.schema is not None and role in training.roles and is_table(X):
        given = _column(X, training.roles[role], role, set(training.schema.variables))
    if given is None:
        column = f" or a column {training.roles[role]!r}" if role in training.roles else ""
        raise InputError(
            f"The model was fitted with `{role}`, so new rows need it too: give `{role}`{column}."
        )
    given = named_column(X, given, role)
    return np.full(rows, given) if np.isscalar(given) else given


def named_column(X: Any, given: Any, role: str = "target") -> Any:
    """`given`, or if it is a name, that column of the table."""
    if not isinstance(given, str):
        refuse_misaligned(X, **{role: given})
        return given
    if not is_table(X):
        raise InputError(f"The column name {given!r} needs X to be a table.")
    if (values := _column(X, given, role)) is None:
        raise InputError(f"The table has no column {given!r} for the {role}. Add it, or correct the name.")
    return values


def _column(table: Any, name: str, role: str, taken: Container[str] = ()) -> Array | None:
    """The values of the column that answers to `name`, or None if there is none."""
    from shrinkage.tables import columns
    from shrinkage.tables.frame import Frame

    frame = Frame(table)
    if (found := frame.find(name, taken)) is None:
        return None
    values, absent = columns.read_role(frame, found, role)
    columns.refuse_missing({found: absent}, f"The model needs the {role} of every row: fill them.")
    return values
