"""What a model learns of its training columns beyond what the fit needs: their means and their ranges."""

from dataclasses import replace

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.designs.base import Block
from shrinkage.families.base import bounded_exp
from shrinkage.problem.description import Training
from shrinkage.problem.problem import Problem
from shrinkage.problem.variables import Variables

_CHUNK_CELLS, _LEAST_CHUNK_ROWS = 1 << 18, 1 << 12


def profiled(problem: Problem) -> Training:
    """`problem.training` with `means` and `ranges`. Only a table in memory is read again for them."""
    training, means = problem.training, problem.moments.means[: problem.design.n_columns]
    if training.schema is None or not problem.design.in_memory:
        return replace(training, means=means)
    rows = problem.design.whole()
    if problem.family.takes_exposure and (offset := rows.response.offset) is not None:
        sizes = rows.response.weights * bounded_exp(offset[0] - offset.max())
        means = rows.x.backward(sizes[None])[0] / sizes.sum()
    ranges = np.zeros((len(means), 2))
    if len(numbers := _numbers(training.variables)):
        ranges[numbers] = _rounded_outward(*_extremes(rows, numbers))
    return replace(training, means=means, ranges=ranges)


def _numbers(variables: Variables) -> Array:
    """The columns of the matrix that are a variable each, or one of its lags."""
    single = np.bincount(variables.sources) == 1
    for index in np.flatnonzero(~single).tolist():
        single[index] = variables[index].kind == "lags"
    return np.flatnonzero(single[variables.sources])


def _extremes(rows: Block, columns: Array) -> tuple[Array, Array]:
    x, used = rows.x, rows.response.weights > 0
    x, columns = (x.take_columns(columns), np.arange(len(columns))) if x.sparse else (x, columns)
    low, high = np.full(len(columns), np.inf), np.full(len(columns), -np.inf)
    step = max(_LEAST_CHUNK_ROWS, _CHUNK_CELLS // len(columns))
    for start in range(0, len(used), step):
        chunk, own = x.take_rows(slice(start, start + step)), used[start : start + step]
        cells = (chunk if len(columns) == x.shape[1] else chunk.take_columns(columns)).to_array()
        cells = cells if own.all() else cells[own]
        low = np.minimum(low, cells.min(axis=0, initial=np.inf))
        high = np.maximum(high, cells.max(axis=0, initial=-np.inf))
    return low, high


def _rounded_outward(low: Array, high: Array) -> Array:
    """The ranges to two digits of their width, so that a saved model holds no cell; 0 to 0 for a constant."""
    varies = high > low
    scale = 10 ** (1 - np.floor(np.log10(np.where(varies, high - low, 1.0))))
    return np.where(varies, [np.floor(low * scale) / scale, np.ceil(high * scale) / scale], 0.0).T
