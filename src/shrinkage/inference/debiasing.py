"""`debias`: estimates, intervals and p-values for single coefficients, also with more columns than rows.

Each estimate is one Newton step from a lasso fit, along a direction that isolates its coefficient (Zhang and
Zhang 2014; van de Geer, Bühlmann, Ritov and Dezeure 2014).
"""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.special import chdtrc, stdtr, stdtrit

from shrinkage._support.arguments import require_choice
from shrinkage._support.arrays import Array
from shrinkage._support.progress import Progress
from shrinkage._support.threads import parallel_map, single_threaded_blas
from shrinkage.errors import InputError
from shrinkage.families import Family, Poisson
from shrinkage.families.base import bounded_exp
from shrinkage.inference.directions import Exact, Nodewise
from shrinkage.inference.linearization import Linearization
from shrinkage.inference.pilot import METHODS, fit_pilot
from shrinkage.inference.sandwich import Sandwich
from shrinkage.models.criteria import DISPERSED, row_count
from shrinkage.models.results import Result, data_frame, text_table
from shrinkage.penalties import Lasso
from shrinkage.problem.inputs import build_problem, column_mask
from shrinkage.problem.problem import Problem
from shrinkage.tuning.folds import FoldPlan, in_memory, units_of
from shrinkage.tuning.result import dropped_note

ERRORS = ("model", "robust", "cluster", "serial")
ADJUSTMENTS = ("holm", "bh")
_METHOD_WORDS = {
    "classical": "the unpenalised fit, as there are rows to spare",
    "nodewise": "the de-biased lasso",
}
# Numbers in the directions that one thread holds at once.
_CELLS = 1 << 22


@dataclass(frozen=True, eq=False, repr=False)
class Debiased(Result):
    """The effect of each column with all others held fixed, in the user's units.

    Attributes
    ----------
    columns, feature_names
        The position in X and the name of each column. The arrays below have one entry for each.
    estimate, se, lower, upper : ndarray
        `se` is infinite for a column that is constant, or that others determine exactly.
    p_value, p_adjusted : ndarray
        Two-sided, and adjusted by `adjust` for testing all of `columns`. `p_holm` and `p_bh` hold both.
    deviations : ndarray
        The standard deviation of each column.
    method : {"classical", "nodewise"}
    errors : {"model", "robust", "cluster", "serial"}
    freedom : float
        The degrees of freedom of the t distribution that is used; infinite for the normal.
    dispersion : float
        The Pearson estimate, which for a Gaussian fit is the noise variance. NaN for Cox.
    """

    columns: Array
    feature_names: tuple[str, ...]
    estimate: Array
    se: Array
    deviations: Array
    level: float
    adjust: str
    method: str
    errors: str
    freedom: float
    dispersion: float
    family: Family
    n_rows: int
    n_dropped: int = 0

    def __post_init__(self) -> None:
        for values in (self.columns, self.estimate, self.se, self.deviations):
            values.setflags(write=False)

    @property
    def _margin(self) -> Array:
        return stdtrit(min(self.freedom, 1e15), (1 + self.level) / 2) * self.se

    @property
    def lower(self) -> Array:
        return self.estimate - self._margin

    @property
    def upper(self) -> Array:
        return self.estimate + self._margin

    @property
    def p_value(self) -> Array:
        with np.errstate(all="ignore"):
            statistic = np.where(self.estimate == 0, 0.0, np.abs(self.estimate) / self.se)
        return 2 * stdtr(min(self.freedom, 1e15), -statistic)

    @property
    def p_holm(self) -> Array:
        """Holm's adjustment, which bounds the chance of any false discovery."""
        values = self.p_value
        order = np.argsort(values)
        return np.minimum(np.maximum.accumulate(values[order] * np.arange(len(order), 0, -1)), 1)[
            order.argsort()
        ]

    @property
    def p_bh(self) -> Array:
        """Benjamini and Hochberg's adjustment, which bounds the expected share of false discoveries."""
        values = self.p_value
        order = np.argsort(-values)
        return np.minimum.accumulate(values[order] * len(order) / np.arange(len(order), 0, -1))[
            order.argsort()
        ]

    @property
    def p_adjusted(self) -> Array:
        return self.p_holm if self.adjust == "holm" else self.p_bh

    def _table(self) -> dict[str, Any]:
        names = ("estimate", "se", "lower", "upper", "p_value", "p_adjusted")
        return {"feature": self.feature_names} | {name: getattr(self, name) for name in names}

    def to_frame(self) -> Any:
        """One row per column, with odds, rate or hazard ratios where they apply."""
        table = self._table()
        if self.family.ratio_name is not None:
            ratio = self.family.ratio_name.replace(" ", "_")
            ends = {ratio: self.estimate, f"{ratio}_lower": self.lower, f"{ratio}_upper": self.upper}
            table |= {name: np.where(np.isposinf(end), end, bounded_exp(end)) for name, end in ends.items()}
        return data_frame(table)

    def summary(self) -> str:
        """The columns with the smallest p-values, as text."""
        table, order = self._table(), np.argsort(self.p_value, kind="stable")
        rows = [[values[row] for values in table.values()] for row in order[:20]]
        rows = [[*row[:5], *(f"{p:.2g}" for p in row[5:])] for row in rows]
        found, name = (self.p_adjusted < 1 - self.level).sum(), {"holm": "Holm", "bh": "Benjamini-Hochberg"}
        lines = [
            f"{self.level * 100:g}% intervals for a {self.family.name} model, with {self.errors} errors, "
            f"from {_METHOD_WORDS[self.method]}",
            f"{found:,} of {len(order):,} columns differ from 0 after {name[self.adjust]} adjustment",
            text_table(list(table), rows, len(order)),
        ]
        if np.isinf(self.se).any():
            lines.append("An infinite se marks a column that is constant, or that other columns determine.")
        if isinstance(self.family, Poisson) and self.dispersion > 1.5:
            lines.append(f"The counts vary {self.dispersion:.3g} times as much as Poisson counts would.")
        return "\n".join(lines + dropped_note(self.n_dropped))


def debias(
    X: Any,
    y: Any,
    level: float = 0.95,
    *,
    columns: Any = None,
    adjust: str = "holm",
    errors: str | None = None,
    groups: Any = None,
    method: str = "auto",
    frequency_weights: bool = False,
    seed: int = 0,
    **options: Any,
) -> Debiased:
    """Estimate each coefficient without shrinkage, with a standard error, an interval and a p-value.

    With more columns than rows this assumes that few coefficients are large. The intervals are wide for a
    column that others nearly determine. A category is compared with the first level.

    Parameters
    ----------
    X, y, **options
        As for `fit`, for any family with one linear predictor.
    level : float
        The coverage of each interval.
    columns : sequence of int or str, optional
        The columns to report, in this order; all others are still adjusted for.
    adjust : {"holm", "bh"}
        How `p_adjusted` allows for testing many columns.
    errors : {"model", "robust", "cluster", "serial"}, optional
        Whether to trust the family's variance (the default), or to allow for unequal variance, for
        correlation within `groups` (the default if they are given), or for that between nearby rows.
        Poisson counts that clearly vary more than their mean get "robust" by default.
    groups : array-like or str, optional
        The cluster of each row; with "serial", its time step.
    method : {"auto", "classical", "nodewise"}
        The unpenalised fit, or the de-biased lasso. "auto" takes the first if there are rows to spare.
    frequency_weights : bool
        Whether a row of weight w stands for w rows, as the trials of a proportion do.
    seed : int
        Fixes the folds that choose the lasso's lambda.

    Returns
    -------
    Debiased
    """
    by_default, errors = errors is None, errors or ("model" if groups is None else "cluster")
    _check(level, adjust, errors, groups, method)
    with single_threaded_blas():
        options |= {"standardize": True, "identified": True}
        problem, extras = build_problem(X, y, extras={"groups": groups}, **options)
        design, penalty = in_memory(problem, "De-biasing"), problem.penalty
        if problem.family.n_outputs > 1:
            raise InputError("`debias` takes one response with at most two classes; fit each one apart.")
        if type(penalty) is not Lasso or penalty.lower is not None or penalty.upper is not None:
            raise InputError("`debias` starts from a lasso without bounds; leave out `penalty`.")
        if problem.moments.count < 4:
            raise InputError(f"`debias` needs at least 4 rows, not {problem.moments.count}.")
        chosen, used, groups = _chosen(problem, columns), design.response.weights > 0, extras.get("groups")
        units = units_of(groups, used, ordered=errors == "serial")[used]
        unit = problem.weight_unit if frequency_weights else 1.0
        copies = design.response.weights[used] * unit if frequency_weights else None
        folds = "blocked" if errors == "serial" else int(np.clip(units.max() + 1, 2, 10))
        method, pilot, noise = fit_pilot(problem, method, copies, FoldPlan(folds, groups, seed=seed))

        local = Linearization(pilot, everything=method == "classical")
        known = np.isin(chosen, local.columns)
        targets = np.searchsorted(local.columns, chosen[known])
        source = Nodewise(local, len(targets)) if method == "nodewise" else Exact(local)
        fitted = source.root.shape[1] if isinstance(source, Exact) else len(local.support)
        pearson = local.pearson
        if noise is not None:
            pearson, fitted = noise.deviance[0] * problem.moments.weight, noise.n_nonzero[0]
        spare = max(row_count(problem, frequency_weights) - fitted - problem.intercept, 1)
        dispersion = unit * pearson / spare
        dispersed = isinstance(problem.family, DISPERSED)
        counts = isinstance(problem.family, Poisson)
        if counts and by_default and groups is None and chdtrc(spare, spare * dispersion) < 1e-3:
            errors = "robust"
        # Effects that the lasso missed add to the variance of counts.
        swollen = counts and method != "classical" and dispersion > 1
        sandwich = (
            None if errors == "model" else Sandwich(local, errors, None if groups is None else units, copies)
        )
        steps, variances, undetermined = _steps(local, source, targets, sandwich, design.threads)
    if sandwich is None:
        variances *= (dispersion if dispersed or swollen else 1.0) / unit
    estimate, se = np.zeros(len(chosen)), np.full(len(chosen), np.inf)
    estimate[known] = (local.coefs[targets] + steps) / local.lengths[targets]
    se[known] = np.where(undetermined, np.inf, np.sqrt(np.maximum(variances, 0)) / local.lengths[targets])
    return Debiased(
        columns=chosen,
        feature_names=tuple(problem.training.feature_names[column] for column in chosen),
        estimate=estimate,
        se=se,
        deviations=problem.training.deviations[chosen],
        level=float(level),
        adjust=adjust,
        method=method,
        errors=errors,
        freedom=float(min(spare if dispersed else np.inf, np.inf if sandwich is None else sandwich.freedom)),
        dispersion=float(dispersion),
        family=problem.family.fitted(pilot.nuisance[0]),
        n_rows=problem.moments.count,
        n_dropped=problem.n_dropped,
    )


def _steps(
    local: Linearization, source: Exact | Nodewise, targets: Array, sandwich: Sandwich | None, threads: int
) -> tuple[Array, Array, Array]:
    """Each target's Newton step, its variance at unit dispersion, and whether it has no direction."""
    if isinstance(source, Exact) and sandwich is None:  # no vector over the rows is needed
        root, determined = source.root[targets], source.determined[targets]
        steps = root @ (local.vectors @ local.residuals @ source.root)
        return steps * determined, np.einsum("jk,jk->j", root, root), ~determined

    def run(batch: Array) -> tuple[Array, Array, Array]:
        directions = source.directions(batch)
        if sandwich is None:
            variances = np.einsum("ji,ji->j", directions, local.apply(directions))
        else:
            variances = sandwich.variances(directions)
        progress.advance(len(batch))
        return directions @ local.residuals, variances, ~directions.any(axis=1)

    batches = np.array_split(targets, 1 + len(targets) // int(np.clip(_CELLS // len(local.rows), 1, 64)))
    with Progress("De-biasing", len(targets)) as progress:
        steps, variances, undetermined = zip(*parallel_map(run, batches, threads), strict=True)
    return np.concatenate(steps), np.concatenate(variances), np.concatenate(undetermined)


def _check(level: Any, adjust: str, errors: str, groups: Any, method: str) -> None:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"`level` must lie between 0 and 1, such as 0.95, not {level!r}.")
    require_choice(adjust, ADJUSTMENTS, "adjust")
    require_choice(errors, ERRORS, "errors")
    require_choice(method, METHODS, "method")
    if errors == "cluster" and groups is None:
        raise InputError("`errors='cluster'` needs `groups`: the cluster of each row.")
    if errors in ("model", "robust") and groups is not None:
        raise InputError(f"`errors={errors!r}` ignores `groups`; use 'cluster' or 'serial'.")


def _chosen(problem: Problem, columns: Any) -> Array:
    """The positions of the columns asked for, in the order asked."""
    count = problem.design.n_columns
    if columns is None:
        return np.arange(count)
    items = [columns] if isinstance(columns, str | Integral) else list(columns)
    is_mask = all(isinstance(item, bool | np.bool_) for item in items)
    masks = (
        column_mask(own, count, problem.schema, "columns") for own in ([items] if is_mask else zip(items))
    )
    chosen = list(dict.fromkeys(column for mask in masks for column in np.flatnonzero(mask)))
    if not chosen:
        raise InputError("`columns` names no column; leave it out to have all of them.")
    return np.array(chosen)
