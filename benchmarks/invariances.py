"""The checks of `stress.py` beyond the certificate. Each gives a complaint in words, or None."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse

import shrinkage as sh
from benchmarks.referee import Referee, learned


def referee_for(trial, path, **changes):
    """The referee of a trial. For terms it judges the basis that the package built."""
    options = trial.problem | learned(path) | changes
    if trial.mode != "terms":
        return Referee(trial.X, trial.plain_y, **options)
    problem, y = path.problem, trial.plain_y
    columns, kept = problem.columns, slice(None) if problem.kept is None else problem.kept
    options |= {name: options[name][kept] for name in ("weights", "offset") if name in options}
    options["factors"] = np.where(columns.usable, 1, np.inf)
    if columns.signs is not None:
        options |= {
            "lower": np.where(columns.signs > 0, 0, -np.inf),
            "upper": np.where(columns.signs < 0, 0, np.inf),
        }
    if "within" in options:
        options["groups"] = columns.sources
    y = tuple(own if own is None else own[kept] for own in y) if isinstance(y, tuple) else y[kept]
    referee = Referee(problem.design.x.to_array(), y, **options)
    referee.s = referee.sd * columns.units
    return referee


def _refit(trial, X=None, **changes):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sh.ConvergenceWarning)
        return sh.fit(trial.X if X is None else X, trial.y, **trial.options | changes)


def _differ(path, other, share=2e-3):
    """Whether fits that both have certified differ in deviance."""
    count = min(len(path), len(other))
    both = path.converged[:count] & other.converged[:count]
    return (
        abs(path.deviance[:count] - other.deviance[:count])[both] > share * abs(path.null_deviance) + 1e-9
    ).any()


def stopping(trial, path):
    """A path that stops is the start of the whole one, and if it has settled, the rest gains next to nothing."""
    whole = _refit(trial, stop_early=False)
    if len(whole) < len(path) or not np.allclose(whole.lambdas[: len(path)], path.lambdas):
        return "not the start of the whole grid"
    if "penalty" not in trial.problem and _differ(path, whole):
        return "other fits than on the whole grid"
    gain = path.deviance[-1] - whole.deviance[whole.converged].min(initial=np.inf)
    settled = "no longer change" in (path.stop_reason or "")
    return (
        f"settled, but {gain / path.null_deviance:.1e} was left"
        if settled and gain > 0.01 * path.null_deviance
        else None
    )


def terms(trial, path):
    """A saved model gives the training rows the linear predictor that their basis does."""
    problem, model = path.problem, path[-1]
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # rows without the history for their lags
        model.save(Path(folder) / "model.json")
        links = sh.load(Path(folder) / "model.json").predict(
            trial.X, trial.options.get("offset"), "link", unseen="ignore"
        )
    expected = problem.design.eta(path.predictor([-1]))[0].T
    used = problem.design.response.weights > 0
    links = (links if problem.kept is None else links[problem.kept]).reshape(expected.shape)
    close = np.allclose(links[used], expected[used], atol=1e-6 * (abs(expected[used]).max() + 1))
    return None if close else "the saved model predicts otherwise"


def _stationary(trial, path, index):
    """Whether a fit is the unpenalised one on the columns that it has for every output."""
    model = path[index]
    coefs = model.coef.reshape(len(model.coef), -1)
    free = np.where(coefs.all(axis=1), 1.0, np.inf)
    if (coefs.any(axis=1) != coefs.all(axis=1)).any():
        return True
    plain = {"penalty": "lasso", "l1_ratio": 1.0, "groups": None, "edges": None, "within": 0.0}
    whole, own = (referee_for(trial, [model], **plain, **more) for more in ({}, {"factors": free}))
    own.null_gradient = whole.null_gradient
    return own.kkt([0], [model.coef], [model.intercept])[0] < 0.02


def subsets(trial, path):
    """An L0 fit is unshrunk, and at its lambda no worse than the fit before it."""
    chosen = path.coefs.reshape(len(path), path.coefs.shape[1], -1) != 0
    chosen = chosen.any(axis=2, keepdims=True) if path.family.shares_selection else chosen
    sizes = chosen.sum(axis=2) @ np.broadcast_to(trial.problem.get("factors", 1.0), chosen.shape[1]) ** 2
    rises = np.diff(path.deviance) + path.lambdas[1:] ** 2 * np.diff(sizes)
    if (rises[path.converged[1:] & path.converged[:-1]] > 1e-6 * abs(path.null_deviance) + 1e-12).any():
        return "worse than the subset before"
    last = np.flatnonzero(path.converged)[-1:]
    return (
        None if all(_stationary(trial, path, int(index)) for index in last) else "not the fit of its subset"
    )


def adaptive(trial, path):
    """Its weights depend on neither the signs of the columns nor, if they are standardised, their units."""
    X = trial.X.toarray() if sparse.issparse(trial.X) else np.asarray(trial.X, dtype=float)
    varies = path.training.deviations > 0  # a constant column is not standardised
    units = -(4.0 ** (np.arange(X.shape[1]) % 5 * varies * trial.options["standardize"]))
    limits = {"lower": "upper", "upper": "lower"}
    limits = {other: trial.problem[name] / units for name, other in limits.items() if name in trial.problem}
    penalty = sh.penalties.AdaptiveLasso(factors=trial.problem.get("factors"), **limits)
    other = _refit(
        trial,
        X * units,
        penalty=penalty,
        family=path.family if path.problem.untaught else trial.options["family"],
    )
    return "depends on the units of the columns" if _differ(path, other) else None


def relaxed(trial, path):
    """A refit adds no column, fits no worse, and is unshrunk; a blend lies between the two."""
    refits, halfway = path.relaxed(0), path.relaxed(0.5)
    sound = np.flatnonzero(refits.converged)
    free = np.broadcast_to(trial.problem.get("factors", 1), path.coefs.shape[1]) == 0
    added = (refits.coefs != 0).reshape(len(path), len(free), -1).any(axis=2) & ~free
    if (added & ~(path.coefs != 0).reshape(len(path), len(free), -1).any(axis=2)).any():
        return "a refit has a new column"
    if (np.maximum(refits.deviance, halfway.deviance) - path.deviance)[sound].max(initial=0) > 1e-5 * abs(
        path.null_deviance
    ) + 1e-9:
        return "a refit is worse"
    return (
        None if all(_stationary(trial, refits, int(index)) for index in sound[-1:]) else "a refit is shrunk"
    )


CHECKS = {"stopping": stopping, "terms": terms, "l0": subsets, "adaptive": adaptive, "relaxed": relaxed}
