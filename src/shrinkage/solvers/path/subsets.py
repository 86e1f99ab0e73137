"""Subset selection by local search: a quadratic model proposes moves, and a refit judges them."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.threads import check_cancelled
from shrinkage.errors import InputError
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.gram_objective import GramObjective
from shrinkage.solvers.inner.base import Settings
from shrinkage.solvers.objective import Objective
from shrinkage.solvers.path.driver import PathSolver
from shrinkage.solvers.path.exchanges import Exchanges
from shrinkage.solvers.path.refit import Refitter
from shrinkage.solvers.solution import Solution

# The columns outside the model that are examined: those with the steepest gradients.
_CANDIDATES = 200
# An automatic path stops beyond the first number of coefficients; the second is refused.
_LONG, _LONGEST = 1000, 2500
# Where the model is not exact, moves that would pay if it erred by this factor are tried too, up to a number.
_DOUBT, _TRIALS = 1.5, 8
_CROWDED = f"the subset has over {_LONG:,} coefficients"


def solver_for(terms: Terms) -> type[PathSolver]:
    """The kind of path solver that these terms need."""
    return SubsetSolver if "subsets" in terms.offers else PathSolver


class SubsetSolver(PathSolver):
    """A path of subsets. The grid, the stopping rules and the check for separation are those of any path."""

    def __init__(self, objective: Objective, terms: Terms, l1_ratio: float, settings: Settings) -> None:
        super().__init__(objective, terms, l1_ratio, settings)
        null = self.null
        if null.lambda_max > 0 and null.solution.finite[0]:
            top = _Search(self, null.solution).first_entry()
            self.null = replace(
                null, lambda_max=top, solution=replace(null.solution, lambdas=np.array([top]))
            )

    def trace(self, lambdas: Array, start: Solution) -> Iterator[Solution]:
        search = _Search(self, start)
        return map(search.settle, lambdas)

    def cut(self, part: Solution) -> Solution:
        part = super().cut(part)
        crowded = not part.stop_reason and np.count_nonzero(part.coefs) > _LONG
        return replace(part, stop_reason=_CROWDED) if crowded else part


class _Search:
    """One subset with its fit, and the quadratic model about it. A block is what enters or leaves as one."""

    def __init__(self, solver: PathSolver, start: Solution) -> None:
        self.objective, self.terms = solver.objective, solver.terms
        self.width = int(np.count_nonzero(self.terms.blocks == 0))
        self.refitter, self.scale = Refitter(solver), solver.null.kkt_scale.divisor
        self.factors = (self.terms.l1 * self.terms.movable)[:: self.width]
        self.always = np.flatnonzero(self.terms.unpenalized[:: self.width])
        self.exact = self.objective.family.quadratic and not self.terms.bounded
        self.fit, self.fits = start, dict[bytes, Solution]()
        self._move_to(self._refit(self._support(start)))

    def _coordinates(self, blocks: Array) -> Array:
        return (blocks[:, None] * self.width + np.arange(self.width)).ravel()

    def _support(self, fit: Solution) -> Array:
        return np.union1d(fit.coordinates[fit.coefs[0] != 0] // self.width, self.always)

    def _refit(self, blocks: Array) -> Solution:
        if len(blocks) * self.width > _LONGEST:
            raise InputError(f"Subset selection is limited to {_LONGEST:,} coefficients. Use larger lambdas.")
        key = blocks.tobytes()
        if key not in self.fits:
            self.fits[key] = self.refitter.fit(self._coordinates(blocks), self.fit)
        return self.fits[key]

    def _move_to(self, fit: Solution) -> None:
        objective, terms, support = self.objective, self.terms, self._support(fit)
        self.fit, self.fits = fit, {support.tobytes(): fit}
        gradient = objective.restrict(fit.coordinates).evaluate(fit.coefs, fit.nuisance, True).gradients
        scores = (terms.entry(gradient) ** 2).reshape(-1, self.width).sum(axis=1)
        others = np.setdiff1d(np.flatnonzero(self.factors), support, assume_unique=True)
        if len(others) > _CANDIDATES and not isinstance(objective, GramObjective):
            others = others[np.argpartition(scores[others], -_CANDIDATES)[-_CANDIDATES:]]
        self.blocks = np.union1d(support, others)
        coordinates = self._coordinates(self.blocks)
        coefs, lower, upper = fit.on(coordinates)[0], terms.lower[coordinates], terms.upper[coordinates]
        hessian = objective.restrict(coordinates).hessian(coefs, fit.nuisance[0])
        gradient = gradient[0, coordinates] * ~((coefs != 0) & ((coefs == lower) | (coefs == upper)))
        shape = len(self.blocks), len(hessian) // len(self.blocks), -1
        self.model = Exchanges(
            hessian,
            coefs.reshape(shape),
            gradient.reshape(shape),
            np.isin(self.blocks, support),
            (lower.reshape(shape), upper.reshape(shape)) if terms.bounded else None,
            1e-12 if objective.family.quadratic else 1e-7,
        )

    def _merit(self, fit: Solution, lambda_: float) -> float:
        return fit.losses[0] + 0.5 * lambda_**2 * (self.factors[self._support(fit)] ** 2).sum()

    def _try(self, move: tuple[int, ...]) -> Solution:
        chosen = self.model.chosen.copy()
        chosen[list(move)] ^= True
        return self._refit(self.blocks[chosen])

    def first_entry(self) -> float:
        """The lambda below which adding a column to the null model pays."""
        outside = np.flatnonzero(~self.model.chosen)
        factors = self.factors[self.blocks]
        ranked = outside[np.argsort(self.model.singles()[outside] / factors[outside] ** 2)]
        gains = [
            (self.fit.losses[0] - self._try((block,)).losses[0]) / factors[block] ** 2
            for block in ranked[: 1 if self.exact else _TRIALS]
        ]
        return float(np.sqrt(2 * max(*gains, 0.0)))

    def settle(self, lambda_: float) -> Solution:
        """The fit on a subset that no move improves."""
        while self._improve(lambda_):
            check_cancelled()
        lambdas = np.array([lambda_])
        return replace(
            self.fit, lambdas=lambdas, kkt=self.fit.kkt * self.scale(0 * lambdas) / self.scale(lambdas)
        )

    def _improve(self, lambda_: float) -> bool:
        """Move to a better subset, if one of the proposals is."""
        prices = 0.5 * (lambda_ * self.factors[self.blocks]) ** 2
        slack = 1e-9 * lambda_**2 + 1e-14 * self.objective.loss_size
        bar = self._merit(self.fit, lambda_) - slack
        moves = _moves(self.model, prices, slack, 1.0 if self.exact else _DOUBT, _TRIALS)
        # Follow the model as far as it leads, which spares a refit for each step; failing that, one move.
        for move in [self._follow(prices, slack), *moves] if moves else ():
            if move and self._merit(fit := self._try(move), lambda_) < bar:
                self._move_to(fit)
                return True
        return False

    def _follow(self, prices: Array, slack: float) -> tuple[int, ...]:
        model = deepcopy(self.model)
        for _ in range(2 * len(prices)):
            moves = _moves(model, prices, slack, 1.0, 1)
            if not moves:
                break
            for block in moves[0]:
                model.toggle(block)
        return tuple(np.flatnonzero(model.chosen != self.model.chosen))


def _moves(model: Exchanges, prices: Array, slack: float, doubt: float, most: int) -> list[tuple[int, ...]]:
    """The blocks to toggle in the `most` best moves that pay if the model errs by the factor `doubt`."""
    singles = model.singles()
    net = np.where(model.chosen, singles - prices, singles + prices)
    hoped = np.where(model.chosen, singles / doubt - prices, singles * doubt + prices)
    paying = np.flatnonzero((hoped < -slack) & (prices > 0))
    moves: list[tuple[float, tuple[int, ...]]]
    moves = [(net[block], (block,)) for block in paying[np.argsort(net[paying])[:most]]]
    if len(moves) < most or moves[0][0] >= 0:
        drops = np.flatnonzero(model.chosen & (prices > 0))
        drops, adds, changes = model.swaps(drops[np.argsort(net[drops])])
        both = net[drops, None] + changes + prices[adds]
        rows, columns = np.nonzero(both + (doubt - 1) * changes < -slack)
        best = np.argsort(both[rows, columns])[:most]
        moves += [(both[i, j], (drops[i], adds[j])) for i, j in zip(rows[best], columns[best], strict=True)]
    return [move for _, move in sorted(moves)[:most]]
