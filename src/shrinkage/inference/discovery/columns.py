"""The columns as the sampler takes them: less what the covariates explain, and of unit variance."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.lanes import LANES
from shrinkage._support.memory import require_memory
from shrinkage.errors import InputError
from shrinkage.problem.problem import Problem

# Cells that are held in float64 at once.
_CELLS = 1 << 22
# A column of which the covariates leave less than this share has nothing of its own.
_NOTHING_LEFT = 1e-7


@dataclass(frozen=True, eq=False)
class Columns:
    """Taking the covariates out of a column changes only their coefficients, so it is the same model.

    Attributes
    ----------
    x : ndarray of shape (columns, rows)
        In float32, with rows of zeros to fill the last lane. It starts with a basis of the `covariates`.
    variable : ndarray
        The variable that each column belongs to; -1 for a covariate.
    remainders : ndarray
        The standard deviation that the covariates leave of each column, as a share of its own.
    originals : ndarray
        For each variable, the first of which it is an exact copy, or itself. Only that one is in `x`, since
        copies would otherwise make an effect likelier by their mere number.
    shares : ndarray
        Each row's share of the information.
    """

    x: Array
    covariates: int
    variable: Array
    remainders: Array
    originals: Array
    shares: Array

    def correlations(self, these: Array, those: Array | slice) -> Array:
        """Between two sets of columns, given the covariates."""
        return (self.x[these] * self.shares) @ self.x[those].T


def prepare(problem: Problem, rows: Array, information: Array, strata: Array | None) -> Columns:
    """The columns in `rows`, which weigh as their `information`. A baseline hazard absorbs the means of `strata`."""
    design, scaling = problem.design.loaded("`discover`"), problem.scaling
    shares, usable = information / information.sum(), scaling.inverse > 0
    fixed, open_ = np.flatnonzero(usable & problem.unpenalized), np.flatnonzero(usable & ~problem.unpenalized)
    padded = -(-len(rows) // LANES) * LANES
    require_memory(
        padded * (len(open_) / 2 + 4 * len(fixed)),
        f"`discover` on {len(fixed) + len(open_):,} columns",
        "Use fewer columns, chosen without looking at y.",
    )

    def standardized(columns: Array) -> Array:
        values = design.x.take_columns(columns).to_array()
        values = (values if len(values) == len(rows) else values[rows]) - scaling.centers[columns]
        values *= scaling.inverse[columns]
        if strata is not None:
            parts = shares / np.maximum(np.bincount(strata, shares), 1e-300)[strata]
            values -= (sparse.csr_array((parts, (strata, np.arange(len(rows))))) @ values)[strata]
        return values

    basis = np.ones((len(rows), int(problem.intercept)))
    if len(fixed):
        basis = np.column_stack([basis, standardized(fixed)])
        _, lengths, turns = linalg.svd(basis * np.sqrt(shares)[:, None], full_matrices=False)
        basis = basis @ (turns[lengths > _NOTHING_LEFT].T / lengths[lengths > _NOTHING_LEFT])
    first, sources = basis.shape[1], problem.training.variables.sources
    x = np.zeros((first + len(open_), padded), np.float32)
    x[:first, : len(rows)] = basis.T
    remainders, signatures = np.ones(len(x)), np.zeros((len(x), 2))
    probes = np.random.default_rng(0).standard_normal((len(rows), 2)) / len(rows) ** 0.5
    for places in np.array_split(np.arange(first, len(x)), min(len(open_), x.size // _CELLS) or 1):
        values = standardized(open_[places - first])
        values -= basis @ ((basis.T * shares) @ values)
        remainders[places] = np.sqrt(np.einsum("ij,ij,i->j", values, values, shares))
        values /= np.maximum(remainders[places], _NOTHING_LEFT)
        x[places, : len(rows)], signatures[places] = values.T, abs(values.T @ probes).round(8)
    variable, kept = np.append(np.full(first, -1), sources[open_]), remainders > _NOTHING_LEFT
    if not kept[first:].any():
        raise InputError(
            "No column varies apart from the `unpenalized` ones, so there is nothing to discover."
        )
    alone = first + np.flatnonzero(kept[first:] & (np.bincount(sources)[variable[first:]] == 1))
    _, firsts, kinds = np.unique(signatures[alone], axis=0, return_index=True, return_inverse=True)
    originals = np.arange(sources[-1] + 1)
    originals[variable[alone]], kept[alone] = variable[alone[firsts[kinds]]], alone == alone[firsts[kinds]]
    return Columns(
        x=x if kept.all() else x[kept],
        covariates=first,
        variable=variable[kept],
        remainders=remainders[kept],
        originals=originals,
        shares=np.pad(shares, (0, padded - len(rows))).astype(np.float32),
    )
