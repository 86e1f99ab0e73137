"""Sets of rows that each partition can work out alone, so that no vector of fold labels is ever stored."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.designs.shuffling import deal
from shrinkage.designs.streaming.reading import Rows, positions
from shrinkage.designs.streaming.sources import starts_of
from shrinkage.families.base import Family, Response

# Called with the consecutive pieces of one partition.
Labeller = Callable[[Rows, Response], Array]


class Rule:
    """Gives each row a small whole number."""

    def labeller(self, partition: int) -> Labeller:
        """The function that labels the pieces of this partition, in turn."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Selector:
    """The rows whose label under `rule` is marked in `chosen`."""

    rule: Rule
    chosen: Array


@dataclass(frozen=True, eq=False)
class Dealt(Rule):
    """Random folds, balanced over strata. `counts` is (partitions, strata), of the rows that have weight."""

    family: Family
    counts: Array
    folds: int
    seed: int

    def labeller(self, partition: int) -> Labeller:
        seen, sizes = self.counts[:partition].sum(axis=0), self.counts.sum(axis=0)

        def label(rows: Rows, response: Response) -> Array:
            strata, used = strata_of(self.family, response), response.weights > 0
            labels = np.zeros(rows.n_rows, dtype=np.intp)
            labels[used] = deal(strata[used], seen, sizes, self.folds, self.seed)
            seen[:] += np.bincount(strata[used], minlength=len(seen))
            return labels

        return label


@dataclass(frozen=True, eq=False)
class ByValue(Rule):
    """The position of a role's value among its sorted `values`."""

    role: str
    values: Array

    def labeller(self, partition: int) -> Labeller:
        return lambda rows, response: positions(self.values, rows.roles[self.role], self.role)


@dataclass(frozen=True, eq=False)
class ByPosition(Rule):
    """How many of `edges` a row has reached, counting rows with weight from its partition's start."""

    edges: Array
    starts: Array

    def labeller(self, partition: int) -> Labeller:
        start = self.starts[partition]

        def label(rows: Rows, response: Response) -> Array:
            nonlocal start
            used = response.weights > 0
            places, start = start + starts_of(used), start + used.sum()
            return np.searchsorted(self.edges, places, side="right")

        return label


def strata_of(family: Family, response: Response) -> Array:
    """The labels that folds balance; all 0 if there are none."""
    strata = family.strata(response.y)
    return np.zeros(len(response.weights), dtype=np.intp) if strata is None else strata
