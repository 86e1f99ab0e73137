"""Weighted means, deviations and cross-products of the columns, safe from cancellation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shrinkage._support.arrays import Array, to_host
from shrinkage._support.lazy import lazy
from shrinkage.designs.base import Block, Design, Pass, Sums
from shrinkage.errors import Advice, InputError, Row
from shrinkage.families.base import Family

# A variance below this share of the squares that it came from has lost too many digits.
_CANCELLED, _ROUNDING = 1e-3, 1e-10
# Under this many cells, shifting every column is cheaper than choosing which.
_ALWAYS_SHIFTED = 20_000


@dataclass(frozen=True, eq=False)
class Moments:
    """Sums over rows for the columns of X followed by the family's targets, each less its `shift`."""

    shift: Array
    weight: float
    count: int  # rows of positive weight
    sums: Array
    squares: Array
    products: Array | None

    @lazy
    def means(self) -> Array:
        """Weighted means."""
        return self.shift + self.sums / self.weight

    @lazy
    def scatter(self) -> Array:
        """Weighted sums of squares about the means; exactly 0 for a constant column."""
        return np.maximum(self.squares - self.sums * (self.sums / self.weight), 0)

    @lazy
    def deviations(self) -> Array:
        """Weighted standard deviations, with divisor `weight`."""
        return np.sqrt(self.scatter / self.weight)

    def covariance(self) -> Array:
        """The weighted covariance matrix."""
        assert self.products is not None
        offsets = self.sums / self.weight
        covariance = self.products / self.weight
        covariance -= offsets[:, None] * offsets
        return covariance


def measure(design: Design, family: Family, products: bool, names: Sequence[str] | None = None) -> Moments:
    """Measure the columns, in one pass unless the first rows misjudge a column's mean. Checks that X is finite."""
    with np.errstate(all="ignore"):
        moments = sum_moments(design, family, _guess_shift(design, family), products)
        if not np.isfinite(moments.squares).all():
            raise _nonfinite_error(design, moments, names)
        # Each round gains 16 digits on a constant column's value, and then its squares are exactly 0.
        for _ in range(4):
            cancelled = moments.scatter < _CANCELLED * moments.squares
            if not cancelled.any():
                break
            # No number of rounds would reach a value of 0, so a mean that is only rounding error is taken for that.
            means = moments.means * (np.abs(moments.means) > _ROUNDING * np.abs(moments.shift))
            moments = sum_moments(design, family, np.where(cancelled, means, moments.shift), products)
    if moments.squares.min() < 1e-290 and len(
        faint := np.flatnonzero((moments.squares < 1e-290) & (moments.sums != 0))
    ):
        raise InputError(f"{_name(design, faint[0], names)} varies by less than 1e-145; rescale it.")
    return moments


def remaining(total: Moments, removed: Moments, rest: Design, family: Family) -> Moments:
    """The moments of the rows `rest`, by subtraction where that is accurate."""
    products = None if total.products is None else total.products - removed.products
    moments = Moments(
        total.shift,
        total.weight - removed.weight,
        total.count - removed.count,
        total.sums - removed.sums,
        total.squares - removed.squares,
        products,
    )
    if moments.weight < _CANCELLED * total.weight:
        return measure(rest, family, products is not None)
    doubtful = moments.scatter < _CANCELLED**2 * total.squares
    if not doubtful.any():
        return moments
    direct = measure(rest, family, products=False)
    if products is None:
        return direct
    if direct.scatter[doubtful].any():
        return measure(rest, family, products=True)
    # The doubtful columns are constant in these rows, which is common for a rare category.
    products[doubtful] = products[:, doubtful] = 0
    return replace(
        moments,
        shift=np.where(doubtful, direct.means, total.shift),
        sums=np.where(doubtful, 0, moments.sums),
        squares=np.where(doubtful, 0, moments.squares),
    )


def sum_moments(design: Design, family: Family, shift: Array, products: bool) -> Moments:
    """One pass of sums about a given shift."""
    weight, count, sums, squares, cross, border = design.reduce(_MomentSums(family, shift, products))
    if products:
        columns = design.n_columns
        cross, inner = np.empty((len(shift), len(shift))), cross
        cross[:columns, :columns], cross[columns:], cross[:, columns:] = inner, border, border.T
    return Moments(shift, float(weight), int(count), sums, squares, cross)


@dataclass(frozen=True, eq=False)
class _MomentSums(Pass):
    family: Family
    shift: Array
    products: bool

    uses_loss = False

    @property
    def width(self) -> int:
        return len(self.shift) // 16 + 1 if self.products else 1

    def size(self, columns: int) -> int:
        return columns**2 if self.products else columns

    @np.errstate(all="ignore")  # non-finite input is reported afterwards
    def __call__(self, block: Block) -> Sums:
        response, columns, shift = block.response, block.x.shape[1], self.shift
        weights = response.weights if response.weighted else None
        x = block.x.shifted(shift[:columns] if shift[:columns].any() else None)
        targets = self.family.targets(response) - np.asarray(shift[columns:, None], like=response.y)
        weighted = targets * response.weights
        cross = border = None
        if self.products:
            cross, along = x.gram(weights), x.backward(np.concatenate([response.weights[None], weighted]))
            border = np.concatenate([along[1:], to_host(weighted @ targets.T)], axis=1)
            totals, squares = along[0], cross.diagonal()
        else:
            totals, squares = x.column_sums(response.weights, response.weighted)
        sums = np.concatenate([totals, to_host(weighted.sum(axis=1))])
        squares = np.concatenate([squares, to_host((weighted * targets).sum(axis=1))])
        weight, count = float(response.weights.sum()), int(np.count_nonzero(response.weights))
        return weight, count, sums, squares, cross, border


def _guess_shift(design: Design, family: Family) -> Array:
    """A value of each column whose mean looks large beside its spread, and 0 for the others."""
    head = design.head()
    x = np.zeros((1, design.n_columns)) if design.sparse else head.x.to_array()
    targets = family.targets(head.response)
    if not design.sparse and design.n_rows * design.n_columns < _ALWAYS_SHIFTED:
        return np.concatenate([x[0], targets[:, 0]])
    low = np.concatenate([x.min(axis=0), targets.min(axis=1)])
    high = np.concatenate([x.max(axis=0), targets.max(axis=1)])
    return np.where(np.abs(low) > 2 * (high - low), low, 0.0)


def _name(design: Design, column: int, names: Sequence[str] | None) -> str:
    if column >= design.n_columns:
        return "y or the offset"
    return f"Column {column if names is None else repr(names[column])} of X"


def _nonfinite_error(design: Design, moments: Moments, names: Sequence[str] | None) -> InputError:
    found = design.find_nonfinite()
    if found is None:
        column = int(np.isfinite(moments.squares).argmin())
        return InputError(f"{_name(design, column, names)} has values beyond 1e150; rescale it.")
    row, column, value = found
    dropping = Advice("missing='drop'", "`missing='drop'` or ")
    remedy = (
        ("Remove it, or set ", dropping, "`missing='impute'`.")
        if np.isnan(value)
        else ("Remove or replace it.",)
    )
    return InputError(
        f"{_name(design, column, names)} is {value}",
        Row(row),
        ". ",
        *remedy,
        column=column if names is None else names[column],
    )
