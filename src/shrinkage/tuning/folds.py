"""Which rows train and which are held out."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from shrinkage.arrays import Array, as_labels
from shrinkage.designs.in_memory import MemoryDesign
from shrinkage.designs.shuffling import deal
from shrinkage.errors import InputError
from shrinkage.models.problem import Problem


@dataclass(frozen=True, eq=False)
class Split:
    """One fold. In memory, rows are boolean masks."""

    train: Any
    test: Any
    # Whether every row that is not held out trains, so that the fold's sums follow by subtraction.
    complementary: bool = True


def make_splits(problem: Problem, folds: Any, seed: int) -> list[Split]:
    """The splits for a number of folds, balanced over classes or events, or for one label per row."""
    design = problem.design
    assert isinstance(design, MemoryDesign)
    used = design.response.weights > 0
    if isinstance(folds, Integral):
        if not 2 <= int(folds) <= used.sum():
            raise InputError(f"`folds` must be from 2 to the number of rows ({used.sum()}), not {folds}.")
        strata = problem.family.strata(design.response.y)
        labels = np.full(design.n_rows, -1)
        labels[used] = _balanced(
            np.zeros(used.sum(), np.intp) if strata is None else strata[used], int(folds), seed
        )
    else:
        labels = as_labels(folds, "folds")[1]
        if len(labels) != design.n_rows:
            raise InputError(
                f"`folds` must be a count or one label per row ({design.n_rows}), not {len(labels)}."
            )
    present = np.flatnonzero(np.bincount(labels[used]))
    if len(present) < 2:
        raise InputError("`folds` must have at least 2 different labels among the rows of positive weight.")
    return [Split(labels != label, labels == label) for label in present]


def _balanced(strata: Array, folds: int, seed: int) -> Array:
    sizes = np.bincount(strata)
    return deal(strata, np.zeros_like(sizes), sizes, folds, seed)
