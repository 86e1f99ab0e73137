"""Regression for two classes, and for several that have no order."""

from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, Self

import numpy as np

from shrinkage._support.arguments import require_choice
from shrinkage._support.arrays import Array, as_labels, require
from shrinkage._support.compiled.elementwise import exponentiate
from shrinkage.errors import InputError
from shrinkage.families.base import Family, Response, bounded_exp, x_log_x
from shrinkage.families.class_hessian import class_hessian
from shrinkage.families.formulas import RowFormula
from shrinkage.families.links import LINKS

MOST_CLASSES = 1000
CLASS_METRICS = (*Family.metrics, "brier", "misclassification")


def require_every_class(shares: Array, classes: tuple[Any, ...]) -> None:
    """Refuse rows among which a class has no weight."""
    if shares.min() <= 0:
        absent = classes[int(shares.argmin())]
        raise InputError(
            f"No row of positive weight is in class {absent!r} of y, so no finite fit exists. "
            "Each class needs rows."
        )


def _in_order(labels: Array, codes: Array, order: tuple[Any, ...]) -> tuple[Array, Array]:
    """Sorted labels and their codes, rearranged to follow `order` if that holds them all."""
    places = {label: place for place, label in enumerate(order)}
    if not all(label in places for label in labels.tolist()):
        return labels, codes
    arranged = np.argsort([places[label] for label in labels.tolist()])
    return labels[arranged], arranged.argsort()[codes]


def indicators(labels: Array, codes: Array, order: tuple[Any, ...]) -> tuple[tuple[Any, ...], Array]:
    """The classes, following `order` if that holds them all, and a row of indicators for each."""
    labels, codes = _in_order(labels, codes, order)
    return tuple(labels.tolist()), (np.arange(len(labels))[:, None] == codes).astype(np.float64)


@dataclass(frozen=True)
class Binary(Family):
    """Base class for two labels, booleans or proportions. A subclass defines `link`, `mean`, `rows`, `curvature`.

    The encoded y is the share of the positive class; see `Binomial` for the parameters.
    """

    classes: tuple[Any, ...] = field(default=(0, 1), kw_only=True)
    positive: Any = field(default=None, kw_only=True)

    kind = "binary"
    metrics = (*CLASS_METRICS, "auc")
    counts_events = True
    separable = True

    def details(self, y: Array) -> list[str]:
        return [f"positive class {self.classes[1]}"]

    def encode(self, y: Any) -> tuple[Self, Array]:
        labels, codes = as_labels(y, "y")
        if labels.dtype.kind == "f":
            values = labels[codes]
            inside = (values >= 0) & (values <= 1)
            if inside.all() and {*labels.tolist()} not in ({0, 1}, {*self.classes}):
                if self.positive not in (None, 1):
                    raise InputError("y holds proportions, not classes. Leave out `positive`.")
                return replace(self, classes=(0, 1)), values[None]
            if len(labels) > 2:
                require(inside, values, "y", "give two labels or proportions, or use `family='multinomial'`")
        if len(labels) != 2:
            shown = ", ".join(map(repr, labels[:5].tolist()))
            remedy = "use `family='multinomial'`" if len(labels) > 2 else "both classes must occur"
            raise InputError(
                f"The {self.name} family needs 2 classes, but y has {len(labels)} ({shown}): {remedy}."
            )
        order, found = self.classes, labels.tolist()
        if self.positive is not None:
            if self.positive not in found:
                raise InputError(
                    f"`positive` is {self.positive!r}, but the classes of y are {found[0]!r} and {found[1]!r}."
                )
            order = (found[1 - found.index(self.positive)], self.positive)
        labels, codes = _in_order(labels, codes, order)
        return replace(self, classes=tuple(labels.tolist())), codes.astype(np.float64)[None]

    def strata(self, y: Array) -> Array:
        return (y[0] > 0.5).astype(np.intp)

    def start(self, means: Array) -> Array:
        require_every_class(np.array([1 - means[0], means[0]]), self.classes)
        return super().start(means)

    def saturated(self, y: Array) -> Array:
        return -x_log_x(y[0]) - x_log_x(1 - y[0])

    def classify(self, eta: Array) -> Array:
        return (eta[..., 0, :] > float(self.link(np.array([0.5]))[0])).astype(np.intp)

    def class_errors(self, eta: Array, y: Array) -> Array:
        return np.abs(self.classify(eta) - y)

    def log_probabilities(self, eta: Array) -> Array:
        return -np.concatenate([self.rows(eta[None], np.full_like(eta, y))[0] for y in (0.0, 1.0)])

    def events(self, y: Array, trials: Array | float, repeats: Array) -> float:
        return float(min(repeats @ (trials * y[0]), repeats @ (trials * (1 - y[0]))))


@dataclass(frozen=True, init=False)
class Binomial(Binary):
    """Regression on two labels, booleans, or proportions with the trials as weights.

    Parameters
    ----------
    link : {"logit", "probit", "cloglog"}
        The probability is `expit(eta)`, `Phi(eta)`, or `1 - exp(-exp(eta))`.
    positive : optional
        The class whose probability is modelled. By default the second of y's declared categories, or else
        the second label in sorted order.

    Attributes
    ----------
    classes : tuple
        The negative and the positive class. Taken from y when fitting.
    """

    link: Any = LINKS["logit"]

    name = "binomial"
    title = property(attrgetter("link.model_name"))
    link_name = property(lambda self: str(self.link))
    ratio_name = property(attrgetter("link.ratio_name"))

    def __init__(
        self, link: str = "logit", positive: Any = None, *, classes: tuple[Any, ...] = (0, 1)
    ) -> None:
        require_choice(link, tuple(LINKS), "link")
        vars(self).update(link=LINKS[link], positive=positive, classes=classes)

    @property
    def row_formula(self) -> RowFormula | None:
        unchanged = type(self).rows is Binomial.rows and type(self).evaluate is Family.evaluate
        return type(self.link).rows if unchanged else None

    def mean(self, eta: Array) -> Array:
        return self.link.mean(eta)

    def rows(self, eta: Array, y: Array) -> tuple[Array, Array]:
        return type(self.link).rows.on_arrays(0.0, eta, y)

    def log_probabilities(self, eta: Array) -> Array:
        return self.link.log_probabilities(eta)

    def curvature(self, eta: Array, response: Response, nuisance: float) -> Array:
        return self.link.curvature(eta, response.y) * response.weights


@dataclass(frozen=True)
class Multinomial(Family):
    """Softmax regression with one coefficient vector per class.

    Parameters
    ----------
    grouped : bool
        If true, a column enters for all classes together; otherwise for each class apart.

    Attributes
    ----------
    classes : tuple
        The labels of y, in the order of its declared categories or else sorted. Taken from y when fitting.
    """

    grouped: bool = False
    classes: tuple[Any, ...] = ()

    name = "multinomial"
    title = "multinomial logistic"
    kind = "classes"
    link_name = "softmax"
    metrics = CLASS_METRICS
    coupled = True
    separable = True

    @property
    def n_outputs(self) -> int:
        return len(self.classes)

    @property
    def shares_selection(self) -> bool:
        return self.grouped

    def details(self, y: Array) -> list[str]:
        selection = "for all classes together" if self.grouped else "for each class apart"
        return [f"{self.n_outputs} classes", f"penalised {selection}"]

    def encode(self, y: Any) -> tuple[Self, Array]:
        labels, codes = as_labels(y, "y")
        if not 2 <= len(labels) <= MOST_CLASSES:
            raise InputError(
                f"The multinomial family takes 2 to {MOST_CLASSES} classes, but y has {len(labels)} "
                "distinct values. Is y the column of class labels?"
            )
        classes, encoded = indicators(labels, codes, self.classes)
        return replace(self, classes=classes), encoded

    def strata(self, y: Array) -> Array:
        return y.argmax(axis=0)

    def classify(self, eta: Array) -> Array:
        return eta.argmax(axis=-2)

    def log_probabilities(self, eta: Array) -> Array:
        return eta - np.logaddexp.reduce(eta, axis=0)

    def link(self, mean: Array) -> Array:
        require_every_class(mean, self.classes)
        return np.log(mean)

    def mean(self, eta: Array) -> Array:
        odds = exponentiate(eta - eta.max(axis=-2, keepdims=True))
        return odds / odds.sum(axis=-2, keepdims=True)

    @RowFormula
    @staticmethod
    def rows(eta: Array, y: Array, setting: float) -> tuple[Array, Array]:
        gaps = eta - eta.max(axis=-2, keepdims=True)
        odds = bounded_exp(gaps)
        total = odds.sum(axis=-2, keepdims=True)
        return y * (np.log(total) - gaps), odds * (1 / total) - y

    def curvature(self, eta: Array, response: Response, nuisance: float) -> Array:
        shares = self.mean(eta)
        return shares * (1 - shares) * response.weights

    def diagonal_curvature(self, eta: Array, response: Response, nuisance: float) -> Array:
        # With equal shares, the Hessian along any contrast of the classes is its diagonal times K / (K - 1).
        return self.curvature(eta, response, nuisance) * (self.n_outputs / (self.n_outputs - 1))

    def hessian(
        self, eta: Array, response: Response, vectors: Array, columns: Array, outputs: Array
    ) -> Array:
        return class_hessian(self.mean(eta), response.weights, vectors, columns, outputs)
