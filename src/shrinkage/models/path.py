"""The fits along a grid of lambdas."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.designs.in_memory import MemoryDesign
from shrinkage.designs.passes import Predictor
from shrinkage.errors import InputError
from shrinkage.families import Cox, Family
from shrinkage.families.cox import Baseline
from shrinkage.models.model import Model
from shrinkage.models.problem import Problem
from shrinkage.models.training import Training
from shrinkage.models.warning import warn_uncertified
from shrinkage.penalties import Penalty
from shrinkage.results import Result, data_frame, text_table
from shrinkage.solvers.solution import Solution
from shrinkage.threads import single_threaded_blas


@dataclass(frozen=True, eq=False, repr=False)
class Path(Result):
    """The fits at decreasing lambdas. `path[i]` is a `Model`.

    It stores only the columns that are ever non-zero, and refers to its data without copying it.
    A pickled path leaves the data behind.

    Attributes
    ----------
    lambdas, kkt, converged : ndarray of shape (L,)
        The grid, each fit's certificate, and whether it is within the tolerance with a finite optimum.
    columns, slopes : ndarray
        The positions of the columns that are ever non-zero, and their coefficients (L, columns, K).
    deviance : ndarray of shape (L,)
        The weighted mean unit deviance on the training rows; `null_deviance` is the null model's.
    stop_reason : str or None
        Why an automatic grid ended early.
    """

    lambdas: Array
    columns: Array
    slopes: Array
    constants: Array  # the intercepts, as (L, K)
    nuisance: Array
    kkt: Array
    converged: Array
    finite: Array
    deviance: Array
    null_deviance: float
    stop_reason: str | None
    family: Family
    penalty: Penalty
    training: Training
    problem: Problem | None
    baselines: tuple[Baseline | None, ...] | None = None  # kept in place of the data by a pickled Cox path

    def __post_init__(self) -> None:
        for values in (self.lambdas, self.columns, self.slopes, self.constants, self.kkt, self.converged):
            values.setflags(write=False)

    @classmethod
    def of(cls, problem: Problem, solution: Solution) -> "Path":
        """The solver's result in the user's units."""
        solver = problem.solver
        return cls(
            solution.lambdas,
            *problem.in_user_units(solution),
            nuisance=solution.nuisance,
            kkt=solution.kkt,
            converged=(solution.kkt <= problem.settings.tol) & solution.finite,
            finite=solution.finite,
            deviance=2 * (solution.losses - solver.saturated_loss),
            null_deviance=2 * float(solver.null.solution.losses[0] - solver.saturated_loss),
            stop_reason=solution.stop_reason,
            family=problem.family,
            penalty=problem.penalty,
            training=problem.training,
            problem=problem,
        )

    @property
    def coefs(self) -> Array:
        """All coefficients, as (L, p) or (L, p, K). Built on access."""
        return self._dense(slice(None))

    def _dense(self, rows: slice) -> Array:
        slopes = self.slopes[rows]
        coefs = np.zeros((len(slopes), len(self.training.deviations), slopes.shape[2]))
        coefs[:, self.columns] = slopes
        return coefs[:, :, 0] if slopes.shape[2] == 1 else coefs

    @property
    def intercepts(self) -> Array:
        """The intercepts, as (L,) or (L, K)."""
        return self.constants[:, 0] if self.constants.shape[1] == 1 else self.constants

    @property
    def n_nonzero(self) -> Array:
        """The number of columns in each model."""
        return self.slopes.any(axis=2).sum(axis=1)

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The name of each column."""
        return self.training.feature_names

    def predictor(self, rows: Any = slice(None)) -> Predictor:
        """The linear predictors of some or all lambdas, for a pass over a design."""
        slopes = np.ascontiguousarray(self.slopes[rows].transpose(0, 2, 1))
        columns = None if len(self.columns) == len(self.training.deviations) else self.columns
        return Predictor(columns, slopes, self.constants[rows], self.nuisance[rows])

    def __len__(self) -> int:
        return len(self.lambdas)

    def __iter__(self) -> Iterator[Model]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Model:
        index = range(len(self))[index]
        intercept = self.intercepts[index]
        return Model(
            coef=self._dense(slice(index, index + 1))[0],
            intercept=intercept if np.ndim(intercept) else float(intercept),
            lambda_=float(self.lambdas[index]),
            kkt=float(self.kkt[index]),
            converged=bool(self.converged[index]),
            family=self.family.fitted(self.nuisance[index]),
            penalty=self.penalty,
            training=self.training,
            baseline=self._baseline(index),
        )

    def _baseline(self, index: int) -> Baseline | None:
        if not isinstance(self.family, Cox):
            return None
        if self.baselines is not None:
            return self.baselines[index]
        design = self.require_problem("The baseline hazard").design
        assert isinstance(design, MemoryDesign)
        return self.family.baseline(self.predictor([index]).eta(design.whole())[0, 0], design.response)

    def require_problem(self, purpose: str) -> Problem:
        """The problem with its data, which a pickled path no longer has."""
        if self.problem is None:
            raise InputError(
                f"{purpose} needs the training data, which a pickled path leaves behind. Fit again."
            )
        return self.problem

    def solution(self, index: int) -> Solution:
        """One fit in the solver's coordinates, to start another from."""
        problem, outputs = self.require_problem("A new fit"), self.family.n_outputs
        scaling, slopes = problem.scaling, self.slopes[index]
        coefs = (slopes * scaling.deviations[self.columns, None]).ravel()
        columns = self.columns
        if problem.intercept:
            coefs = np.append(coefs, self.constants[index] + scaling.centers[columns] @ slopes)
            columns = np.append(columns, problem.design.n_columns)
        coordinates, row = (columns[:, None] * outputs + np.arange(outputs)).ravel(), [index]
        terms = problem.solver.terms
        coefs = np.clip(coefs, terms.lower[coordinates], terms.upper[coordinates])
        losses = self.deviance[row] / 2 + problem.solver.saturated_loss
        return Solution(
            self.lambdas[row],
            coordinates,
            coefs[None],
            self.nuisance[row],
            losses,
            self.kkt[row],
            self.finite[row],
        )

    def at(self, lambda_: float) -> Model:
        """The model at exactly `lambda_`, solved and certified; nothing is interpolated."""
        if not (isinstance(lambda_, Real) and 0 <= lambda_ < np.inf):
            raise InputError(f"lambda must be a finite number of 0 or more, not {lambda_!r}.")
        on_grid = np.flatnonzero(self.lambdas == lambda_)
        if len(on_grid):
            return self[int(on_grid[0])]
        solved = self.solve_at(float(lambda_))
        warn_uncertified(solved.lambdas, solved.converged, solved.finite)
        return solved[0]

    def solve_at(self, lambda_: float) -> "Path":
        """A path of the one fit at `lambda_`, started from the nearest larger lambda. It does not warn."""
        problem = self.require_problem("A lambda off the grid")
        above = np.flatnonzero((self.lambdas >= lambda_) & self.converged)
        start = self.solution(int(above[-1])) if len(above) else None
        with single_threaded_blas():
            return Path.of(problem, problem.solver.solve(np.array([lambda_]), start=start))

    def select(self, criterion: str = "bic", **options: Any) -> Model:
        """The model that minimises "aic", "aicc", "bic", "ebic", "gcv" or "loo"."""
        from shrinkage.models.criteria import select

        return select(self, criterion, **options)

    def __getstate__(self) -> dict[str, Any]:
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        baselines = tuple(map(self._baseline, range(len(self)))) if isinstance(self.family, Cox) else None
        return state | {"problem": None, "baselines": baselines}

    def _table(self) -> dict[str, Array]:
        explained = 1 - self.deviance / self.null_deviance if self.null_deviance > 0 else np.zeros(len(self))
        return {
            "lambda": self.lambdas,
            "n_nonzero": self.n_nonzero,
            "deviance_explained": explained,
            "kkt": self.kkt,
            "converged": self.converged,
        }

    def to_frame(self) -> Any:
        """One row per lambda: the size, fit and certificate of its model."""
        return data_frame(self._table())

    def summary(self) -> str:
        """A sample of the path, as text."""
        table, failed = self._table(), int((~self.converged).sum())
        shown = np.unique(np.linspace(0, len(self) - 1, 8).round().astype(int))
        lines = [
            f"{self.family.name} {self.penalty.name} path: {len(self)} lambdas, {self.training.n_rows:,} rows, "
            f"{len(self.training.deviations):,} columns; "
            + (f"{failed} NOT certified" if failed else "all certified"),
            text_table(list(table), [[values[row].item() for values in table.values()] for row in shown]),
        ]
        return "\n".join(lines + [f"Stopped early: {self.stop_reason}."] * bool(self.stop_reason))
