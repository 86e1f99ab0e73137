"""The estimates of `debias` and their variances, for one table without gaps.

Each estimate is one Newton step from the pilot fit, along a direction that isolates its effect (Zhang and
Zhang 2014; van de Geer, Bühlmann, Ritov and Dezeure 2014).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from shrinkage._support.arrays import Array
from shrinkage._support.progress import Progress
from shrinkage._support.threads import parallel_map
from shrinkage.errors import InputError
from shrinkage.families import Family
from shrinkage.inference.debiasing.contrasts import Block, Contrasts
from shrinkage.inference.debiasing.dependence import Dependence
from shrinkage.inference.debiasing.directions import Exact, Nodewise
from shrinkage.inference.debiasing.fixed_effects import FixedEffects
from shrinkage.inference.debiasing.joint import Together
from shrinkage.inference.debiasing.linearization import Linearization
from shrinkage.inference.debiasing.pilot import Selection, classical_fit, fits_variance
from shrinkage.inference.debiasing.sandwich import Sandwich
from shrinkage.inference.events import count_events
from shrinkage.models.leverage import inverse_root
from shrinkage.models.observations import Observations
from shrinkage.models.path import Path
from shrinkage.problem.problem import Problem

# Numbers in the directions that one thread holds at once.
_CELLS = 1 << 22
# Near 1 / 1.96, a 95% interval has no ends.
_LARGEST_SCALE_ERROR = 0.45
_SEPARATED = (
    "The selected columns separate the response, so large effects may be larger than their intervals say."
)


class Estimates(NamedTuple):
    """One entry for each row of the `Contrasts`, and how they were found. See `Debiased`."""

    estimate: Array
    variance: Array
    freedom: Array | float
    together: list[Together]
    method: str
    errors: str
    dispersion: float
    family: Family
    notes: tuple[str, ...]
    scale_error: float
    missing_information: Array | None = None


@dataclass(frozen=True)
class Estimation:
    """What is the same for every completed table.

    `kept` holds the positions in X of a problem's columns, which lack those of the fixed `effects`. `groupings`
    number the clusters or time steps of the used rows.
    """

    contrasts: Contrasts
    kept: Array
    seen: Observations
    groupings: list[Array]
    effects: FixedEffects | None
    method: str
    errors: str | None
    jackknife: bool

    def of(self, problem: Problem) -> Estimates:
        """De-bias one problem."""
        seen, errors = self.seen, self.errors
        dependence = Dependence(errors, self.groupings) if errors in ("cluster", "serial") else None
        path, local, source = self._directions(problem, dependence)
        family = path.family.fitted(path.nuisance[0])
        exact, weights = isinstance(source, Exact), local.response.weights
        fitted = source.root.shape[1] if isinstance(source, Exact) else len(local.support)
        spare = max(seen.rows - fitted - local.n_levels, 1)
        dispersion = seen.unit * local.pearson / spare
        doubt = _doubt(family, seen, bool(np.ptp(weights) > 0), dispersion, spare)
        errors = errors or ("robust" if doubt else "model")
        sandwich, freedom = None, spare if seen.dispersed else np.inf
        if errors != "model":
            copies = weights * seen.unit if seen.repeated and errors == "robust" else 1.0
            dependence = dependence or Dependence(errors, self.groupings)
            sandwich = Sandwich(local, dependence, copies, self.jackknife, seen.rows, spare)
            freedom = min(freedom, dependence.freedom)
        # Effects that the lasso missed add to the variance of counts.
        swollen = (seen.overdispersible or fits_variance(family)) and not exact and dispersion > 1
        scale = 1.0 if sandwich else (dispersion if seen.dispersed or swollen else 1.0) / seen.unit
        from_sums = errors == "serial" or (errors == "cluster" and self.jackknife)
        notes, scale_error = [doubt] if doubt else [], 0.0
        if family.separable and not exact:
            # Odds and hazard ratios grow with each column that a model adds, and their noise grows with them.
            rows = count_events(problem, seen) if family.is_survival else seen.rows
            scale *= rows / max(rows - (seen.rows - spare), rows / 4)
            scale_error = _scale_error(path, local, seen)
            notes += [] if path.relaxed(0.0).finite[0] else [_SEPARATED]
        steps = _Steps(local, self.kept[local.columns], source, sandwich, scale, float(freedom), from_sums)
        estimate, variance, together = steps.of(self.contrasts, problem.design.threads)
        return Estimates(
            estimate, variance, float(freedom), together, "classical" if exact else "nodewise", errors,
            float(dispersion), family, tuple(notes), scale_error,
        )  # fmt: skip

    def _directions(
        self, problem: Problem, dependence: Dependence | None
    ) -> tuple[Path, Linearization, Exact | Nodewise]:
        """The pilot fit, its geometry, and the source of the directions."""
        absorbed = 0 if self.effects is None else self.effects.rank - problem.intercept
        if (path := classical_fit(problem, self.method, self.seen, absorbed)) is not None:
            local = Linearization(path, True, self.effects)
            return path, local, Exact(local)
        if absorbed and not problem.family.quadratic:
            raise InputError(
                f"Beside {absorbed:,} fixed effects, a {problem.family.title} model needs a finite unpenalised "
                "fit with 10 events for each other column. Use fewer columns."
            )
        selection = Selection(problem, self.seen, dependence, absorbed)
        path = selection.pilot()
        local = Linearization(path, False, self.effects)
        n_targets = len(self.contrasts.singles) + sum(len(own.columns) for own in self.contrasts.blocks)
        return path, local, Nodewise(local, n_targets, selection.threshold(path))


def _scale_error(path: Path, local: Linearization, seen: Observations) -> float:
    """The relative error that all coefficients of a selected model share, as its columns are not quite the true ones.

    It is the standard error of the fit's calibration slope, `1 / sqrt(strength)`, but falls to 0 with an empty
    model, and rises as the fit nears perfection, where the likelihood is flat towards larger coefficients.
    """
    strength = max(seen.unit * (local.coefs @ local.vectors) @ (local.coefs @ local.duals), 0.0)
    flatness = path.null_deviance / max(path.deviance[0], 1e-300)
    error = float(np.sqrt(strength * flatness) / (strength + 4))
    if error > _LARGEST_SCALE_ERROR:
        raise InputError(
            f"The lasso predicts the response almost perfectly from {len(local.support):,} of the columns, so the "
            "data cannot tell how large an effect is, nor what one column adds to the others. Use `discover` or "
            "`stability_selection` to learn which columns carry the signal."
        )
    return error


def _doubt(family: Family, seen: Observations, weighted: bool, dispersion: float, spare: float) -> str | None:
    """Why the family's variance should not be trusted, if there is a reason."""
    if not family.is_likelihood:
        return f"The {family.title} loss is not a likelihood, so it implies no variance."
    if seen.fractional and not seen.totals:
        return "y is not whole, and no `weights` give its trials or exposure, so its variance is unknown."
    if weighted and not (seen.dispersed or seen.totals or seen.repeated):
        return "The weights are taken as sampling weights. If they count rows, set `frequency_weights=True`."
    if seen.overdispersible and chdtrc(spare, spare * dispersion) < 1e-3:
        return f"The counts vary {dispersion:.3g} times as much as the family allows."
    return None


@dataclass(frozen=True)
class _Steps:
    """The Newton steps and their variances. Those are the `sandwich`'s or else the model's, times `scale`."""

    local: Linearization
    positions: Array  # in X, of its columns
    source: Exact | Nodewise
    sandwich: Sandwich | None
    scale: float
    freedom: float
    from_sums: bool

    def of(self, contrasts: Contrasts, threads: int) -> tuple[Array, Array, list[Together]]:
        """All estimates and variances, and for each variable of several effects what tests them together."""
        size, singles = int(np.clip(_CELLS // len(self.local.rows), 1, 64)), contrasts.singles
        batches = (singles[start : start + size] for start in range(0, len(singles), size))
        blocks = [*(Block(None, own, np.eye(len(own))) for own in batches), *contrasts.blocks]

        def run(block: Block) -> tuple[Array, Array, Together | None]:
            found = self._of_block(block)
            progress.advance(len(block.matrix))
            return found

        with Progress("De-biasing", sum(len(block.matrix) for block in blocks)) as progress:
            estimates, variances, together = zip(*parallel_map(run, blocks, threads), strict=True)
        return np.concatenate(estimates), np.concatenate(variances), [own for own in together if own]

    def _of_block(self, block: Block) -> tuple[Array, Array, Together | None]:
        local, source, sandwich = self.local, self.source, self.sandwich
        fitted = np.isin(block.columns, self.positions)
        columns = self.positions.searchsorted(block.columns[fitted])
        known = np.abs(block.matrix[:, ~fitted]).sum(axis=1) == 0
        own = Block(
            block.variable, columns, block.matrix[:, fitted] * known[:, None] / local.lengths[columns]
        )
        if not len(columns):
            return np.zeros(len(known)), np.full(len(known), np.inf), None
        if isinstance(source, Exact) and sandwich is None:  # no vector over the rows is needed
            directions = pulls = source.coordinates(own)
            steps = directions @ source.scores
        else:
            directions = source.directions(own)
            steps, pulls = directions @ local.residuals, local.matrix.times(directions)
        estimates = own.matrix @ local.coefs[columns] + steps
        judged: Array = np.abs(directions).max(axis=1, initial=0) > 0
        if sandwich is None:
            variances = self.scale * np.einsum("ji,ji->j", directions, pulls)
        else:
            spreads, seen = sandwich.spreads(directions)
            variances, judged = self.scale * sandwich.variances(spreads), judged & seen
        variances = np.where(judged, np.maximum(variances, 0), np.inf)
        if block.variable is None or len(block.columns) == 1:
            return estimates, variances, None
        rows = _independent(block.matrix, np.flatnonzero(judged))
        if sandwich is None:
            covariance = self.scale * directions[rows] @ pulls[rows].T
        else:
            covariance = self.scale * sandwich.covariance([own[rows] for own in spreads], estimates[rows])
        together = Together(block.variable, estimates[rows], covariance, self.freedom, self.from_sums)
        return estimates, variances, together


def _independent(matrix: Array, rows: Array) -> Array:
    """The most `rows` of `matrix` of which none is a combination of the others."""
    return rows[inverse_root(matrix[rows] @ matrix[rows].T).any(axis=1)]
