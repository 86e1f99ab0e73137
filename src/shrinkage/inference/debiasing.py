"""`debias`: estimates, intervals and p-values for single coefficients, also with more columns than rows.

Each estimate is one Newton step from a lasso fit, along a direction that isolates its coefficient (Zhang and
Zhang 2014; van de Geer, Bühlmann, Ritov and Dezeure 2014).
"""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from typing import Any, Unpack

import numpy as np
from scipy.special import chdtrc, stdtr, stdtrit

from shrinkage._support.arguments import require_choice, whole_number
from shrinkage._support.arrays import Array
from shrinkage._support.blas import single_threaded_blas
from shrinkage._support.memory import require_memory
from shrinkage._support.progress import Progress
from shrinkage._support.threads import parallel_map
from shrinkage.errors import InputError
from shrinkage.families import Family
from shrinkage.families.base import bounded_exp
from shrinkage.inference.directions import Exact, Nodewise
from shrinkage.inference.imputation import Imputations
from shrinkage.inference.linearization import Linearization
from shrinkage.inference.pilot import METHODS, fit_pilot
from shrinkage.inference.sandwich import Sandwich
from shrinkage.models.observations import Observations, observations
from shrinkage.models.results import Result, class_line, data_frame, positive_class, text_table
from shrinkage.problem.inputs import build_problem
from shrinkage.problem.naming import column_mask
from shrinkage.problem.options import ModelKeywords, Options, entry_point
from shrinkage.problem.problem import Problem
from shrinkage.tuning.folds import FoldPlan, units_of
from shrinkage.tuning.result import dropped_note

ERRORS = ("model", "robust", "cluster", "serial")
ADJUSTMENTS = {"holm": "Holm", "bh": "Benjamini-Hochberg"}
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
        `se` is infinite for a column that is constant, or that others determine exactly. With robust or
        cluster errors it is also infinite for an effect that rests on one row or group.
    p_value, p_adjusted : ndarray
        Two-sided, and adjusted by `adjust` for testing all of `columns`. `p_holm` and `p_bh` hold both.
    deviations : ndarray
        The standard deviation of each column.
    method : {"classical", "nodewise"}
    errors : {"model", "robust", "cluster", "serial"}
    freedom : float or ndarray
        The degrees of freedom of the t distribution that is used; infinite for the normal. After imputation
        there is one for each column.
    dispersion : float
        The Pearson estimate, which for a Gaussian fit is the noise variance. NaN for Cox.
    imputations : int
        How many completed tables were pooled; 0 if nothing was imputed.
    missing_information : ndarray or None
        The share of each estimate's variance that is due to the gaps.
    notes : tuple of str
        How the weights were read, and why the errors were chosen.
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
    freedom: Array | float
    dispersion: float
    family: Family
    n_rows: int
    n_dropped: int = 0
    imputations: int = 0
    missing_information: Array | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for values in (self.columns, self.estimate, self.se, self.deviations):
            values.setflags(write=False)

    @property
    def positive_class(self) -> Any:
        """The class whose odds a binomial model describes; otherwise None."""
        return positive_class(self.family)

    @property
    def _margin(self) -> Array:
        return stdtrit(np.minimum(self.freedom, 1e15), (1 + self.level) / 2) * self.se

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
        return 2 * stdtr(np.minimum(self.freedom, 1e15), -statistic)

    @property
    def p_holm(self) -> Array:
        """Holm's adjustment, which bounds the chance of any false discovery."""
        order = np.argsort(self.p_value)
        scaled = self.p_value[order] * np.arange(len(order), 0, -1)
        return np.minimum(np.maximum.accumulate(scaled), 1)[order.argsort()]

    @property
    def p_bh(self) -> Array:
        """Benjamini and Hochberg's adjustment, which bounds the expected share of false discoveries."""
        order = np.argsort(-self.p_value)
        scaled = self.p_value[order] * len(order) / np.arange(len(order), 0, -1)
        return np.minimum.accumulate(scaled)[order.argsort()]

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
        if self.imputations:
            table["missing_information"] = self.missing_information
        return data_frame(table | ({} if self.positive_class is None else {"class": self.positive_class}))

    def summary(self) -> str:
        """The columns with the smallest p-values, as text."""
        table, order = self._table(), np.argsort(self.p_value, kind="stable")
        rows = [[values[row] for values in table.values()] for row in order[:20]]
        rows = [[*row[:5], *(f"{p:.2g}" for p in row[5:])] for row in rows]
        found = (self.p_adjusted < 1 - self.level).sum()
        lines = [
            f"{self.level * 100:g}% intervals for a {self.family.name} model, with {self.errors} errors, "
            f"from {_METHOD_WORDS[self.method]}",
            *class_line(self.family),
            f"{found:,} of {len(order):,} columns differ from 0 after {ADJUSTMENTS[self.adjust]} adjustment",
            text_table(list(table), rows, len(order)),
        ]
        if np.isinf(self.se).any():
            alone = {"robust": ", or that rests on one row", "cluster": ", or that rests on one group"}
            lines.append(
                "An infinite se marks a column that is constant, or that other columns determine"
                f"{alone.get(self.errors, '')}."
            )
        if self.missing_information is not None:
            most = int(self.missing_information.argmax())
            lines.append(
                f"Pooled over {self.imputations} imputations. The gaps cause up to "
                f"{self.missing_information[most]:.0%} of a variance ({self.feature_names[most]})."
            )
        return "\n".join([*lines, *self.notes, *dropped_note(self.n_dropped)])


@entry_point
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
    **options: Unpack[ModelKeywords],
) -> Debiased:
    """Estimate each coefficient without shrinkage, with a standard error, an interval and a p-value.

    With more columns than rows this assumes that few coefficients are large. The intervals are wide for a
    column that others nearly determine. A category is compared with the first level.

    Parameters
    ----------
    X, y, **options
        As for `fit`, for any family with one linear predictor. Here `missing="impute"` imputes many times,
        and pools the results by Rubin's rules.
    level : float
        The coverage of each interval.
    columns : sequence of int or str, optional
        The columns to report, in this order; all others are still adjusted for.
    adjust : {"holm", "bh"}
        How `p_adjusted` allows for testing many columns.
    errors : {"model", "robust", "cluster", "serial"}, optional
        Whether to trust the family's variance (the default), or to allow for unequal variance, for
        correlation within `groups` (the default if they are given), or for that between nearby rows.
        "robust" is the default where the family's variance cannot hold: for overdispersed counts or
        proportions, and for sampling weights.
    groups : array-like or str, optional
        The cluster of each row; with "serial", its time step.
    method : {"auto", "classical", "nodewise"}
        The unpenalised fit, or the de-biased lasso. "auto" takes the first if there are rows to spare.
    frequency_weights : bool
        Whether a row of weight w stands for w rows. The trials of proportions and the exposures of rates
        are recognised without it.
    seed : int
        Fixes the imputations, and the folds that choose the lasso's lambda.

    Returns
    -------
    Debiased
    """
    _check(level, adjust, errors or ("model" if groups is None else "cluster"), groups, method)
    with single_threaded_blas():
        options["standardize"] = True
        problem, extras = build_problem(X, y, Options(**options, identified=True), groups=groups)
        design, penalty = problem.design.loaded("De-biasing"), problem.penalty
        if problem.family.n_outputs > 1:
            raise InputError("`debias` takes one response with at most two classes; fit each one apart.")
        lasso = penalty.is_elastic_net and penalty.mixing == 1 and not penalty.learns
        if not lasso or penalty.lower is not None or penalty.upper is not None:
            raise InputError("`debias` starts from a lasso without bounds; leave out `penalty`.")
        require_memory(
            4 * int(np.count_nonzero(design.response.weights)) * design.n_columns,
            f"De-biasing {design.n_columns:,} columns",
            "Use fewer columns: merge rare categories, or pass a category of many levels as `groups`.",
        )
        if problem.moments.count < 4:
            raise InputError(f"`debias` needs at least 4 rows, not {problem.moments.count}.")
        used, groups = design.response.weights > 0, extras.get("groups")
        units = units_of(groups, used, ordered=errors == "serial")[used]
        folds = "blocked" if errors == "serial" else int(np.clip(units.max() + 1, 2, 10))
        seen, clusters = observations(problem, frequency_weights), None if groups is None else units
        plan = FoldPlan(folds, groups, seed=whole_number(seed, "seed", 0))
        analyse = partial(_analyse, _chosen(problem, columns), level, adjust, method, seen, clusters, plan)
        if not problem.n_gaps:
            return analyse(problem, errors)
        if errors == "serial":
            raise InputError(
                "Imputation takes rows to be independent in time, so it cannot give `errors='serial'`. "
                "Set `missing='drop'`, or name the columns with gaps in `drop`."
            )
        completed = Imputations(problem, seen, clusters, seed)
        first = analyse(completed[0], errors)
        return _pooled([first, *(analyse(completed[i], first.errors) for i in range(1, len(completed)))])


def _analyse(
    chosen: Array, level: float, adjust: str, method: str, seen: Observations, clusters: Array | None,
    plan: FoldPlan, problem: Problem, errors: str | None,
) -> Debiased:  # fmt: skip
    """De-bias the `chosen` columns of a problem without gaps."""
    method, pilot, noise = fit_pilot(problem, method, seen, plan)
    local = Linearization(pilot, everything=method == "classical")
    known = np.isin(chosen, local.columns)
    targets = np.searchsorted(local.columns, chosen[known])
    source = Nodewise(local, len(targets)) if method == "nodewise" else Exact(local)
    fitted = source.root.shape[1] if isinstance(source, Exact) else len(local.support)
    pearson, weights = local.pearson, local.response.weights
    if noise is not None:
        pearson, fitted = noise.deviance[0] * problem.moments.weight, noise.n_nonzero[0]
    spare = max(seen.rows - fitted - problem.intercept, 1)
    dispersion = seen.unit * pearson / spare
    doubt = _doubt(seen, bool(np.ptp(weights) > 0), dispersion, spare)
    errors = errors or ("cluster" if clusters is not None else "robust" if doubt else "model")
    copies = weights * seen.unit if seen.repeated else None
    sandwich = None if errors == "model" else Sandwich(local, errors, clusters, copies)
    steps, variances, undetermined = _steps(local, source, targets, sandwich, problem.design.threads)
    # Effects that the lasso missed add to the variance of counts.
    swollen = seen.overdispersible and method != "classical" and dispersion > 1
    if sandwich is None:
        variances *= (dispersion if seen.dispersed or swollen else 1.0) / seen.unit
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
        freedom=float(
            min(spare if seen.dispersed else np.inf, np.inf if sandwich is None else sandwich.freedom)
        ),
        dispersion=float(dispersion),
        family=problem.family.fitted(pilot.nuisance[0]),
        n_rows=problem.moments.count,
        n_dropped=problem.n_dropped,
        notes=(doubt,) if doubt else (),
    )


def _doubt(seen: Observations, weighted: bool, dispersion: float, spare: float) -> str | None:
    """Why the family's variance should not be trusted, if there is a reason."""
    if seen.fractional and not seen.totals:
        return "y is not whole, and no `weights` give its trials or exposure, so its variance is unknown."
    if weighted and not (seen.dispersed or seen.totals or seen.repeated):
        return "The weights are taken as sampling weights. If they count rows, set `frequency_weights=True`."
    if seen.overdispersible and chdtrc(spare, spare * dispersion) < 1e-3:
        return f"The counts vary {dispersion:.3g} times as much as the family allows."
    return None


def _pooled(results: list[Debiased]) -> Debiased:
    """Rubin's rules, with the degrees of freedom of Barnard and Rubin (1999)."""
    count, estimates = len(results), np.array([result.estimate for result in results])
    between = (1 + 1 / count) * estimates.var(axis=0, ddof=1)
    total = np.mean([result.se**2 for result in results], axis=0) + between
    share = np.minimum(between / np.maximum(total, 1e-300), 1 - 1e-9)
    complete = min(float(np.array([result.freedom for result in results]).mean()), 1e15)
    observed = complete * (complete + 1) / (complete + 3) * (1 - share)
    return replace(
        results[0],
        estimate=estimates.mean(axis=0),
        se=np.sqrt(total),
        method="classical" if all(result.method == "classical" for result in results) else "nodewise",
        freedom=1 / (share**2 / (count - 1) + 1 / observed),
        dispersion=float(np.mean([result.dispersion for result in results])),
        imputations=count,
        missing_information=share,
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
            variances = np.einsum("ji,ji->j", directions, local.matrix.times(directions))
        else:
            variances = sandwich.variances(directions)
        progress.advance(len(batch))
        return directions @ local.residuals, variances, ~np.any(directions, axis=1)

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
