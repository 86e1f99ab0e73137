"""From new rows to predictions, for one fit or for a whole path."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from shrinkage._support.arguments import require_choice
from shrinkage._support.arrays import Array
from shrinkage._support.lazy import lazy
from shrinkage.errors import InputError
from shrinkage.families import Family
from shrinkage.matrices import Matrix
from shrinkage.models.contributions import Contributions
from shrinkage.models.extrapolation import Limits, warn_unobserved
from shrinkage.models.warning import warn
from shrinkage.problem.description import Training
from shrinkage.problem.new_rows import role_values
from shrinkage.problem.roles import total_offset
from shrinkage.problem.storage import in_memory, is_table
from shrinkage.tables.cases import one_case
from shrinkage.tables.expansion import MISSING
from shrinkage.tables.factors import Input
from shrinkage.tables.text import as_label

# A block of rows stays in the cache while every term reads it.
_BLOCK_CELLS, _BLOCK_ROWS = 1 << 18, range(256, 16384)
# Where a model uses less than this share of an array's columns, collecting them beats reading all.
_FEW_COLUMNS = 1 / 32
_PLAIN_NUMBERS = frozenset(
    {float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_, type(None)}
)

# What is computed from a block's cells (inputs, rows) and its mask of gaps; rows go last.
Summing = Callable[[Array, Array | None], Array]


class Rows(NamedTuple):
    """New rows: the values of each input, the total offset, and which rows lack the history for their lags."""

    values: list[Array] | Array
    n_rows: int
    offset: Array | None
    lacking: Array | None = None

    def cells(self, block: slice) -> Array:
        """The values of some rows, as (inputs, rows)."""
        if isinstance(self.values, np.ndarray):
            return self.values[:, block]
        cells = np.array([own[block] for own in self.values], dtype=np.float64)
        return cells.reshape(len(self.values), len(range(self.n_rows)[block]))


@dataclass(frozen=True, eq=False)
class Scorer:
    """Predicts for several fits of one problem, reading only the columns that they use.

    Attributes
    ----------
    families : sequence of Family
        One for each fit, with its own parameters.
    columns, slopes, constants : ndarray of shape (m,), (m, fits * outputs) and (fits * outputs,)
    single : bool
        There is one fit, and predictions have no axis for it.
    """

    training: Training
    families: Sequence[Family]
    columns: Array
    slopes: Array
    constants: Array
    single: bool

    @lazy
    def contributions(self) -> Contributions:
        """The variables that are used."""
        return Contributions.of(self.training, self.columns, self.slopes)

    def predict(self, X: Any, offset: Any, kind: str, exposure: Any, unseen: str) -> Array:
        """See `Model.predict`."""
        require_choice(kind, ("response", "link", "class"), "kind")
        if kind == "class" and not self.families[0].classes:
            raise InputError(f"A {self.families[0].name} model has no classes; use `kind='response'`.")
        if not in_memory(X):
            from shrinkage.models.stored_prediction import predict_stored

            return predict_stored(self, X, offset, kind, exposure, unseen)
        return self.results(self.links(X, offset, exposure, unseen), kind)

    def results(self, links: Array, kind: str) -> Array:
        """The predictions of one `kind`, with rows first, from the linear predictors (fits, outputs, rows)."""
        values, fits = links, zip(self.families, links, strict=True)
        if kind == "class":
            if np.isnan(links).any():
                raise InputError(
                    "Rows without the history for their lags have no class; use `kind='response'`."
                )
            values = np.array(self.families[0].classes)[[family.classify(eta) for family, eta in fits]][
                :, None
            ]
        elif kind == "response":
            values = np.array([family.mean(eta) for family, eta in fits])
        values = values.transpose(2, 0, 1)
        return values[:, 0 if self.single else slice(None), 0 if values.shape[2] == 1 else slice(None)]

    def links(self, X: Any, offset: Any, exposure: Any, unseen: str) -> Array:
        """The linear predictors of rows in memory, as (fits, outputs, rows)."""
        if self.reads_by_name(X):
            rows = self.read(X, offset, exposure, unseen)
            eta, total = self.by_blocks(rows, self.contributions.total, len(self.constants)), rows.offset
        else:
            X = self.training.read(X)
            eta = self._product(self.training.matrix(X, unseen))
            total = self.total_offset(X, offset, exposure, eta.shape[1])
        eta += self.constants[:, None]
        eta = eta.reshape(len(self.families), len(eta) // len(self.families), eta.shape[1])
        return eta if total is None else eta + total

    def reads_by_name(self, X: Any) -> bool:
        """Whether the model has a table's columns, and X has their names or, for curves on an array, their order."""
        if (schema := self.training.schema) is None:
            return False
        records = isinstance(X, list) and len(X) > 0 and isinstance(X[0], Mapping)
        return schema.positional or isinstance(X, Mapping) or hasattr(X, "iloc") or is_table(X) or records

    def total_offset(self, X: Any, offset: Any, exposure: Any, count: int) -> Array | None:
        """The offset plus the logarithm of the exposure, as given or from the table's columns."""
        training = self.training
        offset = role_values(training, X, "offset", offset, training.has_offset, count)
        exposure = role_values(training, X, "exposure", exposure, training.has_exposure, count)
        return total_offset(self.families[0], count, offset, exposure)

    def read(self, X: Any, offset: Any, exposure: Any, unseen: str) -> Rows:
        """The inputs of a table, or of one case."""
        require_choice(unseen, ("error", "ignore"), "unseen")
        training, inputs = self.training, self.contributions.inputs
        if (case := one_case(X)) is not None and (rows := self._read_case(case, offset, exposure)):
            return rows
        assert training.schema is not None
        X, imputes = training.read(X), training.fills is not None
        read = training.schema.read(X, inputs, unseen=unseen, allow_missing=imputes, shares=training.shares)
        values = [own.values(read.columns) for own in inputs]
        values = _with_gaps(values) if imputes or read.lacking is not None else values
        return Rows(values, read.n_rows, self.total_offset(X, offset, exposure, read.n_rows), read.lacking)

    @lazy
    def _term_inputs(self) -> list[Input]:
        return self.contributions.inputs[len(self.contributions.lines) :]

    @lazy
    def _case_columns(self) -> dict[str, dict[str, int] | None] | None:
        """The columns to read besides the lines, with the codes of each category's levels; None if any is lagged."""
        assert self.training.schema is not None
        levels, shares = self.training.schema.levels, self.training.shares
        read = [own for each in self._term_inputs for own in each.read]
        if any(own.lag for own in read):
            return None
        return {
            name: {
                label: code for code, label in enumerate(levels[name]) if shares is None or shares[name][code]
            }
            if name in levels
            else None
            for name in (own.column for own in read)
        }

    def _read_case(self, case: dict[str, Any], offset: Any, exposure: Any) -> Rows | None:
        """One case whose cells are plain numbers and known labels. Any other is left to the reader of tables."""
        if self._case_columns is None:
            return None
        lines = self.contributions.line_names
        cells = [case.get(name, "") for name in lines]
        for name, codes in self._case_columns.items():
            cell = case.get(name, "")
            cells.append(cell if codes is None else _code(cell, codes))
        if not _PLAIN_NUMBERS.issuperset(map(type, cells)):
            return None
        numbers = np.array(cells, dtype=np.float64)[:, None]
        if (~np.isfinite(numbers) if self.training.fills is None else np.isinf(numbers)).any():
            return None
        columns = {
            name: own if codes is None else np.array([MISSING if math.isnan(own[0]) else int(own[0])])
            for (name, codes), own in zip(self._case_columns.items(), numbers[len(lines) :], strict=True)
        }
        roles = []
        for role, given in (("offset", offset), ("exposure", exposure)):
            source = self.training.roles.get(role) if given is None else given
            roles.append(case.get(source) if isinstance(source, str) else source)
            if source is not None and not (isinstance(roles[-1], Real) and math.isfinite(roles[-1])):
                return None
        others = [own.values(columns) for own in self._term_inputs]
        others = others if self.training.fills is None else _with_gaps(others)
        values = np.concatenate([numbers[: len(lines)], np.reshape(others, (-1, 1))])
        return Rows(values, 1, self.total_offset(None, roles[0], roles[1], 1))

    def by_blocks(self, rows: Rows, function: Summing, width: int) -> Array:
        """Apply a function with `width` results for each row, and warn of rows that are unlike the training rows."""
        result, inputs = np.empty((width, rows.n_rows)), len(rows.values)
        least, most, unobserved = np.full(inputs, np.nan), np.full(inputs, np.nan), False
        step = min(max(_BLOCK_CELLS // (inputs + width), _BLOCK_ROWS.start), _BLOCK_ROWS.stop)
        for start in range(0, rows.n_rows, step):
            block, gaps = slice(start, start + step), None
            cells = rows.cells(block)
            least, most = np.fmin(least, np.fmin.reduce(cells, 1)), np.fmax(most, np.fmax.reduce(cells, 1))
            if self.training.fills is not None and (missing := np.isnan(cells)).any():
                gaps, blank = missing, missing.all(axis=0)
                unobserved |= bool((blank if rows.lacking is None else blank & ~rows.lacking[block]).any())
            result[:, block] = function(cells, gaps)
        self._input_limits.check(least, most)
        if unobserved:
            warn_unobserved()
        if rows.lacking is not None and rows.lacking.any():
            result[:, rows.lacking] = np.nan
            warn(
                f"{rows.lacking.sum():,} of the rows lack the earlier rows that their lags need, and get NaN."
            )
        return result

    @lazy
    def _input_limits(self) -> Limits:
        return Limits.of_inputs(self.contributions)

    @lazy
    def _column_limits(self) -> Limits:
        return Limits.of_columns(self.training, self.columns)

    @np.errstate(invalid="ignore")
    def _product(self, x: Matrix) -> Array:
        """What the columns of a matrix add, as (fits * outputs, rows)."""
        eta, columns = None, self.columns
        if len(columns) > _FEW_COLUMNS * x.shape[1]:
            coefs = np.zeros((len(self.constants), x.shape[1]))
            coefs[:, columns] = self.slopes.T
            eta = x.forward(coefs)
        # A missing cell spoils the product even in a column that is not used.
        if eta is None or not np.isfinite(eta).all():
            eta = self.used_columns(x).forward(np.ascontiguousarray(self.slopes.T))
        if eta.size and not x.sparse:
            # Reading X again would take longer than predicting. A far value that matters makes its row extreme.
            ends = x.take_rows(np.array([eta[-1].argmin(), eta[-1].argmax()])).to_array()[:, columns]
            self._column_limits.check(np.fmin(*ends), np.fmax(*ends))
        return eta

    def used_columns(self, x: Matrix) -> Matrix:
        """The columns of a matrix that are used, with their gaps filled if the model imputes."""
        x, fills = x.take_columns(self.columns), self.training.fills
        if fills is not None and x.shape[1]:
            if (x.gaps().forward(np.ones((1, x.shape[1]))) == x.shape[1]).any():
                warn_unobserved()
            x = x.filled(fills[self.columns])
        self.training.refuse_nonfinite(x, self.columns)
        return x


def _code(cell: Any, codes: Mapping[str, int]) -> int | str | None:
    """The code of a label; None if it is missing, and text if it is none of the levels as they are spelled."""
    cell = cell.item() if isinstance(cell, np.number | np.bool_) else cell
    return (
        None
        if cell is None or (isinstance(cell, float) and math.isnan(cell))
        else codes.get(as_label(cell), "")
    )


def _with_gaps(values: list[Array]) -> list[Array]:
    """The values, with NaN for the code of a missing category."""
    return [np.where(own == MISSING, np.nan, own) if own.dtype.kind == "i" else own for own in values]
