"""How each Python package is called. This file must import under NumPy 1, for adelie.

A contestant takes a task (see `worker.read_task`) and returns two functions: the call to time, and
one that turns its result into coefficients (L, p[, K]) and intercepts, or None. `task.tighten`
multiplies the package's default tolerance. Each peer gets X in the layout that it prefers.
With `task.default` each package makes its own grid and folds, stops by its own rule, and standardises X itself.
"""

import copy
import multiprocessing

import numpy as np
from scipy import sparse


def shrinkage(task):
    import shrinkage as sh

    X = task.X if sparse.issparse(task.X) else np.asarray(task.X, order=task.order)
    y = sh.Survival(task.y[:, 0], task.y[:, 1]) if task.family == "cox" else task.y
    options = {"family": task.family, "penalty": task.penalty, "lambdas": task.lambdas, "threads": 2}
    if task.family == "negative_binomial":
        options["family"] = sh.families.NegativeBinomial(task.theta)
    if task.penalty == "group":
        options["penalty"] = sh.penalties.GroupLasso(np.arange(X.shape[1]) // task.group_size)

    def read(path):
        return (path.coefs, path.intercepts, path.lambdas)[: 3 if task.default else 2]

    if task.default:
        del options["lambdas"], options["threads"]
        if task.mode == "cv":
            return lambda: sh.cross_validate(X, y, **options).path, read
    if task.mode == "predict":
        model = sh.fit(X, y, **options)[0]
        return lambda: model.predict(X), None
    if task.mode == "cv":
        return lambda: sh.cross_validate(X, y, folds=task.folds, **options).path, read
    return lambda: sh.fit(X, y, **options), read


def adelie(task):
    import adelie as ad

    X, y, (n, p), K = task.X, task.y, task.X.shape, task.responses
    if sparse.issparse(X):
        X = ad.matrix.sparse(X, n_threads=2)
    options = {"alpha": task.l1_ratio, "n_threads": 2, "early_exit": False, "progress_bar": False}
    options |= {"tol": 1e-7 * task.tighten, "irls_tol": 1e-7 * task.tighten}
    if task.penalty == "group":
        options["groups"] = np.arange(0, p, task.group_size)
    if task.family == "cox":
        options["intercept"] = False

    def family():
        if task.family == "cox":
            return ad.glm.cox(np.zeros(n), y[:, 0].copy(), y[:, 1].copy())
        return ad.glm.multigaussian(y) if K > 1 else getattr(ad.glm, task.family)(y)

    def default_call():
        if sparse.issparse(task.X):
            x = ad.matrix.standardize(X, n_threads=2)
        else:  # its own function fails on an array
            x = X - X.mean(axis=0)
            deviations = np.sqrt(np.einsum("ij,ij->j", x, x) / n)
            x /= np.where(deviations > 0, deviations, 1)
        ratio = 1e-4 if n >= p else 1e-2
        settings = options | {"early_exit": True, "min_ratio": ratio}
        if task.mode == "cv":
            ad.cv_grpnet(x, family(), n_folds=10, seed=0, **settings | {"early_exit": False})
        state = ad.grpnet(x, family(), **settings)
        assert state.devs[-1] > 0, "it fitted nothing"  # as it does, quickly and silently, if X has a NaN
        return state

    if task.default:
        return default_call, None

    def call():
        if task.mode == "cv":  # draws its own ten folds, and leaves out the fit to all rows
            ratio = task.lambdas[-1] / task.lambdas[0]
            ad.cv_grpnet(X, family(), n_folds=10, min_ratio=ratio, seed=0, **options)
        # With K responses it averages the loss over them and weights each group by sqrt(K).
        return ad.grpnet(X, family(), lmda_path=task.lambdas / K**1.5, **options)

    return call, lambda state: (state.betas.toarray(), state.intercepts)


def column_means(X):
    return np.asarray(X.mean(axis=0)).ravel()


def centred_path(task, function, **options):
    """A least-squares path function with no intercept. Dense columns are centred already."""
    X, level = task.X, task.y.mean(axis=0)
    y, means = np.asfortranarray(task.y - level, X.dtype), column_means(X)
    if sparse.issparse(X):
        options |= {"X_offset": means, "X_scale": np.ones_like(means)}

    def read(result):
        return result[1].T, level - np.tensordot(result[1].T, means, (1, 0))

    return lambda: function(X, y, alphas=task.lambdas.astype(X.dtype), **options), read


def warm_started(task, estimator, settings):
    """A path from an estimator that has none: refit it for each dictionary of settings."""

    def call():
        model, fits = copy.deepcopy(estimator), []
        for setting in settings:
            model.set_params(**setting).fit(task.X, task.y)
            fits.append((model.coef_.T.copy(), np.copy(model.intercept_)))
        return fits

    return call, lambda fits: tuple(map(np.array, zip(*fits, strict=True)))


def splits(task):
    return [(np.flatnonzero(task.folds != k), np.flatnonzero(task.folds == k)) for k in range(10)]


def fit_fold(fold):
    contestant, task = fit_fold.job
    part, keep = copy.copy(task), task.folds != fold
    part.X, part.y, part.mode = task.X[keep], task.y[keep], "path"
    if not sparse.issparse(part.X):
        part.X = np.asfortranarray(part.X)
    contestant(part)[0]()


def fold_loop(contestant, task):
    """For a package with no CV of its own: the eleven fits on two processes, with no scoring."""
    fit_fold.job = contestant, task

    def call():
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(fit_fold, range(-1, 10), chunksize=1)

    return call, None


def _default_sklearn(task):
    """Its logistic regression has no path function, so it is given glmnet's range of lambdas."""
    from sklearn import linear_model as lm
    from sklearn.preprocessing import scale

    def call():
        own = copy.copy(task)
        own.X, own.default = scale(task.X, with_mean=not sparse.issparse(task.X)), False
        if task.family != "gaussian":
            return sklearn(own)[0]()
        if task.mode == "cv":
            return lm.ElasticNetCV(l1_ratio=task.l1_ratio, cv=10, n_jobs=2).fit(own.X, task.y)
        return lm.enet_path(own.X, task.y - task.y.mean(), l1_ratio=task.l1_ratio)

    return call


def sklearn(task):
    from sklearn import linear_model as lm

    X, y, lambdas, n = task.X, task.y, task.lambdas, task.X.shape[0]
    tol = 1e-4 * task.tighten
    if task.default:
        return _default_sklearn(task), None
    if task.mode == "predict":
        X = np.ascontiguousarray(X)
        model = lm.Lasso(lambdas[0], precompute=True).fit(X, y)
        return lambda: model.predict(X), None
    if task.mode == "cv":
        if task.family != "gaussian" or task.penalty == "ridge":
            return fold_loop(sklearn, task)
        kind = lm.MultiTaskElasticNetCV if task.responses > 1 else lm.ElasticNetCV
        model = kind(l1_ratio=task.l1_ratio, alphas=lambdas, cv=splits(task), n_jobs=2)
        return lambda: model.fit(X, y), None
    if task.family != "gaussian":
        solver = "lbfgs" if task.penalty == "ridge" else "saga"
        model = lm.LogisticRegression(l1_ratio=task.l1_ratio, solver=solver, tol=tol, warm_start=True)
        model.max_iter = 100 if task.tighten == 1 else 10**6
        return warm_started(task, model, [{"C": 1 / (n * value)} for value in lambdas])
    if task.penalty == "ridge":  # one copy of y per lambda shares the Gram matrix
        model, copies = lm.Ridge(n * lambdas), np.tile(y[:, None], len(lambdas))
        return lambda: model.fit(X, copies), lambda model: (model.coef_, model.intercept_)
    return centred_path(task, lm.enet_path, l1_ratio=task.l1_ratio, tol=tol)


def celer(task):
    from celer.homotopy import celer_path, mtl_path

    if task.mode == "cv":  # its own CV classes fail under scikit-learn 1.9
        return fold_loop(celer, task)
    tol = 1e-4 * task.tighten  # its estimators' default, looser than its path functions'
    if task.responses > 1:
        return centred_path(task, mtl_path, tol=tol)
    if task.penalty == "group":
        weights = np.full(task.X.shape[1] // task.group_size, np.sqrt(task.group_size))
        options = {"pb": "grouplasso", "groups": task.group_size, "weights": weights}
    else:
        options = {"pb": "lasso", "l1_ratio": task.l1_ratio}
    return centred_path(task, celer_path, tol=tol, **options)


def glum(task):
    import glum

    names = {"tweedie": "tweedie (1.5)", "negative_binomial": f"negative.binomial ({1 / task.theta})"}
    options = {"family": names.get(task.family, task.family), "l1_ratio": task.l1_ratio}
    if task.default:
        kind = glum.GeneralizedLinearRegressorCV if task.mode == "cv" else glum.GeneralizedLinearRegressor
        options |= {"cv": 10, "n_jobs": 2} if task.mode == "cv" else {"alpha_search": True}
        return lambda: kind(scale_predictors=True, **options).fit(task.X, task.y), None
    options["gradient_tol"] = 1e-4 * task.tighten
    if task.mode == "cv":
        model = glum.GeneralizedLinearRegressorCV(alphas=task.lambdas, cv=splits(task), n_jobs=2, **options)
        return lambda: model.fit(task.X, task.y), None
    model = glum.GeneralizedLinearRegressor(
        alpha_search=True, alphas=task.lambdas.astype(task.X.dtype), **options
    )
    return lambda: model.fit(task.X, task.y), lambda model: (model.coef_path_, model.intercept_path_)


def skglm(task):
    from skglm import GroupLasso, MultiTaskLasso, datafits, penalties, solvers

    if task.mode == "cv":
        return fold_loop(skglm, task)
    X, y, p, tol = task.X, task.y, task.X.shape[1], 1e-4 * task.tighten
    if task.penalty == "group":
        weights = np.full(p // task.group_size, np.sqrt(task.group_size))
        model = GroupLasso(task.group_size, weights=weights, tol=tol, warm_start=True)
        return warm_started(task, model, [{"alpha": value} for value in task.lambdas])
    if task.responses > 1:
        return centred_path(task, MultiTaskLasso(tol=tol, fit_intercept=False).path)
    penalty = {
        "lasso": penalties.L1,
        "elastic_net": lambda value: penalties.L1_plus_L2(value, task.l1_ratio),
        "mcp": lambda value: penalties.MCPenalty(value, 3.0),
        "scad": lambda value: penalties.SCAD(value, 3.7),
    }[task.penalty]
    intercept = task.family != "cox"
    if task.family == "gaussian":
        loss, solver = datafits.Quadratic(), solvers.AndersonCD(tol=tol)
    else:
        losses = {"binomial": datafits.Logistic, "poisson": datafits.Poisson, "gamma": datafits.Gamma}
        loss = losses[task.family]() if intercept else datafits.Cox(True)
        solver = solvers.ProxNewton(tol=tol, fit_intercept=intercept)
        y = 2 * y - 1 if task.family == "binomial" else y

    def call():
        # The solver updates the coefficients and the predictor in place, so each fit starts warm.
        coef, predictor, fits = np.zeros(p + intercept, X.dtype), np.zeros(X.shape[0], X.dtype), []
        for value in task.lambdas:
            fits.append(solver.solve(X, y, loss, penalty(value), coef, predictor)[0].copy())
        return np.array(fits)

    return call, lambda fits: (fits[:, :p], fits[:, -1] * intercept)
