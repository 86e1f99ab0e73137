"""Matching the columns and the categories of new rows with those that a model was fitted on."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage._support.arguments import require_choice
from shrinkage.errors import InputError
from shrinkage.tables import columns
from shrinkage.tables.expansion import MISSING, UNSEEN, Shares
from shrinkage.tables.factors import Input
from shrinkage.tables.frame import Frame
from shrinkage.tables.names import closest, listing, quoted
from shrinkage.tables.predictors import Predictors
from shrinkage.tables.text import label_key

if TYPE_CHECKING:
    from shrinkage.tables.schema import Schema


def read_matched(
    schema: "Schema",
    table: Any,
    names: tuple[str, ...],
    inputs: Iterable[Input],
    unseen: str,
    allow_missing: bool,
    shares: Shares,
) -> Predictors:
    """The variables `names`, at the lags of `inputs`. The options are those of `Schema.transform`."""
    require_choice(unseen, ("error", "ignore"), "unseen")
    frame = Frame.of(table)
    found = _match(schema, frame, names)
    frame.refuse_doubts(found[name] for name in names if name not in schema.levels)

    def read(name: str) -> np.ndarray | columns.Categories:
        if name not in schema.levels:
            return columns.read_numbers(frame, found[name])
        # Format 1 spelled the intervals of `pandas.cut` as "{'left': 0, 'right': 5}".
        named_bands = not schema.levels[name][0].startswith("{'left': ")
        codes = _codes(
            name, schema.levels[name], columns.read_categories(frame, found[name], named_bands), unseen
        )
        if shares is not None:
            codes[np.isin(codes, np.flatnonzero(shares[name] == 0))] = UNSEEN
        return columns.Categories(list(schema.levels[name]), codes)

    predictors = Predictors.read(frame, found, schema.levels, read)
    predictors = predictors.lagged(inputs, None if schema.formula is None else schema.formula.clock, frame)
    if (gaps := predictors.gaps()) and not allow_missing:
        columns.refuse_missing(gaps, "Fill them, or fit the model with `missing='impute'`.")
    return predictors


def _match(schema: "Schema", frame: Frame, names: tuple[str, ...]) -> dict[str, str]:
    taken = {*schema.variables, *schema.roles.values()}
    found = frame.find_all(names, taken)
    if absent := [name for name in names if name not in found]:
        spare = [name for name in frame.names if name not in taken]
        nearest = closest(absent[0], spare)
        advice = f" Is {quoted(nearest)} meant to be {quoted(absent[0])}?" if nearest else ""
        raise InputError(
            f"The new rows lack columns that the model was fitted on: "
            f"{listing([quoted(name) for name in absent])}. Add or rename them.{advice}"
        )
    return {name: found[name] for name in names}


def _codes(name: str, levels: tuple[str, ...], categories: columns.Categories, unseen: str) -> np.ndarray:
    exact = {level: code for code, level in enumerate(levels)}
    lookup = [exact.get(label, UNSEEN) for label in categories.labels]
    if UNSEEN in lookup:
        # Another file or library may spell a level otherwise: 2.0 for 2, TRUE for true.
        loose: dict[str | float, int] = {}
        for code, key in enumerate(map(label_key, levels)):
            loose[key] = UNSEEN if key in loose else code
        lookup = [exact.get(label, loose.get(label_key(label), UNSEEN)) for label in categories.labels]
    if UNSEEN in lookup and unseen == "error":
        count = lookup.count(UNSEEN)
        others = f" ({count:,} such categories in all)" if count > 1 else ""
        raise InputError(
            f"Column {quoted(name)} has ",
            *categories.cell(lookup.index(UNSEEN)),
            ", a category that the "
            f"model has not seen{others}. It knows {listing([quoted(level) for level in levels])}. "
            "Correct it, or set `unseen='ignore'` to count such categories as the training mix.",
            column=name,
        )
    return np.array([*lookup, MISSING], dtype=np.int32)[categories.codes]
