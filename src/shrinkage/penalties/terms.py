"""A penalty as the solver sees it: numbers per coordinate, for unit-variance columns.

Coordinate `j * K + k` is column j in output k, of K. The intercepts are column p, the last.
Coefficients and gradients come as (lambdas, coordinates).
"""

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from shrinkage._support.arrays import Array, plain
from shrinkage._support.compiled.decorators import inlined, kernel
from shrinkage._support.lazy import lazy
from shrinkage.errors import InputError

if TYPE_CHECKING:
    from shrinkage.penalties.groups import GroupTerms

# The methods that define a penalty: each pair has a general form, and a shorter one for separable penalties.
_DEFINING = ({"value", "sparse_value"}, {"violation", "thresholds"})
# The methods that terms offer by defining them.
_OPTIONAL = {"proximal", "tangent", "curvature", "as_groups"}


@dataclass(frozen=True, eq=False)
class Terms:
    """`lambda * sum(l1 |b| + l2 b^2 / 2)` with `lower <= b <= upper`. Other penalties subclass it.

    In a subclass `l1` is positive where the penalty has a kink at zero, and `l1` or `l2` wherever it acts.
    """

    # What solvers and criteria may use: "elastic_net" if the formula above is the penalty, "subsets" for
    # `SubsetTerms`, "graph" for `GraphTerms`, and the optional methods. A subclass that redefines the penalty
    # inherits none of them.
    offers: ClassVar[frozenset[str]] = frozenset({"elastic_net", "as_groups", "curvature"})

    l1: Array
    l2: Array
    lower: Array
    upper: Array
    # The weight of b^2 in the norm that is minimised where the fit at lambda 0 is not unique.
    metric: Array

    def __init_subclass__(cls) -> None:
        own = vars(cls).keys()
        redefined = [bool(own & methods) for methods in _DEFINING]
        if any(redefined) and not all(redefined) and "elastic_net" in cls.offers and "offers" not in own:
            raise TypeError(
                f"{cls.__name__} must define both `value` (or `sparse_value`) and `violation` (or `thresholds`)."
            )
        inherited = frozenset() if any(redefined) and "offers" not in own else cls.offers
        cls.offers = inherited | (own & _OPTIONAL)

    def require(self, offer: str, user: str) -> None:
        """Refuse a use that these terms do not offer."""
        if offer not in self.offers:
            raise InputError(f"{user} cannot work with {type(self).__name__}, which has no `{offer}`.")

    @property
    def convex(self) -> bool:
        """Whether every stationary point is a minimum."""
        return True

    @property
    def optimum(self) -> str:
        """What the certificate proves, in words."""
        return "an optimum" if self.convex else "a stationary point"

    @property
    def arrays(self) -> tuple[Array, Array, Array, Array, Array]:
        """The fields that every kind of terms begins with."""
        return self.l1, self.l2, self.lower, self.upper, self.metric

    @lazy
    def units(self) -> Array:
        """What each coefficient is multiplied by before it is penalised; 1 for the intercepts."""
        return np.sqrt(np.where(self.metric > 0, self.metric, 1.0))

    def take(self, coordinates: Array) -> Self:
        """The terms of a working set."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{name: value[coordinates] for name, value in values.items() if np.ndim(value)})

    def without_penalty(self) -> "Terms":
        """For lambda 0: the bounds, and the ridge penalty whose limit is the fit of least norm."""
        return Terms(
            np.zeros_like(self.l1), self.metric * ~self.unpenalized, self.lower, self.upper, self.metric
        )

    @lazy
    def movable(self) -> Array:
        """Which coordinates are not pinned at zero."""
        return self.lower < self.upper

    @lazy
    def bounded(self) -> bool:
        """Whether any movable coordinate has a bound."""
        return bool((self.movable & ((self.lower > -np.inf) | (self.upper < np.inf))).any())

    @lazy
    def smooth(self) -> Array:
        """Which coordinates have no threshold at zero, and so belong to every working set."""
        return self.movable & (self.l1 == 0)

    @lazy
    def unpenalized(self) -> Array:
        """Which coordinates the null model fits."""
        return self.smooth & (self.l2 == 0)

    @lazy
    def is_ridge(self) -> bool:
        """Whether the penalty is a plain quadratic."""
        return "as_groups" in self.offers and not self.bounded and bool((self.smooth == self.movable).all())

    @property
    def curved(self) -> bool:
        """Whether `curvature` can be other than zero."""
        return self._has_ridge or "elastic_net" not in self.offers

    @property
    def blocks(self) -> Array:
        """A label for each coordinate; those that share one can only enter the model together."""
        return np.arange(len(self.l1))

    @lazy
    def _has_ridge(self) -> bool:
        return bool(np.count_nonzero(self.l2))

    @lazy
    def _inverse_l1(self) -> Array:
        return self.movable / np.where(self.l1 > 0, self.l1, np.inf)

    def complete(self, coordinates: Array) -> Array:
        """The sorted `coordinates` with all that must be solved together with them."""
        return coordinates

    def with_neighbours(self, gradients: Array, coordinates: Array, coefs: Array, lambdas: Array) -> Array:
        """For `entry`: the loss's `gradients`, plus any pull on all coordinates from the `coefs` of some."""
        return gradients

    def pull(self, gradients: Array) -> Array:
        """The size of the gradient at zero, in the directions that the bounds allow."""
        if self.bounded:
            return np.maximum(gradients * (self.lower < 0), -gradients * (self.upper > 0))
        return np.abs(gradients)

    def entry(self, gradients: Array) -> Array:
        """The lambda below which each coordinate would leave zero; 0 for those with no threshold."""
        entry = self.pull(gradients)
        entry *= self._inverse_l1
        return entry

    def entering_curvature(self, typical: float, flattens: bool) -> float:
        """An h for which a column that is yet to enter gains at most about `threshold^2 / 2h`.

        `typical` is the loss's usual curvature, and `flattens` whether it has far less in places.
        """
        # Where the loss is nearly flat, a column that enters unshrunk can gain any amount.
        return 0.0 if flattens and not self.convex else typical

    def value(self, coefs: Array, lambdas: Array) -> Array:
        """The penalty at each lambda."""
        value = self.sparse_value(coefs, lambdas)
        return value + 0.5 * lambdas * ((coefs * coefs) @ self.l2) if self._has_ridge else value

    def sparse_value(self, coefs: Array, lambdas: Array) -> Array:
        """The penalty without its ridge part."""
        return lambdas * (np.abs(coefs) @ self.l1)

    def thresholds(self, coefs: Array, lambdas: Array) -> Array:
        """The slope of the non-smooth part in |b|, at `coefs`."""
        return lambdas[:, None] * self.l1

    def tangent(self, coefs: Array, lambda_: float) -> "Terms":
        """Optional: convex terms that lie above these, up to a constant, and touch them at one solution."""
        raise NotImplementedError

    def proximal(self, values: Array, lambdas: Array) -> Array:
        """Optional: for each row z and its lambda, the x within the bounds of least `|x - z|^2 / 2 + value`."""
        raise NotImplementedError

    def curvature(self, coefs: Array, lambda_: float) -> Array:
        """Optional: the penalty's Hessian at one solution with no coordinate at a kink, for degrees of freedom."""
        self.require("curvature", "An information criterion")
        return np.diag(lambda_ * self.l2)

    def as_groups(self) -> "GroupTerms":
        """Optional: the same penalty in the form that the compiled solvers read, as groups of one."""
        from shrinkage.penalties.groups import GroupTerms

        self.require("as_groups", "This solver")
        return GroupTerms(*self.arrays, np.arange(len(self.l1)), self.l1 / self.units, 0.0, None)

    def violation(self, coefs: Array, gradients: Array, lambdas: Array) -> Array:
        """The largest violation of the optimality conditions, at each lambda."""
        worst, limits = np.empty(len(coefs)), (plain(self.l2), plain(self.lower), plain(self.upper))
        thresholds = plain(self.thresholds(coefs, lambdas))
        _violations(plain(coefs), plain(gradients), plain(lambdas), thresholds, *limits, worst)
        return worst

    def unrestrained(self, coefs: Array, lambda_: float) -> Array:
        """Which coordinates of one solution could grow without limit at no further cost."""
        flat = (self.thresholds(coefs[None], np.array([lambda_]))[0] == 0) & (lambda_ * self.l2 == 0)
        return flat & np.isinf(np.where(coefs < 0, self.lower, self.upper)) & (self.lower < coefs)


@inlined
def descent_rate(coef: float, slope: float, threshold: float, lower: float, upper: float) -> float:
    """The objective's faster rate of descent in one coordinate, upwards or downwards, if it may move so."""
    up = -slope - (-threshold if coef < 0 else threshold) if coef < upper else 0.0
    down = slope - (-threshold if coef > 0 else threshold) if coef > lower else 0.0
    return max(up, down)


@kernel
def _violations(
    coefs: Array, gradients: Array, lambdas: Array, thresholds: Array, l2: Array, lower: Array, upper: Array,
    worst: Array,
) -> None:  # fmt: skip
    for i in range(len(worst)):
        rate = total = 0.0
        for j in range(len(l2)):
            slope = gradients[i, j] + lambdas[i] * l2[j] * coefs[i, j]
            rate = max(rate, descent_rate(coefs[i, j], slope, thresholds[i, j], lower[j], upper[j]))
            total += abs(slope)
        worst[i] = rate if total == total else np.nan
