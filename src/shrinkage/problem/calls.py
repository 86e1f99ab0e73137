"""The closed list of functions that a formula may call, each read from its syntax tree into factors."""

import ast
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from shrinkage._support.arguments import require_choice, whole_number
from shrinkage.errors import InputError
from shrinkage.tables.factors import Factor, Input
from shrinkage.tables.names import closest, quoted
from shrinkage.tables.shapes import Bands, Curve, Line, Polynomial, Shape
from shrinkage.tables.text import as_label

MOST_KNOTS, MOST_LAGS, MOST_DEGREE = 200, 10_000, 10
# The arguments of each function, and how many of them it requires.
_FUNCTIONS = {
    "s": (("x", "knots", "monotone"), 1),
    "steps": (("x", "bands", "cuts", "levels", "monotone"), 1),
    "C": (("x", "base"), 1),
    "log": (("x",), 1),
    "sqrt": (("x",), 1),
    "poly": (("x", "degree"), 2),
    "lag": (("x", "first", "last", "time", "by"), 1),
    "anomaly": (("x", "by"), 2),
}
_LINE = Line()
_SIGNS = {"increasing": 1, "decreasing": -1}


class Written(NamedTuple):
    """A name or a call in a formula, with a factor for each of its lags.

    `name` is what results call it, unless that is ambiguous: "age", where `spelled` is "s(age)".
    """

    name: str
    spelled: str
    factors: tuple[Factor, ...]

    @classmethod
    def of_column(cls, name: str) -> "Written":
        """A column as it is."""
        return cls(name, name, (Factor(Input(name), _LINE),))


class Calls:
    """Reads the calls of one formula, and collects what they say of the table.

    Attributes
    ----------
    categorical, bases, orders
        The columns that are categories, the levels that are named as their bases, and the order of any in `steps`.
    timing
        The arguments `time` and `by` of `lag`, if given.
    """

    def __init__(self, shown: Callable[[str], str]) -> None:
        self.shown = shown
        self.require: Callable[[str], str] = str
        self.categorical: set[str] = set()
        self.bases: dict[str, str] = {}
        self.orders: dict[str, tuple[str, ...]] = {}
        self.timing: dict[str, Any] = {}
        self.has_lags = False

    @contextmanager
    def pointing_at(self, term: str) -> Iterator[None]:
        """Make an error name the term."""
        try:
            yield
        except (InputError, SyntaxError, RecursionError) as error:
            cause = error if isinstance(error, InputError) else "It cannot be read."
            raise InputError(
                f"In the formula's term {quoted(self.shown(term))}: ", cause, option="formula"
            ) from None

    def written(self, text: str) -> Written:
        """What one factor of a term stands for."""
        with self.pointing_at(text):
            if text.isidentifier():
                return Written.of_column(self.require(self.shown(text)))
            node = ast.parse(text, mode="eval").body
            function, given = self._call(node)
            if function == "C":
                self.categorical.add(name := self._column(given["x"]))
                if "base" in given:
                    self._settle(self.bases, name, as_label(self.constant(given["base"])), "bases")
                return Written.of_column(name)
            shaped = function in ("s", "steps", "poly")
            name, inputs = self._inputs(given["x"] if shaped else node)
            shape = self._shape(function, given, name) if shaped else _LINE
            spelled = f"{function}({name})" if shaped else name
            return Written(name, spelled, tuple(Factor(own, shape) for own in inputs))

    def _call(self, node: ast.expr) -> tuple[str, dict[str, ast.expr]]:
        name = ast.unparse(node.func) if isinstance(node, ast.Call) else None
        if not isinstance(node, ast.Call) or name not in _FUNCTIONS:
            fault = (
                "Arithmetic is not evaluated"
                if name is None
                else f"There is no function {quoted(self.shown(name))}"
            )
            advice = f" Did you mean {near}?" if name and (near := closest(name, _FUNCTIONS)) else ""
            raise InputError(f"{fault}. A term is a column, or a call of {', '.join(_FUNCTIONS)}.{advice}")
        return name, self.arguments(node, *_FUNCTIONS[name])

    def arguments(self, call: ast.Call, names: Sequence[str], required: int) -> dict[str, ast.expr]:
        """The arguments of a call, by name."""
        given = dict(zip(names, call.args, strict=False)) | {str(own.arg): own.value for own in call.keywords}
        if len(given) < len(call.args) + len(call.keywords) or not {*names[:required]} <= set(given) <= {
            *names
        }:
            listed = [*names[:required], *(f"{name}=" for name in names[required:])]
            raise InputError(f"The arguments are {ast.unparse(call.func)}({', '.join(listed)}).")
        return given

    def constant(self, node: ast.expr) -> Any:
        """A number, text, None or a list of them. A bare name counts as text."""
        if isinstance(node, ast.Name):
            return self.shown(node.id)
        if isinstance(node, ast.List | ast.Tuple):
            return tuple(map(self.constant, node.elts))
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return -self._number(node.operand)
        if not isinstance(node, ast.Constant):
            raise InputError(
                f"{quoted(self.shown(ast.unparse(node)))} must be a number, a name or text in quotes."
            )
        return node.value

    def _number(self, node: ast.expr) -> Any:
        value = self.constant(node)
        if type(value) not in (int, float) or not abs(value) < 1e300:
            raise InputError(f"{quoted(value)} must be a number.")
        return value

    def _column(self, node: ast.expr) -> str:
        if not (isinstance(node, ast.Name | ast.Constant) and isinstance(name := self.constant(node), str)):
            raise InputError(f"{quoted(self.shown(ast.unparse(node)))} must be the name of a column.")
        return self.require(name)

    def _settle(self, settings: dict[str, Any], key: str, value: Any, what: str) -> None:
        if settings.setdefault(key, value) != value:
            raise InputError(f"The formula gives {quoted(key)} two different {what}.")

    def _inputs(self, node: ast.expr) -> tuple[str, list[Input]]:
        """The name of a number that is derived from a column, and its input at each lag."""
        if isinstance(node, ast.Name):
            return (name := self._column(node)), [Input(name)]
        function, given = self._call(node)
        if function == "lag":
            return self._lagged(given)
        x, plus = given["x"], 0.0
        if function in ("log", "sqrt") and isinstance(x, ast.BinOp) and isinstance(x.op, ast.Add | ast.Sub):
            plus = self._number(x.right) * (1.0 if isinstance(x.op, ast.Add) else -1.0)
            x = x.left
        name, inputs = self._inputs(x)
        if function == "anomaly" and inputs[0].by is None:
            self.categorical.add(by := self._column(given["by"]))
            return f"anomaly({name}, by={by})", [replace(own, by=Input(by)) for own in inputs]
        if function in ("log", "sqrt") and inputs[0].by is None and inputs[0].function is None:
            changed = Input(name, function=function, plus=plus)
            return changed.name, [replace(own, function=function, plus=plus) for own in inputs]
        raise InputError(
            "From the outside in, calls nest as s, steps or poly; anomaly; log or sqrt; and lag anywhere."
        )

    def _lagged(self, given: dict[str, ast.expr]) -> tuple[str, list[Input]]:
        name, (own, *others) = self._inputs(given["x"])
        if others or own.lag:
            raise InputError("A lag of a lag is one longer lag.")
        first = whole_number(self._number(given["first"]) if "first" in given else 1, "first", 0, MOST_LAGS)
        last = (
            whole_number(self._number(given["last"]), "last", first, MOST_LAGS) if "last" in given else first
        )
        self.has_lags |= last > 0
        if "by" in given:
            self._settle(self.timing, "by", self._column(given["by"]), "columns")
        if (time := given.get("time")) is not None:
            nodes = time.elts if isinstance(time, ast.List | ast.Tuple) else [time]
            if not 1 <= len(nodes) <= 2:
                raise InputError("`time` is one column, or [year, month].")
            columns = None if self.constant(time) is None else tuple(map(self._column, nodes))
            self._settle(self.timing, "time", columns, "columns")
        inputs = [
            replace(own, lag=lag, by=own.by and replace(own.by, lag=lag)) for lag in range(first, last + 1)
        ]
        return inputs[0].name if first == last else f"lag({name}, {first}, {last})", inputs

    def _shape(self, function: str, given: dict[str, ast.expr], name: str) -> Shape:
        if function == "poly":
            return Polynomial(most=whole_number(self._number(given["degree"]), "degree", 1, MOST_DEGREE))
        if (direction := self.constant(given["monotone"]) if "monotone" in given else None) is not None:
            require_choice(direction, tuple(_SIGNS), "monotone")
        sign = _SIGNS.get(direction or "", 0)
        if "levels" in given:
            self.categorical.add(self._column(given["x"]))
            order = tuple(map(as_label, _as_tuple(self.constant(given["levels"]))))
            self._settle(self.orders, name, order, "orders")
        if len(sizes := given.keys() & {"knots", "bands", "cuts", "levels"}) > 1:
            raise InputError(f"Give either {' or '.join(sorted(sizes))}.")
        option = next(iter(sizes - {"levels"}), None)
        size = None if option is None else self.constant(given[option])
        if option == "cuts" or (option == "knots" and isinstance(size, tuple)):
            places = _places(_as_tuple(size), option)
            return Curve(monotone=sign, given=places) if function == "s" else Bands(places, monotone=sign)
        if option == "bands":
            return Bands(monotone=sign, most=whole_number(size, "bands", 2, MOST_KNOTS))
        if function == "steps":
            return Bands(monotone=sign)
        return Curve(
            monotone=sign, most=size if option is None else whole_number(size, "knots", 0, MOST_KNOTS)
        )


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _places(values: tuple[Any, ...], option: str) -> tuple[float, ...]:
    numbers = all(type(value) in (int, float) and math.isfinite(value) for value in values)
    if not (numbers and 1 <= len(values) <= MOST_KNOTS):
        raise InputError(f"`{option}` must list 1 to {MOST_KNOTS} numbers.")
    return tuple(sorted(set(map(float, values))))
