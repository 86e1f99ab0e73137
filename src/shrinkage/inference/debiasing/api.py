"""`debias`: estimates, intervals and p-values for single effects, also with more columns than rows."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, Unpack

import numpy as np

from shrinkage._support.arguments import require_choice, require_flag, whole_number
from shrinkage._support.blas import single_threaded_blas
from shrinkage._support.memory import require_memory
from shrinkage.errors import InputError
from shrinkage.inference.debiasing.contrasts import Contrasts, chosen_columns
from shrinkage.inference.debiasing.estimation import Estimates, Estimation
from shrinkage.inference.debiasing.fixed_effects import absorb, absorbable, absorbed_note, with_free_clusters
from shrinkage.inference.debiasing.pilot import METHODS
from shrinkage.inference.debiasing.pooling import pooled
from shrinkage.inference.debiasing.result import ADJUSTMENTS, Debiased
from shrinkage.inference.imputation.sampler import Imputations
from shrinkage.models.observations import observations
from shrinkage.problem.inputs import build_problem
from shrinkage.problem.options import ModelKeywords, Options, entry_point
from shrinkage.problem.problem import Problem
from shrinkage.problem.profile import profiled
from shrinkage.problem.variables import Variable
from shrinkage.tuning.folds import units_of

ERRORS = ("model", "robust", "cluster", "serial")


@entry_point
def debias(
    X: Any,
    y: Any,
    level: float = 0.95,
    *,
    columns: Any = None,
    base: Mapping[str, Any] | str | None = None,
    adjust: str = "holm",
    errors: str | None = None,
    groups: Any = None,
    jackknife: bool = True,
    method: str = "auto",
    frequency_weights: bool = False,
    seed: int = 0,
    **options: Unpack[ModelKeywords],
) -> Debiased:
    """Estimate each effect without shrinkage, with a standard error, an interval and a p-value.

    With more columns than rows this assumes that few coefficients are large. The intervals are wide for a
    column that others nearly determine.

    Parameters
    ----------
    X, y, **options
        As for `fit`, for any family with one linear predictor. Here `missing="impute"` imputes many times,
        and pools the results by Rubin's rules.
    level : float
        The coverage of each interval.
    columns : sequence of int or str, optional
        The columns to report, in this order; all others are still adjusted for. A category of over 500 levels
        is a set of fixed effects, which are reported only if it is named here.
    base : mapping, optional
        The level or value of a variable that its others are compared with. By default it is a category's first
        level, as in R, and for a curve or bands that of `Model.effects`.
    adjust : {"holm", "bh"}
        How `p_adjusted` allows for testing many columns.
    errors : {"model", "robust", "cluster", "serial"}, optional
        Whether to trust the family's variance (the default), or to allow for unequal variance, for
        correlation within `groups` (the default if they are given), or for that between nearby rows.
        "robust" is the default where the family's variance cannot hold: for overdispersed counts or
        proportions, and for sampling weights.
    groups : array-like or str, or a list of two, optional
        The cluster of each row, or its two kinds of cluster; with "serial", its time step.
    jackknife : bool
        If false, robust and cluster errors are the conventional HC1 and CR1, which are too small with few
        or uneven clusters.
    method : {"auto", "classical", "nodewise"}
        The unpenalised fit, or the de-biased lasso. "auto" takes the first if there are rows to spare.
    frequency_weights : bool
        Whether a row of weight w stands for w rows. The trials of proportions and the exposures of rates
        are recognised without it.
    seed : int
        Fixes the imputations. Nothing else is random.

    Returns
    -------
    Debiased

    Raises
    ------
    InputError
        Also if a few of many columns predict classes or events almost perfectly, which leaves no effect bounded.
    """
    roles = _group_roles(groups)
    errors = "cluster" if roles and errors is None else errors
    _check(level, adjust, errors or "model", len(roles), method)
    require_flag(jackknife, "jackknife")
    seed = whole_number(seed, "seed", 0)
    with single_threaded_blas():
        options["standardize"] = True
        given, extras = build_problem(X, y, Options(**options, identified=True), **roles)
        # A Gram matrix of all columns would be dense, also in the levels that are about to be absorbed.
        problem = given = replace(given, few_lambdas=given.design.loaded("De-biasing").sparse)
        problem = with_free_clusters(problem, roles)
        _check_model(problem, errors)
        chosen, seen = chosen_columns(problem.training, columns), observations(problem, frequency_weights)
        absorbed = absorbable(problem, seen, None if columns is None else list(chosen))
        _require_room(problem, absorbed)
        effects, kept = None, np.arange(problem.design.n_columns)
        if absorbed:
            gone = {column for own in absorbed for column in own.positions}
            chosen = {column: whole for column, whole in chosen.items() if column not in gone}
            problem, effects, kept = absorb(problem, absorbed, not (seen.repeated or seen.totals))
            seen = observations(problem, frequency_weights)
        used, serial = problem.design.response.weights > 0, errors == "serial"
        groupings = [units_of(labels, used, serial)[used] for labels in extras.values() or [None]]
        contrasts = Contrasts(profiled(given), chosen, base)
        estimation = Estimation(contrasts, kept, seen, groupings, effects, method, errors, jackknife)
        if problem.n_gaps:
            found, count = _imputed(estimation, problem, len(roles), seed)
        else:
            found, count = estimation.of(problem), 0

    training, shown, labels = given.training, contrasts.shown, contrasts.labels
    positions, bases = np.array([own.column for own in labels], np.intp), tuple(own.base for own in labels)
    return Debiased(
        columns=positions,
        feature_names=tuple(own.name for own in labels),
        estimate=found.estimate[shown],
        se=np.sqrt(found.variance[shown]),
        deviations=np.where(list(map(bool, bases)), 1.0, training.deviations[positions]),
        level=float(level),
        adjust=adjust,
        method=found.method,
        errors=found.errors,
        freedom=np.take(found.freedom, shown) if count else found.freedom,
        dispersion=found.dispersion,
        family=found.family,
        n_rows=problem.moments.count,
        n_dropped=problem.n_dropped,
        n_lagged=training.n_lagged,
        imputations=count,
        missing_information=None if found.missing_information is None else found.missing_information[shown],
        notes=(*found.notes, *absorbed_note(absorbed, given.moments.count - problem.moments.count)),
        variables=tuple(training.variables.names[source] for source in training.variables.sources[positions]),
        bases=bases,
        joint=tuple(own.test() for own in found.together),
        grid=training.grid,
        scale_error=found.scale_error,
    )


def _imputed(estimation: Estimation, problem: Problem, n_groupings: int, seed: int) -> tuple[Estimates, int]:
    """The pooled estimates, and the number of imputations."""
    if estimation.errors == "serial" or n_groupings > 1:
        what = "`errors='serial'`" if n_groupings < 2 else "two-way clusters"
        raise InputError(
            f"Imputation takes rows to be independent, but for one kind of cluster, so it cannot give {what}. "
            "Set `missing='drop'`, or name the columns with gaps in `drop`."
        )
    completed = Imputations(problem, estimation.seen, estimation.groupings[0] if n_groupings else None, seed)
    first = estimation.of(completed[0])
    same = replace(estimation, errors=first.errors)
    return pooled([first, *(same.of(completed[i]) for i in range(1, len(completed)))]), len(completed)


def _require_room(problem: Problem, absorbed: list[Variable]) -> None:
    rows, count = (
        problem.moments.count,
        problem.design.n_columns - sum(len(own.positions) for own in absorbed),
    )
    if rows < 4:
        raise InputError(f"`debias` needs at least 4 rows, not {rows}.")
    if not count:
        raise InputError(
            "Only fixed effects are left to report. To have their levels, name them in `columns`."
        )
    remedy = "Use fewer columns: merge rare categories, or pass a category of many levels as `groups`."
    require_memory(4 * rows * count, f"De-biasing {count:,} columns", remedy)


def _group_roles(groups: Any) -> dict[str, Any]:
    """The kinds of cluster, as roles. No table of one or two rows can be de-biased, so a short list holds kinds."""
    if getattr(groups, "ndim", 1) == 2:
        groups = [groups[name] for name in groups.columns] if hasattr(groups, "columns") else list(groups.T)
    elif not (isinstance(groups, list | tuple) and len(groups) < 4):
        groups = [] if groups is None else [groups]
    if len(groups) > 2:
        raise InputError(f"`groups` takes one or two kinds of cluster, not {len(groups)}.", option="groups")
    return dict(zip(("groups", "second groups"), groups, strict=False))


def _check(level: Any, adjust: str, errors: str, n_groupings: int, method: str) -> None:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"`level` must lie between 0 and 1, such as 0.95, not {level!r}.")
    require_choice(adjust, ADJUSTMENTS, "adjust")
    require_choice(errors, ERRORS, "errors")
    require_choice(method, METHODS, "method")
    if errors == "cluster" and not n_groupings:
        raise InputError("`errors='cluster'` needs `groups`: the cluster of each row.")
    if errors in ("model", "robust") and n_groupings:
        raise InputError(f"`errors={errors!r}` ignores `groups`; use 'cluster' or 'serial'.")
    if errors == "serial" and n_groupings > 1:
        raise InputError("`errors='serial'` takes one column as `groups`: the time step of each row.")


def _check_model(problem: Problem, errors: str | None) -> None:
    penalty = problem.penalty
    if problem.family.n_outputs > 1:
        raise InputError(
            "`debias` takes one response with at most two classes, or ordered ones, and "
            "one quantile level. Fit each one apart."
        )
    if errors == "model" and not problem.family.is_likelihood:
        raise InputError(f"The {problem.family.title} loss implies no variance; use `errors='robust'`.")
    lasso = penalty.is_elastic_net and penalty.mixing == 1 and not penalty.learns
    if not lasso or penalty.lower is not None or penalty.upper is not None:
        raise InputError("`debias` starts from a lasso without bounds; leave out `penalty`.")
    if (signs := problem.columns.signs) is not None and signs.any():
        raise InputError("`debias` takes no `monotone` term, as an estimate on a bound has no normal error.")
