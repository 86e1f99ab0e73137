"""The interface of the inner solvers, which see a quadratic and never a family."""

from dataclasses import dataclass
from typing import ClassVar

from shrinkage._support.arrays import Array
from shrinkage.penalties.terms import Terms


@dataclass(frozen=True)
class Settings:
    """The user's options for the solver."""

    tol: float = 1e-4
    max_iter: int | None = None
    solver: str = "auto"


class InnerSolver:
    """Minimises `g'(b - b0) + (b - b0)' H (b - b0) / 2 + penalty(b)` on a working set, for one Hessian H."""

    # It serves the terms that offer any of these; see `Terms.offers`.
    needs: ClassVar[frozenset[str]] = frozenset()
    # Whether it makes use of `chain`. If not, a guess for each lambda is the better start.
    chains: ClassVar[bool] = True
    # What it reports, and no other object sets: whether a solution to rounding error costs hardly more than a
    # rough one; whether its iterations have sufficed so far; and whether it takes H anew at each lambda's start.
    exact, settled, true_newton = False, True, False
    # The share of the present violation to which it is worth solving a model that is not the loss itself.
    share = 0.02

    @classmethod
    def serves(cls, terms: Terms) -> bool:
        """Whether `terms` offer what it needs."""
        return not cls.needs.isdisjoint(terms.offers)

    def solve(
        self, terms: Terms, coefs: Array, gradients: Array, lambdas: Array, tolerances: Array, chain: bool
    ) -> None:
        """Solve for each lambda, in place, until `terms.violation` is within its tolerance.

        Row i of `coefs` is b0 and row i of `gradients` is g. They become the solution and the gradient of the
        quadratic there. With `chain`, all rows hold one b0 and nearly one g, and each lambda should start from the
        solution of the one before. A solver may give up early: the caller certifies, and calls again.
        """
        raise NotImplementedError

    def follow(self, lambdas: tuple[float, float], coefs: Array) -> None:
        """A hint for the next chain: the path has come from `coefs` at the first of `lambdas` to b0 at the second."""

    def extend(self, hessian: Array, kept: Array) -> bool:
        """Adopt a Hessian whose leading block is the `kept` part of the present one, if that saves work."""
        return False
