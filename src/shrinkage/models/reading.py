"""Reading what a model uses of a table, or of one case."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from shrinkage._support.arguments import require_choice
from shrinkage._support.arrays import Array
from shrinkage._support.lazy import lazy
from shrinkage.families import Family
from shrinkage.models.contributions import Contributions
from shrinkage.models.extrapolation import Limits, warn_unobserved
from shrinkage.models.warning import warn
from shrinkage.problem.description import Training
from shrinkage.problem.new_rows import role_values
from shrinkage.problem.roles import total_offset
from shrinkage.tables.cases import one_case
from shrinkage.tables.expansion import MISSING
from shrinkage.tables.factors import Input
from shrinkage.tables.text import as_label

# A block of rows stays in the cache while every term reads it.
_BLOCK_CELLS, _BLOCK_ROWS = 1 << 18, range(256, 16384)
_PLAIN_NUMBERS = frozenset(
    {float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_, type(None)}
)

# What is computed from a block's cells (inputs, rows) and its mask of gaps; rows go last.
Summing = Callable[[Array, Array | None], Array]


class Cells(NamedTuple):
    """The values of a model's inputs in new rows.

    Attributes
    ----------
    block, others : ndarray of shape (inputs, rows), and a sequence of vectors
        The leading inputs, which may share the table's memory, and then the rest.
    offset, lacking : ndarray or None
        The total offset, and which rows lack the history for their lags.
    refuse : callable or None
        If `block` has not been searched for missing and infinite cells, what raises the error for them.
    """

    block: Array
    others: Sequence[Array]
    offset: Array | None
    lacking: Array | None = None
    refuse: Callable[[], object] | None = None

    def take(self, rows: slice) -> Array:
        """Some rows, as (inputs, rows)."""
        block = self.block[:, rows]
        return np.concatenate([block, *(own[None, rows] for own in self.others)]) if self.others else block


@dataclass(frozen=True, eq=False)
class TableReader:
    """Reads the inputs of `contributions` by name, and the offset that `family` needs."""

    contributions: Contributions
    family: Family

    def read(self, X: Any, offset: Any, exposure: Any, unseen: str) -> Cells:
        """The inputs of a table, or of one case."""
        require_choice(unseen, ("error", "ignore"), "unseen")
        if (case := one_case(X)) is not None and (cells := self._read_case(case, offset, exposure)):
            return cells
        from shrinkage.tables.frame import Frame

        fitted, training = self.contributions, self.contributions.training
        frame, imputes = Frame(X := training.read(X)), training.fills is not None

        def read(inputs: Sequence[Input]) -> Any:
            assert training.schema is not None
            return training.schema.read(
                frame, inputs, unseen=unseen, allow_missing=imputes, shares=training.shares
            )

        # Columns of numbers under their own names are taken together, which for a wide table is much quicker.
        plain = self._case_columns is not None and frame.number_names.issuperset(fitted.line_names)
        names, others, lacking = fitted.line_names if plain else [], [], None
        frame.refuse_doubts(names)
        if inputs := fitted.term_inputs if plain else fitted.inputs:
            found = read(inputs)
            others, lacking = [own.values(found.columns) for own in inputs], found.lacking
        return Cells(
            frame.block(names).T,
            _with_gaps(others) if imputes or lacking is not None else others,
            offset_of(training, self.family, X, offset, exposure, frame.n_rows),
            lacking,
            (lambda: read(fitted.inputs)) if names else None,
        )

    @lazy
    def _case_columns(self) -> dict[str, dict[str, int] | None] | None:
        """The columns to read besides the lines, with the codes of each category's levels; None if any is lagged."""
        schema, shares = self.contributions.training.schema, self.contributions.training.shares
        assert schema is not None
        read = [own for each in self.contributions.term_inputs for own in each.read]
        if any(own.lag for own in read):
            return None

        def codes(name: str) -> dict[str, int]:
            levels = enumerate(schema.levels[name])
            return {label: code for code, label in levels if shares is None or shares[name][code]}

        return {own.column: codes(own.column) if own.column in schema.levels else None for own in read}

    def _read_case(self, case: Mapping[str, Any], offset: Any, exposure: Any) -> Cells | None:
        """One case whose cells are plain numbers and known labels. Any other is left to the reader of tables."""
        fitted, training, named = self.contributions, self.contributions.training, self._case_columns
        if named is None:
            return None
        try:
            cells = list(map(case.__getitem__, fitted.line_names))
            cells += [case[name] if own is None else _code(case[name], own) for name, own in named.items()]
        except KeyError:
            return None
        if not _PLAIN_NUMBERS.issuperset(map(type, cells)):
            return None
        numbers = np.fromiter(cells, np.float64, len(cells))[:, None]
        if (~np.isfinite(numbers) if training.fills is None else np.isinf(numbers)).any():
            return None
        lines = len(fitted.lines)
        columns = {
            name: own if codes is None else np.array([MISSING if math.isnan(own[0]) else int(own[0])])
            for (name, codes), own in zip(named.items(), numbers[lines:], strict=True)
        }
        roles = []
        for role, given in (("offset", offset), ("exposure", exposure)):
            source = training.roles.get(role) if given is None else given
            roles.append(case.get(source) if isinstance(source, str) else source)
            if source is not None and not (isinstance(roles[-1], Real) and math.isfinite(roles[-1])):
                return None
        others = [own.values(columns) for own in fitted.term_inputs]
        others = others if training.fills is None else _with_gaps(others)
        return Cells(numbers[:lines], others, offset_of(training, self.family, None, roles[0], roles[1], 1))

    @lazy
    def _limits(self) -> Limits:
        return Limits.of_inputs(self.contributions)

    @np.errstate(invalid="ignore")
    def by_blocks(self, rows: Cells, function: Summing, width: int) -> Array:
        """Apply a function with `width` results for each row, and warn of rows that are unlike the training rows."""
        count, inputs, lacking = rows.block.shape[1], len(rows.block) + len(rows.others), rows.lacking
        imputes, unobserved = self.contributions.training.fills is not None, False
        # Where a gap is an error, it must show in the extremes.
        lesser, greater = (np.fmin, np.fmax) if imputes or lacking is not None else (np.minimum, np.maximum)
        result, extremes = np.empty((width, count)), []
        step = min(max(_BLOCK_CELLS // (inputs + width), _BLOCK_ROWS.start), _BLOCK_ROWS.stop)
        for start in range(0, count, step):
            block, gaps = slice(start, start + step), None
            cells = rows.take(block)
            extremes += [cells[:, 0]] if count == 1 else [lesser.reduce(cells, 1), greater.reduce(cells, 1)]
            if imputes and (missing := np.isnan(cells)).any():
                gaps, blank = missing, missing.all(axis=0)
                unobserved |= bool((blank if lacking is None else blank & ~lacking[block]).any())
            result[:, block] = function(cells, gaps)
        found = np.array(extremes)
        if rows.refuse is not None and (np.isinf(found) if imputes else ~np.isfinite(found)).any():
            rows.refuse()
        if count:
            self._limits.check(found)
        if unobserved:
            warn_unobserved()
        if lacking is not None and lacking.any():
            result[:, lacking] = np.nan
            warn(f"{lacking.sum():,} of the rows lack the earlier rows that their lags need, and get NaN.")
        return result


def offset_of(
    training: Training, family: Family, X: Any, offset: Any, exposure: Any, count: int
) -> Array | None:
    """The offset plus the logarithm of the exposure, as given or from the table's columns."""
    if offset is None and exposure is None and not (training.has_offset or training.has_exposure):
        return None
    offset = role_values(training, X, "offset", offset, training.has_offset, count)
    exposure = role_values(training, X, "exposure", exposure, training.has_exposure, count)
    return total_offset(family, count, offset, exposure)


def _code(cell: Any, codes: Mapping[str, int]) -> int | None:
    """The code of a label, or None if it is missing. Any other spelling is a `KeyError`."""
    cell = cell.item() if isinstance(cell, np.number | np.bool_) else cell
    return None if cell is None or (isinstance(cell, float) and math.isnan(cell)) else codes[as_label(cell)]


def _with_gaps(values: list[Array]) -> list[Array]:
    """The values, with NaN for the code of a missing category."""
    return [np.where(own == MISSING, np.nan, own) if own.dtype.kind == "i" else own for own in values]
