"""Proportional odds for ordered classes. The nuisance parameters are the thresholds between them."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from shrinkage._support.arrays import Array, as_labels, plain, require, to_host
from shrinkage._support.compiled.panels import new_panel, to_panel
from shrinkage.errors import InputError
from shrinkage.families.base import Family, Information, Response, bounded_exp
from shrinkage.families.classes import CLASS_METRICS, indicators, require_every_class
from shrinkage.families.cumulative_logit import (
    codes_of,
    curvatures,
    distances,
    edges_of,
    evaluate_rows,
    shared_loss,
    shared_slope,
    tails,
    with_shared_terms,
)

MOST_GRADES = 100


@dataclass(frozen=True)
class Ordinal(Family):
    """Ordered classes, with `P(y <= k) = expit(thresholds[k] - eta)`. The thresholds take the intercept's place.

    Parameters
    ----------
    classes : sequence, optional
        The labels from lowest to highest. By default the order that y's categories declare, or that of its
        numbers. The order of text is never guessed.

    Attributes
    ----------
    thresholds : tuple of float
        Those of a fitted model; they are not penalised.
    """

    classes: tuple[Any, ...] = ()
    thresholds: Any = field(default=None, kw_only=True)

    name = "ordinal"
    title = "proportional odds"
    kind = "classes"
    link_name = "cumulative_logit"
    ratio_name = "odds ratio"
    own_metric = default_metric = "rps"
    metrics = (*CLASS_METRICS, own_metric)
    separable = True
    has_intercept = False
    has_thresholds = True

    def __post_init__(self) -> None:
        classes = np.asarray(self.classes, dtype=object)
        if classes.ndim != 1 or len(set(classes.tolist())) < len(classes):
            raise InputError(
                f"classes must list distinct labels from lowest to highest, not {self.classes!r}."
            )
        object.__setattr__(self, "classes", tuple(classes.tolist()))

    @property
    def parameters(self) -> dict[str, Any]:
        return {"thresholds": self.thresholds}

    @property
    def estimated(self) -> list[str]:
        return ["thresholds"]

    @property
    def n_estimated(self) -> int:
        return len(self.classes) - 1

    def details(self, y: Array) -> list[str]:
        return ["classes " + " < ".join(map(str, self.classes))]

    def with_classes(self, order: tuple[Any, ...]) -> Self:
        return self if self.classes else replace(self, classes=order)

    def encode(self, y: Any) -> tuple[Self, Array]:
        labels, codes = as_labels(y, "y")
        if self.classes:
            known = np.array([label in self.classes for label in labels.tolist()])
            require(known[codes], labels[codes], "y", f"it is none of the classes {list(self.classes)}")
        if not 2 <= len(labels) <= MOST_GRADES:
            rule = f"the ordinal family takes 2 to {MOST_GRADES} classes, and y has {len(labels)} distinct values"
            require(codes < MOST_GRADES, labels[codes], "y", rule)
            raise InputError(f"y cannot be fitted: {rule}.")
        if not self.classes and labels.dtype.kind in "SU" and len(labels) > 2:
            raise InputError(
                f"The order of the classes {labels[:6].tolist()} is not known. List them from lowest to highest "
                "in the family's `classes`, or give y as ordered categories."
            )
        classes, encoded = indicators(labels, codes, self.classes)
        return replace(self, classes=classes), encoded

    def strata(self, y: Array) -> Array:
        return y.argmax(axis=0)

    def start(self, means: Array) -> Array:
        require_every_class(means[: len(self.classes)], self.classes)
        return np.zeros(1)

    def start_nuisance(self, means: Array, deviations: Array) -> Array:
        shares, offset = np.split(means, [len(self.classes)])
        return np.log(shares[:-1].cumsum() / shares[:0:-1].cumsum()[::-1]) + offset.sum()

    def fitted(self, nuisance: Any) -> Self:
        return replace(self, thresholds=tuple(nuisance.tolist()))

    def along(self, nuisance: Array) -> Self:
        return replace(self, thresholds=nuisance)

    @property
    def nuisance(self) -> Array:
        return np.array([self.thresholds])

    def log_probabilities(self, eta: Array) -> Array:
        edges = edges_of(np.asarray(self.thresholds))[..., None]
        shared, edges = (np.asarray(own, like=eta) for own in (shared_loss(np.diff(edges, axis=-2)), edges))
        return -np.logaddexp(0, eta - edges[..., 1:, :]) - np.logaddexp(0, edges[..., :-1, :] - eta) - shared

    def mean(self, eta: Array) -> Array:
        return np.exp(self.log_probabilities(eta))

    def classify(self, eta: Array) -> Array:
        return self.log_probabilities(eta).argmax(axis=-2)

    def deviances(self, eta: Array, y: Array) -> Array:
        return -2 * (self.log_probabilities(eta) * y).sum(axis=0)

    def own_errors(self, eta: Array, y: Array) -> Array:
        below = 1 / (1 + bounded_exp(eta - np.asarray(self.thresholds, like=eta)[..., None]))
        return ((below - y[:-1].cumsum(axis=0)) ** 2).sum(axis=1)

    def evaluate(self, eta: Array, response: Response, nuisance: Array) -> tuple[Array, Array, Array]:
        loss, over, under = tails(*distances(eta[:, 0], response, nuisance))
        over, under, y = over * response.weights, under * response.weights, response.y
        sums = to_host(under @ y[1:].T - over @ y[:-1].T)
        loss, sums = with_shared_terms(to_host(loss @ response.weights), sums, response, nuisance)
        return loss, (over - under)[:, None], sums

    @property
    def takes_panels(self) -> bool:
        return type(self).evaluate is Ordinal.evaluate

    def evaluate_panel(
        self, panel: Array, intercepts: Array, response: Response, nuisance: Array
    ) -> tuple[Array, Array, Array]:
        if response.offset is not None:
            panel += response.offset.T
        count, edges = len(intercepts), to_panel(edges_of(nuisance - intercepts))
        sums = new_panel(len(edges) + 1, count)
        evaluate_rows(panel, edges, codes_of(response)[0], plain(response.weights), sums)
        slopes = sums[1:-2, :count].T
        loss, joined = with_shared_terms(sums[-1, :count], slopes, response, nuisance)
        return loss, -slopes.sum(axis=1), joined

    def curvature(self, eta: Array, response: Response, nuisance: Any) -> Array:
        return np.add(*curvatures(eta, response, nuisance))

    def coupling(self, eta: Array, response: Response, nuisance: Array) -> tuple[Array, Array]:
        (over, under), y = curvatures(eta, response, nuisance), response.y
        cross, steps = -(over * y[:-1] + under * y[1:]), np.diff(np.eye(len(nuisance)), axis=0)
        odds = 1 / np.expm1(np.diff(nuisance).clip(1e-100, 500))
        shared = (steps.T * (codes_of(response)[1][1:-1] * odds * (1 + odds))) @ steps
        return cross, shared - np.diag(to_host(cross.sum(axis=1)))

    def information(self, eta: Array, response: Response, nuisance: Any) -> "ProfiledInformation":
        (cross, block), y = self.coupling(eta, response, nuisance), response.y
        _, over, under = tails(*distances(eta, response, nuisance[None]))
        shared = shared_slope(np.diff(edges_of(nuisance))) @ y
        scores = ((over + shared) * y[:-1] - (under + shared) * y[1:]) * response.weights
        return ProfiledInformation(-cross.sum(axis=0), cross, np.linalg.solve(block, cross), scores)


@dataclass(frozen=True, eq=False)
class ProfiledInformation(Information):
    """The Hessian in eta once the thresholds are at their optimum. The arrays are (thresholds, rows)."""

    cross: Array
    solved: Array  # the thresholds' own Hessian, inverted, times `cross`
    threshold_scores: Array

    def times(self, vectors: Array) -> Array:
        return vectors * self.diagonal - vectors @ self.solved.T @ self.cross

    def scores(self, vectors: Array, residuals: Array) -> Array:
        return vectors * residuals - vectors @ self.solved.T @ self.threshold_scores
