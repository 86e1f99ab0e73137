"""`MLPRegressor` and `MLPClassifier`."""

from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from shrinkage._support.arguments import require_choice, whole_number
from shrinkage._support.arrays import Array
from shrinkage._support.blas import single_threaded_blas
from shrinkage._support.progress import Progress
from shrinkage.errors import InputError
from shrinkage.models.fitting import as_lambdas
from shrinkage.neural.network import ACTIVATIONS, Layers, Network, NetworkPath, NetworkValidation
from shrinkage.neural.training import Recipe, Stack, given_rows
from shrinkage.penalties import Penalty, as_penalty
from shrinkage.penalties.base import require_above
from shrinkage.problem.alignment import refuse_misaligned
from shrinkage.problem.options import Options, TuningOptions
from shrinkage.problem.problem import Problem
from shrinkage.sklearn.conventions import (
    AlignedScore,
    TableEstimator,
    as_seed,
    checked_classes,
    checked_inputs,
    checked_target,
    checked_weights,
    estimator_errors,
    require_rows_to_split,
)
from shrinkage.tuning.api import planned_problem
from shrinkage.tuning.curve import RULES
from shrinkage.tuning.folds import Split, make_splits, repeats_of
from shrinkage.tuning.metrics import Metric, as_metric
from shrinkage.tuning.validation import defined_folds

# A lambda that starts from its neighbour's weights takes this share of `steps`.
_WARM_SHARE = 0.25


@dataclass(eq=False, repr=False)
class _MLP(TableEstimator):
    """The parameters and the fit that the two estimators share."""

    hidden_layer_sizes: Any = (32,)
    activation: str = "silu"
    _: KW_ONLY
    penalty: str | Penalty | None = "adaptive_lasso"
    alpha: Any = None
    weight_decay: float | None = None
    dropout: float = 0.0
    input_dropout: float = 0.0
    n_lambdas: int = 20
    cv: Any = 5
    rule: str | None = None
    metric: Any = None
    steps: int = 800
    learning_rate: float = 0.02
    batch_size: int = 512
    categorical: Any = ()
    missing: str = "error"
    unseen: str = "error"
    random_state: Any = 0
    device: Any = "cpu"

    @estimator_errors()
    def _fit(self, X: Any, y: Array, family: str, sample_weight: Any, groups: Any) -> None:
        steps, seed = whole_number(self.steps, "steps"), as_seed(self.random_state)
        if self.rule is not None:
            require_choice(self.rule, RULES, "rule")
        weights = sample_weight if isinstance(sample_weight, str) else checked_weights(sample_weight)
        options = Options(
            family, weights=weights, categorical=self.categorical, missing=self.missing, as_given=True
        )
        if self.alpha is None and self.penalty is not None:
            require_rows_to_split(X)
        problem, plan = planned_problem(X, y, options, TuningOptions(self.cv, groups, seed=seed))
        penalty = None if self.penalty is None else as_penalty(self.penalty)
        recipe, metric = self._recipe(problem, penalty, seed), as_metric(self.metric, problem.family)
        lambdas, splits = self._grid(problem, penalty), []
        if len(lambdas) > 1 and (self.alpha is None or np.size(self.alpha) > 1):
            splits = make_splits(problem, plan)

        stack = Stack([problem, *(problem.on_rows(split.train) for split in splits)], penalty, recipe)
        # A single split is scored in parts.
        held_out = [
            (place, _HeldOut(problem, Split(split.train, rows)))
            for place, split in enumerate(splits)
            for rows in split.parts or [split.test]
        ]
        networks: list[Network] = []
        scores = []
        # From weak to strong: a network that has lost all its inputs has no gradient to regain them by.
        with single_threaded_blas(), Progress("Training", len(lambdas)) as progress:
            for lambda_ in lambdas[::-1].tolist():
                whole, *folds = stack.train(lambda_, max(1, int(steps * _WARM_SHARE)) if networks else steps)
                networks.append(Network(whole, lambda_, problem.family, problem.training))
                scores.append([rows.score(folds[place], metric) for place, rows in held_out])
                progress.advance()

        path: Any = NetworkPath(tuple(networks[::-1]), penalty)
        self.path_, self.cv_ = path, None
        if splits:
            table, repeats = np.array(scores[::-1]).T, repeats_of(splits)
            kept = defined_folds(table, repeats, metric)
            totals = np.array([rows.weight for _, rows in held_out])
            curve = table[kept], totals[kept], repeats[kept], np.ones(len(lambdas), bool), metric.maximize
            self.cv_ = NetworkValidation(*curve, path, metric.name, plan.record(splits, problem.family))
        self.network_ = path[0 if self.cv_ is None else self.cv_.index(self.rule)]
        self.alpha_ = self.network_.lambda_
        self.selected_ = _names(problem, self.network_.selected)

    def _recipe(self, problem: Problem, penalty: Penalty | None, seed: int) -> Recipe:
        sizes, decay = self.hidden_layer_sizes, self.weight_decay
        sizes = list(sizes) if np.iterable(sizes) else [sizes]
        if decay is None:
            decay = 1 / problem.moments.count if sizes and (penalty is None or penalty.mixing > 0) else 0.0
        require_choice(self.activation, ACTIVATIONS, "activation")
        rates = (
            ("weight_decay", decay, np.inf),
            ("dropout", self.dropout, 1),
            ("input_dropout", self.input_dropout, 1),
        )
        for name, value, limit in rates:
            if not (isinstance(value, Real) and 0 <= float(value) < limit):
                raise InputError(f"`{name}` must be at least 0 and below {limit}, not {value!r}.")
        require_above(self.learning_rate, "`learning_rate`", 0)
        return Recipe(
            tuple(whole_number(size, "hidden_layer_sizes") for size in sizes),
            self.activation,
            decay,
            self.dropout,
            self.input_dropout,
            self.learning_rate,
            whole_number(self.batch_size, "batch_size"),
            seed,
            _device(self.device),
        )

    def _grid(self, problem: Problem, penalty: Penalty | None) -> Array:
        if penalty is None:
            if self.alpha is not None:
                raise InputError("`alpha` is the strength of `penalty`, which is None. Leave `alpha` out.")
            return np.zeros(1)
        # No standardised input can pull on a linear model with more than the spread of y.
        top = problem.columns.response_deviation / penalty.mixing if penalty.mixing else 1.0
        grid = top * np.geomspace(1, 1e-4, whole_number(self.n_lambdas, "n_lambdas"))
        if self.alpha is None:
            return grid
        given = as_lambdas(self.alpha)
        # These penalties depend on the weights that they start from, so they need the way there.
        if len(given) == 1 and (penalty.learns or penalty.taper is not None):
            return np.append(given, grid[grid < given])
        return given

    def _link(self, X: Any) -> Array:
        X = checked_inputs(self, X, reset=False)
        return self.network_.link(X, self.unseen)


class _HeldOut:
    """The rows that score one fold's networks."""

    def __init__(self, problem: Problem, split: Split) -> None:
        design, rows = problem.design.loaded("A network"), np.flatnonzero(split.test)
        self.x = given_rows(problem).take_rows(rows)
        self.family, self.response = problem.family, design.response.take(rows)
        self.weight = float(self.response.weights.sum())

    def score(self, layers: Layers, metric: Metric) -> float:
        score = metric.score(self.family, layers.eta(self.x)[None], self.response, np.zeros(1))[0]
        return score / self.weight if metric.additive else score


def _device(name: Any) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, TypeError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"PyTorch cannot use `device` {name!r}: {reason}. Use 'cpu'.") from None


def _names(problem: Problem, columns: Array) -> list[str]:
    """The variables that these columns encode."""
    if problem.schema is None:
        return [problem.training.feature_names[column] for column in columns]
    return [problem.schema.source_names[source] for source in np.unique(problem.schema.sources[columns])]


class MLPRegressor(AlignedScore, RegressorMixin, _MLP):
    """A multi-layer perceptron that selects its inputs, with the penalty chosen by cross-validation.

    It minimises the mean loss, plus `weight_decay / 2` times the sum of all squared weights, plus `alpha`
    times the penalty. Inputs are standardised, and text columns of a table encoded.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int
        Empty for a linear model.
    activation : {"silu", "relu", "tanh"}
    penalty : str, Penalty or None
        "ridge" is weight decay on every layer. Any other acts on the length of each input's weights in the
        first layer, and so selects inputs. "group_lasso" also keeps the levels of a category together.
        "adaptive_lasso" is that group lasso, with factors from the network at the next weaker lambda.
    alpha : float or array-like, optional
        The lambda, or a grid to choose from. By default the grid has `n_lambdas` values.
    weight_decay : float, optional
        A fixed ridge penalty, which stops later layers from growing to make up for a shrunken first one.
        By default 1 / rows; but 0 with no hidden layer, or if `penalty` is itself weight decay.
    dropout, input_dropout : float
        The chance that a training step leaves out each hidden unit, and each input.
    cv, rule, metric
        The folds (`folds` of `shrinkage.cross_validate`), the rule that chooses from them, and the score.
    steps : int
        Adam's steps at the weakest lambda. Each stronger one carries on from there with a quarter as many.
    learning_rate : float
        At each lambda the rate falls from this to zero.
    batch_size : int
        The most rows in one step.
    categorical, missing, unseen
        As for `shrinkage.sklearn.PenalizedRegressor`.
    random_state : int
        Fixes the folds, the first weights, the batches and the dropout.
    device : str or torch.device
        Where to train, such as "cuda". Predictions are made by NumPy.

    Attributes
    ----------
    selected_ : list of str
        The inputs in use: a table's column names, or `x0`, `x1`, ...
    alpha_ : float
    network_ : Network
    path_ : NetworkPath
    cv_ : CrossValidation or None
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train. Rows of one of `groups` stay in one fold. With a table, the last two may be column names."""
        refuse_misaligned(X, y=y, sample_weight=sample_weight, groups=groups)
        y = checked_target(self, X, y, multi_output=True)
        self._fit(checked_inputs(self, X, reset=True), y, "gaussian", sample_weight, groups)
        return self

    def predict(self, X: Any) -> Array:
        """The expected response."""
        eta = self._link(X)
        return eta[:, 0] if eta.shape[1] == 1 else eta


class MLPClassifier(AlignedScore, ClassifierMixin, _MLP):
    """`MLPRegressor` for classes, with the logistic or multinomial loss. `classes_` holds the labels."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train. Rows of one of `groups` stay in one fold. With a table, the last two may be column names."""
        refuse_misaligned(X, y=y, sample_weight=sample_weight, groups=groups)
        y = checked_target(self, X, y, labels=True)
        X = checked_inputs(self, X, reset=True)
        classes = checked_classes(y, sample_weight)
        self._fit(X, y, "binomial" if len(classes) == 2 else "multinomial", sample_weight, groups)
        self.classes_ = classes
        return self

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of each class's probability, as (rows, classes)."""
        eta = self._link(X).T
        return self.network_.family.log_probabilities(eta).T

    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, as (rows, classes)."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> Array:
        """The most probable class."""
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]
