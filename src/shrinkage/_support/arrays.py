"""Array types, and the checks that turn a user's vector into numbers."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from shrinkage.errors import InputError, Row

# Inside a design on a GPU it is a CuPy array, which NumPy's functions dispatch to.
Array: TypeAlias = NDArray[Any]


def as_numbers(values: Any, name: str) -> Array:
    """Return `values` as finite float64, or name the first row that is not."""
    try:
        numbers = np.asarray(values)
        if numbers.dtype.kind in "cmM":
            raise TypeError(f"it has type {numbers.dtype}")
        # As objects, cells of text appear in an error as the user wrote them.
        numbers = (numbers.astype(object) if numbers.dtype.kind == "U" else numbers).astype(
            np.float64, copy=False
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold real numbers: {error}.") from None
    if isinstance(values, np.ma.MaskedArray):
        numbers = np.where(np.ma.getmaskarray(values), np.nan, numbers)
    require(np.isfinite(numbers), numbers, name, "missing and infinite values must be removed or replaced")
    return numbers


def as_vector(values: Any, name: str, length: int | None = None) -> Array:
    """Return `values` as one finite number per row."""
    numbers = as_numbers(values, name)
    if numbers.ndim == 2 and numbers.shape[1] == 1:
        numbers = numbers[:, 0]
    if numbers.ndim != 1 or length not in (None, len(numbers)):
        expected = "" if length is None else f" ({length})"
        raise InputError(f"{name} must have one value per row{expected}, but has shape {numbers.shape}.")
    return numbers


def as_labels(values: Any, name: str) -> tuple[Array, Array]:
    """Return the sorted distinct labels, and each row's position among them."""
    labels = np.asarray(values)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise InputError(f"{name} must have one label per row, but has shape {labels.shape}.")
    if labels.dtype.kind == "O":
        present = np.array(
            [isinstance(label, str | int | np.generic | float) for label in labels], dtype=bool
        )
        require(present, labels, name, "every row needs a label")
    if labels.dtype.kind in "Of":
        require(
            (labels == labels) & (labels != np.inf) & (labels != -np.inf),
            labels,
            name,
            "every row needs a label",
        )
    try:
        distinct = np.unique(labels)
        codes = distinct.searchsorted(labels)  # for few labels, faster than the inverse that `unique` offers
    except TypeError:
        raise InputError(f"{name} mixes text and numbers; use labels of one type.") from None
    return np.array(distinct.tolist()), codes


def require(valid: Array, values: Array, name: str, rule: str) -> None:
    """Raise an InputError that names the first row where `valid` is false."""
    if not valid.all():
        place = tuple(np.argwhere(~valid)[0]) if valid.ndim else ()
        raise InputError(f"{name} is {values[place]}", Row(place[0]) if place else "", f": {rule}.")


def plain(values: Array) -> Array:
    """`values` as a contiguous, writable array: the one type that a kernel is compiled for."""
    return values if values.flags.carray else np.array(values, order="C")


def on_device(values: Any) -> bool:
    """Whether `values` lies on a GPU. A PyTorch tensor that needs gradients has no CUDA array interface."""
    return type(values) is not np.ndarray and (
        getattr(values, "is_cuda", None) is True or hasattr(values, "__cuda_array_interface__")
    )


def to_host(values: Any) -> Any:
    """Bring an array back from the GPU; anything else is returned as it is."""
    if not on_device(values):
        return values
    if hasattr(values, "detach"):  # PyTorch
        return values.detach().cpu().numpy()
    return values.get() if hasattr(values, "get") else np.asarray(values)
