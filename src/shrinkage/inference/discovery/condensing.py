"""A tall table as a few rows with nearly the same likelihood, so that a draw does not read all of it.

With many rows to a column, the loss is quadratic wherever the posterior goes. Its expansion about the best fit is
least squares on one made-up row for each column. Only a row whose prediction is uncertain, such as one of a rare
level, has a loss that the expansion misjudges, and is kept as it is.
"""

from dataclasses import replace

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.lanes import LANES
from shrinkage._support.threads import check_cancelled
from shrinkage.families.base import Information
from shrinkage.inference.discovery.columns import Columns
from shrinkage.inference.discovery.likelihoods import Likelihood
from shrinkage.inference.discovery.moves import SQUARED
from shrinkage.matrices import Dense

# Fewer rows are sampled quickly as they are.
_LEAST_ROWS = 3000
# The variance of a typical row's linear predictor may be this at most, in units of one row's noise. A row is kept if
# its own is that much above twice the typical one.
_MOST_VARIANCE = 0.01
_MOST_STEPS, _LARGEST_STEP = 30, 3.0
# Vectors over the rows that are held in float64 at once.
_BATCH = 16


class Condensed(Likelihood):
    """Made-up rows with normal noise of variance 1, and then the `kept` rows of another likelihood."""

    def __init__(self, whole: Likelihood, made_up: Array, kept: Array) -> None:
        self.whole, self.kept, self.n_made_up = whole, kept, len(made_up)
        self.loss, self.error, self.unit = whole.loss, whole.error, whole.unit
        self.y, self.start = np.append(made_up, whole.y[kept]), np.append(0 * made_up, whole.start[kept])

    def draw_weights(self, eta: Array, effects: Array, multiple: float, random: np.random.Generator) -> Array:
        """The noise and the baseline hazard are known so well from the other rows that they are not drawn."""
        own = self.whole.weights_of(self.kept, eta[self.n_made_up :], random)
        return np.append(np.ones(self.n_made_up), own)


def condensed(columns: Columns, likelihood: Likelihood) -> tuple[Columns, Likelihood] | None:
    """What to sample in place of all rows, or None if they are too few for the expansion to hold."""
    count, rows = len(columns.x), len(likelihood.y)
    error = likelihood.error  # before a number's noise is fitted, so in units of that noise
    typical = count * error**2
    if rows < _LEAST_ROWS or typical > _MOST_VARIANCE:
        return None
    vectors, coefs, eta = columns.x[:, :rows], np.zeros(count), likelihood.start
    x = Dense(vectors.T)

    def gram(information: Information) -> Array:
        batches = (vectors[start : start + _BATCH] for start in range(0, count, _BATCH))
        return np.vstack([x.backward(information.times(own.astype(float))) for own in batches])

    for _ in range(_MOST_STEPS):
        check_cancelled()
        slopes, information, curvature = likelihood.expand(eta)
        # A prior with a standard deviation of 1 keeps the steps finite. It only sets the point of the expansion.
        hessian, gradient = gram(information), x.backward(slopes[None])[0]
        step = -np.linalg.solve(hessian + np.eye(count), gradient + coefs)
        if -step @ (gradient + coefs) < 1:  # within a standard error of the best fit
            break
        move = x.forward(step[None])[0]
        share = min(1.0, _LARGEST_STEP / np.abs(move).max()) if likelihood.loss != SQUARED else 1.0
        coefs, eta = coefs + share * step, eta + share * move
    else:
        return None

    root = np.linalg.inv(np.linalg.cholesky(hessian + np.eye(count))) * (error / likelihood.error)
    variances = sum(
        (x.forward(root[start : start + _BATCH]) ** 2).sum(axis=0) for start in range(0, count, _BATCH)
    )
    kept = np.flatnonzero(variances * likelihood.response.weights > _MOST_VARIANCE + 2 * typical)
    if 3 * len(kept) > rows:
        return None
    exact = vectors[:, kept].astype(float)
    hessian = (hessian if curvature is information else gram(curvature)) - exact * curvature.diagonal[
        kept
    ] @ exact.T
    gradient -= exact @ slopes[kept]

    # With R'R the Hessian and g the gradient, the expansion is half the squared length of R (b - coefs) + R'^-1 g.
    values, turns = np.linalg.eigh(hessian)
    roots = np.sqrt(np.where(values > 1e-10 * values[-1], values, 0.0))
    factor = (turns * roots).T.astype(np.float32)
    y = factor @ coefs - turns.T @ gradient / np.where(roots > 0, roots, np.inf)
    y = np.pad(y, (0, -count % LANES))
    places = np.append(np.arange(count), len(y) + np.arange(len(kept)))
    few = np.zeros((count, len(y) + len(kept) + -len(kept) % LANES), np.float32)
    shares = np.zeros_like(few[0])
    few[:, places] = np.hstack([factor.T, exact])
    shares[places] = np.append(np.full(count, likelihood.error**2), columns.shares[kept])
    return replace(columns, x=few, shares=shares), Condensed(likelihood, y, kept)
