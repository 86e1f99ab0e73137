"""The concordance, under the name that the estimators import."""

from shrinkage.models.evaluation.ranking import concordance as concordance
