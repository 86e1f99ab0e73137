"""From new rows to predictions, for one fit or for a whole path."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy.sparse import issparse

from shrinkage._support.arguments import require_choice
from shrinkage._support.arrays import Array
from shrinkage._support.lazy import lazy
from shrinkage.errors import InputError
from shrinkage.families import Family
from shrinkage.matrices import Matrix
from shrinkage.models.contributions import Contributions
from shrinkage.models.extrapolation import Limits, warn_unobserved
from shrinkage.models.reading import TableReader, offset_of
from shrinkage.problem.description import Training
from shrinkage.problem.storage import in_memory, is_table

# Where a model uses less than this share of an array's columns, collecting them beats reading all.
_FEW_COLUMNS = 1 / 32
# Up to so many multiplications NumPy's own product serves, since making a `Matrix` would take as long.
_SMALL_PRODUCT = 1 << 18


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

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @lazy
    def contributions(self) -> Contributions:
        """The variables that are used."""
        return Contributions.of(self.training, self.columns, self.slopes)

    @lazy
    def reader(self) -> TableReader:
        """What reads those variables from a table."""
        return TableReader(self.contributions, self.families[0])

    def predict(self, X: Any, offset: Any, kind: str, exposure: Any, unseen: str) -> Array:
        """See `Model.predict`."""
        require_choice(kind, ("response", "link", "class"), "kind")
        if kind == "class" and not self.families[0].classes:
            raise InputError(f"A {self.families[0].name} model has no classes; use `kind='response'`.")
        if not in_memory(X):
            from shrinkage.models.stored_prediction import predict_stored

            return predict_stored(self, X, offset, kind, exposure, unseen)
        if self.reads_by_name(X):
            rows = self.reader.read(X, offset, exposure, unseen)
            links = self.reader.by_blocks(rows, self.contributions.total, len(self.constants))
            offset = rows.offset
        else:
            X = X if type(X) is np.ndarray else self.training.read(X)
            links = self._product(X, unseen)
            offset = offset_of(self.training, self.families[0], X, offset, exposure, links.shape[1])
        links += self.constants[0] if len(links) == 1 else self.constants[:, None]
        return self.results(links, offset, kind)

    def results(self, links: Array, offset: Array | None, kind: str) -> Array:
        """The predictions of one `kind`, with rows first, from the linear predictors (fits * outputs, rows)."""
        if self.single:
            return _result(self.families[0], links, offset, kind).T
        fits = zip(self.families, np.split(links, len(self.families)), strict=True)
        return np.moveaxis(np.array([_result(family, own, offset, kind) for family, own in fits]), -1, 0)

    def reads_by_name(self, X: Any) -> bool:
        """Whether the model has a table's columns, and X has their names or, for curves on an array, their order."""
        if (schema := self.training.schema) is None:
            return False
        records = isinstance(X, list) and len(X) > 0 and isinstance(X[0], Mapping)
        return schema.positional or isinstance(X, Mapping) or hasattr(X, "iloc") or is_table(X) or records

    @lazy
    def _coefs(self) -> Array:
        """The slopes of all columns, as (fits * outputs, p)."""
        coefs = np.zeros((len(self.constants), len(self.training.deviations)))
        coefs[:, self.columns] = self.slopes.T
        return coefs

    @lazy
    def _limits(self) -> Limits:
        return Limits.of_columns(self.training, self.columns)

    @np.errstate(invalid="ignore")
    def _product(self, X: Any, unseen: str) -> Array:
        """What the columns of a matrix add, as (fits * outputs, rows)."""
        columns, count, x = self.columns, len(self.training.deviations), None
        few, dense = len(columns) <= _FEW_COLUMNS * count, type(X) is np.ndarray
        bare = X.size * len(self.constants) <= _SMALL_PRODUCT if dense else self.single and issparse(X)
        if not (bare and X.shape[1:] == (count,) and X.dtype.kind in "biuf"):
            x = self.training.matrix(X, unseen)
            links = x.take_columns(columns).forward(self.slopes.T.copy()) if few else x.forward(self._coefs)
        elif dense:
            links = self.slopes.T @ X[:, columns].T if few else self._coefs.dot(X.T)
        else:
            links = (X @ self._coefs.T).T
        if not links.size:
            return links
        least, most = links.argmin(), links.argmax()
        if not math.isfinite(links.item(least) - links.item(most)):
            # A missing cell spoils the product even in a column that is not used.
            x = self.training.matrix(X, unseen) if x is None else x
            links = self.used_columns(x).forward(self.slopes.T.copy())
            least, most = links.argmin(), links.argmax()
        if dense if x is None else not x.sparse:
            # Reading X again would take longer than predicting. A far value that matters makes its row extreme.
            rows = [least % links.shape[1], most % links.shape[1]]
            if x is not None:
                X = x.take_rows(np.array(rows)).to_array()
            ends = X.take(rows, axis=0) if len(X) > 2 else X
            self._limits.check(ends if len(columns) == count else ends.take(columns, axis=1))
        return links

    def used_columns(self, x: Matrix) -> Matrix:
        """The columns of a matrix that are used, with their gaps filled if the model imputes."""
        x, fills = x.take_columns(self.columns), self.training.fills
        if fills is not None and x.shape[1]:
            if (x.gaps().forward(np.ones((1, x.shape[1]))) == x.shape[1]).any():
                warn_unobserved()
            x = x.filled(fills[self.columns])
        self.training.refuse_nonfinite(x, self.columns)
        return x


def _result(family: Family, links: Array, offset: Array | None, kind: str) -> Array:
    """One fit's predictions as (rows,) or (outputs, rows)."""
    links = links if offset is None else links + offset
    if kind == "class":
        if np.isnan(links).any():
            raise InputError("Rows without the history for their lags have no class; use `kind='response'`.")
        return np.array(family.classes)[family.classify(links)]
    values = links if kind == "link" else family.mean(links)
    return values[0] if len(values) == 1 else values
