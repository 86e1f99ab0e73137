"""Categories of very many levels, which are projected out of the other columns and never stored as a matrix."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import cg

from shrinkage._support.arrays import Array
from shrinkage._support.threads import check_cancelled
from shrinkage.designs.in_memory import MemoryDesign
from shrinkage.errors import InputError
from shrinkage.families.base import Family, Response
from shrinkage.inference.pilot import EVENTS_PER_COLUMN, count_events
from shrinkage.matrices import Dense, SideBySide, Sparse
from shrinkage.models.leverage import inverse_root
from shrinkage.models.observations import Observations
from shrinkage.penalties import Lasso
from shrinkage.problem.problem import NO_TRANSFORMS, Problem
from shrinkage.problem.variables import Variable
from shrinkage.tables.names import listing, quoted

# A category with more levels is absorbed. If `columns` leaves it out, so is one whose indicators have more cells.
_MOST_LEVELS, _MOST_CELLS = 500, 10**7
_MOST_ROUNDS = 100


class FixedEffects:
    """The indicators of some categories. `codes` holds each row's level in each, numbered from 0 without gaps."""

    def __init__(self, codes: Sequence[Array] = ()) -> None:
        self.codes, self.sizes = list(codes), [int(own.max()) + 1 for own in codes]
        self.rank = self.sizes[0] if codes else 0
        # Two categories share one constant in each set of levels that rows connect. With more than two, further
        # overlaps are not looked for, which can only widen the intervals.
        for own, size in zip(self.codes[1:], self.sizes[1:], strict=True):
            nodes = self.sizes[0] + size
            links = scipy.sparse.coo_array(
                (np.ones(len(own)), (codes[0], self.sizes[0] + own)), (nodes, nodes)
            )
            self.rank += size - connected_components(links, directed=False)[0]

    def without(self, vectors: Array, weights: Array) -> Array:
        """What weighted least squares on the indicators leaves of each of `vectors`."""
        columns = np.column_stack(self.codes) + np.cumsum([0, *self.sizes[:-1]])
        totals = np.bincount(columns.ravel(), weights.repeat(len(self.codes)))
        scales, starts = (
            1 / np.sqrt(np.maximum(totals, 1e-300)),
            np.arange(len(weights) + 1) * len(self.codes),
        )
        indicators = scipy.sparse.csr_array((scales[columns.ravel()], columns.ravel(), starts))
        # Scaled so, the normal equations of one category are the identity, and solved in one step.
        normal = (indicators.T @ (indicators * weights[:, None])).tocsr()
        left = vectors - (vectors @ weights / weights.sum())[:, None]
        for vector in left:
            check_cancelled()
            size = np.sqrt(weights @ vector**2)
            effects, failed = cg(
                normal, indicators.T @ (weights * vector), rtol=0, atol=1e-12 * size + 1e-300
            )
            if failed:
                raise InputError("The fixed effects cannot be solved for: too few rows link their levels.")
            vector -= indicators @ effects
            vector *= np.sqrt(weights @ vector**2) > 1e-9 * size
        return left


def with_free_clusters(problem: Problem, roles: Iterable[str]) -> Problem:
    """A category that also gives the clusters is meant as fixed effects, so no lasso may leave a level out."""
    if problem.schema is None or problem.family.separable:  # there a free level can bias all other effects
        return problem
    free, places = problem.unpenalized.copy(), problem.training.variable_positions
    for name in filter(places.__contains__, [problem.schema.roles.get(role, "") for role in roles]):
        if (variable := problem.training.variables[places[name]]).kind == "levels":
            free[variable.positions] = True
    return problem.changed(unpenalized=free)


def absorbable(problem: Problem, seen: Observations, named: list[int] | None) -> list[Variable]:
    """The categories to project out, given the columns that are `named` for the report, if any are."""
    family, variables = problem.family, problem.training.variables
    sizes = np.bincount(variables.sources) + 1
    large = sizes > _MOST_LEVELS
    if named is not None:
        large |= (sizes > 2) & (sizes * problem.moments.count > _MOST_CELLS)
        large[variables.sources[named]] = False
    found = [
        own for own in map(variables.__getitem__, np.flatnonzero(large).tolist()) if own.kind == "levels"
    ]
    # Least squares and a log link give sound slopes beside any number of levels. Other fits need events in each.
    sound = family.quadratic or (family.takes_exposure and not family.estimated)
    if (
        found
        and not sound
        and count_events(problem, seen) < EVENTS_PER_COLUMN * sum(len(own.positions) for own in found)
    ):
        largest = max(found, key=lambda own: len(own.positions))
        remedy = (
            "the `strata`" if family.is_survival else "`groups` alone, or use the Gaussian or Poisson family"
        )
        raise InputError(
            f"{quoted(largest.name)} has {len(largest.positions) + 1:,} levels, with under {EVENTS_PER_COLUMN} "
            f"events for each, which would bias every other {family.title} effect. Make it {remedy}."
        )
    return found if (sound or family.kind == "binary") and problem.intercept and not problem.n_gaps else []


def absorbed_note(absorbed: Sequence[Variable], n_lost: int) -> list[str]:
    """A sentence for the summary, if anything was absorbed."""
    if not absorbed:
        return []
    names = listing([f"{quoted(own.name)} ({len(own.positions) + 1:,} levels)" for own in absorbed])
    lost = f" Rows that they fit exactly are not counted: {n_lost:,}." if n_lost else ""
    return [f"The fixed effects of {names} are adjusted for, but not shown.{lost}"]


def absorb(
    problem: Problem, variables: Sequence[Variable], single_rows: bool
) -> tuple[Problem, FixedEffects]:
    """The problem whose other columns are free of the categories `variables`, whose effects are its offset.

    Its unpenalised fit is that of the whole model, and for least squares so is its lasso. Levels that say
    nothing about the other columns lose their rows' weight; with `single_rows`, a level of one row is such.
    """
    design, family = problem.design.loaded("De-biasing"), problem.family
    factors = problem.penalty.column_factors(problem.columns)
    kept, codes = np.ones(design.n_columns, dtype=bool), []
    for positions in (np.array(variable.positions) for variable in variables):
        numbers = np.arange(1.0, len(positions) + 1)[None]
        codes.append(design.x.take_columns(positions).forward(numbers)[0].round().astype(np.intp))
        kept[positions] = False
    factors = np.where(kept, factors, np.inf)
    kept &= factors < np.inf
    used = _informative(family, design.response, codes, single_rows)
    effects = FixedEffects([np.unique(own[used], return_inverse=True)[1] for own in codes])
    vectors = design.x.take_columns(np.flatnonzero(kept)).to_array()[used].T
    vectors = np.subtract(vectors, vectors[:, :1], order="C")  # so that a constant is exactly 0
    x, offset = np.zeros((len(used), len(vectors)), order="F"), np.zeros((1, len(used)))
    x.T[:, used], offset[0, used] = _fit(family, design.response.take(used), vectors, effects)
    empty = Sparse(scipy.sparse.csc_array((len(used), np.count_nonzero(~kept))))
    response = replace(design.response.reweighted(used), offset=offset)
    return replace(
        problem,
        design=MemoryDesign(SideBySide(Dense(x), empty, kept), response, design.threads),
        penalty=Lasso(factors=factors),
        schema=None,
        transforms=NO_TRANSFORMS,
        untransformed=None,
        known_moments=None,
    ), effects


def _informative(family: Family, response: Response, codes: list[Array], single_rows: bool) -> Array:
    """The rows that are left once no level has a single row, or a response that needs an infinite effect."""
    used, y = response.weights > 0, response.y[0]
    inside = [y > 0, y < 1] if family.has_classes else [y > 0] if family.never_negative else []
    while count := used.sum():
        for own in codes:
            useful = np.bincount(own, used) > single_rows
            for rows in inside:
                useful &= np.bincount(own, used & rows) > 0
            used = used & useful[own]
        if used.sum() == count:
            return used
    raise InputError(
        "The fixed effects fit every row exactly. Name one of them in `drop`, or in `groups` alone."
    )


def _fit(family: Family, response: Response, vectors: Array, effects: FixedEffects) -> tuple[Array, Array]:
    """Fisher's scoring. Returns the columns free of the effects, and the offset that holds the effects."""
    y, nuisance = response.y[0], family.nuisance
    offset = 0.0 if response.offset is None else response.offset[0]
    eta = family.link((y + np.average(y, weights=response.weights)) / 2)
    for _ in range(_MOST_ROUNDS):
        weights = family.information(eta[None], response, nuisance[0]).diagonal
        scores = -family.evaluate(eta[None, None], response, nuisance)[1][0, 0]
        working = eta - offset + scores / weights
        left = effects.without(np.vstack([vectors, working]), weights)
        vectors, level = left[:-1], offset + working - left[-1]
        if family.quadratic:
            return vectors, level
        root = inverse_root((vectors * weights) @ vectors.T)
        step = level + (vectors @ (weights * left[-1])) @ root @ root.T @ vectors - eta
        if weights @ step**2 < 1e-16 * weights.sum():
            return vectors, level
        eta = eta + step.clip(-3, 3)
    raise InputError("The fit with fixed effects does not exist: the columns separate the response.")
