"""scikit-learn estimators: six namesakes of its linear models, and three for every family and penalty."""

from shrinkage.sklearn.elastic_net import ElasticNet, ElasticNetCV, Lasso, LassoCV
from shrinkage.sklearn.general import PenalizedClassifier, PenalizedCox, PenalizedRegressor
from shrinkage.sklearn.ridge import Ridge, RidgeCV

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "Lasso",
    "LassoCV",
    "PenalizedClassifier",
    "PenalizedCox",
    "PenalizedRegressor",
    "Ridge",
    "RidgeCV",
]
