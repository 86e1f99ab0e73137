"""A level that only held-out rows have is predicted as in new data: as the training mix of the levels."""

from dataclasses import replace

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.models.path import Path


def mixing_unseen(path: Path) -> Path:
    """The path in which each level without training weight has the mean effect of the levels.

    It predicts the training rows as `path` does. It is for scoring only: its new coefficients are no fit.
    """
    schema, shares = path.training.schema, path.training.shares or {}
    lacking = {name for name, own in shares.items() if not own.all()}
    if schema is None or not lacking:
        return path
    names = set().union(*(term for term in schema.terms if lacking & {*term}))
    factors = {
        term: schema.factors_of(term) for term, own in enumerate(schema.terms) if names.issuperset(own)
    }
    spans = {term: np.arange(*schema.starts[term : term + 2]) for term in factors}
    columns = np.union1d(path.columns, np.concatenate([path.columns, *spans.values()]))
    slopes, constants = np.zeros((len(path), len(columns), path.slopes.shape[2])), path.constants.copy()
    slopes[:, np.searchsorted(columns, path.columns)] = path.slopes

    # Each term's coefficients as (columns of each factor..., lambdas, outputs), which are views of the slopes.
    blocks: dict[tuple[str, ...], Array] = {(): constants}
    for term, own in factors.items():
        start = int(np.searchsorted(columns, spans[term][0]))
        block = np.moveaxis(slopes[:, start : start + len(spans[term])], 1, 0)
        blocks[tuple(factor.name for factor in own)] = block.reshape(
            *(factor.shape.width for factor in own), len(path), -1
        )
    for own in sorted(factors.values(), key=len, reverse=True):
        names_of_term = tuple(factor.name for factor in own)
        for axis, factor in enumerate(own):
            if factor.input.name in lacking:
                coefs, mix = np.moveaxis(blocks[names_of_term], axis, 0), shares[factor.input.name]
                effects = factor.shape.polynomials(coefs)[:, 0]
                effects[mix == 0] = np.tensordot(mix, effects, 1)
                # A first level without a column passes its effect to the term below, or to the intercept.
                coefs[:], first = factor.shape.coefficients(effects)
                below = blocks.get(names_of_term[:axis] + names_of_term[axis + 1 :])
                if below is not None and below.shape == first.shape:
                    below += first
    return replace(path, columns=columns, slopes=slopes, constants=constants)
