"""scikit-learn's conventions for input, shared by `shrinkage.sklearn` and `shrinkage.neural`."""

from functools import cache
from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils._param_validation import validate_parameter_constraints
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from shrinkage._support.arrays import Array, as_labels, as_numbers, as_vector, require
from shrinkage.errors import InputError, Wording
from shrinkage.problem.alignment import refuse_misaligned
from shrinkage.problem.response import refuse_response_as_predictor, with_named_bands
from shrinkage.problem.storage import is_field, is_table

_FLOATS = (np.float64, np.float32)
_RENAMED = {
    "folds": "cv",
    "intercept": "fit_intercept",
    "lambdas": "alpha",
    "seed": "random_state",
    "threads": "n_jobs",
    "weights": "sample_weight",
}


class _EstimatorWording(Wording):
    """An estimator leaves out no column or row, reads no file, and has scikit-learn's names for options."""

    lacks = frozenset({"drop", "missing='drop'", "read_table"})

    def option(self, name: str, value: str) -> str | None:
        return f"`{_RENAMED[name]}{'=' if value else ''}{value}`" if name in _RENAMED else None


estimator_errors = _EstimatorWording().errors


class AlignedScore:
    """Listed before scikit-learn's mixins, whose `score` would match a reordered series by position."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R^2 for a regressor, and the accuracy for a classifier."""
        refuse_misaligned(X, y=y, sample_weight=sample_weight)
        return super().score(X, with_named_bands(y), sample_weight)  # type: ignore[misc]


class TableEstimator(BaseEstimator):
    """An estimator that takes tables and sparse matrices, and gaps if `missing` says so."""

    missing: str

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self.missing == "impute"
        tags.target_tags.required = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "alpha_")


def check_parameters(estimator: Any) -> None:
    """Check the parameters against the constraints that the estimator's class declares."""
    # Defaults need no check, which would take a quarter of a small fit's time.
    defaults, values = _defaults(estimator.__class__), vars(estimator)
    given = {name: values[name] for name in defaults if values[name] is not defaults[name]}
    try:
        validate_parameter_constraints(estimator._parameter_constraints, given, type(estimator).__name__)
    except ValueError as error:
        raise InputError(str(error)) from None


@cache
def _defaults(kind: Any) -> dict[str, Any]:
    return {name: parameter.default for name, parameter in signature(kind).parameters.items()}


def checked_arrays(estimator: Any, X: Any, y: Any, multi_output: bool) -> tuple[Array, Array]:
    """X as a float matrix, which may hold NaN, and y as floats. Records the number and names of columns."""
    if _is_plain(X, 2) and _is_plain(y, 1) and len(X) == len(y):
        # `validate_data` would change nothing, and takes longer than a small fit.
        estimator.n_features_in_ = X.shape[1]
        vars(estimator).pop("feature_names_in_", None)
        return X, y
    refuse_misaligned(X, y=y)
    X, y = _validate(estimator, X, y, ensure_all_finite=False, multi_output=multi_output, y_numeric=True)
    return X, y if y.dtype.kind == "f" else as_numbers(y, "y")


def _is_plain(values: Any, dimensions: int) -> bool:
    return (
        type(values) is np.ndarray
        and values.ndim == dimensions
        and values.dtype in _FLOATS
        and values.size > 0
    )


def _validate(estimator: Any, *data: Any, **options: Any) -> Any:
    try:
        return validate_data(estimator, *data, accept_sparse=("csc", "csr"), dtype=_FLOATS, **options)
    except ValueError as error:
        raise InputError(str(error)) from None


def checked_weights(sample_weight: Any, rows: int | None = None) -> Array | None:
    """One weight per row, none negative and not all zero."""
    if sample_weight is None:
        return None
    weights = as_vector(sample_weight, "sample_weight", rows)
    require(weights >= 0, weights, "sample_weight", "a weight cannot be negative")
    if not weights.any():
        raise InputError("Every sample_weight is zero; at least one must be positive.")
    return weights


def checked_inputs(estimator: Any, X: Any, reset: bool) -> Any:
    """A table or a field as it is, for the core to encode and to match by name; else a float matrix."""
    if estimator.missing not in ("error", "impute"):
        raise InputError(f"An estimator's `missing` must be 'error' or 'impute', not {estimator.missing!r}.")
    if not reset:
        check_is_fitted(estimator)
    if is_field(X) and X.ndim > 2:
        X = X.transpose("time", ..., missing_dims="ignore")
    elif not (is_table(X) and (reset or estimator._fitted_on_table)):
        finite = True if estimator.missing == "error" else "allow-nan"
        X = _validate(estimator, X, reset=reset, ensure_all_finite=finite)
    elif reset:
        if not hasattr(X, "shape"):
            raise InputError("An estimator takes a table in memory. Read the file, or use `shrinkage.fit`.")
        validate_data(estimator, X, skip_check_array=True)
    if reset:
        estimator._fitted_on_table = is_table(X)
    return X


def checked_target(estimator: Any, X: Any, y: Any, labels: bool = False, multi_output: bool = False) -> Array:
    """y as an array: one number or one label per row or, with `multi_output`, several numbers."""
    if y is None:
        raise InputError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        raise InputError(
            f"An estimator takes the values of y, not a name. Pass X[{y!r}], and drop it from X."
        )
    if is_table(X) and hasattr(X, "shape"):
        refuse_response_as_predictor(X, y, list(getattr(X, "column_names", X.columns)))
    try:
        y = np.asarray(with_named_bands(y))
        if not (multi_output and y.ndim == 2):
            y = column_or_1d(y, warn=True)
        if y.dtype.kind == "f":
            require(np.isfinite(y), y, "y", "NaN and infinity must be removed or replaced")
        if labels:
            if y.dtype.kind == "O":
                as_labels(y, "y")  # names a row that has none
            check_classification_targets(y)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(str(error)) from None
    return y


def checked_classes(y: Array, sample_weight: Any) -> Array:
    """The distinct labels, in order."""
    classes = np.unique(y)
    if len(classes) < 2:
        raise InputError(f"A classifier needs two classes or more, but y has one class, {classes.tolist()}.")
    if not (sample_weight is None or isinstance(sample_weight, str)):
        absent = np.setdiff1d(classes, y[checked_weights(sample_weight, len(y)) != 0]).tolist()
        if absent:
            raise InputError(f"The class {absent[0]!r} has no weight. Give it some, or remove its rows.")
    return classes


def require_rows_to_split(X: Any) -> None:
    """Refuse to cross-validate one row, in the words that scikit-learn expects."""
    if X.shape[0] == 1:
        raise InputError("One cannot cross-validate 1 sample. Give more rows, or a value for `alpha`.")


def as_seed(random_state: Any) -> int:
    """The core's seed for an integer, a `RandomState`, or None (NumPy's global generator)."""
    if isinstance(random_state, int | np.integer) and random_state >= 0:
        return int(random_state)
    try:
        return int(check_random_state(random_state).randint(2**31 - 1))
    except ValueError as error:
        raise InputError(f"`random_state` must be a whole number of 0 or more: {error}.") from None
