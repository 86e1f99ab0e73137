"""Stability selection by complementary pairs (Meinshausen and Bühlmann 2010; Shah and Samworth 2013)."""

from dataclasses import replace
from numbers import Real
from typing import Any, Unpack

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from shrinkage._support.arguments import whole_number
from shrinkage._support.arrays import Array
from shrinkage._support.blas import single_threaded_blas
from shrinkage.errors import InputError
from shrinkage.inference.correlation import correlated_clusters
from shrinkage.inference.imputation.sampler import Imputations
from shrinkage.inference.stability.result import Stability
from shrinkage.models.observations import observations
from shrinkage.models.path import Path
from shrinkage.models.warning import warn_uncertified
from shrinkage.problem.inputs import build_problem
from shrinkage.problem.options import ModelKeywords, Options, entry_point
from shrinkage.problem.problem import Problem
from shrinkage.problem.variables import Variables
from shrinkage.tuning.folds import Split, deal_units, units_of
from shrinkage.tuning.resampling import Fold, Resampler

MOST_PAIRS = 10_000
# Beyond this many columns, only the variables that were ever selected are clustered.
_MOST_CLUSTERED = 2000
# Each half follows its path in stretches of this many steps of this ratio, until it has selected enough.
_STRETCH, _STEP, _STRETCHES = 16, 0.92, 10


@entry_point
def stability_selection(
    X: Any,
    y: Any,
    *,
    expected_false: float | None = None,
    threshold: float | None = None,
    n_selected: int | None = None,
    pairs: int = 50,
    groups: Any = None,
    block: int | None = None,
    correlation: float = 0.7,
    seed: int = 0,
    **options: Unpack[ModelKeywords],
) -> Stability:
    """Find the variables that are selected whichever half of the rows is used.

    Any two of `expected_false`, `threshold` and `n_selected` determine the third.

    Parameters
    ----------
    X, y, **options
        As for `fit`, with a penalty that selects. With `missing="impute"`, the pairs take turns among
        multiple imputations, as `debias` makes them.
    expected_false : float
        The most noise variables that may be expected among those selected; 1 by default.
    threshold : float, optional
        The share of halves, above 0.5, that must select a variable. By default the lowest from 0.6 up that
        keeps the bound.
    n_selected : int, optional
        The most variables that one half selects. By default what the bound allows at a threshold of 0.75,
        up to a quarter of the rows.
    pairs : int
        How many times the rows are split in two. Halves are balanced over classes or events.
    groups : array-like or str, optional
        Rows with the same label stay together.
    block : int, optional
        For a time series: this many consecutive rows, or groups, stay together.
    correlation : float
        The mean absolute correlation from which variables form a cluster.
    seed : int

    Returns
    -------
    Stability
    """
    whole_number(pairs, "pairs", 2, MOST_PAIRS)
    if not (_is_number(correlation) and 0 < correlation <= 1):
        raise InputError(f"`correlation` must be above 0 and at most 1, not {correlation!r}.")
    with single_threaded_blas():
        problem, extras = build_problem(X, y, Options(**options), groups=groups)
        design = problem.design.loaded("Stability selection")
        if problem.penalty.mixing == 0:
            raise InputError("Ridge keeps every column; stability selection needs a `penalty` that selects.")
        halves = half_samples(problem, pairs, extras.get("groups"), block, seed)
        variables, grid = problem.training.variables, problem.training.grid
        always, optional, units = _candidates(problem)
        total = len(np.unique(units[optional]))
        if not total:
            raise InputError("No column is both penalised and varying, so there is nothing to select.")
        count, threshold = _calibrate(
            total, problem.moments.count, pairs, expected_false, threshold, n_selected
        )

        # A mean in the gaps would hand a column's effect to its neighbours, in every half alike.
        completed: Any = [problem]
        if problem.n_gaps:
            used, labels = design.response.weights > 0, extras.get("groups")
            within = None if labels is None or block is not None else units_of(labels, used)[used]
            completed = Imputations(problem, observations(problem), within, seed)

        def select(fold: Fold) -> tuple[Array, float | None]:
            fold.whole = completed[fold.position // 2 % len(completed)]
            return _first_selected(fold.problem, variables, optional, units, count)

        splits = [Split(half, None, complementary=False) for half in halves]
        chosen, failures = zip(*Resampler(problem, splits, "half of the rows").map(select), strict=True)
        probability = np.bincount(np.concatenate(chosen), minlength=len(optional)) / len(halves)
        candidates = _to_cluster(variables, optional, probability)
        clusters = correlated_clusters(problem, candidates, correlation)
    lambdas = np.array([failure for failure in failures if failure is not None])
    warn_uncertified(lambdas, lambdas < 0, lambdas >= 0, " in some halves, which select fewer variables")
    hits = np.array([np.isin(candidates, own) for own in chosen])
    shares = np.array([hits[:, np.searchsorted(candidates, own)].any(axis=1).mean() for own in clusters])
    order = np.argsort(-shares, kind="stable")
    halved = "groups" if groups is not None else "rows"
    return Stability(
        feature_names=tuple(variables.names),
        probability=np.where(always, 1.0, probability),
        selected=np.flatnonzero(probability >= threshold - 1e-12),
        threshold=threshold,
        n_selected=count,
        expected_false=false_selection_bound(count, total, threshold, pairs),
        pairs=pairs,
        scheme=f"halves of the {halved}" + (f" in blocks of {block}" if block else ""),
        clusters=tuple(clusters[position] for position in order),
        cluster_probability=shares[order],
        family=problem.family,
        n_dropped=problem.n_dropped,
        n_lagged=problem.n_lagged,
        counts_groups=bool(total < optional.sum()),
        grid=grid and replace(grid, columns=tuple(variables.sources[grid.positions].tolist())),
    )


def _candidates(problem: Problem) -> tuple[Array, Array, Array]:
    """For each variable: whether it is in every model, whether it can be selected, and the unit that it counts as.

    Variables that can only enter together are one unit, or a large group could never be selected.
    """
    terms, outputs = problem.solver.terms, problem.family.n_outputs
    sources = problem.training.variables.sources
    smooth, movable, blocks = (own[:-outputs:outputs] for own in (terms.smooth, terms.movable, terms.blocks))
    always = np.bincount(sources, smooth) > 0
    members = scipy.sparse.csr_array((np.ones(len(sources)), (sources, blocks)))
    units = connected_components(members @ members.T, directed=False)[1]
    return always, (np.bincount(sources, movable) > 0) & ~always, units


def _to_cluster(variables: Variables, optional: Array, probability: Array) -> Array:
    """The variables whose correlations are computed: all that can be selected, or else the most often selected."""
    widths, ranked = np.bincount(variables.sources), np.argsort(-probability, kind="stable")
    eligible = optional if widths[optional].sum() <= _MOST_CLUSTERED else probability > 0
    ranked = ranked[(eligible & (widths <= _MOST_CLUSTERED))[ranked]]
    return np.sort(ranked[widths[ranked].cumsum() <= _MOST_CLUSTERED])


def half_samples(
    problem: Problem, pairs: int, groups: Any = None, block: int | None = None, seed: int = 0
) -> list[Array]:
    """Masks of `2 * pairs` halves of the rows; each is followed by its complement."""
    random = np.random.default_rng(whole_number(seed, "seed", 0))
    response = problem.design.response
    used, strata = response.weights > 0, problem.family.strata(response.y)
    strata = np.zeros(used.sum(), np.intp) if strata is None else strata[used]
    units = units_of(groups, used, ordered=block is not None)[used]
    length = 1 if block is None else whole_number(block, "block")
    if units.max() + 1 < 4 * length:
        raise InputError(
            f"Halving needs at least 4 rows, `groups` or blocks, but there are {(units.max() + 1) // length}."
        )
    halves = []
    for _ in range(pairs):
        # The blocks' edges move too, around a circle, so that no two neighbours are always together.
        blocks = (units + random.integers(units.max() + 1) * (length > 1)) % (units.max() + 1) // length
        first = used.copy()
        first[used] = deal_units(blocks, strata, 2, random) == 0
        halves += [first, used & ~first]
    return halves


def false_selection_bound(selected: int, total: int, threshold: float, pairs: int) -> float:
    """A bound on the noise variables expected to reach `threshold`, if halves select `selected` of `total`.

    It is Shah and Samworth's bound for unimodal selection frequencies where that applies, and otherwise
    Meinshausen and Bühlmann's.
    """
    share, factor, step = selected / total, 1 / (2 * threshold - 1), 1 / (2 * pairs)
    if share**2 <= 1 / 3 and threshold > 0.5 + step + 0.75 * share**2:
        if threshold <= 0.75:
            factor = min(factor, 1 / (2 * (2 * threshold - 1 - step)))
        else:
            factor = min(factor, 4 * (1 - threshold + step) / (1 + 2 * step))
    return factor * selected * share


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _calibrate(
    total: int, rows: int, pairs: int, expected_false: Any, threshold: Any, count: Any
) -> tuple[int, float]:
    """How many variables each half selects, and the threshold."""
    if expected_false is not None and threshold is not None and count is not None:
        raise InputError("Give at most two of `expected_false`, `threshold` and `n_selected`.")
    allowed: Any = 1.0 if expected_false is None else expected_false
    if not (_is_number(allowed) and 0 < allowed < np.inf):
        raise InputError(f"`expected_false` must be a positive number, not {allowed!r}.")
    if threshold is not None and not (_is_number(threshold) and 0.5 < threshold <= 1):
        raise InputError(f"`threshold` must be above 0.5 and at most 1, not {threshold!r}.")
    if count is None:
        count, most = 1, min(total // 2, rows // 4)
        while count < most and false_selection_bound(count + 1, total, threshold or 0.75, pairs) <= allowed:
            count += 1
    elif whole_number(count, "n_selected") > total:
        raise InputError(
            f"`n_selected` must be at most the number of penalised variables ({total}), not {count}."
        )
    elif threshold is not None:
        return int(count), float(threshold)
    for level in [threshold] if threshold is not None else np.arange(60, 101) / 100:
        if false_selection_bound(count, total, level, pairs) <= allowed:
            return int(count), float(level)
    raise InputError(
        f"With {count} of {total} variables selected in each half, the bound cannot be as low as {allowed:g}. "
        "Raise `expected_false` or `threshold`, or lower `n_selected`."
    )


def _first_selected(
    problem: Problem, variables: Variables, optional: Array, units: Array, count: int
) -> tuple[Array, float | None]:
    """The variables of the first `count` `units` on the path, or fewer; and an uncertified lambda that stopped it."""
    last = problem.solver.solve(problem.solver.grid(1))
    best, step, refinements = np.empty(0, dtype=np.intp), _STEP, 0
    for _ in range(_STRETCHES):
        lambdas = last.lambdas * step ** np.arange(1, _STRETCH + 1)
        solution = problem.solver.solve(lambdas, start=last)
        path = Path.of(problem, solution)
        members = [own[optional[own]] for own in _in_models(path, variables)]
        sizes = np.array([len(set(units[own].tolist())) for own in members])
        end = int(np.append((sizes >= count) | ~path.converged, True).argmax())
        if end:
            best, last = members[end - 1], solution.rows([end - 1])
        if end == len(path):
            continue
        if not path.converged[end]:
            return best, float(lambdas[end]) if path.finite[end] else None
        if sizes[end] == count:
            return members[end], None
        if refinements == 2:
            break
        # Several variables entered in one step, which is taken again in smaller ones.
        step, refinements = step ** (1 / _STRETCH), refinements + 1
    return best, None


def _in_models(path: Path, variables: Variables) -> list[Array]:
    """The positions of the variables in each model of a path."""
    nonzero: Any = path.slopes.any(axis=2)
    if len(variables) == len(variables.sources):
        return [path.columns[row] for row in nonzero]
    spread = np.zeros((len(path), len(variables.sources)), dtype=bool)
    spread[:, path.columns] = nonzero
    return list(map(np.flatnonzero, variables.selected(spread)))
