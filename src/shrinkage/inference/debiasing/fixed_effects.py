"""Categories of very many levels, which are projected out of the other columns and never stored as a matrix."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, cg

from shrinkage._support.arrays import Array
from shrinkage._support.lazy import lazy
from shrinkage._support.threads import check_cancelled, parallel_map
from shrinkage.designs.in_memory import MemoryDesign
from shrinkage.errors import InputError
from shrinkage.families.base import Family, Response
from shrinkage.inference.debiasing.dependence import renumbered
from shrinkage.inference.debiasing.pilot import EVENTS_PER_COLUMN
from shrinkage.inference.events import count_events
from shrinkage.matrices import Dense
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

    def __init__(self, codes: Sequence[Array], threads: int = 1) -> None:
        self.codes, self.threads = list(codes), threads
        self.starts = np.cumsum([0, *(own.max() + 1 for own in codes)])

    @lazy
    def rank(self) -> int:
        """Two categories share one constant in each set of levels that rows connect.

        With more than two, further overlaps are not looked for, which can only widen the intervals.
        """
        ones, sizes = np.ones(len(self.codes[0])), np.diff(self.starts)
        rank = sizes[0]
        for other in range(1, len(sizes)):
            idle = self.starts[-1] - sizes[0] - sizes[other]
            rank += sizes[other] - (
                connected_components(self._links(0, other, ones), directed=False)[0] - idle
            )
        return int(rank)

    def _links(self, first: int, second: int, weights: Array) -> scipy.sparse.csr_array:
        """The weight that each level of one category shares with each of another, among the levels of all."""
        cells = tuple(self.codes[own] + self.starts[own] for own in (first, second))
        return scipy.sparse.csr_array((weights, cells), (self.starts[-1],) * 2)

    def without(self, vectors: Array, weights: Array) -> Array:
        """What weighted least squares on the indicators leaves of each of `vectors`."""

        def sums(values: Array) -> Array:
            return np.concatenate([np.bincount(own, values) for own in self.codes])

        # Scaled so, the normal equations of one category are the identity, and solved in one step.
        scales = 1 / np.sqrt(np.maximum(sums(weights), 1e-300))
        links = [self._links(*pair, weights) for pair in combinations(range(len(self.codes)), 2)]
        links += [own.T for own in links]
        normal = LinearOperator(
            (len(scales),) * 2, lambda v: v + scales * sum(own @ (scales * v) for own in links), dtype=float
        )

        def free(vector: Array) -> None:
            check_cancelled()
            vector -= vector @ weights / weights.sum()
            weighted = weights * vector
            size = np.sqrt(weighted @ vector)
            effects, failed = cg(normal, scales * sums(weighted), rtol=0, atol=1e-12 * size + 1e-300)
            if failed:
                raise InputError("The fixed effects cannot be solved for: too few rows link their levels.")
            for own, start in zip(self.codes, self.starts, strict=False):
                vector -= (scales * effects)[start:][own]
            if weights @ vector**2 <= (1e-9 * size) ** 2:
                vector[:] = 0

        left = np.array(vectors)
        parallel_map(free, list(left), self.threads)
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
    found = [own for index in np.flatnonzero(large).tolist() if (own := variables[index]).kind == "levels"]
    # Least squares and a log link give sound slopes beside any number of levels. Other fits need events in each.
    sound = family.quadratic or (family.takes_exposure and not family.estimated)
    levels = sum(len(own.positions) for own in found)
    if found and not sound and count_events(problem, seen) < EVENTS_PER_COLUMN * levels:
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
) -> tuple[Problem, FixedEffects, Array]:
    """The problem of the other columns, free of the categories `variables`; those; and the columns' positions.

    The fixed effects are its offset. Its unpenalised fit is that of the whole model, and for least squares so
    is its lasso. Levels that say nothing about the other columns lose their rows' weight; with `single_rows`,
    a level of one row is such.
    """
    design, family = problem.design.loaded("De-biasing"), problem.family
    factors = problem.penalty.column_factors(problem.columns)
    kept, codes = np.ones(design.n_columns, dtype=bool), []
    for positions in (np.array(variable.positions) for variable in variables):
        numbers = np.arange(1.0, len(positions) + 1)[None]
        codes.append(design.x.take_columns(positions).forward(numbers)[0].round().astype(np.intp))
        kept[positions] = False
    used = _informative(family, design.response, codes, single_rows)
    effects = FixedEffects([renumbered(own[used]) for own in codes], design.threads)
    vectors = design.x.take_columns(np.flatnonzero(kept)).to_array().compress(used, axis=0).T
    vectors = np.subtract(vectors, vectors[:, :1], order="C")  # so that a constant is exactly 0
    x, offset = np.zeros((len(used), len(vectors)), order="F"), np.zeros((1, len(used)))
    vectors[factors[kept] == np.inf] = 0
    x.T[:, used], offset[0, used] = _fit(family, design.response.take(used), vectors, effects)
    response = replace(design.response.reweighted(used), offset=offset)
    rest = replace(
        problem,
        design=MemoryDesign(Dense(x), response, design.threads),
        penalty=Lasso(factors=factors[kept]),
        unpenalized=problem.unpenalized[kept],
        grid=None,
        schema=None,
        transforms=NO_TRANSFORMS,
        untransformed=None,
        known_moments=None,
    )
    return rest, effects, np.flatnonzero(kept)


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
