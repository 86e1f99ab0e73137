"""Solving a problem on a grid of lambdas."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from shrinkage._support.arguments import require_flag, whole_number
from shrinkage._support.arrays import Array, as_vector, require
from shrinkage._support.memory import require_memory
from shrinkage.errors import InputError
from shrinkage.models.path import Path
from shrinkage.problem.options import Options
from shrinkage.problem.problem import Problem
from shrinkage.solvers.path.ending import Ending
from shrinkage.solvers.path.walk import Advance, Walk

MOST_LAMBDAS = 100_000
_TALL_DEPTH = 1e-4


def as_lambdas(lambdas: Any) -> Array:
    """A user's grid, in decreasing order."""
    grid = as_vector(np.atleast_1d(lambdas), "lambdas")
    if not 1 <= len(grid) <= MOST_LAMBDAS:
        raise InputError(f"`lambdas` must hold 1 to {MOST_LAMBDAS:,} values, not {len(grid):,}.")
    require(grid >= 0, grid, "lambdas", "a lambda cannot be negative")
    return np.sort(grid)[::-1].copy()


@dataclass(frozen=True)
class AutomaticGrid:
    """The options of `fit` from which the package makes the grid, and may end it."""

    n_lambdas: int = 100
    lambda_min_ratio: float | None = None
    stop_early: bool = True
    max_nonzero: int | None = None

    def __post_init__(self) -> None:
        whole_number(self.n_lambdas, "n_lambdas", 1, MOST_LAMBDAS)
        if (ratio := self.lambda_min_ratio) is not None and not (isinstance(ratio, Real) and 0 < ratio < 1):
            raise InputError(f"`lambda_min_ratio` must be a number between 0 and 1, not {ratio!r}.")
        require_flag(self.stop_early, "stop_early")
        if self.max_nonzero is not None:
            whole_number(self.max_nonzero, "max_nonzero", 0)

    def __len__(self) -> int:
        return self.n_lambdas


# Decreasing lambdas, which come back whole, or the way to make them.
Grid: TypeAlias = Array | AutomaticGrid


def grid_of(options: Options) -> Grid:
    """The grid that the user's options ask for."""
    grid = AutomaticGrid(options.n_lambdas, options.lambda_min_ratio, options.stop_early, options.max_nonzero)
    if options.lambdas is None:
        return grid
    for name in ("lambda_min_ratio", "max_nonzero"):
        if getattr(grid, name) is not None:
            raise InputError(
                f"`{name}` is for the automatic grid, as `lambdas` come back whole. Give only one."
            )
    return as_lambdas(options.lambdas)


def is_unpenalized(grid: Grid) -> bool:
    """Whether every lambda is 0."""
    return not isinstance(grid, AutomaticGrid) and not grid[0]


def start_walk(problem: Problem, grid: Grid) -> tuple[Array, Walk]:
    """The lambdas of `grid`, and a solve that is about to begin."""
    solver, ending = problem.solver, None
    if isinstance(grid, AutomaticGrid):
        ending = Ending(grid.stop_early, grid.max_nonzero)
        ratio, schema = grid.lambda_min_ratio, problem.schema
        if ratio is None and schema is not None and schema.learns and problem.penalty.mixing > 0:
            # A basis may have more columns than there are rows, but they are so alike that it is not wide data.
            ratio = _TALL_DEPTH if len(schema.variables) < problem.moments.count else None
        grid = solver.grid(grid.n_lambdas, ratio)
    dense = int(np.count_nonzero(solver.terms.smooth))
    require_memory(4 * len(grid) * dense, f"A path of {dense:,} non-zero coefficients", "Use fewer lambdas.")
    return grid, Walk(solver, ending=ending)


def fit_path(problem: Problem, grid: Grid, advance: Advance = None) -> Path:
    """Solve on a grid. It never warns: see `warn_uncertified`."""
    lambdas, walk = start_walk(problem, grid)
    return Path.of(problem, walk.extend(lambdas, advance))
