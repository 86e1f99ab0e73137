"""A validated problem, and the translation between the user's units and the solver's."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.lazy import lazy
from shrinkage.designs.base import Design
from shrinkage.designs.moments import Moments, measure, remaining
from shrinkage.designs.transforms import Imputation, Transforms
from shrinkage.errors import InputError
from shrinkage.families.base import Family
from shrinkage.penalties.base import Penalty, TrainingColumns
from shrinkage.problem.description import Training
from shrinkage.problem.neighbours import edges_of
from shrinkage.problem.robust_scale import learned_family
from shrinkage.solvers.gram_objective import GramObjective
from shrinkage.solvers.inner.base import Settings
from shrinkage.solvers.objective import Objective
from shrinkage.solvers.path.driver import PathSolver
from shrinkage.solvers.path.subsets import solver_for
from shrinkage.solvers.scaling import Scaling
from shrinkage.solvers.solution import Solution

if TYPE_CHECKING:
    from shrinkage.problem.fields import Grid
    from shrinkage.tables.schema import Schema

NO_TRANSFORMS = Transforms()
# On a few rows and more columns than this, the compiled path is faster than their Gram.
_MOST_GRAM_COLUMNS = 280


def learned_from(design: Design, schema: "Schema | None", transforms: Transforms) -> dict[str, Any]:
    """The fields of a `Problem` on `design`, whose rows teach the `transforms`."""
    if not transforms.steps:
        return {"design": design, "schema": schema, "transforms": transforms, "untransformed": None}
    learned = transforms.learn(design)
    return {
        "design": learned.applied(design),
        "schema": learned.described(schema),
        "transforms": learned,
        "untransformed": None if learned.idle else design,
    }


@dataclass(frozen=True, eq=False)
class Problem:
    """Data, family, penalty and options. Everything learned from the rows is derived from these, lazily."""

    design: Design
    family: Family
    penalty: Penalty
    settings: Settings
    standardize: bool
    intercept: bool
    unpenalized: Array  # a mask over the columns
    schema: "Schema | None" = None
    has_offset: bool = False
    has_exposure: bool = False
    has_weights: bool = False
    # For rows in memory, the exposure that y was divided by, if the family fits rates.
    per_exposure: Array | None = None
    # The rows that were left out, and those of them that were too early to have their lags.
    n_dropped: int = 0
    n_lagged: int = 0
    # For rows in memory: their places among the user's, if any were left out, and the user's pandas index.
    kept: Array | None = None
    index: Any = None
    # The user's weights are those of the design times this.
    weight_unit: float = 1.0
    # What these rows taught, and X as it was before, unless the transforms change nothing.
    transforms: Transforms = NO_TRANSFORMS
    untransformed: Design | None = None
    # One Gram matrix of all columns pays for a path, but not for one lambda with a small working set.
    few_lambdas: bool = False
    known_moments: Moments | None = None
    # The family as it was given, if it has learned from these rows.
    untaught: Family | None = None
    grid: "Grid | None" = None

    @lazy
    def moments(self) -> Moments:
        """Means and deviations of the columns and, for a tall Gaussian problem, their cross-products."""
        if self.known_moments is not None:
            return self.known_moments
        rows, columns = self.design.n_rows, self.design.n_columns
        if self.few_lambdas and (self.penalty.mixing > 0 or self.design.sparse) and not self.design.streamed:
            most = min(rows, 300)
        else:  # a pass over streamed rows is dear, so their Gram pays sooner
            most = max(min(rows, 1000), min(rows // (2 if self.design.streamed else 10), 5000))
        compiles = self.penalty.is_elastic_net and self.penalty.mixing > 0 and columns > _MOST_GRAM_COLUMNS
        cheap = columns <= 64 or (columns**2 * (rows + 100) < 3e7 and not (self.few_lambdas or compiles))
        names = None if self.schema is None else self.schema.feature_names
        return measure(self.design, self.family, self.family.quadratic and (cheap or columns <= most), names)

    @lazy
    def scaling(self) -> Scaling:
        """The centre and scale of each column."""
        schema, centered = self.schema, self.intercept or not self.family.has_intercept
        terms = () if schema is None else schema.category_terms.values()
        categories = (list(range(*schema.starts[term : term + 2])) for term in terms if schema)
        return Scaling.of(self.moments, self.design.n_columns, centered, categories)

    @lazy
    def objective(self) -> Objective:
        """The loss in the solver's coordinates."""
        kind = Objective if self.moments.products is None else GramObjective
        return kind(self.design, self.family, self.moments, self.scaling, self.intercept)

    @property
    def columns(self) -> TrainingColumns:
        """The columns as a penalty sees them. Cached, they would form a reference cycle."""
        scaling, unit = self.scaling, self.family.penalty_unit
        units, signs = np.ones_like(scaling.deviations) if self.standardize else 1 / scaling.deviations, None
        if (schema := self.schema) is not None and (formula := schema.formula) is not None:
            units = units * formula.penalty_scales(schema.starts, scaling.deviations)
            signs = np.repeat([term[0].shape.sign for term in formula.terms], np.diff(schema.starts))
            if signs.any() and self.family.kind == "classes" and not self.family.has_thresholds:
                raise InputError("`monotone` has no direction among unordered classes. Leave it out.")
        return TrainingColumns(
            deviations=scaling.deviations,
            units=units / unit,
            usable=scaling.inverse > 0,
            unpenalized=self.unpenalized,
            sources=None if self.schema is None else self.schema.sources,
            n_outputs=self.family.n_outputs,
            shares_selection=self.family.shares_selection,
            intercept=self.intercept,
            response_deviation=self.family.ridge_unit(self.objective.target_deviations),
            n_rows=self.moments.count,
            first_fit=self._first_fit,
            edges=lambda given: edges_of(self.training, given),
            signs=signs,
        )

    def _first_fit(self, penalty: Penalty, lambda_: float) -> Array | None:
        """See `TrainingColumns.first_fit`. Ratios of small coefficients need more digits than a fit does."""
        first = self.changed(penalty=penalty, standardize=True, settings=Settings(tol=1e-6))
        solution = first.solver.solve(np.array([lambda_]))
        columns, slopes, _ = first.in_user_units(solution)
        sizes = np.zeros(self.design.n_columns)
        sizes[columns] = np.linalg.norm(slopes[0], axis=1)
        return sizes * self.scaling.deviations if solution.finite[0] or lambda_ > 0 else None

    @lazy
    def solver(self) -> PathSolver:
        """The solver, with the null model fitted."""
        terms = self.penalty.terms(self.columns)
        return solver_for(terms)(
            self.objective, terms, self.penalty.mixing / self.family.penalty_unit, self.settings
        )

    @lazy
    def training(self) -> Training:
        """What results remember of the data."""
        schema, imputation = self.schema, self.transforms.find(Imputation)
        return Training(
            n_rows=self.moments.count,
            n_dropped=self.n_dropped,
            deviations=self.moments.deviations[: self.design.n_columns],
            fills=None if imputation is None else imputation.fills,
            has_offset=self.has_offset,
            has_exposure=self.has_exposure,
            schema=schema,
            grid=self.grid,
            has_weights=self.has_weights,
            shares=schema.shares(self.moments.means) if schema is not None and schema.levels else None,
            n_lagged=self.n_lagged,
        )

    def changed(self, **changes: Any) -> "Problem":
        """The same rows with another penalty or other options; the columns are not measured again."""
        return replace(self, known_moments=self.moments, **changes)

    def taught(self) -> "Problem":
        """The problem whose family has learned what it needs, such as a robust scale, from these rows."""
        family = self.untaught or self.family
        return self.changed(family=learned_family(self, family), untaught=family) if family.learns else self

    @property
    def n_gaps(self) -> int:
        """How many cells of the user's X are imputed."""
        imputation = self.transforms.find(Imputation)
        if imputation is None or imputation.gaps is None:
            return 0
        return int(imputation.gaps.sum()) if self.schema is None else self.schema.table_gaps(imputation.gaps)

    def learning(self, design: Design, transforms: Transforms = NO_TRANSFORMS) -> "Problem":
        """The problem on `design`, with `transforms` as its rows teach them."""
        return replace(self, **learned_from(design, self.schema, transforms), known_moments=None)

    def on_rows(self, rows: Any, threads: int = 1, removed: Moments | None = None) -> "Problem":
        """The problem that learns from `rows` alone. `removed`, the sums over all others, saves a pass."""
        if self.untransformed is not None:
            return self.learning(self.untransformed.training(rows, threads), self.transforms).taught()
        design = self.design.training(rows, threads)
        moments = None if removed is None else remaining(self.moments, removed, design, self.family)
        return replace(self, design=design, known_moments=moments).taught()

    def rows_for(self, fold: "Problem", rows: Any) -> Design:
        """The design of `rows` with this problem's weights, transformed as `fold` learned to."""
        return fold.transforms.applied((self.untransformed or self.design).held_out(rows))

    def in_user_units(self, solution: Solution) -> tuple[Array, Array, Array]:
        """The columns ever used, their slopes (lambdas, columns, outputs), and the intercepts."""
        count, outputs = self.design.n_columns, self.family.n_outputs
        if outputs == 1:
            columns = solution.coordinates[solution.coordinates < count]
            coordinates = np.concatenate([columns, [count]])
        else:
            columns = np.unique(solution.coordinates[solution.coordinates < count * outputs] // outputs)
            coordinates = (np.append(columns, count)[:, None] * outputs + np.arange(outputs)).ravel()
        coefs = solution.on(coordinates).reshape(len(solution.lambdas), len(columns) + 1, outputs)
        terms = self.solver.terms
        if self.family.coupled and outputs > 1:
            # Adding a constant to every class changes no probability. Where it changes no penalty either,
            # the symmetric parameters are those that sum to zero.
            own = terms.take(coordinates)
            # Two classes mirror each other, unless a bound on one column reaches others through the penalty.
            mirrored = outputs == 2 and terms.convex and (not terms.bounded or "elastic_net" in terms.offers)
            level = own.unpenalized | mirrored
            level &= np.isinf(own.lower) & np.isinf(own.upper)
            coefs -= coefs.mean(axis=2, keepdims=True) * level.reshape(-1, outputs)
        slopes = coefs[:, :-1] * self.scaling.inverse[columns, None]
        intercepts = coefs[:, -1] - self.scaling.centers[columns] @ slopes
        if terms.bounded:  # dividing by the deviation must not carry a coefficient off its bound
            for bound, given in ((terms.lower, self.penalty.lower), (terms.upper, self.penalty.upper)):
                if given is not None:
                    reached = coefs[:, :-1] == bound[coordinates[:-outputs]].reshape(-1, outputs)
                    exact = np.broadcast_to(np.asarray(given, dtype=np.float64), count)[columns, None]
                    slopes = np.where(reached & (slopes != 0), exact, slopes)
        if self.family.coupled and outputs > 1:
            intercepts -= intercepts.mean(axis=1, keepdims=True)
        return columns, slopes, intercepts * self.intercept
