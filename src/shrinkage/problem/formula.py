"""Reading a formula. Formulaic parses its operators and Python its calls, and nothing in it is ever run."""

import ast
import dataclasses
import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

from shrinkage.errors import InputError
from shrinkage.families.cox import Survival
from shrinkage.problem import storage
from shrinkage.problem.calls import Calls, Written
from shrinkage.problem.naming import column_mask
from shrinkage.problem.options import Options
from shrinkage.tables.names import as_names, folded, quoted

MOST_TERMS = 100_000
_LONGEST = 1_000_000
# Text in quotes; a name in back-quotes; or a name, which may hold dots, unless it is a function's or an option's.
_NAME = re.compile(
    r"""'[^']*'|"[^"]*"|`([^`]*)`|(?<![\w.])(?!(?:None|True|False)\b)([^\W\d][\w.]*+)(?!\s*(?:\(|=(?!=)))"""
)
_STAND_IN = re.compile(r"(?<!\w)_(\d+)_(?!\w)")


def with_terms(X: Any, y: Any, options: Options) -> tuple[Any, Any, Options]:
    """The arguments of `fit` with X as a table, y as the response, and any `formula` as a `FormulaText`."""
    if not storage.is_table(X := storage.mapped(X)):
        X = storage.numbered_table(X)
        free = options.unpenalized
        if not any(isinstance(item, str) for item in free):
            free = list(X.columns[column_mask(free, len(X.columns), None, "unpenalized")])
        options = replace(options, positional=True, unpenalized=free)
    in_y = isinstance(y, str) and "~" in y and not storage.is_npy(y)
    text = y if in_y and options.formula is None else options.formula
    if text is None:
        return X, y, options
    formula = FormulaText(text)
    if storage.in_memory(X, options.memory):
        X = storage.table_of(X, categorical=[*as_names(options.categorical), *formula.categorical])
    if in_y and y in storage.column_names(X):
        if options.formula is None:
            return X, y, options
    elif in_y and options.formula is not None:
        raise InputError("`y` and `formula` both give a formula. Give one.", option="formula")
    if len(formula.left) > 1:
        raise InputError(f"The formula {quoted(text)} has more than one ~.", option="formula")
    left = formula.response()
    if (options.formula is None or y is None) and (y := left) is None:
        raise InputError("The formula needs the response on the left of its ~.", option="formula")
    if isinstance(y, str) and isinstance(left, str) and folded(y) != folded(left):
        raise InputError(
            f"The response is {quoted(y)}, but the formula's is {quoted(left)}.", option="formula"
        )
    return X, y, replace(options, formula=formula, intercept=options.intercept and formula.has_intercept)


class FormulaText:
    """A formula as the user wrote it. Its left side may be empty, with or without the `~`.

    The parsers see a stand-in such as `_3_` for each name, so that a column may be called `class` or `Sepal.Length`.
    """

    def __init__(self, text: Any) -> None:
        if not isinstance(text, str) or len(text) > _LONGEST:
            raise InputError("`formula` must be text, such as 's(age) + sex'.", option="formula")
        self._names: dict[str, int] = {}
        self._listed: list[str] = []
        masked = _NAME.sub(self._masked, " ".join(text.splitlines()))
        *self.left, self._right = re.split(r"""~(?=(?:[^'"]|'[^']*'|"[^"]*")*+$)""", masked)
        self._left, self.calls = "~".join(self.left).strip(), Calls(self.shown)

    def _masked(self, match: re.Match[str]) -> str:
        return match[0] if match.lastindex is None else self._stand_in(match[match.lastindex])

    def _stand_in(self, name: str) -> str:
        if name not in self._names:
            self._names[name] = len(self._listed)
            self._listed.append(name)
        return f"_{self._names[name]}_"

    def shown(self, masked: str) -> str:
        """Part of the formula with its names."""
        return _STAND_IN.sub(lambda match: self._listed[int(match[1])], masked)

    def response(self) -> Any:
        """The left side as `fit` takes y: a name, a list of names or a `Survival`. None if it is empty."""
        if not self._left:
            return None
        names = [part.strip() for part in self._left.split("+")]
        if all(map(_STAND_IN.fullmatch, names)):
            return self.shown(names[0]) if len(names) == 1 else list(map(self.shown, names))
        with self.calls.pointing_at(self._left):
            call = ast.parse(self._left, mode="eval").body
            if not (isinstance(call, ast.Call) and ast.unparse(call.func) == "Survival"):
                raise InputError(
                    "The left side must be a column, several joined by +, or Survival(time, event). To transform "
                    "the response add a column, or choose a `family` with a log link."
                )
            fields = [field.name for field in dataclasses.fields(Survival)]
            given = self.calls.arguments(call, fields, required=2)
            return Survival(**{name: self.calls.constant(node) for name, node in given.items()})

    @property
    def categorical(self) -> list[str]:
        """The names that stand first in C(), whose cells keep their spelling when a file is read."""
        return [self.shown(name) for name in re.findall(r"(?<![\w.])C\s*\(\s*(_\d+_)", self._right)]

    @property
    def has_intercept(self) -> bool:
        """False after `- 1` or `+ 0`."""
        return [] in self._parsed(self._right, [self._stand_in(".")])

    def terms(self, require: Callable[[str], str], others: Sequence[str]) -> list[tuple[Written, ...]]:
        """The right side. `require` gives the table's spelling of a name, and `.` stands for the columns `others`."""
        self.calls.require = require
        right = " ".join(map(self._respelled, self._tokens))
        mains = (self.calls.written(term[0]) for term in self._parsed(right, []) if len(term) == 1)
        # A column that has been given a shape is not also a straight line, and no response predicts itself.
        shaped = {own.name for own in mains if own.name != own.spelled}
        left = {folded(self._listed[int(place)]) for place in _STAND_IN.findall(self._left)}
        dot = [name for name in others if name not in shaped and folded(name) not in left]
        if not (terms := self._expanded(right, dot)):
            raise InputError("The formula has no predictor on the right of its ~.", option="formula")
        return terms

    def _expanded(self, right: str, dot: list[str]) -> list[tuple[Written, ...]]:
        """The terms, with `.` for the columns `dot`.

        Consecutive columns that the formula does not name all fare alike. So the parser, which is slow on
        thousands, sees only as many of each such run as one product can hold.
        """
        runs: dict[str, list[Written]] = {}
        heads: dict[str, str] = {}  # for each column that the parser sees, the first of its run
        named = {name: name for name in map(self.shown, right.split())}
        for _, names in itertools.groupby(dot, named.get):
            run = list(map(Written.of_column, names))
            seen = [self._stand_in(own.name) for own in run[: self._degree]]
            runs[seen[0]] = run
            heads |= dict.fromkeys(seen, seen[0])
        counts = (Counter(heads.get(own, own) for own in term) for term in self._parsed(right, list(heads)))
        terms: list[tuple[Written, ...]] = []
        for pattern in {frozenset(own.items()): own for own in counts if own}.values():
            choices = [(runs.get(own) or [self.calls.written(own)], count) for own, count in pattern.items()]
            if pattern.total() > 1:
                _refuse_many(len(terms) + math.prod(math.comb(len(run), count) for run, count in choices))
            chosen = itertools.product(*itertools.starmap(itertools.combinations, choices))
            terms += (sum(factors, ()) for factors in chosen)
        return terms

    def _respelled(self, token: str) -> str:
        """Outside calls each name must be a column, even one that is taken away."""
        if not _STAND_IN.fullmatch(token):
            return token
        with self.calls.pointing_at(token):
            return self._stand_in(self.calls.require(self.shown(token)))

    @cached_property
    def _tokens(self) -> list[str]:
        from formulaic.parser.algos.tokenize import tokenize

        with self._explaining(self._right):
            return [token.token for token in tokenize(self._right)]

    def _parsed(self, right: str, dot: list[str]) -> list[list[str]]:
        """The factors of each term; the intercept has none."""
        from formulaic.parser import DefaultFormulaParser

        self._refuse_long_products(len(dot) if "." in self._tokens else 0)
        parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)
        with self._explaining(right):
            found: Any = parser.get_terms(right, context={"__formulaic_variables_available__": dot}).root
        return [[] if str(term) == "1" else [factor.expr for factor in term.factors] for term in found]

    @contextmanager
    def _explaining(self, right: str) -> Iterator[None]:
        from formulaic.errors import FormulaicError

        try:
            yield
        except (FormulaicError, SyntaxError, RecursionError, MemoryError, TypeError, ValueError) as error:
            cause, _, place = re.sub(r"\x1b\[[\d;]*m", "", getattr(error, "msg", str(error))).partition(
                "\n\n"
            )
            place = (place or right).replace("⧛", ">>>").replace("⧚", "<<<").strip()
            raise InputError(
                f"The formula cannot be read: {self.shown(cause).rstrip('.')}.\n  {self.shown(place)[:500]}\n"
                "A name with spaces or signs goes in back-quotes.",
                option="formula",
            ) from None

    @cached_property
    def _degree(self) -> int:
        """The most factors that powers and dots bring into a product. x^2 would be just x, and is refused."""
        tokens = self._tokens
        degree = 1
        for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
            if token in ("^", "**"):
                if before not in (")", "."):
                    raise InputError(
                        f"In the formula, {self.shown(before)}{token}{after} is no power: write "
                        f"poly({self.shown(before)}, {after}).",
                        option="formula",
                    )
                degree *= int(after[:3]) if after.isdecimal() else 1
        return min(degree * max(1, tokens.count(".")), 99)

    def _refuse_long_products(self, dots: int) -> None:
        """Refuse products that the parser would take too long to list."""
        depth = stars = 0
        for token in self._tokens:  # a run of k stars makes 2^k terms
            depth += (token == "(") - (token == ")")
            stars = 0 if token in ("+", "-") and not depth else stars + (token == "*")
            _refuse_many(2**stars)
        if self._degree > 1:
            _refuse_many((dots + len(self._tokens) // 2) ** self._degree)


def _refuse_many(terms: int) -> None:
    if terms > MOST_TERMS:
        raise InputError(f"The formula would have over {MOST_TERMS:,} terms. List those that you want.")
