"""The linear predictors as expressions, from the tables of `Contributions`."""

from collections.abc import Sequence

import numpy as np
from sqlglot import exp

from shrinkage._support.arrays import Array
from shrinkage.errors import InputError
from shrinkage.models.contributions import Contributions, Term, line_term
from shrinkage.models.sql.arithmetic import Node, case, double, every, minus, number, polynomial, total
from shrinkage.models.sql.cells import Labels, Numbers
from shrinkage.tables.factors import Factor, Input
from shrinkage.tables.names import quoted


class LinkWriter:
    """Where `predict` would refuse a row, for a gap, an unseen level or the log of 0, its link is NULL."""

    def __init__(self, contributions: Contributions, dialect: str, unseen: str) -> None:
        training, self._ignores = contributions.training, unseen == "ignore"
        self._imputes, self._shares = training.fills is not None, training.shares
        lines = zip(contributions.lines, contributions.slopes, strict=True)
        self._terms = [line_term(training, *line) for line in lines]
        self._terms += [term for terms in contributions.terms.values() for term in terms]
        read = [own for each in contributions.inputs for own in each.read]
        if lagged := next((own for own in read if own.lag), None):
            raise InputError(
                f"A query scores each row by itself, but this model reads earlier rows of {quoted(lagged.column)}. "
                "Use `predict`, or make the lags columns of the table and fit on those."
            )
        levels = {} if training.schema is None else training.schema.levels
        self.columns = list(dict.fromkeys(own.column for own in read))
        categories = [name for name in self.columns if name in levels]
        # DuckDB would tidy a label again for each branch of a CASE, so there an inner query supplies the `texts`.
        aliases = {
            name: f"prediction_label_{place}" for place, name in enumerate(categories) if dialect == "duckdb"
        }
        self._labels = {name: Labels(name, levels[name], dialect, aliases.get(name)) for name in categories}
        self.texts = {alias: text for name, alias in aliases.items() if (text := self._labels[name].text)}
        self._functions = [own for own in contributions.term_inputs if own.function is not None]
        self._numbers = {name: Numbers(name, dialect) for name in self.columns if name not in levels}

    def link(self, output: int, constant: float, offsets: Sequence[Node]) -> Node:
        """One linear predictor."""
        used = (term for term in self._terms if term.table[..., output].any())
        link = double(total(constant, *(self._term(term, output) for term in used), *offsets))
        required = [] if self._imputes else [own.known for own in self._numbers.values()]
        for input_ in self._functions:  # a database would fail, or take a NULL for the last piece
            cells = self._numbers[input_.column]
            inside = (exp.GT if input_.function == "log" else exp.GTE)(
                this=cells.value, expression=number(-input_.plus)
            )
            required.append(_missing_or(inside, cells) if self._imputes else inside)
        for own in self._labels.values():
            if not self._ignores:
                required.append(_missing_or(own.seen, own) if self._imputes else own.seen)
            elif not self._imputes:
                required.append(own.known)
        return case([(every(required), link)]) if required else link

    def _term(self, term: Term, output: int) -> Node | float:
        value = self._table(term.table[..., output], term.factors)
        if term.fill is None:
            return value
        names = dict.fromkeys(own.column for factor in term.factors for own in factor.input.read)
        known = every((self._labels.get(name) or self._numbers[name]).known for name in names)
        return case([(known, value)], term.fill[output])

    def _table(self, table: Array, factors: Sequence[Factor]) -> Node | float:
        """A branch for each piece of the first factor, holding a polynomial whose coefficients are the rest."""
        if not factors or not table.any():
            return float(table.flat[0])
        (input_, shape), rest = (factors[0].input, factors[0].shape), factors[1:]
        if shape.labels:
            # Unless unseen levels get the mix, which is the last piece, those without an effect need no branch.
            default = table[-1] if self._ignores else np.zeros_like(table[-1])
            codes = np.flatnonzero((table[:-1] != default).reshape(len(table) - 1, -1).any(axis=1)).tolist()
            choose = self._labels[input_.column].choose
            return choose(
                codes, lambda code: self._table(table[code, 0], rest), self._table(default[0], rest)
            )
        x = self._number(input_)

        def piece(index: int) -> Node:
            powers, origin = table[index], shape.origins[index]
            degree = np.flatnonzero(powers.reshape(len(powers), -1).any(axis=1)).max(initial=0)
            return polynomial(
                [self._table(own, rest) for own in powers[: degree + 1]], minus(x, origin) if origin else x
            )

        ends = [
            own
            for own in range(len(table) - 1)
            if table[own, 1:].any() or (table[own] != table[own + 1]).any()
        ]
        branches = ((exp.LT(this=x, expression=number(shape.breaks[own])), piece(own)) for own in ends)
        return case(branches, piece(len(table) - 1))

    def _number(self, input_: Input) -> Node:
        x = self._numbers[input_.column].value
        if input_.function is not None:
            x = total(x, input_.plus) if input_.plus else x
            x = exp.Ln(this=x) if input_.function == "log" else exp.Sqrt(this=x)
        if input_.by is None:
            return x
        by = input_.by.column
        codes = [code for code in range(len(input_.means)) if self._shares is None or self._shares[by][code]]
        return minus(x, self._labels[by].choose(codes, input_.means.__getitem__, input_.mean))


def _missing_or(condition: Node, cells: Labels | Numbers) -> Node:
    empty = exp.Is(this=cells.value, expression=exp.Null())
    return exp.Paren(this=exp.or_(condition, empty, exp.not_(cells.known)))
