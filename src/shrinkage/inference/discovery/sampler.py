"""From a problem to the draws of several chains."""

from copy import copy
from typing import Any, NamedTuple

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.progress import Progress
from shrinkage._support.threads import parallel_map
from shrinkage.errors import InputError
from shrinkage.inference.discovery.chain import CHAINS, Draws, run_chain
from shrinkage.inference.discovery.columns import Columns, prepare
from shrinkage.inference.discovery.condensing import condensed
from shrinkage.inference.discovery.likelihoods import Likelihood, likelihood_for
from shrinkage.inference.imputation.sampler import Imputations
from shrinkage.models.observations import observations
from shrinkage.models.path import Path
from shrinkage.problem.problem import Problem

_LEAST_WARMING, _LEAST_ROWS = 50, 10


class _Start(NamedTuple):
    """One completed table: its columns, the linear predictor of its covariates alone, and what a chain reads."""

    columns: Columns
    eta: Array
    sampled: Columns
    likelihood: Likelihood


class Sampler:
    """Checks that a problem can be sampled, and prepares what all chains share."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem, self.kind = problem, likelihood_for(problem.family)
        response, seen = problem.design.loaded("`discover`").response, observations(problem)
        self.rows = np.flatnonzero(response.weights)
        if len(self.rows) < _LEAST_ROWS:
            raise InputError(f"`discover` needs at least {_LEAST_ROWS} rows, not {len(self.rows)}.")
        if seen.fractional or (not seen.dispersed and np.ptp(response.weights[self.rows]) > 0):
            raise InputError(
                "With proportions or unequal `weights`, the variance of this response is unknown. "
                "Give `discover` one row for each case, or use `debias`."
            )
        self.response = response.take(self.rows).reweighted(seen.unit)
        # A mean in the gaps would hand a column's effect to its neighbours, so each chain has its own imputation.
        self.completed: Any = Imputations(problem, seen, None, seed) if problem.n_gaps else [problem]
        self.first = self._starting_point(self.completed[0])

    def _starting_point(self, problem: Problem) -> _Start:
        family, null = problem.family, Path.of(problem, problem.solver.null.solution)
        if not null.finite[0]:
            raise InputError(
                "The `unpenalized` columns separate the response, so there is nothing left to explain."
            )
        eta = null.predictor().eta(problem.design.whole())[0][:, self.rows]
        strata = self.response.y[3].astype(np.intp) if family.is_survival else None
        columns = prepare(problem, self.rows, family.information(eta, self.response, 0.0).diagonal, strata)
        likelihood = self.kind(family, self.response, eta[0])
        return _Start(columns, eta[0], *(condensed(columns, copy(likelihood)) or (columns, likelihood)))

    def sample(self, least: int, random: np.random.Generator) -> tuple[Draws, int]:
        """At least so many draws, chain after chain; and their number."""
        chains = max(CHAINS, len(self.completed))
        count, streams = -(-least // chains), random.spawn(chains)
        warming = max(_LEAST_WARMING, count // 4)

        def run(number: int) -> Draws:
            start = (
                self._starting_point(self.completed[number]) if number and self.problem.n_gaps else self.first
            )
            found = run_chain(
                start.sampled, copy(start.likelihood), warming, count, streams[number], progress
            )
            return found._replace(draw=found.draw + number * count)

        with Progress("Sampling", chains * (warming + count)) as progress:
            parts = parallel_map(run, range(chains), self.problem.design.threads)
        return Draws(*map(np.concatenate, zip(*parts, strict=True))), chains * count

    def serial_note(self, found: Draws, count: int) -> tuple[str, ...]:
        """A remark if a number's residuals are plainly alike in neighbouring rows, unless those are sorted by it."""
        y, x, steps = self.response.y[0], self.first.columns.x, np.diff(self.response.y[0])
        if not self.problem.family.quadratic or steps.min() * steps.max() >= 0:
            return ()
        coefs = np.bincount(found.column, found.effect, len(x)) / count
        residuals = y - self.first.eta - (coefs.astype(np.float32) @ x)[: len(y)]
        likeness = np.corrcoef(residuals[1:], residuals[:-1])[0, 1]
        if likeness < max(0.1, 3 / len(y) ** 0.5):
            return ()
        return (
            f"The residuals of neighbouring rows correlate at {likeness:.2f}. If the rows are a time series or come "
            "in batches, the false share may be higher than stated: adjust for the trend, the past or the batch.",
        )
