"""`lars`: the exact, piecewise-linear lasso path."""

from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from shrinkage._support.arguments import whole_number
from shrinkage._support.arrays import Array
from shrinkage._support.blas import single_threaded_blas
from shrinkage._support.memory import require_memory
from shrinkage.errors import InputError
from shrinkage.models.path import Path
from shrinkage.models.warning import warn_uncertified
from shrinkage.penalties import Lasso
from shrinkage.problem.inputs import build_problem
from shrinkage.problem.options import DataKeywords, Options, entry_point
from shrinkage.solvers.path.homotopy import knots
from shrinkage.solvers.solution import join

# Each knot holds every active coefficient and costs a pass over them, so the work grows with their cube.
_MOST_ACTIVE = 5000


@dataclass(frozen=True, eq=False, repr=False)
class LarsPath(Path):
    """A `Path` whose lambdas are the knots. Between two of them every coefficient is linear in lambda."""

    def _changes(self, sign: int) -> list[Array]:
        used = self.slopes[:, :, 0] != 0
        # A column is active between two knots if it is non-zero at either of them.
        between = np.vstack([used[:1], used[:-1] | used[1:]]).astype(np.int8)
        changes = np.diff(between, axis=0, append=between[-1:])
        return [self.columns[row == sign] for row in changes]

    @property
    def entering(self) -> list[Array]:
        """For each knot, the positions of the columns that leave zero there: usually one or none."""
        return self._changes(1)

    @property
    def leaving(self) -> list[Array]:
        """For each knot, the positions of the columns that return to zero there."""
        return self._changes(-1)

    def _table(self) -> dict[str, Array]:
        def named(changes: list[Array]) -> Array:
            return np.array([", ".join(self.feature_names[column] for column in knot) for knot in changes])

        return super()._table() | {"enters": named(self.entering), "leaves": named(self.leaving)}


@entry_point
def lars(
    X: Any, y: Any, *, factors: Any = None, max_knots: int | None = None, **options: Unpack[DataKeywords]
) -> LarsPath:
    """The least-squares lasso at every lambda where a column enters or leaves (Efron et al. 2004).

    Parameters
    ----------
    X, y, **options
        As for `fit`, with one Gaussian response: `weights`, `offset`, `standardize`, `intercept`,
        `unpenalized`, `tol`, `threads` and the options for tables.
    factors : array-like, optional
        One penalty factor per column.
    max_knots : int, optional
        Stop after this many knots, instead of at lambda 0.

    Returns
    -------
    LarsPath
        A certified `Path`, with the columns `entering` and `leaving` at each knot.
    """
    most = np.inf if max_knots is None else whole_number(max_knots, "max_knots")
    with single_threaded_blas():
        problem, _ = build_problem(X, y, Options("gaussian", Lasso(factors=factors), **options))
        if problem.family.n_outputs > 1:
            raise InputError(
                "`lars` takes one response: with several the path is not piecewise linear. Use `fit`."
            )
        size = min(problem.design.n_rows, problem.design.n_columns, most)
        if size > _MOST_ACTIVE:
            raise InputError(
                f"`lars` follows at most {_MOST_ACTIVE:,} columns. Give `max_knots`, or use `fit`."
            )
        require_memory(12 * size**2, f"A path of {size:,} knots", "Give `max_knots`, or use `fit`.")
        parts, count, reason = [problem.solver.null.solution], 1, None
        for part in knots(problem.solver):
            parts.append(part)
            count += len(part.lambdas)
            if count >= most:
                break
        if count > most:
            parts[-1] = parts[-1].rows(slice(int(most) - count))
        solution = join(parts)
        if solution.lambdas[-1] > 0:
            reason = "it has `max_knots` knots" if count >= most else "rounding error hides the next knot"
        path = LarsPath.of(problem, replace(solution, stop_reason=reason))
    warn_uncertified(path.lambdas, path.converged, path.finite)
    return path
