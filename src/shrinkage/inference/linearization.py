"""A fit's loss to second order, as a geometry on vectors over the rows."""

import numpy as np

from shrinkage.models.path import Path


class Linearization:
    """With M the information in the linear predictor, the inner product of two vectors u and v is u'Mv.

    Attributes
    ----------
    columns : ndarray
        The columns of X that can be fitted. All else is indexed by position among these.
    vectors, duals : ndarray of shape (columns, rows)
        Each column, orthogonal to the intercept and divided by its `lengths`; and M times that.
    coefs : ndarray
        The fit's coefficients of `vectors`.
    support : ndarray
        The columns that the fit uses; all of them if it is unpenalised, which `everything` says.
    residuals : ndarray
        Minus the derivative of the weighted loss in each row's linear predictor.
    """

    def __init__(self, path: Path, everything: bool = False) -> None:
        problem = path.require_problem("De-biasing")
        design, self.family = problem.design.loaded("De-biasing"), path.family
        self.rows = np.flatnonzero(design.response.weights)
        self.columns = np.flatnonzero(problem.solver.terms.movable[:-1])
        self.response, self.intercept = design.response.take(self.rows), problem.intercept
        eta = path.predictor().eta(design.whole())[:, :, self.rows]
        self.residuals = -self.family.evaluate(eta, self.response, path.nuisance)[1][0, 0]
        self.matrix = self.family.information(eta[0], self.response, path.nuisance[0])
        self.information = self.matrix.diagonal

        x = design.x.take_columns(self.columns).to_array()
        self.vectors = np.subtract(
            (x if len(x) == len(self.rows) else x[self.rows]).T,
            problem.scaling.centers[self.columns, None],
            order="C",
        )
        del x
        if self.intercept:
            self.vectors -= (self.vectors @ self.information / self.information.sum())[:, None]
        self.duals = self.matrix.times(self.vectors)
        squares = np.einsum("ji,ji->j", self.vectors, self.duals)
        # A column that is constant within every risk set carries no information.
        informative = squares > 1e-12 * np.einsum("ji,ji,i->j", self.vectors, self.vectors, self.information)
        self.lengths = np.sqrt(np.where(informative, squares, 1.0))
        for values in (self.vectors, self.duals):
            values *= (informative / self.lengths)[:, None]
        self.coefs = path.coefs[0, self.columns] * self.lengths
        self.support = np.flatnonzero(
            (self.coefs != 0) | everything | problem.solver.terms.smooth[self.columns]
        )

    @property
    def pearson(self) -> float:
        """The sum of squared Pearson residuals; NaN where rows are not independent terms of the loss."""
        if not self.family.rowwise:
            return np.nan
        return float((self.residuals**2 / np.maximum(self.information, 1e-300)).sum())
