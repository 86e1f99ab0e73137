"""What a fit to nearly the same rows can tell a path. It changes only the time, and no certificate rests on it."""

from shrinkage._support.arrays import Array
from shrinkage.solvers.objective import Objective
from shrinkage.solvers.solution import Solution


class Guide:
    """This one knows nothing. In each method `objective` is restricted to the working set."""

    # Whether it has `steps` and cheap Hessians, which serve one panel of lambdas at a time best.
    follows = False
    # Whether its Hessians serve other paths too, so that each block is worth a new one.
    lends = False

    def hessian(self, objective: Objective, coefs: Array, nuisance: float, precise: bool) -> Array:
        """What stands for `Objective.hessian`."""
        return objective.hessian(coefs, nuisance, precise)

    def steps(self, objective: Objective, lambdas: Array) -> Array:
        """Begin a block: about how far the coefficients move from the lambda before `lambdas` to each."""
        raise NotImplementedError

    def defects(self, objective: Objective, lambdas: Array) -> Array | None:
        """About how much more the gradient changes over those steps than the last Hessian predicts."""
        return None

    def learn(self, part: Solution, gradients: Array) -> None:
        """Take note of some fits of the path, with their gradients in all coordinates."""
