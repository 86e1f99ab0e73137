"""The options of a fit: as frozen objects inside the package, and as keywords at its entry points."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, wraps
from typing import Any, ParamSpec, Self, TypedDict, TypeVar, get_args

from shrinkage.errors import InputError
from shrinkage.families import Family
from shrinkage.penalties import Penalty
from shrinkage.tables.names import closest

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

# Names from other libraries, and what stands for them here.
_STRENGTH = (
    "The strength of the penalty is `lambdas`, and the share of the lasso is `penalty=ElasticNet(l1_ratio)`."
)
_ADVICE = {
    "alpha": _STRENGTH,
    "l1_ratio": _STRENGTH,
    "blend": "Cross-validation chooses the blend with `relax=True`, or among those of `relax=[0.5, 1]`.",
    "positive": "The positive class is a setting of the family: `family=Binomial(positive=...)`.",
}


class _Selected:
    __match_args__: tuple[str, ...]

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """The object whose fields are taken from a function's `arguments`, which may hold others too."""
        own = object.__new__(cls)  # a frozen `__init__` would take a hundredth of a tiny fit's time
        vars(own).update({name: arguments[name] for name in cls.__match_args__ if name in arguments})
        return own


@dataclass(frozen=True, eq=False)
class Options(_Selected):
    """The options of `fit`, which documents them, and those that only the package sets.

    Attributes
    ----------
    identified : bool
        Leave out each category's first level, as least squares and inference need.
    as_given : bool
        For an estimator, which leaves out no column, not even one that labels the rows.
    positional : bool
        The table stands for an array.
    groups_are_times : bool
        The folds follow time, which `groups` gives.
    """

    family: str | Family | None = None
    penalty: str | Penalty = "lasso"
    lambdas: Any = None
    n_lambdas: int = 100
    weights: Any = None
    offset: Any = None
    standardize: bool = True
    intercept: bool = True
    unpenalized: Any = ()
    tol: float = 1e-4
    max_iter: int | None = None
    solver: str = "auto"
    threads: int | None = None
    stop_early: bool = True
    max_nonzero: int | None = None
    lambda_min_ratio: float | None = None
    relax: Any = False
    exposure: Any = None
    missing: str = "error"
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    interactions: Any = False
    smooth: bool = False
    formula: Any = None
    memory: int | str | None = None
    device: str | None = None
    identified: bool = False
    as_given: bool = False
    positional: bool = False
    groups_are_times: bool = False


@dataclass(frozen=True, eq=False)
class TuningOptions(_Selected):
    """The options that `cross_validate`, which documents them, has beyond those of `fit`."""

    folds: Any = 10
    groups: Any = None
    repeats: int = 1
    metric: Any = None
    seed: int = 0
    n_folds: int | None = None
    gap: int = 0
    maximize: bool = False
    l1_ratio: Any = None


class DataKeywords(TypedDict, total=False):
    """The options of `fit` that every entry point takes."""

    weights: Any
    offset: Any
    exposure: Any
    standardize: bool
    intercept: bool
    unpenalized: Any
    missing: str
    drop: Sequence[str]
    categorical: Sequence[str]
    interactions: Any
    smooth: bool
    formula: str | None
    tol: float
    max_iter: int | None
    threads: int | None
    memory: int | str | None
    device: str | None


class ModelKeywords(DataKeywords, total=False):
    """The options of `fit`, but for those of its grid."""

    family: str | Family | None
    penalty: str | Penalty
    solver: str


class TuningKeywords(ModelKeywords, total=False):
    """All options of `cross_validate`."""

    lambdas: Any
    n_lambdas: int
    stop_early: bool
    max_nonzero: int | None
    lambda_min_ratio: float | None
    relax: Any
    folds: Any
    groups: Any
    repeats: int
    metric: Any
    seed: int
    n_folds: int | None
    gap: int
    maximize: bool
    l1_ratio: Any


def entry_point(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Make a keyword that the function's signature lacks an `InputError` with advice."""

    @wraps(function)
    def checked(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        if keywords and (unknown := keywords.keys() - keywords_of(function)):
            raise _unknown_option(min(unknown), function)
        return function(*arguments, **keywords)

    return checked


@cache
def keywords_of(function: Callable[..., Any]) -> frozenset[str]:
    """The names of a function's parameters, with those that it declares as `**options: Unpack[...]`."""
    names: set[str] = set()
    for name, parameter in inspect.signature(function).parameters.items():
        unpacked = parameter.kind is parameter.VAR_KEYWORD
        names.update(get_args(parameter.annotation)[0].__annotations__ if unpacked else [name])
    return frozenset(names)


def _unknown_option(name: str, function: Callable[..., Any]) -> InputError:
    if name in _ADVICE:
        return InputError(f"There is no option `{name}`. {_ADVICE[name]}", option=name)
    if name in TuningKeywords.__annotations__:
        taker = "fit" if name in Options.__match_args__ else "cross_validate"
        return InputError(f"`{function.__name__}` takes no `{name}`; `{taker}` does.", option=name)
    nearest = closest(name, sorted(keywords_of(function)))
    return InputError(
        f"There is no option `{name}`.", f" Did you mean `{nearest}`?" if nearest else "", option=name
    )
