"""The loss of the proportional odds model and its derivatives, for arrays and for panels.

A row of a class between the thresholds `low` and `high` has the probability
expit(high - eta) expit(eta - low) (1 - exp(low - high)): two logistic terms, and one that its whole class shares.
"""

import numpy as np
from numpy import uint64

from shrinkage._support.arrays import Array, to_host
from shrinkage._support.compiled.decorators import kernel
from shrinkage._support.compiled.lanes import load, store
from shrinkage._support.compiled.panels import LANES
from shrinkage._support.compiled.tracing import traced
from shrinkage.families.base import Response, bounded_exp


def edges_of(thresholds: Array) -> Array:
    """The thresholds between minus and plus infinity."""
    ends = np.full((*thresholds.shape[:-1], 1), np.inf)
    return np.concatenate([-ends, thresholds, ends], axis=-1)


def codes_of(response: Response) -> tuple[Array, Array]:
    """Each row's class, and each class's weight."""
    if "codes" not in response.derived:
        response.derived["codes"] = response.y.argmax(axis=0), to_host(response.y @ response.weights)
    return response.derived["codes"]


def distances(eta: Array, response: Response, thresholds: Array) -> tuple[Array, Array]:
    """How far `eta` (lambdas, rows) is over the upper threshold of each row's class, and under the lower."""
    edges, codes = np.asarray(edges_of(thresholds), like=eta), codes_of(response)[0]
    return eta - edges[:, 1:].take(codes, axis=1), edges.take(codes, axis=1) - eta


def tails(over: Array, under: Array) -> tuple[Array, Array, Array]:
    """The two logistic terms of the loss together, and the derivative of each."""
    high, low = bounded_exp(over), bounded_exp(under)
    total = (1 + high) * (1 + low)
    inverse = 1 / total
    # Where an exponent was bounded, the loss is that distance.
    loss = np.maximum(np.log(total), np.maximum(over, under))
    return loss, high * (1 + low) * inverse, low * (1 + high) * inverse


def curvatures(eta: Array, response: Response, thresholds: Array) -> tuple[Array, ...]:
    """The weighted second derivatives of the two logistic terms at one `eta`."""
    odds = (bounded_exp(-np.abs(own)) for own in distances(eta, response, thresholds[None]))
    return tuple(own / (1 + own) ** 2 * response.weights for own in odds)


def shared_loss(gaps: Array) -> Array:
    """The term of a class whose thresholds are `gaps` apart."""
    return -np.log(-np.expm1(-gaps))


def shared_slope(gaps: Array) -> Array:
    """Minus its derivative."""
    return np.exp(-gaps) / -np.expm1(-gaps)


@np.errstate(all="ignore")  # thresholds out of order give NaN, which turns the solver back
def with_shared_terms(loss: Array, sums: Array, response: Response, thresholds: Array) -> tuple[Array, Array]:
    """The loss and its derivatives in the thresholds, given those of the logistic terms."""
    gaps, weights = np.diff(edges_of(thresholds)), codes_of(response)[1]
    return loss + shared_loss(gaps) @ weights, sums + np.diff(shared_slope(gaps) * weights)


_traced_tails = traced(tails, results=3)


@kernel
def evaluate_rows(panel: Array, edges: Array, codes: Array, weights: Array, sums: Array) -> None:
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
