"""The solver's passes over the data, each written once, for one block of rows of any storage."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array, to_host
from shrinkage.designs import matrices
from shrinkage.designs.base import Block, Sums
from shrinkage.families.base import Family


@dataclass(frozen=True, eq=False)
class Predictor:
    """Linear predictors `intercepts + (x - shift)[:, columns] @ slopes`, for several lambdas."""

    columns: Array | None  # None for all, in order
    slopes: Array  # (lambdas, outputs, columns)
    intercepts: Array  # (lambdas, outputs)
    nuisance: Array  # (lambdas,)
    shift: Array | None = None  # (all columns,): keeps a huge mean from cancelling

    def rows(self, rows: slice) -> "Predictor":
        """The predictors of some of the lambdas."""
        return Predictor(
            self.columns, self.slopes[rows], self.intercepts[rows], self.nuisance[rows], self.shift
        )

    def own_columns(self, block: Block) -> Array:
        """The shifted `columns` of a block."""
        if self.columns is None:
            return matrices.shifted(block.x, self.shift)
        x = matrices.take_columns(block.x, self.columns) if block.narrow is None else block.narrow
        return matrices.shifted(x, None if self.shift is None else self.shift[self.columns])

    def widened(self, count: int) -> "Predictor":
        """The same predictors with a slope for each of all `count` columns."""
        slopes = np.zeros((*self.slopes.shape[:2], count))
        slopes[:, :, self.columns] = self.slopes
        return Predictor(None, slopes, self.intercepts, self.nuisance, self.shift)

    def eta(self, block: Block, x: Array | None = None) -> Array:
        """(lambdas, outputs, rows), with the offset. `x` is `own_columns`, if that is at hand."""
        x = self.own_columns(block) if x is None else x
        lambdas, outputs, count = self.slopes.shape
        eta = matrices.combine_columns(x, self.slopes.reshape(lambdas * outputs, count)).reshape(
            lambdas, outputs, -1
        )
        eta += np.asarray(self.intercepts[:, :, None], like=eta)
        if block.response.offset is not None:
            eta += block.response.offset
        return eta


def gradient_sums(block: Block, family: Family, predictor: Predictor, full: bool) -> Sums:
    """The loss, the residuals' sum, their products with the predictor's columns (or all), and nuisance sums."""
    columns = predictor.columns
    # Without a compact copy, multiplying by zeros is cheaper than collecting most of the columns.
    wide = columns is not None and block.narrow is None and (full or 8 * len(columns) > block.x.shape[1])
    predictor = predictor.widened(block.x.shape[1]) if wide else predictor
    x = predictor.own_columns(block)
    with np.errstate(all="ignore"):  # a wild trial step gives a non-finite loss, which is rejected
        loss, residual, nuisance = family.evaluate(
            predictor.eta(block, x), block.response, predictor.nuisance
        )
        residual = residual.reshape(-1, residual.shape[-1])
        if full and predictor.columns is not None:
            x = matrices.shifted(block.x, predictor.shift)
        products = to_host(matrices.combine_rows(x, residual))
        totals = to_host(residual.sum(axis=1))
    return to_host(loss), totals, products[:, columns] if wide and not full else products, nuisance


def curvature_sums(block: Block, family: Family, predictor: Predictor, first: int, dtype: Any) -> Sums:
    """The curvature's sum, its products with the columns, and rows `first` onwards of their weighted Gram."""
    x, response = predictor.own_columns(block), block.response
    if family.quadratic:
        weights = response.weights
    else:
        weights = family.curvature(predictor.eta(block, x)[0], response, predictor.nuisance[0])[0]
    gram = matrices.gram(x, None if family.quadratic and not response.weighted else weights, first, dtype)
    along = matrices.combine_rows(x, weights[None])[0]
    return float(weights.sum()), to_host(along), to_host(gram).astype(np.float64, copy=False)


def coupled_hessian(
    block: Block, family: Family, predictor: Predictor, center: Array, scale: Array, layout: Any, dtype: Any
) -> Sums:
    """A family's own Hessian for `(columns - center) * scale` and a column of ones."""
    x = predictor.own_columns(block)
    eta = predictor.eta(block, x)[0]
    x = matrices.as_dense(x)
    # Cox walks through the rows; the multinomial picks columns for each class.
    vectors = np.ones((x.shape[1] + 1, x.shape[0]), dtype=dtype, order="C" if family.rowwise else "F", like=x)
    np.multiply(
        x - np.asarray(center, like=x), np.asarray(scale, like=x), out=vectors[:-1].T, casting="same_kind"
    )
    return (to_host(family.hessian(eta, block.response, vectors, *layout)).astype(np.float64, copy=False),)


def saturated_loss(block: Block, family: Family) -> Sums:
    """The loss of a perfect fit."""
    return (float(family.saturated_loss(block.response)),)
