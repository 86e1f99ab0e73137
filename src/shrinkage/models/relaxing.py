"""The relaxed lasso: each fit blended with the unpenalised refit of the columns that it selects."""

from dataclasses import replace

import numpy as np

from shrinkage.solvers.path.driver import PathSolver
from shrinkage.solvers.path.refit import Refitter
from shrinkage.solvers.path.stopping import mark_finite
from shrinkage.solvers.solution import Solution, join

# What cross-validation chooses among.
BLENDS = (1.0, 0.75, 0.5, 0.25, 0.0)


def refit(solver: PathSolver, penalized: Solution) -> Solution:
    """The unpenalised fit on each support; lambdas that select the same columns share one."""
    refitter, objective = Refitter(solver), solver.objective
    known: dict[bytes, Solution] = {}
    parts: list[Solution] = []
    for row, coefs in enumerate(penalized.coefs):
        support = penalized.coordinates[coefs != 0]
        if objective.family.shares_selection:
            outputs = objective.n_outputs
            support = (np.unique(support // outputs)[:, None] * outputs + np.arange(outputs)).ravel()
        support = np.union1d(support, refitter.always)
        if support.tobytes() not in known:
            # The last refit is the nearer start, unless it ran off or has columns that this one lacks.
            nested = parts and parts[-1].finite[0] and np.isin(parts[-1].coordinates, support).all()
            start = parts[-1] if nested else penalized.rows([row])
            known[support.tobytes()] = mark_finite(solver, refitter.fit(support, start))
        parts.append(known[support.tobytes()])
    return join(parts)


def blend_of(solver: PathSolver, penalized: Solution, refits: Solution, blend: float) -> Solution:
    """`blend` times the penalised fits plus the rest of the refits; certified where both ends are."""
    coordinates, terms = np.union1d(penalized.coordinates, refits.coordinates), solver.terms
    start = penalized.on(coordinates)
    coefs = start + (1 - blend) * (refits.on(coordinates) - start)
    nuisance = blend * penalized.nuisance + (1 - blend) * refits.nuisance
    losses = (
        solver.objective.restrict(coordinates).evaluate(coefs, nuisance).losses if blend else refits.losses
    )
    return replace(
        penalized,
        coordinates=coordinates,
        coefs=np.clip(coefs, terms.lower[coordinates], terms.upper[coordinates]),
        nuisance=nuisance,
        losses=losses,
        kkt=np.maximum(penalized.kkt, refits.kkt),
        finite=penalized.finite & refits.finite,
    )
