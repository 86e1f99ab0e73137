"""What the solver returns, in its own coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array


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

    @property
    def iterations(self) -> Array:
        """The `rounds`, or 1 for fits that took no iteration."""
        return np.ones(len(self.kkt)) if self.rounds is None else self.rounds

    def rows(self, rows: Array | slice | list[int]) -> "Solution":
        """The fits at some of the lambdas."""
        return Solution(
            self.lambdas[rows], self.coordinates, self.coefs[rows], self.nuisance[rows], self.losses[rows],
            self.kkt[rows], self.finite[rows], self.stop_reason, None if self.rounds is None else self.rounds[rows],
        )  # fmt: skip

    def repeated(self, lambdas: Array) -> "Solution":
        """This one fit, as the solution at each of `lambdas`."""
        fits = self.coefs, self.nuisance, self.losses, self.kkt, self.finite
        coefs, nuisance, losses, kkt, finite = (values.repeat(len(lambdas), axis=0) for values in fits)
        return Solution(lambdas, self.coordinates, coefs, nuisance, losses, kkt, finite)

    def on(self, coordinates: Array) -> Array:
        """The coefficients at `coordinates`."""
        return move_columns(self.coefs, self.coordinates, coordinates)


def move_columns(values: Array, old: Array, new: Array) -> Array:
    """Rearrange columns labelled `old` to the labels `new`, with zeros for those that are new."""
    if len(old) == len(new) and (old == new).all():
        return values.copy()
    if len(old) == 1:  # as for most null models
        return np.where(new == old[0], values, 0.0)
    slots = np.full(max(old.max(initial=-1), new.max(initial=-1)) + 1, len(old))
    slots[old] = np.arange(len(old))
    return np.concatenate([values, np.zeros((len(values), 1))], axis=1).take(slots[new], axis=1)


def join(parts: Sequence[Solution], stop_reason: str | None = None) -> Solution:
    """One solution from consecutive parts, on the sorted coordinates that are ever non-zero."""
    first, order = parts[0], parts[0].coordinates
    if len(parts) == 1 and len(first.coefs) and first.coefs[-1].all() and (order[1:] > order[:-1]).all():
        return first if stop_reason is None else replace(first, stop_reason=stop_reason)
    used: list[Any] = [part.coefs.any(axis=0) for part in parts]
    own = [part.coordinates[mask] for part, mask in zip(parts, used, strict=True)]
    coordinates = np.sort(np.concatenate(own))  # `np.unique` takes five times as long for some hundreds
    coordinates = coordinates[coordinates != np.append(coordinates[1:], -1)]
    # One concatenation for all that is a number per lambda.
    numbers = [(p.lambdas, p.losses, p.kkt, p.finite, p.iterations) for p in parts]
    lambdas, losses, kkt, finite, rounds = np.concatenate(numbers, axis=1)
    nuisance = np.concatenate([part.nuisance for part in parts])
    coefs, row = np.zeros((len(lambdas), len(coordinates))), 0
    for part, mask, present in zip(parts, used, own, strict=True):
        rows, row = slice(row, row + len(part.lambdas)), row + len(part.lambdas)
        if len(present) == len(mask) == len(coordinates) and (present == coordinates).all():
            coefs[rows] = part.coefs
        else:
            coefs[rows, coordinates.searchsorted(present)] = part.coefs[:, mask]
    return Solution(lambdas, coordinates, coefs, nuisance, losses, kkt, finite > 0, stop_reason, rounds)
