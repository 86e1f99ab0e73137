"""Estimators for every family and penalty, in shrinkage's own conventions."""

from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import d2_pinball_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from shrinkage._support.arrays import Array, as_vector
from shrinkage.api import fit_with
from shrinkage.errors import InputError
from shrinkage.families import FAMILIES, Cox, Family, Poisson, as_family
from shrinkage.families.cox import Survival
from shrinkage.models.evaluation.ranking import concordance
from shrinkage.penalties import Penalty
from shrinkage.problem.alignment import refuse_misaligned
from shrinkage.problem.options import Options, TuningOptions
from shrinkage.problem.response import declared_classes, family_for, with_named_bands
from shrinkage.sklearn.conventions import (
    AlignedScore,
    TableEstimator,
    as_seed,
    checked_classes,
    checked_inputs,
    checked_target,
    checked_weights,
    estimator_errors,
    require_rows_to_split,
)
from shrinkage.tuning.api import cross_validate_with

_PARAMETERS = """
    Parameters
    ----------
    penalty : str or Penalty
        As for `shrinkage.fit`.
    alpha : float, optional
        The lambda of `shrinkage.fit`. By default cross-validation chooses it.
    family : str or Family, optional
        {family}
    cv, rule, metric, repeats, n_lambdas, lambda_min_ratio, stop_early, max_nonzero
        The folds (`folds` of `shrinkage.cross_validate`), the rule that chooses from them, and their options.
        The default rule is `cv_.default_rule`.
    fit_intercept, standardize, unpenalized, relax, categorical, interactions, smooth
        As for `shrinkage.fit`.
    tol, max_iter, solver
        As for `shrinkage.fit`.
    formula : str, optional
        The terms, such as "s(age) + zone"; a left side is ignored.
    missing : {{"error", "impute"}}
        "impute" fills missing cells with the means of the training rows.
    unseen : {{"error", "ignore"}}
        With "ignore", a category that training did not see counts as the training mix of the levels.
    n_jobs : int, optional
        The most cores to use; by default all.
    random_state : int
        Fixes the folds.

    Attributes
    ----------
    model_ : Model
        The chosen model, to print, tabulate or save.
    cv_ : CrossValidation or None
        The curve that it was chosen from. It refers to the data, which a pickle leaves behind.
    alpha_ : float
    coef_, intercept_ : ndarray
        In scikit-learn's shapes; `model_.feature_names` names the columns of `coef_`.
    n_iter_ : int
"""


@dataclass(eq=False, repr=False)
class _Penalized(TableEstimator):
    """The parameters and the fit that the three estimators share."""

    penalty: str | Penalty = "lasso"
    alpha: float | None = None
    _: KW_ONLY
    family: str | Family | None = None
    cv: Any = 10
    rule: str | None = None
    metric: Any = None
    repeats: int = 1
    n_lambdas: int = 100
    lambda_min_ratio: float | None = None
    stop_early: bool = True
    max_nonzero: int | None = None
    fit_intercept: bool = True
    standardize: bool = True
    unpenalized: Any = ()
    relax: bool = False
    categorical: Any = ()
    interactions: Any = False
    smooth: bool = False
    formula: str | None = None
    missing: str = "error"
    unseen: str = "error"
    tol: float = 1e-4
    max_iter: int | None = None
    solver: str = "auto"
    n_jobs: int | None = None
    random_state: Any = 0

    def __init_subclass__(cls, family: str = "", **options: Any) -> None:
        super().__init_subclass__(**options)
        if family:
            cls.__doc__ = (cls.__doc__ or "") + _PARAMETERS.format(family=family)

    @estimator_errors()
    def _fit(self, X: Any, y: Any, family: Family, sample_weight: Any, groups: Any, **roles: Any) -> None:
        shared = ("penalty", "standardize", "unpenalized", "relax", "categorical", "interactions", "missing")
        options = {
            name: getattr(self, name) for name in (*shared, "smooth", "formula", "tol", "max_iter", "solver")
        }
        options |= {
            "family": family,
            "weights": sample_weight if isinstance(sample_weight, str) else checked_weights(sample_weight),
            "intercept": self.fit_intercept,
            "threads": None if self.n_jobs is None else effective_n_jobs(self.n_jobs),
            "as_given": True,
            **roles,
        }
        if self.alpha is None:
            require_rows_to_split(X)
            grid = ("n_lambdas", "lambda_min_ratio", "stop_early", "max_nonzero")
            options |= {name: getattr(self, name) for name in grid}
            tuning = TuningOptions(self.cv, groups, self.repeats, self.metric, as_seed(self.random_state))
            curve = cross_validate_with(X, y, Options(**options), tuning)
            path, index = curve.path, curve.index(self.rule)
        elif not isinstance(self.alpha, Real):
            raise InputError(f"`alpha` must be one number, or None to cross-validate, not {self.alpha!r}.")
        else:
            # A column that names the groups has that role, whether or not there are folds.
            named = groups if isinstance(groups, str) else None
            curve, path, index = None, fit_with(X, y, Options(lambdas=self.alpha, **options), groups=named), 0
        self.model_, self.cv_ = path[index], curve
        self.alpha_, self.n_iter_ = self.model_.lambda_, int(path.iterations[index])
        self.coef_, self.intercept_ = self.model_.coef.T.copy(), self.model_.intercept

    @estimator_errors()
    def _predict(self, X: Any, kind: str, offset: Any, exposure: Any = None) -> Array:
        refuse_misaligned(X, offset=offset, exposure=exposure)
        X = checked_inputs(self, X, reset=False)
        return self.model_.predict(X, offset, kind, exposure=exposure, unseen=self.unseen)

    def _family(self, default: str | Family, *kinds: str) -> Family:
        family = as_family(default if self.family is None else self.family)
        if family.kind not in kinds:
            names = " or ".join(name for name, known in FAMILIES.items() if known.kind in kinds)
            raise InputError(f"This estimator's `family` must be {names}, not {family.name}.")
        return family


class PenalizedRegressor(
    RegressorMixin,
    _Penalized,
    family='"gaussian" (the default), "huber", "quantile", "poisson", "negative_binomial", "gamma", "tweedie",'
    "\n        or such an object.",
):
    """Penalised regression of amounts or counts. Several Gaussian responses share their selection."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        with suppress(InputError):  # `fit` reports a wrong family
            family = self._family("gaussian", "amount")
            tags.target_tags.multi_output = family.takes_several_responses
            tags.target_tags.positive_only = family.never_negative
        return tags

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Fit. Rows of one of `groups` stay in one fold. With a table, the last four may be column names."""
        refuse_misaligned(
            X, y=y, sample_weight=sample_weight, groups=groups, offset=offset, exposure=exposure
        )
        family = self._family("gaussian", "amount")
        y = checked_target(self, X, y, multi_output=family.takes_several_responses)
        X = checked_inputs(self, X, reset=True)
        self._fit(X, y, family, sample_weight, groups, offset=offset, exposure=exposure)
        return self

    def predict(self, X: Any, offset: Any = None, exposure: Any = None) -> Array:
        """The expected response, or its quantiles. An offset or exposure fitted by column name is read from X."""
        return self._predict(X, "response", offset, exposure)

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, exposure: Any = None
    ) -> float:
        """The share of the deviance explained (Poisson's, for a negative binomial).

        With an exposure, the null model is one rate for all rows. For Gaussian and Huber fits it is R^2, and for
        quantiles the mean share of the pinball loss.
        """
        refuse_misaligned(X, y=y, sample_weight=sample_weight)
        predicted, family = self.predict(X, offset, exposure), self.model_.family
        if family.levels:
            pairs = zip(predicted.reshape(len(predicted), -1).T, family.levels, strict=True)
            shares = [
                d2_pinball_score(y, own, sample_weight=sample_weight, alpha=level) for own, level in pairs
            ]
            return float(np.mean(shares))
        if family.link_name == "identity":
            return float(r2_score(y, predicted, sample_weight=sample_weight))
        y = as_vector(np.ravel(y), "y", len(predicted))
        weights = checked_weights(sample_weight, len(predicted))
        if self.model_.training.has_exposure:
            rates = self.predict(X, offset, 1.0)
            sizes = predicted / rates
            y, predicted, weights = y / sizes, rates, sizes if weights is None else sizes * weights
        family = Poisson() if family.deviance_substitute else family
        means, y = (predicted, np.full(len(y), np.average(y, weights=weights))), family.encode(y)[1]
        left, total = (
            np.average(family.deviances(family.link(own)[None], y), weights=weights) for own in means
        )
        return float(1 - left / total)


class PenalizedClassifier(
    AlignedScore,
    ClassifierMixin,
    _Penalized,
    family='By default "binomial" for two classes and "multinomial" for more; or "ordinal", or an object.',
):
    """Penalised logistic regression.

    `classes_` is sorted, as scikit-learn's metrics assume, and `coef_` and the probabilities follow it.
    `model_` follows the declared order of y's categories, or the family's `positive`. An ordinal fit has one
    row of `coef_`, for the log odds of a higher class in that order.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, offset: Any = None) -> Self:
        """Fit. Rows of one of `groups` stay in one fold. With a table, the last three may be column names."""
        refuse_misaligned(X, y=y, sample_weight=sample_weight, groups=groups, offset=offset)
        y, declared = checked_target(self, X, y, labels=True), declared_classes(with_named_bands(y))
        X = checked_inputs(self, X, reset=True)
        classes = checked_classes(y, sample_weight)
        family = self._family("binomial" if len(classes) == 2 else "multinomial", "binary", "classes")
        self._fit(X, y, family_for(family, y, declared), sample_weight, groups, offset=offset)
        self.classes_ = classes
        arranged = np.array if family.has_thresholds else self._sorted
        self.coef_ = np.atleast_2d(arranged(self.model_.coef).T)
        self.intercept_ = arranged(np.array([self.model_.intercept])).ravel()
        return self

    def _sorted(self, values: Array) -> Array:
        """Log odds, or a column for each of the model's classes, in the order of `classes_`."""
        order = np.argsort(np.array(self.model_.classes))
        return values[:, order] if values.ndim == 2 else values * (order[1] - order[0]) + 0.0

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """The log odds of the second class or, with more than two, each class's linear predictor.

        For ordered classes it is the logarithm of each one's probability.
        """
        check_is_fitted(self)
        if len(self.classes_) == 2:
            return np.diff(self.predict_log_proba(X, offset))[:, 0]
        if self.model_.family.has_thresholds:
            return self.predict_log_proba(X, offset)
        return self._sorted(self._predict(X, "link", offset))

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The most probable class."""
        best = self.predict_log_proba(X, offset).argmax(axis=1)  # first, as it checks that there is a fit
        return self.classes_[best]

    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        """The logarithm of each class's probability, as (rows, classes)."""
        eta = np.atleast_2d(self._predict(X, "link", offset).T)
        return self._sorted(self.model_.family.log_probabilities(eta).T)

    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """Each class's probability, as (rows, classes)."""
        return np.exp(self.predict_log_proba(X, offset))


@dataclass(eq=False, repr=False, kw_only=True)
class PenalizedCox(
    _Penalized,
    family='By default `Cox(ties="breslow")`, under which a weight repeats a row, as scikit-learn requires.'
    '\n        "fine_gray" is for competing risks.',
):
    """Penalised proportional hazards. There is no intercept, whatever `fit_intercept` is.

    y has one entry per row, so that scikit-learn can split it: a table or structured array with the fields
    `time`, `event` and perhaps `start` and `strata`; scikit-survival's array of a boolean and a time;
    two columns (time, event); or times alone, if none is censored. `event_value` and `censored_value` say how
    the event is coded, as for `shrinkage.Survival`.
    """

    event_value: Any = None
    censored_value: Any = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, offset: Any = None) -> Self:
        """Fit. Rows of one of `groups` stay in one fold. With a table, the last three may be column names."""
        refuse_misaligned(X, y=y, sample_weight=sample_weight, groups=groups, offset=offset)
        family, y = self._family(Cox("breslow"), "survival"), self._survival(y)
        self._fit(checked_inputs(self, X, reset=True), y, family, sample_weight, groups, offset=offset)
        return self

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The log relative hazard: larger means an earlier event."""
        return self._predict(X, "link", offset)

    def predict_survival(self, X: Any, times: Any, strata: Any = None, offset: Any = None) -> Array:
        """The probability that each row survives beyond each of `times`, as (rows, times)."""
        refuse_misaligned(X, strata=strata, offset=offset)
        X = checked_inputs(self, X, reset=False)
        return self.model_.survival(X, times, strata, offset=offset, unseen=self.unseen)

    def predict_incidence(self, X: Any, times: Any, strata: Any = None, offset: Any = None) -> Array:
        """The probability that each row has the event by each of `times`, as (rows, times)."""
        refuse_misaligned(X, strata=strata, offset=offset)
        X = checked_inputs(self, X, reset=False)
        return self.model_.incidence(X, times, strata, offset=offset, unseen=self.unseen)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Harrell's concordance, over the pairs of rows within one stratum."""
        refuse_misaligned(X, y=y, sample_weight=sample_weight)
        risks, family = self.predict(X, offset), self.model_.family
        encoded = family.ranked(family.encode(self._survival(y))[1])
        if encoded.shape[1] != len(risks):
            raise InputError(f"X has {len(risks)} rows, but y has {encoded.shape[1]}.")
        weights = checked_weights(sample_weight, len(risks))
        return float(concordance(risks, encoded, np.ones(len(risks)) if weights is None else weights))

    def _survival(self, y: Any) -> Survival:
        if isinstance(y, Survival):
            return y
        return replace(self._columns(y), event_value=self.event_value, censored_value=self.censored_value)

    def _columns(self, y: Any) -> Survival:
        names = getattr(getattr(y, "dtype", None), "names", None)
        if names is None and not hasattr(y, "columns"):
            y = checked_target(self, None, y, multi_output=np.asarray(y).shape[1:] > (1,))
            if y.shape[1:] not in ((), (2,)):
                raise InputError(f"y must have two columns, the time and the event, not {y.shape[1]}.")
            return Survival(*y.T) if y.ndim == 2 else Survival(y, np.ones(len(y)))
        fields = {name: np.asarray(y[name]) for name in names or getattr(y, "column_names", y.columns)}
        if {"time", "event"} <= set(fields) <= {"time", "event", "start", "strata"}:
            return Survival(**fields)
        events = [name for name, values in fields.items() if values.dtype == bool]
        if len(fields) != 2 or len(events) != 1:
            raise InputError(
                f"y has the fields {list(fields)}. Name them `time`, `event` and perhaps `start`, `strata`."
            )
        event = fields.pop(events[0])
        return Survival(fields.popitem()[1], event)
