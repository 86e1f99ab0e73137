"""A fit's loss to second order, as a geometry on vectors over the rows."""

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.lazy import lazy
from shrinkage.families.base import Information
from shrinkage.inference.debiasing.fixed_effects import FixedEffects
from shrinkage.models.leverage import inverse_root
from shrinkage.models.path import Path


class Linearization:
    """With M the information in the linear predictor, the inner product of two vectors u and v is u'Mv.

    Attributes
    ----------
    columns : ndarray
        The columns of X that can be fitted. All else is indexed by position among these.
    vectors, duals : ndarray of shape (columns, rows)
        Each column, free of the `levels` and divided by its `lengths`; and M times that.
    coefs : ndarray
        The fit's coefficients of `vectors`.
    support : ndarray
        The columns that the fit uses; all of them if it is unpenalised, which `everything` says.
    residuals : ndarray
        Minus the derivative of the weighted loss in each row's linear predictor.
    coupled : bool
        Whether M ties the rows together, through the baseline hazard or thresholds that replace an intercept.
    levels : list of ndarray
        The codes of what is fitted beside the columns: the fixed `effects`, the strata, or the intercept.
    """

    def __init__(self, path: Path, everything: bool = False, effects: FixedEffects | None = None) -> None:
        problem = path.require_problem("De-biasing")
        design, self.family = problem.design.loaded("De-biasing"), path.family
        self.rows, terms = np.flatnonzero(design.response.weights), problem.solver.terms
        varies = terms.movable[:-1] | (problem.moments.deviations[: design.n_columns] > 0)
        self.columns = np.flatnonzero(varies & (problem.penalty.column_factors(problem.columns) < np.inf))
        self.response = design.response.take(self.rows)
        eta = path.predictor().eta(design.whole())[:, :, self.rows]
        self.residuals = -self.family.evaluate(eta, self.response, path.nuisance)[1][0, 0]
        if self.family.rowwise and not self.family.is_likelihood:  # no model says what curvature to expect
            self.matrix = Information(self.family.curvature(eta[0], self.response, path.nuisance[0])[0])
        else:
            self.matrix = self.family.information(eta[0], self.response, path.nuisance[0])
        self.information, self.coupled = self.matrix.diagonal, not self.family.has_intercept
        self.levels = [np.zeros(len(self.rows), np.intp)] if problem.intercept or self.coupled else []
        if effects is not None:
            self.levels = effects.codes
        elif self.family.is_survival:
            self.levels = [np.unique(self.response.y[3], return_inverse=True)[1]]
        self.n_levels = int(problem.intercept) if effects is None else effects.rank

        x = design.x.take_columns(self.columns).to_array()
        x = x if len(x) == len(self.rows) else x[self.rows]
        self.vectors = np.subtract(x.T, problem.scaling.centers[self.columns, None], order="C")
        del x
        if self.coupled and self.levels[0].any():
            self.vectors = FixedEffects(self.levels).without(self.vectors, self.information)
        elif self.levels:
            self.vectors -= (self.vectors @ self.information / self.information.sum())[:, None]
        self.duals = self.matrix.times(self.vectors)
        squares = np.einsum("ji,ji->j", self.vectors, self.duals)
        # A column that is constant within every risk set carries no information.
        informative = squares > 1e-12 * np.einsum("ji,ji,i->j", self.vectors, self.vectors, self.information)
        self.lengths = np.sqrt(np.where(informative, squares, 1.0))
        for values in (self.vectors, self.duals):
            values *= (informative / self.lengths)[:, None]
        self.coefs = path.coefs[0, self.columns] * self.lengths
        self.support = np.flatnonzero((self.coefs != 0) | everything | terms.smooth[self.columns])

    @lazy
    def basis(self) -> Array:
        """Vectors that span the support, orthonormal with the diagonal of M as weights."""
        vectors = self.vectors[self.support]
        return inverse_root((vectors * self.information) @ vectors.T).T @ vectors

    @property
    def pearson(self) -> float:
        """The sum of squared Pearson residuals; NaN unless each row has a variance under the model."""
        if self.coupled or not self.family.is_likelihood:
            return np.nan
        return float((self.residuals**2 / np.maximum(self.information, 1e-300)).sum())
