"""How alike the columns are."""

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.problem.problem import Problem

# Enough to tell a correlation to about 0.01.
_MOST_ROWS = 5000


def correlations(problem: Problem, columns: Array) -> Array:
    """The weighted correlation matrix of some columns, from evenly spaced rows if there are very many."""
    design = problem.design.loaded("Finding correlated columns")
    rows = np.flatnonzero(design.response.weights)
    rows = rows[:: -(-len(rows) // _MOST_ROWS)]
    x = design.x.take_rows(rows).take_columns(columns).to_array()
    shares = design.response.weights[rows] / design.response.weights[rows].sum()
    x = x - x[0]  # a constant column becomes exactly 0
    x = (x - shares @ x) * np.sqrt(shares)[:, None]
    lengths = np.linalg.norm(x, axis=0)
    x /= np.where(lengths > 0, lengths, 1.0)
    return np.clip(x.T @ x, -1, 1)


def collinear_share(problem: Problem, least: float, most_columns: int = 1000) -> float:
    """The share of columns that correlate at `least` or more with another; of very many, among the first."""
    columns = np.flatnonzero(problem.columns.usable)[:most_columns]
    if len(columns) < 2:
        return 0.0
    return float(((np.abs(correlations(problem, columns)) >= least).sum(axis=1) > 1).mean())


def correlated_clusters(problem: Problem, variables: Array, least: float) -> list[Array]:
    """Clusters of two or more sorted `variables`, merged while their mean absolute correlation reaches `least`.

    Variables of several columns count by their most correlated pair of columns.
    """
    from scipy.cluster import hierarchy

    if len(variables) < 2:
        return []
    sources = problem.training.variables.sources
    columns = np.flatnonzero(np.isin(sources, variables))
    sizes = np.abs(correlations(problem, columns))
    for axis in (0, 1) if len(columns) > len(variables) else ():
        sizes = np.maximum.reduceat(sizes, sources[columns].searchsorted(variables), axis)
    distances = 1 - sizes[np.triu_indices(len(variables), 1)]
    labels = hierarchy.fcluster(hierarchy.linkage(distances, "average"), 1 - least + 1e-12, "distance")
    return [variables[labels == label] for label in np.flatnonzero(np.bincount(labels) > 1)]
