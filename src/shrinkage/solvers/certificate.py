"""The certificate: how far a solution is from optimal, and whether an optimum exists at all."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.solvers.inner.ridge import eigen
from shrinkage.solvers.objective import Objective

# The divisor of `kkt` is at least this share of the null gradient, so that lambda 0 can be certified.
_LEAST_SCALE = 1e-4
# For `diverges`: the share of the largest curvature below which the data do not determine a direction; the share
# of its null curvature at which a direction has none left; the step, in rows' worth, that has vanished; the steps.
_UNDETERMINED, _FLAT, _VANISHED, _MOST_STEPS = 1e-11, 1e-12, 1e-3, 8


@dataclass(frozen=True)
class KktScale:
    """What a violation of the optimality conditions is divided by."""

    null_gradient: float
    l1_ratio: float
    # Below 1 where the thresholds are far below lambda, as for large columns that are not standardised.
    typical_factor: float

    def divisor(self, lambdas: Array) -> Array:
        """The divisor of `kkt`: the L1 threshold, clipped."""
        return np.minimum(
            np.maximum(lambdas * self.l1_ratio, _LEAST_SCALE * self.null_gradient), self.null_gradient
        )

    def targets(self, lambdas: Array, tol: float) -> Array:
        """The violation that the solver works to, which is never above `tol * scale`."""
        return 0.99 * tol * self.divisor(lambdas * self.typical_factor)


def diverges(objective: Objective, coefs: Array, nuisance: Any, free: Array, null_coefs: Array) -> bool:
    """Whether the loss keeps falling as the `free` coordinates go to infinity from the near-optimum `coefs`.

    Near a finite optimum Newton's steps vanish quadratically. Under separation each one moves some linear
    predictors by about 1 for ever, and the curvature along it tends to 0. Steps are measured by the curvature at
    `null_coefs`, which leaves out the directions that the data do not determine.
    """
    family, block, null_nuisance = objective.family, np.ix_(free, free), nuisance
    if family.always_finite or not free.any():
        return False
    if family.has_thresholds:
        null_nuisance = family.start_nuisance(objective.target_means, objective.target_deviations)
    values, vectors = eigen(objective.hessian(null_coefs, null_nuisance)[block])
    kept = values > _UNDETERMINED * values.max()
    if not kept.any():
        return False
    basis = vectors[:, kept] / np.sqrt(values[kept])
    # A step of 1 in the linear predictor of one row in n has about this length.
    one_row = np.sqrt(values.max() / len(values) / objective.moments.count)
    coefs, nuisances = coefs.copy(), np.array([nuisance])
    for _ in range(_MOST_STEPS):
        thresholds = objective.thresholds(coefs, nuisances[0])
        hessian = objective.hessian(coefs, nuisances[0], thresholds=thresholds)[block]
        if not np.isfinite(hessian).all():
            return True
        curvatures, axes = np.linalg.eigh(basis.T @ hessian @ basis)
        if curvatures[0] < _FLAT:
            return True
        _, gradients, own = objective.evaluate(coefs[None], nuisances)
        if thresholds is not None and own is not None:
            gradients = thresholds.reduced_gradients(gradients, own)
        step = axes @ (axes.T @ (basis.T @ gradients[0, free]) / curvatures)
        if np.linalg.norm(step) < _VANISHED * one_row:
            return False
        change = np.zeros_like(coefs)
        change[free] = -basis @ step
        coefs += change
        if thresholds is not None:
            nuisances += thresholds.steps(change, own)
    return True
