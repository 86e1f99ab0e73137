"""Predictions for rows that are not in memory, a piece at a time."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage._support.arrays import Array, on_device, to_host
from shrinkage._support.blas import single_threaded_blas
from shrinkage._support.threads import default_threads
from shrinkage.designs.streaming.sources import Piece, starts_of
from shrinkage.errors import InputError, renumbered
from shrinkage.problem import storage

if TYPE_CHECKING:
    from shrinkage.models.scoring import Scorer


def predict_stored(scorer: "Scorer", X: Any, offset: Any, kind: str, exposure: Any, unseen: str) -> Array:
    """As `Model.predict`. For a Dask collection the result is a Dask array, and otherwise a NumPy array."""
    X, given = storage.mapped(X), {"offset": storage.mapped(offset), "exposure": storage.mapped(exposure)}
    if storage.is_field(X):
        X = X.data if scorer.training.grid is None else scorer.training.grid.columns_of(X)
    if storage.in_memory(X):
        return scorer.predict(X, kind=kind, unseen=unseen, **given)
    if (schema := scorer.training.schema) and schema.formula and schema.formula.clock:
        raise InputError("A lag needs each row's neighbours, so the new rows must be in memory. Load them.")
    vectors = {
        role: to_host(value) for role, value in given.items() if not (value is None or np.isscalar(value))
    }
    source = storage.open_source(X, vectors, None, 1 if on_device(X) else default_threads())
    source.make_room(len(scorer.training.deviations))
    like = scorer.results(np.empty((len(scorer.constants), 0)), None, kind)
    options = {"kind": kind, "unseen": unseen} | {role: given[role] for role in given.keys() - vectors.keys()}
    starts = starts_of(source.count_rows())
    with single_threaded_blas():
        return source.stack(partial(_predict, scorer=scorer, options=options, starts=starts, like=like), like)


def _predict(
    partition: int,
    pieces: Iterator[Piece],
    scorer: "Scorer",
    options: dict[str, Any],
    starts: Array,
    like: Array,
) -> Array:
    parts, start = [like], int(starts[partition])
    for piece in pieces:
        with renumbered(start.__add__):
            # A piece of a memory map is small, so it counts as being in memory.
            parts.append(scorer.predict(to_host(piece.x), **{**piece.vectors, **options}))
        start += piece.n_rows
    return np.concatenate(parts)
