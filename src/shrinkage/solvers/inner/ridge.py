"""The inner solver for a quadratic penalty: one decomposition serves every lambda."""

import numpy as np
import scipy.linalg

from shrinkage._support.arrays import Array
from shrinkage._support.compiled import cholesky
from shrinkage._support.lazy import lazy
from shrinkage.matrices.dense import Dense
from shrinkage.matrices.rounded import Rounded
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.inner import triangular
from shrinkage.solvers.inner.base import InnerSolver

# Eigenvalues below this share of the largest are rounding error.
_RANK_CUTOFF = 1e-14
# An eigendecomposition costs about as much as this many Cholesky factors. Up to so many columns it costs less than
# the loop over them.
_FEW, _FEW_COLUMNS = 30, 50
# Lambdas within the first ratio share a factor, and one that is at hand serves within the second ratio of its
# own. Their error then falls to a fifth or less in each iteration.
_SHARED, _REACH = 4.0, 2.1
_KEPT_NUMBERS, _MOST_ITERATIONS = 3e7, 25
# Where the columns' curvatures per unit of penalty differ by more, sums over columns lose the small ones.
UNEVEN = 1e6
# A ridge below this share of a column's curvature cannot keep rounding error out of the null space.
_WEAK = 1e-9
# A larger ridge is too near the end of float32's range.
_LARGEST_SINGLE = 1e20


def eigen(matrix: Array) -> tuple[Array, Array]:
    """Eigenvalues and eigenvectors, with 0 for the eigenvalues that are rounding error."""
    values, vectors = np.linalg.eigh(matrix)
    return _without_rounding(values), vectors


def _without_rounding(values: Array) -> Array:
    return np.where(values > _RANK_CUTOFF * np.sqrt(len(values)) * values.max(initial=0), values, 0.0)


def _reciprocal(values: Array) -> Array:
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)


def _graded_eigen(matrix: Array, sizes: Array) -> tuple[Array, Array]:
    """The positive eigenvalues of A, whose diagonal is of the order of `sizes`, and V with V'AV diagonal.

    With A = D R R' D and D^2 = diag(sizes), they are the squared singular values of D R. Jacobi's method
    finds each of those to full relative accuracy, however uneven D is (Drmač and Veselić 2008).
    """
    scales = np.sqrt(sizes)[:, None]
    values, vectors = eigen(matrix / scales / scales.T)
    roots, vectors = np.sqrt(values[values > 0]), vectors[:, values > 0]
    if not len(roots):
        return roots, vectors
    # The options ask for pivoting of rows and columns, and for the right singular vectors alone.
    singular, _, right, work, *_ = scipy.linalg.lapack.dgejsv(scales * vectors * roots, joba=2, jobu=3)
    singular *= work[0] / work[1]
    return singular**2, (vectors / roots / scales) @ (right * singular)


def _conjugate_gradients(factor: Array, excess: Array, targets: Array, tolerances: Array) -> Array:
    """For each row, the x with `(M + diag(excess)) x = target`, given the Cholesky `factor` of M.

    M is the preconditioner, so M times each direction follows from the residuals, with no product.
    """
    sizes = np.abs(targets).max(axis=1, keepdims=True) + 1e-300
    residuals, previous = targets / sizes, np.inf
    solutions, directions, images = np.zeros((3, *targets.shape))
    for _ in range(_MOST_ITERATIONS):
        solved = triangular.solve(factor, residuals)
        present = np.vecdot(residuals, solved)[:, None] + 1e-300
        directions, images = solved + present / previous * directions, residuals + present / previous * images
        whole, previous = images + excess * directions, present
        lengths = present / (np.vecdot(directions, whole)[:, None] + 1e-300)
        solutions += lengths * directions
        residuals = residuals - lengths * whole
        if (np.abs(residuals * sizes).max(axis=1) <= tolerances).all():
            break
    return solutions * sizes


class RidgeSolver(InnerSolver):
    """Solves `(H + lambda diag(l2)) step = -slope`; at lambda 0, for the solution of least norm.

    Several Gaussian responses share H, and are right-hand sides of the same system.
    """

    exact = True

    def __init__(self, hessian: Array, terms: Terms) -> None:
        self.given = hessian
        self.outputs = len(terms.l2) // len(hessian) if len(hessian) else 1
        self.l2 = terms.l2[:: self.outputs]
        self.metric = terms.metric[:: self.outputs]
        self.penalized, self.diagonal = self.l2 > 0, hessian.diagonal().astype(float)
        self.factors: dict[float, Array] = {}
        self.spectra: dict[int, tuple[Array, Array]] = {}
        # The lambda at which each penalised column's ridge equals its curvature.
        self.sizes = np.maximum(self.diagonal[self.penalized], 1e-30) / self.l2[self.penalized]
        self.even = self.sizes.max(initial=0) < UNEVEN * self.sizes.min(initial=np.inf)

    @lazy
    def hessian(self) -> Array:
        """H in float64. The Cholesky factors make do with the precision in which it was `given`."""
        return self.given.astype(float, copy=False)

    def solve(
        self, terms: Terms, coefs: Array, gradients: Array, lambdas: Array, tolerances: Array, chain: bool
    ) -> None:
        if not coefs.size:
            return

        # One row per lambda and output.
        def rows(flat: Array) -> Array:
            return flat.reshape(len(flat), -1, self.outputs).transpose(0, 2, 1).reshape(-1, len(self.l2))

        def flat(rows: Array) -> Array:
            return rows.reshape(len(coefs), self.outputs, -1).transpose(0, 2, 1).reshape(coefs.shape)

        starts, strengths = rows(coefs), np.repeat(lambdas, self.outputs)[:, None]
        slopes = rows(gradients) + strengths * self.l2 * starts
        if not len(self.sizes) or not lambdas.any():
            steps = self._least_norm(starts, slopes)
        else:
            if (len(lambdas) > _FEW or len(self.l2) <= _FEW_COLUMNS) and self.even:
                steps = self._by_spectrum(slopes, strengths)
            else:  # a Cholesky factor is as accurate in any units
                steps = self._by_cholesky(slopes, strengths[:, 0], np.repeat(tolerances, self.outputs))
            if lambdas.min() < _WEAK * self.sizes.max():
                weak = lambdas.min() * self.l2 <= _WEAK * self.diagonal
                both = np.array([steps, steps])
                both[1][:, weak] -= self._excess(starts + steps, weak, self.l2)
                # Where a loss is linear its gradient has a true part in the null space, which must be kept.
                before, after = np.abs(slopes + both @ self.hessian + strengths * self.l2 * both).max(axis=2)
                harmless = after <= np.maximum(10 * before, np.repeat(tolerances, self.outputs))
                steps[harmless] = both[1, harmless]
        coefs += flat(steps)
        gradients += flat((Dense if self.given.dtype == float else Rounded)(self.given).forward(steps))

    def _eliminate(self) -> tuple[Array, Array, Array]:
        """For the unpenalised U and the rest P: H_UU^+, H_UU^+ H_UP, and the Schur complement relative to l2."""
        kept, free = np.flatnonzero(self.penalized), np.flatnonzero(~self.penalized)
        values, vectors = eigen(self.hessian[np.ix_(free, free)])
        inverse = (vectors * _reciprocal(values)) @ vectors.T
        across = self.hessian[np.ix_(free, kept)]
        regression = inverse @ across
        root = self.l2[kept] ** -0.5
        reduced = self.hessian.take(kept, axis=0).take(kept, axis=1) - across.T @ regression
        return inverse, regression, reduced * root * root[:, None]

    def eigenvalues(self) -> Array:
        """The lambdas at which each principal component is halved; 0 for the undetermined ones."""
        reduced = self._eliminate()[2]
        values = _without_rounding(np.linalg.eigvalsh(reduced))
        return values if self._resolves(values) else _graded_eigen(reduced, self.sizes)[0]

    def _resolves(self, values: Array) -> bool:
        """Whether eigenvalues with an error relative to the largest are good enough."""
        return self.even or values.min() > 1e-9 * values.max()

    @lazy
    def spectrum(self) -> tuple[Array, Array, Array, Array]:
        """The elimination of the unpenalised coordinates, and the eigenpairs of what remains.

        Unless the columns are `even`, the vectors serve for fitted values but not for coefficients.
        """
        inverse, regression, reduced = self._eliminate()
        values, vectors = eigen(reduced)
        if not self._resolves(values):
            values, vectors = _graded_eigen(reduced, self.sizes)
        return inverse, regression, values, vectors * self.l2[self.penalized, None] ** -0.5

    def _by_spectrum(self, slopes: Array, strengths: Array) -> Array:
        inverse, regression, values, vectors = self.spectrum
        free = slopes[:, ~self.penalized]
        divisors = np.maximum(values + strengths, _RANK_CUTOFF * values.max())
        kept = -(((slopes[:, self.penalized] - free @ regression) @ vectors) / divisors) @ vectors.T
        steps = np.empty_like(slopes)
        steps[:, self.penalized], steps[:, ~self.penalized] = kept, -(free @ inverse) - kept @ regression.T
        return steps

    def _by_cholesky(self, slopes: Array, strengths: Array, tolerances: Array) -> Array:
        """Neighbouring lambdas share a factor, and iterate away the difference in their ridges."""
        steps, waiting = np.zeros_like(slopes), np.ones(len(slopes), dtype=bool)
        while waiting.any():
            top = strengths[waiting].max()
            rows = np.flatnonzero(waiting & (strengths * _SHARED >= top))
            low = strengths[rows].min()
            near = (known for known in self.factors if top <= _REACH * known and known <= _REACH * low)
            shared = next(near, np.sqrt(top) * np.sqrt(low))
            waiting[rows] = False
            excess = (strengths[rows, None] - shared) * self.l2
            steps[rows] = _conjugate_gradients(self.factor(shared).T, excess, -slopes[rows], tolerances[rows])
        return steps

    def factor(self, lambda_: float) -> Array:
        """An array whose lower triangle is the Cholesky factor of `H + lambda diag(l2)`."""
        if (known := self.factors.get(lambda_)) is not None:
            return known
        if len(self.factors) * self.given.size > _KEPT_NUMBERS:
            self.factors.clear()
        diagonal, ridge = np.abs(self.diagonal), lambda_ * self.l2
        for floor in 10.0 ** np.arange(-13, 3, 2):
            matrix = (self.given if ridge.max(initial=0) < _LARGEST_SINGLE else self.hessian).copy()
            matrix.flat[:: len(matrix) + 1] += ridge + floor * (diagonal + 1e-3 * diagonal.mean())
            if cholesky.factorize(matrix):
                break
        self.factors[lambda_] = matrix.T
        return matrix.T

    @lazy
    def _units(self) -> Array:
        """Scales that give H a unit diagonal, so that a small column is not taken for a null direction."""
        return np.sqrt(np.where(self.diagonal > 0, self.diagonal, 1.0))

    def _block_spectrum(self, among: Array) -> tuple[Array, Array]:
        """The eigenpairs of H in some coordinates, in `_units`. The sets are nested, so their size names them."""
        if (count := int(among.sum())) not in self.spectra:
            units = self._units[among]
            self.spectra[count] = eigen(self.hessian[np.ix_(among, among)] / units / units[:, None])
        return self.spectra[count]

    @lazy
    def _full_rank_factor(self) -> Array | None:
        factor, failed = scipy.linalg.lapack.dpotrf(self.hessian.T, lower=True, clean=False)
        norm = np.abs(self.hessian).sum(axis=1).max()
        return None if failed or scipy.linalg.lapack.dpocon(factor, norm, uplo="L")[0] < 1e-11 else factor

    def _least_norm(self, starts: Array, slopes: Array) -> Array:
        if self._full_rank_factor is not None:
            return scipy.linalg.lapack.dpotrs(self._full_rank_factor, -slopes.T, lower=True)[0].T
        everything = np.ones(len(self.l2), dtype=bool)
        values, vectors = self._block_spectrum(everything)
        steps = -((slopes / self._units @ vectors) * _reciprocal(values)) @ vectors.T / self._units
        return steps - self._excess(starts + steps, everything, self.metric)

    def _excess(self, coefs: Array, among: Array, metric: Array) -> Array:
        """The move `among` some coordinates that changes no fitted value and most lowers `sum(metric b^2)`."""
        values, vectors = self._block_spectrum(among)
        null = vectors[:, values == 0]
        if not null.size:
            return np.zeros((len(coefs), len(null)))
        # The intercept has no weight in the norm, but a little keeps this problem well posed.
        units = self._units[among]
        weights = np.maximum(metric, 1e-12 * metric[metric > 0].min(initial=1.0))[among] / units**2
        # In echelon form, pivoted on the heaviest columns, each vector is exactly 0 in the columns that take
        # no part in it. Rounding error there would be magnified by their weights.
        pivots = scipy.linalg.qr(null.T * np.sqrt(weights), mode="r", pivoting=True)[1][: null.shape[1]]
        null = np.linalg.solve(null[pivots].T, null.T)
        null[np.abs(null) < 1e-12] = 0
        pulls = (null * weights) @ (coefs[:, among] * units).T
        return np.linalg.solve((null * weights) @ null.T, pulls).T @ null / units
