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
    pairs = [source for source, term in enumerate(schema.terms) if len(term) == 2 and lacking & {*term}]
    names = lacking.union(*(schema.terms[source] for source in pairs))
    mains = {name: source for source, name in enumerate(schema.variables) if name in names}
    spans = {source: np.arange(*schema.starts[source : source + 2]) for source in (*pairs, *mains.values())}
    columns = np.union1d(path.columns, np.concatenate(list(spans.values())))
    slopes, constants = np.zeros((len(path), len(columns), path.slopes.shape[2])), path.constants.copy()
    slopes[:, np.searchsorted(columns, path.columns)] = path.slopes

    def skipped(source: int) -> list[int]:
        return [name in shares and schema.skipped_levels(source, name) for name in schema.terms[source]]

    # Each source's effects as (lambdas, levels of each variable..., outputs), with 0 for a reference level.
    effects: dict[int, Array] = {}
    for source, span in spans.items():
        term, skips = schema.terms[source], skipped(source)
        sizes = [len(shares.get(name, [1])) - skip for name, skip in zip(term, skips, strict=True)]
        block = slopes[:, np.searchsorted(columns, span)].reshape(len(path), *sizes, -1)
        effects[source] = np.pad(block, [(0, 0), *((int(skip), 0) for skip in skips), (0, 0)])
        for axis, name in enumerate(term, 1):
            if name in lacking:
                levels = np.moveaxis(effects[source], axis, 0)
                levels[shares[name] == 0] = np.tensordot(shares[name], levels, 1)
    # A reference level has no column, so its effect moves to the term below: a main effect, or the intercept.
    for source, block in effects.items():
        term, skips = schema.terms[source], skipped(source)
        for axis in np.flatnonzero(skips).tolist():
            reference = block.take(0, axis + 1)
            block -= np.expand_dims(reference, axis + 1)
            below = constants if len(term) == 1 else effects[mains[term[1 - axis]]]
            below += reference
        shown = block[(slice(None), *(slice(skip, None) for skip in map(int, skips)))]
        slopes[:, np.searchsorted(columns, spans[source])] = shown.reshape(len(path), len(spans[source]), -1)
    return replace(path, columns=columns, slopes=slopes, constants=constants)
