"""How strongly each fit follows its own rows: degrees of freedom, and leave-one-out without refitting.

With H the loss's Hessian in the coordinates that are free to move, and P the penalty's, the degrees of
freedom are trace((H + P)^-1 H). Leaving a row out is one Newton step from the full fit (Rad and Maleki 2020),
which is exact for Gaussian ridge.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from shrinkage._support.arrays import Array
from shrinkage._support.lazy import lazy
from shrinkage._support.threads import parallel_map
from shrinkage.families.base import Response
from shrinkage.models.path import Path
from shrinkage.solvers.inner import triangular
from shrinkage.solvers.inner.ridge import RidgeSolver
from shrinkage.solvers.objective import Objective
from shrinkage.solvers.path.row_space import suits_row_space

# Numbers held at once for a chunk of rows.
_CELLS = 1 << 18
# The order from which a factor is worth a thread.
_SHARED_ORDER = 200
# A row whose leverage is this near 1 determines a coefficient alone.
_ALONE = 1e-10


def inverse_root(matrix: Array) -> Array:
    """B with as many columns as the rank, where BB' is a generalised inverse of a semi-definite matrix."""
    if not len(matrix):
        return matrix
    scales = np.sqrt(np.maximum(matrix.diagonal(), 1e-300))
    factor, pivots, rank, _ = scipy.linalg.lapack.dpstrf(matrix / scales / scales[:, None], tol=1e-11)
    root = np.zeros((len(matrix), rank))
    if rank:
        root[pivots[:rank] - 1] = np.triu(scipy.linalg.lapack.dtrtri(factor[:rank, :rank])[0])
    return root / scales[:, None]


class Step(NamedTuple):
    """Some rows, and their linear predictors under the full fit and under the fit without each."""

    rows: slice
    response: Response
    eta: Array
    moved: Array


def _over_chunks(task: Callable[..., Any], objective: Objective, width: int) -> Iterator[Any]:
    """`task(rows, z, response)` for each chunk of rows in order; it makes `width` numbers per row and output.

    z holds the working set's columns in the solver's scale, and a last one for the intercept.
    """
    design, columns = objective.design.loaded("Leave-one-out"), objective.columns
    size = max(256, _CELLS // (len(columns) + 1 + width * objective.n_outputs))

    def run(start: int) -> Any:
        rows = slice(start, start + size)
        x = (design.x if design.narrow is None else design.narrow).take_rows(rows)
        x = x.take_columns(columns) if design.narrow is None else x
        z = np.ones((x.shape[0], len(columns) + 1))
        np.subtract(x.to_array(), objective.scaling.centers[columns], out=z[:, :-1])
        z[:, :-1] *= objective.inverse
        return task(rows, z, design.response.take(rows))

    starts, batch = range(0, design.n_rows, size), 8 * design.threads
    for first in range(0, len(starts), batch):
        yield from parallel_map(run, starts[first : first + batch], design.threads)


class Leverage:
    """The fits of a path in the solver's coordinates; for wide ridge, in those of the row space."""

    def __init__(self, path: Path, most_weight: float = np.inf) -> None:
        self.most_weight = most_weight  # that leaves with a row: with frequencies, that of one observation
        solver = path.require_problem("An information criterion").solver
        reduced = solver.row_space[1] if suits_row_space(solver.objective, solver.terms) else None
        solver = reduced or solver
        self.objective, self.terms, self.null = solver.objective, solver.terms, solver.null.solution
        self.family, self.lambdas, self.gradient = path.family, path.lambdas, solver.null.gradient
        self._is_linear = path.family.quadratic and self.terms.is_ridge
        self.coordinates = np.flatnonzero(self.terms.smooth)
        if self._is_linear:  # its fits follow from the factors of H + P, which are made anyway
            self.nuisance = path.nuisance
        else:
            solution = solver.solve(path.lambdas) if reduced else path.solution(slice(None))
            self.coordinates = np.union1d(solution.coordinates, self.coordinates)
            self.coefs, self.nuisance = solution.on(self.coordinates), solution.nuisance

    def _free(self, index: int) -> Array:
        """Which of `coordinates` respond to a small change in the data."""
        terms, coefs, at = self.terms, self.coefs[index], self.coordinates
        moving = (coefs != 0) | terms.smooth[at] | (self.lambdas[index] == 0)
        slack = 1e-12 * np.abs(coefs)
        return moving & (terms.lower[at] + slack < coefs) & (coefs < terms.upper[at] - slack)

    def _hessians(self, index: int, free: Array) -> tuple[Array, Array]:
        """H and P in the `free` ones of `coordinates`."""
        coefs, lambda_, family = self.coefs[index], self.lambdas[index], self.family
        if family.quadratic:
            columns, outputs = np.divmod(np.flatnonzero(free), family.n_outputs)
            hessian = self._shared_hessian[np.ix_(columns, columns)] * (outputs == outputs[:, None])
        else:
            used = free | (coefs != 0)
            objective = self.objective.restrict(self.coordinates[used])
            hessian = objective.hessian(coefs[used], self.nuisance[index])
            hessian = hessian[np.ix_(free[used], free[used])]
        terms = self.terms.take(self.coordinates[free])
        return hessian, terms.curvature(coefs[free], lambda_)

    @lazy
    def _shared_hessian(self) -> Array:
        """A Gaussian Hessian, with a row for each column in `coordinates`."""
        return self.objective.restrict(self.coordinates).hessian(np.zeros(len(self.coordinates)), 0.0)

    @lazy
    def _ridge(self) -> RidgeSolver:
        return RidgeSolver(self._shared_hessian, self.terms.take(self.coordinates))

    @lazy
    def _spectrum(self) -> tuple[Array, Array]:
        """For Gaussian ridge, V with V'HV = I, and the share S[l] of each component that lambda takes away.

        (H + P)^-1 = V diag(1 - S[l]) V'. At lambda 0 the shares keep the ratios that they have just above it.
        """
        _, regression, values, vectors = self._ridge.spectrum
        vectors, values = vectors[:, values > 0] / np.sqrt(values[values > 0]), values[values > 0]
        kept, free = self._ridge.penalized, ~self._ridge.penalized
        root = inverse_root(self._shared_hessian[np.ix_(free, free)])
        basis = np.zeros((len(kept), len(values) + root.shape[1]))
        basis[kept, : len(values)], basis[free] = vectors, np.hstack([-regression @ vectors, root])
        lambdas = np.maximum(self.lambdas, 1e-30 * values.min(initial=1.0))[:, None]
        return basis, np.hstack([lambdas / (values + lambdas), np.zeros((len(lambdas), root.shape[1]))])

    @lazy
    def _components(self) -> Array:
        """The response's coordinates in V less the null model's, as (outputs, components)."""
        gradient = self.gradient[self.coordinates].reshape(-1, self.family.n_outputs)
        return -gradient.T @ self._spectrum[0]

    @property
    def interpolates(self) -> bool:
        """Whether this is Gaussian ridge whose columns can fit any response exactly."""
        rows = self.objective.moments.count
        return self._is_linear and len(self.coordinates) >= rows and self._spectrum[0].shape[1] >= rows

    def remainders(self) -> tuple[Array, Array]:
        """If it `interpolates`: the deviance and the degrees of freedom left, found without subtraction."""
        taken = self._spectrum[1]
        return taken**2 @ (self._components**2).sum(axis=0), taken.sum(axis=1) * self.family.n_outputs

    def degrees_of_freedom(self) -> Array:
        """The degrees of freedom of each fit, intercepts included."""
        if not len(self.coordinates):
            return np.zeros(len(self.lambdas))
        if self._is_linear:
            return (1 - self._spectrum[1]).sum(axis=1) * self.family.n_outputs
        # One of a multinomial's intercepts is redundant.
        redundant = self.family.coupled and self.objective.intercept

        def count(index: int) -> float:
            free = self._free(index)
            curved = self.terms.take(self.coordinates[free]).curved or self.lambdas[index] == 0
            if not (curved and free.any()):
                return float(free.sum() - redundant)
            hessian, curvature = self._hessians(index, free)
            root = inverse_root(hessian + curvature)
            return float(np.einsum("ij,ij->", hessian @ root, root))

        # The largest Hessian comes first, so that one that cannot fit is refused at once.
        backwards = range(len(self.lambdas))[::-1]
        return np.flip(parallel_map(count, backwards, self.objective.design.threads))

    def left_out(self) -> Iterator[tuple[slice, Response, Array]]:
        """For some lambdas and rows at a time: the rows' response, and their leave-one-out linear predictors.

        Each lambda's rows come in order.
        """
        if not self._is_linear:
            for index in range(len(self.lambdas)):
                yield from (
                    (slice(index, index + 1), step.response, step.moved) for step in self.steps(index)
                )
            return
        everything, factors = self.objective.restrict(self.coordinates), self._factors()
        if factors:
            pulls = -self.gradient[self.coordinates].reshape(-1, everything.n_outputs)
            moves = np.array([scipy.linalg.lapack.dpotrs(own, pulls, lower=True)[0] for own in factors])
        else:
            basis, taken = self._spectrum
            moves = np.tensordot((1 - taken)[:, None] * self._components, basis, (2, 1)).transpose(0, 2, 1)
        coefs = self.null.on(self.coordinates) + moves.reshape(len(moves), -1)

        def task(rows: slice, z: Array, response: Response) -> tuple[slice, Response, Array]:
            eta = self._eta(everything, coefs, z, response)
            z = z.take(everything.places[:: everything.n_outputs], axis=1)
            if not factors:
                return slice(None), response, self._spectral_step(eta, z @ basis, rows, response)
            solved = (triangular.solve(factor.T, z, whole=False) for factor in factors)
            reach = np.array([np.vecdot(part, part) for part in solved])
            return slice(None), response, self._step(eta, reach, rows, response, self.nuisance)

        yield from _over_chunks(task, everything, len(self.lambdas))

    def _factors(self) -> list[Array]:
        """For Gaussian ridge, a Cholesky factor of H + P at each lambda; none if the spectrum serves better."""
        size, rows, ridge = len(self._shared_hessian), self.objective.design.n_rows, self._ridge
        cheaper = len(self.lambdas) * (1.5 * rows + size / 2) < 2 * rows + 15 * size
        # The ridge must keep every leverage clear of 1.
        regular = self.lambdas[-1] > 1e-7 * ridge.sizes.max(initial=0)
        if cheaper and regular and not self.null.coordinates[: -self.family.n_outputs].size:
            return parallel_map(
                ridge.factor, list(self.lambdas), self.objective.design.threads if size > _SHARED_ORDER else 1
            )
        return []

    def _spectral_step(self, eta: Array, scores: Array, rows: slice, response: Response) -> Array:
        """The step of Gaussian ridge for rows whose coordinates in V are `scores`."""
        taken, squares = self._spectrum[1], scores**2
        # Least squares fits some rows exactly. Their residual and 1 - leverage both vanish with lambda,
        # so each is summed from what lambda takes away.
        shares = np.minimum(response.weights, self.most_weight) / self.objective.moments.weight
        whole = (response.weights > 0) & (response.weights <= self.most_weight)
        alone = np.flatnonzero(
            whole & (self.interpolates | (shares * np.vecdot(scores, scores) > 1 - _ALONE))
        )
        # No lambda has a say in a row that the unpenalised columns fit exactly.
        alone = alone[(shares * (squares @ np.sign(taken[0])))[alone] > _ALONE]
        moved = eta
        if len(alone) < len(scores):
            moved = self._step(eta, (1 - taken) @ squares.T, rows, response, self.nuisance)
        residuals = (taken[:, None] * self._components) @ scores[alone].T
        moved[:, :, alone] = (
            response.y[:, alone] - residuals / (shares[alone] * (taken @ squares[alone].T))[:, None]
        )
        return moved

    def steps(self, index: int) -> Iterator[Step]:
        """The steps of all rows at one lambda, chunk by chunk."""
        free = self._free(index)
        used, nuisance = free | (self.coefs[index] != 0), self.nuisance[[index]]
        objective = self.objective.restrict(self.coordinates[used])
        root = inverse_root(np.add(*self._hessians(index, free))) if free.any() else np.zeros((0, 0))
        roots = np.zeros((len(objective.columns) + 1, objective.n_outputs, root.shape[1]))
        roots[objective.places[free[used]], objective.outputs[free[used]]] = root

        def task(rows: slice, z: Array, response: Response) -> Step:
            eta = self._eta(objective, self.coefs[[index]][:, used], z, response)
            parts = np.tensordot(z, roots, 1)
            if objective.n_outputs == 1:
                moved = self._step(eta, np.einsum("nkr,nkr->kn", parts, parts), rows, response, nuisance)
            else:
                moved = self._joint_step(eta, parts @ parts.transpose(0, 2, 1), rows, response)
            return Step(rows, response, eta, moved)

        return _over_chunks(task, objective, root.shape[1])

    @staticmethod
    def _eta(objective: Objective, coefs: Array, z: Array, response: Response) -> Array:
        spread = np.zeros((len(coefs), objective.n_outputs, z.shape[1]))
        spread[:, objective.outputs, objective.places] = coefs
        eta = (spread.reshape(-1, z.shape[1]) @ z.T).reshape(len(coefs), objective.n_outputs, -1)
        return eta if response.offset is None else eta + response.offset

    @lazy
    def _null_eta(self) -> Array:
        """Stands in where a row alone determines a coefficient, which no step can undo."""
        objective = self.objective.restrict(self.null.coordinates)
        chunks = _over_chunks(lambda _, *chunk: self._eta(objective, self.null.coefs, *chunk), objective, 1)
        return np.concatenate(list(chunks), axis=2)

    def _step(self, eta: Array, reach: Array, rows: slice, response: Response, nuisance: Array) -> Array:
        """`reach` (lambdas, rows) is z'(H + P)^-1 z, the same for every output."""
        reach = reach[:, None] / self.objective.moments.weight
        response = Response(response.y, np.minimum(response.weights, self.most_weight))
        residual = self.family.evaluate(eta, response, nuisance)[1]
        rest = 1 - reach * self.family.curvature(eta[0], response, nuisance[0])
        moved = eta + reach * residual / np.maximum(rest, _ALONE)
        return moved if rest.min() > _ALONE else np.where(rest > _ALONE, moved, self._null_eta[:, :, rows])

    def _joint_step(self, eta: Array, reach: Array, rows: slice, response: Response) -> Array:
        """The same with a matrix (rows, outputs, outputs) for each row."""
        reach, identity = reach / self.objective.moments.weight, np.eye(eta.shape[1])
        response = Response(response.y, np.minimum(response.weights, self.most_weight))
        residual = self.family.evaluate(eta, response, np.zeros(1))[1][0].T
        if self.family.coupled:
            shares = self.family.mean(eta[0]).T
            curvature = (shares.T * response.weights).T[:, :, None] * (identity - shares[:, None])
        else:
            curvature = self.family.curvature(eta[0], response, 0.0).T[:, :, None] * identity
        rest = identity - curvature @ reach
        alone = np.linalg.svd(rest, compute_uv=False)[:, -1] < _ALONE
        rest[alone] = identity
        moved = eta + (reach @ np.linalg.solve(rest, residual[:, :, None]))[:, :, 0].T
        return np.where(alone, self._null_eta[:, :, rows], moved) if alone.any() else moved
