"""Solving a problem on a grid of lambdas."""

from collections.abc import Callable
from typing import Any

import numpy as np

from shrinkage._support.arguments import whole_number
from shrinkage._support.arrays import Array, as_vector, require
from shrinkage._support.memory import require_memory
from shrinkage.errors import InputError
from shrinkage.models.path import Path
from shrinkage.problem.problem import Problem

MOST_LAMBDAS = 100_000


def as_lambdas(lambdas: Any) -> Array:
    """A user's grid, in decreasing order."""
    grid = as_vector(np.atleast_1d(lambdas), "lambdas")
    if not 1 <= len(grid) <= MOST_LAMBDAS:
        raise InputError(f"`lambdas` must hold 1 to {MOST_LAMBDAS:,} values, not {len(grid):,}.")
    require(grid >= 0, grid, "lambdas", "a lambda cannot be negative")
    return np.sort(grid)[::-1].copy()


def fit_path(
    problem: Problem,
    lambdas: Array | None,
    n_lambdas: int = 100,
    advance: Callable[[int], None] | None = None,
) -> Path:
    """Solve at decreasing `lambdas`, or on the automatic grid. It never warns: see `warn_uncertified`."""
    whole_number(n_lambdas, "n_lambdas", 1, MOST_LAMBDAS)
    solver = problem.solver
    grid = solver.grid(n_lambdas) if lambdas is None else lambdas
    dense = int(np.count_nonzero(solver.terms.smooth))
    require_memory(4 * len(grid) * dense, f"A path of {dense:,} non-zero coefficients", "Use fewer lambdas.")
    return Path.of(problem, solver.solve(grid, stop_early=lambdas is None, advance=advance))
