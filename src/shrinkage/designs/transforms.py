"""Changes to X that are learned from the training rows, and then replayed on any rows."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self, TypeVar

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.designs.base import Block, Design, Pass, Sums
from shrinkage.matrices.base import Matrix

if TYPE_CHECKING:
    from shrinkage.tables.schema import Schema

# Less than this share of the weight is what rounding leaves of a column with no observed cell.
_NONE_OBSERVED = 1e-12

Step = TypeVar("Step", bound="Transform")


class Transform:
    """A frozen object that holds what it has learned. It sees rows only through passes, wherever they live."""

    def learn(self, design: Design) -> Self:
        """The transform as the rows of `design` that have weight teach it."""
        raise NotImplementedError

    def apply(self, x: Matrix) -> Matrix:
        """Transform some rows, each by itself."""
        raise NotImplementedError

    def width(self, columns: int) -> int:
        """How many columns it makes of so many, once it has learned."""
        return columns

    def described(self, schema: "Schema | None") -> "Schema | None":
        """The schema of its result, given that of what it is applied to."""
        return schema

    @property
    def idle(self) -> bool:
        """Whether it changes no row of the design that it was learned on, whichever of them teach it."""
        return False


@dataclass(frozen=True, eq=False)
class Transforms(Transform):
    """Several transforms, each of which learns from the result of those before it."""

    steps: tuple[Transform, ...] = ()

    def learn(self, design: Design) -> "Transforms":
        learned = Transforms()
        for step in self.steps:
            learned = Transforms((*learned.steps, step.learn(learned.applied(design))))
        return learned

    def apply(self, x: Matrix) -> Matrix:
        for step in self.steps:
            x = x if step.idle else step.apply(x)
        return x

    def width(self, columns: int) -> int:
        for step in self.steps:
            columns = step.width(columns)
        return columns

    def described(self, schema: "Schema | None") -> "Schema | None":
        for step in self.steps:
            schema = step.described(schema)
        return schema

    @property
    def idle(self) -> bool:
        return all(step.idle for step in self.steps)

    def applied(self, design: Design) -> Design:
        """The transformed design."""
        return design if self.idle else design.transformed(self)

    def find(self, kind: type[Step]) -> Step | None:
        """The step of one kind, if there is one."""
        return next((step for step in self.steps if isinstance(step, kind)), None)


@dataclass(frozen=True, eq=False)
class Imputation(Transform):
    """Fills each missing cell with the weighted mean of its column's observed cells, or 0 if it has none."""

    fills: Array | None = None
    # The missing cells of each column, in all rows that it was learned on, with weight or without.
    gaps: Array | None = None

    def learn(self, design: Design) -> Self:
        found, gaps = design.reduce(_ObservedMeans())
        return replace(self, fills=found.means, gaps=gaps)

    def apply(self, x: Matrix) -> Matrix:
        assert self.fills is not None
        return x.filled(self.fills)

    @property
    def idle(self) -> bool:
        return self.gaps is None or not self.gaps.any()


@dataclass(frozen=True)
class _Means:
    """Means that add up as their rows do. A constant column's mean stays exact."""

    means: Array
    weights: Array

    def __add__(self, other: "_Means") -> "_Means":
        weights = self.weights + other.weights
        share = other.weights / np.where(weights > 0, weights, 1.0)
        return _Means(self.means + share * (other.means - self.means), weights)


class _ObservedMeans(Pass):
    uses_loss = False

    @np.errstate(invalid="ignore", over="ignore")  # an infinite cell is reported with its place later
    def __call__(self, block: Block) -> Sums:
        x, weights = block.x, block.response.weights[None]
        missing, counts = x.gaps().backward(np.concatenate([weights, np.ones_like(weights)]))
        total = float(weights.sum())
        observed = np.where(total - missing > _NONE_OBSERVED * total, total - missing, np.inf)
        means = x.filled(np.zeros(x.shape[1])).backward(weights)[0] / observed
        if not x.sparse:  # again about the mean, so that rounding cannot make a constant column vary
            means += x.filled(means).shifted(means).backward(weights)[0] / observed
        means, observed = np.nan_to_num([means, observed], posinf=0, neginf=0)
        return _Means(means, observed), counts
