"""The quadratic in the kernels: keeping its gradient up to date."""

from typing import NamedTuple

from numpy import uint64

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import callee


class Quadratic(NamedTuple):
    """H, either dense, or as `B' S B` for a sparse B and a diagonal S; the other form's arrays are empty."""

    hessian: Array
    # For each output: up to four rows of H that wait to be added and their count, and their multiples.
    waiting: Array
    amounts: Array
    # B by columns, with the values of B and of S B; and S B times the changes that wait.
    starts: Array
    rows: Array
    values: Array
    image: Array


@callee
def _add_four(model: Quadratic, output: int, gradient: Array) -> None:
    """Add the rows of H that wait for one output to its gradient. Four at once spare loads and stores."""
    hessian, rows = model.hessian, uint64(len(model.hessian))
    waiting, amounts = model.waiting[output], model.amounts[output]
    a, b, c, d = hessian[waiting[0]], hessian[waiting[1]], hessian[waiting[2]], hessian[waiting[3]]
    p, q, r, s = amounts[0], amounts[1], amounts[2], amounts[3]
    for k in range(rows):
        gradient[output * rows + k] += p * a[k] + q * b[k] + r * c[k] + s * d[k]
    waiting[4], amounts[0], amounts[1], amounts[2], amounts[3] = 0, 0.0, 0.0, 0.0, 0.0


@callee
def push(model: Quadratic, j: int, change: float, gradient: Array) -> None:
    """`gradient += H[:, j] * change`, some of which may wait until `flush`."""
    if len(model.image):
        for i in range(model.starts[j], model.starts[j + uint64(1)]):
            model.image[model.rows[i]] += change * model.values[1, i]
        model.waiting[0, 4] = 1
        return
    output, row = divmod(j, uint64(len(model.hessian)))
    slot = model.waiting[output, 4]
    model.waiting[output, slot], model.amounts[output, slot] = row, change
    model.waiting[output, 4] = slot + uint64(1)
    if slot == 3:
        _add_four(model, output, gradient)


@callee
def pending(model: Quadratic, j: int) -> float:
    """What still waits to be added to `gradient[j]`."""
    total = 0.0
    if len(model.image):
        for i in range(model.starts[j], model.starts[j + uint64(1)]):
            total += model.image[model.rows[i]] * model.values[0, i]
    else:
        output, row = divmod(j, uint64(len(model.hessian)))
        for slot in range(4):
            total += model.amounts[output, slot] * model.hessian[model.waiting[output, slot], row]
    return total


@callee
def flush(model: Quadratic, gradient: Array) -> None:
    for output in range(uint64(len(model.waiting))):
        if model.waiting[output, 4] and len(model.image):
            for j in range(uint64(len(gradient))):
                gradient[j] += pending(model, j)
            for i in range(len(model.image)):
                model.image[i] = 0.0
            model.waiting[output, 4] = 0
        elif model.waiting[output, 4]:
            _add_four(model, output, gradient)


@callee
def copy_point(source: Array, target: Array) -> None:
    for j in range(uint64(source.shape[1])):
        target[0, j], target[1, j] = source[0, j], source[1, j]
