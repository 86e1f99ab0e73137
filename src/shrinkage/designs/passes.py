"""The solver's passes over the data, each written once, for one block of rows of any storage."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from shrinkage._support.arrays import Array, to_host
from shrinkage._support.compiled.panels import from_panel, to_panel
from shrinkage.designs.base import Block, Pass, Sums
from shrinkage.families.base import Family, Response
from shrinkage.families.formulas import losses_and_totals
from shrinkage.matrices.base import Matrix


@dataclass(frozen=True, eq=False)
class Predictor:
    """Linear predictors `intercepts + (x - shift)[:, columns] @ slopes`, for several lambdas."""

    columns: Array | None  # None for all, in order
    slopes: Array  # (lambdas, outputs, columns)
    intercepts: Array  # (lambdas, outputs)
    nuisance: Array  # (lambdas,), or (lambdas, thresholds)
    shift: Array | None = None  # (all columns,): keeps a huge mean from cancelling
    members: Array | None = None  # (outputs, columns): the slopes that are in the working set, if not all

    def rows(self, rows: slice) -> "Predictor":
        """The predictors of some of the lambdas."""
        return replace(
            self, slopes=self.slopes[rows], intercepts=self.intercepts[rows], nuisance=self.nuisance[rows]
        )

    def own_columns(self, block: Block) -> Matrix:
        """The shifted `columns` of a block."""
        if self.columns is None:
            return block.x.shifted(self.shift)
        x = block.x.take_columns(self.columns) if block.narrow is None else block.narrow
        shift = None if self.shift is None else self.shift[self.columns]
        return x.shifted(shift if shift is not None and shift.any() else None)

    def widened(self, count: int) -> "Predictor":
        """The same predictors with a slope for each of all `count` columns."""
        slopes = np.zeros((*self.slopes.shape[:2], count))
        slopes[:, :, self.columns] = self.slopes
        return Predictor(None, slopes, self.intercepts, self.nuisance, self.shift)

    def eta(self, block: Block, x: Matrix | None = None) -> Array:
        """(lambdas, outputs, rows), with the offset. `x` is `own_columns`, if that is at hand."""
        x = self.own_columns(block) if x is None else x
        lambdas, outputs, count = self.slopes.shape
        eta = x.forward(self.slopes.reshape(lambdas * outputs, count)).reshape(lambdas, outputs, -1)
        eta += np.asarray(self.intercepts[:, :, None], like=eta)
        if block.response.offset is not None:
            eta += block.response.offset
        return eta


@dataclass(frozen=True, eq=False)
class PredictorPass(Pass):
    """A pass that evaluates a family at the linear predictors of several lambdas."""

    family: Family
    predictor: Predictor

    @property
    def n_lambdas(self) -> int:
        return len(self.predictor.slopes)

    @property
    def width(self) -> int:
        return self.n_lambdas * self.family.n_outputs

    def for_lambdas(self, lambdas: slice) -> Self:
        return replace(self, predictor=self.predictor.rows(lambdas))


@dataclass(frozen=True, eq=False)
class Gradient(PredictorPass):
    """The loss, the residuals' sum, their products with the predictor's columns (or all), and nuisance sums."""

    full: bool = False
    # A product with all columns can do without the shift, which is then taken off its result. That loses as
    # many digits as the shift is deviations from 0, and spares converting X.
    shifts_afterwards: bool = False

    @property
    def sweeps(self) -> bool:  # type: ignore[override]
        return self.family.takes_panels and self.predictor.shift is None

    def __call__(self, block: Block) -> Sums:
        predictor, columns, count = self.predictor, self.predictor.columns, block.x.shape[1]
        # Without a compact copy, multiplying by zeros is cheaper than collecting most of the columns.
        collects = columns is not None and block.narrow is None and not block.x.is_swept
        wide = collects and (self.full or 8 * predictor.slopes.shape[2] > count)
        predictor = predictor.widened(count) if wide else predictor
        x = predictor.own_columns(block)
        read, owed = x, None
        if self.full and predictor.columns is not None:
            read, owed = (
                (block.x, predictor.shift)
                if self.shifts_afterwards
                else (block.x.shifted(predictor.shift), None)
            )
        # A panel has room for 8 lambdas of each output.
        fills = self.n_lambdas > (1 if self.family.n_outputs == 1 else 2)
        if x.is_swept or (x.takes_panels and self.family.takes_panels and fills):
            loss, totals, products, nuisance = self._on_panels(predictor, x, read, block.response)
        else:
            with np.errstate(all="ignore"):  # a wild trial step gives a non-finite loss, which is rejected
                eta = predictor.eta(block, x)
                loss, residual, nuisance = self.family.evaluate(eta, block.response, predictor.nuisance)
                residual = residual.reshape(-1, residual.shape[-1])
                loss, totals, products = to_host(loss), to_host(residual.sum(axis=1)), read.backward(residual)
        if owed is not None:
            products -= totals[:, None] * owed
        return loss, totals, products[:, columns] if wide and not self.full else products, nuisance

    def _on_panels(self, predictor: Predictor, x: Any, read: Any, response: Response) -> Sums:
        family, (lambdas, outputs, count) = self.family, predictor.slopes.shape
        panel = to_panel(predictor.slopes.reshape(self.width, count), outputs)
        if x.is_swept and family.row_formula is not None:
            loss = family.row_formula.bound(predictor.intercepts, response, family.setting)
            products, sums = x.gradient(panel, outputs, predictor.members, loss, read if self.full else None)
            losses, totals, nuisance = *losses_and_totals(sums, lambdas, outputs), None
        else:
            panel = x.times(panel)
            losses, totals, nuisance = family.evaluate_panel(
                panel, predictor.intercepts, response, predictor.nuisance
            )
            products = read.transposed_times(panel)
        return losses, totals, from_panel(products, self.width, outputs), nuisance


@dataclass(frozen=True, eq=False)
class Loss(PredictorPass):
    """The loss alone."""

    sweeps = Gradient.sweeps

    def __call__(self, block: Block) -> Sums:
        family, predictor, x = self.family, self.predictor, self.predictor.own_columns(block)
        if not x.is_swept:
            return (to_host(family.evaluate(predictor.eta(block, x), block.response, predictor.nuisance)[0]),)
        panel = x.times(to_panel(predictor.slopes.reshape(self.width, x.shape[1]), family.n_outputs))
        return family.evaluate_panel(panel, predictor.intercepts, block.response, predictor.nuisance)[:1]


@dataclass(frozen=True, eq=False)
class CoarseGradient(PredictorPass):
    """A full `Gradient` whose products with other columns than the predictor's are made in few bits.

    It reads all rows at once, and its last result is the residuals.
    """

    threads: int = 1

    coarse = True

    @np.errstate(all="ignore")
    def __call__(self, block: Block) -> Sums:
        predictor, response, x = self.predictor, block.response, self.predictor.own_columns(block)
        assert block.coarse is not None
        loss, residual, nuisance = self.family.evaluate(predictor.eta(block, x), response, predictor.nuisance)
        residual = residual.reshape(-1, residual.shape[-1])
        totals, products = (
            residual.sum(axis=1),
            block.coarse.backward(residual, self.threads, predictor.shift),
        )
        products[:, predictor.columns] = x.backward(residual)
        return loss, totals, products, nuisance, residual


@dataclass(frozen=True, eq=False)
class _Curvature(PredictorPass):
    """A second derivative at one lambda, of which `order` rows are wanted."""

    order: int
    dtype: Any

    @property
    def width(self) -> int:
        return self.order // 16 + 1

    @property
    def least_rows(self) -> int:
        return 3 * self.order

    def size(self, columns: int) -> int:
        return self.order * max(self.order, self.predictor.slopes.shape[2])


@dataclass(frozen=True, eq=False)
class WeightedGram(_Curvature):
    """The curvature's sum, its products with the columns, and the last `order` rows of their weighted Gram.

    For a quadratic loss the products are left out, since the columns' moments give them.
    """

    output: int = 0

    def __call__(self, block: Block) -> Sums:
        family, predictor, response = self.family, self.predictor, block.response
        x, weights = predictor.own_columns(block), response.weights
        if not family.quadratic:
            weights = family.curvature(predictor.eta(block, x)[0], response, predictor.nuisance[0])[
                self.output
            ]
        equal = family.quadratic and not response.weighted
        gram = x.gram(None if equal else weights, x.shape[1] - self.order, self.dtype)
        return float(weights.sum()), None if family.quadratic else x.backward(weights[None])[0], gram


@dataclass(frozen=True, eq=False)
class CoupledHessian(_Curvature):
    """A family's own Hessian for the vectors `(columns - centers) * scales` and a last one of ones.

    Coordinate i is vector `places[i]` in output `outputs[i]`.
    """

    centers: Array
    scales: Array
    places: Array
    outputs: Array
    precise: bool

    def __call__(self, block: Block) -> Sums:
        x = self.predictor.own_columns(block)
        eta = self.predictor.eta(block, x)[0]
        if not self.precise and (bound := self.family.hessian_bound(eta, block.response)) is not None:
            means = x.backward(bound[1])
            hessian = (x.gram(bound[0], 0, self.dtype) - means.T @ means) * self.scales * self.scales[:, None]
            return (hessian[np.ix_(self.places, self.places)],)
        if x.most_vectors is not None:
            return (self._by_products(x, eta, block, x.most_vectors),)
        vectors = np.empty((x.shape[1] + 1, x.shape[0]), dtype=self.dtype, order="F", like=eta)
        centers, scales = np.asarray(self.centers, like=eta), np.asarray(self.scales, like=eta)
        cells = x.to_array()
        np.subtract(cells, centers.astype(cells.dtype), out=vectors[:-1].T, casting="same_kind")
        vectors[:-1] *= scales[:, None].astype(self.dtype)
        vectors[-1] = 1
        hessian = self.family.hessian(eta, block.response, vectors, self.places, self.outputs)
        return (to_host(hessian),)

    def _by_products(self, x: Matrix, eta: Array, block: Block, step: int) -> Array:
        """For one output and no intercept, where the vectors cannot all be held: `step` of them at a time."""
        information, rows = self.family.information(eta, block.response, self.predictor.nuisance[0]), []
        for start in range(0, x.shape[1], step):
            slopes = np.diag(self.scales)[start : start + step]
            images = information.times(x.forward(slopes) - (slopes @ self.centers)[:, None])
            rows.append((x.backward(images) - images.sum(axis=1)[:, None] * self.centers) * self.scales)
        hessian = np.concatenate(rows)
        return ((hessian + hessian.T) / 2)[np.ix_(self.places, self.places)]


@dataclass(frozen=True, eq=False)
class Coupling(PredictorPass):
    """The second derivatives at one lambda in each threshold and: each column, a constant, each threshold."""

    @property
    def width(self) -> int:
        return self.predictor.nuisance.shape[1]

    def __call__(self, block: Block) -> Sums:
        predictor = self.predictor
        x = predictor.own_columns(block)
        cross, own = self.family.coupling(predictor.eta(block, x)[0], block.response, predictor.nuisance[0])
        return x.backward(cross), to_host(cross.sum(axis=1)), own


class Observed(Pass):
    """The weighted sum of y times each column, and of y."""

    uses_loss = False

    def __call__(self, block: Block) -> Sums:
        weighted = block.response.y * block.response.weights
        return block.x.backward(weighted)[0], float(weighted.sum())


@dataclass(frozen=True, eq=False)
class SaturatedLoss(Pass):
    """The loss of a perfect fit."""

    family: Family

    def __call__(self, block: Block) -> Sums:
        return (float(self.family.saturated_loss(block.response)),)
