"""Arithmetic in double precision, as nodes of sqlglot. Its own operators would copy the tree at each step."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce

from sqlglot import exp

from shrinkage.families.base import LARGEST_EXPONENT

Node = exp.Expression

# Databases limit the depth of an expression, so a longer chain is bracketed in lots of this many.
_LONGEST_CHAIN = 32


def number(value: float) -> Node:
    """A literal with all its digits. Without an exponent, some databases would take it for a decimal."""
    text = repr(abs(float(value)))
    literal = exp.Literal(this=text if "e" in text else f"{text}e0", is_string=False)
    return exp.Neg(this=literal) if value < 0 else literal


def _operand(value: Node | float) -> Node:
    if not isinstance(value, Node):
        return number(value)
    return exp.Paren(this=value) if isinstance(value, exp.Binary) else value


def _chain(kind: Callable[..., Node], parts: Sequence[Node]) -> Node:
    if len(parts) > _LONGEST_CHAIN:
        lots = (parts[start : start + _LONGEST_CHAIN] for start in range(0, len(parts), _LONGEST_CHAIN))
        return _chain(kind, [exp.Paren(this=_chain(kind, lot)) for lot in lots])
    return reduce(lambda left, right: kind(this=left, expression=right), parts)


def total(*parts: Node | float) -> Node:
    """The sum."""
    return _chain(exp.Add, [own if isinstance(own, Node) else number(own) for own in parts])


def every(conditions: Iterable[Node]) -> Node:
    """All of the conditions."""
    return _chain(exp.And, list(conditions))


def times(left: Node | float, right: Node | float) -> Node:
    """The product."""
    return exp.Mul(this=_operand(left), expression=_operand(right))


def minus(left: Node | float, right: Node | float) -> Node:
    """The difference."""
    return exp.Sub(this=_operand(left), expression=_operand(right))


def over(left: Node | float, right: Node | float) -> Node:
    """The quotient."""
    return exp.Div(this=_operand(left), expression=_operand(right), typed=True)


def polynomial(coefficients: Sequence[Node | float], x: Node) -> Node:
    """From the constant term up, by Horner's rule."""
    value = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        value = (
            times(value, x)
            if not isinstance(coefficient, Node) and not coefficient
            else total(times(value, x), coefficient)
        )
    return total(value)


def exponential(x: Node, most: float = LARGEST_EXPONENT) -> Node:
    """exp(x), bounded as `bounded_exp` is: PostgreSQL refuses to overflow or underflow. x must not be NULL."""
    above = exp.Greatest(this=x, expressions=[number(-2 * LARGEST_EXPONENT)], ignore_nulls=True)
    return exp.Exp(this=exp.Least(this=above, expressions=[number(most)], ignore_nulls=True))


def case(
    branches: Iterable[tuple[Node, Node | float]],
    otherwise: Node | float | None = None,
    of: Node | None = None,
) -> Node:
    """The value of the first branch whose condition holds, or whose literal `of` equals."""
    options = [exp.If(this=condition, true=total(value)) for condition, value in branches]
    default = None if otherwise is None else total(otherwise)
    return exp.Case(this=of, ifs=options, default=default) if options or default is None else default


def double(x: Node) -> Node:
    """x in double precision."""
    return exp.Cast(this=x, to=exp.DataType.build("DOUBLE"))
