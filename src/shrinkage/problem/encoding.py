"""What the user's options say of a table's columns: which are predictors, and how they are encoded."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

from shrinkage.errors import InputError
from shrinkage.problem.naming import as_columns
from shrinkage.problem.options import Options
from shrinkage.problem.shaping import Shaping
from shrinkage.tables.factors import Input
from shrinkage.tables.frame import Frame
from shrinkage.tables.names import as_names, fitting, folded, listing, quoted, required, unknown
from shrinkage.tables.schema import Schema

MAX_INTERACTING, MAX_SMOOTH_INTERACTING = 1000, 100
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
    # With a formula or `smooth`, the terms, in the place of the variables and the pairs.
    shaping: Shaping | None = None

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
        responses = {
            name: role.rstrip("0123456789") for role, name in named.items() if role.startswith(_RESPONSE)
        }
        declared = frozenset(frame.matching(as_names(options.categorical)))
        dropped = set(frame.matching(as_names(options.drop)))
        free = [name for name in as_columns(options.unpenalized) if isinstance(name, str)]
        free += [own for name in free for own in fitting(name, frame.names)]
        asked = {*declared, *map(frame.find, itertools.chain(free, *_listed_pairs(options.interactions)))}
        excluded = {*named.values(), *(() if options.as_given else frame.row_labels)} - asked
        excluded.update(dropped, responses)
        variables, shaping = tuple(name for name in frame.names if name not in excluded), None
        if options.formula is not None or (options.smooth and variables):
            most = MAX_SMOOTH_INTERACTING if options.smooth else MAX_INTERACTING
            pairs_of = partial(_pairs, options.interactions, most=most)
            shaping = Shaping.of(frame, variables, named.get("groups"), options, pairs_of)
            shaping.require_apart(dropped, responses)
            variables = tuple(dict.fromkeys(own.column for own in shaping.read))
            declared |= shaping.categorical
            shaping = None if shaping.only_lists else shaping
        if not variables:
            shown = listing(list(map(quoted, frame.names)))
            raise InputError(f"No column is left as a predictor; the table has only {shown}.")
        frame.refuse_doubts(name for name in (*variables, *named.values()) if name not in declared)
        pairs = _pairs(options.interactions, variables, MAX_INTERACTING) if shaping is None else ()
        unpenalized = frozenset(map(folded, free))
        return cls(variables, named, declared, pairs, unpenalized, options.identified, intercept, shaping)

    @cached_property
    def inputs(self) -> tuple[Input, ...]:
        """With a `shaping`, each column at each lag at which it is read."""
        return () if self.shaping is None else self.shaping.read

    @cached_property
    def numeric(self) -> dict[str, str]:
        """The columns that a formula needs as numbers, each with a term that does."""
        factors = () if self.shaping is None else self.shaping.factors
        return {own.input.column: own.name for own in factors if not own.takes_levels}

    def schema(self, levels: Mapping[str, tuple[str, ...]]) -> Schema:
        """The schema in which these variables are categorical, with these levels.

        Each level gets an indicator, so that a penalty treats all alike. The first is left out where that
        changes no prediction: with two levels, and without a penalty.
        """
        if self.shaping is None:
            plain = [*zip(self.variables), *self.pairs] if levels else []
            return Schema(self.variables, levels, self.pairs, self._contrasts(plain, levels), self.roles)
        levels, written = self.shaping.sorted_levels(levels), self.shaping.kept(levels)
        skipping = self._contrasts([tuple(own.spelled for own in term) for term in written], levels)
        formula = self.shaping.formula(written, levels, skipping.__contains__)
        contrasts = (i for i, term in enumerate(formula.terms) if any(own.shape.skips for own in term))
        return Schema(self.variables, levels, (), frozenset(contrasts), self.roles, formula)

    def _contrasts(
        self, terms: list[tuple[str, ...]], levels: Mapping[str, tuple[str, ...]]
    ) -> frozenset[int]:
        """The terms whose categories leave out their first level. Their factors are given by name."""
        mains = {i: term[0] for i, term in enumerate(terms) if len(term) == 1 and term[0] in levels}
        chosen = [i for i, name in mains.items() if self._is_free(name) or self._is_free(f"C({name})")]
        spanning = chosen[:1] if not self.intercept else []  # its levels stand for the intercept
        if self.intercept or spanning:
            bases = {} if self.shaping is None else self.shaping.bases
            chosen += [i for i, name in mains.items() if len(levels[name]) == 2 or name in bases]
        products = [i for i, term in enumerate(terms) if len(term) > 1 and not levels.keys().isdisjoint(term)]
        present = set(map(frozenset, terms)) if products else set()
        for i in products:  # the term without the category stands for the level that is left out
            spanned = all(frozenset(terms[i]) - {name} in present for name in terms[i] if name in levels)
            chosen += [i] if spanned and self._is_free(":".join(terms[i])) else []
        return frozenset(chosen).difference(spanning)

    def _is_free(self, source: str) -> bool:
        return self.identified or folded(source) in self.unpenalized


def _pairs(
    interactions: bool | Iterable[str | tuple[str, str]], variables: tuple[str, ...], most: int
) -> tuple[tuple[str, str], ...]:
    if not isinstance(interactions, Iterable):
        if interactions and len(variables) > most:
            raise InputError(
                f"All pairs of {len(variables):,} columns are too many; the limit is {most:,} "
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
