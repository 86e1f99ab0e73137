"""The smooth part of the objective, in the solver's coordinates (see `penalties.terms`).

Standardising is algebra on the coefficients and gradients: X itself is never rescaled.
"""

from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from shrinkage.arrays import Array
from shrinkage.designs import passes
from shrinkage.designs.base import Design
from shrinkage.designs.in_memory import LEAST_PARALLEL_WORK, MemoryDesign
from shrinkage.designs.moments import Moments
from shrinkage.families.base import Family
from shrinkage.memory import require_memory
from shrinkage.threads import parallel_map

# Multiplications above which a Hessian, which only preconditions, is formed in float32.
_SINGLE_PRECISION_WORK = 2e7


@dataclass(frozen=True, eq=False)
class Scaling:
    """The solver's column j is `(x_j - centers[j]) * inverse[j]`; `inverse` is 0 for a column left out."""

    centers: Array
    deviations: Array
    inverse: Array
    distances: Array  # |mean| / deviation

    @classmethod
    def of(cls, moments: Moments, columns: int, centered: bool) -> "Scaling":
        """Unit variance. A constant column is left out if `centered`, and otherwise kept as it is."""
        means, deviations = moments.means[:columns], moments.deviations[:columns]
        constant = deviations == 0
        deviations = np.where(constant, 1.0, deviations)
        inverse = np.where(constant & (centered | (means == 0)), 0.0, 1 / deviations)
        centers = means if centered else np.zeros(columns)
        return cls(centers, deviations, inverse, np.abs(centers) * inverse)

    def shift(self, limit: float) -> Array | None:
        """What to subtract from X before a product: the centres more than `limit` deviations from 0."""
        far = self.distances > limit
        return np.where(far, self.centers, 0.0) if far.any() else None


class Evaluation(NamedTuple):
    """The loss and its gradient for several lambdas."""

    losses: Array
    gradients: Array
    nuisance_sums: Array | None = None


class Objective:
    """The mean loss as a function of a working set of coordinates, computed by passes over a design."""

    def __init__(
        self, design: Design, family: Family, moments: Moments, scaling: Scaling, intercept: bool
    ) -> None:
        self.design, self.family, self.moments, self.scaling = design, family, moments, scaling
        self.intercept = intercept
        self.n_columns, self.n_outputs = design.n_columns, family.n_outputs
        self.size = (self.n_columns + 1) * self.n_outputs
        # Subtracting is free on small data, and there it buys the last digits.
        self.shift = scaling.shift(1e3 if design.n_rows * design.n_columns > 1e5 else 4)
        self.coordinates = np.empty(0, dtype=np.intp)
        self.target_means, self.target_deviations = (
            moments.means[self.n_columns :],
            moments.deviations[self.n_columns :],
        )
        # The sizes of the numbers that are added up in a gradient and in the loss, for judging rounding error.
        self.residual_size = family.residual_size(self.target_means, self.target_deviations)
        self.loss_size = family.loss_size(self.target_means, self.target_deviations)

    def restrict(self, coordinates: Array) -> Self:
        """The same objective in `coordinates`; all others are zero."""
        view = copy(self)
        view.coordinates = coordinates
        view._locate()
        return view

    def _locate(self) -> None:
        """Find the distinct `columns` of X in the working set, and each coordinate's place among them."""
        columns, self.outputs = np.divmod(self.coordinates, self.n_outputs)
        slopes = columns < self.n_columns
        if self.n_outputs == 1:
            self.columns = columns[slopes]
            self.places = np.where(slopes, np.cumsum(slopes) - 1, len(self.columns))
        else:
            distinct, self.places = np.unique(columns, return_inverse=True)
            self.columns = distinct[distinct < self.n_columns]
        self.inverse = self.scaling.inverse[self.columns]
        self.everything = len(self.columns) == self.n_columns and bool((np.diff(self.columns) > 0).all())
        self._narrow()

    def _narrow(self) -> None:
        self.design = self.design.narrowed(self.columns)

    def centers(self, shift: Array | None, columns: Array | slice) -> Array:
        """The centres of the shifted columns."""
        return self.scaling.centers[columns] - (0 if shift is None else shift[columns])

    def _spread(self, coefs: Array) -> Array:
        """Coefficients as (lambdas, outputs, columns + 1), the intercept last."""
        spread = np.zeros((len(coefs), self.n_outputs, len(self.columns) + 1))
        spread[:, self.outputs, self.places] = coefs
        return spread

    def predictor(self, coefs: Array, nuisance: Array, shift: Array | None) -> passes.Predictor:
        """The linear predictors of `coefs` in terms of the stored columns."""
        spread = self._spread(coefs)
        slopes = spread[:, :, :-1] * self.inverse
        intercepts = spread[:, :, -1] - slopes @ self.centers(shift, self.columns)
        return passes.Predictor(
            None if self.everything else self.columns, slopes, intercepts, nuisance, shift
        )

    def evaluate(self, coefs: Array, nuisance: Array, full: bool = False) -> Evaluation:
        """Evaluate each row of `coefs`; the gradient covers the working set, or all coordinates if `full`."""
        design = self.design
        if isinstance(design, MemoryDesign) and not design.divisible and design.threads > 1:
            # The rows cannot be shared out, so the lambdas are.
            work = len(coefs) * design.n_rows * (64 + (0 if design.sparse else len(self.columns)))
            count = int(min(design.threads, len(coefs), 1 + work // LEAST_PARALLEL_WORK))
            if count > 1:
                shares = list(zip(np.array_split(coefs, count), np.array_split(nuisance, count), strict=True))
                parts = parallel_map(lambda share: self._evaluate(share[0], share[1], full), shares, count)
                joined = [np.concatenate(part) for part in zip(*parts, strict=True) if part[0] is not None]
                return Evaluation(*joined)
        return self._evaluate(coefs, nuisance, full)

    def _evaluate(self, coefs: Array, nuisance: Array, full: bool) -> Evaluation:
        predictor = self.predictor(coefs, nuisance, self.shift)
        task = partial(passes.gradient_sums, family=self.family, predictor=predictor, full=full)
        count, weight = len(coefs), self.moments.weight
        losses, totals, products, nuisance_sums = self.design.reduce(task, count * self.n_outputs, full)
        columns = slice(None) if full else self.columns
        gradients = np.empty((len(totals), products.shape[1] + 1))
        slopes = gradients[:, :-1]
        with np.errstate(all="ignore"):
            np.multiply(totals[:, None], self.centers(self.shift, columns), out=slopes)
            np.subtract(products, slopes, out=slopes)
            slopes *= self.scaling.inverse[columns] / weight
            gradients[:, -1] = totals * (self.intercept / weight)
        gradients = gradients.reshape(count, self.n_outputs, -1)
        if full:
            return Evaluation(losses / weight, gradients.transpose(0, 2, 1).reshape(count, -1), nuisance_sums)
        flat = gradients.reshape(count, -1).take(self.outputs * gradients.shape[2] + self.places, axis=1)
        return Evaluation(losses / weight, flat, nuisance_sums)

    def hessian(
        self, coefs: Array, nuisance: float, precise: bool = True, known: Array | None = None
    ) -> Array:
        """The Hessian in the working set at one point.

        For several Gaussian responses it is the one matrix that they share, with a row for each column of
        the working set. `known` is a leading block of it that need not be computed again.
        """
        count = len(self.coordinates)
        require_memory(
            3 * count**2, f"The Hessian of {count} coefficients", "Use larger lambdas or fewer columns."
        )
        single = (
            not (precise or self.family.quadratic or self.design.sparse)
            and self.design.n_rows * count**2 > _SINGLE_PRECISION_WORK
            and np.abs(np.log10(self.scaling.deviations[self.columns])).max() < 8
        )
        dtype = np.float32 if single else np.float64
        shift = self.scaling.shift(4)
        predictor = self.predictor(coefs[None], np.array([nuisance]), shift)
        centers = self.centers(shift, self.columns)
        if self.family.coupled:
            task = partial(
                passes.coupled_hessian,
                family=self.family,
                predictor=predictor,
                center=centers,
                scale=self.inverse,
                layout=(self.places, self.outputs),
                dtype=dtype,
            )
            hessian = self.design.reduce(task, count // 16 + 1)[0] / self.moments.weight
        else:
            hessian = self._weighted_gram(predictor, centers, dtype, known)
        if single:  # rounding must not make it indefinite
            hessian.flat[:: count + 1] *= 1 + 4e-6
        return hessian

    def _weighted_gram(
        self, predictor: passes.Predictor, centers: Array, dtype: type, known: Array | None
    ) -> Array:
        places, count = self.places[:: self.n_outputs], len(self.columns)
        old = 0 if known is None or self.n_outputs > 1 else len(known)
        first = int((places[:old] < count).sum())
        task = partial(
            passes.curvature_sums, family=self.family, predictor=predictor, first=first, dtype=dtype
        )
        total, along, gram = self.design.reduce(task, (count - first) // 16 + 1)
        # Z'WZ = X'WX - a c' - c (a - t c)' for centres c, with a = X'w and t = sum w.
        centered = along - total * centers
        gram -= np.stack([along, centers], axis=1)[first:] @ np.stack([centers, centered])
        scale = self.inverse / self.moments.weight
        rows = np.empty((count - first + 1, count + 1))
        gram *= self.inverse[first:, None]
        np.multiply(gram, scale, out=rows[:-1, :-1])
        rows[-1, :-1], rows[-1, -1] = centered * scale, total / self.moments.weight
        rows[:, -1] = rows[-1, first:]
        if old or not np.array_equal(places, np.arange(count + 1)):
            rows = rows.take(places[old:] - first, axis=0).take(places, axis=1)
        if not old:
            return rows
        hessian = np.empty((len(places), len(places)))
        hessian[:old, :old], hessian[old:], hessian[:old, old:] = known, rows, rows[:, :old].T
        return hessian

    def saturated_loss(self) -> float:
        """The mean loss of a perfect fit."""
        if self.family.quadratic:
            return 0.0
        task = partial(passes.saturated_loss, family=self.family)
        return self.design.reduce(task)[0] / self.moments.weight


class GramObjective(Objective):
    """A Gaussian loss computed from the cross-products alone, with no further pass over the rows."""

    def __init__(
        self, design: Design, family: Family, moments: Moments, scaling: Scaling, intercept: bool
    ) -> None:
        super().__init__(design, family, moments, scaling, intercept)
        count = self.n_columns
        covariance = moments.covariance()
        # With an intercept the loss is expanded about the mean of y, so that a huge mean cannot cancel.
        self.origin = self.target_means * intercept
        if not intercept:
            covariance += np.outer(moments.means, moments.means)
        self.gram = np.zeros((count + 1, count + 1))
        np.multiply(covariance[:count, :count], scaling.inverse, out=self.gram[:count, :count])
        self.gram[:count] *= scaling.inverse[:, None]
        self.gram[count, count] = intercept
        self.linear = np.zeros((self.n_outputs, count + 1))
        self.linear[:, :count] = covariance[count:, :count] * scaling.inverse
        self.constant = 0.5 * covariance[count:, count:].trace()

    def _narrow(self) -> None:
        pass

    def evaluate(self, coefs: Array, nuisance: Array, full: bool = False) -> Evaluation:
        spread = self._spread(coefs)
        spread[:, :, -1] -= self.origin
        rows = slice(None) if self.everything else np.append(self.columns, self.n_columns)
        flat = spread.reshape(-1, spread.shape[2])
        gradients = (flat @ self.gram[rows]).reshape(len(coefs), self.n_outputs, -1) - self.linear
        losses = self.constant + 0.5 * np.einsum("lkj,lkj->l", spread, (gradients - self.linear)[:, :, rows])
        gradients = gradients.transpose(0, 2, 1).reshape(len(coefs), -1)
        return Evaluation(
            np.maximum(losses, 0), gradients if full else gradients.take(self.coordinates, axis=1)
        )

    def hessian(
        self, coefs: Array, nuisance: float, precise: bool = True, known: Array | None = None
    ) -> Array:
        rows = self.coordinates[:: self.n_outputs] // self.n_outputs
        if self.everything and np.array_equal(rows, np.arange(len(self.gram))):
            return self.gram
        return self.gram.take(rows, axis=0).take(rows, axis=1)

    def on_rows(self) -> Objective:
        """The same objective computed from the rows, which does not square the condition number."""
        return Objective(self.design, self.family, self.moments, self.scaling, self.intercept)
