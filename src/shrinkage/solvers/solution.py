"""What the solver returns, in its own coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Array


@dataclass(frozen=True, eq=False)
class Solution:
    """Fits at several lambdas. `coefs` has a column for each of `coordinates`; all others are zero."""

    lambdas: Array
    coordinates: Array
    coefs: Array
    nuisance: Array
    losses: Array
    kkt: Array
    finite: Array  # false where the loss has no minimum
    stop_reason: str | None = None
    rounds: Array | None = None  # of the solver, at each lambda

    def rows(self, rows: Array | slice | list[int]) -> "Solution":
        """The fits at some of the lambdas."""
        return Solution(
            self.lambdas[rows], self.coordinates, self.coefs[rows], self.nuisance[rows], self.losses[rows],
            self.kkt[rows], self.finite[rows], self.stop_reason, None if self.rounds is None else self.rounds[rows],
        )  # fmt: skip

    def on(self, coordinates: Array) -> Array:
        """The coefficients at `coordinates`."""
        return move_columns(self.coefs, self.coordinates, coordinates)


def move_columns(values: Array, old: Array, new: Array) -> Array:
    """Rearrange columns labelled `old` to the labels `new`, with zeros for those that are new."""
    if len(old) == len(new) and (old == new).all():
        return values.copy()
    slots = np.full(max(old.max(initial=-1), new.max(initial=-1)) + 1, len(old))
    slots[old] = np.arange(len(old))
    return np.concatenate([values, np.zeros((len(values), 1))], axis=1).take(slots[new], axis=1)


def join(parts: Sequence[Solution], stop_reason: str | None = None) -> Solution:
    """One solution from consecutive parts, on the sorted coordinates that are ever non-zero."""
    used = [part.coefs.any(axis=0) for part in parts]
    coordinates = np.flatnonzero(
        np.bincount(np.concatenate([p.coordinates[u] for p, u in zip(parts, used, strict=True)]))
    )
    coefs, row = np.zeros((sum(len(part.lambdas) for part in parts), len(coordinates))), 0
    for part, own in zip(parts, used, strict=True):
        rows, row = slice(row, row + len(part.lambdas)), row + len(part.lambdas)
        if own.all() and len(own) == len(coordinates) and (part.coordinates == coordinates).all():
            coefs[rows] = part.coefs
        else:
            coefs[rows, coordinates.searchsorted(part.coordinates[own])] = part.coefs[:, own]
    names = ("lambdas", "nuisance", "losses", "kkt", "finite")
    joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    rounds = np.concatenate(
        [np.ones(len(part.kkt)) if part.rounds is None else part.rounds for part in parts]
    )
    return Solution(coordinates=coordinates, coefs=coefs, stop_reason=stop_reason, rounds=rounds, **joined)
