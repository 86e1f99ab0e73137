"""The Gaussian loss of tall data, from one Gram matrix."""

from typing import Any

import numpy as np

from shrinkage._support.arrays import Array, plain
from shrinkage.designs.base import Design
from shrinkage.designs.moments import Moments
from shrinkage.families.base import Family
from shrinkage.matrices.base import Index
from shrinkage.solvers.objective import Evaluation, Objective
from shrinkage.solvers.scaling import Scaling, standard_hessian
from shrinkage.solvers.thresholds import Thresholds


class GramObjective(Objective):
    """A Gaussian loss computed from the cross-products alone, with no further pass over the rows."""

    def __init__(
        self, design: Design, family: Family, moments: Moments, scaling: Scaling, intercept: bool
    ) -> None:
        super().__init__(design, family, moments, scaling, intercept)
        count = self.n_columns
        # With an intercept the loss is expanded about the mean of y, so that a huge mean cannot cancel.
        self.origin = self.target_means * intercept
        centers = np.concatenate([scaling.centers, self.origin]) - moments.shift
        inverse = np.concatenate([scaling.inverse, np.ones(self.n_outputs)])
        # The rows and columns are those of X, the intercept, and then the responses.
        places = np.arange(len(inverse) + 1)
        places[count + 1 :], places[count] = places[count:-1], len(inverse)
        assert moments.products is not None
        sums = plain(moments.products), moments.sums, moments.weight
        self.gram, border = np.empty((count + 1, count + 1)), np.empty((self.n_outputs, len(places)))
        standard_hessian(*sums, places[: count + 1], centers, inverse, moments.weight, self.gram)
        standard_hessian(*sums, places, centers, inverse, moments.weight, border)
        self.gram[count, :count] = self.gram[:count, count] = border[:, count] = 0
        self.gram[count, count] = intercept
        self.linear, self.constant = border[:, : count + 1], 0.5 * border[:, count + 1 :].trace()

    def _narrow(self, rounds: bool) -> None:
        pass

    def evaluate(self, coefs: Array, nuisance: Array, full: bool = False) -> Evaluation:
        count, outputs = len(coefs), self.n_outputs
        if full and coefs.shape == (1, 1) and not len(self.columns) and coefs[0, 0] == self.origin[0]:
            return Evaluation(np.array([max(self.constant, 0.0)]), -self.linear)  # the usual null model
        if self.everything and outputs == 1 and self.coordinates[-1] == self.n_columns:
            spread = coefs.copy()
        else:
            spread = np.zeros((count, outputs, len(self.columns) + 1))
            spread[:, self.outputs, self.places] = coefs
        rows: Index = slice(None) if self.everything else np.concatenate([self.columns, [self.n_columns]])
        spread = spread.reshape(count, outputs, -1)
        spread[:, :, -1] -= self.origin
        gradients = (spread.reshape(count * outputs, -1) @ self.gram[rows]).reshape(count, outputs, -1)
        gradients -= self.linear
        losses = self.constant + 0.5 * np.vecdot(
            spread.reshape(count, -1), (gradients - self.linear)[:, :, rows].reshape(count, -1)
        )
        flat = gradients.transpose(0, 2, 1).reshape(count, -1)
        return Evaluation(np.maximum(losses, 0), flat if full else flat.take(self.coordinates, axis=1))

    def hessian(
        self, coefs: Array, nuisance: Any, precise: bool = True, known: Array | None = None,
        thresholds: Thresholds | None = None,
    ) -> Array:  # fmt: skip
        if self.everything and self.coordinates[-1] == self.size - 1:
            return self.gram
        rows = self.coordinates[:: self.n_outputs] // self.n_outputs
        return self.gram.take(rows, axis=0).take(rows, axis=1)

    def on_rows(self) -> Objective:
        """The same objective computed from the rows, which does not square the condition number."""
        return Objective(self.design, self.family, self.moments, self.scaling, self.intercept)
