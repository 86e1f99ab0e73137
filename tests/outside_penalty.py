"""A penalty that the package knows nothing of, and that is no weighted elastic net."""

from dataclasses import dataclass

import numpy as np

from shrinkage.penalties import Penalty
from shrinkage.penalties.terms import Terms


@dataclass(frozen=True, eq=False)
class BerhuTerms(Terms):
    """Each coordinate costs `lambda * l1 * (|b| + max(|b| - knee, 0)^2 / (2 knee))`."""

    knees: np.ndarray

    def sparse_value(self, coefs, lambdas):
        sizes = np.abs(coefs)
        return lambdas * ((sizes + np.maximum(sizes - self.knees, 0) ** 2 / (2 * self.knees)) @ self.l1)

    def thresholds(self, coefs, lambdas):  # the slope in |b|, from which `violation` follows
        return lambdas[:, None] * self.l1 * np.maximum(np.abs(coefs) / self.knees, 1)

    def proximal(self, values, lambdas):
        steps, sizes = lambdas[:, None] * self.l1, np.abs(values)
        sizes = np.minimum(np.maximum(sizes - steps, 0), sizes / (1 + steps / self.knees))
        return np.clip(np.sign(values) * sizes, self.lower, self.upper)

    def curvature(self, coefs, lambda_):  # for degrees of freedom
        return np.diag(lambda_ * self.l1 / self.knees * (np.abs(coefs) > self.knees))


@dataclass(frozen=True, eq=False, repr=False)
class Berhu(Penalty):
    """The reverse Huber penalty: a lasso on small coefficients, and ridge on those beyond `knee`."""

    knee: float = 0.2

    name = "berhu"

    def details(self):
        return [f"knee at {self.knee:g}"]

    def terms(self, columns):
        lasso = self.separable_terms(columns)  # with the factors and bounds
        return BerhuTerms(*lasso.arrays, self.knee / lasso.units)
