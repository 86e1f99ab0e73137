"""The multinomial Hessian. Block (k, l) is Z_k' diag(w p_k (delta_kl - p_l)) Z_l, for shares p and weights w."""

from itertools import combinations

import numpy as np
from numpy import uint64

from shrinkage._support.arrays import Array, plain
from shrinkage._support.compiled.decorators import kernel
from shrinkage.families.base import weighted_gram

# From so many coefficients for each class, a float32 Hessian takes only the rows that matter to each block.
_LEAST_SPARSE_BLOCK = 12
# Those are the rows whose curvature in the class, or whose product of two shares, is above this part of the average.
_LEAST_CURVATURE, _LEAST_RIVALRY = 0.1, 0.1


def class_hessian(shares: Array, weights: Array, vectors: Array, columns: Array, outputs: Array) -> Array:
    """Coordinate i is row `columns[i]` of `vectors` in class `outputs[i]`."""
    members = [np.flatnonzero(outputs == output) for output in range(len(shares))]
    # Taken as a difference, a block on the diagonal would cancel where a class is nearly certain.
    curvatures, roots = shares * (1 - shares) * weights, shares * np.sqrt(weights)
    rough = type(vectors) is np.ndarray and vectors.dtype == np.float32
    if rough and len(columns) >= _LEAST_SPARSE_BLOCK * len(shares):
        return _from_contested_rows(plain(vectors.T), columns, members, curvatures, roots)
    scaled = vectors[columns]
    blocks = [
        weighted_gram(scaled[own], curvature) for own, curvature in zip(members, curvatures, strict=True)
    ]
    scaled *= roots.astype(scaled.dtype)[outputs]
    hessian = scaled @ scaled.T
    hessian *= -1
    for own, block in zip(members, blocks, strict=True):
        hessian[np.ix_(own, own)] = block
    return hessian


def _from_contested_rows(
    x: Array, columns: Array, members: list[Array], curvatures: Array, roots: Array
) -> Array:
    """A Hessian that just preconditions, in which each class has only the rows where it is in doubt.

    Each row keeps a principal submatrix of its own Hessian, less some couplings, so the sum stays definite.
    """
    edges, kept = (
        np.cumsum([0, *map(len, members)]),
        curvatures > _LEAST_CURVATURE * curvatures.mean(axis=1)[:, None],
    )
    spans, blocks = list(map(slice, edges, edges[1:])), np.empty((len(columns),) * 2, np.float32)
    sizes, places, tiles = np.sqrt(curvatures), kept.cumsum(axis=1) - 1, []
    for own, span, used, size in zip(members, spans, kept, sizes, strict=True):
        rows = np.flatnonzero(used)
        tiles.append(tile := np.empty((len(rows), len(own)), np.float32))
        _gather(x, rows, columns[own], size[rows], tile)
        blocks[span, span] = np.dot(tile.T, tile)
    bars, roots = _LEAST_RIVALRY / len(x) * (roots @ roots.T), roots * kept
    ratios = (roots / np.where(kept, sizes, 1)).astype(np.float32)
    for one, other in combinations(range(len(members)), 2):
        rows = (roots[one] * roots[other] > bars[one, other]).nonzero()[0]
        left, right = (
            tiles[one].take(places[one][rows], axis=0),
            tiles[other].take(places[other][rows], axis=0),
        )
        left *= (-ratios[one][rows] * ratios[other][rows])[:, None]
        blocks[spans[one], spans[other]] = block = np.dot(left.T, right)
        blocks[spans[other], spans[one]] = block.T
    order, hessian = np.concatenate(members).argsort(), np.empty_like(blocks)
    _gather(blocks, order, order, np.ones(len(order)), hessian)
    return hessian


@kernel
def _gather(x: Array, rows: Array, columns: Array, scales: Array, tile: Array) -> None:
    for i in range(uint64(len(rows))):
        row, scale = uint64(rows[i]), np.float32(scales[i])
        for j in range(uint64(len(columns))):
            tile[i, j] = x[row, uint64(columns[j])] * scale
