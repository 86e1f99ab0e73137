"""The fits along a grid of lambdas."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.blas import single_threaded_blas
from shrinkage._support.lazy import lazy
from shrinkage.designs.passes import Predictor
from shrinkage.errors import InputError
from shrinkage.families import Family
from shrinkage.families.cox import Baseline
from shrinkage.models.model import Model
from shrinkage.models.relaxing import blend_of, refit
from shrinkage.models.results import Result, class_line, data_frame, text_table
from shrinkage.models.scoring import Scorer
from shrinkage.models.warning import warn_uncertified
from shrinkage.penalties import Penalty
from shrinkage.penalties.base import require_share
from shrinkage.problem.description import Training
from shrinkage.problem.problem import Problem
from shrinkage.problem.profile import profiled
from shrinkage.solvers.solution import Solution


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
    iterations : ndarray of shape (L,)
        The Newton steps of each fit.
    stop_reason : str or None
        Why an automatic grid ended early.
    blend : float
        1 unless the path is `relaxed`.
    """

    lambdas: Array
    columns: Array
    slopes: Array
    constants: Array  # the intercepts as (L, K); for Cox, what centres the linear predictor
    nuisance: Array
    kkt: Array
    converged: Array
    finite: Array
    iterations: Array
    deviance: Array
    null_deviance: float
    stop_reason: str | None
    family: Family
    penalty: Penalty
    training: Training
    problem: Problem | None
    # A sample of the data. The user's arrays are not copied, and might change after the fit.
    fingerprint: bytes
    baselines: tuple[Baseline | None, ...] | None = None  # kept in place of the data by a pickled Cox path
    blend: float = 1.0
    penalized: "Path | None" = None  # the path that a relaxed one was made from

    def __post_init__(self) -> None:
        for values in (self.lambdas, self.columns, self.slopes, self.constants, self.kkt, self.converged):
            values.setflags(write=False)

    @classmethod
    def of(cls, problem: Problem, solution: Solution) -> Self:
        """The solver's result in the user's units."""
        solver, (columns, slopes, constants) = problem.solver, problem.in_user_units(solution)
        nuisance = solution.nuisance
        if problem.family.has_thresholds:  # the solver's are for centred columns
            nuisance = nuisance + problem.scaling.centers[columns] @ slopes
        elif not problem.family.has_intercept:
            # The loss ignores a constant. Centred on their own training means, the risks of folds are comparable.
            constants = 0.0 - problem.scaling.centers[columns] @ slopes
            if (response := problem.design.response).offset is not None:
                constants -= np.average(response.offset[0], weights=response.weights)
        return cls(
            solution.lambdas,
            columns,
            slopes,
            constants,
            nuisance=nuisance,
            kkt=solution.kkt,
            converged=(solution.kkt <= problem.settings.tol) & solution.finite,
            finite=solution.finite,
            iterations=solution.iterations.astype(int),
            deviance=2 * (solution.losses - solver.saturated_loss),
            null_deviance=2 * float(solver.null.solution.losses[0] - solver.saturated_loss),
            stop_reason=solution.stop_reason,
            family=problem.family,
            penalty=problem.penalty,
            training=problem.training,
            problem=problem,
            fingerprint=problem.design.fingerprint(),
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
        intercepts = self.constants if self.family.has_intercept else np.zeros_like(self.constants)
        return intercepts[:, 0] if intercepts.shape[1] == 1 else intercepts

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

    def predict(
        self,
        X: Any,
        offset: Any = None,
        kind: str = "response",
        *,
        exposure: Any = None,
        unseen: str = "error",
    ) -> Array:
        """Every model's predictions, as (rows, L) or (rows, L, K). The arguments are those of `Model.predict`."""
        return self._scorer.predict(X, offset, kind, exposure, unseen)

    @lazy
    def _scorer(self) -> Scorer:
        used = self.slopes.any(axis=(0, 2))
        slopes = self.slopes[:, used].transpose(1, 0, 2).reshape(used.sum(), self.constants.size)
        families = list(map(self.family.fitted, self.nuisance))
        return Scorer(self._profiled, families, self.columns[used], slopes, self.constants.ravel(), False)

    def __len__(self) -> int:
        return len(self.lambdas)

    def __iter__(self) -> Iterator[Model]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Model:
        if not isinstance(index, Integral) or isinstance(index, bool):
            raise InputError(
                f"A path is indexed by one position, not {index!r}. For a lambda, use `path.at`."
            )
        if not -len(self) <= index < len(self):
            raise IndexError(f"The path has {len(self)} fits, so there is none at position {index}.")
        index = int(index) % len(self)
        intercept = self.intercepts[index]
        return Model(
            coef=self._dense(slice(index, index + 1))[0],
            intercept=intercept if np.ndim(intercept) else float(intercept),
            lambda_=float(self.lambdas[index]),
            kkt=float(self.kkt[index]),
            converged=bool(self.converged[index]),
            family=self.family.fitted(self.nuisance[index]),
            penalty=self.penalty,
            training=self._profiled,
            baseline=self._baseline(index),
            blend=self.blend,
            center=-float(self.constants[index, 0]) if self.family.is_survival else 0.0,
        )

    @lazy
    def _profiled(self) -> Training:
        """What its models know of the columns. Folds and fits that yield no model are spared the measuring."""
        problem = self.problem
        unchanged = problem is not None and problem.design.fingerprint() == self.fingerprint
        return profiled(problem) if problem is not None and unchanged else self.training

    def _baseline(self, index: int) -> Baseline | None:
        if not self.family.is_survival:
            return None
        if self.baselines is not None:
            return self.baselines[index]
        design = self.require_problem("The baseline hazard").design
        return self.family.baseline(design.eta(self.predictor([index]))[0, 0], design.response)

    def require_problem(self, purpose: str) -> Problem:
        """The problem with its data, which a pickled path no longer has."""
        if self.problem is None:
            raise InputError(
                f"{purpose} needs the training data, which a pickled path leaves behind. Fit again."
            )
        if self.problem.design.fingerprint() != self.fingerprint:
            raise InputError(
                f"{purpose} needs the training data, but X or y was changed after the fit. Fit again."
            )
        return self.problem

    def solution(self, index: int | slice) -> Solution:
        """One fit, or a slice of them, in the solver's coordinates."""
        problem, outputs = self.require_problem("A new fit"), self.family.n_outputs
        rows = index if isinstance(index, slice) else [index]
        scaling, slopes, columns = problem.scaling, self.slopes[rows], self.columns
        coefs, nuisance = slopes * scaling.deviations[columns, None], self.nuisance[rows]
        if self.family.has_thresholds:
            nuisance = nuisance - scaling.centers[columns] @ slopes
        if problem.intercept:
            levels = self.constants[rows] + scaling.centers[columns] @ slopes
            coefs = np.concatenate([coefs, levels[:, None]], axis=1)
            columns = np.append(columns, problem.design.n_columns)
        coordinates, terms = (columns[:, None] * outputs + np.arange(outputs)).ravel(), problem.solver.terms
        return Solution(
            self.lambdas[rows],
            coordinates,
            np.clip(coefs.reshape(len(coefs), -1), terms.lower[coordinates], terms.upper[coordinates]),
            nuisance,
            self.deviance[rows] / 2 + problem.solver.saturated_loss,
            self.kkt[rows],
            self.finite[rows],
            self.stop_reason,
        )

    def at(
        self,
        lambda_: float | None = None,
        *,
        l1_norm: float | None = None,
        l2_norm: float | None = None,
        fraction: float | None = None,
        df: float | None = None,
        l1: float | None = None,
        l2: float | None = None,
    ) -> Model:
        """One model, solved and certified; nothing is interpolated. Give one of the forms below.

        Norms are on the scale that is penalised (standardised, by default) and weighted by the penalty's
        factors. The model's `lambda_` is the one that matches; it is 0 if the bound does not bind.

        Parameters
        ----------
        lambda_ : float
        l1_norm, l2_norm : float
            A bound on `sum |b|` for a lasso path, or on `sqrt(sum b^2)` for a ridge path.
        fraction : float
            That bound, as a share of the unpenalised fit's norm.
        df : float
            The effective degrees of freedom of a ridge fit, not counting the intercept.
        l1, l2 : float
            Either or both: the textbook form `RSS + l1 * sum |b| + l2 * sum b^2`.
        """
        from shrinkage.models import constraint_forms

        given = {"lambda": lambda_, "l1_norm": l1_norm, "l2_norm": l2_norm, "fraction": fraction, "df": df}
        given = given | {"l1": l1, "l2": l2}
        numbers = {name: _amount(value, name) for name, value in given.items() if value is not None}
        if len(numbers) != 1 and set(numbers) != {"l1", "l2"}:
            raise InputError(
                "`at` takes one of lambda, l1_norm, l2_norm, fraction and df, or else l1 and l2."
            )
        on_grid = np.flatnonzero(self.lambdas == numbers.get("lambda", np.nan))
        if len(on_grid):
            return self[int(on_grid[0])]
        if lambda_ is not None:
            solved = self.solve_at(numbers["lambda"])
        else:
            with single_threaded_blas():
                solved = constraint_forms.solve(self.relaxed(1), numbers).relaxed(self.blend)
        warn_uncertified(solved.lambdas, solved.converged, solved.finite)
        return solved[0]

    def solve_at(self, lambda_: float) -> "Path":
        """A path of the one fit at `lambda_`, started from the nearest larger lambda. It does not warn."""
        problem, penalized = self.require_problem("A lambda off the grid"), self.relaxed(1)
        above = np.flatnonzero((self.lambdas >= lambda_) & penalized.converged)
        start = penalized.solution(int(above[-1])) if len(above) else None
        with single_threaded_blas():
            solution = problem.solver.solve(np.array([lambda_]), start=start)
        return Path.of(problem, solution).relaxed(self.blend)

    def relaxed(self, blend: float = 0.0) -> "Path":
        """The relaxed lasso (Meinshausen 2007): the same selections, with some or all shrinkage undone.

        Each fit becomes `blend` times the penalised one plus `1 - blend` times the unpenalised refit of its
        columns. The refits are made once and shared by all blends. A fit is `converged` if both of its parts
        are, which fails where the selected columns separate the response; no warning is raised here.
        """
        require_share(blend, "A relaxed fit's blend")
        if blend == self.blend:
            return self
        problem, penalized = self.require_problem("A relaxed fit"), self.penalized or self
        if blend == 1:
            return penalized
        with single_threaded_blas():
            ends = penalized.solution(slice(None)), penalized._refitted.solution(slice(None))
            blended = Path.of(problem, blend_of(problem.solver, *ends, float(blend)))
        return replace(blended, blend=float(blend), penalized=penalized)

    @lazy
    def _refitted(self) -> "Path":
        problem = self.require_problem("A relaxed fit")
        return Path.of(problem, refit(problem.solver, self.solution(slice(None))))

    def select(self, criterion: str = "bic", **options: Any) -> Model:
        """The model that minimises "aic", "aicc", "bic", "ebic", "gcv" or "loo"."""
        from shrinkage.models.criteria import select

        return select(self, criterion, **options)

    def __getstate__(self) -> dict[str, Any]:
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        baselines = tuple(map(self._baseline, range(len(self)))) if self.family.is_survival else None
        state["training"] = self._profiled
        return state | {"problem": None, "fingerprint": b"", "penalized": None, "baselines": baselines}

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
            f"{self.family.name} {self.penalty.name} path: {len(self)} lambdas, "
            f"{self.training.n_rows:,} rows, {len(self.training.deviations):,} columns; "
            + (f"relaxed with blend {self.blend:g}; " if self.blend < 1 else "")
            + (f"{failed} NOT certified" if failed else "all certified"),
            *class_line(self.family),
            text_table(list(table), [[values[row].item() for values in table.values()] for row in shown]),
        ]
        return "\n".join([*lines, f"Stopped early: {self.stop_reason}."] if self.stop_reason else lines)


def _amount(value: Any, name: str) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) < np.inf):
        raise InputError(f"{name} must be a finite number of 0 or more, not {value!r}.")
    return float(value)
