"""What FISTA and ADMM share."""

from collections.abc import Callable

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.errors import InputError
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.inner.blocks.penalty import group_proximal

# Terms have a proximal map of their own, or the compiled one serves them.
PROXIMAL = frozenset({"proximal", "as_groups"})
# Iterations between two looks at the violation.
STRIDE = 10


def proximal_map(terms: Terms) -> Callable[[Array, Array], Array]:
    """`Terms.proximal` for convex terms. Each row's lambda includes the step size."""
    if "as_groups" in terms.offers:
        return group_proximal(terms.as_groups(), np.ones(len(terms.l1)))
    terms.require("proximal", "A solver")
    far = terms.proximal(np.outer([-1e100, 1e100], terms.bounded * np.ones(len(terms.l1))), np.ones(2))
    if (far < terms.lower).any() or (far > terms.upper).any():
        raise InputError(
            f"The `proximal` of {type(terms).__name__} ignores bounds. Give no `lower` or `upper`."
        )
    return terms.proximal


def multiply(matrix: Array, vectors: Array) -> Array:
    """`vectors @ matrix`, where several responses may share the matrix."""
    if len(matrix) == vectors.shape[1]:
        return vectors @ matrix
    return (matrix.T @ vectors.reshape(len(vectors), len(matrix), -1)).reshape(vectors.shape)
