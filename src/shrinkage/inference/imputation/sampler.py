"""Multiple imputation of the predictors, given each other and the response.

A Gibbs sampler draws each missing cell from its regression on the other variables, times the likelihood of
its row's response under the model being fitted (Bartlett, Seaman, White and Carpenter 2015). So the draws
agree with the family's link and with any interactions, which a regression on the response would not.
A number that is not normal about its regression has a `Mixture`. With clusters, every regression has a
random intercept for each.
"""

import itertools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.memory import require_memory
from shrinkage._support.progress import Progress
from shrinkage._support.threads import check_cancelled
from shrinkage.designs.in_memory import MemoryDesign
from shrinkage.designs.transforms import Imputation, Transforms
from shrinkage.errors import InputError
from shrinkage.families import Multinomial
from shrinkage.families.base import Response, weighted_gram
from shrinkage.inference.events import count_events
from shrinkage.inference.imputation.mixture import Mixture, choose, is_normal
from shrinkage.inference.imputation.outcome import Outcome
from shrinkage.inference.imputation.posterior import Posterior, cluster_moves, linear_draw
from shrinkage.matrices import Dense
from shrinkage.models.observations import Observations
from shrinkage.problem.problem import Problem
from shrinkage.tables.names import quoted

# Each regression of the sampler needs this many observed rows, or events, for a coefficient.
_ROWS_PER_COEFFICIENT = 3
_MOST_COEFFICIENTS = 2000
_LEAST_COPIES, _MOST_COPIES = 20, 50
# The round in which the regressions have settled enough to judge their residuals.
_SETTLED = 4
# Fresh draws from a mixture that compete with each cell's present value.
_CANDIDATES = 4
_INSTEAD = "Set `missing='drop'`, or name the columns with gaps in `drop`."


class Imputations:
    """Completed copies of a problem with gaps: one for each percent of incomplete rows, from 20 to 50."""

    def __init__(self, problem: Problem, seen: Observations, clusters: Array | None, seed: int) -> None:
        self.problem, self.design = problem, problem.design.loaded("Imputation")
        _require_support(problem, seen)
        self.rows = np.flatnonzero(self.design.response.weights)
        sampler = _Sampler(problem, self.rows, seen, clusters, np.random.default_rng(seed))
        self.gaps = sampler.gaps
        count = int(np.clip(100 * self.gaps.any(axis=0).mean(), _LEAST_COPIES, _MOST_COPIES))
        # Each round keeps about the missing share of the last one's error.
        spacing = int(3 / (1 - min(self.gaps.mean(axis=1).max(), 0.9)))
        require_memory(count * self.gaps.sum(), "Multiple imputation", _INSTEAD)
        for _ in range(_SETTLED):
            sampler.advance()
        self.cells: list[Array] = []
        with Progress("Imputing", count) as progress:
            for index in range(count):
                rounds = spacing if index else 8 * spacing
                # A mixture follows its own draws in the tails, and so forgets them more slowly.
                for _ in range(2 * rounds if sampler.has_mixture else rounds):
                    check_cancelled()
                    sampler.advance()
                self.cells.append(sampler.features()[self.gaps])
                progress.advance()

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, index: int) -> Problem:
        old, (columns, rows) = self.design, self.gaps.nonzero()
        x = np.array(old.x.to_array())
        x[self.rows[rows], columns] = self.cells[index]
        design = MemoryDesign(Dense(x), old.response, old.threads, old.rowwise)
        return self.problem.learning(design)


def _require_support(problem: Problem, seen: Observations) -> None:
    rows, columns = problem.design.n_rows, problem.design.n_columns
    if not problem.family.is_likelihood:
        raise InputError(
            f"Multiple imputation needs a likelihood, which the {problem.family.title} loss is not. {_INSTEAD}"
        )
    if problem.family.kind == "classes" or problem.family.n_outputs > 1:
        raise InputError(f"Multiple imputation takes one response with at most two classes. {_INSTEAD}")
    if seen.repeated:
        raise InputError(
            "Rows that share a gap need separate imputations, so `frequency_weights` cannot stand for them. "
            "Repeat the rows, or set `missing='drop'`."
        )
    _require_enough(count_events(problem, seen), columns, "the response", "informative rows")
    require_memory(6 * rows * columns, "Multiple imputation", _INSTEAD)


def _require_enough(rows: float, coefficients: int, what: str, kind: str) -> None:
    if coefficients > min(rows / _ROWS_PER_COEFFICIENT, _MOST_COEFFICIENTS):
        raise InputError(
            f"Imputed values would make this result too sure: the model of {what} has {coefficients:,} "
            f"coefficients and {rows:,.0f} {kind}. It needs {_ROWS_PER_COEFFICIENT} for each, and takes at "
            f"most {_MOST_COEFFICIENTS:,} coefficients. {_INSTEAD}"
        )


@dataclass
class _Variable:
    """A column of the table that has gaps. If it has few values, `levels` holds its atoms at each."""

    atoms: Array
    gaps: Array
    levels: Array | None
    effects: Array  # of each row's cluster, as (levels or 1, rows)
    posterior: Posterior | None = None
    mixture: Mixture | None = None


def _atoms(problem: Problem, x: Array) -> tuple[Array, Array, dict[str, Array]]:
    """Split the features `x` into atoms: each number, an indicator of each level, and last a constant.

    Returns the atoms, the two whose product is each feature, and the atoms of each variable.
    """
    schema, ones = problem.schema, np.ones((1, x.shape[1]))
    if schema is None or schema.is_plain:
        own = {name: np.array([j]) for j, name in enumerate(problem.training.feature_names)}
        return np.vstack([x, ones]), np.array([(j, len(x)) for j in range(len(x))]).T, own
    terms = [(schema.factors_of(i), x[slice(*schema.starts[i : i + 2])]) for i in range(len(schema.terms))]
    atoms, own, pairs = list[Array](), {}, list[tuple[int, ...]]()
    reads = Counter(own.column for own in {factor.input for factors, _ in terms for factor in factors})

    def added(block: Array) -> Array:
        atoms.extend(block)
        return np.arange(len(atoms) - len(block), len(atoms))

    for (factor, *others), block in terms:
        source, labels = factor.input, factor.shape.labels
        if not (others or factor.shape.is_basis or source.lag or source.by or reads[source.column] > 1):
            own[source.name] = added(
                np.vstack([1 - block.sum(axis=0), block]) if len(block) < len(labels or "") else block
            )
    for factors, block in terms:
        if len(factors) < 3 and all(one.input.name in own and not one.shape.is_basis for one in factors):
            parts = [own[one.input.name][-one.shape.width :] for one in factors]
        elif np.isnan(block).any():
            raise InputError(
                f"{quoted(':'.join(one.input.name for one in factors))} has gaps, which multiple imputation fills "
                f"only in numbers and categories that enter one way, alone or in pairs. {_INSTEAD}"
            )
        else:
            parts = [added(block)]
        pairs += itertools.product(parts[0], parts[1] if len(parts) == 2 else [-1])
    return np.vstack([*atoms, ones]), np.array(pairs).T % (len(atoms) + 1), own


def _with_gaps(problem: Problem) -> Array:
    """The columns of the model before their gaps are filled."""
    filling = problem.transforms.find(Imputation)
    steps = Transforms(tuple(step for step in problem.transforms.steps if step is not filling))
    return steps.applied(problem.untransformed or problem.design).loaded("Imputation").x.to_array()


class _Sampler:
    """The completed data, with columns as rows, and the models that are drawn in turn with them."""

    def __init__(
        self, problem: Problem, rows: Array, seen: Observations, clusters: Array | None,
        random: np.random.Generator,
    ) -> None:  # fmt: skip
        response = problem.design.loaded("Imputation").response.take(rows)
        x = _with_gaps(problem)[rows].T
        self.gaps, self.random, self.clusters = np.isnan(x), random, clusters
        self.round = 0
        self.atoms, self.pairs, own = _atoms(problem, x)
        self.variables, leading = [], np.zeros(len(self.atoms), dtype=bool)
        for name, atoms in own.items():
            leading[atoms[0]] = len(atoms) > 1
            if variable := self._start(name, atoms):
                self.variables.append(variable)
        self.outcome = Outcome(problem, response, seen, self.features(), clusters)
        # The sum of these weights is the effective number of rows.
        self.weights = response.weights * (response.weights.sum() / (response.weights @ response.weights))
        known = np.vstack([self.atoms[:-1], *self.outcome.auxiliary(), self.atoms[-1]])
        self.centers, self.scales = known.mean(axis=1), known.std(axis=1)
        self.predicts = self.scales > 1e-12 * np.abs(self.centers)
        self.scales[~self.predicts], self.centers[-1], self.predicts[-1] = 1, 0, True
        self.predicts[leading.nonzero()] = False
        self.standard = (known - self.centers[:, None]) / self.scales[:, None]
        self.gram = (self.standard * self.weights) @ self.standard.T
        # A far row with a typical value in its gap would bend every regression, and so keep that value.
        for variable in self.variables:
            if variable.levels is None:
                atom, observed = variable.atoms[0], self.weights.copy()
                observed[variable.gaps] = 0
                means, deviation = self._regression(variable, self.standard[atom], observed)
                drawn = random.normal(means[variable.gaps], deviation)
                self._store(variable, self.centers[atom] + self.scales[atom] * drawn)

    def _start(self, name: str, atoms: Array) -> _Variable | None:
        """Fill a variable's gaps with some of its observed values."""
        absent = np.isnan(self.atoms[atoms[0]])
        gaps, observed = np.flatnonzero(absent), self.atoms[np.ix_(atoms, ~absent)]
        if not len(gaps):
            return None
        _require_enough(observed.shape[1], len(self.atoms) - 1, quoted(name), "observed rows")
        self.atoms[np.ix_(atoms, gaps)] = observed[:, self.random.integers(observed.shape[1], size=len(gaps))]
        levels = np.unique(observed.T, axis=0)
        if len(levels) == 1:
            return None
        if self.clusters is not None:
            own = self.clusters[~absent]
            if np.unique(np.vstack([own, observed]), axis=1).shape[1] == len(np.unique(own)) < len(own) / 2:
                raise InputError(
                    f"{quoted(name)} has one value in each of the `groups`, so it cannot be imputed row by "
                    f"row. Fill its gaps from the group's other rows. Or: {_INSTEAD}"
                )
        if len(atoms) == 1 and len(levels) > 2:
            return _Variable(atoms, gaps, None, np.zeros((1, len(absent))))
        size = (len(levels) - 1) * (len(self.atoms) - len(atoms))
        _require_enough(_ROWS_PER_COEFFICIENT * observed.shape[1], size, quoted(name), "observed rows")
        return _Variable(atoms, gaps, levels, np.zeros((len(levels), len(absent))))

    @property
    def has_mixture(self) -> bool:
        """Whether any number has been found not to be normal."""
        return any(variable.mixture is not None for variable in self.variables)

    def features(self) -> Array:
        """The model's columns, from the present atoms."""
        return self.atoms[self.pairs[0]] * self.atoms[self.pairs[1]]

    def advance(self) -> None:
        """Draw the response's model, and then each variable's model and its missing cells."""
        self.round += 1
        coefs, eta = self.outcome.draw(self.features(), self.random)
        for variable in self.variables:
            atoms, gaps = variable.atoms, variable.gaps
            # With the other variables fixed, the linear predictor is linear in this one's atoms.
            old, slopes = self.atoms[np.ix_(atoms, gaps)], np.zeros((len(atoms), len(gaps)))
            for own, partner in (self.pairs, self.pairs[::-1]):
                used = np.flatnonzero((atoms[0] <= own) & (own <= atoms[-1]))
                np.add.at(
                    slopes, own[used] - atoms[0], coefs[used, None] * self.atoms[np.ix_(partner[used], gaps)]
                )
            draw = self._draw_numbers if variable.levels is None else self._draw_levels
            new = draw(variable, slopes, self.outcome.loss_rise(gaps, eta[gaps]))
            eta[gaps] += (slopes * (new - old)).sum(axis=0)
            self._store(variable, new)

    def _store(self, variable: _Variable, new: Array) -> None:
        atoms, gaps = variable.atoms, variable.gaps
        self.atoms[np.ix_(atoms, gaps)] = new
        self.standard[np.ix_(atoms, gaps)] = (new - self.centers[atoms, None]) / self.scales[atoms, None]
        self.gram[atoms] = (self.standard[atoms] * self.weights) @ self.standard.T
        self.gram[:, atoms] = self.gram[atoms].T

    def _others(self, variable: _Variable) -> Array:
        """The rows of `standard` that predict a variable."""
        others = self.predicts.copy()
        others[variable.atoms] = False
        return np.flatnonzero(others)

    def _draw_levels(self, variable: _Variable, slopes: Array, rise: Callable) -> Array:
        """From a multinomial regression times the likelihood, which is evaluated at every level."""
        levels, values = variable.levels, self.atoms[variable.atoms]
        vectors = self.standard[self._others(variable)]
        assert levels is not None
        if variable.posterior is None:
            family = Multinomial(classes=tuple(range(len(levels))))
            variable.posterior = Posterior(family, np.zeros((len(levels), len(vectors))))
        indicators = (levels[:, :, None] == values).all(axis=1).astype(float)
        variable.posterior.update(vectors, Response(indicators, self.weights, variable.effects))
        logits = variable.posterior.draw(self.random) @ vectors
        if self.clusters is not None:
            shares = variable.posterior.family.mean(logits + variable.effects)
            for effects, share, own in zip(variable.effects, shares, indicators, strict=True):
                effects += cluster_moves(
                    effects, share - own, share * (1 - share), self.clusters, self.random, 1
                )
        logits = (logits + variable.effects)[:, variable.gaps]
        logits -= rise(levels @ slopes - (slopes * values[:, variable.gaps]).sum(axis=0))
        return levels[choose(logits, self.random)].T

    def _regression(self, variable: _Variable, target: Array, weights: Array) -> tuple[Array, float]:
        """Draw the fitted values of a linear regression on the other variables, and its noise."""
        others, coefs = self._others(variable), np.zeros(len(self.standard))
        gram = self.gram if weights is self.weights else weighted_gram(self.standard, weights)
        sums = (self.standard @ (weights * target))[others], weights @ target**2, self.weights @ (weights > 0)
        coefs[others], deviation = linear_draw(gram[np.ix_(others, others)], *sums, self.random)
        return coefs @ self.standard, deviation

    def _draw_numbers(self, variable: _Variable, slopes: Array, rise: Callable) -> Array:
        """From the regression times the likelihood, by elliptical slices (Murray, Adams, MacKay 2010)."""
        atom, gaps, random, effects = variable.atoms[0], variable.gaps, self.random, variable.effects[0]
        values, slopes = self.standard[atom], slopes * self.scales[atom]
        target, weights = values - effects, self.weights
        if (mixture := variable.mixture) is not None:
            # With the curve left in, other columns would be made to imitate it.
            target, weights = target - mixture.curve, weights / mixture.variances
        means, deviation = self._regression(variable, target, weights)
        deviations, residuals = np.full(len(means), deviation), values - effects - means
        if self.round == _SETTLED and not is_normal(np.delete(means, gaps), np.delete(residuals, gaps)):
            variable.mixture = Mixture(values, self.weights, random)
        jumps = np.zeros(len(gaps))
        if (mixture := variable.mixture) is not None:
            odds, centers, spreads = mixture.draw(means, residuals)
            # Slices stay within a component. Choosing among fresh draws by their likelihood moves between them.
            labels = choose(np.repeat(odds[:, None, gaps], _CANDIDATES, axis=1), random)
            moves = random.normal(centers[labels, gaps], spreads[labels]) - residuals[gaps]
            labels, moves = np.vstack([mixture.labels[gaps], labels]), np.vstack([jumps, moves])
            chosen = choose(-rise(slopes * moves), random), np.arange(len(gaps))
            mixture.labels[gaps], jumps = labels[chosen], moves[chosen]
            means = means + centers[mixture.labels, np.arange(len(means))]
            deviations = spreads[mixture.labels]
            values[gaps] += jumps
        if self.clusters is not None:
            scores = (means + effects - values) / deviations**2
            effects += cluster_moves(effects, scores, deviations**-2, self.clusters, random)
        here, across = (values - means - effects)[gaps], random.normal(0, deviations[gaps])
        allowed = rise(slopes * jumps)[0] + random.exponential(size=len(gaps))
        angles = random.uniform(0, 2 * np.pi, len(gaps))
        low, high = angles - 2 * np.pi, angles
        for _ in range(60):
            moves = jumps + here * (np.cos(angles) - 1) + across * np.sin(angles)
            refused = ~(rise(slopes * moves)[0] <= allowed)
            if not refused.any():
                break
            low, high = np.where(angles < 0, angles, low), np.where(angles < 0, high, angles)
            angles = np.where(refused, low + (high - low) * random.random(len(gaps)), angles)
        return (self.atoms[atom, gaps] + np.where(refused, jumps, moves) * self.scales[atom])[None]
