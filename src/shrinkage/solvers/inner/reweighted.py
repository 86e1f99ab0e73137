"""Non-convex terms through a solver for convex ones."""

from shrinkage._support.arrays import Array
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.inner.base import InnerSolver

# A solve ends once so many tangents have used up their iterations: the model is too badly conditioned.
_MOST_EXHAUSTED = 10


class Reweighted(InnerSolver):
    """Solves one tangent after another, `most` at the most."""

    needs = frozenset({"tangent"})

    def __init__(self, convex: InnerSolver, most: int) -> None:
        self.convex, self.most = convex, most

    def solve(
        self, terms: Terms, coefs: Array, gradients: Array, lambdas: Array, tolerances: Array, chain: bool
    ) -> None:
        exhausted = 0
        for index, lambda_ in enumerate(lambdas):
            if chain and index:
                coefs[index], gradients[index] = coefs[index - 1], gradients[index - 1]
            row = slice(index, index + 1)
            for done in range(self.most + 1):
                violation = terms.violation(coefs[row], gradients[row], lambdas[row])
                if not violation[0] > tolerances[index]:
                    break
                if done == self.most or exhausted > _MOST_EXHAUSTED:
                    self.settled = False
                    return
                # The tangent is about to change, so it need not be solved finely.
                tangent, rough = terms.tangent(coefs[index], lambda_), 0.2 * violation
                self.convex.solve(tangent, coefs[row], gradients[row], lambdas[row], rough, False)
                exhausted, self.convex.settled = exhausted + (not self.convex.settled), True
