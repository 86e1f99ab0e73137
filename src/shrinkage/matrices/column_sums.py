"""The weighted sums of a dense matrix's columns and of their squares, in one reading."""

import numpy as np
from numpy import uint64

from shrinkage._support.arrays import Array, plain
from shrinkage._support.compiled.decorators import kernel


def add_column_sums(x: Array, rows: Array | None, shift: Array, weights: Array, sums: Array) -> None:
    """Add to the two rows of `sums`, for `x[rows] - shift`. `x` is contiguous, and with `rows` in C order."""
    down = not x.flags.c_contiguous
    lines = np.arange(x.shape[down]) if rows is None else rows
    _add_sums(x.T if down else x, lines, down, plain(shift), plain(weights), *sums)


@kernel
def _add_sums(
    x: Array, lines: Array, down: bool, shift: Array, weights: Array, sums: Array, squares: Array
) -> None:
    """The `lines` of `x` are columns if `down`, and otherwise rows, which are taken two at a time."""
    for i in range(0, len(lines), 1 if down else 2):
        line, second = uint64(lines[i]), min(i + 1, len(lines) - 1)
        if down:
            total = square = 0.0
            for j in range(uint64(x.shape[1])):
                cell = x[line, j] - shift[line]
                total, square = total + cell * weights[j], square + cell * cell * weights[j]
            sums[line], squares[line] = sums[line] + total, squares[line] + square
            continue
        other, weight, other_weight = uint64(lines[second]), weights[i], weights[second] * (second > i)
        for j in range(uint64(x.shape[1])):
            cell, other_cell = x[line, j] - shift[j], x[other, j] - shift[j]
            sums[j] += cell * weight + other_cell * other_weight
            squares[j] += cell * cell * weight + other_cell * other_cell * other_weight
