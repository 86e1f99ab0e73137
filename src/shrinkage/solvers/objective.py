"""The smooth part of the objective, in the solver's coordinates (see `penalties.terms`)."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from shrinkage._support.arrays import Array, plain
from shrinkage._support.memory import require_memory
from shrinkage.designs import passes
from shrinkage.designs.base import Design
from shrinkage.designs.moments import Moments
from shrinkage.families.base import Family
from shrinkage.solvers.growing import grown, whole_rows
from shrinkage.solvers.scaling import Scaling, raw_coefficients, standard_gradients, standard_hessian
from shrinkage.solvers.thresholds import Thresholds

# Multiplications for a path's largest Hessian above which all of them, which only precondition, are in float32.
# A quadratic's gives its solution outright, so a small one is better left exact.
_SINGLE_PRECISION_WORK, _QUADRATIC_SINGLE_WORK = 5e6, 1e8
# Deviations from 0 up to which a column needs no shift in the check of all columns, which keeps 10 digits.
_UNSHIFTED_CHECK = 1e6
# The same for products in float32.
_NEAR_ZERO = 4
# Beyond this size, or its inverse, residuals are too near the ends of float32's range.
_SINGLE_RANGE = 1e12
# The share of the coordinates beyond which a whole check in float64 is faster than collecting their columns.
_MOST_DOUBTFUL = 0.1
_NONE = np.empty(0, dtype=np.intp)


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
        self.coordinates = _NONE
        self.members: Array | None = None
        self._found: dict[str, Any] = {}  # once, for all restrictions
        self.rough: RoughObjective | None = None
        self.target_means, self.target_deviations = (
            moments.means[self.n_columns :],
            moments.deviations[self.n_columns :],
        )
        # The sizes of the numbers that are added up in a gradient and in the loss, for judging rounding error.
        self.residual_size = family.residual_size(self.target_means, self.target_deviations)
        self.loss_size = family.loss_size(self.target_means, self.target_deviations)

    @property
    def hessian_rows(self) -> int:
        """The order of `hessian`."""
        return len(self.coordinates) // (self.n_outputs if self.family.quadratic else 1)

    @property
    def rounds_hessian(self) -> bool:
        """Whether a `hessian` that need not be precise is in float32. One precision serves the whole path."""
        least = _QUADRATIC_SINGLE_WORK if self.family.quadratic else _SINGLE_PRECISION_WORK
        rows = self.moments.count
        largest = min(self.n_columns, rows) * (1 if self.family.quadratic else self.n_outputs)
        return rows * largest**2 > least and not self.design.sparse and self.fits_single

    @property
    def fits_single(self) -> bool:
        """Whether the columns and the residuals are far from the ends of float32's range."""
        return self.scaling.fits_single and 1 / _SINGLE_RANGE < self.residual_size < _SINGLE_RANGE

    def rounding(self, values: Array) -> Array:
        """The rounding error to allow for in values of the objective."""
        return 1e-12 * (np.abs(values) + self.loss_size)

    def restrict(self, coordinates: Array, rounds: bool = False) -> Self:
        """The same objective in `coordinates`; all others are zero. If it `rounds`, it may have a `rough` twin."""
        view = object.__new__(type(self))
        view.__dict__.update(self.__dict__)
        view.coordinates = coordinates
        view._locate()
        view._narrow(rounds and self.family.takes_panels and self.scaling.fits_single)
        return view

    def _locate(self) -> None:
        """Find the distinct `columns` of X in the working set, and each coordinate's place among them."""
        if self.n_outputs == 1:
            columns, self.outputs = self.coordinates, np.zeros(len(self.coordinates), dtype=np.intp)
            self.columns, self.places = columns[columns < self.n_columns], np.arange(len(columns))
            if len(self.columns) < len(columns) and (intercept := columns.argmax()) < len(self.columns):
                self.places[intercept:] -= 1
                self.places[intercept] = len(self.columns)
        else:
            columns, self.outputs = np.divmod(self.coordinates, self.n_outputs)
            distinct, self.places = np.unique(columns, return_inverse=True)
            self.columns = distinct[distinct < self.n_columns]
            members = np.zeros((self.n_outputs, len(self.columns) + 1), dtype=bool)
            members[self.outputs, self.places] = True
            self.members = members[:, :-1]
        count = len(self.columns)
        self.everything = count == self.n_columns and bool((self.columns == np.arange(count)).all())
        self.inverse, self.own_centers = (
            self.scaling.inverse[self.columns],
            self.centers(self.shift, self.columns),
        )

    def _narrow(self, rounds: bool) -> None:
        self.design = self.design.narrowed(self.columns, rounds)
        self.rough = RoughObjective.of(self) if rounds else None

    def centers(self, shift: Array | None, columns: Array | slice) -> Array:
        """The centres of the shifted columns."""
        return (
            self.scaling.centers[columns] if shift is None else self.scaling.centers[columns] - shift[columns]
        )

    def predictor(self, coefs: Array, nuisance: Array, shift: Array | None) -> passes.Predictor:
        """The linear predictors of `coefs` in terms of the stored columns."""
        shape = len(coefs), self.n_outputs
        slopes, intercepts = np.zeros((*shape, len(self.columns))), np.zeros(shape)
        centers = self.own_centers if shift is self.shift else self.centers(shift, self.columns)
        raw_coefficients(plain(coefs), self.places, self.outputs, centers, self.inverse, slopes, intercepts)
        return passes.Predictor(
            None if self.everything else self.columns, slopes, intercepts, nuisance, shift, self.members
        )

    def evaluate(self, coefs: Array, nuisance: Array, full: bool = False) -> Evaluation:
        """Evaluate each row of `coefs`; the gradient covers the working set, or all coordinates if `full`."""
        predictor = self.predictor(coefs, nuisance, self.shift)
        task = passes.Gradient(self.family, predictor, full, self.scaling.farthest < _UNSHIFTED_CHECK)
        return self._standardized(*self.design.reduce(task), full=full)

    def evaluate_coarsely(
        self, coefs: Array, nuisance: Array, doubtful: Callable[[Array, Array], Array]
    ) -> Evaluation | None:
        """As `evaluate` in all coordinates, but in few bits outside the working set; None if that is no faster.

        `doubtful(gradients, errors)` is given a bound on each lambda's errors, and names the coordinates whose
        gradients must be in float64 too.
        """
        if not self.scaling.fits_single or (design := self.design.with_coarse()) is None:
            return None
        block, predictor = design.whole(), self.predictor(coefs, nuisance, self.shift)
        *sums, residual = design.reduce(passes.CoarseGradient(self.family, predictor, design.threads))
        if "error" not in self._found:
            self._found["error"] = self.coarse_errors(block.coarse).max()
        weights, found = block.response.weights, self._standardized(*sums, full=True)
        squares = (np.square(residual) @ (1 / np.where(weights > 0, weights, np.inf))).reshape(len(coefs), -1)
        errors = self._found["error"] * np.sqrt(squares.max(axis=1) / self.moments.weight)
        if not np.isfinite(errors).all():
            return None
        if not len(coordinates := doubtful(found.gradients, errors)):
            return found
        if len(coordinates) > _MOST_DOUBTFUL * self.size:
            return None
        near = self.restrict(coordinates)
        x = near.predictor(np.zeros((1, len(coordinates))), nuisance, self.shift).own_columns(
            near.design.whole()
        )
        exact = near._standardized(sums[0], sums[1], x.backward(residual), sums[3], full=False)
        found.gradients[:, coordinates] = exact.gradients
        return found

    def coarse_errors(self, coarse: Any) -> Array:
        """The most that `coarse` changes each column's gradient, for residuals whose root mean square is 1."""
        means, share = (
            self.moments.means[: self.n_columns],
            self.design.response.weights.max() / self.moments.weight,
        )
        return coarse.errors(means, self.scaling.deviations, share) * self.scaling.inverse

    def _standardized(
        self, losses: Array, totals: Array, products: Array, nuisance_sums: Any, *, full: bool
    ) -> Evaluation:
        count, weight = len(losses), self.moments.weight
        gradients = np.empty((count, self.size if full else len(self.coordinates)))
        if full:
            layout = _NONE, _NONE, self.centers(self.shift, slice(None)), self.scaling.inverse
        else:
            layout = self.places, self.outputs, self.own_centers, self.inverse
        standard_gradients(plain(products), totals, *layout, weight, self.intercept, gradients)
        if self.family.has_thresholds:
            nuisance_sums = nuisance_sums / weight
        return Evaluation(losses / weight, gradients, nuisance_sums)

    def thresholds(self, coefs: Array, nuisance: Any) -> Thresholds | None:
        """The model of the family's thresholds at one point, if it has any."""
        if not self.family.has_thresholds:
            return None
        task = passes.Coupling(self.family, self.predictor(coefs[None], nuisance[None], self.shift))
        products, totals, own = self.design.reduce(task)
        cross, weight = np.empty((len(own), len(self.coordinates))), self.moments.weight
        layout = self.places, self.outputs, self.own_centers, self.inverse
        standard_gradients(plain(products), totals, *layout, weight, False, cross)
        return Thresholds(cross, own / weight)

    def hessian(
        self, coefs: Array, nuisance: Any, precise: bool = True, known: Array | None = None,
        thresholds: Thresholds | None = None,
    ) -> Array:  # fmt: skip
        """The Hessian in the working set at one point, while any `thresholds` follow the coefficients.

        For several Gaussian responses it is the one matrix that they share, with a row for each column of
        the working set. `known` is a leading block of it that need not be computed again.
        """
        count = self.hessian_rows
        require_memory(
            3 * count**2, f"The Hessian of {count} coefficients", "Use larger lambdas or fewer columns."
        )
        single = self.rounds_hessian and not precise
        dtype = np.float32 if single else np.float64
        if single and self.rough is not None:
            return self.rough.hessian(coefs, nuisance, precise, known, thresholds)
        shift = self._hessian_shift()
        predictor = self.predictor(coefs[None], np.array([nuisance]), shift)
        centers = self.centers(shift, self.columns)
        if self.family.coupled:
            vectors = centers, self.inverse, self.places, self.outputs
            task = passes.CoupledHessian(self.family, predictor, count, dtype, *vectors, precise)
            hessian = self.design.reduce(task)[0].astype(dtype, copy=False)
            hessian /= self.moments.weight
        elif self.family.quadratic or self.n_outputs == 1:
            hessian = self._weighted_gram(predictor, centers, dtype, self.places[:: self.n_outputs], known)
        else:
            hessian = np.zeros((count, count))
            for output in np.unique(self.outputs):
                own = np.flatnonzero(self.outputs == output)
                block = self._weighted_gram(predictor, centers, dtype, self.places[own], None, output)
                hessian[np.ix_(own, own)] = block
        if single:  # rounding must not make it indefinite
            new = np.arange(0 if known is None else len(known), count)
            hessian[new, new] *= 1 + 4e-6
        thresholds = thresholds or self.thresholds(coefs, nuisance)
        return hessian if thresholds is None else thresholds.reduced_hessian(hessian)

    def _hessian_shift(self) -> Array | None:
        return self.scaling.shift(_NEAR_ZERO)

    def _weighted_gram(
        self, predictor: passes.Predictor, centers: Array, dtype: type, places: Array, known: Array | None,
        output: int = 0,
    ) -> Array:  # fmt: skip
        count = len(self.columns)
        old = 0 if known is None or self.n_outputs > 1 else len(known)
        first = int((places[:old] < count).sum())
        total, along, gram = self.design.reduce(
            passes.WeightedGram(self.family, predictor, count - first, dtype, output)
        )
        if along is None:
            shift = 0 if predictor.shift is None else predictor.shift[self.columns]
            along = (self.moments.shift[self.columns] - shift) * total + self.moments.sums[self.columns]
        size = len(places)
        hessian = grown(known, size, dtype) if known is not None and old else np.empty((size, size), dtype)
        sums = plain(gram), plain(along), total
        layout = plain(places), centers, self.inverse
        standard_hessian(*sums, *layout, self.moments.weight, whole_rows(hessian)[old:])
        hessian[:old, old:] = hessian[old:, :old].T
        return hessian

    def observed(self) -> tuple[Array, float]:
        """The mean of y times each column, and of y."""
        if "observed" not in self._found:
            sums = self.design.reduce(passes.Observed())
            self._found["observed"] = tuple(own / self.moments.weight for own in sums)
        return self._found["observed"]

    def saturated_loss(self) -> float:
        """The mean loss of a perfect fit."""
        if self.family.quadratic:
            return 0.0
        return self.design.reduce(passes.SaturatedLoss(self.family))[0] / self.moments.weight


class RoughObjective(Objective):
    """A working set's objective in float32. It brings the iterates near the optimum, and certifies nothing."""

    @classmethod
    def of(cls, exact: Objective) -> "RoughObjective | None":
        """The twin of a restricted objective, if it is the faster and its columns are centred well enough."""
        usable = len(exact.columns) and exact.fits_single
        found = exact.design.rounded(exact.n_outputs) if usable else None
        if found is None:
            return None
        twin, (design, shift) = object.__new__(cls), found
        centers = exact.scaling.centers[exact.columns]
        centers -= shift[exact.columns] if design.whole().narrow is None else shift
        twin.__dict__.update(vars(exact), design=design, own_centers=centers, shift=None, rough=None)
        return twin if np.abs(centers * exact.inverse).max() <= _NEAR_ZERO else None

    def centers(self, shift: Array | None, columns: Array | slice) -> Array:
        return self.own_centers

    def rounding(self, values: Array) -> Array:
        return 2e-6 * (np.abs(values) + self.loss_size)

    def _hessian_shift(self) -> None:
        return None
