"""New rows that come as a dict, a series or a list of dicts."""

from collections.abc import Mapping
from typing import Any

from shrinkage.errors import InputError


def one_case(X: Any) -> dict[str, Any] | None:
    """The cells by name, if `X` is a dict of single values, a series or a table of one row."""
    if isinstance(X, Mapping):
        kinds = set(map(type, X.values()))
        several = any(hasattr(kind, "__len__") and not issubclass(kind, str) for kind in kinds)
        return None if several else X if type(X) is dict else dict(X)
    shape: Any = getattr(X, "shape", ())
    if hasattr(X, "iloc") and not hasattr(X, "__dask_graph__"):
        if len(shape) == 2 and shape[0] != 1:
            return None
        names, cells = (X.index, X) if len(shape) == 1 else (X.columns, X.to_numpy(dtype=object)[0])
        case = dict(zip(map(str, names.tolist()), cells.tolist(), strict=True))
    elif (to_rows := getattr(X, "to_dicts", None) or getattr(X, "to_pylist", None)) and shape[:1] == (1,):
        case = to_rows()[0]
    else:
        return None
    return case if len(case) == shape[-1] else None  # a repeated name is refused by the reader of tables


def as_table(X: Any) -> Any:
    """The table of a dict of cells or of columns, a series, or a list of dicts. Any other X is left as it is."""
    is_series = hasattr(X, "iloc") and X.ndim == 1
    is_records = isinstance(X, list) and X and all(isinstance(row, Mapping) for row in X)
    if not (isinstance(X, Mapping) or is_series or is_records):
        return X
    import pandas

    try:
        return pandas.DataFrame(X if (case := one_case(X)) is None else [case])
    except (TypeError, ValueError) as error:
        raise InputError(f"Give each name one value, or each a list of the same length: {error}.") from None
