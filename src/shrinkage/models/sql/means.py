"""From the linear predictors to the predictions, for each link that a family can declare."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from sqlglot import exp

from shrinkage.errors import InputError
from shrinkage.families import Family
from shrinkage.families.links import TAIL_TERMS
from shrinkage.models.sql.arithmetic import (
    Node,
    case,
    exponential,
    minus,
    number,
    over,
    polynomial,
    times,
    total,
)

# Sorting takes the cube of this many comparisons.
_MOST_SORTED = 20


def _logistic(x: Node) -> Node:
    return over(odds := exponential(x), total(1.0, odds))


def _probit(x: Node) -> Node:
    """Few databases have the normal distribution, so this is the formula of `scaled_normal_tail`."""
    shifted, negative = total(exp.Abs(this=x), 5.0), exp.LT(this=x, expression=number(0))
    scaled = over(polynomial(TAIL_TERMS, minus(1.0, over(10.0, shifted))), shifted)
    tail = times(scaled, exponential(times(-0.5, times(x, x))))
    return total(case([(negative, 0.0)], 1.0), times(case([(negative, 1.0)], -1.0), tail))


def _cloglog(x: Node) -> Node:
    rate = exponential(x)
    # Where 1 - exp(-rate) would cancel, its series takes over; and where that would underflow, the rate itself.
    small = [(-40, rate), (-8, polynomial([0.0, 1.0, -1 / 2, 1 / 6], rate))]
    branches = [(exp.LT(this=x, expression=number(end)), value) for end, value in small]
    return case(branches, minus(1.0, exponential(times(-1.0, rate))))


def _softmax(links: Sequence[Node], family: Family) -> list[Node]:
    return [
        over(1.0, total(1.0, *(exponential(minus(other, own)) for other in links if other is not own)))
        for own in links
    ]


def _cumulative_logit(links: Sequence[Node], family: Family) -> list[Node]:
    below = [_logistic(minus(threshold, links[0])) for threshold in family.parameters["thresholds"]]
    last = _logistic(minus(links[0], family.parameters["thresholds"][-1]))
    return [below[0], *(minus(upper, lower) for lower, upper in pairwise(below)), last]


def _sorted(links: Sequence[Node], family: Family) -> list[Node]:
    """Each link has the rank of the number of links before it, with ties in their given order."""
    if len(links) > _MOST_SORTED:
        raise InputError(f"A query can keep at most {_MOST_SORTED} quantiles in order, not {len(links)}.")
    ranks = [
        total(
            *(
                case([((exp.LTE if j < i else exp.LT)(this=other, expression=own), 1.0)], 0.0)
                for j, other in enumerate(links)
                if j != i
            )
        )
        for i, own in enumerate(links)
    ]
    return [
        case(
            (exp.EQ(this=rank, expression=number(place)), own) for rank, own in zip(ranks, links, strict=True)
        )
        for place in range(len(links))
    ]


_EACH: dict[str, Callable[[Node], Node]] = {
    "identity": lambda x: x,
    "log": exponential,
    "logit": _logistic,
    "probit": _probit,
    "cloglog": _cloglog,
}
_TOGETHER = {"softmax": _softmax, "cumulative_logit": _cumulative_logit, "sorted": _sorted}


def means(links: Sequence[Node], family: Family) -> list[Node]:
    """What `family.mean` gives, for links that are not NULL."""
    if family.link_name in _EACH:
        return list(map(_EACH[family.link_name], links))
    if family.link_name in _TOGETHER:
        return _TOGETHER[family.link_name](links, family)
    raise InputError(
        f"The {family.name} family cannot be written as SQL: its `link_name` must be one of "
        f"{', '.join([*_EACH, *_TOGETHER])}."
    )
