"""`fit`: from the user's arguments to a certified path."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from shrinkage._support.blas import single_threaded_blas
from shrinkage._support.progress import Progress
from shrinkage.errors import InputError
from shrinkage.families import Family
from shrinkage.models.fitting import fit_path, grid_of, is_unpenalized
from shrinkage.models.path import Path
from shrinkage.models.warning import warn_uncertified
from shrinkage.penalties import Penalty
from shrinkage.penalties.base import require_share
from shrinkage.problem.inputs import build_problem, is_tiny
from shrinkage.problem.options import Options, entry_point


@entry_point
def fit(
    X: Any,
    y: Any,
    family: str | Family | None = None,
    penalty: str | Penalty = "lasso",
    lambdas: Any = None,
    n_lambdas: int = 100,
    weights: Any = None,
    offset: Any = None,
    standardize: bool = True,
    intercept: bool = True,
    unpenalized: Any = (),
    tol: float = 1e-4,
    max_iter: int | None = None,
    solver: str = "auto",
    threads: int | None = None,
    *,
    stop_early: bool = True,
    max_nonzero: int | None = None,
    lambda_min_ratio: float | None = None,
    relax: bool | float = False,
    blend: float | None = None,
    exposure: Any = None,
    missing: str = "error",
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
    interactions: Any = False,
    smooth: bool = False,
    formula: str | None = None,
    memory: int | str | None = None,
    device: str | None = None,
) -> Path:
    """Fit a penalised regression at each lambda of a grid, and certify each fit.

    Parameters
    ----------
    X : array, sparse matrix, table or file name
        One row per observation. It is never changed. A table's text columns are encoded.
        It may also be a memory map, a Dask array or frame, an xarray field or a CuPy array.
    y : array-like, column name, Survival or formula
        The response, or a formula such as "cost ~ s(age) + sex". With a table, `weights`, `offset` and
        `exposure` may be column names too.
    family : str or Family, optional
        "gaussian", "huber", "quantile", "binomial", "multinomial", "ordinal", "poisson", "negative_binomial",
        "gamma", "tweedie", "cox", "fine_gray", or an object from `shrinkage.families`. By default numbers are
        Gaussian; text, booleans and categories are binomial or multinomial; and `Survival` is Cox.
    penalty : str or Penalty
        "lasso", "ridge", "elastic_net", "scad", "mcp", "adaptive_lasso", "group_lasso", "l0", or an object
        from `shrinkage.penalties`.
    lambdas : float or array-like, optional
        The grid, which comes back whole and in decreasing order.
    n_lambdas : int
        The length of the automatic grid, which is log-spaced from the null model down.
    weights : array-like, optional
        Only their ratios matter.
    offset : array-like, optional
        Added to the linear predictor. The model then needs one to predict.
    standardize : bool
        Whether each coefficient is penalised per standard deviation of its column. Coefficients come back
        in the user's units either way.
    intercept : bool
        Whether to fit one. It is never penalised.
    unpenalized : sequence of int or str
        Columns that are in every model, unshrunk.
    tol : float
        The largest `kkt` that counts as converged.
    max_iter : int, optional
        A cap on the solver's iterations at each lambda.
    solver : str
        "auto" (the fastest), "cd", "fista" or "admm". All are held to the same certificate.
    threads : int, optional
        The most cores to use; by default all, up to 16.
    stop_early : bool
        End the automatic grid once smaller lambdas no longer change the fit, or it is saturated;
        `stop_reason` says which. Otherwise it ends only where no finite fit follows.
    max_nonzero : int, optional
        End the automatic grid before the first model with more columns than this.
    lambda_min_ratio : float, optional
        Its smallest lambda as a share of its largest. By default 0.0001, or 0.01 with fewer rows than columns;
        ridge's follows from the spectrum.
    relax : bool or float
        True returns the unpenalised refit of each model's columns. A number is a `blend`.
    blend : float, optional
        Relax, and keep this share of the penalised fit; see `Path.relaxed`.

    Other Parameters
    ----------------
    exposure : array-like, optional
        For a log link: the mean is proportional to it. Counts get its logarithm as an offset; a gamma or
        Tweedie response is divided by it and weighted by it.
    missing : {"error", "drop", "impute"}
        What to do about missing cells. Imputation uses the column means of the training rows.
    drop, categorical : sequence of str
        Columns of a table to leave out, and numeric ones to treat as categories; also by a pattern such as "pr_*".
        A column in `categorical` or `unpenalized` stays a predictor beside any other role, except the response's.
    interactions : bool or sequence of str
        Products of all pairs of a table's columns, or of those given as "a:b".
    smooth : bool
        A curve for each numeric column. With `interactions`, a pair enters only beside its two main effects.
    formula : str, optional
        The right side of a formula, for a response that is given as `y`.
    memory : int or str, optional
        The budget for a Parquet file or folder, a .npy file or a memory map, such as "500MB". Data that does
        not fit in it is read in chunks at each pass.
    device : {"cpu", "cuda"}
        "cuda" moves X to the GPU; a CuPy array is fitted where it is.

    Returns
    -------
    Path

    Warns
    -----
    ConvergenceWarning
        If any fit is not certified. `Path.converged` marks which.
    """
    if blend is not None:
        if not isinstance(relax, bool):
            raise InputError("`relax` and `blend` both give a blend. Give only one.", option="blend")
        require_share(blend, "`blend`")
        relax = float(blend)
    return fit_with(X, y, Options.among(locals()))


def fit_with(X: Any, y: Any, options: Options, **extras: Any) -> Path:
    """`fit`, given its options as an object. `extras` name columns that are no predictors, such as groups."""
    grid = grid_of(options)
    if is_unpenalized(grid):
        options = replace(options, identified=True)
    with (
        nullcontext() if is_tiny(X) else single_threaded_blas(),
        Progress("Fitting", len(grid)) as progress,
    ):
        problem, _ = build_problem(X, y, options, **extras)
        if isinstance(grid, np.ndarray) and len(grid) < 5 and grid[-1] > 0:
            problem = replace(problem, few_lambdas=True)
        path = fit_path(problem, grid, progress.advance)
        if options.relax is not False:
            path = path.relaxed(0.0 if options.relax is True else options.relax)
    warn_uncertified(path.lambdas, path.converged, path.finite)
    return path
