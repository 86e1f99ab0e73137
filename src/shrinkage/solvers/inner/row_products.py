"""For kernels: products of a vector with some rows of a matrix, four at a time so that the loads are shared."""

from numpy import uint64

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import callee


@callee
def add_rows(matrix: Array, count: int, weights: Array, rows: Array, total: Array) -> None:
    """total += weights @ matrix[:count], from the rows whose weight is not zero, four at a time. `rows` is room."""
    used, zero = 0, matrix.dtype.type(0)
    for j in range(count):
        if weights[j] != 0:
            rows[used] = j
            used += 1
    for i in range(0, used, 4):
        a, b = uint64(rows[i]), uint64(rows[min(i + 1, used - 1)])
        c, d = uint64(rows[min(i + 2, used - 1)]), uint64(rows[min(i + 3, used - 1)])
        w, x = weights[a], weights[b] if i + 1 < used else zero
        y, z = weights[c] if i + 2 < used else zero, weights[d] if i + 3 < used else zero
        for k in range(uint64(len(total))):
            total[k] += w * matrix[a, k] + x * matrix[b, k] + y * matrix[c, k] + z * matrix[d, k]


@callee
def add_dots(matrix: Array, count: int, rows: Array, vector: Array, total: Array) -> None:
    """total[i] += matrix[i] @ vector, for i in the first `count` of `rows`."""
    for i in range(0, count, 4):
        a, b = uint64(rows[i]), uint64(rows[min(i + 1, count - 1)])
        c, d = uint64(rows[min(i + 2, count - 1)]), uint64(rows[min(i + 3, count - 1)])
        w = x = y = z = matrix.dtype.type(0)
        for k in range(uint64(len(vector))):
            w, x = w + matrix[a, k] * vector[k], x + matrix[b, k] * vector[k]
            y, z = y + matrix[c, k] * vector[k], z + matrix[d, k] * vector[k]
        total[a], total[b], total[c], total[d] = total[a] + w, total[b] + x, total[c] + y, total[d] + z
