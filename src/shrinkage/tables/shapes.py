"""How one number or category becomes columns of the matrix. Every shape is a piecewise polynomial."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.distribution import Distribution
from shrinkage.errors import InputError
from shrinkage.matrices.computed import BAND, FILL, HIGH, KIND, LOW, RAMP, SCALE, ZERO

# By default: a curve's knots and the number of bands, in a main effect and in a product.
KNOTS, PRODUCT_KNOTS, BANDS, PRODUCT_BANDS = 10, 3, 20, 5


@dataclass(frozen=True)
class Shape:
    """The columns are functions of a number, or of the code of a category if the shape has `labels`.

    A category has one piece for each level. A number has one piece below its first break, and one from each
    break up to the next; the outer pieces run to infinity.
    """

    kind: ClassVar[str]
    # What it is in a sentence, and whether its coefficients mean something only together.
    title: ClassVar[str]
    is_basis: ClassVar[bool] = False
    # The function of a formula that asks for it, whether that takes a category, and whether it has `joined`.
    function: ClassVar[str] = ""
    takes_levels: ClassVar[bool] = False
    nests: ClassVar[bool] = False

    @property
    def width(self) -> int:
        """The number of columns."""
        raise NotImplementedError

    @property
    def labels(self) -> tuple[str, ...] | None:
        """The levels of a category; None for a number."""
        return None

    @property
    def sign(self) -> int:
        """The sign of all its coefficients, if it is monotone; otherwise 0."""
        return getattr(self, "monotone", 0)

    @property
    def skips(self) -> bool:
        """Whether it has an indicator for each level but the first."""
        return bool(getattr(self, "skipped", 0))

    @property
    def span(self) -> tuple[float, float] | None:
        """The range of the training values, rounded outward, if the shape has learned it."""
        return getattr(self, "ends", None)

    @property
    def breaks(self) -> Array:
        """Where the pieces of a number meet, in increasing order."""
        return np.empty(0)

    @property
    def origins(self) -> Array:
        """Each piece is a polynomial in the value less its origin."""
        return np.zeros(len(self.labels) if self.labels else len(self.breaks) + 1)

    def polynomials(self, coefs: Array) -> Array:
        """The sum of the columns times `coefs` (width, ...), as (pieces, powers from 0 up, ...)."""
        raise NotImplementedError

    def coefficients(self, effects: Array) -> tuple[Array, Array]:
        """For a category: the coefficients that give its levels these effects, less a constant; and that constant."""
        raise NotImplementedError

    def locate(self, values: Array) -> Array:
        """The piece of each value. The codes of a category must be those of its levels."""
        return values if self.labels else np.searchsorted(self.breaks, values, side="right")

    def evaluate(self, values: Array, coefs: Array) -> Array:
        """The sum of the columns times `coefs` (width, ...), as (values, ...)."""
        table, pieces = self.polynomials(coefs), self.locate(values)
        distances = (values - self.origins[pieces]).reshape(-1, *[1] * (coefs.ndim - 1))
        total = table[pieces, -1]
        for power in reversed(range(table.shape[1] - 1)):
            total = total * distances + table[pieces, power]
        return total

    def basis(self, values: Array) -> Array:
        """The columns, as (values, width)."""
        return self.evaluate(values, np.eye(self.width))

    def endings(self) -> list[str]:
        """What follows the factor's name in that of each column."""
        raise NotImplementedError

    def recipe(self) -> tuple[Array, Array]:
        """The columns for `Computed`: their elements, of which the caller sets the source, and each one's list."""
        raise NotImplementedError

    def in_product(self) -> Self:
        """The shape that is asked for in a product, where it has fewer columns by default."""
        return self

    def of_levels(self, levels: tuple[str, ...]) -> Self:
        """If it `takes_levels`, the shape of a category with these."""
        raise NotImplementedError

    def learned(self, values: Distribution) -> Self:
        """The shape for these training values. Once learned it keeps its width, with empty columns if need be."""
        return self

    def joined(self, coefs: Array, other: Self, others: Array) -> tuple[Self, Array]:
        """If it `nests`: one shape and its coefficients for the sum of this and another of its kind."""
        raise NotImplementedError

    def centered(self, coefs: Array, means: Array) -> tuple[Self, Array]:
        """If it `nests`: the shape and its coefficients for the sum of the columns less their `means`."""
        raise NotImplementedError


@dataclass(frozen=True)
class Line(Shape):
    """The number itself."""

    kind, title = "line", "a straight line"
    takes_levels = True  # a bare name in a formula may turn out to be a category

    @property
    def width(self) -> int:
        return 1

    def polynomials(self, coefs: Array) -> Array:
        return np.stack([np.zeros_like(coefs), coefs], axis=1)

    def endings(self) -> list[str]:
        return [""]

    def recipe(self) -> tuple[Array, Array]:
        return _one_each(RAMP, [-np.inf], np.inf, 0.0)


@dataclass(frozen=True)
class Levels(Shape):
    """An indicator for each level, but for the first if it is `skipped`. `base` is one that the user named."""

    levels: tuple[str, ...] = ()
    skipped: int = 0
    base: str | None = None

    kind, title = "levels", "indicators of its levels"
    nests = True

    @property
    def width(self) -> int:
        return len(self.levels) - self.skipped

    @property
    def labels(self) -> tuple[str, ...]:
        return self.levels

    def polynomials(self, coefs: Array) -> Array:
        return np.concatenate([np.zeros((self.skipped, *coefs.shape[1:])), coefs])[:, None]

    def coefficients(self, effects: Array) -> tuple[Array, Array]:
        first = effects[0] * self.skipped
        return effects[self.skipped :] - first, first

    def endings(self) -> list[str]:
        if self.skipped and self.levels == ("false", "true"):
            return [""]
        return [f"={level}" for level in self.levels[self.skipped :]]

    def recipe(self) -> tuple[Array, Array]:
        codes = np.arange(self.skipped, len(self.levels))
        return _one_each(BAND, codes, codes + 1, 0.0)

    def joined(self, coefs: Array, other: Self, others: Array) -> tuple[Self, Array]:
        return replace(self, skipped=0), (self.polynomials(coefs) + other.polynomials(others))[:, 0]

    def centered(self, coefs: Array, means: Array) -> tuple[Self, Array]:
        return replace(self, skipped=0), self.polynomials(coefs)[:, 0] - np.tensordot(means, coefs, 1)


@dataclass(frozen=True)
class Bands(Shape):
    """A column for each cut, which is 1 from there up: its coefficient is the step between two bands.

    The cuts of an ordered category, which has `levels`, are codes. `monotone` is the sign of all steps, or 0.
    Unless the cuts are given, it learns at `most` so many bands.
    """

    cuts: tuple[float, ...] = ()
    levels: tuple[str, ...] | None = None
    monotone: int = 0
    most: int | None = None
    ends: tuple[float, float] | None = None

    kind, title, is_basis = "bands", "bands whose neighbours the penalty fuses", True
    function, takes_levels = "steps", True

    @property
    def width(self) -> int:
        return len(self.cuts)

    @property
    def labels(self) -> tuple[str, ...] | None:
        return self.levels

    @cached_property
    def breaks(self) -> Array:
        return np.array([] if self.levels else [cut for cut in self.cuts if cut < np.inf])

    def polynomials(self, coefs: Array) -> Array:
        totals = np.concatenate([np.zeros((1, *coefs.shape[1:])), coefs.cumsum(axis=0)])
        return totals[: len(self.origins), None]

    def coefficients(self, effects: Array) -> tuple[Array, Array]:
        return np.diff(effects, axis=0), effects[0]

    def endings(self) -> list[str]:
        cuts = (
            [self.levels[min(int(cut), len(self.levels) - 1)] for cut in self.cuts] if self.levels else None
        )
        return [f">={cut}" for cut in cuts or _spelled(self.cuts, 15)]

    def recipe(self) -> tuple[Array, Array]:
        return _one_each(BAND, self.cuts, np.inf, 0.0)

    def in_product(self) -> Self:
        return self if self.cuts else replace(self, most=self.most or PRODUCT_BANDS)

    def of_levels(self, levels: tuple[str, ...]) -> Self:
        if self.cuts or self.most:
            raise InputError(
                "`steps` gives each level of a category a band, so it takes no `cuts` or `bands`."
            )
        return replace(self, cuts=tuple(map(float, range(1, max(2, len(levels))))), levels=levels)

    def learned(self, values: Distribution) -> Self:
        if self.cuts and self.most is None:
            return replace(self, ends=values.span())
        # Each cut is the roundest number between the middles of two groups.
        middles = values.medians(self.most or BANDS).tolist()
        cuts = list(itertools.starmap(_roundest, itertools.pairwise(middles))) or [values.high]
        cuts += [np.inf] * (self.width - len(cuts))
        return replace(self, cuts=tuple(cuts), most=len(cuts) + 1, ends=values.span())


@dataclass(frozen=True)
class Curve(Shape):
    """A continuous curve that is straight between its breaks, and level beyond the outer ones.

    The column of the ramp `(low, high, zero)` is `clip(x, low, high) - zero`. `monotone` is the sign of all
    coefficients, or 0. It learns at `most` so many knots unless they are `given`; one in a product is `paired`.
    """

    ramps: tuple[tuple[float, float, float], ...] = ()
    monotone: int = 0
    most: int | None = None
    given: tuple[float, ...] = ()
    paired: bool = False

    kind, title, is_basis = "curve", "a penalised piecewise-linear curve", True
    function, nests = "s", True

    @property
    def span(self) -> tuple[float, float]:
        return float(self.breaks[0]), float(self.breaks[-1])

    @property
    def width(self) -> int:
        return len(self.ramps)

    @cached_property
    def breaks(self) -> Array:
        return np.unique(np.array(self.ramps)[:, :2])

    @cached_property
    def origins(self) -> Array:
        return np.append(self.breaks[0], self.breaks)

    def polynomials(self, coefs: Array) -> Array:
        (low, high, zero), origins = np.array(self.ramps).T, self.origins[:, None]
        slopes = (low <= origins) & (origins < high)
        slopes[0] = False
        return np.tensordot(np.stack([origins.clip(low, high) - zero, slopes], axis=1), coefs, 1)

    def endings(self) -> list[str]:
        names, endings = dict(zip(self.breaks.tolist(), _spelled(self.breaks, 3), strict=True)), []
        for place, (low, high, zero) in enumerate(self.ramps):
            if not (place or self.paired):
                endings.append("")
            elif self.monotone:
                endings.append(f" from {names[low]} to {names[high]}")
            else:
                endings.append(f">{names[low]}" if zero == low else f"<{names[high]}")
        return endings

    def recipe(self) -> tuple[Array, Array]:
        return _one_each(RAMP, *np.array(self.ramps).T)

    def in_product(self) -> Self:
        return replace(self, paired=True, most=PRODUCT_KNOTS if self.most is None else self.most)

    def learned(self, values: Distribution) -> Self:
        # Knots are means of groups, so they follow any change of units, and are no row's value.
        knots = self.given or values.means((KNOTS if self.most is None else self.most) + 2)[1:-1].tolist()
        low, high = values.span()
        ramps = self._ramps(min(low, *knots, np.inf), knots, max(high, *knots, -np.inf))
        ramps += [(ramps[0][0],) * 3] * (self.width - len(ramps))
        return replace(self, ramps=tuple(ramps), most=self.most if self.ramps else len(knots))

    def _ramps(self, low: float, knots: Sequence[float], high: float) -> list[tuple[float, float, float]]:
        """A main effect begins with the straight line, so that the penalty can leave just that."""
        line, half = (low, high, low), len(knots) // 2
        above, below = [(knot, high, knot) for knot in knots], [(low, knot, knot) for knot in knots]
        if self.paired:  # from the middle outward, so that a product covers a corner
            return below[: half + 1] + above[half:] or [line, (low, high, high)]
        if (
            self.monotone
        ):  # each coefficient adds to one slope, so a bound on its sign is a bound on the curve's
            return [line, *((a, b, a) for a, b in itertools.pairwise([low, *knots, high]) if knots)]
        # Each bend slopes on the side with more rows. Per standard deviation, one near an end is then not cheap.
        return [line, *above[:half], *below[half:]]

    def joined(self, coefs: Array, other: Self, others: Array) -> tuple[Self, Array]:
        return replace(self, ramps=self.ramps + other.ramps), np.concatenate([coefs, others])

    def centered(self, coefs: Array, means: Array) -> tuple[Self, Array]:
        ramps = (
            (low, high, zero + mean)
            for (low, high, zero), mean in zip(self.ramps, means.tolist(), strict=True)
        )
        return replace(self, ramps=tuple(ramps)), coefs


@dataclass(frozen=True)
class Polynomial(Shape):
    """Orthogonal polynomials: a column is the product of `(x - root) / scale` over its `roots`."""

    roots: tuple[tuple[float, ...], ...] = ()
    scale: float = 1.0
    most: int = 1
    ends: tuple[float, float] | None = None

    kind, title, is_basis = "polynomial", "orthogonal polynomials", True
    function = "poly"

    @property
    def width(self) -> int:
        return len(self.roots)

    @property
    def origins(self) -> Array:
        return np.array(self.roots[0])

    def polynomials(self, coefs: Array) -> Array:
        powers = np.zeros((self.width + 1, self.width))
        for column, roots in enumerate(self.roots):
            if roots:
                own = np.polynomial.polynomial.polyfromroots(np.array(roots) - self.origins[0])
                powers[: len(own), column] = own / self.scale ** len(roots)
        return np.tensordot(powers, coefs, 1)[None]

    def endings(self) -> list[str]:
        return [f"[{degree}]" for degree in range(1, self.width + 1)]

    def recipe(self) -> tuple[Array, Array]:
        # The last element is 0, for an empty column.
        elements, _ = _one_each(RAMP, [-np.inf] * (sum(map(len, self.roots)) + 1), np.inf, 0.0)
        elements[:, ZERO], elements[:-1, SCALE], elements[-1, SCALE] = (
            [*sum(self.roots, ()), 0],
            1 / self.scale,
            0,
        )
        recipes, start = np.full((self.width, self.width), -1), 0
        for own, roots in zip(recipes, self.roots, strict=True):
            own[: len(roots) or 1] = range(start, start := start + len(roots)) or len(elements) - 1
        return elements, recipes

    def learned(self, values: Distribution) -> Self:
        shares = values.weights / values.weights.sum()
        mean = shares @ values.values
        scale = float(np.sqrt(shares @ (values.values - mean) ** 2)) or 1.0
        x, degree = (values.values - mean) / scale, max(1, min(self.most, len(shares) - 1))
        # The roots of the k-th orthogonal polynomial are the eigenvalues of multiplying by x among the first k.
        basis = np.linalg.qr(np.sqrt(shares)[:, None] * np.vander(x, degree, increasing=True))[0]
        product = (basis.T * x) @ basis
        roots = [
            tuple((mean + scale * np.linalg.eigvalsh(product[:k, :k])).tolist()) for k in range(1, degree + 1)
        ]
        roots += [()] * (self.width - degree)
        return replace(self, roots=tuple(roots), scale=scale, most=len(roots), ends=values.span())


SHAPES: dict[str, type[Shape]] = {shape.kind: shape for shape in (Line, Levels, Bands, Curve, Polynomial)}


def _one_each(
    kind: int, low: Sequence[float] | Array, high: Array | float, zero: Array | float
) -> tuple[Array, Array]:
    """A recipe in which each column is one element."""
    elements = np.zeros((len(low), FILL + 1))
    elements[:, [KIND, SCALE]] = kind, 1
    elements[:, LOW], elements[:, HIGH], elements[:, ZERO] = low, high, zero
    return elements, np.arange(len(low))[:, None]


def _roundest(low: float, high: float) -> float:
    """The number above `low` and up to `high` that has the fewest digits; of several, the nearest to the middle."""
    top = math.floor(math.log10(max(abs(low), abs(high)))) + 1
    for power, multiple in itertools.product(range(top, max(top - 16, -300), -1), (10, 5)):
        middle = (low + high) / 2 / (multiple * 10.0 ** (power - 1))
        for count in sorted({math.floor(middle), math.ceil(middle)}, key=lambda own: abs(own - middle)):
            if low < (cut := float(f"{count * multiple}e{power - 1}")) <= high:
                return cut
    return high


def _spelled(numbers: Sequence[float] | Array, least: int) -> list[str]:
    """The numbers with at `least` so many digits, and as many as tell them apart."""
    for digits in range(least, 18):
        if len(set(names := [f"{float(f'{number:.{digits}g}'):.15g}" for number in numbers])) == len(names):
            break
    return names
