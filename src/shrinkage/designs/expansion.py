"""The transform that learns a formula's knots, bands and means, and turns its raw inputs into its columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.distribution import Distribution
from shrinkage.designs.base import Block, Design, Pass, Sums
from shrinkage.designs.transforms import Transform
from shrinkage.matrices import Matrix
from shrinkage.tables.basis import Basis, raw_values
from shrinkage.tables.factors import Input
from shrinkage.tables.schema import Schema


@dataclass(frozen=True, eq=False)
class Expansion(Transform):
    """The first rows that teach it fix the number of columns. Any later ones, such as a fold's, keep it."""

    schema: Schema

    def learn(self, design: Design) -> Self:
        schema, formula = self.schema, self.schema.formula
        assert formula is not None
        if anomalies := [own for own in formula.studied if own.by is not None]:
            sums = design.reduce(_LevelSums(schema, anomalies))
            formula = formula.with_inputs([_with_means(*own) for own in zip(anomalies, sums, strict=True)])
        task = _Distributions(schema, formula.studied)
        # Merging the distributions of small blocks would take longer than finding them.
        found = task(design.whole()) if design.in_memory else design.reduce(task)
        formula = formula.learned(dict(zip((own.name for own in formula.studied), found, strict=True)))
        return replace(self, schema=replace(schema, formula=formula))

    def apply(self, x: Matrix) -> Matrix:
        return self.schema.basis.of(x)

    def width(self, columns: int) -> int:
        return self.schema.starts[-1]

    def described(self, schema: Schema | None) -> Schema:
        return self.schema


def _with_means(anomaly: Input, sums: Array) -> Input:
    """A level without weight takes the mean of all, as does one that is new."""
    weights, totals = sums
    mean = float(totals.sum() / (weights.sum() or 1))
    means = np.divide(totals, weights, out=np.full(len(weights), mean), where=weights > 0)
    return replace(anomaly, means=tuple(means.tolist()), mean=mean)


@dataclass(frozen=True, eq=False)
class _OverInputs(Pass):
    schema: Schema
    inputs: Sequence[Input]

    uses_loss = False

    def size(self, columns: int) -> int:
        return 10_000 * len(self.inputs)

    def level_sums(self, category: Input, codes: Array, amounts: Array) -> Array:
        """The sum of the amounts that are not missing, in each level."""
        known = ~np.isnan(codes + amounts)
        count = len(self.schema.levels[category.column])
        return np.bincount(codes[known].astype(np.intp), amounts[known], count).astype(np.float64)


class _LevelSums(_OverInputs):
    """For each anomaly, the weight and the weighted sum of its values in each level."""

    def __call__(self, block: Block) -> Sums:
        columns, weights, sums = Basis.columns(self.schema, block.x), block.response.weights, []
        for own in self.inputs:
            assert own.by is not None
            values, codes = columns[own.raw_name], columns[own.by.raw_name]
            amounts = weights * ~np.isnan(values), weights * values
            sums.append(np.array([self.level_sums(own.by, codes, part) for part in amounts]))
        return tuple(sums)


class _Distributions(_OverInputs):
    """For each number its `Distribution`, and for each category the weight of each level."""

    def __call__(self, block: Block) -> Sums:
        columns, weights = Basis.columns(self.schema, block.x), block.response.weights
        found: list[Distribution | Array] = []
        for own in self.inputs:
            values = raw_values(own, columns).astype(np.float64, copy=False)
            if own.column in self.schema.levels:
                found.append(self.level_sums(own, values, weights))
            else:
                found.append(Distribution.of(values, weights))
        return tuple(found)
