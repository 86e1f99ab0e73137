"""The penalty that the options of a command ask for."""

from typing import Any

from shrinkage.cli.options import Shrinking, Texts, built, given, numbers, split
from shrinkage.errors import InputError
from shrinkage.penalties import PENALTIES
from shrinkage.problem.naming import DEFAULTS, ByName, Together
from shrinkage.problem.neighbours import Pairs
from shrinkage.tables.files import read_table
from shrinkage.tables.text import as_label


def penalty_of(shrinking: Shrinking, searched: bool = False) -> dict[str, Any]:
    """The penalty as options of `fit`, or with `searched` of `cross_validate`."""
    ratios = numbers(shrinking.l1_ratio, "--l1-ratio")
    if len(ratios) > 1 and not searched:
        raise InputError(
            "Only the cross-validation of `shrinkage fit` chooses among several --l1-ratio. Give one."
        )
    grouped = shrinking.together or shrinking.within is not None
    implied = (("group_lasso", grouped), ("graph_net", shrinking.edges), ("elastic_net", ratios))
    name = shrinking.penalty or next((name for name, condition in implied if condition), "lasso")
    settings = given(
        l1_ratio=ratios[0] if ratios else None,
        gamma=shrinking.gamma,
        within=shrinking.within,
        power=shrinking.adaptive_power,
        first_lambda=shrinking.first_lambda,
        groups=Together([split([names]) for names in shrinking.together]) if shrinking.together else None,
        edges=None if shrinking.edges is None else _edges(shrinking.edges),
        factors=_by_name(shrinking.factor, "factors", "--factor"),
        lower=_by_name(shrinking.lower, "lower", "--lower"),
        upper=_by_name(shrinking.upper, "upper", "--upper"),
    )
    penalty = built("penalty", PENALTIES, name, settings)
    return given(penalty=penalty, l1_ratio=ratios if len(ratios) > 1 else None)


def _edges(name: str) -> Pairs:
    table = read_table(name, header=True)
    if table.num_columns != 2 or any(column.null_count for column in table.columns):
        raise InputError(f"--edges needs a table of two columns, with no empty cell; '{name}' is not one.")
    cells = (
        [title, *map(as_label, own.to_pylist())] for title, own in zip(table.column_names, table, strict=True)
    )
    return Pairs(list(zip(*cells, strict=True)))


def _by_name(items: Texts, setting: str, option: str) -> ByName | float | None:
    """From items such as "0", for all columns, and "age=0.5"."""
    parts = (item.rpartition("=") for item in split(items))
    pairs = [(name, numbers([amount or "="], option)[0]) for name, _, amount in parts]
    default = next((amount for name, amount in pairs if not name), DEFAULTS[setting])
    if named := [(name, amount) for name, amount in pairs if name]:
        return ByName(named, default)
    return default if pairs else None
