"""Following a path through more lambdas than the grid has, as the local optimum of a non-convex penalty needs."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.solvers.path.stopping import extreme_risks, mark_finite
from shrinkage.solvers.path.tracer import Tracer
from shrinkage.solvers.solution import Solution, join

if TYPE_CHECKING:
    from shrinkage.solvers.path.driver import PathSolver

# The longest step in log lambda, and the most steps between two lambdas of the grid.
_STEP, _MOST_STEPS = 0.1, 100
# The steps in which a fit that has run off to infinity is approached again.
_SHORT_STEPS = 10


def local_optima(solver: "PathSolver", lambdas: Array, last: Solution) -> Iterator[Solution]:
    """The path of a non-convex penalty, from `last`.

    A long step can pass a finite local optimum and land where the columns separate the response. So a fit
    that runs off to infinity counts only once short steps from the fit before it have done the same.
    """
    sound = not _runs_off(solver, last)[0]
    while len(lambdas):
        for part in solver.trace(lambdas, last):
            part = mark_finite(solver, part)
            if doubtful := sound and (runs_off := _runs_off(solver, part)).any():
                good = part.rows(slice(int(runs_off.argmax())))
                last = good.rows([-1]) if len(good.lambdas) else last
                part = join([good, _short_steps(solver, lambdas[len(good.lambdas)], last)])
                sound = not _runs_off(solver, part)[-1]
            last, lambdas = part.rows(slice(-1, None)), lambdas[len(part.lambdas) :]
            yield part
            if doubtful:
                break


def _runs_off(solver: "PathSolver", part: Solution) -> Array:
    return ~part.finite | extreme_risks(solver, part)


def _short_steps(solver: "PathSolver", lambda_: float, last: Solution) -> Solution:
    """The fit at `lambda_`, reached through nearer lambdas that are solved one at a time."""
    for lambdas in np.geomspace(min(last.lambdas[0], 2 * lambda_), lambda_, _SHORT_STEPS + 1)[1:, None]:
        last = mark_finite(solver, next(solver.trace(lambdas, last)))
        if not last.finite[0]:
            break
    return replace(last, lambdas=np.array([lambda_]))


def in_small_steps(
    tracer: Tracer, lambdas: Array, step: float = _STEP, longest: float = 0.0, more: bool = False
) -> Iterator[Solution]:
    """Cross each gap in log lambda that is above `longest` by steps of at most `step`.

    A non-convex penalty's solution then hardly depends on the user's grid.
    """
    edges = np.concatenate([np.minimum(tracer.last.lambdas, 1e6 * lambdas[0]), lambdas])
    gaps = np.log(edges[:-1] / edges[1:])
    steps = np.clip(np.ceil(gaps / step - 1e-6) * (gaps > longest), 1, _MOST_STEPS).astype(int)
    left = steps.cumsum().repeat(steps) - 1 - np.arange(steps.sum())  # steps to the next of `lambdas`
    fine = lambdas.repeat(steps) * np.exp(gaps.repeat(steps) * left / steps.repeat(steps))
    wanted, done = left == 0, 0
    for part in tracer.run(fine, more=more):
        rows = wanted[done : done + len(part.lambdas)]
        done += len(rows)
        if rows.any():
            yield part.rows(rows)
