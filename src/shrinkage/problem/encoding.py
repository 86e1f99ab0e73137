"""What the user's options say of a table's columns: which are predictors, and how they are encoded."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from shrinkage.errors import InputError
from shrinkage.problem.naming import as_columns
from shrinkage.problem.options import Options
from shrinkage.tables.frame import Frame
from shrinkage.tables.names import as_names, folded, listing, quoted, required, unknown
from shrinkage.tables.schema import Schema

MAX_INTERACTING = 1000
_RESPONSE = ("target", "time", "event", "strata")


@dataclass(frozen=True)
class Encoding:
    """All of a `Schema` that is known before any row is read. Names are spelled as in the table."""

    variables: tuple[str, ...]
    roles: Mapping[str, str]
    categorical: frozenset[str]
    pairs: tuple[tuple[str, str], ...]
    unpenalized: frozenset[str]  # folded
    identified: bool
    # Whether an intercept, or a baseline hazard, stands for a level that is left out.
    intercept: bool

    @classmethod
    def of(cls, frame: Frame, roles: Mapping[str, str], options: Options, intercept: bool) -> Self:
        """Resolve the user's column names.

        A column with a role, or one that labels the rows, is a predictor only if `categorical`, `unpenalized`
        or a listed interaction names it. The columns in `drop` never are, nor is the response, nor are its
        strata, whose baseline hazards absorb any effect of theirs.
        """
        if "folds" in roles and frame.find(roles["folds"]) is None:
            raise unknown(roles["folds"], ["blocked", "forward", *frame.names], "column, or kind of folds,")
        named = {role: frame.require(name) for role, name in roles.items()}
        declared = frozenset(map(frame.require, as_names(options.categorical)))
        free = [name for name in as_columns(options.unpenalized) if isinstance(name, str)]
        asked = {*declared, *map(frame.find, itertools.chain(free, *_listed_pairs(options.interactions)))}
        excluded = {*named.values(), *(() if options.as_given else frame.row_labels)} - asked
        excluded.update(frame.matching(as_names(options.drop)))
        excluded.update(name for role, name in named.items() if role.startswith(_RESPONSE))
        variables = tuple(name for name in frame.names if name not in excluded)
        if not variables:
            shown = listing(list(map(quoted, frame.names)))
            raise InputError(f"No column is left as a predictor; the table has only {shown}.")
        frame.refuse_doubts(name for name in (*variables, *named.values()) if name not in declared)
        pairs = _pairs(options.interactions, variables)
        return cls(
            variables, named, declared, pairs, frozenset(map(folded, free)), options.identified, intercept
        )

    def schema(self, levels: Mapping[str, tuple[str, ...]]) -> Schema:
        """The schema in which these variables are categorical, with these levels.

        Each level gets an indicator, so that a penalty treats all alike. The first is left out where that
        changes no prediction: with two levels, and without a penalty.
        """
        mains = [i for i, name in enumerate(self.variables) if name in levels]
        chosen = [i for i in mains if self._is_free(self.variables[i])]
        spanning = chosen[:1] if not self.intercept else []  # its levels stand for the intercept
        if self.intercept or spanning:
            chosen += [i for i in mains if len(levels[self.variables[i]]) == 2]
        chosen += [
            source
            for source, pair in enumerate(self.pairs, len(self.variables))
            if (pair[0] in levels or pair[1] in levels) and self._is_free(":".join(pair))
        ]
        return Schema(self.variables, levels, self.pairs, frozenset(chosen).difference(spanning), self.roles)

    def _is_free(self, source: str) -> bool:
        return self.identified or folded(source) in self.unpenalized


def _pairs(
    interactions: bool | Iterable[str | tuple[str, str]], variables: tuple[str, ...]
) -> tuple[tuple[str, str], ...]:
    if not isinstance(interactions, Iterable):
        if interactions and len(variables) > MAX_INTERACTING:
            raise InputError(
                f"All pairs of {len(variables):,} columns are too many; the limit is {MAX_INTERACTING:,} "
                "columns. List the pairs that you want in `interactions`."
            )
        return tuple(itertools.combinations(variables, 2)) if interactions else ()
    known = dict.fromkeys(variables)
    pairs: dict[frozenset[str], tuple[str, str]] = {}
    for pair in _listed_pairs(interactions):
        names = [required(name, known, "predictor") for name in pair]
        if len(names) != 2 or names[0] == names[1]:
            raise InputError(
                f"An interaction names two different columns, as in 'a:b'; {':'.join(pair)!r} does not."
            )
        pairs.setdefault(frozenset(names), (names[0], names[1]))
    return tuple(pairs.values())


def _listed_pairs(interactions: Any) -> list[list[str]]:
    """The names in each interaction that is given as "a:b" or ("a", "b"); none for True or False."""
    if not hasattr(interactions, "__iter__"):
        return []
    given = [interactions] if isinstance(interactions, str) else interactions
    return [pair.split(":") if isinstance(pair, str) else as_names(pair) for pair in given]
