"""scikit-learn's own checks of its conventions."""

import pytest
from sklearn.utils.estimator_checks import check_estimator

from shrinkage import sklearn as ours

# Short grids keep the hundreds of fits quick; no check depends on their length.
ESTIMATORS = [
    ours.Ridge(),
    ours.Lasso(),
    ours.ElasticNet(),
    ours.RidgeCV(),
    ours.LassoCV(alphas=3, cv=2),
    ours.ElasticNetCV(alphas=3, cv=2),
    ours.PenalizedRegressor(n_lambdas=3, cv=2, rule="min"),
    ours.PenalizedRegressor("ridge", 0.01, family="poisson"),
    ours.PenalizedClassifier(alpha=0.02),
    ours.PenalizedCox(alpha=0.05),
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_check_estimator(estimator):
    results = check_estimator(estimator, on_fail=None)
    failures = {row["check_name"]: row["exception"] for row in results if row["status"] == "failed"}
    assert not failures
    assert len(results) > 40
