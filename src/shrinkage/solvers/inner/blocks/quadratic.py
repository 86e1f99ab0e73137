"""The quadratic's H in three forms, and how the kernels keep its gradient up to date.

Changes of the coefficients are gathered in an `image`, from which each one's effect on a gradient can be read.
With a dense B, reading all gradients is half the time of a sweep. So a point can keep an image as its backlog.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from shrinkage._support.arrays import Array, plain
from shrinkage._support.compiled.decorators import callee, kernel
from shrinkage._support.compiled.lanes import LANES, aligned_zeros
from shrinkage._support.compiled.pointers import (
    Pointer,
    add,
    after,
    as_float32,
    clear,
    dot,
    pointers,
    scalar_code,
)
from shrinkage.penalties.groups import GroupTerms
from shrinkage.solvers.growing import whole_rows
from shrinkage.solvers.inner.column_model import ColumnModel
from shrinkage.solvers.objective import Objective

# The image is H times the changes; B times them, where H = B'B for a dense B in float32; or S B times them, where
# H = B'SB for a sparse B and a diagonal S. Float32 is enough, since an image holds the changes of a few sweeps only.
HESSIAN, DENSE, SPARSE = range(3)
# The float32 numbers that one turn of a vectorised loop takes.
_PADDING = 32
# A sparse entry takes as long as so many dense ones.
_SPARSE_COST = 8


class Quadratic(NamedTuple):
    """H. Several responses share a dense form, and each has a part of the image, `width` numbers long."""

    form: int
    cells: Array  # H, or the columns of B, as rows `stride` apart; or the entries of B, and then those of S B
    stride: int
    width: int
    lines: Array  # each coordinate's row of `cells`, or its first entry
    places: Array  # where each coordinate's part of the image starts, or each entry's place in the image
    image: Array
    height: int  # of the whole image
    backlog: int  # the length of a point's backlog
    total: int  # the coordinates
    read_cost: int  # the multiplications that read one gradient from the image


def quadratic(model: Array | ColumnModel, terms: GroupTerms) -> tuple[Quadratic, Array]:
    """The kernels' form of a model, and a diagonal that lies above each group's block of H, in order of group."""
    if not isinstance(model, ColumnModel):
        rows = whole_rows(model) if model.strides[1] == model.itemsize else model.copy()
        return _dense(HESSIAN, rows, len(model), terms)
    if has_dense_root(model.objective):
        root = _dense_root(model).view(np.float64)
        return _dense(DENSE, root, root.shape[1], terms)
    return _sparse(*model.root, terms)


def has_dense_root(objective: Objective) -> bool:
    """Whether one dense B serves all outputs, and it and the changes are well within the range of float32."""
    shared = objective.n_outputs == 1 or objective.family.quadratic
    in_range = objective.scaling.fits_single and 1e-15 < objective.residual_size < 1e15
    return shared and in_range and not objective.design.sparse


def _dense_root(model: ColumnModel) -> Array:
    """The columns of B as rows, padded with zeros to whole vectors."""
    objective, x = model.objective, model.own.to_array()
    places = objective.places[:: objective.n_outputs]
    length = -(-len(x) // _PADDING) * _PADDING
    root = aligned_zeros(len(places) * length // LANES, np.float32).reshape(-1, length)
    centers, roots = (
        objective.centers(model.shift, objective.columns),
        np.sqrt(model.row_weights(model.shared_eta)[0, 0]),
    )
    _fill_root(plain(x.T), plain(places), centers, objective.inverse, roots, root)
    return root


@kernel
def _fill_root(
    columns: Array, places: Array, centers: Array, inverse: Array, roots: Array, root: Array
) -> None:
    for line in range(len(places)):
        j = places[line]
        for i in range(len(roots)):  # the intercept's place is after the columns
            root[line, i] = roots[i] * (
                (columns[j, i] - centers[j]) * inverse[j] if j < len(columns) else 1.0
            )


def _dense(form: int, cells: Array, width: int, terms: GroupTerms) -> tuple[Quadratic, Array]:
    (members, starts), total = terms.layout, len(terms.l1)
    outputs, read_cost = total // len(cells), width if form == DENSE else 4
    lines, parts = np.divmod(members, outputs)
    layout, height = (cells.shape[1], width, lines, parts * width), outputs * width
    backlog, sums = 2 * height if form == DENSE else 0, np.zeros(total)
    model = Quadratic(form, cells, *layout, new_image(height), height, backlog, total, read_cost)
    _row_sums(model, _Sums(starts, np.arange(total), np.empty(total), sums))
    return model, sums


def _sparse(root: scipy.sparse.csc_array, signs: Array, terms: GroupTerms) -> tuple[Quadratic, Array]:
    (height, total), sign, sizes = root.shape, signs[root.indices], np.abs(root.data)
    owners = np.repeat(np.arange(total), np.diff(root.indptr))
    cells = np.unique(terms.group_of[owners] * height + root.indices, return_inverse=True)[1]
    # The means lower H, but can be counted only where they couple a coordinate to no other of its group.
    counted = (sign > 0) | (np.bincount(cells)[cells] == 1)
    sums = np.bincount(owners, counted * sign * sizes * np.bincount(cells, sizes)[cells], total)
    sums, root, cost = sums[terms.layout[0]], root[:, terms.layout[0]], _SPARSE_COST * root.nnz // total
    values = np.stack([root.data, signs[root.indices] * root.data])
    layout = root.nnz, cost, root.indptr.astype(np.intp), root.indices.astype(np.intp)
    return Quadratic(SPARSE, values, *layout, new_image(height), height, 0, total, cost), sums


def new_image(height: int) -> Array:
    """An empty image, which starts on a cache line."""
    return aligned_zeros(-(-height // LANES), np.float64).ravel()


@callee
def push(model: Quadratic, j: int, change: float) -> None:
    """Put a change of coordinate j into the image."""
    scalar_code()
    form, cells, stride, width, lines, places, image = model[:7]
    if form == SPARSE:
        for i in range(lines[j], lines[j + 1]):
            image[places[i]] += change * cells[stride + i]
        return
    line, part = after(cells, lines[j] * stride), after(image, places[j])
    if form == DENSE:
        add(np.float32(change), as_float32(line), as_float32(part), 2 * width)
    else:
        add(change, line, part, width)


@callee
def read(model: Quadratic, first: int, last: int, gradient: Pointer) -> None:
    """Add the effect of the changes in the image to `gradient[first:last]`."""
    scalar_code()
    form, cells, stride, width, lines, places, image = model[:7]
    for j in range(first, last):
        if form == HESSIAN:
            effect = image[places[j] + lines[j]]
        elif form == DENSE:
            line, part = after(cells, lines[j] * stride), after(image, places[j])
            effect = dot(as_float32(line), as_float32(part), 2 * width)
        else:
            effect = 0.0
            for i in range(lines[j], lines[j + 1]):
                effect += image[places[i]] * cells[i]
        gradient[j] += effect


@callee
def flush(model: Quadratic, point: Pointer, lazily: bool) -> None:
    """Move the changes in the image into the gradient of `point`, or `lazily` into its backlog."""
    scalar_code()
    if lazily:
        backlog, image = after(point, 2 * model.total), as_float32(model.image)
        for i in range(model.backlog):
            backlog[i] += image[i]
    else:
        read(model, np.int64(0), model.total, after(point, model.total))
    clear(model.image, model.height)


@callee
def resume(model: Quadratic, point: Pointer) -> None:
    """Move the backlog of `point` into the empty image."""
    backlog, image = after(point, 2 * model.total), as_float32(model.image)
    for i in range(model.backlog):
        image[i], backlog[i] = backlog[i], 0.0


@callee
def entries(model: Quadratic, j: int, others: Pointer, count: int, found: Pointer) -> None:
    """Fill `found` with the entries of a dense H between coordinate j and `count` others."""
    scalar_code()
    form, cells, stride, width, lines, places = model[:6]
    line, place = after(cells, lines[j] * stride), places[j]
    for i in range(count):
        other = others[i]
        if places[other] != place:
            found[i] = 0.0
        elif form == HESSIAN:
            found[i] = line[lines[other]]
        else:
            found[i] = dot(as_float32(line), as_float32(after(cells, lines[other] * stride)), 2 * width)


class _Sums(NamedTuple):
    starts: Array
    coordinates: Array
    found: Array
    sums: Array


@kernel
def _row_sums(model: Quadratic, arrays: _Sums) -> None:
    """The absolute row sums of each group's block of H."""
    scalar_code()
    (starts, coordinates, found, sums), group = pointers(arrays), 0
    for j in range(model.total):
        group += j == starts[group + 1]
        count = starts[group + 1] - starts[group]
        entries(pointers(model), j, after(coordinates, starts[group]), count, found)
        for i in range(count):
            sums[j] += abs(found[i])
