"""The columns of new rows that hold their response and other roles, also where the rows are not in memory."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.threads import default_threads
from shrinkage.designs.streaming.sources import Piece
from shrinkage.errors import InputError
from shrinkage.problem import storage
from shrinkage.problem.description import Training


def role_table(
    training: Training, X: Any, given: Mapping[str, Any], drops: bool
) -> tuple[Any, Any, Array | None]:
    """X as `predict` takes it, and the table in which to look up the roles.

    `given` has the user's value for each role. With `drops` that table has only the rows that lack no role, and
    a mask of those comes third.
    """
    X = storage.mapped(X)
    loaded = storage.in_memory(X)
    X = training.read(X) if loaded else X
    vectors = any(not (values is None or np.isscalar(values)) for values in given.values())
    if drops and (vectors or not storage.is_table(X)):
        raise InputError("`missing='drop'` needs a table that also holds the response and any other role.")
    if not storage.is_table(X) or (loaded and not drops):
        return X, X, None
    import pyarrow as pa

    from shrinkage.tables.columns import read_role
    from shrinkage.tables.frame import Frame

    named = {role: name for role, name in training.roles.items() if role != "folds"}
    named |= {role: name for role, name in given.items() if name is not None}
    source = None if loaded else storage.open_source(X, {}, None, default_threads())
    frame = Frame(X if source is None else source.template)
    found = {own: role for role, name in named.items() if isinstance(name, str) and (own := frame.find(name))}
    if source is None:
        table = pa.table({name: frame.column(name) for name in found})
    else:
        parts = source.fold(
            source.everywhere(partial(_columns, names=list(found))), operator.add, list(found)
        )
        table = pa.concat_tables(
            [part for _, part in sorted(parts, key=operator.itemgetter(0))], promote_options="permissive"
        )
    if not (drops and found):
        return X, table, None
    complete = ~np.any([read_role(Frame(table), name, role)[1] for name, role in found.items()], axis=0)
    return X, table.filter(complete), complete


def _columns(partition: int, pieces: Iterator[Piece], names: Sequence[str]) -> list[tuple[int, Any]]:
    import pyarrow as pa

    from shrinkage.tables.frame import Frame

    return [(partition, pa.table({name: Frame.of(own.x).column(name) for name in names})) for own in pieces]
