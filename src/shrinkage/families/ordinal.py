"""Proportional odds for ordered classes. The nuisance parameters are the thresholds between them.

A row of a class between the thresholds `low` and `high` has the probability
expit(high - eta) expit(eta - low) (1 - exp(low - high)): two logistic terms, and one that its whole class shares.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy import uint64

from shrinkage._support.arrays import Array, as_labels, plain, require, to_host
from shrinkage._support.compiled.decorators import kernel
from shrinkage._support.compiled.lanes import load, store
from shrinkage._support.compiled.panels import LANES, new_panel, to_panel
from shrinkage._support.compiled.tracing import traced
from shrinkage.errors import InputError
from shrinkage.families.base import Family, Information, Response, bounded_exp
from shrinkage.families.classes import CLASS_METRICS, indicators, require_every_class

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

    def _log_chances(self, eta: Array) -> Array:
        edges = _edges(np.asarray(self.thresholds))[..., None]
        shared, edges = (np.asarray(own, like=eta) for own in (_shared_loss(np.diff(edges, axis=-2)), edges))
        return -np.logaddexp(0, eta - edges[..., 1:, :]) - np.logaddexp(0, edges[..., :-1, :] - eta) - shared

    log_probabilities = _log_chances

    def mean(self, eta: Array) -> Array:
        return np.exp(self._log_chances(eta))

    def classify(self, eta: Array) -> Array:
        return self._log_chances(eta).argmax(axis=-2)

    def deviances(self, eta: Array, y: Array) -> Array:
        return -2 * (self._log_chances(eta) * y).sum(axis=0)

    def own_errors(self, eta: Array, y: Array) -> Array:
        below = 1 / (1 + bounded_exp(eta - np.asarray(self.thresholds, like=eta)[..., None]))
        return ((below - y[:-1].cumsum(axis=0)) ** 2).sum(axis=1)

    def evaluate(self, eta: Array, response: Response, nuisance: Array) -> tuple[Array, Array, Array]:
        loss, over, under = _tails(*_distances(eta[:, 0], response, nuisance))
        over, under, y = over * response.weights, under * response.weights, response.y
        sums = to_host(under @ y[1:].T - over @ y[:-1].T)
        loss, sums = _with_shared_terms(to_host(loss @ response.weights), sums, response, nuisance)
        return loss, (over - under)[:, None], sums

    @property
    def takes_panels(self) -> bool:
        return type(self).evaluate is Ordinal.evaluate

    def evaluate_panel(
        self, panel: Array, intercepts: Array, response: Response, nuisance: Array
    ) -> tuple[Array, Array, Array]:
        if response.offset is not None:
            panel += response.offset.T
        count, edges = len(intercepts), to_panel(_edges(nuisance - intercepts))
        sums = new_panel(len(edges) + 1, count)
        _evaluate(panel, edges, _codes(response)[0], plain(response.weights), sums)
        slopes = sums[1:-2, :count].T
        loss, joined = _with_shared_terms(sums[-1, :count], slopes, response, nuisance)
        return loss, -slopes.sum(axis=1), joined

    def curvature(self, eta: Array, response: Response, nuisance: Any) -> Array:
        return np.add(*_curvatures(eta, response, nuisance))

    def coupling(self, eta: Array, response: Response, nuisance: Array) -> tuple[Array, Array]:
        (over, under), y = _curvatures(eta, response, nuisance), response.y
        cross, steps = -(over * y[:-1] + under * y[1:]), np.diff(np.eye(len(nuisance)), axis=0)
        odds = 1 / np.expm1(np.diff(nuisance).clip(1e-100, 500))
        shared = (steps.T * (_codes(response)[1][1:-1] * odds * (1 + odds))) @ steps
        return cross, shared - np.diag(to_host(cross.sum(axis=1)))

    def information(self, eta: Array, response: Response, nuisance: Any) -> "ProfiledInformation":
        (cross, block), y = self.coupling(eta, response, nuisance), response.y
        _, over, under = _tails(*_distances(eta, response, nuisance[None]))
        shared = _shared_slope(np.diff(_edges(nuisance))) @ y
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


def _edges(thresholds: Array) -> Array:
    """The thresholds between minus and plus infinity."""
    ends = np.full((*thresholds.shape[:-1], 1), np.inf)
    return np.concatenate([-ends, thresholds, ends], axis=-1)


def _codes(response: Response) -> tuple[Array, Array]:
    """Each row's class, and each class's weight."""
    if "codes" not in response.derived:
        response.derived["codes"] = response.y.argmax(axis=0), to_host(response.y @ response.weights)
    return response.derived["codes"]


def _distances(eta: Array, response: Response, thresholds: Array) -> tuple[Array, Array]:
    """How far `eta` (lambdas, rows) is over the upper threshold of each row's class, and under the lower."""
    edges, codes = np.asarray(_edges(thresholds), like=eta), _codes(response)[0]
    return eta - edges[:, 1:].take(codes, axis=1), edges.take(codes, axis=1) - eta


def _tails(over: Array, under: Array) -> tuple[Array, Array, Array]:
    """The two logistic terms of the loss together, and the derivative of each."""
    high, low = bounded_exp(over), bounded_exp(under)
    total = (1 + high) * (1 + low)
    inverse = 1 / total
    # Where an exponent was bounded, the loss is that distance.
    loss = np.maximum(np.log(total), np.maximum(over, under))
    return loss, high * (1 + low) * inverse, low * (1 + high) * inverse


def _curvatures(eta: Array, response: Response, thresholds: Array) -> tuple[Array, ...]:
    odds = (bounded_exp(-np.abs(own)) for own in _distances(eta, response, thresholds[None]))
    return tuple(own / (1 + own) ** 2 * response.weights for own in odds)


def _shared_loss(gaps: Array) -> Array:
    return -np.log(-np.expm1(-gaps))


def _shared_slope(gaps: Array) -> Array:
    return np.exp(-gaps) / -np.expm1(-gaps)


@np.errstate(all="ignore")  # thresholds out of order give NaN, which turns the solver back
def _with_shared_terms(
    loss: Array, sums: Array, response: Response, thresholds: Array
) -> tuple[Array, Array]:
    gaps, weights = np.diff(_edges(thresholds)), _codes(response)[1]
    return loss + _shared_loss(gaps) @ weights, sums + np.diff(_shared_slope(gaps) * weights)


_traced_tails = traced(_tails, results=3)


@kernel
def _evaluate(panel: Array, edges: Array, codes: Array, weights: Array, sums: Array) -> None:
    """Overwrite `panel` with the derivatives in eta. `sums` gets those in each of the edges, and then the loss."""
    step = uint64(panel.shape[1] // LANES)
    for part in range(step):
        last = uint64(len(edges)) * step + part
        losses = load(sums, last)
        for row in range(uint64(len(codes))):
            eta, low, weight = load(panel, row * step + part), uint64(codes[row]) * step + part, weights[row]
            loss, over, under = _traced_tails((eta - load(edges, low + step), load(edges, low) - eta))
            store(panel, row * step + part, (over - under) * weight)
            store(sums, low, load(sums, low) + under * weight)
            store(sums, low + step, load(sums, low + step) - over * weight)
            losses = losses + loss * weight
        store(sums, last, losses)
