"""The fit from which de-biasing starts: unpenalised with rows to spare, and otherwise a relaxed lasso."""

from typing import NamedTuple

import numpy as np

from shrinkage.errors import InputError
from shrinkage.families import Family
from shrinkage.inference.debiasing.dependence import Dependence
from shrinkage.inference.events import count_events
from shrinkage.models.criteria import has_rows_to_spare
from shrinkage.models.fitting import AutomaticGrid, fit_path
from shrinkage.models.observations import Observations
from shrinkage.models.path import Path
from shrinkage.models.warning import warn_uncertified
from shrinkage.penalties import Lasso
from shrinkage.problem.problem import Problem

METHODS = ("auto", "classical", "nodewise")
# With fewer events per column than this, maximum likelihood is visibly biased away from 0.
EVENTS_PER_COLUMN = 10
# A column is selected if its score is this share of sqrt(2 log p) deviations, the most that chance gives. Outside
# least squares each column of noise biases the others, so fewer are let in.
_QUADRATIC_SHARE, _SHARE = 0.7, 0.8
# The selected columns are fitted again at this share of lambda: at lambda their shrinkage would count as noise, and
# with no penalty they would fit the noise, and might separate the classes. Where the residuals give the variance,
# 0.7 squared puts it midway between those two. `benchmarks.coverage` measures these choices.
_VARIANCE_RELAXATION, _RELAXATION = 0.7, 0.35
_MOST_ROUNDS = 40
_SAMPLED_COLUMNS = 200


def classical_fit(problem: Problem, method: str, seen: Observations, absorbed: int) -> Path | None:
    """The unpenalised fit, if `method` asks for it or "auto" finds it sound. `absorbed` effects use up rows."""
    columns, distinct = int(problem.solver.terms.movable.sum()), problem.moments.count - absorbed
    rows = problem.moments.weight * seen.unit if seen.totals and problem.family.separable else seen.rows
    if method == "classical" and (columns >= rows - absorbed or columns > distinct):
        raise InputError(
            f"The classical fit needs more rows than the {columns + absorbed} coefficients; use `method='auto'`."
        )
    if problem.family.quadratic:
        sound = has_rows_to_spare(rows - absorbed, columns)
    else:
        sound = count_events(problem, seen) >= EVENTS_PER_COLUMN * (columns - problem.intercept)
    if method == "classical" or (method == "auto" and sound and columns <= distinct):
        path = fit_path(problem, np.zeros(1))
        if path.converged[0]:
            return path
        if method == "classical":
            reason = (
                "is not certified" if path.finite[0] else "does not exist: the columns separate the response"
            )
            raise InputError(f"The unpenalised fit {reason}. Use `method='auto'`.")
    return None


def fits_variance(family: Family) -> bool:
    """Whether the variance is taken from the residuals, as a dispersion or as the negative binomial's theta."""
    return family.dispersed or (bool(family.estimated) and not family.has_classes)


class Threshold(NamedTuple):
    """A column is selected if its score is so many standard `deviations`. Its variance allows for dependent `rows`."""

    deviations: float
    score_variance: float  # of a standardised column that has no effect
    rows: float


class Selection:
    """Lassos whose lambda follows the size of their own residuals (Sun and Zhang 2012), so that none needs folds."""

    def __init__(
        self, problem: Problem, seen: Observations, dependence: Dependence | None, absorbed: int
    ) -> None:
        self.problem, self.dependence, self.n_rows = problem, dependence, seen.rows
        self.design = problem.design.loaded("De-biasing")
        self.rows = np.flatnonzero(self.design.response.weights)
        self.copies = self.design.response.weights[self.rows] * seen.unit if seen.repeated else 1.0
        usable = np.flatnonzero(problem.solver.terms.movable[:-1])
        share = _QUADRATIC_SHARE if problem.family.quadratic else _SHARE
        self.relaxation = _VARIANCE_RELAXATION if fits_variance(problem.family) else _RELAXATION
        # Fixed effects take their share of the residuals, but not of a standardised column.
        self.level = share * np.sqrt(2 * np.log(len(usable) + 1) * seen.rows / max(seen.rows - absorbed, 1))
        if dependence is not None:
            sample = usable[:: 1 + len(usable) // _SAMPLED_COLUMNS]
            x = self.design.x.take_columns(sample).to_array()
            self.sample = (x[self.rows] - problem.scaling.centers[sample]).T

    def pilot(self) -> Path:
        """The relaxed lasso."""
        lasso = self._lasso()
        kept = (lasso.coefs[0] != 0) | self.problem.solver.terms.smooth[:-1]
        factors = np.where(kept, self.problem.penalty.column_factors(self.problem.columns), np.inf)
        relaxed = self.problem.changed(penalty=Lasso(factors=factors)).solver.solve(
            self.relaxation * lasso.lambdas
        )
        path = Path.of(self.problem, relaxed)
        if not path.finite[0]:
            raise InputError(
                "No finite fit exists. Penalise any `unpenalized` column that separates the response."
            )
        warn_uncertified(path.lambdas, path.converged & lasso.converged, path.finite, " in the lasso")
        return path

    def threshold(self, pilot: Path) -> Threshold:
        """The rule of selection, at the residuals of the `pilot`."""
        return Threshold(self.level, (self._deviation(pilot) * self.problem.moments.weight) ** 2, self.n_rows)

    def _lasso(self) -> Path:
        problem = self.problem
        path = fit_path(problem, AutomaticGrid(1))
        if fits_variance(problem.family) and problem.family.estimated:
            # A theta that followed the fit would change the residuals' scale, and so the meaning of lambda.
            path = fit_path(problem.changed(family=path.family.fitted(path.nuisance[0])), AutomaticGrid(1))
        lambda_ = self.level * self._deviation(path)
        # As classes separate their residuals vanish, though the noise does not.
        floor = lambda_ / 2 if problem.family.separable else 1e-6 * lambda_
        for _ in range(_MOST_ROUNDS):
            if not (path.finite[0] and 0 < lambda_ < 0.98 * path.lambdas[0]):
                break
            path = path.solve_at(lambda_)
            lambda_ = max(self.level * self._deviation(path), floor)
        return path

    def _deviation(self, path: Path) -> float:
        """The standard deviation of the gradient of a standardised column that has no effect."""
        eta = path.predictor().eta(self.design.whole())
        residuals = path.family.evaluate(eta, self.design.response, path.nuisance)[1][0, 0, self.rows]
        variance = (residuals**2 / self.copies).sum()
        if (dependence := self.dependence) is not None:
            shares = self.sample * residuals
            apart = (shares**2 / self.copies).sum(axis=1) + 1e-300
            together = ((dependence.spread(shares, units) ** 2).sum(axis=1) for units in dependence.groupings)
            variance *= max(1.0, *(np.median(own / apart) for own in together))
        return float(np.sqrt(variance) / self.problem.moments.weight)
