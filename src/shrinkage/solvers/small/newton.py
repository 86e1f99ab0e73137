"""Newton's method for one lambda after another, on a standardised copy of the working set's columns.

It has no line search. Where it does not converge it gives up, and the general method takes over.
"""

import numpy as np
from numpy import uint64

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.by_address import call
from shrinkage._support.compiled.decorators import callee, fortran
from shrinkage.penalties.terms import descent_rate
from shrinkage.solvers.inner.active_set import solve_one
from shrinkage.solvers.inner.row_products import add_dots, add_rows
from shrinkage.solvers.small.loss import ETA, LOSS, OFFSET, SLOPE, SPARE, WEIGHT

# What is kept for each coordinate. `MODEL` is the gradient of the quadratic model, and `DEFECT` is what the model
# missed in the last step along the path, which it will miss again in the next.
L1, L2, LOWER, UPPER, COEF, GRADIENT, MODEL, DEFECT, PER_MEMBER = range(9)
# What is kept for each lambda. `FINEST` is the tolerance to which a model is solved.
LAMBDA, TARGET, FINEST, MEAN_LOSS, VIOLATION, ROUNDS, PER_LAMBDA = range(7)
# The state between lambdas: the size of the factor, and the rounds left before a new Hessian pays.
FACTOR_SIZE, PATIENCE = range(2)

_MOST_ROUNDS = 14
# A round that leaves more than this share of the violation calls for a new Hessian.
_SLOW_RATE = 0.3
# A Hessian and its factor take about one round for so many coordinates.
_COORDINATES_PER_ROUND = 10

_syrk = fortran("blas", "dsyrk", 10)


@callee
def evaluate(vectors: Array, count: int, own: Array, rows: Array, loss: tuple, scratch: tuple) -> float:
    """Fill `ETA`, `SLOPE` and `GRADIENT` at `COEF`, and return the loss."""
    length, total = uint64(rows.shape[1]), 0.0
    for i in range(length):
        rows[ETA, i] = rows[OFFSET, i]
    add_rows(vectors, count, own[COEF], scratch[1][2], rows[ETA])
    call(loss[0], (rows, loss[1], 0.0))
    for j in range(count):
        own[GRADIENT, j] = 0.0
    add_dots(vectors, count, scratch[4], rows[SLOPE], own[GRADIENT])  # its ranking is 0, 1, 2, ...
    for i in range(length):
        total += rows[LOSS, i]
    return total


@callee
def _form_hessian(
    vectors: Array, scaled: Array, count: int, rows: Array, loss: tuple, hessian: Array, scratch: tuple
) -> None:
    """The Hessian at `ETA`. It only preconditions, so the curvature may be a difference of two slopes."""
    length, step = uint64(rows.shape[1]), 1e-9
    for i in range(length):
        rows[SPARE, i], step = rows[SLOPE, i], max(step, 1e-6 * abs(rows[ETA, i]))
    call(loss[0], (rows, loss[1], step))
    for i in range(length):
        rows[SPARE, i] = np.sqrt(rows[WEIGHT, i] if loss[2] else abs(rows[SLOPE, i] - rows[SPARE, i]) / step)
    for j in range(uint64(count)):
        for i in range(length):
            scaled[j, i] = vectors[j, i] * rows[SPARE, i]
    # Fortran takes every argument by address: "L", "T", the order, the depth and the stride; then 1 and 0.
    arguments, scalars = scratch[2], scratch[3]
    arguments[0], arguments[1], arguments[2] = 0x4C4C4C4C, 0x54545454, count
    arguments[3], arguments[4], scalars[0], scalars[1] = length, hessian.shape[1], 1.0, 0.0
    first, one = arguments.ctypes.data, scalars.ctypes.data
    order, depth, stride, zero = first + uint64(8), first + uint64(12), first + uint64(16), one + uint64(8)
    _syrk(
        first,
        first + uint64(4),
        order,
        depth,
        one,
        scaled.ctypes.data,
        depth,
        zero,
        hessian.ctypes.data,
        stride,
    )
    for j in range(uint64(count)):
        for k in range(j):
            hessian[j, k] = hessian[k, j]


@callee
def converge(
    vectors: Array, scaled: Array, count: int, own: Array, rows: Array, loss: tuple, fit: Array, state: Array,
    system: tuple, scratch: tuple,
) -> bool:  # fmt: skip
    """Move `COEF`, which has been evaluated, to the solution at the lambda of `fit`. Returns whether it got there.

    `loss` holds the address and the setting of the family's formula, and whether it is quadratic.
    """
    penalty, coef, model = (own[L1], own[L2], own[LOWER], own[UPPER]), own[COEF, :count], own[MODEL, :count]
    lambda_, previous = fit[LAMBDA], np.inf
    for j in range(count):
        model[j] = own[GRADIENT, j] + own[DEFECT, j]
    for rounds in range(1, _MOST_ROUNDS):
        if state[PATIENCE] <= 0:
            _form_hessian(vectors, scaled, count, rows, loss, system[0], scratch)
            state[FACTOR_SIZE], state[PATIENCE] = 0, 2 + count // _COORDINATES_PER_ROUND
            for j in range(count):
                model[j], own[DEFECT, j] = own[GRADIENT, j], 0.0
        state[FACTOR_SIZE] = solve_one(
            system, state[FACTOR_SIZE], penalty, coef, model, lambda_, fit[FINEST], scratch
        )
        fit[MEAN_LOSS], worst = evaluate(vectors, count, own, rows, loss, scratch), 0.0
        for j in range(count):
            own[DEFECT, j] += own[GRADIENT, j] - model[j]
            model[j] = own[GRADIENT, j]
            slope = model[j] + lambda_ * own[L2, j] * coef[j]
            worst = max(
                worst, descent_rate(coef[j], slope, lambda_ * own[L1, j], own[LOWER, j], own[UPPER, j])
            )
        fit[VIOLATION], fit[ROUNDS] = worst, rounds
        if not abs(fit[MEAN_LOSS]) < np.inf:
            return False
        if worst <= fit[TARGET]:
            return True
        if not loss[2]:
            state[PATIENCE] = 0 if worst > _SLOW_RATE * previous else state[PATIENCE] - (rounds > 1)
        previous = worst
    return False
