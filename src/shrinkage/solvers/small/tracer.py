"""A `Tracer` that tries the compiled path first."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.lanes import LANES
from shrinkage._support.lazy import lazy
from shrinkage._support.threads import check_cancelled
from shrinkage.matrices import Dense
from shrinkage.matrices.quantized import new_factors, new_layout, new_sums
from shrinkage.penalties.terms import Terms
from shrinkage.solvers import costs
from shrinkage.solvers.inner.active_set import new_scratch
from shrinkage.solvers.inner.base import Settings
from shrinkage.solvers.objective import Objective
from shrinkage.solvers.path.newton import finest_share
from shrinkage.solvers.path.tracer import Tracer
from shrinkage.solvers.small import newton
from shrinkage.solvers.small.blocks import CENTER, ERROR, INVERSE, PER_COORDINATE, TILT, follow
from shrinkage.solvers.small.loss import OFFSET, PER_ROW, WEIGHT, Y, loss_address
from shrinkage.solvers.solution import Solution

# Lambdas for one call, between chances for Ctrl-C.
_MOST_LAMBDAS = 128
_EVEN = 100


def _is_even(ridges: Array) -> bool:
    """Other ridge penalties are left to their own solver, which is exact in any units."""
    return len(ridges) > 0 and ridges.max() < _EVEN * ridges.min()


class SmallTracer(Tracer):
    """For the elastic net on a small dense problem. From the first lambda that it fails at, it is a `Tracer`."""

    failed = False

    @staticmethod
    def suits(objective: Objective, terms: Terms, settings: Settings) -> bool:
        """Whether the compiled path can solve the problem, and is the faster."""
        family = objective.family
        return (
            (settings.solver, settings.max_iter, objective.n_outputs) == ("auto", None, 1)
            and "elastic_net" in terms.offers
            and not (terms.is_ridge and (family.quadratic or not _is_even(terms.l2[terms.l2 > 0])))
            and (family.quadratic or family.formula is not None)
            and costs.compiles_path(objective, int(np.count_nonzero(terms.smooth)))
        )

    def run(self, lambdas: Array, guesses: Solution | None = None, more: bool = False) -> Iterator[Solution]:
        while len(lambdas) and guesses is None and not self.failed:
            check_cancelled()
            part = self._follow(lambdas[:_MOST_LAMBDAS])
            lambdas, self.failed = lambdas[len(part.lambdas) :], not len(part.lambdas)
            if not self.failed:
                yield part
        yield from super().run(lambdas, guesses, more)

    @lazy
    def _x(self) -> Any:
        """X as an array. If it is one already, the folds share its coarse copy."""
        x = self.objective.design.whole().x
        return x if x.is_array else Dense(np.array(x.to_array(), order="C"))

    @property
    def _screens(self) -> bool:
        return self.objective.size > costs.UNSCREENED

    @lazy
    def _every(self) -> Array:
        """The numbers of all coordinates, among them the last solution and its gradient."""
        scaling, every = self.objective.scaling, np.zeros((PER_COORDINATE, self.objective.size))
        every[: newton.COEF], every[newton.GRADIENT] = self.terms.arrays[:4], self.gradient
        every[CENTER, :-1], every[INVERSE, :-1] = scaling.centers, scaling.inverse
        if self._screens:
            every[TILT, :-1] = scaling.centers - self._x.coarse().centers
            every[ERROR, :-1] = self.objective.coarse_errors(self._x.coarse())
        return every

    @lazy
    def _rows(self) -> Array:
        """The numbers of each row, and then rows of no weight that fill the last lanes."""
        response, height = self.objective.design.response, self.objective.design.n_rows
        rows = np.zeros((PER_ROW, -(-height // LANES) * LANES))
        rows[Y, :height], rows[Y, height:] = response.y[0], response.y[0, 0]
        rows[WEIGHT, :height] = response.weights / self.objective.moments.weight
        if response.offset is not None:
            rows[OFFSET, :height] = response.offset[0]
        return rows

    def _follow(self, lambdas: Array) -> Solution:
        """The fits at some leading `lambdas`."""
        objective, family, every, rows = self.objective, self.objective.family, self._every, self._rows
        every[newton.COEF] = 0
        every[newton.COEF, self.last.coordinates] = self.last.coefs[0]
        x, screens = self._x.values, self._screens
        coarse = self._x.coarse().layout if screens else new_layout(0, 0)
        height, size, room = len(x), objective.size, costs.compiled_room(objective)
        members = np.empty(room, dtype=np.int64) if screens else self.terms.movable.nonzero()[0]
        fits = np.empty((len(lambdas), newton.PER_LAMBDA))
        fits[:, newton.LAMBDA], fits[:, newton.TARGET] = (
            lambdas,
            self.kkt_scale.targets(lambdas, self.settings.tol),
        )
        fits[:, newton.FINEST] = fits[:, newton.TARGET] * finest_share(family, self.settings, exact=True)
        coefs, slots = np.zeros((len(lambdas), min(size, 3 * room))), np.full(size, -1)
        own, vectors = np.zeros((newton.PER_MEMBER, room)), np.zeros((room, rows.shape[1]))
        # An odd stride keeps the rows out of each other's cache sets.
        system = *np.empty((2, room | 1, room | 1)), np.empty(room, dtype=np.int64), np.empty(room)
        checks = new_factors(height * screens), new_sums(size * screens)
        done = follow(
            (x.ravel("K"), height, x.strides[0] // 8, x.strides[1] // 8),
            coarse, every, rows,
            (loss_address(family), float(family.setting), family.quadratic), min(self.last.lambdas[0], 2 * lambdas[0]),
            fits, coefs, slots, members, own, vectors, np.empty_like(vectors), *checks, np.ones((2, LANES)),
            np.zeros(2, dtype=np.int64), system, new_scratch(np.arange(room)),
        )  # fmt: skip
        coordinates, found = (slots >= 0).nonzero()[0], fits[:done].T
        part = Solution(
            lambdas[:done], coordinates, coefs[:done].take(slots[coordinates], axis=1), self.last.nuisance.repeat(done),
            found[newton.MEAN_LOSS], found[newton.VIOLATION] / self.kkt_scale.divisor(lambdas[:done]),
            np.ones(done, dtype=bool), rounds=found[newton.ROUNDS],
        )  # fmt: skip
        if done:
            self.last = part.rows(slice(done - 1, done))
        else:  # for the general method
            start = objective.restrict(self.last.coordinates)
            self.gradient = start.evaluate(self.last.coefs, self.last.nuisance, full=True).gradients[0]
        return part
