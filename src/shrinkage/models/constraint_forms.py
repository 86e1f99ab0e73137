"""Other ways to name a fit: a bound on its norm, its degrees of freedom, or a textbook's two penalties."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from shrinkage.errors import InputError
from shrinkage.penalties import ElasticNet, Lasso, Penalty, Ridge
from shrinkage.solvers.inner.ridge import RidgeSolver
from shrinkage.solvers.path.driver import PathSolver
from shrinkage.solvers.path.row_space import suits_row_space
from shrinkage.solvers.solution import Solution

if TYPE_CHECKING:
    from shrinkage.models.path import Path

Measure = Callable[[Solution], float]


def solve(path: "Path", numbers: dict[str, float]) -> "Path":
    """The path of the one fit that the keyword arguments of `Path.at` describe."""
    if "l1" in numbers or "l2" in numbers:
        return _textbook(path, numbers.get("l1", 0.0), numbers.get("l2", 0.0))
    ((form, target),) = numbers.items()
    problem = path.require_problem(f"`{form}`")
    solver, ridge = problem.solver, problem.penalty.mixing == 0
    known = solver.terms.convex and "as_groups" in solver.terms.offers
    if not known or (form != "fraction" and ridge == (form == "l1_norm")):
        needed = {"l1_norm": "a lasso", "fraction": "a lasso or ridge"}.get(form, "a ridge")
        raise InputError(f"`{form}` needs {needed} path, but this one has the penalty {path.penalty.name!r}.")
    if form == "fraction" and target > 1:
        raise InputError(f"fraction must lie between 0 and 1, not {target}.")
    # The root is only as good as the fits, so these are made finer than the certificate asks.
    fine = problem.changed(settings=replace(problem.settings, tol=min(problem.settings.tol, 1e-8))).solver
    measure = _freedom(solver) if form == "df" else _norm(solver, problem.penalty.mixing)
    return path.of(problem, _Matcher(path, fine, measure).match(target, form))


def _norm(solver: PathSolver, mixing: float) -> Measure:
    def norm(fit: Solution) -> float:
        terms, one = solver.terms.take(fit.coordinates), np.ones(1)
        if not len(fit.coordinates):
            return 0.0
        if mixing == 0:
            return float(np.sqrt(2 * terms.value(fit.coefs, one)[0]))
        return float(terms.sparse_value(fit.coefs, one)[0]) / mixing

    return norm


def _freedom(solver: PathSolver) -> Measure:
    """The trace of ridge's hat matrix, less the intercepts; for several Gaussian responses, of each."""
    objective, terms = solver.objective, solver.terms
    if terms.bounded:
        raise InputError("`df` is not defined for a fit with bounds. Give a lambda.")
    if suits_row_space(objective, terms):
        reduced = solver.row_space[1]
        inner = _freedom(reduced)
        return lambda fit: inner(fit if objective.family.quadratic else reduced.solve(fit.lambdas))
    coordinates = np.flatnonzero(terms.movable)
    terms, restricted = terms.take(coordinates), objective.restrict(coordinates)
    outputs = objective.n_outputs
    free = (np.count_nonzero(terms.unpenalized) // outputs - objective.intercept) * max(
        1, (outputs - 1) * objective.family.coupled
    )
    spectra: dict[float, np.ndarray] = {}

    def freedom(fit: Solution) -> float:
        key = 0.0 if objective.family.quadratic else fit.lambdas[0]
        if key not in spectra:
            coefs = np.zeros(len(coordinates)) if objective.family.quadratic else fit.on(coordinates)[0]
            values = RidgeSolver(restricted.hessian(coefs, fit.nuisance[0]), terms).eigenvalues()
            spectra[key] = values[values > 0]
        return free + float((spectra[key] / (spectra[key] + fit.lambdas[0])).sum())

    return freedom


class _Matcher:
    """Finds the lambda at which a measure that falls with lambda has a given value."""

    def __init__(self, path: "Path", solver: PathSolver, measure: Measure) -> None:
        self.path, self.solver, self.measure = path, solver, measure
        self.fit = cache(self._fit)
        self.top, self.bottom = map(float, solver.grid(2))
        self.latest: Solution | None = None

    def _fit(self, lambda_: float) -> Solution:
        start = self.latest
        if (
            start is None
            and (above := np.flatnonzero((self.path.lambdas >= lambda_) & self.path.converged)).size
        ):
            start = self.path.solution(int(above[-1]))
        fit = self.solver.solve(np.array([lambda_]), start=start)
        self.latest = fit if lambda_ > 0 else self.latest
        return fit

    def _at(self, lambda_: float) -> float:
        return self.measure(self.fit(lambda_))

    def match(self, target: float, form: str) -> Solution:
        """The fit at which the measure is `target`, or at lambda 0 if it stays below that."""
        from scipy.optimize import brentq

        null = self.solver.null.solution
        if null.lambdas[0] == 0:  # nothing to fit
            return null
        if form == "fraction":
            target *= self._largest()
        if target <= (least := self.measure(null)):
            if target < least:
                raise InputError(f"df cannot be below {least:g}, the number of unpenalised columns.")
            return null if null.lambdas[0] < np.inf else replace(null, lambdas=np.array([1e16 * self.top]))
        high = self.top
        while self._at(high) > target:
            high *= 10
        low = high / 3
        while self._at(low) < target:
            if low < 1e-3 * self.top:
                unbound = self.fit(0.0)
                if unbound.finite[0] and self.measure(unbound) <= target * (1 + 1e-12):
                    return unbound
            if low < min(1e-10 * self.top, 1e-4 * self.bottom):
                return self.fit(low)
            high, low = low, low / 3
        return self.fit(
            brentq(lambda lambda_: self._at(lambda_) - target, low, high, xtol=1e-12 * low, rtol=1e-12)
        )

    def _largest(self) -> float:
        """The norm at the end of the path."""
        unbound = self.fit(0.0)
        if not unbound.finite[0]:
            raise InputError("The columns separate the response, so no `fraction` is defined. Give a norm.")
        objective, terms = self.solver.objective, self.solver.terms
        if terms.is_ridge or np.count_nonzero(terms.movable) < objective.moments.count * objective.n_outputs:
            return self.measure(unbound)
        # Of many unpenalised fits the lasso tends to the one of least L1 norm, and does so linearly.
        near, nearer = self._at(2e-6 * self.top), self._at(1e-6 * self.top)
        return 2 * nearer - near


def _textbook(path: "Path", l1: float, l2: float) -> "Path":
    """`deviance + l1 |b|_1 + l2 |b|^2` is the objective times twice the total weight."""
    problem = path.require_problem("The textbook form")
    given = problem.penalty
    if not given.is_elastic_net:
        raise InputError(f"`l1` and `l2` need a lasso, ridge or elastic-net path, not {given.name!r}.")
    total = problem.moments.weight * problem.weight_unit
    sparse, smooth = l1 / (2 * total), l2 / total * (problem.columns.response_deviation if l1 else 1.0)
    options = given.per_column
    penalty: Penalty = (
        ElasticNet(sparse / (sparse + smooth), **options)
        if l1 and l2
        else (Ridge if l2 else Lasso)(**options)
    )
    problem = problem.changed(penalty=penalty)
    return path.of(problem, problem.solver.solve(np.array([sparse + smooth])))
