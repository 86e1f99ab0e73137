"""A matrix that grows and shrinks in place keeps its cells."""

import numpy as np
from numpy.testing import assert_array_equal

from shrinkage.solvers.growing import grown, shrunk, whole_rows


def test_cells_survive_any_order_of_changes():
    random = np.random.default_rng(0)
    cells, labels = random.normal(size=(900, 900)), np.arange(300)
    matrix = cells[:300, :300].copy()
    for new in np.split(np.arange(300, 900), [50, 170, 200, 220, 480]):
        kept = np.flatnonzero(random.random(len(labels)) < (0.95 if len(new) % 20 else 1))
        labels = np.append(labels[kept], new)
        matrix, expected = grown(shrunk(matrix, kept), len(labels)), cells[np.ix_(labels, labels)]
        matrix[len(kept) :], matrix[:, len(kept) :] = expected[len(kept) :], expected[:, len(kept) :]
        assert whole_rows(matrix).flags.c_contiguous
        assert_array_equal(whole_rows(matrix)[:, : len(labels)], expected)
