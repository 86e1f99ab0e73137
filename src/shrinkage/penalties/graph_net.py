"""GraphNet: the lasso, plus the squared differences between the coefficients of neighbouring columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from shrinkage._support.arrays import Array
from shrinkage.errors import InputError
from shrinkage.penalties.base import Penalty, TrainingColumns, require_above
from shrinkage.penalties.elastic_net import Lasso
from shrinkage.penalties.terms import Terms

# The most that rings of neighbours add to a working set, as a share of it.
_MARGIN = 0.4


@dataclass(frozen=True, eq=False)
class GraphTerms(Terms):
    """The `lasso` terms plus `lambda * b'Qb / 2`, where Q is a graph's `laplacian`, whose diagonal is `l2`."""

    lasso: Terms
    laplacian: scipy.sparse.csr_array

    offers = frozenset({"graph", "curvature"})

    @classmethod
    def of(cls, lasso: Terms, laplacian: scipy.sparse.csr_array) -> "GraphTerms":
        """The sum of the two penalties."""
        return cls(lasso.l1, laplacian.diagonal(), *lasso.arrays[2:], lasso, laplacian)

    def take(self, coordinates: Array) -> "GraphTerms":
        # All other coordinates are zero, so an edge to one of them stays on the diagonal.
        return self.of(self.lasso.take(coordinates), self.laplacian[coordinates][:, coordinates])

    @property
    def blocks(self) -> Array:
        return self.lasso.blocks

    def complete(self, coordinates: Array) -> Array:
        """Also the rings of neighbours around a large patch, whose growth no gradient foretells."""
        chosen = np.zeros(len(self.l1), dtype=bool)
        chosen[coordinates] = True
        ring, room = coordinates, _MARGIN * len(coordinates)
        while len(ring):
            around = self.laplacian[ring].indices
            ring = np.unique(around[~chosen[around]])
            if (room := room - len(ring)) < 0:
                break
            chosen[ring] = True
        return self.lasso.complete(np.flatnonzero(chosen))

    def pulls(self, coefs: Array, lambdas: Array) -> Array:
        """The gradient of the squared differences."""
        return lambdas[:, None] * (self.laplacian @ coefs.T).T

    def with_neighbours(self, gradients: Array, coordinates: Array, coefs: Array, lambdas: Array) -> Array:
        return gradients + lambdas[:, None] * (coefs @ self.laplacian[coordinates])

    def entry(self, gradients: Array) -> Array:
        return self.lasso.entry(gradients)

    def value(self, coefs: Array, lambdas: Array) -> Array:
        return self.lasso.value(coefs, lambdas) + 0.5 * np.vecdot(coefs, self.pulls(coefs, lambdas))

    def violation(self, coefs: Array, gradients: Array, lambdas: Array) -> Array:
        return self.lasso.violation(coefs, gradients + self.pulls(coefs, lambdas), lambdas)

    def curvature(self, coefs: Array, lambda_: float) -> Array:
        return self.lasso.curvature(coefs, lambda_) + lambda_ * self.laplacian.toarray()


@dataclass(frozen=True, eq=False, repr=False)
class GraphNet(Penalty):
    """The lasso plus squared differences between neighbouring columns, which so get like coefficients.

    It is the elastic net with `sum (b_j - b_k)^2` over the edges in place of `sum b_j^2`. Takes `factors`,
    `lower` and `upper`. An edge's factor is the geometric mean of its columns' factors; a column that is
    unpenalised, left out or constant has no edges.

    Parameters
    ----------
    edges : array-like of shape (m, 2), optional
        Pairs of columns, by position or by name. A pair counts once, however often and in whichever order it is
        listed. By default the neighbouring cells of a field, and otherwise adjacent columns of numbers.
    l1_ratio : float
        Above 0. 1 is the lasso, and smaller values give wider and smoother patches.
    """

    edges: Any = None
    l1_ratio: float = 0.5

    name = "graph_net"
    title = "GraphNet"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_above(self.l1_ratio, "GraphNet's l1_ratio", 0)

    def details(self) -> list[str]:
        pairs = "neighbouring columns" if self.edges is None else "the given pairs of columns"
        return [f"L1 ratio {self.mixing:g}", f"squared differences between {pairs}"]

    def terms(self, columns: TrainingColumns) -> Terms:
        if columns.edges is None:
            raise InputError("GraphNet needs the columns of a linear model. Use another penalty.")
        factors, edges = self.column_factors(columns), columns.edges(self.edges)
        lasso = Lasso(**self.per_column | {"factors": self.mixing * factors}).terms(columns)
        factors = np.where(columns.usable & (factors < np.inf), factors, 0.0)
        weights = (1 - self.mixing) / columns.response_deviation * np.sqrt(factors)[edges].prod(axis=1)
        edges, weights = edges[weights > 0], weights[weights > 0]
        if not len(edges):
            return lasso
        # Q = D'D, where D has a row for each edge. The intercept is the last column, and has no edge.
        entries = np.sqrt(weights)[:, None] * columns.units[edges] * [1, -1]
        differences = scipy.sparse.csr_array(
            (entries.ravel(), edges.ravel(), np.arange(0, edges.size + 1, 2)), (len(edges), len(factors) + 1)
        )
        outputs = scipy.sparse.eye_array(columns.n_outputs)
        return GraphTerms.of(lasso, scipy.sparse.kron(differences.T @ differences, outputs, "csr"))
