"""Which columns of a table are predictors, beside those that have other roles."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from shrinkage.errors import InputError
from shrinkage.tables.frame import Frame
from shrinkage.tables.names import as_names, listing, quoted, unknown

_RESPONSE = ("target", "time", "event", "strata")


class Assignment(NamedTuple):
    """The predictors, the column of each role and the declared categories, as the table spells them."""

    variables: tuple[str, ...]
    roles: dict[str, str]
    categorical: frozenset[str]


def assign(
    frame: Frame,
    roles: Mapping[str, str],
    drop: Any = (),
    categorical: Any = (),
    unpenalized: Any = (),
    interactions: Any = False,
    as_given: bool = False,
) -> Assignment:
    """Resolve the user's column names. The arguments are those of `encode`.

    A column with a role, or one that labels the rows, is a predictor only if `categorical`, `unpenalized` or
    a listed interaction names it. The columns in `drop` never are, nor is the response, nor are its strata,
    whose baseline hazards absorb any effect of theirs.
    """
    if "folds" in roles and frame.find(roles["folds"]) is None:
        raise unknown(roles["folds"], ["blocked", "forward", *frame.names], "column, or kind of folds,")
    named = {role: frame.require(str(name)) for role, name in roles.items()}
    declared = frozenset(map(frame.require, as_names(categorical)))
    asked = {*declared, *map(frame.find, as_names(unpenalized))}
    asked.update(frame.find(name) for pair in listed_pairs(interactions) for name in pair)
    excluded = {*named.values(), *(() if as_given else frame.row_labels)} - asked
    excluded.update(map(frame.require, as_names(drop)))
    excluded.update(name for role, name in named.items() if role.startswith(_RESPONSE))
    variables = tuple(name for name in frame.names if name not in excluded)
    if not variables:
        raise InputError(
            f"No column is left as a predictor; the table has only {listing(list(map(quoted, frame.names)))}."
        )
    frame.refuse_doubts(name for name in dict.fromkeys((*variables, *named.values())) if name not in declared)
    return Assignment(variables, named, declared)


def listed_pairs(interactions: Any) -> list[list[str]]:
    """The names in each interaction that is given as "a:b" or ("a", "b"); none for True or False."""
    if not hasattr(interactions, "__iter__"):
        return []
    given = [interactions] if isinstance(interactions, str) else interactions
    return [pair.split(":") if isinstance(pair, str) else as_names(pair) for pair in given]
