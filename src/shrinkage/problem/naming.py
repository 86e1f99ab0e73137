"""Options that name columns, turned into one value for each encoded column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.errors import InputError
from shrinkage.penalties import Penalty
from shrinkage.tables.names import as_names, fitting, listing, quoted
from shrinkage.tables.schema import Schema

# The value of a column that a penalty's setting does not name.
DEFAULTS = {"factors": 1.0, "lower": -np.inf, "upper": np.inf}


class Named:
    """A penalty's setting that names columns. A name may be a pattern, such as pr_*."""

    def spread(self, schema: Schema) -> list[Any]:
        """One value for each encoded column."""
        raise NotImplementedError


@dataclass(frozen=True)
class ByName(Named):
    """A value for each of some names, and a `default` for all other columns."""

    values: Sequence[tuple[str, Any]]
    default: Any

    def spread(self, schema: Schema) -> list[Any]:
        spread = np.full(len(schema.feature_names), self.default, dtype=object)
        for name, value in self.values:
            spread[_features(schema, name)] = value
        return spread.tolist()


@dataclass(frozen=True)
class Together(Named):
    """Groups, as lists of names. Any other variable is a group of its own."""

    groups: Sequence[Sequence[str]]

    def spread(self, schema: Schema) -> list[Any]:
        labels, first = schema.sources, len(schema.source_names)
        for label, names in enumerate(self.groups, first):
            members = [j for name in names for j in _features(schema, name)]
            if (labels[members] >= first).any():
                raise InputError(
                    f"The group of {listing(list(map(quoted, names)))} repeats a column of an earlier group; "
                    "groups cannot overlap."
                )
            labels[members] = label
        return labels.tolist()


def _features(schema: Schema, name: str) -> list[int]:
    return [j for own in fitting(name, schema.source_names) or [name] for j in schema.features_of(own)]


def with_names_spread(penalty: Penalty, schema: Schema | None, count: int) -> Penalty:
    """The penalty with one value for each of `count` columns, wherever a setting is keyed by their names."""
    spread: dict[str, Any] = {}
    for option, given in vars(penalty).items():
        if given is None:
            continue
        if schema is not None and hasattr(given, "items"):  # a dict or a series
            given = _by_name(dict(given.items()), schema, option)
        elif schema is not None and _is_per_variable(given, option, schema):
            given = ByName(list(zip(schema.source_names, given, strict=True)), None)
        if isinstance(given, Named):
            spread[option] = given.spread(schema or Schema(tuple(f"x{j}" for j in range(count))))
    return replace(penalty, **spread) if spread else penalty


def _is_per_variable(given: Any, option: str, schema: Schema) -> bool:
    """A list may have one value for each variable, however many columns its categories or its curve have."""
    listed = option in (*DEFAULTS, "groups") and isinstance(given, list | tuple | np.ndarray)
    encoded = schema.learns or len(schema.source_names) != len(schema.feature_names)
    return listed and encoded and np.asarray(given, dtype=object).shape == (len(schema.source_names),)


def _by_name(given: dict[Any, Any], schema: Schema, option: str) -> Named | None:
    """None unless the keys name columns, and all variables if the setting has no default and is no grouping."""
    names = set(map(str, given))
    if option == "groups" and all(isinstance(own, list | tuple | set) for own in given.values()):
        return Together([list(map(str, own)) for own in given.values()])  # each group's name, and its columns
    if option not in DEFAULTS and names != {*schema.source_names}:
        if option != "groups" or not all(isinstance(key, str) for key in given):
            return None
        members: dict[Any, list[str]] = {}
        for name, label in given.items():
            members.setdefault(label, []).append(name)
        return Together(list(members.values()))
    if not all(isinstance(key, str) for key in given):
        if list(given) == list(range(len(schema.feature_names))):  # a series that only counts its values
            if names == {*schema.feature_names}:
                column_mask(list(given), len(given), schema, option)  # refuses labels in another order
            return None
        if not names <= {*schema.source_names, *schema.feature_names}:
            return None
    return ByName([(str(name), value) for name, value in given.items()], DEFAULTS.get(option))


def as_columns(chosen: Any) -> list[Any]:
    """No column, one or several, as a list."""
    if chosen is None:
        return []
    return list(chosen) if np.iterable(chosen) and not isinstance(chosen, str) else [chosen]


def column_mask(
    chosen: Sequence[Any], count: int, schema: Schema | None, argument: str, dropped: Any = ()
) -> Array:
    """A mask over the columns from names, positions or a mask.

    A position is refused if it is also the label of another column, since `drop` takes integers as labels.
    """
    mask = np.zeros(count, dtype=bool)
    if len(chosen) == count and all(isinstance(item, bool | np.bool_) for item in chosen):
        return np.array(chosen)
    labels = set()
    if schema is not None and not all(isinstance(item, str) for item in chosen):
        labels = {*schema.variables, *schema.roles.values(), *as_names(dropped)}
    for item in chosen:
        label = str(item) if isinstance(item, Integral) else None
        if (
            schema
            and label in labels
            and (label not in schema.variables or schema.features_of(label) != [item])
        ):
            raise InputError(
                f"`{argument}` holds {item}, which is the label of one column and may be the position of "
                f"another. Give labels as text, such as '{item}'."
            )
        if isinstance(item, str) and schema is not None:
            mask[_features(schema, item)] = True
        elif isinstance(item, Integral) and not isinstance(item, bool) and -count <= int(item) < count:
            mask[int(item)] = True
        else:
            raise InputError(f"`{argument}` holds {item!r}, which is not a column of X (0 to {count - 1}).")
    return mask
