"""Each row's linear predictor, split among the variables."""

from typing import Any

import numpy as np
import pandas

from shrinkage._support.arrays import Array
from shrinkage._support.memory import require_memory
from shrinkage.errors import InputError
from shrinkage.models.effects import BASELINE, Effects
from shrinkage.models.reading import Cells, offset_of
from shrinkage.models.scoring import Scorer
from shrinkage.problem.storage import in_memory, is_field


def explain(effects: Effects, X: Any, offset: Any, exposure: Any, unseen: str, kept_only: bool) -> Any:
    """See `Model.explain`."""
    model, fitted, scorer = effects.model, effects.contributions, effects.model.scorer
    rows, outputs = _read(scorer, X, offset, exposure, unseen), len(effects.baseline)
    count = rows.block.shape[1]
    names = [effects.spare_name(BASELINE), *(effects.names if kept_only else model.training.variables.names)]
    names += [] if rows.offset is None else [effects.spare_name("offset")]
    places = {name: position for position, name in enumerate(names)}
    require_memory(
        2 * len(names) * outputs * count, "The explanation", "Give fewer rows, or `kept_only=True`."
    )
    lines = [places[name] for name in fitted.line_names]
    # Moving a product's margins may have reordered the inputs.
    given = {own: position for position, own in enumerate(scorer.contributions.inputs)}
    order = [given[own] for own in fitted.inputs]

    def split(cells: Array, gaps: Array | None) -> Array:
        cells, gaps = cells[order], None if gaps is None else gaps[order]
        parts = np.zeros((len(names), outputs, cells.shape[1]))
        parts[0] = effects.baseline[:, None]
        parts[lines] = (
            fitted.slopes[:, :, None]
            * (fitted.line_values(cells, gaps) - effects.line_bases[:, None])[:, None]
        )
        for name, values in fitted.term_values(cells, gaps):
            parts[places[name]] += values
        for name, values in effects.at_base.items():
            parts[places[name]] -= values[:, None]
        return parts.reshape(len(names) * outputs, -1)

    parts = scorer.reader.by_blocks(rows, split, len(names) * outputs).reshape(len(names), outputs, count)
    if rows.offset is not None:
        parts[-1] += rows.offset
    index = X.index if isinstance(X, pandas.DataFrame) else pandas.RangeIndex(count)
    if outputs > 1:
        levels = [index.get_level_values(level).repeat(outputs) for level in range(index.nlevels)]
        index = pandas.MultiIndex.from_arrays(
            [*levels, list(model.output_names) * count], names=[*index.names, model.output_title]
        )
    return pandas.DataFrame(parts.T.reshape(-1, len(names)), index, names, copy=False)


def _read(scorer: Scorer, X: Any, offset: Any, exposure: Any, unseen: str) -> Cells:
    training = scorer.training
    if not (in_memory(X) or (is_field(X) and training.grid is not None)):
        raise InputError("`explain` needs its rows in memory. Load those that you want explained.")
    if scorer.reads_by_name(X):
        return scorer.reader.read(X, offset, exposure, unseen)
    if scorer.contributions.terms:
        raise InputError("`explain` needs a table with the columns that the model was fitted on.")
    X = training.read(X)
    x = scorer.used_columns(training.matrix(X, unseen))
    return Cells(x.to_array().T, (), offset_of(training, scorer.families[0], X, offset, exposure, x.shape[0]))
