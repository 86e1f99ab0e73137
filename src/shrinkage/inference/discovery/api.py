"""`discover`: which columns, or small groups of them, have an effect given all the others.

The posterior of a sparse model is sampled, and a group is discovered if it lacks an effect with a probability of at
most `fdr`. That bounds the expected false share with room to spare, which is needed where the model is wrong.
"""

from numbers import Real
from typing import Any, Unpack

import numpy as np

from shrinkage._support.arguments import whole_number
from shrinkage._support.blas import single_threaded_blas
from shrinkage.errors import InputError
from shrinkage.families import Family
from shrinkage.inference.discovery.grouping import find_groups, presence
from shrinkage.inference.discovery.result import Discoveries
from shrinkage.inference.discovery.sampler import Sampler
from shrinkage.problem.inputs import build_problem
from shrinkage.problem.options import DataKeywords, Options, entry_point
from shrinkage.problem.problem import Problem

# While the chains disagree, they are run again for so many times as long; but not beyond this many draws times cells.
_ATTEMPTS, _GROWTH, _MOST_WORK = 3, 3, 2e10


@entry_point
def discover(
    X: Any,
    y: Any,
    fdr: float = 0.1,
    *,
    family: str | Family | None = None,
    max_size: int = 25,
    draws: int | None = None,
    seed: int = 0,
    **options: Unpack[DataKeywords],
) -> Discoveries:
    """Find columns with an effect, or small groups of columns that the data cannot tell apart.

    A discovery is false if none of its columns has an effect given all the others. The rate is that of a Bayesian
    model, which assumes independent rows, and effects that add up and whose number and scale are unknown.

    Parameters
    ----------
    X, y, family, **options
        As for `fit`, with a gaussian, binomial or Cox response. The `unpenalized` columns are adjusted for and
        not tested. A category or a curve is tested as a whole.
    fdr : float
        The share of the discoveries that may be expected to be false, from 0.001 to 0.5.
    max_size : int
        The most variables in a group, apart from exact copies.
    draws : int, optional
        How many models are sampled; with more, the result depends less on `seed`. By default 100 / `fdr`
        and at least 1,000, and up to nine times as many while the chains disagree.
    seed : int

    Returns
    -------
    Discoveries
    """
    if not (isinstance(fdr, Real) and 0.001 <= float(fdr) <= 0.5):
        raise InputError(f"`fdr` must be a share from 0.001 to 0.5, such as 0.1, not {fdr!r}.", option="fdr")
    whole_number(max_size, "max_size")
    count = (
        round(max(1000, 100 / fdr)) if draws is None else whole_number(draws, "draws", round(20 / fdr), 10**6)
    )
    random = np.random.default_rng(whole_number(seed, "seed", 0))
    with single_threaded_blas():
        problem, _ = build_problem(X, y, Options(family=family, **options))
        if family is None and problem.family.quadratic and _has_two_values(problem):
            problem, _ = build_problem(X, y, Options(family="binomial", **options))
        sampler, variables = Sampler(problem, seed), problem.training.variables
        columns = sampler.first.columns
        for attempt in range(_ATTEMPTS):
            found, count = sampler.sample(count * (_GROWTH if attempt else 1), random)
            present = presence(found, columns, count, len(variables))
            groups = find_groups(found, present, columns, fdr, max_size)
            settled = all(group.settled for group in groups)
            if settled or draws is not None or count * max(sampler.first.sampled.x.size, 1e6) > _MOST_WORK:
                break
    # Exact copies share the probability of the one that was sampled.
    originals = columns.originals
    chances = present.sum(axis=0)[originals] / (count * np.bincount(originals)[originals])
    chances[~np.isin(originals, columns.variable)] = np.nan
    return Discoveries(
        candidates=tuple(groups),
        n_found=sum(group.probability >= 1 - fdr for group in groups),
        fdr=float(fdr),
        column_probability=chances[variables.sources],
        any_probability=len(np.unique(found.draw)) / count,
        covariates=tuple(
            variables.names[own] for own in np.flatnonzero(variables.selected(problem.unpenalized))
        ),
        family=problem.family,
        training=problem.training,
        draws=count,
        notes=sampler.serial_note(found, count),
    )


def _has_two_values(problem: Problem) -> bool:
    y = problem.design.loaded("`discover`").response.y
    return len(y) == 1 and len(np.unique(y)) == 2
