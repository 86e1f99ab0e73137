"""What every family supplies: a loss and its derivatives in the linear predictor.

A linear predictor `eta` has shape (lambdas, outputs, rows). Families use only NumPy functions that
dispatch on their arguments, so the same code runs on a GPU's arrays.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.elementwise import exponentiate
from shrinkage.families.formulas import MOST_JOINED, Formula, RowFormula, losses_and_totals

if TYPE_CHECKING:
    from shrinkage._support.distribution import Distribution
    from shrinkage.families.cox import Baseline, Survival

# exp() of this and its square are finite, so a row of weight zero cannot turn a sum into NaN.
LARGEST_EXPONENT = 300.0


@dataclass(frozen=True)
class Response:
    """All that is known of some rows apart from X. The last axis of each array runs over the rows."""

    y: Array
    weights: Array
    offset: Array | None = None
    weighted: bool = True
    # What a family derives from these rows once, such as Cox's risk sets.
    derived: dict[Any, Any] = field(default_factory=dict, repr=False, compare=False)
    # The same for what does not depend on the weights, which the folds share.
    shared: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)

    def take(self, rows: Any) -> "Response":
        """The response of the given rows."""
        offset = None if self.offset is None else self.offset[:, rows]
        return Response(self.y[:, rows], self.weights[rows], offset, self.weighted)

    def mapped(self, function: Callable[[Array], Array]) -> "Response":
        """The response with `function` applied to each of its arrays, as to move it to a GPU."""
        offset = None if self.offset is None else function(self.offset)
        return Response(function(self.y), function(self.weights), offset, self.weighted)

    def reweighted(self, factors: Array | float) -> "Response":
        """The same rows with their weights multiplied."""
        return Response(self.y, self.weights * factors, self.offset, shared=self.shared)


@dataclass(frozen=True, eq=False)
class Information:
    """The expected Hessian of the weighted loss in one linear predictor: diagonal, unless rows are coupled."""

    diagonal: Array

    def times(self, vectors: Array) -> Array:
        """The matrix times each row of `vectors`."""
        return vectors * self.diagonal

    def scores(self, vectors: Array, residuals: Array) -> Array:
        """Each row's share of `vectors @ residuals`, such that independent rows have independent shares."""
        return vectors * residuals


@dataclass(frozen=True)
class Family:
    """Base class of the response distributions.

    A family whose loss is a sum over rows defines `encode`, `rows`, `curvature`, `link` and `mean`. The rest
    of the package asks only what is declared here, never which class a family is.
    """

    name: ClassVar[str]
    # What y holds. Encoded, "binary" is the share of the second class, "classes" an indicator per class, and
    # "survival" the rows time, event, start and stratum; with `competing_risks` a fifth marks the other causes.
    kind: ClassVar[Literal["amount", "binary", "classes", "survival"]] = "amount"
    # The scores of held-out rows that apply, and the one that tunes by default.
    metrics: ClassVar[tuple[str, ...]] = ("deviance", "mse", "mae")
    default_metric: ClassVar[str] = "deviance"
    # The one among them that `own_errors` computes.
    own_metric: ClassVar[str | None] = None
    # What the metric "deviance" is in words, where the loss is not a sum of the rows' deviances.
    deviance_substitute: ClassVar[str | None] = None
    # The loss is a negative log-likelihood, so that its Hessian is also the variance of its gradient.
    is_likelihood: ClassVar[bool] = True
    # The variance has a scale that the mean does not determine.
    dispersed: ClassVar[bool] = False
    # y counts events, so the mean determines the variance, and weights may be trials or exposures.
    counts_events: ClassVar[bool] = False
    # y has a density, and `link(y)` is always finite.
    continuous: ClassVar[bool] = False
    never_negative: ClassVar[bool] = False
    takes_several_responses: ClassVar[bool] = False
    competing_risks: ClassVar[bool] = False
    # How `mean` follows from eta: "identity", "log", "logit", "probit", "cloglog", "softmax", "cumulative_logit",
    # or "sorted" within each row.
    link_name: ClassVar[str | None] = None
    # What exp(coefficient) is called, where it has a meaning.
    ratio_name: ClassVar[str | None] = None
    # The Hessian does not depend on the coefficients.
    quadratic: ClassVar[bool] = False
    # The size of a row's second derivative, unless it is about that of a residual.
    typical_curvature: ClassVar[float | None] = None
    # A row's second derivative is its mean, and its first is the mean less y.
    curvature_is_mean: ClassVar[bool] = False
    # The loss has a minimum whatever the columns are.
    always_finite: ClassVar[bool] = False
    # The loss is a sum over rows, so that rows can be evaluated in chunks.
    rowwise: ClassVar[bool] = True
    # The curvature is not diagonal, and the family forms its own `hessian`.
    coupled: ClassVar[bool] = False
    # A perfect fit lies at infinity, so that a path should stop short of it.
    separable: ClassVar[bool] = False
    has_intercept: ClassVar[bool] = True
    # The nuisance parameters are a vector of thresholds, which is compared with eta in place of an intercept.
    # The loss is convex in them and the coefficients together, and they are solved as one through `coupling`.
    has_thresholds: ClassVar[bool] = False
    takes_exposure: ClassVar[bool] = False
    # With an exposure, y is divided by it and weighted by it; otherwise its logarithm is an offset.
    fits_rates: ClassVar[bool] = False
    # The labels that `encode` found. A family that has any makes them a field.
    classes = tuple[Any, ...]()
    strata_labels = tuple[Any, ...]()

    @property
    def has_classes(self) -> bool:
        """Whether y holds labels, even if `encode` has not yet seen them."""
        return self.kind in ("binary", "classes")

    @property
    def is_survival(self) -> bool:
        """Whether y is a `Survival`, and a model has a `baseline`."""
        return self.kind == "survival"

    @property
    def parameters(self) -> dict[str, Any]:
        """The family's own numbers or vectors by name; None for those that each fit estimates."""
        return {}

    @property
    def estimated(self) -> list[str]:
        """The names of the `parameters` that each fit estimates."""
        return [name for name, value in self.parameters.items() if value is None]

    @property
    def n_estimated(self) -> int:
        """How many numbers those are."""
        return len(self.estimated)

    @property
    def with_article(self) -> str:
        """Its name after "a" or "an"."""
        return f"{'an' if self.name[0] in 'aeiou' else 'a'} {self.name}"

    @property
    def title(self) -> str:
        """The words before "regression" in a report."""
        return self.name.replace("_", " ")

    def details(self, y: Array) -> list[str]:
        """The link and the settings in words, for a report on the encoded rows `y`."""
        return []

    @property
    def n_outputs(self) -> int:
        """Linear predictors per row."""
        return 1

    @property
    def n_offsets(self) -> int:
        """Offsets per row."""
        return self.n_outputs

    @property
    def levels(self) -> tuple[float, ...]:
        """If `mean` gives quantiles of y: the level of each output."""
        return ()

    @property
    def learns(self) -> bool:
        """Whether it must `learn` from the training rows before it has a loss."""
        return False

    def learn(self, y: "Distribution", errors: "Distribution", rows: int, columns: int) -> Self:
        """The family for so many distinct rows, given their y less the offset, and the errors of a robust pilot fit."""
        raise NotImplementedError

    @property
    def dispersion(self) -> float | None:
        """If it has learned it: the variance of the loss's derivative over the mean second derivative."""
        return None

    @property
    def penalty_unit(self) -> float:
        """Coefficients are penalised in this unit. A loss that is free of the units of y needs those here."""
        return 1.0

    def ridge_unit(self, deviations: Array) -> float:
        """What divides an elastic net's ridge part to free it of the units of y, given those of the `targets`."""
        return 1.0

    @property
    def shares_selection(self) -> bool:
        """Whether a column enters for all outputs together."""
        return False

    def encode(self, y: Any) -> tuple[Self, Array]:
        """Check the user's response. Return the family bound to its classes, and y with rows last."""
        raise NotImplementedError

    def decode(self, y: Array) -> Any:
        """Encoded rows as a user's metric receives them, with rows first."""
        return y[0] if len(y) == 1 else y.T

    def with_classes(self, order: tuple[Any, ...]) -> Self:
        """The family whose classes, if it has any, follow `order`."""
        return replace(self, classes=order) if self.has_classes else self  # type: ignore[call-arg]

    def classify(self, eta: Array) -> Array:
        """If it `has_classes`: the position of the likeliest one. `eta` loses its axis of outputs."""
        raise NotImplementedError

    def class_errors(self, eta: Array, y: Array) -> Array:
        """The share of each row that `classify` gets wrong, as (lambdas, rows)."""
        return self.classify(eta) != self.strata(y)

    def log_probabilities(self, eta: Array) -> Array:
        """If it `has_classes`: the logarithm of each one's probability at one `eta`, as (classes, rows)."""
        raise NotImplementedError

    def baseline(self, eta: Array, response: Response) -> "Baseline":
        """If it `is_survival`: the baseline hazard for the linear predictor `eta` (rows,)."""
        raise NotImplementedError

    def outcome(self, time: Any, event: Any, start: Any = None, strata: Any = None) -> "Survival":
        """If it `is_survival`: the response of new rows, whose events are coded as in training."""
        raise NotImplementedError

    def ranked(self, y: Array) -> Array:
        """If it `is_survival`: the time, event, start and stratum by which concordance compares the rows."""
        return y

    def observed_survival(self, y: Array, weights: Array, times: Array) -> Array:
        """If it `is_survival`: the share of these rows that is free of the event at each of `times`."""
        raise NotImplementedError

    def own_errors(self, eta: Array, y: Array) -> Array:
        """Each row's `own_metric`, as (lambdas, rows)."""
        raise NotImplementedError

    def events(self, y: Array, trials: Array | float, repeats: Array) -> float:
        """How many observations carry information, if each row holds `trials` and occurs `repeats` times."""
        return float(repeats @ (y[0] > 0) if self.never_negative else repeats.sum())

    def strata(self, y: Array) -> Array | None:
        """Integer labels that folds should balance, if any."""
        return None

    def targets(self, response: Response) -> Array:
        """The vectors whose weighted means `start` needs."""
        return response.y if response.offset is None else np.concatenate([response.y, response.offset])

    def start(self, means: Array) -> Array:
        """Intercepts to start from, given the means of `targets`. Raises if no finite fit exists."""
        intercepts = self.link(means[: self.n_outputs])
        return intercepts - means[self.n_outputs :] if len(means) > self.n_outputs else intercepts

    def residual_size(self, means: Array, deviations: Array) -> float:
        """The order of magnitude of a residual, against which a gradient is told from rounding error."""
        return 1.0

    def loss_size(self, means: Array, deviations: Array) -> float:
        """The order of magnitude of the terms that are added up in the loss."""
        return self.residual_size(means, deviations)

    def link(self, mean: Array) -> Array:
        """The linear predictor that gives `mean`."""
        raise NotImplementedError

    def mean(self, eta: Array) -> Array:
        """The expected response; outputs run along the second-last axis."""
        raise NotImplementedError

    def rows(self, eta: Array, y: Array) -> tuple[Array, Array]:
        """Each row's loss (lambdas, rows), less `saturated`, is half its deviance; and the loss's derivative."""
        raise NotImplementedError

    def saturated(self, y: Array) -> Array:
        """Each row's loss at a perfect fit."""
        return np.zeros_like(y[0])

    def deviances(self, eta: Array, y: Array) -> Array:
        """Each row's deviance at one `eta` of a `fitted` family."""
        return 2 * np.maximum(self.rows(eta[None], y)[0][0] - self.saturated(y), 0)

    def evaluate(self, eta: Array, response: Response, nuisance: Array) -> tuple[Array, Array, Array | None]:
        """The weighted loss per lambda, its derivative in `eta`, and any sums for `update_nuisance`.

        If it `has_thresholds`, the sums are the derivatives in those.
        """
        loss, residual = self.rows(eta, response.y)
        if response.weighted:
            residual *= response.weights
        return loss @ response.weights, residual, None

    @property
    def setting(self) -> Any:
        """The last argument of a `RowFormula`, or a tuple of its last ones."""
        return 0.0

    @property
    def row_formula(self) -> RowFormula | None:
        """The formula that is its whole loss; none in a subclass that has changed the loss."""
        kind = type(self)
        own = kind.evaluate is Family.evaluate and not (self.coupled and self.n_outputs > MOST_JOINED)
        return kind.rows if own and isinstance(kind.rows, RowFormula) else None

    @property
    def takes_panels(self) -> bool:
        """Whether `evaluate_panel` stands for `evaluate`."""
        return self.row_formula is not None

    @property
    def formula(self) -> Formula | None:
        """The lines of its `RowFormula`, if they and one `setting` are all that its loss needs."""
        return None if self.row_formula is None else self.row_formula.formula

    def evaluate_panel(
        self, panel: Array, intercepts: Array, response: Response, nuisance: Array
    ) -> tuple[Array, Array, Array | None]:
        """Overwrite a panel of linear predictors, less intercepts and offset, with the loss's derivatives.

        The panel has a vector for each of `intercepts`, which are (lambdas, outputs). Returns the weighted loss of
        each lambda, the sum of each vector, and any sums of `evaluate`.
        """
        assert self.row_formula is not None
        sums = self.row_formula.bound(intercepts, response, self.setting).evaluate(panel)
        return *losses_and_totals(sums, *intercepts.shape), None

    def saturated_loss(self, response: Response) -> Array:
        """The weighted loss of a perfect fit."""
        return self.saturated(response.y) @ response.weights

    def curvature(self, eta: Array, response: Response, nuisance: float) -> Array:
        """The weighted second derivative (outputs, rows) at one `eta`; if `coupled`, its main part."""
        raise NotImplementedError

    def information(self, eta: Array, response: Response, nuisance: float) -> Information:
        """The variance of the loss's derivative at one `eta` (1, rows), if the model holds with dispersion 1."""
        return Information(self.curvature(eta, Response(self.mean(eta), response.weights), nuisance)[0])

    def diagonal_curvature(self, eta: Array, response: Response, nuisance: float) -> Array:
        """The diagonal that best imitates the whole Hessian, for solvers that take one coefficient at a time."""
        return self.curvature(eta, response, nuisance)

    def hessian(
        self, eta: Array, response: Response, vectors: Array, columns: Array, outputs: Array
    ) -> Array:
        """If `coupled`: the Hessian along `vectors[columns[i]]` in output `outputs[i]`, for all i."""
        raise NotImplementedError

    def hessian_bound(self, eta: Array, response: Response) -> tuple[Array, Array] | None:
        """If `coupled`, optional: d and a few rows U, where `diag(d) - U'U` is little above the Hessian in `eta`.

        It is for one output whose loss ignores a constant, as that matrix must too.
        """
        return None

    def coupling(self, eta: Array, response: Response, nuisance: Array) -> tuple[Array, Array]:
        """If it `has_thresholds`: the second derivatives in those and each row's `eta`, and in those alone."""
        raise NotImplementedError

    def start_nuisance(self, means: Array, deviations: Array) -> Any:
        """A start for the parameter, if any, that is estimated beside the coefficients at each lambda."""
        return 0.0

    def update_nuisance(self, nuisance: Array, sums: Array) -> tuple[Array, Array]:
        """Improved values, and how far the present ones are from the optimum.

        The first of the `sums` of `evaluate` is the derivative of the weighted loss. The values are positive.
        """
        raise NotImplementedError

    def fitted(self, nuisance: float) -> Self:
        """The family of one fitted model."""
        return self

    def along(self, nuisance: Array) -> Self:
        """The family whose `mean`, `classify` and `own_errors` take the `eta` of the lambdas with this `nuisance`."""
        return self

    @property
    def nuisance(self) -> Array:
        """Of a `fitted` family: what `evaluate` takes for its one lambda."""
        return np.zeros(1)


def bounded_exp(values: Array) -> Array:
    """exp() that cannot overflow."""
    result = values.clip(-2 * LARGEST_EXPONENT, LARGEST_EXPONENT)
    return exponentiate(result)


def x_log_x(values: Array) -> Array:
    """x log x, with its limit 0 at 0."""
    return values * np.log(np.where(values > 0, values, 1.0))


def weighted_gram(vectors: Array, weights: Array) -> Array:
    """V diag(weights) V' in the precision of V, as one symmetric product."""
    scaled = vectors * np.sqrt(weights).astype(vectors.dtype)
    return scaled @ scaled.T
